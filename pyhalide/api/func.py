"""Func and Stage."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from pyhalide import ir
from pyhalide.analysis.rfactor import rfactor
from pyhalide.api.buffer import Buffer
from pyhalide.api.context import caller, checked_name, default_name, explain, refuse, unique_name
from pyhalide.api.definitions import define
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.layout import LayoutDirectives, pure_var
from pyhalide.api.levels import LoopLevel, state_of
from pyhalide.api.parameters import ImageParam, OutputImageParam
from pyhalide.api.references import FuncRef
from pyhalide.api.running import Realizable, Runner
from pyhalide.api.scheduling import LoopDirectives, directive, listed
from pyhalide.api.state import FuncState, Placement, Wrapping
from pyhalide.api.types import Type, public_type, value_type
from pyhalide.api.variables import PLACEHOLDER, RVar, Var, VarOrRVar, loop_name
from pyhalide.errors import ScheduleError


class Stage(LoopDirectives):
    """One update of a Func, as `Func.update` returns it."""

    def __init__(self, func: FuncState, index: int) -> None:
        self._func, self._index = func, index

    def name(self) -> str:
        return self._func.stage_name(self._index)

    def dump_argument_list(self) -> str:
        """Its loops, innermost first."""
        return f"Vars: {' '.join(str(loop.axis) for loop in self._stage.schedule.loops)}\n"

    @directive
    def unscheduled(self) -> None:
        """Says that the default schedule is meant, which silences the warning about it."""
        if any(entry.stage == self._index for entry in self._func.plan.log):
            self._context().refuse(
                "unscheduled() was called on a stage that has a schedule.", "Leave out the call."
            )

    @directive
    def rfactor(self, r: Any = None, v: Var | None = None, *, preserved: Any = None) -> Func:
        """Moves the work of an associative update into a new Func, which it returns.

        rfactor(r, v) or rfactor([(r, v), ...]) makes each RVar `r` a pure Var `v` of the new Func,
        where it can be parallel or vectorized. This stage is left to merge the partial results.
        """
        pairs = [(r, v)] if v is not None else r if preserved is None else preserved
        if not isinstance(pairs, Sequence):
            raise TypeError("rfactor() takes an RVar and a Var, or a list of such pairs.")
        kept = [(loop_name(rvar), pure_var(var)) for rvar, var in pairs]
        func = self._func
        earlier = sum(entry.name == "rfactor" for entry in func.plan.log)
        name = f"{func.name}_intm" + (f"${earlier}" if earlier else "")
        factored = rfactor(self._context(), func.array, func.args, self._stage, kept, name)
        partial = FuncState(name)
        partial.declare(factored.array, factored.args)
        for stage in (factored.start, factored.partial):
            partial.add_stage(stage.definition, stage.schedule)
        partial.sources, partial.is_used = func.all_sources, True
        if self._index in func.plan.trusted_atomics:
            partial.revise(trusted_atomics=frozenset({1}))
        func.revise(sources=func.plan.sources | {partial})
        merge = factored.merge
        func.revise_stage(self._index, definition=merge.definition, schedule=merge.schedule)
        return func_of(partial)


class Func(LayoutDirectives, Realizable):
    """A stage of a pipeline: a function over integer coordinates, defined by `f[x, y] = value`.

    Later assignments are updates. Directives on the Func apply to the loops of its first
    definition, and `update()` reaches the others.

    `Func(name)` is undefined, and `Func(types, dimensions, name)` also fixes what it may hold.
    An Expr, a Buffer or an ImageParam gives a Func with those values.
    """

    __iter__ = None  # indexing is by coordinate, and would never end
    _index = 0

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if len(arguments) + len(keywords) > 1:
            self._func = _declared(*arguments, **keywords)
            return
        (given,) = (*arguments, *keywords.values()) or (None,)
        if isinstance(given, ImageParam):
            self._func = given._image.as_func()
        elif isinstance(given, Func):
            self._func = given._func
        elif isinstance(given, str):
            self._func = FuncState(unique_name(given))
        else:
            self._func = FuncState(default_name("f"))
            if given is not None:
                self[PLACEHOLDER] = given[PLACEHOLDER] if isinstance(given, Buffer) else given

    def __getitem__(self, key: Any) -> FuncRef:
        return FuncRef(self._func, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        define(self._func, key, value)

    def __repr__(self) -> str:
        return f"<halide.Func '{self.name()}'>"

    def __deepcopy__(self, memo: object) -> Func:
        raise TypeError("A Func can't be deep-copied. Call the code that defines it again.")

    @property
    def _runner(self) -> Runner:
        func = self._func
        if func.runner is None:
            func.runner = Runner((func,))
        return func.runner

    # What it holds.

    def name(self) -> str:
        return self._func.name

    def defined(self) -> bool:
        return self._func.cells is not None

    def dimensions(self) -> int:
        required = self._func.required_dimensions
        return self._func.array.dimensions if required is None else required

    def types(self) -> list[Type]:
        return [public_type(t) for t in self._func.required_types or self._func.array.types]

    def type(self) -> Type:
        result: Type = self._only(self.types(), "type")
        return result

    def outputs(self) -> int:
        """The number of elements in its Tuple."""
        return len(self.types())

    def _only(self, items: Sequence[Any], method: str) -> Any:
        if len(items) > 1:
            refuse(
                f'Can\'t call Func::{method}() on Func "{self.name()}" because it returns a Tuple.',
                f"Call {method}s().",
            )
        return items[0]

    def _exprs(self, nodes: Sequence[ir.Expr]) -> list[Expr]:
        return [wrap(node, sources=self._func.all_sources) for node in nodes]

    def args(self) -> list[Var]:
        return [Var(arg.name) for arg in self._func.args]

    def values(self) -> tuple[Expr, ...]:
        return tuple(self._exprs(self._stage.written.values))

    def value(self) -> Expr:
        result: Expr = self._only(self.values(), "value")
        return result

    def has_update_definition(self) -> bool:
        return self.num_update_definitions() > 0

    def num_update_definitions(self) -> int:
        return len(self._func.plan.stages[1:])

    def update(self, idx: int = 0) -> Stage:
        """The handle for scheduling one of its updates."""
        if not 0 <= operator.index(idx) < self.num_update_definitions():
            problem = (
                "Call to update with index larger than last defined update stage for Func "
                f'"{self.name()}".'
            )
            remedy = f"It has {self.num_update_definitions()} updates, counted from 0."
            raise ScheduleError(explain(problem, remedy))
        return Stage(self._func, int(idx) + 1)

    def update_args(self, idx: int = 0) -> list[Expr]:
        return self._exprs(self.update(idx)._stage.definition.args)

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        return tuple(self._exprs(self.update(idx)._stage.definition.values))

    def update_value(self, idx: int = 0) -> Expr:
        result: Expr = self._only(self.update_values(idx), "update_value")
        return result

    def rvars(self, idx: int = 0) -> list[RVar]:
        """The RVars of an update, for naming its loops."""
        return [RVar(rvar.var.name) for rvar in self.update(idx)._stage.definition.domain]

    def output_buffers(self) -> list[OutputImageParam]:
        """The shapes of the buffers that it is realized into. A Tuple's share their constraints."""
        return [OutputImageParam(self._func, k) for k in range(len(self._func.array.types))]

    def output_buffer(self) -> OutputImageParam:
        result: OutputImageParam = self._only(self.output_buffers(), "output_buffer")
        return result

    # Where it is computed and stored.

    def _place(self, field: str, f: Any, var: Any, rvar: Any, loop_level: Any) -> Func:
        level = f if loop_level is None else loop_level
        if not isinstance(level, LoopLevel):
            level = LoopLevel(func_of(state_of(f)), rvar if var is None else var)
        self._func.revise(**{field: Placement(level._source, location=caller())})
        return self

    @directive
    def compute_at(
        self,
        f: Func | LoopLevel | None = None,
        var: VarOrRVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Func:
        """Computes what each iteration of a consumer's loop needs, at the top of that iteration."""
        return self._place("compute", f, var, rvar, loop_level)

    @directive
    def store_at(
        self,
        f: Func | LoopLevel | None = None,
        var: VarOrRVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Func:
        """Allocates at a loop outside the compute level, so that values can be reused within it."""
        return self._place("store", f, var, rvar, loop_level)

    @directive
    def compute_root(self) -> Func:
        """Computes all that is needed of it once, before its consumers."""
        return self.compute_at(LoopLevel.root())

    @directive
    def store_root(self) -> Func:
        return self.store_at(LoopLevel.root())

    @directive
    def compute_inline(self) -> Func:
        """Computes it at each use. This is the default."""
        return self.compute_at(LoopLevel.inlined())

    @directive
    def in_(self, f: Any = None, *, fs: Sequence[Func] | None = None) -> Func:
        """A new Func that copies this one, and that `f` reads in its place.

        `f` is a consumer or a list of them. With none, the wrapper serves all that have no other.
        Asking again for the same consumers gives the same wrapper.
        """
        func, given = self._func, f if fs is None else fs
        consumers = [None] if given is None else [*dict.fromkeys(map(state_of, listed([given])))]
        context = self._context()
        if not consumers or func in consumers:
            context.refuse(
                "in_() needs consumers other than the Func itself.", "Name the Funcs that read it."
            )
        wrappings = func.plan.wrappings
        existing = [wrapping.wrapper for wrapping in wrappings if wrapping.consumer in consumers]
        if existing:
            if {w.consumer for w in wrappings if w.wrapper is existing[0]} != set(consumers):
                context.refuse(
                    f"can't redefine the wrapper {existing[0].name}, which some of these Funcs "
                    "have and others do not.",
                    "Name exactly the same Funcs as before, or none of them.",
                )
            return func_of(existing[0])
        suffix = "global_wrapper" if consumers[0] is None else f"in_{consumers[0].name}"
        suffix = "wrapper" if len(consumers) > 1 else suffix
        count = len({wrapping.wrapper for wrapping in wrappings})
        wrapper = func_of(FuncState(f"{func.name}_{suffix}${count}"))
        wrapper[self.args()] = self[self.args()]
        wrapper._func.is_used = True
        added = (Wrapping(c, wrapper._func, location=context.location) for c in consumers)
        func.revise(wrappings=(*wrappings, *added))
        return wrapper


def _declared(
    required_type: Any = None, required_dimensions: int = 0, name: str = "", **more: Any
) -> FuncState:
    types = more.pop("required_types", required_type)
    if more:
        raise TypeError(f"Func() got an unexpected keyword argument {next(iter(more))!r}.")
    required = tuple(map(value_type, listed([types])))
    rank = operator.index(required_dimensions)
    return FuncState(unique_name(name) if name else default_name("f"), required, rank)


def func_of(state: FuncState) -> Func:
    """A handle to an existing Func."""
    result = Func.__new__(Func)
    result._func = state
    return result


def funcs(names: str) -> tuple[Func, ...]:
    """A Func for each of the names, which spaces separate."""
    return tuple(map(Func, checked_name(names).split()))


_lambda_numbers = itertools.count()


def lambda_func(*args: Any) -> Func:
    """lambda_func(x, y, value): a Func with that definition. With no Vars, implicit ones serve."""
    if not args:
        raise TypeError("lambda_func() needs a value.")
    result = Func(f"lambda_{next(_lambda_numbers)}")
    result[args[:-1] or PLACEHOLDER] = args[-1]
    return result
