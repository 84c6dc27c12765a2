"""The two engines that define what a pipeline means."""

from pyhalide.reference.algorithm import run_algorithm
from pyhalide.reference.expressions import evaluate
from pyhalide.reference.interpreter import run_program

__all__ = ["evaluate", "run_algorithm", "run_program"]
