"""Forms of vector address and of instruction, between `legalize` and the emitter."""

from __future__ import annotations

from pyhalide.ir import INDEX, Expr, Op, Type
from pyhalide.ir.node import declares_fields


@declares_fields(eq_default=False)
class Address(Expr):
    """The vector index of a Load or Store, in a form that says how to reach the lanes."""

    __slots__ = ()


class Strided(Address):
    """Lane i is at base + i * stride."""

    base: Expr
    stride: Expr
    lanes: int

    def _classify(self) -> None:
        self.type = INDEX.with_lanes(self.lanes)


class Scattered(Address):
    """Lane i is at base + offsets[i]. The offsets are integers of any type.

    If `direction` is 1 or -1, each offset is the one before it, or that plus `direction`.
    """

    base: Expr
    offsets: Expr
    direction: int
    has_clamp: bool

    def _classify(self) -> None:
        self.type = INDEX.with_lanes(self.offsets.type.lanes)


class Pairs(Address):
    """Lanes 2*i and 2*i + 1 are at base + offsets[i] and the cell after it. Only for loads."""

    base: Expr
    offsets: Expr

    def _classify(self) -> None:
        self.type = INDEX.with_lanes(2 * self.offsets.type.lanes)


@declares_fields(eq_default=False)
class _Operation(Expr):
    __slots__ = ()


class Instruction(_Operation):
    """An x86 instruction on two vectors that have the type of the result."""

    type: Type
    mnemonic: str
    args: tuple[Expr, ...]


class Saturate(_Operation):
    """For x86: a vector of int16 or int32, clamped to a type of half the size."""

    type: Type
    value: Expr


class Guess(_Operation):
    """A function of the C library. The first of `args` is its value, or NaN if that is unknown."""

    type: Type
    op: Op
    args: tuple[Expr, ...]
