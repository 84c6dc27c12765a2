"""A pipeline as stand-alone Python, which runs under pyhalide and under Halide."""

from pyhalide.source.script import Script

__all__ = ["Script"]
