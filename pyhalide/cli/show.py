"""Prints a pipeline's loop nest, its IR after any pass, its C, or its source in Python."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pyhalide.api.target import get_jit_target_from_environment
from pyhalide.api.target_queries import resolve_queries
from pyhalide.cli import files
from pyhalide.cli.command import Outcome, UsageError, listed
from pyhalide.cli.loading import Loaded, load
from pyhalide.cli.source import add_source_arguments, source_from

EXAMPLES = """
    pyhalide show blur.hlpipe
    pyhalide show blur.py:blur --ir --after vectorize_loops
    pyhalide show blur.hlpipe --c --output blur.c
    pyhalide show blur.hlpipe --python
"""

_FORMS = {
    "loops": "the loop nest, which is the default",
    "ir": "the IR after the native engine's last pass, or the one that --after names",
    "c": "the C that the native engine compiles on this machine",
    "python": "the definitions and schedule as a script; with a size, also its data and a run",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_source_arguments(parser)
    forms = parser.add_mutually_exclusive_group()
    for form, about in _FORMS.items():
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=about)
    parser.add_argument("--after", metavar="PASS", help="a pass, from build_loop_nest onwards")
    parser.add_argument("-o", "--output", metavar="PATH", help="write it to a file")


def run(options: Namespace) -> Outcome:
    source, form = source_from(options), options.form or ("ir" if options.after else "loops")
    if options.after and form != "ir":
        raise UsageError(f"--after goes with --ir, not with --{form}.")
    if options.output:
        files.check_writable(options.output, source.path)
    loaded = load(source)
    match form:
        case "loops":
            text = _loops(loaded)
        case "ir":
            text = _ir(loaded, options.after)
        case "c":
            text = _c(loaded)
        case "python":
            text = _python(loaded)
    if not options.output:
        return Outcome(text, {"form": form, "text": text})
    files.write_text(options.output, text)
    return Outcome("", {"form": form, "file": options.output})


def _loops(loaded: Loaded) -> str:
    from pyhalide.lower import loop_nest

    pipeline = loaded.pipeline._runner.frozen().snapshot.pipeline
    return loop_nest(resolve_queries(pipeline, get_jit_target_from_environment()))


def _ir(loaded: Loaded, after: str | None) -> str:
    from pyhalide.oracle import lower_to, pass_names
    from pyhalide.views.statements import as_text

    passes = dict.fromkeys(pass_names("native") + pass_names("vm"))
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
