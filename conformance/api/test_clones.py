"""A clone has the definitions of its Func, and from then on a schedule of its own."""

import re

import pytest

from conformance.api.scheduling import BLURRED, blur, check_refused, outline, refusals, scheduled
from conformance.api.support import listed, realized


def test_a_clone_serves_only_its_consumer(hl, capfd):
    x = hl.Var("x")
    f, g, h = hl.funcs("f g h")
    f[x] = x * x
    g[x] = f[x] + 1
    h[x] = f[x + 1] * g[x]
    g.compute_root()
    f.clone_in(g).compute_root().parallel(x)
    assert listed(h.realize([3])) == [1, 8, 45]
    nest = r"produce (f\w*); parallel x; \1; consume \1; produce g; for x; g; consume g; produce h"
    assert re.match(nest, outline(capfd, h))


def test_a_clone_starts_from_the_schedule_so_far(hl, capfd):
    pipeline = scheduled(blur(hl), "f.compute_root().parallel(y).clone_in(g); f.reorder(y, x)")
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED
    assert re.match(r"produce f\w*; parallel y; for x; f", outline(capfd, pipeline.g))


def test_a_clone_of_a_scan_reads_itself(hl):
    x, r = hl.Var("x"), hl.RDom([(1, 4)])
    scan, g, h = hl.funcs("scan g h")
    scan[x] = x + 1, 1
    scan[r.x] = scan[r.x - 1][0] + scan[r.x][0], 2 * scan[r.x - 1][1]
    g[x] = scan[x][0]
    h[x] = 100 * g[x] + scan[x][1]
    clone = scan.clone_in([g]).compute_root()
    assert clone.num_update_definitions() == 1
    assert listed(h.realize([5])) == [101, 302, 604, 1008, 1516]


def test_a_clone_draws_the_same_random_numbers(hl):
    x = hl.Var("x")
    f, g, h = hl.funcs("f g h")
    f[x] = hl.random_int()
    g[x] = f[x]
    h[x] = g[x] ^ f[x]
    f.clone_in(g).compute_root()
    assert listed(h.realize([3])) == [0, 0, 0]


@pytest.mark.parametrize(
    "schedule",
    [
        "f.clone_in(g).store_root().compute_at(g, y); source.compute_root()",
        "f.compute_at(g, y).specialize(on).vectorize(x, 2); f.clone_in(g)",
        "source.in_(f.clone_in(g).compute_root()).compute_root()",
    ],
)
def test_values(hl, schedule):
    assert realized(hl, scheduled(blur(hl), schedule).g, [5, 4]) == BLURRED


def test_the_same_consumers_get_the_same_clone(hl):
    pipeline = blur(hl)
    source, f, g = pipeline.source, pipeline.f, pipeline.g
    assert f.clone_in(g).name() == f.clone_in(fs=[g]).name() == f"{f.name()}_clone_in_{g.name()}$0"
    assert source.clone_in([f, g]).name() == source.clone_in([g, f]).name()


@refusals(
    ("f.clone_in(f)", "wrapper of itself"),
    ("f.clone_in([])", "empty list"),
    ("source.clone_in([f, g]); source.clone_in(f)", "(?i)redefin"),
    ("clone = f.clone_in(g); clone[x, y] += 1", "cannot be given a new update"),
)
def test_what_is_refused_at_once(hl, line, words):
    check_refused(blur(hl), line, words)


@pytest.mark.scheduled
def test_the_consumer_must_read_it(hl):
    check_refused(blur(hl), "source.clone_in(g); g.realize([5, 4])", "does not call")


@pytest.mark.scheduled
def test_a_wrapper_may_serve_only_a_value_that_nothing_reads(hl):
    x, (source, pair, out) = hl.Var("x"), hl.funcs("source pair out")
    source[x] = x * 5
    pair[x] = (x, source[x])
    out[x] = pair[x][0]
    source.in_(pair)
    assert out.realize([3])[2] == 2
