"""A first pipeline: one Func, run as it stands and then under a schedule."""

import numpy as np

import pyhalide as hl

x, y = hl.Var("x"), hl.Var("y")

# The algorithm gives the value at every point, and says nothing of sizes or order.
gradient = hl.Func("gradient")
gradient[x, y] = hl.u8(hl.min(x + 2 * y, 255))

# Sizes go x first, and NumPy sees the axes the other way round.
plain = np.asarray(gradient.realize([100, 90]))
rows, columns = np.indices((90, 100))
np.testing.assert_array_equal(plain, np.minimum(columns + 2 * rows, 255))

# A schedule chooses the loops. It changes the speed, and never the values.
xi, yi = hl.Var("xi"), hl.Var("yi")
gradient.tile(x, y, xi, yi, 32, 8).vectorize(xi, 16).parallel(y)
gradient.print_loop_nest()
np.testing.assert_array_equal(np.asarray(gradient.realize([100, 90])), plain)

print("Both schedules give the same gradient.")
