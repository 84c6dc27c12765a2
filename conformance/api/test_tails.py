"""Each tail strategy, splitting six points by four: what it stores, and what it needs."""

import numpy as np
import pytest

from conformance.api.support import UNTOUCHED, buffer, i32, listed, realized

pytestmark = pytest.mark.scheduled


class Copy:
    """`func` gets the values of `image`, in its pure definition or by an update that adds them."""

    def __init__(self, hl, tail, in_update):
        self.hl, self.image = hl, hl.ImageParam(hl.Int(32), 1, "image")
        self.x, self.func = x, func = hl.Var("x"), hl.Func("func")
        if in_update:
            func[x] = 0
            func[x] += self.image[x]
        else:
            func[x] = self.image[x]
        stage, inner = func.update() if in_update else func, hl.Var("inner")
        stage.split(x, hl.Var("outer"), inner, 4, getattr(hl.TailStrategy, tail)).vectorize(inner)

    def supply(self, first, last):
        self.image.set(buffer(self.hl, range(10 + first, 11 + last), mins=[first]))

    def check_needs(self, output, points, first, last):
        """The input must cover first .. last, and need cover no more."""
        self.supply(first, last)
        assert listed(output.realize([points])) == [10, 11, 12, 13, 14, 15][:points]
        for too_little in [(first + 1, last), (first, last - 1)]:
            self.supply(*too_little)
            with pytest.raises(self.hl.HalideError, match="image"):
                output.realize([points])


@pytest.mark.parametrize(
    ("tail", "in_update", "last_read", "last_stored"),
    [
        ("Auto", False, 5, 5),
        ("RoundUp", False, 7, 7),
        ("GuardWithIf", False, 5, 5),
        ("Predicate", False, 5, 5),
        ("PredicateStores", False, 7, 5),
        ("ShiftInwards", False, 5, 5),
        ("RoundUpAndBlend", False, 7, 7),
        ("ShiftInwardsAndBlend", False, 5, 5),
        ("Auto", True, 7, 7),
        ("GuardWithIf", True, 5, 5),
        ("Predicate", True, 5, 5),
        ("RoundUpAndBlend", True, 7, 7),
        ("ShiftInwardsAndBlend", True, 5, 5),
    ],
)
def test_on_an_output(hl, tail, in_update, last_read, last_stored):
    copy = Copy(hl, tail, in_update)
    copy.check_needs(copy.func, 6, 0, last_read)

    copy.supply(0, 7)
    assert realized(hl, copy.func, [8]) == [10, 11, 12, 13, 14, 15, 16, 17]
    canvas = np.full(12, UNTOUCHED, i32)
    six = hl.Buffer(canvas[4:10])  # Halide can crash on a blend that is not aligned to a vector
    if last_stored == 5:
        copy.func.realize(six)
        assert canvas.tolist() == [77, 77, 77, 77, 10, 11, 12, 13, 14, 15, 77, 77]
    else:
        with pytest.raises(hl.HalideError, match="accessed at 7"):
            copy.func.realize(six)
        assert canvas.tolist() == [77] * 12


@pytest.mark.parametrize(
    ("tail", "in_update", "needed_for_six", "needed_for_three"),
    [
        ("RoundUp", False, (0, 7), (0, 3)),
        ("PredicateLoads", False, (0, 5), (0, 2)),
        ("PredicateStores", False, (0, 7), (0, 3)),
        ("ShiftInwards", False, (0, 5), (-1, 2)),
        ("RoundUp", True, (0, 7), (0, 3)),
        ("PredicateLoads", True, (0, 5), (0, 2)),
        ("PredicateStores", True, (0, 7), (0, 3)),
        ("ShiftInwardsAndBlend", True, (0, 5), (-1, 2)),
    ],
)
def test_on_a_producer(hl, tail, in_update, needed_for_six, needed_for_three):
    copy, consumer = Copy(hl, tail, in_update), hl.Func("consumer")
    consumer[copy.x] = copy.func.compute_root()[copy.x]
    copy.check_needs(consumer, 6, *needed_for_six)
    copy.check_needs(consumer, 3, *needed_for_three)


def test_predicated_loads_still_store_beyond_an_output(hl):
    copy = Copy(hl, "PredicateLoads", in_update=False)
    copy.supply(0, 7)
    assert listed(copy.func.realize([6])) == [10, 11, 12, 13, 14, 15]
    with pytest.raises(hl.HalideError, match="accessed at 7"):
        realized(hl, copy.func, [6])


def test_an_rvar_is_guarded(hl):
    data = buffer(hl, [1, 2, 3, 4, 5, 6])
    x, r, digits = hl.Var("x"), hl.RDom([(0, 6)]), hl.Func("digits")
    digits[x] = 0
    digits[x] = 10 * digits[x] + data[r.x]
    digits.update().split(r.x, hl.RVar("outer"), hl.RVar("inner"), 4)
    assert listed(digits.realize([1])) == [123456]


def test_the_factor_may_be_a_param(hl):
    factor = hl.Param(hl.Int(32), "factor", 1)
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    f[x] += 10
    f.update().split(x, hl.Var("outer"), hl.Var("inner"), factor, hl.TailStrategy.GuardWithIf)
    for value in (1, 4, 100):
        factor.set(value)
        assert realized(hl, f, [6]) == [10, 11, 12, 13, 14, 15]
