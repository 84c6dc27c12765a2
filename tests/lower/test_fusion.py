"""Stages that share loops."""

import pytest

import pyhalide as hl
from tests.lower.helpers import slots_of, stores

x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")


def two_readers():
    source, f, g = hl.Func("source"), hl.Func("f"), hl.Func("g")
    source[x, y] = x * 3 + y * y
    f[x, y] = source[x, y] + source[x, y + 1]
    g[x, y] = source[x, y] * 2
    return source, f.compute_root(), g.compute_root()


@pytest.mark.parametrize("alignment", ["NoAlign", "AlignStart", "AlignEnd"])
def test_each_stage_visits_only_its_own_points(alignment):
    (source, f, g), out = two_readers(), hl.Func("out")
    out[x, y] = f[x, y] + g[x + 1, 2 * y - 3]
    g.compute_with(f, x, getattr(hl.LoopAlignStrategy, alignment))
    source.compute_at(f, y)
    counts = stores(out, [3, 4])
    assert (counts[f.name()], counts[g.name()]) == (12, 21)


def test_one_window_slides_for_both():
    (source, f, g), out = two_readers(), hl.Func("out")
    out[x, y] = f[x, y] + g[x, y]
    g.compute_with(f, y)
    source.store_root().compute_at(f, y)
    assert stores(out, [3, 8])[source.name()] == 3 * 9
    assert slots_of(out, source) == [None, 2]


def test_a_stage_whose_reads_simplify_away_still_names_the_loop():
    (source, f, g), out = two_readers(), hl.Func("out")
    out[x, y] = hl.select(x > x + 1, f[x, y], g[x, y])
    g.compute_with(f, y)
    source.compute_at(f, y)
    counts = stores(out, [3, 4])
    assert (counts[f.name()], counts[source.name()]) == (0, 12)


def test_two_stages_of_a_func_do_not_share_a_loop_that_revisits_points():
    (_, f, g), out = two_readers(), hl.Func("out")
    g[x, y] += 1
    out[x, y] = f[x, y] + g[x, y]
    for stage in (f, g, g.update()):
        stage.split(y, y, yi, 4)
    g.compute_with(f, y)
    g.update().compute_with(f, y)
    with pytest.raises(hl.HalideError, match=r"s1 could run on a point before .*s0 has finished"):
        out.realize([3, 6])


def test_a_chain_through_a_shared_loop_warms_up_and_so_fits_its_folds():
    (source, f, g), out = two_readers(), hl.Func("out")
    out[x, y] = f[x, y - 1] + f[x, y] + g[x, y - 1] + g[x, y]
    g.compute_with(f, x)
    for func in (source, f, g):
        func.store_root().compute_at(out, y).fold_storage(y, 2)
    counts = stores(out, [3, 8])
    assert [counts[func.name()] for func in (source, f, g)] == [30, 27, 27]
