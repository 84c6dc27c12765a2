"""The Actions that report trace events.

An Invoke has scalar arguments, so a vectorized loop reports its lanes one after another. They are
held back between `OpenLanes` and `CloseLanes`, and go out together as vector events.
"""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.host.events import TraceEvent, TraceKind

_ACCESSES = (TraceKind.Load, TraceKind.Store)
_REALIZATIONS = (TraceKind.BeginRealization, TraceKind.EndRealization)


class _Held(NamedTuple):
    site: Report
    lane: tuple[int, ...]
    numbers: tuple[Any, ...]


class _Trace:
    """The state of one run's trace."""

    def __init__(self, handler: Callable[[TraceEvent], object] | None) -> None:
        self._handler, self._turn = handler or _print, threading.Lock()
        self._has_failed = False
        self.held: dict[int, list[_Held]] = {}  # for each thread that is in a vectorized loop

    def send(self, event: TraceEvent) -> None:
        """One event at a time, and none after the handler has raised."""
        with self._turn:
            if not self._has_failed:
                self._has_failed = True
                self._handler(event)
                self._has_failed = False


def _print(event: TraceEvent) -> None:
    sys.stdout.write(f"{event}\n")


def _trace_of(arguments: graph.Arguments) -> _Trace:
    trace: _Trace = arguments.notes[_Trace]
    return trace


@dataclass(frozen=True, eq=False)
class Handler:
    """A user's function as part of a pipeline, whose code does not depend on which one it is."""

    function: Callable[[TraceEvent], object] = field(compare=False)

    def __call__(self, event: TraceEvent) -> None:
        self.function(event)


@dataclass(frozen=True, eq=False)
class StartTrace(ir.Action):
    """Comes before the other Actions here. With no handler, events are printed."""

    handler: Callable[[TraceEvent], object] | None

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        arguments.notes[_Trace] = _Trace(self.handler)

    def __str__(self) -> str:
        return "start_trace"


@dataclass(frozen=True, eq=False)
class Report(ir.Action):
    """Reports an event like `template`, for one place in the program.

    Its arguments are the counters of the `depth` vectorized loops around it, which have `lanes`
    lanes in all, then the coordinates, and then any value. A Tag appends its arguments to its text.
    """

    template: TraceEvent
    depth: int = 0
    lanes: int = 1
    is_uniform: bool = False  # no argument but the counters depends on the lane

    accepts_poison = True  # legal schedules compute on garbage, and a trace shows it

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        trace = _trace_of(arguments)
        if self.depth:
            held = _Held(self, values[: self.depth], values[self.depth :])
            trace.held[threading.get_ident()].append(held)
        else:
            trace.send(self.event([values]))

    def event(self, lanes: Sequence[tuple[Any, ...]]) -> TraceEvent:
        template = self.template
        if template.kind is TraceKind.Tag:
            return replace(template, tag=" ".join((template.tag, *map(str, lanes[0]))))
        if template.kind in _ACCESSES:
            points, values = zip(*((lane[:-1], lane[-1]) for lane in lanes), strict=True)
            return replace(template, coordinates=points, values=values)
        boxes = (_hull(lanes),) if template.kind in _REALIZATIONS else tuple(lanes)
        return replace(template, coordinates=boxes)

    def __str__(self) -> str:
        return f"trace[{self.template.kind.value} {self.template.func}]"


def _hull(boxes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    hull: list[int] = []
    for at in range(0, len(boxes[0]), 2):
        low = min(box[at] for box in boxes)
        hull += low, max(box[at] + box[at + 1] for box in boxes) - low
    return tuple(hull)


@dataclass(frozen=True)
class OpenLanes(ir.Action):
    """Comes before an outermost vectorized loop that reports events."""

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        _trace_of(arguments).held[threading.get_ident()] = []

    def __str__(self) -> str:
        return "open_lanes"


@dataclass(frozen=True)
class CloseLanes(ir.Action):
    """Comes after that loop."""

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        trace = _trace_of(arguments)
        for event in _gathered(trace.held.pop(threading.get_ident())):
            trace.send(event)

    def __str__(self) -> str:
        return "close_lanes"


def _gathered(held: Sequence[_Held]) -> Iterator[TraceEvent]:
    """Vector events if all the lanes took the same path, and otherwise each lane's own."""
    visits: Counter[tuple[Report, tuple[int, ...]]] = Counter()
    vectors: dict[tuple[Report, int], list[tuple[Any, ...]]] = {}
    for site, lane, numbers in held:
        visits[site, lane] += 1
        vectors.setdefault((site, visits[site, lane]), []).append(numbers)
    if all(len(lanes) == site.lanes for (site, _), lanes in vectors.items()):
        for (site, _), lanes in vectors.items():
            yield site.event(lanes[:1] if site.is_uniform else lanes)
    else:
        yield from (site.event([numbers]) for site, _, numbers in held)
