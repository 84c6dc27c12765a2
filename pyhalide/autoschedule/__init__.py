"""Autoscheduling: a beam search over loop nests, guided by a cost model."""
