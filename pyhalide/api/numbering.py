"""The order in which `Pipeline.get_func` numbers Funcs, on which generated schedules rely."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyhalide import ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import by_symbol
from pyhalide.api.state import FuncState


def numbered(outputs: Sequence[FuncState]) -> list[FuncState]:
    """Each Func after those that it reads, which come by name. An ImageParam counts as a Func."""
    return list(ir.postorder(*outputs, beneath=_producers))


def _producers(func: FuncState) -> list[FuncState]:
    owners = by_symbol(func.all_sources | {func})
    stages = (variant for stage in func.plan.stages for variant in stage.variants)
    read = [owners[call.array] for stage in stages for call in stage.definition.calls]
    read = [source.as_func() if isinstance(source, ImageSource) else source for source in read]
    if func.extern:
        read += (owners[given] for given in func.extern.arguments if isinstance(given, ir.Array))
    producers = (source for source in read if isinstance(source, FuncState) and source is not func)
    return sorted(producers, key=_alphabetical)


def _alphabetical(func: FuncState) -> str:
    """The numbers in made-up names go by value, so that each build of a pipeline has one order."""
    return re.sub(r"(?<=\$)\d+|(?<=^f)\d+$", lambda number: number[0].zfill(12), func.name)
