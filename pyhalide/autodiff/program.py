"""The Funcs that are being differentiated, read as plain definitions, and those made for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyhalide import graph, ir
from pyhalide.api.context import unique_name
from pyhalide.api.definitions import define
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.sources import NO_SOURCES, ParamSource, Source, Sources, by_symbol
from pyhalide.api.state import FuncState
from pyhalide.api.variables import RDom, Var
from pyhalide.ir import Array
from pyhalide.lower.undef import without_undef

Symbol = Array | ir.Var


class Span(NamedTuple):
    """The int32 bounds of an RVar."""

    min: ir.Expr
    extent: ir.Expr


class Program:
    """Knows what each symbol stands for. Schedules play no part."""

    def __init__(self) -> None:
        self.owners: dict[Symbol, Source] = {}
        self.made: list[FuncState] = []
        self._definitions: dict[Array, tuple[graph.Definition, ...]] = {}

    def admit(self, sources: Sources) -> None:
        self.owners |= by_symbol(sources)

    def func(self, symbol: Symbol) -> FuncState | None:
        owner = self.owners[symbol]
        return owner if isinstance(owner, FuncState) else None

    def is_param(self, var: ir.Var) -> bool:
        return isinstance(self.owners.get(var), ParamSource)

    def definitions(self, array: Array) -> tuple[graph.Definition, ...]:
        """A Func's stages as written, less prints, and with each undef as a predicate."""
        if array not in self._definitions:
            func, written = self.func(array), []
            if func:
                self.admit(func.sources)
                written = [] if func.extern else [stage.written for stage in func.plan.stages]
            self._definitions[array] = tuple(
                _plain(array, one, is_update=k > 0) for k, one in enumerate(written)
            )
        return self._definitions[array]

    def mentioned_in(self, roots: Iterable[ir.Expr]) -> Iterator[Symbol]:
        """The Funcs and inputs that they read, and their Params."""
        for node in ir.postorder(*roots):
            if isinstance(node, ir.Call):
                yield node.array
            elif isinstance(node, ir.Var) and self.is_param(node):
                yield node

    def producers(self, symbol: Symbol) -> list[Symbol]:
        if not isinstance(symbol, Array):
            return []
        roots = [root for one in self.definitions(symbol) for root in one.expressions]
        func = self.func(symbol)
        given = func.extern.arguments if func and func.extern else ()
        roots += (one for one in given if isinstance(one, ir.Expr))
        return [*self.mentioned_in(roots), *(one for one in given if isinstance(one, Array))]

    def upstream(self, *symbols: Symbol) -> list[Symbol]:
        """These and all that they depend on, producers first."""
        return list(ir.postorder(*symbols, beneath=self.producers))

    def define(self, name: str, args: Sequence[ir.Var], values: Sequence[ir.Expr]) -> Array:
        func = FuncState(unique_name(name))
        define(func, [Var(arg.name) for arg in args], tuple(self._public(values)))
        self.owners[func.array] = func
        self.made.append(func)
        return func.array

    def update(
        self,
        array: Array,
        site: Sequence[ir.Expr],
        values: Sequence[ir.Expr],
        loops: Mapping[ir.Var, Span],
        predicate: ir.Expr = ir.TRUE,
    ) -> None:
        """Adds an update over a new RDom, whose RVars take the place of `loops`."""
        spans = [*loops.values()]
        if predicate is not ir.TRUE and not spans:
            spans = [Span(ir.const(ir.INT32, 0), ir.const(ir.INT32, 1))]
        bounds = [(*self._public(span),) for span in spans]
        domain = RDom([(low, extent) for low, extent in bounds]) if spans else RDom()
        self.admit(domain._sources)
        rvars = {var: rvar._node for var, rvar in zip(loops, domain, strict=False)}
        condition, *stored = self._public(
            [ir.substitute(root, rvars) for root in (predicate, *site, *values)], domain._sources
        )
        if predicate is not ir.TRUE:
            domain.where(condition)
        func = self.func(array)
        assert func is not None
        define(func, stored[: len(site)], tuple(stored[len(site) :]), domain._domain)

    def _public(self, roots: Sequence[ir.Expr], sources: Sources = NO_SOURCES) -> list[Expr]:
        nodes = ir.postorder(*roots)
        symbols = (n.array if isinstance(n, (ir.Call, ir.Shape)) else n for n in nodes)
        sources |= {self.owners[symbol] for symbol in symbols if symbol in self.owners}
        return [wrap(root, sources=sources) for root in roots]


def cell(array: Array, site: Sequence[ir.Expr]) -> list[ir.Expr]:
    """A read of each component."""
    return [ir.Call(array, tuple(site), k) for k in range(len(array.types))]


def zeros(types: Iterable[ir.Type]) -> list[ir.Expr]:
    return [ir.const(type_, 0) for type_ in types]


def _plain(array: Array, definition: graph.Definition, *, is_update: bool) -> graph.Definition:
    def quiet(root: ir.Expr) -> ir.Expr:
        result: ir.Expr = ir.rewrite(
            root, lambda n: n.value if isinstance(n, ir.Effect) else n, only_where=ir.Has.EFFECT
        )
        return result

    args, values = list(map(quiet, definition.args)), list(map(quiet, definition.values))
    predicate = quiet(definition.predicate)
    if any(root.has & ir.Has.UNDEF for root in (*args, *values)):
        args, values, defined = without_undef(args, values, definition)
        predicate = defined if predicate is ir.TRUE else ir.And(predicate, defined)
        kept = cell(array, args) if is_update else zeros(array.types)
        values = [kept[k] if one.has & ir.Has.UNDEF else one for k, one in enumerate(values)]
    plain = replace(definition, args=tuple(args), values=tuple(values), predicate=predicate)
    return plain if plain.stores[1:] else plain.stores[0]
