"""Makes up what one run needs and the user left out: sizes, inputs and Params."""

from __future__ import annotations

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.api.running import Frozen
from pyhalide.api.storage import Storage
from pyhalide.api.target import options_of
from pyhalide.cli.binding import images_of, region_for
from pyhalide.cli.command import UsageError
from pyhalide.cli.files import show_size
from pyhalide.cli.loading import Loaded
from pyhalide.cli.outputs import Sizes, natural_extents, sizes_for
from pyhalide.errors import RunError

Regions = dict[ir.Array, graph.Region]

_TAME = 1  # made-up floats are positive and wide integers small, as in most real data


def completed(loaded: Loaded) -> Loaded:
    """After this, `pipeline.realize(sizes)` has all that it needs. `notes` says what was chosen."""
    frozen = loaded.pipeline._runner.frozen()
    if loaded.sizes is not None:
        return replace(loaded, notes=_make_up(loaded, loaded.sizes))
    natural = {a: region_for(frozen, a, natural_extents(frozen, a)) for a in frozen.outputs}
    notes = _make_up(loaded, sizes_for(frozen, natural, {}))
    regions = _within_inputs(frozen, natural)
    notes += tuple(
        f"Cut {array} down from {show_size(natural[array].extents)}, to stay within the inputs."
        for array in regions
        if regions[array] != natural[array]
    )
    return replace(loaded, sizes=sizes_for(frozen, regions, {}), notes=notes)


def _make_up(loaded: Loaded, sizes: Sizes) -> tuple[str, ...]:
    """Binds the inputs and Params that have no values, as `check` would choose them."""
    frozen = loaded.pipeline._runner.frozen()
    unbound = [image for image in images_of(frozen) if image.storage is None]
    unset = [param for param in frozen.snapshot.params if param.value is None]
    if not unbound and not unset:
        return ()
    from pyhalide.lower import lower
    from pyhalide.oracle._cases import Case, Cases
    from pyhalide.oracle._subject import Subject

    cases = Cases(Subject(loaded.pipeline), sizes)
    case = cases.make(lower(cases.pipeline, ()))[0]
    if not isinstance(case, Case):
        raise UsageError(f"Can't make up the inputs. {case[1]}")
    case.fill(_TAME)
    made_up = []
    for image in unbound:
        (view,) = case.arguments.views[image.array]
        image.storage = Storage(image.name, image.array.types[0], view)
        made_up.append(f"{image.name} ({show_size(view.data.shape)})")
    for param in unset:
        param.value = case.arguments.params[param.var]
        value = str(bool(param.value)).lower() if param.var.type.is_bool else f"{param.value:g}"
        made_up.append(f"{param.var.name} = {value}")
    return (f"Made up {', '.join(made_up)}.",)


def _within_inputs(frozen: Frozen, natural: Regions) -> Regions:
    """Cuts each side back as little as it can. If that does not do, the run can say what fails."""
    (views, strided), params = frozen.bind_inputs(), frozen.bind_params()
    executable = frozen.executable((strided, *options_of(None)))

    def overhang(regions: Regions, is_low: bool) -> int:
        touched, total = executable.touched(regions, views, params), 0
        for array, ((data, starts),) in views.items():
            for low, extent, start, held in zip(*touched[array], starts, data.shape, strict=True):
                beyond = start - low if is_low else low + extent - start - held
                total += max(beyond, 0) if extent else 0
        return total

    def cut_back(regions: Regions, array: ir.Array, dimension: int, is_low: bool) -> Regions:
        def cut(cells: int) -> Regions:
            mins, extents = map(list, regions[array])
            mins[dimension] += cells * is_low
            extents[dimension] -= cells
            return regions | {array: graph.Region(tuple(mins), tuple(extents))}

        most = max(regions[array].extents[dimension] - 1, 0)
        least = overhang(cut(most), is_low)
        return cut(bisect_left(range(most), True, key=lambda n: overhang(cut(n), is_low) <= least))

    regions = natural
    with suppress(RunError):  # the bounds depend on the strides of an output
        for is_low in (False, True):
            for array in natural if overhang(regions, is_low) else ():
                for dimension in range(array.dimensions):
                    regions = cut_back(regions, array, dimension, is_low)
        if not overhang(regions, False) and not overhang(regions, True):
            return regions
    return natural
