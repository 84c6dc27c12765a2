"""Halide's classes and functions: a mutable surface over the immutable IR and graph."""
