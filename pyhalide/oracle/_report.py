"""What `check` gives back, and how it reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.api.context import warn_python
from pyhalide.errors import HalideError
from pyhalide.oracle._kernels import lines_of
from pyhalide.reference import faults
from pyhalide.reference.gpu_counts import KernelCounts
from pyhalide.strategies import Schedule

_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Blame:
    """Where a fault comes from.

    `after` names the first pass after which it shows, or else "algorithm", a fast engine or
    "halide". No one directive can be dropped from `schedule` without hiding it, unless `caveat`
    says otherwise.
    """

    func: str
    after: str
    schedule: Schedule | None
    caveat: str = ""

    def __str__(self) -> str:
        if self.after == "algorithm":
            return f"It comes from the definition of {self.func}, whatever the schedule."
        place = f"after the pass {self.after}"
        if self.after in ("vm", "native"):
            place = f"on the {self.after} engine"
        lines = [f"It first shows in {self.func}, {place}."]
        if self.after == "halide":
            lines = ["It shows in Halide."]
        if self.schedule is not None and self.schedule.directives:
            _, calls = self.schedule._lines()
            lines += ["These directives are enough to show it:", *(f"    {c}" for c in calls)]
        elif self.schedule is not None:
            lines.append("It shows with no directives at all.")
        return "\n".join(filter(None, [*lines, self.caveat]))


@dataclass(frozen=True, repr=False)
class Fault:
    """Something that is wrong at `coordinates`, x first, of the Func or input named `func`.

    `location` is the user's line for the definition at fault. `cause` is the exception of a crash.
    """

    kind: faults.FaultKind
    func: str
    coordinates: tuple[int, ...]
    location: ir.Location
    explanation: str
    blame: Blame | None = None
    cause: BaseException | None = None
    _during: str = ""  # these two are the reference's, and serve to find the blame
    _is_of_tail: bool = False

    def __str__(self) -> str:
        cell = f"{self.func}{list(self.coordinates) if self.coordinates else ''}"
        lines = [f"{self.kind} in {cell}", self.explanation, str(self.blame or "")]
        if self.location != ir.NOWHERE:
            lines[0] = f"{self.location}: {lines[0]}"
            lines.insert(1, indent(self.location.source, "    "))
        return "\n".join(filter(None, lines))

    __repr__ = __str__


def fault_of(raised: faults.Fault) -> Fault:
    fields = raised.kind, raised.func, raised.coordinates, raised.location, raised.explanation
    return Fault(*fields, _during=raised.during, _is_of_tail=raised.is_of_tail)


class Run(NamedTuple):
    """The checks that ran at one size. With several outputs it is that of the first."""

    sizes: tuple[int, ...]
    mins: tuple[int, ...]
    checks: tuple[str, ...]


class Skipped(NamedTuple):
    """A size that the schedule or the inputs rule out, or that Halide refuses."""

    sizes: tuple[int, ...]
    mins: tuple[int, ...]
    reason: str


@dataclass(repr=False)
class Report:
    """The outcome of `check`. It is true if it is `ok`.

    `left_out` says why a check did not run. `tolerance` is None if all values had to match exactly.
    `branches` counts the runs that chose each schedule of each specialized stage. `refused` has the
    sizes at which Halide, if it was asked, gave an error message and no values. `kernels` has the
    counts of any GPU kernels, at the costliest size.
    """

    subject: str
    faults: list[Fault] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    tolerance: str | None = None
    branches: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refused: list[Skipped] = field(default_factory=list)
    kernels: tuple[KernelCounts, ...] = ()
    _counted_at: tuple[int, ...] = ()
    _are_sizes_given: bool = False
    _is_interrupted: bool = False
    _case: Any = None  # the Case of the faults
    _reproducer: Callable[[], str] | None = None

    @property
    def ok(self) -> bool:
        """Some size ran, in Halide too if that was asked for, and nothing was found."""
        is_complete = bool(self.runs) and not self._is_interrupted and not self._lacks_halide
        return is_complete and not self.faults

    @property
    def _lacks_halide(self) -> bool:
        return bool(self.refused) and "halide" not in self.checks

    @property
    def checks(self) -> tuple[str, ...]:
        """Those that ran at any size."""
        return tuple(dict.fromkeys(check for run in self.runs for check in run.checks))

    def raise_if_failed(self) -> None:
        """Raises CheckFailed, an AssertionError that reads as this report, unless it is `ok`.

        It warns of any size that the caller asked for and that was skipped.
        """
        if not self.ok:
            raise CheckFailed(self) from next((f.cause for f in self.faults if f.cause), None)
        for one in self.skipped if self._are_sizes_given else ():
            warn_python(f"The check of {self.subject} skipped {_show(one)}: {one.reason}")

    def reproducer(self) -> str:
        """A script that finds the last fault again, with its data and its fewest directives.

        Passes of your own are not in it.
        """
        if self._reproducer is None:
            raise ValueError("The check found no fault, so there is nothing to reproduce.")
        return self._reproducer()

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        details = []
        for checks in dict.fromkeys(run.checks for run in self.runs):
            sizes = ", ".join(dict.fromkeys(_show(r) for r in self.runs if r.checks == checks))
            details.append(f"Ran {', '.join(checks)} at {sizes}.")
        details += (f"Left out {check}: {why}" for check, why in self.left_out.items())
        shown, rest = self.skipped[:_REASONS_SHOWN], self.skipped[_REASONS_SHOWN:]
        details += (f"Skipped {_show(one)}: {one.reason.splitlines()[0]}" for one in shown)
        details += [f"Also skipped {', '.join(map(_show, rest))}."] if rest else []
        for reason in list(dict.fromkeys(one.reason for one in self.refused))[:_REASONS_SHOWN]:
            sizes = ", ".join(dict.fromkeys(_show(r) for r in self.refused if r.reason == reason))
            details.append(f"Halide refused {sizes}: {reason}")
        for words, is_run in (("Ran", True), ("Never reached", False)):
            if names := [name for name, runs in self.branches.items() if bool(runs) == is_run]:
                details.append(f"{words} these branches: {'; '.join(names)}.")
        details += filter(None, [self.tolerance, *self.notes])
        if self.kernels and not self.faults:
            details += [f"On a GPU, at {list(self._counted_at)}:", *lines_of(self.kernels)]
        parts = [f"check of {self.subject}: {self._verdict()}", *map(str, self.faults)]
        return ("\n\n" if self.faults else "\n").join(filter(None, [*parts, "\n".join(details)]))

    __repr__ = __str__

    def _verdict(self) -> str:
        if self.faults:
            count = f"{len(self.faults)} faults" if self.faults[1:] else "a fault"
            return f"{count} at {_show(self.runs[-1])}." if self.runs else f"{count}."
        if self._is_interrupted:
            return "interrupted, with no fault so far."
        if self._lacks_halide:
            return "no fault, but nothing was compared, since Halide refused."
        if not self.runs:
            return "nothing was checked, since every size was ruled out."
        if self._are_sizes_given and self.skipped:
            return f"ok, but it skipped {', '.join(dict.fromkeys(map(_show, self.skipped)))}."
        return "ok."


class CheckFailed(HalideError, AssertionError):
    """A Report that is not ok."""

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return AssertionError, self.args  # a Report's symbols mean nothing in another process


def _show(run: Run | Skipped) -> str:
    return f"{list(run.sizes)}{f' from {list(run.mins)}' if any(run.mins) else ''}"
