"""The forms that operands may take."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.strategies import Schedule

x = hl.Var("x")


def values(value):
    f = hl.Func()
    f[x] = value
    return np.asarray(f.realize([4], engine="reference")).tolist()


def test_a_list_is_a_tuple():
    pair = hl.Func()
    pair[x] = [x, 10 * x]
    pair[x] = hl.select(x < 2, [pair[x][1], pair[x][0]], hl.mux(x - 2, [[5, 6], [7, 8]]))
    assert values(100 * pair[x][0] + pair[x][1]) == [0, 1001, 506, 708]


def test_a_limit_of_clamp_may_be_wider_if_its_range_fits():
    level = hl.i32(hl.Param(hl.UInt(8), "level", 1))
    assert values(hl.clamp(hl.u16(x), hl.Expr(3) - 2, level + 1)) == [1, 1, 2, 2]
    assert values(hl.clamp(hl.u8(x), 0, hl.min(level + 1, 255))) == [0, 1, 2, 2]
    for limit in (level + 1, level - 1):
        with pytest.raises(hl.DefinitionError, match="Type mismatch"):
            hl.clamp(hl.u8(x), 0, limit)


def test_a_directive_remembers_the_items_of_an_iterator():
    y, f = hl.Var("y"), hl.Func()
    f[x, y] = x + y
    f.reorder(reversed([x, y])).never_partition(x)
    schedule = Schedule.of(f)
    Schedule.reset(f)
    schedule.apply(f)
    assert [dim.var for dim in f.get_schedule().dims()][:2] == ["y", "x"]


def test_a_read_of_a_func_meets_an_array_from_either_side():
    f, weights = hl.lambda_func(x, x + 1), np.array([2, 3])
    assert all(a.same_as(f[x] * w) for a, w in zip(f[x] * weights, (2, 3), strict=True))
    assert all(a.same_as(w - f[x]) for a, w in zip(weights - f[x], (2, 3), strict=True))
