"""Elements of Buffers in the bounds of an RDom. Each is a Param that a run sets for itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.context import caller
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.printing import text_of
from pyhalide.api.sources import ParamSource, Sources, by_symbol, params_in
from pyhalide.api.storage import Storage
from pyhalide.errors import RunError


class CellSource(ParamSource):
    """The value of `read`, whose coordinates depend only on Params."""

    def __init__(self, read: ir.Call, storage: Storage, sources: Sources) -> None:
        super().__init__(ir.Var(text_of(read), read.type), caller())
        self.read, self.storage, self.sources = read, storage, sources


def with_cells_as_params(bound: Expr) -> Expr:
    """Leaves alone the reads that cannot be made before a run."""
    sources = bound._sources

    def replaced(node: Any) -> Any:
        nonlocal sources
        owner = by_symbol(sources)[node.array] if isinstance(node, ir.Call) else None
        if not isinstance(owner, Storage) or not all(
            _is_known(at, sources) for at in node.children
        ):
            return node
        cell = CellSource(node, owner, sources)
        sources |= {cell}
        return cell.var

    node = ir.rewrite(bound._node, replaced, only_where=ir.Has.CALL)
    return wrap(node, sources=sources)


def _is_known(coordinate: ir.Expr, sources: Sources) -> bool:
    is_plain = not coordinate.has & (ir.Has.CALL | ir.Has.COMPOSITE | ir.Has.EFFECT | ir.Has.UNDEF)
    return is_plain and coordinate.vars <= params_in(sources) and not ir.find(coordinate, ir.Shape)


def bind_cells(
    cells: Sequence[CellSource],
    params: dict[ir.Var, Any],
    views: Mapping[ir.Array, tuple[graph.View, ...]] = {},
) -> dict[ir.Var, Any]:
    """Adds their values to `params`. A Buffer that is not in `views` has its own contents."""
    for cell in cells:
        from pyhalide.reference.algorithm_arguments import Invariants
        from pyhalide.reference.array_ops import numbers_in

        ((data, mins),) = views.get(cell.read.array, cell.storage.views)
        site = list(map(Invariants(graph.Arguments({}, {}, params)).number, cell.read.coordinates))
        offsets = [at - low for at, low in zip(site, mins, strict=True)]
        if not all(0 <= at < extent for at, extent in zip(offsets, data.shape, strict=True)):
            problem = (
                f"Input buffer {cell.storage.name} is accessed at {site}, which is outside it."
            )
            raise RunError(cell.entry.explain(problem, "Clamp the coordinates."))
        params[cell.var] = numbers_in(cell.read.type, data[None][(slice(None), *offsets)]).item()
    return params
