"""Parameters: the scalars and images that are bound when a pipeline runs, and their shapes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.buffer import Buffer, buffer_of, storage_of
from pyhalide.api.context import caller, checked_name, default_name, expect, explain, refuse
from pyhalide.api.definitions import define
from pyhalide.api.dimensions import Dimension
from pyhalide.api.enums import MemoryType
from pyhalide.api.expr import (
    Expr,
    ExprLike,
    Number,
    Operand,
    invariant,
    is_undefined,
    number_of,
    sources_of,
    wrap,
)
from pyhalide.api.references import read_input
from pyhalide.api.sources import ArraySource, ParamSource
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage
from pyhalide.api.types import Handle, Type, public_type, value_type
from pyhalide.api.variables import PLACEHOLDER, Range, Ranges, ranges_of
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.api.arrays import AnyArray
    from pyhalide.api.func import Func
    from pyhalide.api.parameter_handle import Parameter


class Param(Operand):
    """A scalar whose value is read each time the pipeline runs."""

    __slots__ = ("_source",)

    @overload
    def __init__(self, type: Type, name: str = ..., value: Number = ...) -> None: ...
    @overload
    def __init__(self, type: Type, value: Number, /) -> None: ...
    def __init__(self, type: Type, name: Any = None, value: Number | None = None) -> None:
        if value is None and not isinstance(name, str):
            name, value = None, name
        held = ir.UINT64 if type == Handle() else value_type(type)
        var = ir.Var(default_name("p") if name is None else checked_name(name), held)
        self._source = ParamSource(var, caller())
        self._source.type = type._type
        self._sources = frozenset((self._source,))
        if value is not None:
            self.set(value)

    @property
    def _node(self) -> ir.Var:
        return self._source.var

    def name(self) -> str:
        """What errors and argument lists call it."""
        return self._node.name

    def type(self) -> Type:
        """The type of its value."""
        return public_type(self._source.type)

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

    def set(self, value: Number) -> None:
        """Gives it the value for later runs. An integer must fit its type."""
        self._source.value = self._convert(value)

    def set_estimate(self, value: Number) -> None:
        """Records a typical value, for an autoscheduler."""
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
        """Promises that the value is at least this, which each run checks."""
        self._set_limits(min=min)

    def set_max_value(self, max: ExprLike | None) -> None:
        """Promises that the value is at most this, which each run checks."""
        self._set_limits(max=max)

    def min_value(self) -> Expr:
        """Its lower limit, or an undefined Expr."""
        limit = self._source.entry.min
        return wrap(limit, sources=self._source.sources) if limit else Expr()

    def max_value(self) -> Expr:
        """Its upper limit, or an undefined Expr."""
        limit = self._source.entry.max
        return wrap(limit, sources=self._source.sources) if limit else Expr()

    def parameter(self) -> Parameter:
        """The same thing behind the interface that scalars and buffers share."""
        from pyhalide.api.parameter_handle import parameter_of

        return parameter_of(self)

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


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
        """False only if it was made with no arguments."""
        return self._held is not None

    def name(self) -> str:
        """What errors and argument lists call it."""
        is_tuple = len(self._source.array.types) > 1
        return f"{self._source.name}.{self._component}" if is_tuple else self._source.name

    def type(self) -> Type:
        """The type of its elements."""
        return public_type(self._source.array.types[self._component])

    def dimensions(self) -> int:
        """How many dimensions it has."""
        return self._source.array.dimensions

    def dim(self, dimension: int) -> Dimension:
        """One dimension, to read or constrain its min, extent and stride."""
        return Dimension(self._source, dimension, self._component)

    def _side(self, what: str, dimension: int) -> Dimension:
        if dimension >= self.dimensions():
            refuse(
                f"Can't ask for the {what} of a {self.dimensions()}-dimensional image: "
                f"{self.name()}.",
                f"That is in dimension {dimension}, counted from 0.",
            )
        return self.dim(dimension)

    def width(self) -> Expr:
        """The extent of dimension 0."""
        return self._side("width", 0).extent()

    def height(self) -> Expr:
        """The extent of dimension 1."""
        return self._side("height", 1).extent()

    def channels(self) -> Expr:
        """The extent of dimension 2."""
        return self._side("channels", 2).extent()

    def left(self) -> Expr:
        """The first coordinate of dimension 0."""
        return self._side("left", 0).min()

    def right(self) -> Expr:
        """The last coordinate of dimension 0."""
        return self._side("right", 0).max()

    def top(self) -> Expr:
        """The first coordinate of dimension 1."""
        return self._side("top", 1).min()

    def bottom(self) -> Expr:
        """The last coordinate of dimension 1."""
        return self._side("bottom", 1).max()

    def set_estimates(self, estimates: Ranges) -> OutputImageParam:
        """Records a typical (min, extent) for each dimension, for an autoscheduler."""
        set_estimates(self._source, estimates)
        return self

    def host_alignment(self) -> int:
        """What the address of the buffer's first element must be a multiple of."""
        return self._source.alignments.get(self._component, self.type().bytes())

    def set_host_alignment(self, bytes: int) -> OutputImageParam:
        """Demands that the address of the first element be a multiple of this. Each run checks."""
        if operator.index(bytes) < 1:
            refuse(f"The host alignment of {self.name()} can't be {bytes}.", "Make it positive.")
        self._source.alignments[self._component] = int(bytes)
        self._source.touch()
        return self

    def store_in(self, memory_type: MemoryType) -> OutputImageParam:
        """Records the kind of memory that a GPU should keep it in. On the CPU it has no effect."""
        self._source.memory_types[self._component] = expect(MemoryType, memory_type)
        return self

    def parameter(self) -> Parameter:
        """The same thing behind the interface that scalars and buffers share."""
        from pyhalide.api.parameter_handle import parameter_of

        return parameter_of(self)

    def __repr__(self) -> str:
        kind = self.__class__.__name__
        if self._held is None:
            return f"<halide.{kind} {kind}()>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"


class ImageSource(ArraySource):
    """An ImageParam. Its Buffer is bound at the call, so setting it changes no snapshot."""

    def __init__(self, array: ir.Array) -> None:
        super().__init__(array.name)
        self._array = array
        self.storage: Storage | None = None
        self.func: FuncState | None = None
        self.is_traced = False

    @property
    def array(self) -> ir.Array:
        return self._array

    def as_func(self) -> FuncState:
        """A Func that copies the image. Once it is scheduled, all reads of the image go by it."""
        if self.func is None:
            func = FuncState(f"{self.name}_im")
            define(func, PLACEHOLDER, read_input(self, PLACEHOLDER, "ImageParam"))
            func.is_used, self.func = True, func
            self.touch()
        return self.func


class ImageParam(OutputImageParam):
    """An input whose Buffer, and so whose shape, is given when the pipeline runs."""

    if not TYPE_CHECKING:
        __iter__ = None  # indexing is by coordinate, and would never end

    def __init__(
        self, type: Type | None = None, dimensions: int = 0, name: str | None = None
    ) -> None:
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

    def __getitem__(self, key: ExprLike | Sequence[ExprLike]) -> Expr:
        """An Expr that reads it at these coordinates."""
        return read_input(self._source, key, "ImageParam")

    def set(self, buffer: AnyArray) -> None:
        """Binds a Buffer or an array, without copying it."""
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
        """The Buffer that is bound, or an undefined one."""
        return buffer_of(self._image.storage)

    def reset(self) -> None:
        """Unbinds its Buffer."""
        self._image.storage = None

    def trace_loads(self) -> None:
        """Reports each read of it when the pipeline runs."""
        self._image.is_traced = True
        self._image.touch()

    def in_(self, consumers: Func | Sequence[Func] | None = None) -> Func:
        """A Func that stands between the image and its consumers. See `Func.in_`."""
        from pyhalide.api.func import Func

        return Func(self).in_(consumers)
