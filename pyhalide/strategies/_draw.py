"""Draws programs and schedules from any source of Choices."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.graph import Region
from pyhalide.ir import Array
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._definitions import Scope, draw_definitions
from pyhalide.strategies._describe import Describer
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._levels import draw_schedule
from pyhalide.strategies._live import Unscheduled
from pyhalide.strategies._model import Model
from pyhalide.strategies._program import Program
from pyhalide.strategies._schedule import Schedule
from pyhalide.strategies._stages import conditions_for
from pyhalide.strategies._unbounded import read_anywhere

_USUAL_SIZE = 8
_LARGE_SIZE = 30
_LARGE_FACTORS = (4, 8, 16, 3, 8, 16, 32, 7, 2, 64)


def draw_program(choices: Choices, scope: Scope) -> Program:
    is_chain = choices.part("chain").chance(scope.chain_percent)
    program = draw_definitions(choices.part("define"), scope, is_chain)
    draft = Draft(portable=scope.portable, gpu=scope.gpu, slides=is_chain)
    schedule = schedule_program(choices.part("schedule"), program, draft)
    return program.with_schedule(schedule)


def schedule_program(choices: Choices, program: Program, settings: Draft) -> Schedule:
    """A schedule that names only the Funcs that the program's script has variables for."""
    variables = program.define()
    snapshot = internals.frozen(variables["pipeline"])
    names = {f._func.array: name for name, f in variables.items() if isinstance(f, hl.Func)}
    for func in snapshot.funcs:  # a Var that was made up gets another name in the next build
        if any(re.fullmatch(r"v\d+", var.name) for var in func.args):
            del names[func.array]
    names |= {variables[image.name]._image.array: image.name for image in program._unbound}
    model = Model(snapshot, names)
    if program._supplies_buffers:
        for array, output in zip(snapshot.outputs, program._outputs, strict=True):
            model.func_of[array].region = output.region
    sizes = max((output.region.extents for output in program._outputs), key=len)
    params = {param.var: param.var.name for param in snapshot.params}
    outputs = {a: o.name for a, o in zip(snapshot.outputs, program._outputs, strict=True)}
    draft = settings.begun(conditions_for(snapshot, model, Describer(outputs | params, snapshot)))
    draft.params = {name: value for name, value in program._int_params if value > 0}
    if max(sizes, default=0) > _LARGE_SIZE:
        draft.factors = _LARGE_FACTORS
    return draw_schedule(choices, model, draft, sizes)


def schedule_pipeline(
    choices: Choices, pipeline: Unscheduled, sizes: Sequence[int] | None, settings: Draft
) -> Schedule:
    """A schedule for a user's Func or Pipeline. `sizes`, if given, suit all of its outputs."""
    regions: dict[Array, Region] = {}
    if sizes is not None:
        regions = dict.fromkeys(pipeline.graph.outputs, Region((0,) * len(sizes), tuple(sizes)))
    return schedule_for_regions(choices, pipeline, regions, sizes, settings)


def schedule_for_regions(
    choices: Choices,
    pipeline: Unscheduled,
    regions: Mapping[Array, Region],
    sizes: Sequence[int] | None,
    settings: Draft,
) -> Schedule:
    """The outputs that have `regions` get just those buffers. `sizes` only guides its cost."""
    inlined = read_anywhere(pipeline.graph)
    names = {array: name for array, name in pipeline.schedulable().items() if array not in inlined}
    model = Model(pipeline.graph, names)
    if sizes is None:
        sizes = [_USUAL_SIZE] * max(output.dimensions for output in pipeline.graph.outputs)
    for output, region in regions.items():
        model.func_of[output].region = region
    describe = Describer(pipeline.names, pipeline.graph)
    draft = settings.begun(conditions_for(pipeline.graph, model, describe))
    draft.taken.update(pipeline.variables)
    if max(sizes, default=0) > _LARGE_SIZE:
        draft.factors = _LARGE_FACTORS
    return draw_schedule(choices, model, draft, sizes)
