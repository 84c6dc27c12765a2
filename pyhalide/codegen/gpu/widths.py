"""Which indices of a kernel need 64 bits. A GPU takes several instructions for each of those.

That depends on the scalars of a launch. So the usual code has 64 bits only where data may need
them, and each launch checks that its scalars are small enough for the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyhalide import ir
from pyhalide.analysis.ranges import Range, range_given, value_range
from pyhalide.codegen.c.ranges import holds
from pyhalide.ir import INT32, Expr, Var


class Widths:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._definitions: dict[ir.Node, tuple[Expr, ...]] = {}
        for stmt in ir.substatements(kernel.body):
            if isinstance(stmt, ir.For):
                self._definitions[stmt.var] = stmt.min, stmt.extent
            elif isinstance(stmt, ir.LetStmt):
                self._definitions[stmt.var] = (stmt.value,)
        roots = (*kernel.blocks, *kernel.threads, *self._definitions, *kernel.offsets, kernel.body)
        nodes = ir.postorder(*roots, beneath=self._operands)
        self.indices: list[Expr] = [x for x in nodes if isinstance(x, Expr) and x.type.is_index]
        self._threads = dict.fromkeys(kernel.threads, 1 << 10)
        self.usually_wide = self.wide_given({})

    def wide_given(self, magnitudes: Mapping[Var, int]) -> set[Expr]:
        """`magnitudes` bound the scalars and the block ids. One that is left out is at most 1."""
        magnitudes = {**self._threads, **magnitudes}
        ranges: dict[Expr, Range] = {}
        wide = set()
        for node in self.indices:
            operands = [ranges[x] for x in self._operands(node) if x.type.is_index]
            if isinstance(node, Var) and not operands:
                most = magnitudes.get(node, 1)
                operands = [(max(node.low, -most), min(node.high, most))]
                operands = [(node.low, node.high)] if operands[0][0] > operands[0][1] else operands
            ranges[node] = found = _range(node, operands)
            if not holds(INT32, found, *operands, *_partial_sums(node, operands)):
                wide.add(node)
        return wide

    def _operands(self, node: ir.Node) -> Sequence[Expr]:
        return self._definitions.get(node, node.children)


def _range(node: Expr, operands: Sequence[Range]) -> Range:
    match node, operands:
        case Var(), [only]:
            return only
        case Var(), [(a, b), (_, extent)]:  # a counter ends one past its last value
            return a, b + max(extent, 0)
        case ir.Sum(coefficients=coefficients, constant=constant), _:
            ends = [
                sorted((k * a, k * b)) for k, (a, b) in zip(coefficients, operands, strict=True)
            ]
            return constant + sum(a for a, _ in ends), constant + sum(b for _, b in ends)
        case (ir.Mul() | ir.Min() | ir.Max() | ir.Select() | ir.Div() | ir.Mod()) as it, [x, y]:
            return range_given(it, x, y)
    return value_range(node)


def _partial_sums(node: Expr, operands: Sequence[Range]) -> list[Range]:
    """In whatever order they are taken."""
    if not isinstance(node, ir.Sum):
        return []
    terms = zip(node.coefficients, operands, strict=True)
    return [(0, abs(node.constant) + sum(abs(k) * max(-a, b, 1) for k, (a, b) in terms))]
