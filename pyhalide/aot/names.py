"""Identifiers and string literals, from any text that users chose.

Code is written with placeholders for them. Only when it is complete is it known which words are
free, and until then no text of a user's can be mistaken for code.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# Each placeholder has one of these letters, which appear nowhere else, and then a number.
NAMED, TEMPORARY, _STRING = "Ω", "τ", "ξ"

_LONGEST_STEM = 40
_LONGEST_LITERAL = 72

# What means something in C or C++ before any code of ours does.
_KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
        char16_t char32_t class co_await co_return co_yield compl complex concept const const_cast
        consteval constexpr constinit continue decltype default delete do double dynamic_cast else
        enum errno explicit export extern false float for friend goto i386 if imaginary inline int
        linux long main mips mutable namespace new noexcept noreturn not not_eq nullptr operator or
        or_eq private protected public register reinterpret_cast requires restrict return short
        signed sizeof static static_assert static_cast stderr stdin stdout struct switch template
        this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix
        unsigned using virtual void volatile while xor xor_eq I""",
    )
)
_LIKE_A_MACRO_OR_TYPE = re.compile(r"[A-Z][A-Z0-9_]+[A-Z0-9]|\w+_t")
_ESCAPES = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def is_identifier(name: str) -> bool:
    """Whether a function can have this name in both C and C++."""
    return name.isascii() and name.isidentifier() and name not in _KEYWORDS


def identifier(text: str) -> str:
    """As much of the text as C allows."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[A-Za-z0-9]+", plain))[:_LONGEST_STEM].rstrip("_") or "unnamed"
    return stem if stem[0].isalpha() else f"n{stem}"


def as_written(name: str) -> str:
    """Without the number that tells a Func from the earlier ones of its name."""
    return re.sub(r"\$\d+", "", name)


def words_in(code: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', " ", code, flags=re.S)))


def quoted(text: str) -> str:
    """One string literal, in ASCII. A NUL would end it, so that is spelled out."""
    data = text.replace("\0", "\\0").encode("utf-8", "backslashreplace").decode("latin-1")
    escaped = "".join(_ESCAPES.get(c, c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in data)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'  # two would start a trigraph


class Names:
    """The placeholders of one file."""

    def __init__(self) -> None:
        self._serials = itertools.count()
        self._named: dict[str, bool] = {}  # whether each is declared outside any function
        self._strings: dict[str, str] = {}

    def named(self, text: str, *, is_global: bool = False) -> str:
        """Of several with one name, the first keeps it."""
        placeholder = f"{identifier(as_written(text))}{NAMED}{next(self._serials)}"
        self._named[placeholder] = is_global
        return placeholder

    def temporary(self, prefix: str) -> str:
        return f"{prefix}{TEMPORARY}{next(self._serials)}"

    def string(self, text: str) -> str:
        """Adjacent literals, between which a line may be broken."""
        parts = re.findall(
            rf"(?s).{{1,{_LONGEST_LITERAL}}}(?:\s|\Z)|.{{1,{_LONGEST_LITERAL}}}", text
        )
        placeholder = f"{_STRING}{next(self._serials)}"
        self._strings[placeholder] = " ".join(map(quoted, parts or [""]))
        return placeholder

    def resolve(self, code: str, reserved: Iterable[str] = (), shadowable: str = "") -> str:
        """Fills in the placeholders, avoiding `reserved` and every word that the code has.

        One local variable may take the word `shadowable`.
        """
        used = words_in(code)
        taken, chosen = {*used, *reserved, *_KEYWORDS}, dict(self._strings)
        counts: Counter[str] = Counter()

        def choose(stem: str, separator: str) -> str:
            name = stem if separator else ""
            while not name or name in taken:
                counts[stem] += 1
                name = f"{stem}{separator}{counts[stem] + bool(separator)}"
            taken.add(name)
            return name

        for placeholder in filter(used.__contains__, self._named):
            stem = placeholder.partition(NAMED)[0]
            is_risky = stem in _KEYWORDS or _LIKE_A_MACRO_OR_TYPE.fullmatch(stem)
            if stem == shadowable and not self._named[placeholder]:
                chosen[placeholder], shadowable = stem, ""
            else:
                chosen[placeholder] = choose(f"{stem}_" if is_risky else stem, "_")

        def fill(match: re.Match[str]) -> str:
            if match[0] not in chosen:
                chosen[match[0]] = choose(match[0].partition(TEMPORARY)[0], "")
            return chosen[match[0]]

        return re.sub(rf"\b\w*[{NAMED}{TEMPORARY}{_STRING}]\d+", fill, code)
