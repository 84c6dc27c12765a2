"""BoundaryConditions: Funcs that extend a source over all coordinates.

Each takes a Buffer or an ImageParam, or anything readable and `bounds`: a (min, extent) pair for
each of the first dimensions. A pair of undefined Exprs leaves its dimension unbounded.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyhalide.api.arithmetic import cast, common_type
from pyhalide.api.buffer import Buffer, as_buffer
from pyhalide.api.choices import clamp, likely, max, min, select
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.func import Func
from pyhalide.api.parameters import ImageParam
from pyhalide.api.references import components_of
from pyhalide.api.variables import Range, Ranges, Var, ranges_of
from pyhalide.ir import INT32

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]


def __dir__() -> list[str]:
    """Users see this module as `hl.BoundaryConditions`, without what it imports."""
    return __all__


def _resolve(name: str, f: Any, bounds: Ranges | None) -> tuple[Any, list[Var], dict[int, Range]]:
    """The source, its Vars, and the range of each dimension that has one."""
    source = as_buffer(f)
    if not isinstance(source, (Func, Buffer, ImageParam)):
        error = TypeError if bounds is None else ValueError
        raise error(f"{name} takes a Func, a Buffer or an ImageParam, not {type(f).__name__}.")
    if bounds is None:
        if isinstance(source, Func):
            raise TypeError(f"{name} of a Func needs bounds: a (min, extent) for each dimension.")
        bounds = source._ranges()
    rank, sides = source.dimensions(), ranges_of(bounds)
    if len(sides) > rank:
        refuse(
            f"{name} called with more bounds ({len(sides)}) than dimensions ({rank}) "
            f"{source.name()} has.",
            "Give at most one (min, extent) for each dimension.",
        )
    for d, side in enumerate(sides):
        if side.min.defined() != side.extent.defined():
            refuse(
                f"Partially undefined bounds for dimension {d} of {source.name()}.",
                "Give both the min and the extent, or neither.",
            )
    args = source.args() if isinstance(source, Func) else [Var.implicit(d) for d in range(rank)]
    return source, args, {d: _widened(side) for d, side in enumerate(sides) if side.min.defined()}


def _widened(side: Range) -> Range:
    """In a narrow type, min + extent and twice the extent would wrap."""
    ends = (side.min, side.extent)
    return Range(*(wrap(cast(common_type(INT32, e._node.type), e._node), e) for e in ends))


def _read(source: Any, coordinates: list[Any]) -> Any:
    return source[coordinates] if coordinates or isinstance(source, Func) else source[Var("_")]


def _remapped(name: str, f: Any, bounds: Ranges | None, fold: Callable[[Var, Range], Expr]) -> Func:
    source, args, sides = _resolve(name, f, bounds)
    result = Func(name)
    result[args] = _read(
        source, [fold(x, sides[d]) if d in sides else x for d, x in enumerate(args)]
    )
    return result


def _nearest(x: Var, side: Range) -> Expr:
    return clamp(x, side.min, side.min + side.extent - 1)


def _is_outside(x: Var, side: Range) -> Expr:
    return (x < side.min) | (x >= side.min + side.extent)


def _unless_inside(x: Var, side: Range, offset: Expr) -> Expr:
    """`x` within the range, and elsewhere the coordinate at `offset` into it."""
    outside = clamp(offset + side.min, side.min, side.min + side.extent - 1)
    return Expr(select(_is_outside(x, side), outside, likely(_nearest(x, side))))


def repeat_edge(f: Any, bounds: Ranges | None = None) -> Func:
    """Repeats the nearest element: 0 0 | 0 1 2 | 2 2."""
    return _remapped("repeat_edge", f, bounds, _nearest)


def repeat_image(f: Any, bounds: Ranges | None = None) -> Func:
    """Tiles the source: 1 2 | 0 1 2 | 0 1."""

    def fold(x: Var, side: Range) -> Expr:
        return _unless_inside(x, side, (x - side.min) % side.extent)

    return _remapped("repeat_image", f, bounds, fold)


def mirror_image(f: Any, bounds: Ranges | None = None) -> Func:
    """Reflects the source about its edges: 1 0 | 0 1 2 | 2 1."""

    def fold(x: Var, side: Range) -> Expr:
        phase = (x - side.min) % (2 * side.extent)
        return _unless_inside(x, side, min(phase, 2 * side.extent - 1 - phase))

    return _remapped("mirror_image", f, bounds, fold)


def mirror_interior(f: Any, bounds: Ranges | None = None) -> Func:
    """Reflects the source about its outermost elements: 2 1 | 0 1 2 | 1 0."""

    def fold(x: Var, side: Range) -> Expr:
        period = max(2 * (side.extent - 1), 1)
        phase = (x - side.min) % period
        return _unless_inside(x, side, min(phase, period - phase))

    return _remapped("mirror_interior", f, bounds, fold)


def constant_exterior(f: Any, exterior: Any, bounds: Ranges | None = None) -> Func:
    """Gives `exterior` outside the bounds: 9 9 | 0 1 2 | 9 9."""
    source, args, sides = _resolve("constant_exterior", f, bounds)
    site = [_nearest(x, sides[d]) if d in sides else x for d, x in enumerate(args)]
    values, constants = components_of(_read(source, site)), components_of(exterior)
    if len(values) != len(constants):
        refuse(
            f"constant_exterior needs {len(values)} values for {source.name()}, not "
            f"{len(constants)}.",
            "Give one for each element of its Tuple.",
        )
    outside = [_is_outside(args[d], side) for d, side in sides.items()]
    result = Func("constant_exterior")

    def padded(value: Expr, constant: Any) -> Expr:
        for condition in outside:
            value = select(condition, constant, likely(value))
        return value

    result[args] = tuple(map(padded, map(Expr, values), constants))
    return result
