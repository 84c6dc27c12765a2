"""Joins two images with no visible seam, by blending each scale of detail over its own width."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import pyhalide as hl

x, y = hl.vars("x y")


def shrink(f: hl.Func) -> hl.Func:
    """Half the size, by the filter 1 2 1."""
    rows, small = hl.funcs("rows small")
    rows[x, y] = (f[x, 2 * y - 1] + 2 * f[x, 2 * y] + f[x, 2 * y + 1]) / 4
    small[x, y] = (rows[2 * x - 1, y] + 2 * rows[2 * x, y] + rows[2 * x + 1, y]) / 4
    return small


def grow(f: hl.Func) -> hl.Expr:
    """Twice the size, bilinear."""
    left, right, top, bottom = x / 2, (x + 1) / 2, y / 2, (y + 1) / 2
    return (f[left, top] + f[right, top] + f[left, bottom] + f[right, bottom]) / 4


@hl.generator("pyramid_blend")
class PyramidBlend(hl.Generator):
    levels = hl.GeneratorParam(4)

    back = hl.InputBuffer(hl.Float(32), 2)
    front = hl.InputBuffer(hl.Float(32), 2)
    mask = hl.InputBuffer(hl.Float(32), 2)

    blended = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self) -> None:
        # Blending is linear, so one pyramid of the difference does for both images.
        images = self.back, self.front, self.mask
        back, front, mask = (hl.BoundaryConditions.repeat_edge(image) for image in images)
        difference = hl.Func("difference")
        difference[x, y] = front[x, y] - back[x, y]
        differences, masks = [difference], [mask]
        for _ in range(self.levels - 1):
            differences.append(shrink(differences[-1]))
            masks.append(shrink(masks[-1]))

        # From the coarsest level up, add each level's detail where that level's mask lets it in.
        sums = [hl.Func(f"sum_{level}") for level in range(self.levels)]
        sums[-1][x, y] = masks[-1][x, y] * differences[-1][x, y]
        for level in reversed(range(self.levels - 1)):
            detail = differences[level][x, y] - grow(differences[level + 1])
            sums[level][x, y] = grow(sums[level + 1]) + masks[level][x, y] * detail
        self.blended[x, y] = self.back[x, y] + sums[0][x, y]

        if not self.using_autoscheduler():
            lanes = self.natural_vector_size(hl.Float(32))
            for f in self.blended, *differences[1:], *masks[1:], *sums[1:]:
                f.compute_root().vectorize(x, lanes).parallel(y)


def let_in(difference: NDArray[Any], mask: NDArray[Any], levels: int) -> NDArray[Any]:
    """The same sum in NumPy. It wraps around at the edges, so give it a wide margin."""

    def smooth(a: NDArray[Any]) -> NDArray[Any]:
        for axis in 0, 1:
            a = (np.roll(a, 1, axis) + 2 * a + np.roll(a, -1, axis)) / 4
        return a

    def doubled(a: NDArray[Any]) -> NDArray[Any]:
        return smooth(np.kron(a, [[4, 0], [0, 0]]))

    if levels == 1:
        return np.asarray(mask * difference)
    small, small_mask = smooth(difference)[::2, ::2], smooth(mask)[::2, ::2]
    detail = difference - doubled(small)
    return np.asarray(doubled(let_in(small, small_mask, levels - 1)) + mask * detail)


rows, columns = np.indices((64, 96), np.float32)
stripes, rings = np.sin(rows / 2), np.cos(np.hypot(rows - 32, columns - 48))
right_half = (columns >= 48).astype(np.float32)

with hl.GeneratorContext(hl.get_jit_target_from_environment()):
    blend = PyramidBlend(generator_params={"levels": 3}).compile_to_callable()
result = np.empty_like(stripes)
blend(stripes, rings, right_half, result)

wide = [np.pad(image, 32, mode="edge") for image in (rings - stripes, right_half)]
expected = stripes + let_in(wide[0], wide[1], levels=3)[32:-32, 32:-32]
np.testing.assert_allclose(result, expected, atol=1e-5)
print("The blend matches NumPy.")
