"""One check of one program, as a campaign's child process makes it."""

import signal

from tests.random import checks
from tests.random.reach import fault_checks_reached

FAST = ("vm", "native", "opencl")
# Processor seconds. PoCL compiles in this process.
PATIENCE = {"reference": 1, "passes": 4, "optional": 4, "vm": 2, "native": 4, "opencl": 30}


def other_sizes(program, engine):
    """A fast engine takes far longer to compile than to run, so it gets several sizes."""
    sizes = program._outputs[0].region.extents
    if program._supplies_buffers or not sizes or engine == "reference":
        return []
    steps = ((1, -2, 3), (-3, 1, 1), (10, 7, 2), (24, 0, 0))
    return [tuple(max(a + b, 1) for a, b in zip(sizes, step, strict=False)) for step in steps]


class _TooSlow(BaseException):
    pass


def examine(program, check, answers=None):
    """A word for the outcome, and any Failure.

    A slow run of the reference is given up. Some schedules recompute a great deal, so one on a
    fast engine is repeated at a small size, where only a hang can take long.
    """

    def give_up(*_):
        raise _TooSlow

    signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE[check], 0.5)  # it may go unheard
        if check == "passes":
            failure = checks.passes_keep_the_result(program)
        elif check == "optional":
            failure = checks.optional_passes_are_optional(program)
        else:
            failure = checks.engines_agree(program, [check], other_sizes(program, check), answers)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _TooSlow:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if check not in FAST:
            return "too slow", None
        if not program._supplies_buffers:
            program = program._with_sizes([min(n, 5) for n in program._outputs[0].region.extents])
        failure = checks.engines_agree(program, [check])
    return "failed" if failure else "agreed", failure


def examine_and_watch(program, check):
    """The same, and the reference's fault checks that were reached."""
    with fault_checks_reached() as reached:
        return *examine(program, check), reached
