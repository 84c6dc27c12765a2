"""Awkward buffers give the same results as plain ones."""

from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.internals import bound
from pyhalide.engines import executable_for
from pyhalide.engines.buffers import allocate, isolate
from pyhalide.graph import Arguments, Region, View
from pyhalide.ir import INT32, Array

x, y, c, xi, yi = map(hl.Var, ["x", "y", "c", "xi", "yi"])


@pytest.mark.parametrize(("source", "destination"), [(0, 0), (0, 5), (5, 0), (0, 15), (0, 16)])
def test_an_input_that_overlaps_the_output_is_read_as_it_was(engine, source, destination):
    memory = np.arange(40, dtype=np.int32)
    expected = memory.copy()
    expected[destination : destination + 16] = memory[source : source + 16][::-1] * 10
    row, flipped = hl.Buffer(memory[source : source + 16]), hl.Func("flipped")
    flipped[x] = row[15 - x] * 10
    flipped.vectorize(x, 4).realize(hl.Buffer(memory[destination:][:16]), engine=engine)
    assert memory.tolist() == expected.tolist()


def test_an_overlapping_input_keeps_its_strides(engine):
    memory = np.arange(16, dtype=np.int32)
    row, result = hl.ImageParam(hl.Int(32), 1, "row"), hl.Func("result")
    row.dim(0).set_stride(-2)
    result[x] = row[x] * row.dim(0).stride()
    row.set(hl.Buffer(memory[::-2]))
    result.realize(hl.Buffer(memory[:8]), engine=engine)
    assert memory[:8].tolist() == [-30, -26, -22, -18, -14, -10, -6, -2]


def test_outputs_may_interleave_but_not_overlap(engine):
    pair = hl.Func("pair")
    pair[x, y] = (x + y, -x - y)
    memory = np.zeros((2, 2, 3), np.int32)
    pair.realize([hl.Buffer(memory[:, 0]), hl.Buffer(memory[:, 1])], engine=engine)
    assert memory.tolist() == [[[0, 1, 2], [0, -1, -2]], [[1, 2, 3], [-1, -2, -3]]]
    with pytest.raises(hl.HalideError, match=r"two components of pair.* overlap"):
        pair.realize([hl.Buffer(memory[:, 0]), hl.Buffer(memory[0])], engine=engine)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (np.zeros(4, np.int16), "type int32.*type int16"),
        (np.zeros(4, np.float32), "type int32.*type float32"),
        (np.zeros(4, np.dtype(np.int32).newbyteorder()), "type int32.*type [<>]i4"),
        (np.zeros((4, 1), np.int32), "1 dimensions.*2 dimensions"),
        (np.frombuffer(bytes(16), np.int32), "writable.*read-only"),
        (np.zeros(17, np.uint8)[1:].view(np.int32), "not aligned"),
    ],
)
def test_the_call_entry_does_not_trust_its_caller(fast_engine, data, complaint):
    result = hl.Func("result")
    result[x] = x + 1
    pipeline, arguments = bound(result, [4])
    arguments = replace(arguments, views={pipeline.outputs[0]: (View(data, (0,)),)})
    with pytest.raises(hl.HalideError, match=f"result.*{complaint}"):
        executable_for(pipeline).run(arguments, fast_engine)
    assert not data.any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1)])
@pytest.mark.parametrize("order", "CF")
def test_axes_of_one_element(engine, shape, order):
    pixels = np.arange(np.prod(shape), dtype=np.int32).reshape(shape, order=order)
    image, result = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func("result")
    result[x, y] = image[x, y]
    image.set(hl.Buffer(pixels))
    copy = np.full_like(pixels, -1)
    result.realize(hl.Buffer(copy), engine=engine)
    assert copy.tolist() == pixels.tolist()


@pytest.mark.parametrize("tail", ["RoundUp", "ShiftInwards", "GuardWithIf", "RoundUpAndBlend"])
@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (9, 5), (0, 3), (3, 0)])
def test_realize_crops_away_the_tails(engine, tail, sizes):
    pair = hl.Func("pair")
    pair[x, y] = (x + 10 * y, hl.u8(x))
    pair.tile(x, y, xi, yi, 8, 4, getattr(hl.TailStrategy, tail)).vectorize(xi)
    wide, narrow = pair.realize(list(sizes), engine=engine)
    rows, columns = np.indices(sizes[::-1])
    np.testing.assert_array_equal(np.asarray(wide), (columns + 10 * rows).astype("i4"), strict=True)
    np.testing.assert_array_equal(np.asarray(narrow), columns.astype("u1"), strict=True)
    assert [wide.dim(d).min() for d in range(2)] == [0, 0]


def test_the_region_allocated_follows_the_params(engine):
    factor, result = hl.Param(hl.Int(32), "factor"), hl.Func("result")
    result[x] = x
    result.split(x, x, xi, factor, hl.TailStrategy.RoundUp)
    for value in (2, 50, 3):
        factor.set(value)
        assert np.asarray(result.realize([5], engine=engine)).tolist() == [0, 1, 2, 3, 4]


def test_realize_lays_out_an_interleaved_output(engine):
    result = hl.Func("result")
    result[x, y, c] = hl.u8(x + 10 * y + 100 * c)
    result.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1)
    array = np.asarray(result.realize([4, 2, 3], engine=engine))
    assert array.strides == (1, 12, 3)
    assert array[:, 1, 3].tolist() == [13, 113, 213]
    with pytest.raises(hl.HalideError, match="strides demanded of result"):
        result.realize([4, 2, 5], engine=engine)


def test_realize_pads_rows_that_must_be_aligned(engine):
    result = hl.Func("result")
    result[x, y] = hl.u8(x + 10 * y)
    rows = result.output_buffer().dim(1)
    rows.set_stride(rows.stride() // 16 * 16)
    array = np.asarray(result.realize([17, 2], engine=engine))
    assert array.strides == (32, 1)
    assert array[:, 16].tolist() == [16, 26]


@pytest.mark.parametrize("strides", [(1, 5), (-1, 5), (3, -15), (3, 1)])
def test_an_allocation_holds_every_cell_apart(strides):
    data = allocate(Array("f", (INT32,), 2), np.dtype("i4"), (5, 3), strides)
    data[...] = np.arange(15).reshape(5, 3)
    assert data.ravel().tolist() == list(range(15))
    assert data.strides == tuple(4 * stride for stride in strides)


def test_plain_buffers_are_not_copied():
    source, result = Array("source", (INT32,), 1), Array("result", (INT32,), 1)
    memory = np.zeros(8, np.int32)
    views = {source: (View(memory[:4], (0,)),), result: (View(memory[4:], (0,)),)}
    plain = isolate(Arguments(views, {result: Region((0,), (4,))}, {}))
    assert all(plain.views[array][0] is views[array][0] for array in views)
