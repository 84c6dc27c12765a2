"""The places where a running program keeps values. Each maps an address to a cell, or faults."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.lib.stride_tricks import as_strided

from pyhalide import graph, ir
from pyhalide.reference.faults import Fault, FaultKind
from pyhalide.reference.poison import Origin, Poison, anything, ends
from pyhalide.reference.scalars import Scalar, from_bits, to_bits

Address = tuple[int, ...]  # coordinates, or the one index of flat memory


class Storage:
    """Cells of one type, at the addresses in `box`.

    `age` counts the concurrent loops that were running when it was declared. Each of their
    iterations has its own, so only loops further in can race on it.
    """

    def __init__(
        self, name: str, type_: ir.Type, box: Sequence[range], age: int, folds: Sequence[int] = ()
    ) -> None:
        self.name, self.type, self.box, self.age, self._folds = name, type_, box, age, folds
        self._cells: dict[Hashable, tuple[Address, Scalar]] = {}

    def fault(self, kind: FaultKind, address: Address, problem: str) -> Fault:
        return Fault(kind, self.name, address, ir.NOWHERE, f"{self.name}{list(address)} {problem}")

    def check(self, address: Sequence[Scalar]) -> None:
        """Faults unless every value that the address could have is in the box."""
        for dimension, (at, span) in enumerate(zip(address, self.box, strict=True)):
            if type(at) is int and at in span:
                continue
            low, high = ends(at)
            if low not in span or high not in span:
                worst = tuple(ends(one)[low in span] for one in address)
                holds = f"dimension {dimension} holds {span.start} to {span.stop - 1}"
                if isinstance(at, Poison):
                    problem = f"may be accessed, but {holds}. The coordinate is undefined, since {at.origin.cause}."
                    raise self.fault(at.origin.kind, worst, problem)
                raise self.fault("out_of_bounds", worst, f"is accessed, but {holds}.")

    def cell(self, address: Address) -> Hashable:
        """Where an address is kept. In a folded dimension, several share one place."""
        if not any(self._folds):
            return address
        return tuple(
            at % fold if fold else at for at, fold in zip(address, self._folds, strict=True)
        )

    def read(self, address: Address) -> Scalar:
        holder, value = self._cells.get(self.cell(address), (None, None))
        if holder == address:
            return value
        kind: FaultKind = "uninitialized" if holder is None else "fold"
        cause = (
            "has been stored there"
            if holder is None
            else f"is kept there: its fold now holds {list(holder)}"
        )
        origin = Origin(
            kind, f"{self.name}{list(address)} is read when nothing {cause}", self.name, address
        )
        return anything(origin, self.type)

    def write(self, address: Address, value: Scalar) -> None:
        self._cells[self.cell(address)] = address, value

    def forget(self, box: Sequence[range]) -> None:
        for address in itertools.product(*box) if self._cells else ():
            if self._cells.get(self.cell(address), (None,))[0] == address:
                del self._cells[self.cell(address)]


class FlatBuffer(Storage):
    """A caller's buffer, by index. Stores go straight to it; poison is kept aside."""

    def __init__(self, name: str, type_: ir.Type, view: graph.View) -> None:
        data: Any = view.data
        self.strides = [stride // data.itemsize for stride in data.strides]
        reaches = [
            stride * (extent - 1) for stride, extent in zip(self.strides, data.shape, strict=True)
        ]
        first, last = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        super().__init__(name, type_, [range(first, last + 1) if data.size else range(0)], age=0)
        ascending = data[(*(slice(None, None, -1 if r < 0 else 1) for r in reaches), ...)]
        self._elements: Any = as_strided(ascending, (len(self.box[0]),), (data.itemsize,))
        self._poison: dict[Address, Poison] = {}

    def read(self, address: Address) -> Scalar:
        if address in self._poison:
            return self._poison[address]
        value = self._elements.item(address[0] - self.box[0].start)
        if self.type is ir.BFLOAT16:
            return from_bits(self.type, value)
        return int(value) if self.type.is_bool else value

    def write(self, address: Address, value: Scalar) -> None:
        if isinstance(value, Poison):
            self._poison[address] = value
            return
        self._poison.pop(address, None)
        stored = to_bits(self.type, value) if self.type is ir.BFLOAT16 else value
        self._elements[address[0] - self.box[0].start] = stored

    @property
    def has_poison(self) -> bool:
        return bool(self._poison)


class Buffer(Storage):
    """The same buffer, by coordinates."""

    def __init__(self, flat: FlatBuffer, view: graph.View) -> None:
        box = [
            range(low, low + extent) for low, extent in zip(view.mins, view.data.shape, strict=True)
        ]
        super().__init__(flat.name, flat.type, box, age=0)
        self.flat = flat

    def _index(self, address: Address) -> Address:
        steps = zip(address, self.box, self.flat.strides, strict=True)
        return (sum((at - span.start) * stride for at, span, stride in steps),)

    def read(self, address: Address) -> Scalar:
        return self.flat.read(self._index(address))

    def write(self, address: Address, value: Scalar) -> None:
        self.flat.write(self._index(address), value)

    def forget(self, box: Sequence[range]) -> None:
        """A caller's buffer keeps its contents until they are overwritten."""
