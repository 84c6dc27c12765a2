"""From the records of an expression to the IR, with the checks that the API would make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyhalide import ir
from pyhalide.analysis.folding import fold_constants
from pyhalide.api import arithmetic, casts, choices, effects
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.references import site_in
from pyhalide.api.sources import ArraySource, Source
from pyhalide.api.types import public_type
from pyhalide.formats.calls import FUNCTIONS
from pyhalide.formats.limits import (
    MOST_MESSAGE_PARTS,
    Nested,
    Unfit,
    check_count,
    damaged,
    unnested,
    unsupported,
)
from pyhalide.formats.read_symbols import USER_CONTEXT, Symbols
from pyhalide.formats.schema import SHAPE_FIELDS, Record
from pyhalide.formats.types import read_type
from pyhalide.host.printing import Print

_ARITHMETIC = {k.__name__: k for k in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Mod, ir.Min, ir.Max)}
_COMPARISONS = {kind.__name__: kind for kind in (ir.EQ, ir.NE, ir.LT, ir.LE)}
_MIRRORED = {"GT": "LT", "GE": "LE"}
_RUNTIME_CALLS = ("stringify", "halide_print", "halide_error_requirement_failed")


@dataclass(frozen=True)
class _Text:
    """A message, or a call of Halide's runtime on one. `use` is the name of that call."""

    use: str
    words: tuple[Expr | str, ...]


Value = ir.Expr | str | _Text


class Expressions:
    """Reads expressions in which `scope` is bound. `sources` gains all that they mention.

    `owner` is the Func that they define, if any.
    """

    def __init__(
        self, symbols: Symbols, scope: Mapping[str, ir.Expr] = {}, owner: Record | None = None
    ) -> None:
        self._symbols, self._owner = symbols, owner
        self._scope: dict[str, Value | None] = dict(scope)
        self.sources: set[Source] = set()

    def node(self, record: Record | None) -> ir.Expr:
        return _number(unnested(self._value(record)))

    def expr(self, record: Record | None) -> Expr:
        """With no record, an undefined Expr."""
        return wrap(self.node(record), sources=frozenset(self.sources)) if record else Expr()

    def failure(self, record: Record | None) -> list[Expr | str]:
        """The words of a requirement's message."""
        words = _words(unnested(self._value(record)), "halide_error_requirement_failed")
        sources = frozenset(self.sources)
        return [w if isinstance(w, str) else wrap(w._node, sources=sources) for w in words]

    def _value(self, record: Record | None) -> Nested[Value]:
        if record is None:
            damaged("an expression is missing")
        match record.table:
            case "Let":
                value, outer = (yield self._value(record.value)), self._scope.get(record.name)
                if isinstance(value, str):  # Halide makes none, and each use could be a copy
                    unsupported("a Let of a string")
                self._scope[record.name] = value
                body: Value = yield self._value(record.body)
                self._scope[record.name] = outer
                return body
            case "StringImm":
                return str(record.value)
            case "IntImm" | "UIntImm" | "FloatImm":
                return _constant(record)
            case "Variable":
                return self._variable(record)
        operands = []
        for operand in _operands(record):
            operands.append((yield self._value(operand)))
        if record.table == "Call":
            return self._call(record, operands)
        return _operation(record, [*map(_number, operands)])

    def _variable(self, record: Record) -> Value:
        name, owner = record.name, record.param_name or record.image_name
        if not owner:
            found = self._scope.get(name)
            return damaged(f"the variable {name} is not bound") if found is None else found
        if name == USER_CONTEXT:
            return arithmetic.USER_CONTEXT
        if name == record.param_name:
            self.sources.add(scalar := self._symbols.scalar(name))
            return scalar.var
        source = (self._symbols.shaped if record.param_name else self._symbols.buffer)(owner)
        for field in SHAPE_FIELDS:
            for d in range(source.array.dimensions):
                if name == f"{owner}.{field}.{d}":
                    self.sources.add(source)
                    if record.param_name:
                        return ir.Shape(source.array, field, d)
                    storage = self._symbols.buffer(owner)
                    numbers = (*storage.region, storage.strides)[SHAPE_FIELDS.index(field)]
                    return ir.const(ir.INT32, numbers[d])
        unsupported(f"the variable {name}")

    def _call(self, record: Record, operands: list[Value]) -> Value:
        if record.call_type in ("Halide", "Image"):
            result = self._read(record, [*map(_number, operands)])
        elif record.name in _RUNTIME_CALLS:
            return _text(record.name, operands)
        else:
            result = _effect(record.name, operands) or _function(record, operands)
        if result.type is not (declared := read_type(record.type)):
            damaged(f"a call of {record.name} has the type {result.type}, but says {declared}")
        if record.name == "unsafe_promise_clamped":
            self._symbols.promises.add(result)
        return result

    def _read(self, record: Record, site: list[ir.Expr]) -> ir.Expr:
        symbols, name, owner = self._symbols, record.name, self._owner
        source: ArraySource
        if record.call_type == "Image":
            is_input = bool(record.param_name)
            source = (
                symbols.image(record.param_name) if is_input else symbols.buffer(record.image_name)
            )
        elif owner and record.func_index < 0 and name == owner.origin_name:
            source = symbols.func(owner.name)  # a clone keeps the name in rfactor's self-call
        else:
            source = symbols.images.get(name) or symbols.func(name)
        if any(coordinate.type is not ir.INT32 for coordinate in site):
            damaged(f"a coordinate of {name} is not an int32")
        if not 0 <= record.value_index < len(source.array.types):
            damaged(f"{name} has no element {record.value_index}")
        self.sources.add(source)
        return ir.Call(source.array, site_in(source.array, tuple(site), "Func"), record.value_index)


def invariant_in(
    symbols: Symbols, record: Record | None, scope: Mapping[str, ir.Expr] = {}
) -> Expr:
    """An argument of a directive, with such constants as 32 / 2 folded."""

    def folded(node: ir.Expr) -> ir.Expr:
        is_constant = all(isinstance(child, ir.Const) for child in node.children)
        return fold_constants(node) if is_constant and not node.has else node

    expr = Expressions(symbols, scope).expr(record)
    return wrap(ir.rewrite(expr._node, folded), expr) if record else expr


def _operands(record: Record) -> list[Any]:
    if record.table == "Call":
        return list(record.args)
    return [value for name, value in vars(record).items() if name not in ("table", "type")]


def _number(value: Value) -> ir.Expr:
    return value if isinstance(value, ir.Expr) else unsupported("a string outside a message")


def _constant(record: Record) -> ir.Expr:
    type_ = read_type(record.type)
    is_float = record.table == "FloatImm"
    if type_.is_float != is_float or not (is_float or type_.min <= record.value <= type_.max):
        damaged(f"the constant {record.value} has the type {type_}")
    return ir.const(type_, record.value)


def _operation(record: Record, operands: list[ir.Expr]) -> ir.Expr:
    kind, types = record.table, [operand.type for operand in operands]
    if kind in _MIRRORED:
        kind, operands = _MIRRORED[kind], operands[::-1]
    match kind, operands:
        case "Cast", [value]:
            return arithmetic.cast(read_type(record.type), value)
        case "Reinterpret", [value]:
            type_ = read_type(record.type, may_be_handle=True)
            if type_ is ir.HANDLE:
                is_null = isinstance(value, ir.Const) and value.value == 0
                return arithmetic.USER_CONTEXT if is_null else unsupported("a computed handle")
            return casts.reinterpret(public_type(type_), wrap(value))._node
        case "Not", [a] if a.type.is_bool:
            return ir.Not(a)
        case "And" | "Or", [a, b] if a.type.is_bool and b.type.is_bool:
            return (ir.And if kind == "And" else ir.Or)(a, b)
        case "Select", [test, a, b] if test.type.is_bool and a.type is b.type is not ir.HANDLE:
            return ir.Select(test, a, b)
        case _, [a, b] if a.type is b.type and kind in _ARITHMETIC:
            return arithmetic.binary(_ARITHMETIC[kind], a, b)
        case _, [a, b] if a.type is b.type and kind in _COMPARISONS:
            return arithmetic.compare(_COMPARISONS[kind], a, b)
    damaged(f"a {record.table} node has operands of the types {', '.join(map(str, types))}")


def _function(record: Record, operands: list[Value]) -> ir.Expr:
    if record.name not in FUNCTIONS:
        raise Unfit(
            f"it calls {record.name}, and an expression may call only Halide's intrinsics and "
            "math functions."
        )
    (arity, build), nodes = FUNCTIONS[record.name], [*map(_number, operands)]
    if len(nodes) != (max(len(nodes), 1) if arity is None else arity):
        damaged(f"a call of {record.name} has {len(nodes)} arguments")
    if any(node.type is ir.HANDLE for node in nodes):
        unsupported(f"a call of {record.name} on a handle")
    return build(public_type(read_type(record.type)), *map(wrap, nodes))._node


def _text(name: str, operands: list[Value]) -> _Text:
    """Halide spells out the spaces and the newline, which our lines leave implicit."""
    if name != "stringify":
        return _Text(name, _words(operands[-1] if operands else "", "stringify"))
    check_count(operands, MOST_MESSAGE_PARTS, "a message", "parts")
    if operands and isinstance(last := operands[-1], str):
        operands = [*operands[:-1], last.removesuffix("\n")]
    words = (
        one.removeprefix(" ").removesuffix(" ") if isinstance(one, str) else wrap(_number(one))
        for one in operands
    )
    return _Text(name, tuple(word for word in words if isinstance(word, Expr) or word))


def _words(value: Value, use: str) -> tuple[Expr | str, ...]:
    if not (isinstance(value, _Text) and value.use == use):
        unsupported(f"a message that is not a call of {use}")
    return value.words


def _effect(name: str, operands: list[Value]) -> ir.Expr | None:
    match name, operands:
        case "return_second", [_Text() as printing, ir.Expr() as value]:
            line, values = effects.line_of(_words(printing, "halide_print"))
            return ir.Effect(value, ir.TRUE, Print(line), values)
        case "require", [ir.Expr() as test, ir.Expr() as value, error] if test.type.is_bool:
            words = _words(error, "halide_error_requirement_failed")
            if isinstance(test, ir.Intrinsic) and test.op is ir.Op.LIKELY:
                (test,) = test.args
            return ir.Effect(value, ir.Not(test), *effects.requirement_message(words))
        case "if_then_else", [ir.Expr() as test, ir.Expr() as a, ir.Expr() as b]:
            chosen: ir.Select = choices.select(wrap(test), wrap(a), wrap(b))._node
            if isinstance(a, ir.Effect) and a.value is b and a.condition is ir.TRUE:
                return a.replace(condition=chosen.condition)
            if (a.has | b.has) & ir.Has.EFFECT:
                unsupported("an if_then_else around a print or a require")
            return chosen
    return None
