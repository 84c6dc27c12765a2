"""Pipelines that Halide 21 gets wrong. Each function takes either module, and gives a Func.

`CASES` has the size that shows each fault, and the directives that are enough for it.
"""

import contextlib

import numpy as np

import pyhalide


def noise(hl, shape, dtype, low=0, high=256):
    return hl.Buffer(np.random.default_rng(0).integers(low, high, shape).astype(dtype)).copy()


def windows_at_two_levels(hl=pyhalide):
    x, y, yo, yi = hl.vars("x y yo yi")
    image = hl.BoundaryConditions.repeat_edge(noise(hl, (9, 8), np.uint8))
    near, far, out = hl.funcs("near far out")
    near[x, y] = hl.i32(image[x, y])
    far[x, y] = near[x - 1, y - 1] + 3 * near[x + 1, y + 1]
    out[x, y] = near[x - 1, y - 1] - near[x + 1, y + 1] + 5 * far[x - 1, y - 1] + far[x + 1, y + 1]
    out.split(y, yo, yi, 2, hl.TailStrategy.RoundUp)
    near.store_at(out, yo).compute_at(out, x)
    far.store_root().compute_at(out, x)
    return out


def backwards_window_with_predicated_loads(hl=pyhalide):
    x = hl.Var("x")
    squares, shifted, out = hl.funcs("squares shifted out")
    squares[x] = x * x + 5
    shifted[x] = squares[x] - 2
    out[x] = shifted[20 - x] + 3 * shifted[22 - x]
    squares.compute_root()
    shifted.store_root().compute_at(out, x).vectorize(x, 4, hl.TailStrategy.PredicateLoads)
    return out


def fuse_that_reorders_an_update(hl=pyhalide):
    x, r, digest = hl.Var("x"), hl.RDom([(0, 3), (0, 4)], "r"), hl.Func("digest")
    digest[x] = hl.u32(x)
    digest[x] = digest[x] * 31 + hl.u32(r.x + 7 * r.y)
    with contextlib.suppress(hl.HalideError):
        digest.update().fuse(r.y, r.x, hl.RVar("both"))
    return digest


def first_definition_at_an_rvar(hl=pyhalide):
    r, out = hl.RDom([(0, 8), (0, 3)], "r"), hl.Func("out")
    out[r.x] += noise(hl, 12, np.int32)[r.x + r.y] * (r.y + 1)
    out.update().unroll(r.y)
    return out


def subtracting_a_wrapped_product(hl=pyhalide):
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = x - hl.i32(hl.u8(hl.i16(noise(hl, 32, np.int8, -128, 128)[x] & 7) * -9))
    out.vectorize(x, 8)
    return out


def rfactor_of_what_resembles_a_saturating_sum(hl=pyhalide):
    rows = [[1, 2, 200, 3, 4, 100], [5, 6, 150, 160, 7, 8], [9, 8, 7, 6, 5, 4]]
    image = hl.Buffer(np.array(rows, np.uint8)).copy()
    (x, u), r, out = hl.vars("x u"), hl.RDom([(0, 6)], "r"), hl.Func("out")
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    out[x] = hl.u8(0)
    out[x] = hl.select(out[x] > 255 - image[r.x, x], hl.u8(255), image[r.x, x])
    out.update().split(r.x, ro, ri, 3)
    with contextlib.suppress(hl.HalideError):
        out.update().rfactor(ro, u).compute_root()
    return out


def vector_cast_through_int32(hl=pyhalide):
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = hl.u16(hl.i32(noise(hl, 16, np.float32, -300, 300)[x]))
    out.vectorize(x, 4)
    return out


CASES = {
    windows_at_two_levels: ([7, 6], "split store_at compute_at store_root compute_at"),
    backwards_window_with_predicated_loads: ([17], "store_root compute_at vectorize"),
    fuse_that_reorders_an_update: ([5], "fuse"),
    first_definition_at_an_rvar: ([10], ""),
    subtracting_a_wrapped_product: ([32], "vectorize"),
    rfactor_of_what_resembles_a_saturating_sum: ([3], "split rfactor"),
    vector_cast_through_int32: ([16], "vectorize"),
}
