"""What every kernel is given, and the list of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

WIDTH, HEIGHT = 1536, 256  # small enough to stay in cache, so that the code decides the time

_INPUTS: list[Any] = []  # Halide's ImageParam does not keep an array alive


class Kit:
    """One module's names, seeded inputs, and outputs. Sizes are given with x first."""

    def __init__(self, hl: Any) -> None:
        self.hl = hl
        self.x, self.y, self.c, self.xi, self.yi = map(hl.Var, ("x", "y", "c", "xi", "yi"))
        self._random = np.random.default_rng(0)

    def lanes(self, dtype: DTypeLike) -> int:
        target = self.hl.get_jit_target_from_environment()
        return int(target.natural_vector_size(self.hl.UInt(8))) // np.dtype(dtype).itemsize

    def image(self, dtype: DTypeLike, *sizes: int, channels: int = 0) -> Any:
        """Floats from 0 to 1, or integers. With `channels`, an interleaved last dimension."""
        array = self.output(dtype, *(sizes or (WIDTH + 16, HEIGHT + 16)), channels=channels)
        if array.dtype.kind == "f":
            array[...] = self._random.random(array.shape)
        else:
            limits = np.iinfo(array.dtype)
            array[...] = self._random.integers(limits.min, limits.max, array.shape, endpoint=True)
        buffer = self.hl.Buffer(array)
        image = self.hl.ImageParam(buffer.type(), array.ndim, f"input{len(_INPUTS)}")
        image.set(buffer)
        if channels:
            self.interleave(image, channels)
        _INPUTS.append(buffer)
        return image

    def output(self, dtype: DTypeLike, *sizes: int, channels: int = 0) -> NDArray[Any]:
        shape = (*(sizes or (WIDTH, HEIGHT))[::-1], *([channels] if channels else []))
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        room = np.zeros(size + 64, np.uint8)
        array = room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
        return np.moveaxis(array, -1, 0) if channels else array

    def interleave(self, image: Any, channels: int) -> None:
        image.dim(0).set_stride(channels)
        image.dim(2).set_stride(1).set_bounds(0, channels)

    def pointwise(self, value: Any, dtype: DTypeLike, lanes: int = 0) -> Built:
        """The output is `value`, in vectors along x."""
        out = self.hl.Func("out")
        out[self.x, self.y] = value
        out.vectorize(self.x, lanes or self.lanes(dtype))
        return out, self.output(dtype)


Built = tuple[Any, NDArray[Any]]  # the output Func, and the array to realize it into
Kernel = Callable[[Any, Kit], Built]
KERNELS: dict[str, Kernel] = {}


def kernel(build: Kernel) -> Kernel:
    KERNELS[build.__name__] = build
    return build
