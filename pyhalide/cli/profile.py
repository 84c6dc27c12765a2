"""Measures the time and the memory of each Func.

After a run to warm up, it repeats the pipeline. Times are means, and memory is that of one run.
A GPU schedule also gets the counts of its kernels, at a smaller size if need be.
"""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from time import perf_counter
from typing import Any, TypeVar

from pyhalide.api.profiling import collect_profiles
from pyhalide.api.target import TargetFeature, get_jit_target_from_environment
from pyhalide.cli.command import Outcome, UsageError, usable_engine, whole_number
from pyhalide.cli.completing import completed
from pyhalide.cli.loading import Loaded, load
from pyhalide.cli.source import add_source_arguments, source_from
from pyhalide.engines.profiles import FuncProfile, Profile

EXAMPLES = """
    pyhalide profile blur.hlpipe --input photo.png
    pyhalide profile blur.py:blur --size 1920x1080 --engine vm --runs 20 --json
    pyhalide profile blur_gpu.hlpipe --size 64x32 --engine reference
"""

Timed = TypeVar("Timed", Profile, FuncProfile)

_SECONDS, _WORTH_A_BAR = 1.0, 2.0
_MOST_RUNS = 1000


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "--engine",
        choices=("vm", "native", "reference"),
        help="by default native, if there is a C compiler. The reference times nothing: it counts "
        "each Func's work, and what GPU kernels ask of memory",
    )
    parser.add_argument(
        "--runs",
        metavar="N",
        type=whole_number(1),
        help="by default, as many as take about a second",
    )


def run(options: Namespace) -> Outcome:
    from pyhalide.engines import native

    if options.engine == "reference":
        return _counted(options)
    engine = usable_engine(options.engine or ("native" if native.is_available() else "vm"))
    loaded = completed(load(source_from(options)))
    target = get_jit_target_from_environment().with_feature(TargetFeature.Profile)

    def timed_run() -> float:
        assert loaded.sizes is not None
        start = perf_counter()
        loaded.pipeline.realize(loaded.sizes, target, engine=engine)
        return perf_counter() - start

    with collect_profiles() as profiles:
        timed_run()
        profiles.clear()
        seconds = timed_run()
        runs = options.runs or min(math.ceil(_SECONDS / seconds), _MOST_RUNS)
        for _ in _with_progress(range(1, runs)):
            timed_run()
    funcs = tuple(map(_mean, zip(*(profile.funcs for profile in profiles), strict=True)))
    samples = sum(profile.samples for profile in profiles)
    mean = replace(_mean(profiles), funcs=funcs, samples=samples)
    counts, gpu = _of_kernels(loaded)
    text = "\n".join([str(mean), f"Times are the mean of {runs} run(s).", *counts, *loaded.notes])
    return Outcome(text, asdict(mean) | gpu | {"runs": runs, "notes": list(loaded.notes)})


def _of_kernels(loaded: Loaded) -> tuple[list[str], dict[str, Any]]:
    """Lines and JSON for any GPU kernels. The reference counts them, at a size that it can."""
    from pyhalide.oracle._kernel_sample import sample_kernels
    from pyhalide.oracle._kernels import lines_of

    sample = sample_kernels(loaded.pipeline, loaded.sizes)
    size, kernels = sample or (None, ())
    lines = [f"On a GPU, at {list(size)}:", *lines_of(kernels)] if size is not None else []
    if sample and not lines:
        lines = ["No size is quick enough to count the GPU kernels at. --engine reference does so."]
    return lines, {"kernels": [asdict(kernel) for kernel in kernels], "kernels_size": size}


def _counted(options: Namespace) -> Outcome:
    from pyhalide.oracle import count_work

    if options.runs:
        raise UsageError("--runs is for timing. The reference's counts are the same in every run.")
    loaded = completed(load(source_from(options)))
    work = count_work(loaded.pipeline, loaded.sizes)
    data = {
        "funcs": [{"name": name, **asdict(counts)} for name, counts in work.items()],
        "kernels": [asdict(kernel) for kernel in work.kernels],
        "notes": list(loaded.notes),
    }
    return Outcome("\n".join([str(work), *loaded.notes]), data)


def _mean(runs: Sequence[Timed]) -> Timed:
    seconds = sum(one.seconds for one in runs)
    threads = sum(one.threads * one.seconds for one in runs) / seconds if seconds else 0.0
    greediest = max(runs, key=lambda one: one.peak_heap_bytes)
    return replace(greediest, seconds=seconds / len(runs), threads=threads)


def _with_progress(runs: range) -> Iterable[int]:
    if find_spec("tqdm") is None:
        return runs
    from tqdm import tqdm

    # With disable=None, only a terminal gets the bar.
    return tqdm(runs, "profile", unit="run", leave=False, delay=_WORTH_A_BAR, disable=None)
