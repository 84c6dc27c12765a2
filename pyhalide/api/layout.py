"""The directives that bound a Func's dimensions and lay out its storage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pyhalide import graph, ir
from pyhalide.api.context import caller
from pyhalide.api.dimensions import Dimension
from pyhalide.api.expr import Expr, ExprLike, is_undefined
from pyhalide.api.parameters import set_estimates
from pyhalide.api.scheduling import directive, listed
from pyhalide.api.stages import StageDirectives
from pyhalide.api.variables import Ranges, Var

Self = TypeVar("Self", bound="LayoutDirectives")


def pure_var(var: object) -> ir.Var:
    if not isinstance(var, Var):
        raise TypeError(f"Expected a Var, not {type(var).__name__}.")
    return var._node


class LayoutDirectives(StageDirectives):
    """These name the Func's own Vars, whatever has become of their loops."""

    def _dimension(self, var: Var, purpose: str) -> int:
        context, node = self._context(), pure_var(var)
        if node not in self._func.args:
            context.refuse(
                f"could not find var {node.name} to {purpose}: {node.name} is not one of the pure "
                f"variables of {self._func.name}.",
                f"Name one of them. Vars: {' '.join(arg.name for arg in self._func.args)}",
            )
        return self._func.args.index(node)

    def _positive(self, value: ExprLike, role: str) -> ir.Expr:
        node = self._invariant(value, role)
        if isinstance(node, ir.Const) and node.value <= 0:
            self._context().refuse(f"{role} is {node.value}.", "It must be positive.")
        return node

    def _add_bound(self: Self, var: Var, **fields: Any) -> Self:
        bound = graph.Bound(self._dimension(var, "bound"), location=caller(), **fields)
        self._func.revise(bounds=(*self._func.plan.bounds, bound))
        return self

    @directive
    def bound(self: Self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """Computes exactly this range of a dimension. Needing more is an error."""
        low = None if is_undefined(min) else self._invariant(min, "the min of a bound")
        return self._add_bound(
            var, min=low, extent=self._invariant(extent, "the extent of a bound")
        )

    @directive
    def bound_extent(self: Self, var: Var, extent: ExprLike) -> Self:
        """Computes exactly this many points of a dimension, from the first that is needed."""
        return self.bound(var, Expr(), extent)

    @directive
    def align_bounds(self: Self, var: Var, modulus: ExprLike, remainder: ExprLike = 0) -> Self:
        """Widens a dimension until its min and its end are `remainder` modulo `modulus`."""
        step = self._positive(modulus, "the modulus of an alignment")
        phase = self._invariant(remainder, "the remainder of an alignment")
        if isinstance(step, ir.Const) and isinstance(phase, ir.Const):
            phase = ir.const(ir.INT32, phase.value % step.value)
        else:
            phase = ir.Mod(phase, step)
        return self._add_bound(var, modulus=step, remainder=phase)

    @directive
    def align_extent(self: Self, var: Var, modulus: ExprLike) -> Self:
        """Widens a dimension until its extent is a multiple of `modulus`."""
        return self._add_bound(var, modulus=self._positive(modulus, "the modulus of an alignment"))

    def _lay_out(self: Self, dimension: int, **fields: Any) -> Self:
        storage = (
            replace(entry, location=caller(), **fields) if entry.dimension == dimension else entry
            for entry in self._func.plan.storage
        )
        self._func.revise(storage=tuple(storage))
        return self

    @directive
    def fold_storage(self: Self, dim: Var, extent: ExprLike, fold_forward: bool = True) -> Self:
        """Stores a dimension modulo `extent`. The direction of travel is inferred."""
        dimension = self._dimension(dim, "fold the storage of")
        return self._lay_out(dimension, fold=self._positive(extent, "the extent of a fold"))

    @directive
    def align_storage(self: Self, dim: Var, alignment: ExprLike) -> Self:
        """Pads the storage of a dimension to a multiple of `alignment` elements."""
        dimension = self._dimension(dim, "align the storage of")
        return self._lay_out(dimension, alignment=self._positive(alignment, "an alignment"))

    @directive
    def bound_storage(self: Self, dim: Var, bound: ExprLike) -> Self:
        """Allocates exactly `bound` elements along a dimension. Needing more is an error."""
        dimension = self._dimension(dim, "bound the storage of")
        return self._lay_out(dimension, bound=self._invariant(bound, "a storage bound"))

    @directive
    def reorder_storage(self: Self, *order: Any, dims: Sequence[Var] = ()) -> Self:
        """Lays these dimensions out in the order given, innermost first."""
        wanted = [self._dimension(v, "reorder the storage of") for v in (*listed(order), *dims)]
        if len(set(wanted)) < len(wanted):
            self._context().refuse(
                "call to reorder_storage references a Var twice.", "Name each dimension once."
            )
        entries = {entry.dimension: entry for entry in self._func.plan.storage}
        moved = iter(wanted)
        self._func.revise(
            storage=tuple(entries[next(moved) if d in wanted else d] for d in entries)
        )
        return self

    def set_estimate(self: Self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """Records the typical range of a dimension, for an autoscheduler."""
        Dimension(self._func, self._dimension(var, "estimate")).set_estimate(min, extent)
        return self

    def set_estimates(self: Self, estimates: Ranges) -> Self:
        """Records a typical (min, extent) for each dimension, for an autoscheduler."""
        set_estimates(self._func, estimates)
        return self
