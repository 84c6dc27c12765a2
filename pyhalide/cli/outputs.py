"""The sizes and starting contents of the outputs, as `check` and `realize` take them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.buffer import Buffer, buffer_of, buffer_over
from pyhalide.api.running import Frozen, destinations_in
from pyhalide.api.storage import new_query
from pyhalide.cli.archives import Archive
from pyhalide.cli.binding import (
    allocated,
    demands_on,
    images_of,
    known_arguments,
    region_for,
    the_one,
)
from pyhalide.cli.command import UsageError
from pyhalide.cli.files import Wanted, check_fits, show_size
from pyhalide.cli.source import Size
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError

Sizes = list[int] | list[Buffer]
Extents = tuple[int, ...]


def slot_names(frozen: Frozen) -> list[str]:
    """One for each output, or for each element of its Tuple."""
    return [
        f"{array.name}.{component}" if array.types[1:] else array.name
        for array in frozen.outputs
        for component in range(len(array.types))
    ]


def requested_sizes(frozen: Frozen, flags: Sequence[Size], archive: Archive) -> Sizes | None:
    regions = _archived(frozen, archive)
    for array, (_, extents, mins) in _flagged(frozen, flags).items():
        extents += regions[array].extents[len(extents) :] if array in regions else ()
        regions[array] = region_for(frozen, array, natural_extents(frozen, array, extents), mins)
    if not regions:
        return None
    for array in frozen.outputs:
        if array not in regions and array.dimensions:
            example = show_size((64,) * array.dimensions)
            raise UsageError(f"Output {array} needs a size too, such as --size {array}={example}.")
    regions = {array: regions.get(array, graph.Region((), ())) for array in frozen.outputs}
    for slot, start in archive.starts.items():
        array = frozen.slots[slot][0]
        if start.T.shape != regions[array].extents:
            raise UsageError(
                f"{archive.label(f'init_{slot}')} has the size {show_size(start.T.shape)}, but "
                f"output {array} is to have {show_size(regions[array].extents)}."
            )
    return sizes_for(frozen, regions, archive.starts)


def _archived(frozen: Frozen, archive: Archive) -> dict[ir.Array, graph.Region]:
    found: dict[ir.Array, graph.Region] = {}
    for prefix, arrays in (("out", archive.outputs), ("init", archive.starts)):
        for slot, data in arrays.items():
            origin = archive.label(f"{prefix}_{slot}")
            if slot >= len(frozen.slots):
                last = len(frozen.slots) - 1
                raise UsageError(
                    f"{origin} is for no output: the pipeline's last is number {last}."
                )
            array, type_ = frozen.slots[slot]
            check_fits(data, origin, Wanted(f"output {array}", type_, array.dimensions))
            mins = archive.mins_of(f"out_{slot}", data.ndim)
            region = found.setdefault(array, region_for(frozen, array, data.T.shape, mins))
            if region.extents != data.T.shape:
                raise UsageError(
                    f"{origin} has the size {show_size(data.T.shape)}, but another array gives "
                    f"output {array} the size {show_size(region.extents)}."
                )
    return found


def _flagged(frozen: Frozen, flags: Sequence[Size]) -> dict[ir.Array, Size]:
    """A size with no name is for the outputs of its rank, or failing those, of a higher one."""
    found: dict[ir.Array, Size] = {}
    outputs = [(array.name, array) for array in frozen.outputs]
    for size in sorted(flags, key=lambda flag: bool(flag.name)):
        meant = [the_one("output", size.name, outputs)] if size.name else frozen.outputs
        rank = len(size.extents)
        fitting = [array for array in meant if array.dimensions == rank]
        fitting = fitting or [array for array in meant if array.dimensions > rank]
        if not fitting:
            ranks = " and ".join(f"output {array} has {array.dimensions}" for array in meant)
            raise UsageError(
                f"--size {show_size(size.extents)} has {rank} dimension(s), but {ranks}."
            )
        if not size.name and (twice := [array for array in fitting if array in found]):
            raise UsageError(f"--size is given twice for {twice[0]}.")
        found |= dict.fromkeys(fitting, size)
    return found


def natural_extents(frozen: Frozen, array: ir.Array, first: Extents = ()) -> Extents:
    """After `first`, each is what the pipeline demands, or the largest input's, or its estimate."""
    known, rank = known_arguments(frozen, {}), array.dimensions
    bound = (image.storage.data.shape for image in images_of(frozen) if image.storage)
    embedded = (view.data.shape for (view,) in known.views.values())
    shapes = [s for s in bound if len(s) >= rank] or [s for s in embedded if len(s) >= rank]
    largest = max(shapes, key=math.prod, default=())[:rank]
    state = next(state for state in frozen.snapshot.funcs if state.array is array)
    choices = [
        *((d, extent) for d, (_, extent) in state.estimates.items()),
        *((d, ir.const(ir.INT32, extent)) for d, extent in enumerate(largest)),
        *demands_on(frozen, array, "extent").items(),
    ]
    extents = {}
    for dimension, extent in choices:
        if extent is not None and extent.vars <= known.params.keys():
            with suppress(RunError):  # it depends on a shape that is yet to be chosen
                extents[dimension] = evaluate_size(extent, known)
    extents |= dict(enumerate(first))
    if len(extents) < rank:
        example = show_size([extents.get(d, 64 if d < 2 else 3) for d in range(rank)])
        example = f"{array}={example}" if frozen.outputs[1:] else example
        where = f" in dimension {min({*range(rank)} - {*extents})}" if extents else ""
        raise UsageError(
            f"Nothing says how large {array} is{where}. Give a size, as in --size {example}."
        )
    return tuple(extents[d] for d in range(rank))


def sizes_for(
    frozen: Frozen, regions: Mapping[ir.Array, graph.Region], starts: Mapping[int, NDArray[Any]]
) -> Sizes:
    """Plain extents where they say it all, for then the outputs start undefined and may be padded.

    A Buffer with no starting contents holds noise, so that a missing store shows.
    """
    first, *others = regions.values()
    if not starts and not any(first.mins) and all(other == first for other in others):
        return list(first.extents)
    from pyhalide.oracle._noise import noise

    views = [view for array in frozen.outputs for view in allocated(frozen, array, regions)]
    buffers = []
    for slot, ((array, type_), view) in enumerate(zip(frozen.slots, views, strict=True)):
        view.data[...] = (
            starts[slot].T if slot in starts else noise(type_, view.data.shape, slot, 0)
        )
        buffers.append(buffer_over(array.name, type_, view))
    return buffers


def without_contents(sizes: Sizes) -> Sizes:
    """The same regions, in Buffers that have no memory."""
    storages = destinations_in(sizes)
    if storages is None:
        return sizes
    return [buffer_of(new_query(one.name, one.type, one.region, one.strides)) for one in storages]


def regions_in(frozen: Frozen, sizes: Sizes) -> dict[ir.Array, graph.Region]:
    storages = destinations_in(sizes)
    if storages is None:
        return frozen.request(cast("list[int]", sizes))
    return {array: one.region for (array, _), one in zip(frozen.slots, storages, strict=True)}
