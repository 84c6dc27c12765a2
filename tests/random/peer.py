"""Compares with real Halide, which runs in a child since it can crash."""

import os
import re

import numpy as np

from pyhalide.strategies import Schedule
from tests.random.checks import Failure, answer_of, engines_agree, gist
from tests.random.child import Crashed
from tests.random.tolerance import are_close, is_approximate


def compare_with_halide(halide, program, call=lambda function, *args: function(*args)):
    """A word for the outcome, and a Failure if it is our fault. `call` runs our own side.

    Halide is to blame only if its result changes with the schedule, and is ours without one.
    """
    theirs, boxes = _ask(halide, program)
    if theirs is None:
        return boxes, None
    # An input that is large enough for Halide must be large enough here.
    if boxes and (failure := call(engines_agree, program.with_input_boxes(boxes), ["vm"])):
        return "failed", failure._replace(where=f"{failure.where} on Halide's input sizes")
    ours = call(run_algorithm, program)
    if _equal(ours, theirs):
        return "agreed", None
    if is_approximate(program) and call(are_close, program, ours, theirs):
        return "agreed within tolerance", None
    unscheduled, _ = _ask(halide, program.with_schedule(Schedule()))
    if unscheduled is not None and (
        _equal(ours, unscheduled)
        or (is_approximate(program) and call(are_close, program, ours, unscheduled))
    ):
        return "was wrong", None
    return "failed", Failure("Halide", "other values", f"ours: {ours}\nHalide's: {theirs}")


def run_algorithm(program):
    return answer_of(program.build())


def run_on_halide(program):
    """The outputs and the input sizes that Halide inferred, or None and why it gave none."""
    os.environ["HL_JIT_TARGET"] = "host-strict_float"
    import halide

    try:
        instance = program.build(halide)
        return instance.run(), instance.input_boxes()
    except (halide.HalideError, ValueError) as error:
        if place := re.search(r"Internal error at \S*?(\w+\.\w+:\d+)", str(error), re.I):
            return None, f"had an internal error: {place[1]}"
        return None, f"refused: {gist(error, 10)}"


def _ask(halide, program):
    try:
        return halide.call(run_on_halide, program)
    except Crashed:
        return None, "crashed"


def _equal(ours, theirs):
    """By value, since Halide does not keep the sign of zero."""
    pairs = zip(ours, theirs, strict=True)
    return all(a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True) for a, b in pairs)
