"""Failures and prints as calls in the manner of printf, and Halide's code for each failure."""

from __future__ import annotations

import os
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyhalide import ir
from pyhalide.aot.names import Names
from pyhalide.codegen.c.source import commas
from pyhalide.host.printing import Line, RequirementFailure
from pyhalide.lower.messages import OutsideBuffer

# Lowering keeps Halide's phrase for each condition, since programs match on those.
_CODE_OF_PHRASE = {
    "do not cover required region": "explicit_bounds_too_small",
    "exceeds the maximum size": "buffer_allocation_too_large",
    "far outside int32": "buffer_extents_too_large",
    "Constraint violated": "constraint_violated",
    "The fold factor": "fold_factor_too_small",
    "specialize_fail()": "specialize_fail",
    "explicit allocation bound": "storage_bound_too_small",
    "strictly positive": "split_factor_not_positive",
    "The extern stage": "access_out_of_bounds",
    "Requirement Failed": "requirement_failed",
}
_CODE_OF_LIMIT = {"at least": "param_too_small", "at most": "param_too_large"}

Piece = tuple[str, ...]  # part of a format, and then any argument that it takes


@dataclass(frozen=True, kw_only=True)
class Coded(ir.Message):
    """A failure that only compiled files have. `code` is its name after halide_error_code_."""

    code: str


def failure(names: Names, stmt: ir.AssertStmt, values: Sequence[str]) -> str:
    """A call that reports it and gives its code. `values` holds those of the statement."""
    message = stmt.message
    if isinstance(message, OutsideBuffer):
        subject = f"{'Output' if message.is_output else 'Input'} buffer {message.array}"
        reader = f"{_text(message.location)}: Func {message.reader}"
        strings = map(names.string, (subject, reader))
        return f"fail_outside({commas(['context', *strings, message.dimension, *values])})"
    if isinstance(message, RequirementFailure):
        fields = [list(_line(message.line, values))]
    else:
        fields = [
            [(str(node.value),) if isinstance(node, ir.Const) else _number(node.type, value)]
            for node, value in zip(stmt.values, values, strict=True)
        ]
    arguments = _arguments(names, list(_filled(message, fields)))
    return f"fail(context, halide_error_code_{_code(message)}, {arguments})"


def printing(names: Names, line: Line, values: Sequence[str]) -> str:
    return f"print_line(context, {_arguments(names, [*_line(line, values), (chr(10),)])})"


def _code(message: ir.Message) -> str:
    if isinstance(message, Coded):
        return message.code
    if "but must be" in message.template:
        return _CODE_OF_LIMIT[str(message.subjects[-1])]
    codes = (code for phrase, code in _CODE_OF_PHRASE.items() if phrase in message.template)
    return next(codes, "generic_error")


def _text(subject: object) -> str:
    """A file's folder is left out, so that the same program gives the same C anywhere."""
    if isinstance(subject, ir.Location):
        return f"{os.path.basename(subject.file)}:{subject.line}"
    return str(subject)


def _verbatim(text: str) -> Piece:
    return (text.replace("%", "%%"),)


def _number(type_: ir.Type, value: str, real: str = "") -> Piece:
    if type_.is_float:
        return real or ("%.16g" if type_.bits == 64 else "%.9g"), value
    if type_.is_signed:
        return "%lld", value if type_.is_index and value.isidentifier() else f"(long long){value}"
    return "%llu", f"(u64){value}"


def _line(line: Line, values: Sequence[str]) -> Iterator[Piece]:
    rest = iter(values)
    for position, word in enumerate(line):
        yield (" " if position else "",)
        if isinstance(word, str):
            yield _verbatim(word)
        elif word.is_bool:
            yield "%s", f'{next(rest)} ? "true" : "false"'
        else:
            yield _number(word, next(rest), "%e" if word.bits == 64 else "%f")


def _filled(message: ir.Message, values: Sequence[Sequence[Piece]]) -> Iterator[Piece]:
    """Only the first line. The rest is advice for the author of the pipeline."""
    problem = message.template.partition("\n")[0]
    fields = [*([_verbatim(_text(subject))] for subject in message.subjects), *values]
    for position, (text, field, _, _) in enumerate(string.Formatter().parse(problem)):
        yield _verbatim(text)
        if field is not None:
            yield from fields[int(field or position)]


def _arguments(names: Names, pieces: Sequence[Piece]) -> str:
    template = names.string("".join(piece[0] for piece in pieces))
    return commas([template, *(argument for piece in pieces for argument in piece[1:])])
