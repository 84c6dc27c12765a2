"""Productions that no select lets through do not run, and their inputs are not asked for."""

import numpy as np
import pytest

import pyhalide as hl
from tests.lower.helpers import stores

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")


def two_sources():
    a, b = hl.Func("a"), hl.Func("b")
    a[x, y], b[x, y] = x + y, x - y
    return a, b


@pytest.mark.parametrize("is_on", [False, True])
def test_a_param_picks_which_func_runs(is_on):
    (a, b), out, toggle = two_sources(), hl.Func("out"), hl.Param(hl.Bool(), "toggle", is_on)
    out[x, y] = hl.select(toggle, a[x, y], b[x, y])
    a.compute_root()
    b.store_root().compute_at(out, y)
    counts = stores(out, [4, 3])
    assert (counts[a.name()], counts[b.name()]) == ((12, 0) if is_on else (0, 12))


def test_a_loop_counter_picks_which_func_runs():
    (a, b), out = two_sources(), hl.Func("out")
    out[x, y, c] = hl.select(c == 0, a[x, y], b[x, y])
    a.compute_at(out, c)
    b.compute_at(out, c)
    counts = stores(out, [4, 3, 3])
    assert (counts[a.name()], counts[b.name()]) == (12, 24)


def test_a_sliding_window_skips_no_iteration():
    (a, _), out = two_sources(), hl.Func("out")
    out[x, y] = hl.select(y > 2, a[x, y - 1] + a[x, y], 0)
    a.store_root().compute_at(out, y)
    assert stores(out, [4, 6])[a.name()] == 4 * 7


def test_what_feeds_only_a_skipped_func_is_skipped_too():
    (a, _), middle, out = two_sources(), hl.Func("middle"), hl.Func("out")
    middle[x, y] = a[x, y] * 2
    out[x, y] = hl.select(y >= 10, middle[x, y], 1)
    a.compute_root()
    middle.compute_at(out, y)
    assert stores(out, [2, 10])[a.name()] == 0
    counts = stores(out, [2, 12])
    assert (counts[a.name()], counts[middle.name()]) == (24, 4)


def test_a_func_that_either_side_reads_is_not_skipped():
    (a, _), out, toggle = two_sources(), hl.Func("out"), hl.Param(hl.Bool(), "toggle", False)
    out[x, y] = hl.select(toggle, a[x, y], a[x + 1, y])
    a.compute_root()
    assert stores(out, [4, 3])[a.name()] == 15


@pytest.mark.parametrize("engine", ["reference", "vm"])
@pytest.mark.parametrize("tail", [hl.TailStrategy.GuardWithIf, hl.TailStrategy.RoundUp])
def test_the_input_of_a_skipped_func_is_neither_checked_nor_read(engine, tail):
    image, copy, picked, out = hl.ImageParam(hl.Int(32), 1), hl.Func(), hl.Func(), hl.Func()
    copy[x] = image[x + 1000]
    picked[x] = hl.select(x > 5, copy[x], x)
    out[x] = picked[x]
    picked.compute_root().split(x, x, y, 4, tail)
    copy.compute_at(picked, x)
    image.set(hl.Buffer(np.zeros(1, np.int32)))
    assert np.asarray(out.realize([6], engine=engine)).tolist() == list(range(6))
    with pytest.raises(hl.HalideError, match="beyond the max"):
        out.realize([7], engine=engine)


def test_a_promise_is_never_given_garbage():
    (a, _), table, out = two_sources(), hl.Buffer(np.arange(8, dtype=np.int32)), hl.Func("out")
    toggle = hl.Param(hl.Bool(), "toggle", False)
    out[x, y] = hl.select(toggle, table[hl.unsafe_promise_clamped(a[x, y], 0, 7)], 0)
    a.compute_root()
    assert stores(out, [4, 3])[a.name()] == 12


def test_what_only_a_tail_needs_is_skipped_with_its_producer():
    (a, _), doubled, picked, out = two_sources(), hl.Func(), hl.Func(), hl.Func()
    doubled.define_extern(lambda region, values: values * 2, [a], hl.Int(32), 2)
    picked[x, y] = hl.select(x + y >= 5, doubled[x, y], 0)
    out[x, y] = picked[x, y]
    a.compute_at(out, y)
    picked.compute_at(out, y).split(x, x, c, 4, hl.TailStrategy.RoundUp)
    doubled.compute_at(picked, x)
    assert stores(out, [5, 2])[doubled.name()] == 1


def test_padding_fails_no_requirement():
    (a, _), checked, out = two_sources(), hl.Func(), hl.Func()
    checked[x, y] = hl.require(a[x, y] >= 0, a[x, y], "negative")
    out[x, y] = checked[x, y]
    a.compute_root()
    checked.compute_at(out, x).bound_extent(x, 3)
    assert stores(out, [5, 1])[checked.name()] == 15


def test_a_memoized_func_keeps_its_storage_where_its_reader_has_no_iterations():
    (a, _), out, count = two_sources(), hl.Func("out"), hl.Param(hl.Int(32), "count", 1)
    out[x, y] = a[x, y]
    out.specialize(count == 0).split(x, x, c, count, hl.TailStrategy.GuardWithIf)
    a.compute_at(out, hl.Var.outermost()).memoize()
    assert stores(out, [4, 3])[out.name()] == 12


@pytest.mark.parametrize("engine", ["reference", "vm"])
def test_a_func_inside_a_specialization_is_simplified_by_its_condition(engine):
    image, step = hl.Buffer(np.arange(8, dtype=np.int32)), hl.Param(hl.Int(32), "step", 1)
    copy, middle, out = hl.Func("copy"), hl.Func("middle"), hl.Func("out")
    copy[x] = image[x]
    middle[x] = copy[x / step]
    out[x] = middle[x]
    out.split(x, x, c, 4, hl.TailStrategy.RoundUp).specialize(step == 1)
    out.specialize_fail("only 1")
    middle.compute_at(out, x)
    copy.compute_at(middle, hl.Var.outermost()).unroll(x)  # which needs a constant extent
    assert np.asarray(out.realize([8], engine=engine)).tolist() == list(range(8))
