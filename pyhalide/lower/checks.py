"""The assertions that a program makes of its arguments before it computes anything."""

from __future__ import annotations

from collections.abc import Iterator

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import FARTHEST
from pyhalide.analysis.intervals import Box, Interval, box_is_empty
from pyhalide.analysis.simplify import make
from pyhalide.errors import ScheduleError
from pyhalide.ir import Array, AssertStmt, Expr, Message, Stmt
from pyhalide.lower.allocation import Touches
from pyhalide.lower.interface import box_of
from pyhalide.lower.plan import Nest, Plan


def argument_checks(plan: Plan) -> Iterator[Stmt]:
    """Params are in range, buffers meet their constraints, and the schedule's factors are positive."""
    pipeline, interface = plan.pipeline, plan.interface
    for param in pipeline.params:
        for limit, word in ((param.min, "at least"), (param.max, "at most")):
            if limit is not None:
                value = interface.value(limit)
                holds = (
                    ir.LE(value, param.var)
                    if limit is param.min and word == "at least"
                    else ir.LE(param.var, value)
                )
                message = Message(
                    f"{{0}}: Parameter {{1}} is {{2}} but must be {word} {{3}}.",
                    (param.location, param.var.name),
                )
                yield AssertStmt(make(holds), message, (param.var, value))
    for constraint in pipeline.constraints:
        shape, wanted = constraint.shape, interface.index(constraint.value)
        template = (
            f"{{0}}: Constraint violated: {{1}}.{shape.field}.{shape.dimension} ({{2}}) == {{3}}."
        )
        if shape.array in interface.buffers:
            actual = interface.var_of(shape)
            yield AssertStmt(
                index.equal(actual, wanted),
                Message(template, (constraint.location, shape.array)),
                (actual, wanted),
            )
    for array, buffers in interface.buffers.items():
        if (
            array.dimensions
            and array not in pipeline.strided
            and not _has_stride_constraint(pipeline, array)
        ):
            message = Message("Constraint violated: {0}.stride.0 ({1}) == 1.", (array,))
            yield from (
                AssertStmt(index.equal(b.strides[0], 1), message, b.strides[:1]) for b in buffers
            )
    for func in dict.fromkeys(production.func.array for production in plan.productions):
        for entry, what, factor in _factors(pipeline.func_of[func]):
            yield _is_positive(entry, f"The {what} of {func}", interface.index(factor))


def _has_stride_constraint(pipeline: graph.Pipeline, array: Array) -> bool:
    return any(
        constraint.shape is ir.Shape(array, "stride", 0) for constraint in pipeline.constraints
    )


def _factors(func: graph.Func) -> Iterator[tuple[graph.Entry, str, Expr]]:
    for stage in func.stages:
        for step in stage.schedule.steps:
            if isinstance(step, graph.Split):
                yield step, "split factor", step.factor
    for bound in func.schedule.bounds:
        if bound.modulus is not None:
            yield bound, "alignment", bound.modulus
    for entry in func.schedule.storage:
        if entry.alignment is not None:
            yield entry, "storage alignment", entry.alignment
        if entry.fold is not None:
            yield entry, "fold factor", entry.fold


def _is_positive(entry: graph.Entry, subject: str, factor: Expr) -> Stmt:
    holds = index.less(0, factor)
    if holds is ir.FALSE:
        raise ScheduleError(
            entry.explain(f"{subject} is {factor}.", "It must be strictly positive.")
        )
    message = Message("{0}: {1} is {2}. It must be strictly positive.", (entry.location, subject))
    return AssertStmt(holds, message, (factor,))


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
                    "Func {0} is needed from {2} to {3} in dimension {1}, far outside the range of int32.",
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


class _OutsideBuffer(Message):
    """Its values are the first and last coordinate touched, and then those of the buffer."""

    def render(self, *values: float) -> str:
        low, high, first, last = values
        where = f"{low}, which is before the min ({first})"
        if low >= first:
            where = f"{high}, which is beyond the max ({last})"
        return super().render(where, *values)


def buffer_checks(plan: Plan, touched: dict[Array, list[tuple[Nest, Box]]]) -> Iterator[Stmt]:
    """Each buffer holds all that is touched of it."""
    seen: set[Expr] = set()
    for array in (*plan.pipeline.outputs, *plan.pipeline.inputs):
        for buffer in plan.interface.buffers[array]:
            role, verb = ("Output", "accesses") if buffer.is_output else ("Input", "reads")
            template = (
                f"{role} buffer {{0}} is accessed at {{5}} in dimension {{1}}.\n"
                f"{{2}}: Func {{3}}{{4}} {verb} {{6}} to {{7}} there, and the buffer holds {{8}} to {{9}}.\n"
                "Pass a larger buffer, or use a boundary condition or a guarded tail."
            )
            for nest, box in touched[array]:
                reader, location = nest.body.reader_of(array)
                within = (
                    "" if reader is nest.body.func else f", inlined into {nest.body.func.name},"
                )
                is_empty = box_is_empty(box)
                for dimension, (side, held) in enumerate(zip(box, box_of(buffer), strict=True)):
                    fits = held.contains(side)
                    if (
                        holds := fits if fits is ir.TRUE else index.any_of((fits, is_empty))
                    ) not in seen:
                        seen.add(holds)
                        message = _OutsideBuffer(
                            template, (array, dimension, location, reader.array, within)
                        )
                        yield AssertStmt(holds, message, (*side, *held))
