"""Vector code that looks across lanes: it combines them, weaves them, or takes them in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import INDEX, TRUE, Expr, For, LoopKind, Memory, Shuffle, Stmt, Var


def lanes_of(vector: Expr, first: int, count: int = 1) -> Expr:
    return Shuffle((vector,), tuple(range(first, first + count)))


def interleaved(vectors: Sequence[Expr]) -> Expr:
    """Lane 0 of each, then lane 1 of each, and so on. Pairs are the cheapest to merge."""
    if len(vectors) > 2 and len(vectors) % 2 == 0:
        vectors = [interleaved(vectors[0::2]), interleaved(vectors[1::2])]
    lanes = vectors[0].type.lanes
    picks = tuple(n * lanes + lane for lane in range(lanes) for n in range(len(vectors)))
    return Shuffle(tuple(vectors), picks)


def reduced(combine: Callable[[Expr, Expr], Expr], vector: Expr) -> Expr:
    """All the lanes, combined in a tree. Their order must not matter."""
    odd_ones = []
    while (lanes := vector.type.lanes) > 1:
        half = lanes // 2
        if lanes % 2:
            odd_ones.append(lanes_of(vector, lanes - 1))
        vector = combine(lanes_of(vector, 0, half), lanes_of(vector, half, half))
    return reduce(combine, odd_ones, vector)


def when_any(mask: Expr, stmt: Stmt) -> Stmt:
    if mask is TRUE:
        return stmt
    enabled = Var("enabled", mask.type)
    return ir.block(ir.LetStmt(enabled, mask), ir.IfThenElse(reduced(ir.Or, enabled), stmt))


def lane_by_lane(loop: For, stmt: Stmt, vectors: Mapping[Expr, Expr], mask: Expr) -> Stmt:
    """Runs a statement of `loop`'s body for each lane that `mask` enables, first to last.

    `vectors` has the lanes of some of its expressions. It must not vary in any other way, except
    through the loop's counter.
    """
    count = loop.count
    lane, whole = Var("lane", INDEX, 0, count - 1), ir.Ramp(index.ZERO, index.ONE, count)
    spills: list[Stmt] = []
    frees: list[Stmt] = []

    def spilled(vector: Expr) -> Expr:
        if vector.type.lanes == 1:
            return vector
        memory = Memory("lanes", vector.type.element)
        spills.extend((ir.Allocate(memory, loop.extent), ir.Store(memory, whole, vector)))
        frees.append(ir.Free(memory))
        return ir.Load(memory, lane)

    scalars = {expr: spilled(vector) for expr, vector in vectors.items()}
    body = with_values(stmt, scalars | {loop.var: index.add(loop.min, lane)})
    if mask is not TRUE:
        body = ir.IfThenElse(spilled(mask), body)
    return ir.block(*spills, For(lane, index.ZERO, loop.extent, LoopKind.SERIAL, body), *frees)


def with_values(root: Any, values: Mapping[Expr, Expr]) -> Any:
    """Scalar code, with whole expressions replaced."""
    return ir.transform(root, resimplify, memo=dict(values))
