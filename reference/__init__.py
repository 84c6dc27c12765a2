"""The two engines that define what a pipeline means."""

from pyhalide.reference.algorithm import run_algorithm

__all__ = ["run_algorithm"]
