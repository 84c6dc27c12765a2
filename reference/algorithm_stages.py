"""The definitions that the `algorithm` engine runs, in an order in which it can run them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from pyhalide.graph import Func, Pipeline
from pyhalide.ir import Array, Call, Expr, Var, postorder
from pyhalide.ir.expansions import expand_all
from pyhalide.reference.array_ops import Formula, Values
from pyhalide.reference.array_tables import Box, Table, hull


class Store(NamedTuple):
    site: Sequence[Values]
    components: Sequence[Values]


class Stage:
    """A definition as written, and the state of its Func once it has run."""

    def __init__(self, pipeline: Pipeline, func: Func, index: int, previous: Stage | None) -> None:
        self._funcs = pipeline.func_of
        self.func, self.index, self.previous = func, index, previous
        self.definition = func.stages[index].written
        self.name = f"{func.name}.update({index - 1})" if index else func.name
        self.wanted: Box | None = None  # only ever grows
        self.sized: Box | None = None  # what was wanted when its producers were last told
        self.filled: Box | None = None
        self.tables: tuple[Table, ...] = ()
        self.input_reads: dict[Array, Box] = {}

    @cached_property
    def predicate(self) -> Formula:
        return Formula(expand_all(self.definition.predicate))

    @cached_property
    def stores(self) -> Formula:
        """The coordinates and then the values, of each of its simultaneous stores in turn."""
        roots = (root for store in self.definition.stores for root in (*store.args, *store.values))
        return Formula(*map(expand_all, roots))

    def split(self, results: Sequence[Values]) -> list[Store]:
        """Groups the results of `stores`."""
        rank, size = len(self.func.args), len(results) // len(self.definition.stores)
        parts = (results[at : at + size] for at in range(0, len(results), size))
        return [Store(part[:rank], part[rank:]) for part in parts]

    @cached_property
    def foreseeable_calls(self) -> list[Call]:
        """Its reads of Funcs, at coordinates that can be known without reading a Func."""
        calls = (call for store in self.definition.stores for call in store.calls)
        found: list[Call] = []
        reading: set[Expr] = set()
        for node in postorder(*calls):
            if not reading.isdisjoint(node.children):
                reading.add(node)
            elif isinstance(node, Call) and node.array in self._funcs:
                reading.add(node)
                found.append(node)
        return found

    def want(self, box: Box) -> None:
        self.wanted = box if self.wanted is None else hull(self.wanted, box)

    def pure_spans(self, box: Box) -> dict[Var, range]:
        triples = zip(self.func.args, self.definition.args, box, strict=True)
        return {var: span for var, arg, span in triples if arg is var}


def producers_first(pipeline: Pipeline) -> Iterator[Stage]:
    order: TopologicalSorter[Array] = TopologicalSorter()
    for func in pipeline.funcs:
        reads = [call.array for stage in func.stages for call in stage.written.calls]
        if func.extern:
            reads += (one for one in func.extern.arguments if isinstance(one, Array))
        order.add(func.array, *(array for array in reads if array is not func.array))
    for array in filter(pipeline.func_of.__contains__, order.static_order()):
        func, stage = pipeline.func_of[array], None
        for index in range(len(func.stages)):
            stage = Stage(pipeline, func, index, stage)
            yield stage
