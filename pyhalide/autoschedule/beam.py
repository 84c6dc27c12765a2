"""Coarse-to-fine beam search, over any space of schedules that are made a decision at a time.

Each pass keeps its beam varied at a finer level of detail than the last, and favours the states
that resemble, at a coarser level, the ancestors of the best results of the pass before.
"""

from __future__ import annotations

import heapq
import math
import random
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from pyhalide.autoschedule.settings import Settings

PASSES = 5
_UNAPPROVED = 10  # added to the factor on the cost of a state that the last pass did not approve
_APPROVED_WITHIN = 1.2
TOLERABLE = 4  # a random move may make a schedule this many times slower


class Move(Protocol):
    """One way to make a decision."""

    @property
    def seconds(self) -> float:
        """What it adds to the predicted time."""

    @property
    def outline(self) -> Sequence[int]:
        """A hash of it at each of the depths 0 to PASSES, from its kind alone to its every size."""


F = TypeVar("F", bound=Hashable)
M = TypeVar("M", bound=Move)


class Space(Protocol[F, M]):
    """A frontier is all that later decisions depend on. Of two equal ones the cheaper will do."""

    @property
    def steps(self) -> int: ...

    @property
    def start(self) -> F: ...

    def moves(self, step: int, frontiers: Sequence[F]) -> Sequence[Sequence[M]]:
        """For each frontier the moves from it, cheapest first. They are costed as one batch."""

    def after(self, frontier: F, move: M) -> F: ...


@dataclass(frozen=True, eq=False, slots=True)
class State(Generic[F, M]):
    """A schedule so far. `hashes` has its structural hash at each depth."""

    frontier: F
    seconds: float = 0.0
    hashes: tuple[int, ...] = (0,) * (PASSES + 1)
    parent: State[F, M] | None = None
    move: M | None = None

    def child(self, move: M, frontier: F) -> State[F, M]:
        hashes = tuple(map(hash, zip(self.hashes, move.outline, strict=True)))
        return State(frontier, self.seconds + move.seconds, hashes, self, move)

    def lineage(self) -> Iterator[State[F, M]]:
        state: State[F, M] | None = self
        while state:
            yield state
            state = state.parent

    def moves(self) -> list[M]:
        return [state.move for state in self.lineage() if state.move is not None][::-1]


class _OutOfTime(Exception):
    pass


def search(
    space: Space[F, M],
    width: int,
    *,
    passes: int = PASSES,
    keep_percent: float = 100,
    seed: int = 0,
    deadline: float = math.inf,
) -> list[State[F, M]]:
    """Distinct complete states, cheapest first. There are none if every path is a dead end.

    A greedy pass comes first, and only later ones stop at the `deadline`, a `time.monotonic()`.
    `keep_percent` is the chance that a pass drops no state of its winner's line at random.
    """
    keep = (keep_percent / 100) ** (1 / max(space.steps, 1))
    dice = random.Random(seed)
    found = _Pass(space, 1, 0, None, keep, dice, math.inf).run()
    approved: set[int] | None = None
    try:
        for number in range(passes if width > 1 else 0):
            depth = min(number, PASSES - 1)
            results = _Pass(space, width, depth, approved, keep, dice, deadline).run()
            found += results
            least = min((state.seconds for state in results), default=0)
            best = (state for state in results if state.seconds <= least * _APPROVED_WITHIN)
            depth = min(number, PASSES - 2)  # any further passes are like the last
            approved = {one.hashes[depth] for state in best for one in state.lineage()}
    except _OutOfTime:
        pass
    distinct = {state.hashes[-1]: state for state in found}
    return sorted(distinct.values(), key=lambda state: state.seconds)


def search_as_set(space: Space[F, M], settings: Settings, deadline: float) -> list[State[F, M]]:
    return search(
        space,
        settings.beam_size,
        passes=settings.num_passes or PASSES,
        keep_percent=settings.random_dropout,
        seed=settings.random_dropout_seed,
        deadline=deadline,
    )


@dataclass(frozen=True)
class _Pass(Generic[F, M]):
    space: Space[F, M]
    width: int
    number: int
    approved: set[int] | None  # hashes at depth `number - 1`
    keep: float
    dice: random.Random
    deadline: float

    def run(self) -> list[State[F, M]]:
        beam: list[State[F, M]] = [State(self.space.start)]
        for step in range(self.space.steps):
            if time.monotonic() >= self.deadline:
                raise _OutOfTime
            moves = self.space.moves(step, [state.frontier for state in beam])
            beam = self._chosen(beam, moves, is_last=step == self.space.steps - 1)
        return beam

    def _chosen(
        self, beam: list[State[F, M]], moves: Sequence[Sequence[M]], is_last: bool
    ) -> list[State[F, M]]:
        chosen: dict[Hashable, State[F, M]] = {}
        dropped = None
        for parent, move in self._ranked(beam, moves):
            child = parent.child(move, self.space.after(parent.frontier, move))
            if self.keep < 1 and self.dice.random() >= self.keep:
                dropped = child
                continue
            key = child.hashes[-1] if is_last else child.frontier
            if key not in chosen or child.seconds < chosen[key].seconds:
                chosen[key] = child
            if len(chosen) == self.width:
                break
        return list(chosen.values()) or ([dropped] if dropped else [])

    def _ranked(
        self, beam: list[State[F, M]], moves: Sequence[Sequence[M]]
    ) -> Iterator[tuple[State[F, M], M]]:
        """Cheapest first, where the k-th child with one structure counts k times its cost."""
        queue = [
            (parent.seconds + options[0].seconds, n, 0, False)
            for n, (parent, options) in enumerate(zip(beam, moves, strict=True))
            if options
        ]
        heapq.heapify(queue)
        seen: Counter[tuple[int, int]] = Counter()
        fine, coarse = self.number + 1, self.number - 1
        while queue:
            seconds, n, k, is_weighed = heapq.heappop(queue)
            parent, move = beam[n], moves[n][k]
            if not is_weighed:
                if k + 1 < len(moves[n]):
                    following = parent.seconds + moves[n][k + 1].seconds
                    heapq.heappush(queue, (following, n, k + 1, False))
                structure = parent.hashes[fine], move.outline[fine]
                factor = seen[structure] = seen[structure] + 1
                if self.approved is not None:
                    outline = hash((parent.hashes[coarse], move.outline[coarse]))
                    factor += _UNAPPROVED * (outline not in self.approved)
                if factor > 1:
                    heapq.heappush(queue, (seconds * factor, n, k, True))
                    continue
            yield parent, move


def wander(space: Space[F, M], dice: random.Random, wildness: float) -> list[State[F, M]]:
    """A greedy pass in which each decision is made at random with the chance `wildness`.

    It gives one state, or at a dead end none. Each kind of move is as likely as any other,
    however many sizes it comes in.
    """
    state: State[F, M] = State(space.start)
    for step in range(space.steps):
        (moves,) = space.moves(step, [state.frontier])
        if not moves:
            return []
        move = moves[0]
        if dice.random() < wildness:
            most = TOLERABLE * (state.seconds + move.seconds) - state.seconds
            kinds: dict[int, list[M]] = {}
            for one in moves:
                if one is move or one.seconds <= most:
                    kinds.setdefault(one.outline[1], []).append(one)
            move = dice.choice(dice.choice(list(kinds.values())))
        state = state.child(move, space.after(state.frontier, move))
    return [state]
