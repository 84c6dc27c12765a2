"""Runs hand-built statements on the vm and on the reference."""

import numpy as np

from pyhalide import ir, reference
from pyhalide.analysis import index
from pyhalide.engines import vm
from pyhalide.engines.binding import Binding
from pyhalide.graph import Arguments, Region, View
from tests.edge_values import same_bits

STRIP, SERIAL = ir.LoopKind.STRIP, ir.LoopKind.SERIAL


def memory(name, type_=ir.INT32):
    return ir.Memory(name, type_, ir.Array(name, (type_,), 1))


def loop(extent, body, kind=SERIAL, first=0, independent=False):
    """A For whose body is `body(counter)`: a statement, or a list of them."""
    known = isinstance(extent, int) and isinstance(first, int)
    low, high = (first, max(first + extent - 1, first)) if known else (-(1 << 31), 1 << 31)
    var = ir.Var("i", ir.INDEX, low, high)
    stmts = body(var)
    inner = ir.block(*stmts) if isinstance(stmts, list) else stmts
    return ir.For(var, index.add(first), index.add(extent), kind, inner, independent)


def at(*terms):
    """The sum of indices, numbers and (index, factor) pairs."""
    return index.add(*(index.multiply(*t) if isinstance(t, tuple) else t for t in terms))


def program(body, memories, params=()):
    """A Program in which the memories that `body` stores to are outputs."""
    stored = {stmt.memory for stmt in ir.substatements(body) if isinstance(stmt, ir.Store)}

    def names(count):
        return [(ir.Var("layout", ir.INDEX),) for _ in range(count)]

    buffers = tuple(ir.BufferArgument(m.array, 0, m, *names(3), m in stored) for m in memories)
    requests = tuple(ir.Request(m.array, *names(2)) for m in memories if m in stored)
    return ir.Program(body, buffers, tuple(params), requests)


def run(body, arrays, params=None, engine="vm"):
    """What the arrays, which are left as they were, would hold after `body`."""
    params = params or {}
    flat = program(body, arrays, params)
    copies = {m: np.array(data, m.type.dtype) for m, data in arrays.items()}
    views = {m.array: (View(data, (0,)),) for m, data in copies.items()}
    requests = {r.array: Region((0,), views[r.array][0].data.shape) for r in flat.requests}
    arguments = Arguments(views, requests, params)
    if engine == "vm":
        Binding(flat, vm.compile_program(flat)).run(arguments)
    else:
        reference.run_program(flat, arguments)
    return copies


def assert_same(got, expected):
    for m, data in expected.items():
        wrong = np.flatnonzero(~same_bits(got[m], data))
        assert not wrong.size, f"{m}[{wrong[0]}] is {got[m][wrong[0]]}, not {data[wrong[0]]}"


def check(body, arrays, params=None):
    """Holds the vm to the reference, and gives the names of the instructions that it ran on."""
    assert_same(run(body, arrays, params), run(body, arrays, params, "reference"))
    return instructions(body, arrays, params)


def instructions(body, arrays, params=None):
    text = vm.disassemble(program(body, arrays, params or ()))
    return [line.split()[1].split(".")[0] for line in text.splitlines()]


def noise(type_, count, seed=0):
    rng = np.random.default_rng(seed)
    if type_.is_float:
        return rng.standard_normal(count).astype(type_.dtype)
    return rng.integers(max(type_.min, -1000), min(type_.max, 1000) + 1, count).astype(type_.dtype)
