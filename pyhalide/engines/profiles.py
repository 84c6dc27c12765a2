"""What the profiler measured of a run, and where that goes."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyhalide._fast.runtime import Profiler


@dataclass(frozen=True)
class FuncProfile:
    """What one Func cost in one run. That includes the Funcs that are inlined into it."""

    name: str
    seconds: float
    """Its share of the run's time. Threads that work at once share each moment equally."""
    threads: float
    """How many threads were at work, on average, in that time. It is 0 if there was none."""
    allocations: int
    """How often storage for it was taken from the heap. A Tuple counts once for each element."""
    allocated_bytes: int
    """The size of all of those together."""
    peak_heap_bytes: int
    """The most that they held at once, over all threads."""
    peak_stack_bytes: int
    """The most that it held at once on the stack of one thread."""


@dataclass(frozen=True)
class Profile:
    """One run of a pipeline with the Profile target feature. Its `str` is a table.

    `funcs` has the Funcs that have loops or storage of their own, producers first, and indexing a
    Profile with a name gives one of them. Their times add up to `seconds`, less the time that
    checking the arguments took.
    """

    name: str
    engine: str
    seconds: float
    threads: float
    samples: int
    allocations: int
    peak_heap_bytes: int
    funcs: tuple[FuncProfile, ...]

    def __getitem__(self, name: str) -> FuncProfile:
        for func in self.funcs:
            if func.name == name:
                return func
        known = ", ".join(func.name for func in self.funcs)
        raise KeyError(
            f"{name} is not in this profile, which has {known}. An inlined Func counts towards "
            "its consumers."
        )

    def __str__(self) -> str:
        time = f"{1000 * self.seconds:.6f} ms"
        width = max((len(func.name) for func in self.funcs), default=0) + 1
        lines = [
            self.name,
            f" total time: {time}  samples: {self.samples}  engine: {self.engine}",
            f" average threads used: {self.threads:.6f}",
            f" heap allocations: {self.allocations}  peak heap usage: {self.peak_heap_bytes} bytes",
            *(f"    {func.name + ':':{width}} {self._costs(func)}".rstrip() for func in self.funcs),
        ]
        return "\n".join(lines)

    def _costs(self, func: FuncProfile) -> str:
        share = func.seconds / self.seconds if self.seconds else 0
        text = f"{1000 * func.seconds:10.3f}ms ({share:6.1%})  threads: {func.threads:<7.3f}"
        if func.allocations:
            text += f" peak: {func.peak_heap_bytes:<10} num: {func.allocations:<8}"
            text += f" avg: {func.allocated_bytes // func.allocations:<10}"
        return text + (f" stack: {func.peak_stack_bytes}" if func.peak_stack_bytes else "")


def measured(name: str, engine: str, funcs: Sequence[str], profiler: Profiler) -> Profile:
    """What a finished Profiler found, given the names of the Funcs that it numbers from 1."""
    tallies = [profiler.tally(number) for number in range(len(funcs) + 1)]
    seconds, thread_seconds = (sum(tally[column] for tally in tallies) for column in range(2))
    _, _, allocations, _, peak_heap_bytes, _ = tallies[0]
    return Profile(
        name,
        engine,
        seconds,
        thread_seconds / seconds if seconds else 0.0,
        profiler.samples,
        allocations,
        peak_heap_bytes,
        tuple(
            FuncProfile(func, own, of_threads / own if own else 0.0, *memory)
            for func, (own, of_threads, *memory) in zip(funcs, tallies[1:], strict=True)
        ),
    )


collected: ContextVar[list[Profile] | None] = ContextVar("collected", default=None)


def report(profile: Profile) -> None:
    """Prints it, unless profiles are being collected."""
    profiles = collected.get()
    if profiles is None:
        print(profile)
    else:
        profiles.append(profile)
