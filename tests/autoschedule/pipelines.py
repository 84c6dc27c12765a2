"""Small pipelines, with estimates that are large."""

import numpy as np

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings

AVX2 = hl.Target("x86-64-linux-avx-avx2")
x, y, c = hl.vars("x y c")


def image(type_, *extents):
    result = hl.ImageParam(type_, len(extents), "image")
    result.set_estimates([(0, extent) for extent in extents])
    return result


def func(name, args, value):
    result = hl.Func(name)
    result[args] = value
    return result


def estimated(output, *extents):
    return hl.Pipeline(output.set_estimates([(0, extent) for extent in extents]))


def stencils():
    source = image(hl.Float(32), 3008, 2008)
    across = func("across", (x, y), sum(hl.sqrt(source[x + i, y]) for i in range(5)))
    return estimated(func("down", (x, y), sum(across[x, y + i] for i in range(9))), 3000, 2000)


def product(into_output=False):
    left, right = image(hl.Float(32), 1024, 1024), image(hl.Float(32), 1024, 1024)
    k = hl.RDom([(0, left.width())])
    dot = func("dot", (x, y), hl.f32(0))
    dot[x, y] += left[k.x, y] * right[x, k.x]
    return estimated(dot if into_output else func("out", (x, y), dot[x, y]), 1024, 1024)


def histogram():
    source = image(hl.UInt(8), 3000, 2000)
    r = hl.RDom([(0, source.width()), (0, source.height())])
    counts = func("counts", x, 0)
    counts[hl.i32(source[r.x, r.y])] += 1
    return estimated(counts, 256)


def total(wrap=lambda value: value):
    source = image(hl.Float(32), 4_000_000)
    r = hl.RDom([(0, source.width())])
    return estimated(func("total", (), hl.sum(wrap(source[r.x] * source[r.x]))))


def row_scan():
    source = image(hl.Float(32), 3000, 2000)
    r = hl.RDom([(1, source.width() - 1)])
    scan = func("scan", (x, y), source[x, y])
    scan[r.x, y] = hl.sqrt(hl.abs(scan[r.x, y] + scan[r.x - 1, y]))
    return estimated(func("out", (x, y), scan[x, y]), 3000, 2000)


def channels():
    source = image(hl.Float(32), 3008, 2000, 3)
    gain = func("gain", (x, y), hl.exp(source[x, y, 0] + source[x + 1, y, 1]))
    return estimated(func("out", (x, y, c), source[x, y, c] * gain[x, y]), 3000, 2000, 3)


def bind(pipeline, *shapes):
    """Gives each ImageParam random contents, with these extents."""
    dice = np.random.default_rng(0)
    handles = internals.handles(pipeline).values()
    images = [one for one in handles if isinstance(one, hl.ImageParam)]
    for one, extents in zip(images, shapes, strict=True):
        one.set((dice.random(extents[::-1]) * 200).astype(one._image.array.types[0].dtype))


def best(pipeline, target=AVX2, **settings):
    """By the untrained model, so that the choice does not depend on the shipped weights."""
    planner = Planner(pipeline, target, Settings(**{"parallelism": 4, "beam_size": 8, **settings}))
    (candidate,) = planner.best(FORMULA)
    planner.apply(candidate)
    return candidate


def assert_right(pipeline, sizes):
    hl.check(pipeline, sizes, engines=["vm"], progress=False).raise_if_failed()
