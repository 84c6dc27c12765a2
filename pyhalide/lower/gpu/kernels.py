"""Makes a Kernel of each nest of GPU loops, or else ordinary loops. Expects flat storage."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import make, resimplify
from pyhalide.errors import ScheduleError
from pyhalide.ir import Array, Expr, For, Has, Kernel, LoopKind, Stmt
from pyhalide.lower.atomics import relax_atomics
from pyhalide.lower.expand import drop_hints
from pyhalide.lower.gpu.grid import MOST_THREADS, Grid
from pyhalide.lower.gpu.hazards import Touched
from pyhalide.lower.gpu.memory import Homes
from pyhalide.lower.gpu.threads import Threads
from pyhalide.lower.halves import emulate_halves
from pyhalide.lower.unroll import unroll_loops

MOST_SHARED_BYTES = 48 << 10
_LONGEST_UNROLLED_VECTOR = 64


def form_kernels(program: Stmt) -> Stmt:
    """Leaves no GPU loop. The host launches kernels one at a time, and nothing overlaps them."""
    return _launching(_without(program, Has.ASYNC)) if program.has & Has.GPU_LOOP else program


def _launching(stmt: Stmt) -> Stmt:
    if not stmt.has & Has.GPU_LOOP:
        return stmt
    if isinstance(stmt, For) and stmt.kind is LoopKind.GPU_BLOCK:
        return _launch(stmt)
    if isinstance(stmt, For):
        stmt = stmt.replace(kind=LoopKind.SERIAL, independent=False)
    children = [_launching(x) if isinstance(x, Stmt) else x for x in stmt.children]
    rebuilt: Stmt = ir.rebuild(stmt, children)
    return rebuilt


def _launch(blocks: For) -> Stmt:
    loops = _for_scalar_threads(blocks)
    if not isinstance(loops, For):
        return loops  # nothing is left of it
    grid = Grid(loops)
    homes = Homes(grid)
    body = Threads(grid, homes).body_of(loops)
    (ids, counts), (threads, group) = grid.blocks, grid.threads
    kernel = Kernel(_last_stored(loops), ids, counts, threads, group, *homes.layout(), body)
    slices = homes.global_slices
    launch = ir.block(*_limits(kernel), *slices, kernel, *(ir.Free(x.memory) for x in slices))
    has_blocks = index.all_of(index.less(0, count) for count in kernel.grid)
    return ir.block(*grid.maxima.searches, make(ir.IfThenElse(has_blocks, launch)))


def _for_scalar_threads(blocks: For) -> Stmt:
    def unrolled(node: Any) -> Any:
        if not (isinstance(node, For) and node.kind is LoopKind.VECTORIZED):
            return node
        is_short = node.extent.fields[1] <= _LONGEST_UNROLLED_VECTOR
        return node.replace(kind=LoopKind.UNROLLED if is_short else LoopKind.SERIAL)

    loops = relax_atomics(_without(blocks, Has.PREFETCH | Has.PROBE))
    loops = emulate_halves(drop_hints(loops))
    return unroll_loops(ir.rewrite(loops, unrolled, only_where=Has.VECTORIZED_LOOP))


def _without(root: Stmt, hints: int) -> Stmt:
    def drop(node: Any, children: list[Any]) -> Any:
        if isinstance(node, ir.Async) and hints & Has.ASYNC:
            return children[-1]
        is_hint = isinstance(node, ir.Prefetch | ir.Probe)
        return ir.NOTHING if is_hint else resimplify(node, children)

    plain: Stmt = ir.transform(root, drop, lambda node: node.has & hints)
    return plain


def _last_stored(loops: Stmt) -> Array | None:
    """The Func whose kernel it is."""
    outer = Touched.by(loops).writes
    stores = (x for x in ir.substatements(loops) if isinstance(x, ir.Store) and x.memory in outer)
    return reduce(lambda _, store: store.memory.array, stores, None)


def _limits(kernel: Kernel) -> Iterator[Stmt]:
    """What every GPU of the last fifteen years allows. Constants are refused at once."""
    group = kernel.group
    threads = reduce(index.multiply, (index.minimum(n, 1 << 20) for n in group), index.ONE)
    shape = " x ".join("{}" for _ in group)
    yield _at_most(
        kernel,
        (threads, *group),
        MOST_THREADS,
        f"threads in a block, since its stages reach {shape}",
        "Use smaller tiles, or leave some of a tile to serial loops.",
    )
    yield _at_most(
        kernel,
        (group[2] if len(group) > 2 else index.ONE,),
        64,
        "threads along z",
        "Reorder the thread loops, so that a short one is outermost.",
    )
    yield _at_most(
        kernel,
        (kernel.shared_bytes,),
        MOST_SHARED_BYTES,
        "bytes of shared memory",
        "Use smaller tiles, compute less in each block, or use store_in(hl.MemoryType.Heap).",
    )


def _at_most(kernel: Kernel, values: tuple[Expr, ...], limit: int, what: str, remedy: str) -> Stmt:
    """The first of `values` is the amount, and `what` has a field for each of the others."""
    message = ir.Message(
        f"{{}}: The GPU kernel of {{}} needs {{}} {what}. The limit is {limit}.\n{remedy}",
        (kernel.array.location if kernel.array else ir.NOWHERE, kernel.array),
    )
    fits = index.less_equal(values[0], limit)
    if fits is ir.FALSE:
        raise ScheduleError(message.render(*(index.value_range(x)[0] for x in values)))
    return make(ir.AssertStmt(fits, message, values))
