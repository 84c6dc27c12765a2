"""From Records to bytes. Halide needs every string, vector and table, even those that are empty."""

from __future__ import annotations

from typing import Any

from flatbuffers import Builder

from pyhalide.formats.limits import Nested, unnested
from pyhalide.formats.schema import ENUMS, SCALARS, TABLES, UNIONS, Field, Record

_EMPTY = {name: Record(name) for name in TABLES}


def encode(pipeline: Record) -> bytes:
    encoder = _Encoder()
    encoder.builder.Finish(unnested(encoder.table(pipeline)))
    return bytes(encoder.builder.Output())


class _Encoder:
    """Writes children before their parents, and a Record that has several parents once."""

    def __init__(self) -> None:
        self.builder = Builder()
        self._tables: dict[Record, int] = {}
        self._vectors: dict[tuple[int, ...], int] = {}

    def table(self, record: Record) -> Nested[int]:
        if record not in self._tables:
            slots: list[tuple[str, int, Any]] = []
            for field in TABLES[record.table]:
                slots += yield from self._slots(field, vars(record).get(field.name))
            self.builder.StartObject(slots[-1][1] + 1 if slots else 0)
            for kind, slot, value in slots:
                default = None if kind == "Float64" else 0  # or -0.0 would be left out
                getattr(self.builder, f"Prepend{kind}Slot")(slot, value, default)
            self._tables[record] = self.builder.EndObject()
        return self._tables[record]

    def _slots(self, field: Field, value: Any) -> Nested[list[tuple[str, int, Any]]]:
        """How to write each slot of a field, which slot it is, and what goes there."""
        type_, slot = field.type, field.slot
        items = list(value or ()) if field.is_vector else [value]
        if type_ in SCALARS:
            numbers = [_number(type_, item) for item in items]
            if not field.is_vector:
                return [(SCALARS[type_], slot, numbers[0])]
            return [("UOffsetTRelative", slot, self.builder.CreateByteVector(bytes(numbers)))]
        if type_ == "bytes":
            return [("UOffsetTRelative", slot, self.builder.CreateByteVector(value or b""))]
        offsets, slots = [], []
        if type_ == "str":
            offsets = [self.builder.CreateSharedString(item or "") for item in items]
        else:
            items = [item or _EMPTY["Undefined" if type_ in UNIONS else type_] for item in items]
            for item in items:
                offsets.append((yield self.table(item)))
        if type_ in UNIONS:
            tags = bytes(UNIONS[type_].index(item.table) + 1 for item in items)
            if field.is_vector:
                slots.append(("UOffsetTRelative", slot - 1, self.builder.CreateByteVector(tags)))
            else:
                slots.append(("Uint8", slot - 1, tags[0]))
        offset = self._vector(tuple(offsets)) if field.is_vector else offsets[0]
        return [*slots, ("UOffsetTRelative", slot, offset)]

    def _vector(self, offsets: tuple[int, ...]) -> int:
        if offsets not in self._vectors:
            self.builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                self.builder.PrependUOffsetTRelative(offset)
            self._vectors[offsets] = self.builder.EndVector()
        return self._vectors[offsets]


def _number(type_: str, value: Any) -> Any:
    return 0 if value is None else ENUMS[type_].index(value) if type_ in ENUMS else value
