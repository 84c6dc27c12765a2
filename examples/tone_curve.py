"""A gamma slider: the table is remembered between runs, and a bad setting is refused."""

import numpy as np

import pyhalide as hl

image, gamma = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gamma")
x, y, level = hl.vars("x y level")
curve, toned = hl.funcs("curve toned")

curve[level] = hl.u8(hl.round(255 * hl.pow(level / 255.0, gamma)))
toned[x, y] = hl.select(gamma == 1, image[x, y], curve[hl.i32(image[x, y])])

# The table depends on gamma alone, so it is computed once for each value that gamma takes.
curve.compute_root().bound(level, 0, 256).memoize()
toned.vectorize(x, 16)
toned.specialize(gamma == 1)  # in this branch the select is gone, and a copy is left

pipeline = hl.Pipeline(toned)
pipeline.add_requirement(gamma > 0, "gamma must be positive, not", gamma)

pixels = np.arange(256, dtype=np.uint8).reshape(8, 32)
image.set(hl.Buffer(pixels))
for setting in 0.5, 1.0, 2.25, 0.5:
    gamma.set(setting)
    result = np.asarray(pipeline.realize([32, 8]))
    np.testing.assert_allclose(result, 255 * (pixels / 255) ** setting, rtol=0, atol=0.501)
    print(f"With gamma {setting}, level 128 becomes {result[4, 0]}.")

gamma.set(-1.0)
with np.testing.assert_raises_regex(hl.HalideError, "gamma must be positive"):
    pipeline.realize([32, 8])
