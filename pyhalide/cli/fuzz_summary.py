"""What `fuzz` shows as it goes, and at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from pyhalide.cli.command import Outcome, Status, harmless, in_our_words
from pyhalide.fuzzing.plan import Result
from pyhalide.fuzzing.search import Search

_WORDS = {
    Result.PASSED: "passed",
    Result.PASSED_WITHOUT_REFERENCE: "passed without the reference",
    Result.REFUSED_BY_HALIDE: "refused by Halide",
    Result.RULED_OUT: "ruled out",
    Result.TOO_SLOW: "too slow",
    Result.FAILED: "failed",
}


@contextmanager
def watching(search: Search, count: int | None) -> Iterator[Callable[[], None]]:
    """Gives a function that moves the bar, and names each script that is new."""
    state, bar = search.state, None
    if find_spec("tqdm"):
        from tqdm import tqdm

        # With disable=None, only a terminal gets the bar.
        bar = tqdm(None, "fuzz", count, leave=False, disable=None, unit="", initial=state.tried)
    named = {failure.script for failure in state.failures.values()}

    def show() -> None:
        for failure in state.failures.values():
            if failure.script and failure.script not in named:
                named.add(failure.script)
                (print if bar is None else bar.write)(
                    f"Saved {search.folder.path / failure.script}"
                )
        if bar is not None:
            bar.update(state.tried - bar.n)
            shrinking = sum(failure.script is None for failure in state.failures.values())
            bar.set_postfix(failed=state.counts[Result.FAILED], shrinking=shrinking)

    with nullcontext() if bar is None else bar:
        yield show


def outcome_of(search: Search, is_interrupted: bool = False) -> Outcome:
    """Of all the runs in the folder."""
    state, folder = search.saved(), search.folder.path
    failures: list[dict[str, Any]] = [
        {
            "signature": signature,
            "seeds": sorted(failure.seeds),
            "script": failure.script and str(folder / failure.script),
            "report": in_our_words(failure.report),
        }
        for signature, failure in sorted(state.failures.items(), key=lambda x: min(x[1].seeds))
    ]
    reasons = {result: in_our_words(why) for result, why in state.reasons.items()}
    data = {
        "folder": str(folder),
        "candidates": state.tried,
        "seconds": state.seconds,
        "counts": {result.value: n for result, n in state.counts.items()},
        "reasons": {result.value: why for result, why in reasons.items()},
        "failures": failures,
    }
    status, verdict = Status.OK, "ok"
    if failures:
        status, verdict = Status.FAULT, _counted(len(failures), "distinct failure")
    elif not state.counts[Result.PASSED] + state.counts[Result.PASSED_WITHOUT_REFERENCE]:
        status, verdict = Status.USAGE, "nothing was checked"
    if is_interrupted:
        status, verdict = Status.INTERRUPTED, f"interrupted, with {len(failures) or 'none'} found"
    tally = ", ".join(f"{n} {_WORDS[result]}" for result, n in state.counts.items() if n)
    lines = [
        f"fuzz: {verdict}.",
        f"{_counted(state.tried, 'candidate')} in {state.seconds:.0f} s{tally and ': '}{tally}.",
        *(f"The first {_WORDS[result]}: {why.splitlines()[0]}" for result, why in reasons.items()),
    ]
    if state.counts[Result.TOO_SLOW] + state.counts[Result.PASSED_WITHOUT_REFERENCE]:
        lines.append("For a full check of each, give a smaller --size or a longer --timeout.")
    if not state.tried and not is_interrupted:
        lines.append("None finished in time. Give more --seconds, or smaller inputs.")
    for failure in failures:
        seeds = f"{_counted(len(failure['seeds']), 'candidate')}, from seed {failure['seeds'][0]}"
        lines += ["", f"{failure['signature']} ({seeds})"]
        lines.append(f"    {failure['script'] or 'It is not yet shrunk.'}")
    if is_interrupted:
        lines += ["", f"Run the same command to resume from {folder}."]
    return Outcome(harmless("\n".join(lines)), data, status)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
