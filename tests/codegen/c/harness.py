"""Compiles and runs bare statements, for a chosen compiler and target."""

import ctypes
import mmap
import os
import shutil
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.codegen.c.target import AVX2, AVX512, BASELINE, Target, runnable_targets
from pyhalide.engines import native
from tests.engines import bare

# Registers of 64 bytes in portable C, which any CPU can run.
WIDE = Target("wide", 64)


class Toolchain(NamedTuple):
    compiler: str
    target: Target

    def __str__(self):
        return f"{self.compiler}-{self.target.name}"

    def compile(self, stmt, symbols, relaxed=False):
        """A function of {symbol: value} that runs `stmt`."""
        if not shutil.which(self.compiler):
            pytest.skip(f"{self.compiler} is not installed")
        if self.target.flags and self.target not in runnable_targets():
            pytest.skip(f"this CPU lacks {self.target.name}")
        symbols = tuple(symbols)
        # A Program's params come first among its arguments, and here they are all of them.
        program = ir.Program(stmt, params=symbols, relaxed_floats=relaxed)
        with mock.patch.dict(os.environ, CC=self.compiler):
            kernel = native.compile_program(program, self.target)
        return lambda values: bare.call(kernel, symbols, values)

    def run(self, stmt, values, relaxed=False):
        return self.compile(stmt, values, relaxed)(values)


def case(compiler, target, *rest):
    """A row for `parametrize`."""
    toolchain = Toolchain(compiler, target)
    marks = [pytest.mark.hardware] if target.flags else []
    return pytest.param(toolchain, *rest, marks=marks, id="-".join(map(str, (toolchain, *rest))))


HOST = Toolchain("gcc", runnable_targets()[-1])
TOOLCHAINS = [case(cc, target) for cc in ("gcc", "clang") for target in (BASELINE, AVX2, AVX512)]


def index(value):
    return ir.Const(ir.INDEX, value)


def dense(base, lanes):
    return base if lanes == 1 else ir.Ramp(base, index(1), lanes)


def loop(extent, body, kind=ir.LoopKind.SERIAL):
    """`body` is a function of the counter."""
    var = ir.Var("i", ir.INDEX, 0, 2**40)
    extent = index(extent) if isinstance(extent, int) else extent
    return ir.For(var, index(0), extent, kind, body(var))


def vectorized(expr, lanes, leaves):
    """A scalar expression over `lanes` lanes, with `leaves` giving the vectors for its Vars."""

    def widen(node, children):
        if node in leaves:
            return leaves[node]
        if lanes > 1 and not children:
            return ir.Broadcast(node, lanes)
        if isinstance(node, (ir.Cast, ir.Reinterpret)):
            return type(node)(node.type.with_lanes(lanes), *children)
        if isinstance(node, ir.Intrinsic):
            return ir.Intrinsic(node.type.with_lanes(lanes), node.op, tuple(children))
        return ir.rebuild(node, children)

    return ir.fold(expr, widen)


def fenced(array, side):
    """A copy whose "start" or "end" touches a page that can be neither read nor written."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + size):
        fence = ctypes.c_void_p(pages.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    first = mmap.PAGESIZE + (0 if side == "start" else size - array.nbytes)
    copy = pages[first : first + array.nbytes].view(array.dtype)
    copy[:] = array
    return copy
