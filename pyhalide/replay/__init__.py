"""A schedule to look at: its Funcs, its loop nest, and a replay of its loads and stores."""

from __future__ import annotations

import base64
import json
import os
import warnings
import zlib
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from pyhalide.api.realizing import Realizable
from pyhalide.api.target import Target
from pyhalide.errors import RunError
from pyhalide.oracle import Report
from pyhalide.oracle._subject import Subject
from pyhalide.replay._contents import Contents
from pyhalide.replay._run import Choices, Run
from pyhalide.views.page import page

_STYLES = ("player", "structure", "cards")
_SCRIPTS = ("helpers", "replay", "layout", "painting", "cards", "graph", "nest", "player")


class Visualization:
    """What `visualize` gives. A notebook shows it, and `html` is the whole page.

    `report` is that of the check whose faults it marks, or None if none ran.
    """

    def __init__(self, title: str, html: str, report: Report | None) -> None:
        self._title, self.html, self.report = title, html, report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, which needs no other file and no network."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        """A sandboxed frame, so that it shares no style, script or key with the notebook."""
        return (
            '<div style="height: 640px; resize: vertical; overflow: hidden; padding-bottom: 12px">'
            f'<iframe sandbox="allow-scripts" title="{escape(self._title)}" '
            'style="width: 100%; height: 100%; border: 1px solid #8886; box-sizing: border-box" '
            f'srcdoc="{escape(self.html)}"></iframe></div>'
        )

    def __repr__(self) -> str:
        return f"<Visualization of {self._title}: .save(path) writes it as a page>"


def visualize(
    subject: Realizable,
    sizes: Any = None,
    target: Target | None = None,
    *,
    report: Report | None = None,
    max_events: int = 200_000,
) -> Visualization:
    """Runs a Func or Pipeline on the reference, and makes a page that replays the run.

    `sizes` is what `realize` takes. If it is left out, a small size is chosen. Inputs and Params
    that are not bound get made-up values, as in `check`.

    The faults that `check` finds in that run are marked. Or pass the `report` of a check of your
    own: with no sizes, the run in which it found a fault is shown.

    Past `max_events` loads and stores, there is a warning and no check, and the replay has only the
    first iterations of each loop.
    """
    if not isinstance(report, (Report, type(None))):
        raise TypeError(f"report takes what check returns, not {type(report).__name__}.")
    seen = Subject(subject, target)
    if report is not None and report.subject != seen.name:
        raise ValueError(f"That report is of {report.subject}, not of {seen.name}.")
    choices = Choices(seen, sizes)
    failed = report._case if report is not None and report.faults else None
    run, notices = choices.run(failed if sizes is None else None, max_events), []
    title = f"{seen.name.encode(errors='replace').decode()} at {_region_of(run)}"
    if failed and failed.region != run.case.region:
        at = list(failed.region.extents)
        raise ValueError(f"That report's fault is at {at}. Leave out the sizes to see that run.")
    if run.events > max_events:
        run.abridge(max_events)
        notices.append(_past_the_limit(run, max_events, is_checked=report is not None))
        warnings.warn(f"{title}: {notices[-1]}", stacklevel=2)
    elif report is None:
        report = choices.check(run.case)
        if not (report.runs or report.faults):
            raise RunError(report.skipped[0].reason)
    return Visualization(title, _page(title, Contents(run).data(report, notices)), report)


def _region_of(run: Run) -> str:
    mins, extents = run.case.region
    return f"{list(extents)}{f' from {list(mins)}' if any(mins) else ''}"


def _past_the_limit(run: Run, max_events: int, is_checked: bool) -> str:
    count = f"{run.census.events:,} events, which is more" if run.census else "too many events"
    count += f" than max_events, {max_events:,}" if run.census else " to count"
    kept = f"first {run.abridged} iterations" if run.abridged != 1 else "first iteration"
    return (
        f"This run has {count}. So the replay keeps only the {kept} of each loop, with 0 for the "
        f"values that it leaves out{'' if is_checked else ', and nothing was checked'}. "
        "Use smaller sizes, or raise max_events."
    )


def _page(title: str, data: dict[str, Any]) -> str:
    """Users' names are in the data alone, and as base64 that cannot end its element."""

    def part(name: str) -> str:
        return (files(__package__) / "page" / name).read_text(encoding="utf-8")

    packed = base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode()))
    return page(
        title,
        f'{part("body.html")}<script id="data" type="text/plain">{packed.decode()}</script>',
        controls=part("controls.html"),
        style="\n".join(part(f"{name}.css") for name in _STYLES),
        script='"use strict";\n' + "\n".join(part(f"{name}.js") for name in _SCRIPTS),
    )
