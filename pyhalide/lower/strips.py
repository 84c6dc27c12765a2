"""Forms the vm's strips: STRIP loops with as many iterations as the loops around them can lend.

Expects flat scalar code. Afterwards every STRIP loop holds another, or else straight-line code.
The work is done from the inside out. A loop whose iterations may run in any order is moved inwards
until it meets a strip, which it lengthens or gives another axis.
"""

from __future__ import annotations

import math

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.linear import difference
from pyhalide.analysis.simplify import is_index_bound, resimplify
from pyhalide.analysis.strips import accumulations_in, is_straight, strip_nest
from pyhalide.ir import Expr, For, Has, LoopKind, Stmt
from pyhalide.lower.strips_axes import collapsed, from_zero, inline_lets
from pyhalide.lower.strips_phases import LONGEST_PERIOD, divisions_of, in_phases
from pyhalide.lower.strips_sinking import batches, sunk
from pyhalide.lower.strips_sums import does_better_in_place

_MOST_COPIES = 16  # of an unrolled body among the lanes of a vectorized loop
_MOST_COPIES_UNASKED = 4  # where the user did not vectorize the loop around it
_BAND = 32


def keep_short_loops_whole(body: Stmt) -> Stmt:
    """Marks short inner pure loops as unrolled, so that the loops around them are partitioned.

    Partitioned themselves, they would lose their constant extents, and those loops could not pass.
    """

    def mark(loop: Stmt) -> Stmt:
        if not (
            isinstance(loop, For)
            and (loop.kind, loop.partition) == (LoopKind.SERIAL, ir.Partition.AUTO)
            and loop.independent
            and 0 < (index.as_int(loop.extent) or 0) <= _MOST_COPIES
            and not loop.min.has & Has.READ
            and not loop.body.has & Has.ALLOCATION
            and all(isinstance(inner.extent, ir.Const) for inner in ir.find(loop, For, Has.LOOP))
        ):
            return loop
        loop = from_zero(loop)
        return For(loop.var, loop.min, loop.extent, LoopKind.UNROLLED, loop.body, independent=True)

    marked: Stmt = ir.rewrite(body, mark, only_where=Has.LOOP)
    return marked


def form_strips(body: Stmt) -> Stmt:
    """The same statement, with strips wherever they are legal and worthwhile."""
    return _finish(_widen(body, copies=1))


def _finish(stmt: Stmt) -> Stmt:
    """What can be done for a strip that will run with one axis, now that it gets no other."""
    nest = strip_nest(stmt)
    if len(nest) == 1:
        trimmed = _trim(nest[0])
        return in_phases(trimmed) or trimmed
    if nest:
        outer = nest[0]
        is_tile = all(isinstance(axis.extent, ir.Const) for axis in nest[1:])
        body = outer.body if is_tile else _finish(outer.body)
        return outer if body is outer.body else outer.replace(kind=LoopKind.SERIAL, body=body)
    children = [_finish(c) if c.has & Has.LOOP else c for c in stmt.children]
    rebuilt: Stmt = ir.rebuild(stmt, children)
    return rebuilt


def _is_unordered(loop: For) -> bool:
    if loop.kind in (LoopKind.SERIAL, LoopKind.UNROLLED):
        return loop.independent
    return loop.kind is not LoopKind.PARALLEL


def _widen(stmt: Stmt, copies: int) -> Stmt:
    """`copies` is how many times over the loops in `stmt` may be unrolled."""
    if not stmt.has & Has.LOOP:
        return stmt
    if not isinstance(stmt, For):
        children = [_widen(c, copies) if isinstance(c, Stmt) else c for c in stmt.children]
        rebuilt: Stmt = ir.rebuild(stmt, children)
        return rebuilt

    count = index.as_int(stmt.extent)
    if stmt.kind is LoopKind.UNROLLED and stmt.independent and count and _unrolls(stmt, copies):
        # Each copy's accesses are simpler than the loop's: dense, or a constant stride apart.
        values = ({stmt.var: index.add(stmt.min, i)} for i in range(count))
        bodies = (ir.instantiate(stmt.body, value, resimplify) for value in values)
        return _widen(ir.block(*bodies), max(copies // count, 1))

    if stmt.kind is LoopKind.VECTORIZED:
        copies = _MOST_COPIES
    elif inner := _innermost_child(stmt):
        if _is_unordered(stmt) == _is_unordered(inner) and (one := collapsed(stmt, inner)):
            return _widen(one, copies)
        copies = max(copies, _MOST_COPIES_UNASKED) if _is_unordered(stmt) else copies
    loop: For = ir.rebuild(stmt, [stmt.min, stmt.extent, _widen(stmt.body, copies)])
    if loop.kind is LoopKind.PARALLEL:
        return _in_bands(loop) or loop
    return (_is_unordered(loop) and _moved_in(loop)) or loop


def _unrolls(loop: For, copies: int) -> bool:
    """The rows of a repeating pattern each get a copy too, in which its choices are settled."""
    count = index.as_int(loop.extent) or 0
    if 1 < count <= copies:
        return True
    if not 1 < count <= LONGEST_PERIOD or loop.body.has & Has.ALLOCATION:
        return False
    inner = ir.find(loop.body, For, Has.LOOP)
    counts = [index.as_int(one.extent) or 1 for one in inner if one.kind is LoopKind.UNROLLED]
    return count * math.prod(counts) <= _MOST_COPIES and bool(divisions_of(loop.body, loop.var))


def _moved_in(loop: For) -> Stmt | None:
    if not loop.body.has & Has.LOOP:
        strip = sunk(loop)
        # A vector takes its phases now, so that the loops around it find plain strides.
        phased = isinstance(strip, For) and isinstance(loop.extent, ir.Const) and in_phases(strip)
        return phased if isinstance(phased, For) else strip
    stays = does_better_in_place(loop)
    if stays is ir.FALSE:
        return sunk(loop)
    moved = None if stays is ir.TRUE or _has_strip(loop) else sunk(loop)
    return moved and ir.IfThenElse(stays, loop, ir.instantiate(moved, {}))


def _in_bands(loop: For) -> Stmt | None:
    """Around a scan, threads take bands of iterations, and each band is a strip."""
    inner = ir.find(loop.body, For, Has.LOOP)
    if not any(_is_scan(one) for one in inner) or (loop.min.has | loop.extent.has) & Has.LOAD:
        return None
    if index.value_range(loop.extent)[1] < _BAND or does_better_in_place(loop) is not ir.FALSE:
        return None
    bands, band = batches(loop.replace(kind=LoopKind.SERIAL, independent=True), _BAND)
    moved = sunk(band)
    return moved and bands.replace(kind=LoopKind.PARALLEL, body=moved)


def _is_scan(loop: For) -> bool:
    return not _is_unordered(loop) and is_straight(loop.body) and not accumulations_in(loop.body)


def _has_strip(stmt: Stmt) -> bool:
    return any(loop.kind is LoopKind.STRIP for loop in ir.find(stmt, For, Has.LOOP))


def _innermost_child(loop: For) -> For | None:
    """The short scalar loop of straight-line code that is all of `loop`'s body, if it has one."""
    *lets, inner = ir.statements(loop.body) or (ir.NOTHING,)
    if not (
        loop.kind is not LoopKind.PARALLEL
        and isinstance(inner, For)
        and inner.kind in (LoopKind.SERIAL, LoopKind.UNROLLED)
        and isinstance(inner.extent, ir.Const)
        and is_straight(inner.body.body if isinstance(inner.body, ir.Atomic) else inner.body)
        and all(isinstance(let, ir.LetStmt) for let in lets)
    ):
        return None
    body = inline_lets(loop.body)
    return body if isinstance(body, For) else None


def _trim(stmt: For) -> For:
    """A strip whose body is guarded by bounds on its counter runs only within them."""
    match stmt:
        case For(var, first, extent, LoopKind.STRIP, ir.IfThenElse(guard, then, ir.NOTHING)):
            if guard.has & Has.LOAD:
                return stmt
        case _:
            return stmt
    stop = index.add(first, extent)
    remaining: list[Expr] = []
    for condition in index.conjuncts(guard):
        excess = difference(condition.a, condition.b) if is_index_bound(condition) else None
        slope = excess.terms.get(var) if excess else None
        if (
            excess is None
            or slope not in (1, -1)
            or var in (rest := excess.without(var).expr()).vars
        ):
            remaining.append(condition)
        elif slope == 1:
            stop = index.minimum(stop, index.subtract(1, rest))
        else:
            first = index.maximum(first, rest)
    body = ir.IfThenElse(index.all_of(remaining), then) if remaining else then
    return For(var, first, index.subtract(stop, first), LoopKind.STRIP, body, independent=True)
