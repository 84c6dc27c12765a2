"""`memoize`: a production asks the cache first, and runs only if that misses.

A stale hit is a wrong answer, so the key has all that the cells depend on: the Funcs that are
reached, the Params and Shapes that those use, the contents of the inputs, and the boxes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NoReturn

from pyhalide import graph, ir
from pyhalide.analysis import index
from pyhalide.errors import ScheduleError
from pyhalide.host.memo import Memoized, Recall, Remember
from pyhalide.host.symbols import NativeFunction
from pyhalide.ir import Array, Expr, Has, Op, Stmt
from pyhalide.lower.plan import Plan, Production


def check_memoized(plan: Plan) -> None:
    """Refuses to cache what has no storage of its own for each production."""
    produced = {production.func.array for production in plan.productions}
    for func in plan.pipeline.funcs:
        if func.schedule.memo is None:
            continue
        if func.array in plan.pipeline.outputs:
            problem = f"Can't compile Pipeline with memoized output Func: {func.name}."
            _refuse(func, problem, "Realize another Func that copies it.")
        is_read = any(func.array in _reads(one) for one in plan.pipeline.funcs if one is not func)
        if func.schedule.compute is None and (func.array in produced or is_read):
            problem = f"Cannot memoize function {func.name} because it is scheduled inline."
            _refuse(func, problem, f"Also call {func.name}.compute_root() or compute_at().")
    for production in plan.productions:
        func = production.func
        if func.schedule.memo and production.store is not production.compute:
            problem = (
                f"Function {func.name} cannot be memoized because it has compute and storage "
                "scheduled at different loop levels."
            )
            _refuse(func, problem, "Leave out store_at(), or use hoist_storage() in its place.")
        if func.schedule.memo and len(production.group) > 1:
            problem = f"Func {func.name} cannot be memoized, since another shares its loops."
            _refuse(func, problem, "Leave out either memoize() or compute_with().")


def _refuse(func: graph.Func, problem: str, remedy: str) -> NoReturn:
    assert func.schedule.memo is not None
    raise ScheduleError(func.schedule.memo.explain(problem, remedy))


def _reads(func: graph.Func) -> set[Array]:
    return {call.array for stage in func.stages for call in stage.definition.calls}


def through_cache(plan: Plan, production: Production, body: Stmt) -> Stmt:
    """The body of a memoized production, given the statements that compute its box."""
    memo, array = production.func.schedule.memo, production.array
    assert memo is not None
    funcs, inputs, scalars = _dependencies(plan.pipeline, production.func)
    eviction = [] if memo.eviction_key is None else [ir.Cast(ir.UINT64, memo.eviction_key)]
    # Outside any box that its producers cover, bounds and consumers' tails make it compute garbage.
    covered = (end for box in production.covered for side in box for end in side)
    key = (*map(plan.interface.value, (*eviction, *scalars)), *covered)
    memoized = Memoized(array, (funcs, plan.pipeline.relaxed_floats), inputs, bool(eviction))
    mins = tuple(side.low for side in production.computed)
    extents = tuple(index.maximum(side.extent, 0) for side in production.computed)

    def cells(writes: bool) -> Iterator[Expr]:
        return (ir.Crop(array, n, mins, extents, writes) for n in range(len(array.types)))

    missed = Array(f"{array}.missed", (ir.BOOL,), 0, array.location)
    remember = ir.Invoke(Remember(memoized), (*cells(writes=False), *key))
    return ir.block(
        ir.Realize(missed, (), (), (), (), (), (array,)),
        ir.Invoke(Recall(memoized), (ir.Crop(missed, 0, (), (), True), *cells(writes=True), *key)),
        ir.IfThenElse(ir.Call(missed, ()), ir.block(body, remember)),
    )


def _dependencies(
    pipeline: graph.Pipeline, memoized: graph.Func
) -> tuple[tuple[graph.Func, ...], list[Array], list[Expr]]:
    """The Funcs, inputs and scalars that a Func's values come from, short of any memoize_tag."""
    params = {param.var for param in pipeline.params}
    scalars: dict[Expr, None] = {}

    def is_known_early(expr: Expr) -> bool:
        return expr.vars <= params and not expr.has & (Has.CALL | Has.EFFECT | Has.UNDEF)

    def beneath(node: Array | Expr) -> Sequence[Array | Expr]:
        match node:
            case Array():
                func = pipeline.func_of.get(node)
                return list(_parts(pipeline, func, memoized)) if func else ()
            case ir.Intrinsic(op=Op.MEMOIZE_TAG, args=(value, *tags)):
                keys = tags or [value]
                scalars.update((_untagged(key), None) for key in keys if is_known_early(key))
                return [key for key in keys if not is_known_early(key)]
            case ir.Call(array):
                return (array, *node.children)
            case _ if node in params or isinstance(node, ir.Shape):
                scalars[node] = None
        return node.children

    arrays = [
        one for one in ir.postorder(memoized.array, beneath=beneath) if isinstance(one, Array)
    ]
    funcs = tuple(pipeline.func_of[array] for array in arrays if array in pipeline.func_of)
    return funcs, [array for array in arrays if array not in pipeline.func_of], list(scalars)


def _untagged(expr: Expr) -> Expr:
    def value_of(node: Expr) -> Expr:
        is_tag = isinstance(node, ir.Intrinsic) and node.op is Op.MEMOIZE_TAG
        value: Expr = node.children[0] if is_tag else node
        return value

    untagged: Expr = ir.rewrite(expr, value_of, only_where=Has.COMPOSITE)
    return untagged


def _parts(
    pipeline: graph.Pipeline, func: graph.Func, memoized: graph.Func
) -> Iterator[Array | Expr]:
    """What one Func is made of. It is refused if that includes something that no key can hold."""
    cannot = f"Func {memoized.name} cannot be memoized, since it depends on"
    if func.extern:
        function = func.extern.function
        types = function.signature.parameters if isinstance(function, NativeFunction) else ()
        for type_, argument in zip(types, func.extern.arguments, strict=False):
            if type_ is ir.HANDLE and isinstance(argument, ir.Var):
                remedy = "Wrap it in hl.memoize_tag, with what identifies the data behind it."
                _refuse(memoized, f"{cannot} the Handle parameter {argument.name}.", remedy)
        yield from func.extern.arguments
        return
    for stage in (variant for one in func.stages for variant in one.variants):
        definition = stage.definition
        if func.array in pipeline.outputs and any(v.has & Has.UNDEF for v in definition.values):
            problem = f"{cannot} what the output {func.name} held before the run."
            _refuse(memoized, problem, "Pass those contents as an input.")
        yield from definition.expressions
        yield from (bound for rvar in definition.domain for bound in (rvar.min, rvar.extent))
        yield from (entry.condition for entry in stage.specializations)


def skip_producers_on_hits(stmt: Stmt) -> Stmt:
    """Moves what is computed only for a memoized production to where its cache has missed."""
    if not stmt.has & Has.INVOKE:
        return stmt
    if not isinstance(stmt, ir.Block):
        children = [skip_producers_on_hits(c) if isinstance(c, Stmt) else c for c in stmt.children]
        rebuilt: Stmt = ir.rebuild(stmt, children)
        return rebuilt
    stmts = list(map(skip_producers_on_hits, stmt.stmts))
    for position, one in enumerate(stmts):
        if miss := _miss_in(one):
            moved = ir.block(*_take_producers(stmts, position), miss.then)
            stmts[position] = _with_miss(one, miss.replace(then=moved))
    return ir.block(*stmts)


def _miss_in(stmt: Stmt) -> ir.IfThenElse | None:
    """The branch that computes a memoized production, if that is all that `stmt` does."""
    match stmt:
        case ir.Block((ir.Realize(), ir.Invoke(Recall()), ir.IfThenElse() as miss)):
            return miss
        case ir.ProducerConsumer(body=inner) | ir.IfThenElse(then=inner, otherwise=ir.NOTHING):
            return _miss_in(inner)
    return None


def _with_miss(stmt: Stmt, miss: Stmt) -> Stmt:
    if isinstance(stmt, ir.Block):
        return ir.block(*stmt.stmts[:-1], miss)
    is_inner = (isinstance(child, Stmt) and child is not ir.NOTHING for child in stmt.children)
    children = [
        _with_miss(c, miss) if inner else c
        for c, inner in zip(stmt.children, is_inner, strict=True)
    ]
    rebuilt: Stmt = ir.rebuild(stmt, children)
    return rebuilt


def _take_producers(stmts: list[Stmt], position: int) -> list[Stmt]:
    """Blanks and returns the earlier statements whose arrays only the one at `position` needs."""
    local = {stmt.array for stmt in stmts[:position] if isinstance(stmt, ir.Realize)}
    wanted, shared = _mentioned(stmts[position]), _mentioned(*stmts[position + 1 :])
    shared |= _produced(stmts[position])  # even if no reader of it is left
    taken: list[Stmt] = []
    for earlier in reversed(range(position)):
        stmt = stmts[earlier]
        arrays = {stmt.array} if isinstance(stmt, ir.Realize) else _produced(stmt)
        if arrays & wanted and arrays <= local - shared:
            taken.append(stmt)
            stmts[earlier] = ir.NOTHING
            wanted |= _mentioned(stmt)
        else:
            shared |= _mentioned(stmt)
    return taken[::-1]


def _mentioned(*stmts: Stmt) -> set[Array]:
    kinds = (ir.Call, ir.Crop, ir.ProducerConsumer)
    return {node.array for node in ir.postorder(*stmts) if isinstance(node, kinds)}


def _produced(stmt: Stmt) -> set[Array]:
    """What a statement computes for those after it."""
    inner = list(ir.substatements(stmt))
    produced = {one.array for one in inner if isinstance(one, ir.ProducerConsumer)}
    return produced - {one.array for one in inner if isinstance(one, ir.Realize)}
