"""Funcs, updates, reductions and Tuples."""

import numpy as np
import pytest

from conformance.api.support import UNTOUCHED, buffer, f32, listed, over, realized, u8


def test_x_is_the_last_axis_and_mins_are_honoured(hl):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + 10 * y
    assert listed(f.realize([3, 2])) == [[0, 1, 2], [10, 11, 12]]
    assert realized(hl, f, [2, 2], mins=[-1, 5]) == [[49, 50], [59, 60]]
    assert np.asarray(f.realize([0, 2])).size == 0


def test_a_func_of_no_vars(hl):
    r, total = hl.RDom([(1, 4)]), hl.Func("total")
    total[()] = 100
    total[()] += r
    assert total.realize()[()] == 110


def test_implicit_vars(hl):
    x, y, f, g = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.Func("g")
    f[x, y] = x + 10 * y
    g[x, hl._] = f[2 * x, hl._] + 100 * hl._0
    assert listed(g.realize([2, 2])) == [[0, 2], [110, 112]]


def test_coordinates_divide_downwards(hl):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = x
    g[x] = 10 * f[x / 2] + f[x % 3]
    f.compute_root()
    assert realized(hl, g, [6], mins=[-3]) == [-20, -9, -8, 0, 1, 12]


def test_updates_run_in_order(hl):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + 10 * y
    f[1, 1] = 50
    f[x, 0] = f[x, 1] + f[x, 2]
    f[0, y] *= 2
    f[x, y] -= 1
    assert listed(f.realize([2, 3])) == [[59, 70], [19, 49], [39, 20]]


def test_an_update_alone_starts_from_the_identity(hl):
    x, r = hl.Var("x"), hl.RDom([(1, 3)])
    total, product = hl.Func("total"), hl.Func("product")
    total[x] += x + r
    product[x] *= x + r
    assert listed(hl.Pipeline([total, product]).realize([2])) == ([6, 9], [6, 24])


def test_the_first_rvar_varies_fastest(hl):
    x, r, digits = hl.Var("x"), hl.RDom([(1, 3), (0, 2)]), hl.Func("digits")
    digits[x] = x
    digits[x] = digits[x] * 10 + r.x + 3 * r.y
    assert listed(digits.realize([2])) == [123456, 1123456]


def test_the_extent_of_an_rdom_may_be_a_param_and_empty(hl):
    count = hl.Param(hl.Int(32), "count", 0)
    x, r, f = hl.Var("x"), hl.RDom([(5, count)]), hl.Func("f")
    f[x] = x
    f[x] += r
    for value, expected in [(2, [11, 12]), (0, [0, 1]), (-3, [0, 1])]:
        count.set(value)
        assert listed(f.realize([2])) == expected


def test_scans_in_both_directions(hl):
    data = buffer(hl, [3, 1, 4, 1, 5])
    x, r, f, g = hl.Var("x"), hl.RDom([(1, 4)]), hl.Func("f"), hl.Func("g")
    f[x] = data[x]
    f[r.x] += f[r.x - 1]
    f[4 - r.x] += f[5 - r.x]
    g[x] = f[x]
    assert listed(g.realize([5])) == [38, 35, 31, 23, 14]
    assert realized(hl, g, [1], mins=[2]) == [31]


def test_a_histogram_and_a_lookup_in_it(hl):
    image = buffer(hl, [[0, 255, 7], [7, 255, 7]], u8)
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom(image)
    counts, frequency = hl.Func("counts"), hl.Func("frequency")
    counts[x] = 0
    counts[image[r.x, r.y]] += 1
    frequency[x, y] = counts[image[x, y]]
    counts.compute_root()
    assert listed(frequency.realize([3, 2])) == [[1, 2, 3], [3, 2, 3]]


def test_an_index_that_reads_the_func_being_updated(hl):
    x, r, f, g = hl.Var("x"), hl.RDom([(0, 4)]), hl.Func("f"), hl.Func("g")
    f[x] = x + 3
    f[r.x] = f[hl.clamp(f[r.x], 0, 5)]
    g[x] = f[x]
    assert listed(g.realize([4])) == [6, 7, 8, 8]


def test_where(hl):
    data = buffer(hl, [1, 20, 300, 4000])
    x, r, f = hl.Var("x"), hl.RDom([(0, 4)]), hl.Func("f")
    r.where(r.x <= x)
    r.where(data[r.x] != 20)
    f[x] = 0
    f[x] += data[r.x]
    assert listed(f.realize([4])) == [1, 1, 301, 4301]


def test_where_narrows_the_input_needed(hl):
    data = buffer(hl, [1, 20])
    x, r, f = hl.Var("x"), hl.RDom([(0, 100)]), hl.Func("f")
    r.where(r.x < 2)
    f[x] = x
    f[x] += data[r.x]
    assert listed(f.realize([2])) == [21, 22]


def test_inline_reductions(hl):
    data = buffer(hl, [[3, 200, 3, 200], [9, 8, 7, 1]], u8)
    y, r, f = hl.Var("y"), hl.RDom([(0, 4)]), hl.Func("f")
    value = data[r.x, y]
    f[y] = (
        *(reduce(value) for reduce in (hl.sum, hl.product, hl.minimum, hl.maximum)),
        *hl.argmin(value),
        *hl.argmax(value),
    )
    total, product, least, most, *found = listed(f.realize([2]))
    assert (total, product, least, most) == ([150, 25], [64, 248], [3, 1], [200, 9])
    assert found == [[0, 3], [3, 1], [1, 0], [200, 9]]


def test_empty_inline_reductions(hl):
    x, r, f = hl.Var("x"), hl.RDom([(0, 0)]), hl.Func("f")
    small = hl.i8(x + r)
    f[x] = (hl.sum(small), hl.product(small), hl.minimum(small), hl.maximum(hl.f32(small)))
    assert listed(f.realize([1])) == ([0], [1], [127], [-np.inf])


def test_a_float_sum_keeps_its_order(hl):
    data = buffer(hl, [1, 2**24, 1, -(2**24), 1], f32)
    f = hl.Func("f")
    f[()] = hl.sum(data[hl.RDom(data).x])
    assert f.realize()[()] == 1


def test_the_components_of_a_tuple_update_together(hl):
    x, r, pair, g = hl.Var("x"), hl.RDom([(0, 10)]), hl.Func("pair"), hl.Func("g")
    pair[x] = (x, 1)
    pair[x] = (pair[x][1], pair[x][0] + pair[x][1] + 0 * r)
    g[x] = hl.select(x == 0, (pair[x][0], hl.f32(0.5)), (pair[x][1], hl.f32(1.5)))
    assert listed(g.realize([2])) == ([55, 144], [0.5, 1.5])


def test_one_output_may_read_another(hl):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = x * x
    g[x] = f[x + 1] - f[x]
    squares, odds = np.zeros(4, np.int32), np.zeros(3, np.int32)
    hl.Pipeline([f, g]).realize([over(hl, squares), over(hl, odds)])
    assert (squares.tolist(), odds.tolist()) == ([0, 1, 4, 9], [1, 3, 5])


def test_undef_skips_the_store(hl):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.select(x % 2 == 0, x, hl.undef(hl.Int(32)))
    f[1] += 1
    assert realized(hl, f, [4]) == [0, UNTOUCHED + 1, 2, UNTOUCHED]


def test_likely_and_a_true_promise_change_no_value(hl):
    table, indices = buffer(hl, [10, 20, 30]), buffer(hl, [2, 0, 1, 1])
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.select(x < 1, -1, hl.likely(table[hl.unsafe_promise_clamped(indices[x], 0, 2)]))
    assert listed(f.realize([4])) == [-1, 10, 20, 20]


@pytest.mark.peer_fails("it reuses the code of the first call")
@pytest.mark.scheduled
def test_a_producer_may_be_rescheduled_after_a_run(hl):
    data = buffer(hl, [1, 2, 3])
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = data[x]
    g[x] = f[x]
    assert listed(g.realize([3])) == [1, 2, 3]
    f.compute_root().bound(x, 0, 4)
    with pytest.raises(hl.HalideError, match="accessed at 3"):
        g.realize([3])
