"""Vectors as rows of registers, and the operations that move lanes between registers.

Compilers make poor code for a vector type that is wider than a register, so none is ever used.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from pyhalide.codegen.c import helpers
from pyhalide.codegen.c.source import Body, commas, literal, signed, unsigned
from pyhalide.ir import Type


class Vector(NamedTuple):
    """`lanes` values, `width` to a C variable. Lanes to spare in the last one are arbitrary.

    Bools are held as masks: signed integers of any size that are 0 or -1.
    """

    element: Type
    lanes: int
    width: int
    pieces: tuple[str, ...]


def spans(lanes: int, width: int) -> Iterator[range]:
    """The lanes of each piece."""
    return (range(first, min(first + width, lanes)) for first in range(0, lanes, width))


def _within_halves(picks: dict[int, int], width: int) -> tuple[list[int], list[int]] | None:
    """Splits a shuffle into one within each half of a register, and then one of its quarters."""
    half, quarter = width // 2, width // 4
    inner, places, free = list(range(width)), [0, 1, 2, 3], ([0, 1], [2, 3])
    for n in range(4):
        wanted = {i % quarter: lane for i, lane in picks.items() if i // quarter == n}
        sides = {lane % width // half for lane in wanted.values()}
        if not sides:
            continue
        if len(sides) > 1 or not free[min(sides)]:
            return None
        places[n] = free[min(sides)].pop(0)
        for i, lane in wanted.items():
            inner[places[n] * quarter + i] = lane
    return (inner, places) if any(place // 2 != n // 2 for n, place in enumerate(places)) else None


def _move_in_pairs(picks: Sequence[int]) -> bool:
    return all(a % 2 == 0 and b == a + 1 for a, b in zip(picks[::2], picks[1::2], strict=True))


class Registers:
    """Makes Vectors in the body of a function."""

    def __init__(self, body: Body) -> None:
        self.body, self.unit, self.target = body, body.unit, body.unit.target

    def build(self, element: Type, lanes: int, piece: Callable[[str, range], str]) -> Vector:
        """A Vector whose pieces have the text `piece(C type, lanes)`."""
        width = self.target.width(element, lanes)
        name = self.unit.type(element, width)
        pieces = (self.body.let(name, piece(name, span)) for span in spans(lanes, width))
        return Vector(element, lanes, width, tuple(pieces))

    def map(self, element: Type, template: str, *inputs: Vector) -> Vector:
        """Formats `template` with corresponding pieces, and with the result's C type as `T`."""
        _, lanes, width, _ = inputs[0]
        name = self.unit.type(element, width)
        rows = zip(*(vector.pieces for vector in inputs), strict=True)
        pieces = (self.body.let(name, template.format(*row, T=name)) for row in rows)
        return Vector(element, lanes, width, tuple(pieces))

    def of_scalars(self, element: Type, values: Sequence[str]) -> Vector:
        return self.build(
            element, len(values), lambda _, span: f"{{{commas(values[i] for i in span)}}}"
        )

    def constant(self, element: Type, values: Sequence[int]) -> Vector:
        return self.of_scalars(element, [literal(element, value) for value in values])

    def broadcast(self, element: Type, lanes: int, scalar: str) -> Vector:
        name = self.unit.type(element, self.target.width(element, lanes))
        # Subtracting zero keeps the sign of -0.0, where adding it would not.
        text = f"(({self.unit.type(element)})(a) - ({name}){{0}})"
        splat = self.unit.macro(f"splat_{name}", "a", text)
        return self.build(element, lanes, lambda *_: f"{splat}({scalar})")

    def reinterpret(self, vector: Vector, element: Type) -> Vector:
        """The same bytes as lanes of another type, which may be of another size."""
        old, new = vector.element.bytes, element.bytes
        width = vector.width * old // new
        name, pieces = self.unit.type(element, width), vector.pieces
        if name != self.unit.type(vector.element, vector.width):
            pieces = tuple(self.body.let(name, f"({name}){piece}") for piece in pieces)
        return Vector(element, vector.lanes * old // new, width, pieces)

    def shuffle(self, vectors: Sequence[Vector], picks: Sequence[int], width: int = 0) -> Vector:
        """The lanes at `picks` among those of `vectors`. A `width` of 0 is the usual one."""
        element = vectors[0].element
        width = width or self.target.width(element, len(picks))
        starts = [0, *accumulate(vector.lanes for vector in vectors)]

        def place(pick: int) -> tuple[str, int, int]:
            number = bisect(starts, pick) - 1
            vector, lane = vectors[number], pick - starts[number]
            return vector.pieces[lane // vector.width], vector.width, lane % vector.width

        pieces = (
            self._collect(element, [place(picks[i]) for i in span], width)
            for span in spans(len(picks), width)
        )
        return Vector(element, len(picks), width, tuple(pieces))

    def regroup(self, vector: Vector, width: int = 0) -> Vector:
        """The same lanes in pieces of another width, by default the usual one."""
        width = width or self.target.width(vector.element, vector.lanes)
        if width == vector.width:
            return vector
        return self.shuffle([vector], range(vector.lanes), width)

    def resize(self, piece: str, element: Type, old_width: int, new_width: int) -> str:
        if old_width == new_width:
            return piece
        function = helpers.resizing(self.unit, element, old_width, new_width)
        return self.body.let(self.unit.type(element, new_width), f"{function}({piece})")

    def _collect(self, element: Type, places: list[tuple[str, int, int]], width: int) -> str:
        """One piece from lanes of others, each given as (piece, its width, lane)."""
        common = max(width, *(place[1] for place in places))
        wanted: dict[str, dict[int, int]] = {}  # for each source, {lane of result: its lane}
        for i, (piece, old_width, lane) in enumerate(places):
            wanted.setdefault(self.resize(piece, element, old_width, common), {})[i] = lane
        sources = list(wanted.items())
        while len(sources) > 1:
            (a, from_a), (b, from_b), *sources = sources
            picks = from_a | {i: common + lane for i, lane in from_b.items()}
            sources.append((self._permute(element, common, a, b, picks), {i: i for i in picks}))
        piece, picks = sources[0]
        if any(i != lane for i, lane in picks.items()):
            piece = self._permute(element, common, piece, piece, picks)
        return self.resize(piece, element, common, width)

    def _permute(self, element: Type, width: int, a: str, b: str, picks: dict[int, int]) -> str:
        # AVX2 moves lanes between the halves of a register cheaply only 64 bits at a time.
        is_narrow = self.target.has_avx and element.bytes * width == 32 and element.bytes < 8
        if is_narrow and (a == b or element.bytes == 4) and (steps := _within_halves(picks, width)):
            halves = Vector(element, width, width, (self._pick(element, a, b, steps[0]),))
            quarters = self.reinterpret(halves, element.with_bits(64))
            return self.reinterpret(self.shuffle([quarters], steps[1]), element).pieces[0]
        # Lanes that nobody wants carry on the pattern, so that it may be one instruction.
        first = picks.get(0, 0)
        step = picks.get(1, first + 1) - first
        filled = [picks.get(i, (first + i * step) % (2 * width)) for i in range(width)]
        return self._pick(element, a, b, filled)

    def _pick(self, element: Type, a: str, b: str, picks: Sequence[int]) -> str:
        """Lanes that move together move as one, since wide lanes have cheaper shuffles."""
        name, word = self.unit.type(element, len(picks)), element
        while word.bytes < 8 and _move_in_pairs(picks):
            word, picks = unsigned(word).with_bits(2 * word.bits), [at // 2 for at in picks[::2]]
        words, numbers = (self.unit.type(x, len(picks)) for x in (word, signed(word)))
        old, new = ("", "") if words == name else (f"({words})", f"({name})")
        return self.body.let(name, f"{new}SHUFFLE({numbers}, {old}{a}, {old}{b}, {commas(picks)})")

    def convert_integers(self, vector: Vector, element: Type) -> Vector:
        """Integers, or a mask, in a type of any size."""
        if self.target.has("vpmov") and vector.element.bytes < element.bytes:
            return self._extend(vector, element)
        while vector.element.bytes < element.bytes:
            vector = self._double(vector)
        while vector.element.bytes > element.bytes:
            halves = self.reinterpret(vector, unsigned(element).with_bits(vector.element.bits // 2))
            vector = self.shuffle([halves], range(0, halves.lanes, 2))
        return self.reinterpret(vector, element)

    def _extend(self, vector: Vector, element: Type) -> Vector:
        width = self.target.width(element, vector.lanes)
        function = helpers.extension(self.unit, vector.element, element, width)
        narrow = self.target.width(vector.element, width)
        return self.build(
            element,
            vector.lanes,
            lambda _, span: f"{function}({self.shuffle([vector], span, narrow).pieces[0]})",
        )

    def _double(self, vector: Vector) -> Vector:
        """Twice as many bits, by pairing each lane with its high half. Lanes are little-endian."""
        element, lanes = vector.element, vector.lanes
        high = self.map(element, "({T})({0} < 0)" if element.is_signed else "{{0}}", vector)
        # Spare lanes are paired too, which makes each shuffle a plain zip.
        count = max(lanes, vector.width // 2)
        parts = [vector._replace(lanes=count), high._replace(lanes=count)]
        pairs = self.shuffle(parts, [i + k for i in range(count) for k in (0, count)])
        return self.reinterpret(pairs, element.with_bits(2 * element.bits))._replace(lanes=lanes)

    def kept(self, loaded: Vector) -> Vector:
        """The same lanes. gcc would sooner load them again for each use than hold a register."""
        if not self.target.has_avx:
            return loaded
        function = helpers.opaque(self.unit, loaded.element, loaded.width)
        return self.map(loaded.element, f"{function}({{0}})", loaded)

    def spill(self, vector: Vector) -> str:
        """An array of the lanes, on the stack."""
        name = self.unit.fresh("lanes")
        register = self.unit.type(vector.element, vector.width)
        self.body.line(f"{register} {name}[] = {{{commas(vector.pieces)}}};")
        return f"(({self.unit.type(vector.element)} *){name})"
