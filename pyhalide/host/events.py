"""Trace events, and the line of text that each is printed as."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass


class TraceKind(enum.Enum):
    """What a `TraceEvent` reports. The value is how its line of text begins."""

    Load = "Load"
    Store = "Store"
    BeginRealization = "Begin realization"
    EndRealization = "End realization"
    Produce = "Produce"
    EndProduce = "End produce"
    Consume = "Consume"
    EndConsume = "End consume"
    BeginPipeline = "Begin pipeline"
    EndPipeline = "End pipeline"
    Tag = "Tag"


@dataclass(frozen=True)
class TraceEvent:
    """One step of a traced run. `str(event)` is the line that is printed if there is no handler.

    `func` names the Func, the input or the pipeline. `coordinates` has a tuple for each lane, so
    just one outside vectorized loops. For a load or a store that is a point, x first, and `values`
    has the number in each lane of element `component` of the Func, whose type is called `type`. For
    a realization, production or consumption it is a box: the min and extent of each dimension in
    turn. `tag` is the text of a Tag.
    """

    kind: TraceKind
    func: str
    coordinates: tuple[tuple[int, ...], ...] = ((),)
    values: tuple[int | float, ...] = ()
    component: int = 0
    type: str = ""
    tag: str = ""

    def __str__(self) -> str:
        where = ", ".join(_lanes(map(str, lanes)) for lanes in zip(*self.coordinates, strict=True))
        line = f"{self.kind.value} {self.func}.{self.component}({where})"
        if self.values:
            return f"{line} = {_lanes(_number(value, self.type) for value in self.values)}"
        return f'{line} tag = "{self.tag}"' if self.kind is TraceKind.Tag else line


def _lanes(texts: Iterable[str]) -> str:
    first, *rest = texts
    return f"<{', '.join((first, *rest))}>" if rest else first


def _number(value: float, type_: str) -> str:
    if not isinstance(value, float):
        return str(int(value))
    if type_ == "float32" or not math.isfinite(value):
        return f"{value:f}"
    # Halide rounds a tie in this notation away from zero, and Python to even.
    return f"{math.nextafter(value, 2 * value) if 1e-300 < abs(value) < 1e300 else value:e}"
