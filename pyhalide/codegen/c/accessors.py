"""Small C functions that load or store some of a register's lanes."""

from __future__ import annotations

from pyhalide.codegen.c.helpers import X86_INTEGER, each_lane, inline, unless_clang
from pyhalide.codegen.c.source import Unit, commas, signed
from pyhalide.ir import INT64, Type


def unaligned(unit: Unit, word: Type) -> str:
    """The name of a scalar type that may be at any address."""
    name = unit.type(word)
    return unit.define(f"{name}u", f"typedef {name} {name}u __attribute__((aligned(1)));")


def anywhere(unit: Unit, pointer: str, offset: str) -> str:
    """An address that may be outside the array, which C does not let a pointer step to."""
    text = "((__typeof__(&*(p)))((__UINTPTR_TYPE__)(p) + (n) * sizeof *(p)))"
    return f"{unit.macro('OFFSET', 'p, n', text)}({pointer}, {offset})"


def gather(unit: Unit, element: Type, width: int, offset: Type) -> str:
    """For AVX: 16 bytes of narrow lanes, from offsets that are in memory."""
    name, insert = unit.type(element, width), f"vpinsr{X86_INTEGER[element.bytes]}"
    steps = "".join(
        f'  __asm__("{insert} ${i}, %1, %0, %0" : "+x"(r) : "m"(p[at[{i}]]));\n'
        for i in range(width)
    )
    parameters = f"const {unit.type(element)} *p, const {unit.type(offset)} *at"
    body = f"  {name} r = {{0}};\n{steps}  return r;"
    return inline(unit, f"gather_{name}_by_{unit.type(offset)}", name, parameters, body)


def window(unit: Unit, element: Type, width: int, direction: int) -> str:
    """The cells at `picks`, which start at 0 on one side and gain at most 1 in each lane."""
    name, picks = unit.type(element, width), unit.type(signed(element), width)
    function, lane = f"window_{'up' if direction == 1 else 'down'}_{name}", unit.type(element)
    parameters, last = f"const {lane} *p, {picks} picks", f"picks[{(width - 1) * (direction == 1)}]"
    if unit.target.masks_memory(element):
        mask = f"({picks})(({picks}){{{commas(range(width))}}} <= {last})"
        body = f"  {name} a = {masked_access(unit, 'load', element, width)}(p, {mask});\n"
        body += unless_clang(
            "  return __builtin_shuffle(a, picks);", each_lane(name, width, "a[picks[{i}]]")
        )
        return inline(unit, function, name, parameters, body)
    slowly = unit.define(
        f"cells_{name}",
        f"OUTLINE {name} cells_{name}({parameters}) {{\n  {name} a = {{0}};\n"
        f"  for (int i = 0; i < {width}; i++)\n"
        f"    (({lane} *)&a)[i] = p[(({unit.type(signed(element))} *)&picks)[i]];\n  return a;\n}}",
    )
    quickly = f"{last} == {width - 1} ? ({name})*({name}u *)p : " * (direction == 1)
    return inline(unit, function, name, parameters, f"  return {quickly}{slowly}(p, picks);")


def masked_access(unit: Unit, which: str, element: Type, width: int) -> str:
    """A "load" or "store" of the lanes of a register that a mask enables. Others load as 0."""
    name, mask = unit.type(element, width), unit.type(signed(element), width)
    function, is_load = f"masked_{which}_{name}", which == "load"
    result = name if is_load else "void"
    parameters = f"const void *p, {mask} m" if is_load else f"void *p, {mask} m, {name} a"
    if unit.target.masks_memory(element):
        body = _masked_instruction(unit, is_load, element, width)
        return inline(unit, function, result, parameters, body)
    # A tail's mask is mostly words that are all on or all off.
    lane, flag, per_word = unit.type(element), unit.type(signed(element)), 8 // element.bytes
    word = unaligned(unit, INT64) + " *"
    to, source = ("&a", "p") if is_load else ("p", "&a")
    body = (
        f"  for (int w = 0; w < {width // per_word}; w++) {{\n"
        f"    if (((i64 *)&m)[w] == -1) (({word}){to})[w] = (({word}){source})[w];\n"
        "    else if (((i64 *)&m)[w])\n"
        f"      for (int i = w * {per_word}; i < (w + 1) * {per_word}; i++)\n"
        f"        if ((({flag} *)&m)[i]) (({lane} *){to})[i] = (({lane} *){source})[i];\n"
        "  }"
    )
    body = f"  {name} a = {{0}};\n{body}\n  return a;" if is_load else body
    return unit.define(function, f"OUTLINE {result} {function}({parameters}) {{\n{body}\n}}")


def any_lane(unit: Unit, element: Type, width: int) -> str:
    """Whether the mask for a register of `element` enables a lane."""
    mask, size = unit.type(signed(element), width), width * element.bytes
    if unit.target.has_avx512:
        lanes = _mask_register(element, width)
    else:
        lanes = " | ".join(f"(({unit.type(INT64, size // 8)})m)[{w}]" for w in range(size // 8))
    return inline(unit, f"any_{mask}", "int", f"{mask} m", f"  return ({lanes}) != 0;")


def _mask_register(element: Type, width: int) -> str:
    return f"__builtin_ia32_cvt{X86_INTEGER[element.bytes]}2mask{8 * element.bytes * width}(m)"


def _masked_instruction(unit: Unit, is_load: bool, element: Type, width: int) -> str:
    name, ints = unit.type(element, width), unit.type(signed(element), width)
    letter, bits = X86_INTEGER[element.bytes], 8 * element.bytes * width
    if unit.target.has_avx512:
        mode = {1: "qi", 2: "hi", 4: "si", 8: "di"}[element.bytes]
        mask = _mask_register(element, width)
        if is_load:
            load = f"__builtin_ia32_loaddqu{mode}{bits}_mask(p, ({ints}){{0}}, {mask})"
            return f"  return ({name}){load};"
        return f"  __builtin_ia32_storedqu{mode}{bits}_mask(p, ({ints})a, {mask});"
    suffix = letter + ("256" if bits == 256 else "")
    if is_load:
        return f"  return ({name})__builtin_ia32_maskload{suffix}(p, m);"
    return f"  __builtin_ia32_maskstore{suffix}(p, m, ({ints})a);"
