"""A name for a snapshot that is the same in every process.

Symbols, and the names that tie Vars to loops, are numbered as they are first met. So it does not
change with what things are called, where they were written, or what the buffers hold. Objects that
the compiler cannot see into, such as Actions, are numbered too.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import struct
from collections.abc import Hashable
from typing import Any

from pyhalide import graph
from pyhalide.ir import Array, Message, Node, Type, Var, postorder

# The fields whose strings are names. Any other string counts as it is spelled.
_NAMES = {
    graph.Axis: ("path",),
    graph.Level: ("loop",),
    graph.Fusion: ("loop", "alignments"),
    graph.Prefetch: ("at", "along"),
}


def digest(pipeline: graph.Pipeline) -> str:
    """Two snapshots with the same digest have the same code, but for what it calls in Python."""
    writer = _Writer()
    writer.lines.append(writer.spell(pipeline))
    return hashlib.sha256("\n".join(writer.lines).encode()).hexdigest()


class _Writer:
    """Writes a line for each distinct node and Array, and then refers to it by its number."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers: dict[Node | Array, int] = {}
        self._names = {graph.OUTERMOST.name: 0}
        self._objects: dict[Hashable, int] = {}

    def spell(self, value: Any, is_name: bool = False) -> str:
        if isinstance(value, (Node, Array)):
            if value not in self._numbers:
                self._define(value)
            return f"#{self._numbers[value]}"
        if isinstance(value, tuple):
            return f"({','.join(self.spell(item, is_name) for item in value)})"
        if isinstance(value, str):
            return (
                f"${self._names.setdefault(value, len(self._names))}" if is_name else ascii(value)
            )
        if isinstance(value, float):
            return f"f{struct.pack('>d', value).hex()}"
        if value is None or isinstance(value, (int, Type, enum.Enum)):
            return str(value)
        if isinstance(value, Message):
            return f"Message({value.template!a},{','.join(map(self._opaque, value.subjects))})"
        kind = type(value)
        if not kind.__module__.startswith(graph.__name__):
            return self._opaque(value)
        compared = (field.name for field in dataclasses.fields(value) if field.compare)
        parts = (self.spell(getattr(value, x), x in _NAMES.get(kind, ())) for x in compared)
        return f"{kind.__name__}({','.join(parts)})"

    def _opaque(self, value: Hashable) -> str:
        return f"@{self._objects.setdefault(value, len(self._objects))}"

    def _define(self, symbol: Node | Array) -> None:
        if isinstance(symbol, Array):
            self._write(symbol, "Array" + self.spell((symbol.types, symbol.dimensions)))
            return
        for node in postorder(symbol, done=self._numbers):
            self._write(node, type(node).__name__ + self.spell(node.fields, type(node) is Var))

    def _write(self, symbol: Node | Array, line: str) -> None:
        self._numbers[symbol] = len(self.lines)
        self.lines.append(line)
