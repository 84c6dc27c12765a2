"""Runs, checks, fuzzes, profiles and shows Halide pipelines, from .hlpipe files or scripts."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from itertools import takewhile
from textwrap import dedent, indent
from typing import Any, NoReturn

from pyhalide.cli import check, fuzz, info, profile, run, show, tune
from pyhalide.cli.command import (
    Command,
    Filtered,
    Outcome,
    Status,
    UsageError,
    harmless,
    in_our_words,
    tell,
)
from pyhalide.cli.scripts import line_in_script
from pyhalide.errors import HalideError, RunError, ScheduleError

COMMANDS: dict[str, Command] = {
    "run": run,
    "check": check,
    "fuzz": fuzz,
    "tune": tune,
    "profile": profile,
    "show": show,
    "info": info,
}
JSON_VERSION = 1

_EXAMPLES = """
    pyhalide run blur.hlpipe --input photo.png --output blurred.png
    pyhalide check blur.py:blur --against halide
    pyhalide show blur.py:blur --html --output blur.html
    pyhalide check --help
"""
_STATUSES = "exit status: 0 if all is well, 1 for a fault, 2 for wrong usage or an unreadable file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def _layout(description: str, examples: str) -> dict[str, Any]:
    return {
        "description": description,
        "epilog": f"examples:{indent(dedent(examples), '  ')}\n{_STATUSES}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,  # or a new flag would break those that users have shortened
    }


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser("pyhalide", **_layout(__doc__, _EXAMPLES))
    parser.add_argument("--version", action="version", version=f"pyhalide {info.version()}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        about = command.__doc__ or ""
        summary = about.partition("\n")[0]
        subparser = subparsers.add_parser(name, help=summary, **_layout(about, command.EXAMPLES))
        command.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    return report(_outcome(arguments), arguments)


def report(outcome: Outcome, arguments: Sequence[str]) -> int:
    """Prints it in the form that the arguments ask for, and gives the exit status."""
    text = outcome.text
    if "--json" in takewhile("--".__ne__, arguments):
        head = {"version": JSON_VERSION, "ok": outcome.status is Status.OK}
        text = json.dumps(head | outcome.data, indent=2, allow_nan=False)
    text = harmless(text) if sys.stdout.isatty() else text
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, end="\n" if text and not text.endswith("\n") else "", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting tries again
        if not isinstance(error, BrokenPipeError):  # that reader has only seen enough
            tell(f"Can't write the result: {error.strerror}.")
            return Status.USAGE
    return outcome.status


def _outcome(arguments: Sequence[str]) -> Outcome:
    try:
        options = make_parser().parse_args(arguments)
        printed: Any = Filtered(sys.stderr, harmless)
        notices: Any = Filtered(printed, in_our_words)
        with redirect_stdout(printed), redirect_stderr(notices), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return COMMANDS[options.command].run(options)
    except KeyboardInterrupt:
        return interrupted()
    except (ScheduleError, RunError) as error:
        return _failure(str(error), Status.FAULT)
    except (UsageError, HalideError, ModuleNotFoundError) as error:
        return _failure(_in_one_line(str(error)), Status.USAGE)
    except MemoryError:
        return _failure("out of memory. Try a smaller --size.", Status.USAGE)
    except Exception as error:
        if line := line_in_script(error):  # an extern stage or a trace handler raised it
            return _failure(f"{line}: {type(error).__name__}: {error}", Status.FAULT)
        traceback.print_exc()
        return _failure(f"failed unexpectedly, with {error!r}.", Status.INTERNAL)


def interrupted() -> Outcome:
    return _failure("interrupted.", Status.INTERRUPTED)


def _failure(message: str, status: Status) -> Outcome:
    tell(message)
    return Outcome("", {"error": in_our_words(message)}, status)


def _in_one_line(message: str) -> str:
    """Without the quoted source, which is indented."""
    return " ".join(line for line in message.split("\n") if line and not line.startswith("    "))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {_in_one_line(str(message))}")
