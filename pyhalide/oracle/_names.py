"""Tells apart Funcs that share a name. Lowering copies Funcs, and only the name stays the same."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.buffer import Buffer
from pyhalide.api.func import Func
from pyhalide.api.parameters import ImageParam
from pyhalide.graph.parts import rewrite_parts

Names = Mapping[ir.Array, str]


def distinct_names(pipeline: graph.Pipeline) -> Names:
    """For each Func and input. Of several with one name, all but the first get a suffix."""
    arrays = dict.fromkeys((*pipeline.outputs, *pipeline.func_of, *pipeline.inputs))
    written, given = {array.name for array in arrays}, dict[str, ir.Array]()
    for array in arrays:
        suffixed = (f"{array.name}${n}" for n in itertools.count(1))
        options = itertools.chain([array.name], (one for one in suffixed if one not in written))
        given[next(one for one in options if one not in given)] = array
    return {array: name for name, array in given.items()}


def with_distinct_names(pipeline: graph.Pipeline) -> graph.Pipeline:
    """Inputs and outputs stay as they are, since buffers are bound to them."""
    renamed = {
        array: replace(array, name=name)
        for array, name in distinct_names(pipeline).items()
        if name != array.name and array in pipeline.func_of and array not in pipeline.outputs
    }

    def read(node: Any) -> Any:
        is_renamed = isinstance(node, ir.Call) and node.array in renamed
        return node.replace(array=renamed[node.array]) if is_renamed else node

    def change(part: ir.Array | ir.Expr) -> Any:
        return renamed.get(part, part) if isinstance(part, ir.Array) else ir.rewrite(part, read)

    return rewrite_parts(pipeline, change) if renamed else pipeline


def name_among(names: Names, given: Func | ImageParam | Buffer | str) -> str | None:
    """None for a Func or input of another pipeline, whatever it is called."""
    if isinstance(given, str):
        return given
    if isinstance(given, Func):
        return names.get(given._func.array) if given.defined() else None
    if isinstance(given, (ImageParam, Buffer)):
        return names.get((given._storage if isinstance(given, Buffer) else given._image).array)
    raise TypeError(f"Expected a Func or its name, not {type(given).__name__}.")
