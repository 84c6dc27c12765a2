"""The cache behind memoize: what it drops, and the hits that would be stale."""

import ctypes

import numpy as np
import pytest

import pyhalide as hl

x, y, xi = hl.Var("x"), hl.Var("y"), hl.Var("xi")


def values(func, *sizes):
    return np.asarray(func.realize(list(sizes))).tolist()


def counted(p, *key):
    """A copy of a memoized Func, and the values of `p` that it has been computed for."""
    f, g, computed = hl.Func("f"), hl.Func("g"), []

    def fill(region, value):
        computed.append(value)
        return np.full(len(region[0]), value, np.float32)

    f.define_extern(fill, [p], hl.Float(32), 1)
    g[x] = f[x]
    f.compute_root().memoize(*key)
    return g, computed


def test_eviction_drops_the_results_with_that_key(engine):
    p = hl.Param(hl.Float(32))
    g, computed = counted(p, hl.EvictionKey(hl.i32(p)))
    for evict in (lambda: None, lambda: hl.evict_memoized(-1), hl.evict_memoized):
        evict()
        for value in (-1, 2):
            p.set(value)
            assert values(g, 1) == [value]
    assert computed == [-1, 2, -1, -1, 2]


def test_the_limit_drops_what_was_used_longest_ago():
    p = hl.Param(hl.Float(32))
    g, computed = counted(p)
    previous = hl.set_memoize_limit(100_000)
    try:
        for value, size in ((1, 10_000), (2, 10_000), (1, 10_000), (3, 10_000), (4, 30_000)):
            p.set(value)
            g.realize([size], engine="vm")
        for value in (1, 3, 2):
            p.set(value)
            g.realize([10_000], engine="vm")
    finally:
        assert hl.set_memoize_limit(previous) == 100_000
    assert computed == [1, 2, 3, 4, 2]
    with pytest.raises(ValueError, match="cannot be -1"):
        hl.set_memoize_limit(-1)


def test_floats_are_keyed_by_their_bits(engine):
    p = hl.Param(hl.Float(32))
    g, computed = counted(p)
    for value in (0.0, -0.0, np.nan, np.nan):
        p.set(value)
        g.realize([1])
    assert list(map(str, computed)) == ["0.0", "-0.0", "nan"]


def test_garbage_from_a_consumers_tail_is_no_hit(engine):
    source, f, g, out = hl.funcs("source f g out")
    source[x] = x + 100
    f[x] = source[x]
    g[x] = f[x]
    out[x] = g[x]
    source.compute_root()
    g.compute_root().split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    f.compute_at(g, x).memoize()
    assert [values(out, n) for n in (5, 8)] == [[*range(100, 100 + n)] for n in (5, 8)]


def test_garbage_from_a_producer_skipped_further_out_is_no_hit(engine):
    source, f, g, out = hl.funcs("source f g out")
    source[x] = x + 100
    f[x] = source[x]
    g[x, y] = hl.select(x + y >= 5, f[x], 0)
    out[x, y] = g[x, y]
    source.compute_at(out, y)
    g.compute_at(out, y).split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    f.compute_at(g, x).memoize()
    assert values(out, 5, 2) == [[0, 0, 0, 0, 0], [0, 0, 0, 0, 104]]


def test_garbage_from_a_producer_skipped_for_a_whole_run_is_no_hit(engine):
    source, chosen, f, g, out = hl.funcs("source chosen f g out")
    source[x] = x + 100
    chosen[x] = hl.select(x >= 5, source[x], 0)
    f[x] = chosen[x]
    g[x] = f[x]
    out[x] = g[x]
    g.compute_root().split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    f.compute_at(g, x).memoize()
    chosen.compute_at(g, x)
    source.compute_at(chosen, x)
    assert [values(out, 5), values(out, 8)] == [[0] * 5, [0] * 5 + [105, 106, 107]]


def test_cells_that_an_extern_stage_was_not_asked_for_are_no_hit(engine):
    source, f, g, out = hl.funcs("source f g out")
    source[x] = x + 100
    f.define_extern(
        lambda region, row: row[region], [source], hl.Int(32), 1, reads=lambda _: [(range(10),)]
    )
    g[x] = f[x]
    out[x] = g[x]
    source.compute_root()
    g.compute_root().split(x, x, xi, 4, hl.TailStrategy.RoundUp)
    f.compute_at(g, x).memoize()
    assert [values(out, n) for n in (5, 8)] == [[*range(100, 100 + n)] for n in (5, 8)]


@pytest.mark.parametrize("is_memoized", [True, False], ids=["memoize", "require"])
def test_garbage_from_a_window_that_is_still_filling_has_no_effect(engine, is_memoized):
    source, f, window, out = hl.funcs("source f window out")
    source[x] = x + 100
    f[x] = source[x] if is_memoized else hl.require(source[x] == x + 100, source[x])
    window[x] = f[x]
    out[x] = window[x - 4] + window[x] + f[x - 4] + f[x]
    for func in (source, window):
        func.store_root().compute_at(out, x)
    f.compute_at(out, x)
    if is_memoized:
        f.memoize()
    assert values(out, 4) == [392, 396, 400, 404]


def test_garbage_from_a_widened_extent_is_no_hit(engine):
    source, f, out = hl.funcs("source f out")
    source[x] = x + 100
    f[x] = source[x]
    out[x] = f[x]
    source.compute_root()
    f.compute_root().align_extent(x, 8).memoize()
    assert [values(out, n) for n in (5, 8)] == [[*range(100, 100 + n)] for n in (5, 8)]


def test_the_key_reaches_through_wrappers_and_rfactor(engine):
    p, r = hl.Param(hl.Int(32), 1), hl.RDom([(0, 2), (0, 2)])
    source, f, out = hl.funcs("source f out")
    source[x] = x * p
    f[x] = 0
    f[x] += source[x + r.x + r.y]
    out[x] = f[x]
    f.compute_root().memoize().update().rfactor(r.y, y).compute_root()
    source.in_().compute_root()
    assert values(out, 2) == [4, 8]
    p.set(3)
    assert [values(out, 2), values(out, 2)] == [[12, 24]] * 2


def test_the_key_has_the_shapes_that_are_used(engine):
    f, out, image = hl.Func("f"), hl.Func("out"), hl.ImageParam(hl.Int(8), 1)
    f[()] = image.width()
    out[x] = f[()]
    f.compute_root().memoize()
    for width in (3, 4):
        image.set(hl.Buffer(hl.Int(8), [width]))
        assert values(out, 1) == [width]


def test_threads_and_lanes_share_the_cache(engine):
    f, g = hl.funcs("f g")
    f[x] = x * x
    g[x, y] = f[x + y % 3]
    f.compute_at(g.parallel(y).split(x, x, xi, 2).vectorize(xi), xi).memoize()
    assert values(g, 4, 30) == [[(i + j % 3) ** 2 for i in range(4)] for j in range(30)]


def test_a_handle_needs_a_tag():
    handle, f, g = hl.Param(hl.Handle(), "data"), hl.Func("f"), hl.Func("g")
    handle.set(ctypes.addressof(ctypes.c_int()))
    f.define_extern("reads_a_pointer", [handle], hl.Int(32), 1)
    g[x] = f[x]
    f.compute_root().memoize()
    with pytest.raises(hl.ScheduleError, match="Handle parameter data"):
        g.realize([1], engine="vm")


def test_the_earlier_contents_of_an_output_are_refused():
    first, f, second = hl.funcs("first f second")
    first[x] = hl.undef(hl.Int(32))
    f[x] = first[x]
    second[x] = f[x]
    f.compute_root().memoize()
    with pytest.raises(hl.ScheduleError, match="held before the run"):
        hl.Pipeline([first, second]).realize([1], engine="vm")


def test_shared_loops_are_refused():
    f, g, out = hl.funcs("f g out")
    f[x] = g[x] = x
    out[x] = f[x] + g[x]
    f.compute_root().memoize()
    g.compute_root().compute_with(f, x)
    with pytest.raises(hl.ScheduleError, match="another shares its loops"):
        out.realize([1], engine="vm")


def test_a_tagged_half_float_reaches_an_extern_stage(engine):
    p = hl.Param(hl.Float(16))
    g, computed = counted(hl.memoize_tag(p, hl.floor(p)))
    for value in (1.25, 1.5, 2.5):
        p.set(value)
        g.realize([1])
    assert computed == [1.25, 2.5]
