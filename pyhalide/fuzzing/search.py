"""Keeps the workers busy with seeds and with failures to shrink, and saves each result."""

from __future__ import annotations

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path

from pyhalide.fuzzing import tasks
from pyhalide.fuzzing.plan import Plan, Verdict
from pyhalide.fuzzing.state import FORMAT, VERSION, State
from pyhalide.workers import Folder, Workers

_GLANCE = 1.0  # seconds between looks at the clock and at the number of workers


@contextmanager
def opened(path: Path, plan: Plan) -> Iterator[Search]:
    """The search in a folder, new or to be resumed."""
    folder = Folder(path, FORMAT, VERSION, plan.identity())
    with folder.held():
        yield Search(plan, folder)


class Search:
    """A seed counts once its result is in the saved state, and until then is left to be tried."""

    def __init__(self, plan: Plan, folder: Folder) -> None:
        self.plan, self.folder = plan, folder
        self.state = self.saved()

    def saved(self) -> State:
        if (saved := self.folder.load()) is None:
            return State(self.plan.first_seed)
        try:
            return State.from_json(saved, self.plan.first_seed)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
            raise self.folder.refusal(f"is damaged: {error!r}") from None

    def run(
        self, workers: Workers, count: int | None, seconds: float | None, show: Callable[[], None]
    ) -> None:
        """Until the folder has its first `count` seeds, or this run has taken `seconds`.

        Failures are still shrunk after that, but no seed is waited for.
        """
        state, plan = self.state, workers.share(self.plan)
        seeds = state.seeds_left(None if count is None else self.plan.first_seed + count)
        running: dict[Future[Verdict], int | str] = {}  # a seed, or the signature being shrunk
        started, earlier = time.monotonic(), state.seconds
        deadline = started + (math.inf if seconds is None else seconds)

        def save() -> None:
            state.seconds = round(earlier + time.monotonic() - started, 1)
            self.folder.save(state.as_json())

        while True:
            for signature, failure in state.failures.items():
                if failure.unshrunk and signature not in running.values():
                    running[workers.submit(tasks.reduce, plan, failure.unshrunk)] = signature
            if (left := deadline - time.monotonic()) > 0:
                # One more than can run, so that no worker waits for this loop.
                for _, seed in zip(range(workers.width() + 1 - len(running)), seeds, strict=False):
                    running[workers.submit(tasks.try_seed, plan, seed)] = seed
            if not any(left > 0 or isinstance(job, str) for job in running.values()):
                save()
                return
            done, _ = wait(running, _GLANCE if left <= 0 else min(left, _GLANCE), FIRST_COMPLETED)
            for future in done:
                job, verdict = running.pop(future), workers.result(future)
                if isinstance(job, int):
                    state.record(job, verdict)
                else:
                    self._keep(job, verdict)
                save()
            show()

    def _keep(self, signature: str, shrunk: Verdict) -> None:
        """The script is written before the state that names it."""
        if self.state.failures[signature].script is not None:
            return  # another failure has shrunk to this one
        signature = self.state.rename(signature, shrunk.signature)
        failure = self.state.failures[signature]
        if failure.script is None:
            name = _file_name(signature)
            self.folder.write(name, self._heading(signature, shrunk.report) + shrunk.script)
            failure.report, failure.script, failure.unshrunk = shrunk.report, name, None

    def _heading(self, signature: str, report: str) -> str:
        """The first two lines are ours, or a name in the report could declare an encoding."""
        floats = ", with PYHALIDE_FLOATS=relaxed" * (self.plan.floats == "relaxed")
        lines = [f"Found by pyhalide fuzz {self.plan.version}{floats}.", "", signature, ""]
        lines += report.splitlines()
        return "".join(f"# {_printable(line)}".rstrip() + "\n" for line in lines) + "\n"


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def _file_name(signature: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", signature.lower())[:7])
    return f"{words[:60]}_{hashlib.sha256(ascii(signature).encode()).hexdigest()[:6]}.py"
