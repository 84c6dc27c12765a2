"""When the values that a stage reads can matter to it. Where none can, their Func is skipped.

Both sides of a select are still loaded, so a skipped Func keeps its storage.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.ir import TRUE, Array, Expr, Has
from pyhalide.lower.cases import either


def conditional_uses(roots: Iterable[Expr], readers: Sequence[Expr]) -> dict[Array, Expr]:
    """For arrays that do not always reach `roots`, a condition that holds wherever they do.

    `readers` are the nodes beneath `roots` that read something, innermost first.
    """
    tests = {node: _tests(node.condition) for node in readers if isinstance(node, ir.Select)}
    if all(pair == (TRUE, TRUE) for pair in tests.values()):
        return {}
    ways: dict[Expr | Array, list[Expr]] = defaultdict(list, {root: [TRUE] for root in roots})
    for node in reversed(readers):
        # Garbage would break a promise, and lead outside a buffer.
        use = TRUE if node.has & Has.PROMISE else index.any_of(ways[node])
        gates = (TRUE, *tests[node]) if node in tests else (TRUE,) * len(node.children)
        for child, gate in zip(node.children, gates, strict=True):
            ways[child].append(index.all_of((use, gate)))
        if isinstance(node, ir.Call):
            ways[node.array].append(use)
    uses = {key: either(found) for key, found in ways.items() if isinstance(key, Array)}
    return {array: use for array, use in uses.items() if use is not TRUE}


def _tests(condition: Expr) -> tuple[Expr, Expr]:
    """What can be known in advance of whether a condition may hold, and may fail."""

    def is_known_early(test: Expr) -> bool:
        return not test.has & (Has.READ | Has.HINT | Has.PROMISE)  # a hint marks a mere boundary

    return weakened(condition, is_known_early), weakened(index.negate(condition), is_known_early)


def weakened(condition: Expr, keep: Callable[[Expr], bool]) -> Expr:
    """A condition that follows from this one, and has only the tests that `keep` accepts."""

    def parts(node: Expr) -> tuple[Expr, ...]:
        return node.children if isinstance(node, ir.Logical) else ()

    results: dict[Expr, Expr] = {}
    for node in ir.postorder(condition, beneath=parts):
        combine = index.all_of if isinstance(node, ir.And) else index.any_of
        leaf = node if keep(node) else TRUE
        results[node] = combine(results[part] for part in parts(node)) if parts(node) else leaf
    return results[condition]
