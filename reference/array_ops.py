"""What each primitive operation does to NumPy arrays, poison included."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide import ir
from pyhalide.ir import Op, Type
from pyhalide.reference.faults import FaultKind
from pyhalide.reference.libm import LIBM
from pyhalide.reference.scalars import to_bits

Data = NDArray[Any]
Poison = NDArray[np.int32]

# Gives the number that will stand for a new origin of poison, from its kind and its description.
Blame = Callable[[FaultKind, str], int]

CLEAN: Poison = np.zeros(1, np.int32)
UNDEF = 2**31 - 1  # the poison of `undef`, which outranks any other, since it cancels the store


class Values(NamedTuple):
    """The values of an expression at many points. Both arrays broadcast, and neither is 0-d.

    `poison` is 0 where the value is defined, and elsewhere the number of its origin.
    """

    data: Data
    poison: Poison = CLEAN

    def poisoned(self, where: Data, blame: Callable[..., int], *cause: object) -> Values:
        """Adds the poison `blame(*cause)`, apart from where there is some already."""
        if not where.any():
            return self
        return Values(self.data, np.where(where & (self.poison == 0), blame(*cause), self.poison))


# Gives the values of a Var, a Shape, a Call or an Effect, from those of its children.
LookUp = Callable[[ir.Expr, Sequence[Values]], Values]


def constant(type_: Type, value: float) -> Values:
    return Values(_stored(type_, np.array([value], None if type_.is_float else type_.dtype)))


def numbers_in(type_: Type, data: Data) -> Data:
    """What `data` stands for. NumPy has no bfloat16, so that is held as its bits."""
    return (data.astype(np.uint32) << 16).view(np.float32) if type_ is ir.BFLOAT16 else data


def _stored(type_: Type, numbers: Data) -> Data:
    """The nearest values of a type, as they are held."""
    if type_ is ir.BFLOAT16:
        numbers = _each(lambda number: to_bits(type_, type_.round(number)), numbers.astype(object))
    return numbers.astype(type_.dtype, copy=False)


def _rounded(type_: Type, numbers: Data) -> Data:
    return numbers_in(type_, _stored(type_, numbers))


def spread(*poisons: Poison) -> Poison:
    """The poison of what is computed from values with these."""
    present = [poison for poison in poisons if poison is not CLEAN]
    return reduce(np.maximum, present) if present else CLEAN


def value_of_effect(node: ir.Effect, operands: Sequence[Values]) -> Values:
    """If it is not known whether a requirement holds, nor is it known that there is a value."""
    value, condition, *_ = operands
    if isinstance(node.action, ir.Message):
        return Values(value.data, spread(value.poison, condition.poison))
    return value


class Formula:
    """Expressions of primitives, put in order once so that they can be evaluated many times."""

    def __init__(self, *roots: ir.Expr) -> None:
        self.roots = roots
        self.nodes: list[ir.Expr] = list(ir.postorder(*roots))
        last_user = {child: node for node in self.nodes for child in node.children}
        self._last_user = {node: user for node, user in last_user.items() if node not in roots}

    def evaluate(self, look_up: LookUp, blame: Blame) -> list[Values]:
        """The values of each root."""
        known: dict[ir.Expr, Values] = {}
        with np.errstate(all="ignore"):
            for node in self.nodes:
                operands = [known[child] for child in node.children]
                if isinstance(node, (ir.Var, ir.Shape, ir.Call, ir.Effect)):
                    known[node] = look_up(node, operands)
                else:
                    known[node] = _apply(node, operands, blame)
                for child in node.children:
                    if self._last_user.get(child) is node:
                        known.pop(child, None)
        return [known[root] for root in self.roots]


def _apply(node: ir.Expr, operands: Sequence[Values], blame: Blame) -> Values:
    """The values of a primitive `node`, given its children's."""
    held = [operand.data for operand in operands]
    args = [numbers_in(child.type, data) for child, data in zip(node.children, held, strict=True)]
    poison = spread(*(operand.poison for operand in operands))
    type_ = node.type

    def unless(undefined: Data, data: Data, why: str, kind: FaultKind = "overflow") -> Values:
        return Values(data, poison).poisoned(undefined, blame, kind, why)

    match node:
        case ir.Const():
            return constant(type_, node.value)
        case ir.Binary() if type(node) in _INTEGER_ARITHMETIC and type_.is_integer:
            exact = _INTEGER_ARITHMETIC[type(node)](*(_widen(arg) for arg in args))
            wrapped = _wrap(type_, exact)
            if type_.wraps:
                return Values(wrapped, poison)
            return unless(wrapped != exact, wrapped, f"overflows {type_}")
        case ir.Mod():
            (a, b), rounded = args, partial(_rounded, type_)
            return Values(_stored(type_, a - rounded(b * np.floor(rounded(a / b)))), poison)
        case ir.Binary() | ir.Comparison() | ir.Not():
            return Values(_stored(type_, _PLAIN[type(node)](*args)), poison)
        case ir.Logical():
            if poison is not CLEAN:
                decisive = isinstance(node, ir.Or)
                a, b = ((side.data == decisive) & (side.poison == 0) for side in operands)
                poison = np.where(a | b, 0, poison)
            return Values(_PLAIN[type(node)](*args), poison)
        case ir.Select():
            condition, then, otherwise = operands
            if poison is not CLEAN:
                chosen = np.where(condition.data, then.poison, otherwise.poison)
                poison = np.where(condition.poison, condition.poison, chosen)
            return Values(np.where(*held), poison)
        case ir.Cast() if type_.is_float:
            return Values(_stored(type_, args[0]), poison)
        case ir.Cast() if node.value.type.is_float:
            whole = np.trunc(args[0].astype(np.float64))
            fits = (whole >= float(type_.min)) & (whole < float(type_.max + 1))
            data = np.where(fits, whole, 0).astype(type_.dtype)
            return unless(~fits, data, f"casts a float that is out of range to {type_}")
        case ir.Cast():
            return Values(_wrap(type_, args[0]), poison)
        case ir.Reinterpret():
            return Values(held[0].view(type_.dtype), poison)
        case ir.Intrinsic(op=Op.SHL | Op.SHR):
            value, amount = args
            fits = (amount >= 0) & (amount < type_.bits)
            shift = operator.lshift if node.op is Op.SHL else operator.rshift
            data = _wrap(type_, shift(_widen(value), _widen(np.where(fits, amount, 0))))
            return unless(~fits, data, f"shifts a value of type {type_} by its width or more")
        case ir.Intrinsic(op=Op.ABS) if type_.is_integer:
            return Values(_wrap(type_, abs(_widen(args[0]))), poison)
        case ir.Intrinsic(op=Op.LIKELY):
            return operands[0]
        case ir.Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED):
            value, low, high = args
            why = "breaks the promise that it made with unsafe_promise_clamped"
            return unless((value < low) | (value > high), held[0], why, "false_promise")
        case ir.Intrinsic(op=Op.UNDEF):
            return Values(constant(type_, 0).data, np.array([UNDEF], np.int32))
        case ir.Intrinsic(op=op) if op in _BIT_COUNTS:
            bits = args[0].astype(object) % (1 << type_.bits)
            return Values(_each(_BIT_COUNTS[op], bits, type_.bits).astype(type_.dtype), poison)
        case ir.Intrinsic(op=op) if op in ir.LIBM_OPS:
            function = LIBM[op]
            return Values(_stored(type_, _each(function, *args).astype(np.float64)), poison)
        case ir.Intrinsic(op=op) if op in _PLAIN:
            return Values(_stored(type_, _PLAIN[op](*args)), poison)
    raise TypeError(f"{node} is not a primitive operation that a definition may hold")


def _widen(data: Data) -> Data:
    """Integers in a type that holds any result, or for a product of uint32s its low bits."""
    return data.astype(object if data.dtype.itemsize == 8 else np.int64)


def _wrap(type_: Type, data: Data) -> Data:
    if data.dtype == object:
        data = (data % 2**64).astype(np.uint64)
    return (data & 1 if type_.is_bool else data).astype(type_.dtype)


def _each(function: Callable[..., float], *args: Any) -> Data:
    results: Data = np.frompyfunc(function, len(args), 1)(*args)
    return results


def _remainder(a: Data, b: Data) -> Data:
    return np.where(b == 0, 0, a % np.where(b == 0, 1, abs(b)))


def _quotient(a: Data, b: Data) -> Data:
    return np.where(b == 0, 0, (a - _remainder(a, b)) // np.where(b == 0, 1, b))


def _minimum(a: Data, b: Data) -> Data:
    return np.where(a < b, a, b)


def _maximum(a: Data, b: Data) -> Data:
    return np.where(a > b, a, b)


_INTEGER_ARITHMETIC: dict[type, Callable[[Data, Data], Data]] = {
    ir.Add: operator.add,
    ir.Sub: operator.sub,
    ir.Mul: operator.mul,
    ir.Div: _quotient,
    ir.Mod: _remainder,
}

# Where NumPy is exact, or rounds once as IEEE 754 requires.
_PLAIN: dict[type | Op, Callable[..., Data]] = {
    ir.Add: operator.add,
    ir.Sub: operator.sub,
    ir.Mul: operator.mul,
    ir.Div: operator.truediv,
    ir.Min: _minimum,
    ir.Max: _maximum,
    ir.EQ: operator.eq,
    ir.NE: operator.ne,
    ir.LT: operator.lt,
    ir.LE: operator.le,
    ir.And: operator.and_,
    ir.Or: operator.or_,
    ir.Not: operator.invert,
    Op.BITWISE_AND: operator.and_,
    Op.BITWISE_OR: operator.or_,
    Op.BITWISE_XOR: operator.xor,
    Op.BITWISE_NOT: operator.invert,
    Op.ABS: np.abs,
    Op.SQRT: np.sqrt,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.ROUND: np.rint,
    Op.TRUNC: np.trunc,
}

_BIT_COUNTS: dict[Op, Callable[[int, int], int]] = {
    Op.POPCOUNT: lambda bits, width: bits.bit_count(),
    Op.COUNT_LEADING_ZEROS: lambda bits, width: width - bits.bit_length(),
    Op.COUNT_TRAILING_ZEROS: lambda bits, width: (bits & -bits).bit_length() - 1 if bits else width,
}
