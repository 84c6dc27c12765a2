"""All that a page shows, as plain data. page/replay.js describes it from the other side."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pyhalide import graph, ir
from pyhalide.lower.loop_nest import sliding_notes
from pyhalide.oracle import Fault, Report
from pyhalide.oracle._branches import chosen
from pyhalide.oracle._graphs import as_scheduled, is_inlined, reads_of, scheduled_funcs
from pyhalide.oracle._kernels import summary_of, table_of
from pyhalide.replay._marks import addressed_by_data
from pyhalide.replay._nest import Row
from pyhalide.replay._recorder import Cell
from pyhalide.replay._run import Run
from pyhalide.replay._timeline import Timeline

Data = dict[str, Any]

_LONGEST_DEFINITION = 300  # characters
_USUAL_NAMES = "xyzw"


class Contents:
    def __init__(self, run: Run) -> None:
        pipeline = self._pipeline = run.pipeline
        self._run, self._census, self._recorder = run, run.census, run.record()
        self._timeline = Timeline(run.rows, self._recorder)
        self._needed, self._sliding = run.needed(), sliding_notes(pipeline)
        self._unlit = addressed_by_data(pipeline)
        self._wired = as_scheduled(pipeline, partial(chosen, run.arguments))
        self._funcs = {func.name: func for func in scheduled_funcs(pipeline)}
        self._arrays = self._producers_first()
        self._numbers = {self._owner(array): n for n, array in enumerate(self._arrays)}

    def _owner(self, array: ir.Array) -> str | ir.Array:
        return array if array in self._pipeline.inputs else array.name

    def _reads(self, array: ir.Array) -> list[ir.Array]:
        func = self._wired.func_of.get(array)
        return [read for read in dict.fromkeys(reads_of(func) if func else ()) if read is not array]

    def _producers_first(self) -> list[ir.Array]:
        """Each input comes just before its first reader, which keeps the graph's edges short."""
        arrays = (func.array for func in self._funcs.values())
        ordered = list(ir.postorder(*self._pipeline.outputs, *arrays, beneath=self._reads))
        return [array for array in self._pipeline.inputs if array not in ordered] + ordered

    def data(self, report: Report | None, notices: Sequence[str]) -> Data:
        recorder, timeline = self._recorder, self._timeline
        touched = (
            *(value.cell for value in recorder.held),
            *(cell for point in recorder.points for cell in point.loads),
        )
        cells: dict[Cell, int] = {cell: n for n, cell in enumerate(dict.fromkeys(touched))}
        computed: Counter[str] = Counter()
        for mark, points in self._census.evaluated.items() if self._census else ():
            computed[mark.name] = max(computed[mark.name], points)  # over the elements of a Tuple
        for row, runs in self._census.runs.items() if self._census else ():
            if row.stage == 0 and row.array:
                computed[row.array.name] += runs
        if recorder.stop and not (report is not None and report.faults):
            notices = [*notices, f"The replay stops early: {recorder.stop.explanation}"]
        return {
            "notices": notices,
            "report": None if report is None else str(report),
            "kernels": [
                [summary_of(kernel), "\n".join(table_of(kernel))]
                for kernel in (report.kernels if report is not None and not report.faults else ())
            ],
            "faults": [self._fault(fault) for fault in report.faults] if report is not None else [],
            "funcs": [self._func(array, computed) for array in self._arrays],
            "rows": [self._row(row) for row in self._run.rows],
            "cells": [[self._numbers[owner], component, *at] for owner, component, at in cells],
            "steps": list(timeline.steps(cells)),
            "values": list(timeline.values(cells, with_text=not self._run.abridged)),
            "boxes": [
                [box.row.number, *map(timeline.step_at, (box.start, box.end)), *box.region]
                for box in recorder.boxes
            ],
            "isAbridged": bool(self._run.abridged),
        }

    def _func(self, array: ir.Array, computed: Counter[str]) -> Data:
        pipeline, func = self._pipeline, self._pipeline.func_of.get(array)
        role = "output" if array in pipeline.outputs else "stored" if func else "input"
        role = "inlined" if func and is_inlined(pipeline, func) else role
        views = self._run.arguments.views.get(array)
        is_counted = func and self._census and array not in self._unlit
        return {
            "name": array.name,
            "role": role,
            "args": [var.name for var in func.args] if func else _axes_of(array),
            "types": [str(type_) for type_ in array.types],
            "reads": [self._numbers[self._owner(read)] for read in self._reads(array)],
            "buffer": views and [views[0].mins, views[0].data.shape],
            "needed": self._needed.get(array.name) if func else None,
            "computed": computed[array.name] if is_counted else None,
            "isUnlit": array in self._unlit,
        }

    def _row(self, row: Row) -> Data:
        """`notes` are short facts, which the page sets beside the text."""
        stmt, array, census = row.stmt, row.array, self._census
        sizes = census.sizes.get(row, set()) if census else set()
        data: Data = {
            "parent": row.parent and row.parent.number,
            "func": array and self._numbers[array.name],
            "kind": "root",
            "text": array and array.name,
            "notes": [],
        }
        if row.parent is None:
            return data | {"func": None}
        if isinstance(stmt, ir.For):
            notes = [f"× {_spans(sizes)}"] if sizes else []  # noqa: RUF001
            is_in_turn = stmt.kind.is_concurrent and row in self._timeline.in_turn
            notes += ["shown in turn"] * is_in_turn
            return data | {"kind": stmt.kind.value, "text": self._loop_name(row), "notes": notes}
        assert array is not None
        func = self._funcs[array.name]
        if isinstance(stmt, ir.ProducerConsumer):
            notes = [_cells(sizes)] if sizes and array.dimensions else []
            notes += [f"{census.runs[row]:,} times"] if census and census.runs[row] != 1 else []
            return data | {"kind": "produce", "notes": notes + self._sliding.get(array.name, [])}
        if isinstance(stmt, (ir.Realize, ir.Reserve)):
            return data | _storage(stmt, func, sizes)
        assert row.stage is not None
        notes = [f"update {row.stage - 1}"] * bool(row.stage)
        text = self._definition(func, row.stage)
        return data | {"kind": "compute", "text": text, "stage": row.stage, "notes": notes}

    def _loop_name(self, row: Row) -> str:
        """With the Vars that it was split from, and without the Func, which a row above has."""
        assert isinstance(row.stmt, ir.For)
        counter = row.stmt.var.name
        for func in (self._funcs[outer.array.name] for outer in row.outwards() if outer.array):
            within = self._run.rows[row.number : row.last + 1]
            stages = (r.stage for r in within if r.array and r.array.name == func.name)
            stage = chosen(self._run.arguments, func.stages[next(filter(None, stages), 0)])
            for axis in (loop.axis for loop in stage.schedule.loops):
                if counter in (f"{func.name}.{axis.name}", f"{func.name}.fused.{axis.name}"):
                    shared = ("fused",) * (counter != f"{func.name}.{axis.name}")
                    return ".".join((*shared, *axis.path))
        return counter

    def _definition(self, func: graph.Func, number: int) -> str:
        definition = self._wired.func_of[func.array].stages[number].written
        value = ", ".join(map(_shown, definition.values))
        value = f"extern {func.extern.function}" if func.extern else value
        text = f"{func.name}({', '.join(map(_shown, definition.args))}) = {value}"
        if definition.predicate is not ir.TRUE:
            text += f" where {_shown(definition.predicate)}"
        return text if len(text) <= _LONGEST_DEFINITION else f"{text[:_LONGEST_DEFINITION]}…"

    def _fault(self, fault: Fault) -> Data:
        """With no cell, it is marked on the Func as a whole."""
        named = [array for array in self._arrays if array.name == fault.func]
        fitting = [array for array in named if array.dimensions == len(fault.coordinates)]
        owner = self._owner((fitting or named or self._pipeline.outputs)[0])
        return {
            "kind": fault.kind,
            "func": self._numbers[owner],
            "at": fault.coordinates if fitting and fault.kind != "crash" else None,
            "step": self._timeline.step_of(fault, owner),
            "text": str(fault),
        }


def _storage(stmt: ir.Realize | ir.Reserve, func: graph.Func, sizes: set[tuple[int, ...]]) -> Data:
    """The largest that it gets. The sizes of a Reserve end with the turns of its ring."""
    if not sizes:
        return {"kind": "store" if isinstance(stmt, ir.Realize) else "hoist"}
    slots, rank = max(sizes, key=math.prod), len(func.args)
    size = math.prod(slots) * sum(type_.bytes for type_ in func.array.types)
    notes = [_cells({slots[:rank]})] * bool(rank) + [_in_bytes(size)]
    data = {"notes": notes, "bytes": size, "size": _in_bytes(size)}
    if isinstance(stmt, ir.Reserve):
        notes += [f"ring of {slots[-1]}"] * (slots[-1] > 1)
        return {"kind": "hoist", **data}
    folds = [count * is_folded for count, is_folded in zip(slots, stmt.folded, strict=True)]
    notes += (f"{var.name} folded to {n}" for var, n in zip(func.args, folds, strict=True) if n)
    return {"kind": "store", "folds": folds, **data}


def _cells(sizes: set[tuple[int, ...]]) -> str:
    return _spans(sizes) + " cells" * (len(min(sizes)) == 1)


def _spans(sizes: Iterable[tuple[int, ...]]) -> str:
    """Extents, each as a range if it varies."""

    def sides() -> Iterator[str]:
        for extents in zip(*sizes, strict=True):
            low, high = max(min(extents), 0), max(*extents, 0)
            yield f"{low}" if low == high else f"{low}…{high}"

    return " × ".join(sides())  # noqa: RUF001


def _in_bytes(size: int) -> str:
    for unit, length in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= length:
            return f"{size / length:.1f} {unit}"
    return f"{size} B"


def _shown(expr: ir.Expr) -> str:
    text = ir.show(expr)
    return text[1:-1] if isinstance(expr, ir.Binary) and text.startswith("(") else text


def _axes_of(array: ir.Array) -> list[str]:
    return [_USUAL_NAMES[d : d + 1] or f"dim {d}" for d in range(array.dimensions)]
