"""Shows the arguments, the loop nest, the IR, the C, Python source, or a replay in HTML."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from dataclasses import replace

from pyhalide.api.scheduling import trusting_orders
from pyhalide.api.target import get_jit_target_from_environment
from pyhalide.api.target_queries import resolve_queries
from pyhalide.cli import files
from pyhalide.cli.check import fault_data
from pyhalide.cli.command import Outcome, Status, UsageError, listed, tell, whole_number
from pyhalide.cli.describing import arguments_of
from pyhalide.cli.loading import Loaded, load
from pyhalide.cli.source import add_source_arguments, source_from
from pyhalide.errors import RunError

EXAMPLES = """
    pyhalide show blur.hlpipe
    pyhalide show blur.hlpipe --arguments
    pyhalide show blur.py:blur --ir --after vectorize_loops
    pyhalide show blur.hlpipe --c --output blur.c
    pyhalide show blur.hlpipe --python
    pyhalide show blur.py:blur --html --size 16x16 --output blur.html
"""

_FORMS = {
    "arguments": "the inputs, Params and outputs, with their types and constraints",
    "loops": "the loop nest, which is the default",
    "ir": "the IR after the native engine's last pass, or the one that --after names",
    "c": "the C that the native engine compiles on this machine",
    "python": "the definitions and schedule as a script; with a size, also its data and a run",
    "html": "a page that replays a run, with any fault of that run marked",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    forms = parser.add_mutually_exclusive_group()
    for form, about in _FORMS.items():
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=about)
    parser.add_argument("--after", metavar="PASS", help="a pass, from build_loop_nest onwards")
    parser.add_argument(
        "--check",
        action="store_true",
        help="for --html: first do all that `check` does, and replay the run that fails",
    )
    parser.add_argument(
        "--max-events",
        metavar="N",
        type=whole_number(1),
        help="for --html: how many accesses to replay",
    )
    parser.add_argument("-o", "--output", metavar="PATH", help="write it to a file")


def run(options: Namespace) -> Outcome:
    source, form = source_from(options), _form(options)
    is_printed = options.output in (None, "-")
    if not is_printed:
        files.check_writable(options.output, source)
    with trusting_orders() if form == "html" else nullcontext():
        loaded = load(source)
    shown = _page(loaded, options) if form == "html" else Outcome(_text(loaded, form, options), {})
    if is_printed:
        return replace(shown, data={"form": form, "text": shown.text, **shown.data})
    files.write_text(options.output, shown.text)
    return Outcome("", {"form": form, "file": options.output, **shown.data}, shown.status)


def _form(options: Namespace) -> str:
    """A flag that goes with only one form is enough to choose it."""
    form: str | None = options.form
    for flag, own in (("after", "ir"), ("check", "html"), ("max_events", "html")):
        if getattr(options, flag):
            if form not in (None, own):
                raise UsageError(f"--{flag.replace('_', '-')} goes with --{own}, not --{form}.")
            form = own
    return form or "loops"


def _text(loaded: Loaded, form: str, options: Namespace) -> str:
    if form == "arguments":
        return arguments_of(loaded.pipeline._runner.frozen())
    if form == "ir":
        return _ir(loaded, options.after)
    return {"loops": _loops, "c": _c, "python": _python}[form](loaded)


def _page(loaded: Loaded, options: Namespace) -> Outcome:
    from pyhalide.oracle import check
    from pyhalide.replay import visualize

    report = check(loaded.pipeline, loaded.sizes_to_check) if options.check else None
    sizes = None if report is not None and report.faults else loaded.sizes_to_check
    limit = {"max_events": options.max_events} if options.max_events else {}
    try:
        view = visualize(loaded.pipeline, sizes, report=report, **limit)
    except RunError as error:  # the size is ruled out, or is too large
        raise UsageError(str(error)) from None
    faults = [] if view.report is None else view.report.faults
    for fault in faults:
        tell(str(fault))
    data = {"faults": [fault_data(fault) for fault in faults]}
    return Outcome(view.html, data, Status.FAULT if faults else Status.OK)


def _loops(loaded: Loaded) -> str:
    from pyhalide.lower import loop_nest

    pipeline = loaded.pipeline._runner.frozen().snapshot.pipeline
    return loop_nest(resolve_queries(pipeline, get_jit_target_from_environment()))


def _ir(loaded: Loaded, after: str | None) -> str:
    from pyhalide.oracle import lower_to, pass_names
    from pyhalide.views.statements import as_text

    passes = dict.fromkeys(pass_names("native") + pass_names("vm") + pass_names("gpu"))
    if after and after not in passes:
        raise UsageError(f"There is no pass called {after}. The passes are {listed(passes)}.")
    program = lower_to(loaded.pipeline, after or pass_names()[-1])
    return as_text(loaded.pipeline.outputs()[0].name(), program)


def _c(loaded: Loaded) -> str:
    from pyhalide.engines.native import source_of
    from pyhalide.oracle import lower_to, pass_names

    return source_of(lower_to(loaded.pipeline, pass_names()[-1])).text


def _python(loaded: Loaded) -> str:
    from pyhalide.oracle import as_python

    try:
        return as_python(loaded.pipeline, loaded.sizes)
    except ValueError as error:  # it has something that source cannot hold
        raise UsageError(str(error)) from None
