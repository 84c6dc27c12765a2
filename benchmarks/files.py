"""Load .hlpipe files in pyhalide and in Halide, and time repeat calls side by side.

    python files.py --engine native blur.hlpipe
    python files.py --engine native --size 1536x2560 apps/*.hlpipe
    HL_JIT_TARGET=host-opencl python files.py --size 768x1280 apps/*_gpu.hlpipe

NAME.npz, beside each file, holds its inputs and the shapes of its outputs, under the keys that
`pyhalide run --inputs` takes. --size mirrors images out to that width and height: the outputs, and
each input that is at least as large as the first of them. Those are its dimensions x and y, or else
its first two. On a device, the time includes copying the outputs back. turns.py describes the
method.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from table import compare, options
from turns import INPUTS, Job, Side, agreeing, import_side


@dataclass(frozen=True)
class File:
    path: Path
    size: tuple[int, ...] | None

    @property
    def name(self) -> str:
        return self.path.stem

    def job(self, side: Side, scratch: Path) -> Job:
        hl, target = import_side(side, scratch)
        data = self._arrays(hl)
        given = {}
        for name, declared in hl.deserialize_parameters(str(self.path)).items():
            if (value := data.get(f"in_{name}")) is None:
                continue
            if declared.is_buffer():
                handle = hl.ImageParam(declared.type(), declared.dimensions(), name)
                INPUTS.append(hl.Buffer(value))
            else:
                handle = hl.Param(declared.type(), name)
            handle.set(INPUTS[-1] if declared.is_buffer() else value.item())
            given[name] = handle.parameter()
        pipeline = hl.deserialize_pipeline(str(self.path), given)
        count = sum(key.startswith("out_") for key in data)
        outputs = [data.get(f"init_{n}", np.zeros_like(data[f"out_{n}"])) for n in range(count)]
        buffers = [hl.Buffer(output) for output in outputs]

        def run() -> None:
            pipeline.realize(buffers, target)
            for buffer in buffers if is_on_device else ():
                buffer.copy_to_host()

        is_on_device = target.has_gpu_feature()
        return agreeing(run, outputs, scratch)

    def _arrays(self, hl: Any) -> dict[str, NDArray[Any]]:
        data = dict(np.load(self.path.with_suffix(".npz")))
        if self.size is None:
            return data
        names = [x.name() for x in hl.deserialize_pipeline(str(self.path), {}).outputs()[0].args()]
        dimensions = map(names.index, "xy") if {"x", "y"} <= {*names} else (0, 1)
        axes = [-1 - dimension for dimension in dimensions]
        old = np.take(data["out_0"].shape, axes)

        def grown(array: NDArray[Any]) -> NDArray[Any]:
            if array.ndim < -min(axes) or (np.take(array.shape, axes) < old).any():
                return array
            margins = np.zeros((array.ndim, 2), int)
            margins[axes, 1] = self.size - old
            return np.pad(array, margins, "symmetric")

        return {key: grown(array) for key, array in data.items()}


def width_and_height(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--size", type=width_and_height, metavar="WxH")
    args = parser.parse_args()
    return compare([File(path, args.size) for path in args.files], parser, args)


if __name__ == "__main__":
    sys.exit(main())
