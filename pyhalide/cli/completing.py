"""Makes up what one run needs and the user left out: sizes, inputs and Params."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.api.running import Frozen
from pyhalide.api.storage import Storage
from pyhalide.cli.binding import images_of, known_arguments, region_for
from pyhalide.cli.command import UsageError
from pyhalide.cli.files import show_size
from pyhalide.cli.loading import Loaded
from pyhalide.cli.outputs import sizes_for
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.lower import lower
from pyhalide.oracle._cases import Case, Cases
from pyhalide.oracle._subject import Subject

_TAME = 1  # made-up floats are positive and wide integers small, as in most real data


def completed(loaded: Loaded) -> Loaded:
    """After this, `pipeline.realize(sizes)` has all that it needs. `notes` says what was chosen."""
    frozen = loaded.pipeline._runner.frozen()
    if loaded.sizes is None:
        loaded = _with_sizes(loaded, frozen)
    unbound = [image for image in images_of(frozen) if image.storage is None]
    unset = [param for param in frozen.snapshot.params if param.value is None]
    if not unbound and not unset:
        return loaded
    cases = Cases(Subject(loaded.pipeline), loaded.sizes)
    case = cases.make(lower(cases.pipeline, ()))[0]
    if not isinstance(case, Case):
        raise UsageError(f"Can't make up the inputs: {case[1]}")
    case.fill(_TAME)
    made_up = []
    for image in unbound:
        (view,) = case.arguments.views[image.array]
        image.storage = Storage(image.name, image.array.types[0], view)
        made_up.append(f"{image.name} ({show_size(view.data.shape)})")
    for param in unset:
        param.value = case.arguments.params[param.var]
        made_up.append(f"{param.var.name} = {param.value:g}")
    return replace(loaded, notes=(*loaded.notes, f"Made up {', '.join(made_up)}."))


def _with_sizes(loaded: Loaded, frozen: Frozen) -> Loaded:
    regions = {array: _natural_region(frozen, array) for array in frozen.outputs}
    return replace(loaded, sizes=sizes_for(frozen, regions, {}))


def _natural_region(frozen: Frozen, array: ir.Array) -> graph.Region:
    """Each extent is what the pipeline demands, or else the largest input's, or its estimate."""
    pipeline, known = frozen.snapshot.pipeline, known_arguments(frozen, {})
    state = next(state for state in frozen.snapshot.funcs if state.array is array)
    shapes = [view.data.shape for (view,) in known.views.values()]
    shapes = [shape for shape in shapes if len(shape) >= array.dimensions]
    choices = [(d, extent) for d, (_, extent) in state.estimates.items()]
    largest = max(shapes, key=math.prod, default=())[: array.dimensions]
    choices += ((d, ir.const(ir.INT32, extent)) for d, extent in enumerate(largest))
    choices += ((b.dimension, b.extent) for b in pipeline.func_of[array].schedule.bounds)
    choices += (
        (constraint.shape.dimension, constraint.value)
        for constraint in pipeline.constraints
        if constraint.shape.array is array and constraint.shape.field == "extent"
    )
    extents = {}
    for dimension, extent in choices:
        if extent is not None and extent.vars <= known.params.keys():
            with suppress(RunError):  # it depends on a shape that is yet to be chosen
                extents[dimension] = evaluate_size(extent, known)
    if len(extents) < array.dimensions:
        example = show_size([extents.get(d, 64 if d < 2 else 3) for d in range(array.dimensions)])
        raise UsageError(
            f"Nothing says how large {array} is. Give a size, such as --size {example}."
        )
    return region_for(frozen, array, tuple(extents[d] for d in range(array.dimensions)))
