"""Arithmetic that is written in wide integers keeps its values in narrow lanes and x86's idioms."""

import random
from functools import cache, reduce

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.index import multiply
from pyhalide.analysis.simplify import simplify
from pyhalide.codegen.c.legalize import Legalizer
from pyhalide.codegen.c.nodes import Instruction, Saturate
from pyhalide.codegen.c.target import AVX2, AVX512, AVX512_VBMI, BASELINE, SSE2, SSE4
from pyhalide.ir import INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, Op, const
from pyhalide.ir.building import apply, cast, magnitude, shl, shr
from pyhalide.ir.expansions import expand
from tests.codegen.c.harness import case, dense, loop, vectorized
from tests.edge_values import evaluate_arrays

SMALL = (UINT8, INT8, UINT16, INT16)
LEAVES = {type_: (ir.Var("a", type_), ir.Var("b", type_)) for type_ in SMALL}
POINTS = 64 * 45


def clamp(x, low, high):
    low, high = max(low, x.type.min), min(high, x.type.max)
    return ir.Max(ir.Min(x, const(x.type, high)), const(x.type, low))


def saturated(type_, x):
    return cast(type_, clamp(x, type_.min, type_.max))


def rounded(x, bits):
    return shr(ir.Add(x, const(x.type, 1 << bits - 1)), bits)


def intrinsic(op, *args):
    return simplify(expand(ir.Intrinsic(args[0].type, op, args)))


def widened(narrow, wide):
    return [cast(wide, leaf) for leaf in LEAVES[narrow]]


def weighted(*terms):
    products = (ir.Mul(x, const(INT32, (-700) ** (n % 2) * 9)) for n, x in enumerate(terms))
    return reduce(ir.Add, products)


IDIOMS = [
    ("vpaddusb", saturated(UINT8, ir.Add(*widened(UINT8, INT32)))),
    ("vpsubusw", saturated(UINT16, ir.Sub(*widened(UINT16, INT32)))),
    ("vpaddsw", saturated(INT16, ir.Add(*widened(INT16, INT32)))),
    ("vpsubsb", saturated(INT8, ir.Sub(*widened(INT8, INT16)))),
    ("vpavgb", rounded(ir.Add(*widened(UINT8, UINT16)), 1)),
    ("vpavgw", rounded(ir.Add(*widened(UINT16, UINT32)), 1)),
    ("vpmulhw", shr(ir.Mul(*widened(INT16, INT32)), 17)),
    ("vpmulhuw", shr(ir.Mul(*widened(UINT16, UINT32)), 16)),
    ("vpmulhrsw", saturated(INT16, rounded(ir.Mul(*widened(INT16, INT32)), 15))),
    ("vpmulhrsw", intrinsic(Op.ROUNDING_MUL_SHIFT_RIGHT, *LEAVES[INT16], const(UINT16, 15))),
    ("vpaddusw", intrinsic(Op.SATURATING_ADD, *LEAVES[UINT16])),
    ("vpaddsb", intrinsic(Op.SATURATING_ADD, *LEAVES[INT8])),
    ("vpsubusb", intrinsic(Op.SATURATING_SUB, *LEAVES[UINT8])),
    ("vpsubsw", intrinsic(Op.SATURATING_SUB, *LEAVES[INT16])),
    ("vpavgb", intrinsic(Op.ROUNDING_HALVING_ADD, *LEAVES[UINT8])),
    ("vpmaddwd", ir.Add(*(ir.Mul(*widened(type_, INT32)) for type_ in (INT16, INT8)))),
    ("vpmaddwd", weighted(*widened(INT16, INT32), *widened(UINT8, INT32))),
    ("pack", saturated(UINT8, ir.Mul(*widened(INT16, INT32)))),
    ("pack", saturated(UINT16, ir.Mul(*widened(INT16, INT32)))),
]


def drawn(dice, type_, depth):
    """An expression of the kind that the idioms look for, or one that just misses."""
    near = dice.choice(SMALL)
    limit = dice.choice((near.min, near.max, 0, 1, 3, 128, 1 << 14)) + dice.choice((0, 0, 0, 1, -1))
    if not depth:
        return cast(type_, dice.choice(LEAVES[near]))
    a = drawn(dice, type_, depth - 1)
    b = const(type_, limit) if dice.random() < 0.25 else drawn(dice, type_, dice.randrange(depth))
    bits = min(dice.choice((1, 1, 4, 8, 15, 16, 17)), type_.bits - 1)
    return dice.choice(
        [
            *(kind(a, b) for kind in (ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Mul, ir.Min, ir.Max)),
            *(kind(a, b) for kind in (ir.Div, ir.Mod)),
            *(apply(op, a, b) for op in (Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR)),
            shr(a, bits),
            shl(a, bits),
            rounded(ir.Add(a, b), bits),
            rounded(ir.Mul(a, b), bits),
            ir.Div(a, const(type_, 1 << bits)),
            clamp(a, near.min, near.max),
            clamp(ir.Sub(a, b), near.min + dice.choice((0, 1)), near.max),
            cast(type_, saturated(near, a)),
            cast(type_, cast(near, a)),
            cast(type_, magnitude(a)),
            ir.Select(dice.choice((ir.LT, ir.LE, ir.EQ))(a, b), b, drawn(dice, type_, 0)),
        ]
    )


@cache
def data():
    random_ = np.random.default_rng(0)

    def values(type_):
        edges = [type_.min, type_.min + 1, type_.max - 1, type_.max, 0, 1, type_.max // 2 + 1]
        anywhere = random_.integers(type_.min, type_.max, POINTS, endpoint=True)
        mixed = np.where(random_.random(POINTS) < 0.6, random_.choice(edges, POINTS), anywhere)
        return mixed.astype(type_.dtype)

    return {leaf: values(leaf.type) for pair in LEAVES.values() for leaf in pair}


def check(toolchain, lanes, exprs):
    inputs = {leaf: ir.Memory(leaf.name, leaf.type) for leaf in data()}
    outputs = {expr: ir.Memory("out", expr.type) for expr in exprs}
    values = {memory: data()[leaf] for leaf, memory in inputs.items()}
    values |= {out: np.zeros(POINTS, out.type.dtype) for out in outputs.values()}

    def body(i):
        at = dense(multiply(i, lanes), lanes)
        loads = {leaf: ir.Load(memory, at) for leaf, memory in inputs.items()}
        return ir.block(*(ir.Store(m, at, vectorized(e, lanes, loads)) for e, m in outputs.items()))

    toolchain.run(loop(POINTS // lanes, body), values)
    for expr, out in outputs.items():
        answer, poison = evaluate_arrays(expr, data())
        assert ((values[out] == answer) | poison).all(), str(expr)


def many(seed, count):
    dice, types = random.Random(seed), (UINT16, INT16, INT32, INT32, UINT32, INT64)
    return [drawn(dice, dice.choice(types), dice.randint(1, 3)) for _ in range(count)]


@pytest.mark.parametrize(
    ("toolchain", "lanes"),
    [
        case("gcc", BASELINE, 16),
        case("clang", SSE2, 6),
        case("gcc", SSE4, 16),
        case("gcc", AVX2, 32),
        case("gcc", AVX2, 5),
        case("clang", AVX2, 24),
        case("gcc", AVX512, 64),
        case("clang", AVX512_VBMI, 16),
    ],
)
def test_values_are_kept(toolchain, lanes):
    check(toolchain, lanes, [expr for _, expr in IDIOMS] + many(lanes, 60))


def legalized(expr):
    leaves = {leaf: ir.Var("v", leaf.type.with_lanes(32)) for leaf in data()}
    return Legalizer(AVX2).value(vectorized(expr, 32, leaves))


@pytest.mark.parametrize(("mnemonic", "expr"), IDIOMS, ids=[name for name, _ in IDIOMS])
def test_an_idiom_is_found(mnemonic, expr):
    found = legalized(expr)
    names = [node.mnemonic for node in ir.find(found, Instruction)]
    assert mnemonic in names + ["pack" for _ in ir.find(found, Saturate)]


def test_a_mean_of_bytes_needs_no_lane_of_32_bits():
    a, b = widened(UINT8, INT32)
    mean = cast(UINT8, ir.Div(ir.Add(ir.Mul(a, const(INT32, 4)), b), const(INT32, 5)))
    assert max(node.type.bits for node in ir.postorder(legalized(mean))) == 16
