"""The right-hand side of a definition: what it reads, where, and how it combines the values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyhalide.ir import INT32, UINT8, Type
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._indices import draw_index
from pyhalide.strategies._operators import apply_operator
from pyhalide.strategies._values import (
    TYPE_WEIGHTS,
    Value,
    blend,
    constant,
    convert,
    coordinate,
    value,
    within,
)

_SWITCHES = ("flag", "hl.logical_not(flag)", "count > 2", "shift == 0", "flag & (shift < 1)")


class Source(NamedTuple):
    """A Func or input that can be read anywhere, or if it has `limits`, between those.

    One that `is_half` holds floats of 16 bits, which its readers widen.
    """

    name: str
    rank: int
    types: tuple[Type, ...]
    bounds: tuple[float, ...]
    limits: tuple[tuple[str, str], ...] = ()
    is_half: bool = False

    def read(self, coordinates: Sequence[str], component: int = 0) -> Value:
        if self.limits:
            pairs = zip(coordinates, self.limits, strict=True)
            coordinates = [f"hl.clamp({at}, {low}, {high})" for at, (low, high) in pairs]
        text = f"{self.name}[{subscript(coordinates)}]"
        text = f"hl.f32({text})" if self.is_half else text
        suffix = f"[{component}]" if len(self.types) > 1 else ""
        return value(text + suffix, self.types[component], self.bounds[component])


def subscript(coordinates: Sequence[str]) -> str:
    return ", ".join(coordinates) or "()"


def shifted(text: str, offset: int) -> str:
    return f"{text} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else text


@dataclass
class Palette:
    """What the definitions of one pipeline draw on.

    `irregular` is the percentage of coordinates that are more than a shift, and `ornate` that of
    formulas with operators beyond sums. Windows slide only over regular reads, so many pipelines
    have nothing else. `stretches` counts down the reads that may still multiply a region's size,
    and `reads` is roughly the number made so far for each point.
    """

    irregular: int
    ornate: int
    approximate: bool
    sources: list[Source] = field(default_factory=list)
    params: list[Value] = field(default_factory=list)
    # Funcs that are used as coordinates unclamped, with their lowest and highest values.
    selectors: list[tuple[Source, int, int]] = field(default_factory=list)
    unread: list[Source] = field(default_factory=list)  # the next formula reads these as well
    switched: int = 0  # the percentage of formulas that a Param can turn off
    mirrored: int = 6  # the percentage of regular coordinates that run backwards
    stretches: int = 2
    reads: int = 0


class Formula:
    """Draws expressions over `places`, an int32 expression for each dimension, and `rvars`."""

    def __init__(
        self, choices: Choices, palette: Palette, places: Sequence[str], rvars: Sequence[str] = ()
    ) -> None:
        self.choices, self.palette = choices, palette
        self.places, self.rvars = list(places), list(rvars)

    def draw(self, type_: Type) -> Value:
        """A value that depends on a few neighbouring cells of one or two sources."""
        choices, sources = self.choices, self.palette.sources
        terms = self._stencil(sources[-1]) if sources and not choices.chance(6) else []
        if self.palette.unread:
            terms += self._stencil(self.palette.unread.pop())
        elif sources and choices.chance(35):
            terms += self._stencil(choices.pick(sources[::-1]))
        if not terms or choices.chance(15):
            terms.append(self._position())
        if choices.chance(self.palette.ornate):
            terms.append(self._ornament(terms, type_))
            if choices.chance(30):
                terms.append(self._indicator(terms))
        result = blend(choices, terms, type_)
        if choices.chance(self.palette.switched):
            result = self._switch(result)
        if choices.chance(self.palette.irregular // 2):
            other = convert(choices.pick([self._position(), *terms]), type_)
            text = f"hl.select({self.condition()}, {result}, {other})"
            result = value(text, type_, max(result.bound, other.bound))
        return result

    def condition(self) -> str:
        """A comparison of coordinates, of the kind that loops can be partitioned on."""
        choices = self.choices
        a, b, k = self._place(), self._place(), choices.between(-1, 5)
        comparison = choices.pick(("<", ">=", "<=", ">", "==", "!="))
        if choices.chance(20):
            return f"({draw_index(choices, [a, b])} {comparison} {choices.pick((k, b))})"
        return choices.weighted(
            {
                f"({a} {comparison} {k})": 6,
                f"({a} {comparison} {shifted(b, k - 2)})": 2,
                f"({a} + {b} {comparison} {k + 2})": 2,
                f"({a} >= {k}) & ({b} < {k + 4})": 2,
                f"({a} < {k}) | ({b} > {k + 2})": 2,
                f"(2 * ({a}) {comparison} 7 - ({b}))": 1,
                f"(2 * ({a}) {choices.pick((comparison, '=='))} {2 * k + 1})": 2,
                f"(({a}) % 3 {comparison} 1)": 1,
                f"(({a}) / 2 {comparison} {k})": 1,
                f"({a} {comparison} shift)": 1,
            }
        )

    def datum(self) -> Value:
        """One cell of a source, or failing that, a function of the coordinates."""
        if not self.palette.sources:
            return self._position()
        source = self.choices.pick(self.palette.sources[::-1])
        return self._read(source, self._straight(source.rank))

    def data_index(self) -> tuple[str, int, int]:
        """A coordinate that depends on data, with its lowest and highest value."""
        if self.palette.selectors and self.choices.chance(60):
            selector, low, high = self.choices.pick(self.palette.selectors)
            return f"hl.i32({self._read(selector, self._straight(selector.rank))})", low, high
        datum, last = self.datum(), self.choices.between(1, 5)
        if datum.type.is_float and self.choices.chance(70):
            return f"hl.i32(hl.clamp({datum} % 8, 0, {last}))", 0, last
        number = convert(datum, INT32)
        return self.choices.pick(
            [
                (f"{number} % {last + 1}", 0, last),
                (f"hl.clamp({number} % 11 - 3, -1, {last})", -1, last),
                (f"hl.i32({convert(datum, UINT8)} >> 6)", 0, 3),
                (f"({number} & 3)", 0, 3),
                (f"hl.select({number} % 2 == 0, 0, {last})", 0, last),
            ]
        )

    def _indicator(self, terms: Sequence[Value]) -> Value:
        """A comparison of data, used as a number."""
        number = convert(self.choices.pick(terms), INT32)
        return value(f"hl.i32({number} % 5 < 2)", INT32, 1)

    def _switch(self, usual: Value) -> Value:
        """A choice that is the same for many points, so that one side's producers are skipped."""
        choices = self.choices
        condition = choices.pick((*_SWITCHES, f"{(self.places or ['shift'])[-1]} < 2"))
        other = convert(self.datum() if choices.chance(50) else self._position(), usual.type)
        sides = ", ".join(side.text for side in choices.shuffled([usual, other]))
        return value(f"hl.select({condition}, {sides})", usual.type, max(usual.bound, other.bound))

    def _place(self) -> str:
        return self.choices.pick(self.places + self.rvars or ["hl.i32(1)"])

    def _position(self) -> Value:
        """A value that differs from point to point."""
        names = self.places + self.rvars
        if not names:
            return constant(INT32, self.choices.between(1, 9))
        first, *rest = dict.fromkeys(names)
        if not rest:
            return coordinate(first if first.startswith("hl.") else f"hl.i32({first})")
        return blend(self.choices, [coordinate(name) for name in (first, *rest)], INT32)

    def _straight(self, rank: int) -> list[str]:
        """The nearest thing to reading a source of this rank at the point being defined."""
        coordinates = [*self.places[:rank]]
        spare = [rvar for rvar in self.rvars if rvar not in self.places]
        while len(coordinates) < rank:
            coordinates.append(spare.pop(0) if spare else self._place())
        for dimension in range(min(rank, len(spare))):
            coordinates[dimension] += f" + {spare[dimension]}"
        return coordinates

    def _stencil(self, source: Source) -> list[Value]:
        choices, irregular = self.choices, self.palette.irregular
        centre = self._straight(source.rank)
        if choices.chance(irregular // 2):
            centre = choices.shuffled(centre)
        centre = [self._distort(at) for at in centre]
        taps = choices.weighted({1: 3, 2: 6, 3: 2})
        spread = choices.weighted(
            {(0, 1, -1): 3, (0, 1, -1, 2, -2): 2, (0, 1, -3, 4): int(source.rank == 1)}
        )
        self.palette.reads += taps * 3 ** len(self.rvars)
        cells = ([shifted(at, choices.pick(spread)) for at in centre] for _ in range(taps))
        return list(dict.fromkeys(self._read(source, cell) for cell in cells))

    def _read(self, source: Source, coordinates: Sequence[str]) -> Value:
        return source.read(coordinates, self.choices.between(0, len(source.types) - 1))

    def _distort(self, at: str) -> str:
        choices, palette = self.choices, self.palette
        if not choices.chance(palette.irregular):
            return f"3 - ({at})" if choices.chance(palette.mirrored) else at
        k, other, stretch = choices.between(0, 4), self._place(), int(palette.stretches > 0)
        if choices.chance(35):
            return draw_index(choices, [at, other])
        forms = {
            f"{k} - ({at})": 4,
            f"({at}) / 2": 4,
            f"({shifted(at, k - 1)}) / 3": 1,
            f"({k} - ({at})) / 2": 1,
            f"hl.clamp({at}, {k - 2}, {k + 3})": 3,
            f"hl.max({at}, {k})": 1,
            f"hl.min({at}, {k})": 1,
            f"({at}) % {k + 2}": 2,
            f"({at}) / 2 * 2": 1,
            f"({at}) / 2 + ({at}) % 2 * 2": 1,
            f"{at} + shift": 2,
            f"hl.i32({k})": 1,
            f"hl.select({other} < {k}, {at}, {at} - 2)": 1,
            f"hl.i32(hl.abs({at} - {k}))": 1,
            "{}": 30 if palette.selectors else 4,
            f"{at} + {{}}": 1,
        }
        stretched = {
            f"2 * ({at})": 4 * stretch,
            f"{k} - 2 * ({at})": stretch,
            f"({at}) * 3 / 2": stretch,
            f"({at}) * shift": stretch,
            f"{at} + {other}": 2 * stretch,
            f"{at} - ({other})": stretch,
        }
        form = choices.weighted(forms | stretched)
        palette.stretches -= form in stretched
        return form.format(self.data_index()[0]) if "{}" in form else form

    def _ornament(self, terms: Sequence[Value], type_: Type) -> Value:
        """A small tree of operators over `terms`, or a look-up in the table."""
        choices = self.choices
        if choices.chance(10):
            term = choices.pick(terms)
            index = f"hl.i32({term})" if term.type is UINT8 else convert(term, UINT8)
            return value(f"table[{index}]", UINT8)
        if choices.chance(35):
            type_ = choices.weighted(TYPE_WEIGHTS)

        def operand(depth: int) -> Value:
            if depth == 0 or (depth < 2 and choices.chance(25)):
                return apply_operator(
                    choices,
                    type_,
                    lambda: operand(depth + 1),
                    self._place(),
                    self.palette.approximate,
                )
            kind = choices.weighted({"term": 12, "position": 2, "constant": 2, "param": 2})
            if kind == "constant":
                return constant(type_, choices.pick((1, 2, 3, 5, 64, 127)))
            leaves = {"term": terms, "param": self.palette.params}.get(kind) or [self._position()]
            return convert(choices.pick(leaves), type_)

        return within(operand(0), 2**40)
