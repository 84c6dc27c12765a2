"""The text that `print_loop_nest` prints."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.simplify import assuming
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Nest, Plan, Scope
from pyhalide.lower.regions import infer_regions


def loop_nest(pipeline: graph.Pipeline) -> str:
    """The loops that the schedule asks for. A comment says why a window could not slide."""
    plan = place_funcs(pipeline)
    infer_regions(plan)
    return "".join(f"{line}\n" for line in _inside(plan, plan.root, ()))


def _indented(lines: Iterable[str], depth: int = 1) -> Iterator[str]:
    return ("  " * depth + line for line in lines)


def _inside(plan: Plan, scope: Scope, inner: Iterable[str]) -> Iterator[str]:
    depth, stored = 0, set()
    for production in reversed(plan.productions):
        name = _plain(production.func.name)
        if production.store is scope and production.compute is not scope:
            if production.func.array in stored:
                continue
            stored.add(production.func.array)
            note = f"  # {production.why_not_sliding}" if production.why_not_sliding else ""
            yield from _indented([f"store {name}:{note}"], depth)
            depth += 1
        elif production.compute is scope:
            stages = (line for nest in production.stages for line in _loops(plan, nest, 0))
            yield from _indented([f"produce {name}:", *_indented(stages)], depth)
            if production.consumers:
                yield from _indented([f"consume {name}:"], depth)
                depth += 1
    yield from _indented(inner, depth)


def _loops(plan: Plan, nest: Nest, level: int) -> Iterator[str]:
    if level == len(nest.scopes):
        yield f"{_plain(nest.body.func.name)}(...) = ..."
        return
    scope = nest.scopes[level]
    body = _inside(plan, scope, _loops(plan, nest, level + 1))
    guards = (
        guard for outer in scope.outwards() if outer is not scope for guard in outer.counter.guards
    )
    if (
        scope.counter.var is None
        or assuming(index.all_of(guards), scope.counter.extent) is index.ONE
    ):
        yield from body
        return
    axis = scope.loop.axis
    first, last = map(index.as_int, nest.iteration.interval_of(axis))
    bounds = "" if first is None or last is None else f" in [{first}, {last}]"
    yield f"{scope.loop.kind.value} {'.'.join(map(_plain, axis.path))}{bounds}:"
    yield from _indented(body)


def _plain(name: str) -> str:
    """A name without the parts that make it unique."""
    return re.sub(r"\$(\d+|[xyzw]$)", "", name)
