"""Takes a pipeline through its source, back into pyhalide or into Halide."""

import os
import re

import numpy as np

from tests.formats.trips import loop_nest


def executed(source):
    variables = {}
    exec(compile(source, "<printed>", "exec"), variables)
    return variables


def arrays_of(outputs):
    return [np.array(one) for one in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]


def outputs_of(source):
    """It may run in a child, for source that imports Halide."""
    if "import halide" in source:
        os.environ["HL_JIT_TARGET"] = "host-strict_float"
    return arrays_of(executed(source)["outputs"])


def nest_of(pipeline):
    """Less the numbers in the names that directives make up."""
    return re.sub(r"\b([vr])\d+", r"\1", loop_nest(pipeline))
