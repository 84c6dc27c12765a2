"""Makes a generated line of source fit to be read, and to be run by Halide."""

from __future__ import annotations

import ast


def tidy(line: str) -> str:
    """The line without the parentheses that only served to put it together safely."""
    if "] = " not in line and "] += " not in line and ".where(" not in line:
        return line
    (statement,) = ast.parse(line).body
    # Halide takes a bare read for a Tuple in a scalar's definition, and at the end of a select.
    match statement:
        case ast.Assign([ast.Subscript(slice=ast.Tuple([]))], ast.Subscript() as read):
            statement.value = _as_expr(read)
    if "]))" in line and "hl.select(" in line:
        for node in ast.walk(statement):
            match node:
                case ast.Call(ast.Attribute(attr="select"), [*_, ast.Subscript() as read]):
                    node.args[-1] = _as_expr(read)
    return ast.unparse(statement).replace("'", '"')


def _as_expr(read: ast.Subscript) -> ast.expr:
    is_input = isinstance(read.value, ast.Name) and read.value.id.startswith(("in", "table"))
    return read if is_input else ast.Call(ast.Name("hl.Expr"), [read], [])
