"""Kernel, Barrier and Sync, on the reference."""

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.oracle import run
from pyhalide.reference.faults import Fault

out, tile, other = (ir.Memory(name, ir.INT32) for name in ("out", "tile", "other"))
block, thread = ir.Var("block", ir.INDEX), ir.Var("thread", ir.INDEX)


def index(value):
    return ir.const(ir.INDEX, value)


own, mirrored = ir.Sum((block, thread), (4, 1), 0), ir.Sum((thread,), (-1,), 3)
fill = ir.Store(tile, thread, ir.Cast(ir.INT32, own))
reverse = ir.Store(out, own, ir.Load(tile, mirrored))
to_device = ir.Sync(out, on_device=True, writes=True)


def kernel(*body, offsets=(0, 16), shared_bytes=32):
    """Two blocks of four threads, with four cells of `tile` and of `other` in each."""
    grid = (block,), (index(2),), (thread,), (index(4),)
    shared = (tile, other), tuple(map(index, offsets)), (index(4), index(4)), index(shared_bytes)
    return ir.Kernel(None, *grid, *shared, ir.block(*body))


def result(*stmts):
    cells = np.zeros(8, np.int32)
    run(ir.block(*stmts), {out: cells})
    return cells.tolist()


def test_threads_exchange_values_across_a_barrier():
    assert result(to_device, kernel(fill, ir.Barrier(), reverse)) == [3, 2, 1, 0, 7, 6, 5, 4]


def test_a_thread_keeps_its_lets_and_its_memory_across_a_barrier():
    kept, private = ir.Var("kept", ir.INT32), ir.Memory("private", ir.INT32)
    body = kernel(
        ir.LetStmt(kept, ir.Cast(ir.INT32, thread)),
        ir.Allocate(private, index(1)),
        ir.Store(private, index(0), ir.Cast(ir.INT32, own)),
        ir.Barrier(),
        ir.Store(out, own, ir.Mul(kept, ir.Load(private, index(0)))),
        ir.Free(private),
    )
    assert result(to_device, body) == [0, 1, 4, 9, 0, 5, 12, 21]


good = kernel(fill, ir.Barrier(), reverse)
clobber = ir.Store(other, thread, ir.const(ir.INT32, 0))
copy_on_host = ir.Store(out, index(0), ir.Load(out, index(1)))
some = ir.IfThenElse(ir.LT(thread, index(2)), ir.Barrier())
rest = ir.IfThenElse(ir.LE(index(2), thread), ir.Barrier())

FAULTS = {
    "no barrier": ("race", "With no barrier between", to_device, kernel(fill, reverse)),
    "blocks race": (
        *("race", r"block \[.\] writes", to_device),
        kernel(ir.Store(out, thread, ir.Cast(ir.INT32, block))),
    ),
    "half the threads wait": ("barrier", "has finished", to_device, kernel(fill, some)),
    "at two barriers": (
        "barrier",
        "waits at another",
        to_device,
        kernel(fill, some, rest, reverse),
    ),
    "on the host": ("barrier", "outside a kernel", copy_on_host, ir.Barrier()),
    "nothing shared yet": ("uninitialized", "before anything", to_device, kernel(reverse)),
    "overlapping": (
        *("uninitialized", "holds other", to_device),
        kernel(fill, ir.Barrier(), clobber, ir.Barrier(), reverse, offsets=(0, 8)),
    ),
    "reused too soon": (
        *("race", "With no barrier between", to_device),
        kernel(fill, ir.Barrier(), reverse, clobber, offsets=(0, 0)),
    ),
    "too little shared": (
        *("out_of_bounds", "outside the block's", to_device),
        kernel(fill, ir.Barrier(), reverse, shared_bytes=24),
    ),
    "never copied": ("stale_copy", "on the device", good),
    "not copied back": ("stale_copy", "on the host", to_device, good, copy_on_host),
    "not marked": ("stale_copy", "marked as dirty", ir.Sync(out, on_device=True), good),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name):
    kind, words, *stmts = FAULTS[name]
    with pytest.raises(Fault, match=words) as caught:
        result(*stmts)
    assert caught.value.kind == kind


def test_the_host_sees_what_it_has_copied_back():
    back = ir.Sync(out, on_device=False, writes=True)
    assert result(to_device, good, back, copy_on_host) == [2, 2, 1, 0, 7, 6, 5, 4]
