"""Names for the loops that a schedule makes."""

from __future__ import annotations

import re

from pyhalide import graph
from pyhalide.strategies._schedule import identifier


def stem(name: str) -> str:
    """A name less the numbers that make it unique, which differ each time a pipeline is built."""
    return re.sub(r"\$\d+|(?<=^[fprv])\d+", "", name)


class Names:
    """No new name is that of a Var or RVar of the pipeline, and the same request gets the same."""

    def __init__(self, pipeline: graph.Pipeline) -> None:
        stages = (stage for func in pipeline.funcs for stage in func.stages)
        self._taken = {loop.axis.name for stage in stages for loop in stage.schedule.loops}
        self._made: dict[tuple[str, str], str] = {}

    def fresh(self, wanted: str) -> str:
        return self.derived("", wanted)

    def derived(self, name: str, suffix: str) -> str:
        """For a part of the loop `name`."""
        if (name, suffix) not in self._made:
            made = self._made[name, suffix] = identifier(stem(name) + suffix, self._taken)
            self._taken.add(made)
        return self._made[name, suffix]
