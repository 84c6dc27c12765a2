"""A folder with a shard for each pipeline: first its compiled batch, and then its samples.

Each file appears in one step, so either phase can be stopped at any moment and run again.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pyhalide.autoschedule.costs import CostModel
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import load_model
from pyhalide.autoschedule.model.samples import Sample, dump_samples, load_samples
from pyhalide.engines.native_compiler import find_compiler
from pyhalide.workers import Child, Crashed, local_workers, write_whole
from training.drawing import FOR_SCORING, FOR_TRAINING, Entry, draw_batch
from training.measuring import measure

_COMPILED, _TIMED = ".compiled", ".json"
_SECONDS_TO_COMPILE, _SECONDS_TO_TIME = 300, 60
_HEAT = 10  # pipelines
_TURNS, _TURNS_IF_HELD_OUT = 3, 15  # training averages noise away, and a rank correlation does not
_PAUSE = 0.5  # seconds to wait for other processes to finish


def is_held_out(seed: int) -> bool:
    return seed % 10 == 9


def compile_shards(folder: Path, seeds: Iterable[int], weights: Path | None, jobs: int) -> None:
    """Schedules are drawn with those weights, or else with the untrained formula."""
    find_compiler()
    folder.mkdir(parents=True, exist_ok=True)
    begun = {*seeds_in(folder, _COMPILED), *seeds_in(folder, _TIMED)}
    with local_workers(jobs) as workers:
        wanted = (seed for seed in seeds if seed not in begun)
        for future in [workers.submit(_compile, folder, seed, weights) for seed in wanted]:
            workers.result(future)


def time_shards(folder: Path, seconds: float, most_load: float) -> int:
    """Gives how many are left. It times a heat again if others used over `most_load` cores."""
    deadline, heats = time.monotonic() + seconds, _heats(folder)
    with Child(_SECONDS_TO_TIME) as child:
        while heats and time.monotonic() < deadline:
            heat = heats.pop()
            try:
                if not child.call(_time, folder, heat, most_load):
                    heats.append(heat)
                    time.sleep(_PAUSE)
            except Crashed as crash:
                if heat[1:]:
                    heats += ([seed] for seed in heat)
                    continue
                print(f"Pipeline {heat[0]} could not be timed: {crash}")
                samples = (entry.sample for entry in _batch(folder, heat[0]))
                _keep(folder, heat[0], [replace(one, failure=str(crash)) for one in samples])
    return sum(map(len, heats))


def _heats(folder: Path) -> list[list[int]]:
    """The pipelines that are yet to be timed, in the groups that race at once."""
    left, heats = {*seeds_in(folder, _COMPILED)} - {*seeds_in(folder, _TIMED)}, []
    for kind, size in ((True, _HEAT // 2), (False, _HEAT)):
        seeds = sorted(seed for seed in left if is_held_out(seed) == kind)
        heats += [seeds[first : first + size] for first in range(0, len(seeds), size)]
    return heats


def read_shards(folder: Path) -> dict[int, list[Sample]]:
    """The samples that have times, by the seed of their pipeline."""
    shards = {}
    for seed in seeds_in(folder, _TIMED):
        path = _path(folder, seed, _TIMED)
        try:
            shards[seed] = [one for one in load_samples(path.read_bytes(), FORMULA) if one.seconds]
        except ValueError as error:
            raise SystemExit(f"Can't use {path}: {error} Remove it to collect it again.") from None
    return shards


def seeds_in(folder: Path, suffix: str) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob(f"[0-9]*{suffix}"))


def _path(folder: Path, seed: int, suffix: str) -> Path:
    return folder / f"{seed:05}{suffix}"


def _compile(child: Child, folder: Path, seed: int, weights: Path | None) -> None:
    """A fault that leaves nothing to time may pass, as a full disk does, so it leaves no shard."""
    try:
        batch = child.call(_draw, seed, weights, seconds=_SECONDS_TO_COMPILE)
    except Crashed as crash:
        return print(f"Pipeline {seed} could not be compiled: {crash}")
    for failure in filter(None, (entry.sample.failure for entry in batch)):
        print(f"A schedule of pipeline {seed} failed: {failure}")
    if not batch:
        _keep(folder, seed, [])
    elif any(entry.build for entry in batch):
        draft = _path(folder, seed, ".partial")
        draft.write_bytes(pickle.dumps(batch))
        draft.replace(_path(folder, seed, _COMPILED))


def _draw(seed: int, weights: Path | None) -> list[Entry]:
    return draw_batch(seed, _model(weights), FOR_SCORING if is_held_out(seed) else FOR_TRAINING)


@cache
def _model(weights: Path | None) -> CostModel:
    return load_model(FORMULA, weights) if weights else FORMULA


def _batch(folder: Path, seed: int) -> list[Entry]:
    batch: list[Entry] = pickle.loads(_path(folder, seed, _COMPILED).read_bytes())
    return batch


def _time(folder: Path, heat: Sequence[int], most_load: float) -> bool:
    turns = _TURNS_IF_HELD_OUT if is_held_out(heat[0]) else _TURNS
    timed, load = measure([_batch(folder, seed) for seed in heat], turns)
    for seed, samples in zip(heat, timed, strict=True) if load <= most_load else ():
        _keep(folder, seed, samples)
    return load <= most_load


def _keep(folder: Path, seed: int, samples: Sequence[Sample]) -> None:
    write_whole(_path(folder, seed, _TIMED), dump_samples(samples, FORMULA))
    _path(folder, seed, _COMPILED).unlink(missing_ok=True)
