"""Expressions that do something as they are computed: print a line, or stop the run."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.context import caller, refuse
from pyhalide.api.expr import Expr, ExprLike, node_of, text_or_node, wrap
from pyhalide.host.printing import Line, Print, RequirementFailure, constant_word


def line_of(parts: Sequence[object]) -> tuple[Line, tuple[ir.Expr, ...]]:
    """The words, and the values that must be computed to fill them in."""
    words: list[str | ir.Type] = []
    values = []
    for part in map(text_or_node, parts):
        if isinstance(part, str):
            words.append(part)
        elif isinstance(part, ir.Const):
            words.append(constant_word(part))
        else:
            is_half = part.type.is_float and part.type.bits == 16
            values.append(arithmetic.cast(ir.FLOAT32, part) if is_half else part)
            words.append(values[-1].type)
    return tuple(words), tuple(values)


def requirement_message(parts: Sequence[object]) -> tuple[ir.Message, tuple[ir.Expr, ...]]:
    """The error for a requirement on the caller's line, and the values that it shows."""
    line, values = line_of(parts)
    return RequirementFailure("{}: Requirement Failed: (false) {}", (caller(),), line), values


def _value_of(function: str, value: object) -> ir.Expr:
    node = text_or_node(value)
    if isinstance(node, str):
        refuse(
            f"{function}() gives the first thing that it shows, and the string {node!r} has no "
            "value.",
            "Put the Expr before the text.",
        )
    return node


def print(value: ExprLike, *args: ExprLike | str) -> Expr:
    """`value`. Computing it writes it and `args` to standard output, with spaces between.

    The schedule decides how often, and in what order, points are computed.
    """
    return _printing("print", True, value, args)


def print_when(condition: ExprLike, value: ExprLike, *args: ExprLike | str) -> Expr:
    """Like `print`, but it writes only where `condition` holds."""
    return _printing("print_when", condition, value, args)


def _printing(function: str, condition: ExprLike, value: ExprLike, args: Sequence[object]) -> Expr:
    test, node = node_of(condition), _value_of(function, value)
    if not test.type.is_bool:
        arithmetic.require_integers(function, test)
        test = ir.NE(test, ir.const(test.type, 0))
    line, values = line_of((value, *args))
    return wrap(ir.Effect(node, test, Print(line), values), condition, value, *args)


def require(condition: ExprLike, value: ExprLike, *args: ExprLike | str) -> Expr:
    """`value`. Computing it where `condition` is false raises an error that shows it and `args`."""
    test, node = node_of(condition), _value_of("require", value)
    if not test.type.is_bool:
        refuse(
            f"Require condition must be a boolean type, but {arithmetic.describe(test)}.",
            "Write a comparison.",
        )
    message, values = requirement_message((value, *args))
    return wrap(ir.Effect(node, ir.Not(test), message, values), condition, value, *args)
