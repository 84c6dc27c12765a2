"""Looking inside a pipeline: the values of any Func, and the work that a schedule does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

import numpy as np

from pyhalide import graph, ir
from pyhalide.api.buffer import Buffer, buffer_over
from pyhalide.api.func import Func
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import destinations_in
from pyhalide.engines.outputs import new_output
from pyhalide.errors import RunError
from pyhalide.host.externs import Compute
from pyhalide.oracle._answer import Answer
from pyhalide.oracle._build import GPU, Build, passes_for
from pyhalide.oracle._cases import Cases
from pyhalide.oracle._cost import Estimate, Progress
from pyhalide.oracle._fences import Fenced
from pyhalide.oracle._graphs import is_inlined, scheduled_funcs
from pyhalide.oracle._kernels import lines_of
from pyhalide.oracle._names import Names, distinct_names, name_among
from pyhalide.oracle._quiet import Muted
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._trial import Trial, only_trial
from pyhalide.reference import faults
from pyhalide.reference.array_ops import constant
from pyhalide.reference.array_tables import region_of
from pyhalide.reference.gpu_counts import CountingMachine, KernelCounts
from pyhalide.reference.storage import Storage


def values_of(
    func: Func | str, within: Realizable, sizes: Any = (), *, undefined: float | None = None
) -> Buffer | tuple[Buffer, ...]:
    """The values of a Func, over the box that `within.realize(sizes)` needs of it.

    They are the algorithm's, so the schedule makes no difference and an inlined Func will do. A
    Tuple gives a Buffer for each element. A cell with no meaning raises a Fault, unless `undefined`
    gives a value to put there.
    """
    seen = Subject(within)
    frozen, pipeline = seen.frozen, seen.pipeline(())
    names = distinct_names(frozen.snapshot.pipeline)
    arrays = {names.get(array, array.name): array for array in pipeline.func_of}
    name = name_among(names, func)
    if name is None or name not in arrays:
        raise ValueError(
            f"{func if isinstance(func, str) else func.name()} is not one of this pipeline's "
            f"Funcs, which are {', '.join(arrays)}."
        )
    array = arrays[name]
    if (storages := destinations_in(sizes)) is not None:
        _, arguments = frozen.bind(storages, None)
    else:
        inputs = graph.Arguments(
            frozen.bind_inputs()[0], frozen.request(sizes), frozen.bind_params()
        )
        outputs = {
            output: new_output(pipeline, output, None, inputs) for output in pipeline.outputs
        }
        arguments = graph.Arguments({**inputs.views, **outputs}, inputs.requests, inputs.params)
    answer = Answer(pipeline, arguments, fresh=storages is None)
    if array not in answer.needed:
        raise RunError(f"No value of {name} is needed at these sizes.")
    buffers = []
    for type_, table in zip(array.types, answer.needed[array], strict=True):
        data = table.data.copy(order="F")
        if table.poison.any():
            if undefined is None:
                why = answer.undefined(array, table, table.poison != 0)
                explanation = f"{why.explanation}\nPass undefined=0 to see the other cells."
                raise faults.Fault(why.kind, why.func, why.coordinates, why.location, explanation)
            np.putmask(data, table.poison != 0, constant(type_, undefined).data)
        buffers.append(buffer_over(name, type_, graph.View(data, region_of(table.box).mins)))
    return tuple(buffers) if buffers[1:] else buffers[0]


@dataclass(frozen=True)
class Counts:
    """The work done on one Func or input. What does not apply to it is None.

    `needed` counts the box around the points that the algorithm reads, and `computed` each run of
    the pure definition. `loads` and `stores` count elements. `peak_bytes` is for one thread.
    """

    needed: int | None
    computed: int | None
    loads: int
    stores: int
    peak_bytes: int


class Work(Mapping[Any, Counts]):
    """Counts by Func, input or name, producers first. It prints as a table.

    `kernels` has the counts of any GPU kernels.
    """

    def __init__(
        self, rows: dict[str, Counts], names: Names, kernels: tuple[KernelCounts, ...]
    ) -> None:
        self._rows, self._names, self.kernels = rows, names, kernels

    def __getitem__(self, func: Any) -> Counts:
        if (name := name_among(self._names, func)) is None:
            raise KeyError(func)
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        table = [["", "needed", "computed", "ratio", "loads", "stores", "peak bytes"]]
        for name, row in self._rows.items():
            points = ["" if row.needed is None else str(row.needed), "", ""]
            if row.needed is not None:
                points[1] = "inlined" if row.computed is None else str(row.computed)
                points[2] = (
                    f"{row.computed / row.needed:.2f}" if row.computed and row.needed else ""
                )
            table.append([name, *points, str(row.loads), str(row.stores), str(row.peak_bytes)])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
        )
        return "\n".join([*lines, *lines_of(self.kernels)])


def count_work(subject: Realizable, sizes: Any = (), *, progress: bool | None = None) -> Work:
    """Runs the schedule on the reference, and counts. Inputs that are not bound are made up."""
    seen = Subject(subject)
    cases = Cases(seen, () if sizes is None else sizes)
    pipeline, build = cases.pipeline, Build(with_stages_marked(cases.pipeline))
    trial = only_trial(cases, build, "count_work")
    cost = Estimate(pipeline, build.first, trial.arguments)
    names = distinct_names(seen.frozen.snapshot.pipeline)
    counts: dict[str, Counter[str]] = {
        key: Counter() for key in ("computed", "loads", "stores", "peak_bytes")
    }
    with closing(Progress(f"count_work of {seen.name}", cost.reference, 0, progress)) as bar:
        _count(trial, bar.machine(cost), names, counts)
    needed = {array: math.prod(box.extents) for array, box in needed_regions(trial).items()}
    rows = {names[a]: Counts(None, None, counts["loads"][names[a]], 0, 0) for a in pipeline.inputs}
    for func in scheduled_funcs(pipeline):
        name = names.get(func.array, func.name)
        row: dict[str, Any] = {key: counter[name] for key, counter in counts.items()}
        if is_inlined(pipeline, func):
            row["computed"] = None
        rows[name] = Counts(needed.get(func.array, 0), **row)
    return Work(rows, names, count_kernels(trial))


def count_kernels(trial: Trial) -> tuple[KernelCounts, ...]:
    if not trial.build.first.body.has & ir.Has.GPU_LOOP:
        return ()
    program = trial.build.program(passes_for(GPU))
    machine = CountingMachine(program, with_outputs_copied(trial.arguments), trial.is_fresh)
    machine.run_to_end()
    return machine.kernels()


def needed_regions(trial: Trial) -> dict[ir.Array, graph.Region]:
    """For each Func, the box around the points that the algorithm reads."""
    needed = {a: region_of(tables[0].box) for a, tables in trial.answer.needed.items()}
    return {**needed, **trial.case.arguments.requests}


@dataclass(frozen=True)
class OfStage(ir.Location):
    """Tells the stores of a pure definition, stage 0, from those of updates on the same line."""

    number: int


def with_stages_marked(pipeline: graph.Pipeline) -> graph.Pipeline:
    def marked(number: int, stage: graph.Stage) -> graph.Stage:
        line = stage.definition.location
        definition = replace(stage.definition, location=OfStage(line.file, line.line, number))
        entries = (
            replace(s, stage=s.stage and marked(number, s.stage)) for s in stage.specializations
        )
        return replace(stage, definition=definition, specializations=tuple(entries))

    funcs = (replace(f, stages=tuple(starmap(marked, enumerate(f.stages)))) for f in pipeline.funcs)
    return replace(pipeline, funcs=tuple(funcs))


def with_outputs_copied(arguments: graph.Arguments) -> graph.Arguments:
    """So that a run leaves the user's buffers as they are."""
    outputs = {
        array: tuple(
            Fenced(array, v, filled=True, is_output=True).view for v in arguments.views[array]
        )
        for array in arguments.requests
    }
    return graph.Arguments({**arguments.views, **outputs}, arguments.requests, arguments.params)


def _count(trial: Trial, base: Any, names: Names, counts: dict[str, Counter[str]]) -> None:
    def count(what: str, array: ir.Array, amount: int) -> None:
        counts[what][names.get(array, array.name)] += amount

    class Counting(base):  # type: ignore[misc]
        is_counting = True

        def run(self, stmt: ir.Stmt) -> None:
            action = stmt.action if isinstance(stmt, ir.Invoke) else None
            self.is_counting = not isinstance(action, Muted)
            super().run(stmt)
            self.is_counting = True
            match stmt:
                case ir.Provide(array, location=OfStage(number=0)):
                    count("computed", array, 1)
                case ir.Invoke(Compute(array), (*_, ir.Crop(extents=extents))):
                    count("computed", array, math.prod(self.values(*extents)))
                case ir.Realize(array, slots=slots):
                    room = self.reserved.get(array) or self.values(*slots)
                    size = math.prod(room) * sum(type_.bytes for type_ in array.types)
                    counts["peak_bytes"][array.name] = max(counts["peak_bytes"][array.name], size)

        def read(self, storage: Storage, address: Any, mask: Any) -> Any:
            counts["loads"][owners.get(storage, storage.name)] += bool(mask and self.is_counting)
            return super().read(storage, address, mask)

        def write(self, storage: Storage, address: Any, value: Any, mask: Any) -> None:
            counts["stores"][owners.get(storage, storage.name)] += bool(mask)
            super().write(storage, address, value, mask)

    program = trial.build.first
    machine = Counting(program, with_outputs_copied(trial.arguments), trial.is_fresh)
    owners = {
        machine.storage[one.array, one.component]: names[one.array] for one in program.buffers
    }
    machine.run_to_end()
