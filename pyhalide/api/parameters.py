"""Parameters: the scalars and images that are bound when a pipeline runs, and their shapes."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pyhalide import graph, ir
from pyhalide.api import arithmetic
from pyhalide.api.buffer import Buffer, buffer_of, storage_of
from pyhalide.api.context import caller, checked_name, default_name, explain, refuse
from pyhalide.api.definitions import define
from pyhalide.api.expr import (
    Expr,
    ExprLike,
    Operand,
    invariant,
    invariant_int32,
    is_undefined,
    number_of,
    sources_of,
    wrap,
)
from pyhalide.api.references import read_input
from pyhalide.api.sources import ArraySource, ParamSource
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage
from pyhalide.api.types import Type, public_type, value_type
from pyhalide.api.variables import PLACEHOLDER, Range, Ranges, ranges_of
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.api.func import Func

_Field = Literal["min", "extent", "stride"]


class Param(Operand):
    """A scalar whose value is read each time the pipeline runs."""

    __slots__ = ("_source",)

    def __init__(self, type: Type, name: Any = None, value: float | None = None) -> None:
        if value is None and not isinstance(name, str):
            name, value = None, name
        var = ir.Var(default_name("p") if name is None else checked_name(name), value_type(type))
        self._source = ParamSource(var, caller())
        self._sources = frozenset((self._source,))
        if value is not None:
            self.set(value)

    @property
    def _node(self) -> ir.Var:
        return self._source.var

    def name(self) -> str:
        return self._node.name

    def type(self) -> Type:
        return public_type(self._node.type)

    def _convert(self, value: object) -> float:
        number, type_ = number_of(value), self._source.var.type
        if number is None:
            raise TypeError(f"The value of Param {self.name()} must be a number, not {value!r}.")
        if type_.is_float:
            return number if type_ is ir.FLOAT64 and type(number) is float else type_.round(number)
        if not (type_.min <= number <= type_.max and number == int(number)):
            problem = f"The value {number} cannot be losslessly converted to type {type_}."
            raise RunError(explain(problem, f"Give Param {self.name()} a value that it can hold."))
        return int(number)

    def set(self, value: float) -> None:
        self._source.value = self._convert(value)

    def set_estimate(self, value: float) -> None:
        """Records a typical value. It has no effect on what runs."""
        self._source.estimate = self._convert(value)

    def _limit(self, value: ExprLike | None) -> ir.Expr | None:
        if is_undefined(value):
            return None
        node = invariant(value, f"The range of Param {self.name()}")
        if isinstance(node, ir.Const) and self._node.type.is_integer:
            self._convert(node.value)
        return arithmetic.cast(self._node.type, node)

    def _set_limits(self, **limits: ExprLike | None) -> None:
        source = self._source
        nodes: dict[str, Any] = {side: self._limit(value) for side, value in limits.items()}
        source.entry = replace(source.entry, location=caller(), **nodes)
        source.sources |= sources_of(*limits.values())
        source.touch()

    def set_range(self, min: ExprLike | None, max: ExprLike | None) -> None:
        """Promises that the value lies within these limits, which each run checks."""
        self._set_limits(min=min, max=max)

    def set_min_value(self, min: ExprLike | None) -> None:
        self._set_limits(min=min)

    def set_max_value(self, max: ExprLike | None) -> None:
        self._set_limits(max=max)

    def min_value(self) -> Expr:
        limit = self._source.entry.min
        return wrap(limit, sources=self._source.sources) if limit else Expr()

    def max_value(self) -> Expr:
        limit = self._source.entry.max
        return wrap(limit, sources=self._source.sources) if limit else Expr()

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


class Dimension:
    """One dimension of an input or output, whose shape is known when the pipeline runs."""

    def __init__(self, source: ArraySource, dimension: int) -> None:
        rank = source.array.dimensions
        if not 0 <= operator.index(dimension) < rank:
            refuse(
                f"Can't access dimension {dimension} of a {rank}-dimensional Parameter, "
                f"{source.name}.",
                "Dimensions are counted from 0.",
            )
        self._source, self._dimension = source, int(dimension)

    def dim(self, dimension: int) -> Dimension:
        return Dimension(self._source, dimension)

    def _shape(self, field: _Field) -> ir.Shape:
        return ir.Shape(self._source.array, field, self._dimension)

    def _get(self, field: _Field) -> Expr:
        return wrap(self._shape(field), sources=frozenset((self._source,)))

    def min(self) -> Expr:
        return self._get("min")

    def extent(self) -> Expr:
        return self._get("extent")

    def stride(self) -> Expr:
        return self._get("stride")

    def max(self) -> Expr:
        return self.min() + self.extent() - 1

    def _constrain(self, values: dict[_Field, ExprLike | None]) -> Dimension:
        source, constraints = self._source, dict(self._source.constraints)
        for field, value in values.items():
            shape = self._shape(field)
            constraints.pop(shape, None)
            if not is_undefined(value):
                node = invariant_int32(value, f"The {field} of {source.name}")
                constraints[shape] = graph.Constraint(shape, node, location=caller())
        source.constraints = constraints
        source.sources |= sources_of(*values.values())
        source.touch()
        return self

    def set_min(self, min: ExprLike | None) -> Dimension:
        """Demands this min of the buffer. As with the others, `Expr()` lifts the demand."""
        return self._constrain({"min": min})

    def set_extent(self, extent: ExprLike | None) -> Dimension:
        return self._constrain({"extent": extent})

    def set_stride(self, stride: ExprLike | None) -> Dimension:
        return self._constrain({"stride": stride})

    def set_bounds(self, min: ExprLike | None, extent: ExprLike | None) -> Dimension:
        return self._constrain({"min": min, "extent": extent})

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Dimension:
        """Records typical bounds. They have no effect on what runs."""
        role = f"An estimate for {self._source.name}"
        bounds = invariant_int32(min, role), invariant_int32(extent, role)
        self._source.estimates[self._dimension] = bounds
        self._source.sources |= sources_of(min, extent)
        return self


def set_estimates(source: ArraySource, estimates: Ranges) -> None:
    sides = ranges_of(estimates)
    if len(sides) != source.array.dimensions:
        refuse(
            f"{source.name} has {source.array.dimensions} dimensions, but the estimates passed to "
            f"set_estimates contains {len(sides)} pairs.",
            "Give one (min, extent) for each dimension.",
        )
    for d, side in enumerate(sides):
        Dimension(source, d).set_estimate(side.min, side.extent)


class OutputImageParam:
    """The shape of the buffer that a Func is realized into."""

    def __init__(self, source: ArraySource | None = None, component: int = 0) -> None:
        self._held, self._component = source, component

    @property
    def _source(self) -> ArraySource:
        return self._held or refuse(
            f"This {type(self).__name__} is undefined.", "Make it with a type and a rank."
        )

    def _ranges(self) -> list[Range]:
        return [Range(self.dim(d).min(), self.dim(d).extent()) for d in range(self.dimensions())]

    def defined(self) -> bool:
        return self._held is not None

    def name(self) -> str:
        is_tuple = len(self._source.array.types) > 1
        return f"{self._source.name}.{self._component}" if is_tuple else self._source.name

    def type(self) -> Type:
        return public_type(self._source.array.types[self._component])

    def dimensions(self) -> int:
        return self._source.array.dimensions

    def dim(self, dimension: int) -> Dimension:
        return Dimension(self._source, dimension)

    def width(self) -> Expr:
        return self.dim(0).extent()

    def height(self) -> Expr:
        return self.dim(1).extent()

    def channels(self) -> Expr:
        return self.dim(2).extent()

    def left(self) -> Expr:
        return self.dim(0).min()

    def right(self) -> Expr:
        return self.dim(0).max()

    def top(self) -> Expr:
        return self.dim(1).min()

    def bottom(self) -> Expr:
        return self.dim(1).max()

    def set_estimates(self, estimates: Ranges) -> OutputImageParam:
        set_estimates(self._source, estimates)
        return self

    def __repr__(self) -> str:
        kind = self.__class__.__name__
        if self._held is None:
            return f"<halide.{kind} (undefined)>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"


class ImageSource(ArraySource):
    """An ImageParam. Its Buffer is bound at the call, so setting it changes no snapshot."""

    def __init__(self, array: ir.Array) -> None:
        super().__init__(array.name)
        self._array = array
        self.storage: Storage | None = None
        self.func: FuncState | None = None

    @property
    def array(self) -> ir.Array:
        return self._array

    def as_func(self) -> FuncState:
        """A Func that copies the image. Once it has wrappers, all reads of the image go by it."""
        if self.func is None:
            func = FuncState(f"{self.name}_im")
            define(func, PLACEHOLDER, read_input(self, PLACEHOLDER, "ImageParam"))
            func.is_used, self.func = True, func
            self.touch()
        return self.func


class ImageParam(OutputImageParam):
    """An input whose Buffer, and so whose shape, is given when the pipeline runs."""

    __iter__ = None  # indexing is by coordinate, and would never end

    def __init__(self, type: Type | None = None, dimensions: int = 0, name: str | None = None):
        super().__init__()
        if type is not None:
            name = default_name("p") if name is None else checked_name(name)
            if operator.index(dimensions) < 0:
                refuse(f"ImageParam {name} can't have {dimensions} dimensions.", "Use 0 or more.")
            self._held = ImageSource(ir.Array(name, (value_type(type),), int(dimensions), caller()))

    @property
    def _image(self) -> ImageSource:
        source = self._source
        assert isinstance(source, ImageSource)
        return source

    def __getitem__(self, key: Any) -> Expr:
        return read_input(self._source, key, "ImageParam")

    def set(self, buffer: Any) -> None:
        """Binds a Buffer or a NumPy array, without copying it."""
        if isinstance(buffer, Buffer) and not buffer.defined():
            self.reset()
            return
        storage, image = storage_of(buffer), self._image
        (type_,) = image.array.types
        if storage.type is not type_:
            problem = (
                f"Can't bind ImageParam {image.name} of type {type_} to Buffer {storage.name} of "
                f"type {storage.type}."
            )
            raise RunError(explain(problem, f"Convert the array with astype(np.{type_.dtype})."))
        image.storage = storage

    def get(self) -> Buffer:
        return buffer_of(self._image.storage)

    def reset(self) -> None:
        self._image.storage = None

    def in_(self, consumers: Any = None) -> Func:
        """A Func that stands between the image and its consumers. See `Func.in_`."""
        from pyhalide.api.func import Func

        return Func(self).in_(consumers)
