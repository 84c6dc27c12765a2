"""The expressions of one kernel. Each distinct node becomes a variable, mostly spelled as in C."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from pyhalide import ir
from pyhalide.analysis.ranges import value_range
from pyhalide.codegen.c import helpers, scalars
from pyhalide.codegen.c.source import Body, Unit, commas, unsigned
from pyhalide.codegen.gpu import dialects
from pyhalide.codegen.order import operands
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import FLOAT32, FLOAT64, INT32, INT64, Expr, Has, Memory, Op, Type, Var

_PLAIN_FUNCTIONS = {op: name for op, (name, _) in helpers.ROUNDINGS.items()} | {
    Op.SQRT: "sqrt",
    Op.ABS: "fabs",
}


def literal(type_: Type, value: float) -> str:
    """It mentions no double unless it is one, since a device may have none."""
    name = scalar_name(type_)
    if not type_.is_float:
        return f"({name}){value}" if abs(value) < 1 << 31 else f"({name})U64({int(value) % 2**64})"
    if math.isfinite(value):
        return f"({float(value).hex()}{'f' * (type_ is FLOAT32)})"
    bits = type_.dtype.type(value).view(unsigned(type_).dtype)
    return f"{name}_of({literal(unsigned(type_), int(bits))})"


class Expressions:
    """Emits into a Body. Indices have 32 bits, but for those that are `wide`."""

    def __init__(self, unit: Unit, wide: Container[Expr], relaxed: bool) -> None:
        self.body, self.unit = Body(unit), unit
        self._wide, self._relaxed = wide, relaxed
        self.needs: set[str] = set()
        self.symbols: dict[Var | Memory, str] = {}
        self._values: dict[Expr, str] = {}

    def type_of(self, node: Expr) -> Type:
        if node.type.is_index:
            return INT64 if node in self._wide else INT32
        return node.type

    def forget_memory(self, written: Memory | None = None) -> None:
        """Stops reusing what was read from `written`, or from anywhere."""
        stale: set[Expr] = set()
        for node in [node for node in self._values if node.has & Has.LOAD]:
            is_read = isinstance(node, ir.Load) and written in (None, node.memory)
            if is_read or not stale.isdisjoint(node.children):
                stale.add(node)
                del self._values[node]
        self.body.forget()

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        """Variables made in a block do not outlive it, and nothing read before it is kept."""
        self.forget_memory()
        outer = dict(self._values)
        with self.body.braces(head):
            yield
        self._values = outer

    def divide_ahead_of(self, stmt: ir.Stmt) -> None:
        """A compiler leaves a division in its loop, since it might trap. Ours cannot."""
        inner = {x.var for x in ir.substatements(stmt) if isinstance(x, ir.For | ir.LetStmt)}
        for node in ir.postorder(stmt):
            if (
                isinstance(node, ir.Div | ir.Mod)
                and node.type.is_integer
                and not (isinstance(node.b, ir.Const) or node.has & Has.LOAD or node.vars & inner)
            ):
                self.value(node)

    def assume(self, load: ir.Load, value: str) -> None:
        self._values[load] = value

    def value(self, root: Expr) -> str:
        values = self._values
        for node in ir.postorder(root, done=values, beneath=operands):
            if node.type is FLOAT64:
                self.needs.add(dialects.FLOAT64)
            if isinstance(node, ir.Const):
                values[node] = literal(self.type_of(node), node.value)
            elif isinstance(node, Var):
                values[node] = self.symbols[node]
            else:
                text = self._operation(node, [values[child] for child in node.children])
                values[node] = self.body.let(scalar_name(self.type_of(node)), text)
        return values[root]

    def _operation(self, node: Expr, operands: Sequence[str]) -> str:
        type_ = self.type_of(node)
        name = scalar_name(type_)
        if node.type is FLOAT32 and not self._relaxed and not isinstance(node, ir.Load | ir.Select):
            self.needs.add(dialects.STRICT_FLOATS)
        match node:
            case ir.Load(memory, _, mask):
                cell = f"{self.symbols[memory]}[{operands[0]}]{' != 0' * type_.is_bool}"
                return cell if mask is ir.TRUE else f"{operands[1]} ? {cell} : 0"
            case ir.Sum(_, coefficients, constant):
                terms = (
                    f"({name}){term}" + (f" * {literal(type_, k)}" if k != 1 else "")
                    for term, k in zip(operands, coefficients, strict=True)
                )
                return " + ".join([*terms, *[literal(type_, constant)] * bool(constant)])
            case ir.Mul() if node.type.is_index:
                return f"({name}){operands[0]} * {operands[1]}"
            case ir.Add() | ir.Sub() if type_.is_float and self._relaxed:
                # OpenCL fuses only what stands in one expression.
                operands = list(map(self._as_product, node.children))
            case ir.Div(a, b) | ir.Mod(a, b) if type_.is_integer:
                which = type(node).__name__.lower()
                if isinstance(b, ir.Const) and 0 < abs(b.value) <= INT32.max:
                    is_natural = value_range(a)[0] >= 0
                    function = helpers.division_by(self.unit, which, type_, 1, b.value, is_natural)
                    return f"{function}({operands[0]})"
                return f"{helpers.division(self.unit, which, type_)}({commas(operands)})"
            case ir.Cast(_, value) if value.type.is_float and not type_.is_float:
                function = self._truncation(value.type, scalars.truncated_through(node.type))
                return f"{function}({operands[0]}){' & 1' * type_.is_bool}"
            case ir.Reinterpret(_, value):
                return self.from_bits(type_, self.bits_of(self.type_of(value), operands[0]))
            case ir.Intrinsic(op=op) if op in ir.LIBM_OPS:
                return self._libm(op.value.removeprefix("libm_"), type_, operands)
            case ir.Intrinsic(op=op) if op in _PLAIN_FUNCTIONS and type_.is_float:
                return _call(_PLAIN_FUNCTIONS[op], type_, operands)
            case ir.Intrinsic(op=op) if op in scalars.BIT_COUNTS:
                return _bit_count(op, type_, f"(u64){self.bits_of(type_, operands[0])}")
        return scalars.operation(self.unit, node, operands)

    def bits_of(self, type_: Type, value: str) -> str:
        if type_.is_float:
            return f"bits_of_{scalar_name(type_)}({value})"
        return f"({scalar_name(unsigned(type_))}){value}"

    def from_bits(self, type_: Type, bits: str) -> str:
        name = scalar_name(type_)
        return f"{name}_of({bits})" if type_.is_float else f"({name})({bits})"

    def _as_product(self, node: Expr) -> str:
        factors = node.children if isinstance(node, ir.Mul) else (node,)
        return " * ".join(map(self.value, factors))

    def _libm(self, function: str, type_: Type, operands: Sequence[str]) -> str:
        if self._relaxed or type_ is FLOAT64:
            return _call(function, type_, operands)
        self.needs.add(dialects.STRICT_LIBM)
        return f"(f32){function}({commas(f'(f64){x}' for x in operands)})"

    def _truncation(self, source: Type, result: Type) -> str:
        """Like the fast engines, it gives the signed minimum for what does not fit."""
        old, new, half = scalar_name(source), scalar_name(result), 1 << result.bits - 1
        low, high = literal(source, -float(half)), literal(source, float(result.max + 1))
        fitting = f"({new})a" if result.is_signed else f"a < 0 ? (u64)(i64)a : ({new})a"
        body = f"  return a > {low} && a < {high} ? ({fitting}) : {literal(result, -half)};"
        return helpers.inline(self.unit, f"truncate_{old}_{new}", new, f"{old} a", body)


def _call(function: str, type_: Type, operands: Sequence[str]) -> str:
    return f"{f'SINGLE({function})' if type_ is FLOAT32 else function}({commas(operands)})"


def _bit_count(op: Op, type_: Type, bits: str) -> str:
    if op is Op.COUNT_LEADING_ZEROS:
        return f"zeros_above({bits}) - {64 - type_.bits}"
    if op is Op.COUNT_TRAILING_ZEROS:
        bits = f"~{bits} & ({bits} - 1) & U64({(1 << type_.bits) - 1})"
    return f"ones_in({bits})"
