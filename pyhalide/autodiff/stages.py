"""One stage of a Func as the reverse pass sees it, and what its earlier stages held."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeGuard

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval
from pyhalide.autodiff.indices import Indices
from pyhalide.autodiff.iteration import Iteration
from pyhalide.autodiff.partials import Partial, partials_of
from pyhalide.autodiff.program import Program, Span, cell
from pyhalide.autodiff.rules import chosen
from pyhalide.errors import DefinitionError
from pyhalide.graph.editing import rewrite_reads
from pyhalide.ir import Array, Call, Expr, Has, Var


class Flow(NamedTuple):
    """`seed`, the adjoint of a stored value, is to go through `partial` at each point."""

    seed: Expr
    partial: Partial


class Reversal(NamedTuple):
    """All that a stage sends on. A flow to the Func itself goes to the stage before.

    It `discards` if some of what it stores may be overwritten whatever its value.
    """

    iteration: Iteration
    flows: list[Flow]
    discards: bool = False


class History:
    """A Func as it was after each stage. Earlier states are recomputed by Funcs of their own."""

    def __init__(self, program: Program, array: Array, args: Sequence[Var], is_output: bool):
        self.program, self.array, self.args = program, array, tuple(args)
        self.definitions = program.definitions(array)
        self._is_output = is_output
        self._states: list[Array] = []

    def after(self, number: int) -> Array:
        first, second, *_ = self.definitions
        reads_its_start = any(call.array is self.array for call in second.calls)
        is_in_place = self._is_output or (reads_its_start and first.predicate is ir.FALSE)
        if is_in_place and first.predicate is not ir.TRUE:
            problem = (
                f"Can't differentiate {self.array}: the gradient needs values that it overwrites "
                "in place, since it starts as undef."
            )
            raise DefinitionError(first.explain(problem, "Start it from an input or a constant."))
        if number == len(self.definitions) - 1:
            return self.array
        while len(self._states) <= number:
            self._states.append(self._replayed(len(self._states)))
        return self._states[number]

    def _replayed(self, number: int) -> Array:
        definition, name = self.definitions[number], f"{self.array}_{number}_value__"
        if not number:
            # An undef here would spread to the adjoints, and skip their stores.
            blanks = (ir.const(t, math.nan if t.is_float else 0) for t in self.array.types)
            pairs = zip(definition.values, blanks, strict=True)
            values = [chosen(definition.predicate, value, blank) for value, blank in pairs]
            return self.program.define(name, self.args, values)
        state = self.program.define(name, self.args, cell(self._states[-1], self.args))
        self.replay(state, definition)
        return state

    def replay(self, state: Array, update: graph.Definition) -> None:
        """Gives another Func an update that was written for this one."""
        update = rewrite_reads(
            update, lambda call: call.replace(array=state) if call.array is self.array else call
        )
        loops = {rvar.var: Span(rvar.min, rvar.extent) for rvar in update.domain}
        self.program.update(state, update.args, update.values, loops, update.predicate)


@dataclass(frozen=True)
class Stage:
    """Definition `number` of a Func. `adjoint`, `box` and `is_masked` are those of its result."""

    history: History
    indices: Indices
    number: int
    adjoint: Array
    box: Box
    is_masked: bool

    @property
    def program(self) -> Program:
        return self.history.program

    @property
    def array(self) -> Array:
        return self.history.array

    @property
    def args(self) -> tuple[Var, ...]:
        return self.history.args

    @property
    def definition(self) -> graph.Definition:
        return self.history.definitions[self.number]

    def named(self, role: str) -> str:
        return f"{self.array}_{self.number}_{role}__"

    @cached_property
    def pure(self) -> dict[int, Var]:
        return {d: var for d, var in enumerate(self.args) if self.definition.args[d] is var}

    @cached_property
    def iteration(self) -> Iteration:
        """Under those conditions of the predicate that do not read the Func itself."""
        box = {var: self.box[d] for d, var in self.pure.items()}
        domain = {
            rvar.var: Interval.starting(*map(self.indices.index, (rvar.min, rvar.extent)))
            for rvar in self.definition.domain
        }
        whole = Iteration(self.indices, box, box | domain)
        return whole.where(self._predicate(reading_itself=False))

    @property
    def fixed_predicate(self) -> Expr:
        return self._predicate(reading_itself=False)

    @property
    def changing_predicate(self) -> Expr:
        return self._predicate(reading_itself=True)

    def _predicate(self, *, reading_itself: bool) -> Expr:
        conditions = index.conjuncts(self.definition.predicate)
        return index.all_of(one for one in conditions if self.reads_itself(one) == reading_itself)

    @cached_property
    def partials(self) -> list[list[Partial]]:
        """Those of each component, for a stage that makes one store."""
        return list(map(partials_of, self.definition.values))

    @cached_property
    def has_select(self) -> bool:
        floats = ir.postorder(*self.definition.values, enter=lambda node: node.type.is_float)
        return any(
            isinstance(node, ir.Select) or (isinstance(node, ir.Intrinsic) and node.op is ir.Op.MUX)
            for node in floats
        )

    @cached_property
    def may_hide(self) -> bool:
        """Whether a select or a predicate may keep what some point computes from the output."""
        is_chained = self.has_select and self.reads_itself(*self.definition.values)
        return self.is_masked or is_chained or self.definition.predicate is not ir.TRUE

    def applied(self, partial: Partial, seed: Expr, *, is_hidden: bool = False) -> Expr:
        """A zero seed absorbs a NaN, except where the test would slow a convolution for nothing."""
        factor = partial.factor
        while isinstance(factor, ir.Cast):
            factor = factor.value
        is_weight = factor.vars.isdisjoint(self.iteration.ranges)
        is_plain = isinstance(factor, (Call, Var)) and (is_weight or bool(self.definition.domain))
        is_safe = not factor.type.is_float or (is_plain and not (is_hidden or self.may_hide))
        return partial.applied(seed, absorbing=not is_safe)

    def is_own(self, node: Expr) -> TypeGuard[Call]:
        return isinstance(node, Call) and node.array is self.array

    def reads_itself(self, *roots: Expr) -> bool:
        return any(map(self.is_own, ir.postorder(*roots, enter=lambda node: node.has & Has.CALL)))

    def recalling(self, recall: Callable[[Call, Call], Expr]) -> Callable[[Expr], Expr]:
        """A rewrite of the reads of the Func itself. `recall` gets each as written and rebuilt."""
        memo: dict[Expr, Expr] = {}

        # `recall` may define a Func. Under `ir.transform`, that would not find the user's line.
        def recalled(root: Expr) -> Expr:
            for node in ir.postorder(root, enter=lambda node: node.has & Has.CALL, done=memo):
                rebuilt = ir.rebuild(node, [memo.get(child, child) for child in node.children])
                memo[node] = recall(node, rebuilt) if self.is_own(node) else rebuilt
            return memo.get(root, root)

        return recalled

    def exact(self, site: Sequence[Expr]) -> tuple[Expr, ...]:
        """`site` as an adjoint is read or written there: with the twin of each pure argument."""
        twin = self.indices.twin
        return tuple(twin(self.pure[d]) if d in self.pure else at for d, at in enumerate(site))

    def spans(self, loops: Mapping[Var, Interval]) -> dict[Var, Span]:
        return {var: self.indices.span(side) for var, side in loops.items()}

    def on_coordinates(self, loops: Mapping[Var, Interval]) -> dict[Var, Interval]:
        return {self.indices.coordinate(var): side for var, side in loops.items()}

    def backwards(self, loops: Mapping[Var, Interval]) -> dict[Var, Expr]:
        """The index that each RVar has in a walk over `loops` from the last point to the first."""
        coordinate = self.indices.coordinate
        return {v: index.subtract(index.add(*side), coordinate(v)) for v, side in loops.items()}


def flows_of(seeds: Sequence[Expr], partials: Sequence[Sequence[Partial]]) -> list[Flow]:
    return [Flow(seed, one) for seed, own in zip(seeds, partials, strict=True) for one in own]
