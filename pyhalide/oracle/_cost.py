"""How long a check will take, and how far it has got. The figures are rough."""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from pyhalide import graph, ir
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.reference.expressions import Evaluator
from pyhalide.reference.interpreter import Machine

LONG = 20.0  # seconds from which a check says so up front
_WORTH_A_BAR = 3.0

# Seconds.
_NODE, _ACCESS = 0.6e-6, 4e-6  # on the reference
_ARRAY_OPERATION, _ELEMENT = 10e-6, 10e-9  # on the algorithm engine


class Estimate:
    """What the reference and the algorithm will spend on a program, judged by middle iterations."""

    def __init__(self, pipeline: graph.Pipeline, program: ir.Program, arguments: graph.Arguments):
        self._evaluator: Evaluator = Machine(program, arguments).evaluator
        self.reference, self.stores = 0.0, 0
        self._visit(program.body, 1)
        self.algorithm = self.reference * _ELEMENT / _NODE
        for definition in (stage.written for func in pipeline.funcs for stage in func.stages):
            with suppress(RunError):  # the run itself reports it better
                steps = math.prod(
                    max(evaluate_size(r.extent, arguments), 0) for r in definition.domain
                )
                nodes = sum(1 for _ in ir.postorder(*definition.expressions))
                self.algorithm += steps * nodes * _ARRAY_OPERATION

    def _visit(self, body: ir.Stmt, times: int) -> None:
        for stmt in ir.statements(body):
            repeats = times
            if isinstance(stmt, ir.IfThenElse) and stmt.otherwise is not ir.NOTHING:
                self._visit(stmt.then if self._value(stmt.condition) else stmt.otherwise, times)
                continue
            if isinstance(stmt, ir.For):
                start, extent = self._value(stmt.min), max(self._value(stmt.extent), 0)
                self._evaluator.bind(
                    stmt.var, min(max(start + extent // 2, stmt.var.low), stmt.var.high)
                )
                repeats *= extent
            elif isinstance(stmt, ir.Provide):
                nodes = list(ir.postorder(*stmt.children))
                accesses = 2 + sum(isinstance(node, ir.Call) for node in nodes)
                composites = sum(
                    isinstance(n, ir.Intrinsic) and n.op in ir.COMPOSITE_OPS for n in nodes
                )
                self.stores += times
                self.reference += times * (
                    (len(nodes) + 30 * composites) * _NODE + accesses * _ACCESS
                )
            for child in stmt.children:
                if isinstance(child, ir.Stmt):
                    self._visit(child, repeats)

    def _value(self, expr: ir.Expr) -> int:
        """1 stands in for what depends on data."""
        if not expr.has & ir.Has.READ:
            with suppress(KeyError, RunError):
                (value,) = self._evaluator.values_of((expr,))
                return value if isinstance(value, int) else 1
        return 1


class Progress:
    """Counts estimated seconds. It warns of a long wait, and shows a bar if `wanted`.

    Where that is None, a terminal gets one if the wait is worth it and tqdm is installed.
    """

    def __init__(
        self, subject: str, total: float, of_reference: float, wanted: bool | None
    ) -> None:
        has_tqdm = find_spec("tqdm") is not None
        if wanted and not has_tqdm:
            raise ImportError("progress=True needs tqdm: pip install 'pyhalide[progress]'")
        if total >= LONG:
            advice = "A smaller size usually finds the same faults."
            if of_reference > total / 2:
                advice += " reference=False leaves out the slow part, and the checks that it makes."
            if not has_tqdm:
                advice += " Install tqdm to see progress."
            print(f"{subject} will take about {_show(total)}. {advice}", file=sys.stderr)
        if wanted is None:
            wanted = has_tqdm and total >= _WORTH_A_BAR and sys.stderr.isatty()
        self._bar: Any = None
        if wanted:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(total=total, desc=subject, bar_format=layout, leave=False)

    def advance(self, seconds: float) -> None:
        if self._bar is not None:
            self._bar.update(min(seconds, self._bar.total - self._bar.n))

    def machine(self, estimate: Estimate) -> type[Machine]:
        """A reference that moves the bar as it stores."""
        advance, step = self.advance, estimate.reference / max(estimate.stores, 1)

        class Reporting(Machine):
            def run(self, stmt: ir.Stmt) -> None:
                super().run(stmt)
                if isinstance(stmt, ir.Provide):
                    advance(step)

        return Machine if self._bar is None else Reporting

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _show(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
