"""Measures how soon the random tests catch each planted bug, and what `hl.check` then says.

    python -m tests.random.planted FOLDER [BUG ...]

FOLDER keeps the programs and results.json, so a run can be stopped and resumed. Each bug's failing
program is written there under its report. A bug that is named is hunted afresh.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from pyhalide.workers import Child
from tests.random.planted.bugs import BUGS
from tests.random.planted.hunt import Corpus, hunt

_STINT = 100  # programs between saves


def row(bug, result):
    cells = [f"over {result['tried']}", "", "", ""]
    if "seed" in result:
        blame = "" if not bug.after else "right" if result["is_blamed"] else "**wrong**"
        if bug.after and not result["is_blamed"] and "kind" in result:
            blame += " Func" if result["after"] == bug.after else " pass"
        failure = result["failure"].partition(" in ")[0]
        cells = [result["seed"] + 1, failure, result.get("kind", "**none**"), blame]
    module = bug.module.removeprefix("pyhalide.").replace(".", "/")
    return f"| {' | '.join(map(str, [bug.name.replace('_', ' '), f'`{module}`', *cells]))} |"


def summarize(results):
    """Prints the totals, and says whether they are good enough."""
    caught = [result for result in results if "seed" in result]
    reported = sum("kind" in result for result in caught)
    blames = [result["is_blamed"] for result in caught if "is_blamed" in result]
    print(
        f"\nCaught {len(caught)} of {len(results)}. check reported {reported}, and blamed the "
        f"right Func and pass for {sum(blames)} of the {len(blames)} in lowering."
    )
    return (
        30 * len(caught) >= 29 * len(results)
        and reported == len(caught)
        and 10 * sum(blames) >= 9 * len(blames)
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="by default all")
    parser.add_argument("--programs", type=int, default=500, help="the most for each bug")
    options = parser.parse_args()
    if unknown := [name for name in options.bugs if name not in BUGS]:
        parser.error(f"There is no bug named {unknown[0]}. Choose from {', '.join(BUGS)}.")
    corpora = Corpus(options.folder / "programs"), Corpus(options.folder / "gpu-programs", gpu=True)
    path = options.folder / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    results = {name: result for name, result in results.items() if name not in options.bugs}
    names = options.bugs or list(BUGS)

    print("| Bug | In | Programs | Caught as | `check` reports | Blame |\n" + "|---" * 6 + "|")
    with Child() as clean:
        for name in names:
            result = results.setdefault(name, {"tried": 0})
            while "seed" not in result and result["tried"] < options.programs:
                seeds = range(result["tried"], min(result["tried"] + _STINT, options.programs))
                result["tried"] = seeds.stop
                if found := hunt(BUGS[name], corpora[BUGS[name].needs_gpu], seeds, clean):
                    heading = re.sub(r"(?m)^", "# ", found.pop("report"))
                    (options.folder / f"{name}.py").write_text(f"{heading}\n{found.pop('script')}")
                    result |= found
                draft = path.with_suffix(".partial")
                draft.write_text(json.dumps(results, indent=1))
                draft.replace(path)
            print(row(BUGS[name], result), flush=True)
    return 0 if summarize([results[name] for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
