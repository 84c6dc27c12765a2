"""What failures with one cause tend to have in common."""

from __future__ import annotations

import re

from pyhalide.strategies import Schedule


def gist(error: object, words: int) -> str:
    """The start of a message, less the names and numbers that vary from program to program."""
    plain = re.sub(r"<.*?>\S*|\S*[\d_$.]\S*|\b[xyz][io]*\b", "", str(error))
    return " ".join(plain.split()[:words])


def features(schedule: Schedule) -> set[str]:
    """The directives, and their options, that a schedule uses, on pure stages and on updates."""
    found: set[str] = set()
    stages: dict[str | None, str] = {}
    for directive in schedule.directives:
        stage = stages.get(directive.func, "") if directive.update is None else " (update)"
        if directive.method == "specialize":
            stages[directive.result] = stage
        arguments = str(directive.args)
        options = re.findall(r"hl\.(\w+Strategy\.\w+|MemoryType\.\w+|LoopLevel)", arguments)
        options += ["Var.outermost"] * ("__outermost" in arguments)
        found.update(name + stage for name in (directive.method, *options))
    return found
