"""Takes a generated program through a file, back into pyhalide or into Halide."""

import contextlib
import io
import os
from dataclasses import replace

import numpy as np

import pyhalide as hl
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from pyhalide.strategies._program import Instance
from pyhalide.strategies._schedule import execute


def numbered(seeds):
    return (draw_program(Recorded(seed), Scope(portable=True, max_funcs=5)) for seed in seeds)


def loop_nest(pipeline):
    with contextlib.redirect_stderr(io.StringIO()) as text:
        pipeline.print_loop_nest()
    return text.getvalue()


def through_a_file(instance):
    """The same instance, with the pipeline that comes back from its file."""
    data, parameters = hl.serialize_pipeline(instance.pipeline, get_params=True)
    loaded = hl.deserialize_pipeline(data, parameters)
    return replace(instance, variables={**instance.variables, "pipeline": loaded})


def same_bits(ours, theirs):
    return [one.tobytes() for one in ours] == [one.tobytes() for one in theirs]


def run_file_on_halide(program, data):
    """Runs in a child. The program's own script supplies the parameters and the inputs."""
    os.environ["HL_JIT_TARGET"] = "host-strict_float"
    import halide

    variables = program.define(halide)
    kinds = (halide.Param, halide.ImageParam)
    given = {one.name(): one.parameter() for one in variables.values() if isinstance(one, kinds)}
    variables["pipeline"] = halide.deserialize_pipeline(data, given)
    execute(program._binding(), variables)
    return Instance(program, variables).run()


def same_values(ours, theirs):
    """Halide does not keep the sign of zero."""
    pairs = zip(ours, theirs, strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
