"""Arithmetic on 8-bit and 16-bit integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernels.base import Built, Kit, kernel


@kernel
def saturating_sum(hl: Any, k: Kit) -> Built:
    a, b, c = (hl.u16(k.image(np.uint8)[k.x, k.y]) for _ in range(3))
    average = hl.u8((a + b + 1) / 2)
    return k.pointwise(hl.u8(hl.min(hl.u16(average) + c, 255)), np.uint8)


@kernel
def fixed_point_intrinsics(hl: Any, k: Kit) -> Built:
    a, b = (k.image(np.int16)[k.x, k.y] for _ in range(2))
    product = hl.rounding_mul_shift_right(a, b, 15)
    mixed = hl.saturating_sub(hl.saturating_add(product, a), hl.mul_shift_right(b, hl.i16(9), 16))
    return k.pointwise(mixed, np.int16)


@kernel
def alpha_blend(hl: Any, k: Kit) -> Built:
    a, b, alpha = (hl.u16(k.image(np.uint8)[k.x, k.y]) for _ in range(3))
    return k.pointwise(hl.u8((a * alpha + b * (255 - alpha) + 127) / 255), np.uint8)


@kernel
def byte_lerp(hl: Any, k: Kit) -> Built:
    return k.pointwise(hl.lerp(*(k.image(np.uint8)[k.x, k.y] for _ in range(3))), np.uint8)


@kernel
def sobel(hl: Any, k: Kit) -> Built:
    image, x, y = k.image(np.uint8), k.x, k.y

    def at(dx: int, dy: int) -> Any:
        return hl.i16(image[x + dx, y + dy])

    across = at(2, 0) + 2 * at(2, 1) + at(2, 2) - at(0, 0) - 2 * at(0, 1) - at(0, 2)
    down = at(0, 2) + 2 * at(1, 2) + at(2, 2) - at(0, 0) - 2 * at(1, 0) - at(2, 0)
    return k.pointwise(hl.saturating_cast(hl.UInt(8), hl.abs(across) + hl.abs(down)), np.uint8)


@kernel
def binomial_blur(hl: Any, k: Kit) -> Built:
    image, x, y, down = k.image(np.uint8), k.x, k.y, hl.Func("down")
    weights = list(enumerate((1, 4, 6, 4, 1)))
    down[x, y] = sum(w * hl.u16(image[x, y + i]) for i, w in weights)
    total = sum(w * down[x + i, y] for i, w in weights)
    out, array = k.pointwise(hl.u8((total + 128) >> 8), np.uint8)
    down.compute_at(out, y).vectorize(x, k.lanes(np.uint8))
    return out, array


@kernel
def sharpen_in_int32(hl: Any, k: Kit) -> Built:
    image, x, y = k.image(np.uint8), k.x, k.y
    around = sum(hl.i32(image[x + dx, y + dy]) for dx, dy in ((0, 1), (2, 1), (1, 0), (1, 2)))
    return k.pointwise(hl.u8(hl.clamp(5 * hl.i32(image[x + 1, y + 1]) - around, 0, 255)), np.uint8)


@kernel
def box_in_int32(hl: Any, k: Kit) -> Built:
    image = k.image(np.uint8)
    total = sum(hl.i32(image[k.x + dx, k.y + dy]) for dx in range(3) for dy in range(3))
    return k.pointwise(hl.u8(total / 9), np.uint8)


@kernel
def fir_filter(hl: Any, k: Kit) -> Built:
    signal, taps = k.image(np.int16), (-310, 1200, -3400, 9000, 9000, -3400, 1200, -310)
    total = sum(hl.i32(signal[k.x + i, k.y]) * tap for i, tap in enumerate(taps))
    return k.pointwise(hl.saturating_cast(hl.Int(16), (total + (1 << 13)) >> 14), np.int16)


@kernel
def threshold(hl: Any, k: Kit) -> Built:
    a, b = (k.image(np.uint8)[k.x, k.y] for _ in range(2))
    return k.pointwise(hl.select(hl.absd(a, b) > 40, hl.u8(255), a < b, a >> 1, b / 3), np.uint8)


@kernel
def floats_to_bytes(hl: Any, k: Kit) -> Built:
    value = hl.f32(k.image(np.uint8)[k.x, k.y]) * 1.5 - 20.25
    return k.pointwise(hl.u8(hl.clamp(value, 0.0, 255.0)), np.uint8)


@kernel
def divide_by_parameter(hl: Any, k: Kit) -> Built:
    divisor = hl.Param(hl.UInt(16), "divisor", 37)
    return k.pointwise(k.image(np.uint16)[k.x, k.y] / divisor, np.uint16)


@kernel
def census(hl: Any, k: Kit) -> Built:
    a, b = (k.image(np.uint32)[k.x, k.y] for _ in range(2))
    return k.pointwise(hl.u8(hl.popcount(a ^ b)), np.uint8, k.lanes(np.uint32))


@kernel
def quantized_product(hl: Any, k: Kit) -> Built:
    a, b, x, y = k.image(np.uint8, 256, 128), k.image(np.int8, 256, 256), k.x, k.y
    total, out, r = hl.Func("total"), hl.Func("out"), hl.RDom([(0, 256)])
    total[x, y] += hl.i32(a[r, y]) * hl.i32(b[x, r])
    out[x, y] = hl.saturating_cast(hl.Int(8), total[x, y] >> 12)
    lanes = k.lanes(np.int32)
    out.tile(x, y, k.xi, k.yi, 2 * lanes, 4).vectorize(k.xi).unroll(k.yi)
    total.compute_at(out, x).vectorize(x).unroll(y)
    total.update().reorder(x, y, r).vectorize(x).unroll(y)
    return out, k.output(np.int8, 256, 128)
