"""Each directive keeps the values, and makes the loops or needs the region that it should."""

import re

import pytest

from conformance.api.scheduling import BLURRED, blur, outline
from conformance.api.support import buffer, listed, realized

# Loops in parentheses have one iteration, and need not be shown.
SCHEDULES = {
    "pass": "produce g; for y; for x; g",
    "g.reorder(y, x)": "produce g; for x; for y; g",
    "g.split(x, xo, xi, 2).reorder(xo, y, xi)": "produce g; for x.xi; for y; for x.xo; g",
    "g.fuse(x, y, t).parallel(t)": "produce g; parallel x.t; g",
    "g.rename(x, t).parallel(y)": "produce g; parallel y; for x.t; g",
    "g.tile(x, y, xo, yo, xi, yi, 4, 3).vectorize(xi).unroll(yi)": (
        "produce g; for y.yo; for x.xo; unrolled y.yi; vectorized x.xi; g"
    ),
    "g.bound(x, 0, 5).unroll(x)": "produce g; for y; unrolled x; g",
    "f.compute_root()": "produce f; for y; for x; f; consume f; produce g; for y; for x; g",
    "f.compute_at(g, y)": "produce g; for y; produce f; for y; for x; f; consume f; for x; g",
    "f.compute_at(g, x)": "produce g; for y; for x; produce f; for y; (for x; )f; consume f; g",
    "f.store_root().compute_at(g, y)": (
        "store f; produce g; for y; produce f; (for y; )for x; f; consume f; for x; g"
    ),
    "f.store_root().compute_at(g, y).fold_storage(y, 3)": (
        "store f; produce g; for y; produce f; (for y; )for x; f; consume f; for x; g"
    ),
    "g.split(y, yo, yi, 2).parallel(yo); f.store_at(g, yo).compute_at(g, yi)": (
        "produce g; parallel y.yo; store f; for y.yi; produce f; (for y; )for x; f; consume f; "
        "for x; g"
    ),
    "f.compute_at(g, y); source.store_at(g, y).compute_at(f, x)": (
        "produce g; for y; store source; produce f; for y; for x; produce source; "
        "(for y; )(for x; )source; consume source; f; consume f; for x; g"
    ),
    "f.compute_root().reorder_storage(y, x).align_storage(y, 8)": (
        "produce f; for y; for x; f; consume f; produce g; for y; for x; g"
    ),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_loops_and_values(hl, capfd, schedule):
    pipeline = blur(hl)
    exec(schedule, vars(pipeline))
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED
    assert re.fullmatch(SCHEDULES[schedule].replace(")", ")?"), outline(capfd, pipeline.g))


@pytest.mark.parametrize(
    "schedule",
    [
        "g.vectorize(x, 4).unroll(y, 3)",
        "g.parallel(y).serial(y).never_partition([x]).never_partition_all()",
        "g.vectorize(y, 3).parallel(x, 2)",
        "g.tile(x, y, xi, yi, 2, 2).vectorize(xi).vectorize(yi)",
        "g.tile(x, y, xi, yi, 4, 2).fuse(x, y, t).parallel(t); f.compute_at(g, t).vectorize(x, 4)",
        "g.split(x, xo, xi, 4).vectorize(xi); f.compute_at(g, xi)",
        "g.reorder(y, x); f.store_root().compute_at(g, y); source.store_root().compute_at(g, x)",
        "f.in_(g).compute_at(g, y); f.compute_root()",
        "source.in_().compute_root().vectorize(x, 4)",
    ],
)
def test_values(hl, schedule):
    pipeline = blur(hl)
    exec(schedule, vars(pipeline))
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED


@pytest.mark.parametrize(
    "policy",
    [
        *(f"partition(x, hl.Partition.{name})" for name in ("Never", "Auto", "Always")),
        "always_partition([x])",
        "always_partition_all().never_partition([xi])",
    ],
)
def test_partition(hl, policy):
    edged = hl.BoundaryConditions.repeat_edge(buffer(hl, [1, 2, 4, 8, 16, 32, 64]))
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = edged[x - 1] + edged[x + 1]
    xi = hl.Var("xi")
    exec(f"f.split(x, x, xi, 2).vectorize(xi).{policy}", {"hl": hl, "f": f, "x": x, "xi": xi})
    assert listed(f.realize([9])) == [3, 5, 10, 20, 40, 80, 96, 128, 128]


@pytest.mark.scheduled
@pytest.mark.parametrize(
    ("schedule", "first", "last"),
    [
        ("f.bound(x, 1, 10)", 1, 10),
        ("f.bound_extent(x, 6)", 5, 10),
        ("f.align_bounds(x, 4)", 4, 11),
        ("f.align_bounds(x, 4, 3)", 3, 10),
        ("f.align_extent(x, 3)", 5, 10),
        ("f.align_storage(x, 16)", 5, 8),
    ],
)
def test_the_region_computed_for_5_to_8(hl, schedule, first, last):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = image[x]
    g[x] = f.compute_root()[x + 5]
    exec(schedule, {"f": f, "x": x})
    image.set(buffer(hl, range(first, last + 1), mins=[first]))
    assert listed(g.realize([4])) == [5, 6, 7, 8]
    for too_little in (range(first, last), range(first + 1, last + 1)):
        image.set(buffer(hl, too_little, mins=[too_little[0]]))
        with pytest.raises(hl.HalideError, match="image"):
            g.realize([4])


def test_a_wrapper_serves_only_its_consumer(hl, capfd):
    x, (f, g, h) = hl.Var("x"), hl.funcs("f g h")
    f[x] = x * x
    g[x] = f[x + 1]
    h[x] = g[x] - f[x]
    f.in_(g.compute_root()).compute_at(g, x)
    assert listed(h.realize([3])) == [1, 3, 5]
    loops = outline(capfd, h)
    assert re.search(r"produce g; for x; produce f\w*; .*; consume g; produce h; for x; h$", loops)


@pytest.mark.parametrize(
    "schedule",
    [
        "stage.reorder(x, r.y, r.x).vectorize(x, 2, hl.TailStrategy.GuardWithIf)",
        "stage.fuse(r.x, r.y, ro).parallel(x)",
        "stage.unroll(r.x).unroll(r.y, 2)",
        "stage.rfactor(r.y, u).compute_root().update().parallel(u)",
        "stage.split(r.x, ro, ri, 2).rfactor(ri, u).compute_at(f, x).update().vectorize(u)",
        "stage.rfactor([(r.x, u), (r.y, v)])",
    ],
)
def test_a_sum(hl, schedule):
    data = buffer(hl, [[1, 2, 3, 4, 5], [10, 20, 30, 40, 50], [100, 200, 300, 400, 500]])
    (x, u, v), r, f = hl.vars("x u v"), hl.RDom(data), hl.Func("f")
    f[x] = 7
    f[x] += data[r.x, r.y] * x
    names = {"stage": f.update(), "ro": hl.RVar("ro"), "ri": hl.RVar("ri")}
    exec(schedule, names | {"hl": hl, "f": f, "r": r, "x": x, "u": u, "v": v})
    assert listed(f.realize([3])) == [7, 1672, 3337]


def test_rfactor_of_a_histogram(hl):
    data = buffer(hl, [[0, 1, 1], [3, 1, 0]])
    x, r, counts = hl.Var("x"), hl.RDom(data), hl.Func("counts")
    counts[x] = 0
    counts[hl.clamp(data[r.x, r.y], 0, 3)] += 1
    row = hl.Var("row")
    counts.update().rfactor(r.y, row).compute_root().update().parallel(row)
    assert listed(counts.realize([4])) == [2, 3, 0, 1]


def factored_argmin(hl, choose_place):
    data = buffer(hl, [[5, 4, 9], [8, 2, 2], [3, 6, 2]])
    r, best = hl.RDom(data), hl.Func("best")
    best[()] = (hl.Int(32).max(), -1)
    value, least, place = data[r.x, r.y], best[()][0], best[()][1]
    best[()] = (hl.min(least, value), choose_place(least, value, place, r.x + 10 * r.y))
    best.update().rfactor(r.y, hl.Var("row")).compute_root()
    return listed(best.realize())


def test_rfactor_of_an_argmin_whose_last_tie_wins(hl):
    assert factored_argmin(hl, lambda least, v, old, new: hl.select(least < v, old, new)) == (2, 22)


@pytest.mark.peer_fails("it cannot prove this form associative")
def test_rfactor_of_an_argmin_whose_first_tie_wins(hl):
    assert factored_argmin(hl, lambda least, v, old, new: hl.select(v < least, new, old)) == (2, 11)


def test_an_rvar_that_stores_to_distinct_cells_may_be_parallel_and_vectorized(hl):
    x, r, f = hl.Var("x"), hl.RDom([(1, 3), (0, 2)]), hl.Func("f")
    f[x, hl.Var("y")] = x
    f[r.x, r.y] *= 10 + r.y
    f.update().vectorize(r.x, 2).parallel(r.y)
    assert listed(f.realize([5, 2])) == [[0, 10, 20, 30, 4], [0, 11, 22, 33, 4]]
