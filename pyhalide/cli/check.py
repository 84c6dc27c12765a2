"""Says whether the schedule computes what the definitions say, and if not, what is to blame.

With no --size or --inputs it tries small awkward sizes, which is the quickest way to find a fault.
"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace, _ActionsContainer
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pyhalide import ir
from pyhalide.api.scheduling import trusting_orders
from pyhalide.cli import files
from pyhalide.cli.command import Outcome, Status, UsageError, duration, in_our_words, usable_engine
from pyhalide.cli.loading import load
from pyhalide.cli.source import add_source_arguments, source_from

if TYPE_CHECKING:
    from pyhalide.oracle import Blame, Fault, Report

EXAMPLES = """
    pyhalide check blur.hlpipe
    pyhalide check blur.hlpipe --inputs blur.npz --json
    pyhalide check blur.hlpipe --against halide --reproducer fault.py
    pyhalide check blur.py:blur --input photo.png --size 640x480 --no-reference
"""


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    add_checks_arguments(parser)
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=duration,
        default=300.0,
        help="how long a fast engine or Halide may take over one run; by default 300",
    )
    parser.add_argument(
        "--reproducer", metavar="PATH", help="if there is a fault, write a script that shows it"
    )
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="run each engine's final code on the interpreter at every size",
    )
    parser.add_argument(
        "--no-blame",
        action="store_true",
        help="skip the search for a fault's Func, pass and directives",
    )


def add_checks_arguments(parser: _ActionsContainer) -> None:
    """Those that choose what checks a run."""
    parser.add_argument(
        "--against",
        choices=("halide",),
        help="also run it in the installed Halide, and report where that goes wrong",
    )
    parser.add_argument(
        "--engine",
        choices=("vm", "native"),
        action="append",
        help="a fast engine to check; by default all that can run here",
    )
    parser.add_argument(
        "--no-reference",
        action="store_true",
        help="leave out the slow interpreter, which alone sees races and broken folds",
    )


def run(options: Namespace) -> Outcome:
    from pyhalide.oracle import check

    for engine in options.engine or ["vm"]:
        usable_engine(engine)
    source = source_from(options)
    if options.reproducer:
        files.check_writable(options.reproducer, source)
    with trusting_orders():
        loaded = load(source)
    report = check(
        loaded.pipeline,
        loaded.sizes_to_check,
        reference=not options.no_reference,
        engines=options.engine,
        thorough=options.thorough,
        blame=not options.no_blame,
        against=options.against,
        timeout=options.timeout,
    )
    status = Status.OK if report.ok else Status.FAULT if report.faults else Status.USAGE
    text, data = in_our_words(str(report)), _report_data(report) | {"reproducer": None}
    if options.reproducer and report.faults:
        try:
            files.write_text(options.reproducer, report.reproducer())
        except (ValueError, UsageError) as error:  # the report must not be lost with it
            warnings.warn(f"There is no reproducer. {error}", stacklevel=1)
        else:
            text += f"\n{options.reproducer} shows the fault."
            data["reproducer"] = options.reproducer
    return Outcome(text, data, status)


def _report_data(report: Report) -> dict[str, Any]:
    return {
        "subject": report.subject,
        "faults": [fault_data(fault) for fault in report.faults],
        "runs": [one._asdict() for one in report.runs],
        "skipped": [one._asdict() for one in report.skipped],
        "refused": [one._asdict() for one in report.refused],
        "left_out": {name: in_our_words(why) for name, why in report.left_out.items()},
        "tolerance": report.tolerance,
        "branches": report.branches,
        "kernels": [asdict(kernel) for kernel in report.kernels],
        "notes": [in_our_words(note) for note in report.notes],
    }


def fault_data(fault: Fault) -> dict[str, Any]:
    file, line = fault.location.file, fault.location.line
    return {
        "kind": fault.kind,
        "func": fault.func,
        "coordinates": [int(at) for at in fault.coordinates],
        "location": None if fault.location == ir.NOWHERE else {"file": file, "line": line},
        "explanation": in_our_words(fault.explanation),
        "blame": fault.blame and _blame_data(fault.blame),
    }


def _blame_data(blame: Blame) -> dict[str, Any]:
    return {
        "func": blame.func,
        "after": blame.after,
        "schedule": None if blame.schedule is None else str(blame.schedule),
        "caveat": blame.caveat or None,
    }
