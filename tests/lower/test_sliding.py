import itertools

import pytest

import pyhalide as hl
from pyhalide.api.internals import frozen
from pyhalide.lower import loop_nest
from tests.lower.helpers import slots_of, stores

x, y, yo, yi = hl.vars("x y yo yi")


def chain(length, access=lambda f, n: f[x, y + n]):
    """A source, and then `length` three-tap stencils."""
    funcs = [hl.Func() for _ in range(length + 1)]
    funcs[0][x, y] = hl.u16(x * x + 31 * y)
    for before, after in itertools.pairwise(funcs):
        after[x, y] = access(before, -1) + 3 * access(before, 0) + 5 * access(before, 1)
    return funcs


@pytest.mark.parametrize("sign", [1, -1])
def test_each_row_is_computed_once_and_folded(sign):
    source, out = chain(1, lambda f, n: f[x, sign * y + n])
    source.store_root().compute_at(out, y)
    assert stores(out, [3, 9])[source.name()] == 3 * 11
    assert slots_of(out, source) == [None, 4]


def test_a_long_chain_folds_to_a_few_rows_each():
    *producers, out = chain(6)
    for func in producers:
        func.store_root().compute_at(out, y)
    counts = stores(out, [2, 5])
    assert [counts[func.name()] for func in producers] == [
        2 * rows for rows in (17, 15, 13, 11, 9, 7)
    ]
    assert [slots_of(out, func)[1] for func in producers] == [4] * 6


def test_a_chain_meets_explicit_folds_of_its_steady_size():
    *producers, out = chain(3)
    out.split(y, yo, yi, 4, hl.TailStrategy.GuardWithIf).parallel(yo)
    for func in producers:
        func.store_at(out, yo).compute_at(out, yi).fold_storage(y, 3)
    assert stores(out, [2, 7])[producers[0].name()] == 2 * (10 + 9)


def test_a_fold_that_is_too_small_is_an_error():
    source, out = chain(1)
    source.store_root().compute_at(out, y).fold_storage(y, 2)
    with pytest.raises(
        hl.HalideError, match=r"test_sliding.py:\d+: The fold factor \(2\) of dimension y"
    ):
        out.realize([4, 4], engine="vm")


def test_a_window_slides_in_two_dimensions():
    source, out = chain(1, lambda f, n: f[x + n, y - n])
    source.store_root().compute_at(out, x)
    assert stores(out, [6, 5])[source.name()] == 8 * 7


def test_vectors_slide_along_their_own_dimension():
    source, out = chain(1, lambda f, n: f[x + n, y])
    out.vectorize(x, 4)
    source.store_at(out, y).compute_at(out, x).vectorize(x, 4)
    assert stores(out, [18, 1])[source.name()] == 8 + 4 * 4


def test_upsampling_computes_nothing_on_every_other_row():
    source, out = chain(1, lambda f, n: f[x, y / 2 + n])
    source.store_root().compute_at(out, y)
    assert stores(out, [1, 10])[source.name()] == 7


@pytest.mark.parametrize(
    ("access", "schedule", "reason"),
    [
        (lambda f, n: f[x + y + n, y + n], lambda f: f, "moves in more than one dimension"),
        (lambda f, n: f[x, y % 3 + n], lambda f: f, "does not move steadily one way"),
        (
            lambda f, n: f[x, n - y],
            lambda f: f.unroll(y, 2, hl.TailStrategy.RoundUp),
            "rounded-up tail",
        ),
    ],
)
def test_what_cannot_be_proved_is_recomputed_and_explained(access, schedule, reason):
    source, out = chain(1, access)
    schedule(source.store_root().compute_at(out, y))
    assert stores(out, [1, 6])[source.name()] >= 6 * 3
    assert reason in loop_nest(frozen(out))


def test_a_chain_with_a_radius_that_is_a_param_fills_a_step_at_a_time():
    radius = hl.Param(hl.Int(32), "radius", 1)
    *producers, out = chain(2, lambda f, n: f[x, y + n * radius])
    for func in producers:
        func.store_root().compute_at(out, y).fold_storage(y, 3)
    assert stores(out, [1, 6])[producers[0].name()] == 10


@pytest.mark.parametrize("sign", [1, -1])
def test_a_chain_that_moves_two_rows_a_step_meets_its_steady_folds(sign):
    *producers, out = chain(2, lambda f, n: f[x, sign * y + n])
    out.split(y, yo, yi, 2)
    for func in producers:
        func.store_root().compute_at(out, yo).unroll(y, 2).fold_storage(y, 4)
    assert stores(out, [1, 9])[out.name()] == 10


def test_windows_that_are_clamped_at_each_stage_still_fold():
    height = hl.Param(hl.Int(32), "height", 9)
    *producers, out = chain(2, lambda f, n: f[x, hl.clamp(y + n, 0, height - 1)])
    for func in producers:
        func.store_root().compute_at(out, y)
    assert [stores(out, [1, 9])[func.name()] for func in producers] == [9, 9]
    assert [slots_of(out, func)[1] for func in producers] == [8, 4]


def test_a_window_starts_afresh_with_the_stage_that_it_is_computed_in():
    source, middle, out = chain(2)
    middle.compute_at(out, y)
    source.store_root().compute_at(middle, y)
    assert stores(out, [1, 4])[source.name()] == 4 * 5
    assert "another stage's loop" in loop_nest(frozen(out))


def test_a_sliding_piece_keeps_the_constant_bound_of_its_window():
    source, middle, out = hl.Func(), hl.Func(), hl.Func()
    xo, xi, xoo, xoi = hl.vars("xo xi xoo xoi")
    source[x] = x * x
    middle[x] = source[x]
    out[x] = middle[x]
    out.split(x, xo, xi, 2, hl.TailStrategy.GuardWithIf)
    middle.compute_at(out, xo).split(x, xo, xi, 2, hl.TailStrategy.ShiftInwardsAndBlend)
    middle.split(xo, xoo, xoi, 2, hl.TailStrategy.GuardWithIf)
    source.compute_at(middle, xoi).store_root().bound_extent(x, 2)
    source.split(x, xo, xi, 2, hl.TailStrategy.GuardWithIf).reorder(xo, xi).vectorize(xo)
    assert stores(out, [5])[out.name()] == 5


def test_a_long_warm_up_asks_no_more_of_a_later_fold():
    source, middle, out = hl.Func(), hl.Func(), hl.Func()
    source[y] = y * y
    middle[y] = source[y]
    out[y] = middle[y] + 3 * middle[y + 1]
    source.store_root().compute_at(out, y).bound_extent(y, 14)
    middle.store_root().compute_at(out, y).fold_storage(y, 8)
    middle.split(y, yo, yi, 2, hl.TailStrategy.RoundUp).split(yo, yo, x, 2)
    assert stores(out, [6])[out.name()] == 6


def test_a_fold_is_not_judged_by_a_specialization_that_is_not_chosen():
    source, out = hl.Func(), hl.Func()
    source[y] = y * y
    out[y] = source[y] + 3 * source[y + 1]
    out.split(y, yo, yi, 4)
    source.store_at(out, yo).compute_at(out, yi).fold_storage(y, 6)
    is_long = out.output_buffers()[0].dim(0).extent() >= 5
    source.specialize(is_long).split(y, yo, yi, 2, hl.TailStrategy.RoundUp)
    assert stores(out, [23])[out.name()] == 24


def test_a_fold_asks_nothing_of_a_shared_loop_in_which_it_has_nothing_to_compute():
    folded, other, first, second, out = (hl.Func() for _ in range(5))
    folded[y], other[y] = y % 2, y * y
    first[y], second[y] = folded[y], other[y]
    out[y] = first[y] + second[y] + second[y + 2]
    first.compute_root()
    second.compute_root().compute_with(first, y)
    for func in folded, other:
        func.compute_at(first, y).split(y, yo, yi, 2, hl.TailStrategy.RoundUp)
        func.unroll(yo, 4, hl.TailStrategy.GuardWithIf)
    folded.store_root().fold_storage(y, 5)
    other.compute_with(folded, yo)
    assert stores(out, [1])[out.name()] == 1


@pytest.mark.parametrize("sliding", ["source", "bounded", "both"])
def test_an_extent_that_suits_only_the_fresh_part_of_a_window_shrinks_no_other(sliding):
    source, bounded, window, out = (hl.Func() for _ in range(4))
    source[y] = y * y + 7
    bounded[y] = source[y]
    window[y] = bounded[y] + 3 * bounded[y + 1]
    out[y] = window[y] + 5 * window[y + 1]
    for func in source, bounded, window:
        func.compute_at(out, y)
    bounded.bound_extent(y, 2)
    for func in window, *{"source": [source], "bounded": [bounded]}.get(sliding, [source, bounded]):
        func.store_root()
    assert stores(out, [4])[window.name()] == 5


def test_a_storage_bound_need_not_hold_what_is_not_read_in_a_warm_up():
    source, bounded, window, out = (hl.Func() for _ in range(4))
    source[y] = y * y
    bounded[y] = source[y] + 3 * source[y + 1]
    window[y] = bounded[y]
    out[y] = window[y] + 3 * window[y + 1] + 5 * bounded[y]
    for func in source, window:
        func.store_root().compute_at(out, y)
    bounded.compute_at(out, y).bound_storage(y, 2)
    assert stores(out, [5])[out.name()] == 5
