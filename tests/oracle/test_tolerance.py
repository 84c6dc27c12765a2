"""Floats that a schedule may round differently: no false alarm, and no more slack than is due."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.oracle.pipelines import image, stores_to, x


def check(*arguments, **options):
    return hl.check(*arguments, **{"engines": ["vm"], "blame": False, **options})


def float_sum(values):
    data, r, total = image(values, np.float32), hl.RDom([(0, len(values))]), hl.Func("total")
    total[()] = 0.0
    total[()] += data[r]
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    return total, total.update().split(r, outer, inner, 4), outer, inner


def test_a_split_alone_is_held_to_the_bit():
    total, *_ = float_sum(np.linspace(-3, 5, 64))
    report = check(total)
    assert report.ok and report.tolerance is None


@pytest.mark.parametrize("how", ["rfactor", "atomic"])
def test_a_reordered_sum_that_cancels_is_within_tolerance(how):
    values = np.random.default_rng(0).normal(0, 1000, 64)
    total, update, outer, inner = float_sum(values - values.mean())
    if how == "rfactor":
        update.rfactor(inner, x).compute_root()
        assert total.realize(engine="vm")[()] != total.realize(engine="algorithm")[()]
    else:
        update.atomic().parallel(outer)
    report = check(total)
    assert report.ok and f"reorders the float reduction in {total.name()}" in str(report)


def test_the_tolerance_does_not_hide_a_lost_term():
    def lose_the_last(body):
        def shorten(node):
            if isinstance(node, ir.For) and node.extent is ir.const(ir.INDEX, 16):
                return ir.For(node.var, node.min, ir.const(ir.INDEX, 15), *node.fields[3:])
            return node

        return ir.rewrite(body, shorten)

    total, update, _, inner = float_sum([1.1] * 60 + [0.01] * 4)
    update.rfactor(inner, x).compute_root()
    report = check(total, reference=False, passes_after={"build_loop_nest": lose_the_last})
    assert report.faults[0].kind == "wrong_value"


def test_relaxed_floats(monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    data, f = hl.ImageParam(hl.Float(32), 1), hl.Func("f")
    f[x] = data[x] * data[x + 1] - data[x + 1] * data[x] + data[x] / 2**20
    report = hl.check(f, [16])
    assert report.ok and "floats are relaxed" in report.tolerance


def test_relaxed_floats_inside_a_function(monkeypatch):
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    data, f = hl.ImageParam(hl.Float(32), 1), hl.Func("f")
    f[x] = (hl.exp(data[x]), hl.fast_sin(data[x]), hl.lerp(data[x], data[x + 1], data[x + 2]))
    hl.check(f, [500], reference=False).raise_if_failed()


def row_sums(rows, type_=None):
    data, r, sums = image(rows, np.float32), hl.RDom([(0, len(rows[0]))]), hl.Func("sums")
    type_, inner = type_ or hl.Float(32), hl.RVar("inner")
    sums[x] = hl.cast(type_, 0)
    sums[x] += hl.cast(type_, data[r, x])
    sums.compute_root().update().split(r, hl.RVar("outer"), inner, 4).rfactor(inner, hl.Var("u"))
    return sums


def off_by(amount, func):
    def spoil(node):
        if not stores_to(node, func):
            return node
        (value,) = node.values
        bounded = ir.Min(value, ir.const(value.type, 1e30)) if value.type.is_float else value
        return node.replace(values=(ir.Add(bounded, ir.const(value.type, amount)),))

    return {"build_loop_nest": lambda body: ir.rewrite(body, spoil)}


@pytest.mark.parametrize(
    ("rows", "result", "amount"),
    [
        ([[1e9] * 8, [1.1] * 8], hl.f32, 0.5),
        ([[np.inf] * 8], hl.f32, 0),
        ([[1.1] * 8], hl.i32, 1),
    ],
    ids=["beside a large value", "in place of infinity", "by one in an integer"],
)
def test_the_tolerance_does_not_hide_an_error(rows, result, amount):
    f = hl.Func("f")
    f[x] = result(row_sums(rows)[x])
    assert check(f, [len(rows)]).ok
    (fault,) = check(f, [len(rows)], passes_after=off_by(amount, f)).faults
    assert (fault.kind, fault.coordinates) == ("wrong_value", (len(rows) - 1,))


@pytest.mark.parametrize(
    "result",
    [
        lambda sums: sums[x + 1] - sums[x],
        lambda sums: sums[x] + 1000 - 1000,
        lambda sums: hl.i32(sums[x] * 2**16),
        lambda sums: hl.u8(hl.i32(sums[x] * 2**16)),
        lambda sums: hl.sqrt(sums[x] - sums[x + 1]),
    ],
    ids=["cancelled", "rounded again", "truncated", "wrapped", "on the edge of NaN"],
)
def test_what_is_made_of_a_reordered_sum_is_within_tolerance(result):
    rng = np.random.default_rng(0)
    row = rng.uniform(0, 4, 16)
    f = hl.Func("f")
    f[x] = result(row_sums([rng.permutation(row) for _ in range(301)]))
    check(f, [300], reference=False).raise_if_failed()


@pytest.mark.parametrize("type_", [hl.Float(16), hl.BFloat(16)], ids=str)
def test_a_reordered_sum_of_halves(type_):
    sums = row_sums(np.random.default_rng(0).uniform(0, 4, (9, 8)), type_)
    check(sums, [9]).raise_if_failed()
    assert check(sums, [9], passes_after=off_by(8, sums)).faults
