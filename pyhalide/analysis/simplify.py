"""The simplifier. It knows nothing of context: what is known of a Var is written on the Var."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeGuard, TypeVar, overload

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import INDEX_ARITHMETIC, as_index, compares_coordinates
from pyhalide.analysis.folding import fold_constants
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.ranges import never_positive
from pyhalide.analysis.rules import apply_rules
from pyhalide.ir import INDEX, NOTHING, Const, Expr, Has, Node, Stmt, Var

N = TypeVar("N", Expr, Stmt)

_SIMPLE = "simple"  # the note on an expression that this module made

_INDEX_COMPARISONS: dict[type, Callable[[Expr, Expr], Expr]] = {
    ir.LT: index.less,
    ir.LE: index.less_equal,
    ir.EQ: index.equal,
    ir.NE: lambda a, b: index.negate(index.equal(a, b)),
}


def simplify(root: N) -> N:
    """An equal node in normal form. It may be defined where `root` is poison."""
    simple: N = ir.transform(root, _simple, enter=_may_simplify)
    return simple


def replace(root: N, values: Mapping[Var, Expr]) -> N:
    """Substitutes for Vars, and simplifies what that changes."""
    changes = {var: value for var, value in values.items() if value is not var}
    result: N = ir.substitute(root, changes, resimplify) if changes else root
    return result


def resimplify(node: Any, children: list[Any]) -> Any:
    """Like `ir.rebuild`, and simplifies the node if its children, which are simple, are new."""
    return node if tuple(children) == node.children else _simple(node, children)


@overload
def make(node: Expr) -> Expr: ...
@overload
def make(node: Stmt) -> Stmt: ...
def make(node: Node) -> Node:
    """Simplifies a new node over simple children."""
    simple: Node = _simple(node, list(node.children))
    return simple


def assuming(condition: Expr, root: N) -> N:
    """`root`, without the choices between indices that `condition` settles."""
    facts = [difference(c.a, c.b) for c in index.conjuncts(condition) if is_index_bound(c)]

    def follows(excess: Linear) -> bool:
        return any(never_positive(excess.plus(fact, -1), effort=0) for fact in facts)

    def settle(node: Any, children: list[Any]) -> Any:
        if isinstance(node, (ir.Extremum, ir.LE)) and node.a.type is INDEX:
            a, b = children
            if follows(difference(a, b)):
                return ir.TRUE if isinstance(node, ir.LE) else a if isinstance(node, ir.Min) else b
            if isinstance(node, ir.Extremum) and follows(difference(b, a)):
                return b if isinstance(node, ir.Min) else a
        return resimplify(node, children)

    def may_settle(node: Node) -> bool:
        return bool(node.has & Has.CHOICE) and not (
            isinstance(node, Expr) and node.vars.isdisjoint(condition.vars)
        )

    result: N = ir.transform(root, settle, may_settle) if facts else root
    return result


def is_index_bound(node: Expr) -> TypeGuard[ir.LE]:
    return isinstance(node, ir.LE) and node.a.type is INDEX


def _may_simplify(node: Node) -> bool:
    return bool(node.children) and not (isinstance(node, Expr) and _SIMPLE in node.notes)


def _simple(node: Any, children: list[Any]) -> Any:
    if isinstance(node, Stmt):
        return _simple_stmt(ir.rebuild(node, children))
    if node.type is INDEX:
        result = _simple_index(node, children)
    elif node.type.lanes > 1 or isinstance(node, _OPAQUE):
        result = ir.rebuild(node, children)
    else:
        result = _simple_value(node, children)
    result.notes[_SIMPLE] = True
    return result


def _simple_index(node: Expr, children: list[Expr]) -> Expr:
    if isinstance(node, ir.Sum):
        terms = zip(map(linear, children), node.coefficients, strict=True)
        return reduce(lambda total, term: total.plus(*term), terms, linear(node.constant)).expr()
    if arithmetic := INDEX_ARITHMETIC.get(type(node)):
        return arithmetic(*children)
    if isinstance(node, ir.Select):
        return index.select(*children)
    if isinstance(node, ir.Cast) and children[0].type.is_integer:
        return as_index(children[0])
    rebuilt: Expr = ir.rebuild(node, children)
    return rebuilt


def _simple_value(node: Expr, children: list[Expr]) -> Expr:
    if isinstance(node, ir.Comparison):
        if children[0].type is INDEX:
            return _INDEX_COMPARISONS[type(node)](*children)
        if compares_coordinates(*children):
            return _INDEX_COMPARISONS[type(node)](*map(as_index, children))
    elif isinstance(node, ir.Mod) and compares_coordinates(*children):
        # Unrolling settles the phase of a position, wherever that is used.
        if (phase := index.as_int(index.modulo(*map(as_index, children)))) is not None:
            return ir.const(node.type, phase)
    elif isinstance(node, ir.Not) and children[0].has & Has.CHOICE:
        return index.negate(children[0])
    elif index.is_likely(node) and node.type is ir.BOOL:
        return index.likely(children[0])
    node = ir.rebuild(node, children)
    if isinstance(node, ir.Cast) and node.value.type is INDEX:
        number = index.as_int(node.value)
        is_defined = number is not None and (node.type.is_float or node.type.wrap(number) == number)
        return ir.const(node.type, number) if number is not None and is_defined else node
    if all(isinstance(child, Const) for child in children) and not node.has & _UNFOLDED:
        return fold_constants(node)
    rewritten = apply_rules(node)
    return node if rewritten is node else simplify(rewritten)


_OPAQUE = (ir.Call, ir.Load, ir.Crop, ir.Span, ir.Effect)
_UNFOLDED = Has.COMPOSITE | Has.UNDEF | Has.HINT | Has.PROMISE


def _simple_stmt(stmt: Stmt) -> Stmt:
    match stmt:
        case ir.For(var, start, extent, kind, body):
            if body is NOTHING or index.value_range(extent)[1] <= 0:
                return NOTHING
            if index.value_range(extent)[1] == 1 and not (start.has & Has.READ or kind.is_on_gpu):
                once = ir.IfThenElse(index.less(0, extent), replace(body, {var: start}))
                return _simple_stmt(once)
        case ir.IfThenElse(condition, then, otherwise):
            if isinstance(condition, Const) or then is otherwise:
                return otherwise if condition is ir.FALSE else then
        case ir.AssertStmt(ir.TRUE) | ir.Provide(mask=ir.FALSE) | ir.Store(mask=ir.FALSE):
            return NOTHING
        case ir.Atomic(ir.NOTHING) | ir.Async(body=ir.NOTHING):
            return NOTHING
        case ir.Block(stmts):
            for at, let in enumerate(stmts):
                if isinstance(let, ir.LetStmt) and not let.value.children:
                    return _without_trivial_lets(stmts[:at], stmts[at:])
    return stmt


def _without_trivial_lets(before: tuple[Stmt, ...], rest: tuple[Stmt, ...]) -> Stmt:
    """A let of a constant or of another Var gives way to its value."""
    values: dict[Var, Expr] = {}
    kept = list(before)
    for stmt in rest:
        stmt = replace(stmt, values)
        if isinstance(stmt, ir.LetStmt) and not stmt.value.children:
            values[stmt.var] = stmt.value
        else:
            kept.append(stmt)
    return ir.block(*kept)
