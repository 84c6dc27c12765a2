"""Runs source in the installed Halide. Only a child process may call these functions.

It imports nothing else of ours, so that the child starts quickly.
"""

from __future__ import annotations

import ctypes
import os
import re
import resource
from importlib import import_module, metadata
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_JUNK = 0xA5
_M_PERTURB = -6  # asks glibc to fill new memory with junk, and not with the last run's right values
_OUTSIDE = re.compile(r"Input buffer (.*) is accessed at (-?\d+), which .* in dimension (\d+)")


class Program(NamedTuple):
    """`source` defines `pipeline`, given `data`. With no `target`, HL_JIT_TARGET picks it."""

    source: str
    target: str | None = None
    data: bytes = b""
    libraries: tuple[str, ...] = ()


class Array(NamedTuple):
    """`dims` has each (min, extent, stride). The axes of `values` are x last; None is junk."""

    dtype: str
    dims: list[tuple[int, int, int]]
    values: NDArray[Any] | None
    may_grow: bool = False


class Failure(NamedTuple):
    """What Halide raised, and whether that was before it had a pipeline."""

    message: str
    is_of_loading: bool = False


class _Session:
    new_buffer = ""  # the source of that function
    compiled: tuple[Program, dict[str, Any] | Failure] | None = None


def start(log: str, new_buffer: str) -> None:
    """Standard error goes to `log`, since that is where Halide says why it aborts."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ.pop("HL_TRACE_FILE", None)
    os.environ["HL_DEBUG_CODEGEN"] = "1"  # or its messages do not say which errors are internal
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_PERTURB, _JUNK)
    _Session.new_buffer = new_buffer


def version() -> str:
    """Raises ImportError if there is no Halide."""
    import_module("halide.halide_")  # which a stand-in of the same name lacks
    try:
        return metadata.version("halide")
    except metadata.PackageNotFoundError:  # it was built from source
        return ""


def run(
    program: Program,
    params: dict[str, Any],
    inputs: dict[str, Array],
    outputs: list[Array],
    is_reusable: bool,
) -> list[NDArray[Any]] | Failure:
    """The contents of the outputs. Params and inputs go by their variables."""
    if not (is_reusable and _Session.compiled and _Session.compiled[0] == program):
        _Session.compiled = program, _compile(program)
    variables = _Session.compiled[1]
    if isinstance(variables, Failure):
        return variables
    names = {variables[variable].name(): variable for variable in inputs}
    while True:
        try:
            return _realize(variables, params, inputs, outputs)
        except Exception as error:
            outside = _OUTSIDE.search(str(error))
            if not (outside and outside[1] in names and inputs[names[outside[1]]].may_grow):
                return Failure(str(error))
            variable, at, dimension = names[outside[1]], int(outside[2]), int(outside[3])
            if (grown := _grown(inputs[variable], dimension, at)) is None:
                return Failure(str(error))
            inputs[variable] = grown


def _compile(program: Program) -> dict[str, Any] | Failure:
    hl = import_module("halide")
    variables: dict[str, Any] = {"data": program.data}
    try:
        for library in program.libraries:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        exec(compile(program.source, "<pipeline>", "exec"), variables)
    except Exception as error:
        return Failure(str(error), is_of_loading=True)
    try:
        target = hl.Target(program.target) if program.target else None
        target = target or hl.get_jit_target_from_environment()
        variables["<target>"] = target.with_feature(hl.TargetFeature.StrictFloat)
        variables["pipeline"].compile_jit(variables["<target>"])
    except Exception as error:
        return Failure(str(error))
    return variables


def _realize(
    variables: dict[str, Any],
    params: dict[str, Any],
    inputs: dict[str, Array],
    outputs: list[Array],
) -> list[NDArray[Any]]:
    for variable, value in params.items():
        variables[variable].set(value)
    bound = {variable: _buffer(array) for variable, array in inputs.items()}
    for variable, buffer in bound.items():
        variables[variable].set(buffer)
    buffers = [*map(_buffer, outputs)]
    variables["pipeline"].realize(buffers, variables["<target>"])
    for buffer in buffers:
        buffer.copy_to_host()
    return [np.array(buffer) for buffer in buffers]


def _buffer(array: Array) -> Any:
    scope: dict[str, Any] = {"hl": import_module("halide"), "np": np}
    exec(_Session.new_buffer, scope)
    junk = np.full(np.dtype(array.dtype).itemsize, _JUNK, np.uint8).view(array.dtype)
    values = junk if array.values is None else array.values
    return scope["new_buffer"]("", array.dtype, array.dims, values)


def _grown(array: Array, dimension: int, at: int) -> Array | None:
    """A dense copy that reaches `at`, by repeating its edge. None if that would be huge."""
    assert array.values is not None
    low, extent, _ = array.dims[dimension]
    before, after = max(low - at, 0), max(at - (low + extent - 1), 0)
    if not 0 < (before + after) * array.values.size <= extent << 26:
        return None
    margins = [(before, after) if d == dimension else (0, 0) for d in range(len(array.dims))]
    values = np.ascontiguousarray(np.pad(array.values, margins[::-1], "edge"))
    sides = zip(array.dims, margins, values.T.shape, values.T.strides, strict=True)
    dims = [(dim[0] - margin[0], n, step // values.itemsize) for dim, margin, n, step in sides]
    return array._replace(dims=dims, values=values)
