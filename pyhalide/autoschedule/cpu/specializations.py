"""Which stages get a copy of their loops in which lowering knows some of the estimates.

The search costs a schedule as if it knew them all. Mostly that makes no difference to the code. But
`x / 2` is a shuffle only if it is known where x starts, `mux(c, ...)` vanishes only if c is known,
and a short RVar is unrolled only if its extent is. Those values seldom change from run to run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyhalide import ir
from pyhalide.autoschedule.cpu.nests import Nest
from pyhalide.autoschedule.nodes import Node, Stage
from pyhalide.autoschedule.script import Script

_LEAST_SHARE = 0.03  # of the time of a run, since the copy takes as long again to compile
_CHANNELS, _SHORT_RVAR = 4, 16


def specialize(script: Script, blocks: Sequence[tuple[Sequence[Nest], float]]) -> None:
    """`blocks` come with their times. It must follow their other directives, which it copies."""
    stages = [nest.stage for nests, _ in blocks for nest in nests]
    stored = dict.fromkeys(stage.node for stage in stages)
    outputs = [node for node in stored if node.layout is not None]
    merges = {stage.factoring.partial: stage for stage in stages if stage.factoring}
    least = _LEAST_SHARE * sum(seconds for _, seconds in blocks)

    def as_written(stage: Stage) -> Stage:
        update = merges.get(stage.node, stage) if stage.number else stage
        return update.node.stages[update.number]

    def inlined(stage: Stage) -> list[Stage]:
        return [node.stages[0] for node in stage.reads if node.forms and node not in stored]

    facts: list[str] = []
    chosen = []
    for nests, seconds in blocks:
        if seconds < least or nests[0].stage.is_opaque:
            continue
        written = [as_written(nest.stage) for nest in nests]
        useful = [fact for stage in written for fact in _short_rvars(script, stage)]
        if any(stage.has_phases for stage in ir.postorder(*written, beneath=inlined)):
            counts = any(map(_unrolls_channels, nests))
            useful += (fact for output in outputs for fact in _region(script, output, counts))
        if useful:
            facts += useful
            chosen.append(nests[0].stage)
    if chosen:
        condition = script.condition("as_estimated", [*dict.fromkeys(facts)])
        script.paragraph()
        for stage in chosen:
            script.chain(script.stage(stage), [f"specialize({condition})"])


def _short_rvars(script: Script, stage: Stage) -> Iterator[str]:
    for position, axis in enumerate(axis for axis in stage.axes if axis.dimension is None):
        if not axis.is_constant and axis.extent <= _SHORT_RVAR:
            rvar = f"{script.stage(stage)}.get_schedule().rvars()[{position}]"
            yield f"{rvar}.extent == {axis.extent}"


def _unrolls_channels(nest: Nest) -> bool:
    block, extents = nest.visit.arrangement.block, nest.stage.extents
    return any(block[axis] > 1 and extents[axis] <= _CHANNELS for axis in nest.stage.free)


def _region(script: Script, output: Node, counts_channels: bool) -> Iterator[str]:
    for dimension, (low, high) in enumerate(output.region):
        side = f"{script.func(output)}.output_buffers()[0].dim({dimension})"
        yield f"{side}.min() == {low}"
        if counts_channels and high - low < _CHANNELS:
            yield f"{side}.extent() == {high - low + 1}"
