"""Autotuning: search, compile, check, time, retrain, and repeat."""
