"""What a pipeline runs on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pyhalide.ir import Array, Var


class View(NamedTuple):
    """A caller's buffer. The axes of `data` are in Halide's order, x first, and start at `mins`."""

    data: NDArray[Any]
    mins: tuple[int, ...]


class Region(NamedTuple):
    """A box of coordinates."""

    mins: tuple[int, ...]
    extents: tuple[int, ...]


@dataclass(frozen=True)
class Arguments:
    """The bindings for one run, already checked for type and rank.

    `views` has one View for each input, and one for each component of each output. `requests` has
    the region wanted of each output, which lies within its Views. Params are Python numbers.
    `notes` is where Actions keep what lasts for the run.
    """

    views: Mapping[Array, tuple[View, ...]]
    requests: Mapping[Array, Region]
    params: Mapping[Var, Any]
    notes: dict[Any, Any] = field(default_factory=dict, compare=False)
