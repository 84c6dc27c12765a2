"""Collects timings of random pipelines in FOLDER, and trains the cost model on them.

Every step goes on from where it was stopped. Only `time` needs the machine to itself.
"""

from __future__ import annotations

import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pyhalide._fast.runtime import thread_count
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import Model, load_weights, shipped_path
from pyhalide.autoschedule.model.fitting import Regimen, fit
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.weights import Weights
from pyhalide.workers import write_whole
from training.evaluation import FEWEST, score
from training.shards import compile_shards, is_held_out, read_shards, time_shards

UNFINISHED = 75  # the exit status of `time` if some batches are left

_REGIMEN = Regimen(steps=4000, rate=0.01, pull=0.1)


def run_all(options: Namespace) -> None:
    """Collects and trains in rounds. Each draws with the last's weights, to find their holes."""
    folder, weights = options.folder, None
    for number in count(1):
        seeds = range(number * options.pipelines)
        if not (trained := folder / f"round-{number}.json").exists():
            compile_shards(folder, seeds, weights, options.jobs)
            _time_all(options)
            write_whole(trained, _trained(folder).to_json())
        weights, timings = trained, load_weights(FORMULA, trained).timings
        print(f"Round {number} has trained on {timings} timings.", flush=True)
        if timings >= options.timings:
            write_whole(options.weights, trained.read_text())
            return evaluate(options)


def _time_all(options: Namespace) -> None:
    command = [*shlex.split(options.wrapper), sys.executable, "-m", "training", "time"]
    command += [options.folder, f"--seconds={options.seconds}", f"--load={options.load}"]
    while status := subprocess.run(command).returncode:
        if status != UNFINISHED:
            raise SystemExit(status)


def run_compile(options: Namespace) -> None:
    """Draws and compiles schedules of the first pipelines, with the untrained formula."""
    compile_shards(options.folder, range(options.pipelines), None, options.jobs)


def run_time(options: Namespace) -> None:
    """Times what is compiled."""
    if left := time_shards(options.folder, options.seconds, options.load):
        print(f"{left} pipelines are left to time. That waits while the machine is busy.")
        raise SystemExit(UNFINISHED)


def train(options: Namespace) -> None:
    """Trains on all that is timed, less the pipelines that are held out."""
    write_whole(options.weights, _trained(options.folder).to_json())
    evaluate(options)


def evaluate(options: Namespace) -> None:
    """Scores the weights on the pipelines that are held out."""
    model = Model(load_weights(FORMULA, options.weights))
    groups = _groups(options.folder, held_out=True)
    print(f"{options.weights} was trained on {model.weights.timings} timings.")
    if not any(len(group) >= FEWEST for group in groups):
        raise SystemExit(f"{options.folder} has no held-out pipeline to score it on.")
    print(f"  trained: {score(model, groups)}\nuntrained: {score(FORMULA, groups)}")


def _trained(folder: Path) -> Weights:
    if not (groups := _groups(folder, held_out=False)):
        raise SystemExit(f"{folder} has no timings to train on.")
    return fit(Weights.untrained(FORMULA), groups, _REGIMEN)


def _groups(folder: Path, held_out: bool) -> list[list[Sample]]:
    shards = read_shards(folder).items()
    return [samples for seed, samples in shards if samples and is_held_out(seed) == held_out]


_STEPS = {
    "all": run_all,
    "compile": run_compile,
    "time": run_time,
    "train": train,
    "evaluate": evaluate,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m training", description=__doc__)
    add = parser.add_argument
    add("step", choices=_STEPS, help=" ".join(f"{n}: {s.__doc__}" for n, s in _STEPS.items()))
    add("folder", metavar="FOLDER", type=Path)
    add("--weights", type=Path, default=shipped_path(FORMULA), help="by default the shipped file")
    add("--timings", type=int, default=10_000, help="the fewest that `all` trains on")
    add("--pipelines", type=int, default=200, help="for `compile`, or for each round")
    add("--jobs", type=int, default=thread_count(), help="processes that compile")
    add("--seconds", type=float, default=35, help="after which `time` stops")
    add("--load", type=float, default=0.2, help="the cores that others may use during a timing")
    add("--wrapper", default="", help="a command through which `all` runs each `time`")
    options = parser.parse_args(arguments)
    _STEPS[options.step](options)


if __name__ == "__main__":
    main()
