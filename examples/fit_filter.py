"""Recovers the kernel that blurred an image, by gradient descent on the squared error."""

import numpy as np

import pyhalide as hl

pixels = np.random.default_rng(0).standard_normal((48, 64)).astype(np.float32)
secret = np.array([[0, 1, 0], [2, 8, 3], [0, 1, 1]], np.float32) / 16
windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1, "edge"), (3, 3))
blurred = np.ascontiguousarray(np.einsum("yxji,ji->yx", windows, secret))

sharp, observed = hl.Buffer(pixels), hl.Buffer(blurred)
kernel = hl.ImageParam(hl.Float(32), 2, "kernel")
x, y = hl.vars("x y")
model, loss, improved = hl.funcs("model loss improved")

padded, tap = hl.BoundaryConditions.repeat_edge(sharp), hl.RDom([(0, 3), (0, 3)])
model[x, y] = 0.0
model[x, y] += kernel[tap.x, tap.y] * padded[x + tap.x - 1, y + tap.y - 1]
point = hl.RDom(observed)
loss[()] = hl.sum((model[point.x, point.y] - observed[point.x, point.y]) ** 2) / pixels.size

derivative = hl.propagate_adjoints(loss)
gradient = derivative[hl.Func(kernel)]
improved[x, y] = kernel[x, y] - 0.25 * gradient[x, y]

# The adjoints are Funcs like any other. This one is the error at each pixel, scaled.
model.compute_root()
derivative[model, 0].compute_root().vectorize(x, 8)
gradient.compute_root()

guess = hl.Buffer(np.zeros((3, 3), np.float32))
for step in range(31):
    kernel.set(guess)
    if step % 10 == 0:
        print(f"After {step} steps the loss is {float(np.asarray(loss.realize())):.2g}.")
    guess = improved.realize([3, 3])
np.testing.assert_allclose(np.asarray(guess), secret, atol=1e-4)
