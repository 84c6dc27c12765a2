"""The directives that decide where memory comes from and when it is filled."""

import pytest

from conformance.api.scheduling import BLURRED, blur, check_refused, refusals, scheduled
from conformance.api.support import buffer, listed, realized


@pytest.mark.parametrize(
    "schedule",
    [
        "f.compute_at(g, y).hoist_storage_root()",
        "f.compute_at(g, x).store_at(g, y).hoist_storage(hl.LoopLevel.root())",
        "g.split(y, yo, yi, 3).parallel(yo); f.compute_at(g, x).hoist_storage(g, yo)",
        "g.split(x, xo, xi, n); f.compute_at(g, xo).hoist_storage(g, y).vectorize(x, 4)",
        "f.compute_at(g, y).hoist_storage_root().ring_buffer(2)",
        "f.compute_at(g, x).hoist_storage_root().ring_buffer(3).async_()",
        "f.compute_root().async_(); source.compute_root().async_()",
        "f.compute_at(g, y).async_(); source.compute_at(f, y).async_()",
        "f.store_root().compute_at(g, y).fold_storage(y, 4).async_()",
        "g.parallel(y); f.store_at(g, y).compute_at(g, x).async_()",
        "f.async_().ring_buffer(2).store_in(hl.MemoryType.Heap).bound_storage(x, 1)",
        "g.async_().hoist_storage_root().store_in(hl.MemoryType.Stack).bound_storage(x, 1)",
        "f.compute_root().store_in(hl.MemoryType.Stack)",
        "f.compute_at(g, x).store_in(hl.MemoryType.Heap)",
        "f.compute_at(g, x).store_in(hl.MemoryType.Register)",
        "f.compute_root().bound_storage(x, 5).bound_storage(y, 8)",
        "f.compute_at(g, y).bound_storage(y, 2).reorder_storage(y, x)",
        "f.compute_root(); g.prefetch(f, y, y)",
        "f.compute_root(); g.prefetch(f, x, y, n, hl.PrefetchBoundStrategy.Clamp).vectorize(x, 2)",
        "f.compute_root(); g.prefetch(f, x, x, 1000, hl.PrefetchBoundStrategy.NonFaulting)",
        "f.compute_root(); g.prefetch(func=f, at=yi, **{'from': yo}).split(y, yo, yi, 2)",
        "f.compute_root().memoize(hl.EvictionKey(n))",
    ],
)
def test_values(hl, schedule):
    assert realized(hl, scheduled(blur(hl), schedule).g, [5, 4]) == BLURRED


@pytest.mark.peer_fails("it does not find a Param that only one of these directives mentions")
@pytest.mark.parametrize(
    "schedule",
    [
        "f.compute_at(g, x).hoist_storage_root().ring_buffer(n).async_()",
        "f.compute_root().bound_storage(y, 4 * n)",
    ],
)
def test_a_size_that_is_a_param(hl, schedule):
    assert realized(hl, scheduled(blur(hl), schedule).g, [5, 4]) == BLURRED


def test_hoisted_storage_holds_the_largest_iteration(hl):
    x, y = hl.vars("x y")
    f, g = hl.funcs("f g")
    f[x] = x * x
    g[x, y] = f[x] + f[x + 50 * y]
    f.compute_at(g, y).hoist_storage_root()
    assert listed(g.realize([2, 3])) == [[0, 2], [2500, 2602], [10000, 10202]]


@pytest.mark.parametrize("strategy", ["Clamp", "GuardWithIf", "NonFaulting"])
def test_a_prefetch_needs_no_more_of_an_input(hl, strategy):
    x, y = hl.vars("x y")
    f, image = hl.Func("f"), hl.ImageParam(hl.Int(32), 2, "image")
    f[x, y] = 0
    f[x, y] += 2 * image[x, y]
    f.update().prefetch(image, y, y, 2, getattr(hl.PrefetchBoundStrategy, strategy))
    image.set(buffer(hl, [[1, 2], [3, 4]]))
    assert listed(f.realize([2, 2])) == [[2, 4], [6, 8]]


@refusals(
    ("f.bound_storage(t, 4)", "could not find var t to bound the storage"),
    ("f.memoize(hl.EvictionKey(1.5))", "floating-point"),
)
def test_what_is_refused_at_once(hl, line, words):
    check_refused(blur(hl), line, words)


@pytest.mark.scheduled
@refusals(
    ("f.hoist_storage_root()", "inlined"),
    ("f.compute_at(g, y).hoist_storage(g, x)", "invalid location"),
    ("f.compute_at(g, y).store_root().hoist_storage(g, y)", "invalid location"),
    ("f.compute_at(g, y).hoist_storage(source, y)", "invalid location"),
    ("g.parallel(y); f.compute_at(g, y).hoist_storage_root()", "race condition"),
    ("f.compute_at(g, y).ring_buffer(2)", "matching store_at and hoist_storage levels"),
    ("f.compute_root().bound_storage(x, 4)", r"bound \(4\) of dimension x .* region \(5\)"),
    ("f.compute_root(); g.prefetch(f, y, x)", "could not be found in an active loop"),
    ("f.memoize()", "scheduled inline"),
    ("g.memoize()", "memoized output"),
)
def test_what_is_refused_by_realize(hl, line, words):
    check_refused(blur(hl), f"{line}; g.realize([5, 4])", words)
