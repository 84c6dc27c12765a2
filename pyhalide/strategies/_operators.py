"""Every operator and math function, each in a form that cannot give poison, NaN or infinity."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyhalide.ir import Type
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._values import SMALL, Value, cast_text, value, within


class Operator(NamedTuple):
    """A template over operands a, b and c of the type T, which is also that of the result.

    Operands that could overflow are at most `limit`. The result is at most `bound`, or if that is
    None, twice the largest operand. `{k}` is a small positive number and `{top}` is T's last bit.
    """

    template: str
    bound: float | None = None
    limit: float = SMALL


def _any_size(*templates: str) -> list[Operator]:
    return [Operator(template, limit=2**64) for template in templates]


def _bounded(bound: float, *templates: str) -> list[Operator]:
    return [Operator(template, bound) for template in templates]


_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

_FOR_NUMBERS = [
    *_any_size("hl.min({a}, {b})", "hl.max({a}, {b})", "hl.clamp({a}, {b}, {c})"),
    *_any_size(*(f"hl.select({{a}} {op} {{b}}, {{c}}, {{a}})" for op in _COMPARISONS)),
    *_any_size(
        "hl.select(({a} < {b}) & ({b} < {c}), {a}, {a} < {c}, {b}, {c})",
        "hl.select(hl.logical_not({a} < {k}) | ({b} == {c}), {b}, {c})",
        "hl.mux({index} % 4 - 1, [{a}, {b}, {c}])",
    ),
    *_bounded(SMALL**2, "{a} * {b}", "{a} ** 2"),
    *_bounded(2 * SMALL, "{a} + {b}", "{a} - {b}", "-{a}", "{a} / {k}", "{a} // {k}"),
    *_bounded(2 * SMALL, "{a} % {k}", "hl.clamp({a}, {k}, 100)", "{k} - {a}"),
    *_bounded(2 * SMALL, "{T}(hl.absd({a}, {b}))", "{a} * {T}({b} < {c})", "{a} * {k} - {b}"),
    # The conditions hold, though the compiler cannot tell.
    *_any_size("hl.require(count < 9, {a}, count)", "hl.require({index} < 1 << 20, {a})") * 2,
    *_bounded(
        2 * SMALL,
        *(f"{{T}}(hl.saturating_cast(hl.{to}, {{a}}))" for to in ("UInt(8)", "Int(8)", "UInt(16)")),
    ),
]

_FOR_INTEGERS = [
    *_any_size("{a} & {b}", "{a} | {b}", "{a} ^ {b}", "{a} >> ({b} & {top})", "{a} >> 3"),
    *_any_size("{a} / {k}", "{a} % {b}"),
    # Wide operands are seldom equal, and ties are what tell < from <=.
    *_any_size(
        *(
            f"hl.select(hl.logical_not({{a}} % 3 {op} {{b}} % 3), {{c}} / 2, {{a}})"
            for op in _COMPARISONS[:4]
        )
    ),
    *_bounded(
        SMALL + 1,
        "~{a}",
        "{a} / {b}",
        "{a} / ({b} % 7 - 3)",
        "{a} / {T}(-{k})",
        "{a} % {T}(-{k})",
        "hl.div_round_to_zero({a}, {b} % 7 + 1)",
        "hl.mod_round_to_zero({a}, {b} % 7 + 1)",
        "hl.div_round_to_zero({a}, {T}(-{k} - 1))",
    ),
    *_bounded(SMALL << 7, "{a} << 2", "{a} << ({b} & 7)", "({a} * {k} + {b}) / {k}"),
    *_bounded(SMALL << 7, "{T}({a} << hl.i8({b} % 7) - 3)", "{T}({a} >> hl.i8({b} % 7) - 3)"),
    *(
        Operator(f"hl.{count}({{a}})", 64, 2**64)
        for count in ("popcount", "count_leading_zeros", "count_trailing_zeros")
    ),
    *_bounded(2**16, "{T}(hl.lerp(hl.u8({a}), hl.u8({b}), hl.u8({c})))"),
    *_bounded(2**16, "{T}(hl.lerp(hl.i16({a}), hl.i16({b}), hl.u8({c})))"),
    *_bounded(2**16, "{T}(hl.reinterpret(hl.Int(16), hl.u16({a})))"),
    *_bounded(2**16, "{T}(hl.u8((hl.u16({a}) + hl.u16({b}) + 1) / 2))"),
    *_bounded(2**16, "{T}(hl.u16(hl.u32(hl.u16({a})) * hl.u32(hl.u16({b})) >> 16))"),
]


def _in_narrow_types(*templates: str) -> list[Operator]:
    """{N} casts to 8 or 16 bits, {W} to twice as many, and {U} to as many, unsigned."""
    return _bounded(2**31 - 1, *(f"{{T}}({template})" for template in templates))


_FIXED_POINT = _in_narrow_types(
    *(
        f"hl.{name}({{N}}({{a}}), {{N}}({{b}}))"
        for name in (
            *("widening_add", "widening_sub", "widening_mul", "saturating_add", "saturating_sub"),
            *("halving_add", "halving_sub", "rounding_halving_add"),
        )
    ),
    *(f"hl.widen_right_{op}({{W}}({{N}}({{a}})), {{N}}({{b}}))" for op in ("add", "sub", "mul")),
    *(
        f"hl.{kind}_shift_{side}({{N}}({{a}}), {{N}}({{b}}) & 7)"
        for kind in ("widening", "rounding")
        for side in ("left", "right")
    ),
    *(
        f"hl.{name}({{N}}({{a}}), {{N}}({{b}}), {{U}}({{k}} + 5))"
        for name in ("mul_shift_right", "rounding_mul_shift_right")
    ),
    "hl.rounding_shift_right({N}({a}), 3)",
    "{N}_sat({a})",
    "hl.extract_bits(hl.UInt(8), {a}, 3)",
    "hl.concat_bits([hl.u8({a}), hl.u8({b})])",
    "hl.i32({N}({a})) - hl.i32({U}({W}({N}({b}) & 7) * {W}(-9)))",
)
_NARROW_TYPES = (("u8", "u16"), ("i8", "i16"), ("u16", "u32"), ("i16", "i32"))

# {H} casts to float16 or bfloat16. No result is too large for them.
_IN_HALVES = [
    Operator(f"{{T}}({template})", 2**15)
    for template in (
        "{H}hl.f32({a}))",
        "{H}hl.f32({a} / 32)) * {H}hl.f32({b} / 32)) + {H}hl.f32({c}))",
        "{H}hl.f32({a})) / (hl.abs({H}hl.f32({b}))) + 1)",
        "hl.max({H}hl.f32({a})) - {H}hl.f32({b})), {H}hl.f32({c})))",
    )
]
HALVES = ("hl.Float(16)", "hl.BFloat(16)")

_FOR_FLOATS = [
    *_any_size(*(f"hl.{name}({{a}} / 8)" for name in ("floor", "ceil", "round", "trunc"))),
    *_bounded(SMALL + 1, "hl.fract({a} / 8)", "hl.sqrt(hl.abs({a}))", "{a} / (hl.abs({b}) + 1)"),
    *_bounded(2 * SMALL, "{a} % (hl.abs({b}) + 1)", "hl.lerp({a}, {b}, hl.fract(hl.abs({c})))"),
    *_any_size(
        "hl.select(hl.is_nan(hl.sqrt({a} - {b})), {b}, {c})",
        "hl.select(hl.is_inf(1 / hl.floor(hl.fract({a} / 8) * 2)), {b}, {c})",
        "hl.select(hl.is_finite(hl.sqrt({a})), {b}, {c})",
    ),
    *_bounded(256, "{T}(hl.u8(hl.reinterpret(hl.UInt({bits}), hl.abs({a})) >> {bits} - 14))"),
]

_FOR_SIGNED = _bounded(SMALL, "{T}(hl.abs({a}))", "hl.max({a}, -{a})")

# Implementations differ in the last bits of these.
_APPROXIMATE = [
    *_bounded(
        16,
        *(f"hl.{name}({{a}})" for name in ("sin", "cos", "atan", "asinh", "tanh")),
        *(
            f"hl.{name}({{a}} % 1.5 - 0.75)"
            for name in ("tan", "asin", "acos", "sinh", "cosh", "atanh", "exp")
        ),
        "{T}(hl.erf(hl.f32({a} % 4 - 2)))",
        "hl.atan2({a}, {b})",
        "hl.acosh(hl.abs({a}) + 1)",
        "hl.log(hl.abs({a}) + 0.5)",
        "hl.pow({a} % 2 + 0.5, {b} % 4 - 2)",
        *(
            f"{{T}}(hl.fast_{name}(hl.f32({{a}} % 2 + 0.5)))"
            for name in ("exp", "log", "sin", "cos", "inverse", "inverse_sqrt")
        ),
        "{T}(hl.fast_pow(hl.f32({a} % 2 + 0.5), hl.f32({b} % 2)))",
    ),
    *_bounded(2 * SMALL, "hl.hypot({a}, {b})"),
]

_FOR_BOOLS = _any_size(
    "{a} & {b}",
    "{a} | {b}",
    "{a} == {b}",
    "{a} != {b}",
    "hl.logical_not({a})",
    "hl.select({a}, {b}, {c})",
)


def apply_operator(
    choices: Choices, type_: Type, operand: Callable[[], Value], index: str, approximate: bool
) -> Value:
    """Some operator on values from `operand`, all of `type_`. `index` is any int32 expression."""
    if type_.is_bool:
        table = _FOR_BOOLS
    elif type_.is_float:
        table = _FOR_NUMBERS + _FOR_SIGNED + _FOR_FLOATS + (_APPROXIMATE if approximate else [])
        table = _IN_HALVES if choices.chance(12) else table
    else:
        table = _FOR_NUMBERS + _FOR_INTEGERS + (_FOR_SIGNED if type_.is_signed else [])
        table = _FIXED_POINT if choices.chance(25) else table
    template, bound, limit = choices.pick(table)
    operands = {name: within(operand(), limit) for name in "abc" if f"{{{name}}}" in template}
    narrow, wide = choices.pick(_NARROW_TYPES) if "{N}" in template else _NARROW_TYPES[0]
    text = template.format(
        **operands,
        N=f"hl.{narrow}",
        W=f"hl.{wide}",
        U=f"hl.u{narrow[1:]}",
        H=f"hl.cast({choices.pick(HALVES)}, " if "{H}" in template else "",
        T=cast_text(type_),
        bits=type_.bits,
        top=type_.bits - 1,
        index=f"({index})",
        k=choices.pick((2, 3, 4, 7, 10, 1)) if "{k}" in template else 0,
    )
    return value(text, type_, bound or 2 * max(each.bound for each in operands.values()) + 2)
