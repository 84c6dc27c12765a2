"""When float results may differ from the algorithm's, and by how much.

No fixed tolerance suits both a sum that cancels and one that does not. So the algorithm runs again,
with each operation that may round differently pushed by a little more than its rounding error. How
far a cell moves is how far that cell is in doubt.
"""

from __future__ import annotations

import math
import random
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.ir import Op
from pyhalide.ir.building import cast, differing, magnitude, shr
from pyhalide.oracle._graphs import producers_first, reads_of, redefined

# All up, all down, and then at random, for errors that cancel when they are pushed one way.
NUDGES = 12

_PUSH = 2  # the most ulps of an operation's size
_EPSILON = {ir.BFLOAT16: 2.0**-7, ir.FLOAT16: 2.0**-10, ir.FLOAT32: 2.0**-23, ir.FLOAT64: 2.0**-52}
_ULPS = {  # of the functions that round
    **dict.fromkeys([*ir.LIBM_OPS, Op.SQRT, Op.LERP, Op.ABSD, Op.FAST_SIN, Op.FAST_COS], 1),
    **dict.fromkeys([Op.EXP, Op.LOG, Op.POW, Op.ERF, Op.FAST_EXP, Op.FAST_LOG], 4),
    **dict.fromkeys([Op.FAST_INVERSE, Op.FAST_INVERSE_SQRT], 4),
    Op.FAST_POW: 128,
}
_CANCELLING = (Op.LERP, Op.ABSD, Op.FAST_SIN, Op.FAST_COS)


class Tolerance:
    """`doubtful` has the Funcs whose values may differ. `reason` is None if there are none."""

    def __init__(self, pipeline: graph.Pipeline) -> None:
        self._pipeline = pipeline
        self._reordered = {
            func.array: stages
            for func in pipeline.funcs
            if any(type_.is_float for type_ in func.array.types)
            if (stages := [v for s in func.stages[1:] for v in s.variants if _is_reordered(v)])
        }
        self.doubtful: set[ir.Array] = set()
        self.rounded: set[ir.Array] = set()  # those in which more than the sign of zero may differ
        is_strict = not (self._reordered or pipeline.relaxed_floats)
        for func in [] if is_strict else producers_first(pipeline):
            array, read = func.array, set(reads_of(func))
            suspects = func.stages if pipeline.relaxed_floats else self._reordered.get(array, ())
            if read & self.rounded or any(self._roundings(s.written, {array}) for s in suspects):
                self.rounded.add(array)
            if array in self._reordered or read & self.doubtful or array in self.rounded:
                self.doubtful.add(array)
        self.moved = set(self.rounded)  # those whose reads a nudge moves

    @property
    def reason(self) -> str | None:
        if self.doubtful.isdisjoint(self._pipeline.outputs):
            return None
        why = "floats are relaxed"
        if not self._pipeline.relaxed_floats:
            names = ", ".join(array.name for array in self._reordered)
            why = f"the schedule reorders the float reduction in {names}"
        return (
            f"Values were compared within a tolerance, because {why}: twice as far as each moves "
            f"when the roundings behind it err by up to {_PUSH} ulps."
        )

    @property
    def engines_agree(self) -> bool:
        """Whether the reference and the fast engines must still give the same bits."""
        schedules = [stage.schedule for stages in self._reordered.values() for stage in stages]
        return not self._pipeline.relaxed_floats and not any(map(_is_concurrent, schedules))

    def nudged(self, turn: int) -> graph.Pipeline:
        """The algorithm, with its roundings pushed in one of `NUDGES` ways."""
        dice = random.Random(turn)

        def define(_: graph.Func, stage: graph.Stage) -> graph.Definition:
            written = stage.written
            roundings = self._roundings(written, self.moved)
            cell = reduce(_mixed, written.args, _word(dice.getrandbits(32)))

            def nudge(node: ir.Expr, children: list[ir.Expr]) -> ir.Expr:
                new: ir.Expr = ir.rebuild(node, children)
                if node not in roundings:
                    return self._guarded(new, new)
                share = ir.const(ir.FLOAT32, 1 - 2 * turn)
                if turn >= 2:
                    bits = cast(ir.FLOAT32, shr(_mixed(cell, _word(dice.getrandbits(32))), 16))
                    share = ir.Mul(bits, ir.const(ir.FLOAT32, 2.0**-15))
                    share = ir.Sub(share, ir.const(ir.FLOAT32, 1))
                return self._guarded(new, _pushed(new, share, *self._error(new)))

            memo: dict[Any, ir.Expr] = {}
            *parts, predicate = (ir.fold(root, nudge, memo) for root in written.expressions)
            args, values = parts[: len(written.args)], parts[len(written.args) :]
            return replace(written, args=tuple(args), values=tuple(values), predicate=predicate)

        return redefined(self._pipeline, define)

    def _roundings(self, definition: graph.Definition, arrays: set[ir.Array]) -> set[ir.Expr]:
        """The operations that round something that is inexact, or is read from `arrays`."""
        tainted: set[ir.Expr] = set()
        for node in ir.postorder(*definition.expressions):
            is_source = isinstance(node, ir.Call) and node.array in arrays
            if is_source or self._is_inexact(node) or not tainted.isdisjoint(node.children):
                tainted.add(node)
        return set(filter(rounds, tainted))

    def _is_inexact(self, node: ir.Expr) -> bool:
        return self._pipeline.relaxed_floats

    def _error(self, node: ir.Expr) -> tuple[ir.Expr, float]:
        return error_of(node)

    def _guarded(self, node: ir.Expr, value: ir.Expr) -> ir.Expr:
        """`value` stands for `node` in a nudged run."""
        return value


def rounds(node: ir.Expr) -> bool:
    if isinstance(node, ir.Cast):
        return node.type.is_float and node.value.type.is_float
    is_inexact = isinstance(node, ir.Intrinsic) and node.op in _ULPS
    is_arithmetic = isinstance(node, ir.Binary) and not isinstance(node, ir.Extremum)
    return node.type.is_float and (is_inexact or is_arithmetic)


def error_of(node: ir.Expr) -> tuple[ir.Expr, float]:
    """A size, and by how many of its ulps a node may err. What may cancel has its operands'."""
    op, parts = node.op if isinstance(node, ir.Intrinsic) else None, [node]
    if isinstance(node, (ir.Add, ir.Sub, ir.Mod)) or op in _CANCELLING:
        is_fraction = op is Op.LERP and not node.children[2].type.is_float
        parts = [cast(node.type, child) for child in node.children[: 2 if is_fraction else None]]
    return reduce(ir.Add, map(magnitude, parts)), _ULPS[op] if op else 1


def _pushed(node: ir.Expr, share: ir.Expr, size: ir.Expr, ulps: float) -> ir.Expr:
    """`share` runs from -1 to 1."""
    type_ = node.type
    most = ir.const(type_, _PUSH * _EPSILON[type_] * ulps)
    pushed = ir.Add(node, ir.Mul(size, ir.Mul(most, cast(type_, share))))
    return ir.Select(ir.LT(size, ir.const(type_, math.inf)), pushed, node)


def _word(number: int) -> ir.Expr:
    return ir.const(ir.UINT32, number)


def _mixed(state: ir.Expr, more: ir.Expr) -> ir.Expr:
    state = ir.Mul(ir.Add(state, cast(ir.UINT32, more)), _word(0x9E3779B1))
    return ir.Mul(differing(state, shr(state, 15)), _word(0x85EBCA6B))


def is_within_doubt(
    actual: NDArray[Any], expected: NDArray[Any], nudged: NDArray[Any]
) -> NDArray[np.bool_]:
    """A cell that a nudge takes to or from NaN or infinity could be anything."""
    with np.errstate(all="ignore"):
        has_moved = (nudged != expected) & ((nudged == nudged) | (expected == expected))
        moved, off = (np.abs(np.subtract(one, expected, dtype=float)) for one in (nudged, actual))
        return np.asarray(has_moved & (~np.isfinite(moved) | (off <= 2 * moved)))


def _is_concurrent(schedule: graph.StageSchedule) -> bool:
    return any(loop.is_ordered and loop.kind.is_concurrent for loop in schedule.loops)


def _is_reordered(stage: graph.Stage) -> bool:
    """Whether a cell may get its updates in another order than that written."""
    schedule = stage.schedule
    if stage.definition != stage.written or _is_concurrent(schedule):
        return True
    if not any(loop.is_ordered for loop in schedule.loops):
        return False
    order = [graph.Axis((rvar.var.name,)) for rvar in stage.definition.domain]
    for step in schedule.steps:
        if isinstance(step, graph.Fuse):
            old, new = [axis for axis in (step.inner, step.outer) if axis in order], [step.fused]
        else:
            old = [step.old] if step.old in order else []
            new = [step.new] if isinstance(step, graph.Rename) else [step.inner, step.outer]
        if old:
            at = order.index(old[0])
            if order[at : at + len(old)] != old:
                return True
            order[at : at + len(old)] = new
    return order != [loop.axis for loop in schedule.loops if loop.axis in order]
