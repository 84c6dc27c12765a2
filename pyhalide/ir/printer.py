"""Nodes as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pyhalide.ir import expr as e
from pyhalide.ir import stmt as s
from pyhalide.ir.node import Node
from pyhalide.ir.symbols import Array, Memory
from pyhalide.ir.types import FLOAT32, INDEX, INT32
from pyhalide.ir.walk import postorder

_LONGEST_REPEAT = 60  # a shared expression with more characters than this is printed once
_LONGEST_LINE = 2000

_INFIX: dict[type, str] = {
    e.Add: "+", e.Sub: "-", e.Mul: "*", e.Div: "/", e.Mod: "%",
    e.EQ: "==", e.NE: "!=", e.LT: "<", e.LE: "<=", e.And: "&&", e.Or: "||",
}  # fmt: skip


def show(node: Node) -> str:
    """The text of a node. Distinct symbols get distinct names, and its length is linear."""
    printer = _Printer()
    if isinstance(node, e.Expr):
        lets, (text,) = printer.expressions(node)
        return "".join(f"let {let} in " for let in lets) + text
    assert isinstance(node, s.Stmt)
    return "\n".join(printer.lines(node))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        self.uses_of_name: Counter[str] = Counter()

    def name(self, symbol: e.Var | Array | Memory) -> str:
        if symbol not in self.names:
            count = self.uses_of_name[symbol.name]
            self.uses_of_name[symbol.name] += 1
            self.names[symbol] = f"{symbol.name}'{count}" if count else symbol.name
        return self.names[symbol]

    def expressions(self, *roots: e.Expr) -> tuple[list[str], list[str]]:
        """Definitions of the long shared parts, and the text of each root in terms of them."""
        nodes = list(postorder(*roots))
        uses = Counter([*roots, *(child for node in nodes for child in node.children)])
        lets: list[str] = []
        texts: dict[Node, str] = {}
        for node in nodes:
            text = self.expression(node, [texts[child] for child in node.children])
            if node.children and len(text) > (_LONGEST_REPEAT if uses[node] > 1 else _LONGEST_LINE):
                lets.append(f"#{len(lets)} = {text}")
                text = f"#{len(lets) - 1}"
            texts[node] = text
        return lets, [texts[root] for root in roots]

    def expression(self, node: e.Expr, parts: list[str]) -> str:
        match node:
            case e.Var():
                return self.name(node)
            case e.Const():
                return _constant(node)
            case e.Shape(array, field, dimension):
                return f"{self.name(array)}.{field}.{dimension}"
            case e.Sum():
                return _sum(node, parts)
            case e.Cast(type_):
                return f"{type_}({parts[0]})"
            case e.Reinterpret(type_):
                return f"reinterpret<{type_}>({parts[0]})"
            case e.Not():
                return f"!{parts[0]}"
            case e.Intrinsic(_, op):
                return f"{op.value}({', '.join(parts)})"
            case e.Call(array, _, component):
                suffix = f"[{component}]" if len(array.types) > 1 else ""
                return _masked(f"{self.name(array)}({', '.join(parts[:-1])}){suffix}", parts[-1])
            case e.Load(memory):
                return _masked(f"{self.name(memory)}[{parts[0]}]", parts[1])
            case e.Crop(array, component):
                return self.box(array, parts) + f"[{component}]" * (len(array.types) > 1)
            case e.Span(memory, _, mins):
                sides = (", ".join(parts[1 + d :: len(mins)]) for d in range(len(mins)))
                return f"&{self.name(memory)}[{parts[0]}]" + "".join(f" ({one})" for one in sides)
            case e.Query(action):
                return f"{action}({', '.join(parts)})"
            case e.Ramp(lanes=lanes) | e.Broadcast(lanes=lanes):
                parts = [*parts, str(lanes)]
            case e.Shuffle(picks=picks):
                parts = [*parts, str(list(picks))]
        if type(node) in _INFIX:
            return f"({parts[0]} {_INFIX[type(node)]} {parts[1]})"
        return f"{type(node).__name__.lower()}({', '.join(parts)})"

    def lines(self, stmt: s.Stmt) -> Iterator[str]:
        if isinstance(stmt, s.Block):
            for inner in stmt.stmts:
                yield from self.lines(inner)
            return
        lets, parts = self.expressions(*(c for c in stmt.children if isinstance(c, e.Expr)))
        yield from (f"with {let}" for let in lets)
        yield self.heading(stmt, parts)
        for position, body in enumerate(c for c in stmt.children if isinstance(c, s.Stmt)):
            if position and body is not s.NOTHING:
                yield "else:"
            yield from (f"  {line}" for line in self.lines(body))

    def heading(self, stmt: s.Stmt, parts: list[str]) -> str:
        match stmt:
            case s.LetStmt(var):
                return f"let {self.name(var)} = {parts[0]}"
            case s.For(var, kind=kind):
                return f"{kind.value} {self.name(var)} from {parts[0]} count {parts[1]}:"
            case s.IfThenElse():
                return f"if {parts[0]}:"
            case s.AssertStmt(message=message):
                return f"assert {parts[0]}, {message.template[:40]!r}"
            case s.Invoke(action):
                return f"{action}({', '.join(parts)})"
            case s.Prefetch():
                return f"prefetch {parts[0]}"
            case s.Probe(array):
                return f"probe {self.name(array) if array else 'nothing'}"
            case s.Async():
                return "async:" if parts[0] == "false" else f"async, ahead if {parts[0]}:"
            case s.Reserve(array):
                return f"reserve {self.name(array)}: {parts[-1]} of ({', '.join(parts[:-1])})"
            case s.Atomic():
                return "atomic:"
            case s.Realize(array, folded=folded):
                slots = parts[2 * array.dimensions : -1]
                turn = "" if parts[-1] == "0" else f", turn {parts[-1]}"
                layout = (f"fold {n}" if fold else n for n, fold in zip(slots, folded, strict=True))
                return f"realize {self.box(array, parts)} in ({', '.join(layout)}){turn}"
            case s.ProducerConsumer(array):
                return f"produce {self.box(array, parts)}:"
            case s.Provide(array):
                where, values = parts[: array.dimensions], parts[array.dimensions : -1]
                return _masked(
                    f"{self.name(array)}({', '.join(where)}) = {', '.join(values)}", parts[-1]
                )
            case s.Allocate(memory):
                return f"allocate {self.name(memory)}: {memory.type}[{parts[0]}]"
            case s.Free(memory):
                return f"free {self.name(memory)}"
            case s.Kernel():
                return self.launch(stmt, iter(parts))
            case s.Barrier():
                return "barrier"
            case s.Sync(memory, on_device, writes):
                side, use = "device" if on_device else "host", "write" if writes else "read"
                return f"sync {self.name(memory)} to {use} on the {side}"
            case s.Store(memory):
                return _masked(f"{self.name(memory)}[{parts[0]}] = {parts[1]}", parts[2])
        return parts[0]

    def launch(self, kernel: s.Kernel, parts: Iterator[str]) -> str:
        ids = [f"{self.name(var)} < {next(parts)}" for var in (*kernel.blocks, *kernel.threads)]
        offsets = [next(parts) for _ in kernel.shared]
        shared = [
            f"shared {self.name(memory)}: {memory.type}[{next(parts)}] at byte {offset}"
            for memory, offset in zip(kernel.shared, offsets, strict=True)
        ]
        return f"kernel {', '.join(ids + shared)}:"

    def box(self, array: Array, parts: list[str]) -> str:
        rank = array.dimensions
        sides = (f"[{parts[d]}, {parts[rank + d]}]" for d in range(rank))
        return f"{self.name(array)}({', '.join(sides)})"


def _masked(access: str, mask: str) -> str:
    return access if mask == "true" else f"({access} where {mask})"


def _constant(node: e.Const) -> str:
    if node.type.is_bool:
        return "true" if node.value else "false"
    if node.type is FLOAT32:
        return f"{FLOAT32.dtype.type(node.value)}f"
    return str(node.value) if node.type in (INT32, INDEX) else f"({node.type}){node.value}"


def _sum(node: e.Sum, parts: list[str]) -> str:
    signed = [
        (factor, part if abs(factor) == 1 else f"{abs(factor)}*{part}")
        for factor, part in zip(node.coefficients, parts, strict=True)
    ]
    if node.constant or not signed:
        signed.append((node.constant, str(abs(node.constant))))
    text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in signed)
    return f"({text[3:]})" if text[1] == "+" else f"(-{text[3:]})"
