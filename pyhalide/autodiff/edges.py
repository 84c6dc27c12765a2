"""Boundary conditions. Their interiors can be inverted, so only the thin edges need scatter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis import index, simplify
from pyhalide.analysis.bounds import IndexBounds
from pyhalide.analysis.linear import linear
from pyhalide.autodiff.iteration import Iteration
from pyhalide.ir import Expr, Has

_LONGEST_STRIDE = 4

# What is done to a coordinate, innermost first: each step is a min or a max, and its limit.
Clamps = tuple[tuple[type[ir.Extremum], Expr], ...]


class Piece(NamedTuple):
    """Some of a stage's points, and the index of each coordinate that may be solved there."""

    iteration: Iteration
    positions: tuple[Expr | None, ...]


def pieces(iteration: Iteration, site: Sequence[Expr]) -> list[Piece]:
    """The interior, and then a slab beyond each of its sides."""
    indices, slabs = iteration.indices, []
    positions: list[Expr | None] = [indices.index(coordinate) for coordinate in site]
    for dimension, position in enumerate(positions):
        assert position is not None
        inner, facts = _interior(position, iteration)
        _, unsettled = iteration.narrowed(map(indices.restored, facts))
        if unsettled or not facts:
            continue
        for fact in facts:
            if IndexBounds(iteration.by_coordinate).of(fact).low is not ir.TRUE:
                beyond = iteration.where(indices.restored(index.negate(fact)))
                slabs.append(Piece(beyond, tuple(positions)))
                iteration, _ = iteration.narrowed([indices.restored(fact)])
        positions[dimension] = inner
    every = (Piece(iteration, tuple(positions)), *slabs)
    return [piece for piece in every if not piece.iteration.is_empty]


def _interior(position: Expr, iteration: Iteration) -> tuple[Expr, list[Expr]]:
    """What an index is away from its clamps and special cases, and the bounds that say so."""
    facts: dict[Expr, None] = {}

    def moves(node: Expr) -> bool:
        return not node.vars.isdisjoint(iteration.by_coordinate)

    def parts(node: Expr) -> tuple[Expr, ...]:
        is_likely_choice = isinstance(node, ir.Select) and index.is_likely(node.condition)
        if is_likely_choice:
            return node.children[1:2]
        return node.children if isinstance(node, (ir.Sum, ir.Div, ir.Extremum)) else ()

    inner: dict[Expr, Expr] = {}
    for node in ir.postorder(position, enter=moves, beneath=parts):
        children = [inner.get(child, child) for child in node.children]
        if isinstance(node, ir.Select) and parts(node):
            facts |= dict.fromkeys(index.conjuncts(node.condition))
            inner[node] = children[1]
        elif isinstance(node, ir.Extremum) and moves(node.a) != moves(node.b):
            free, limit = children if moves(node.a) else reversed(children)
            ordered = (free, limit) if isinstance(node, ir.Min) else (limit, free)
            facts[index.less_equal(*ordered)] = None
            inner[node] = free
        elif parts(node):
            inner[node] = simplify.resimplify(node, children)
    result = inner.get(position, position)
    return (result, [*facts]) if _is_regular(result, iteration) else (position, [])


def _is_regular(position: Expr, iteration: Iteration) -> bool:
    nodes = ir.postorder(position, enter=lambda n: not n.vars.isdisjoint(iteration.by_coordinate))
    kinds = (ir.Var, ir.Sum, ir.Div, ir.Mod)
    return not position.has & Has.READ and all(isinstance(node, kinds) for node in nodes)


def unclamped(iteration: Iteration, coordinate: Expr) -> tuple[Expr, Clamps]:
    """The x + r of clamp(x + r, low, high), and what is done to it."""

    def peeled(node: Expr) -> Iterator[tuple[Expr, tuple[type[ir.Extremum], Expr]]]:
        while isinstance(node, ir.Extremum):
            free, limit = node.children if is_fixed(node.b) else reversed(node.children)
            if not is_fixed(limit):
                return
            yield free, (type(node), limit)
            node = free

    def is_fixed(node: Expr) -> bool:
        return not node.has & Has.READ and node.vars.isdisjoint(iteration.ranges)

    if steps := list(peeled(coordinate)):
        free = steps[-1][0]
        position = iteration.indices.index(free)
        is_dense = all(abs(k) <= _LONGEST_STRIDE for k in linear(position).terms.values())
        if is_dense and _is_regular(position, iteration) and not is_fixed(free):
            return free, tuple(step for _, step in reversed(steps))
    return coordinate, ()


def clamping(coordinate: Expr, clamps: Clamps) -> Expr:
    for kind, limit in clamps:
        coordinate = kind(coordinate, limit)
    return coordinate
