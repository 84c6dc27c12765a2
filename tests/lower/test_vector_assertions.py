"""`require` in vectorized loops and strips: all lanes are tested at once, and the first reports."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.lower.test_vector_atomics import ENGINES, final, instructions

x = hl.Var("x")
SIZE = 21


def checked(tail):
    """Negative values fail."""
    image, f = hl.ImageParam(hl.Int(16), 1), hl.Func()
    f[x] = hl.require(image[x] >= 0, image[x] * 2, "at", x, "is", image[x], hl.f32(image[x]) / 4)
    return image, f.vectorize(x, 8, getattr(hl.TailStrategy, tail))


def test_the_code_stays_vector_code():
    _, f = checked("ShiftInwards")
    assert {store.value.type.lanes for store in final(f, ir.Store)} == {8}
    assert "find_false" in instructions(f)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("tail", ["ShiftInwards", "Predicate", "RoundUp"])
def test_the_first_lane_that_fails_reports(engine, tail):
    image, f = checked(tail)
    values = np.arange(24, dtype=np.int16)
    values[SIZE:] = -1  # only a tail reaches these
    image.set(hl.Buffer(values))
    assert np.asarray(f.realize([SIZE], engine=engine)).tolist() == list(range(0, 2 * SIZE, 2))
    for bad in (20, 13, 10, 0):
        values[bad] = -2
        with pytest.raises(hl.HalideError, match=rf"at {bad} is -2 -0\.500000"):
            f.realize([SIZE], engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_lane_that_is_off_cannot_fail(engine):
    values, r = np.arange(SIZE, dtype=np.int32), hl.RDom([(0, SIZE)])
    image, f = hl.Buffer(values), hl.Func()
    r.where(image[r.x] % 3 == 1)
    f[x] = 0
    f[r.x] = hl.require(image[r.x] % 2 == r.x % 2, r.x, "at", r.x)
    f.update().vectorize(r.x, 4)
    values[[2, 12]] += 3
    expected = [n * (n % 3 == 1) for n in range(SIZE)]
    assert np.asarray(f.realize([SIZE], engine=engine)).tolist() == expected
    values[7] += 3
    with pytest.raises(hl.HalideError, match="at 7"):
        f.realize([SIZE], engine=engine)
