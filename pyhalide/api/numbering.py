"""The order in which `Pipeline.get_func` numbers Funcs, on which generated schedules rely."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyhalide import ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import by_symbol
from pyhalide.api.state import FuncState

_REUSED = re.compile(r"\$(\d+)")  # as in sum$1, and its adjoint sum$1_0_d_def__
_MADE_UP = re.compile(r"(?<=^f)\d+$|(?<=^[bfp])\d+(?=_im$|_.*__)")  # f3, p3_im, and adjoints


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


def _alphabetical(func: FuncState) -> tuple[str, list[int]]:
    """Each build of a pipeline has one order: made-up numbers go by value, and `$N` breaks ties."""
    plain = _MADE_UP.sub(lambda number: number[0].zfill(12), _REUSED.sub("", func.name))
    return plain, [*map(int, _REUSED.findall(func.name))]
