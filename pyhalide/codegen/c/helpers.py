"""Small C functions for what C has no operator for. Each call here defines one and names it.

They work on one scalar or one register. Where gcc would not find an x86 instruction, they name it.
"""

from __future__ import annotations

from pyhalide.codegen.c.source import Unit, commas, literal, signed, unsigned
from pyhalide.ir import FLOAT32, INT32, INT64, Op, Type

X86_INTEGER = {1: "b", 2: "w", 4: "d", 8: "q"}
# The C builtin, and x86's rounding mode with its bit that suppresses the inexact exception.
ROUNDINGS = {
    Op.ROUND: ("rint", 8),
    Op.FLOOR: ("floor", 9),
    Op.CEIL: ("ceil", 10),
    Op.TRUNC: ("trunc", 11),
}


def inline(unit: Unit, name: str, result: str, parameters: str, body: str) -> str:
    return unit.define(name, f"INLINE {result} {name}({parameters}) {{\n{body}\n}}")


def _assembly(unit: Unit, mnemonic: str, *inputs: str, mode: str = "", result: str = "=v") -> str:
    """A statement that sets `r` by one instruction. Before AVX that overwrites a first operand."""
    constraints = ["v"] * len(inputs)
    operands = [f"%{n}" for n in range(len(inputs), -1, -1)]
    if not unit.target.has_avx:
        mnemonic, result = mnemonic.removeprefix("v"), result.replace("v", "x")
        constraints = ["0", "x"][-len(inputs) :]
        operands = [operands[0], "%0"]
    given = commas(f'"{how}"({name})' for how, name in zip(constraints, inputs, strict=True))
    return f'__asm__("{mnemonic} {mode}{commas(operands)}" : "{result}"(r) : {given});'


def _instruction(unit: Unit, type_name: str, mnemonic: str, *inputs: str, **options: str) -> str:
    """The body of a function that is one instruction."""
    return f"  {type_name} r; {_assembly(unit, mnemonic, *inputs, **options)} return r;"


def unless_clang(for_gcc: str, for_clang: str) -> str:
    return f"#ifdef __clang__\n{for_clang}\n#else\n{for_gcc}\n#endif"


def _float_suffix(element: Type, width: int) -> str:
    return ("s" if width == 1 else "p") + ("s" if element.bits == 32 else "d")


def each_lane(type_name: str, width: int, template: str) -> str:
    """A body that applies a template of `{i}` to each lane, in the form that compilers fuse."""
    return f"  return ({type_name}){{{commas(template.format(i=i) for i in range(width))}}};"


def blend(unit: Unit, element: Type, width: int) -> str:
    """The lanes of `a` where a mask is set, and of `b` elsewhere."""
    name, bits = unit.type(element, width), unit.type(signed(element), width)
    body = f"  return ({name})((m & ({bits})a) | (~m & ({bits})b));"
    return inline(unit, f"blend_{name}", name, f"{bits} m, {name} a, {name} b", body)


def extremum(unit: Unit, which: str, element: Type, width: int) -> str:
    """`which` is "min" or "max"."""
    name, beats = unit.type(element, width), "<" if which == "min" else ">"
    if width == 1:
        body = f"  return a {beats} b ? a : b;"
    else:
        bits = unit.type(signed(element), width)
        body = f"  return {blend(unit, element, width)}(({bits})(a {beats} b), a, b);"
    mnemonic = None
    if element.is_float:
        mnemonic = f"v{which}{_float_suffix(element, width)}"
    elif width > 1 and (element.bits < 64 or unit.target.has_avx512):
        mnemonic = f"vp{which}{'s' if element.is_signed else 'u'}{X86_INTEGER[element.bytes]}"
    if mnemonic and unit.target.has(mnemonic):
        body = unless_clang(_instruction(unit, name, mnemonic, "a", "b"), body)
    return inline(unit, f"{which}_{name}", name, f"{name} a, {name} b", body)


def product(unit: Unit, mnemonic: str, element: Type, width: int) -> str:
    """For x86: a * b, where the caller knows that one instruction gives it."""
    name = unit.type(element, width)
    body = unless_clang(_instruction(unit, name, mnemonic, "a", "b"), "  return a * b;")
    return inline(unit, f"{mnemonic}_{name}", name, f"{name} a, {name} b", body)


def instruction(unit: Unit, mnemonic: str, element: Type, width: int) -> str:
    """For x86: an instruction on two registers."""
    name = unit.type(element, width)
    body = _instruction(unit, name, mnemonic, "a", "b")
    return inline(unit, f"{mnemonic}_{name}", name, f"{name} a, {name} b", body)


def opaque(unit: Unit, element: Type, width: int) -> str:
    """For AVX: a register, with where it came from hidden from gcc."""
    name = unit.type(element, width)
    body = unless_clang('  __asm__("" : "+v"(a)); return a;', "  return a;")
    return inline(unit, f"keep_{name}", name, f"{name} a", body)


def magnitude(unit: Unit, element: Type, width: int) -> str:
    """For x86: the absolute values of integers."""
    name = unit.type(element, width)
    body = _instruction(unit, name, f"vpabs{X86_INTEGER[element.bytes]}", "a")
    return inline(unit, f"abs_{name}", name, f"{name} a", body)


def packer(result: Type) -> str:
    sizes = X86_INTEGER[2 * result.bytes] + X86_INTEGER[result.bytes]
    return f"vpack{'s' if result.is_signed else 'u'}s{sizes}"


def packing(unit: Unit, result: Type, width: int) -> str:
    """For x86: two registers of signed integers in one, clamped to a type of half the size."""
    source = signed(result.with_bits(2 * result.bits))
    old, new = unit.type(source, width // 2), unit.type(result, width)
    # The instruction takes 64 bits from each register in turn.
    count = width * result.bytes // 8
    words, picks = unit.type(INT64, count), commas([*range(0, count, 2), *range(1, count, 2)])
    body = (
        f"  {new} r; {_assembly(unit, packer(result), f'({new})a', 'b')}\n"
        f"  return ({new})SHUFFLE({words}, ({words})r, ({words})r, {picks});"
    )
    return inline(unit, f"pack_{new}", new, f"{old} a, {old} b", body)


def root_or_rounding(unit: Unit, op: Op, element: Type, width: int) -> str:
    """SQRT, or one of ROUNDINGS."""
    name = unit.type(element, width)
    function, mode = ROUNDINGS.get(op, ("sqrt", None))
    builtin = f"__builtin_{function}{'f' if element.bits == 32 else ''}"
    rounds = "vrndscale" if unit.target.has_avx512 else "vround"
    mnemonic = ("vsqrt" if mode is None else rounds) + _float_suffix(element, width)
    unit.uses_libm |= not unit.target.has(mnemonic)
    if width == 1:
        body = f"  return {builtin}(a);"
    elif unit.target.has(mnemonic):
        body = _instruction(unit, name, mnemonic, "a", mode="" if mode is None else f"${mode}, ")
    else:
        body = each_lane(name, width, builtin + "(a[{i}])")
    return inline(unit, f"{function}_{name}", name, f"{name} a", body)


def truncation(unit: Unit, source: Type, result: Type, width: int) -> str:
    """A float to int32 or int64, giving the minimum for what does not fit. x86 does just that.

    uint64 is like int64, but for the values that only it holds.
    """
    old, new = unit.type(source, width), unit.type(result, width)
    limit = f"0x1p{result.bits - 1}{'f' if source.bits == 32 else ''}"
    suffix, lowest = _float_suffix(source, width), f"(-{result.max}LL - 1)"
    if not result.is_signed:
        # Below 2**63 the first term is right. From there it is the top bit, and lacks the rest.
        as_signed = truncation(unit, source, INT64, width)
        is_high = f"a >= {literal(source, 2.0**63)}"
        mask = (
            f"-({new})({is_high})" if width == 1 else f"__builtin_convertvector({is_high}, {new})"
        )
        rest = f"({new}){as_signed}(a - {literal(source, 2.0**63)})"
        body = f"  return ({new}){as_signed}(a) | ({rest} & {mask});"
    elif width == 1 and unit.target.is_x86:
        body = _instruction(unit, new, f"vcvtt{suffix}2si", "a", result="=r")
    elif width == 1:
        body = f"  return a > -{limit} && a < {limit} ? ({new})a : {lowest};"
    elif unit.target.is_x86 and result.bits == 32 and width >= 4:
        body = _instruction(unit, new, f"vcvtt{suffix}2dq", "a")
    else:
        bits = unit.type(signed(source), width)
        body = (
            f"  {bits} fits = ({bits})(a > -{limit}) & ({bits})(a < {limit});\n"
            f"  return __builtin_convertvector(({old})(({bits})a & fits), {new})\n"
            f"    | (__builtin_convertvector(~fits, {new}) & ({unit.type(result)}){lowest});"
        )
    return inline(unit, f"truncate_{old}_{new}", new, f"{old} a", body)


def to_float(unit: Unit, source: Type, result: Type, width: int) -> str:
    """A register of 32-bit or 64-bit lanes, rounded to a float type."""
    old, new = unit.type(source, width), unit.type(result, width)
    body = f"  return __builtin_convertvector(a, {new});"
    if unit.target.has_avx and source in (INT32, FLOAT32) and result.bits == 64 and width >= 4:
        mnemonic = f"vcvt{'ps' if source.is_float else 'dq'}2pd"
        body = unless_clang(_instruction(unit, new, mnemonic, "a"), body)
    return inline(unit, f"convert_{old}_{new}", new, f"{old} a", body)


def resizing(unit: Unit, element: Type, old_width: int, new_width: int) -> str:
    """The first lanes of a register in one of another size. Any further lanes are 0."""
    old, new = unit.type(element, old_width), unit.type(element, new_width)
    picks = commas(min(i, old_width) for i in range(new_width))
    size = min(old_width, new_width) * element.bytes
    body = (
        "#if defined(__clang__) || __GNUC__ >= 12\n"
        f"  return __builtin_shufflevector(a, ({old}){{0}}, {picks});\n"
        "#else\n"
        f"  {new} r = {{0}}; __builtin_memcpy(&r, &a, {size}); return r;\n"
        "#endif"
    )
    if unit.target.has_avx and new_width > old_width and size >= 16:  # or gcc uses the stack
        move = f"""__asm__("vmovaps %1, %{"x" if size == 16 else "t"}0" : "=v"(r) : "v"(a));"""
        body = unless_clang(f"  {new} r; {move} return r;", body)
    return inline(unit, f"resize_{old}_{new}", new, f"{old} a", body)


def extension(unit: Unit, source: Type, result: Type, width: int) -> str:
    """For x86: the first `width` lanes of a register of integers, in a wider type."""
    old, new = unit.type(source, unit.target.width(source, width)), unit.type(result, width)
    sizes = X86_INTEGER[source.bytes] + X86_INTEGER[result.bytes]
    body = unless_clang(
        _instruction(unit, new, f"vpmov{'s' if source.is_signed else 'z'}x{sizes}", "a"),
        "  return __builtin_convertvector("
        f"__builtin_shufflevector(a, a, {commas(range(width))}), {new});",
    )
    return inline(unit, f"extend_{old}_{new}", new, f"{old} a", body)


def division(unit: Unit, which: str, element: Type) -> str:
    """Scalar Euclidean "div" or "mod" by any integer."""
    name = unit.type(element)
    if not element.is_signed:
        body = f"  return b ? a {'/' if which == 'div' else '%'} b : 0;"
    elif which == "div":
        body = (
            "  if (UNLIKELY(b == 0 || b == -1)) return (u64)a * b;\n"
            "  return a / b - (a % b >= 0 ? 0 : b > 0 ? 1 : -1);"
        )
    else:
        body = (
            "  if (UNLIKELY(b == 0 || b == -1)) return 0;\n"
            "  return a % b + (a % b >= 0 ? 0 : b > 0 ? (u64)b : -(u64)b);"
        )
    return inline(unit, f"{which}_{name}", name, f"{name} a, {name} b", body)


def division_by(
    unit: Unit, which: str, element: Type, width: int, divisor: int, is_natural: bool
) -> str:
    """Euclidean "div" or "mod" by a constant that is not 0, of a value that may be known >= 0.

    Compilers turn unsigned division by a constant into a multiplication.
    """
    name, bits = unit.type(element, width), unit.type(unsigned(element), width)
    size, by = abs(divisor), literal(unsigned(element), abs(divisor))
    if size.bit_count() == 1:
        floor = f"a >> {size.bit_length() - 1}"
    elif is_natural:
        floor = f"({name})(({bits})a / {by})"
    else:
        sign = f"(a >> {element.bits - 1})"
        floor = f"({name})(({bits})(a ^ {sign}) / {by}) ^ {sign}"
    if which == "div":
        result = floor if divisor > 0 else f"({name})-({bits})({floor})"
    elif size.bit_count() == 1:
        result = f"a & {literal(element, size - 1)}"
    else:
        result = f"({name})(({bits})a - ({bits})({floor}) * {by})"
    function = f"{which}_{'natural_' * is_natural}{name}_by_{'minus' * (divisor < 0)}{size}"
    return inline(unit, function, name, f"{name} a", f"  return {result};")


def bit_count(unit: Unit, op: Op, element: Type) -> str:
    """Scalar POPCOUNT, COUNT_LEADING_ZEROS or COUNT_TRAILING_ZEROS."""
    name, bits = unit.type(unsigned(element)), element.bits
    count = {
        Op.POPCOUNT: "__builtin_popcountll(a)",
        Op.COUNT_LEADING_ZEROS: f"a ? __builtin_clzll(a) - {64 - bits} : {bits}",
        Op.COUNT_TRAILING_ZEROS: f"a ? __builtin_ctzll(a) : {bits}",
    }[op]
    return inline(unit, f"{op.value}_{bits}", name, f"{name} a", f"  return {count};")


def libm(unit: Unit, op: Op, arity: int) -> str:
    """The C library's function of doubles."""
    return unit.libm(op.value.removeprefix("libm_"), arity)


def lane_by_lane(unit: Unit, function: str, element: Type, width: int, arity: int) -> str:
    """A scalar function applied to the first `count` lanes of registers."""
    name, inputs = unit.type(element, width), "ab"[:arity]
    lane, mapped = unit.type(element), f"each_{function}_{name}"
    return unit.define(
        mapped,
        f"OUTLINE {name} {mapped}(int count, {commas(f'{name} {x}' for x in inputs)}) {{\n"
        f"  {name} r = {{0}};\n"
        f"  for (int i = 0; i < count; i++)\n"
        f"    (({lane} *)&r)[i] = {function}({commas(f'(({lane} *)&{x})[i]' for x in inputs)});\n"
        "  return r;\n}",
    )


def unless_guessed(unit: Unit, each: str, width: int, arity: int) -> str:
    """Like the function `each` of float32s, after a guess that it returns if no lane is NaN."""
    name, words, inputs = unit.type(FLOAT32, width), unit.type(INT64, width // 2), "ab"[:arity]
    body = (
        f"  {words} unknown = ({words})(guess != guess);\n"
        f"  if (UNLIKELY(({' | '.join(f'unknown[{i}]' for i in range(width // 2))}) != 0))\n"
        f"    return {each}(count, {commas(inputs)});\n  return guess;"
    )
    parameters = commas(["int count", *(f"{name} {x}" for x in ("guess", *inputs))])
    return inline(unit, f"guess_{each}", name, parameters, body)
