"""Chooses among the general code of a pipeline and code that is fitted to what callers pass.

The first compile is fitted to the channels of interleaved images, since that costs nothing more.
Any further variant has to be earned, by calls that could use it and have run for long without it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pyhalide.engines.builds import Builds
from pyhalide.engines.settings import requested_engine
from pyhalide.errors import HalideError
from pyhalide.graph import Arguments, Assumptions, Pipeline
from pyhalide.ir import Array, Shape, Var, postorder

MOST_VARIANTS = 4
_MOST_CHANNELS = 4
_LARGE = 1 << 14  # elements. In a smaller buffer, a short axis is not likely to be channels.
_LONG_RUN = 3e-4  # seconds. A shorter one would notice being counted.
_MARKUP = 3  # a variant saves only a part of the time, so it waits for this many compiles' worth
_MOST_CANDIDATES = 64


class Variants:
    """The Builds of one pipeline, by what they assume."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.general = Builds(pipeline)
        shapes = (constraint.shape for constraint in pipeline.constraints)
        self._laid_out = {shape.array for shape in shapes if shape.field == "stride"}  # by the user
        self._fitted: dict[Assumptions, Builds] = {}
        self._spent: dict[Assumptions, float] = {}  # by the calls that each would have served

    def choose(self, arguments: Arguments, engine: str | None) -> Builds:
        """The closest fit. An output that has no Views yet is expected to be dense."""
        general = self.general
        if requested_engine(engine) in ("algorithm", "reference"):
            return general
        if not self._fitted:
            channels = () if general.has_fast_code else self._channels_in(arguments)
            if not channels:
                return general
            self._fitted.setdefault(channels, self._fitted_to(channels))
        usable = (self._fitted.get(assumed) for assumed in self._candidates(arguments))
        return next((builds for builds in usable if builds), general)

    def count(self, builds: Builds, arguments: Arguments, seconds: float) -> None:
        """Notes a run on `native`, and compiles a closer fit if that has now been earned."""
        if (seconds < _LONG_RUN and not self._spent) or not self._may_fit(builds):
            return
        if len(self._spent) > _MOST_CANDIDATES:
            self._spent.clear()
        for assumed in self._closer_fits(arguments):
            spent = self._spent.pop(assumed, 0.0) + seconds
            if spent >= _MARKUP * builds.ledger.price:
                self._fitted[assumed] = builds  # so that a failure is not tried again
                with suppress(HalideError):
                    (fitted := self._fitted_to(assumed)).compile("native")
                    self._fitted[assumed] = fitted
                return
            if seconds >= _LONG_RUN:
                self._spent[assumed] = spent

    def is_counting(self, builds: Builds, arguments: Arguments) -> bool:
        """Whether calls like this one are on their way to a closer fit."""
        is_open = bool(self._spent) and self._may_fit(builds)
        return is_open and any(assumed in self._spent for assumed in self._closer_fits(arguments))

    def _may_fit(self, builds: Builds) -> bool:
        """Other code must give the same bits, and make the same calls to Python."""
        has_room = len(self._fitted) < MOST_VARIANTS
        return has_room and self._is_exact and builds.repeatable("native") is not None

    @cached_property
    def _is_exact(self) -> bool:
        pipeline = self.general.pipeline
        if not pipeline.relaxed_floats:
            return True
        stages = (stage for func in pipeline.funcs for stage in func.stages)
        roots = (root for stage in stages for root in stage.written.expressions)
        return not any(node.type.is_float for node in postorder(*roots))

    def _fitted_to(self, assumed: Assumptions) -> Builds:
        return Builds(replace(self.general.pipeline, assumed=assumed))

    def _candidates(self, arguments: Arguments) -> list[Assumptions]:
        """The closest first."""
        return list(filter(None, (everything_in(arguments), self._channels_in(arguments))))

    def _closer_fits(self, arguments: Arguments) -> list[Assumptions]:
        closer = []
        for assumed in self._candidates(arguments):
            if assumed in self._fitted:
                break
            closer.append(assumed)
        return closer

    def _channels_in(self, arguments: Arguments) -> Assumptions:
        """The small strides and extents of the large buffers whose channels are interleaved."""
        found: list[tuple[Shape | Var, int]] = []
        for array in {**arguments.views, **arguments.requests}:
            _, extents = _region(arguments, array)
            if math.prod(extents) < _LARGE or array in self._laid_out:
                continue
            strides = _strides(arguments, array)
            if any(1 < stride <= _MOST_CHANNELS for stride in strides):
                shapes = _shapes(array, extent=extents, stride=strides)
                found += (pair for pair in shapes if 1 <= pair[1] <= _MOST_CHANNELS)
        return tuple(found)


def everything_in(arguments: Arguments) -> Assumptions:
    """All the mins, extents and strides, and the integer Params."""
    found: list[tuple[Shape | Var, int]] = [
        (var, value) for var, value in arguments.params.items() if var.type.is_integer
    ]
    for array in {**arguments.views, **arguments.requests}:
        mins, extents = _region(arguments, array)
        found += _shapes(array, min=mins, extent=extents, stride=_strides(arguments, array))
    return tuple(found)


def _region(arguments: Arguments, array: Array) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if array in arguments.requests:
        return arguments.requests[array]
    data, mins = arguments.views[array][0]
    return mins, data.shape


def _strides(arguments: Arguments, array: Array) -> tuple[int, ...]:
    """Those that all of its components have, or else none."""
    if array not in arguments.views:
        extents = arguments.requests[array].extents
        return tuple(math.prod(extents[:d]) for d in range(len(extents)))
    first, *others = (
        tuple(step // data.itemsize for step in data.strides) for data, _ in arguments.views[array]
    )
    return first if all(other == first for other in others) else ()


def _shapes(array: Array, **rows: tuple[int, ...]) -> Iterator[tuple[Shape, int]]:
    field: Any
    for field, row in rows.items():
        yield from ((Shape(array, field, d), value) for d, value in enumerate(row))
