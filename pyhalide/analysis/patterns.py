"""The notation of rewrite rules, which borrows Python's syntax, and how it is matched.

    x, y, z     any expressions of the type T
    p, q        any bools
    c, d        constants of the type T
    k           a constant of the type U
    U(x)        a cast to T, U or V;  bits(U, x) reinterprets
    0, True     that very constant, in the type of its neighbour or else of the whole
    {c * d}     in a result, a constant that Python computes

A pattern also matches with the operands of any commutative operation swapped.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Container, Iterator
from types import CodeType
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.ir import BOOL, Const, Expr, Op, Type

Head = type | Op  # what a node does: its class, or for an Intrinsic its Op
Bindings = dict[str, Any]  # the expression or the type that each letter stands for

TYPE_OF_LETTER = {**dict.fromkeys("xyzcd", "T"), "k": "U", "p": "bool", "q": "bool"}
CONSTANT_LETTERS = "cdk"


class Operation(NamedTuple):
    head: Any
    operands: tuple[Pattern, ...]
    type_letter: str = ""  # of a Cast or Reinterpret


Pattern = Operation | str | int | float | CodeType

_HEADS: dict[Any, Head] = {
    ast.Add: ir.Add,
    ast.Sub: ir.Sub,
    ast.Mult: ir.Mul,
    ast.Div: ir.Div,
    ast.Mod: ir.Mod,
    ast.Eq: ir.EQ,
    ast.NotEq: ir.NE,
    ast.Lt: ir.LT,
    ast.LtE: ir.LE,
    ast.And: ir.And,
    ast.Or: ir.Or,
    ast.Not: ir.Not,
    ast.BitAnd: Op.BITWISE_AND,
    ast.BitOr: Op.BITWISE_OR,
    ast.BitXor: Op.BITWISE_XOR,
    ast.Invert: Op.BITWISE_NOT,
    ast.LShift: Op.SHL,
    ast.RShift: Op.SHR,
    "min": ir.Min,
    "max": ir.Max,
    "select": ir.Select,
}

_COMMUTATIVE = {ir.Add, ir.Mul, ir.EQ, ir.NE, ir.And, ir.Or}
_COMMUTATIVE_ON_INTEGERS = {ir.Min, ir.Max, Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR}


def parse(text: str) -> Pattern:
    return _from_syntax(ast.parse(text, mode="eval").body)


def _from_syntax(tree: ast.expr) -> Pattern:
    def operation(head: Head, *operands: ast.expr, type_letter: str = "") -> Operation:
        return Operation(head, tuple(map(_from_syntax, operands)), type_letter)

    match tree:
        case ast.Name(letter):
            return letter
        case ast.Constant() | ast.UnaryOp(ast.USub()):
            number: float = ast.literal_eval(tree)
            return number
        case ast.Set([formula]):
            return compile(ast.Expression(formula), "<rule>", "eval")
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) | ast.BoolOp(op, [a, b]):
            return operation(_HEADS[type(op)], a, b)
        case ast.UnaryOp(unary, a):
            return operation(_HEADS[type(unary)], a)
        case ast.Call(ast.Name("T" | "U" | "V" as letter), [a]):
            return operation(ir.Cast, a, type_letter=letter)
        case ast.Call(ast.Name("bits"), [ast.Name(letter), a]):
            return operation(ir.Reinterpret, a, type_letter=letter)
        case ast.Call(ast.Name(name), operands):
            return operation(_HEADS.get(name) or Op(name), *operands)
    raise SyntaxError(f"{ast.unparse(tree)} is not a pattern")


def commuted(pattern: Pattern, of_integers: bool) -> Iterator[Pattern]:
    """`pattern` with the operands of its commutative operations in every order."""
    if not isinstance(pattern, Operation):
        yield pattern
        return
    head = pattern.head
    for operands in itertools.product(*(commuted(part, of_integers) for part in pattern.operands)):
        yield pattern._replace(operands=operands)
        commutes = head in _COMMUTATIVE or (of_integers and head in _COMMUTATIVE_ON_INTEGERS)
        if commutes and operands[0] != operands[1]:
            yield pattern._replace(operands=operands[::-1])


def head_of(node: Expr) -> Head:
    return node.op if type(node) is ir.Intrinsic else type(node)


def may_match(pattern: Pattern, head: Head) -> bool:
    """Whether `pattern` could match any node with this head."""
    if isinstance(pattern, Operation):
        return pattern.head is head
    return head is Const or (isinstance(pattern, str) and pattern not in CONSTANT_LETTERS)


def has_type_t(pattern: Pattern) -> bool:
    """Whether all that `pattern` matches has the type T."""
    while isinstance(pattern, Operation):
        if pattern.type_letter or pattern.head in (ir.EQ, ir.NE, ir.LT, ir.LE):
            return pattern.type_letter == "T"
        pattern = pattern.operands[-1]
    return isinstance(pattern, str) and TYPE_OF_LETTER[pattern] == "T"


def match(pattern: Pattern, node: Expr, bound: Bindings, types: Container[Type]) -> bool:
    """Whether `node` has this form and only these types. What its letters stand for is recorded."""
    type_ = node.type
    if isinstance(pattern, str):
        return (
            (type(node) is Const or pattern not in CONSTANT_LETTERS)
            and bound.setdefault(pattern, node) is node
            and bound.setdefault(TYPE_OF_LETTER[pattern], type_) is type_
            and type_ in types
        )
    if not isinstance(pattern, Operation):
        # Equal values are not enough, since 0.0 == -0.0.
        return type(node) is Const and node.value == pattern and node is Const(type_, pattern)
    head, operands, type_letter = pattern
    if head is not head_of(node) or type_ not in types:
        return False
    if type_letter and bound.setdefault(type_letter, type_) is not type_:
        return False
    at = len(operands)
    while at and match(operands[at - 1], node.children[at - 1], bound, types):
        at -= 1  # backwards, since constants are usually last, and usually differ
    return at == 0


def new_bindings() -> Bindings:
    return {"bool": BOOL}


def compute(code: CodeType, bound: Bindings, functions: dict[str, Any]) -> Any:
    """Runs a rule's Python, in which the letters of constants stand for their values."""
    names = bound.copy()
    for letter in CONSTANT_LETTERS:
        if letter in names:
            names[letter] = names[letter].value
    return eval(code, functions, names)


def build(pattern: Pattern, type_: Type, bound: Bindings, functions: dict[str, Any]) -> Expr:
    """The expression that `pattern` stands for. A bare constant gets the type `type_`."""
    if isinstance(pattern, str):
        named: Expr = bound[pattern]
        return named
    if not isinstance(pattern, Operation):
        value = compute(pattern, bound, functions) if isinstance(pattern, CodeType) else pattern
        return ir.const(type_, value)
    head, operands, type_letter = pattern
    typed = [part for part in operands[-2:] if isinstance(part, (Operation, str))]
    if typed:
        type_ = build(typed[0], type_, bound, functions).type
    args = [
        build(part, BOOL if head is ir.Select and at == 0 else type_, bound, functions)
        for at, part in enumerate(operands)
    ]
    if isinstance(head, Op):
        return ir.Intrinsic(type_, head, tuple(args))
    node: Expr = head(bound[type_letter], *args) if type_letter else head(*args)
    return node
