"""A pipeline as the schedule generator sees it: who reads whom, and inside which loops.

It shares nothing with the compiler's own checks, so a legal schedule that is refused shows up.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyhalide import graph, ir
from pyhalide.strategies._choices import Recording
from pyhalide.strategies._nests import OUTERMOST, Loop, Nest, common_loops, outer_blocks
from pyhalide.strategies._schedule import Argument, Directive, Symbol

USUAL_EXTENT = 4  # stands in, in estimates of cost, for an extent that is not known


class Read(NamedTuple):
    """A coordinate is None where it is not an expression of the reader's definition."""

    func: Func
    coordinates: tuple[ir.Expr | None, ...]


@dataclass(eq=False)
class Stage:
    """A definition, or a specialization of one.

    `loops` runs from innermost to outermost, and leaves out OUTERMOST. Once they are settled,
    `nest` has them all, with those of another stage in the place of any that it shares.
    """

    func: Func
    update: int | None
    reads: list[Read] = field(default_factory=list)
    pure: dict[ir.Var, int] = field(default_factory=dict)  # the dimension of each pure Var
    rvars: dict[ir.Var, tuple[float, float]] = field(default_factory=dict)  # first and last value
    touches: list[tuple[int, ir.Expr]] = field(default_factory=list)  # its own impure coordinates
    commutes: bool = False  # its iterations give the same bits in any order and grouping
    loops: list[Loop] = field(default_factory=list)
    nest: Nest = ()
    variable: str = ""  # that holds it, if it is a specialization
    decisions: Recording = field(default_factory=dict)  # that shaped its loops

    def directive(self, method: str, *args: Argument) -> Directive:
        if self.variable:
            return Directive(self.variable, None, method, args)
        return Directive(self.func.name, self.update, method, args)

    def close(self) -> None:
        self.nest = (Loop(self.func.name, OUTERMOST, frozenset(), 1), *reversed(self.loops))
        for loop in self.nest:
            loop.stage = 0 if self.update is None else self.update + 1

    def add_pure_loops(self) -> None:
        """Appends a loop for each pure Var that has none."""
        taken = {root for loop in self.loops for root in loop.roots}
        for name in (var.name for var in self.pure if var.name not in taken):
            self.loops.append(Loop(self.func.name, name, frozenset([name]), USUAL_EXTENT))


@dataclass(eq=False)
class Func:
    """A Func, or an input, which has no stages. Only one that `is_named` takes directives."""

    name: str
    args: tuple[ir.Var, ...]
    is_named: bool = True
    is_output: bool = False
    is_extern: bool = False
    cell_bytes: int = 0
    stages: list[Stage] = field(default_factory=list)
    region: graph.Region | None = None  # an output's buffer, if it is known
    # By the name of a Var: how far the schedule may compute past either end of what is required.
    slack: dict[str, float] = field(default_factory=dict)
    bounds: dict[int, tuple[int, int]] = field(default_factory=dict)  # first and last, by `bound`
    extents: dict[int, int] = field(default_factory=dict)  # of the dimensions that `rfactor` adds
    # For each stage that reads it, or through an inlined Func would, the loops around the read.
    uses: list[Nest] = field(default_factory=list)
    placement: Directive | None = None  # that sets its compute level
    compute: Loop | None = None  # that level, unless it is the root
    sites: list[Nest] = field(default_factory=list)  # where it is computed, unless it is inlined
    store: Loop | None = None  # its storage level, unless that is the root
    homes: list[Nest] = field(default_factory=list)  # where it is allocated, if it is placed
    group: list[Func] = field(default_factory=list)  # all that share loops, if it is one of them
    barred: set[tuple[str, str]] = field(default_factory=set)  # levels that an async reader forbids
    runs_alone: bool = False  # it is asynchronous or memoized, and so can share no loops
    must_be_on_gpu: bool = False

    def directive(self, method: str, *args: Argument) -> Directive:
        return Directive(self.name, None, method, args)

    def add_pure_stage(self, reads: list[Read]) -> None:
        stage = Stage(self, None, reads, {var: d for d, var in enumerate(self.args)})
        stage.add_pure_loops()
        self.stages.append(stage)

    def levels(self) -> list[Loop]:
        """The loops that it could be computed in."""
        shared = [] if self.is_output else common_loops(self.uses)
        barred = self.barred | {loop.level for use in self.uses for loop in outer_blocks(use)}
        return [loop for loop in shared if loop.level not in barred]

    def symbol(self, dimension: int) -> Symbol:
        return Symbol("Var", self.args[dimension].name)


class Model:
    """The inputs and Funcs of a pipeline that has no schedule yet, producers first."""

    def __init__(self, pipeline: graph.Pipeline, names: Mapping[ir.Array, str]) -> None:
        self.func_of: dict[ir.Array, Func] = {}
        for array in (*pipeline.inputs, *(func.array for func in pipeline.funcs)):
            name, is_named = names.get(array, f"<{len(self.func_of)}>"), array in names
            written = pipeline.func_of.get(array)
            implicit = tuple(ir.Var(f"_{d}") for d in range(array.dimensions))
            func = Func(name, written.args if written else implicit, is_named)
            func.is_output = array in pipeline.outputs
            func.cell_bytes = sum(type_.bytes for type_ in array.types)
            self.func_of[array] = func
            for number, stage in enumerate(written.stages if written else ()):
                func.stages.append(self._stage(array, number, stage.written))
            if written and written.extern:
                func.is_extern = True
                arrays = (one for one in written.extern.arguments if isinstance(one, ir.Array))
                func.stages[0].reads = [
                    Read(self.func_of[a], (None,) * a.dimensions) for a in arrays
                ]
        self.funcs = list(self.func_of.values())

    def readers(self, func: Func) -> list[Stage]:
        stages = (stage for reader in self.funcs for stage in reader.stages)
        return [stage for stage in stages if any(read.func is func for read in stage.reads)]

    def upstream(self, func: Func) -> set[Func]:
        """`func`, and all that its values come from."""
        found = {func}
        for each in reversed(self.funcs):
            if each in found:
                found.update(read.func for stage in each.stages for read in stage.reads)
        return found

    def _stage(self, array: ir.Array, number: int, definition: graph.Definition) -> Stage:
        func = self.func_of[array]
        stage = Stage(func, number - 1 if number else None)
        stage.pure = {var: d for d, var in enumerate(func.args) if definition.args[d] is var}
        cells = [store.args for store in definition.stores]
        for call in dict.fromkeys(call for store in definition.stores for call in store.calls):
            if call.array is array:
                cells.append(call.coordinates)
            else:
                stage.reads.append(Read(self.func_of[call.array], call.coordinates))
        stage.touches = [
            (d, at) for cell in cells for d, at in enumerate(cell) if at is not func.args[d]
        ]
        stage.commutes = _commutes(array, definition)
        for rvar in definition.domain:
            var, extent = rvar.var, rvar.extent.value if isinstance(rvar.extent, ir.Const) else None
            stage.rvars[var] = (-math.inf, math.inf)
            if isinstance(rvar.min, ir.Const) and extent and extent > 0:
                stage.rvars[var] = (rvar.min.value, rvar.min.value + extent - 1)
            loop = Loop(func.name, var.name, frozenset([var.name]), max(extent or USUAL_EXTENT, 1))
            loop.is_rvar, loop.extent = True, extent if extent and extent > 0 else None
            columns = zip(*cells, strict=True)
            loop.is_ordered = not any(all(at is var for at in column) for column in columns)
            stage.loops.append(loop)
        stage.add_pure_loops()
        return stage


def _commutes(array: ir.Array, definition: graph.Definition) -> bool:
    """Whether each component is `itself op term`. Floats never are: they round at every step."""
    if len(definition.stores) > 1:
        return False
    others = [*definition.args, definition.predicate]
    for component, value in enumerate(definition.values):
        itself = ir.Call(array, definition.args, component)
        if value.type.is_float or not isinstance(value, _COMMUTATIVE):
            return False
        if itself not in value.children:
            return False
        others.append(value.b if value.a is itself else value.a)
    return not any(
        isinstance(node, ir.Call) and node.array is array for node in ir.postorder(*others)
    )


_COMMUTATIVE = (ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or)
