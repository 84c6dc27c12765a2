"""The Funcs that `in_` and `clone_in` put in the place of another, for some of its consumers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyhalide import ir
from pyhalide.api.context import caller
from pyhalide.api.definitions import define
from pyhalide.api.references import FuncRef
from pyhalide.api.state import FuncPlan, FuncState, Wrapping
from pyhalide.api.variables import Var
from pyhalide.graph.directives import Context
from pyhalide.graph.editing import redirect_reads


def copy_of(func: FuncState, name: str) -> FuncState:
    """A Func that reads `func` at each point."""
    wrapper, args = FuncState(name), [Var(arg.name) for arg in func.args]
    define(wrapper, args, FuncRef(func, args))
    return wrapper


def clone_of(func: FuncState, name: str) -> FuncState:
    """A Func with the definitions of `func` and its schedule so far, but none of its wrappers."""
    array = ir.Array(name, func.array.types, func.array.dimensions, caller())

    def cloned(plan: FuncPlan) -> FuncPlan:
        stages = tuple(redirect_reads(stage, {func.array: array}) for stage in plan.stages)
        return replace(plan, stages=stages, wrappings=(), log=(), refused=())

    clone = FuncState(name)
    clone.declare(array, func.args)
    clone.plan, clone.default_plan = cloned(func.plan), cloned(func.default_plan)
    clone.sources, clone.extern, clone.tracing = func.sources, func.extern, func.tracing
    func.is_used = True  # the clone would lack a later update
    return clone


def wrapper_for(
    context: Context,
    func: FuncState,
    consumers: Sequence[FuncState | None],
    make: Callable[[FuncState, str], FuncState],
) -> FuncState:
    """The wrapper that these consumers already share, or else a new one. None stands for all."""
    if not consumers or func in consumers:
        context.refuse(
            "Cannot create wrapper of itself, or for an empty list of Funcs.",
            "Name the Funcs that read it.",
        )
    wrappings = func.plan.wrappings
    existing = [wrapping.wrapper for wrapping in wrappings if wrapping.consumer in consumers]
    if existing:
        if {w.consumer for w in wrappings if w.wrapper is existing[0]} != set(consumers):
            context.refuse(
                f"can't redefine the wrapper {existing[0].name}, which some of these Funcs have "
                "and others do not.",
                "Name exactly the same Funcs as before, or none of them.",
            )
        return existing[0]
    is_clone = make is clone_of
    if consumers[0] is None:
        suffix = "global_wrapper"
    elif len(consumers) > 1:
        suffix = "clone" if is_clone else "wrapper"
    else:
        suffix = f"{'clone_' * is_clone}in_{consumers[0].name}"
    wrapper = make(func, f"{func.name}_{suffix}${len({w.wrapper for w in wrappings})}")
    wrapper.is_used = True
    added = (Wrapping(consumer, wrapper, location=context.location) for consumer in consumers)
    func.revise(wrappings=(*wrappings, *added))
    return wrapper
