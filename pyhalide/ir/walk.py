"""The walker. It keeps its own stack and visits a shared node once, so depth costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

from pyhalide.ir.expr import Expr, Load, Span, Var
from pyhalide.ir.node import Has, Node
from pyhalide.ir.stmt import Allocate, For, Free, LetStmt, Stmt, Store
from pyhalide.ir.symbols import Memory

T = TypeVar("T")
Filter = Callable[[Any], object]


def postorder(
    *roots: Hashable,
    enter: Filter | None = None,
    done: Container[Any] = (),
    beneath: Callable[[Any], Sequence[Hashable]] = attrgetter("children"),
) -> Iterator[Any]:
    """Each distinct node once, after the nodes `beneath` it, left to right.

    Nodes that are in `done`, or that `enter` refuses, are left out along with all beneath them.
    Given `beneath`, it walks any other graph too.
    """
    seen: set[Hashable] = set()
    stack: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node in seen or node in done:
                continue
            seen.add(node)
            if enter is None or enter(node):
                if children := beneath(node):
                    stack.append((node, iter(children)))
                    break
                yield node
        else:
            parent = stack.pop()[0]
            if stack:
                yield parent


def noted(analysis: Callable[[Any], T]) -> Callable[[Expr], T]:
    """Keeps the results of an analysis in each node's `notes`.

    It runs from the leaves up, so it may call itself on children without growing the stack. A
    result must not hold the node, or one above it: the table of nodes would keep both alive.
    """
    key = analysis.__qualname__

    def is_new(node: Expr) -> bool:
        return key not in node.notes

    @wraps(analysis)
    def lookup(root: Expr) -> T:
        notes: dict[str, T] = root.notes
        if key not in notes:
            for child in root.children:
                if key not in child.notes:
                    for node in postorder(child, enter=is_new):
                        node.notes[key] = analysis(node)
            notes[key] = analysis(root)
        return notes[key]

    return lookup


def fold(root: Node, combine: Callable[[Any, list[T]], T], memo: dict[Any, T] | None = None) -> T:
    """`combine(node, results of its children)`, from the leaves up."""
    results = {} if memo is None else memo
    for node in postorder(root, done=results):
        results[node] = combine(node, [results[child] for child in node.children])
    return results[root]


def rebuild(node: Any, children: list[Any]) -> Any:
    """`node` over `children`; the very same node if they are its own."""
    return node if tuple(children) == node.children else node.with_children(children)


def transform(
    root: Node,
    combine: Callable[[Any, list[Any]], Any],
    enter: Filter | None = None,
    memo: dict[Any, Any] | None = None,
) -> Any:
    """Like `fold`, from nodes to nodes. Those that `enter` refuses stay as they are."""
    results = {} if memo is None else memo
    known = results.get
    for node in postorder(root, enter=enter, done=results):
        results[node] = combine(node, list(map(known, node.children, node.children)))
    return known(root, root)


def rewrite(root: Node, rule: Callable[[Any], Any], only_where: int = 0) -> Any:
    """Applies `rule` to each node once its children are rewritten.

    With `only_where`, nodes that have none of those bits of `Has` are skipped.
    """
    enter = (lambda node: node.has & only_where) if only_where else None
    return transform(root, lambda node, children: rule(rebuild(node, children)), enter)


def find(root: Node, kind: type[T], only_where: int = 0) -> list[T]:
    """The distinct nodes of one class, innermost first."""
    enter = (lambda node: node.has & only_where) if only_where else None
    return [node for node in postorder(root, enter=enter) if isinstance(node, kind)]


def substatements(root: Stmt) -> Iterator[Stmt]:
    """The distinct statements in `root`, innermost first, and then `root`."""
    return postorder(root, enter=lambda node: isinstance(node, Stmt))


def substitute(
    root: Node, values: Mapping[Var, Expr], build: Callable[[Any, list[Any]], Any] = rebuild
) -> Any:
    """Replaces Vars that are free in `root`. `build` makes each node whose children may differ."""
    names = frozenset(values)

    def mentions(node: Node) -> bool:
        return not isinstance(node, Expr) or not names.isdisjoint(node.vars)

    return transform(root, build, mentions, dict(values))


def instantiate(
    body: Stmt, values: Mapping[Var, Expr], build: Callable[[Any, list[Any]], Any] = rebuild
) -> Stmt:
    """Like `substitute`, for a copy of `body`: the Vars and memory that it binds are fresh."""
    fresh: dict[Any, Any] = {}
    for stmt in substatements(body):
        if isinstance(stmt, (For, LetStmt)):
            fresh[stmt.var] = stmt.var.twin()
        elif isinstance(stmt, Allocate):
            fresh[stmt.memory] = Memory(stmt.memory.name, stmt.memory.type, stmt.memory.array)
    replaced = {**{old: new for old, new in fresh.items() if isinstance(old, Var)}, **values}
    names = frozenset(replaced)
    has_memory = any(isinstance(old, Memory) for old in fresh)

    def mentions(node: Node) -> bool:
        if not isinstance(node, Expr) or not names.isdisjoint(node.vars):
            return True
        return has_memory and bool(node.has & Has.LOAD)

    def rebind(node: Any, children: list[Any]) -> Any:
        if isinstance(node, _NAMES_A_SYMBOL) and node.fields[0] in fresh:
            node = type(node)(fresh[node.fields[0]], *node.fields[1:])
        return build(node, children)

    copy: Stmt = transform(body, rebind, mentions, replaced)
    return copy


_NAMES_A_SYMBOL = (For, LetStmt, Allocate, Free, Load, Span, Store)  # in their first field
