"""The vm's arithmetic, as the table from which `vm_arithmetic.pyx.in` writes its kernels.

A kernel is named `operation.type.form`. A form has a letter for each operand: `v` for a vector and
`s` for a scalar. If all are scalars, so is the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

UNSIGNED = ("u8", "u16", "u32", "u64")
SIGNED = ("i8", "i16", "i32", "i64")
FLOATS = ("f32", "f64")
INTEGERS = UNSIGNED + SIGNED
NUMBERS = INTEGERS + FLOATS

EXACT = ("sqrt", "floor", "ceil", "trunc")
CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan")
LIBM = (*CIRCULAR, *(f"{name}h" for name in CIRCULAR), "libm_erf", "libm_exp", "libm_log")


class Row(NamedTuple):
    """An operation. Its operands are `a`, `b`, `c`, ... and have the type `T` unless listed.

    In the text, `T` has `BITS` bits, `U` is the unsigned type that is as wide, and `F` is
    the suffix of C's functions for `T`.
    """

    name: str
    types: tuple[str, ...]
    forms: str
    formula: str
    result: str = "{T}"
    operands: str = ""
    signless: bool = False  # a signed type shares the kernel of the unsigned one
    simd: bool = True  # worth building for each instruction set


class Kernel(NamedTuple):
    """One function. `names` are the instructions that it serves."""

    names: list[str]
    form: str
    result: str
    operands: list[str]
    formula: str
    cloned: bool


ONE, EITHER, ORDERED = "s v", "ss vv vs", "ss vv vs sv"

ROWS = [
    Row("add", NUMBERS, EITHER, "a + b", signless=True),
    Row("sub", NUMBERS, ORDERED, "a - b", signless=True),
    Row("mul", NUMBERS, EITHER, "a * b", signless=True),
    Row("div", FLOATS, ORDERED, "a / b"),
    Row("div", UNSIGNED, EITHER, "a // b if b else 0", simd=False),
    Row("mod", UNSIGNED, EITHER, "a % b if b else 0", simd=False),
    Row("div", SIGNED, EITHER, "euclidean_quotient(a, b)", simd=False),
    Row("mod", SIGNED, EITHER, "euclidean_remainder(a, b)", simd=False),
    Row("min", NUMBERS, EITHER, "a if a < b else b"),
    Row("max", NUMBERS, EITHER, "a if a > b else b"),
    Row("eq", NUMBERS, EITHER, "a == b", "u8", signless=True),
    Row("ne", NUMBERS, EITHER, "a != b", "u8", signless=True),
    Row("lt", NUMBERS, ORDERED, "a < b", "u8"),
    Row("le", NUMBERS, ORDERED, "a <= b", "u8"),
    Row("select", UNSIGNED, "sss vvv vvs vsv vss", "b if a else c", operands="u8"),
    Row("bitwise_and", INTEGERS, EITHER, "a & b", signless=True),
    Row("bitwise_or", INTEGERS, EITHER, "a | b", signless=True),
    Row("bitwise_xor", INTEGERS, EITHER, "a ^ b", signless=True),
    Row("shl", INTEGERS, EITHER, "a << (b & ({BITS} - 1))", signless=True),
    Row("shr", INTEGERS, EITHER, "a >> (b & ({BITS} - 1))"),
    Row("abs", SIGNED, ONE, "-a if a < 0 else a", "{U}"),
    Row("popcount", INTEGERS, ONE, "popcount(a)", signless=True),
    Row("count_leading_zeros", INTEGERS, ONE, "clz(a) + {BITS} - 64 if a else {BITS}",
        signless=True, simd=False),
    Row("count_trailing_zeros", INTEGERS, ONE, "ctz(a) if a else {BITS}",
        signless=True, simd=False),
    Row("abs", FLOATS, ONE, "math.fabs{F}(a)"),
    Row("round", FLOATS, ONE, "math.rint{F}(a)"),
    *(Row(name, FLOATS, ONE, f"math.{name}{{F}}(a)") for name in EXACT),
    *(Row(name, FLOATS, ONE, f"math.{name.removeprefix('libm_')}(a)", simd=False) for name in LIBM),
    Row("atan2", FLOATS, "ss vv", "math.atan2(a, b)", simd=False),
    Row("libm_pow", FLOATS, "ss vv", "math.pow(a, b)", simd=False),

    # Casts. One to an integer is named for the unsigned type, unless it is from a float.
    *(Row(f"to_{to}", UNSIGNED[i + 1 :] + SIGNED[i + 1 :], ONE, "a", to, signless=True)
      for i, to in enumerate(UNSIGNED)),
    *(Row(f"to_{to}", UNSIGNED[:i] + SIGNED[:i], ONE, "a", to) for i, to in enumerate(UNSIGNED)),
    *(Row(f"to_{to}", tuple(t for t in NUMBERS if t != to), ONE, "a", to) for to in FLOATS),
    *(Row(f"to_{to}", FLOATS, ONE, "truncate32_{T}(a)", to) for to in ("u8", "u16", "i32")),
    *(Row(f"to_{to}", FLOATS, ONE, "truncate64(a)", to, simd=False) for to in ("u32", "i64")),
    Row("to_u64", FLOATS, ONE, "truncate_unsigned(a)", "u64", simd=False),

    # Division by a constant, whose reciprocal is in b and c: see `codegen/vm/division.py`.
    Row("div_by", ("u8",), "vs", "high_u16(a, b)", operands="u8 u16"),
    Row("div_by", ("i8",), "vs", "high_u16(<u8>(a ^ (a >> 7)), b) ^ (a >> 7)", operands="i8 u16"),
    Row("div_by", ("u16", "u32"), "vss", "quotient_{U}(a, b, c)"),
    Row("div_by", ("i16", "i32"), "vss",
        "quotient_{U}(a ^ (a >> ({BITS} - 1)), b, c) ^ (a >> ({BITS} - 1))"),

    # Several operations in one pass over memory. Each still rounds.
    Row("add_add", NUMBERS, "vvv", "a + b + c", signless=True),
    Row("add_add_add", NUMBERS, "vvvv", "a + b + c + d", signless=True),
    Row("mul_add", NUMBERS, "vvv vsv vss", "a * b + c", signless=True),
    Row("mul_add", FLOATS, "vvs", "a * b + c"),
    Row("add_mul", FLOATS, "vvs vvv", "(a + b) * c"),
    Row("sub_mul", FLOATS, "vvs vvv", "(a - b) * c"),
    Row("sub_add", FLOATS, "vvv", "a - b + c"),
    Row("mul_sub", FLOATS, "vvv vsv", "c - a * b"),
    Row("dot", FLOATS, "vvvv vsvs", "a * b + c * d"),
    Row("dot_add", FLOATS, "vvvvv vsvsv", "e + a * b + c * d"),
    Row("dot3", FLOATS, "vvvvvv vsvsvs", "a * b + c * d + e * f"),
    Row("clamp", (*FLOATS, "i32", "i64"), "vss", "clamp_{T}(a, b, c)"),
]  # fmt: skip


def kernels() -> Iterator[Kernel]:
    """Each row, for each of its types and forms."""
    for row in ROWS:
        for type_ in row.types:
            bits = int(type_[1:])
            if row.signless and type_ in SIGNED:
                continue
            served = [type_, f"i{bits}"] if row.signless and type_ in UNSIGNED else [type_]
            words = {"T": type_, "U": f"u{bits}", "BITS": bits, "F": "f" * (type_ == "f32")}
            for form in row.forms.split():
                yield Kernel(
                    names=[f"{row.name}.{name}.{form}" for name in served],
                    form=form,
                    result=row.result.format(**words),
                    operands=[*row.operands.split(), *[type_] * len(form)][: len(form)],
                    formula=row.formula.format(**words),
                    cloned=row.simd and "v" in form,
                )
