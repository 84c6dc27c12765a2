"""From bytes to Records. The runtime trusts its input, so each offset is checked here first."""

from __future__ import annotations

import os
import re
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table

from pyhalide.formats.limits import Nested, Unfit, damaged, most_expanded, unnested, unsupported
from pyhalide.formats.schema import ENUMS, FORMAT_VERSION, SCALARS, TABLES, UNIONS, Field, Record

_FLAGS = {name: getattr(number_types, f"{kind}Flags") for name, kind in SCALARS.items()}
_WORD = 4
_LARGEST_FILE = 2**31 - 1  # that a FlatBuffer can be
_FARTHEST_ROOT = 4096
_BYTES_PER_TABLE = 16  # about, for weighing text and data against tables


def read_file(path: str | os.PathLike[str]) -> bytes:
    """Another kind of file is refused by its first bytes, since it may be huge or endless."""
    with open(path, "rb") as file:
        _check_head(head := file.read(2 * _WORD))
        if os.fstat(file.fileno()).st_size > _LARGEST_FILE:
            raise Unfit("it is not a .hlpipe file, since it has more than 2 GiB.")
        return head + file.read()


def _check_head(data: bytes) -> None:
    """Halide writes no identifier. But a FlatBuffer is built backwards, so its root comes early."""
    if len(data) < 2 * _WORD:
        raise Unfit(f"it is truncated: it has only {len(data)} bytes.")
    if not _WORD <= int.from_bytes(data[:_WORD], "little") <= _FARTHEST_ROOT:
        raise Unfit(f"it is not a .hlpipe file: it starts with {data[: 2 * _WORD]!r}.")


def decode(data: bytes) -> Record:
    """The Pipeline in a file, in time and memory that are linear in its size."""
    _check_head(data)
    decoder = _Decoder(data)
    root = decoder.follow(0)
    _check_version(decoder, root)
    return unnested(decoder.table("Pipeline", root))


def _check_version(decoder: _Decoder, root: int) -> None:
    """This comes first, since another version may lay out everything else differently."""
    *_, writer, version = (decoder.places("Pipeline", root)[f.slot] for f in TABLES["Pipeline"])
    writer_name, found = (
        decoder.text(decoder.follow(at)) if at else "" for at in (writer, version)
    )
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){2}", found):
        raise Unfit("it is corrupt, or is not a .hlpipe file: it has no format version.")
    if found != FORMAT_VERSION:
        theirs, ours = ([*map(int, text.split("."))] for text in (found, FORMAT_VERSION))
        raise Unfit(
            f"Halide {writer_name} wrote it in the {'newer' if theirs > ours else 'older'} format "
            f"version {found}. pyhalide reads {FORMAT_VERSION}, which Halide 19 and 21 write."
        )


class _Decoder:
    """Decodes each table, vector and string once, however many others point to it."""

    def __init__(self, data: bytes) -> None:
        self._data, self._view = data, Table(data, 0)
        self._layouts: dict[tuple[str, int], list[int]] = {}
        self._known: dict[tuple[str, int], tuple[Any, int]] = {}  # each with its weight
        self._unclaimed = len(data)  # no two objects overlap in a sound file
        self._weight, self._most_weight = 0, most_expanded(len(data))

    def _require(self, at: int, size: int) -> None:
        if at < 0 or at + size > len(self._data):
            raise Unfit(
                f"it is truncated or corrupt: it has {len(self._data)} bytes, but refers to byte "
                f"{at + size}."
            )

    def _claim(self, size: int) -> None:
        self._unclaimed -= size
        if self._unclaimed < 0:
            damaged("its tables overlap")

    def _weigh(self, weight: int) -> None:
        self._weight += weight
        if self._weight > self._most_weight:
            raise Unfit(f"its shared tables expand to more than {self._most_weight} tables.")

    def _number(self, flags: Any, at: int) -> Any:
        self._require(at, flags.bytewidth)
        return self._view.Get(flags, at)

    def follow(self, at: int) -> int:
        """Offsets only lead forwards, so no table can hold itself."""
        offset = self._number(number_types.SOffsetTFlags, at)
        if offset <= 0 and at > 0 <= at + offset:
            damaged(f"the offset at byte {at} leads backwards, as in a cycle")
        self._require(at + offset if offset > 0 else at + offset + (1 << 32), _WORD)
        return int(at + offset)

    def _items(self, at: int, width: int) -> range:
        size = width * self._number(number_types.UOffsetTFlags, at)
        self._require(at + _WORD, size)
        return range(at + _WORD, at + _WORD + size, width)

    def _bytes(self, at: int) -> bytes:
        span = self._items(at, 1)
        if ("bytes", at) not in self._known:
            self._claim(len(span))
            self._known["bytes", at] = self._data[span.start : span.stop], 0
        self._weigh(len(span) // _BYTES_PER_TABLE)
        found: bytes = self._known["bytes", at][0]
        return found

    def text(self, at: int) -> str:
        raw = self._bytes(at)
        if self._number(number_types.Uint8Flags, at + _WORD + len(raw)):
            damaged(f"the string at byte {at} has no end")
        try:
            return raw.decode()
        except UnicodeDecodeError:
            damaged(f"the string at byte {at} is not UTF-8")

    def places(self, name: str, at: int) -> list[int]:
        """Where each slot of a table is, or 0 for one that is absent."""
        layout = at - self._number(number_types.SOffsetTFlags, at)
        if (name, layout) not in self._layouts:
            self._require(layout, self._number(number_types.VOffsetTFlags, layout) + 1 & ~1)
            table, slots = Table(self._data, at), max((f.slot + 1 for f in TABLES[name]), default=0)
            self._layouts[name, layout] = [table.Offset(_WORD + 2 * n) for n in range(slots)]
        return [offset and at + offset for offset in self._layouts[name, layout]]

    def table(self, name: str, at: int) -> Nested[Record]:
        if (name, at) in self._known:
            known: Record = self._known[name, at][0]
            self._weigh(self._known[name, at][1])
            return known
        before, places, fields = self._weight, self.places(name, at), {}
        self._claim(_WORD)
        self._weigh(1)
        for field in TABLES[name]:
            place, value = places[field.slot], None
            tag = places[field.slot - 1] if field.type in UNIONS else 0
            if field.is_vector:
                value = (yield from self._vector(field, place, tag)) if place else []
            elif field.type != "ReductionDomain":  # a mere copy of what the stage has
                value = yield from self._value(name, field, place, tag)
            fields[field.name] = value
        record = Record(name, **fields)
        self._known[name, at] = record, self._weight - before
        return record

    def _vector(self, field: Field, place: int, tag: int) -> Nested[list[Any]]:
        places = self._items(self.follow(place), 1 if field.type in ENUMS else _WORD)
        tags = self._items(self.follow(tag), 1) if tag else [0] * len(places)
        if len(tags) != len(places):
            damaged(f"the list {field.name} has {len(tags)} tags for {len(places)} items")
        self._weigh(len(places))
        items = []
        for item, own_tag in zip(places, tags, strict=True):
            items.append((yield from self._value("list", field, item, own_tag)))
        return items

    def _value(self, owner: str, field: Field, place: int, tag: int) -> Nested[Any]:
        type_ = field.type
        if type_ in SCALARS:
            flags = _FLAGS[type_]
            number = self._number(flags, place) if place else flags.py_type(0)
            return _member(type_, ENUMS[type_], number) if type_ in ENUMS else number
        if type_ == "str":
            return self.text(self.follow(place)) if place else ""
        if type_ == "bytes":
            return self._bytes(self.follow(place)) if place else b""
        if type_ in UNIONS:
            number = self._number(_FLAGS["u8"], tag) if tag else 0
            type_ = _member(type_, ["Undefined", *UNIONS[type_]], number)
            if type_ not in TABLES:
                unsupported(f"a {type_} node of lowered code")
        if not place and type_ != "Undefined":
            damaged(f"a {owner} lacks its {field.name}")
        record = (yield self.table(type_, self.follow(place))) if place else None
        return None if type_ == "Undefined" else record


def _member(owner: str, members: list[str], number: int) -> str:
    return members[number] if number < len(members) else damaged(f"no {owner} is number {number}")
