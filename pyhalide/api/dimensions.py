"""Dimension: the shape of an input or output as expressions, and the demands made of it."""

from __future__ import annotations

import operator
from typing import Literal

from pyhalide import graph, ir
from pyhalide.api.context import caller, refuse
from pyhalide.api.expr import Expr, ExprLike, invariant_int32, is_undefined, sources_of, wrap
from pyhalide.api.sources import ArraySource

Field = Literal["min", "extent", "stride"]


class Dimension:
    """One dimension of an input or output, whose shape is known when the pipeline runs."""

    def __init__(self, source: ArraySource, dimension: int, component: int = 0) -> None:
        rank = source.array.dimensions
        if not 0 <= operator.index(dimension) < rank:
            refuse(
                f"Can't access dimension {dimension} of a {rank}-dimensional Parameter, "
                f"{source.name}.",
                "Dimensions are counted from 0.",
            )
        self._source, self._dimension, self._component = source, int(dimension), component

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer, so that calls can be chained."""
        return Dimension(self._source, dimension, self._component)

    def _shape(self, field: Field) -> ir.Shape:
        return ir.Shape(self._source.array, field, self._dimension)

    def _get(self, field: Field) -> Expr:
        return wrap(self._shape(field), sources=frozenset((self._source,)))

    def min(self) -> Expr:
        """The first coordinate."""
        return self._get("min")

    def extent(self) -> Expr:
        """The number of coordinates."""
        return self._get("extent")

    def stride(self) -> Expr:
        """The distance in memory between neighbours, in elements."""
        return self._get("stride")

    def max(self) -> Expr:
        """The last coordinate."""
        return self.min() + self.extent() - 1

    def _constrain(self, values: dict[Field, ExprLike | None]) -> Dimension:
        source, constraints = self._source, dict(self._source.constraints)
        for field, value in values.items():
            shape = self._shape(field)
            constraints.pop(shape, None)
            if not is_undefined(value):
                node = invariant_int32(value, f"The {field} of {source.name}")
                constraints[shape] = graph.Constraint(shape, node, location=caller())
        source.constraints = constraints
        if "stride" in values and self._dimension == 0:
            source.takes_any_stride = is_undefined(values["stride"])
        source.sources |= sources_of(*values.values())
        source.touch()
        return self

    def set_min(self, min: ExprLike | None) -> Dimension:
        """Demands this min of the buffer. As with the others, `Expr()` lifts the demand."""
        return self._constrain({"min": min})

    def set_extent(self, extent: ExprLike | None) -> Dimension:
        """Demands this extent of the buffer."""
        return self._constrain({"extent": extent})

    def set_stride(self, stride: ExprLike | None) -> Dimension:
        """Demands this stride of the buffer."""
        return self._constrain({"stride": stride})

    def set_bounds(self, min: ExprLike | None, extent: ExprLike | None) -> Dimension:
        """Demands this min and this extent of the buffer."""
        return self._constrain({"min": min, "extent": extent})

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Dimension:
        """Records typical bounds, for an autoscheduler."""
        role = f"An estimate for {self._source.name}"
        bounds = invariant_int32(min, role), invariant_int32(extent, role)
        self._source.estimates[self._dimension] = bounds
        self._source.sources |= sources_of(min, extent)
        return self
