"""The places where a running program keeps values. Each maps an address to a cell, or faults."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from operator import contains, mul
from typing import Any, NamedTuple

from numpy.lib.stride_tricks import as_strided

from pyhalide import graph, ir
from pyhalide.reference.copies import Copies
from pyhalide.reference.faults import Fault, FaultKind
from pyhalide.reference.poison import Origin, Poison, anything, ends
from pyhalide.reference.scalars import Scalar, from_bits, to_bits

Address = tuple[int, ...]  # coordinates, or the one index of flat memory


class Layout(NamedTuple):
    """How a box lies in flat memory. It serves only to report an index as coordinates."""

    box: Sequence[range]
    strides: Sequence[int]

    def coordinates(self, index: int) -> Address:
        """An index beyond the ends overruns the outermost dimension."""
        sides = list(zip(self.box, self.strides, strict=True))
        index -= sum(stride * (len(span) - 1) for span, stride in sides if stride < 0)
        found = [span.start for span in self.box]
        outermost_first = sorted(
            range(len(sides)), key=lambda d: (len(self.box[d]) < 2, -abs(self.strides[d]), d)
        )
        for dimension in outermost_first:
            span, stride = sides[dimension]
            if stride:
                steps, index = divmod(index, abs(stride))
                found[dimension] = span.start + steps if stride > 0 else span.stop - 1 - steps
        return tuple(found)


class Storage:
    """Cells of one type, at the addresses in `box`.

    `age` counts the concurrent loops that were running when it was declared. Each of their
    iterations has its own, so only loops further in can race on it.
    """

    def __init__(
        self, name: str, type_: ir.Type, box: Sequence[range], age: int, folds: Sequence[int] = ()
    ) -> None:
        self.name, self.type, self.box, self.age = name, type_, box, age
        self.folds = folds if any(folds) else ()
        self.layout: Layout | None = None  # of flat memory, where it is known
        self.is_freed = False
        self.is_on_device = False  # a kernel declared it, so the host has no copy
        self.copies: Copies | None = None  # once a Sync or a kernel has met it
        self.stored: dict[Address, Scalar] = {}  # what has been stored, and is still there
        self._holders: dict[Address, Address] = {}  # of the slots of a fold

    def coordinates(self, address: Address) -> Address:
        return self.layout.coordinates(*address) if self.layout and address else address

    def fault(self, kind: FaultKind, address: Address, problem: str) -> Fault:
        at = self.coordinates(address)
        subject = f"{self.name}{list(at)}" if at else self.name
        return Fault(kind, self.name, at, ir.NOWHERE, f"{subject} {problem}")

    def check(self, address: Sequence[Scalar]) -> None:
        """Faults unless every value that the address could have is in the box."""
        if self.is_freed:
            first = tuple(ends(at)[0] for at in address)
            raise self.fault("lifetime", first, "is accessed after its memory is freed.")
        if Poison not in map(type, address) and all(map(contains, self.box, address)):
            return
        for dimension, (at, span) in enumerate(zip(address, self.box, strict=True)):
            low, high = ends(at)
            if low not in span or high not in span:
                worst = tuple(ends(one)[low in span] for one in address)
                holds = f"dimension {dimension} holds {span.start} to {span.stop - 1}"
                if self.layout:
                    holds = f"that is index {worst[0]} of {span.start} to {span.stop - 1}"
                if isinstance(at, Poison):
                    why = f"The coordinate is undefined, because {at.origin.cause}."
                    raise self.fault(at.origin.kind, worst, f"may be accessed, but {holds}. {why}")
                raise self.fault("out_of_bounds", worst, f"is accessed, but {holds}.")

    def cell(self, address: Address) -> Address:
        """Where an address is kept. In a folded dimension, several share one place."""
        if not self.folds:
            return address
        pairs = zip(address, self.folds, strict=True)
        return tuple([at % fold if fold else at for at, fold in pairs])

    def places(self, address: Address) -> Iterable[Hashable]:
        """What an access touches. Two that have none of these in common cannot race."""
        return ((self, self.cell(address)),)

    def read(self, address: Address) -> Scalar:
        if address in self.stored:
            return self.stored[address]
        holder = self._holders.get(self.cell(address))
        if holder not in self.stored:
            return self._lost("uninitialized", address, "is read before anything is stored there")
        usurper = f"{self.name}{list(holder or ())}"
        return self._lost("fold", address, f"is read when its slot in the fold holds {usurper}")

    def _lost(self, kind: FaultKind, address: Address, problem: str) -> Poison:
        at = self.coordinates(address)
        return anything(Origin(kind, f"{self.name}{list(at)} {problem}", self.name, at), self.type)

    def write(self, address: Address, value: Scalar) -> None:
        if self.folds:
            slot = self.cell(address)
            self.stored.pop(self._holders.get(slot, address), None)
            self._holders[slot] = address
        self.stored[address] = value

    def forget(self, box: Sequence[range]) -> None:
        for address in itertools.product(*box) if self.stored else ():
            self.stored.pop(address, None)

    def free(self) -> None:
        self.is_freed = True
        self.stored.clear()


class FlatBuffer(Storage):
    """A caller's buffer, by index. Stores go straight to it; poison is kept aside.

    If it `starts_undefined`, what it holds to begin with is not to be relied on.
    """

    layout: Layout

    def __init__(
        self, name: str, type_: ir.Type, view: graph.View, starts_undefined: bool = False
    ) -> None:
        data: Any = view.data
        strides = [stride // data.itemsize for stride in data.strides]
        reaches = [step * (extent - 1) for step, extent in zip(strides, data.shape, strict=True)]
        first, last = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        super().__init__(name, type_, [range(first, last + 1) if data.size else range(0)], age=0)
        self.layout = Layout(box_of(view.mins, data.shape), strides)
        ascending = data[(*(slice(None, None, -1 if r < 0 else 1) for r in reaches), ...)]
        self._elements: Any = as_strided(ascending, (len(self.box[0]),), (data.itemsize,))
        self._first, self._starts_undefined = first, starts_undefined

    def read(self, address: Address) -> Scalar:
        if address in self.stored:
            return self.stored[address]
        if self._starts_undefined:
            return self._lost("uninitialized", address, "has had nothing stored to it")
        value = self._elements.item(address[0] - self._first)
        if self.type is ir.BFLOAT16:
            return from_bits(self.type, value)
        return int(value) if self.type.is_bool else value

    def write(self, address: Address, value: Scalar) -> None:
        self.stored[address] = value
        if not isinstance(value, Poison):
            bits = to_bits(self.type, value) if self.type is ir.BFLOAT16 else value
            self._elements[address[0] - self._first] = bits

    @property
    def may_hold_poison(self) -> bool:
        return self._starts_undefined or Poison in map(type, self.stored.values())


class Buffer(Storage):
    """The same buffer, by coordinates."""

    def __init__(self, flat: FlatBuffer) -> None:
        box, self._strides = flat.layout
        super().__init__(flat.name, flat.type, box, age=0)
        self.flat = flat
        self._origin = -sum(map(mul, (span.start for span in box), self._strides))

    def _index(self, address: Address) -> Address:
        return (sum(map(mul, address, self._strides), self._origin),)

    def read(self, address: Address) -> Scalar:
        return self.flat.read(self._index(address))

    def write(self, address: Address, value: Scalar) -> None:
        self.flat.write(self._index(address), value)

    def forget(self, box: Sequence[range]) -> None:
        """A caller's buffer keeps its contents until they are overwritten."""


def box_of(mins: Sequence[int], extents: Sequence[int]) -> list[range]:
    return [range(low, low + extent) for low, extent in zip(mins, extents, strict=True)]
