"""Where `async_` overlaps work. The reference watches each overlap for races, after every pass."""

import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import bound
from pyhalide.reference.interpreter import Machine
from tests.lower.helpers import program_after, slots_of, stores

x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")
SIZES = [3, 10]


class _CountingForks(Machine):
    forks = 0

    def iterations(self, loop, counters):
        self.forks += loop.var.name == "task" and len(counters) > 1
        return counters


def forks(out):
    """How many times two tasks ran side by side, in a run that is right."""
    stores(out, SIZES)
    program = program_after(out, "overlap_async")
    assert not program.body.has & ir.Has.ASYNC
    machine = _CountingForks(program, bound(out, hl.Buffer(hl.Int(32), SIZES))[1])
    machine.run_to_end()
    return machine.forks


def blur():
    source, rows, out = hl.Func("source"), hl.Func("rows"), hl.Func("out")
    source[x, y] = x * 7 + y * y
    rows[x, y] = source[x, y] + source[x + 1, y]
    out[x, y] = rows[x, y - 1] + rows[x, y] * 3 + rows[x, y + 1]
    return source, rows, out


def test_a_sliding_producer_runs_a_step_ahead_in_twice_the_fold():
    _, rows, out = blur()
    rows.store_root().compute_at(out, y).async_()
    assert forks(out) == 9
    assert slots_of(out, rows) == [None, 8]


@pytest.mark.parametrize(("fold", "expected"), [(3, 0), (4, 9)])
def test_it_runs_ahead_only_if_its_fold_has_room(fold, expected):
    _, rows, out = blur()
    rows.store_root().compute_at(out, y).fold_storage(y, fold).async_()
    assert forks(out) == expected


@pytest.mark.parametrize(("buffers", "expected"), [(1, 0), (2, 9), (3, 9)])
def test_a_ring_buffer_lets_it_run_ahead(buffers, expected):
    _, rows, out = blur()
    rows.compute_at(out, y).hoist_storage_root().ring_buffer(buffers).async_()
    assert forks(out) == expected


def test_its_own_producers_run_ahead_with_it():
    source, rows, out = blur()
    source.compute_at(out, y)
    rows.store_root().compute_at(out, y).async_()
    assert forks(out) == 9


def test_it_waits_if_it_would_overwrite_what_is_being_read():
    _, rows, out = blur()
    rows.store_root().compute_at(out, y).split(y, y, yi, 2).async_()
    assert forks(out) == 0


def test_it_waits_if_a_producer_of_both_halves_is_not_async():
    source, rows, _ = blur()
    out = hl.Func("out")
    out[x, y] = rows[x, y] + rows[x, y + 1] + source[x, y]
    source.compute_at(out, y)
    rows.store_root().compute_at(out, y).async_()
    assert forks(out) == 0


def test_independent_producers_run_side_by_side():
    a, b, needs_a, out = hl.Func("a"), hl.Func("b"), hl.Func("needs_a"), hl.Func("out")
    a[x, y], b[x, y] = x + y, x * y
    needs_a[x, y] = a[x, y] * 2
    out[x, y] = a[x, y] + b[x, y] + needs_a[x, y]
    for func in (a, b, needs_a):
        func.compute_root().async_()
    assert forks(out) == 1


def test_parallel_loops_keep_their_threads():
    _, rows, out = blur()
    rows.store_root().compute_at(out, y).parallel(x).async_()
    assert forks(out) == 0


def test_it_runs_ahead_in_no_loop_but_its_own():
    source, _, _ = blur()
    out, r = hl.Func("out"), hl.RDom([(0, 100)])
    r.where(r.x >= 3)
    r.where(r.x <= 3)
    out[x, y] = 0
    out[x, y] += source[x + r.x, y]
    source.compute_at(out, r.x).hoist_storage_root().ring_buffer(2).async_()
    assert forks(out) == 0
