"""A matrix product in register tiles, with a plain loop nest for matrices too small for one."""

import numpy as np

import pyhalide as hl

LANES, ROWS = 8, 4

a, b = hl.ImageParam(hl.Float(32), 2, "a"), hl.ImageParam(hl.Float(32), 2, "b")
x, y, xi, yi = hl.vars("x y xi yi")
k = hl.RDom([(0, a.width())])

dot, product = hl.funcs("dot product")
dot[x, y] = 0.0
dot[x, y] += a[k.x, y] * b[x, k.x]
product[x, y] = dot[x, y]

# Each branch of a specialization has its own loops. Both have an x, where `dot` is computed.
shape = product.output_buffer()
tiled = product.specialize((shape.width() >= LANES) & (shape.height() >= ROWS))
tiled.tile(x, y, xi, yi, LANES, ROWS).vectorize(xi).unroll(yi).parallel(y)

guard = hl.TailStrategy.GuardWithIf
dot.compute_at(product, x).store_in(hl.MemoryType.Stack).vectorize(x, LANES, guard)
dot.update().reorder(x, y, k.x).vectorize(x, LANES, guard)

# One compilation serves every size.
multiply = product.compile_to_callable([a, b])

rng = np.random.default_rng(0)
for rows, inner, columns in (37, 50, 61), (2, 3, 5):
    left = rng.integers(-9, 10, (rows, inner)).astype(np.float32)  # so that every sum is exact
    right = rng.integers(-9, 10, (inner, columns)).astype(np.float32)
    result = np.empty((rows, columns), np.float32)
    multiply(left, right, result)
    np.testing.assert_array_equal(result, left @ right)
    print(f"{left.shape} @ {right.shape} matches NumPy.")
