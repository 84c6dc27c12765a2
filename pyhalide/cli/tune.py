"""Finds a fast schedule by timing candidates, and writes it as Python.

It starts from the autoscheduler's, and retrains the cost model on what it measures. Run the same
command again to go on.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyhalide.cli.command import Outcome, UsageError, duration, tell, usable_engine, whole_number
from pyhalide.cli.completing import completed
from pyhalide.cli.loading import load
from pyhalide.cli.source import add_source_arguments, source_from
from pyhalide.cli.workers import add_worker_arguments, workers_from

EXAMPLES = """
    pyhalide tune blur.py:blur --size 1920x1080
    pyhalide tune blur.hlpipe --input photo.png --seconds 600 --jobs 8
    pyhalide tune blur.hlpipe --input photo.png --threads 16 --scheduler tcp://scheduler:8786
    HL_JIT_TARGET=host-cuda pyhalide tune blur.py:blur --size 1920x1080
"""

_USUAL_SECONDS = 120
_MOST_THREADS = 256


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        type=Path,
        help="for the schedule and the samples; by default tune-SCRIPT-NAME, or tune-FILE",
    )
    parser.add_argument(
        "--threads",
        metavar="N",
        type=whole_number(1, _MOST_THREADS),
        help="to schedule for and to run on; by default as many as a pipeline gets here; "
        "for a GPU, its multiprocessors",
    )
    parser.add_argument("--weights", metavar="FILE", help="of the cost model to start from")
    group = parser.add_argument_group("when to stop")
    group.add_argument(
        "--seconds",
        metavar="S",
        type=duration,
        help=f"after about this long; {_USUAL_SECONDS} if there is no --count",
    )
    group.add_argument(
        "--count",
        metavar="N",
        type=whole_number(1),
        help="when the folder has this many candidates",
    )
    group.add_argument(
        "--timeout",
        metavar="S",
        type=duration,
        default=60.0,
        help="the time for a candidate to compile, and as long for it to run; by default 60",
    )
    add_worker_arguments(parser)


def run(options: Namespace) -> Outcome:
    from pyhalide.api.target import get_jit_target_from_environment
    from pyhalide.autoschedule import usual_params
    from pyhalide.autoschedule.backends import backend_for
    from pyhalide.autoschedule.model import load_weights
    from pyhalide.autoschedule.planner import Planner
    from pyhalide.autoschedule.settings import settings_for
    from pyhalide.cli.tune_summary import outcome_of, watching
    from pyhalide.errors import ScheduleError
    from pyhalide.tuning.plan import Plan, Untunable
    from pyhalide.tuning.tuner import opened
    from pyhalide.workers import Unusable

    target = get_jit_target_from_environment()
    params = usual_params(target, {"parallelism": options.threads})
    settings = settings_for(params.name, params.extra)
    usable_engine("vm" if options.scheduler or settings.for_gpu else "native")
    if settings.for_gpu:
        _check_device(is_here=not options.scheduler)
    try:
        weights = load_weights(backend_for(settings).formula, options.weights)
    except ScheduleError as error:
        raise UsageError(str(error)) from None
    source = source_from(options)
    loaded = completed(load(source))
    assert loaded.sizes is not None
    for note in loaded.notes:
        tell(note)
    try:
        plan = Plan.of(loaded.pipeline, loaded.sizes, settings.parallelism, options.timeout)
    except ValueError as error:
        raise UsageError(f"Can't tune {source}: {error}") from None
    planner = Planner(loaded.pipeline, target, settings, loaded.sizes)
    seconds = options.seconds or (None if options.count else _USUAL_SECONDS)
    try:
        with opened(options.output or Path(f"tune-{source.stem}"), plan, planner, weights) as tuner:
            try:
                with workers_from(options) as workers, watching(tuner.records, seconds) as show:
                    tuner.run(workers, options.count, seconds, show)
            except KeyboardInterrupt:
                return outcome_of(tuner, is_interrupted=True)
            return outcome_of(tuner)
    except (Unusable, Untunable) as error:
        raise UsageError(str(error)) from None


def _check_device(is_here: bool) -> None:
    """It opens none, since a device may serve only one process at a time."""
    from pyhalide.api.target import device_of, options_of
    from pyhalide.engines.devices.device import chosen_number
    from pyhalide.errors import HalideError

    try:
        api = device_of(options_of(None).target)
        if is_here:
            chosen_number(api)
    except HalideError as error:
        raise UsageError(str(error)) from None
