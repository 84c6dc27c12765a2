"""The order in which the operands of an expression are emitted."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.ir import Expr, Has, noted

_FAR_DEEPER = 32


@noted
def _depth(node: Expr) -> int:
    return 1 + max(map(_depth, node.children), default=0)


def operands(node: Expr) -> Sequence[Expr]:
    """Left to right, except that one which is far deeper than the first goes before it.

    In a long chain of selects, every condition would otherwise be live until the chain's end,
    and a compiler takes quadratic time to find registers for them.
    """
    if _depth(node) <= _FAR_DEEPER or node.has & (Has.INVOKE | Has.QUERY):
        return node.children
    deepest = max(node.children, key=_depth)
    is_far_deeper = _depth(deepest) > _depth(node.children[0]) + _FAR_DEEPER
    return (deepest, *node.children) if is_far_deeper else node.children
