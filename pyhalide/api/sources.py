"""The mutable things behind the IR's symbols, and how to tell that one of them has changed.

The IR never points back at them: its nodes are interned, so a cycle through a node would live for
ever. Instead each public expression carries the Sources that it mentions.
"""

from __future__ import annotations

import itertools
from typing import Any, ClassVar

from pyhalide import graph, ir
from pyhalide.api.enums import MemoryType
from pyhalide.api.pickling import Flat

_ticks = itertools.count(1)


class Source(Flat):
    """A Func, input, Param, RDom or LoopLevel."""

    last_change: ClassVar[int] = 0  # to any Source at all
    changed_at = 0

    def touch(self) -> None:
        """Marks the snapshots that were made from this as stale."""
        self.changed_at = Source.last_change = next(_ticks)

    def symbols(self) -> tuple[ir.Array | ir.Var, ...]:
        """What stands for it in the IR."""
        return ()

    def __getstate__(self) -> dict[str, Any]:
        """Another process would give out the same tick again, and so miss a change."""
        return vars(self) | {"changed_at": 0}


Sources = frozenset[Source]
NO_SOURCES: Sources = frozenset()


class ArraySource(Source):
    """A Func or an input. `sources` covers every expression that it holds."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sources = NO_SOURCES
        self.constraints: dict[ir.Shape, graph.Constraint] = {}
        self.estimates: dict[int, tuple[ir.Expr | None, ir.Expr | None]] = {}
        self.alignments: dict[int, int] = {}  # in bytes, for each component that demands one
        self.takes_any_stride = False  # in dimension 0, even if it is compiled ahead of time
        self.memory_types: dict[int, MemoryType] = {}

    @property
    def array(self) -> ir.Array:
        raise NotImplementedError

    def symbols(self) -> tuple[ir.Array, ...]:
        return (self.array,)


class ParamSource(Source):
    """A scalar parameter. Its value is bound at the call, so setting it changes no snapshot.

    `type` is that of `var`, except that a handle's Var is a uint64.
    """

    def __init__(self, var: ir.Var, location: ir.Location) -> None:
        self.var, self.type = var, var.type
        self.entry = graph.Param(var, location=location)
        self.sources = NO_SOURCES
        self.value: float | None = None
        self.estimate: float | None = None
        self.default: float | None = None

    def symbols(self) -> tuple[ir.Var, ...]:
        return (self.var,)


class RequirementSource(Source):
    """A Pipeline's requirement. It never changes."""

    def __init__(self, entry: graph.Requirement, sources: Sources) -> None:
        self.entry, self.sources = entry, sources


class DomainSource(Source):
    """An RDom. Its predicate is fixed once a definition has used it."""

    def __init__(self, name: str, rvars: tuple[graph.ReductionVar, ...], sources: Sources) -> None:
        self.name, self.rvars, self.sources = name, rvars, sources
        self.predicate: ir.Expr = ir.TRUE
        self.is_used = False

    def symbols(self) -> tuple[ir.Var, ...]:
        return tuple(rvar.var for rvar in self.rvars)


def by_symbol(sources: Sources) -> dict[ir.Array | ir.Var, Source]:
    return {symbol: source for source in sources for symbol in source.symbols()}


def params_in(sources: Sources) -> set[ir.Var]:
    return {source.var for source in sources if isinstance(source, ParamSource)}
