"""Tracing. Adds Invokes that report events to the first program, in which Funcs are still whole.

Later passes keep every Invoke and its order, so all engines give the same trace.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.intervals import Box, Interval, box_hull
from pyhalide.analysis.simplify import make
from pyhalide.host.events import TraceEvent, TraceKind
from pyhalide.host.symbols import TYPE_CODES
from pyhalide.host.tracing import CloseLanes, OpenLanes, Report, StartTrace
from pyhalide.ir import Array, Expr, Has, LoopKind, Stmt, Var


def inject_tracing(
    program: ir.Program, pipeline: graph.Pipeline, owners: Mapping[Array, graph.Func]
) -> Stmt:
    """`owners` has the Func of each array. One that is computed in several places has several."""
    return _after_checks(program.body, _Tracer(program, pipeline, owners))


def _after_checks(stmt: Stmt, tracer: _Tracer) -> Stmt:
    """A run that is refused, or has nothing to do, reports nothing."""
    stmts = ir.statements(stmt)
    start = next((n for n, one in enumerate(stmts) if not _is_preamble(one)), len(stmts))
    match stmts[start:]:
        case [ir.IfThenElse(condition, then, ir.NOTHING)]:
            return ir.block(*stmts[:start], ir.IfThenElse(condition, _after_checks(then, tracer)))
    return ir.block(*stmts[:start], tracer.whole(ir.block(*stmts[start:])))


def _is_preamble(stmt: Stmt) -> bool:
    work = (ir.Realize, ir.ProducerConsumer)
    return not any(isinstance(inner, work) for inner in ir.substatements(stmt))


@dataclass(frozen=True)
class _Lanes:
    """The vectorized loops around a statement, and the Vars that differ among their lanes."""

    counters: tuple[Expr, ...] = ()
    count: int = 1
    varying: frozenset[Var] = frozenset()

    def within(self, loop: ir.For) -> _Lanes:
        if loop.kind is not LoopKind.VECTORIZED:
            return self.binding(loop.var, loop.min)
        counters = (*self.counters, index.subtract(loop.var, loop.min))
        return _Lanes(
            counters, self.count * (index.as_int(loop.extent) or 0), self.varying | {loop.var}
        )

    def binding(self, var: Var, value: Expr) -> _Lanes:
        is_uniform = self.varying.isdisjoint(value.vars)
        return self if is_uniform else replace(self, varying=self.varying | {var})

    def report(self, template: TraceEvent, numbers: Sequence[Expr]) -> Stmt:
        is_uniform = all(self.varying.isdisjoint(number.vars) for number in numbers)
        action = Report(template, len(self.counters), self.count, is_uniform)
        return ir.Invoke(action, (*self.counters, *numbers))

    def report_box(
        self, kind: TraceKind, box: ir.Realize | ir.ProducerConsumer | ir.Request
    ) -> Stmt:
        numbers = [number for side in zip(box.mins, box.extents, strict=True) for number in side]
        return self.report(TraceEvent(kind, box.array.name), numbers)


class _Tracer:
    def __init__(
        self, program: ir.Program, pipeline: graph.Pipeline, owners: Mapping[Array, graph.Func]
    ) -> None:
        self.program, self.pipeline, self.owners = program, pipeline, owners
        self.reported: set[Array] = set()
        self.unlocked = 0  # how many Atomics have been dropped

    def tracing(self, array: Array) -> graph.Tracing:
        if array in self.owners:
            return self.owners[array].tracing
        return graph.Tracing(loads=array in self.pipeline.traced_inputs)

    def whole(self, work: Stmt) -> Stmt:
        traced, scalar = self.scope(work, _Lanes()), _Lanes()
        if traced is work and not self.pipeline.is_traced:
            return work
        requests = {request.array: request for request in self.program.requests}
        outputs = [requests[a] for a in self.pipeline.outputs if self.tracing(a).realizations]
        name = re.sub(r"\W", "_", self.pipeline.outputs[0].name, flags=re.ASCII)
        return ir.block(
            ir.Invoke(StartTrace(self.pipeline.trace_handler), ()),
            scalar.report(TraceEvent(TraceKind.BeginPipeline, name), ()),
            *self.tags(work),
            *(scalar.report_box(TraceKind.BeginRealization, one) for one in reversed(outputs)),
            traced,
            *(scalar.report_box(TraceKind.EndRealization, one) for one in outputs),
            scalar.report(TraceEvent(TraceKind.EndPipeline, name), ()),
        )

    def tags(self, work: Stmt) -> Iterator[Stmt]:
        """The types of each traced array and all that the run touches of it; then users' tags."""
        stored = _stored_boxes(work, self.reported)
        boxes = {a: [tuple(Interval(*s) for s in box)] for a, box in self.program.touched.items()}
        for array, box in stored.items():
            boxes.setdefault(self.owners[array].array, []).append(box)
        produced = (s.array for s in ir.substatements(work) if isinstance(s, ir.ProducerConsumer))
        funcs = dict.fromkeys(self.owners[a].array for a in produced if a in self.reported)
        inputs = [array for array in self.pipeline.inputs if array in self.reported]
        for array in (*sorted(inputs, key=lambda array: array.name, reverse=True), *funcs):
            types = "".join(f" {TYPE_CODES[t.code]} {t.bits} 1" for t in array.types)
            text = f"func_type_and_dim: {len(array.types)}{types} {array.dimensions}"
            nothing = [(Interval.between(0, -1),) * array.dimensions]
            sides = [n for s in box_hull(boxes.get(array, nothing)) for n in (s.low, s.extent)]
            yield _Lanes().report(TraceEvent(TraceKind.Tag, array.name, tag=text), sides)
        for array in reversed(funcs):
            for tag in self.tracing(array).tags:
                yield _Lanes().report(TraceEvent(TraceKind.Tag, array.name, tag=tag), ())

    def scope(
        self, body: Stmt, lanes: _Lanes, unconsumed: list[ir.ProducerConsumer] | None = None
    ) -> Stmt:
        """Realizations and consumptions last to the end of the Block that they start in.

        Productions with nothing after them go to `unconsumed`, if given, for the Block around.
        """
        stmts = ir.statements(body)
        working = [n for n, stmt in enumerate(stmts) if not isinstance(stmt, ir.Invoke)]
        bound = {stmt.var for stmt in stmts if isinstance(stmt, ir.LetStmt)}
        traced: list[Stmt] = []
        endings: list[Stmt] = []
        for position, stmt in enumerate(stmts):
            produced: list[ir.ProducerConsumer] = []
            traced.append(self.statement(stmt, lanes, produced))
            if isinstance(stmt, ir.LetStmt):
                lanes = lanes.binding(stmt.var, stmt.value)
            if isinstance(stmt, ir.Realize) and self.tracing(stmt.array).realizations:
                traced.append(lanes.report_box(TraceKind.BeginRealization, stmt))
                endings.append(lanes.report_box(TraceKind.EndRealization, stmt))
            for one in produced:
                is_portable = all(bound.isdisjoint(e.vars) for e in (*one.mins, *one.extents))
                if unconsumed is not None and position == working[-1] and is_portable:
                    unconsumed.append(one)
                else:
                    traced.append(lanes.report_box(TraceKind.Consume, one))
                    endings.append(lanes.report_box(TraceKind.EndConsume, one))
        return ir.block(*traced, *reversed(endings))

    def statement(self, stmt: Stmt, lanes: _Lanes, produced: list[ir.ProducerConsumer]) -> Stmt:
        match stmt:
            case ir.For():
                return self.loop(stmt, lanes)
            case ir.Provide():
                return ir.block(*self.stores(stmt, lanes), stmt)
            case ir.LetStmt(_, value):
                return ir.block(*self.loads(value, lanes), stmt)
            case ir.IfThenElse(condition, then, otherwise):
                passed_on = produced if otherwise is ir.NOTHING else None
                sides = self.scope(then, lanes, passed_on), self.scope(otherwise, lanes)
                return ir.block(*self.loads(condition, lanes), ir.IfThenElse(condition, *sides))
            case ir.ProducerConsumer():
                return self.production(stmt, lanes, produced)
            case ir.Async(body=body):
                return stmt.replace(body=self.scope(body, lanes, produced))
            case ir.Atomic(body):
                # A report cannot be part of an atomic step, so the loops around run serially.
                traced = self.scope(body, lanes)
                self.unlocked += traced is not body
                return stmt if traced is body else traced
        children = [self.scope(c, lanes) if isinstance(c, Stmt) else c for c in stmt.children]
        rebuilt: Stmt = ir.rebuild(stmt, children)
        return rebuilt

    def production(
        self, stmt: ir.ProducerConsumer, lanes: _Lanes, produced: list[ir.ProducerConsumer]
    ) -> Stmt:
        traced = stmt.replace(body=self.scope(stmt.body, lanes, produced))
        if not self.tracing(stmt.array).realizations:
            return traced
        self.reported.add(stmt.array)
        if stmt.array not in self.pipeline.outputs:
            produced.insert(0, stmt)
        start, end = (lanes.report_box(k, stmt) for k in (TraceKind.Produce, TraceKind.EndProduce))
        return ir.block(start, traced, end)

    def loop(self, loop: ir.For, lanes: _Lanes) -> Stmt:
        unlocked = self.unlocked
        body = self.scope(loop.body, lanes.within(loop))
        if body is loop.body:
            return loop
        traced = loop.replace(body=body)
        # Lanes are gathered on the thread that opened them.
        if self.unlocked > unlocked or (lanes.counters and loop.kind is LoopKind.PARALLEL):
            kind = loop.kind if loop.kind is LoopKind.UNROLLED else LoopKind.SERIAL
            traced = traced.replace(kind=kind, independent=False)
        if loop.kind is LoopKind.VECTORIZED and not lanes.counters:
            return ir.block(ir.Invoke(OpenLanes(), ()), traced, ir.Invoke(CloseLanes(), ()))
        return traced

    def stores(self, store: ir.Provide, lanes: _Lanes) -> Iterator[Stmt]:
        for coordinate in store.coordinates:
            yield from self.loads(coordinate, lanes)
        for component, value in enumerate(store.values):
            if not value.has & Has.UNDEF:
                yield from self.loads(value, lanes)
                if self.tracing(store.array).stores:
                    yield self.access(TraceKind.Store, store, component, value, lanes)

    def loads(self, root: Expr, lanes: _Lanes) -> Iterator[Stmt]:
        for call in ir.find(root, ir.Call, only_where=Has.CALL):
            if self.tracing(call.array).loads:
                yield self.access(TraceKind.Load, call, call.component, call, lanes)

    def access(
        self,
        kind: TraceKind,
        cell: ir.Call | ir.Provide,
        component: int,
        value: Expr,
        lanes: _Lanes,
    ) -> Stmt:
        self.reported.add(cell.array)
        template = TraceEvent(kind, cell.array.name, component=component, type=str(value.type))
        if value.type.is_float and value.type.bits == 16:
            value = ir.Cast(ir.FLOAT32, value)
        return make(ir.IfThenElse(cell.mask, lanes.report(template, (*cell.coordinates, value))))


def _stored_boxes(root: Stmt, wanted: set[Array]) -> dict[Array, Box]:
    """The hull of each array's realizations, in terms of what is known outside `root`."""
    boxes: dict[Array, Box] = {}

    def widen(var: Var, interval: Interval) -> None:
        bounds = IndexBounds({var: interval})
        boxes.update({array: tuple(map(bounds.around, box)) for array, box in boxes.items()})

    for stmt in reversed(ir.statements(root)):
        found: list[tuple[Array, Box]] = []
        if isinstance(stmt, ir.Realize) and stmt.array in wanted:
            found.append((stmt.array, tuple(map(Interval.starting, stmt.mins, stmt.extents))))
        for child in stmt.children:
            if isinstance(child, Stmt) and child.has & Has.ALLOCATION:
                found += _stored_boxes(child, wanted).items()
        for array, box in found:
            boxes[array] = box_hull((boxes.get(array, box), box))
        if isinstance(stmt, ir.For):
            widen(stmt.var, Interval.starting(stmt.min, stmt.extent))
        elif isinstance(stmt, ir.LetStmt) and stmt.var.type.is_index:
            widen(stmt.var, IndexBounds({}).of(stmt.value))
    return boxes
