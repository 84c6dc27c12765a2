"""A name for a snapshot that is the same in every process.

Symbols, and the names that tie Vars to loops, are numbered as they are first met. So it does not
change with what things are called, where they were written, or what the buffers hold.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import struct
from typing import Any

from pyhalide.graph import OUTERMOST, Pipeline
from pyhalide.ir import Array, Node, Shape, Type, postorder


def digest(pipeline: Pipeline) -> str:
    """Two snapshots with the same digest compute the same thing by the same schedule."""
    writer = _Writer()
    writer.lines.append(writer.spell(pipeline))
    return hashlib.sha256("\n".join(writer.lines).encode()).hexdigest()


class _Writer:
    """Writes a line for each distinct node and Array, and then refers to it by its number."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers: dict[Node | Array, int] = {}
        self._names = {OUTERMOST.name: 0}

    def spell(self, value: Any) -> str:
        if isinstance(value, (Node, Array)):
            if value not in self._numbers:
                self._define(value)
            return f"#{self._numbers[value]}"
        if isinstance(value, tuple):
            return f"({','.join(map(self.spell, value))})"
        if isinstance(value, str):
            return f"${self._names.setdefault(value, len(self._names))}"
        if isinstance(value, float):
            return f"f{struct.pack('>d', value).hex()}"
        if value is None or isinstance(value, (int, Type, enum.Enum)):
            return str(value)
        compared = (field.name for field in dataclasses.fields(value) if field.compare)
        return type(value).__name__ + self.spell(tuple(getattr(value, name) for name in compared))

    def _define(self, symbol: Node | Array) -> None:
        if isinstance(symbol, Array):
            self._write(symbol, "Array" + self.spell((symbol.types, symbol.dimensions)))
            return
        for node in postorder(symbol, done=self._numbers):
            # A Shape's `field` is the one string that is not a name.
            kind = node.field if isinstance(node, Shape) else type(node).__name__
            fields = (node.array, node.dimension) if isinstance(node, Shape) else node.fields
            self._write(node, kind + self.spell(fields))

    def _write(self, symbol: Node | Array, line: str) -> None:
        self._numbers[symbol] = len(self.lines)
        self.lines.append(line)
