"""Buffers are views: changing their shape never copies or moves an element."""

import numpy as np

import pyhalide as hl

x = hl.Var("x")


def grid():
    array = np.arange(12, dtype=np.int16).reshape(3, 4)
    return array, hl.Buffer(array)


def test_memory_is_shared_both_ways():
    array, buffer = grid()
    buffer[3, 1] = -1
    np.asarray(buffer)[2, 0] = -2
    assert (array[1, 3], buffer[0, 2]) == (-1, -2)
    assert not np.shares_memory(np.array(buffer), array)
    assert not np.shares_memory(np.asarray(buffer.copy()), array)


def test_views_keep_each_element_at_its_coordinates():
    _, buffer = grid()
    window = buffer.cropped([(1, 2), (1, 2)])
    assert repr(window) == "<halide.Buffer of type int16 shape:[[1,2,1],[1,2,4]]>"
    assert window[2, 1] == window.transposed(0, 1)[1, 2] == window.sliced(1)[2] == 6
    assert window.translated([10, -1])[12, 0] == window.embedded(1, 7)[2, 7, 1] == 6
    assert buffer.left() == 0


def test_copy_from_takes_only_the_shared_coordinates():
    _, buffer = grid()
    corner = hl.Buffer(hl.Int(16), [2, 2])
    corner.set_min([3, -1])
    corner.copy_from(buffer)
    assert np.asarray(corner).tolist() == [[0, 0], [3, 0]]


def test_an_interleaved_buffer_has_its_channels_innermost():
    buffer = hl.Buffer.make_interleaved(hl.UInt(8), 5, 4, 3)
    assert [buffer.dim(d).stride() for d in range(3)] == [3, 15, 1]


def test_a_pipeline_follows_a_buffer_that_moves():
    data = np.array([1, 2, 3], np.uint64)
    data.flags.writeable = False
    table = hl.Buffer(data)
    f = hl.lambda_func(x, table[x])
    assert np.asarray(f.realize([2])).tolist() == [1, 2]
    table.set_min([-1])
    assert np.asarray(f.realize([2])).tolist() == [2, 3]


def test_inferred_inputs_cover_exactly_what_is_read():
    image = hl.ImageParam(hl.UInt(8), 1)
    hl.lambda_func(x, image[x - 2] + image[2 * x]).infer_input_bounds([5])
    assert (image.get().left(), image.get().right()) == (-2, 8)


def inferred_shape(constrain):
    """The (min, extent, stride) of each dimension of an input that a run then accepts."""
    y, c = hl.vars("y c")
    image = hl.ImageParam(hl.UInt(16), 3)
    constrain(image)
    f = hl.lambda_func(x, y, c, image[x + 5, y, c])
    f.infer_input_bounds([4, 2, 3])
    assert not np.asarray(f.realize([4, 2, 3], engine="reference")).any()
    return [(side.min(), side.extent(), side.stride()) for side in map(image.get().dim, range(3))]


def test_inferred_inputs_meet_their_constraints():
    pitch = hl.Param(hl.Int(32), "pitch", 7)
    assert inferred_shape(lambda im: None) == [(5, 4, 1), (0, 2, 4), (0, 3, 8)]
    assert inferred_shape(lambda im: im.dim(0).set_min(0))[0] == (0, 9, 1)
    assert inferred_shape(lambda im: im.dim(0).set_min(im.left() / 4 * 4))[0] == (4, 5, 1)
    assert inferred_shape(lambda im: im.dim(2).set_bounds(-1, pitch))[2] == (-1, 7, 8)
    assert inferred_shape(lambda im: im.dim(1).set_stride(-pitch))[1:] == [(0, 2, -7), (0, 3, 14)]
    interleaved = inferred_shape(lambda im: im.dim(0).set_stride(3).dim(2).set_stride(1))
    assert interleaved == [(5, 4, 3), (0, 2, 12), (0, 3, 1)]
