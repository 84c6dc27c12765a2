"""What a Func is: its definitions so far, and its schedule as one immutable value."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pyhalide import graph, ir
from pyhalide.api.context import refuse
from pyhalide.api.sources import NO_SOURCES, ArraySource, Source, Sources
from pyhalide.graph.directives import specialized, with_specialized

if TYPE_CHECKING:
    from pyhalide.api.expr import Expr
    from pyhalide.api.running import Runner

MOST_DIMENSIONS = 32  # as many as every version of NumPy can broadcast

# A stage of a Func, and the conditions that lead from it to one of its specializations.
StageKey = tuple[int, tuple[ir.Expr, ...]]


@dataclass(frozen=True)
class Place:
    """Just inside the loop called `loop` of `func`. With no func, the root."""

    func: FuncState | None = None
    loop: str = ""
    stage: int | None = None


class LevelSource(Source):
    """A LoopLevel, which can be set after the directives that name it. No place means inlined."""

    def __init__(self, place: Place | None = None, *, is_defined: bool = True) -> None:
        self.place, self.is_defined = place, is_defined
        self.is_locked = False  # compute_with has taken its value


@dataclass(frozen=True)
class Placement(graph.Entry):
    """A compute, store or hoist level. Its Func may be undefined as yet: freezing resolves it."""

    level: LevelSource


@dataclass(frozen=True)
class Wrapping(graph.Entry):
    """`consumer`, or with none every consumer, reads `wrapper` in place of the Func."""

    consumer: FuncState | None
    wrapper: FuncState


@dataclass(frozen=True)
class DebugFile(graph.Entry):
    """Where `debug_to_file` sends the Func's values."""

    path: str


@dataclass(frozen=True)
class Directive(graph.Entry):
    """A scheduling call, as the user wrote it.

    `serial` orders the calls on all Funcs. `stage` is None for a call on the Func itself, and 1
    for one on its first update. From there, `specialize` with each of `conditions` leads to the
    Stage that was called. `result` is the Func that `in_`, `clone_in` or `rfactor` returned.
    """

    serial: int
    stage: int | None
    name: str
    arguments: tuple[Any, ...] = field(compare=False)
    keywords: dict[str, Any] = field(compare=False)
    result: FuncState | None = None
    conditions: tuple[Expr, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class FuncPlan:
    """All that directives have done to a Func."""

    stages: tuple[graph.Stage, ...] = ()
    storage: tuple[graph.StorageDimension, ...] = ()
    bounds: tuple[graph.Bound, ...] = ()
    compute: Placement | None = None
    store: Placement | None = None
    hoist: Placement | None = None
    ring: graph.Ring | None = None
    memory_type: ir.MemoryType = ir.MemoryType.AUTO
    asynchronous: graph.Entry | None = None
    memo: graph.Memo | None = None
    wrappings: tuple[Wrapping, ...] = ()
    trusted_atomics: frozenset[StageKey] = frozenset()  # stages whose atomic() needs no proof
    log: tuple[Directive, ...] = ()
    refused: tuple[Directive, ...] = field(default=(), compare=False)  # Halide may accept them
    sources: Sources = NO_SOURCES  # those that only the schedule mentions


class FuncState(ArraySource):
    """The one object behind all the handles to a Func."""

    def __init__(
        self, name: str, types: tuple[ir.Type, ...] | None = None, dimensions: int | None = None
    ) -> None:
        super().__init__(name)
        self.required_types, self.required_dimensions = types, dimensions
        self.cells: ir.Array | None = None
        self.args: tuple[ir.Var, ...] = ()
        self.plan = self.default_plan = FuncPlan()
        self.extern: graph.Extern | None = None
        self.tracing = graph.Tracing()
        self.debug_file: DebugFile | None = None
        self.is_used = False  # read by another Func, or realized; no more updates are allowed
        self.runner: Runner | None = None
        self.caveat = ""  # what a check of it cannot vouch for
        self.is_started_by_update = False  # it got its pure definition from a += or the like
        self.is_order_trusted = False  # its updates may be reordered without a proof

    @property
    def array(self) -> ir.Array:
        return self.cells or refuse(
            f'Can\'t use Func "{self.name}" because it is undefined: it has not yet been defined.',
            f"Give it a definition first, as in {self.name}[x] = ...",
        )

    def symbols(self) -> tuple[ir.Array, ...]:
        return (self.cells,) if self.cells else ()

    @property
    def all_sources(self) -> Sources:
        return self.sources | self.plan.sources

    def declare(self, array: ir.Array, args: tuple[ir.Var, ...]) -> None:
        if len(args) > MOST_DIMENSIONS:
            refuse(
                f'Func "{self.name}" has {len(args)} dimensions. The most is {MOST_DIMENSIONS}.',
                "Fold several coordinates into one.",
            )
        self.cells, self.args = array, args
        storage = tuple(map(graph.StorageDimension, range(len(args))))
        self.default_plan = replace(self.default_plan, storage=storage)
        self.revise(storage=storage)

    def add_stage(self, definition: graph.Definition, schedule: graph.StageSchedule) -> None:
        stage = graph.Stage(definition, definition, schedule)
        self.default_plan = replace(self.default_plan, stages=(*self.default_plan.stages, stage))
        self.revise(stages=(*self.plan.stages, stage))

    def revise(self, **changes: Any) -> None:
        self.plan = replace(self.plan, **changes)
        self.touch()

    def stage_at(self, key: StageKey) -> graph.Stage:
        index, conditions = key
        return specialized(self.plan.stages[index], conditions) or refuse(
            f"This specialization of {self.stage_name(index)} is no longer in its schedule.",
            "Call specialize() again.",
        )

    def revise_stage(self, key: StageKey, **changes: Any) -> None:
        (index, conditions), stages = key, list(self.plan.stages)
        new = replace(self.stage_at(key), **changes)
        stages[index] = with_specialized(stages[index], conditions, new)
        self.revise(stages=tuple(stages))

    def restore(self, plan: FuncPlan) -> None:
        """Goes back to an earlier plan. Updates that were defined since stay, unscheduled."""
        self.plan = plan
        self.revise(stages=plan.stages + self.default_plan.stages[len(plan.stages) :])

    def stage_name(self, index: int) -> str:
        return f"{self.name}.update({index - 1})" if index else self.name
