"""Finds the first Func whose stored values are wrong, by watching the reference run."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyhalide import graph, ir
from pyhalide.host.externs import Compute
from pyhalide.oracle._answer import Answer, label
from pyhalide.oracle._arrays import first_cell
from pyhalide.oracle._build import Probe
from pyhalide.oracle._graphs import scheduled_funcs
from pyhalide.oracle._report import Fault
from pyhalide.oracle._trial import REFERENCE, Trial
from pyhalide.reference import faults
from pyhalide.reference.array_ops import numbers_in
from pyhalide.reference.array_tables import Box, overlap
from pyhalide.reference.interpreter import Machine
from pyhalide.reference.poison import Poison
from pyhalide.reference.scalars import to_bits
from pyhalide.reference.storage import Address, Buffer, Layout, Storage, box_of

Part = tuple[str, int]  # a Func's name, which its copies share, and a component
Layouts = dict[tuple[str, tuple[int, ...]], Layout]  # by name, and the min and extent of each side

_GARBAGE = "garbage"


class _Store(NamedTuple):
    cell: Address
    value: Any
    location: ir.Location
    position: tuple[tuple[ir.Var, int], ...]

    @property
    def when(self) -> str:
        counters = ", ".join(f"{var.name} = {at}" for var, at in self.position)
        return f", at {counters}" if counters else ""


_Read = tuple[Part, _Store]  # the store that a read saw


class Trace:
    """All that a run stores to each Func: at each place, the first store of each value.

    A place is a cell's coordinates, reduced by any fold, so it is the same after flattening. It is
    None in memory whose layout a pass has changed.
    """

    def __init__(self, answer: Answer, layouts: Layouts | None = None) -> None:
        self.stores: dict[Part, dict[Address | None, dict[str, _Store]]] = defaultdict(dict)
        self.layouts: Layouts = {} if layouts is None else layouts
        self.unlike_algorithm: dict[str, Fault] = {}
        self.answer = answer
        self.needed = {array.name: (array, tables) for array, tables in answer.needed.items()}

    def machine(self, program: ir.Program, arguments: graph.Arguments, fresh: bool) -> Machine:
        return _Tracer(self, program, arguments, fresh)


class _Tracer(Machine):
    def __init__(self, trace: Trace, program: ir.Program, *arguments: Any) -> None:
        super().__init__(program, *arguments)
        self._trace, self._location = trace, ir.NOWHERE
        self._latest: dict[tuple[Part, Address], _Store] = {}
        self._parts: dict[Storage, Part] = {}
        self._read: list[_Read] = []  # by the statement that is running
        self._sources: dict[str, dict[Address, list[_Read]]] = {}  # in each latest production
        for buffer in program.buffers:
            for key in (buffer.memory, (buffer.array, buffer.component)):
                self._parts[self.storage[key]] = buffer.array.name, buffer.component

    def run(self, stmt: ir.Stmt) -> None:
        self._read = []
        if isinstance(stmt, ir.ProducerConsumer):
            self._sources[stmt.array.name] = defaultdict(list)
        elif isinstance(stmt, ir.Provide):
            self._location = stmt.location
        elif isinstance(stmt, ir.Invoke) and isinstance(stmt.action, Compute):
            self._location = stmt.action.array.location
        super().run(stmt)
        if isinstance(stmt, ir.Realize):
            self._note_layout(stmt)
        elif isinstance(stmt, ir.Allocate) and stmt.memory.array:
            self._recall_layout(stmt, stmt.memory.array)
        elif isinstance(stmt, ir.ProducerConsumer):
            self._compare_with_algorithm(stmt)

    def _note_layout(self, realize: ir.Realize) -> None:
        array = realize.array
        for component in range(len(array.types)):
            self._parts[self.storage[array, component]] = array.name, component
        slots, mins = self.values(*realize.slots), self.values(*realize.mins)
        strides, size = [1] * array.dimensions, 1
        for dimension in realize.order:
            strides[dimension], size = size, size * slots[dimension]
        starts = [0 if folded else low for low, folded in zip(mins, realize.folded, strict=True)]
        sides = itertools.chain(*zip(mins, self.values(*realize.extents), strict=True))
        self._trace.layouts[array.name, tuple(sides)] = Layout(box_of(starts, slots), strides)

    def _recall_layout(self, allocation: ir.Allocate, array: ir.Array) -> None:
        """An Allocate keeps its Func's box for its error message."""
        storage, names = self.storage[allocation.memory], range(len(array.types))
        component = next((n for n in names if label(array, n) == allocation.memory.name), 0)
        self._parts[storage] = array.name, component
        layout = self._trace.layouts.get((array.name, tuple(self.values(*allocation.values))))
        if layout and len(storage.box[0]) <= math.prod(map(len, layout.box)):
            storage.layout = layout

    def read(self, storage: Storage, address: tuple[Any, ...], mask: Any) -> Any:
        part = self._parts.get(storage)
        if mask and part and (store := self._latest.get((part, address))):
            self._read.append((part, store))
        return super().read(storage, address, mask)

    def write(self, storage: Storage, address: tuple[Any, ...], value: Any, mask: Any) -> None:
        super().write(storage, address, value, mask)
        part = self._parts.get(storage)
        if not mask or part is None or Poison in map(type, address):
            return
        cell, stored = storage.coordinates(address), storage.read(address)
        place: Address | None = storage.cell(cell)
        if storage.layout is None and storage in self._flat:
            place = None
        store = _Store(cell, stored, self._location, tuple(self.position.items()))
        self._latest[part, cell] = store
        if part[0] in self._sources:
            self._sources[part[0]][cell] += self._read
        text = _GARBAGE if isinstance(stored, Poison) else repr(stored)
        self._trace.stores[part].setdefault(place, {}).setdefault(text, store)

    @property
    def _flat(self) -> list[Storage]:
        return [storage for key, storage in self.storage.items() if isinstance(key, ir.Memory)]

    def _compare_with_algorithm(self, production: ir.ProducerConsumer) -> None:
        """Tails lie outside the box produced. Within it, only needed and defined values count."""
        name = production.array.name
        if name in self._trace.unlike_algorithm or name not in self._trace.needed:
            return
        array, tables = self._trace.needed[name]
        produced = box_of(self.values(*production.mins), self.values(*production.extents))
        for component, whole in enumerate(tables):
            storage = self.storage[production.array, component]
            box = overlap(overlap(whole.box, tuple(produced)), tuple(storage.box))
            if isinstance(storage, Buffer) and array in self._trace.answer.outputs:
                box = overlap(box, self._trace.answer.outputs[array][component].box)
            if fault := self._wrong_in((name, component), box, storage.read):
                self._trace.unlike_algorithm[name] = fault
                self._compare_sources(name, fault.coordinates)
                return

    def _compare_sources(self, name: str, cell: Address) -> None:
        """A cell that was right when it was produced may have been overwritten since, by a tail."""
        for part, store in self._sources[name][cell]:
            if part[0] in self._trace.needed and part[0] not in self._trace.unlike_algorithm:
                whole = self._trace.needed[part[0]][1][part[1]]
                box = overlap(whole.box, tuple(range(at, at + 1) for at in store.cell))
                if fault := self._wrong_in(part, box, {store.cell: store.value}.get, store):
                    self._trace.unlike_algorithm[part[0]] = fault

    def _wrong_in(
        self, part: Part, box: Box, value_at: Callable[[Address], Any], store: _Store | None = None
    ) -> Fault | None:
        """The first cell whose value is defined, and not the algorithm's."""
        if not all(box):
            return None
        name, component = part
        array, tables = self._trace.needed[name]
        table, mins = tables[component].crop(box), tuple(span.start for span in box)
        actual, type_ = table.data.copy(), array.types[component]
        for offsets in np.ndindex(*actual.shape):
            value = value_at(tuple(map(sum, zip(mins, offsets, strict=True))))
            if not isinstance(value, Poison):
                actual[offsets] = to_bits(type_, value) if type_ is ir.BFLOAT16 else value
        wrong = self._trace.answer.wrong(array, component, table, actual)
        if not wrong.any():
            return None
        cell = first_cell(wrong, mins)
        offsets = tuple(at - low for at, low in zip(cell, mins, strict=True))
        store = store or self._latest.get((part, cell))
        right, found = (numbers_in(type_, data)[offsets] for data in (table.data, actual))
        explanation = (
            f"{label(array, component)}{list(cell)} should be {right!s}, but "
            f"is left as {found!s}{store.when if store else ''}."
        )
        location = store.location if store else array.location
        return Fault("wrong_value", name, cell, location, explanation)


def traced_fault(trial: Trial, probe: Probe) -> Fault | None:
    """What the reference finds after some passes, in coordinates, and in the first wrong Func.

    The first program is compared with the algorithm, and a later one with the first.
    """
    pipeline, baseline = trial.build.pipeline, Trace(trial.answer)
    trace, fault = baseline, trial.attempt(REFERENCE, baseline.machine)
    if probe.passes:
        trace = Trace(trial.answer, dict(baseline.layouts))
        fault = trial.attempt(probe, trace.machine)
    if fault is None or fault.kind != "wrong_value":
        return fault
    for func in scheduled_funcs(pipeline):
        first = trace.unlike_algorithm.get(func.name)
        if first is None and probe.passes:
            first = _first_difference(func.array, baseline, trace)
        if first:
            return replace(first, explanation=f"{first.explanation}\n{fault.explanation}")
    return fault


def stops_in_a_tail(trial: Trial) -> bool:
    """Whether the first program faults at a spare point that lowering has planned for.

    That is one whose store is masked, or has room outside the box that is being produced.
    """
    found: list[bool] = []

    class Witness(Machine):
        def run(self, stmt: ir.Stmt) -> None:
            try:
                super().run(stmt)
            except faults.Fault:
                if isinstance(stmt, ir.Provide):
                    storage = self.storage[stmt.array, 0]
                    mask, *cell = self.values(stmt.mask, *stmt.coordinates)
                    has_room, is_wanted = (
                        Poison not in map(type, cell) and all(map(range.__contains__, box, cell))
                        for box in (storage.box, self.producing[storage])
                    )
                    found.append(not mask or (has_room and not is_wanted))
                raise

    trial.attempt(REFERENCE, Witness)
    return any(found)


def _first_difference(array: ir.Array, good: Trace, bad: Trace) -> Fault | None:
    """A needed cell that gets other values in `bad` than in `good`."""
    for component, table in enumerate(good.needed.get(array.name, (None, ()))[1]):
        right, found = good.stores[array.name, component], bad.stores[array.name, component]
        anywhere = {text for stores in found.values() for text in stores}
        for place, wanted in right.items() if found else ():  # a Func that is dead has no stores
            needed = {
                text: store
                for text, store in wanted.items()
                if text != _GARBAGE and all(map(range.__contains__, table.box, store.cell))
            }
            got = found.get(place, {})
            present = anywhere if None in found else got
            missing = [store for text, store in needed.items() if text not in present]
            extra = [store for text, store in got.items() if text not in (*wanted, _GARBAGE)]
            if missing or (extra and needed and _GARBAGE not in wanted):
                expected = (missing or list(needed.values())[::-1])[0]
                number = numbers_in(array.types[component], table.data).dtype.type
                outcome = (
                    f"gets {number(extra[0].value)!s}{extra[0].when}" if extra else "never does"
                )
                explanation = (
                    f"{label(array, component)}{list(expected.cell)} should get "
                    f"{number(expected.value)!s}, but {outcome}."
                )
                return Fault(
                    "wrong_value", array.name, expected.cell, expected.location, explanation
                )
    return None
