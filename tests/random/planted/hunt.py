"""Runs the campaign's programs with a bug planted until one fails, and scores `check` on it."""

import pickle
import tempfile
from contextlib import redirect_stdout, suppress
from typing import NamedTuple

from pyhalide.errors import HalideError
from pyhalide.strategies import Program
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._draw import draw_program
from pyhalide.workers import Child, Crashed
from tests.random import campaign, checks
from tests.random.checks import Failure
from tests.random.examining import other_sizes
from tests.random.planted import trials
from tests.random.planted.planting import NoSubject, plant

_SHARES = {name: share for name, (share, _) in campaign.SHARES.items()}


class Case(NamedTuple):
    program: Program
    answers: dict | None  # the algorithm's, by size
    is_large: bool


class Corpus:
    """The programs by seed, each drawn and answered once and kept in `folder`."""

    def __init__(self, folder, gpu=False):
        self._folder, self._fingerprints = folder, {}
        self._shares = _SHARES | {"gpu": float(gpu)}
        folder.mkdir(parents=True, exist_ok=True)

    def __getitem__(self, seed):
        path = self._folder / f"{seed}.pickle"
        if not path.exists():
            scope = campaign.scope_for(campaign.chosen_for(seed, self._shares))
            with redirect_stdout(None):  # odd programs print warnings
                program = draw_program(Recorded(seed), scope)
            answers = None  # if it fails with no bug planted, which is the campaign's business
            with redirect_stdout(None), suppress(HalideError):
                answers = checks.answers_of(program, other_sizes(program, "vm"))
            draft = path.with_suffix(".partial")
            draft.write_bytes(pickle.dumps(Case(program, answers, scope.large)))
            draft.replace(path)
        return pickle.loads(path.read_bytes())

    def fingerprint(self, seed, *code):
        """That of the code with no bug."""
        if (seed, code) not in self._fingerprints:
            with redirect_stdout(None):
                self._fingerprints[seed, code] = trials.fingerprint(self[seed].program, *code)
        return self._fingerprints[seed, code]


def hunt(bug, corpus, seeds, clean, seconds=30):
    """A record of the first of `seeds` that fails with the bug, and not in the `clean` Child."""
    with tempfile.TemporaryDirectory() as cache, Child(seconds, (plant, bug, cache)) as buggy:
        for seed in seeds:
            case = corpus[seed]
            if case.answers is None:
                continue
            if case.is_large and bug.after:  # blame needs the reference
                continue
            if bug.engines != ("vm",):  # there, running costs little more than lowering
                code = bug.engines[0], bug.after == "build_loop_nest"
                with suppress(Crashed):
                    found = buggy.call(trials.fingerprint, case.program, *code)
                    if found == corpus.fingerprint(seed, *code):
                        continue
            for engine in bug.engines:
                failure, victims = _attempt(buggy, case, engine)
                if failure and failure.kind.startswith(NoSubject.__name__):
                    raise NoSubject(failure.detail)
                if failure and not _attempt(clean, case, engine)[0]:
                    found = {"seed": seed, "failure": failure.signature}
                    return found | _score(bug, buggy, case, engine, failure, victims)
    return None


def _attempt(child, case, engine, victim=None):
    try:
        return child.call(trials.attempt, case.program, engine, case.answers, victim)
    except Crashed as crash:
        return Failure(engine, str(crash), ""), None


def _score(bug, buggy, case, engine, failure, victims):
    """Confines the bug to the smallest victim that is enough, and asks `check` about it."""
    if victims is None and bug.subject:  # they were lost in a crash, but lowering meets them again
        with suppress(Crashed):
            victims = buggy.call(trials.victims_in, case.program)
    victim = None
    for candidate in sorted(filter(None, victims or ()), key=len):
        if again := _attempt(buggy, case, engine, candidate)[0]:
            victim, failure = candidate, again
            break
    for program in _suspects(case, failure):
        try:
            found = buggy.call(trials.diagnose, program, victim, not case.is_large)
        except Crashed as crash:
            found = {"report": f"crashed: {crash}"}
        if "kind" in found:
            break
    if bug.after:
        found["victim"] = victim
        found["is_blamed"] = found.get("after") == bug.after and any(
            name in (victim or ()) for name in found["blamed"]
        )
    return found | {"script": str(program)}


def _suspects(case, failure):
    """The programs to give to `check`, until it finds a fault. A crash does not say its sizes."""
    for sizes in case.answers if "exit status" in failure.kind else [failure.sizes]:
        program = case.program._with_sizes(sizes) if sizes else case.program
        with redirect_stdout(None):
            boxes = program.build()._input_boxes()
        # A user's inputs are not sized by the lowering that has the bug, but it may lie just there.
        yield program._with_input_boxes(boxes)
        if boxes:
            yield program
