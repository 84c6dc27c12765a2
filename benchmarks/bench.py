"""Time an implementation of Halide against a baseline, side by side, and check its answers.

    python bench.py                                # pyhalide against Halide, hand schedules
    python bench.py --impl halide                  # Halide against itself: the noise floor
    python bench.py --engine vm --against numpy    # one engine against plain NumPy
    python bench.py --max-geomean 1.2 --max-each 2

Outputs are compared with NumPy's: integers exactly, floats within the workload's tolerance.
turns.py describes the method.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from table import compare, options
from turns import INPUTS, Job, Side, import_side
from workloads import WORKLOADS, Array, Data


@dataclass(frozen=True)
class Sized:
    name: str
    size: str

    def job(self, side: Side, scratch: Path) -> Job:
        workload, (data, answer) = WORKLOADS[self.name], self._data(scratch / "case.npz")
        output = data.new_output()

        def in_numpy() -> None:
            nonlocal output
            output = workload.numpy(data.inputs)

        def spoil() -> None:
            output[...] = np.nan if answer.dtype.kind == "f" else ~answer

        job = Job(in_numpy, spoil, lambda: workload.mismatch(output, answer))
        if side.module == "numpy":
            return job
        hl, target = import_side(side, scratch)
        INPUTS.append(data)
        pipeline, buffer = workload.build(hl, data), hl.Buffer(output)
        return job._replace(run=lambda: pipeline.realize(buffer, target))

    def _data(self, path: Path) -> tuple[Data, Array]:
        """The first side stores the inputs and the answer, so the second need not compute them."""
        if not path.exists():
            inputs = WORKLOADS[self.name].data(self.size).inputs
            np.savez(path, *inputs, WORKLOADS[self.name].numpy(inputs))
        with np.load(path) as archive:
            *inputs, answer = archive.values()
        return Data(inputs, answer.shape, answer.dtype).aligned(), answer


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--size", choices=["full", "tiny"], default="full")
    parser.add_argument("--against", choices=["halide", "numpy"], default="halide")
    args = parser.parse_args()
    return compare([Sized(name, args.size) for name in WORKLOADS], parser, args)


if __name__ == "__main__":
    sys.exit(main())
