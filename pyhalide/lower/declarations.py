"""The statements that declare a Func's storage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval
from pyhalide.analysis.ranges import upper_bound, value_range
from pyhalide.analysis.simplify import make, simplify
from pyhalide.ir import FLOAT64, Array, Expr, Stmt
from pyhalide.lower.plan import Plan, Production
from pyhalide.lower.touches import Touches

_SMALL_BYTES = 1 << 16  # storage that is never larger than this gets a constant size
_MOST_BYTES, _MOST_BYTES_IF_LARGE = (1 << 31) - 1, 1 << 48


def declare(plan: Plan, production: Production, touches: Touches) -> tuple[Stmt, Stmt]:
    """What goes at its hoist level and at its store level, each after the checks that it needs."""
    array, box, schedule = production.array, production.allocated, production.func.schedule
    slots, (turn, turns) = _slots(plan, production, touches), _turn(plan, production)
    realize = ir.Realize(
        array,
        mins=tuple(side.low for side in box),
        extents=tuple(side.extent for side in box),
        slots=slots,
        folded=tuple(d in production.folds for d in range(array.dimensions)),
        order=tuple(entry.dimension for entry in schedule.storage),
        readers=tuple(dict.fromkeys(nest.body.func.array for nest in production.consumers)),
        memory_type=schedule.memory_type,
        turn=turn,
    )
    fits = ir.block(*_bound_checks(plan, production))
    if production.hoist is production.store:
        return ir.NOTHING, ir.block(fits, _size_check(plan, realize, slots), realize)
    reserve = ir.Reserve(array, slots, turns, schedule.memory_type)
    return ir.block(_size_check(plan, reserve, (*slots, turns)), reserve), ir.block(fits, realize)


def _cell_bytes(array: Array) -> int:
    return max(type_.bytes for type_ in array.types)


def _slots(plan: Plan, production: Production, touches: Touches) -> tuple[Expr, ...]:
    storage = production.func.schedule.storage
    fixed = {e.dimension: plan.interface.index(e.bound) for e in storage if e.bound is not None}
    fixed |= production.folds
    slots = [
        index.maximum(fixed.get(d) or side.extent, 0) for d, side in enumerate(production.allocated)
    ]
    if production.store is not plan.root:
        most = [upper_bound(count) for count in slots]
        if math.prod(most) * _cell_bytes(production.array) <= _SMALL_BYTES:
            slots = [slots[d] if d in fixed else index.constant(n) for d, n in enumerate(most)]
        elif production.hoist is not production.store:
            widest = enumerate(_widest(production, touches))
            slots = [slots[d] if d in fixed else index.minimum(n, most[d]) for d, n in widest]
    for entry in storage:
        if entry.alignment is not None and entry.dimension not in production.folds:
            alignment = index.maximum(plan.interface.index(entry.alignment), 1)
            slots[entry.dimension] = index.round_up(slots[entry.dimension], alignment)
    return tuple(slots)


def _widest(production: Production, touches: Touches) -> Iterator[Expr]:
    """At least the extents of each realization that takes its memory from one Reserve."""
    points = tuple(Interval.point(side.extent) for side in production.allocated)
    extents = touches.over(points, production, production.hoist)
    for each, whole in zip(extents, touches.hull(production, production.hoist), strict=True):
        yield index.maximum(index.minimum(each.high, whole.extent), 0)


def _turn(plan: Plan, production: Production) -> tuple[Expr, Expr]:
    """Which buffer of its ring a realization takes, and how many there are."""
    if ring := production.func.schedule.ring:
        turns = index.maximum(plan.interface.index(ring.buffers), 1)
        for scope in production.store.outwards(stop=production.hoist):
            if scope.counter.var:
                return index.modulo(scope.counter.var, turns), turns
    return index.ZERO, index.ONE


def _bound_checks(plan: Plan, production: Production) -> Iterator[Stmt]:
    func = production.func
    for entry in func.schedule.storage:
        if entry.bound is not None and entry.dimension not in production.folds:
            bound, side = plan.interface.index(entry.bound), production.allocated[entry.dimension]
            message = ir.Message(
                "{0}: The explicit allocation bound ({3}) of dimension {1} of {2} is too small to "
                "store the required region ({4}).\nRaise the bound, or store it further in.",
                (entry.location, func.args[entry.dimension].name, func.array),
            )
            holds = index.any_of(
                (index.less_equal(side.extent, bound), index.negate(production.reached))
            )
            yield make(ir.AssertStmt(holds, message, (bound, side.extent)))


def _size_check(plan: Plan, storage: ir.Realize | ir.Reserve, counts: Sequence[Expr]) -> Stmt:
    limit = _MOST_BYTES_IF_LARGE if plan.pipeline.large_buffers else _MOST_BYTES
    if math.prod(value_range(count)[1] for count in counts) * _cell_bytes(storage.array) <= limit:
        return ir.NOTHING
    # The product could overflow an index, but not a float.
    factors = (make(ir.Cast(FLOAT64, count)) for count in counts)
    size = reduce(ir.Mul, factors, ir.const(FLOAT64, _cell_bytes(storage.array)))
    other_remedy = "use the LargeBuffers target feature" if limit == _MOST_BYTES else "ask for less"
    message, values = storage_message(
        storage,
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
