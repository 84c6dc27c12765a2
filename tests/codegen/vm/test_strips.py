"""Strips and accumulations on the vm, against the reference."""

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis import index
from tests.codegen.vm.programs import STRIP, at, check, instructions, loop, memory, noise, run

WIDTHS = [ir.UINT8, ir.INT16, ir.FLOAT32, ir.INT64]


def pair(type_, count):
    source, out = memory("in", type_), memory("out", type_)
    return source, out, {source: noise(type_, count), out: noise(type_, count, seed=1)}


@pytest.mark.parametrize("type_", WIDTHS, ids=str)
@pytest.mark.parametrize("stride", [1, 2, 3, 4, 5, -1, -2])
def test_strided_loads_and_stores(type_, stride):
    source, out, arrays = pair(type_, 1000)
    step = ir.Var("step", ir.INDEX, -8, 8)
    for factor in (stride, step):
        for reads, writes in ((factor, 1), (1, factor)):

            def copy(i, reads=reads, writes=writes):
                return ir.Store(out, at((i, writes), 500), ir.Load(source, at((i, reads), 499)))

            check(loop(71, copy, STRIP), arrays, {step: stride})


@pytest.mark.parametrize("type_", WIDTHS, ids=str)
@pytest.mark.parametrize("count", [2, 3, 4])
def test_stores_that_fill_a_run_are_interleaved(type_, count):
    source, out, arrays = pair(type_, 300)

    def body(i):
        return [ir.Store(out, at((i, count), k), ir.Load(source, at(i, k))) for k in range(count)]

    assert f"interleave{count}" in check(loop(70, body, STRIP), arrays)


@pytest.mark.parametrize("type_", WIDTHS, ids=str)
@pytest.mark.parametrize(
    "by", [ir.UINT8, ir.INT8, ir.UINT16, ir.INT32, ir.UINT32, ir.INT64], ids=str
)
def test_gathers_and_scatters(type_, by):
    source, out, arrays = pair(type_, 400)
    order = memory("order", by)
    arrays[order] = np.random.default_rng(0).permutation(103) - 50 * by.is_signed

    def body(i):
        place = ir.Cast(ir.INDEX, ir.Load(order, i))
        return ir.Store(out, at(place, 50), ir.Load(source, at((place, 2), i, 100)))

    assert {"gather", "scatter"} <= set(check(loop(103, body, STRIP), arrays))


@pytest.mark.parametrize("strides", [(1, 5, 15), (1, 6, 20), (0, 1, 3), (7, 0, -1), (3, 1, 0)])
@pytest.mark.parametrize("axes", [2, 3, 4])
def test_strips_of_several_axes(strides, axes):
    source, out, arrays = pair(ir.INT32, 4000)

    def store(*counters):
        x, y, z, w = (*counters, 0, 0)[:4]
        place = at(*zip((x, y, z), strides, strict=True), 200)
        value = ir.Add(ir.Load(source, place), ir.Cast(ir.INT32, place))
        return ir.Store(out, at(x, (y, 7), (z, 28), (w, 1500)), value)

    def nest(extents, counters=()):
        if not extents:
            return store(*counters)
        return loop(extents[0], lambda i: nest(extents[1:], (i, *counters)), STRIP, first=1)

    check(nest({2: [130, 5], 3: [45, 3, 5], 4: [1, 45, 3, 5]}[axes]), arrays)


def test_a_triangular_nest():
    source, out, arrays = pair(ir.INT32, 100)

    def row(y):
        return loop(3, lambda x: ir.Store(out, at(x, (y, 9)), ir.Load(source, x)), STRIP, first=y)

    check(loop(9, row, STRIP), arrays)


def test_loaded_values_outlast_a_store_to_their_memory():
    a, b, arrays = pair(ir.INT32, 700)
    old = ir.Var("old")

    def body(i):
        return [
            ir.LetStmt(old, ir.Load(a, i)),
            ir.Store(a, i, ir.Add(ir.Load(a, i), ir.Load(b, i))),
            ir.Store(b, i, ir.Sub(ir.Add(ir.Load(a, i), ir.Load(b, i)), ir.Mul(old, old))),
        ]

    check(loop(700, body, STRIP), arrays)


def test_a_stored_value_can_be_used_again():
    source, out, arrays = pair(ir.INT32, 200)

    def body(i):
        double = ir.Add(ir.Load(source, i), ir.Load(source, i))
        return [ir.Store(out, i, double), ir.Store(out, at(i, 100), ir.Mul(double, double))]

    check(loop(100, body, STRIP), arrays)


@pytest.mark.parametrize("flag", [0, 1])
def test_branches(flag):
    source, out, arrays = pair(ir.INT32, 600)
    uniform, zero = ir.Var("flag", ir.BOOL), ir.const(ir.INT32, 0)

    def body(i):
        here = ir.Load(source, i)
        square, flip = ir.Mul(here, here), ir.Store(out, i, ir.Sub(zero, ir.Load(out, i)))
        beyond = ir.Store(out, i, ir.Load(source, at(i, 300)))
        return [
            ir.IfThenElse(uniform, ir.Store(out, i, square)),
            ir.IfThenElse(ir.LT(ir.Load(out, i), zero), flip, ir.IfThenElse(uniform, flip)),
            ir.IfThenElse(ir.LT(i, at(300)), ir.IfThenElse(ir.LT(square, here), flip, beyond)),
            ir.Store(out, i, ir.Select(uniform, ir.Load(out, i), square), ir.LT(here, zero)),
        ]

    check(loop(600, body, STRIP), arrays, {uniform: flag})


@pytest.mark.parametrize("type_", [ir.UINT8, ir.INT32, ir.FLOAT32, ir.FLOAT64], ids=str)
def test_histograms_and_totals_keep_their_order(type_):
    source, out, arrays = pair(type_, 1100)
    bins = memory("bins", ir.UINT8)
    arrays[bins] = noise(ir.UINT8, 1100) % 5

    def update(operation, place):
        def body(i):
            cell = place(i)
            return ir.Store(out, cell, operation(ir.Load(out, cell), ir.Load(source, i)))

        return check(loop(1100, body), arrays)

    assert "scatter_add" in update(ir.Add, lambda i: ir.Cast(ir.INDEX, ir.Load(bins, i)))
    for operation, name in ((ir.Add, "add"), (ir.Min, "min"), (ir.Max, "max")):
        assert f"fold_{name}" in update(operation, lambda _: at(3))


@pytest.mark.parametrize("is_total", [False, True])
def test_a_guarded_accumulation_reads_only_where_its_guard_holds(is_total):
    source, out, arrays = pair(ir.FLOAT32, 600)

    def body(i):
        is_even = index.equal(index.modulo(i, 2), 0)
        cell = at(3) if is_total else index.modulo(i, 7)
        amount = ir.Load(source, ir.Select(is_even, i, at(1 << 45)))
        return ir.IfThenElse(is_even, ir.Store(out, cell, ir.Add(ir.Load(out, cell), amount)))

    assert "scatter_add_if" in check(loop(600, body), arrays)


@pytest.mark.parametrize("flags", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_chosen_vector_lasts_until_it_is_used(flags):
    source, out, arrays = pair(ir.INT32, 600)
    p, q = ir.Var("p", ir.BOOL), ir.Var("q", ir.BOOL)

    def body(i):
        a = ir.Load(source, i)
        chosen = ir.Select(p, ir.Select(q, ir.Mul(a, a), a), ir.Sub(ir.Load(out, i), a))
        other = ir.Max(ir.Min(a, ir.Cast(ir.INT32, i)), ir.Div(a, ir.const(ir.INT32, 7)))
        return ir.Store(out, i, ir.Sub(chosen, other))

    assert "choose" in check(loop(600, body, STRIP), arrays, dict(zip((p, q), flags, strict=True)))


def test_a_scan_is_not_an_accumulation():
    _, out, arrays = pair(ir.FLOAT32, 100)
    body = loop(
        99, lambda i: ir.Store(out, at(i, 1), ir.Add(ir.Load(out, at(i, 1)), ir.Load(out, i)))
    )
    assert "repeat" in check(body, arrays)


@pytest.mark.parametrize("type_", [ir.FLOAT32, ir.FLOAT64], ids=str)
@pytest.mark.parametrize(("width", "rows", "planes"), [(27, 9, 1), (91, 1, 1), (5, 4, 2)])
@pytest.mark.parametrize("shared", [True, False])
def test_sums_of_products(type_, width, rows, planes, shared):
    source, out, arrays = pair(type_, 600)

    def store(k, z, y, x):
        cell = at(x, (y, 30), (z, 300))
        dense = ir.Load(source, at(x, (k, 40), (y, 0 if shared else 2), z))
        product = ir.Mul(ir.Load(source, at((k, -1), (y, 11), 20)), dense)
        return ir.Store(out, cell, ir.Add(ir.Load(out, cell), product))

    def axis(extent, body):
        return loop(extent, body, STRIP, first=1 - (extent == 2)) if extent > 1 else body(0)

    def step(k):
        return axis(
            planes, lambda z: axis(rows, lambda y: axis(width, lambda x: store(k, z, y, x)))
        )

    assert "contract" in check(loop(6, step, first=2), arrays)


@pytest.mark.parametrize("type_", [ir.FLOAT32, ir.FLOAT64], ids=str)
def test_a_sum_of_products_that_pauses_to_poll_keeps_its_order(type_):
    steps, width = (1 << 17) + 5, 11
    source, out, arrays = pair(type_, 2 * steps + width)

    def store(k, x):
        product = ir.Mul(ir.Load(source, at(x, k)), ir.Load(source, at((k, 2))))
        return ir.Store(out, x, ir.Add(ir.Load(out, x), product))

    body = loop(steps, lambda k: loop(width, lambda x: store(k, x), STRIP))
    assert "contract" in instructions(body, arrays)
    data = arrays[source]
    terms = ([arrays[out][[x]], data[x:][:steps] * data[::2][:steps]] for x in range(width))
    expected = [np.cumsum(np.concatenate(row))[-1] for row in terms]
    assert run(body, arrays)[out][:width].tolist() == expected


def test_a_sum_of_no_products_touches_nothing():
    source, out, arrays = pair(ir.FLOAT32, 10)
    steps = ir.Var("steps", ir.INDEX)

    def store(k, x):
        cell, product = at(x, 1 << 45), ir.Mul(ir.Load(source, x), ir.Load(source, k))
        return ir.Store(out, cell, ir.Add(ir.Load(out, cell), product))

    body = loop(steps, lambda k: loop(8, lambda x: store(k, x), STRIP))
    assert "contract" in check(body, arrays, {steps: 0})


def test_clamped_and_divided_indices():
    source, out, arrays = pair(ir.FLOAT32, 700)

    def body(i):
        places = (index.clamp(at(i, -5), 0, 50), index.divide(i, 3), index.modulo(at(i, -9), 8))
        return ir.Store(out, i, ir.Load(source, at(*places)))

    check(loop(700, body, STRIP), arrays)


@pytest.mark.parametrize("flag", [0, 1])
def test_a_value_that_a_branch_reads_again_is_not_used_after_it(flag):
    a, out, arrays = pair(ir.INT32, 300)
    uniform = ir.Var("flag", ir.BOOL)

    def body(i):
        double = ir.Add(ir.Load(a, i), ir.Load(a, i))
        larger = ir.Max(ir.Div(ir.Load(a, i), ir.const(ir.INT32, 7)), double)
        update = ir.block(ir.Store(a, i, double), ir.Store(out, at(i, 100), larger))
        return [
            ir.Store(out, i, double),
            ir.IfThenElse(uniform, update),
            ir.Store(out, at(i, 200), double),
        ]

    check(loop(100, body, STRIP), arrays, {uniform: flag})
