"""Watches the reference run, and notes what happens to each cell, and when."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.reference.faults import Fault
from pyhalide.reference.interpreter import Machine
from pyhalide.reference.poison import Poison
from pyhalide.reference.storage import Address, Buffer, Storage
from pyhalide.replay._marks import evaluated_by
from pyhalide.replay._nest import Row, first_iterations, is_extern_call

# For each loop around a row, that loop's row and the iterations it has done. Then the row itself.
# Moments sort in the order of the run.
Moment = tuple[float, ...]

BEFORE: Moment = (0,)
NEVER: Moment = (math.inf,)


class Cell(NamedTuple):
    owner: str | ir.Array  # a Func by the name that its copies share, or an input
    component: int
    coordinates: Address


@dataclass
class Point:
    """One run of a statement that computes."""

    row: Row
    moment: Moment
    counters: tuple[int, ...]  # of the loops around it, outermost first
    loads: list[Cell] = field(default_factory=list)


@dataclass
class Value:
    """What a cell holds for a time. That of an inlined Func has no `value`, and is not kept."""

    cell: Cell
    value: Any
    start: Moment
    end: Moment = NEVER
    is_update: bool = False


class Box(NamedTuple):
    """The cells that a row has storage for, or is producing."""

    row: Row
    region: graph.Region
    start: Moment
    end: Moment


class _Home(NamedTuple):
    """Whose values a Storage holds, until when, and which one each of its slots has now."""

    owner: str | ir.Array
    component: int
    end: Moment
    slots: dict[Address, Value]


class Recorder(Machine):
    """With `abridged`, it runs only `first_iterations`, and what it did not compute reads as 0."""

    def __init__(
        self,
        root: Row,
        program: ir.Program,
        arguments: graph.Arguments,
        is_fresh: bool,
        abridged: int | None,
    ) -> None:
        super().__init__(program, arguments, is_fresh)
        self.points: list[Point] = []
        self.held: list[Value] = []
        self.boxes: list[Box] = []
        self.spoilt: dict[Cell, Moment] = {}  # when each first gave or got an undefined value
        self.stop: Fault | None = None
        self._row, self._abridged = root, abridged
        self._loops: Moment = ()
        self._loads: list[Cell] = []  # these two wait for the statement that they serve
        self._evaluated: dict[Cell, None] = {}
        self._is_watching = True
        self._homes: dict[Storage, _Home] = {}
        for buffer in program.buffers:
            array, component = buffer.array, buffer.component
            owner = array.name if buffer.is_output else array
            self._homes[self.storage[array, component]] = _Home(owner, component, NEVER, {})

    def record(self) -> None:
        try:
            self.run_body(self.program.body)
        except Fault as fault:
            self.stop = fault
            if self._row.stage is not None:
                self._point()
            self._settle()

    def iterations(self, loop: ir.For, counters: range) -> Iterator[int]:
        kept: Iterable[int] = counters
        if self._abridged:
            kept = first_iterations(loop, counters, self.evaluator, self._abridged)
        outer = self._loops
        for done, counter in enumerate(kept):
            self._loops = (*outer, self._row.number, done)
            yield counter
            self._settle()
        self._loops = outer

    def run(self, stmt: ir.Stmt) -> None:
        parent, row = self._row, self._row.children.get(stmt)
        if self._abridged and (is_extern_call(stmt) or isinstance(stmt, ir.AssertStmt)):
            return
        if row is None:
            self._run_unlisted(stmt)
            return
        if row.stage is None:
            self._settle()
        self._row = row
        if isinstance(stmt, ir.ProducerConsumer):
            self._note_box(stmt, (*self._loops, row.last + 0.5))
        super().run(stmt)
        if isinstance(stmt, ir.Realize):
            end = (*self._loops, parent.last + 0.5)
            self._note_box(stmt, end)
            for component in range(len(stmt.array.types)):
                home = _Home(stmt.array.name, component, end, {})
                self._homes[self.storage[stmt.array, component]] = home
        elif row.stage is not None:
            self._point()
        self._row = parent

    def _run_unlisted(self, stmt: ir.Stmt) -> None:
        """What is loaded only to print, trace or mark is no part of the picture."""
        mark, is_call = evaluated_by(stmt), isinstance(stmt, ir.Invoke)
        self._is_watching = not (mark or is_call)
        if mark and isinstance(stmt, ir.Invoke):
            at = tuple(self.values(*stmt.args))
            if Poison not in map(type, at):
                self._evaluated[Cell(mark.name, mark.component, at)] = None
        else:
            super().run(stmt)
        self._is_watching = True

    def _now(self) -> Moment:
        return (*self._loops, self._row.number)

    def _point(self, row: Row | None = None) -> None:
        row = row or self._row
        now = (*self._loops, row.number)
        self.points.append(Point(row, now, tuple(self.position.values()), self._loads))
        self.held += (Value(cell, None, now, now) for cell in self._evaluated)
        self._loads, self._evaluated = [], {}

    def _settle(self) -> None:
        """A `where` that fails has still loaded what it tests."""
        if self._loads or self._evaluated:
            rows = [row for row in self._row.children.values() if row.stage is not None]
            if rows:
                self._point(rows[-1])
            self._loads, self._evaluated = [], {}

    def _note_box(self, stmt: ir.Realize | ir.ProducerConsumer, end: Moment) -> None:
        mins, extents = (tuple(self.defined("A box", *one)) for one in (stmt.mins, stmt.extents))
        if all(extent > 0 for extent in extents):
            self.boxes.append(Box(self._row, graph.Region(mins, extents), self._now(), end))

    def _cell(self, storage: Storage, address: Sequence[Any], mask: Any) -> Cell | None:
        home = self._homes.get(storage)
        if not (home and mask and self._is_watching) or Poison in map(type, address):
            return None
        return Cell(home.owner, home.component, tuple(address))

    def read(self, storage: Storage, address: tuple[Any, ...], mask: Any) -> Any:
        if cell := self._cell(storage, address, mask):
            self._loads.append(cell)
        value = super().read(storage, address, mask)
        if type(value) is Poison:
            if self._abridged:
                return 0.0 if storage.type.is_float else 0
            if cell:
                self.spoilt.setdefault(cell, self._now())
        elif cell and isinstance(storage, Buffer) and address not in self._homes[storage].slots:
            self._keep(storage, Value(cell, value, BEFORE))  # as the caller gave it
        return value

    def write(self, storage: Storage, address: tuple[Any, ...], value: Any, mask: Any) -> None:
        if cell := self._cell(storage, address, mask):
            now, end = self._now(), self._homes[storage].end
            self._keep(storage, Value(cell, value, now, end, bool(self._row.stage)))
            if type(value) is Poison:
                self.spoilt.setdefault(cell, now)
        super().write(storage, address, value, mask)

    def _keep(self, storage: Storage, new: Value) -> None:
        slots, slot = self._homes[storage].slots, storage.cell(new.cell.coordinates)
        if old := slots.get(slot):
            old.end = new.start
        slots[slot] = new
        self.held.append(new)
