"""Making Buffers, asking their shapes, changing those, and their contents."""

import numpy as np
import pytest

from conformance.api.lines import NOT_RUN, Differs, Raises, check_line, table
from conformance.api.support import i16, listed, over


def shape(b):
    return [
        (side.min(), side.extent(), side.stride()) for side in map(b.dim, range(b.dimensions()))
    ]


def check(hl, line, outcome):
    """`b` is 4 wide, 3 high and 2 deep, starts at (10, 20, 0), and counts up from 0."""
    array = np.arange(24, dtype=i16).reshape(2, 3, 4)
    check_line(hl, line, outcome, array=array, b=over(hl, array, [10, 20]), shape=shape)


@table(
    {
        "shape(hl.Buffer(hl.Int(8), [2, 3], [1, 0], 'named'))": [(0, 2, 3), (0, 3, 1)],
        "hl.Buffer(type=hl.Int(8), sizes=[2], name='named').name()": "named",
        "c = hl.Buffer.make_scalar(hl.Float(64)); c[()] = 2.5; (c.dimensions(), c[()])": (0, 2.5),
        "shape(hl.Buffer.make_interleaved(hl.UInt(8), 5, 4, 3))": [
            (0, 5, 3),
            (0, 4, 15),
            (0, 3, 1),
        ],
        "shape(hl.Buffer.make_with_shape_of(b.sliced(0)))": [(20, 3, 1), (0, 2, 3)],
        "c = b.copy(); b.fill(0); (shape(c) == shape(b), c[13, 22, 1])": (True, 23),
        "c = hl.Buffer(b); c.fill(7); (int(array[1, 2, 3]), c.same_as(b), b.same_as(b))": (
            (7, False, True)
        ),
        "(b.defined(), hl.Buffer().defined())": (True, False),
        "shape(hl.Buffer(np.zeros(3)[:, None]))": [(0, 1, 1), (0, 3, 1)],
        "b.set_name('other'); b.name()": "other",
        "np.asarray(hl.Buffer(np.array([True, False]))).dtype": np.dtype(bool),
        "hl.Buffer(bytearray(b'ab')).type() == hl.UInt(8)": True,
    }
)
def test_making(hl, line, outcome):
    check(hl, line, outcome)


@table(
    {
        "(b.width(), b.height(), b.channels(), b.sliced(2).channels())": (4, 3, 2, 1),
        "(b.left(), b.right(), b.top(), b.bottom())": (10, 13, 20, 22),
        "(b.number_of_elements(), b.size_in_bytes(), b.sliced(0).size_in_bytes())": (24, 48, 42),
        "[b.contains(at) for at in ([13, 22, 1], [10], [14], [10, 19])]": [1, 1, 0, 0],
        "b.contains([0] * 4)": Raises("Too many", ValueError),
        "b[10, 20]": Raises("dimensions", ValueError),
        "(isinstance(b.dim(1), hl.BufferDimension), b.dim(1).max())": (True, 22),
        "b.dim(3)": Differs(NOT_RUN, Raises("no dimension 3")),
    }
)
def test_asking(hl, line, outcome):
    check(hl, line, outcome)


# The method that changes a Buffer, the one that gives a view, their arguments, and the result.
@pytest.mark.parametrize(
    ("change", "view", "arguments", "expected", "first"),
    [
        ("crop", "cropped", (1, 21, 2), [(10, 4, 1), (21, 2, 4), (0, 2, 12)], 4),
        ("translate", "translated", (0, -3), [(7, 4, 1), (20, 3, 4), (0, 2, 12)], 0),
        ("translate", "translated", ([1, 2],), [(11, 4, 1), (22, 3, 4), (0, 2, 12)], 0),
        ("transpose", "transposed", (0, 2), [(0, 2, 12), (20, 3, 4), (10, 4, 1)], 0),
        ("transpose", "transposed", ([1, 2, 0],), [(0, 2, 12), (10, 4, 1), (20, 3, 4)], 0),
        ("slice", "sliced", (1, 22), [(10, 4, 1), (0, 2, 12)], 8),
        ("slice", "sliced", (0,), [(20, 3, 4), (0, 2, 12)], 0),
        ("embed", "embedded", (1, 7), [(10, 4, 1), (7, 1, 24), (20, 3, 4), (0, 2, 12)], 0),
    ],
)
def test_changing_the_shape_moves_no_element(hl, change, view, arguments, expected, first):
    array = np.arange(24, dtype=i16).reshape(2, 3, 4)
    image = over(hl, array, [10, 20])
    before, viewed = shape(image), getattr(image, view)(*arguments)
    assert shape(image) == before
    getattr(image, change)(*arguments)
    for result in image, viewed:
        assert shape(result) == expected
        assert result[[low for low, _, _ in expected]] == first
        assert np.shares_memory(np.asarray(result), array)


@table(
    {
        "b.crop([(11, 2), (22, 1)]); listed(b)": [[[9, 10]], [[21, 22]]],
        "b.fill(2.5)": Raises("Unable to cast", RuntimeError),
        "b[10, 20, 0] = 2**15": Raises("Unable to cast", RuntimeError),
        "b.fill(2.0) or b[10, 20, 0]": Differs(Raises("Unable to cast", RuntimeError), 2),
        "b.add_dimension(); shape(b)[3]": (0, 1, 24),
        "c = b.reverse_axes(); (c[1, 22, 13], np.asarray(c).shape)": (23, (4, 3, 2)),
        "b.crop(0, 12, 3)": Differs(NOT_RUN, Raises("Can't crop")),
        "b.fill(-3); (b.all_equal(-3), b.all_equal(3), int(array.max()))": (True, False, -3),
        "seen = []; b.cropped(2, 1, 1).cropped(0, 12, 2).for_each_element(seen.append); seen[:3]": [
            *([12, 20, 1], [13, 20, 1], [12, 21, 1])
        ],
        "c = buffer(hl, [[[-1, -1]]], i16, [13, 22, 1]); c.copy_from(b); listed(c)": [[[23, -1]]],
        "c = hl.Buffer.make_bounds_query(hl.Int(8), [3]); c.allocate(); c.fill(2); listed(c)": [2]
        * 3,
        "c = b.copy(); c.deallocate(); c.allocate(); shape(c) == shape(b)": True,
    }
)
def test_contents(hl, line, outcome):
    check(hl, line, outcome)


READS = "f[x] = b[x + 10, 20, 0]"


@table(
    {
        "b.set_host_dirty(False); was = b.host_dirty(); b.fill(1); (was, b.host_dirty())": (0, 1),
        "(b.has_device_allocation(), b.device_dirty())": (False, False),
        "[b.copy_to_host(), b.device_sync(), b.device_free(), b.device_detach_native()]": [0] * 4,
        "b.device_deallocate(); b[13, 22, 1]": 23,
        "b.set_host_dirty(False); b.set_device_dirty(); b.device_dirty()": True,
        f"{READS}; b.set_host_dirty(False); b.set_device_dirty(); f.realize([1])": Differs(
            NOT_RUN, Raises("dirty on device")
        ),
        "b.copy_to_device(hl.DeviceAPI.CUDA, hl.get_host_target())": Raises("not supported"),
        "b.device_malloc(hl.get_host_target())": Raises("no GPU feature"),
    }
)
def test_there_is_no_copy_on_a_device(hl, line, outcome):
    check(hl, line, outcome)


def test_a_run_on_a_buffer_with_no_memory_is_a_bounds_query(hl):
    x, f, image = hl.Var("x"), hl.Func("f"), hl.ImageParam(hl.Int(32), 1, "image")
    f[x] = image[2 * x + 1]
    f.vectorize(x, 4, hl.TailStrategy.RoundUp)
    needed, written = (hl.Buffer.make_bounds_query(hl.Int(32), [6]) for _ in range(2))
    image.set(needed)
    f.realize(written)
    assert (shape(needed), shape(written)) == ([(1, 15, 1)], [(0, 8, 1)])

    real = np.full(4, 7, np.int32)
    f.realize(over(hl, real, [8]))
    assert shape(needed) == [(17, 7, 1)] and real.tolist() == [7] * 4
    needed.allocate()
    needed.fill(5)
    f.realize(over(hl, real, [8]))
    assert real.tolist() == [5] * 4


def test_inferred_bounds_may_depend_on_the_shapes_being_inferred(hl):
    x, f = hl.Var("x"), hl.Func("f")
    first, second = (hl.ImageParam(hl.Int(32), 1, name) for name in ("first", "second"))
    f[x] = first[x + 2] + second[x + first.width()] + hl.BoundaryConditions.repeat_edge(first)[-9]
    f.infer_input_bounds([3])
    assert [shape(image.get()) for image in (first, second)] == [[(0, 5, 1)], [(5, 3, 1)]]
    assert len(listed(f.realize([3]))) == 3


@pytest.mark.scheduled
def test_inferred_bounds_suit_the_specialization_that_their_strides_choose(hl):
    x, f, image = hl.Var("x"), hl.Func("f"), hl.ImageParam(hl.Int(32), 1, "image")
    f[x] = image[x]
    image.dim(0).set_stride(hl.Expr())
    f.specialize(image.dim(0).stride() == 1).vectorize(x, 4, hl.TailStrategy.RoundUp)
    f.infer_input_bounds([6])
    assert shape(image.get()) == [(0, 8, 1)]
    assert len(listed(f.realize([6]))) == 6


def test_bounds_that_never_settle_are_refused(hl):
    image = "image = hl.ImageParam(hl.Int(32), 1)"
    line = f"{image}; f[x] = image[x] + image[image.width()]; f.infer_input_bounds([3])"
    check_line(hl, line, Differs(Raises("Invalid arguments", ValueError), Raises("converge")))
