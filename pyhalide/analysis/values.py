"""Interval arithmetic on data, for indices that are computed from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds, compared
from pyhalide.analysis.coordinates import as_index, is_lifted
from pyhalide.analysis.fixed_point_intervals import narrowed_interval
from pyhalide.analysis.float_intervals import float_interval, floats, may_be_nan, truncated
from pyhalide.analysis.intervals import UNDECIDED, Interval, choice, product, quotient
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import make
from pyhalide.ir import INDEX, Const, Expr, Op, Type, Var
from pyhalide.ir.ops import NARROWING_OPS

Contents = Callable[[ir.Call], Interval | None]

_HUGE = 1 << 62  # only a constant bound may be larger, since any other is computed as an index


class ValueBounds(IndexBounds):
    """Bounds on any scalar. Those of an integer are indices, and those of a float have its type.

    Without `contents`, they hold for whatever bits the reads give. With it they are tighter, and
    hold unless there is poison: they use what Funcs can contain, the ranges of floats, and that
    int32 and int64 do not overflow.
    """

    def __init__(self, scope: Mapping[Var, Interval], contents: Contents | None = None) -> None:
        super().__init__(scope)
        self._contents = contents

    def varies(self, node: Expr) -> bool:
        """Arithmetic that would be exact as an index may wrap as data, so it is looked into."""
        is_wide = node.type.is_integer and node.type.bits == 64 and node.type is not INDEX
        return super().varies(node) or (bool(node.children) and (is_wide or is_lifted(node)))

    def _of_fixed(self, node: Expr) -> Interval:
        if node.type is INDEX or node.type.is_float or node.type.is_bool:
            return Interval.point(node)
        if isinstance(node, Const):
            return Interval.between(node.value, node.value)
        return Interval.point(as_index(node)) if node.type.bits < 64 else _of_type(node.type)

    def _operands(self, node: Expr) -> tuple[Expr, ...]:
        return () if isinstance(node, (ir.Call, ir.Load, ir.Reinterpret)) else node.children

    def _combine(self, node: Expr) -> Interval:
        type_ = node.type
        if type_.is_bool or (type_ is INDEX and not isinstance(node, ir.Cast)):
            return super()._combine(node)
        if isinstance(node, ir.Call):
            return (self._contents and self._contents(node)) or _of_type(type_)
        if type_.is_float:
            return (self._contents and float_interval(node, self.of)) or _of_type(type_)
        exact = self._of_integer(node)
        return self._fitted(exact, node) if exact else _of_type(type_)

    def _of_condition(self, node: Expr) -> Interval:
        if not isinstance(node, ir.Comparison) or node.a.type is INDEX or node.a.type.is_bool:
            return super()._of_condition(node)
        a, b = self.of(node.a), self.of(node.b)
        if node.a.type.is_integer:
            gap = _difference(a, b)
            return compared(type(node), gap) if all(map(_is_computable, gap)) else UNDECIDED
        if not self._contents or may_be_nan(node.a) or may_be_nan(node.b):
            return UNDECIDED
        if isinstance(node, (ir.LT, ir.LE)):
            return Interval(make(type(node)(a.high, b.low)), make(type(node)(a.low, b.high)))
        return (
            Interval.point(ir.const(ir.BOOL, isinstance(node, ir.EQ)))
            if node.a is node.b
            else UNDECIDED
        )

    def _of_integer(self, node: Expr) -> Interval | None:
        match node:
            case ir.Cast(value=value) if value.type.is_bool:
                return Interval(*(index.select(holds, 1, 0) for holds in self.of(value)))
            case ir.Cast(value=value) if value.type.is_float:
                return truncated(self.of(value), node.type) if self._contents else None
            case ir.Cast(value=value):
                return self.of(value)
            case ir.Add(a, b):
                return Interval(*map(index.add, self.of(a), self.of(b)))
            case ir.Sub(a, b):
                return _difference(self.of(a), self.of(b))
            case ir.Intrinsic(op=op, args=args) if op in NARROWING_OPS:
                # Poison spreads through the expansion, whose steps do not keep it in these bounds.
                operands = map(self.of, args)
                return narrowed_interval(op, node.type, *operands) if self._contents else None
            case ir.Intrinsic(op=op, args=(a, *rest)) if op is not Op.UNSAFE_PROMISE_CLAMPED:
                return _of_function(op, node.type, self.of(a), self.of((a, *rest)[-1]))
            case ir.Binary() | ir.Select() | ir.Intrinsic():
                return super()._combine(node)
        return None

    def _fitted(self, exact: Interval, node: Expr) -> Interval:
        """What is left of an exact result once it is held in the node's type."""
        whole = _of_type(node.type)
        is_index = isinstance(node, ir.Cast) and node.value.type is INDEX  # computed in any case
        ends_fit = [is_index or isinstance(end, Const) or _is_computable(end) for end in exact]
        cannot_wrap = isinstance(node, (ir.Extremum, ir.Select)) or node.type is INDEX
        if cannot_wrap or (self._contents and _overflows_to_poison(node)):
            ends = zip(exact, ends_fit, whole, strict=True)
            return Interval(*(index.clamp(end, *whole) if fit else far for end, fit, far in ends))
        fits = whole.contains(exact)
        can_choose = isinstance(fits, Const) or all(map(_is_computable, whole))
        return choice(Interval.point(fits), exact, whole) if all(ends_fit) and can_choose else whole


def _of_type(type_: Type) -> Interval:
    return floats(type_) if type_.is_float else Interval.between(type_.min, type_.max)


def _is_computable(end: Expr) -> bool:
    return max(map(abs, value_range(end))) <= _HUGE


def _overflows_to_poison(node: Expr) -> bool:
    if isinstance(node, ir.Cast):
        return node.value.type.is_float or (node.value.type is INDEX and node.type is ir.INT32)
    return not node.type.wraps and not isinstance(node, ir.Intrinsic)


def _difference(a: Interval, b: Interval) -> Interval:
    return Interval(*map(index.add, a, b.mirrored()))


def _of_function(op: Op, type_: Type, a: Interval, b: Interval) -> Interval | None:
    natural = [one for one in (a, b) if value_range(one.low)[0] >= 0]
    match op:
        case Op.ABS | Op.ABSD:
            signed = a if op is Op.ABS else _difference(a, b)
            return Interval(index.maximum(0, signed.low, signed.mirrored().low), signed.magnitude)
        case Op.POPCOUNT | Op.COUNT_LEADING_ZEROS | Op.COUNT_TRAILING_ZEROS:
            return Interval.between(0, type_.bits)
        case Op.BITWISE_NOT:
            return Interval(*(index.subtract(type_.wrap(-1), end) for end in reversed(a)))
        case Op.BITWISE_AND if natural:
            return Interval(index.ZERO, index.minimum(*(one.high for one in natural)))
        case Op.BITWISE_AND if b.is_constant and (mask := value_range(b.low)[0]) & -mask == -mask:
            return _rounded_down(a, -mask)
        case Op.BITWISE_OR | Op.BITWISE_XOR if natural:
            # The narrower operand changes only the low bits of the other.
            narrow = min(natural, key=lambda one: value_range(one.high)[1])
            step = 1 << value_range(narrow.high)[1].bit_length()
            low, high = _rounded_down(b if narrow is a else a, step)
            top = index.add(high, step - 1)
            return Interval(
                low, index.minimum(top, index.add(a.high, b.high)) if len(natural) == 2 else top
            )
        case Op.SHL | Op.SHR:
            least, most = value_range(b.low)[0], value_range(b.high)[1]
            if least < 0 or most >= type_.bits:
                least, most = 0, type_.bits - 1
            return (product if op is Op.SHL else quotient)(
                a, Interval.between(1 << least, 1 << most)
            )
    return None


def _rounded_down(interval: Interval, step: int) -> Interval:
    return Interval(*(index.multiply(index.divide(end, step), step) for end in interval))
