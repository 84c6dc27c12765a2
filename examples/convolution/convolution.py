"""Compiles a convolution layer to C, calls it from main.c, and compares it with the reference.

    python examples/convolution/convolution.py [FOLDER]

FOLDER, if it is given, keeps the C and the program.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pyhalide as hl

SIZE, FILTERS = 64, 2

image = hl.ImageParam(hl.Float(32), 3, "image")  # x, y, channel
weights = hl.ImageParam(hl.Float(32), 3, "weights")  # filter, x, y

x, y, c, xo, xi = hl.vars("x y c xo xi")
packed, padded, sums = hl.Func("packed"), hl.Func("padded"), hl.Func("sums")
filtered, result = hl.Func("filtered"), hl.Func("result")
tap = hl.RDom([(0, 3), (0, 3)], "tap")

# The layer works with channels innermost, so that one vector holds a point's two filters.
packed[c, x, y] = image[x, y, c]
framed = hl.BoundaryConditions.constant_exterior(packed, 0.0, [(0, 1), (0, SIZE), (0, SIZE)])
padded[x, y] = framed[0, x - 1, y - 1]
sums[c, x, y] = 0.0
sums[c, x, y] += padded[x + tap.x, y + tap.y] * weights[c, tap.x, tap.y]
filtered[c, x, y] = sums[c, x, y]
result[x, y, c] = filtered[c, x, y]

packed.compute_root().parallel(y)
padded.compute_root().parallel(y)
filtered.compute_root().split(x, xo, xi, 16).vectorize(c).unroll(xi).parallel(y)
sums.compute_at(filtered, xo).vectorize(c).unroll(x)  # sixteen accumulators of two lanes
sums.update().reorder(c, x, tap.x, tap.y).vectorize(c).unroll(x)
result.parallel(c)

for buffer, extents in (
    (image, (SIZE, SIZE, 1)),
    (weights, (FILTERS, 3, 3)),
    (result.output_buffer(), (SIZE, SIZE, FILTERS)),
):
    for d, extent in enumerate(extents):
        buffer.dim(d).set_bounds(0, extent).set_stride(int(np.prod(extents[:d])))


def build(folder: Path) -> Path:
    result.compile_to_c(folder / "convolve.c", [image, weights], "convolve")
    result.compile_to_header(folder / "convolve.h", [image, weights], "convolve")
    compiler, program = shlex.split(os.environ.get("CC", "cc")), folder / "convolve"
    sources = Path(__file__).with_name("main.c"), folder / "convolve.c"
    flags = "-O2", "-Wall", "-Werror", "-fopenmp", f"-I{folder}"
    subprocess.run([*compiler, *flags, *sources, "-o", program, "-lm"], check=True)
    return program.resolve()


def compare(program: Path) -> None:
    random = np.random.default_rng(0)
    pixels = random.standard_normal((1, SIZE, SIZE), np.float32)
    taps = random.standard_normal((3, 3, FILTERS), np.float32)
    written = subprocess.check_output([program], input=pixels.tobytes() + taps.tobytes())

    image.set(hl.Buffer(pixels))
    weights.set(hl.Buffer(taps))
    expected = np.asarray(result.realize([SIZE, SIZE, FILTERS], engine="reference"))
    np.testing.assert_array_equal(np.frombuffer(written, np.uint32), expected.view(np.uint32).flat)
    print(f"All {expected.size} values from C have the bits that the reference gives.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        compare(build(folder))
