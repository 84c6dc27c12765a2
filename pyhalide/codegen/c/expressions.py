"""C for the expressions of one function. Each distinct node becomes one variable, or a Vector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyhalide.codegen.c import scalars
from pyhalide.codegen.c.legalize import Legalizer
from pyhalide.codegen.c.memory import Access
from pyhalide.codegen.c.nodes import Address, Strided
from pyhalide.codegen.c.registers import Vector
from pyhalide.codegen.c.source import Body, commas, literal, slot_member
from pyhalide.codegen.c.survey import carried_term_first
from pyhalide.codegen.c.vectors import Vectors
from pyhalide.codegen.order import operands
from pyhalide.codegen.sites import Site, passed
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import (
    INT32,
    TRUE,
    Cast,
    Const,
    Expr,
    Has,
    Invoke,
    Load,
    Memory,
    Query,
    Shuffle,
    Store,
    Var,
    postorder,
)

Symbol = Var | Memory


class Expressions:
    """Emits into a Body, and knows what is in scope there.

    A symbol that the function does not bind is `captured` from its `parent`, under the same name.
    """

    def __init__(self, body: Body, legalizer: Legalizer, parent: Expressions | None) -> None:
        self.body, self.legalizer, self._parent = body, legalizer, parent
        self.captured: dict[Symbol, Any] = {}
        self._vectors = Vectors(body)
        self._symbols: dict[Symbol, Any] = {}
        self._values: dict[Expr, Any] = {}
        self._reads: dict[Expr, frozenset[Memory]] = {}  # what each of `_values` depends on
        self._readers: dict[Memory, list[Expr]] = {}  # the reverse, with some that are forgotten

    def bind(self, symbol: Symbol, value: str | Vector) -> None:
        self._symbols[symbol] = value

    def lookup(self, symbol: Symbol) -> Any:
        if symbol not in self._symbols:
            assert self._parent, f"{symbol.name} is not bound"
            self._symbols[symbol] = self.captured[symbol] = self._parent.lookup(symbol)
        return self._symbols[symbol]

    def forget_memory(self, written: Memory | None = None) -> None:
        """Stops reusing what was read from `written`, or from anywhere."""
        for memory in [written] if written else list(self._readers):
            for node in self._readers.pop(memory, ()):
                if self._reads.pop(node, None):
                    del self._values[node]
        self.body.forget()

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        """A C block. Variables made in it do not outlive it, and nothing read before it is kept."""
        self.forget_memory()
        self.legalizer.forget_neighbours()
        known = len(self._values)
        with self.body.braces(head):
            yield
        self.forget_memory()
        self.legalizer.forget_neighbours()
        while len(self._values) > known:
            self._values.popitem()

    def value(self, node: Expr) -> Any:
        """A Vector, or the variable or literal that holds a scalar."""
        return self._emit(self.legalizer.value(node))

    def assume(self, load: Load, value: str) -> None:
        """Makes `value` stand for a scalar Load until memory is forgotten."""
        node = self.legalizer.value(load)
        self._values[node] = value
        self._note_reads(node, frozenset((load.memory,)))

    def store(self, stmt: Store) -> None:
        if stmt.mask is not TRUE and stmt.mask.type.lanes == 1:
            with self.scope(f"if ({self.value(stmt.mask)})"):
                self.store(Store(stmt.memory, stmt.index, stmt.value))
            return
        address = self.legalizer.address(stmt.index)
        value, place = self.value(carried_term_first(stmt)), self._emit(address)
        if isinstance(address, Address):
            mask = None if stmt.mask is TRUE else self.value(stmt.mask)
            self._access(stmt.memory, address, place).store(value, mask)
        else:
            self.body.line(f"{self.lookup(stmt.memory)}[{place}] = {value};")
        self.forget_memory(stmt.memory)

    def site(self, site: Site) -> str:
        """The arguments by which a call passes a site's values to the runtime."""
        slots = [
            f"{{.{slot_member(x)} = {self.lookup(x) if isinstance(x, Memory) else self.value(x)}}}"
            for x in passed(site)
        ]
        sites = self.body.unit.sites
        sites.append(site)
        array = f"(Slot[]){{{commas(slots)}}}" if slots else "0"
        return f"context, {len(sites) - 1}, {len(slots)}, {array}"

    def fail_unless(self, condition: str, site: Site) -> None:
        with self.scope(f"if (UNLIKELY(!{condition}))"):
            self.body.line(f"return context->fail({self.site(site)});")

    def act(self, site: Invoke | Query) -> str:
        """Calls an Action, and gives the variable that holds its answer."""
        arguments, answer = self.site(site), self.body.unit.fresh("v")
        self.body.line(f"i64 {answer};")
        self.body.return_unless_zero(f"context->act({arguments}, &{answer})")
        return self.body.let("i64", answer)  # unlike that one, this can stay in a register

    def _emit(self, root: Expr) -> Any:
        values = self._values
        nodes = list(postorder(root, done=values, beneath=operands))
        uses = Counter(x for node in nodes for x in set(node.children) if isinstance(x, Load))
        for node in nodes:
            values[node] = self._node(node, [values[child] for child in node.children])
            if uses[node] > 1 and isinstance(values[node], Vector):
                values[node] = self._vectors.kept(values[node])
            if node.has & Has.LOAD:
                own = frozenset((node.memory,) if isinstance(node, Load) else ())
                self._note_reads(node, own.union(*(self._reads.get(x, ()) for x in node.children)))
        return values[root]

    def _note_reads(self, node: Expr, memories: frozenset[Memory]) -> None:
        self._reads[node] = memories
        for memory in memories:
            self._readers.setdefault(memory, []).append(node)

    def _node(self, node: Expr, operands: list[Any]) -> Any:
        if isinstance(node, Const):
            return literal(node.type, node.value)
        if isinstance(node, Var):
            return self.lookup(node)
        if isinstance(node, Address):
            return operands
        if isinstance(node, Load):
            return self._load(node, *operands)
        if isinstance(node, Query):
            return self.act(node)
        if isinstance(node, Cast) and (widened := self._widened_load(node)):
            operands = [widened]
            node = Cast(node.type, Cast(widened.element.with_lanes(widened.lanes), node.value))
        if node.type.lanes > 1 or isinstance(node, Shuffle):
            return self._vectors.operation(node, operands)
        text = scalars.operation(self.body.unit, node, operands)
        return self.body.let(scalar_name(node.type), text)

    def _load(self, node: Load, place: Any, mask: Any) -> Vector | str:
        if isinstance(node.index, Address):
            access = self._access(node.memory, node.index, place, self._stored_offsets(node.index))
            return access.load(None if node.mask is TRUE else mask)
        cell = f"{self.lookup(node.memory)}[{place}]{' != 0' * node.type.is_bool}"
        text = cell if node.mask is TRUE else f"{mask} ? {cell} : 0"
        return self.body.let(scalar_name(node.type), text)

    def _widened_load(self, node: Cast) -> Vector | None:
        """The operand in lanes as large as the result's, if it can be read straight into them."""
        match node.value:
            case Load(memory, Strided(_, Const(value=1)) as address, mask) if mask is TRUE:
                bits = min(node.type.bits, 32) if node.type.is_float else node.type.bits
                is_wider = memory.type.is_integer and 1 < memory.type.bits < bits
                if is_wider and self.body.unit.target.has("vpmov"):
                    access = self._access(memory, address, self._values[address])
                    return access.load_widened(INT32.with_bits(bits))
        return None

    def _stored_offsets(self, address: Address) -> str:
        """A gather needs its offsets as scalars, which are quicker to load than to extract."""
        match address.children[1]:
            case Load(memory, Strided(base, Const(value=1)), mask) if mask is TRUE:
                return f"({self.lookup(memory)} + {self._values[base]})"
        return ""

    def _access(
        self, memory: Memory, at: Address, operands: list[Any], offsets: str = ""
    ) -> Access:
        return Access(self._vectors, self.lookup(memory), memory.type, at, operands, offsets)
