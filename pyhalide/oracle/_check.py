"""`check`: runs a pipeline in every way that there is, and explains any disagreement."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pyhalide.api.realizing import Realizable
from pyhalide.api.target import Target
from pyhalide.errors import RunError
from pyhalide.oracle._build import FAST_ENGINES, Build, OwnPasses, with_own_passes
from pyhalide.oracle._cases import Cases
from pyhalide.oracle._checker import Checker
from pyhalide.oracle._report import Report
from pyhalide.oracle._reproduce import reproducer
from pyhalide.oracle._subject import Subject

_USUAL_TIMEOUT = 300.0


def check(
    subject: Realizable,
    sizes: Any = None,
    target: Target | None = None,
    *,
    reference: bool = True,
    engines: Sequence[str] | None = None,
    passes_after: OwnPasses | None = None,
    thorough: bool = False,
    blame: bool = True,
    progress: bool | None = None,
    against: str | None = None,
    timeout: float = _USUAL_TIMEOUT,
) -> Report:
    """Says whether a Func or Pipeline, as scheduled, computes what its definitions say.

    `sizes` is what `realize` takes, or a list of sizes. The contents of output buffers are the
    starting values, and are not changed. If it is left out, small awkward sizes are tried. Inputs
    and Params that are not bound get made-up values. The check stops at the first size that fails.

    `reference=False` leaves out the slow interpreter, which alone sees races and broken folds.
    `engines` picks from "vm" and "native"; by default all that can run here. `passes_after` maps
    the name of a pass to a function of your own, from statement to statement, to run after it. The
    reference runs the final code only where that is quick, unless `thorough` or there is such a
    pass. `blame=False` skips the search for a fault's Func, pass and directives.

    `against="halide"` also runs each size in the installed Halide, in another process, and reports
    where that crashes or differs from the definitions. If it, or a fast engine, takes over
    `timeout` seconds at one size, that is a fault too.
    """
    seen = Subject(subject, target)
    return check_cases(
        seen,
        Cases(seen, sizes),
        reference=reference,
        engines=engines,
        passes_after=passes_after,
        thorough=thorough,
        blame=blame,
        progress=progress,
        against=against,
        timeout=timeout,
    )


def check_cases(
    seen: Subject,
    cases: Cases,
    *,
    reference: bool = True,
    engines: Sequence[str] | None = None,
    passes_after: OwnPasses | None = None,
    thorough: bool = False,
    blame: bool = True,
    progress: bool | None = None,
    against: str | None = None,
    timeout: float = _USUAL_TIMEOUT,
) -> Report:
    if against not in (None, "halide"):
        raise ValueError(f'against is "halide" or None, not {against!r}.')
    if not timeout > 0:
        raise ValueError(f"timeout is a positive number of seconds, not {timeout!r}.")
    report = Report(seen.name, _are_sizes_given=cases.is_given)
    report.notes += (state.caveat for state in seen.frozen.snapshot.funcs if state.caveat)
    passes = with_own_passes(passes_after or {})
    if not reference:
        report.left_out["reference"] = "reference=False, so races and folds went unwatched."
    fast = _engines(engines, report)
    if not (reference or fast or against):
        raise ValueError("With reference=False and no engines, nothing would run the schedule.")
    checker = Checker(
        seen,
        Build(cases.pipeline),
        report,
        passes,
        fast,
        use_reference=reference,
        is_thorough=thorough or bool(passes_after),
        blames=blame,
        timeout=timeout,
    )
    try:
        with ExitStack() as stack:
            if against:
                from pyhalide.oracle._halide import Peer
                from pyhalide.oracle._halide_process import Halide

                checker.peer = Peer(stack.enter_context(Halide(timeout)), seen, report, blame)
            checker.check(cases, progress)
    except KeyboardInterrupt:
        report._is_interrupted = True
        print(report, file=sys.stderr)
        raise KeyboardInterrupt from None
    if report.faults:
        options = [] if seen.target is None else [f'target=hl.Target("{seen.target}")']
        options += ["reference=False"] * (not reference) + ["thorough=True"] * thorough
        options += [] if engines is None else [f"engines={fast}".replace("'", '"')]
        options += ['against="halide"'] * bool(against)
        options += [f"timeout={timeout:g}"] * (timeout < _USUAL_TIMEOUT)
        found = report.faults[-1].blame
        schedule = found.schedule if found and found.after != "algorithm" else None
        report._reproducer = lambda: reproducer(seen, schedule, checker.failed, options)
    return report


def _engines(wanted: Sequence[str] | None, report: Report) -> list[str]:
    from pyhalide._fast import runtime
    from pyhalide.engines import native

    chosen = (
        [wanted] if isinstance(wanted, str) else list(FAST_ENGINES if wanted is None else wanted)
    )
    if unknown := [name for name in chosen if name not in FAST_ENGINES]:
        raise ValueError(
            f'engines takes "vm" and "native", not {unknown[0]!r}. The algorithm always runs, and '
            "so does the reference unless reference=False."
        )
    report.left_out |= {
        name: "it is not in engines." for name in FAST_ENGINES if name not in chosen
    }
    if chosen:
        runtime.thread_count()  # a wrong HL_NUM_THREADS is an error, and no fault of an engine
    if "native" in chosen and wanted is None and not native.is_available():
        report.left_out["native"] = "there is no C compiler."
    elif "native" in chosen:
        try:
            native.require_working_compiler()
        except RunError as error:
            if wanted is not None:
                raise
            report.left_out["native"] = f"even an empty pipeline fails. {error}"
    return [name for name in FAST_ENGINES if name not in report.left_out]
