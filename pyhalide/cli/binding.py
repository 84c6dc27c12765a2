"""Gives a pipeline's Params and ImageParams the values that the user named."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.running import Frozen
from pyhalide.api.sources import ParamSource
from pyhalide.api.storage import Storage
from pyhalide.cli.archives import Archive
from pyhalide.cli.command import UsageError, listed
from pyhalide.cli.files import Wanted, check_fits, read_array, show_size
from pyhalide.cli.source import Source
from pyhalide.engines.outputs import new_output
from pyhalide.errors import RunError

T = TypeVar("T")

_TRUTHS = {"true": 1, "false": 0}


def images_of(frozen: Frozen) -> list[ImageSource]:
    return [source for source in frozen.snapshot.inputs if isinstance(source, ImageSource)]


def the_one(kind: str, name: str, choices: Iterable[tuple[str, T]]) -> T:
    """The choice that has this name, or with no name, the only one."""
    choices = list(choices)
    found = [value for own, value in choices if name in ("", own)]
    if len(found) == 1:
        return found[0]
    names = listed(own for own, _ in choices)
    if not found:
        raise UsageError(f"The pipeline has no {f'{kind} {name}'.strip()}. Its {kind}s: {names}.")
    if name:
        raise UsageError(f"The pipeline has {len(found)} {kind}s called {name}. Rename them.")
    raise UsageError(f"Say which {kind} is meant, as NAME=PATH. The pipeline has {names}.")


def bind_params(frozen: Frozen, texts: Mapping[str, str], archive: Archive) -> None:
    params = [(param.var.name, param) for param in frozen.snapshot.params]
    for name, param in params:
        if (value := archive.inputs.get(name)) is not None and name not in texts:
            origin = archive.label(f"in_{name}")
            if value.ndim or value.dtype.kind not in "biuf":
                check_fits(value, origin, Wanted(f"Param {name}", param.var.type, 0))
            _set(the_one("Param", name, params), value.item(), origin)
    for name, text in texts.items():
        _set(the_one("Param", name, params), _number(name, text), f"--param {name}")


def _number(name: str, text: str) -> float:
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    for parse in (int, float, lambda text: int(text, 0)):
        with suppress(ValueError):
            return parse(text)
    raise UsageError(f"--param {name} is {text!r}, but a number, true or false is wanted.")


def _set(param: ParamSource, number: float, origin: str) -> None:
    type_ = param.var.type
    if type_.is_float:
        number = float(max(min(number, 2**1023), -(2**1023)) if type(number) is int else number)
        if math.isinf(type_.round(number)) and math.isfinite(number):
            raise UsageError(f"{origin} is {number:g}, which is too large for {type_}.")
        param.value = type_.round(number)
    elif type_.min <= number <= type_.max and number == int(number):
        param.value = int(number)
    else:
        raise UsageError(
            f"{origin} is {number}, but Param {param.var.name} wants {type_}: a whole number from "
            f"{type_.min} to {type_.max}."
        )


def bind_inputs(frozen: Frozen, source: Source, archive: Archive) -> None:
    images = [(image.name, image) for image in images_of(frozen)]
    given: dict[ImageSource, NDArray[Any]] = {}
    mins: dict[ImageSource, tuple[int, ...]] = {}

    def wanted(image: ImageSource) -> Wanted:
        return wanted_by(frozen, f"input {image.name}", image.array, *image.array.types)

    for name, path in source.inputs:
        image = the_one("input", name, images)
        if image in given:
            raise UsageError(f"--input is given twice for {image.name}.")
        given[image] = read_array(path, wanted(image), source.converts)
        _check_extents(frozen, image, given[image], path)
    for name, image in images:
        if name in archive.inputs and image not in given:
            given[the_one("input", name, images)] = data = archive.inputs[name]
            origin = archive.label(f"in_{name}")
            check_fits(data, origin, wanted(image))
            _check_extents(frozen, image, data, origin)
            mins[image] = archive.mins_of(f"in_{name}", data.ndim)
    used = {*dict(images), *(param.var.name for param in frozen.snapshot.params)}
    for name in (name for name in archive.inputs if name not in used):
        warnings.warn(f"The pipeline does not use {archive.label(f'in_{name}')}.", stacklevel=1)
    regions = {
        image.array: region_for(frozen, image.array, data.T.shape, mins.get(image, ()))
        for image, data in given.items()
    }
    for image, data in given.items():
        (view,) = allocated(frozen, image.array, regions)
        view.data[...] = data.T
        image.storage = Storage(image.name, image.array.types[0], view)


def wanted_by(frozen: Frozen, subject: str, array: ir.Array, type_: ir.Type) -> Wanted:
    return Wanted(subject, type_, array.dimensions, _demanded(frozen, array, "extent").get(2))


def _check_extents(frozen: Frozen, image: ImageSource, data: NDArray[Any], origin: str) -> None:
    for dimension, extent in _demanded(frozen, image.array, "extent").items():
        if data.T.shape[dimension] != extent:
            raise UsageError(
                f"{origin} has the size {show_size(data.T.shape)}, but input {image.name} wants "
                f"{extent} in dimension {dimension}."
            )


def demands_on(frozen: Frozen, array: ir.Array, field: str) -> dict[int, ir.Expr]:
    """What `bound` and the constraints say that a field of each dimension must be."""
    pipeline = frozen.snapshot.pipeline
    bounds = pipeline.func_of[array].schedule.bounds if array in pipeline.outputs else ()
    found = {b.dimension: value for b in bounds if (value := getattr(b, field, None)) is not None}
    return found | {
        constraint.shape.dimension: constraint.value
        for constraint in pipeline.constraints
        if constraint.shape.array is array and constraint.shape.field == field
    }


def _demanded(frozen: Frozen, array: ir.Array, field: str) -> dict[int, int]:
    demands = demands_on(frozen, array, field)
    return {d: int(value.value) for d, value in demands.items() if isinstance(value, ir.Const)}


def region_for(
    frozen: Frozen, array: ir.Array, extents: tuple[int, ...], mins: tuple[int, ...] = ()
) -> graph.Region:
    """The mins that are left out are 0, unless the pipeline demands other constants."""
    demanded = _demanded(frozen, array, "min")
    mins += tuple(demanded.get(d, 0) for d in range(len(mins), len(extents)))
    if any(
        low < ir.INT32.min or max(n, low + n) > ir.INT32.max
        for low, n in zip(mins, extents, strict=True)
    ):
        start = f" from {list(mins)}" * any(mins)
        raise UsageError(f"{show_size(extents)}{start}, for {array}, is beyond the range of int32.")
    return graph.Region(mins, extents)


def known_arguments(frozen: Frozen, regions: Mapping[ir.Array, graph.Region]) -> graph.Arguments:
    params = {p.var: p.value for p in frozen.snapshot.params if p.value is not None}
    return graph.Arguments(frozen.bind_inputs(all_needed=False)[0], regions, params)


def allocated(
    frozen: Frozen, array: ir.Array, regions: Mapping[ir.Array, graph.Region]
) -> tuple[graph.View, ...]:
    """Memory with the strides that the pipeline demands, such as those of interleaved pixels."""
    pipeline = replace(frozen.snapshot.pipeline, large_buffers=True)  # a run has the last word
    demands = [c for c in pipeline.constraints if c.shape.array is array]
    known = known_arguments(frozen, regions)
    if all(demand.value.vars <= known.params.keys() for demand in demands):
        with suppress(RunError):  # a demand depends on a shape that is yet to be chosen
            return new_output(pipeline, array, None, known)
    return new_output(replace(pipeline, constraints=()), array, None, known)
