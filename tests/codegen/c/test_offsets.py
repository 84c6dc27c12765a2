"""Narrowing vectors of indices must keep their values, however large or far apart they are."""

import random

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.codegen.c.legalize import Legalizer
from pyhalide.codegen.c.target import AVX2, BASELINE
from tests.codegen.c.harness import case, dense, index

LANES = 6
VECTOR = ir.INDEX.with_lanes(LANES)
VARS = [
    ir.Var("small", ir.INDEX, -9, 9),
    ir.Var("x", ir.INDEX, ir.INT32.min, ir.INT32.max),
    ir.Var("y", ir.INDEX, ir.INT32.min, ir.INT32.max),
    ir.Var("huge", ir.INDEX, -(2**40), 2**40),
]
DATA = [ir.Memory("data", type_) for type_ in (ir.UINT8, ir.INT32, ir.UINT32)]


def random_indices(rng, depth):
    def scalar():
        return rng.choice([*VARS, *map(index, (0, 1, -1, 2, 3, 8, -4, 2**31))])

    if depth == 0:
        return rng.choice(
            [
                ir.Ramp(scalar(), scalar(), LANES),
                dense(scalar(), LANES),
                ir.Broadcast(scalar(), LANES),
                ir.Cast(VECTOR, ir.Load(rng.choice(DATA), dense(index(0), LANES))),
            ]
        )
    a = random_indices(rng, depth - 1)
    b = rng.choice([ir.Broadcast(scalar(), LANES), random_indices(rng, rng.randrange(depth))])
    a, b = (a, b) if rng.random() < 0.7 else (b, a)
    kind = rng.choice([ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Mod, ir.Min, ir.Max, ir.Select])
    if kind is not ir.Select:
        return kind(a, b)
    compare = rng.choice([ir.EQ, ir.NE, ir.LT, ir.LE])
    condition = rng.choice([compare(a, random_indices(rng, 0)), compare(scalar(), scalar())])
    return ir.Select(condition, a, b)


def exact(expr, values):
    """The lanes as Python integers, or None if any step is too large for an index."""

    def remainder(a, b):
        return a % abs(b) if b else 0

    rules = {
        ir.Add: int.__add__,
        ir.Sub: int.__sub__,
        ir.Mul: int.__mul__,
        ir.Div: lambda a, b: (a - remainder(a, b)) // b if b else 0,
        ir.Mod: remainder,
        ir.Min: min,
        ir.Max: max,
        ir.EQ: int.__eq__,
        ir.NE: int.__ne__,
        ir.LT: int.__lt__,
        ir.LE: int.__le__,
        ir.Select: lambda condition, a, b: a if condition else b,
        ir.Cast: int,
        ir.Broadcast: int,
    }

    def lanes_of(node, operands):
        match node:
            case ir.Const():
                return [node.value] * LANES
            case ir.Var():
                return [values[node]] * LANES
            case ir.Load():
                return values[node.memory].tolist()
            case ir.Ramp():
                return [operands[0][0] + i * operands[1][0] for i in range(LANES)]
        return list(map(rules[type(node)], *operands))

    steps = {}
    result = ir.fold(expr, lanes_of, steps)
    return result if all(abs(x) < 2**60 for lanes in steps.values() for x in lanes) else None


def random_values(rng):
    def near_an_edge(low, high):
        return min(max(rng.choice([low, 0, 0, high]) + rng.randint(-9, 9), low), high)

    values = {var: near_an_edge(var.low, var.high) for var in VARS}
    for memory in DATA:
        lanes = [near_an_edge(memory.type.min, memory.type.max) for _ in range(LANES)]
        values[memory] = np.array(lanes, memory.type.dtype)
    return values


@pytest.mark.parametrize(("toolchain", "seed"), [case("gcc", AVX2, 0), case("clang", BASELINE, 1)])
def test_random_arithmetic(toolchain, seed):
    rng = random.Random(seed)
    outputs = {
        ir.Memory("out", rng.choice([ir.INDEX, ir.INDEX, ir.INT16])): random_indices(rng, 1 + n % 3)
        for n in range(150)
    }
    stores = [
        ir.Store(out, dense(index(0), LANES), ir.Cast(out.type.with_lanes(LANES), expr))
        for out, expr in outputs.items()
    ]
    run, checked = toolchain.compile(ir.block(*stores), [*VARS, *DATA, *outputs]), 0
    for _ in range(30):
        values = random_values(rng) | {out: np.zeros(LANES, out.type.dtype) for out in outputs}
        run(values)
        for out, expr in outputs.items():
            if answer := exact(expr, values):
                assert values[out].tolist() == list(map(out.type.wrap, answer)), expr
                checked += 1
    assert checked > 3000


def test_a_clamped_ramp_needs_no_wide_lanes_whatever_its_base():
    x, low, high = (ir.Var(name, ir.INDEX, -(2**40), 2**40) for name in ("x", "low", "high"))
    clamped = ir.Max(ir.Min(dense(x, 8), ir.Broadcast(high, 8)), ir.Broadcast(low, 8))
    address = Legalizer(BASELINE).address(clamped)
    types = {node.type for node in ir.postorder(address.offsets) if node.type.lanes > 1}
    assert types == {ir.INT32.with_lanes(8)}
