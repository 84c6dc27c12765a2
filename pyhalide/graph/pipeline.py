"""Definitions as data: what a pipeline computes, with its schedule alongside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyhalide.graph.schedule import Entry, FuncSchedule, StageSchedule
from pyhalide.ir import TRUE, Array, Call, Expr, Has, Shape, Var, postorder


@dataclass(frozen=True)
class ReductionVar:
    """An RVar. Its int32 bounds depend only on Params and Shapes."""

    var: Var
    min: Expr
    extent: Expr


@dataclass(frozen=True)
class Definition(Entry):
    """f(args) = values.

    For each value of the pure Vars, walk `domain` (first RVar fastest), and wherever `predicate`
    holds evaluate args and values, and then store. An argument is *pure* if it is the Func's own
    Var for that dimension, and then it is so in every read of the Func here too.
    """

    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    domain: tuple[ReductionVar, ...] = ()
    predicate: Expr = TRUE

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.args, *self.values, self.predicate)

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """Its distinct reads of Funcs and inputs, innermost first."""
        nodes = postorder(*self.expressions, enter=lambda node: node.has & Has.CALL)
        return tuple(node for node in nodes if isinstance(node, Call))


@dataclass(frozen=True)
class Stage:
    """A pure definition or an update.

    `written` is what the user wrote, and what the `algorithm` engine runs. `definition` is what
    `schedule` applies to; it differs only after `rfactor`.
    """

    written: Definition
    definition: Definition
    schedule: StageSchedule


@dataclass(frozen=True)
class Func:
    """A pure definition over the int32 Vars `args`, and then its updates."""

    array: Array
    args: tuple[Var, ...]
    stages: tuple[Stage, ...]
    schedule: FuncSchedule

    @property
    def name(self) -> str:
        return self.array.name


@dataclass(frozen=True)
class Param(Entry):
    """A scalar argument, and the range that it must lie in."""

    var: Var
    min: Expr | None = None
    max: Expr | None = None


@dataclass(frozen=True)
class Constraint(Entry):
    """A demand that part of the shape of an input or output equal an int32 `value`."""

    shape: Shape
    value: Expr


@dataclass(frozen=True)
class Pipeline:
    """A snapshot of all that decides what code runs. Values and contents are bound at the call.

    `funcs` holds whatever the outputs reach, through definitions as written, as scheduled, or
    wrappers. `inputs` holds ImageParams and Buffers alike. Dimension 0 of an input or output has
    stride 1, unless the array is in `strided`.
    """

    outputs: tuple[Array, ...]
    funcs: tuple[Func, ...]
    inputs: tuple[Array, ...] = ()
    params: tuple[Param, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    strided: tuple[Array, ...] = ()
    relaxed_floats: bool = False
    large_buffers: bool = False

    @cached_property
    def func_of(self) -> dict[Array, Func]:
        return {func.array: func for func in self.funcs}
