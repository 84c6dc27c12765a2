"""The text of `print`, and of a requirement that fails."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from pyhalide import graph, ir

# Words with spaces between them. A Type stands for the next of the values that a run supplies.
Line = tuple[str | ir.Type, ...]


def _word(type_: ir.Type, value: Any) -> str:
    if type_.is_float:
        return f"{value:e}" if type_.bits == 64 else f"{value:f}"
    if type_.is_bool:
        return "true" if value else "false"
    return str(int(value))


def constant_word(constant: ir.Const) -> str:
    """As in Halide, a float64 has no exponent if it is a constant."""
    if constant.type.code is ir.TypeCode.HANDLE:
        return hex(constant.value)
    return _word(ir.FLOAT32 if constant.type.is_float else constant.type, constant.value)


def _filled(line: Line, values: tuple[Any, ...]) -> str:
    rest = iter(values)
    return " ".join(part if isinstance(part, str) else _word(part, next(rest)) for part in line)


@dataclass(frozen=True)
class Print(ir.Action):
    """Writes a line to standard output."""

    line: Line

    accepts_poison = True  # legal schedules compute on garbage

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        sys.stdout.write(
            _filled(self.line, values) + "\n"
        )  # one call, so threads' lines stay whole

    def __str__(self) -> str:
        return f"print[{', '.join(repr(p) if isinstance(p, str) else str(p) for p in self.line)}]"


@dataclass(frozen=True)
class RequirementFailure(ir.Message):
    """Its template takes the subjects, and then all the values as one line."""

    line: Line = ()

    def render(self, *values: Any) -> str:
        return super().render(_filled(self.line, values))
