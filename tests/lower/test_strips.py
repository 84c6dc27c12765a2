"""The strip pass. The reference runs its result, and so checks every strip for races."""

import pytest

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.strips import is_straight
from pyhalide.lower.partition import partition_loops
from pyhalide.lower.strips import form_strips, keep_short_loops_whole
from tests.codegen.vm.programs import STRIP, assert_same, at, loop, memory, noise, run

SOURCE, OUT = memory("in", ir.FLOAT32), memory("out", ir.FLOAT32)
ARRAYS = {SOURCE: noise(ir.FLOAT32, 2500), OUT: noise(ir.FLOAT32, 2500, seed=1)}
N = ir.Var("n", ir.INDEX, 0, 1 << 20)


def pure(extent, body, first=0):
    return loop(extent, body, first=first, independent=True)


def vectorized(extent, body, first=0):
    return loop(extent, body, ir.LoopKind.VECTORIZED, first, independent=True)


def unrolled(extent, body, independent=True):
    return loop(extent, body, ir.LoopKind.UNROLLED, independent=independent)


def strips_of(body, n=0):
    """Checks that the pass keeps the result, and gives the extents of its strips, inside out."""
    formed = form_strips(body)
    expected = run(body, ARRAYS, {N: n}, "reference")
    for engine in ("reference", "vm"):
        assert_same(run(formed, ARRAYS, {N: n}, engine), expected)
    strips = [one for one in ir.find(formed, ir.For) if one.kind is STRIP]
    assert all(is_straight(one.body) or one.body.kind is STRIP for one in strips)
    return [one.extent for one in strips]


def copy(to, source):
    return ir.Store(OUT, to, ir.Load(SOURCE, source))


def test_an_unscheduled_loop_is_a_strip():
    assert strips_of(pure(N, lambda x: copy(x, at(x, 1))), n=50) == [N]


def test_a_scan_is_left_alone():
    assert strips_of(loop(N, lambda x: ir.Store(OUT, at(x, 1), ir.Load(OUT, x))), n=50) == []


def test_split_loops_collapse():
    def vector(xo, xu):
        x = ir.Var("x", ir.INDEX)
        return vectorized(
            4, lambda xi: [ir.LetStmt(x, at((xo, 8), (xu, 4), xi)), copy(x, index.divide(x, 5))]
        )

    body = pure(N, lambda xo: unrolled(2, lambda xu: vector(xo, xu)), first=1)
    assert strips_of(body, n=9) == [at((N, 8))]


def test_ordered_loops_collapse_in_order():
    def step(x):
        return ir.Store(OUT, at(x, 1), ir.Add(ir.Load(OUT, x), ir.Load(SOURCE, x)))

    body = loop(N, lambda xo: unrolled(4, lambda xi: step(at((xo, 4), xi)), independent=False))
    assert strips_of(body, n=9) == []
    assert len(ir.find(form_strips(body), ir.For)) == 1


def test_a_row_of_tiles_collapses_into_its_columns():
    def tile(xo):
        return pure(4, lambda y: vectorized(4, lambda x: copy(*[at((xo, 4), x, (y, 100))] * 2)))

    assert strips_of(pure(N, tile), n=9) == [at((N, 4)), at(4)]


def test_a_transpose_gets_two_axes():
    body = pure(N, lambda y: vectorized(8, lambda x: copy(at((y, 8), x), at(y, (x, 100)))))
    assert strips_of(body, n=20) == [at(8), N]


def test_a_tiny_axis_goes_outside_a_long_one():
    body = pure(N, lambda x: vectorized(3, lambda c: copy(at((x, 3), c), at(x, (c, 100)))))
    assert strips_of(body, n=20) == [N, at(3)]


@pytest.mark.parametrize("n", [3, 9])
def test_an_axis_that_may_be_tiny_is_placed_at_run_time(n):
    body = pure(50, lambda x: pure(N, lambda c: copy(at((x, 10), c), at(x, (c, 100)))))
    assert strips_of(body, n) == [at(50), N, N, at(50)]


def test_short_loops_keep_their_extent_through_partitioning():
    def column(y):
        return pure(3, lambda i: copy(at((y, 2), i), index.clamp(at(i, -1), 0, 20)), first=y)

    body = pure(N, column)
    partitioned = partition_loops(keep_short_loops_whole(body))
    inner = [one for one in ir.find(partitioned, ir.For) if is_straight(one.body)]
    assert {one.extent for one in inner} == {at(3)}
    expected = run(body, ARRAYS, {N: 30}, "reference")
    assert_same(run(form_strips(partitioned), ARRAYS, {N: 30}, "reference"), expected)


def test_channels_inside_a_vector_are_unrolled():
    def pixel(x):
        return unrolled(3, lambda c: copy(at(x, (c, 100)), at(x, c)))

    body = pure(N, lambda xo: vectorized(8, lambda xi: pixel(at((xo, 8), xi))))
    assert strips_of(body, n=5) == [at((N, 8))]


@pytest.mark.parametrize("n", [0, 3, 131])
@pytest.mark.parametrize("overlap", [0, 2])
def test_a_producer_for_each_vector_gets_storage_for_a_batch(n, overlap):
    scratch = ir.Memory("scratch", ir.FLOAT32)

    def vector(xo):
        x = at((xo, 8))

        def produce(i):
            return ir.Store(scratch, at(i, (x, -1)), ir.Mul(*[ir.Load(SOURCE, i)] * 2))

        def consume(i):
            both = ir.Add(ir.Load(scratch, i), ir.Load(scratch, at(i, overlap)))
            return ir.Store(OUT, at(x, i), both)

        return [
            ir.Allocate(scratch, at(8 + overlap)),
            pure(8 + overlap, produce, first=x),
            vectorized(8, consume),
            ir.Free(scratch),
        ]

    extents = strips_of(pure(N, vector, first=2), n)
    assert sum(index.value_range(extent)[1] >= 100 for extent in extents) == 2


def test_a_reduction_moves_outside_the_lanes():
    def point(x):
        def step(r):
            return ir.Store(OUT, x, ir.Sub(ir.Load(SOURCE, at(x, r)), ir.Load(OUT, x)))

        return [copy(x, x), loop(3, step)]

    assert len(strips_of(pure(N, point), n=1030)) == 2


def test_a_branch_around_a_loop_becomes_a_mask():
    def point(x):
        def step(r):
            return ir.Store(OUT, x, ir.Sub(ir.Load(SOURCE, at(x, r)), ir.Load(OUT, x)))

        return ir.IfThenElse(index.equal(x, N), loop(3, step), copy(x, at(0)))

    assert strips_of(vectorized(8, point), n=5) == [at(8), at(8)]


@pytest.mark.parametrize("n", [0, 2, 13, 99])
def test_a_guard_shortens_a_long_strip(n):
    def guarded(x):
        return ir.IfThenElse(ir.And(index.less(x, N), index.less(2, x)), copy(x, x))

    body = pure(
        index.divide_up(N, 8), lambda xo: vectorized(8, lambda xi: guarded(at((xo, 8), xi)))
    )
    assert len(strips_of(body, n)) == 1
    assert not form_strips(body).has & ir.Has.BRANCH


def test_loops_that_cannot_move_stay():
    kept = ir.Var("kept", ir.FLOAT32)

    def ragged(x):
        return loop(x, lambda r: copy(x, r))

    def with_a_loaded_let(x):
        step = ir.Store(OUT, x, ir.Sub(kept, ir.Load(OUT, x)))
        return [ir.LetStmt(kept, ir.Load(OUT, x)), loop(2, lambda _: step)]

    def atomic(x):
        return ir.Atomic(ir.Store(OUT, at(0), ir.Add(ir.Load(OUT, at(0)), ir.Load(SOURCE, x))))

    for body in (ragged, with_a_loaded_let, atomic):
        assert strips_of(vectorized(8, body)) == []


def upsampled(x, period):
    first = index.equal(index.modulo(at(x, 1), period), 0)
    near = ir.Load(SOURCE, index.divide(at(x, 1), period))
    return ir.Store(OUT, x, ir.Select(first, near, ir.Load(SOURCE, at(x, 7))))


@pytest.mark.parametrize("period", [2, 3, 4])
@pytest.mark.parametrize("n", [0, 1, 24, 601])
def test_lanes_that_repeat_a_pattern_are_taken_a_phase_at_a_time(period, n):
    body = pure(N, lambda x: upsampled(x, period), first=5)
    assert strips_of(body, n) == [index.divide(N, period)]
    (strip,) = (one for one in ir.find(form_strips(body), ir.For) if one.kind is STRIP)
    assert not ir.find(strip.body, ir.Select)


def test_a_vector_in_phases_still_joins_the_loop_around_it():
    body = pure(N, lambda xo: vectorized(16, lambda xi: upsampled(at((xo, 16), xi), 2)))
    assert strips_of(body, n=9) == [at((N, 8))]


def test_the_rows_of_a_pattern_are_unrolled():
    def row(y):
        def point(x):
            source = index.select(index.equal(index.modulo(at(y, N), 2), 0), x, at(x, 50))
            return copy(at(x, (y, 100)), source)

        return vectorized(8, point)

    assert strips_of(unrolled(2, row), n=3) == [at(8), at(8)]


def test_a_guard_shortens_a_tail():
    body = vectorized(8, lambda x: ir.IfThenElse(index.less(x, N), copy(x, x)))
    assert strips_of(body, n=5) == [index.minimum(N, 8)]


def summing(y, terms, source):
    return loop(
        terms, lambda r: ir.Store(OUT, y, ir.Add(ir.Load(OUT, y), ir.Load(SOURCE, source(r))))
    )


def test_long_rows_are_summed_along_themselves_and_short_ones_across():
    def row_sums(terms):
        return pure(20, lambda y: summing(y, terms, lambda r: at((y, 100), r)))

    assert strips_of(row_sums(100)) == []
    assert strips_of(row_sums(3)) == [at(20)]
    for n in (3, 100):
        assert strips_of(row_sums(N), n) == [at(20)]
    assert isinstance(form_strips(row_sums(N)), ir.IfThenElse)


@pytest.mark.parametrize("n", [3, 20])
def test_a_few_long_sums_do_not_become_a_short_strip(n):
    body = pure(N, lambda c: summing(c, 100, lambda r: at(c, (r, 20))))
    assert len(strips_of(body, n)) == 1
    assert form_strips(body).condition is index.less(N, 16)


@pytest.mark.parametrize("n", [0, 5, 70])
def test_parallel_scans_run_in_bands(n):
    def scan(y):
        def step(r):
            here = at((y, 30), r)
            return ir.Store(OUT, at(here, 1), ir.Sub(ir.Load(SOURCE, here), ir.Load(OUT, here)))

        return loop(20, step)

    body = loop(N, scan, ir.LoopKind.PARALLEL, first=2)
    assert len(strips_of(body, n)) == 1
    assert form_strips(body).kind is ir.LoopKind.PARALLEL
