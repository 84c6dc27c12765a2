"""A Program without its body, as bytes that serve any snapshot with the same digest.

It is all that calling compiled code takes. The snapshot's own symbols are written as their
positions in it, so they come back with the names and lines of the snapshot that reads them.
"""

from __future__ import annotations

import io
import pickle
from dataclasses import replace
from typing import Any

from pyhalide.graph import Pipeline
from pyhalide.ir import NOTHING, Array, Program, Var, postorder


def _symbols(pipeline: Pipeline) -> list[Array | Var]:
    arrays = [*pipeline.inputs, *(func.array for func in pipeline.funcs)]
    return [*arrays, *(param.var for param in pipeline.params)]


def dump_interface(program: Program, pipeline: Pipeline) -> bytes:
    positions = {symbol: position for position, symbol in enumerate(_symbols(pipeline))}

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return positions.get(value) if isinstance(value, (Array, Var)) else None

    # Written from the leaves up, a deep expression does not exhaust the stack.
    ends = (end for box in program.touched.values() for pair in box for end in pair)
    stream = io.BytesIO()
    Writer(stream).dump((list(postorder(*ends)), replace(program, body=NOTHING)))
    return stream.getvalue()


def load_interface(data: bytes, pipeline: Pipeline) -> Program:
    symbols = _symbols(pipeline)

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> Array | Var:
            return symbols[position]

    program: Program = Reader(io.BytesIO(data)).load()[1]
    return program
