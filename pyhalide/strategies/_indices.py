"""Unusual coordinates, for bounds inference, monotonicity and the simplifier to reason about.

None is much larger than its operands, so regions stay small.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.strategies._choices import Choices

# Over the coordinates a, b and c, a small number k, and a divisor d.
_FORMS = (
    "{a} + {k}",
    "{k} - {a}",
    "{a} / {d}",
    "{a} % {d}",
    "{a} / -{d}",
    "({a} + {b}) / 2",
    "({a} - {b}) / 2",
    "({a} * {d} + {k}) / {d}",
    "({a} * 2 + {b}) / 3",
    "{a} / {d} * {d}",
    "{a} - {a} % {d}",
    "{a} / {d} + {b} % {d}",
    "({a} * 2 + {k}) % 4",
    "{a} % 7 * ({b} % 2)",
    "hl.clamp({a}, -2, 2) * hl.clamp({b}, -1, 2)",
    "{a} / hl.clamp({b}, -2, 3)",
    "{a} % hl.clamp({b}, -2, 3)",
    "hl.clamp({a}, -3, 3) * hl.min(shift, -1)",
    "hl.clamp({a}, -{d}, -1) % {d}",
    "({a} % 2 - 2) % {d}",
    "hl.select({a} * 2 == {k}, {b}, {a})",
    "{a} / shift",
    "{a} % count",
    "{a} + count",
    "hl.min({a}, {b})",
    "hl.max({a}, {b})",
    "hl.min({a}, {k})",
    "hl.max({a}, {k})",
    "hl.clamp({a}, shift, count)",
    "hl.clamp({a}, {b}, {c})",
    "hl.select({a} < {b}, {c}, {a})",
    "hl.select({a} > {k}, {b}, {k})",
    "hl.select({a} == {k}, {k}, {b})",
    "hl.select(shift < 0, {a}, {k} - {b})",
    "hl.mux({a} % 3, [{a}, {b}, {c}])",
    "{a} + hl.i32({b} < {k})",
    "hl.likely({a})",
    "hl.unsafe_promise_clamped({a} % {d}, 0, 3)",
    "{a} >> 1",
    "{a} & 5",
    # Halide needs these two clamped, and would simplify constant limits away.
    "hl.clamp({a} % 4 | {b} % 3, shift - 2, shift + 5)",
    "hl.clamp({a} % 4 ^ 1, shift - 2, shift + 5)",
    "~{a}",
    "hl.i32(hl.absd({a}, {b})) / 2",
    "hl.i32(hl.u8({a}) / 64)",
    "hl.i32(hl.i8({a} * 50) >> 5)",
    "hl.i32((hl.u8({a}) + 253) / 50)",
    "hl.i32(hl.i16({a}) / {d} % 9)",
    "hl.i32(hl.min(hl.u16({a}), hl.u16(5)))",
    "hl.i32(hl.clamp(hl.i64({a}), -3, 4))",
    "hl.i32(hl.saturating_cast(hl.UInt(8), {a} * 40) / 40)",
    "hl.i32({a} * 0.75)",
    "hl.i32(hl.floor({a} * 0.5 + 0.25))",
    "hl.i32(hl.round(hl.clamp({a} * -0.75, -3, 3)))",
)


def draw_index(choices: Choices, places: Sequence[str], depth: int = 2) -> str:
    """An int32 expression over `places`. It always mentions the first."""
    form = choices.pick(_FORMS)
    operands = {}
    for name in (name for name in "abc" if f"{{{name}}}" in form):
        leaves = places if name == "a" else [choices.pick(places), *places]
        is_nested = depth > 1 and choices.chance(45)
        text = draw_index(choices, leaves, depth - 1) if is_nested else leaves[0]
        operands[name] = f"hl.i32({text})" if text.replace(".", "").isidentifier() else f"({text})"
    k, d = choices.between(-2, 4), choices.pick((2, 3, 4))
    return f"({form.format(**operands, k=f'({k})', d=d)})"
