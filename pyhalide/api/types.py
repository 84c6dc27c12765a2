"""Types as users see them."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from pyhalide import ir
from pyhalide.api.context import expect, refuse
from pyhalide.api.enums import Enum as Enum

if TYPE_CHECKING:
    from pyhalide.api.expr import Expr

VALUE_TYPES = (
    ir.BOOL,
    *(ir.INT8, ir.INT16, ir.INT32, ir.INT64, ir.UINT8, ir.UINT16, ir.UINT32, ir.UINT64),
    *(ir.FLOAT16, ir.FLOAT32, ir.FLOAT64, ir.BFLOAT16),
)
_SIGNIFICANT_BITS = {ir.BFLOAT16: 8, ir.FLOAT16: 11, ir.FLOAT32: 24, ir.FLOAT64: 53}


class TypeCode(Enum):
    """A family of types."""

    Int = 0
    UInt = 1
    Float = 2
    Handle = 3
    BFloat = 4


class Type:
    """The type of a value. Make one with `Int`, `UInt`, `Float`, `BFloat` or `Bool`."""

    __slots__ = ("_type",)

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int = 0) -> None:
        if not isinstance(code, TypeCode):
            raise TypeError(f"Expected a TypeCode, not {type(code).__name__}.")
        bits, lanes = operator.index(bits), operator.index(lanes)
        lanes = lanes or int(bits > 0)
        if not (0 < bits < 256 or (code, bits) == (TypeCode.Handle, 0)) or lanes < 0:
            refuse(f"No type has {bits} bits and {lanes} lanes.", "Use 8, 16, 32 or 64 bits.")
        self._type = ir.Type(ir.TypeCode[code.name.upper()], bits, lanes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._type is other._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __str__(self) -> str:
        return str(self._type) if self.lanes() else "handle0"

    def __repr__(self) -> str:
        return f"<halide.Type {self}>"

    def code(self) -> TypeCode:
        """Its family."""
        return next(code for code in TypeCode if code.name.upper() == self._type.code.name)

    def bits(self) -> int:
        """The width of one lane. A bool has 1."""
        return self._type.bits

    def bytes(self) -> int:
        """The memory that one lane takes."""
        return self._type.bytes

    def lanes(self) -> int:
        """1, unless it is a vector type."""
        return self._type.lanes

    def with_code(self, code: TypeCode) -> Type:
        """The type of another family with the same width and lanes."""
        return Type(code, self.bits(), self.lanes())

    def with_bits(self, bits: int) -> Type:
        """The type of another width with the same family and lanes."""
        return Type(self.code(), bits, self.lanes())

    def with_lanes(self, lanes: int) -> Type:
        """The type with another number of lanes."""
        return Type(self.code(), self.bits(), lanes)

    def element_of(self) -> Type:
        """The type of one lane."""
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        """Whether it is the one-bit unsigned integer."""
        return self._type.is_bool

    def is_int(self) -> bool:
        """Whether it is a signed integer."""
        return self._type.is_signed

    def is_uint(self) -> bool:
        """Whether it is an unsigned integer, as a bool is."""
        return self._type.code is ir.TypeCode.UINT

    def is_float(self) -> bool:
        """Whether it is a float, as a bfloat is."""
        return self._type.is_float

    def is_bfloat(self) -> bool:
        """Whether it is a bfloat."""
        return self._type.code is ir.TypeCode.BFLOAT

    def is_handle(self) -> bool:
        """Whether it is an opaque pointer."""
        return self._type.code is ir.TypeCode.HANDLE

    def same_handle_type(self, other: Type) -> bool:
        """Whether the two point to the same C++ type. None made in Python names one, so they do."""
        expect(Type, other)
        return True

    def is_scalar(self) -> bool:
        """Whether it has one lane."""
        return self.lanes() == 1

    def is_vector(self) -> bool:
        """Whether it has other than one lane."""
        return self.lanes() != 1

    def can_represent(self, other: Type) -> bool:
        """Whether every value of `other` is a value of this type."""
        other = expect(Type, other)
        return self.lanes() == other.lanes() and holds(self._type.element, other._type.element)

    def is_max(self, value: int) -> bool:
        """Whether this is the largest value of an integer type."""
        return self._type.is_integer and value == self._type.max

    def is_min(self, value: int) -> bool:
        """Whether this is the smallest value of an integer type."""
        return self._type.is_integer and value == self._type.min

    def max(self) -> Expr:
        """The largest value, which for a float is infinity."""
        return self._constant(math.inf if self.is_float() else self._type.max)

    def min(self) -> Expr:
        """The smallest value, which for a float is minus infinity."""
        return self._constant(-math.inf if self.is_float() else self._type.min)

    def _constant(self, value: float) -> Expr:
        from pyhalide.api.expr import wrap

        return wrap(ir.const(value_type(self), value))


def Int(bits: int, lanes: int = 1) -> Type:
    """A signed integer type."""
    return Type(TypeCode.Int, bits, lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    """An unsigned integer type."""
    return Type(TypeCode.UInt, bits, lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    """An IEEE 754 type."""
    return Type(TypeCode.Float, bits, lanes)


def BFloat(bits: int, lanes: int = 1) -> Type:
    """The upper half of a float32."""
    return Type(TypeCode.BFloat, bits, lanes)


def Bool(lanes: int = 1) -> Type:
    """The one-bit unsigned integer."""
    return UInt(1, lanes)


def Handle(lanes: int = 1) -> Type:
    """An opaque pointer. A Param of this type holds an address, for an extern stage."""
    return Type(TypeCode.Handle, 64, lanes)


def public_type(type_: ir.Type) -> Type:
    result = Type.__new__(Type)
    result._type = type_
    return result


def value_type(type_: Any) -> ir.Type:
    """The IR's type for an expression or a buffer."""
    if not isinstance(type_, Type):
        raise TypeError(f"Expected a Type, such as hl.Int(32), not {type_!r}.")
    if type_._type not in VALUE_TYPES:
        refuse(
            f"No value can have the type {type_}.",
            f"Use one of {', '.join(map(str, VALUE_TYPES))}.",
        )
    return type_._type


def holds(wide: ir.Type, narrow: ir.Type) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide is narrow:
        return True
    if wide.is_integer:
        return narrow.is_integer and wide.min <= narrow.min and narrow.max <= wide.max
    if narrow.is_integer:
        return narrow.bits - narrow.is_signed <= _SIGNIFICANT_BITS.get(wide, 0)
    return wide.is_float and narrow.is_float and wide.bits > narrow.bits
