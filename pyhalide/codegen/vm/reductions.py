"""Code for serial loops that only accumulate. Every sum is still taken in the loop's order."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.analysis.strips import Accumulation, accumulations_in, reads_any, strip_nest
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.code import Operand, bits_name
from pyhalide.codegen.vm.scalars import Scalars
from pyhalide.codegen.vm.strides import ONE, ZERO, Axes
from pyhalide.codegen.vm.strips import is_one_lane, is_rectangular, lanes_of, masked
from pyhalide.ir import TRUE, Expr, For, Has, Stmt

_FEWEST_STEPS = 4  # fewer are as quick one by one


def _accumulations(body: Stmt) -> list[Accumulation]:
    return found if (found := accumulations_in(body)) and is_one_lane(body) else []


def emit_accumulation(scalars: Scalars, loop: For, holds_lock: bool) -> bool:
    """Does a histogram or a running total, if `loop` is one, with its amounts made in strips.

    An atomic one takes the lock once for each strip, after its amounts are made.
    """
    if isinstance(loop.extent, ir.Const) and loop.extent.value < _FEWEST_STEPS:
        return False
    guard: Expr = TRUE
    body = _without_atomic(loop.body)
    if isinstance(body, ir.IfThenElse) and body.otherwise is ir.NOTHING:
        guard, body = body.condition, _without_atomic(body.then)
    updates = _accumulations(body)
    if not updates or reads_any(guard, {update.memory for update in updates}):
        return False
    folds = [guard is TRUE and loop.var not in update.cell.vars for update in updates]
    if any(u.operation != "add" and not fold for u, fold in zip(updates, folds, strict=True)):
        return False

    with lanes_of(scalars, [loop]) as vectors:
        mask = ir.Var("enabled", ir.BOOL)
        if guard is not TRUE:
            vectors.bind(mask, vectors.value(guard))
        instructions: list[tuple[str, list[Operand]]] = []
        for (memory, cell, operation, amount), fold in zip(updates, folds, strict=True):
            if guard is not TRUE:
                cell, amount = masked(cell, mask), masked(amount, mask)
            signless = operation == "add" and not memory.type.is_float
            type_ = bits_name(memory.type) if signless else scalar_name(memory.type)
            address, offsets = vectors.scattered(memory, cell)
            if fold:
                name, operands = f"fold_{operation}.{type_}", [amount]
            else:
                masks = [] if guard is TRUE else [mask]
                name = f"scatter_add{'_if' * len(masks)}.{type_}.{scalar_name(offsets.type)}"
                operands = [amount, offsets, *masks]
            instructions.append((name, [vectors.lanes, address, *map(vectors.value, operands)]))
        if loop.body.has & Has.ATOMIC and not holds_lock:
            instructions = [("lock", []), *instructions, ("unlock", [])]
        for name, arguments in instructions:
            scalars.builder.emit(name, *arguments)
    return True


def _without_atomic(stmt: Stmt) -> Stmt:
    return stmt.body if isinstance(stmt, ir.Atomic) else stmt


def outer_axis_first(loop: For) -> For | None:
    """For a contraction with more axes than its kernel has, the same with one moved outside."""
    nest = strip_nest(loop.body)
    if len(nest) <= 2 or not _contraction(loop, nest):
        return None
    outer = nest[0]
    inner = For(loop.var, loop.min, loop.extent, loop.kind, outer.body)
    return For(outer.var, outer.min, outer.extent, ir.LoopKind.SERIAL, inner)


def _contraction(loop: For, nest: list[For]) -> list[ir.Load] | None:
    """The sums, the dense factor and the other one, if `loop` adds products to a tile of floats."""
    updates = _accumulations(nest[-1].body) if nest and is_rectangular([loop, *nest]) else []
    if len(updates) != 1:
        return None
    ((memory, index, operation, product),) = updates
    if not (operation == "add" and memory.type.is_float and isinstance(product, ir.Mul)):
        return None
    axes = Axes((*(axis.var for axis in reversed(nest)), loop.var))
    by_stride = {}
    for factor in product.children:
        plain = isinstance(factor, ir.Load) and factor.mask is TRUE
        if plain and not factor.index.has & Has.LOAD and (strides := axes.strides(factor.index)):
            by_stride[strides[0]] = factor
    strides = None if index.has & Has.LOAD else axes.strides(index)
    if strides and (strides[0], strides[-1]) == (ONE, ZERO) and by_stride.keys() == {ONE, ZERO}:
        return [ir.Load(memory, index), by_stride[ONE], by_stride[ZERO]]
    return None


def emit_contraction(scalars: Scalars, loop: For) -> bool:
    """Does a sum of products over a strip of one or two axes, if `loop` is one, in one kernel."""
    nest = strip_nest(loop.body)
    accesses = _contraction(loop, nest) if len(nest) <= 2 else None
    if accesses is None:
        return False
    for axis in (loop, *nest):
        scalars.bind(axis.var, scalars.value(axis.min))
    columns, has_rows = nest[-1], len(nest) == 2
    axes = Axes((nest[0].var if has_rows else ir.Var("row", ir.INDEX), loop.var))
    extents = (columns.extent, nest[0].extent if has_rows else ONE, loop.extent)
    operands: list[Operand] = [*map(scalars.value, extents)]
    for access in accesses:
        strides = axes.strides(access.index)
        assert strides is not None
        operands.append(scalars.address(access.memory, access.index))
        operands.extend(map(scalars.value, strides[:1] if access is accesses[0] else strides))
    scalars.builder.emit(f"contract.{scalar_name(accesses[0].type)}", *operands)
    return True
