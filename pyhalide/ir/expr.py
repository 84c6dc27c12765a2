"""Expressions. An expression is a graph: a node that occurs twice is evaluated once.

No expression traps, apart from a read outside its storage. What is undefined gives *poison*, which
spreads to whatever is computed from it and is a fault only once it is observed.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyhalide.ir.node import Has, Node, declares_fields, intern, interned
from pyhalide.ir.ops import COMPOSITE_OPS, Op
from pyhalide.ir.symbols import Action, Array, Memory, Message
from pyhalide.ir.types import BOOL, HANDLE, INDEX, INT32, Type

_NO_VARS: frozenset[Var] = frozenset()
_serials = itertools.count()


class Expr(Node):
    """A value. `vars` are the Vars in it, and `notes` is where analyses keep their results."""

    __slots__ = ("notes", "type", "vars")
    type: Type
    vars: frozenset[Var]
    notes: dict[str, Any]

    def _derive(self) -> None:
        found = _NO_VARS
        for child in self.children:
            if not child.vars <= found:
                found = child.vars if found <= child.vars else found | child.vars
        self.vars, self.notes = found, {}
        self._classify()
        if self.type.is_half:
            self.has |= Has.HALF

    def _classify(self) -> None:
        """Set `type` where it is not a field, and this node's own bits of `has`."""


class Var(Expr):
    """A symbol: a loop counter, a let, a parameter, or an argument of a definition.

    Each call makes a new one, and a statement binds it in exactly one place. An integer Var may
    promise to stay within `low` and `high`; the reference holds it to that.
    """

    __slots__ = ("high", "low", "name", "serial")
    __match_args__ = ("name",)
    name: str
    low: int
    high: int
    serial: int

    def __new__(
        cls, name: str, type: Type = INT32, low: int | None = None, high: int | None = None
    ) -> Var:
        self = object.__new__(cls)
        self.name, self.type, self.serial = name, type, next(_serials)
        self.low = type.min if low is None else low
        self.high = type.max if high is None else high
        self.fields = (name, type, low, high)
        self.children, self.vars, self.notes = (), frozenset((self,)), {}
        self.has = Has.HALF * type.is_half
        return self

    def with_children(self, children: Sequence[Any]) -> Var:
        return self

    def twin(self) -> Var:
        """Another Var with the same name, type and promise."""
        return Var(*self.fields)


@declares_fields(eq_default=False)
class _Operation(Expr):
    __slots__ = ()


class Const(_Operation):
    """A scalar: an int within the type's range (0 or 1 for bool), or a float rounded to it."""

    type: Type
    value: Any

    if not TYPE_CHECKING:

        def __new__(cls, type, value):
            # A float is keyed by its bits, since 0.0 == -0.0 and NaN != NaN.
            key = (type, struct.pack("d", value) if type.is_float else value)
            return interned(key) or intern(
                cls, (type, float(value) if type.is_float else int(value)), key
            )


TRUE, FALSE = Const(BOOL, 1), Const(BOOL, 0)


class Shape(_Operation):
    """The int32 min, extent or stride of an input, or of the region requested of an output."""

    array: Array
    field: Literal["min", "extent", "stride"]
    dimension: int

    def _classify(self) -> None:
        self.type = INT32


class Cast(_Operation):
    """`value` in another type with as many lanes.

    Between integers it keeps the low bits, for bool too; an index that does not fit int32 has
    overflowed. To a float it rounds once, ties to even. From a float to an integer it truncates,
    and gives poison if that does not fit. The fast engines then convert through int32 (int64 for
    uint32 and 64-bit types), take that type's minimum for what fits neither it nor the result,
    and keep the low bits.
    """

    type: Type
    value: Expr


class Reinterpret(_Operation):
    """The bits of `value` as another type of the same width and lanes."""

    type: Type
    value: Expr


class Binary(_Operation):
    """Arithmetic on two operands that have the type of the result, which is not bool.

    A float operation rounds once, as in IEEE 754. An integer one wraps if its type does, and
    otherwise gives poison on overflow, where the fast engines wrap.
    """

    a: Expr
    b: Expr

    def _classify(self) -> None:
        self.type = self.a.type


class Add(Binary):
    """a + b."""


class Sub(Binary):
    """a - b."""


class Mul(Binary):
    """a * b."""


class Div(Binary):
    """a / b. For integers it is the q with 0 <= a - q*b < abs(b): -7 / 2 is -4, -7 / -2 is 4.

    An integer divided by 0 is 0, so computing extra points never faults.
    """


class Mod(Binary):
    """For integers a - (a / b)*b, which is never negative, and 0 when b is 0.

    For floats a - b*floor(a / b), each step rounded. Lowering spells that out.
    """

    def _classify(self) -> None:
        self.type = self.a.type
        self.has |= Has.COMPOSITE * self.type.is_float


class Extremum(Binary):
    """One of `a` and `b`, picked by a comparison. If either is NaN, that gives `b`."""

    def _classify(self) -> None:
        self.type = self.a.type
        self.has |= Has.CHOICE * self.type.is_index


class Min(Extremum):
    """a < b ? a : b."""


class Max(Extremum):
    """a > b ? a : b."""


class Sum(_Operation):
    """`constant` plus each term times its coefficient: the normal form of scalar indices."""

    terms: tuple[Expr, ...]
    coefficients: tuple[int, ...]
    constant: int

    def _classify(self) -> None:
        self.type = INDEX


class Comparison(_Operation):
    """A bool from two operands of one type. With a NaN, only NE is true."""

    a: Expr
    b: Expr

    def _classify(self) -> None:
        self.type = BOOL.with_lanes(self.a.type.lanes)
        self.has |= Has.CHOICE * self.a.type.is_index


class EQ(Comparison):
    """a == b."""


class NE(Comparison):
    """a != b."""


class LT(Comparison):
    """a < b."""


class LE(Comparison):
    """a <= b."""


class Logical(_Operation):
    """An operation on two bools. Both are evaluated."""

    a: Expr
    b: Expr

    def _classify(self) -> None:
        self.type = self.a.type


class And(Logical):
    """Both are true. If one is false, the other may be poison."""


class Or(Logical):
    """Either is true. If one is, the other may be poison."""


class Not(_Operation):
    """The opposite of a bool."""

    a: Expr

    def _classify(self) -> None:
        self.type = self.a.type


class Select(_Operation):
    """`a` where the condition holds and `b` elsewhere. A scalar condition serves all lanes.

    Both sides are evaluated, but only the chosen one passes on its poison.
    """

    condition: Expr
    a: Expr
    b: Expr

    def _classify(self) -> None:
        self.type = self.a.type


class Intrinsic(_Operation):
    """One of the operations in `Op`."""

    type: Type
    op: Op
    args: tuple[Expr, ...]

    def _classify(self) -> None:
        self.has |= _OP_BITS.get(self.op, 0)


_OP_BITS = {
    **dict.fromkeys(COMPOSITE_OPS, Has.COMPOSITE),
    Op.UNDEF: Has.UNDEF,
    Op.LIKELY: Has.HINT,
    Op.UNSAFE_PROMISE_CLAMPED: Has.PROMISE,
}


class Call(_Operation):
    """One component of a cell of `array`. If `mask` is false nothing is read, and it is poison.

    Coordinates are int32 in a definition, and indices in a statement.
    """

    array: Array
    coordinates: tuple[Expr, ...]
    component: int = 0
    mask: Expr = TRUE

    def _classify(self) -> None:
        self.type = self.array.types[self.component]
        self.has |= Has.CALL


class Load(_Operation):
    """The elements of `memory` at `index`, which is of type index or int32.

    Lanes that `mask` disables read nothing and are poison, which the fast engines make 0. A scalar
    mask serves all lanes. In a caller's buffer, element 0 is the one at the buffer's mins, and
    negative strides reach below it.
    """

    memory: Memory
    index: Expr
    mask: Expr = TRUE

    def _classify(self) -> None:
        self.type = self.memory.type.with_lanes(self.index.type.lanes)
        self.has |= Has.LOAD


class Crop(_Operation):
    """A box of one component of `array`, which is not folded there, for an Action to work on.

    The Action reads all of it, or if `writes`, stores to all of it.
    """

    array: Array
    component: int
    mins: tuple[Expr, ...]
    extents: tuple[Expr, ...]
    writes: bool = False

    def _classify(self) -> None:
        self.type = HANDLE
        self.has |= Has.CALL


class Span(_Operation):
    """A Crop of flat memory. The cell at `mins` has the index `offset`."""

    memory: Memory
    offset: Expr
    mins: tuple[Expr, ...]
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    writes: bool = False

    def _classify(self) -> None:
        self.type = HANDLE
        self.has |= Has.LOAD


class Query(_Operation):
    """The index, within int32, that `action` gives for some scalars. It may run any time, or often.

    If the Action raises, this is 0, and the run stops with that exception before the next Invoke.
    """

    action: Action
    args: tuple[Expr, ...]

    def _classify(self) -> None:
        self.type = INDEX
        self.has |= Has.QUERY


class Effect(_Operation):
    """`value`, in a definition. Where `condition` holds, computing it also does something.

    That is to invoke `action` on the scalars `args`, or with a Message, to stop the run. Lowering
    turns each into a statement, so the count and order of effects depend on the schedule.
    """

    value: Expr
    condition: Expr
    action: Action | Message
    args: tuple[Expr, ...]

    def _classify(self) -> None:
        self.type = self.value.type
        self.has |= Has.EFFECT


class Ramp(_Operation):
    """The vector base, base + stride, base + 2*stride, ... of two scalar integers. It wraps."""

    base: Expr
    stride: Expr
    lanes: int

    def _classify(self) -> None:
        self.type = self.base.type.with_lanes(self.lanes)


class Broadcast(_Operation):
    """A vector with the scalar `value` in every lane."""

    value: Expr
    lanes: int

    def _classify(self) -> None:
        self.type = self.value.type.with_lanes(self.lanes)


class Shuffle(_Operation):
    """The lanes at `picks` among those of all the `vectors`, laid end to end."""

    vectors: tuple[Expr, ...]
    picks: tuple[int, ...]

    def _classify(self) -> None:
        self.type = self.vectors[0].type.with_lanes(len(self.picks))


def const(type_: Type, value: float) -> Expr:
    """`value` wrapped or rounded to a type, in every lane."""
    element = type_.element
    scalar = Const(element, element.round(value) if element.is_float else element.wrap(int(value)))
    return scalar if type_.lanes == 1 else Broadcast(scalar, type_.lanes)
