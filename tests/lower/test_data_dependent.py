"""Coordinates that come from floats, bits and other Funcs."""

import math

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.lower.helpers import program_after, stores

x, y, yo, yi = hl.vars("x y yo yi")
PIXELS = np.arange(8 * 10, dtype=np.uint8).reshape(8, 10)


def resize(scale):
    factor, image = hl.Param(hl.Float(32), "factor", scale), hl.Buffer(PIXELS)
    source, rows, out = hl.Func(), hl.Func(), hl.Func()
    source[x, y] = image[x, y] + 1
    rows[x, y] = source[x, hl.i32(y * factor)] + image[x, hl.i32(y * factor)]
    out[x, y] = rows[hl.i32(hl.floor(x * factor)), y]
    return source, rows, out.split(y, yo, yi, 4)


@pytest.mark.parametrize("source_at", [yo, yi], ids=str)
@pytest.mark.parametrize("is_stored_at_root", [False, True])
def test_a_resampled_producer_needs_no_more_input_for_being_tiled(source_at, is_stored_at_root):
    source, rows, out = resize(0.5)
    rows.compute_at(out, yi)
    source.compute_at(out, source_at)
    if is_stored_at_root:
        source.store_root()
    assert stores(out, [20, 16])[source.name()] == 10 * (8 if source_at.name() == "yo" else 16)


@pytest.mark.parametrize("scale", [math.nan, math.inf, -math.inf, 1e30])
def test_a_scale_that_means_nothing_is_refused(scale):
    source, rows, out = resize(scale)
    rows.compute_at(out, yi)
    source.store_root().compute_at(out, yi)
    with pytest.raises(hl.HalideError, match=r"is accessed at|far outside"):
        out.realize([20, 16], engine="vm")


def test_shifts_and_masks_of_coordinates_are_index_arithmetic():
    image, out = hl.Buffer(PIXELS), hl.Func()
    out[x, y] = image[(x << 1) + (y & 1), y >> 1] + image[x, y & ~1]
    out.vectorize(x, 4)
    loads = ir.find(program_after(out, "vectorize_loops").body, ir.Load)
    assert {load.index.stride.value for load in loads} == {1, 2}
    assert stores(out, [5, 8])[out.name()] == 8 * 8


def test_garbage_from_a_rounded_up_tail_cannot_leave_a_table():
    table, level, looked_up, out = hl.funcs("table level looked_up out")
    table[x] = x * x
    level[x] = hl.clamp(hl.i32(hl.Buffer(PIXELS[0])[x]), 0, 3)
    looked_up[x] = table[level[x]]
    out[x] = looked_up[x]
    for func in (table, level, looked_up):
        func.compute_root()
    looked_up.vectorize(x, 8, hl.TailStrategy.RoundUp)
    assert stores(out, [5])[table.name()] == 4
