"""Loops as the schedule generator sees them, and the nests that they form."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pyhalide import graph
from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._schedule import Argument, Code, Symbol

OUTERMOST = graph.OUTERMOST.name
THREAD_KINDS = frozenset({LoopKind.GPU_THREAD, LoopKind.GPU_LANE})
GPU_KINDS = THREAD_KINDS | {LoopKind.GPU_BLOCK}


@dataclass(eq=False)
class Loop:
    """A loop of one stage. `roots` names the Vars and RVars that it was split or fused from."""

    func: str
    name: str  # empty for the inner loop that `vectorize(x, 4)` and its like make
    roots: frozenset[str]
    size: float  # an estimate of its extent
    stage: int = 0  # 1 in the first update
    is_rvar: bool = False
    is_ordered: bool = False  # two of its iterations may touch one cell
    extent: int | None = None  # if the compiler knows it
    most: float = math.inf  # an upper bound on its extent otherwise
    room: int | None = None  # its extent, in an output whose buffer has no room for a tail
    stride: float = 1  # how far one iteration moves its root; infinite once fused
    kind: LoopKind = LoopKind.SERIAL
    from_inner: bool = False  # comes from the inner half of a split
    from_shifted: bool = False  # comes from the outer half of a split that shifts inwards
    from_predicated: bool = False  # comes from the inner half of PredicateLoads or PredicateStores
    beside_blend: bool = False  # shares a root with a split that blends
    around_blend: bool = False  # and does not come from the inner half of that split

    @property
    def longest(self) -> float:
        return self.extent or self.most

    @property
    def symbol(self) -> Symbol:
        return Symbol("RVar" if self.is_rvar else "Var", self.name)

    @property
    def level(self) -> tuple[str, str]:
        """What `compute_at` calls it. Stages of one Func may share a level."""
        return self.func, self.name


Nest = tuple[Loop, ...]  # loops that enclose something, outermost first


def common_loops(nests: list[Nest]) -> list[Loop]:
    """The loops of the first nest that directives can name, and that all the others share."""
    shared = set.intersection(*({loop.level for loop in nest} for nest in nests))
    return [loop for loop in nests[0] if loop.level in shared and loop.name and loop.func[0] != "<"]


def down_to(nest: Nest, level: Loop | None) -> Nest:
    """The loops of `nest` down to and including that level. None is the root."""
    return nest[: [loop.level for loop in nest].index(level.level) + 1] if level else ()


def kinds_in(nests: list[Nest]) -> set[LoopKind]:
    return {loop.kind for nest in nests for loop in nest}


def kernel_of(nest: Nest) -> Loop | None:
    """Its outermost block loop."""
    return next((loop for loop in nest if loop.kind is LoopKind.GPU_BLOCK), None)


def threads_in(nest: Nest) -> int:
    return sum(loop.kind in THREAD_KINDS for loop in nest)


def outer_blocks(nest: Nest) -> list[Loop]:
    """Those with another block loop inside them. Nothing else may be there."""
    return [loop for loop in nest if loop.kind is LoopKind.GPU_BLOCK][:-1]


def points_in(nests: list[Nest]) -> float:
    return sum(math.prod(loop.size for loop in nest) for nest in nests)


def draw_level(
    choices: Choices, level: Loop, nests: list[Nest], portable: bool
) -> tuple[Argument, ...]:
    """Arguments that name a level which all of `nests` have: a Func and a Var, or a LoopLevel."""
    func = Symbol("Func", level.func)
    if not choices.chance(12):
        return func, level.symbol
    stages = {down_to(nest, level)[-1].stage for nest in nests}
    may_name_stage = len(stages) == 1 and level.name != OUTERMOST and not portable
    stage = choices.pick((level.stage, -1)) if may_name_stage else -1
    return (Code("hl.LoopLevel({}, {}, {})", (func, Symbol("Var", level.name), stage)),)
