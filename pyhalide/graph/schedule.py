"""Schedules as data. Each entry keeps the user's line for errors, but is equal without it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from pyhalide.ir import NOWHERE, Array, Expr, Location, LoopKind, MemoryType, Partition


@dataclass(frozen=True)
class Entry:
    """Something that a directive left in a schedule."""

    location: Location = field(default=NOWHERE, compare=False, kw_only=True)

    def explain(self, problem: str, remedy: str) -> str:
        """An error message that quotes the directive."""
        quote = f"    {self.location.source}\n" if self.location.source else ""
        return f"{self.location}: {problem}\n{quote}{remedy}"


@dataclass(frozen=True)
class Axis:
    """A dimension of one stage: a Var or RVar, or what splits, fuses and renames made of some.

    `path` is its ancestry, which is unique within the stage: the inner half of x is ("x", "xi").
    The Var or RVar `v` of a definition starts as `Axis((v.name,))`.
    """

    path: tuple[str, ...]

    @property
    def name(self) -> str:
        """What directives call it."""
        return self.path[-1]

    def __str__(self) -> str:
        return ".".join(self.path)


OUTERMOST = Axis(("__outermost",))  # every stage has this axis, with one point


class Tail(enum.Enum):
    """What a split does with the points left over when its factor does not divide the extent."""

    ROUND_UP = 0
    GUARD_WITH_IF = 1
    PREDICATE = 2
    PREDICATE_LOADS = 3
    PREDICATE_STORES = 4
    SHIFT_INWARDS = 5
    SHIFT_INWARDS_AND_BLEND = 6
    ROUND_UP_AND_BLEND = 7


@dataclass(frozen=True)
class Split(Entry):
    """old = min(old) + outer * factor + inner. `factor` is an int32 that may depend on Params."""

    old: Axis
    outer: Axis
    inner: Axis
    factor: Expr
    tail: Tail


@dataclass(frozen=True)
class Fuse(Entry):
    """`fused` counts through `inner` and then `outer`."""

    inner: Axis
    outer: Axis
    fused: Axis


@dataclass(frozen=True)
class Rename(Entry):
    """`new` takes the place of `old`."""

    old: Axis
    new: Axis


Step = Split | Fuse | Rename


@dataclass(frozen=True)
class Loop(Entry):
    """An axis that is left after all the steps, and how to run it.

    `is_reduction` says that it comes from an RVar, and `is_ordered` that two of its iterations may
    touch one cell. `device` is the name of the DeviceAPI of a GPU loop.
    """

    axis: Axis
    kind: LoopKind = LoopKind.SERIAL
    is_reduction: bool = False
    is_ordered: bool = False
    partition: Partition = Partition.AUTO
    device: str = ""


class Align(enum.Enum):
    """Which iterations of two loops coincide once they are one."""

    START = 0
    END = 1
    NONE = 2  # those with equal counters
    AUTO = 3


@dataclass(frozen=True)
class Fusion(Entry):
    """This stage shares the loops of a stage of `func`, from the outermost down to `loop`.

    `alignments` has an entry for some of those loops, and the rest take AUTO.
    """

    func: Array
    stage: int
    loop: str
    alignments: tuple[tuple[str, Align], ...] = ()


@dataclass(frozen=True)
class Prefetch(Entry):
    """Each iteration of loop `at` fetches what it would read of `array`, were `along` further on.

    `offset` is an int32 count of iterations. `strategy` is the name of a PrefetchBoundStrategy.
    """

    array: Array
    at: str
    along: str
    offset: Expr
    strategy: str = "GuardWithIf"


@dataclass(frozen=True)
class StageSchedule:
    """The loops of one stage, innermost first, ending with what is left of OUTERMOST."""

    loops: tuple[Loop, ...]
    steps: tuple[Step, ...] = ()
    atomic: bool = False
    allow_races: bool = False
    fusion: Fusion | None = None
    prefetches: tuple[Prefetch, ...] = ()


@dataclass(frozen=True)
class Level(Entry):
    """Just inside the loop called `loop` of `func`, in one stage or any. No func: the root."""

    func: Array | None = None
    loop: str = ""
    stage: int | None = None


@dataclass(frozen=True)
class Bound(Entry):
    """Widens the region computed in one dimension. All four are int32 and may depend on Params.

    `bound` sets min and extent, `bound_extent` the extent alone, `align_bounds` modulus and
    remainder, and `align_extent` the modulus alone.
    """

    dimension: int
    min: Expr | None = None
    extent: Expr | None = None
    modulus: Expr | None = None
    remainder: Expr | None = None

    @property
    def is_of_extent_alone(self) -> bool:
        return self.min is None and self.remainder is None


@dataclass(frozen=True)
class StorageDimension(Entry):
    """How one dimension is laid out: in `bound` slots, padded to `alignment`, or folded."""

    dimension: int
    alignment: Expr | None = None
    fold: Expr | None = None
    bound: Expr | None = None


@dataclass(frozen=True)
class Wrapper(Entry):
    """`consumer` reads `wrapper` in place of the Func that has this entry.

    With no consumer it applies to all that have no entry of their own, apart from the Func itself
    and its wrappers.
    """

    consumer: Array | None
    wrapper: Array


@dataclass(frozen=True)
class Memo(Entry):
    """Productions are cached between runs. The integer `eviction_key` may depend on Params."""

    eviction_key: Expr | None = None


@dataclass(frozen=True)
class Ring(Entry):
    """Successive realizations take turns in this many buffers: an int32 that may be a Param."""

    buffers: Expr


@dataclass(frozen=True)
class FuncSchedule:
    """Where a Func is computed and stored. `storage` lists its dimensions innermost first.

    With no compute level it is inlined, or if it has updates, computed in the innermost loop of
    each stage that reads it. With no store level it is stored where it is computed. `hoist` is
    where its memory is allocated, if that is further out still.
    """

    storage: tuple[StorageDimension, ...]
    compute: Level | None = None
    store: Level | None = None
    bounds: tuple[Bound, ...] = ()
    wrappers: tuple[Wrapper, ...] = ()
    hoist: Level | None = None
    ring: Ring | None = None
    memory_type: MemoryType = MemoryType.AUTO
    asynchronous: Entry | None = None
    memo: Memo | None = None
