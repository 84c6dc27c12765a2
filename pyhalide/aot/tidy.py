"""Turns the emitter's one operation a line into expressions as people write them.

The emitter never assigns to a variable twice, and a variable's initializer has no effect. So one
that is not used can go, and one that is used once can move to that use, if nothing happens between.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pyhalide.aot.names import NAMED, TEMPORARY

WIDTH = 100

_VARIABLE = re.compile(rf"\b\w+[{NAMED}{TEMPORARY}]\d+")
_LET = re.compile(rf" *([a-z]\w*(?: \*)?) ?({_VARIABLE.pattern}) = (.*);")
_NUMBER = re.compile(r"(\([iuf]\d+\))-?(?:0x[\da-f.]+p[-+])?\d+")
_INVISIBLE = re.compile(rf"[{NAMED}{TEMPORARY}]\d+|\([iuf](?:32|64)\)(?=-?\d)")

# How tightly the outermost operator of an expression binds. Any other is 0.
_SUM, _PRODUCT, _CAST, _PRIMARY = 2, 4, 6, 8
_OPERAND = r"(?:@|\*)*(?:\w+|@)[@#]*"
_FORMS = (
    (_PRIMARY, re.compile(r"\w+[@#]*|@#*")),
    (_CAST, re.compile(_OPERAND)),
    (_PRODUCT, re.compile(rf"{_OPERAND}(?: [*/] {_OPERAND})+")),
    (_SUM, re.compile(rf"{_OPERAND}(?: [-+*/] {_OPERAND})+")),
)
_NEVER_OVERFLOWS = re.compile(rf"\w+#|!\w+|{_OPERAND} (?:[<>]=?|[=!]=) {_OPERAND}")
_BITWISE = re.compile(r"\w+ [&|] \w+")
_BINDING = {
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "?", ":"), 1),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/", _PRODUCT),
    "=": -1,
}


def tidied(lines: Sequence[str]) -> list[str]:
    """The lines of one function."""
    kept, uses = _without_unused(lines)
    result: list[str] = []
    movable: dict[str, tuple[int, str]] = {}  # each variable's place in `result`, and its value
    for line in kept:
        let = _LET.fullmatch(line)
        is_exact = bool(let and _has_type(let[1], let[3]))
        # gcc takes `a + b` and `a` for different types of vector, where it must pick from two.
        picks_vector = let and "x" in let[1] and (" ? " in line or "SHUFFLE(" in line)
        if not (picks_vector or line.lstrip().startswith("for ")):
            for name in filter(movable.__contains__, _VARIABLE.findall(line)):
                place, value = movable[name]
                if len(_INVISIBLE.sub("", line + value)) <= WIDTH and f"&{name}" not in line:
                    line, result[place] = _with_value(line, name, value), ""
        if not (let := _LET.fullmatch(line)):
            movable.clear()
        elif TEMPORARY in let[2] and uses[let[2]] == 1:
            movable[let[2]] = len(result), let[3] if is_exact else _as_type(let[1], let[3])
        result.append(line)
    return [_without_extra_parentheses(_with_plain_numbers(line)) for line in result if line]


def _without_unused(lines: Sequence[str]) -> tuple[list[str], Counter[str]]:
    kept, uses = [], Counter[str]()
    for line in reversed(lines):
        let = _LET.fullmatch(line)
        if not let or uses[let[2]]:
            uses.update(_VARIABLE.findall(let[3] if let else line))
            kept.append(line)
    return kept[::-1], uses


def _outline(text: str) -> str:
    """The text with @ for each pair of parentheses and all inside it, and # for other brackets."""
    text, count = _NUMBER.sub(r"\1n", text), 1
    while count:
        text, count = re.subn(
            r"[(\[{][^()\[\]{}]*[)\]}]", lambda found: "@" if found[0][0] == "(" else "#", text
        )
    return text


def _tightness(text: str) -> int:
    outline = _outline(text)
    return next((level for level, form in _FORMS if form.fullmatch(outline)), 0)


def _has_type(type_name: str, text: str) -> bool:
    """Whether C gives an operation on variables this type by itself, or one that acts the same."""
    if text.startswith("{"):
        return False
    if type_name.startswith("f") or "x" in type_name:  # floats and vectors are not promoted
        return "*" not in type_name
    if text.startswith(f"({type_name})") and _tightness(text) == _CAST:
        return True
    if re.fullmatch(rf"(?:min|max|div|mod)_(?:natural_)?{type_name}\w*@", _outline(text)):
        return True
    if type_name == "i64":
        return not re.search(r"[(\[]", text.replace("(i64)", ""))
    if type_name == "u8" and _BITWISE.fullmatch(text):
        return True
    return bool(_NEVER_OVERFLOWS.fullmatch(_outline(text)))


def _as_type(type_name: str, text: str) -> str:
    is_bare = text.startswith("{") or _tightness(text) >= _CAST
    return f"({type_name}){text}" if is_bare else f"({type_name})({text})"


def _with_value(line: str, name: str, value: str) -> str:
    before, after = re.split(rf"\b{name}\b", line)
    if before.endswith(("(", "[", "{", ", ")):
        left = _PRIMARY if re.search(r"\{[^{}]*,", value) else -1  # a macro would split it there
    else:
        left = _BINDING.get(before.split()[-1], _CAST - 1) if before.endswith(" ") else _CAST - 1
    if after.startswith(" "):
        right = _BINDING.get(after.split()[0], _CAST)
    else:
        right = _PRIMARY if after.startswith(("[", ".")) else -1
    level = _tightness(value)
    return before + (value if level > left and level >= right else f"({value})") + after


def _with_plain_numbers(line: str) -> str:
    """Drops the cast of a number where that cannot change what it means."""

    def integer(found: re.Match[str]) -> str:
        decides_type = re.match(r" (?:<<|>>|: \(\w+\)-?\d)", line[found.end() :])
        return found[0] if decides_type or abs(int(found[1])) >= 1 << 15 else found[1]

    def real(found: re.Match[str]) -> str:
        value = float.fromhex(found[2])
        return repr(value) if found[1] == "f64" else f"{np.float32(value)!s}f"

    line = re.sub(r"(?<=[ (\[{])\((?:i32|i64)\)(-?\d+)\b", integer, line)
    line = re.sub(r"(?<=[ (\[{])\((f32|f64)\)(-?0x[\da-f.]+p[-+]\d+)", real, line)
    line = re.sub(r" \+ 0(?=[)\]])", "", line)
    return re.sub(r" \+ -(?=\d+\b(?![.e]))", " - ", line)


def _without_extra_parentheses(line: str) -> str:
    """Drops those that enclose the whole of an argument, or of another pair."""
    opened, extra = [], set()
    for found in re.finditer("[()]", line):
        if found[0] == "(":
            opened.append(found.start())
            continue
        first, last = opened.pop(), found.start()
        is_whole = line.endswith(("(", ", "), 0, first) and line.startswith((")", ","), last + 1)
        if is_whole and not line.endswith("__(", 0, first) and "{" not in line[first:last]:
            extra |= {first, last}
    return "".join(c for k, c in enumerate(line) if k not in extra) if extra else line


def wrapped(code: str) -> str:
    """Breaks each long line, best after a comma, and never inside a string."""
    return "".join(f"{part}\n" for line in code.splitlines() for part in _parts(line))


def _parts(line: str) -> Iterator[str]:
    if len(line) <= WIDTH or line.startswith("#"):
        yield line
        return
    part = indent = line[: len(line) - len(line.lstrip())]
    string = r'"(?:\\.|[^"\\])*"'
    for phrase in re.findall(rf'(?:{string}(?! ")|[^",])*(?:,|{string}|$)', line.lstrip()):
        words = re.findall(rf" *(?:{string}|\S)+", phrase)
        for piece in [phrase] if len(indent) + len(phrase) < WIDTH - 4 else words:
            if len(part) + len(piece) > WIDTH and part.strip():
                yield part
                part, piece = f"{indent}    ", piece.lstrip()
            is_continued = re.search(r'[^?]"$', part) and piece.startswith(' "')
            part = part[:-1] + piece[2:] if is_continued else part + piece
    yield part
