"""Looks for faults of ours, by running a program's own text in real Halide.

`check(against="halide")` takes the algorithm's word, and here that is what is in doubt.
"""

import os
import re
from dataclasses import replace

import numpy as np

from pyhalide.api.internals import bound
from pyhalide.fuzzing.likeness import gist
from pyhalide.oracle._answer import Answer
from pyhalide.oracle._halide_tolerance import HalideTolerance
from pyhalide.strategies import Schedule
from pyhalide.strategies._schedule import execute
from pyhalide.workers import Crashed
from tests.random.checks import Failure, answer_of, engines_agree

_HAS_FLOATS = re.compile(r'f32|f64|Float|noise\("[fd]|\d\.\d')
_TUPLE_UPDATE = re.compile(r"(?m)^((\w+)\[.*?\]) = (?=.*\b\2\[.*\]\[1\])(\(.*\))$")


def compare_with_halide(halide, program, call=lambda function, *args: function(*args)):
    """A word for the outcome, and a Failure if it is our fault. `call` runs our own side.

    Halide is to blame only if it gives our result for a program that means the same: one with no
    schedule, or one that is written around two faults that it has under any schedule.
    """
    theirs, boxes = _ask(halide, program)
    if theirs is None:
        return boxes, None
    ours, plain = call(run_algorithm, program), program.with_schedule(Schedule())

    def is_close(found):
        return call(is_within_tolerance, plain, found)

    def agrees(*variant):
        found, _ = _ask(halide, *variant)
        return found is not None and (_equal(ours, found) or is_close(found))

    if _equal(ours, theirs):
        outcome = "agreed"
    elif is_close(theirs):
        outcome = "agreed within tolerance"
    elif _HAS_FLOATS.search(program.definitions) and agrees(program, True):
        return "was wrong: about casts or a Tuple", None
    elif agrees(plain, True) or agrees(plain._with_input_boxes(boxes), True):  # inferring can crash
        return "was wrong: under its schedule", None
    else:
        return "failed", Failure("Halide", "other values", f"ours: {ours}\nHalide's: {theirs}")
    # An input that is large enough for Halide must be large enough here.
    if boxes and (failure := call(engines_agree, program._with_input_boxes(boxes), ["vm"])):
        return outcome, failure._replace(where=f"{failure.where} on Halide's input sizes")
    return outcome, None


def run_algorithm(program):
    return answer_of(program.build())


def is_within_tolerance(program, theirs):
    instance = program.build()
    outputs = instance.sizes
    return are_close(instance.pipeline, outputs, theirs)


def are_close(subject, outputs, theirs):
    """Whether `check` would take these arrays from Halide. Reads outside inputs cannot matter."""
    pipeline, arguments = bound(subject, outputs)
    answer, rest = Answer(pipeline, arguments, False, pipeline.inputs), iter(theirs)
    results = {array: tuple(next(rest).T for _ in array.types) for array in pipeline.outputs}
    return answer.within(HalideTolerance(pipeline)).judge(results, "Halide") is None


class _Careful:
    """Stands in for Halide, and steers it past two faults with a Param that is always zero."""

    def __init__(self, halide):
        self._halide, self._zero = halide, halide.Param(halide.Int(32), "zero", 0)

    def __getattr__(self, name):
        return getattr(self._halide, name)

    def i32(self, value):
        """Halide takes `u16(i32(a))` of a float for `u16(a)`."""
        cast = self._halide.i32(value)
        is_float = not isinstance(value, int) and (value * value).type().is_float()
        return cast + self._zero if is_float else cast

    def at_once(self, cell, values):
        """It stores a Tuple's components in turn if they read each other only in strict floats."""
        hl, holds = self._halide, self._zero == 0
        olds = [hl.Expr(cell[k]) for k in range(len(values))]
        for old in olds:
            holds |= hl.reinterpret(hl.UInt(old.type().bits()), old) == 0
        return tuple(hl.select(holds, new, old) for new, old in zip(values, olds, strict=True))


def run_on_halide(program, is_careful=False):
    """The outputs and the input sizes that Halide inferred, or None and why it gave none."""
    has_kernels = any(each.method.startswith("gpu_") for each in program.schedule.directives)
    os.environ["HL_JIT_TARGET"] = "host-strict_float" + "-opencl" * has_kernels
    import halide

    if is_careful:
        definitions = _TUPLE_UPDATE.sub(r"\1 = hl.at_once(\1, \3)", program.definitions)
        program = replace(program, definitions=definitions)
    try:
        instance = _built(program, _Careful(halide) if is_careful else halide)
        return instance.run(), instance._input_boxes()
    except (halide.HalideError, ValueError, RuntimeError) as error:
        if place := re.search(r"Internal error at \S*?(\w+\.\w+:\d+)", str(error), re.I):
            return None, f"had an internal error: {place[1]}"
        return None, f"refused: {gist(error, 10)}"


def _built(program, halide):
    try:
        return program.build(halide)
    except ValueError:  # which is all that infer_input_bounds says of any error
        variables = program.define(halide)
        execute(str(program.schedule), variables)
        variables["pipeline"].compile_jit()
        raise


def _ask(halide, *variant):
    try:
        return halide.call(run_on_halide, *variant)
    except Crashed as crash:
        return None, f"crashed: {crash}"


def _equal(ours, theirs):
    """By value, since Halide does not keep the sign of zero."""
    pairs = zip(ours, theirs, strict=True)
    return all(a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True) for a, b in pairs)
