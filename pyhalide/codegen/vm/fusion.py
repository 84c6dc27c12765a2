"""Finds the trees of operations that one kernel does in a single pass over its operands."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pyhalide.ir import Add, Expr, Max, Min, Mul, Sub

# A pattern is a node's class and the patterns of its children, or the letter of an operand.
Pattern = tuple[type, Any, Any] | str

_AB, _CD = (Mul, "a", "b"), (Mul, "c", "d")

# By the class of their root, largest first. `_fast/vm_table.py` has their kernels.
_PATTERNS: dict[type, tuple[tuple[str, Pattern], ...]] = {
    Add: (
        ("dot3", (Add, (Add, _AB, _CD), (Mul, "e", "f"))),
        ("dot_add", (Add, (Add, "e", _AB), _CD)),
        ("dot", (Add, _AB, _CD)),
        ("mul_add", (Add, _AB, "c")),
        ("add_add_add", (Add, (Add, (Add, "a", "b"), "c"), "d")),
        ("add_add", (Add, (Add, "a", "b"), "c")),
        ("sub_add", (Add, (Sub, "a", "b"), "c")),
    ),
    Sub: (("mul_sub", (Sub, "c", _AB)),),
    Mul: (("add_mul", (Mul, (Add, "a", "b"), "c")), ("sub_mul", (Mul, (Sub, "a", "b"), "c"))),
    Max: (("clamp", (Max, (Min, "a", "b"), "c")),),
}

# The classes just beneath the root of each, which rule most of them out at a glance.
_INNER = {
    name: {side[0] for side in pattern[1:] if isinstance(side, tuple)}
    for patterns in _PATTERNS.values()
    for name, pattern in patterns
}


def fusions(root: Expr, may_absorb: Callable[[Expr], bool]) -> Iterator[tuple[str, list[Expr]]]:
    """The name and the operands of each fused operation that computes `root`, best first."""

    def matches(pattern: Pattern, node: Expr) -> list[dict[str, Expr]]:
        if isinstance(pattern, str):
            return [{pattern: node}]
        kind, left, right = pattern
        if type(node) is not kind or not (node is root or may_absorb(node)):
            return []
        a, b = node.children
        return [
            first | second
            for x, y in ([(a, b), (b, a)] if kind in (Add, Mul) else [(a, b)])
            for first in matches(left, x)
            for second in matches(right, y)
        ]

    patterns = _PATTERNS.get(type(root), ())
    inner = {type(child) for child in root.children if may_absorb(child)} if patterns else set()
    for name, pattern in patterns:
        if _INNER[name] <= inner:
            for found in matches(pattern, root):
                yield name, [found[letter] for letter in sorted(found)]
