"""Histogram equalization: a scatter with atomic updates, a running sum, and a look-up."""

import numpy as np

import pyhalide as hl

pixels = np.random.default_rng(0).binomial(255, 0.3, (60, 80)).astype(np.uint8)  # dark and flat
image = hl.Buffer(pixels)

x, y, level = hl.vars("x y level")
histogram, at_most, equalized = hl.funcs("histogram at_most equalized")

# An update runs once for each point of its RDom, and may write wherever the data says.
r = hl.RDom(image)
histogram[level] = 0
histogram[hl.i32(image[r.x, r.y])] += 1

s = hl.RDom([(1, 255)])
at_most[level] = histogram[level]
at_most[s.x] += at_most[s.x - 1]

equalized[x, y] = hl.u8(at_most[hl.i32(image[x, y])] * 255 / pixels.size)

# Two rows may count the same level at once, so parallel() is refused without atomic().
histogram.compute_root().update().atomic().parallel(r.y)
at_most.compute_root()
equalized.vectorize(x, 16).parallel(y)

result = np.asarray(equalized.realize([80, 60]))
table = np.bincount(pixels.ravel(), minlength=256).cumsum() * 255 // pixels.size
np.testing.assert_array_equal(result, table[pixels])
print(f"Levels {pixels.min()} to {pixels.max()} now span {result.min()} to {result.max()}.")
