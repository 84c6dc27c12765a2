"""Compiles numbered random programs to C and checks them, and can be stopped and resumed.

    python -m tests.random.compiled_campaign FOLDER --programs 3000

FOLDER gets state.json, with the counts so far, and the script, C and report of each failure.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from tests.random.checks import Failure
from tests.random.compiled import TOOLCHAINS, Case

VERSION = 1
SHARES = {"gcc-sanitized": 0.5, "clang-sanitized": 0.5, "gcc": 0.1, "clang": 0.1, "aarch64": 0.1}
_MOST_LINES = 15_000  # a rare program is unrolled so far that it would take minutes


def program_for(seed):
    """Every third has outputs large enough for whole vectors and for the heap."""
    return draw_program(Recorded(seed), Scope(large=seed % 3 == 0))


def chosen_for(seed, shares):
    """The two sanitized builds take opposite ends of one draw, so each program gets one."""
    dice = random.Random(f"toolchains {seed}")
    draws = {name: dice.random() for name in TOOLCHAINS}
    draws["clang-sanitized"] = 1 - draws["gcc-sanitized"]
    return [name for name in TOOLCHAINS if draws[name] < shares[name]]


def examine(case, name, seed, scratch):
    """A word for the outcome, and any Failure."""
    if not case.is_runnable:
        return "had no size", None
    if case.source(name, seed, scratch).read_text().count("\n") > _MOST_LINES:
        return "too long", None
    try:
        failure = case.check(name, seed, scratch)
    except subprocess.TimeoutExpired as error:
        failure = Failure(name, "too slow", str(error))
    return "failed" if failure else "agreed", failure


def run(seed, names, state, folder, scratch):
    case = Case(program_for(seed))
    for name in names:
        outcome, failure = examine(case, name, seed, scratch)
        state["checks"][f"{name} {outcome}"] += 1
        if failure:
            state["failures"].setdefault(failure.signature, []).append(seed)
            path = folder / f"seed_{seed}_{name}.py"
            path.write_text(re.sub(r"(?m)^", "# ", str(failure).strip()) + f"\n{case.program}")
            shutil.copy(case.source(name, seed, scratch), path.with_suffix(".c"))
            print(f"{path}: {failure.signature}", flush=True)
    for source in scratch.glob("*.c"):
        source.unlink()


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--programs", type=int, default=3000, help="stop at this many in all")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="or after this long")
    parser.add_argument("--seed", type=int, help="go on from this seed")
    for name, share in SHARES.items():
        parser.add_argument(f"--{name}", dest=name, type=float, default=share, metavar="SHARE")
    options = parser.parse_args(argv)
    shares = {name: vars(options)[name] for name in SHARES}
    if missing := {x for name in SHARES if shares[name] for x in TOOLCHAINS[name].missing}:
        parser.error(f"install {', '.join(sorted(missing))}, or give what needs it a share of 0")

    options.folder.mkdir(parents=True, exist_ok=True)
    path, stop = options.folder / "state.json", time.monotonic() + options.seconds
    state = {"version": VERSION, "next_seed": 0, "programs": 0, "seconds": 0, "failures": {}}
    state |= json.loads(path.read_text()) if path.exists() else {"checks": {}}
    if state["version"] != VERSION:
        sys.exit(f"{path} is not of version {VERSION} of this campaign.")
    state["checks"] = Counter(state["checks"])
    if options.seed is not None:
        state["next_seed"] = options.seed
    with tempfile.TemporaryDirectory() as scratch:
        while state["programs"] < options.programs and (start := time.monotonic()) < stop:
            seed = state["next_seed"]
            run(seed, chosen_for(seed, shares), state, options.folder, Path(scratch))
            state["next_seed"] += 1
            state["programs"] += 1
            state["seconds"] += time.monotonic() - start
            path.with_suffix(".partial").write_text(json.dumps(state, indent=1, sort_keys=True))
            path.with_suffix(".partial").replace(path)
    print(f"{state['programs']} programs in {state['seconds']:.0f} s")
    failures = {signature: len(seeds) for signature, seeds in state["failures"].items()}
    for title, counts in ("Checks", state["checks"]), ("Failures", failures):
        print(f"{title}: {', '.join(f'{k} {n}' for k, n in sorted(counts.items())) or 'none'}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
