"""The directives that say where and when a Func is computed, stored and allocated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from pyhalide import graph, ir
from pyhalide.api.context import caller, expect, refuse
from pyhalide.api.enums import DeviceAPI, MemoryType
from pyhalide.api.expr import ExprLike, invariant, is_undefined, sources_of
from pyhalide.api.layout import LayoutDirectives
from pyhalide.api.levels import LoopLevel
from pyhalide.api.scheduling import directive
from pyhalide.api.state import Placement
from pyhalide.api.variables import RVar, VarOrRVar

if TYPE_CHECKING:
    from pyhalide.api.func import Func

Self = TypeVar("Self", bound="PlacementDirectives")


class EvictionKey:
    """An integer or a handle that marks what `memoize` caches, for `evict_memoized` to drop."""

    def __init__(self, key: ExprLike) -> None:
        self._given = key
        self._node = None if is_undefined(key) else invariant(key, "An eviction key")
        if self._node and self._node.type.is_float:
            refuse(
                f"Can't use floating-point expression {self._node} as a memoization eviction key.",
                "Use an integer.",
            )


class PlacementDirectives(LayoutDirectives):
    """These apply to the Func as a whole, and may come before its definition."""

    def _set(self: Self, **changes: Any) -> Self:
        self._func.revise(**changes)
        return self

    def _place(self: Self, field: str, f: Any, var: Any, rvar: Any, loop_level: Any) -> Self:
        level = f if loop_level is None else loop_level
        if not isinstance(level, LoopLevel):
            level = LoopLevel(f, rvar if var is None else var)
        return self._set(**{field: Placement(level._source, location=caller())})

    @directive
    def compute_at(
        self: Self,
        f: Func | LoopLevel | None = None,
        var: VarOrRVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Computes what each iteration of a consumer's loop needs, at the top of that iteration."""
        return self._place("compute", f, var, rvar, loop_level)

    @directive
    def store_at(
        self: Self,
        f: Func | LoopLevel | None = None,
        var: VarOrRVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Allocates at a loop outside the compute level, so that values can be reused within it."""
        return self._place("store", f, var, rvar, loop_level)

    @directive
    def compute_root(self: Self) -> Self:
        """Computes all that is needed of it once, before its consumers."""
        return self.compute_at(LoopLevel.root())

    @directive
    def store_root(self: Self) -> Self:
        """Allocates outside all loops, so that values can be reused across all of them."""
        return self.store_at(LoopLevel.root())

    @directive
    def compute_inline(self: Self) -> Self:
        """Computes it at each use. This is the default."""
        return self.compute_at(LoopLevel.inlined())

    @directive
    def hoist_storage(
        self: Self,
        f: Func | LoopLevel | None = None,
        var: VarOrRVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Allocates once, at a loop outside the store level. Memory is reused, but no values."""
        return self._place("hoist", f, var, rvar, loop_level)

    @directive
    def hoist_storage_root(self: Self) -> Self:
        """Allocates once, outside all loops. Memory is reused, but no values."""
        return self.hoist_storage(LoopLevel.root())

    @directive
    def ring_buffer(self: Self, extent: ExprLike) -> Self:
        """Makes its realizations take turns in `extent` buffers. It needs `hoist_storage`."""
        buffers = self._positive(extent, "the extent of a ring buffer")
        return self._set(ring=graph.Ring(buffers, location=caller()))

    @directive
    def store_in(self: Self, memory_type: MemoryType) -> Self:
        """Says what kind of memory to allocate it in."""
        return self._set(memory_type=ir.MemoryType(expect(MemoryType, memory_type).value))

    @directive
    def async_(self: Self) -> Self:
        """Lets it be produced on another thread, alongside its consumers."""
        return self._set(asynchronous=graph.Entry(location=caller()))

    @directive
    def memoize(self: Self, eviction_key: EvictionKey | None = None) -> Self:
        """Caches what it computes, for later runs with the same region and Params."""
        key = None
        if eviction_key is not None:
            key = expect(EvictionKey, eviction_key)._node
            self._set(sources=self._func.plan.sources | sources_of(eviction_key._given))
        return self._set(memo=graph.Memo(key, location=caller()))

    @directive
    def copy_to_device(self: Self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Says that it only copies another Func, to a device. On the CPU it has no effect."""
        expect(DeviceAPI, device_api)
        if not _is_copy(self._stage.written) or len(self._func.plan.stages) > 1:
            self._context().refuse(
                "copy_to_host and copy_to_device expected a single call to another Func with "
                "matching dimensionality and argument order, and no update definition.",
                "Call it on a wrapper that in_() has made.",
            )
        return self

    @directive
    def copy_to_host(self: Self) -> Self:
        """Says that it only copies another Func, to the host. On the CPU it has no effect."""
        return self.copy_to_device(DeviceAPI.Host)


def _is_copy(definition: graph.Definition) -> bool:
    calls = definition.calls
    return (
        calls == definition.values
        and len({call.array for call in calls}) == 1
        and all(c.coordinates == definition.args and c.component == k for k, c in enumerate(calls))
    )
