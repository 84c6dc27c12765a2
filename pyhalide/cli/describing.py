"""A table of what a pipeline takes and gives."""

from __future__ import annotations

from collections.abc import Iterator

from pyhalide import ir
from pyhalide.api.running import Frozen
from pyhalide.cli.binding import demands_on, images_of
from pyhalide.cli.outputs import slot_names


def arguments_of(frozen: Frozen) -> str:
    rows = [
        ("input", image.name, str(image.array.types[0]), _shape(frozen, image.array))
        for image in images_of(frozen)
    ]
    rows += (("param", one.var.name, str(one.var.type), "") for one in frozen.snapshot.params)
    rows += (
        ("output", name, str(type_), _shape(frozen, array))
        for name, (array, type_) in zip(slot_names(frozen), frozen.slots, strict=True)
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _shape(frozen: Frozen, array: ir.Array) -> str:
    rank = array.dimensions
    return ", ".join([f"{rank} dimension{'s' * (rank != 1)}", *_demands(frozen, array)])


def _demands(frozen: Frozen, array: ir.Array) -> Iterator[str]:
    for field in ("min", "extent", "stride"):
        for dimension, value in sorted(demands_on(frozen, array, field).items()):
            yield f"{field}.{dimension} = {ir.show(value)}"
