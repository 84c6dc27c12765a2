"""Runs numbered random programs through the checks, and can be stopped and resumed.

    python -m tests.random.campaign FOLDER --programs 50000 --native 0.2 --halide 0.06

FOLDER gets state.json, with the counts so far, and a shrunk script for each distinct failure.
"""

import argparse
import json
import random
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pyhalide.fuzzing.likeness import features
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from pyhalide.strategies._shrink import replayed, shrink
from pyhalide.workers import Child, Crashed, write_whole
from tests.random.checks import Failure
from tests.random.examining import FAST, examine_and_watch
from tests.random.mutate import draw_mutant
from tests.random.peer import compare_with_halide

VERSION = 2
SHARES = {
    "reference": (0.5, "on the reference"),
    "native": (0.2, "on native"),
    "passes": (0.05, "on the reference after each pass"),
    "optional": (0.02, "on the reference with each optional pass left out"),
    "halide": (0.0, "on real Halide"),
    "mutants": (0.2, "with a schedule that is edited, and so may be refused"),
    "chains": (0.3, "that are chains of sliding windows"),
    "large": (0.15, "with outputs too large for the reference"),
    "vm": (1.0, "on the vm"),
    "gpu": (0.15, "with a schedule for a GPU"),
    "opencl": (0.0, "of those, on OpenCL"),
}


@dataclass
class State:
    """What has been done.

    `failures` lists the seeds for each signature, and `peer` those for each way in which Halide
    refused, crashed or was wrong.
    """

    version: int = VERSION
    next_seed: int = 0
    programs: int = 0
    seconds: float = 0
    checks: Counter = field(default_factory=Counter)
    reached: Counter = field(default_factory=Counter)
    fault_checks: Counter = field(default_factory=Counter)
    failures: dict = field(default_factory=dict)
    peer: dict = field(default_factory=dict)

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        if saved.get("version") != VERSION:
            sys.exit(f"{path} is of version {saved.get('version')}, not {VERSION}.")
        counts = {name: Counter(saved[name]) for name in ("checks", "reached", "fault_checks")}
        return cls(**saved | counts)

    @property
    def compared(self):
        """The programs for which Halide gave values."""
        verdicts = ("agreed", "agreed within tolerance", "was wrong", "failed")
        return sum(self.checks[f"halide {verdict}"] for verdict in verdicts)

    def save(self, path):
        write_whole(path, json.dumps(vars(self), indent=1, sort_keys=True))


def chosen_for(seed, shares):
    """Which of SHARES a program falls in."""
    dice = random.Random(f"checks {seed}")
    chosen = {name for name in SHARES if dice.random() < shares[name]}
    chosen -= set() if "gpu" in chosen else {"opencl"}
    return chosen - {"reference", "passes", "optional"} if "large" in chosen else chosen


def scope_for(chosen):
    chain_percent = 99 * ("chains" in chosen)
    scope = Scope(large="large" in chosen, portable="halide" in chosen, chain_percent=chain_percent)
    return replace(scope, gpu=True, max_funcs=5) if "gpu" in chosen else scope


class Campaign:
    def __init__(self, folder, shares, ours, halide, most_scripts=2):
        self.folder, self.shares, self.most_scripts = folder, shares, most_scripts
        self.ours, self.halide = ours, halide
        self.is_mutant = False
        self.path = folder / "state.json"
        self.state = State.load(self.path) if self.path.exists() else State()

    def run(self, seed):
        """Checks one program. The seed decides the program, and with the shares, its checks."""
        chosen = chosen_for(seed, self.shares)
        scope = scope_for(chosen)
        self.is_mutant = "mutants" in chosen and "halide" not in chosen
        draw = partial(draw_mutant if self.is_mutant else draw_program, scope=scope)
        program, recording = replayed(draw, seed)
        self.state.programs += 1
        self.state.reached.update(features(program.schedule))
        reached = set()
        for check in ("reference", "vm", "native", "opencl", "passes", "optional", "halide"):
            if check in chosen:
                outcome, failure = self._examine(check, program, reached)
                self.state.checks[f"{check} {outcome.partition(':')[0]}"] += 1
                if check == "halide" and not outcome.startswith(("agreed", "failed")):
                    self.state.peer.setdefault(outcome, []).append(seed)
                if failure:
                    self._record(seed, recording, draw, check, failure)
                if outcome in ("failed", "refused a mutant"):
                    break
        self.state.fault_checks.update(reached)

    def _examine(self, check, program, reached=None):
        try:
            if check == "halide":
                return compare_with_halide(self.halide, program, self.ours.call)
            outcome, failure, fault_checks = self.ours.call(examine_and_watch, program, check)
            if reached is not None and check not in FAST:
                reached |= fault_checks
            if self.is_mutant and failure and failure.is_refusal:
                return "refused a mutant", None
            return outcome, failure
        except Crashed as crash:
            return "failed", Failure(check, str(crash), str(crash.__cause__ or ""))

    def _record(self, seed, recording, draw, check, failure):
        seeds = self.state.failures.setdefault(failure.signature, [])
        seeds.append(seed)
        if len(seeds) > self.most_scripts:
            return

        def fails(candidate):
            found = self._examine(check, candidate)[1]
            return found and found.signature == failure.signature

        is_compiled = check in ("native", "opencl", "halide")
        trials = 0 if "no answer" in failure.kind else 100 if is_compiled else 400
        program = shrink(recording, partial(replayed, draw), fails, trials)
        failure = (trials and self._examine(check, program)[1]) or failure
        program = program._with_sizes(failure.sizes) if failure.sizes else program
        report = str(failure)
        if trials and check in ("reference", *FAST):
            outcome, first = self._examine("passes", program)
            report += f"\nPass by pass: {first.signature if first else outcome}"
        path = self.folder / f"seed_{seed}.py"
        path.write_text(re.sub(r"(?m)^", "# ", report.strip()) + f"\n{program}")
        print(f"{path}: {failure.signature}", flush=True)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--programs", type=int, default=1000, help="stop at this many in all")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="or after this long")
    parser.add_argument("--compared", type=int, help="or when Halide has given this many answers")
    parser.add_argument("--seed", type=int, help="go on from this seed")
    parser.add_argument("--scripts", type=int, default=2, help="to write for each kind of failure")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one check")
    for name, (share, meaning) in SHARES.items():
        parser.add_argument(f"--{name}", type=float, default=share, help=f"the share {meaning}")
    options = parser.parse_args(argv)
    options.folder.mkdir(parents=True, exist_ok=True)

    with Child(options.timeout) as ours, Child(options.timeout) as halide:
        campaign = Campaign(options.folder, vars(options), ours, halide, options.scripts)
        state, stop = campaign.state, time.monotonic() + options.seconds
        if options.seed is not None:
            state.next_seed = options.seed
        while state.programs < options.programs and (start := time.monotonic()) < stop:
            if state.compared == options.compared:
                break
            campaign.run(state.next_seed)
            state.next_seed += 1
            state.seconds += time.monotonic() - start
            state.save(campaign.path)
    print(f"{state.programs} programs in {state.seconds:.0f} s")
    failures = {signature: len(seeds) for signature, seeds in state.failures.items()}
    for title, counts in (
        ("Reached", state.reached),
        ("Fault checks", state.fault_checks),
        ("Checks", state.checks),
        ("Failures", failures),
    ):
        print(f"{title}: {', '.join(f'{k} {n}' for k, n in sorted(counts.items())) or 'none'}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
