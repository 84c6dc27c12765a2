"""The vector forms of the C library's functions give its bits."""

import math

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.index import multiply
from pyhalide.codegen.c.guesses import guessed
from pyhalide.codegen.c.target import AVX2, AVX512, BASELINE
from pyhalide.ir import FLOAT32, Op
from tests.codegen.c.harness import case, dense, loop
from tests.edge_values import same_bits

OPS = (Op.SIN, Op.COS, Op.TANH, Op.ATAN, Op.ATAN2)
EACH = 1 << 16


def arguments(seed):
    """Every exponent, everyday sizes, and the neighbours of the multiples of pi / 2."""
    dice = np.random.default_rng(seed)
    anything = np.sort(dice.integers(0, 1 << 32, EACH, np.uint32)).view(np.float32)
    everyday = dice.normal(0, 1, EACH) * 2.0 ** dice.integers(-8, 8, EACH)
    near_zeros = dice.integers(-600_000, 600_000, EACH) * (math.pi / 2)
    special = dice.choice([0.0, -0.0, 1, -1, 1e-45, 3e38, math.inf, -math.inf], 4096).repeat(16)
    return np.concatenate(
        [anything, *(x.astype(np.float32) for x in (everyday, near_zeros, special))]
    )


def run(toolchain, lanes, value, relaxed=False):
    """What `value` makes of a call of each of OPS."""
    a, b = ir.Memory("a", FLOAT32), ir.Memory("b", FLOAT32)
    outputs = {op: ir.Memory("out", FLOAT32) for op in OPS}
    values = {a: arguments(0), b: arguments(1)}
    values |= {out: np.zeros(4 * EACH, np.float32) for out in outputs.values()}

    def body(i):
        at = dense(multiply(i, lanes), lanes)
        operands = ir.Load(a, at), ir.Load(b, at)
        calls = {
            op: ir.Intrinsic(operands[0].type, op, operands[: 1 + (op is Op.ATAN2)]) for op in OPS
        }
        return ir.block(*(ir.Store(outputs[op], at, value(call)) for op, call in calls.items()))

    toolchain.run(loop(4 * EACH // lanes, body), values, relaxed)
    return {op: values[out] for op, out in outputs.items()}


@pytest.mark.parametrize(
    ("toolchain", "lanes", "relaxed"),
    [case("gcc", BASELINE, 2, False), case("clang", AVX2, 16, True), case("gcc", AVX512, 16, True)],
)
def test_a_vector_has_the_bits_of_a_call_for_each_lane(toolchain, lanes, relaxed):
    called = run(toolchain, 1, lambda call: call)
    for op, got in run(toolchain, lanes, lambda call: call, relaxed).items():
        assert same_bits(got, called[op]).all(), op


@pytest.mark.parametrize("toolchain", [case("gcc", BASELINE)])
def test_the_library_is_seldom_asked_about_everyday_values(toolchain):
    def guess_alone(call):
        return guessed(call).args[0]

    for op, guesses in run(toolchain, 4, guess_alone).items():
        assert np.isnan(guesses[EACH : 2 * EACH]).sum() < 10, op
