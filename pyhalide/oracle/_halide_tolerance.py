"""How far Halide's values may be from the algorithm's, under StrictFloat, without being wrong.

Its approximations are other polynomials than ours, so the nudged runs push each of their results
too. And where it promises nothing, as for a comparison with NaN, those runs give poison, which
excuses the cells that depend on it.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import reduce

from pyhalide import graph, ir
from pyhalide.ir import Op
from pyhalide.ir.building import apply, cast, magnitude
from pyhalide.oracle._graphs import producers_first, reads_of
from pyhalide.oracle._tolerance import Tolerance, error_of, rounds

# Ulps that go with `_scale`: about the most by which Halide 21 was seen to differ.
_ULPS = {
    **dict.fromkeys([*ir.LIBM_OPS, Op.LERP, Op.FAST_SIN, Op.FAST_COS], 2),
    **dict.fromkeys([Op.EXP, Op.LOG, Op.POW, Op.ERF], 4),
    **dict.fromkeys([Op.FAST_EXP, Op.FAST_LOG, Op.FAST_POW], 48),
    **dict.fromkeys([Op.FAST_INVERSE, Op.FAST_INVERSE_SQRT], 3072),  # as x86 promises
}
_EXPONENTIALS = (Op.EXP, Op.FAST_EXP, Op.POW, Op.FAST_POW)
_TINY, _HUGE = 2.0**-125, 2.0**125  # Halide's float32 functions keep to the normal numbers
_POISON = ir.EQ(ir.Cast(ir.INT32, ir.const(ir.FLOAT32, math.inf)), ir.const(ir.INT32, 0))


class HalideTolerance(Tolerance):
    """`reordered` has more Funcs whose updates Halide may reorder than the schedule shows."""

    def __init__(self, pipeline: graph.Pipeline, reordered: Collection[ir.Array] = ()) -> None:
        super().__init__(pipeline)
        self.doubtful = set(pipeline.func_of)  # it does not keep the sign of zero
        unpromised: set[ir.Array] = set()
        for func in producers_first(pipeline):
            array, read, written = func.array, set(reads_of(func)), [s.written for s in func.stages]
            own = {array} if array in reordered else set()
            if read & self.moved or any(self._roundings(one, own) for one in written):
                self.moved.add(array)
            nodes = ir.postorder(*(root for one in written for root in one.expressions))
            if read & unpromised or any(map(_promise, nodes)):
                unpromised.add(array)
        self.rounded = self.moved | unpromised

    @property
    def reason(self) -> str | None:
        if self.moved.isdisjoint(self._pipeline.outputs):
            return None
        return (
            "Halide's values were compared within a tolerance: twice as far as each moves when the "
            "approximations and reordered roundings behind it err by their usual amounts."
        )

    def _is_inexact(self, node: ir.Expr) -> bool:
        if isinstance(node, ir.Cast):  # it may round twice, by way of float32
            given = node.value.type
            return node.type.is_half and given.bits >= 32 and given is not ir.FLOAT32
        is_approximate = isinstance(node, ir.Intrinsic) and node.op in _ULPS and rounds(node)
        return is_approximate or super()._is_inexact(node)

    def _roundings(self, definition: graph.Definition, arrays: set[ir.Array]) -> set[ir.Expr]:
        inexact = filter(self._is_inexact, ir.postorder(*definition.expressions))
        return super()._roundings(definition, arrays) | {n for n in inexact if n.type.is_half}

    def _error(self, node: ir.Expr) -> tuple[ir.Expr, float]:
        size, ulps = error_of(node)
        if not (isinstance(node, ir.Intrinsic) and node.op in _ULPS):
            return size, ulps
        if node.type.is_half:  # they are computed in float32
            return size, 2
        return _scale(node, size), _ULPS[node.op]

    def _guarded(self, node: ir.Expr, value: ir.Expr) -> ir.Expr:
        holds = _promise(node)
        return value if holds is None else ir.Select(ir.Or(holds, _POISON), value, value)


def _scale(node: ir.Intrinsic, size: ir.Expr) -> ir.Expr:
    """What the error is in proportion to."""
    one = ir.const(node.type, 1)
    if node.op in (Op.FAST_SIN, Op.FAST_COS):
        return ir.Add(size, one)
    if node.op in (Op.POW, Op.FAST_POW):  # the error of the logarithm is multiplied
        logarithm = ir.Min(magnitude(apply(Op.LOG, size)), ir.const(node.type, 750))
        size = ir.Mul(size, ir.Add(one, logarithm))
    if node.op in _EXPONENTIALS and node.type is ir.FLOAT32:  # a denormal result is flushed
        return ir.Add(size, ir.const(node.type, _TINY * 2**21))
    return size


def _promise(node: ir.Expr) -> ir.Expr | None:
    """The condition under which Halide gives a node our meaning, if it does not always."""
    match node:
        case ir.LE(a, b) | ir.Extremum(a, b) if a.type.is_float:
            return ir.And(ir.EQ(a, a), ir.EQ(b, b))
        case ir.Div(_, a) | ir.Reinterpret(_, a) | ir.Intrinsic(_, Op.ATAN2, (a, _)):
            # These tell the zeros apart, or the NaNs.
            is_plain = not a.type.is_float or (isinstance(a, ir.Const) and a.value)
            return None if is_plain else ir.LT(ir.const(a.type, 0), magnitude(a))
        case ir.Mod(a, b) if a.type.is_float:  # this alone may still multiply by a reciprocal
            quotients = ir.Div(a, b), ir.Mul(a, ir.Div(ir.const(b.type, 1), b))
            return ir.EQ(*(apply(Op.FLOOR, quotient) for quotient in quotients))
        case ir.Intrinsic(_, Op.SATURATING_CAST, (a,)) if a.type.is_float:
            return ir.EQ(a, a)
        case ir.Intrinsic(type_, Op.LERP, (_, _, a)) if type_.is_integer and a.type.is_float:
            return _within(a, 0, 1)
        case ir.Intrinsic(type_, Op.SHL, (a, amount)) if not type_.wraps:  # it is a product there
            return ir.EQ(apply(Op.SHR, node, amount), a)
        case ir.Intrinsic(type_, op, args) if op in _ULPS and type_ is not ir.FLOAT64:
            return _domain(node, *(cast(ir.FLOAT32, arg) for arg in args))
    return None


def _domain(node: ir.Intrinsic, a: ir.Expr, *rest: ir.Expr) -> ir.Expr | None:
    match node.op:
        case Op.EXP | Op.FAST_EXP:
            return _within(a, -1e6, 88)
        case Op.LOG:
            return ir.Or(_within(a, -math.inf, 0), _within(a, _TINY, _HUGE))
        case Op.FAST_LOG | Op.FAST_INVERSE_SQRT:
            return _within(a, _TINY, _HUGE)
        case Op.FAST_INVERSE:
            return _within(magnitude(a), _TINY, _HUGE)
        case Op.ERF | Op.FAST_SIN | Op.FAST_COS:
            return _within(a, -1e6, 1e6)
        case Op.LERP if not node.args[2].type.is_float:  # it divides by the maximum last
            return _within(
                ir.Add(magnitude(a), magnitude(rest[0])), 0, _HUGE / node.args[2].type.max
            )
        case Op.POW | Op.FAST_POW:
            (power,) = rest
            tests = [
                _within(magnitude(a) if node.op is Op.POW else a, _TINY, _HUGE),
                _within(power, -1e4, 1e4),
                _within(cast(ir.FLOAT32, node), -_HUGE / 128, _HUGE / 128),  # so `_scale` is finite
            ]
            of_zero = ir.And(_within(a, 0, 0), _within(power, _TINY, _HUGE))
            return ir.Or(reduce(ir.And, tests), of_zero)
    return None


def _within(value: ir.Expr, low: float, high: float) -> ir.Expr:
    least, most = ir.const(value.type, low), ir.const(value.type, high)
    return ir.And(ir.LE(least, value), ir.LE(value, most))
