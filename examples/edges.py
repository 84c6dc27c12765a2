"""Sobel edges in fixed point, with the two derivatives computed in one loop nest."""

import numpy as np

import pyhalide as hl

pixels = np.random.default_rng(0).integers(0, 64, (50, 70), np.uint8)
pixels[15:35, 20:50] += 150
image = hl.BoundaryConditions.mirror_interior(hl.Buffer(pixels))

x, y, yi = hl.vars("x y yi")
dx, dy, strength = hl.funcs("dx dy strength")

# The difference of two uint8s widens to an int16, which has room for the weights too.
across = [hl.widening_sub(image[x + 1, y + k], image[x - 1, y + k]) for k in (-1, 0, 1)]
down = [hl.widening_sub(image[x + k, y + 1], image[x + k, y - 1]) for k in (-1, 0, 1)]
dx[x, y] = across[0] + 2 * across[1] + across[2]
dy[x, y] = down[0] + 2 * down[1] + down[2]
mean = hl.rounding_halving_add(hl.abs(dx[x, y]), hl.abs(dy[x, y]))
strength[x, y] = hl.saturating_cast(hl.UInt(8), mean)

# Both derivatives read the same pixels, so they share their loops, out from x.
strength.split(y, y, yi, 8).parallel(y).vectorize(x, 16)
dx.compute_at(strength, y).vectorize(x, 16)
dy.compute_at(strength, y).vectorize(x, 16).compute_with(dx, x)

result = np.asarray(strength.realize([70, 50]))
windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1, mode="reflect"), (3, 3))
sobel = np.outer([1, 2, 1], [-1, 0, 1])
total = sum(abs((windows * kernel).sum(axis=(2, 3))) for kernel in (sobel, sobel.T))
np.testing.assert_array_equal(result, np.minimum((total + 1) // 2, 255))
print(f"{np.count_nonzero(result > 200)} pixels lie on an edge.")
