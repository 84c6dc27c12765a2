"""Joining operations into one C expression must not change the type that any is done in."""

import numpy as np
import pytest

import pyhalide as hl
from tests.aot.harness import Compiled

x = hl.Var("x")
COUNT = 200

OF_FLOATS = [
    *(hl.sin, hl.cos, hl.tan, hl.asin, hl.acos, hl.atan, hl.sinh, hl.cosh, hl.tanh, hl.asinh),
    *(hl.atanh, hl.exp, hl.log, hl.erf, hl.sqrt, hl.abs, hl.floor, hl.round, hl.fast_inverse),
    lambda a: hl.acosh(a + 1),
    lambda a: hl.atan2(a, 0.375),
    lambda a: hl.pow(a, 0.375),
    lambda a: hl.min(a, 0.375),
    lambda a: hl.cast(a.type(), hl.f64(a) * hl.f64(a)),
]
OF_INTEGERS = [
    *(hl.popcount, hl.count_leading_zeros, hl.count_trailing_zeros),
    *(lambda a: a * a, lambda a: a + 100, lambda a: 3 - a, lambda a: ~a, lambda a: a << 3),
    *(lambda a: a / 3, lambda a: a % 7, lambda a: hl.cast(a.type(), hl.abs(a))),
    lambda a: hl.select(a < 9, hl.cast(a.type(), 100), hl.cast(a.type(), 1)),
]


@pytest.mark.parametrize(
    ("dtype", "operations"),
    [(np.float32, OF_FLOATS), *((one, OF_INTEGERS) for one in (np.int8, np.uint16, np.uint64))],
)
def test_a_result_has_its_type_before_it_is_used(tmp_path, dtype, operations):
    dice = np.random.default_rng(0)
    cells = dice.random(COUNT) if dtype is np.float32 else dice.integers(0, 2**63, COUNT)
    image, f = hl.Buffer(cells.astype(dtype)), hl.Func()
    a, b = image[x], image[COUNT - 1 - x]
    f[x] = tuple((operation(a) * b + a) / 5 for operation in operations)
    outputs = [np.zeros(COUNT, dtype) for _ in operations]
    assert Compiled(tmp_path, f, [])(*outputs) == 0
    np.testing.assert_array_equal(outputs, list(map(np.asarray, f.realize([COUNT], engine="vm"))))
