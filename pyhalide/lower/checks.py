"""The assertions that a program makes of its arguments before it computes anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import product

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import FARTHEST
from pyhalide.analysis.intervals import Box, Interval, box_is_empty
from pyhalide.analysis.simplify import make
from pyhalide.errors import ScheduleError
from pyhalide.ir import Array, AssertStmt, Expr, Message, Stmt
from pyhalide.lower.cases import cases_of, hull_of_cases
from pyhalide.lower.interface import Interface, box_of
from pyhalide.lower.messages import OutsideBuffer
from pyhalide.lower.plan import Nest, Plan, Production
from pyhalide.lower.touches import Touches
from pyhalide.lower.uses import weakened


def argument_checks(plan: Plan) -> Iterator[Stmt]:
    """Params are in range, buffers meet their constraints, and the schedule's factors are valid."""
    pipeline, interface = plan.pipeline, plan.interface
    for param in pipeline.params:
        yield from _range_checks(interface, param)
    for constraint in (*pipeline.constraints, *_unit_strides(pipeline)):
        yield from _constraint_checks(interface, constraint)
    for requirement in pipeline.requirements:
        condition, *values = map(interface.value, (requirement.condition, *requirement.values))
        yield AssertStmt(condition, requirement.message, tuple(values))
    yield from dict.fromkeys(
        _is_positive(entry, f"The {what} of {production.func.name}", interface.index(factor), when)
        for production in plan.productions
        for entry, what, factor, when in _factors(production)
    )


def specialization_checks(plan: Plan, func: graph.Func) -> Iterator[Stmt]:
    """No stage of a Func has fallen through to a `specialize_fail`."""
    for stage in func.stages:
        for condition, case in cases_of(stage, plan.interface.value):
            if isinstance(case, graph.Specialization):
                message = Message(
                    "{0}: A schedule specialized with specialize_fail() was chosen: {1}",
                    (case.location, case.failure),
                )
                yield AssertStmt(index.negate(condition), message)


def _range_checks(interface: Interface, param: graph.Param) -> Iterator[Stmt]:
    var = param.var
    template = (
        "{0}: Parameter {1} is {3} but must be {2} {4}.\nSet another value, or widen the range."
    )
    for limit, words in ((param.min, "at least"), (param.max, "at most")):
        if limit is not None:
            value = interface.unchecked(limit)
            holds = ir.LE(var, value) if words == "at most" else ir.LE(value, var)
            message = Message(template, (param.location, var.name, words))
            yield AssertStmt(make(holds), message, (var, value))


def _unit_strides(pipeline: graph.Pipeline) -> Iterator[graph.Constraint]:
    constrained = {constraint.shape for constraint in pipeline.constraints}
    for array in (*pipeline.inputs, *pipeline.outputs):
        stride = ir.Shape(array, "stride", 0)
        if array.dimensions and array not in pipeline.strided and stride not in constrained:
            yield graph.Constraint(stride, ir.const(ir.INT32, 1), location=array.location)


def _constraint_checks(interface: Interface, constraint: graph.Constraint) -> Iterator[Stmt]:
    shape, wanted = constraint.shape, interface.unchecked(ir.Cast(ir.INDEX, constraint.value))
    message = Message(
        "{0}: Constraint violated: {1}.{2}.{3} ({4}) == {5}.\n"
        "Pass a buffer whose {2} in dimension {3} is {5}, or change the constraint.",
        (constraint.location, shape.array, shape.field, shape.dimension),
    )
    actual = [interface.var_of(shape)]
    if shape.field == "stride":
        actual = [buffer.strides[shape.dimension] for buffer in interface.buffers[shape.array]]
    return (AssertStmt(index.equal(var, wanted), message, (var, wanted)) for var in actual)


def _factors(production: Production) -> Iterator[tuple[graph.Entry, str, Expr, Expr]]:
    """Each number that must be positive, and under what condition."""
    schedule, reached = production.func.schedule, production.reached
    for nest in production.stages:
        for step in nest.body.stage.schedule.steps:
            if isinstance(step, graph.Split):
                yield step, "split factor", step.factor, nest.reached
    for bound in schedule.bounds:
        if bound.modulus is not None:
            yield bound, "alignment", bound.modulus, reached
    for entry in schedule.storage:
        if entry.alignment is not None:
            yield entry, "storage alignment", entry.alignment, reached
        if entry.fold is not None:
            yield entry, "fold factor", entry.fold, reached
    if schedule.ring:
        yield schedule.ring, "size of the ring buffer", schedule.ring.buffers, reached


def _is_positive(entry: graph.Entry, subject: str, factor: Expr, when: Expr) -> Stmt:
    holds = index.less(0, factor)
    if holds is ir.FALSE:
        raise ScheduleError(entry.explain(f"{subject} is {factor}.", "Make it strictly positive."))
    message = Message("{0}: {1} is {2}.\nMake it strictly positive.", (entry.location, subject))
    return AssertStmt(index.any_of((holds, index.negate(when))), message, (factor,))


def coordinate_checks(plan: Plan, touches: Touches) -> Iterator[Stmt]:
    """No coordinate is so large that arithmetic on it could overflow an index.

    Consumers come first, so each of these is itself computed from coordinates that passed.
    """
    within_reach = Interval.between(-FARTHEST, FARTHEST)
    for production in plan.productions:
        for dimension, side in enumerate(production.computed):
            if within_reach.contains(side) is not ir.TRUE:
                (side,) = touches.over((side,), production, plan.root)
                message = Message(
                    "Func {0} is needed from {2} to {3} in dimension {1}, far outside int32.",
                    (production.func.array, dimension),
                )
                yield AssertStmt(within_reach.contains(side), message, side)


def buffer_touches(plan: Plan, touches: Touches) -> dict[Array, list[tuple[Nest, Box]]]:
    """For each input and output, the stages that touch it and where."""
    found: dict[Array, list[tuple[Nest, Box]]] = {array: [] for array in plan.interface.buffers}
    for production in plan.productions:
        if production.array in found:
            found[production.array] += touches.of(production, plan.root)
        for nest in production.stages:
            for array in nest.body.calls:
                if array not in nest.sources:
                    found[array].append((nest, touches.reads(nest, array, plan.root)))
    return found


def bounds_answers(plan: Plan, touched: dict[Array, list[tuple[Nest, Box]]]) -> dict[Array, Box]:
    """What a buffer must hold, whichever strides it then turns out to have."""
    buffers = (buffer for group in plan.interface.buffers.values() for buffer in group)
    strides = {stride for buffer in buffers for stride in buffer.strides}
    return {
        array: hull_of_cases(
            (weakened(nest.wanted, lambda test: strides.isdisjoint(test.vars)), box)
            for nest, box in boxes
        )
        for array, boxes in touched.items()
        if boxes
    }


def buffer_checks(plan: Plan, touched: dict[Array, list[tuple[Nest, Box]]]) -> Iterable[Stmt]:
    """Each buffer holds all that is touched of it."""
    checks: dict[Expr, Stmt] = {}
    for array in (*plan.pipeline.outputs, *plan.pipeline.inputs):
        for buffer, (nest, box) in product(plan.interface.buffers[array], touched[array]):
            reader, location = nest.body.reader_of(array)
            is_empty = box_is_empty((*box, *nest.body.domain.values()))
            is_idle = index.any_of((is_empty, index.negate(nest.wanted)))
            for dimension, (side, held) in enumerate(zip(box, box_of(buffer), strict=True)):
                message = OutsideBuffer(
                    array=array,
                    dimension=dimension,
                    is_output=buffer.is_output,
                    reader=reader.array,
                    location=location,
                    stage=nest.body.func.array,
                )
                holds = index.any_of((held.contains(side), is_idle))
                checks.setdefault(holds, AssertStmt(holds, message, (*side, *held)))
    return checks.values()
