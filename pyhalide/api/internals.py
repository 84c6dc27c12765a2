"""What tests and tools may take from behind the public classes. None of it is public."""

from __future__ import annotations

from typing import Any

from pyhalide import graph, ir
from pyhalide.api.buffer import Buffer, buffer_of
from pyhalide.api.func import Func, func_of
from pyhalide.api.parameters import ImageParam, ImageSource
from pyhalide.api.realizing import Realizable
from pyhalide.api.running import destinations_in
from pyhalide.api.state import Directive, FuncPlan
from pyhalide.api.storage import Storage, allocate
from pyhalide.api.target import Target


def frozen(subject: Realizable) -> graph.Pipeline:
    """The snapshot of a Func or Pipeline, for dense buffers and strict floats."""
    return subject._runner.frozen().snapshot.pipeline


def bound(
    subject: Realizable, outputs: Any, target: Target | None = None
) -> tuple[graph.Pipeline, graph.Arguments]:
    """What `subject.realize(outputs)` would hand to an engine. Sizes get buffers of zeros."""
    current, storages = subject._runner.frozen(), destinations_in(outputs)
    if storages is None:
        storages = [
            Storage(array.name, t, graph.View(allocate(t, extents, range(len(extents))), mins))
            for array, (mins, extents) in current.request(outputs).items()
            for t in array.types
        ]
    variant, arguments = current.bind(storages, target)
    return current.pipeline(variant), arguments


def handles(subject: Realizable) -> dict[ir.Array, Func | ImageParam | Buffer]:
    """The public object for each Func and input of the snapshot."""
    snapshot = subject._runner.frozen().snapshot
    found: dict[ir.Array, Func | ImageParam | Buffer] = {
        s.array: func_of(s) for s in snapshot.funcs
    }
    for source in snapshot.inputs:
        if isinstance(source, ImageSource):
            image = found[source.array] = ImageParam()
            image._held = source
        else:
            found[source.array] = buffer_of(source)
    return found


def directives_of(func: Func | ImageParam) -> tuple[Directive, ...]:
    """The scheduling calls that have succeeded on a Func and its updates, in order."""
    state = func._image.func if isinstance(func, ImageParam) else func._func
    return state.plan.log if state else ()


def plan_of(func: Func | ImageParam) -> FuncPlan:
    """The Func's whole schedule, as a value for `restore_plan`."""
    return Func(func)._func.plan


def restore_plan(func: Func | ImageParam, plan: FuncPlan) -> None:
    Func(func)._func.restore(plan)


def reset_schedule(func: Func | ImageParam) -> None:
    """Undoes all of its directives, `in_` and `rfactor` too, and empties its log."""
    state = Func(func)._func
    state.restore(state.default_plan)
