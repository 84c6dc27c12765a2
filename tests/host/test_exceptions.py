"""An exception in a user's function stops the run, frees its memory and reaches the caller."""

from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl

x, y = hl.Var("x"), hl.Var("y")
ROWS = 200


class Trap:
    """Raises in one place, once the pipeline reaches row 2."""

    def __init__(self, place, error):
        self.place, self.error, self.calls = place, error, 0

    def visit(self, place, row):
        self.calls += place == "stage"
        if place == self.place and row >= 2:
            raise self.error

    def stage(self, region, cells):
        self.visit("stage", region[1].start)
        return cells

    def reads(self, region):
        self.visit("reads", region[1].start)
        return [region]

    def handler(self, event):
        if event.kind is hl.TraceKind.Store:
            self.visit("handler", event.coordinates[0][1])


def trapped(trap, is_parallel, row_slots=4):
    outer, inner, f, g = hl.funcs("outer inner f g")
    outer[x] = x
    inner[x, y] = outer[x] + y
    f.define_extern(trap.stage, [inner], hl.Int(32), 2, reads=trap.reads)
    g[x, y] = f[x, y]
    outer.compute_root().align_storage(x, row_slots)
    inner.compute_at(g, y).align_storage(x, row_slots)
    f.compute_at(g, y)
    g.vectorize(x, 2).trace_stores().set_trace_handler(trap.handler)
    return g.parallel(y) if is_parallel else g


@pytest.mark.parametrize("is_parallel", [False, True])
def test_the_same_exception_reaches_the_caller(engine, is_parallel):
    trap = Trap(None, None)
    g = trapped(trap, is_parallel)
    for place in ("stage", "reads", "handler"):
        for error in (KeyError("{0}"), KeyboardInterrupt(), StopIteration(), hl.RunError("mine")):
            trap.place, trap.error, trap.calls = place, error, 0
            with pytest.raises(type(error)) as caught:
                g.realize([4, ROWS])
            assert caught.value is error
            assert caught.traceback[-1].name == "visit"
            assert trap.calls < ROWS
    trap.place = None
    assert np.asarray(g.realize([2, 4])).tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]


@pytest.mark.parametrize("place", ["stage", "reads"])
def test_the_algorithm_engine_passes_it_on_too(place):
    error = KeyError()
    g = trapped(Trap(place, error), False)
    with pytest.raises(KeyError) as caught:
        hl.lambda_func(x, y, g[x, y + 2]).realize([2, 2], engine="algorithm")
    assert caught.value is error


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_the_memory_of_a_stopped_run_is_freed(engine):
    def pages_after(runs):
        for trap.place in ("stage", "reads", "handler") * runs:
            with pytest.raises(KeyError):
                g.realize([4, 8], engine=engine)
        return int(Path("/proc/self/statm").read_text().split()[0])

    slots = 1 << 26  # 256 MiB of addresses, of which only a page is touched
    trap = Trap(None, KeyError)
    g = trapped(trap, True, slots)
    before = pages_after(2)
    assert (pages_after(10) - before) * 4096 < 4 * 4 * slots


def test_a_failed_requirement_reports_any_number_of_values(engine):
    f = hl.Func("f")
    f[x] = hl.require(x < 0, x, *(x + n for n in range(300)))
    with pytest.raises(hl.RunError, match=" ".join(map(str, range(300)))):
        f.realize([1])
