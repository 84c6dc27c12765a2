"""Time an implementation of Halide against a baseline, side by side, and check its answers.

    python bench.py                                # pyhalide against Halide, hand schedules
    python bench.py --impl halide                  # Halide against itself: the noise floor
    python bench.py --engine vm --against numpy    # one engine against plain NumPy
    python bench.py --max-geomean 1.2 --max-each 2

Every workload gets a fresh process for each side. The two take turns, and the one that waits is
suspended, so its threads cannot spin. A run realizes into a preallocated output, and the time
reported is the fastest run's. Turns go on until each side has come close to its best time in
several of them; a row that runs out of time first is marked "noisy". The ratio is implementation
over baseline, so lower is better. "first" is the first call in the process, which compiles with
nothing cached.

Outputs are compared with NumPy's after the first call and again after the last: integers exactly,
floats within the workload's tolerance. The exit status is 1 if an answer is wrong, a side fails
or a limit is exceeded.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import itertools
import json
import math
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from workloads import WORKLOADS, Array, Data, Halide, Workload

TURN_SECONDS = 0.04  # a side repeats its run for this long before the other has its turn
MIN_SECONDS, MAX_SECONDS = 2.0, 8.0  # spent taking turns, per workload
# A time has settled when this many turns came within this fraction of it.
SETTLED_TURNS, SETTLED_WITHIN = 3, 0.02


class BenchError(Exception):
    """A side crashed, raised or gave a wrong answer."""


@dataclass(frozen=True)
class Side:
    """One of the two things being compared."""

    label: str
    module: str  # "pyhalide", "halide" or "numpy"
    floats: str
    engine: str | None = None


@dataclass
class Timing:
    run_ms: float = math.inf
    runs: int = 0
    settled: bool = False
    first_call_s: float = 0.0


@dataclass
class Result:
    name: str
    impl: Timing | None = None
    baseline: Timing | None = None
    ratio: float | None = None
    error: str | None = None


def cpu_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def import_side(side: Side, scratch: Path) -> Halide:
    """Import a side's module, with the settings that it reads from the environment."""
    if side.module == "pyhalide":
        settings = {
            "PYHALIDE_CACHE_DIR": tempfile.mkdtemp(dir=scratch),
            "PYHALIDE_ENGINE": side.engine,
            "PYHALIDE_FLOATS": "relaxed" if side.floats == "relaxed" else None,
        }
        for name, value in settings.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    return importlib.import_module(side.module)


class Runner:
    """One side of one workload, inside its worker process."""

    def __init__(self, side: Side, workload: Workload, case: Path) -> None:
        self.workload = workload
        self.timing = Timing()
        self.best_per_turn: list[float] = []
        self.data, self.answer = load_case(case)
        self.output = self.data.new_output()
        self.run = self.run_numpy if side.module == "numpy" else self.prepare(side, case.parent)

    def run_numpy(self) -> None:
        self.output = self.workload.numpy(self.data.inputs)

    def prepare(self, side: Side, scratch: Path) -> Callable[[], None]:
        hl = import_side(side, scratch)
        target = hl.get_jit_target_from_environment()
        if side.module == "halide" and side.floats == "strict":
            target = target.with_feature(hl.TargetFeature.StrictFloat)
        pipeline = self.workload.build(hl, self.data)
        buffer = hl.Buffer(self.output)
        return lambda: pipeline.realize(buffer, target)

    def check(self) -> None:
        """Run into an output whose every value is wrong, and compare the result with NumPy's."""
        self.output[...] = np.nan if self.answer.dtype.kind == "f" else ~self.answer
        elapsed = seconds(self.run)
        self.timing.first_call_s = self.timing.first_call_s or elapsed
        if mismatch := self.workload.mismatch(self.output, self.answer):
            raise BenchError(f"wrong answer: {mismatch}")

    def turn(self) -> None:
        deadline = time.perf_counter() + TURN_SECONDS
        times = [seconds(self.run)]
        while time.perf_counter() < deadline:
            times.append(seconds(self.run))
        self.best_per_turn.append(min(times))
        best = min(self.best_per_turn)
        close = sum(other <= best * (1 + SETTLED_WITHIN) for other in self.best_per_turn)
        self.timing.run_ms = 1000 * best
        self.timing.runs += len(times)
        self.timing.settled = close >= SETTLED_TURNS


def save_case(path: Path, workload: Workload, size: str) -> None:
    """Store the inputs and the answer, so that the two workers need not each compute them."""
    inputs = workload.data(size).inputs
    np.savez(path, *inputs, workload.numpy(inputs))


def load_case(path: Path) -> tuple[Data, Array]:
    with np.load(path) as archive:
        *inputs, answer = archive.values()
    return Data(inputs, answer.shape, answer.dtype).aligned(), answer


def serve(pipe: Connection, side: Side, name: str, case: Path) -> None:
    """A worker's main loop: report, then call the Runner method that the next message names."""
    # A process group of its own lets the worker be suspended along with any compiler it starts,
    # and has the system hang it up if its parent is killed meanwhile.
    os.setpgid(0, 0)
    try:
        runner = Runner(side, WORKLOADS[name], case)
        while True:
            pipe.send(runner.timing)
            getattr(runner, pipe.recv())()
    except (EOFError, BrokenPipeError):
        pass
    except BenchError as error:
        pipe.send(str(error))
    except Exception as error:
        traceback.print_exc()
        pipe.send(f"{type(error).__name__}: {error}".splitlines()[0])
        raise SystemExit(1) from error


class Worker:
    """A side's process, which is suspended except while it carries out a request."""

    def __init__(self, side: Side, name: str, case: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.side = side
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, side, name, case))
        self.process.start()
        far_end.close()

    def send_signal(self, number: int) -> None:
        assert self.process.pid is not None
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def reply(self) -> Timing:
        try:
            reply = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            reply = f"the worker died with status {self.process.exitcode}"
        if not isinstance(reply, Timing):
            raise BenchError(f"{self.side.label}: {reply}")
        self.send_signal(signal.SIGSTOP)
        return reply

    def request(self, method: str) -> Timing:
        self.send_signal(signal.SIGCONT)
        with suppress(ConnectionError):  # reply() reports a dead worker
            self.pipe.send(method)
        return self.reply()

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.process.kill()  # in case it has not made its group yet
        self.process.join()
        self.pipe.close()


def take_turns(workers: Sequence[Worker]) -> None:
    start = time.perf_counter()
    for done in itertools.count(1):
        timings = [worker.request("turn") for worker in workers]
        limit = MIN_SECONDS if all(timing.settled for timing in timings) else MAX_SECONDS
        if done >= SETTLED_TURNS and time.perf_counter() - start > limit:
            return


def measure(workload: Workload, size: str, sides: Sequence[Side]) -> Result:
    with ExitStack() as stack:
        case = Path(stack.enter_context(tempfile.TemporaryDirectory()), "case.npz")
        save_case(case, workload, size)
        workers = []
        try:
            for side in sides:
                worker = stack.enter_context(closing(Worker(side, workload.name, case)))
                worker.reply()
                worker.request("check")
                workers.append(worker)
            take_turns(workers)
            impl, baseline = (worker.request("check") for worker in workers)
        except BenchError as error:
            return Result(workload.name, error=str(error))
    return Result(workload.name, impl, baseline, impl.run_ms / baseline.run_ms)


def choose_sides(args: argparse.Namespace) -> tuple[Side, Side]:
    impl = Side(args.impl, args.impl, args.floats, args.engine)
    if args.against == "numpy":
        return impl, Side("numpy", "numpy", args.floats)
    label = "baseline" if args.impl == "halide" else "halide"
    return impl, Side(label, "halide", args.floats)


def titles(sides: Sequence[Side]) -> list[str]:
    return [
        *(f"{side.label} ms" for side in sides),
        "ratio",
        *(f"{side.label} first s" for side in sides),
    ]


def table_line(name: str, cells: Sequence[str], sides: Sequence[Side]) -> str:
    widths = [max(9, len(title)) for title in titles(sides)]
    return "  ".join([name.ljust(16), *map(str.rjust, cells, widths)])


def row(result: Result, sides: Sequence[Side]) -> str:
    if result.impl is None or result.baseline is None:
        return f"{result.name:16}  FAILED  {result.error}"
    timings = (result.impl, result.baseline)
    cells = [
        *(f"{timing.run_ms:.4f}" for timing in timings),
        f"{result.ratio:.3f}",
        *(f"{timing.first_call_s:.2f}" for timing in timings),
    ]
    note = "" if all(timing.settled for timing in timings) else "  noisy"
    return table_line(result.name, cells, sides) + note


def summarize(results: Sequence[Result], args: argparse.Namespace) -> dict[str, Any]:
    ratios = {result.name: result.ratio for result in results if result.ratio is not None}
    geomean = statistics.geometric_mean(ratios.values()) if ratios else None
    problems = [f"{result.name} failed" for result in results if result.error]
    if geomean is not None and geomean > args.max_geomean:
        problems.append(f"geomean above {args.max_geomean:g}")
    if slow := [name for name, ratio in ratios.items() if ratio > args.max_each]:
        problems.append(f"{', '.join(slow)} above {args.max_each:g}")
    return {
        "geomean": geomean,
        "worst": max(ratios, key=ratios.__getitem__, default=None),
        "worst_ratio": max(ratios.values(), default=None),
        "problems": problems,
    }


def last_line(summary: dict[str, Any]) -> str:
    line = "no ratios"
    if summary["geomean"] is not None:
        line = "geomean {geomean:.3f}  worst {worst_ratio:.3f} ({worst})".format(**summary)
    return f"{line}  FAIL: {'; '.join(summary['problems'])}" if summary["problems"] else line


def parse_args() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("--only", metavar="A,B", help="run only these workloads")
    option("--size", choices=["full", "tiny"], default="full")
    option("--impl", choices=["pyhalide", "halide"], default="pyhalide")
    option("--engine", metavar="NAME", help="pyhalide's engine: reference, vm or native")
    option(
        "--floats",
        choices=["strict", "relaxed"],
        default="relaxed",
        help="strict: pyhalide's default, Halide with StrictFloat; "
        "relaxed (default): PYHALIDE_FLOATS=relaxed, Halide's default",
    )
    option("--against", choices=["halide", "numpy"], default="halide", help="the baseline")
    option("--max-geomean", type=float, default=math.inf, metavar="R")
    option("--max-each", type=float, default=math.inf, metavar="R")
    option("--json", type=Path, metavar="OUT", help="also write the results to this file")
    args = parser.parse_args()

    if args.engine and args.impl != "pyhalide":
        parser.error("--engine applies only to pyhalide")
    for side in choose_sides(args):
        if importlib.util.find_spec(side.module) is None:
            parser.error(f"{side.module} is not installed for this Python")
    names = args.only.split(",") if args.only else list(WORKLOADS)
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    return args, [WORKLOADS[name] for name in names]


def main() -> int:
    args, workloads = parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # clean up first
    sides = choose_sides(args)
    print(table_line("workload", titles(sides), sides), flush=True)
    results = []
    for workload in workloads:
        results.append(measure(workload, args.size, sides))
        print(row(results[-1], sides), flush=True)
    summary = summarize(results, args)
    print(last_line(summary))
    if args.json:
        report = {
            "size": args.size,
            "cpus": cpu_count(),
            "impl": asdict(sides[0]),
            "baseline": asdict(sides[1]),
            "workloads": [asdict(result) for result in results],
            **summary,
        }
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if summary["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
