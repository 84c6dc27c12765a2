"""The text that `print_loop_nest` prints, and what other views of the loops say of sliding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.simplify import assuming
from pyhalide.lower.externs import loops_around_call
from pyhalide.lower.fusion import running_order
from pyhalide.lower.placement import place_funcs
from pyhalide.lower.plan import Nest, Plan, Scope
from pyhalide.lower.regions import infer_regions


def loop_nest(pipeline: graph.Pipeline) -> str:
    """The loops that the schedule asks for. A comment says why a window could not slide."""
    plan = place_funcs(pipeline)
    infer_regions(plan)
    return "".join(f"{line}\n" for line in _inside(plan, plan.root, ()))


def sliding_notes(pipeline: graph.Pipeline) -> dict[str, list[str]]:
    """For each Func's name, the loops over which its window slides, and why not over others."""
    notes: dict[str, list[str]] = {}
    if not any(func.schedule.store for func in pipeline.funcs):
        return notes
    plan = place_funcs(pipeline)
    infer_regions(plan)
    for production in plan.productions:
        found = notes.setdefault(production.func.name, [])
        slides = (f"slides along {slide.scope.loop.axis.name}" for slide in production.slides)
        found += (one for one in (*slides, production.why_not_sliding) if one and one not in found)
    return notes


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
        elif production.compute is scope and production is production.group[0]:
            group = production.group
            lines = [x for cases in running_order(group) for n in cases for x in _loops(plan, n, 0)]
            for member in reversed(group):
                lines = [f"produce {_plain(member.func.name)}:", *_indented(lines)]
            yield from _indented(lines, depth)
            for member in (member for member in group if member.consumers):
                yield from _indented([f"consume {_plain(member.func.name)}:"], depth)
                depth += 1
    yield from _indented(inner, depth)


def _loops(plan: Plan, nest: Nest, level: int) -> Iterator[str]:
    if level == (loops_around_call(nest) if nest.body.func.extern else len(nest.scopes)):
        yield f"{_plain(nest.body.func.name)}(...) = ..."
        return
    scope = nest.scopes[level]
    branches = nest.branches[level] if scope.riders else [nest]
    body = _inside(plan, scope, (x for other in branches for x in _loops(plan, other, level + 1)))
    guards = (
        guard for outer in scope.outwards() if outer is not scope for guard in outer.counter.guards
    )
    loop, counter = scope.loop, scope.counter
    is_trivial = not counter.var or assuming(index.all_of(guards), counter.extent) is index.ONE
    if is_trivial and not loop.device:
        yield from body
        return
    path = ("fused", *loop.axis.path) if scope.riders else loop.axis.path
    interval = counter.interval if scope.riders else nest.iteration.interval_of(loop.axis)
    first, last = map(index.as_int, interval)
    bounds = "" if first is None or last is None else f" in [{first}, {last}]"
    device = f"<{loop.device}>" if loop.device else ""
    yield f"{loop.kind.value} {'.'.join(map(_plain, path))}{bounds}{device}:"
    yield from _indented(body)


def _plain(name: str) -> str:
    """A name without the parts that make it unique."""
    return re.sub(r"\$(\d+|[xyzw]$)", "", name)
