"""Where Halide's result is garbage or depends on how it was compiled.

The checking engines report a fault. The fast ones agree on one value, scalar or vectorized.
"""

import numpy as np
import pytest

import pyhalide as hl

x = hl.Var("x")
MOST, LEAST = 2**31 - 1, -(2**31)

# A formula of a, its operand, and the words that report it.
CASES = [
    ("a + 1", np.int32(MOST), "overflow"),
    ("a + 1 > a", np.int32(MOST), "overflow"),
    ("a * 4 / 4", np.int32(2**30 + 5), "overflow"),
    ("a + 1", np.int64(2**63 - 1), "overflow"),
    ("a / (a >> 31)", np.int32(LEAST), "overflow"),
    ("a / (a >> 63)", np.int64(-(2**63)), "overflow"),
    ("hl.i32(1) << a", np.int32(32), "shift"),
    ("hl.i32(a)", np.float32(3e9), "cast"),
    ("hl.i32(a)", np.float32("nan"), "cast"),
    ("hl.u8(a)", np.float32(300.7), "cast"),
]


def value_of(formula, operand):
    return eval(formula, {"hl": hl, "a": hl.Buffer(np.full(8, operand))[x]})


@pytest.mark.parametrize("engine", ["algorithm", "reference"])
@pytest.mark.parametrize(("formula", "operand", "words"), CASES)
def test_the_checking_engines_report_it(engine, formula, operand, words):
    with pytest.raises(hl.RunError, match=words):
        hl.lambda_func(x, value_of(formula, operand)).realize([8], engine=engine)


def test_the_fast_engines_give_one_value():
    scalar, vector = hl.funcs("scalar vector")
    scalar[x] = vector[x] = tuple(value_of(formula, operand) for formula, operand, _ in CASES)
    both = hl.Pipeline([scalar, vector.vectorize(x, 8)])
    vm, native = ([b[7] for b in both.realize([8], engine=name)] for name in ("vm", "native"))
    assert vm == native == vm[: len(CASES)] * 2
    assert vm[:6] == [LEAST, False, 5, -(2**63), LEAST, -(2**63)]


def test_constants_that_overflow_are_not_folded_silently():
    with pytest.raises(hl.HalideError, match="overflow"):
        hl.lambda_func(x, hl.Expr(MOST) + 1).realize([1], engine="reference")


@pytest.mark.parametrize("engine", ["algorithm", "reference"])
def test_reading_what_undef_left_alone_is_a_fault(engine):
    holes = hl.Func("holes")
    holes[x] = hl.select(x == 1, hl.undef(hl.Int(32)), x)
    holes[0] += 1
    with pytest.raises(hl.RunError, match="holes"):
        hl.lambda_func(x, holes.compute_root()[x]).realize([3], engine=engine)


@pytest.mark.parametrize("engine", ["algorithm", "reference"])
def test_a_false_promise_is_a_fault(engine):
    table, indices = (hl.Buffer(np.array(values, np.int32)) for values in ([1, 2], [5]))
    lookup = hl.lambda_func(x, table[hl.unsafe_promise_clamped(indices[x], 0, 1)])
    with pytest.raises(hl.RunError, match=r"promise|index 5 of 0 to 1"):
        lookup.realize([1], engine=engine)


def test_a_race_that_was_allowed_is_still_found_by_check():
    data = hl.Buffer(np.zeros(4, np.uint8))
    r, counts = hl.RDom(data), hl.Func("counts")
    counts[x] = 0
    counts[data[r.x]] += 1
    counts.update().allow_race_conditions().vectorize(r.x, 4)
    assert "counts[0] is in a race" in str(hl.check(counts, [256]))


def test_the_message_for_a_small_input_names_the_reader_and_its_line():
    reader = hl.Func("reader")
    reader[x] = hl.Buffer(np.zeros(2), "small")[x + 1]
    with pytest.raises(hl.RunError, match=r"small is accessed at 2.* dimension 0") as caught:
        reader.realize([2], engine="vm")
    assert reader.name() in str(caught.value) and __file__ in str(caught.value)
