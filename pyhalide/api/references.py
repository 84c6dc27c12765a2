"""Reads of Funcs and inputs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, ExprLike, Operand, node_of, number_of, sources_of, wrap
from pyhalide.api.lists import is_collection, items_of
from pyhalide.api.sources import ArraySource, Sources
from pyhalide.api.state import FuncState
from pyhalide.api.types import holds
from pyhalide.api.variables import PLACEHOLDER, var_named


def coordinates_of(name: str, subscripts: Sequence[Any]) -> tuple[ir.Expr, ...]:
    """The subscripts as int32. The placeholder stays as it is."""
    nodes = [node_of(subscript) for subscript in subscripts]
    for position, node in enumerate(nodes, 1):
        if not holds(ir.INT32, node.type):
            refuse(
                f"Implicit cast from {node.type} to int in argument {position} in call to "
                f'"{name}" is not allowed.',
                "Use an explicit cast: hl.i32(...).",
            )
    if nodes.count(PLACEHOLDER._node) > 1:
        refuse(f'The call to "{name}" has more than one placeholder.', "Use hl._ at most once.")
    return tuple(arithmetic.cast(ir.INT32, node) for node in nodes)


def fill_placeholder(coordinates: tuple[ir.Expr, ...], count: int) -> tuple[ir.Expr, ...]:
    """Puts `count` implicit Vars in the place of `_`, if it is there."""
    if PLACEHOLDER._node not in coordinates:
        return coordinates
    at = coordinates.index(PLACEHOLDER._node)
    implicit = (var_named(f"_{index}") for index in range(count))
    return (*coordinates[:at], *implicit, *coordinates[at + 1 :])


def site_in(array: ir.Array, coordinates: tuple[ir.Expr, ...], kind: str) -> tuple[ir.Expr, ...]:
    """One coordinate for each dimension of `array`."""
    coordinates = fill_placeholder(coordinates, array.dimensions - len(coordinates) + 1)
    if len(coordinates) != array.dimensions:
        refuse(
            f'Dimensionality mismatch: {kind} "{array}" was called with {len(coordinates)} '
            f"arguments, but was defined with {array.dimensions}.",
            "Give a coordinate for each dimension, or let hl._ stand for the rest.",
        )
    return coordinates


def read_input(source: ArraySource, key: Any, kind: str) -> Expr:
    subscripts = items_of(key)
    site = site_in(source.array, coordinates_of(source.name, subscripts), kind)
    return wrap(ir.Call(source.array, site), *subscripts, sources=frozenset((source,)))


class PendingUpdate(Operand):
    """`f[x] + operand` while f is undefined. Assigning it to f first fills f with `start`."""

    def __init__(
        self, reference: FuncRef, apply: Callable[[Any, Any], Any], operand: Any, start: int
    ) -> None:
        self.reference, self.apply, self.operand, self.start = reference, apply, operand, start
        self._sources = sources_of(reference, operand)

    @property
    def _node(self) -> ir.Expr:
        return node_of(self.apply(Expr(self.reference), self.operand))


def _accumulating(apply: Callable[[Any, Any], Any], start: int) -> Callable[[FuncRef, Any], Expr]:
    def method(self: FuncRef, other: Any) -> Any:
        if not isinstance(other, (Operand, np.ndarray)) and number_of(other) is None:
            return NotImplemented
        if self._func.cells is None:
            return PendingUpdate(self, apply, other, start)
        return apply(Expr(self), other)

    return method


class FuncRef(Operand):
    """`f[x, y]`: a read of a Func. That of a Tuple can be indexed and unpacked."""

    __slots__ = ("_coordinates", "_func")

    def __init__(self, func: FuncState, key: Any) -> None:
        subscripts = items_of(key)
        self._func, self._sources = func, sources_of(*subscripts) | {func}
        self._coordinates = coordinates_of(func.name, subscripts)
        if func.cells:
            self._coordinates = site_in(func.cells, self._coordinates, "Func")

    def _call(self, component: int) -> ir.Expr:
        array = self._func.cells or refuse(
            f'Can\'t call Func "{self._func.name}" because it has not yet been defined.',
            "Define it before the Funcs that read it.",
        )
        return ir.Call(array, site_in(array, self._coordinates, "Func"), component)

    @property
    def _node(self) -> ir.Expr:
        if is_tuple(self):
            refuse(
                f'Can\'t convert a reference Func "{self._func.name}" to an Expr, because '
                f"{self._func.name} returns a Tuple.",
                "Pick one element, as in f[x][0].",
            )
        return self._call(0)

    def size(self) -> int:
        """The number of elements in the Func's Tuple, or 0 while it is undefined."""
        return len(self._func.cells.types) if self._func.cells else 0

    __len__ = size

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        name = self._func.name
        if len(self._func.array.types) == 1:
            refuse(
                f'Can\'t index into a reference to Func "{name}", because it does not return a '
                "Tuple.",
                "Use the reference as it is.",
            )
        if not 0 <= operator.index(index) < self.size():
            refuse(
                f'Tuple index out of range in reference to Func "{name}".',
                f"Use an index from 0 to {self.size() - 1}.",
            )
        return FuncTupleElementRef(self._call(int(index)), self._sources, int(index))

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return (self[index] for index in range(len(self._func.array.types)))

    __add__ = _accumulating(operator.add, 0)
    __sub__ = _accumulating(operator.sub, 0)
    __mul__ = _accumulating(operator.mul, 1)
    __truediv__ = _accumulating(operator.truediv, 1)


class FuncTupleElementRef(Operand):
    """`f[x, y][i]`: a read of one element of a Tuple."""

    __slots__ = ("_index", "_read")

    def __init__(self, read: ir.Expr, sources: Sources, index: int) -> None:
        self._read, self._sources, self._index = read, sources, index

    @property
    def _node(self) -> ir.Expr:
        return self._read

    def index(self) -> int:
        """Which element it reads."""
        return self._index


class Tuple(tuple[Expr, ...]):
    """Several Exprs that are one value of a Func. A Python tuple serves wherever this does."""

    __slots__ = ()

    def __new__(cls, values: Sequence[ExprLike] | FuncRef) -> Tuple:
        if not (is_collection(values) or isinstance(values, FuncRef)):
            raise TypeError(f"A Tuple is made from a tuple, a list or a FuncRef, not {values!r}.")
        if not (components := components_of(values)):
            refuse("Tuples must have at least one element.", "Give it an Expr.")
        return super().__new__(cls, (wrap(node_of(value), value) for value in components))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple.__new__, (Tuple, tuple(self))  # its Exprs may not have been filled in yet

    def __repr__(self) -> str:
        return f"<halide.Tuple of size {len(self)}>"


def is_tuple(value: object) -> bool:
    if isinstance(value, FuncRef):
        return value.size() > 1
    return is_collection(value)


def components_of(value: Any) -> tuple[Any, ...]:
    """The elements of a Tuple, or the one value that is not a Tuple."""
    return tuple(value) if is_tuple(value) else (value,)
