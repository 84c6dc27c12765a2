"""What `check` says of kernels that a pass has spoilt."""

import pytest

import pyhalide as hl
from pyhalide import ir

x, xi = hl.vars("x xi")


def stencil():
    tile, out = hl.Func(), hl.Func()
    tile[x] = x * x
    out[x] = tile[x] + tile[x + 1]
    return tile, out.gpu_tile(x, xi, 4)


def the_fault(out, after, change):
    def spoil(body):
        return ir.rewrite(body, change)

    (fault,) = hl.check(out, [8], engines=[], passes_after={after: spoil}).faults
    assert fault.blame.after == "spoil"
    return fault


def test_a_barrier_that_only_some_threads_reach():
    tile, out = stencil()
    tile.compute_at(out, x).gpu_threads(x)

    def guard(node):
        if not isinstance(node, ir.Kernel):
            return node
        few = ir.LT(node.threads[0], ir.const(ir.INDEX, 2))
        return node.replace(body=ir.block(node.body, ir.IfThenElse(few, ir.Barrier())))

    fault = the_fault(out, "form_kernels", guard)
    assert (fault.kind, fault.func, fault.coordinates) == ("barrier", out.name(), ())
    assert fault.location.source == "out[x] = tile[x] + tile[x + 1]"
    assert "waits at a barrier" in fault.explanation


def test_a_missing_barrier_is_a_race():
    tile, out = stencil()
    tile.compute_at(out, x).gpu_threads(x)
    fault = the_fault(out, "form_kernels", lambda n: ir.NOTHING if n is ir.Barrier() else n)
    assert (fault.kind, fault.func) == ("race", tile.name())
    assert "With no barrier between" in fault.explanation


@pytest.mark.parametrize("side", ["host", "device"])
def test_a_copy_that_is_skipped(side):
    tile, out = stencil()
    tile.compute_root()
    if side == "host":
        tile.gpu_tile(x, xi, 3)
        out.serial(x).serial(xi)

    def skip(node):
        return ir.NOTHING if isinstance(node, ir.Sync) and not node.writes else node

    fault = the_fault(out, "insert_copies", skip)
    assert (fault.kind, fault.func) == ("stale_copy", tile.name())
    assert fault.coordinates[0] in range(9)
    assert fault.location.source == "out[x] = tile[x] + tile[x + 1]"
    assert f"is used on the {side}" in fault.explanation
