"""The directives that Funcs and Stages share: those that shape the loops of one stage."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, cast, overload

from pyhalide import graph, ir
from pyhalide.api.context import caller, default_name, explain
from pyhalide.api.enums import Enum
from pyhalide.api.expr import Expr, ExprLike, invariant_int32, sources_of
from pyhalide.api.lists import items_of, unpacked
from pyhalide.api.series import series
from pyhalide.api.state import Directive, FuncState, StageKey
from pyhalide.api.variables import RVar, Var, VarOrRVar, loop_name
from pyhalide.errors import ScheduleError
from pyhalide.graph import directives

Self = TypeVar("Self", bound="LoopDirectives")
Method = TypeVar("Method", bound=Callable[..., Any])

_serials = series("directive")
_trusts_orders = ContextVar("trusts_orders", default=False)


class TailStrategy(Enum):
    """What a split does with the points left over when its factor does not divide the extent."""

    RoundUp = 0
    GuardWithIf = 1
    Predicate = 2
    PredicateLoads = 3
    PredicateStores = 4
    ShiftInwards = 5
    ShiftInwardsAndBlend = 6
    RoundUpAndBlend = 7
    Auto = 8


class Partition(Enum):
    """Whether a loop's interior gets its own copy of the body, free of edge conditions."""

    Auto = 0
    Never = 1
    Always = 2


def directive(method: Method) -> Method:
    """Makes a scheduling method all or nothing, and logs it in place of those that it calls."""

    @functools.wraps(method)
    def logged(self: LoopDirectives, *arguments: Any, **keywords: Any) -> Any:
        func = self._func
        before = func.plan
        arguments = tuple(map(_kept, arguments))
        keywords = {name: _kept(value) for name, value in keywords.items()}
        call = self._index or None, method.__name__, arguments, keywords
        try:
            result = method(self, *arguments, **keywords)
        except ScheduleError:
            entry = Directive(next(_serials), *call, None, self._conditions, location=caller())
            func.plan = replace(before, refused=(*before.refused, entry))
            raise
        except BaseException:
            func.plan = before
            raise
        made = None if result is None or result._func is func else result._func
        entry = Directive(next(_serials), *call, made, self._conditions, location=caller())
        func.revise(log=(*before.log, entry))
        return result

    return cast(Method, logged)


@contextmanager
def trusting_orders() -> Iterator[None]:
    """Directives may reorder an update that is not known to commute, as some of Halide's do.

    This is for a schedule that is to be checked, which will show whether the order matters.
    """
    token = _trusts_orders.set(True)
    try:
        yield
    finally:
        _trusts_orders.reset(token)


def _commutes(array: ir.Array, definition: graph.Definition) -> bool:
    from pyhalide.analysis.associativity import commutes

    return commutes(array, definition)


def _is_order_trusted(func: FuncState) -> bool:
    """Once trusted it stays so, since a check applies the directives again."""
    if _trusts_orders.get() and not func.is_order_trusted:
        func.is_order_trusted = True
        func.caveat += " " * bool(func.caveat) + (
            f"The schedule reorders an update of {func.name} that is not known to commute, which "
            "pyhalide would refuse to run."
        )
    return func.is_order_trusted


def listed(arguments: Sequence[Any]) -> Sequence[Any]:
    """The items of `f(a, b)` or of `f([a, b])`."""
    return items_of(arguments[0]) if len(arguments) == 1 else arguments


def _kept(argument: Any) -> Any:
    """What the log keeps of an argument: a list may change later, and an iterator is used up."""
    return argument if isinstance(argument, tuple) else unpacked(argument)


def _new_name(var: VarOrRVar) -> directives.Name:
    return directives.Name(loop_name(var), not isinstance(var, Var))


def _bind(names: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any] | None:
    """The arguments in the order of `names`, if they fit. The last is a tail, and is optional."""
    wanted = names.split()
    given = {**dict(zip(wanted, arguments, strict=False)), **keywords}
    if len(given) != len(arguments) + len(keywords):
        return None
    given.setdefault(wanted[-1], TailStrategy.Auto)
    return [given[name] for name in wanted] if given.keys() == set(wanted) else None


def _tiling(arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Sequence[Any]]:
    """The loops, outers, inners, factors and tails that any form of `tile` asks for."""
    if "previous" in keywords or (arguments and isinstance(arguments[0], (list, tuple))):
        for last in ("tail", "tails"):
            bound = _bind(f"previous inners factors {last}", arguments, keywords)
            if bound and not _are_factors(bound[-1]):
                bound.insert(0, bound[0])
            else:
                bound = _bind(f"previous outers inners factors {last}", arguments, keywords)
            if bound:
                *lists, tails = bound
                return [*lists, tails if isinstance(tails, Sequence) else [tails] * len(lists[0])]
    elif bound := _bind("x y xo yo xi yi xfactor yfactor tail", arguments, keywords):
        return [bound[0:2], bound[2:4], bound[4:6], bound[6:8], bound[8:] * 2]
    elif bound := _bind("x y xi yi xfactor yfactor tail", arguments, keywords):
        return [bound[0:2], bound[0:2], bound[2:4], bound[4:6], bound[6:] * 2]
    raise TypeError(
        "tile() takes (x, y, [xo, yo,] xi, yi, xfactor, yfactor[, tail]), or the lists "
        "(previous, [outers,] inners, factors[, tail])."
    )


def _are_factors(value: object) -> bool:
    return isinstance(value, Sequence) and not any(isinstance(v, TailStrategy) for v in value)


class LoopDirectives:
    """A stage of a Func. Each directive returns the object that it was called on."""

    _func: FuncState
    _index: int
    _conditions: tuple[Expr, ...] = ()  # those that led `specialize` to it

    @property
    def _key(self) -> StageKey:
        return self._index, tuple(condition._node for condition in self._conditions)

    @property
    def _stage(self) -> graph.Stage:
        if self._func.cells is None:
            problem = f'Can\'t schedule the loops of Func "{self._func.name}", which is undefined.'
            raise ScheduleError(explain(problem, "Define it first."))
        return self._func.stage_at(self._key)

    def _context(self) -> directives.Context:
        func, index, definition = self._func, self._index, self._stage.definition
        return directives.Context(
            func.stage_name(index),
            is_update=index > 0,
            commutes=lambda: _commutes(func.array, definition) or _is_order_trusted(func),
            trusts_atomic=self._key in func.plan.trusted_atomics,
            location=caller(),
        )

    def _apply(self: Self, change: Callable[..., graph.StageSchedule], *arguments: Any) -> Self:
        schedule = change(self._context(), self._stage.schedule, *arguments)
        self._func.revise_stage(self._key, schedule=schedule)
        return self

    def _invariant(self, value: ExprLike, role: str) -> ir.Expr:
        node = invariant_int32(value, f"In schedule for {self._func.name}, {role}")
        self._func.revise(sources=self._func.plan.sources | sources_of(value))
        return node

    @directive
    def split(
        self: Self,
        old: VarOrRVar,
        outer: VarOrRVar,
        inner: VarOrRVar,
        factor: ExprLike,
        tail: TailStrategy = TailStrategy.Auto,
    ) -> Self:
        """Replaces a loop by two: `inner`, of `factor` iterations, within `outer`."""
        if not isinstance(tail, TailStrategy):
            raise TypeError(f"Expected a TailStrategy, not {type(tail).__name__}.")
        strategy = None if tail is TailStrategy.Auto else graph.Tail(tail.value)
        names = loop_name(old), _new_name(outer), _new_name(inner)
        size = self._invariant(factor, "a split factor")
        return self._apply(directives.split, *names, size, strategy)

    @directive
    def fuse(self: Self, inner: VarOrRVar, outer: VarOrRVar, fused: VarOrRVar) -> Self:
        """Replaces two loops by one, in the place of `inner`."""
        return self._apply(directives.fuse, loop_name(inner), loop_name(outer), _new_name(fused))

    @directive
    def rename(self: Self, old_name: VarOrRVar, new_name: VarOrRVar) -> Self:
        """Gives a loop another name."""
        return self._apply(directives.rename, loop_name(old_name), _new_name(new_name))

    @directive
    def reorder(self: Self, *loops: Any, vars: Sequence[VarOrRVar] = ()) -> Self:
        """Nests these loops in the order given, innermost first."""
        return self._apply(directives.reorder, [loop_name(v) for v in (*listed(loops), *vars)])

    # fmt: off
    @overload
    def tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, xo: VarOrRVar, yo: VarOrRVar, xi: VarOrRVar,
        yi: VarOrRVar, xfactor: ExprLike, yfactor: ExprLike, tail: TailStrategy = ...,
    ) -> Self: ...
    @overload
    def tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, xi: VarOrRVar, yi: VarOrRVar, xfactor: ExprLike,
        yfactor: ExprLike, tail: TailStrategy = ...,
    ) -> Self: ...
    @overload
    def tile(
        self: Self, previous: Sequence[VarOrRVar], outers: Sequence[VarOrRVar],
        inners: Sequence[VarOrRVar], factors: Sequence[ExprLike], tail: TailStrategy = ...,
    ) -> Self: ...
    @overload
    def tile(
        self: Self, previous: Sequence[VarOrRVar], inners: Sequence[VarOrRVar],
        factors: Sequence[ExprLike], tail: TailStrategy = ...,
    ) -> Self: ...
    # fmt: on
    @directive
    def tile(self: Self, *arguments: Any, **keywords: Any) -> Self:
        """Splits several loops, and moves all the inner halves inside all the outer ones.

        tile(x, y, xo, yo, xi, yi, xfactor, yfactor, tail) names both halves, and without xo and yo
        the outer ones keep their names. tile(previous, outers, inners, factors, tail) takes lists.
        """
        lists = _tiling(arguments, keywords)
        if len(set(map(len, lists))) > 1:
            self._context().refuse(
                "the lists passed to tile must all have the same length.", "Give one item a loop."
            )
        for row in zip(*lists, strict=True):
            self.split(*row)
        return self.reorder([*lists[2], *lists[1]])

    def _mark(self: Self, var: VarOrRVar, kind: ir.LoopKind) -> Self:
        return self._apply(directives.set_kind, loop_name(var), kind)

    def _split_off(self, var: VarOrRVar, factor: ExprLike, tail: TailStrategy) -> VarOrRVar:
        """Splits `var`, which goes on naming the outer half, and returns the inner."""
        taken = {loop.axis.name for loop in self._stage.schedule.loops}
        names = (default_name("v" if isinstance(var, Var) else "r") for _ in itertools.count())
        name = next(name for name in names if name not in taken)
        inner = Var(name) if isinstance(var, Var) else RVar(name)
        self.split(var, var, inner, factor, tail)
        return inner

    @directive
    def serial(self: Self, var: VarOrRVar) -> Self:
        """Runs a loop in order. This is the default."""
        return self._mark(var, ir.LoopKind.SERIAL)

    @directive
    def parallel(
        self: Self,
        var: VarOrRVar,
        task_size: ExprLike | None = None,
        tail: TailStrategy = TailStrategy.Auto,
    ) -> Self:
        """Runs a loop on threads, `task_size` iterations to a task if that is given."""
        if task_size is not None:
            self._split_off(var, task_size, tail)
        return self._mark(var, ir.LoopKind.PARALLEL)

    @directive
    def vectorize(
        self: Self,
        var: VarOrRVar,
        factor: ExprLike | None = None,
        tail: TailStrategy = TailStrategy.Auto,
    ) -> Self:
        """Runs a loop of constant extent as vector lanes, or splits off `factor` lanes of it."""
        lanes = var if factor is None else self._split_off(var, factor, tail)
        return self._mark(lanes, ir.LoopKind.VECTORIZED)

    @directive
    def unroll(
        self: Self,
        var: VarOrRVar,
        factor: ExprLike | None = None,
        tail: TailStrategy = TailStrategy.Auto,
    ) -> Self:
        """Unrolls a loop of constant extent, or splits off `factor` iterations of it to unroll."""
        copies = var if factor is None else self._split_off(var, factor, tail)
        return self._mark(copies, ir.LoopKind.UNROLLED)

    def _partition(self: Self, names: Sequence[str] | None, policy: ir.Partition) -> Self:
        every = [loop.axis.name for loop in self._stage.schedule.loops]
        for name in every if names is None else names:
            self._apply(directives.set_partition, name, policy)
        return self

    @directive
    def partition(self: Self, var: VarOrRVar, partition_policy: Partition) -> Self:
        """Says whether a loop's interior gets a body of its own, free of edge conditions."""
        if not isinstance(partition_policy, Partition):
            raise TypeError(f"Expected a Partition, not {type(partition_policy).__name__}.")
        return self._partition([loop_name(var)], ir.Partition(partition_policy.value))

    @directive
    def never_partition(self: Self, vars: Sequence[VarOrRVar]) -> Self:
        """Gives each of these loops `Partition.Never`."""
        return self._partition([loop_name(var) for var in items_of(vars)], ir.Partition.NEVER)

    @directive
    def always_partition(self: Self, vars: Sequence[VarOrRVar]) -> Self:
        """Gives each of these loops `Partition.Always`."""
        return self._partition([loop_name(var) for var in items_of(vars)], ir.Partition.ALWAYS)

    @directive
    def never_partition_all(self: Self) -> Self:
        """Gives all of its loops `Partition.Never`."""
        return self._partition(None, ir.Partition.NEVER)

    @directive
    def always_partition_all(self: Self) -> Self:
        """Gives all of its loops `Partition.Always`."""
        return self._partition(None, ir.Partition.ALWAYS)

    @directive
    def atomic(self: Self, override_associativity_test: bool = False) -> Self:
        """Makes each point's update indivisible, so that a reduction's RVars may run at once."""
        if override_associativity_test:
            self._func.revise(trusted_atomics=self._func.plan.trusted_atomics | {self._key})
        return self._apply(lambda _, schedule: replace(schedule, atomic=True))

    @directive
    def allow_race_conditions(self: Self) -> Self:
        """Lets any RVar be parallel or vectorized. If iterations do meet, the result is garbage."""
        return self._apply(lambda _, schedule: replace(schedule, allow_races=True))
