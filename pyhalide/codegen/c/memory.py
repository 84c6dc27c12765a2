"""C for vector loads and stores.

Each touches only its own lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhalide.codegen.c import accessors
from pyhalide.codegen.c.nodes import Address, Pairs, Scattered, Strided
from pyhalide.codegen.c.registers import Vector, spans
from pyhalide.codegen.c.source import commas, signed, unsigned
from pyhalide.codegen.c.target import SMALLEST_REGISTER
from pyhalide.codegen.c.vectors import Vectors
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import FLOAT64, INT8, UINT8, Const, Type

_MOST_WORDS = 8  # to move one at a time, in a part of a register


class Access:
    """The lanes at one address in one Memory."""

    def __init__(
        self,
        vectors: Vectors,
        pointer: str,
        element: Type,
        address: Address,
        operands: Sequence[Any],
        stored_offsets: str = "",
    ) -> None:
        """`operands` holds the values of the address's children.

        If its offsets were loaded as they are, `stored_offsets` points to them.
        """
        self.vectors, self.body, self.unit = vectors, vectors.body, vectors.unit
        self.is_bool = element.is_bool
        self.element = UINT8 if element.is_bool else element
        self.lanes = address.type.lanes
        self.width = vectors.target.width(self.element, self.lanes)
        self.address, self._stored_offsets = address, stored_offsets
        base, self.spacing = operands
        self._pointer, self._base = pointer, base
        self.start = f"({pointer} + {base})" if isinstance(address, Strided) else self._beyond(0)
        is_constant = isinstance(address, Strided) and isinstance(address.stride, Const)
        self.stride: int | None = address.children[1].value if is_constant else None

    def load(self, mask: Vector | None) -> Vector:
        value = self._load() if mask is None else self._load_masked(mask)
        return self.vectors.map(INT8, "({T})({0} != 0)", value) if self.is_bool else value

    def load_widened(self, wider: Type) -> Vector:
        """Dense integers in a wider type. Reading each piece's lanes apart saves shuffles."""
        width = self.vectors.target.width(wider, self.lanes)
        parts = [
            self.vectors.convert_integers(self._load_dense(span.start, len(span)), wider)
            for span in spans(self.lanes, width)
        ]
        return self.vectors.shuffle(parts, range(self.lanes))

    def store(self, value: Vector, mask: Vector | None) -> None:
        if self.is_bool:
            value = self.vectors.map(UINT8, "-{0}", self.vectors.convert_integers(value, UINT8))
        if self.stride == -1:
            value, mask = self._reversed(value), mask and self._reversed(mask)
        if self.stride in (1, -1):
            self._store_dense(value, mask)
        elif mask is None:
            for i, offset in enumerate(self._offsets()):
                lane = f"{value.pieces[i // self.width]}[{i % self.width}]"
                self.body.line(f"{self.start}[{offset}] = {lane};")
        else:
            self._loop(mask, f"{{cell}} = {self.vectors.spill(value)}[i];")

    def _load(self) -> Vector:
        if isinstance(self.address, Pairs):
            return self._load_pairs()
        if self.stride == 1:
            return self._load_dense(0, self.lanes)
        if isinstance(self.address, Scattered) and self.address.direction:
            if self.lanes % self.width == 0:
                return self._load_windows(self.address.direction)
            if self.address.has_clamp:
                return self._load_in_loop(None)  # an edge, where short code matters more
        start = self._gather_start()
        if isinstance(self.address, Scattered) and self._inserts_lanes():
            return self._load_by_inserting(start)
        return self.vectors.of_scalars(self.element, [f"{start}[{at}]" for at in self._offsets()])

    def _inserts_lanes(self) -> bool:
        is_whole = self.lanes * self.element.bytes % SMALLEST_REGISTER == 0
        return self.vectors.target.has_avx and self.element.bytes < 4 and is_whole

    def _load_by_inserting(self, start: str) -> Vector:
        """Left to itself, gcc would extract all the offsets first, and run out of registers."""
        width = SMALLEST_REGISTER // self.element.bytes
        offsets = self._stored_offsets or self.vectors.spill(self.spacing)
        gather = accessors.gather(self.unit, self.element, width, self.spacing.element)
        name = self.unit.type(self.element, width)
        calls = (
            f"{gather}({start}, {offsets} + {span.start})" for span in spans(self.lanes, width)
        )
        pieces = tuple(self.body.let(name, call) for call in calls)
        return self.vectors.regroup(Vector(self.element, self.lanes, width, pieces))

    def _gather_start(self) -> str:
        """Hidden from the compiler, which would otherwise add it into each lane's offset."""
        if isinstance(self.address, Strided):
            return self.start
        hidden = f'({{ void *p = {self.start}; __asm__("" : "+r"(p)); p; }})'
        return self.body.let(f"{scalar_name(self.element)} *", hidden)

    def _load_pairs(self) -> Vector:
        """One load for both cells of each pair."""
        start, word = self._gather_start(), unsigned(self.element.with_bits(2 * self.element.bits))
        if self.element.is_float:
            word = FLOAT64  # so that it goes straight to a vector register
        cells = [
            f"*({accessors.unaligned(self.unit, word)} *)({start} + {at})" for at in self._offsets()
        ]
        return self.vectors.reinterpret(self.vectors.of_scalars(word, cells), self.element)

    def _load_dense(self, first: int, lanes: int) -> Vector:
        def piece(name: str, span: range) -> str:
            pointer = f"({self.start} + {first + span.start})"
            width = self.vectors.target.width(self.element, lanes)
            if len(span) == width:
                return f"*({name}u *){pointer}"
            return self._load_part(pointer, len(span), width)

        return self.vectors.build(self.element, lanes, piece)

    def _load_part(self, pointer: str, count: int, width: int) -> str:
        """Fills the start of a register."""
        element, name = self.element, self.unit.type(self.element, width)
        size = count * element.bytes
        if size >= SMALLEST_REGISTER and size.bit_count() == 1:
            loaded = f"*({self.unit.type(element, count)}u *){pointer}"
            return self.vectors.resize(loaded, element, count, width)
        word, words = _words(size)
        if words > _MOST_WORDS:
            return f"({{ {name} r = {{0}}; __builtin_memcpy(&r, {pointer}, {size}); r; }})"
        register = self.unit.type(word, width * element.bytes // word.bytes)
        cells = (f"(({accessors.unaligned(self.unit, word)} *)(p))[{i}]" for i in range(words))
        text = f"(({name})({register}){{{commas(cells)}}})"
        return f"{self.unit.macro(f'load{count}_{name}', 'p', text)}({pointer})"

    def _load_windows(self, direction: int) -> Vector:
        """The lanes of each piece come from a run of cells that fits a register."""
        vectors, element, width = self.vectors, self.element, self.width
        offsets: Vector = self.spacing
        small = vectors.convert_integers(offsets, signed(element))
        picks_type = self.unit.type(small.element, width)
        window = accessors.window(self.unit, element, width, direction)
        lowest = 0 if direction == 1 else width - 1

        def piece(_: str, span: range) -> str:
            at, own = span[lowest], small.pieces[span.start // width]
            first = f"{offsets.pieces[at // offsets.width]}[{at % offsets.width}]"
            picks = self.body.let(picks_type, f"{own} - {own}[{lowest}]")
            return f"{window}({self.start} + {first}, {picks})"

        return vectors.build(element, self.lanes, piece)

    def _load_masked(self, mask: Vector) -> Vector:
        if self.stride == 0:
            return self._load_shared_cell(mask)
        if self.stride not in (1, -1):
            return self._load_in_loop(mask)
        masks = self._mask_pieces(mask if self.stride == 1 else self._reversed(mask))
        load = accessors.masked_access(self.unit, "load", self.element, self.width)
        value = self.vectors.build(
            self.element,
            self.lanes,
            lambda _, span: f"{load}({self._dense(span, True)}, {masks[span.start // self.width]})",
        )
        return value if self.stride == 1 else self._reversed(value)

    def _load_shared_cell(self, mask: Vector) -> Vector:
        """As for a weight in the tail of a convolution. If no lane is on, it may not exist."""
        masks = self._mask_pieces(mask)
        test = accessors.any_lane(self.unit, self.element, self.width)
        cell = f"{test}({' | '.join(masks)}) ? *{self._beyond(0)} : 0"
        cell = self.body.let(scalar_name(self.element), cell)
        every = self.vectors.broadcast(self.element, self.lanes, cell)
        kept = "({T})((__typeof__({1})){0} & {1})"
        return self.vectors.map(self.element, kept, every, every._replace(pieces=masks))

    def _load_in_loop(self, mask: Vector | None) -> Vector:
        array, count = self.unit.fresh("lanes"), -(-self.lanes // self.width)
        self.body.line(f"{self.unit.type(self.element, self.width)} {array}[{count}] = {{0}};")
        self._loop(mask, f"(({scalar_name(self.element)} *){array})[i] = {{cell}};")
        return self.vectors.build(
            self.element, self.lanes, lambda _, span: f"{array}[{span.start // self.width}]"
        )

    def _store_dense(self, value: Vector, mask: Vector | None) -> None:
        masks = mask and self._mask_pieces(mask)
        for n, span in enumerate(spans(self.lanes, self.width)):
            pointer, piece = self._dense(span, bool(masks)), value.pieces[n]
            if masks:
                store = accessors.masked_access(self.unit, "store", self.element, self.width)
                self.body.line(f"{store}({pointer}, {masks[n]}, {piece});")
            else:
                self._store_part(pointer, piece, len(span))

    def _store_part(self, pointer: str, piece: str, count: int) -> None:
        """Writes the start of a register, or all of it."""
        element, size = self.element, count * self.element.bytes
        word, words = _words(size)
        if size >= SMALLEST_REGISTER and size.bit_count() == 1:
            piece = self.vectors.resize(piece, element, self.width, count)
            self.body.line(f"*({self.unit.type(element, count)}u *){pointer} = {piece};")
        elif words > _MOST_WORDS:
            self.body.line(f"__builtin_memcpy({pointer}, &{piece}, {size});")
        else:
            register = self.unit.type(word, self.width * element.bytes // word.bytes)
            cells = f"(({accessors.unaligned(self.unit, word)} *)_to)"
            moves = "".join(f" {cells}[{i}] = _from[{i}];" for i in range(words))
            text = f"({{ void *_to = (p); {register} _from = ({register})(a);{moves} }})"
            name = f"store{count}_{self.unit.type(element, self.width)}"
            self.body.line(f"{self.unit.macro(name, 'p, a', text)}({pointer}, {piece});")

    def _dense(self, span: range, is_masked: bool) -> str:
        """Where a piece starts, counting from the lowest address, if the stride is 1 or -1."""
        first = span.start + (0 if self.stride == 1 else 1 - self.lanes)
        return self._beyond(first) if is_masked else f"({self.start} + {first})"

    def _beyond(self, offset: int) -> str:
        cells = f"{self._base} + {offset}" if offset else self._base
        return accessors.anywhere(self.unit, self._pointer, cells)

    def _reversed(self, vector: Vector) -> Vector:
        return self.vectors.shuffle([vector], range(self.lanes)[::-1])

    def _mask_pieces(self, mask: Vector) -> tuple[str, ...]:
        """A mask for each piece of the value, with the spare lanes off."""
        mask = self.vectors.convert_integers(mask, signed(self.element))
        if self.lanes % self.width:
            used = self.vectors.constant(mask.element, [-1] * self.lanes)
            mask = self.vectors.map(mask.element, "{0} & {1}", mask, used)
        return mask.pieces

    def _offsets(self) -> list[str]:
        if isinstance(self.address, Strided):
            return [f"{i} * {self.spacing}" for i in range(self.lanes)]
        offsets: Vector = self.spacing
        if self._stored_offsets:
            return [f"{self._stored_offsets}[{i}]" for i in range(offsets.lanes)]
        return [
            self.body.let("i64", f"{offsets.pieces[i // offsets.width]}[{i % offsets.width}]")
            for i in range(offsets.lanes)
        ]

    def _loop(self, mask: Vector | None, action: str) -> None:
        """Does `action`, a template of `{cell}`, for each enabled lane `i`."""
        if isinstance(self.address, Strided):
            offset = f"i * {self.spacing}"
        else:
            offset = f"{self.vectors.spill(self.spacing)}[i]"
        guard = f"if ({self.vectors.spill(mask)}[i]) " if mask else ""
        action = action.format(cell=f"{self._beyond(0)}[{offset}]")
        self.body.line(f"for (int i = 0; i < {self.lanes}; i++) {guard}{action}")


def _words(size: int) -> tuple[Type, int]:
    """The largest integer type that divides `size` bytes, and how many times it does."""
    word = min(size & -size, 8)
    return unsigned(INT8.with_bits(8 * word)), size // word
