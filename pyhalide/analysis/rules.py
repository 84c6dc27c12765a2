"""Rewrite rules for scalar data. Indices have a normal form instead.

A rule keeps every bit of a defined value, under wrapping and with NaNs and signed zeros, though it
may give a value where there was poison. Its result is cheaper than what it matched, so rewriting
ends. `patterns` describes the notation.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property
from types import CodeType

from pyhalide import ir
from pyhalide.analysis import patterns
from pyhalide.analysis.patterns import Bindings, Head, Operation, Pattern
from pyhalide.ir import Expr, Has, Type

BOOLS = (ir.BOOL,)
UNSIGNED = (ir.UINT8, ir.UINT16, ir.UINT32, ir.UINT64)
INTEGERS = (*UNSIGNED, ir.INT8, ir.INT16, ir.INT32, ir.INT64)
FLOATS = (ir.FLOAT32, ir.FLOAT64)
NUMBERS = (*INTEGERS, *FLOATS)
EXACT = (*BOOLS, *INTEGERS)
ALL_TYPES = (*BOOLS, *NUMBERS)
_DATA_TYPES = frozenset(ALL_TYPES)


@dataclass(frozen=True)
class Rule:
    """`before` becomes `after` if T is one of `types`, and the Python condition `when` holds."""

    before: str
    after: str
    types: tuple[Type, ...]
    when: str = "True"

    def __str__(self) -> str:
        return f"{self.before} -> {self.after}"

    @cached_property
    def forms(self) -> tuple[Operation, ...]:
        of_integers = all(type_.is_integer for type_ in self.types)
        forms = patterns.commuted(patterns.parse(self.before), of_integers)
        return tuple(form for form in forms if isinstance(form, Operation))

    def allows(self, bound: Bindings) -> bool:
        return bound.get("T", ir.BOOL) in self.types and bool(
            patterns.compute(self._condition, bound, _FUNCTIONS)
        )

    def result(self, type_: Type, bound: Bindings) -> Expr:
        return patterns.build(self._result, type_, bound, _FUNCTIONS)

    @cached_property
    def _condition(self) -> CodeType:
        return compile(self.when, "<rule>", "eval")

    @cached_property
    def _result(self) -> Pattern:
        return patterns.parse(self.after)


def _holds(wide: Type, narrow: Type) -> bool:
    """Whether a cast from `narrow` to `wide` keeps every value."""
    if narrow.is_float:
        return wide.is_float and wide.bits >= narrow.bits
    if wide.is_float:
        return wide.round(narrow.max) == narrow.max
    return wide.min <= narrow.min and narrow.max <= wide.max


def _is_power_of_two(value: float) -> bool:
    if isinstance(value, int):
        return value > 0 and value.bit_count() == 1
    return math.frexp(value)[0] == 0.5


_FUNCTIONS = {
    "holds": _holds,
    "widens": lambda wide, narrow: wide.is_integer and _holds(wide, narrow),
    "fits": lambda type_, value: type_.min <= value <= type_.max,
    "is_power_of_two": _is_power_of_two,
    "isfinite": math.isfinite,
}

_ROUNDINGS = ("floor", "ceil", "round", "trunc")
_ORDERINGS = ("<", "<=")
_COMPARISONS = ("==", "!=", *_ORDERINGS)
_K_WITHIN_T = "widens(U, T) and fits(T, k)"
_K_BEYOND_T = "widens(U, T) and not fits(T, k)"

RULES = (
    # Arithmetic. For floats, x + 0 is not x when x is -0, and x * 0 may be NaN.
    Rule("x + 0", "x", INTEGERS),
    Rule("x + -0.0", "x", FLOATS),
    Rule("x - 0", "x", NUMBERS),
    Rule("x - x", "0", INTEGERS),
    Rule("(x + y) - y", "x", INTEGERS),
    Rule("(x - y) + y", "x", INTEGERS),
    Rule("x + (0 - y)", "x - y", INTEGERS),
    Rule("x - (0 - y)", "x + y", INTEGERS),
    Rule("(x + c) + d", "x + {c + d}", INTEGERS, when="T.wraps or fits(T, c + d)"),
    Rule("(x + c) - d", "x + {c - d}", INTEGERS, when="T.wraps or fits(T, c - d)"),
    Rule("(x - c) + d", "x + {d - c}", INTEGERS, when="T.wraps or fits(T, d - c)"),
    Rule("(x - c) - d", "x - {c + d}", INTEGERS, when="T.wraps or fits(T, c + d)"),
    Rule("x * 0", "0", INTEGERS),
    Rule("x * 1", "x", NUMBERS),
    Rule("(x * c) * d", "x * {c * d}", INTEGERS, when="T.wraps or fits(T, c * d)"),
    Rule("x / 0", "0", INTEGERS),
    Rule("0 / x", "0", INTEGERS),
    Rule("x / 1", "x", NUMBERS),
    Rule("(x / c) / d", "x / {c * d}", INTEGERS, when="c > 0 and d > 0 and fits(T, c * d)"),
    Rule("x / c", "x >> {c.bit_length() - 1}", UNSIGNED, when="is_power_of_two(c)"),
    Rule("x / c", "x * {1 / c}", FLOATS, when="is_power_of_two(abs(c)) and isfinite(T.round(1/c))"),
    Rule("x % 0", "0", INTEGERS),
    Rule("x % 1", "0", INTEGERS),
    Rule("0 % x", "0", INTEGERS),
    Rule("x % c", "x & {c - 1}", UNSIGNED, when="is_power_of_two(c)"),
    Rule("(x % c) % d", "x % d", INTEGERS, when="c > 0 and d > 0 and c % d == 0"),
    # Extrema.
    Rule("min(x, x)", "x", NUMBERS),
    Rule("max(x, x)", "x", NUMBERS),
    Rule("min(x, c)", "x", INTEGERS, when="c == T.max"),
    Rule("max(x, c)", "x", INTEGERS, when="c == T.min"),
    Rule("min(x, c)", "c", INTEGERS, when="c == T.min"),
    Rule("max(x, c)", "c", INTEGERS, when="c == T.max"),
    Rule("min(min(x, c), d)", "min(x, {min(c, d)})", INTEGERS),
    Rule("max(max(x, c), d)", "max(x, {max(c, d)})", INTEGERS),
    Rule("min(min(x, y), y)", "min(x, y)", INTEGERS),
    Rule("max(max(x, y), y)", "max(x, y)", INTEGERS),
    Rule("max(min(x, y), x)", "x", INTEGERS),
    Rule("min(max(x, y), x)", "x", INTEGERS),
    Rule("min(U(x), k)", "U(x)", INTEGERS, when="widens(U, T) and k >= T.max"),
    Rule("max(U(x), k)", "U(x)", INTEGERS, when="widens(U, T) and k <= T.min"),
    # Bits.
    Rule("x & 0", "0", INTEGERS),
    Rule("x & c", "x", INTEGERS, when="c == T.wrap(-1)"),
    Rule("x & x", "x", INTEGERS),
    Rule("(x & c) & d", "x & {c & d}", INTEGERS),
    Rule("U(x) & k", "U(x)", UNSIGNED, when="widens(U, T) and k & T.max == T.max"),
    Rule("x | 0", "x", INTEGERS),
    Rule("x | x", "x", INTEGERS),
    Rule("x ^ 0", "x", INTEGERS),
    Rule("x ^ x", "0", INTEGERS),
    Rule("~~x", "x", INTEGERS),
    Rule("x << 0", "x", INTEGERS),
    Rule("x >> 0", "x", INTEGERS),
    Rule("(x << c) << d", "x << {c + d}", INTEGERS, when="c > 0 and d > 0 and c + d < T.bits"),
    Rule("(x >> c) >> d", "x >> {c + d}", INTEGERS, when="c > 0 and d > 0 and c + d < T.bits"),
    # Casts and rounding.
    Rule("T(x)", "x", ALL_TYPES),
    Rule("V(U(x))", "V(x)", ALL_TYPES, when="holds(U, T)"),
    Rule("V(U(x))", "V(x)", EXACT, when="U.is_integer and V.is_integer and V.bits <= U.bits"),
    Rule("bits(T, x)", "x", NUMBERS),
    Rule("bits(V, bits(U, x))", "bits(V, x)", NUMBERS),
    Rule("U(trunc(x))", "U(x)", FLOATS, when="U.is_integer"),
    Rule("abs(abs(x))", "abs(x)", FLOATS),
    *(Rule(f"{f}({f}(x))", f"{f}(x)", FLOATS) for f in _ROUNDINGS),
    *(Rule(f"{f}(U(x))", "U(x)", EXACT) for f in _ROUNDINGS),
    # Comparisons. A NaN is not equal to itself, and is neither less nor more than anything.
    Rule("x == x", "True", EXACT),
    Rule("x != x", "False", EXACT),
    Rule("x < x", "False", NUMBERS),
    Rule("x <= x", "True", INTEGERS),
    Rule("x < c", "False", INTEGERS, when="c == T.min"),
    Rule("c < x", "False", INTEGERS, when="c == T.max"),
    Rule("x <= c", "True", INTEGERS, when="c == T.max"),
    Rule("c <= x", "True", INTEGERS, when="c == T.min"),
    Rule("not x == y", "x != y", ALL_TYPES),
    Rule("not x != y", "x == y", ALL_TYPES),
    Rule("not x < y", "y <= x", INTEGERS),
    Rule("not x <= y", "y < x", INTEGERS),
    # A widened operand is compared in its own type, unless the constant is beyond that.
    *(Rule(f"U(x) {op} U(y)", f"x {op} y", NUMBERS, when="holds(U, T)") for op in _COMPARISONS),
    *(Rule(f"U(x) {op} k", f"x {op} {{k}}", INTEGERS, when=_K_WITHIN_T) for op in _COMPARISONS),
    *(Rule(f"U(x) {op} k", f"{{0 {op} k}}", EXACT, when=_K_BEYOND_T) for op in _COMPARISONS),
    *(Rule(f"k {op} U(x)", f"{{k}} {op} x", INTEGERS, when=_K_WITHIN_T) for op in _ORDERINGS),
    *(Rule(f"k {op} U(x)", f"{{k {op} 0}}", EXACT, when=_K_BEYOND_T) for op in _ORDERINGS),
    Rule("U(p) != 0", "p", BOOLS),
    Rule("U(p) == 0", "not p", BOOLS),
    # Logic.
    Rule("not not p", "p", BOOLS),
    Rule("p and True", "p", BOOLS),
    Rule("p and False", "False", BOOLS),
    Rule("p and p", "p", BOOLS),
    Rule("p and not p", "False", BOOLS),
    Rule("p or True", "True", BOOLS),
    Rule("p or False", "p", BOOLS),
    Rule("p or p", "p", BOOLS),
    Rule("p or not p", "True", BOOLS),
    Rule("p == True", "p", BOOLS),
    Rule("p == False", "not p", BOOLS),
    Rule("p != True", "not p", BOOLS),
    Rule("p != False", "p", BOOLS),
    # Selects.
    Rule("select(True, x, y)", "x", ALL_TYPES),
    Rule("select(False, x, y)", "y", ALL_TYPES),
    Rule("select(p, x, x)", "x", ALL_TYPES),
    Rule("select(not p, x, y)", "select(p, y, x)", ALL_TYPES),
    Rule("select(p, select(p, x, y), z)", "select(p, x, z)", ALL_TYPES),
    Rule("select(p, x, select(p, y, z))", "select(p, x, z)", ALL_TYPES),
    Rule("select(p, True, y)", "p or y", BOOLS),
    Rule("select(p, x, False)", "p and x", BOOLS),
    Rule("select(p, c, d)", "not p", BOOLS, when="d and not c"),
    Rule("select(x < y, x, y)", "min(x, y)", NUMBERS),
    Rule("select(y < x, x, y)", "max(x, y)", NUMBERS),
    Rule("select(x <= y, x, y)", "min(x, y)", INTEGERS),
    Rule("select(y <= x, x, y)", "max(x, y)", INTEGERS),
)


def apply_rules(node: Expr) -> Expr:
    """`node` after the first rule that matches at its root, or else `node` itself."""
    if node.has & Has.UNDEF:  # to drop an undef would be to bring back a store
        return node
    for rule, form in _candidates(node.type, *map(patterns.head_of, (node, *node.children))):
        bound = patterns.new_bindings()
        if patterns.match(form, node, bound, _DATA_TYPES) and rule.allows(bound):
            return rule.result(node.type, bound)
    return node


@cache
def _candidates(type_: Type, head: Head, *operands: Head) -> tuple[tuple[Rule, Operation], ...]:
    """The forms that could match, going by a node's type and the heads of its top two levels."""
    return tuple(
        (rule, form)
        for rule in RULES
        for form in rule.forms
        if form.head is head
        and all(map(patterns.may_match, form.operands, operands))
        and (type_ in rule.types or not patterns.has_type_t(form))
    )
