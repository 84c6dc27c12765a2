"""Buffers, parameters and boundary conditions."""

import numpy as np
import pytest

from conformance.api.support import UNTOUCHED, buffer, i32, listed, over, realized


def test_a_buffer_shares_memory_and_reverses_the_axes(hl):
    array = np.arange(24, dtype=i32).reshape(2, 3, 4)
    image = over(hl, array, mins=[10, 0, -1])
    shape = [(d.min(), d.extent(), d.stride()) for d in map(image.dim, range(3))]
    assert shape == [(10, 4, 1), (0, 3, 4), (-1, 2, 12)]
    assert image[13, 1, 0] == 19
    image[10, 0, -1] = 99
    assert array[0, 0, 0] == 99
    assert np.shares_memory(np.asarray(image), array)
    with pytest.raises(IndexError):
        image[9, 0, 0]


def test_contents_are_read_at_each_run(hl):
    array = np.array([1, 2], i32)
    x, f, image = hl.Var("x"), hl.Func("f"), hl.Buffer(array)
    f[x] = image[x] * 2
    assert listed(f.realize([2])) == [2, 4]
    array[0] = 50
    assert listed(f.realize([2])) == [100, 4]


def test_inputs_with_any_strides(hl):
    array = np.arange(24, dtype=i32).reshape(4, 6)
    backwards, transposed = hl.Buffer(array[::-1, ::-2]), hl.Buffer(array.T)
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = (backwards[x, y], transposed[x, y])
    f.vectorize(x, 2)
    assert listed(f.realize([3, 2])) == ([[23, 21, 19], [17, 15, 13]], [[0, 6, 12], [1, 7, 13]])


def test_an_output_with_gaps_between_its_cells(hl):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + 10 * y
    f.vectorize(x, 2).output_buffer().dim(0).set_stride(hl.Expr())
    array = np.full((3, 5), UNTOUCHED, i32)
    f.realize(hl.Buffer(array[::-2, ::2]))
    assert array.tolist() == [[10, 77, 11, 77, 12], [77] * 5, [0, 77, 1, 77, 2]]


def test_an_image_param_takes_buffers_of_any_shape(hl):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = image[image.dim(0).max() - x] + 100 * image.width()
    image.set(buffer(hl, [1, 2, 3]))
    assert listed(f.realize([3])) == [303, 302, 301]
    image.set(buffer(hl, [8, 9], mins=[-40]))
    assert listed(f.realize([2])) == [209, 208]


def test_params_of_each_kind(hl):
    kinds = [(hl.Bool(), True), (hl.Int(8), -128), (hl.UInt(16), 65535), (hl.Int(64), -(2**40))]
    kinds += [(hl.Float(32), 0.375), (hl.Float(64), -2.5)]
    params = [hl.Param(type_, f"p{at}") for at, (type_, _) in enumerate(kinds)]
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = tuple(map(hl.Expr, params))
    for param, (_, value) in zip(params, kinds, strict=True):
        param.set(value)
    assert listed(f.realize([1])) == ([True], [-128], [65535], [-(2**40)], [0.375], [-2.5])


def test_infer_input_bounds(hl):
    image = hl.ImageParam(hl.Int(32), 2, "image")
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = image[x - 1, y / 2] + image[2 * x + 1, y / 2]
    f.infer_input_bounds([4, 5])
    assert [(d.min(), d.max()) for d in map(image.get().dim, range(2))] == [(-1, 7), (0, 2)]


BOUNDARIES = {
    "repeat_edge": [1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3, 3],
    "repeat_image": [2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2],
    "mirror_image": [2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1, 2],
    "mirror_interior": [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2],
    "constant_exterior": [9, 9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9, 9],
}


def extend(hl, name, source, *bounds):
    exterior = [9] if name == "constant_exterior" else []
    return getattr(hl.BoundaryConditions, name)(source, *exterior, *bounds)


@pytest.mark.parametrize("lanes", [1, 4])
def test_boundary_conditions(hl, lanes):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = tuple(extend(hl, name, image)[x - 3] for name in BOUNDARIES)
    if lanes > 1:
        f.vectorize(x, lanes)
    image.set(buffer(hl, [1, 2, 3], mins=[2]))
    assert listed(f.realize([13])) == tuple(BOUNDARIES.values())
    image.set(buffer(hl, [5], mins=[-1]))
    assert listed(f.realize([4])) == (*[[5, 5, 5, 5]] * 4, [9, 9, 5, 9])


def test_a_boundary_on_some_dimensions_of_a_func(hl):
    x, y, f, g = hl.Var("x"), hl.Var("y"), hl.Func("f"), hl.Func("g")
    f[x, y] = x + 10 * y
    g[x, y] = extend(hl, "repeat_edge", f, [(1, 2)])[x, y]
    assert realized(hl, g, [4, 2], mins=[0, -1]) == [[-9, -9, -8, -8], [1, 1, 2, 2]]


def test_a_boundary_makes_any_index_safe(hl):
    image, indices = buffer(hl, [[1, 2], [3, 4]]), buffer(hl, [-1000, 0, 1, 1000])
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = extend(hl, "repeat_edge", image)[indices[x], indices[3 - x]]
    assert listed(f.realize([4])) == [3, 3, 2, 2]
