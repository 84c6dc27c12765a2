"""The loop nest as a tree of scopes, productions and stages. Each step of planning fills it in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Box, Interval
from pyhalide.ir import TRUE, Array, Expr, Stmt, Var
from pyhalide.lower.footprints import Accesses, Domain
from pyhalide.lower.inlining import Body
from pyhalide.lower.interface import Interface
from pyhalide.lower.iteration import Counter, Iteration


@dataclass(eq=False, repr=False)
class Scope:
    """The inside of one loop of a stage, or with no stage, the root."""

    parent: Scope | None = None
    stage: Nest | None = None
    level: int = 0  # which loop of the stage, from the outermost
    riders: list[Nest] = field(default_factory=list)  # stages that share the loop with `stage`
    productions: list[Production] = field(default_factory=list)  # consumers first
    shares_storage: bool = False  # something is computed inside this loop and stored outside it
    reuses_memory: bool = False  # something is stored inside it, in memory from outside
    warm_up: Expr = index.ZERO  # iterations before the first, in which only windows fill

    @property
    def owner(self) -> Nest:
        assert self.stage is not None
        return self.stage

    @property
    def nests(self) -> tuple[Nest, ...]:
        """The stages that run in this loop."""
        return (self.stage, *self.riders) if self.stage else ()

    @property
    def loop(self) -> graph.Loop:
        return self.owner.body.stage.schedule.loops[-1 - self.level]

    @property
    def counter(self) -> Counter:
        return self.owner.iteration.counters[self.level]

    @property
    def travel(self) -> Interval:
        """The range of the loop's counter, warm-up included."""
        first, last = self.counter.interval
        return Interval(index.subtract(first, self.warm_up), last)

    def outwards(self, stop: Scope | None = None) -> Iterator[Scope]:
        """This scope and those around it, up to but not including `stop` or the root."""
        scope = self
        while scope is not stop and scope.parent is not None:
            yield scope
            scope = scope.parent


@dataclass(eq=False, repr=False)
class Nest:
    """The loops of one stage of a production, or of one of its specializations."""

    production: Production
    accesses: Accesses
    scopes: list[Scope] = field(default_factory=list)  # outermost first
    sources: dict[Array, Production] = field(default_factory=dict)  # for each Func that it reads
    parent: Nest | None = None  # the stage that it is computed with
    covered: list[Domain] = field(default_factory=list)  # as for a Production
    iteration: Iteration = field(init=False)

    @property
    def body(self) -> Body:
        return self.accesses.body

    @property
    def shared(self) -> int:
        """How many of its loops, from the outermost, have other stages in them too."""
        return sum(1 for scope in self.scopes if scope.riders)

    @property
    def branches(self) -> list[list[Nest]]:
        """For each shared loop, the stages whose loops come next, this one's first."""
        return [
            [n for n in scope.nests if n.shared == level + 1 or n.scopes[level + 1].stage is n]
            for level, scope in enumerate(self.scopes[: self.shared])
        ]

    @property
    def reached(self) -> Expr:
        return index.all_of((self.production.reached, self.body.condition))

    @property
    def wanted(self) -> Expr:
        return index.all_of((self.production.wanted, self.body.condition))


@dataclass(frozen=True)
class Slide:
    """From one iteration of `scope` to the next, a window moves along `dimension`."""

    scope: Scope
    var: Var
    dimension: int
    is_forward: bool
    least_extent: int  # with fewer points than this, a shifted tail stores before the first
    stays_inside: bool  # no tail stores past the last point


@dataclass(eq=False, repr=False)
class Production:
    """One place where a Func is computed. A Func has several if several stages each compute it.

    Four boxes are kept apart. Per iteration of `compute`, consumers need `required`, and
    `window` must be valid afterwards, which is more if the schedule has bounds. Only `computed` is
    computed anew, which is less if the window slides. `allocated` holds all that is touched per
    iteration of `store`, garbage from tails included. Memory for it is set aside at `hoist`.

    It runs only under three conditions, each stricter than the last. `reached` says that the
    specializations that read it are chosen, `wanted` that some select lets its values through in
    this run, and `needed` that one does in this iteration of `compute`.
    """

    func: graph.Func
    array: Array
    rank: int  # consumers rank below their producers
    compute: Scope
    store: Scope
    hoist: Scope
    consumers: list[Nest]
    stages: list[Nest] = field(default_factory=list)
    group: list[Production] = field(default_factory=list)  # all that share loops, itself too

    reached: Expr = TRUE
    wanted: Expr = TRUE
    needed: Expr = TRUE

    required: Box = ()
    window: Box = ()
    computed: Box = ()
    allocated: Box = ()

    covered: list[Box] = field(default_factory=list)  # by its producers, at each scope around it

    slides: list[Slide] = field(default_factory=list)  # innermost loop first
    why_not_sliding: str = ""
    warms_up: bool = False
    folds: dict[int, Expr] = field(default_factory=dict)
    checks: list[Stmt] = field(default_factory=list)  # run before each production

    @property
    def is_async(self) -> bool:
        return any(one.func.schedule.asynchronous for one in self.group)


@dataclass(eq=False, repr=False)
class Plan:
    """A whole pipeline. `productions` lists consumers first."""

    pipeline: graph.Pipeline
    interface: Interface
    root: Scope
    productions: list[Production]
    loops: dict[Var, Interval] = field(default_factory=dict)  # the range of each counter

    @cached_property
    def has_externs(self) -> bool:
        return any(func.extern for func in self.pipeline.funcs)

    @cached_property
    def has_conditional_uses(self) -> bool:
        """Whether a select stands between some Func and its consumer."""
        nests = (nest for production in self.productions for nest in production.stages)
        return any(array in nest.sources for nest in nests for array in nest.body.uses)
