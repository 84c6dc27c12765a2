"""Checks random schedules of a pipeline, or with no PIPELINE, random pipelines.

Each distinct failure is shrunk and saved as a script. Run the same command again to resume.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pyhalide.api.buffer import Buffer
from pyhalide.api.scheduling import trusting_orders
from pyhalide.cli.check import add_checks_arguments
from pyhalide.cli.command import Outcome, UsageError, duration, usable_engine, whole_number
from pyhalide.cli.loading import load
from pyhalide.cli.source import add_source_arguments, source_from
from pyhalide.cli.workers import add_worker_arguments, workers_from
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.fuzzing.plan import Plan

EXAMPLES = """
    pyhalide fuzz blur.hlpipe --against halide
    pyhalide fuzz blur.py:blur --size 40x30 --seconds 600 --jobs 8
    pyhalide fuzz --against halide --count 100000 --scheduler tcp://scheduler:8786
"""

_USUAL_COUNT = 100
_OF_A_PIPELINE = ("input", "inputs", "param", "size", "convert", "allow_extern", "allow_file")


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser, optional=True)
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        type=Path,
        help="for the scripts and the state; by default fuzz-NAME, after the pipeline",
    )
    group = parser.add_argument_group("what to check")
    add_checks_arguments(group)
    group.add_argument(
        "--gpu", action="store_true", help="draw schedules for a GPU; only --against needs one"
    )
    group.add_argument(
        "--seed", metavar="N", type=whole_number(0), default=0, help="the first candidate's number"
    )
    group = parser.add_argument_group("when to stop")
    group.add_argument(
        "--count",
        metavar="N",
        type=whole_number(1),
        help=f"when the folder has this many candidates; {_USUAL_COUNT} if there is no --seconds",
    )
    group.add_argument(
        "--seconds", metavar="S", type=duration, help="after this long, plus any shrinking"
    )
    group.add_argument(
        "--timeout",
        metavar="S",
        type=duration,
        default=120.0,
        help="the time for one candidate, of which the reference gets a quarter; by default 120",
    )
    add_worker_arguments(parser)


def run(options: Namespace) -> Outcome:
    from pyhalide.cli.fuzz_summary import outcome_of, watching
    from pyhalide.fuzzing.search import opened
    from pyhalide.workers import Unusable

    plan = _plan(options)
    count = options.count or (None if options.seconds else _USUAL_COUNT)
    try:
        with opened(options.output or _usual_folder(options), plan) as search:
            try:
                with workers_from(options) as workers, watching(search, count) as show:
                    search.run(workers, count, options.seconds, show)
            except KeyboardInterrupt:
                return outcome_of(search, is_interrupted=True)
            return outcome_of(search)
    except Unusable as error:
        raise UsageError(str(error)) from None


def _plan(options: Namespace) -> Plan:
    from pyhalide.fuzzing.candidates import portable_source
    from pyhalide.fuzzing.plan import Checks, Plan
    from pyhalide.fuzzing.trials import target_with_a_device

    engines = tuple(sorted(set(options.engine), reverse=True)) if options.engine else None
    for engine in ["vm"] if options.scheduler or not engines else engines:
        usable_engine(engine)
    if options.against and options.gpu and not options.scheduler:
        try:
            target_with_a_device()
        except RunError as error:
            raise UsageError(f"Halide needs a device for the schedules of --gpu. {error}") from None
    if options.against and not options.scheduler and find_spec("halide") is None:
        raise UsageError("--against halide needs Halide: pip install 'pyhalide[halide]'")
    source = sizes = None
    if options.pipeline is None:
        for name in (name for name in _OF_A_PIPELINE if getattr(options, name)):
            raise UsageError(f"--{name.replace('_', '-')} needs a PIPELINE.")
    else:
        with trusting_orders():  # its own schedule is not used
            loaded = load(source_from(options))
        buffers = [each for each in loaded.sizes or () if isinstance(each, Buffer)]
        if loaded.sizes is not None and not buffers:
            sizes = tuple(each for each in loaded.sizes if isinstance(each, int))
        try:
            source = portable_source(loaded.pipeline, buffers or None)
        except ValueError as error:
            raise UsageError(f"Can't fuzz {options.pipeline}: {error}") from None
    checks = Checks(not options.no_reference, engines, options.against)
    return Plan(source, sizes, checks, options.seed, options.timeout, options.gpu)


def _usual_folder(options: Namespace) -> Path:
    return Path(f"fuzz-{source_from(options).stem if options.pipeline else 'random'}")
