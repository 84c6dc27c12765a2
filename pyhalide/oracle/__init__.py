"""Tells whether a schedule is right, shows what goes on inside one, and runs the IR by hand."""

from pyhalide.oracle._arrays import assert_same, explain_mismatch
from pyhalide.oracle._check import check
from pyhalide.oracle._inside import Counts, Work, count_work, values_of
from pyhalide.oracle._report import Blame, CheckFailed, Fault, Report, Run, Skipped
from pyhalide.oracle._reproduce import as_python
from pyhalide.oracle._statements import lower_to, pass_names, run
from pyhalide.reference.gpu_counts import AccessCounts, KernelCounts

__all__ = [
    "AccessCounts",
    "Blame",
    "CheckFailed",
    "Counts",
    "Fault",
    "KernelCounts",
    "Report",
    "Run",
    "Skipped",
    "Work",
    "as_python",
    "assert_same",
    "check",
    "count_work",
    "explain_mismatch",
    "lower_to",
    "pass_names",
    "run",
    "values_of",
]
