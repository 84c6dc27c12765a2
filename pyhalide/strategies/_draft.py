"""A schedule while it is being drawn, with the settings that it is drawn under."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pyhalide.strategies._schedule import Argument, Directive, derived_name


@dataclass
class Draft:
    """`params` has the values of Params that could serve as factors."""

    overcompute: bool = True
    portable: bool = False
    gpu: bool = False
    thread_depth: int = 0  # how deep thread loops may nest
    serial_percent: int = 0  # of the stages that could have GPU loops, and get none
    slides: bool = False  # favour sliding windows, and several on one loop
    factors: tuple[int, ...] = (2, 4, 3, 2, 4, 3, 5, 8, 1)
    params: Mapping[str, int] = field(default_factory=dict)
    conditions: list[Argument] = field(default_factory=list)  # each is followed by its opposite
    directives: list[Directive] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)  # the variables of the printed schedule

    def begun(self, conditions: list[Argument]) -> Draft:
        """An empty one with the same settings."""
        return replace(self, conditions=conditions, directives=[], taken=set())

    def derive(self, directive: Directive) -> str:
        """Adds a directive that returns a Func or a Stage, and gives the variable for that."""
        name = derived_name(directive, self.taken)
        self.taken.add(name)
        self.directives.append(replace(directive, result=name))
        return name
