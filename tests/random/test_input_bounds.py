"""The input inferred for a random coordinate covers it, and is no larger than Halide's."""

import importlib

import numpy as np
import pytest

import pyhalide
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._indices import draw_index


def case(seed, count=25):
    """Coordinates, the box of x and y, and the values of the Params."""
    choices = Recorded(seed)
    texts = [draw_index(choices, ["x", "y"]) for _ in range(count)]
    box = [(choices.between(-6, 6), choices.between(1, 9)) for _ in "xy"]
    return texts, box, {"shift": choices.between(-2, 2), "count": choices.between(-1, 5)}


def define(hl, texts, box, params):
    x, y = hl.Var("x"), hl.Var("y")
    variables = {"hl": hl, "x": x, "y": y}
    for name, value in params.items():
        variables[name] = hl.Param(hl.Int(32), name)
        variables[name].set(value)
    output = hl.Buffer(hl.Int(32), [extent for _, extent in box])
    output.set_min([first for first, _ in box])
    return (x, y), [eval(text, variables) for text in texts], output


def inferred(module, *arguments):
    """The first and last point needed of an input that is read at each coordinate."""
    hl = importlib.import_module(module)
    args, coordinates, output = define(hl, *arguments)
    images = [hl.ImageParam(hl.Int(32), 1) for _ in coordinates]
    reader = hl.Func()
    reader[args] = sum(image[at] for image, at in zip(images, coordinates, strict=True))
    reader.infer_input_bounds(output)
    return [(image.get().dim(0).min(), image.get().dim(0).max()) for image in images]


def visited(*arguments):
    args, coordinates, output = define(pyhalide, *arguments)
    for at in coordinates:
        func = pyhalide.Func()
        func[args] = at
        func.realize(output, engine="algorithm")
        yield np.min(output), np.max(output)


def not_within(texts, inner, outer):
    rows = zip(texts, inner, outer, strict=True)
    return [(text, a, b) for text, a, b in rows if a[0] < b[0] or a[1] > b[1]]


@pytest.mark.parametrize("seed", range(8))
def test_it_covers_every_point_that_is_read(seed):
    arguments = case(seed)
    assert not_within(arguments[0], visited(*arguments), inferred("pyhalide", *arguments)) == []


@pytest.mark.parametrize(
    ("coordinate", "halides"),
    [
        ("hl.i32(hl.absd(x, y)) / 4", (0, 2)),
        ("x - x % 4", (-4, 0)),
        ("x + hl.i32(y < 1)", (-1, 1)),
        ("hl.select(hl.i32(x * 0.75) > 20, 50, x)", (-1, 1)),
        ("hl.select(x == -9, -9, x)", (-1, 1)),
    ],
)
def test_it_is_no_larger_than_halides(coordinate, halides):
    assert (
        not_within(
            [coordinate], inferred("pyhalide", [coordinate], [(-1, 3), (3, 8)], {}), [halides]
        )
        == []
    )


def test_a_float_coordinate_stays_bounded_under_a_fused_consumer():
    hl = pyhalide
    x, y, xo, xi, t = (hl.Var(name) for name in ("x", "y", "xo", "xi", "t"))
    source, scaled, out = hl.Func("source"), hl.Func("scaled"), hl.Func("out")
    source[x, y] = x + y
    scaled[x, y] = source[hl.i32(x * 0.75), y]
    out[x, y] = scaled[x, y] + scaled[scaled[x, y] % 2, y]
    expected = np.array(out.realize([33, 3], engine="algorithm"))
    out.split(x, xo, xi, 4, hl.TailStrategy.PredicateStores).fuse(y, xo, t)
    scaled.compute_at(out, hl.Var.outermost()).split(x, xo, xi, 4)
    source.compute_root()
    assert np.array_equal(out.realize([33, 3], engine="vm"), expected)
