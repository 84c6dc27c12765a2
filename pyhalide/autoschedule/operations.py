"""The arithmetic that a stage does for one point, counted by kind."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pyhalide import ir
from pyhalide.analysis.coordinates import is_coordinate
from pyhalide.codegen.c.guesses import has_series
from pyhalide.ir.expansions import expand_all
from pyhalide.ir.ops import LIBM_OPS

_FOR_A_CONSTANT_DIVISOR = 4  # multiplies and shifts


class Operations(NamedTuple):
    """Counts, and for the kinds that have vector instructions also the bytes of their results."""

    simple: float = 0
    simple_bytes: float = 0
    multiplies: float = 0
    multiply_bytes: float = 0
    conversions: float = 0
    conversion_bytes: float = 0
    divisions: float = 0
    division_bytes: float = 0
    integer_divisions: float = 0
    library_calls: float = 0
    series: float = 0  # those of the calls that a CPU can work out in vectors
    on_indices: float = 0
    on_floats: float = 0

    @property
    def total(self) -> float:
        vectors = self.simple + self.multiplies + self.conversions + self.divisions
        return vectors + self.integer_divisions + self.library_calls

    @property
    def total_bytes(self) -> float:
        return self.simple_bytes + self.multiply_bytes + self.conversion_bytes + self.division_bytes

    def plus(self, other: Operations, times: float) -> Operations:
        return Operations(*(a + b * times for a, b in zip(self, other, strict=True)))


_BYTES_OF = {
    "simple": "simple_bytes",
    "multiplies": "multiply_bytes",
    "conversions": "conversion_bytes",
    "divisions": "division_bytes",
}


def operations_in(roots: Iterable[ir.Expr]) -> Operations:
    """Each distinct node counts once, unless it is the same at every point."""
    counts: Counter[str] = Counter()
    for node in ir.postorder(*map(expand_all, roots), enter=_varies):
        kind, count = _kind(node)
        counts[kind] += count
        counts["on_floats"] += count * node.type.is_float
        counts["series"] += has_series(node)
        if kind in _BYTES_OF:
            width = max(_bytes(one) for one in (node, *node.children))
            counts[_BYTES_OF[kind]] += count * width
    return Operations(**counts)


def has_phases(roots: Iterable[ir.Expr]) -> bool:
    """Whether they divide a coordinate, or test it for equality."""
    return any(
        isinstance(node, ir.Div | ir.Mod | ir.EQ | ir.NE)
        and not (node.a.type.is_float or node.has & ir.Has.READ)
        for node in ir.postorder(*map(expand_all, roots), enter=_varies)
    )


def _varies(node: ir.Expr) -> bool:
    return bool(node.has & ir.Has.READ) or any(map(is_coordinate, node.vars))


def _bytes(node: ir.Expr) -> int:
    return 4 if node.type.is_index else node.type.bytes


def _kind(node: ir.Expr) -> tuple[str, int]:
    if isinstance(node, ir.Var | ir.Call | ir.Reinterpret):
        return "simple", 0
    if node.type.is_index or (isinstance(node, ir.Comparison) and node.a.type.is_index):
        if node.has & ir.Has.READ:
            return "simple", 1
        return "on_indices", int(not isinstance(node, ir.Sum))
    match node:
        case ir.Mul():
            return "multiplies", 1
        case ir.Cast(value=value) if _bytes(value) != _bytes(node):
            return "conversions", 1
        case ir.Div(b=ir.Const(value=b)) | ir.Mod(b=ir.Const(value=b)) if _is_power_of_two(b):
            return "simple", 1
        case ir.Div() | ir.Intrinsic(op=ir.Op.SQRT) if node.type.is_float:
            return "divisions", 1
        case ir.Div(b=divisor) | ir.Mod(b=divisor):
            if isinstance(divisor, ir.Const):
                return "multiplies", _FOR_A_CONSTANT_DIVISOR
            # Vectors are divided as floats, if those have enough digits.
            return ("integer_divisions", 1) if node.type.max > ir.INT32.max else ("divisions", 3)
        case ir.Intrinsic(op=op) if op in LIBM_OPS:
            return "library_calls", 1
    return "simple", 1


def _is_power_of_two(value: float) -> bool:
    return abs(math.frexp(value)[0]) == 0.5
