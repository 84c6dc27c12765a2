"""Each kind of fault, with all four of its fields and what its explanation must say."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.oracle.pipelines import calls, chain, fields, image, miscompute, x


def check(*arguments, **options):
    return hl.check(*arguments, **{"engines": ["vm"], **options})


def test_wrong_value():
    f = hl.Func("f")
    f[x] = image([5, 6, 7], np.uint16)[x] + hl.u16(x)
    report = check(f, [3], passes_after={"drop_hints": miscompute(f)})
    line = "f[x] = image([5, 6, 7], np.uint16)[x] + hl.u16(x)"
    assert fields(report) == ("wrong_value", f.name(), (1,), line)
    assert report.faults[0].location.file == __file__
    assert f"{f.name()}[1] should get 7, but gets 5, at {f.name()}.x = 1" in str(report)
    assert f"{f.name()}[2] is 5, not 9" in str(report)


@pytest.mark.parametrize("reference", [True, False])
def test_out_of_bounds_names_the_line_of_an_inlined_reader(reference):
    data, reader, f = image(range(8)), hl.Func("reader"), hl.Func("f")
    reader[x] = data[x + 1]
    f[x] = reader[x] * 2
    report = check(f, [8], reference=reference)
    assert fields(report) == ("out_of_bounds", "image", (8,), "reader[x] = data[x + 1]")
    blame = report.faults[0].blame
    assert (blame.func, blame.after) == (reader.name(), "algorithm")
    assert "vm" not in report.checks


def test_out_of_bounds_by_a_tail_blames_the_split():
    data, g, f = image(range(6)), hl.Func("g"), hl.Func("f")
    g[x] = data[x]
    f[x] = g[x] * 2
    f.parallel(x)
    g.compute_root().split(x, x, hl.Var("xi"), 4, hl.TailStrategy.RoundUp)
    report = check(f, [6])
    assert fields(report) == ("out_of_bounds", "image", (6,), "g[x] = data[x]")
    assert calls(report.faults[0]) == [("g", "compute_root"), ("g", "split")]


def test_a_table_that_the_data_happens_to_stay_within_is_still_too_small():
    table, f = hl.Buffer(np.arange(10, dtype=np.int32), "table"), hl.Func("f")
    data = image([1, 2], np.uint8)
    f[x] = table[hl.i32(data[x])]
    assert fields(check(f, [2])) == (
        "out_of_bounds",
        "table",
        (255,),
        "f[x] = table[hl.i32(data[x])]",
    )


def test_uninitialized():
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = hl.undef(hl.Int(32))
    g[hl.RDom([(0, 3)])] = 1
    f[x] = g[x] + 1
    g.compute_root()
    report = check(f, [5])
    assert fields(report) == ("uninitialized", g.name(), (3,), "f[x] = g[x] + 1")
    assert f"{g.name()}[3] is read before anything is stored there" in str(report)


@pytest.mark.parametrize("reference", [True, False])
def test_an_output_starts_undefined_unless_its_buffer_is_given(reference):
    f = hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[x] += x
    assert fields(check(f, [3], reference=reference))[:3] == ("uninitialized", f.name(), (0,))
    start = np.array([5, 6, 7], np.int32)
    assert check(f, hl.Buffer(start), reference=reference).ok
    assert start.tolist() == [5, 6, 7]


@pytest.mark.parametrize("is_inlined", [True, False])
def test_overflow(is_inlined):
    data, g, f = image(range(8)), hl.Func("g"), hl.Func("f")
    g[x] = data[x] * 2**29
    f[x] = g[x] + 1
    if not is_inlined:
        g.compute_root()
    report = check(f, [8])
    assert fields(report) == ("overflow", g.name(), (4,), "g[x] = data[x] * 2**29")
    assert "4 * 536870912 is 2147483648, which overflows int32" in str(report)


def test_race():
    data, r, bins = image([0, 1, 2, 1]), hl.RDom([(0, 4)], "r"), hl.Func("bins")
    bins[x] = 0
    bins[hl.clamp(data[r], 0, 3)] += 1
    bins.vectorize(x, 2).update().allow_race_conditions().parallel(r)
    report = check(bins, [4])
    assert fields(report) == ("race", bins.name(), (1,), "bins[hl.clamp(data[r], 0, 3)] += 1")
    assert "iteration 1 writes 1 to it, and iteration 3 reads it" in str(report)
    assert calls(report.faults[0]) == [("bins", "allow_race_conditions"), ("bins", "parallel")]
    data.set(np.array([3, 1, 2, 0], np.int32))
    assert check(bins, [4]).ok


def test_atomic_updates_race_only_if_they_do_not_commute():
    r, total, digits = hl.RDom([(1, 3)]), hl.Func("total"), hl.Func("digits")
    total[x], digits[x] = 0, 0
    total[x] += r
    digits[x] = digits[x] * 10 + r
    total.update().atomic().parallel(r)
    digits.update().atomic(True).parallel(r)
    assert check(total, [1]).ok
    report = check(digits, [1])
    assert fields(report) == ("race", digits.name(), (0,), "digits[x] = digits[x] * 10 + r")
    assert "is 321, not 123" in str(report)


def test_fold():
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = x * 3
    f[x] = g[x] + g[x + 2]
    g.store_root().compute_at(f, x).fold_storage(x, 2)
    report = check(f, [8])
    assert fields(report) == ("fold", g.name(), (0,), "f[x] = g[x] + g[x + 2]")
    assert f"its slot in the fold holds {g.name()}[2]" in str(report)
    without = check(f, [8], reference=False)
    assert not without.ok and "fold factor" in without.skipped[0].reason


def test_lifetime():
    def free_too_soon(body):
        def hasten(node):
            return ir.block(node, ir.Free(node.memory)) if isinstance(node, ir.Allocate) else node

        return ir.rewrite(body, hasten)

    p = chain()
    report = check(p.third, [4, 1], passes_after={"flatten_storage": free_too_soon})
    line = "first[x, y] = edged[x - 1, y] + edged[x + 1, y] * 3"
    assert fields(report) == ("lifetime", p.first.name(), (0, -1), line)
    assert report.faults[0].blame.after == "free_too_soon"


@pytest.mark.parametrize("is_inlined", [True, False])
def test_false_promise(is_inlined):
    data, g, f = image([0, 2, 7, 1]), hl.Func("g"), hl.Func("f")
    g[x] = data[hl.unsafe_promise_clamped(data[x], 0, 3)]
    f[x] = g[x] + 1
    if not is_inlined:
        g.compute_root()
    report = check(f, [4])
    line = "g[x] = data[hl.unsafe_promise_clamped(data[x], 0, 3)]"
    assert fields(report) == ("false_promise", g.name(), (2,), line)
    assert "promises 0 to 3, but the value is 7" in str(report)
    assert "vm" not in report.checks


def test_a_promise_that_only_a_tail_breaks():
    data, g, f = image(range(6)), hl.Func("g"), hl.Func("f")
    g[x] = data[hl.unsafe_promise_clamped(x, 0, 5)]
    f[x] = g[x]
    g.compute_root().vectorize(x, 4, hl.TailStrategy.RoundUp)
    report = check(f, [6])
    line = "g[x] = data[hl.unsafe_promise_clamped(x, 0, 5)]"
    assert fields(report) == ("false_promise", g.name(), (6,), line)
    assert calls(report.faults[0]) == [("g", "compute_root"), ("g", "vectorize")]
    assert "vm" not in report.checks


def test_crash():
    def fussy(body):
        if ir.find(body, ir.Allocate):
            raise ZeroDivisionError("no allocations, please")
        return body

    p = chain()
    report = check(p.third, [4, 1], passes_after={"flatten_storage": fussy})
    line = "second[x, y] = first[x, y] + first[x + 1, y] * 5"
    assert fields(report) == ("crash", p.second.name(), (), line)
    assert report.faults[0].blame.after == "fussy"
    with pytest.raises(hl.HalideError, match="no allocations, please") as raised:
        report.raise_if_failed()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
