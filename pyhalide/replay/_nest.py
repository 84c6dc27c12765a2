"""The loop nest of one run, as a tree of rows. It leaves out specializations that do not run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyhalide import graph, ir
from pyhalide.host.externs import Compute
from pyhalide.lower.iteration import LONGEST_WARM_UP
from pyhalide.oracle._inside import OfStage
from pyhalide.reference.expressions import Evaluator
from pyhalide.reference.interpreter import Machine
from pyhalide.reference.poison import Poison

_OF_ARRAYS = (ir.ProducerConsumer, ir.Reserve, ir.Realize, ir.Provide)


@dataclass(eq=False)
class Row:
    """A loop, a production, a declaration of storage, or a statement that computes.

    Rows are numbered in the order of the program, and those within this one go up to `last`.
    """

    stmt: ir.Stmt
    parent: Row | None
    number: int
    last: int = 0
    children: dict[ir.Stmt, Row] = field(default_factory=dict)

    def outwards(self) -> Iterator[Row]:
        """This row and those around it, but for the root."""
        row = self
        while row.parent:
            yield row
            row = row.parent

    @property
    def array(self) -> ir.Array | None:
        """The Func that it stores, produces or computes."""
        subject = self.stmt.action if isinstance(self.stmt, ir.Invoke) else self.stmt
        return getattr(subject, "array", None)

    @property
    def stage(self) -> int | None:
        """Which stage it computes, if any. The pure definition is 0."""
        match self.stmt:
            case ir.Provide(location=OfStage(number=number)):
                return number
            case ir.Invoke():
                return 0
        return None


def rows_of(pipeline: graph.Pipeline, program: ir.Program, arguments: graph.Arguments) -> list[Row]:
    """The root, which stands for the whole program, and then the rest in order."""
    evaluator, rows = Machine(program, arguments).evaluator, [Row(program.body, None, 0)]

    names = {func.name for func in pipeline.funcs}  # `memoize` has arrays of its own

    def add_within(stmt: ir.Stmt, parent: Row) -> None:
        if isinstance(stmt, ir.IfThenElse) and (holds := known(evaluator, stmt.condition)) in (
            0,
            1,
        ):
            inner: tuple[Any, ...] = (stmt.then if holds else stmt.otherwise,)
        else:
            inner = stmt.children
        for child in inner:
            if isinstance(child, ir.Stmt):
                add(child, parent)

    def add(stmt: ir.Stmt, parent: Row) -> None:
        is_of_func = isinstance(stmt, _OF_ARRAYS) and stmt.array.name in names
        if not (is_of_func or isinstance(stmt, ir.For) or is_extern_call(stmt)):
            add_within(stmt, parent)
        elif stmt not in parent.children:
            row = parent.children[stmt] = Row(stmt, parent, len(rows))
            rows.append(row)
            add_within(stmt, row)
            row.last = len(rows) - 1

    add(program.body, rows[0])
    rows[0].last = len(rows) - 1
    return rows


def is_extern_call(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Invoke) and isinstance(stmt.action, Compute)


def known(evaluator: Evaluator, expr: ir.Expr) -> int | None:
    """The value of an index or a condition, unless it depends on data or on an unbound Var."""
    if not expr.has & ir.Has.READ:
        with suppress(KeyError):
            (value,) = evaluator.values_of((expr,))
            return None if isinstance(value, Poison) else int(value)
    return None


def first_iterations(loop: ir.For, counters: range, evaluator: Evaluator, most: int) -> list[int]:
    """What an abridged replay keeps of a loop. Where windows warm up, that counts separately."""
    if loop.kind in (ir.LoopKind.VECTORIZED, ir.LoopKind.UNROLLED):
        return list(counters)
    guards, body = [], loop.body
    while (stmts := ir.statements(body)) and isinstance(stmts[-1], ir.IfThenElse):
        if loop.var in stmts[-1].condition.vars:
            guards.append(stmts[-1].condition)
        body = stmts[-1].then
    warm = 0
    for done, counter in enumerate(counters[: LONGEST_WARM_UP + 1] if guards else ()):
        evaluator.bind(loop.var, counter)
        if all(known(evaluator, guard) != 0 for guard in guards):
            warm = done
            break
    return [*counters[:warm][-most:], *counters[warm:][:most]]
