"""Parts a kernel from its host. Whatever all its threads would compute alike, the host does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.linear import Linear, linear
from pyhalide.analysis.ranges import value_range
from pyhalide.analysis.simplify import make, replace
from pyhalide.codegen.gpu.dialects import refuse
from pyhalide.ir import Expr, Has, Kernel, Memory, Stmt, Var

# OpenCL promises 1,024 bytes of parameters. A few are kept for shared memory and failures.
_MOST_PARAMETERS = 120


@dataclass(frozen=True, eq=False)
class Closure:
    """A kernel whose body and offsets use no Var of the host's but the `scalars`.

    Each scalar has the host's expression for it; integers come first. The host runs `checks`
    before the launch. Index 0 of each of the `memories` is its lowest address.
    """

    kernel: Kernel
    memories: Sequence[Memory]
    scalars: Mapping[Var, Expr]
    checks: Stmt

    @property
    def has_scalars_in_memory(self) -> bool:
        return len(self.memories) + len(self.scalars) > _MOST_PARAMETERS


def close(kernel: Kernel, buffers: Sequence[ir.BufferArgument]) -> Closure:
    stmts = list(ir.substatements(kernel.body))
    bound = {stmt.var for stmt in stmts if isinstance(stmt, ir.For | ir.LetStmt)}
    closer = _Closer({*kernel.blocks, *kernel.threads, *bound}, buffers)
    first = dict.fromkeys((*kernel.blocks, *kernel.threads), index.ZERO)
    checks, body = closer.without_checks(kernel.body, first)
    closed = kernel.replace(
        body=closer.closed(body), offsets=tuple(map(closer.closed, kernel.offsets))
    )
    if closed.body.has & (Has.INVOKE | Has.QUERY):
        raise refuse(
            kernel.array,
            "prints, traces or calls an extern stage, and a device cannot call Python",
            'Do that in a stage on the host, or run with engine="reference".',
        )
    own = {*kernel.shared, *(stmt.memory for stmt in stmts if isinstance(stmt, ir.Allocate))}
    used = (x.memory for x in ir.postorder(body) if isinstance(x, ir.Load | ir.Store))
    memories = [memory for memory in dict.fromkeys(used) if memory not in own]
    order = sorted(closer.names, key=lambda value: (value.type.is_float, -value.type.bits))
    return Closure(closed, memories, {closer.names[value]: value for value in order}, checks)


class _Closer:
    def __init__(self, bound: set[Var], buffers: Sequence[ir.BufferArgument]) -> None:
        self._bound = bound
        self._origins = {buffer.memory: _origin(buffer) for buffer in buffers}
        self.names: dict[Expr, Var] = {}

    def without_checks(self, stmt: Stmt, first: Mapping[Var, Expr]) -> tuple[Stmt, Stmt]:
        """The assertions that every thread would make alike, and the rest.

        Their messages are those of the first thread, whose counters have the values in `first`.
        """
        if stmt.has & Has.ASSERTION:
            match stmt:
                case ir.AssertStmt(condition) if self._is_fixed(condition):
                    check = replace(stmt, first)
                    if all(map(self._is_fixed, check.children)):
                        return check, ir.NOTHING
                case ir.Block(stmts):
                    checks, rest = zip(*(self.without_checks(x, first) for x in stmts), strict=True)
                    return ir.block(*checks), ir.block(*rest)
                case ir.IfThenElse(condition) if self._is_fixed(condition):
                    sides = (self.without_checks(x, first) for x in (stmt.then, stmt.otherwise))
                    checks, rest = zip(*sides, strict=True)
                    return make(ir.IfThenElse(condition, *checks)), ir.IfThenElse(condition, *rest)
                case ir.For(var, start, extent, _, body) if self._is_fixed(extent):
                    inner, body = self.without_checks(body, {**first, var: replace(start, first)})
                    runs = index.less(0, extent)
                    return make(ir.IfThenElse(runs, inner)), stmt.replace(body=body)
        return ir.NOTHING, stmt

    def closed(self, root: ir.Node) -> Any:
        def build(node: Any, children: list[Any]) -> Any:
            if isinstance(node, ir.Sum):
                return self._sum(node, children)
            return ir.rebuild(node, list(map(self._named, children)))

        def rebased(node: Any) -> Any:
            if isinstance(node, ir.Load | ir.Store) and node.memory in self._origins:
                return node.replace(index=index.add(node.index, self._origins[node.memory]))
            return node

        def enter(node: Any) -> bool:
            return isinstance(node, ir.Sum) or not self._is_fixed(node)

        return self._named(ir.transform(ir.rewrite(root, rebased), build, enter))

    def _sum(self, node: ir.Sum, terms: Sequence[Expr]) -> Expr:
        """The constant stays, so that neighbouring cells share one scalar."""
        fixed: dict[Expr, int] = {}
        total = linear(node.constant)
        for old, new, coefficient in zip(node.terms, terms, node.coefficients, strict=True):
            if self._is_fixed(old):
                fixed[old] = coefficient
            else:
                total = total.plus(linear(new), coefficient)
        return total.plus(linear(self._named(Linear(fixed, 0).expr()))).expr()

    def _is_fixed(self, node: ir.Node) -> bool:
        return (
            isinstance(node, Expr) and not node.has & Has.LOAD and node.vars.isdisjoint(self._bound)
        )

    def _named(self, node: Any) -> Any:
        if isinstance(node, ir.Const) or not self._is_fixed(node):
            return node
        if node.type.is_half:
            return ir.Reinterpret(node.type, self._named(ir.Reinterpret(ir.UINT16, node)))
        if node not in self.names:
            var = Var("scalar", node.type)
            if node.type.is_integer:
                low, high = value_range(node)
                var = Var("scalar", node.type, max(low, var.low), min(high, var.high))
            self.names[node] = var
            self._bound.add(var)
        return self.names[node]


def _origin(buffer: ir.BufferArgument) -> Expr:
    """How many elements negative strides reach below element 0."""
    sides = zip(buffer.extents, buffer.strides, strict=True)
    reaches = (index.multiply(index.subtract(1, extent), stride) for extent, stride in sides)
    return index.add(0, *(index.maximum(reach, 0) for reach in reaches))
