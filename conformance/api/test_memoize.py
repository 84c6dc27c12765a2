"""What memoize computes again, as its traced stores show."""

import numpy as np
import pytest

from conformance.api.support import buffer, listed, over

pytestmark = pytest.mark.scheduled


@pytest.fixture
def run(capsys):
    """The result, and the number of traced stores."""

    def counted(func, *sizes):
        capsys.readouterr()
        result = listed(func.realize(list(sizes)))
        return result, capsys.readouterr().out.count("Store ")

    return counted


def cached(hl, value, *key):
    """A Func that copies a memoized one, which is `value(x)`."""
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = value(x)
    g[x] = f[x]
    f.compute_root().memoize(*key).trace_stores()
    return g


def test_the_key_has_the_params_and_the_region(hl, run):
    p = hl.Param(hl.Int(32), "p", 1)
    g = cached(hl, lambda x: x + p, hl.EvictionKey(hl.Expr(7)))
    assert [run(g, 2), run(g, 2), run(g, 3)] == [([1, 2], 2), ([1, 2], 0), ([1, 2, 3], 3)]
    p.set(5)
    assert run(g, 2) == ([5, 6], 2)
    p.set(1)
    assert run(g, 2) == ([1, 2], 0)


def test_the_key_has_the_bounds_of_a_reduction(hl, run):
    n = hl.Param(hl.Int(32), "n", 3)
    g = cached(hl, lambda x: hl.sum(hl.RDom([(0, n)]).x + x))
    assert run(g, 1) == ([3], 1)
    n.set(4)
    assert [run(g, 1), run(g, 1)] == [([6], 1), ([6], 0)]


def test_a_tag_is_the_key_in_place_of_what_it_wraps(hl, run):
    p = hl.Param(hl.Float(32), "p", 2.25)
    g = cached(hl, lambda x: x + hl.memoize_tag(hl.i32(p)))
    assert run(g, 1) == ([2], 1)
    p.set(2.75)
    assert run(g, 1) == ([2], 0)
    p.set(3.0)
    assert run(g, 1) == ([3], 1)


def test_a_tagged_input_is_read_again_when_its_tag_changes(hl, run):
    image, version = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32), "version", 0)
    g = cached(hl, lambda x: hl.memoize_tag(image[x], version))
    image.set(buffer(hl, [1, 2]))
    assert run(g, 2) == ([1, 2], 2)
    image.set(buffer(hl, [3, 4]))
    assert run(g, 2) == ([1, 2], 0)
    version.set(1)
    assert run(g, 2) == ([3, 4], 2)


@pytest.mark.ours_only("Halide refuses an input that has no tag")
def test_an_untagged_input_is_keyed_by_its_contents(hl, run):
    image, array = hl.ImageParam(hl.Int(32), 1), np.array([1, 2], np.int32)
    image.set(over(hl, array))
    g = cached(hl, lambda x: image[x])
    assert [run(g, 2), run(g, 2)] == [([1, 2], 2), ([1, 2], 0)]
    array[1] = 9
    assert run(g, 2) == ([1, 9], 2)
    image.set(over(hl, array, [-1]))
    assert run(g, 1) == ([9], 1)


@pytest.mark.ours_only("Halide computes a traced producer all the same")
def test_a_hit_skips_the_producers_too(hl, run):
    x, p, producer = hl.Var("x"), hl.Param(hl.Int(32), "p", 1), hl.Func("producer")
    producer[x] = x + p
    producer.compute_root().trace_stores()
    g = cached(hl, lambda x: producer[x] + producer[x + 1])
    assert [run(g, 2), run(g, 2)] == [([3, 5], 5), ([3, 5], 0)]
    p.set(2)
    assert run(g, 2) == ([5, 7], 5)


def test_a_hit_keeps_a_producer_that_another_func_reads(hl, run):
    x, shared, out = hl.Var("x"), hl.Func("shared"), hl.Func("out")
    shared[x] = x + 1
    shared.compute_root().trace_stores()
    out[x] = cached(hl, lambda x: shared[x] * 10)[x] + shared[x]
    assert [run(out, 2), run(out, 2)] == [([11, 22], 4), ([11, 22], 2)]


def test_a_tuple_inside_a_loop_is_computed_once(hl, run):
    x, y, f, g = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.Func("g")
    f[x] = (x, hl.u8(x + 5))
    g[x, y] = f[x][0] + f[x][1] * y
    f.compute_at(g, y).memoize().trace_stores()
    assert run(g, 2, 3) == ([[0, 1], [5, 7], [10, 13]], 4)


@pytest.mark.parametrize(
    ("schedule", "phrase"),
    [
        (lambda f, g, x: f.memoize(), "scheduled inline"),
        (lambda f, g, x: g.compute_root().memoize(), "memoized output Func"),
        (lambda f, g, x: f.store_root().compute_at(g, x).memoize(), "different loop levels"),
    ],
)
def test_what_cannot_be_memoized(hl, schedule, phrase):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = x
    g[x] = f[x] + f[x + 1]
    schedule(f, g, x)
    with pytest.raises(hl.HalideError, match=phrase):
        g.realize([4])
