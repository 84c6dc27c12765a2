"""The options and the table that the side-by-side benchmarks share."""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import os
import signal
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from turns import OLDER_SETS, Case, Result, Side, measure


def cpu_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def choose_sides(args: argparse.Namespace) -> tuple[Side, Side]:
    impl = Side(args.impl, args.impl, args.floats, args.engine, args.instructions)
    if args.against == "hand":
        return impl, replace(impl, label="hand")
    if args.against == "numpy":
        return impl, Side("numpy", "numpy", args.floats)
    label = "baseline" if args.impl == "halide" else "halide"
    return impl, Side(label, "halide", args.floats, None, args.instructions)


def titles(sides: Sequence[Side]) -> list[str]:
    return [
        *(f"{side.label} ms" for side in sides),
        "ratio",
        *(f"{side.label} first s" for side in sides),
    ]


def table_line(name: str, cells: Sequence[str], sides: Sequence[Side]) -> str:
    widths = [max(9, len(title)) for title in titles(sides)]
    return "  ".join([name.ljust(24), *map(str.rjust, cells, widths)])


def row(result: Result, sides: Sequence[Side]) -> str:
    if result.impl is None or result.baseline is None:
        return f"{result.name:24}  FAILED  {result.error}"
    timings = (result.impl, result.baseline)
    cells = [
        *(f"{timing.run_ms:.4f}" for timing in timings),
        f"{result.ratio:.3f}",
        *(f"{timing.first_call_s:.2f}" for timing in timings),
    ]
    note = "".join(f"  search {t.search_s:.2f} s" for t in timings if t.search_s is not None)
    note += "" if all(timing.settled for timing in timings) else "  noisy"
    return table_line(result.name, cells, sides) + note


def summarize(results: Sequence[Result], args: argparse.Namespace) -> dict[str, Any]:
    ratios = {result.name: result.ratio for result in results if result.ratio is not None}
    geomean = statistics.geometric_mean(ratios.values()) if ratios else None
    problems = [f"{result.name} failed" for result in results if result.error]
    if geomean is not None and geomean > args.max_geomean:
        problems.append(f"geomean above {args.max_geomean:g}")
    if slow := [name for name, ratio in ratios.items() if ratio > args.max_each]:
        problems.append(f"{', '.join(slow)} above {args.max_each:g}")
    return {
        "geomean": geomean,
        "worst": max(ratios, key=ratios.__getitem__, default=None),
        "worst_ratio": max(ratios.values(), default=None),
        "problems": problems,
    }


def last_line(summary: dict[str, Any]) -> str:
    line = "no ratios"
    if summary["geomean"] is not None:
        line = "geomean {geomean:.3f}  worst {worst_ratio:.3f} ({worst})".format(**summary)
    return f"{line}  FAIL: {'; '.join(summary['problems'])}" if summary["problems"] else line


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("--only", metavar="A,B", help="run only these cases")
    option("--seconds", type=float, default=2.0, help="to take turns for, at least, in each case")
    option("--impl", choices=["pyhalide", "halide"], default="pyhalide")
    option("--engine", metavar="NAME", help="pyhalide's engine: reference, vm or native")
    option(
        "--floats",
        choices=["strict", "relaxed"],
        default="relaxed",
        help="strict: pyhalide's default, Halide with StrictFloat; "
        "relaxed (default): PYHALIDE_FLOATS=relaxed, Halide's default",
    )
    parser.set_defaults(against="halide")
    option("--instructions", choices=OLDER_SETS, help="for both sides, on x86-64 Linux")
    option("--max-geomean", type=float, default=math.inf, metavar="R")
    option("--max-each", type=float, default=math.inf, metavar="R")
    option("--json", type=Path, metavar="OUT", help="also write the results to this file")
    return parser


def compare(
    cases: Sequence[Case], parser: argparse.ArgumentParser, args: argparse.Namespace
) -> int:
    """Prints the table. The status is 1 for a wrong answer, a failure or a limit exceeded."""
    named = {case.name: case for case in cases}
    if args.engine and args.impl != "pyhalide":
        parser.error("--engine applies only to pyhalide")
    for side in choose_sides(args):
        if importlib.util.find_spec(side.module) is None:
            parser.error(f"{side.module} is not installed for this Python")
    names = args.only.split(",") if args.only else list(named)
    if unknown := [name for name in names if name not in named]:
        parser.error(f"unknown case {', '.join(unknown)}; choose from {', '.join(named)}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # clean up first
    sides = choose_sides(args)
    print(table_line("case", titles(sides), sides), flush=True)
    results = []
    for name in names:
        results.append(measure(named[name], sides, args.seconds))
        print(row(results[-1], sides), flush=True)
    summary = summarize(results, args)
    print(last_line(summary))
    if args.json:
        report = {
            "cpus": cpu_count(),
            "impl": asdict(sides[0]),
            "baseline": asdict(sides[1]),
            "cases": [asdict(result) for result in results],
            **summary,
        }
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if summary["problems"] else 0
