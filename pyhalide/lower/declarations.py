"""The statements that declare a Func's storage."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.ranges import upper_bound, value_range
from pyhalide.analysis.simplify import make, simplify
from pyhalide.ir import FLOAT64, Array, Expr, Stmt
from pyhalide.lower.plan import Plan, Production

_SMALL_BYTES = 1 << 16  # storage that is never larger than this gets a constant size
_MOST_BYTES, _MOST_BYTES_IF_LARGE = (1 << 31) - 1, 1 << 48


def declare(plan: Plan, production: Production) -> Iterator[Stmt]:
    """A Realize, after a check of its size unless that cannot fail."""
    array, box = production.array, production.allocated
    realize = ir.Realize(
        array,
        mins=tuple(side.low for side in box),
        extents=tuple(side.extent for side in box),
        slots=_slots(plan, production),
        folded=tuple(d in production.folds for d in range(array.dimensions)),
        order=tuple(entry.dimension for entry in production.func.schedule.storage),
        readers=tuple(dict.fromkeys(nest.body.func.array for nest in production.consumers)),
    )
    limit = _MOST_BYTES_IF_LARGE if plan.pipeline.large_buffers else _MOST_BYTES
    if math.prod(value_range(count)[1] for count in realize.slots) * _cell_bytes(array) > limit:
        yield _size_check(realize, limit)
    yield realize


def _cell_bytes(array: Array) -> int:
    return max(type_.bytes for type_ in array.types)


def _slots(plan: Plan, production: Production) -> tuple[Expr, ...]:
    folds = production.folds
    slots = [
        folds.get(d) or index.maximum(side.extent, 0) for d, side in enumerate(production.allocated)
    ]
    if production.store is not plan.root:
        most = [upper_bound(count) for count in slots]
        if math.prod(most) * _cell_bytes(production.array) <= _SMALL_BYTES:
            slots = [folds.get(d) or index.constant(count) for d, count in enumerate(most)]
    for entry in production.func.schedule.storage:
        if entry.alignment is not None and entry.dimension not in folds:
            alignment = index.maximum(plan.interface.index(entry.alignment), 1)
            slots[entry.dimension] = index.round_up(slots[entry.dimension], alignment)
    return tuple(slots)


def _size_check(realize: ir.Realize, limit: int) -> Stmt:
    # The product could overflow an index, but not a float.
    factors = (make(ir.Cast(FLOAT64, count)) for count in realize.slots)
    size = reduce(ir.Mul, factors, ir.const(FLOAT64, _cell_bytes(realize.array)))
    other_remedy = "use the LargeBuffers target feature" if limit == _MOST_BYTES else "ask for less"
    message, values = storage_message(
        realize,
        "Total allocation for buffer {1} is {3:.0f} bytes, which exceeds the maximum size.",
        f"The limit is {limit}. Compute it further in, or {other_remedy}.",
    )
    return ir.AssertStmt(simplify(ir.LE(size, ir.const(FLOAT64, limit))), message, (size, *values))


def storage_message(
    storage: ir.Realize | ir.Reserve, problem: str, remedy: str
) -> tuple[ir.Message, tuple[Expr, ...]]:
    """A message, and all its values but the first. In `problem` {1} is the Func, {3} its bytes."""
    array = storage.array
    if isinstance(storage, ir.Reserve):
        template = f"{{0}}: {problem} Its storage is {{2}}.\n{remedy}"
        return ir.Message(template, (array.location, array, "hoisted")), ()
    spans = (
        f"{{{5 + 2 * d}}} from {{{4 + 2 * d}}} in dimension {d}" for d in range(array.dimensions)
    )
    region = ", ".join(spans) or "one point"
    template = f"{{0}}: {problem} Func {{2}} reads it, and it spans {region}.\n{remedy}"
    subjects = array.location, array, ", ".join(reader.name for reader in storage.readers)
    sides = zip(storage.mins, storage.extents, strict=True)
    return ir.Message(template, subjects), tuple(value for side in sides for value in side)
