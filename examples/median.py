"""A 3 x 3 median filter, by sorting each window in place with scatter and gather."""

import numpy as np

import pyhalide as hl

rng = np.random.default_rng(0)
pixels = np.where(rng.random((30, 48)) < 0.05, 255, 100).astype(np.uint8)  # grey, with specks
pixels -= rng.integers(0, 9, pixels.shape, np.uint8)
image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))

x, y, i = hl.vars("x y i")
window, median = hl.funcs("window median")
window[x, y, i] = image[x + i % 3 - 1, y + i / 3 - 1]

# Odd-even transposition sort: nine rounds, each of which puts four pairs in order.
r = hl.RDom([(0, 4), (0, 9)])
first = 2 * r.x + r.y % 2
a, b = window[x, y, first], window[x, y, first + 1]
window[x, y, hl.scatter([first, first + 1])] = hl.gather([hl.min(a, b), hl.max(a, b)])

median[x, y] = window[x, y, 4]

# Sixteen windows are sorted side by side, one in each lane.
median.vectorize(x, 16).parallel(y)
window.compute_at(median, x).vectorize(x, 16)
window.update().reorder(x, r.x, r.y).vectorize(x, 16).unroll(r.x)

result = np.asarray(median.realize([48, 30]))
windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1, mode="edge"), (3, 3))
np.testing.assert_array_equal(result, np.median(windows, axis=(2, 3)))
print(f"{np.count_nonzero(pixels > 200)} specks became {np.count_nonzero(result > 200)}.")
