"""The types of values."""

from __future__ import annotations

import enum
import math
from functools import cache
from typing import Any

import numpy as np


class TypeCode(enum.Enum):
    """A family of types. The value is the prefix of their names."""

    INT = "int"
    UINT = "uint"
    FLOAT = "float"
    BFLOAT = "bfloat"
    HANDLE = "handle"
    INDEX = "index"


class Type:
    """A scalar or vector type. Types are interned, so they compare with `is`.

    Unsigned integers, int8 and int16 wrap. Overflow of int32 and int64 gives poison. Bool is the
    one-bit unsigned integer, and takes a byte in memory.

    `INDEX` is the type of coordinates, bounds and addresses after lowering. It is stored as int64,
    and it is the only type whose arithmetic may be rearranged as if nothing overflowed.
    """

    code: TypeCode
    bits: int
    lanes: int
    bytes: int
    is_float: bool
    is_half: bool
    is_signed: bool
    is_integer: bool
    is_bool: bool
    is_index: bool
    wraps: bool
    min: int
    max: int

    def __new__(cls, code: TypeCode, bits: int, lanes: int = 1) -> Type:
        """`min` and `max` are the extremes of an integer type, and mean nothing for a float."""
        if known := _TYPES.get((code, bits, lanes)):
            return known
        self = super().__new__(cls)
        self.code, self.bits, self.lanes = code, bits, lanes
        self.bytes = (bits + 7) // 8
        self.is_float = code in (TypeCode.FLOAT, TypeCode.BFLOAT)
        self.is_half = self.is_float and bits == 16
        self.is_index = code is TypeCode.INDEX
        self.is_signed = code is TypeCode.INT or self.is_index
        self.is_integer = self.is_signed or code is TypeCode.UINT
        self.is_bool = code is TypeCode.UINT and bits == 1
        self.wraps = self.is_integer and not (self.is_signed and bits >= 32)
        self.min = -(1 << bits - 1) if self.is_signed else 0
        self.max = self.min + (1 << bits) - 1
        return _TYPES.setdefault((code, bits, lanes), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Type, (self.code, self.bits, self.lanes)

    def __repr__(self) -> str:
        name = f"{self.code.value}{self.bits}"
        name = {"uint1": "bool", "index64": "index"}.get(name, name)
        return name if self.lanes == 1 else f"{name}x{self.lanes}"

    @property
    def element(self) -> Type:
        """The type of one lane."""
        return self.with_lanes(1)

    @property
    def dtype(self) -> np.dtype[Any]:
        """How NumPy stores one lane. It has no bfloat16, so that is stored as its bits."""
        return _dtype(self)

    def with_lanes(self, lanes: int) -> Type:
        return self if lanes == self.lanes else Type(self.code, self.bits, lanes)

    def with_bits(self, bits: int) -> Type:
        return Type(self.code, bits, self.lanes)

    def with_code(self, code: TypeCode) -> Type:
        return Type(code, self.bits, self.lanes)

    def wrap(self, value: int) -> int:
        """The integer of this type that has the same low bits as `value`."""
        return (value - self.min) % (1 << self.bits) + self.min

    def round(self, value: float) -> float:
        """The float of this type nearest to `value`, ties to even. An int is rounded only once."""
        if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
            return float(value)
        digits, lowest, highest = _FLOAT_FORMATS[self.code, self.bits]
        numerator, denominator = abs(value).as_integer_ratio()
        scale = 1 - denominator.bit_length()
        dropped = max(numerator.bit_length() - digits, lowest - scale, 0)
        kept, rest = divmod(numerator, 1 << dropped)
        kept += 2 * rest + (kept & 1) > 1 << dropped
        too_large = kept.bit_length() + dropped + scale > highest
        magnitude = math.inf if too_large else math.ldexp(kept, dropped + scale)
        return magnitude if value > 0 else -magnitude


@cache
def _dtype(type_: Type) -> np.dtype[Any]:
    if type_.is_bool:
        return np.dtype(np.bool_)
    kind = "f" if type_.code is TypeCode.FLOAT else "i" if type_.is_signed else "u"
    return np.dtype(f"{kind}{type_.bytes}")


_TYPES: dict[tuple[TypeCode, int, int], Type] = {}

# Significant bits, the exponent of the smallest denormal, and the exponent that overflows.
_FLOAT_FORMATS = {
    (TypeCode.BFLOAT, 16): (8, -133, 128),
    (TypeCode.FLOAT, 16): (11, -24, 16),
    (TypeCode.FLOAT, 32): (24, -149, 128),
    (TypeCode.FLOAT, 64): (53, -1074, 1024),
}

BOOL = Type(TypeCode.UINT, 1)
INT8, INT16, INT32, INT64 = (Type(TypeCode.INT, bits) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (Type(TypeCode.UINT, bits) for bits in (8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (Type(TypeCode.FLOAT, bits) for bits in (16, 32, 64))
BFLOAT16 = Type(TypeCode.BFLOAT, 16)
INDEX = Type(TypeCode.INDEX, 64)
HANDLE = Type(TypeCode.HANDLE, 64)
