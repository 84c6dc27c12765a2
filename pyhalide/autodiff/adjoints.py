"""An adjoint while it is being summed, and the Func that it becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.intervals import Box, box_hull
from pyhalide.autodiff import edges
from pyhalide.autodiff.gathers import Term, gathered
from pyhalide.autodiff.indices import Indices
from pyhalide.autodiff.iteration import Iteration
from pyhalide.autodiff.program import Program, Span, cell, zeros
from pyhalide.autodiff.rules import plus
from pyhalide.ir import Array, Expr, Var


class _Update(NamedTuple):
    site: tuple[Expr, ...]
    spans: tuple[Span, ...]
    predicate: Expr


class Adjoint:
    """The sum of all that is sent to one stage, input or Param. It is zero outside `box`.

    It begins as `start`, less what `cleared` stores to. It `is_masked` if a select on data may be
    what keeps some of the stage's values from the output.
    """

    def __init__(self, name: str, types: Sequence[ir.Type], args: Sequence[Var]) -> None:
        self.name, self.types, self.args = name, types, tuple(args)
        self.start = zeros(types)
        self.cleared: Term | None = None
        self.is_masked = False
        self._boxes: list[Box] = []
        self._sums: dict[_Update, list[Expr]] = {}
        self._counters: list[Var] = []
        self._padded: dict[tuple[edges.Clamps, ...], Adjoint] = {}

    @property
    def box(self) -> Box | None:
        """None if nothing reaches it."""
        return box_hull(self._boxes) if self._boxes else None

    def cover(self, box: Box) -> None:
        self._boxes.append(box)

    def add(self, iteration: Iteration, site: Sequence[Expr], component: int, value: Expr) -> None:
        """Adds `value` at `site`, for each point of `iteration`."""
        if iteration.is_empty:
            return
        parts = [edges.unclamped(iteration, coordinate) for coordinate in site]
        if all(isinstance(free, Var) or not clamps for free, clamps in parts):
            self._add(iteration, site, component, value)
            return
        # The taps of a stencil with clamps of their own share one set of edges this way.
        padded = self._padded.setdefault(
            tuple(clamps for _, clamps in parts),
            Adjoint(f"{self.name}padded", self.types, self.args),
        )
        padded._add(iteration, [free for free, _ in parts], component, value)

    def _add(self, iteration: Iteration, site: Sequence[Expr], component: int, value: Expr) -> None:
        self.cover(iteration.footprint(site))
        for piece, positions in edges.pieces(iteration, site):
            self._include(gathered(piece, self.args, site, positions, value), component)

    def _include(self, term: Term, component: int) -> None:
        """Terms with the same loops and site share an update."""
        self._counters += (Var("r") for _ in range(len(self._counters), len(term.loops)))
        shared: dict[Var, Expr] = dict(zip(term.loops, self._counters, strict=False))
        predicate, value, *site = (
            ir.substitute(root, shared) for root in (term.predicate, term.value, *term.site)
        )
        update = _Update(tuple(site), tuple(term.loops.values()), predicate)
        totals = self._sums.setdefault(update, zeros(self.types))
        totals[component] = plus(totals[component], value)

    def define(self, program: Program, indices: Indices) -> Array:
        for clamps, padded in self._padded.items():
            array, box = padded.define(program, indices), padded.box
            assert box is not None
            ranges = dict(zip(self.args, box, strict=True))
            site = list(map(edges.clamping, self.args, clamps))
            for k, value in enumerate(cell(array, [*map(indices.twin, self.args)])):
                if value.type.is_float:
                    self._add(Iteration(indices, ranges, ranges), site, k, value)

        sums, start = dict(self._sums), self.start
        if not self.cleared:
            gathers = sums.pop(_Update(self.args, (), ir.TRUE), zeros(self.types))
            start = list(map(plus, start, gathers))
        array = program.define(self.name, self.args, start)
        if term := self.cleared:
            program.update(array, term.site, zeros(self.types), term.loops, term.predicate)
        for update, gains in sums.items():
            values = list(map(plus, cell(array, update.site), gains))
            loops = dict(zip(self._counters, update.spans, strict=False))
            program.update(array, update.site, values, loops, update.predicate)
        return array
