"""A specialization has loops of its own, and runs when its condition is the first to hold."""

import pytest

from conformance.api.scheduling import (
    BLURRED,
    blur,
    check_refused,
    outline,
    refusals,
    scheduled,
    stores,
)
from conformance.api.support import buffer, listed, realized

LOOPS = {
    "g.specialize(on).reorder(y, x)": "produce g; for x; for y; g; for y; for x; g",
    "g.parallel(y).specialize(on); g.reorder(y, x)": (
        "produce g; parallel y; for x; g; for x; parallel y; g"
    ),
    "g.specialize(n > 1).parallel(y); g.specialize(n > 1).reorder(y, x)": (
        "produce g; for x; parallel y; g; for y; for x; g"
    ),
    "g.specialize(on).parallel(y).specialize(n > 1).reorder(y, x)": (
        "produce g; for x; parallel y; g; parallel y; for x; g; for y; for x; g"
    ),
    "g.specialize(on).parallel(y); g.specialize_fail('off')": "produce g; parallel y; for x; g",
    "f.compute_root().specialize(on).parallel(x)": (
        "produce f; for y; parallel x; f; for y; for x; f; consume f; produce g; for y; for x; g"
    ),
}


@pytest.mark.parametrize("schedule", LOOPS)
def test_loops_and_values(hl, capfd, schedule):
    pipeline = scheduled(blur(hl), schedule)
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED
    assert outline(capfd, pipeline.g) == LOOPS[schedule]


@pytest.mark.parametrize(
    "schedule",
    [
        "g.specialize(on).vectorize(x, 4); f.compute_at(g, y)",
        "g.specialize(on).reorder(y, x); f.store_root().compute_at(g, y)",
        "g.specialize(on).split(y, y, yi, n); g.split(y, y, yi, 3); f.compute_at(g, yi)",
        "f.compute_at(g, y).specialize(on).vectorize(x, 8); source.compute_at(f, y)",
        "f.store_root().compute_at(g, y).specialize(on).split(y, y, yi, 3)",
        "g.specialize(g.output_buffer().width() > 7).vectorize(x, 8); g.specialize(on).parallel(x)",
    ],
)
def test_values_on_both_sides(hl, schedule):
    pipeline = scheduled(blur(hl), schedule)
    for value in (True, False):
        pipeline.on.set(value)
        assert realized(hl, pipeline.g, [5, 4]) == BLURRED


@pytest.mark.scheduled
def test_the_first_condition_that_holds_chooses_the_loops(hl, capfd):
    x, y = hl.vars("x y")
    f, n = hl.Func("f"), hl.Param(hl.Int(32), "n")
    f[x, y] = x + y
    f.specialize(n > 5).reorder(y, x).specialize(n == 7).vectorize(y, 2)
    f.specialize(n > 0).vectorize(x, 2)
    f.trace_stores()
    for value, order in [
        (7, "f(<0,0>,<0,1>) f(<1,1>,<0,1>)"),
        (6, "f(0,0) f(0,1) f(1,0) f(1,1)"),
        (5, "f(<0,1>,<0,0>) f(<0,1>,<1,1>)"),
        (0, "f(0,0) f(1,0) f(0,1) f(1,1)"),
    ]:
        n.set(value)
        assert stores(capfd, lambda: f.realize([2, 2])) == order


@pytest.mark.scheduled
def test_only_the_chosen_loops_make_demands_of_an_input(hl):
    x, image = hl.Var("x"), hl.ImageParam(hl.Int(32), 1, "image")
    f, g = hl.funcs("f g")
    f[x] = 2 * image[x]
    g[x] = f[x] + 1
    f.compute_root().specialize(image.width() >= 8).vectorize(x, 8, hl.TailStrategy.RoundUp)
    image.set(buffer(hl, [1, 2, 3]))
    assert listed(g.realize([3])) == [3, 5, 7]


def test_a_branch_that_the_condition_rules_out_needs_no_input(hl):
    x, on, f = hl.Var("x"), hl.Param(hl.Bool(), "on", True), hl.Func("f")
    image = hl.ImageParam(hl.Int(32), 1, "image")
    f[x] = hl.select(on, image[x], image[x + 100])
    f.specialize(on)
    image.set(buffer(hl, [1, 2, 3]))
    assert listed(f.realize([3])) == [1, 2, 3]


@pytest.mark.scheduled
def test_specialize_fail_stops_only_the_runs_that_reach_it(hl):
    pipeline = scheduled(blur(hl), "g.specialize(on); g.specialize_fail('100% off')")
    pipeline.on.set(False)
    with pytest.raises(hl.HalideError, match=r"specialize_fail\(\) was chosen: 100% off"):
        pipeline.g.realize([5, 4])
    pipeline.on.set(True)
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED


def test_rfactor_of_one_specialization(hl):
    x, u = hl.vars("x u")
    n, f = hl.Param(hl.Int(32), "n"), hl.Func("f")
    r, ro, ri = hl.RDom([(0, n)]), hl.RVar("ro"), hl.RVar("ri")
    f[x] = x
    f[x] += r.x * r.x
    wide = f.update().specialize(n >= 8)
    wide.split(r.x, ro, ri, 4).rfactor(ri, u).compute_root().update().vectorize(u)
    assert f.update().dump_argument_list().count(" ") == 3
    for value, total in [(3, 5), (10, 285)]:
        n.set(value)
        assert listed(f.realize([2])) == [total, total + 1]


@refusals(
    ("g.specialize(n)", "must be of type bool"),
    ("g.specialize(x > 0)", "may not depend on"),
    ("g.specialize_fail('')", "must not be empty"),
    ("g.specialize_fail('a'); g.specialize_fail('b')", "Only one specialize_fail"),
    ("g.specialize(on); g.specialize_fail('a'); g.specialize(on); g.specialize(n > 0)", "after"),
    ("g.specialize(on).split(x, xo, xi, 2); g.unroll(xi)", "could not find dimension xi"),
    ("g.specialize(on); g.split(x, xo, xi, 2); g.specialize(on).unroll(xi)", "could not find"),
)
def test_what_is_refused_at_once(hl, line, words):
    check_refused(blur(hl), line, words)


@pytest.mark.scheduled
@refusals(
    ("f.specialize(on); g.realize([4, 4])", "inline, so it must not have any specializations"),
    (
        "g.specialize(on).split(x, xo, xi, 2); f.compute_at(g, xi); g.realize([4, 4])",
        "invalid location",
    ),
)
def test_what_is_refused_by_realize(hl, line, words):
    check_refused(blur(hl), line, words)
