"""Halide's language and scheduling model in Python."""
