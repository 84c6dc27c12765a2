"""A compiled schedule that another process can run with no pipeline, and its buffers."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api.target import options_of
from pyhalide.engines import native
from pyhalide.engines.binding import Binding
from pyhalide.engines.native_compiler import find_compiler
from pyhalide.engines.variants import Variants
from pyhalide.lower import VECTOR_PASSES, lower
from pyhalide.lower.workspace import workspace

MOST_BYTES = 160 << 20  # of a pipeline's inputs, or of its output

LONGEST_C = 150_000  # characters, which take about a second to compile
_BLOCK = 1 << 20  # bytes of noise, which is repeated
_ALIGNMENT = 128

Extents = Mapping[str, list[int]]  # of each input and of the output, by name


@dataclass(frozen=True)
class Build:
    """A shared library, and a pickled Program with no body that says how to call it."""

    library: bytes
    interface: bytes
    extents: Extents
    characters: int  # of its C

    def loaded(self) -> Callable[[], object]:
        program: ir.Program = pickle.loads(self.interface)
        with TemporaryDirectory() as folder:
            path = Path(folder, "pipeline.so")
            path.write_bytes(self.library)
            binding = Binding(program, native._load(path, ()))
        inputs = [one.array for one in program.buffers if not one.is_output]
        return partial(binding.run, _arguments(inputs, program.requests[0].array, self.extents))


def build(scheduled: hl.Pipeline, extents: Extents) -> Build | None:
    """What a first `realize` would compile, unless that would take long. It is run once."""
    pipeline = scheduled._runner.frozen().pipeline(((), *options_of(None)))
    arguments = _arguments(list(pipeline.inputs), pipeline.outputs[0], extents)
    with workspace():
        program = lower(Variants(pipeline).choose(arguments, "native").pipeline, VECTOR_PASSES)
        source = native.source_of(program)
    if len(source.text) > LONGEST_C:
        return None
    source = source._replace(functions=["".join(source.functions)])  # for one compiler, not many
    kernel, library = native._build(source, find_compiler(), native._host(), program.relaxed_floats)
    Binding(program, kernel).run(arguments)  # only here can a failure say what it is
    interface = pickle.dumps(replace(program, body=ir.NOTHING, touched={}))
    return Build(library, interface, extents, len(source.text))


def _arguments(inputs: list[ir.Array], output: ir.Array, extents: Extents) -> graph.Arguments:
    views, start = {}, 0
    for array in (output, *inputs):
        dtype, shape = array.types[0].dtype, extents[array.name]
        arena = _arena(None if array is output else dtype)
        data = np.ndarray(shape, dtype, arena, start, order="F")
        views[array] = (graph.View(data, (0,) * len(shape)),)
        start += 0 if array is output else math.ceil(data.nbytes / _ALIGNMENT) * _ALIGNMENT
    request = graph.Region((0,) * output.dimensions, tuple(extents[output.name]))
    return graph.Arguments(views, {output: request}, {})


@cache
def _arena(dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Every input of a type has the same noise, so that a timing waits for no buffer to be filled.

    Floats run from 0 to 1, and integers over a byte, as the pipelines take them to.
    """
    arena = np.asarray(hl.Buffer(hl.UInt(8), [_BLOCK, MOST_BYTES // _BLOCK + 1]))
    if dtype is not None:
        noise = np.random.default_rng(0).random(_BLOCK // dtype.itemsize)
        arena[...] = (noise if dtype.kind == "f" else 256 * noise).astype(dtype).view(np.uint8)
    return arena.reshape(-1)
