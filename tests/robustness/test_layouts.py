"""Buffers at the extremes of size, place and layout."""

import itertools
import tempfile

import numpy as np
import pytest

import pyhalide as hl

x, y, xi = hl.Var("x"), hl.Var("y"), hl.Var("xi")
LARGE = hl.Target("host-large_buffers")
GUARD = hl.TailStrategy.GuardWithIf

LAYOUTS = {
    "dense": lambda shape: np.zeros(shape, np.int32),
    "fortran": lambda shape: np.zeros(shape, np.int32, order="F"),
    "backwards": lambda shape: np.zeros(shape, np.int32)[::-1, ::-1],
    "upside down": lambda shape: np.zeros(shape, np.int32)[::-1],
    "sparse": lambda shape: np.zeros([3 * n for n in shape], np.int32)[1::3, ::-3],
}


def at(array, *mins):
    """With its last axis as x, whatever the order of its memory."""
    buffer = hl.Buffer(array.T, reverse_axes=False)
    buffer.set_min(mins)
    return buffer


@pytest.fixture(scope="module")
def stencil():
    image, rows, out = hl.ImageParam(hl.Int(32), 2), hl.Func(), hl.Func()
    rows[x, y] = image[x, y] + 2 * image[x + 1, y]
    out[x, y] = rows[x, y] - rows[x, y + 1] + x
    out[x, y] += y
    out.parallel(y).vectorize(x, 4, GUARD).update().vectorize(x, 4, GUARD)
    rows.compute_at(out, y).vectorize(x, 4, GUARD)

    def check(engine, source, result, mins=(0, 0), target=None):
        result[...] = -1
        source[...] = np.random.default_rng(0).integers(1000, size=source.shape)
        summed, (ys, xs) = source[:, :-1] + 2 * source[:, 1:], np.indices(result.shape)
        expected = summed[:-1] - summed[1:] + xs + ys + sum(mins)
        image.set(at(source, *mins))
        out.realize(at(result, *mins), target, engine=engine)
        image.reset()
        assert np.array_equal(result, expected)

    return check


def test_each_layout_into_each_at_each_size_and_place(stencil, engine):
    places = itertools.cycle([(0, 0), (-7, -2), (-(2**30), 2**30 - 9)])
    for source, result in itertools.product(LAYOUTS.values(), repeat=2):
        for height, width in (0, 0), (0, 5), (2, 0), (1, 1), (2, 9):
            arrays = source((height + 1, width + 1)), result((height, width))
            stencil(engine, *arrays, next(places))


@pytest.mark.parametrize("sizes", [[0], [1]])
def test_a_new_output_that_is_empty_or_smaller_than_its_tail(engine, sizes):
    out = hl.Func()
    out[x] = x + 7
    out[x] *= 2
    out.vectorize(x, 8).update().vectorize(x, 8)
    assert np.asarray(out.realize(sizes, engine=engine)).tolist() == [14] * sizes[0]


def test_an_input_that_the_output_crosses(stencil, engine):
    square = np.zeros((7, 7), np.int32)
    for _ in range(2):  # by the end, such calls are repeats
        for result in square[1:, 1:], square.T[:-1, :-1], square[:0:-1, :0:-1]:
            stencil(engine, square, result)
            stencil(engine, square, np.zeros_like(square)[1:, 1:])


def untouched(shape, dtype):
    """Zeros in a sparse file, which take room only where they are used."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


@pytest.mark.parametrize("turn", [np.asarray, np.flipud, np.transpose])
def test_rows_that_span_more_than_2_gib(stencil, engine, turn):
    memory = untouched((6, 2**27), np.int32)
    source, result = turn(memory[:, :6]), turn(memory[:5, 8:13])
    stencil(engine, source, result, target=LARGE)  # these may overlap, for all that is known
    stencil(engine, source, np.zeros((5, 5), np.int32), target=LARGE)
    stencil(engine, np.zeros((6, 6), np.int32), result, target=LARGE)


def test_a_gather_and_a_scatter_beyond_2_to_the_32_elements(engine):
    memory = untouched((5, 2**30 + 64), np.uint8)
    memory[:, -1] = range(1, 6)
    order = hl.Buffer(np.array([4, 0, 3, 1, 2, 4, 4, 0], np.int32))
    image, gathered, row = hl.Buffer(memory), hl.Func(), hl.clamp(order[x], 0, 4)
    gathered[x] = image[image.width() - 1, row]
    result = gathered.vectorize(x, 8).realize([8], LARGE, engine=engine)
    assert np.asarray(result).tolist() == [5, 1, 4, 2, 3, 5, 5, 1]

    counts, r = hl.Func(), hl.RDom(order)
    counts[x, y] = hl.u8(0)
    counts[x, hl.clamp(order[r], 0, 4)] += hl.u8(1)
    counts.realize(hl.Buffer(memory[:, :2]), LARGE, engine=engine)
    assert memory[:, 1].tolist() == [2, 1, 1, 1, 3]


def test_storage_of_more_than_2_gib_needs_the_feature(fast_engine):
    """The other engines would fill all of it."""
    big, out, r = hl.Func("big"), hl.Func(), hl.RDom([(0, 3)])
    big[x, y] = hl.undef(hl.UInt(8))
    big[r * 25_000, r * 25_000] = hl.u8(r + 1)
    out[x] = big[x * 25_000, x * 25_000]
    big.compute_root()
    assert np.asarray(out.realize([3], LARGE, engine=fast_engine)).tolist() == [1, 2, 3]
    assert big.realize([50_001, 50_001], LARGE, engine=fast_engine)[50_000, 50_000] == 3
    for func, sizes in (out, [3]), (big, [50_001, 50_001]):
        with pytest.raises(hl.RunError, match=r"big.* exceeds the maximum size"):
            func.realize(sizes, engine=fast_engine)
