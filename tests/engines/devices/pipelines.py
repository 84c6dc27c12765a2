"""Small GPU schedules that between them use all that the kernel emitter writes."""

import numpy as np

import pyhalide as hl

x, y, xi, yi = hl.vars("x y xi yi")
SIZES = [9, 5]


def stencil():
    """Shared memory, a barrier, negative strides, denormals, and a product that must not fuse."""
    data = np.random.default_rng(0).normal(size=(5, 9)).astype(np.float32)
    data[0] *= np.float32(1e-39)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(data[::-1, ::-1]))
    near, out = hl.Func("near"), hl.Func('"*/ out')
    near[x, y] = image[x, y] * hl.f32(1.1) + image[x + 1, y]
    out[x, y] = near[x - 1, y] / 3.0 + hl.sqrt(hl.abs(near[x + 1, y + 1])) * near[x, y]
    near.compute_at(out.gpu_tile(x, y, xi, yi, 4, 2), x).gpu_threads(x, y)
    return out


def operations():
    values, out = hl.Buffer(np.arange(-4, 5, dtype=np.int32) * 77777), hl.Func()
    half = hl.Param(hl.Float(16), "half", 1.5)
    a, b = values[x], y - 2
    out[x, y] = (
        a / b + a % b + a / 7,
        hl.count_leading_zeros(hl.i16(a)) + hl.count_trailing_zeros(hl.i16(a)) * 20,
        hl.popcount(hl.i64(a)) + (hl.i64(a) << 20),
        hl.u64(hl.f64(hl.abs(a)) * hl.f64(3e13)) + hl.u64(hl.u8(hl.round(hl.f32(x) / 2))),
        hl.cast(hl.Float(16), x) * half,
        hl.reinterpret(hl.Float(32), hl.abs(a)) < hl.f32(float("inf")),
    )
    return out.gpu_tile(x, y, xi, yi, 4, 2)


def histogram():
    r, out = hl.RDom([(0, 60)]), hl.Func()
    out[x, y] = (0, hl.u8(0), hl.f64(0))
    cell = r.x * 7 % 9, r.x % 5
    out[cell] = (out[cell][0] + r.x, out[cell][1] + hl.u8(r.x * 9), out[cell][2] + hl.f64(r.x))
    out.update().atomic().gpu_tile(r.x, hl.RVar("o"), hl.RVar("i"), 8)
    return out


def many_params():
    out = hl.Func()
    out[x, y] = sum((x + n) % hl.Param(hl.Int(32), f"p{n}", n + 2) for n in range(130)) + y
    return out.gpu_tile(x, y, xi, yi, 4, 2)


def fused_producers():
    """In a loop, two stages of unequal widths each have barriers under a condition of their own."""
    narrow, wide, out = hl.Func("narrow"), hl.Func("wide"), hl.Func("out")
    narrow[x, y], wide[x, y] = x + 10 * y, x * y
    a, b = hl.Param(hl.Int(32), "a", 1), hl.Param(hl.Int(32), "b", 1)
    out[x, y] = narrow[x, y] + narrow[x, y + a] + wide[x - 2, y] + wide[x + 1, y + b]
    out.gpu_tile(x, xi, 4).reorder(xi, y, x)
    for stage in (narrow, wide):
        stage.compute_at(out, x).gpu_threads(x).unroll(y, 2, hl.TailStrategy.RoundUp)
    wide.compute_with(narrow, y, hl.LoopAlignStrategy.AlignStart)
    return out


def guarded(limit):
    """Some threads fail before a barrier, if `limit` is under 9."""
    checked, out = hl.Func(), hl.Func()
    checked[x, y] = hl.require(x < limit, x + y, "too far:", hl.f32(limit) / 2, x / 100 - 3)
    out[x, y] = checked[x, y] + checked[x / 2, y]
    out.gpu_tile(x, y, xi, yi, 4, 2, hl.TailStrategy.GuardWithIf)
    checked.compute_at(out, x).gpu_threads(x, y)
    return out


def bits(result):
    return [np.asarray(one).tobytes() for one in (result if type(result) is tuple else [result])]


def check_values(make, target, engine="vm"):
    out = make()
    assert bits(out.realize(SIZES, hl.Target(target), engine=engine)) == bits(
        out.realize(SIZES, engine="algorithm")
    )


ALL = [stencil, operations, histogram]
