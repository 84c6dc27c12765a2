"""Cases that are one line of a program each, with what its last statement gives or raises."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest

from conformance.api import support

NOT_RUN = object()  # Halide's outcome is undefined, or ends the process


class Raises(NamedTuple):
    """`kind` is a built-in class, or else it is a HalideError."""

    words: str = ""
    kind: Any = None


class Differs(NamedTuple):
    """A deliberate difference, which docs/compatibility.md lists."""

    halide: Any
    ours: Any


def table(cases):
    """Makes a test take `line` and `outcome` from a dict."""
    return pytest.mark.parametrize(("line", "outcome"), cases.items(), ids=list(cases))


def check_line(hl, line, outcome, **names):
    """The line sees `hl`, `np`, the helpers, a few Vars, and the undefined Funcs f, g and h."""
    if isinstance(outcome, Differs):
        outcome = outcome.halide if hl.__name__ == "halide" else outcome.ours
    scope = {**vars(support), "hl": hl, "np": np, "re": re, "Tail": hl.TailStrategy}
    scope |= {name: hl.Var(name) for name in ("x", "y", "xo", "xi", "u")}
    scope |= {name: hl.RVar(name) for name in ("ro", "ri")}
    scope |= {name: hl.Func(name) for name in "fgh"} | names
    *accepted, last = line.split("; ")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of inexact literals
        exec("; ".join(accepted), scope)
        if outcome is NOT_RUN:
            return
        if isinstance(outcome, Raises):
            with pytest.raises(outcome.kind or hl.HalideError, match=outcome.words or None):
                exec(last, scope)
        else:
            result = eval(last, scope)
            assert result == outcome, f"{result!r} is not {outcome!r}"
