"""`compute_with`: stages of Funcs that do not depend on each other share their outer loops.

A shared loop covers the iterations of all its stages. Each skips those that are not its own, and
meanwhile counts as standing at its nearest one, so the regions that it needs stay within bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from typing import NoReturn

from pyhalide import graph
from pyhalide.analysis import index
from pyhalide.analysis.intervals import Interval, hull
from pyhalide.errors import ScheduleError
from pyhalide.graph import Align, Fusion, Tail
from pyhalide.graph.directives.lineage import ancestors, descendants, outputs
from pyhalide.ir import Array, Expr, LoopKind
from pyhalide.lower.inlining import Body
from pyhalide.lower.iteration import Counter, Iteration, Share, counter_var
from pyhalide.lower.plan import Nest, Production, Scope

_Stage = tuple[Array, int]


def _fusions(func: graph.Func) -> Iterator[Fusion]:
    return (stage.schedule.fusion for stage in func.stages if stage.schedule.fusion)


def _refuse(fusion: Fusion, problem: str, remedy: str) -> NoReturn:
    raise ScheduleError(fusion.explain(f"Invalid compute_with: {problem}", remedy))


def fused_groups(
    pipeline: graph.Pipeline, bodies: Mapping[Array, Sequence[Body]]
) -> list[list[Array]]:
    """The Funcs of `bodies`, consumers first, with those that share loops together."""
    links = [(a, fusion) for a in bodies for fusion in _fusions(pipeline.func_of[a])]
    for array, fusion in links:
        _check_levels(pipeline, pipeline.func_of[array], fusion)
    links = [link for link in links if link[1].func in bodies]  # its reads may have simplified away
    if not links:
        return [[array] for array in bodies]
    group_of: dict[Array, tuple[Array, ...]] = {array: (array,) for array in bodies}
    for array, fusion in links:
        joined = tuple(dict.fromkeys((*group_of[fusion.func], *group_of[array])))
        group_of |= dict.fromkeys(joined, joined)
    sorter: TopologicalSorter[tuple[Array, ...]] = TopologicalSorter()
    for array in reversed(list(bodies)):
        read = (other for body in bodies[array] for other in body.calls if other is not array)
        sorter.add(group_of[array], *(group_of[other] for other in read if other in bodies))
    try:
        return [list(group) for group in sorter.static_order()][::-1]
    except CycleError as error:
        array, fusion = next(link for link in links if group_of[link[0]] in error.args[1])
        problem = f"there is dependency between {array} and {fusion.func}, or the Funcs with them."
        _refuse(fusion, problem, "Use compute_at() for a producer and its consumer.")


def _check_levels(pipeline: graph.Pipeline, child: graph.Func, fusion: Fusion) -> None:
    parent = pipeline.func_of.get(fusion.func)
    for func in filter(None, (child, parent)):
        if not (func.schedule.compute or func.array in pipeline.outputs):
            problem = f"{func.name} is scheduled inline, so it has no loops to share."
            _refuse(fusion, problem, f"Call {func.name}.compute_root() or compute_at().")
    if parent is None:
        problem = (
            f'Illegal compute_with: "{child.name}" is scheduled to be computed with '
            f'"{fusion.func}" which is not used anywhere.'
        )
        raise ScheduleError(fusion.explain(problem, "Name a Func of this pipeline."))
    if len({func.schedule.compute or graph.Level() for func in (child, parent)}) > 1:
        problem = f"the compute levels of {child.name} and {parent.name} do not match."
        _refuse(fusion, problem, "Compute both at the same level.")


def stages_in(pipeline: graph.Pipeline, scope: Scope) -> Iterator[_Stage]:
    """The stages whose name a loop goes by. One that is not computed here still lends its own."""
    for nest in scope.nests:
        stages, schedule = [_stage_of(nest)], nest.body.stage.schedule
        while (fusion := schedule.fusion) and (fusion.func, fusion.stage) not in stages:
            if fusion.loop not in (loop.axis.name for loop in schedule.loops[::-1][scope.level :]):
                break
            stages.append((fusion.func, fusion.stage))
            parent = pipeline.func_of.get(fusion.func)
            schedule = parent.stages[fusion.stage].schedule if parent else schedule
        yield from stages


def leaders_first(group: Sequence[Production]) -> list[_Stage]:
    """The stages of a group, each after the one whose loops it joins."""
    fusions = {
        (one.func.array, number): stage.schedule.fusion
        for one in group
        for number, stage in enumerate(one.func.stages)
    }
    if len(group) == 1:
        return list(fusions)
    joins = {stage: [(f.func, f.stage)] if f else [] for stage, f in fusions.items()}
    return [
        stage
        for stage in _sorted(joins, group, "they have cyclic dependencies")
        if stage in fusions
    ]


def running_order(group: Sequence[Production]) -> list[list[Nest]]:
    """The nests that own an outermost loop, in order, with the cases of one stage together."""
    cases: dict[_Stage, list[Nest]] = {}
    earlier: dict[_Stage, list[_Stage]] = {}
    for production in group:
        leaders = {nest.body.number: _stage_of(nest.scopes[0].owner) for nest in production.stages}
        for nest in production.stages:
            if nest.scopes[0].owner is nest:
                cases.setdefault(_stage_of(nest), []).append(nest)
                earlier.setdefault(_stage_of(nest), [])
        for (first, before), (second, after) in pairwise(leaders.items()):
            if before != after:
                earlier.setdefault(after, []).append(before)
                continue
            for pair in product(*(_cases(production, number) for number in (first, second))):
                if pair[0].scopes[0] is pair[1].scopes[0]:
                    _check_in_step(*pair)
    if len(group) == 1:
        return list(cases.values())
    return [cases[stage] for stage in _sorted(earlier, group, "each Func's stages run in order")]


def _cases(production: Production, number: int) -> list[Nest]:
    return [nest for nest in production.stages if nest.body.number == number]


def _check_in_step(first: Nest, second: Nest) -> None:
    """Two stages of a Func may share loops if each iteration gives both the same slice of it."""
    fusion = second.body.stage.schedule.fusion or first.body.stage.schedule.fusion
    assert fusion is not None
    same_way = first.body.stage.schedule.fusion == second.body.stage.schedule.fusion
    slicing = _slicing(first)
    if not same_way or slicing is None or slicing != _slicing(second):
        name = first.body.func.name
        problem = (
            f"{name}.s{second.body.number} could run on a point before "
            f"{name}.s{first.body.number} has finished with it."
        )
        remedy = "Share only loops over pure Vars, split alike and with TailStrategy.GuardWithIf."
        _refuse(fusion, problem, remedy)


def _slicing(nest: Nest) -> list[object] | None:
    """What decides the slice in each shared iteration, or None if slices may overlap."""
    schedule, body = nest.body.stage.schedule, nest.body
    axes = [loop.axis for loop in schedule.loops[::-1][: nest.shared]]
    above = {axis for one in axes for axis in ancestors(schedule.steps, one)}
    roots = above & body.axes.keys()
    affected = descendants(schedule.steps, roots)
    for step in schedule.steps:
        if isinstance(step, graph.Split) and step.old in affected:
            is_guarded = step.tail in (Tail.GUARD_WITH_IF, Tail.PREDICATE)
            if not (is_guarded or (step.tail is Tail.ROUND_UP and step.old in roots)):
                return None
    if any(body.axes[axis] in body.domain for axis in roots):
        return None
    steps = (step for step in schedule.steps if not above.isdisjoint(outputs(step)))
    untailed = (replace(s, tail=Tail.ROUND_UP) if isinstance(s, graph.Split) else s for s in steps)
    return [*axes, *untailed]


def _stage_of(nest: Nest) -> _Stage:
    return nest.body.func.array, nest.body.number


def _sorted(
    earlier: Mapping[_Stage, list[_Stage]], group: Sequence[Production], reason: str
) -> list[_Stage]:
    try:
        return list(TopologicalSorter(earlier).static_order())
    except CycleError as error:
        names = " and ".join(dict.fromkeys(f"{array}.s{n}" for array, n in error.args[1]))
        fusion = next(fusion for one in group for fusion in _fusions(one.func))
        problem = f"impossible to establish correct stage order for {names}, since {reason}."
        _refuse(fusion, problem, "Pair earlier stages with earlier ones, and each just once.")


def shared_scopes(child: Body, parent: Nest) -> list[Scope]:
    """The scopes of `parent` that `child` joins."""
    fusion = child.stage.schedule.fusion
    assert fusion is not None
    names = [f"{body.func.name}.s{body.number}" for body in (child, parent.body)]
    nests = []
    for body, name in zip((child, parent.body), names, strict=True):
        loops = body.stage.schedule.loops[::-1]
        axes = [loop.axis.name for loop in loops]
        if fusion.loop not in axes:
            _refuse(fusion, f"cannot find {fusion.loop} in {name}.", "Name a loop that both have.")
        nests.append(loops[: axes.index(fusion.loop) + 1])
    both, remedy = " and ".join(names), f"Give both the same loops, down to {fusion.loop}."
    if len(nests[0]) != len(nests[1]):
        _refuse(fusion, f"# of fused dims of {both} do not match.", remedy)
    for a, b in zip(*nests, strict=True):
        if a.axis.name != b.axis.name:
            _refuse(fusion, f"names of dims {a.axis} and {b.axis} of {both} do not match.", remedy)
        if (a.kind, a.device) != (b.kind, b.device):
            _refuse(fusion, f"for types of dim {a.axis.name} of {both} do not match.", remedy)
    return parent.scopes[: len(nests[0])]


def share_loops(outermost: Scope, iterate: Callable[[Nest, Sequence[Share]], Iteration]) -> None:
    """Replaces the Iteration that each stage in a loop has on its own."""
    shares: dict[Nest, list[Share]] = {nest: [] for nest in outermost.nests}
    for scope in dict.fromkeys(s for nest in shares for s in nest.scopes[: nest.shared]):
        firsts = _firsts(scope)
        own = {nest: nest.iteration.counters[scope.level] for nest in firsts}
        span = hull(Interval.starting(firsts[nest], own[nest].extent) for nest in firsts)
        name = f"{scope.owner.body.func.name}.fused.{scope.loop.axis.name}"
        var = counter_var(name, span.low, span.extent, scope.shares_storage)
        is_independent = all(counter.is_independent for counter in own.values())
        counter = Counter(var, span.low, span.extent, is_independent)
        for nest, first in firsts.items():
            shares[nest].append(Share(counter, first))
    for nest in shares:
        nest.iteration = iterate(nest, shares[nest])


def _firsts(scope: Scope) -> dict[Nest, Expr]:
    """The value of a shared counter at each stage's first iteration."""
    firsts = {scope.owner: scope.counter.start}
    for nest in scope.riders:
        fusion, parent = nest.body.stage.schedule.fusion, nest.parent
        assert fusion is not None and parent is not None
        own, theirs = (one.iteration.counters[scope.level] for one in (nest, parent))
        alignment = dict(fusion.alignments).get(scope.loop.axis.name, Align.AUTO)
        if alignment is Align.START or scope.loop.kind in (LoopKind.VECTORIZED, LoopKind.UNROLLED):
            shift = index.ZERO
        elif alignment is Align.END:
            shift = index.subtract(theirs.extent, own.extent)
        else:
            shift = index.subtract(own.start, theirs.start)
        firsts[nest] = index.add(firsts[parent], shift)
    return firsts
