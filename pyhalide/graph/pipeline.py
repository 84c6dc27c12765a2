"""Definitions as data: what a pipeline computes, with its schedule alongside."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from pyhalide.graph.arguments import Region, View
from pyhalide.graph.schedule import Entry, FuncSchedule, StageSchedule
from pyhalide.ir import (
    TRUE,
    Array,
    Call,
    Expr,
    Has,
    Intrinsic,
    Message,
    Op,
    Shape,
    Var,
    postorder,
    rewrite,
)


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

    @cached_property
    def stores(self) -> tuple[Definition, ...]:
        """One plain definition for each value of its scatters and gathers, or else itself.

        All of them are evaluated before any is stored, and then they are stored in order.
        """
        nodes = postorder(*self.args, *self.values, enter=lambda node: node.has & Has.COMPOSITE)
        count = max((len(node.args) for node in nodes if _is_scatter(node)), default=0)

        def picked(exprs: Sequence[Expr], k: int) -> tuple[Expr, ...]:
            def pick(node: Any) -> Any:
                return node.args[k] if _is_scatter(node) else node

            return tuple(rewrite(expr, pick, only_where=Has.COMPOSITE) for expr in exprs)

        return tuple(
            replace(self, args=picked(self.args, k), values=picked(self.values, k))
            for k in range(count)
        ) or (self,)


def _is_scatter(node: Expr) -> bool:
    return isinstance(node, Intrinsic) and node.op is Op.SCATTER_GATHER


@dataclass(frozen=True)
class Specialization(Entry):
    """Where `condition` holds, `stage` runs in place of the one that has this entry.

    The condition depends only on Params and Shapes. With no stage, the run stops with `failure`.
    """

    condition: Expr
    stage: Stage | None
    failure: str = ""


@dataclass(frozen=True)
class Stage:
    """A pure definition or an update.

    `written` is what the user wrote, and what the `algorithm` engine runs. `definition` is what
    `schedule` applies to; it differs only after `rfactor`. The first of `specializations` whose
    condition holds takes over.
    """

    written: Definition
    definition: Definition
    schedule: StageSchedule
    specializations: tuple[Specialization, ...] = ()

    @property
    def variants(self) -> Iterator[Stage]:
        """Each stage that could run in its place, and then itself."""
        for entry in self.specializations:
            yield from entry.stage.variants if entry.stage else ()
        yield self


class ExternFunction(Protocol):
    """What computes an extern stage. It is hashable, and each list here has an item an argument."""

    def needs(self, scalars: Sequence[Any], region: Region) -> Sequence[Region | None]:
        """What it reads of each array, to compute `region`. `scalars` has None for the arrays."""

    def compute(self, arguments: Sequence[Any], outputs: Sequence[View]) -> None:
        """Fills a View of each component. An array comes as a tuple of Views, one a component."""


@dataclass(frozen=True)
class Extern(Entry):
    """A function that is given Funcs, inputs, and scalars that depend on Params and Shapes."""

    function: ExternFunction
    arguments: tuple[Array | Expr, ...]


@dataclass(frozen=True)
class Tracing:
    """Which events a Func reports."""

    loads: bool = False
    stores: bool = False
    realizations: bool = False
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Func:
    """A pure definition over the int32 Vars `args`, and then its updates.

    An `extern` one has a single stage, whose values are undef. It is there for its schedule.
    """

    array: Array
    args: tuple[Var, ...]
    stages: tuple[Stage, ...]
    schedule: FuncSchedule
    extern: Extern | None = None
    tracing: Tracing = Tracing()
    debug_file: str | None = None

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
class Requirement(Entry):
    """Unless `condition` holds of the Params and Shapes, a run stops with `message` of `values`."""

    condition: Expr
    message: Message
    values: tuple[Expr, ...] = ()


# The values that some Shapes and integer Params have in every call that gets this code.
Assumptions = tuple[tuple[Shape | Var, int], ...]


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
    requirements: tuple[Requirement, ...] = ()
    traced_inputs: tuple[Array, ...] = ()
    is_traced: bool = False  # it reports its start and end, even if nothing else is traced
    trace_handler: Callable[[Any], object] | None = None
    is_profiled: bool = False
    assumed: Assumptions = ()
    device: str = ""  # the DeviceAPI that runs its GPU loops, or else the CPU does

    @cached_property
    def func_of(self) -> dict[Array, Func]:
        return {func.array: func for func in self.funcs}
