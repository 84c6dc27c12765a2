"""Times two implementations side by side, for the benchmarks that compare run times.

Every case gets a fresh process for each side. The two take turns, and the one that waits is
suspended, so its threads cannot spin. A run realizes into a preallocated output, and the time
reported is the fastest run's. Turns go on until each side has come close to its best time in
several of them; a row that runs out of time first is marked "noisy". The ratio is implementation
over baseline, so lower is better. "first" is the first call in the process, which compiles with
nothing cached. Answers are checked after the first call and again after the last.
"""

from __future__ import annotations

import importlib
import itertools
import math
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

TURN_SECONDS = 0.04  # a side repeats its run for this long before the other has its turn
PATIENCE = 4  # how many times longer than asked the turns may go on, if times do not settle
# A time has settled when this many turns came within this fraction of it.
SETTLED_TURNS, SETTLED_WITHIN = 3, 0.02


# Halide's target for each of pyhalide's instruction sets.
OLDER_SETS = {"sse2": "", "sse4": "-sse41", "avx2": "-sse41-avx-avx2-f16c-fma"}

INPUTS: list[Any] = []  # Halide's ImageParam does not keep an array alive


class BenchError(Exception):
    """A side crashed, raised or gave a wrong answer."""


@dataclass(frozen=True)
class Side:
    """One of the two things being compared."""

    label: str
    module: str  # "pyhalide", "halide" or "numpy"
    floats: str
    engine: str | None = None
    instructions: str | None = None  # one of OLDER_SETS, in place of the best that the CPU has


@dataclass
class Timing:
    run_ms: float = math.inf
    runs: int = 0
    settled: bool = False
    first_call_s: float = 0.0
    search_s: float | None = None


@dataclass
class Result:
    name: str
    impl: Timing | None = None
    baseline: Timing | None = None
    ratio: float | None = None
    error: str | None = None


class Job(NamedTuple):
    """One side of a case, ready to run. `mismatch` says what is wrong with the last run."""

    run: Callable[[], object]
    spoil: Callable[[], None]
    mismatch: Callable[[], str | None]
    search_s: float | None = None  # what an autoscheduler took


class Case(Protocol):
    """It is pickled for the workers. Both sides share the folder `scratch`."""

    @property
    def name(self) -> str: ...

    def job(self, side: Side, scratch: Path) -> Job: ...


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def import_side(side: Side, scratch: Path) -> tuple[Any, Any]:
    """A side's module, with the settings that it reads from the environment, and its target."""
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
    if side.instructions:
        os.environ["HL_JIT_TARGET"] = f"x86-64-linux{OLDER_SETS[side.instructions]}"
    if side.instructions and side.module == "pyhalide":
        sets = importlib.import_module("pyhalide.codegen.c.target")
        chosen = getattr(sets, side.instructions.upper())
        patch("pyhalide.engines.native._host", lambda: chosen).start()
    hl = importlib.import_module(side.module)
    target = hl.get_jit_target_from_environment()
    if side.module == "halide" and side.floats == "strict":
        target = target.with_feature(hl.TargetFeature.StrictFloat)
    return hl, target


def agreeing(run: Callable[[], object], outputs: Sequence[NDArray[Any]], scratch: Path) -> Job:
    """A Job whose answer is the first that either side gives, give or take rounding."""
    path, starts = scratch / "answer.npz", [output.copy() for output in outputs]

    def spoil() -> None:
        for output, start in zip(outputs, starts, strict=True):
            output[...] = start

    def mismatch() -> str | None:
        if not path.exists():
            np.savez(path, *outputs)
        for got, answer in zip(outputs, np.load(path).values(), strict=True):
            error = np.abs(got.astype(np.float64) - answer).max()
            if not error <= (1e-4 * np.abs(answer).max() if answer.dtype.kind == "f" else 1):
                return f"the two sides differ by up to {error:g}"
        return None

    return Job(run, spoil, mismatch)


class Runner:
    """One side of one case, inside its worker process."""

    def __init__(self, job: Job) -> None:
        self.job, self.run = job, job.run
        self.timing = Timing(search_s=job.search_s)
        self.best_per_turn: list[float] = []

    def check(self) -> None:
        self.job.spoil()
        elapsed = timed(self.run)
        self.timing.first_call_s = self.timing.first_call_s or elapsed
        if mismatch := self.job.mismatch():
            raise BenchError(f"wrong answer: {mismatch}")

    def turn(self) -> None:
        deadline = time.perf_counter() + TURN_SECONDS
        times = [timed(self.run)]
        while time.perf_counter() < deadline:
            times.append(timed(self.run))
        self.best_per_turn.append(min(times))
        best = min(self.best_per_turn)
        close = sum(other <= best * (1 + SETTLED_WITHIN) for other in self.best_per_turn)
        self.timing.run_ms = 1000 * best
        self.timing.runs += len(times)
        self.timing.settled = close >= SETTLED_TURNS


def serve(pipe: Connection, side: Side, case: Case, scratch: Path) -> None:
    """A worker's main loop: report, then call the Runner method that the next message names."""
    # A process group of its own lets the worker be suspended along with any compiler it starts,
    # and has the system hang it up if its parent is killed meanwhile.
    os.setpgid(0, 0)
    try:
        runner = Runner(case.job(side, scratch))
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

    def __init__(self, side: Side, case: Case, scratch: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.side = side
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, side, case, scratch))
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


def take_turns(workers: Sequence[Worker], seconds: float) -> None:
    start = time.perf_counter()
    for done in itertools.count(1):
        timings = [worker.request("turn") for worker in workers]
        limit = seconds * (1 if all(timing.settled for timing in timings) else PATIENCE)
        if done >= SETTLED_TURNS and time.perf_counter() - start > limit:
            return


def measure(case: Case, sides: Sequence[Side], seconds: float) -> Result:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = []
        try:
            for side in sides:
                worker = stack.enter_context(closing(Worker(side, case, scratch)))
                worker.reply()
                worker.request("check")
                workers.append(worker)
            take_turns(workers, seconds)
            impl, baseline = (worker.request("check") for worker in workers)
        except BenchError as error:
            return Result(case.name, error=str(error))
    return Result(case.name, impl, baseline, impl.run_ms / baseline.run_ms)
