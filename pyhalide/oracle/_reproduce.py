"""A pipeline as a script, alone or with all that one run of it needs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import destinations_in
from pyhalide.oracle._build import Build
from pyhalide.oracle._cases import Cases
from pyhalide.oracle._subject import Subject
from pyhalide.oracle._trial import Trial, only_trial
from pyhalide.source import Script
from pyhalide.strategies import Schedule
from pyhalide.strategies._values import type_text

_MODULES = ("pyhalide", "halide")


def as_python(
    subject: Realizable,
    sizes: Any = None,
    *,
    schedule: Schedule | None = None,
    module: str = "pyhalide",
) -> str:
    """Stand-alone source that defines `pipeline`: the definitions, and then the schedule.

    With `sizes`, which is what `realize` takes, it also holds the inputs and Params, and computes
    `outputs`. Those that are not bound get the values that `check` makes up. `schedule` takes the
    place of the pipeline's own, and `module` is "pyhalide" or "halide".
    """
    if module not in _MODULES:
        raise ValueError(f'module is "pyhalide" or "halide", not {module!r}.')
    seen = Subject(subject)
    with nullcontext(seen) if schedule is None else seen.under(schedule) as scheduled:
        return _as_python(scheduled, sizes, schedule, module)


def _as_python(seen: Subject, sizes: Any, schedule: Schedule | None, module: str) -> str:
    if sizes is None:
        return seen.script(schedule).text(module)
    cases = Cases(seen, sizes)
    trial = only_trial(cases, Build(cases.pipeline), "as_python")
    script, bindings, outputs = _parts(seen, schedule, trial, is_run=True)
    ending = [f"outputs = pipeline.realize({outputs})"]
    if destinations_in(sizes) is not None and not _is_plain(trial):
        ending = [f"outputs = {outputs}", "pipeline.realize(outputs)"]
    return script.text(module, bindings, ending)


def bound_source(subject: Realizable, outputs: Any = None) -> str:
    """With the inputs and Params that are bound, and if these are buffers, with `outputs`."""
    seen = Subject(subject)
    views, strided = seen.frozen.bind_inputs(all_needed=False)
    params = {one.var: one.value for one in seen.frozen.snapshot.params if one.value is not None}
    script, ending = seen.script(None, strided=strided), []
    if outputs is not None and (storages := destinations_in(outputs)):
        buffers = (script.buffer("", one.type, *one.views) for one in storages)
        ending.append(f"outputs = [{', '.join(buffers)}]")
    return script.text("pyhalide", [*script.bindings(views, params)], ending)


def reproducer(
    seen: Subject, schedule: Schedule | None, trial: Trial | None, options: Sequence[str]
) -> str:
    """A script that checks one run again. With no `trial`, the fault needs no data."""
    script, bindings, outputs = (
        _parts(seen, schedule, trial) if trial else (seen.script(schedule), [], "None")
    )
    call = f"hl.check({', '.join(['pipeline', outputs, *options])}).raise_if_failed()"
    return script.text("pyhalide", bindings, [call])


def _parts(
    seen: Subject, schedule: Schedule | None, trial: Trial, *, is_run: bool = False
) -> tuple[Script, list[str], str]:
    """The script, the lines that bind its inputs, and its outputs for `check` or to be run."""
    arguments, pipeline = trial.arguments, trial.build.pipeline
    script = seen.script(schedule, strided=pipeline.strided)
    bindings = [*script.bindings(arguments.views, arguments.params)]
    if _is_plain(trial):
        return script, bindings, str(list(trial.case.region.extents))
    if _is_left_to_us(trial) and not is_run:  # Buffers with contents would hide an undefined cell
        shapes = (_shape(t, arguments.requests[a]) for a in pipeline.outputs for t in a.types)
        return script, bindings, f"[{', '.join(shapes)}]"
    buffers = (
        script.buffer("", type_, _zeroed(view) if trial.is_fresh else view)
        for array in pipeline.outputs
        for type_, view in zip(array.types, arguments.views[array], strict=True)
    )
    return script, bindings, f"[{', '.join(buffers)}]"


def _is_left_to_us(trial: Trial) -> bool:
    """Whether the outputs have neither contents nor strides of their own."""
    pipeline = trial.build.pipeline
    return trial.is_fresh and not set(pipeline.strided) & set(pipeline.outputs)


def _is_plain(trial: Trial) -> bool:
    """Whether a list of sizes says all there is to say of the outputs."""
    region, *others = set(trial.arguments.requests.values())
    return _is_left_to_us(trial) and not (others or any(region.mins))


def _shape(type_: ir.Type, region: graph.Region) -> str:
    text = f"hl.Buffer.make_bounds_query({type_text(type_)}, {list(region.extents)})"
    return f"{text}.translated({list(region.mins)})" if any(region.mins) else text


def _zeroed(view: graph.View) -> graph.View:
    """The buffers of a fresh output belong to the Trial, and hold nothing."""
    view.data[...] = 0
    return view
