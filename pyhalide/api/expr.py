"""Expr, and the operators of everything that can stand for one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Union

import numpy as np

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.context import refuse
from pyhalide.api.pickling import Flat
from pyhalide.api.printing import note_direction, quoted, text_of
from pyhalide.api.sources import NO_SOURCES, Sources, params_in
from pyhalide.api.types import Handle, Type, public_type
from pyhalide.ir import Op

Number = Union[float, np.integer[Any], np.floating[Any], np.bool_]  # noqa: UP007
ExprLike = Union["Operand", Number]
Builder = Callable[[ir.Expr, ir.Expr], ir.Expr]


def number_of(value: object) -> float | None:
    """The Python bool, int or float that `value` is. A NumPy scalar's dtype is ignored."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, (float, np.floating)):
        return float(value)
    return None


def node_of(value: object) -> ir.Expr:
    if isinstance(value, Operand):
        return value._node
    number = number_of(value)
    if number is None:
        raise TypeError(f"Expected an Expr or a number, not {type(value).__name__}.")
    return arithmetic.literal(number)


def text_or_node(value: object) -> str | ir.Expr:
    """Part of a message."""
    text = value._value if isinstance(value, Expr) else value
    return text if isinstance(text, str) else node_of(value)


def sources_of(*values: object) -> Sources:
    found = NO_SOURCES
    for value in values:
        if isinstance(value, Operand) and not value._sources <= found:
            found = found | value._sources if found else value._sources
    return found


def wrap(node: ir.Expr, *operands: object, sources: Sources = NO_SOURCES) -> Expr:
    """The Expr for a node that was built from `operands`, and from `sources` besides."""
    result = Expr.__new__(Expr)
    inherited = sources_of(*operands)
    result._value, result._sources = node, inherited | sources if sources else inherited
    return result


def is_undefined(value: object) -> bool:
    return value is None or (isinstance(value, Expr) and not value.defined())


def invariant(value: object, role: str) -> ir.Expr:
    """An expression that is known before any loop starts."""
    node = node_of(value)
    free = sorted(var.name for var in node.vars - params_in(sources_of(value)))
    reads = ir.find(node, ir.Call, ir.Has.CALL)
    is_random = arithmetic.is_random(node)
    if free or reads or is_random or node.has & ir.Has.UNDEF:
        culprit = "a random number" if is_random else "undef"
        culprit = f"a free variable, {free[0]}" if free else culprit
        culprit = f"a call to a Func or buffer, {reads[0].array}" if reads else culprit
        refuse(
            f"{role} may not depend on {culprit}.",
            "Build it from constants, Params and the shapes of ImageParams.",
        )
    if node.has & ir.Has.EFFECT:
        refuse(
            f"{role} may not hold a print or a require.",
            "Put it in a definition, or use Pipeline.add_requirement.",
        )
    return node


def invariant_int32(value: object, role: str) -> ir.Expr:
    node = invariant(value, role)
    if isinstance(node, ir.Const) and not arithmetic.exactly(ir.INT32, node.value):
        refuse(f"{role} is {node.value}, which is not an int32.", "Use a whole number that fits.")
    return arithmetic.cast(ir.INT32, node)


def _is_small_int(value: object) -> bool:
    number = number_of(value)
    return type(number) is int and ir.INT32.min <= number <= ir.INT32.max


def _apply(build: Builder, a: Any, b: Any) -> Any:
    """A binary operator. A Python int that fits int32 takes the other operand's type."""
    if not all(isinstance(side, Operand) or number_of(side) is not None for side in (a, b)):
        return _apply_to_each(build, a, b)
    if _is_small_int(b):
        node = build(a._node, arithmetic.adapt(int(b), a._node.type))
    elif _is_small_int(a):
        node = build(arithmetic.adapt(int(a), b._node.type), b._node)
    else:
        node = build(node_of(a), node_of(b))
    return wrap(node, a, b)


def _apply_to_each(build: Builder, a: Any, b: Any) -> Any:
    """An operator with a NumPy array on one side gives an array of Exprs."""
    array = a if isinstance(a, np.ndarray) else b
    if not isinstance(array, np.ndarray):
        return NotImplemented
    result = np.empty(array.shape, object)
    for at, item in np.ndenumerate(array):
        if not isinstance(item, Operand) and number_of(item) is None:
            return NotImplemented
        result[at] = _apply(build, item, b) if array is a else _apply(build, a, item)
    return result


def _operators(build: Builder) -> tuple[Callable[[Operand, ExprLike], Expr], ...]:
    """An operator and its reflection."""

    def forward(self: Operand, other: ExprLike) -> Expr:
        result: Expr = _apply(build, self, other)
        return result

    def reflected(self: Operand, other: ExprLike) -> Expr:
        result: Expr = _apply(build, other, self)
        return result

    return forward, reflected


def _orderings(kind: type[ir.Comparison]) -> tuple[Callable[[Operand, ExprLike], Expr], ...]:
    """< and >, or <= and >=. The IR has only the first, so the direction is noted for printing."""

    def build(a: ir.Expr, b: ir.Expr, is_mirrored: bool) -> ir.Expr:
        return note_direction(arithmetic.compare(kind, a, b), is_mirrored)

    less, _ = _operators(partial(build, is_mirrored=False))
    _, greater = _operators(partial(build, is_mirrored=True))
    return less, greater


def _shift(op: Op, a: ExprLike, amount: Any) -> Expr:
    if _is_small_int(amount):
        return wrap(arithmetic.shift_by_constant(op, node_of(a), int(amount)), a)
    return wrap(arithmetic.shift(op, node_of(a), node_of(amount)), a, amount)


class Operand(Flat):
    """Something that stands for an expression: an Expr, Var, RVar, RDom, Param or FuncRef."""

    __slots__ = ("_sources",)
    __array_ufunc__ = None  # so that NumPy scalars leave their operators to us
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    _sources: Sources

    @property
    def _node(self) -> ir.Expr:
        raise NotImplementedError

    __add__, __radd__ = _operators(partial(arithmetic.binary, ir.Add))
    __sub__, __rsub__ = _operators(partial(arithmetic.binary, ir.Sub))
    __mul__, __rmul__ = _operators(partial(arithmetic.binary, ir.Mul))
    __truediv__, __rtruediv__ = _operators(partial(arithmetic.binary, ir.Div))
    __floordiv__, __rfloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__ = _operators(partial(arithmetic.binary, ir.Mod))
    __and__, __rand__ = _operators(partial(arithmetic.bitwise, Op.BITWISE_AND))
    __or__, __ror__ = _operators(partial(arithmetic.bitwise, Op.BITWISE_OR))
    __xor__, __rxor__ = _operators(partial(arithmetic.bitwise, Op.BITWISE_XOR))
    __lt__, __gt__ = _orderings(ir.LT)
    __le__, __ge__ = _orderings(ir.LE)

    def __eq__(self, other: object) -> Any:
        return _apply(partial(arithmetic.compare, ir.EQ), self, other)

    def __ne__(self, other: object) -> Any:
        return _apply(partial(arithmetic.compare, ir.NE), self, other)

    def __lshift__(self, amount: ExprLike) -> Expr:
        return _shift(Op.SHL, self, amount)

    def __rlshift__(self, value: ExprLike) -> Expr:
        return _shift(Op.SHL, value, self)

    def __rshift__(self, amount: ExprLike) -> Expr:
        return _shift(Op.SHR, self, amount)

    def __rrshift__(self, value: ExprLike) -> Expr:
        return _shift(Op.SHR, value, self)

    def __pow__(self, exponent: ExprLike) -> Expr:
        return wrap(arithmetic.power(self._node, node_of(exponent)), self, exponent)

    def __rpow__(self, base: ExprLike) -> Expr:
        return wrap(arithmetic.power(node_of(base), self._node), self, base)

    def __neg__(self) -> Expr:
        node = self._node
        return wrap(arithmetic.binary(ir.Sub, ir.const(node.type, 0), node), self)

    def __invert__(self) -> Expr:
        return wrap(arithmetic.invert(self._node), self)

    def logical_not(self) -> Expr:
        """The opposite of a bool."""
        node = self._node
        if not node.type.is_bool:
            refuse(
                f"The argument of Not is not a bool: {arithmetic.describe(node)}.",
                "Compare it with zero, or flip its bits with ~.",
            )
        return wrap(ir.Not(node), self)


class Expr(Operand):
    """A scalar expression. `Expr()` is undefined, and means "none" where that is allowed.

    `Expr("text")` has no value, and serves only in the messages of `print` and `require`.
    """

    __slots__ = ("_value",)
    _value: ir.Expr | str | None

    def __init__(self, value: ExprLike | str | None = None) -> None:
        self._value = None if is_undefined(value) else text_or_node(value)
        self._sources = sources_of(value)

    @property
    def _node(self) -> ir.Expr:
        if isinstance(self._value, str):
            refuse(f"The string {self._value!r} has no value.", "Use it only in a message.")
        return self._value or refuse("This Expr is undefined.", "Give it a value before using it.")

    def defined(self) -> bool:
        """False for `Expr()`."""
        return self._value is not None

    def type(self) -> Type:
        """The type of its value."""
        return Handle() if isinstance(self._value, str) else public_type(self._node.type)

    def same_as(self, other: ExprLike) -> bool:
        """Whether the two are built in the same way from the same things."""
        return self._value is Expr(other)._value

    def __bool__(self) -> bool:
        text = text_of(self._node) if self.defined() else "(undefined)"
        raise ValueError(
            f"The halide.Expr ({text}) cannot be converted to a bool. Use '&', '|' and '~' for "
            "'and', 'or' and 'not', hl.select for 'if', and hl.min and hl.max for the builtins."
        )

    def __repr__(self) -> str:
        if self._value is None:
            return "<undefined halide.Expr>"
        if isinstance(self._value, str):
            return f"<halide.Expr of type char64: {quoted(self._value)}>"
        return f"<halide.Expr of type {self._value.type}: {text_of(self._value)}>"
