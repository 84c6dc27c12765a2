"""Bounds queries."""

import numpy as np

import pyhalide as hl

x = hl.Var("x")


def inferred(func, image, size):
    image.reset()
    func.infer_input_bounds([size])
    return image.get().dim(0).min(), image.get().dim(0).extent()


def test_answers_follow_the_sizes_and_the_params():
    image, reach, f = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32)), hl.Func()
    f[x] = image[x - reach] + image[x + 2]
    f.vectorize(x, 4, hl.TailStrategy.RoundUp)
    for size, value, expected in [(5, 1, (-1, 11)), (9, 1, (-1, 15)), (5, 3, (-3, 13))] * 2:
        reach.set(value)
        assert inferred(f, image, size) == expected


def test_an_input_that_is_never_read_needs_no_cells():
    image, f = hl.ImageParam(hl.Int(32), 1), hl.Func()
    f[x] = x + image.width()
    assert inferred(f, image, 3) == (0, 0)
    assert np.asarray(f.realize([3])).tolist() == [0, 1, 2]


def test_the_answer_follows_the_shapes_that_it_depends_on():
    image, guide, f = hl.ImageParam(hl.Int(32), 1), hl.ImageParam(hl.Int(32), 1, "guide"), hl.Func()
    f[x] = image[x + guide.width()]
    assert inferred(f, image, 3) == (0, 3)  # nothing is read of the guide, so it is empty
    image.reset()
    guide.set(hl.Buffer(np.zeros(7, np.int32)))
    assert inferred(f, image, 3) == (7, 3)
