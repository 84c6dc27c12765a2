"""Refuses the ways of nesting GPU loops that no kernel can have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from pyhalide import graph
from pyhalide.analysis.ranges import upper_bound
from pyhalide.errors import ScheduleError
from pyhalide.ir import LoopKind
from pyhalide.lower.plan import Plan, Production, Scope

_MOST_DIMENSIONS, _WARP = 3, 32
_BLOCK, _THREAD, _LANE = LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD, LoopKind.GPU_LANE
_ON_THE_HOST = {_BLOCK: LoopKind.PARALLEL, _THREAD: LoopKind.SERIAL, _LANE: LoopKind.SERIAL}


def kind_of(loop: graph.Loop) -> LoopKind:
    """A GPU directive that is given DeviceAPI.Host makes an ordinary loop."""
    return loop.kind if loop.device else _ON_THE_HOST.get(loop.kind, loop.kind)


def has_gpu_loops(pipeline: graph.Pipeline) -> bool:
    stages = (one for func in pipeline.funcs for stage in func.stages for one in stage.variants)
    return any(kind_of(loop).is_on_gpu for stage in stages for loop in stage.schedule.loops)


def check_nesting(plan: Plan) -> None:
    for production in plan.productions:
        for nest in production.stages:
            chain = list(nest.scopes[-1].outwards())[::-1]
            if any(kind_of(scope.loop).is_on_gpu for scope in chain):
                _check_order(chain)
                _check_device(plan, chain)
                _check_contents(production)


def _refuse(scope: Scope, problem: str, remedy: str) -> NoReturn:
    subject = f"Invalid schedule: the loop over {_name(scope)} {problem}."
    raise ScheduleError(scope.loop.explain(subject, remedy))


def _name(scope: Scope) -> str:
    return f"{scope.loop.axis} of {scope.owner.body.func.name}"


def _check_order(chain: Sequence[Scope]) -> None:
    """Blocks come first, one directly inside another. Then threads, and last lanes."""
    around: dict[LoopKind, list[Scope]] = {kind: [] for kind in LoopKind}
    for scope in chain:
        kind, blocks, lanes = kind_of(scope.loop), around[_BLOCK], around[_LANE]
        threads = around[_THREAD] + lanes
        if kind.is_on_gpu and (vectors := around[LoopKind.VECTORIZED]):
            problem = f"is a GPU loop inside the vectorized loop over {_name(vectors[0])}"
            _refuse(scope, problem, "Reorder them, so that the vector is inside each thread.")
        if kind is LoopKind.PARALLEL and blocks:
            problem = "is parallel. Cannot use parallel loops inside a kernel"
            _refuse(scope, problem, "Give it to gpu_threads(), or leave it serial.")
        if kind is _BLOCK and blocks:
            _check_inner_block(scope, blocks, threads)
        if kind in (_THREAD, _LANE):
            _check_thread(scope, blocks, threads, lanes)
        around[kind].append(scope)


def _check_inner_block(scope: Scope, blocks: list[Scope], threads: list[Scope]) -> None:
    outer = blocks[-1]
    if threads:
        problem = f"cannot be inside of the GPU thread loop over {_name(threads[0])}"
        _refuse(scope, problem, "Reorder them, so that blocks are outside threads.")
    if scope.owner is not outer.owner:
        problem = f"cannot be inside of the GPU block loop over {_name(outer)}"
        _refuse(scope, problem, "Use gpu_threads() here, or compute this Func at the root.")
    if scope.parent is not outer:
        assert scope.parent is not None
        problem = (
            f"Invalid schedule: the loop over {_name(scope.parent)} comes between GPU block loops, "
            f"those over {outer.loop.axis} and {scope.loop.axis}."
        )
        # A serial loop may have no directive of its own to quote.
        remedy = "Reorder it to be outside or inside all of them."
        raise ScheduleError(scope.loop.explain(problem, remedy))
    if len(outer.nests) > len(scope.nests):
        problem = "is a GPU block loop that compute_with() leaves out"
        _refuse(scope, problem, "Share all the block loops, or none.")
    if len(blocks) == _MOST_DIMENSIONS:
        _refuse(scope, "is one too many: a kernel has at most 3 GPU block loops", "Fuse two.")


def _check_thread(
    scope: Scope, blocks: list[Scope], threads: list[Scope], lanes: list[Scope]
) -> None:
    if not blocks:
        problem = "is a GPU thread loop, and must be inside a GPU block loop"
        _refuse(scope, problem, "Give an outer loop to gpu_blocks(), or use gpu_tile().")
    if lanes:
        problem = f"cannot be inside of the GPU lane loop over {_name(lanes[0])}"
        _refuse(scope, problem, "Make the lanes the innermost GPU loop.")
    if len(threads) == _MOST_DIMENSIONS:
        _refuse(scope, "is one too many: a kernel has at most 3 GPU thread loops", "Fuse two.")


def _check_device(plan: Plan, chain: Sequence[Scope]) -> None:
    device = plan.pipeline.device
    for scope in (one for one in chain if kind_of(one.loop).is_on_gpu):
        if device and scope.loop.device not in (device, "Default_GPU"):
            problem = f"requires {scope.loop.device}, but the target's device is {device}"
            _refuse(scope, problem, "Leave the DeviceAPI out, or change the target.")
        is_warp = scope.loop.kind is _LANE and "CUDA" in (device, scope.loop.device)
        if is_warp and upper_bound(scope.counter.extent) > _WARP:
            problem = f"is a GPU lane loop, and must have a constant extent of at most {_WARP}"
            _refuse(scope, problem, "Split it, or use gpu_threads().")


def _check_contents(production: Production) -> None:
    func = production.func
    sites = zip(
        ("compute", "store", "hoist"),
        (production.compute, production.store, production.hoist),
        strict=True,
    )
    own = list(production.stages[0].scopes[-1].outwards())
    for field, site in sites:
        level = getattr(func.schedule, field)
        if level and site.stage and _is_between_blocks(site):
            problem = (
                f'Func "{func.name}" is at an invalid location, between GPU block loops: '
                f"{_name(site)}."
            )
            raise ScheduleError(level.explain(problem, "Use the innermost of the block loops."))
    in_kernel = any(kind_of(scope.loop) is _BLOCK for scope in production.store.outwards())
    if in_kernel and (memo := func.schedule.memo):
        problem = f"Func {func.name} is memoized inside a GPU kernel, which has no cache."
        raise ScheduleError(memo.explain(problem, "Compute it at the root, or drop memoize()."))
    if func.extern and any(kind_of(scope.loop) is _BLOCK for scope in own):
        problem = f"The extern stage {func.name} is inside a GPU kernel, which cannot call it."
        raise ScheduleError(func.extern.explain(problem, "Compute it at the root."))


def _is_between_blocks(site: Scope) -> bool:
    inner = site.owner.scopes[site.level + 1 :]
    return kind_of(site.loop) is _BLOCK and any(kind_of(one.loop) is _BLOCK for one in inner)
