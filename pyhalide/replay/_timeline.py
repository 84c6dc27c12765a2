"""Turns a recording into the steps of a replay, in which lanes and tasks advance together."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import Any

from pyhalide import ir
from pyhalide.oracle import Fault
from pyhalide.reference.poison import Poison
from pyhalide.replay._nest import Row
from pyhalide.replay._recorder import BEFORE, Cell, Moment, Point, Recorder


class Timeline:
    """A step is one statement, at each of the points that can be computed at the same time.

    The reference ran those one by one. They stay so in loops whose order shows: those with atomic
    updates, and those in which the run stopped.
    """

    def __init__(self, rows: list[Row], recorder: Recorder) -> None:
        self._recorder = recorder
        stopped = recorder.points[-1].row.outwards() if recorder.stop and recorder.points else ()
        self.in_turn = {row for row in rows if row.stmt.has & ir.Has.ATOMIC}.union(stopped)
        self._together = {
            row.number
            for row in rows[1:]
            if isinstance(row.stmt, ir.For) and row.stmt.kind.is_concurrent
            if row not in self.in_turn
        }
        merged: dict[Moment, list[Point]] = defaultdict(list)
        for point in recorder.points:
            merged[self._merged(point.moment)].append(point)
        self._moments = sorted(merged)
        self._points = [merged[moment] for moment in self._moments]
        self._steps: dict[Moment, int] = {BEFORE: -1}

    def _merged(self, moment: Moment) -> Moment:
        parts = list(moment)
        for at in range(1, len(parts), 2):
            if parts[at - 1] in self._together:
                parts[at] = 0
        return tuple(parts)

    def step_at(self, moment: Moment) -> int:
        """The first step that does not come before it."""
        if moment not in self._steps:
            self._steps[moment] = bisect_left(self._moments, self._merged(moment))
        return self._steps[moment]

    def steps(self, numbers: dict[Cell, int]) -> Iterator[list[Any]]:
        """Each one's row, the values of each counter, the cells that it loads, and its width."""
        for points in self._points:
            counters = zip(*(point.counters for point in points), strict=True)
            yield [
                points[0].row.number,
                [sorted(set(values)) for values in counters],
                [numbers[cell] for point in points for cell in point.loads],
                *(_tasks_and_lanes(points) if points[1:] else ()),
            ]

    def values(self, numbers: dict[Cell, int], with_text: bool) -> Iterator[list[Any]]:
        """Each one's cell, its first step, the step when it is gone, its kind and its text."""
        for held in self._recorder.held:
            steps = self.step_at(held.start), self.step_at(held.end)
            text = _text(held.value) if with_text else ""
            yield [numbers[held.cell], *steps, int(held.is_update), text]

    def step_of(self, fault: Fault, owner: str | ir.Array) -> int:
        """Where a fault is best seen: where the run stopped, or the cell went wrong."""
        recorder, last = self._recorder, max(len(self._moments) - 1, 0)

        def is_it(cell: Cell) -> bool:
            return (cell.owner, cell.coordinates) == (owner, fault.coordinates)

        stop = recorder.stop
        moments = [moment for cell, moment in recorder.spoilt.items() if is_it(cell)][:1]
        if stop and stop.kind == fault.kind and recorder.points:
            moments = [recorder.points[-1].moment]
        elif not moments:
            moments = [v.start for v in recorder.held if is_it(v.cell) and v.start != BEFORE]
        return min(self.step_at(moments[-1]), last) if moments else last


def _tasks_and_lanes(points: list[Point]) -> tuple[int, int]:
    """The lanes are those of the task that has most."""
    loops = [row.stmt for row in points[0].row.outwards() if isinstance(row.stmt, ir.For)][::-1]
    is_of_tasks = [loop.kind is not ir.LoopKind.VECTORIZED for loop in loops]
    lanes = Counter(tuple(compress(point.moment[1::2], is_of_tasks)) for point in points)
    return len(lanes), max(lanes.values())


def _text(value: Any) -> str:
    if isinstance(value, Poison):
        return "undefined"
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(int(value))
