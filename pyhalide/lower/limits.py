"""Where a short program could make an endless one, lowering refuses early and says what to do."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from pyhalide import graph, ir
from pyhalide.errors import ScheduleError
from pyhalide.ir import Expr, LoopKind

DEEPEST_NEST = 200  # loops inside one another
MOST_COPIES = 1 << 14  # lanes of a vector, or copies of an unrolled body
MOST_NESTS = 500  # places where one stage's loops are written out, unless there are more stages
MOST_INLINED, MOST_GROWTH = 50_000, 20  # operations in a stage, and times those that were written


class InliningBudget:
    """Counts the operations that inlining copies into one stage."""

    def __init__(self, func: graph.Func, written: Sequence[Expr]) -> None:
        self._func, self._own = func, written
        self._sizes: dict[Expr, int] = {}
        self._points: Counter[ir.Array] = Counter()
        self._funcs: dict[ir.Array, graph.Func] = {}
        self._copied, self._allowed = 0, MOST_INLINED

    def spend(self, func: graph.Func, value: Expr) -> None:
        """Charges for one more point of `func`, which costs a copy of `value`."""
        if value not in self._sizes:
            self._sizes[value] = _size(value)
        self._copied += self._sizes[value]
        self._points[func.array] += 1
        self._funcs[func.array] = func
        if self._copied > self._allowed:
            written = _size(*self._own) + sum(self._sizes.values())
            self._allowed = max(MOST_INLINED, MOST_GROWTH * written)
            if self._copied > self._allowed:
                raise self._refusal()

    def _refusal(self) -> ScheduleError:
        name, chain = self._func.name, list(self._funcs.values())
        ((array, points),) = self._points.most_common(1)
        middle = chain[list(self._funcs).index(array) // 2]
        problem = (
            f"Inlining makes one point of {name} take over {self._allowed:,} operations. It takes "
            f"in {len(chain)} Funcs, and at least {points:,} points of {array}."
        )
        remedy = (
            f"Store some of them, for instance with {middle.name}.compute_root(), or let "
            f"autoschedule() choose. The algorithm engine, which inlines nothing, runs it as it is."
        )
        return ScheduleError(middle.stages[0].definition.explain(problem, remedy))


def check_depth(func: graph.Func, definition: graph.Definition, depth: int) -> None:
    if depth > DEEPEST_NEST:
        problem = f"The loops of {func.name} are nested more than {DEEPEST_NEST} deep."
        remedy = "Compute it, or one of its consumers, further out."
        raise ScheduleError((func.schedule.compute or definition).explain(problem, remedy))


def check_nests(func: graph.Func, definition: graph.Definition, count: int, stages: int) -> None:
    """A Func's loops are repeated in each stage and specialization that it is computed inside."""
    if count > (most := max(MOST_NESTS, stages)):
        problem = (
            f"The loops of {func.name} would be written out more than {most:,} times, once "
            "for each stage and specialization that it is computed inside."
        )
        remedy = "Compute it, or one of its consumers, further out, as with compute_root()."
        raise ScheduleError((func.schedule.compute or definition).explain(problem, remedy))


def check_copies(func: graph.Func, around: Sequence[tuple[graph.Loop, int]]) -> None:
    """`around` has the unrolled and vectorized loops around a stage, with their extents."""
    lanes = max((n for loop, n in around if loop.kind is LoopKind.VECTORIZED), default=1)
    copies = math.prod(n for _, n in around) // max(lanes, 1)  # narrower vectors are unrolled
    if copies > MOST_COPIES:
        loops = ", ".join(f"{loop.axis} ({n})" for loop, n in around)
        problem = (
            f"The loops over {loops} make {copies:,} copies of {func.name}, and the limit is "
            f"{MOST_COPIES:,}."
        )
        raise ScheduleError(around[0][0].explain(problem, "Unroll fewer, or by smaller factors."))


def _size(*roots: Expr) -> int:
    return sum(1 for node in ir.postorder(*roots) if node.children)
