"""Stages that share their outer loops."""

from types import SimpleNamespace

import pytest

from conformance.api.scheduling import check_refused, outline, refusals, scheduled, stores
from conformance.api.support import realized

SUMS = [[46, 50, 56, 64], [75, 81, 89, 99], [104, 112, 122, 134]]


def siblings(hl):
    """`out` reads f, g and `total` over different regions. They do not read one another."""
    x, y, xi, yi, t = hl.vars("x y xi yi t")
    on, r = hl.Param(hl.Bool(), "on", True), hl.RDom([(0, 3)], "r")
    source, f, g, total, out = hl.funcs("source f g total out")
    source[x, y] = x + 10 * y
    f[x, y] = x * x + y
    g[x, y] = source[x, y] + 2 * x * y
    total[x, y] = 2 * y
    total[x, y] += r.x + 6 * y
    out[x, y] = f[x, y] + g[x - 1, y + 2] + total[x, y + 1] - 2 * x + 8
    for func in (f, g, total):
        func.compute_root()
    total.update().unscheduled()
    return SimpleNamespace(**locals(), Align=hl.LoopAlignStrategy, Tail=hl.TailStrategy)


LOOPS = {
    "g.compute_with(f, y)": "produce f; produce g; for fused.y; for x; f; for x; g",
    "f.compute_with(g, x)": "produce g; produce f; for fused.y; for fused.x; g; f",
    "g.compute_with(hl.LoopLevel(f, y, 0))": "for fused.y; for x; f; for x; g",
    "g.parallel(y).compute_with(f.parallel(y), y)": "parallel fused.y; for x; f; for x; g",
    "total.update().compute_with(f, y)": "total; for fused.y; for x; f; for x; for r; total",
    "f.compute_with(total.update(), y)": "total; for fused.y; for x; for r; total; for x; f",
    "g.compute_with(f, y); source.compute_at(g, x)": (
        "for fused.y; for x; f; for x; produce source; source; consume source; g"
    ),
}


@pytest.mark.parametrize("schedule", LOOPS)
def test_loops_and_values(hl, capfd, schedule):
    pipeline = scheduled(siblings(hl), schedule)
    assert realized(hl, pipeline.out, [4, 3]) == SUMS
    assert LOOPS[schedule] in outline(capfd, pipeline.out)


@pytest.mark.parametrize(
    "schedule",
    [
        "g.compute_with(f, x, Align.AlignStart)",
        "g.compute_with(f, x, [(x, Align.AlignEnd), (y, Align.NoAlign)])",
        "g.compute_with(f, hl.Var.outermost())",
        "g.vectorize(x, 2).compute_with(f.vectorize(x, 4), y)",
        "g.split(y, y, yi, 2).compute_with(f.split(y, y, yi, 3), y)",
        "g.tile(x, y, xi, yi, 2, 2).compute_with(f.tile(x, y, xi, yi, 2, 2), xi)",
        "g.fuse(x, y, t).compute_with(f.fuse(x, y, t), t)",
        "f.compute_at(out, y); g.compute_at(out, y).compute_with(f, x)",
        "f.compute_at(out, y); g.store_root().compute_at(out, y).compute_with(f, x)",
        "g.compute_with(f, y); source.compute_at(f, y)",
        "g.compute_with(f, y); source.store_root().compute_at(g, y)",
        "total.compute_with(f, y); total.update().compute_with(f, y)",
        "g.compute_with(f, y); f.specialize(on).vectorize(x, 2)",
    ],
)
def test_values(hl, schedule):
    assert realized(hl, scheduled(siblings(hl), schedule).out, [4, 3]) == SUMS


@pytest.mark.peer_fails("it computes too little of the last Func in the chain")
def test_a_chain_that_shares_more_loops_further_down(hl, capfd):
    pipeline = scheduled(siblings(hl), "g.compute_with(f, y); total.compute_with(g, x)")
    assert realized(hl, pipeline.out, [4, 3]) == SUMS
    assert "for fused.y; for x; f; for fused.x; g; total" in outline(capfd, pipeline.out)


@pytest.mark.scheduled
@pytest.mark.parametrize(
    ("strategy", "order"),
    [
        ("NoAlign", "f(0) f(1) f(2) g(2) g(3)"),
        ("Auto", "f(0) f(1) f(2) g(2) g(3)"),
        ("AlignStart", "f(0) g(2) f(1) g(3) f(2)"),
        ("AlignEnd", "f(0) f(1) g(2) f(2) g(3)"),
        ("AlignEnd AlignStart", "f(0) f(1) g(2) f(2) g(3)"),  # the first for a loop counts
    ],
)
def test_which_iterations_coincide(hl, capfd, strategy, order):
    x = hl.Var("x")
    f, g, out = hl.funcs("f g out")
    f[x], g[x] = x, 10 * x
    out[x] = f[x] + f[x + 1] + g[x + 2]
    f.compute_root().trace_stores()
    pairs = [(x, getattr(hl.LoopAlignStrategy, name)) for name in strategy.split()]
    g.compute_root().trace_stores().compute_with(f, x, pairs if pairs[1:] else pairs[0][1])
    assert stores(capfd, lambda: out.realize([2])) == order


@pytest.mark.scheduled
@pytest.mark.ours_only("Halide accepts it, though a shifted tail would reset updated points")
def test_two_stages_of_a_func_must_cover_the_same_points_in_a_shared_loop(hl):
    split = "split(y, y, yi, 2).compute_with(f, y)"
    line = f"f.split(y, y, yi, 2); total.{split}; total.update().{split}; out.realize([4, 3])"
    check_refused(siblings(hl), line, "could run on a point before")


def test_a_second_call_replaces_the_first_and_warns(hl, capfd):
    pipeline = scheduled(siblings(hl), "g.compute_with(f, y); g.compute_with(f, x)")
    assert "already has a compute_with" in capfd.readouterr().out
    assert "for fused.y; for fused.x; f; g" in outline(capfd, pipeline.out)


@refusals(
    ("f.compute_with(f, y)", "Cannot schedule f.* to be computed with f"),
    ("total.update().compute_with(total, y)", "Cannot schedule total"),
    ("g.specialize(on); g.compute_with(f, y)", "must not have any specializations"),
    ("g.compute_with(hl.LoopLevel())", "LoopLevel"),
    ("level = hl.LoopLevel(f, y, 0); g.compute_with(level); level.set(level)", "locked LoopLevel"),
)
def test_what_is_refused_at_once(hl, line, words):
    check_refused(siblings(hl), line, words)


@pytest.mark.scheduled
@refusals(
    ("g.compute_with(f, t)", "cannot find t"),
    ("g.compute_with(f, y); f.compute_with(g, y)", "cyclic dependencies"),
    ("source.compute_root().compute_with(g, y)", "there is dependency between"),
    ("g.compute_with(source.compute_root(), y)", "there is dependency between"),
    ("g.parallel(y).compute_with(f, y)", "do not match"),
    ("g.reorder(y, x).compute_with(f, y)", "do not match"),
    ("g.compute_at(out, y).compute_with(f, y)", "compute levels .* do not match"),
    ("g.compute_inline().compute_with(f, y)", "is scheduled inline"),
    ("g.compute_with(f.compute_inline(), y)", "is scheduled inline"),
    ("other = hl.lambda_func(x, y, x); g.compute_with(other, y)", "not used anywhere"),
)
def test_what_is_refused_by_realize(hl, line, words):
    check_refused(siblings(hl), f"{line}; out.realize([4, 3])", words)
