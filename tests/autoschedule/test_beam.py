"""The search, on a space whose best path is known."""

import itertools
import random
from typing import NamedTuple

from pyhalide.autoschedule import beam


class Step(NamedTuple):
    seconds: float
    outline: tuple
    to: int


class Paths:
    """Each step goes from one of some places to another. Places of one parity look alike."""

    start = 0

    def __init__(self, seed, steps=4, places=6):
        dice, self.steps, self.places, self.asked = random.Random(seed), steps, range(places), 0
        edges = itertools.product(range(steps), self.places, self.places)
        self.costs = {edge: dice.random() for edge in edges}

    def moves(self, step, frontiers):
        self.asked += 1
        return [
            sorted(
                Step(self.costs[step, at, to], (to % 2,) * 3 + (to,) * 3, to) for to in self.places
            )
            for at in frontiers
        ]

    def after(self, frontier, move):
        return move.to

    def cost(self, path):
        return sum(
            self.costs[step, a, b] for step, (a, b) in enumerate(itertools.pairwise((0, *path)))
        )

    def least(self):
        return min(map(self.cost, itertools.product(self.places, repeat=self.steps)))


def test_a_wide_beam_finds_the_best_path_where_greed_does_not():
    spaces = [Paths(seed) for seed in range(10)]
    for space in spaces:
        states = beam.search(space, 32)
        assert states[0].seconds == space.least()
        assert [s.seconds for s in states] == sorted(
            space.cost(m.to for m in s.moves()) for s in states
        )
    assert any(beam.search(space, 1)[0].seconds > space.least() for space in spaces)


def test_the_first_pass_keeps_a_dearer_state_for_being_different():
    space = Paths(0, steps=2, places=4)
    space.costs = dict.fromkeys(space.costs, 10.0)
    space.costs |= {(0, 0, 0): 1, (0, 0, 2): 1.1, (0, 0, 1): 1.5, (1, 1, 1): 0}
    assert beam.search(space, 2)[0].seconds == 1.5


def test_past_the_deadline_only_the_greedy_pass_runs():
    space = Paths(0)
    (state,) = beam.search(space, 32, deadline=0)
    assert space.asked == space.steps and state.seconds == beam.search(space, 1)[0].seconds


def test_dropping_every_state_still_ends_with_one():
    assert len(beam.search(Paths(0), 1, keep_percent=0)[0].moves()) == 4


def test_a_dead_end_gives_nothing():
    space = Paths(0, places=0)
    assert beam.search(space, 4) == beam.wander(space, random.Random(0), 1) == []
