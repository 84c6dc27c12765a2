"""Time an implementation of Halide against a baseline, side by side, and check its answers.

    python bench.py                                # pyhalide against Halide, hand schedules
    python bench.py --impl halide                  # Halide against itself: the noise floor
    python bench.py --engine vm --against numpy    # one engine against plain NumPy
    python bench.py --auto Adams2019               # both sides autoscheduled
    python bench.py --auto Adams2019 --against hand
    python bench.py --max-geomean 1.2 --max-each 2

Outputs are compared with NumPy's: integers exactly, floats within the workload's tolerance.
turns.py describes the method.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from table import compare, cpu_count, options
from turns import INPUTS, Job, Side, import_side, timed
from workloads import WORKLOADS, Array, Data


@dataclass(frozen=True)
class Sized:
    name: str
    size: str
    auto: str | None
    beam_size: int | None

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
        by_hand = self.auto is None or side.label == "hand"
        pipeline, buffer = workload.build(hl, data, by_hand=by_hand), hl.Buffer(output)
        search_s = None if by_hand else self._search(hl, pipeline, target)
        return job._replace(run=lambda: pipeline.realize(buffer, target), search_s=search_s)

    def _search(self, hl: Any, pipeline: Any, target: Any) -> float:
        stem = f"autoschedule_{self.auto}".lower()
        hl.load_plugin(str(next(Path(hl.__file__).parent.glob(f"*/*{stem}.*"), stem)))
        settings = {"parallelism": cpu_count(), "beam_size": self.beam_size}
        given = {key: str(value) for key, value in settings.items() if value is not None}
        params = hl.AutoschedulerParams(self.auto, given)
        return timed(lambda: pipeline.apply_autoscheduler(target, params))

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
    parser.add_argument("--against", choices=["halide", "numpy", "hand"], default="halide")
    parser.add_argument("--auto", metavar="NAME", help="an autoscheduler, for the hand schedules")
    parser.add_argument("--beam-size", type=int, metavar="N", help="for Adams2019")
    args = parser.parse_args()
    if not args.auto and (args.against == "hand" or args.beam_size is not None):
        parser.error("--against hand and --beam-size need --auto")
    cases = [Sized(name, args.size, args.auto, args.beam_size) for name in WORKLOADS]
    return compare(cases, parser, args)


if __name__ == "__main__":
    sys.exit(main())
