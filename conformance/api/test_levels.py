"""Naming loops and Funcs indirectly: LoopLevel, Var.outermost, get_func and get_schedule."""

import pytest

from conformance.api.scheduling import BLURRED, blur, check_refused, outline, scheduled
from conformance.api.support import buffer, listed, realized

LOOPS = {
    "hl.LoopLevel.inlined()": "produce g; for y; for x; g",
    "hl.LoopLevel.root()": "produce f; for y; for x; f; consume f; produce g; for y; for x; g",
    "hl.LoopLevel(g, hl.Var.outermost())": (
        "produce g; produce f; for y; for x; f; consume f; for y; for x; g"
    ),
}


@pytest.mark.parametrize("level", LOOPS)
def test_a_level_that_is_set_after_it_is_used(hl, capfd, level):
    pipeline = scheduled(blur(hl), f"late = hl.LoopLevel(); f.compute_at(late); late.set({level})")
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED
    assert outline(capfd, pipeline.g) == LOOPS[level]


def test_a_level_that_is_never_set(hl):
    line = "f.compute_at(hl.LoopLevel()); g.realize([5, 4])"
    check_refused(blur(hl), line, "no undefined LoopLevels")


@pytest.mark.peer_fails("compute_at refuses every level that has a stage index")
def test_a_level_in_one_stage(hl, capfd):
    x = hl.Var("x")
    f, g = hl.funcs("f g")
    f[x] = x * x
    g[x] = 1
    g[x] += f[x]
    level = hl.LoopLevel(g, x, 1)
    f.compute_at(level)
    assert listed(g.realize([3])) == [1, 2, 5]
    assert outline(capfd, g) == "produce g; for x; g; for x; produce f; f; consume f; g"
    f.compute_at(hl.LoopLevel(g, x, stage_index=0))
    with pytest.raises(hl.HalideError, match="invalid location"):
        g.print_loop_nest()


def test_the_stage_index_of_a_level_that_compute_with_has_locked(hl):
    pipeline = scheduled(blur(hl), "level = hl.LoopLevel(f, y, 0); source.compute_with(level)")
    assert pipeline.level.stage_index() == 0


def test_get_func_counts_producers_first_and_by_name(hl, capfd):
    x, image = hl.Var("x"), hl.ImageParam(hl.Int(32), 1, "image")
    a, b, z, first, second = hl.funcs("a b z first second")
    z[x], a[x] = x, 2 * x
    b[x] = z[x] + 1
    first[x] = image[x] + b[x] + a[x]
    second[x] = z[x]
    a.in_(first)
    pipeline = hl.Pipeline([first, second])
    names = [pipeline.get_func(index).name().split("$")[0] for index in range(6)]
    assert names == ["a", "z", "b", "image_im", "first", "second"]
    with pytest.raises(hl.HalideError, match="there are only 6 functions"):
        pipeline.get_func(6)
    pipeline.get_func(3).compute_root()
    image.set(buffer(hl, [10, 20]))
    assert listed(first.realize([2])) == [11, 24]
    assert outline(capfd, first).startswith("produce image_im")


@pytest.mark.ours_only("Halide's Python module has no get_schedule")
def test_a_schedule_from_nothing_but_the_pipeline(hl):
    def build():
        x, r, f = hl.Var(), hl.RDom([(0, 4)]), hl.Func()
        f[x] = x
        f[x] += hl.sum(r.x * x)
        return hl.Pipeline(f)

    pipeline = build()
    total, f = pipeline.get_func(0), pipeline.get_func(1)
    before, lane = total.update(0).get_schedule(), hl.Var("lane")
    assert [dim.is_rvar() for dim in before.dims()] == [True, False, False]
    r, x = hl.RVar(before.dims()[0].var), hl.Var(f.get_schedule().dims()[0].var)
    total.compute_root().update(0).split(x, x, lane, 2).reorder(lane, r).vectorize(lane).unroll(r)
    f.gpu_blocks(x, hl.DeviceAPI.CUDA)
    assert [(dim.var, dim.for_type) for dim in total.update(0).get_schedule().dims()] == [
        ("lane", "vectorized"),
        (r.name(), "unrolled"),
        (x.name(), "serial"),
        (hl.Var.outermost().name(), "serial"),
    ]
    assert f.get_schedule().dims()[0].device_api is hl.DeviceAPI.CUDA
    (given,) = total.update(0).get_schedule().rvars()
    assert (given.var, str(given.min), str(given.extent)) == (
        r.name(),
        str(hl.Expr(0)),
        str(hl.Expr(4)),
    )
    assert listed(pipeline.realize([4])) == [0, 7, 14, 21]
