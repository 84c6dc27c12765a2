"""What a workload is, and the helpers that several of them use."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
# The implementation is chosen at run time, so its module and its classes have no static types.
Halide = Any
Expr = Any
Func = Any
ImageParam = Any
Pipeline = Any
# The output Func, and a function that applies the hand schedule.
Definition = tuple[Func, Callable[[], None]]

PHOTO = (2000, 3008)  # rows and columns of a 6-megapixel camera frame
SIMD = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
WIDE = any(name.startswith(("AVX512", "X86_V4")) for name in SIMD)
F32_LANES = 16 if WIDE else 8
TILE_VECTORS = 4 if WIDE else 2  # four rows of these fill half of the vector registers
LUMA = (0.299, 0.587, 0.114)
BINOMIAL5 = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


def aligned_empty(shape: Shape, dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that timings do not depend on the allocator."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + nbytes].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Data:
    """The inputs of one run, and the shape and type of its output."""

    inputs: Sequence[Array]
    shape: Shape
    dtype: DTypeLike

    def new_output(self) -> Array:
        return aligned_empty(self.shape, self.dtype)

    def aligned(self) -> Data:
        """A copy whose inputs start on cache lines."""
        copies = [aligned_empty(array.shape, array.dtype) for array in self.inputs]
        for copy, array in zip(copies, self.inputs, strict=True):
            copy[...] = array
        return Data(copies, self.shape, self.dtype)


class Workload(ABC):
    name: ClassVar[str]
    sizes: ClassVar[Mapping[str, Shape]]
    # The largest error allowed in a float output, as a fraction of the answer's largest
    # magnitude. Integer outputs must be exact.
    tolerance: ClassVar[float] = 1e-5

    @abstractmethod
    def generate(self, rng: np.random.Generator, size: Shape) -> Data:
        """Make the inputs for one entry of `sizes`."""

    @abstractmethod
    def define(self, hl: Halide, inputs: Sequence[ImageParam], data: Data) -> Definition:
        """Write the algorithm, leaving it unscheduled."""

    @abstractmethod
    def numpy(self, inputs: Sequence[Array]) -> Array:
        """Compute the right answer."""

    def data(self, size: str) -> Data:
        """The seeded inputs at size "full" or "tiny"."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return self.generate(rng, self.sizes[size]).aligned()

    def build(self, hl: Halide, data: Data, *, by_hand: bool = True) -> Pipeline:
        """A Pipeline bound to `data`, with its schedule, or else with estimates."""
        types = {"u": hl.UInt, "i": hl.Int, "f": hl.Float}
        params = [
            hl.ImageParam(types[array.dtype.kind](8 * array.itemsize), array.ndim, f"input{i}")
            for i, array in enumerate(data.inputs)
        ]
        output, schedule = self.define(hl, params, data)
        if by_hand:
            schedule()
        else:
            shapes = [*(array.shape for array in data.inputs), data.shape]
            for holder, shape in zip([*params, output], shapes, strict=True):
                holder.set_estimates([hl.Range(0, extent) for extent in reversed(shape)])
        for param, array in zip(params, data.inputs, strict=True):
            param.set(hl.Buffer(array))
        return hl.Pipeline(output)

    def mismatch(self, result: Array, answer: Array) -> str | None:
        """Say how `result` differs from `answer`, or return None if it is right."""
        if (result.shape, result.dtype) != (answer.shape, answer.dtype):
            return f"got {result.dtype}{result.shape}, expected {answer.dtype}{answer.shape}"
        if answer.dtype.kind == "f":
            limit = self.tolerance * float(np.abs(answer).max())
            wrong = ~(np.abs(result - answer) <= limit)  # a NaN is wrong
            rule = f"are off by more than {limit:.2g}"
        else:
            wrong = result != answer
            rule = "differ"
        if not wrong.any():
            return None
        at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        return (
            f"{np.count_nonzero(wrong)} of {wrong.size} values {rule}; "
            f"at {at} got {result[at]}, expected {answer[at]}"
        )


def photo(rng: np.random.Generator, shape: Shape) -> Array:
    """A float32 image in [0, 1] with what photographs have: gradients, edges and noise."""
    *planes, height, width = shape
    rows, columns = np.arange(height), np.arange(width)
    patches = rng.random((*planes, height // 13 + 1, width // 21 + 1), dtype=np.float32)
    shading = np.outer(np.sin(rows * 5 / height), np.cos(columns * 7 / width)).astype(np.float32)
    image: Array = 0.2 * rng.random(shape, dtype=np.float32)
    image += 0.4 * patches.take(rows // 13, axis=-2).take(columns // 21, axis=-1)
    image += 0.2 * (1 + shading)
    return image.clip(0, 1)


def signed(rng: np.random.Generator, shape: Shape) -> Array:
    """Uniform float32 values in [-1, 1)."""
    return 2 * rng.random(shape, dtype=np.float32) - 1


def total(terms: Iterable[Any]) -> Any:
    """Add Exprs or arrays from left to right, without the 0 that `sum` starts from."""
    return reduce(add, terms)


def func(hl: Halide, name: str, args: Sequence[Any], value: Any) -> Func:
    """A new Func with the pure definition `name[args] = value`."""
    result = hl.Func(name)
    result[tuple(args)] = value
    return result


def weighted(hl: Halide, taps: Sequence[float], sample: Callable[[int], Expr]) -> Expr:
    """The float32 sum of `tap * sample(offset)`, with offsets centred on zero."""
    return total(hl.f32(tap) * sample(i - len(taps) // 2) for i, tap in enumerate(taps))


def correlate(array: Array, taps: Sequence[float], axis: int, step: int = 1) -> Array:
    """Filter along one axis without padding, keeping every `step`-th result."""
    windows = sliding_window_view(array, len(taps), axis)
    windows = windows[(slice(None),) * (axis % array.ndim) + (slice(None, None, step),)]
    result: Array = total(tap * windows[..., i] for i, tap in enumerate(taps))
    return result


def pad_edge(image: Array, margin: int) -> Array:
    """Repeat the outermost rows and columns `margin` times."""
    return np.pad(image, [(0, 0)] * (image.ndim - 2) + [(margin, margin)] * 2, mode="edge")
