"""The sizes and starting contents of the outputs, as `check` and `realize` take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.buffer import Buffer, buffer_over
from pyhalide.api.running import Frozen, destinations_in
from pyhalide.cli.binding import allocated, region_for, the_one
from pyhalide.cli.command import UsageError
from pyhalide.cli.files import Archive, check_fits, show_size

Sizes = list[int] | list[Buffer]
Extents = tuple[int, ...]


def slot_names(frozen: Frozen) -> list[str]:
    """One for each output, or for each element of its Tuple."""
    return [
        f"{array.name}.{component}" if array.types[1:] else array.name
        for array in frozen.outputs
        for component in range(len(array.types))
    ]


def requested_sizes(
    frozen: Frozen, flags: Sequence[tuple[str, Extents]], archive: Archive
) -> Sizes | None:
    extents = _archived(frozen, archive) | _flagged(frozen, flags)
    if not extents:
        return None
    for array in frozen.outputs:
        if array not in extents and array.dimensions:
            example = show_size((64,) * array.dimensions)
            raise UsageError(f"Output {array} needs a size too, such as --size {array}={example}.")
    for slot, start in archive.starts.items():
        array = frozen.slots[slot][0]
        if start.T.shape != extents[array]:
            raise UsageError(
                f"{archive.label(f'init_{slot}')} has the size {show_size(start.T.shape)}, but "
                f"output {array} is to have {show_size(extents[array])}."
            )
    regions = {a: region_for(frozen, a, extents.get(a, ())) for a in frozen.outputs}
    return sizes_for(frozen, regions, archive.starts)


def _archived(frozen: Frozen, archive: Archive) -> dict[ir.Array, Extents]:
    found: dict[ir.Array, Extents] = {}
    for prefix, arrays in (("out", archive.outputs), ("init", archive.starts)):
        for slot, data in arrays.items():
            origin = archive.label(f"{prefix}_{slot}")
            if slot >= len(frozen.slots):
                last = len(frozen.slots) - 1
                raise UsageError(
                    f"{origin} is for no output: the pipeline's last is number {last}."
                )
            array, type_ = frozen.slots[slot]
            check_fits(data, origin, f"output {array}", type_, array.dimensions)
            if found.setdefault(array, data.T.shape) != data.T.shape:
                raise UsageError(
                    f"{origin} has the size {show_size(data.T.shape)}, but another array gives "
                    f"output {array} the size {show_size(found[array])}."
                )
    return found


def _flagged(frozen: Frozen, flags: Sequence[tuple[str, Extents]]) -> dict[ir.Array, Extents]:
    """A size with no name is for each output of its rank that has none of its own."""
    found: dict[ir.Array, Extents] = {}
    outputs = [(array.name, array) for array in frozen.outputs]
    for name, extents in sorted(flags, key=lambda flag: bool(flag[0])):
        meant = [the_one("output", name, outputs)] if name else frozen.outputs
        fitting = [array for array in meant if array.dimensions == len(extents)]
        if not fitting:
            ranks = " and ".join(f"output {array} has {array.dimensions}" for array in meant)
            raise UsageError(
                f"--size {show_size(extents)} has {len(extents)} dimension(s), but {ranks}."
            )
        if not name and fitting[0] in found:
            raise UsageError(f"--size is given twice for {fitting[0]}.")
        if max(extents) > ir.INT32.max:
            raise UsageError(f"--size {show_size(extents)} is beyond the range of int32.")
        found |= dict.fromkeys(fitting, extents)
    return found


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


def regions_in(frozen: Frozen, sizes: Sizes) -> dict[ir.Array, graph.Region]:
    storages = destinations_in(sizes)
    if storages is None:
        return frozen.request(cast("list[int]", sizes))
    return {array: one.region for (array, _), one in zip(frozen.slots, storages, strict=True)}
