"""Random index expressions, as written and not yet in normal form."""

import itertools

from hypothesis import strategies as st

from pyhalide import ir
from pyhalide.reference.expressions import Evaluator

X = ir.Var("x", ir.INDEX, -6, 9)
Y = ir.Var("y", ir.INDEX, 0, 7)
Z = ir.Var("z", ir.INDEX, -(2**31), 2**31)

SAMPLES = {X: range(-6, 10), Y: (0, 1, 3, 4, 7), Z: (-(2**31), -5, 0, 2, 11, 2**31)}
POINTS = [dict(zip(SAMPLES, at, strict=True)) for at in itertools.product(*SAMPLES.values())]

numbers = st.integers(-9, 9).map(lambda n: ir.const(ir.INDEX, n))


def conditions_on(operands):
    kinds = st.sampled_from([ir.LT, ir.LE, ir.EQ, ir.NE])
    tests = st.builds(lambda kind, a, b: kind(a, b), kinds, operands, operands)
    return (
        tests
        | st.builds(ir.Not, tests)
        | st.builds(ir.And, tests, tests)
        | st.builds(ir.Or, tests, tests)
    )


def _extend(inner):
    small = st.sampled_from([X, Y])
    return st.one_of(
        *(st.builds(kind, inner, inner) for kind in (ir.Add, ir.Sub, ir.Min, ir.Max)),
        *(st.builds(kind, inner, numbers) for kind in (ir.Mul, ir.Div, ir.Mod)),
        *(st.builds(kind, inner, small) for kind in (ir.Mul, ir.Div, ir.Mod)),
        st.builds(ir.Select, conditions_on(inner), inner, inner),
    )


indices = st.recursive(st.sampled_from([X, Y, Z]) | numbers, _extend, max_leaves=12)


def values_of(expr, points=POINTS):
    evaluator = Evaluator()
    found = []
    for point in points:
        for var, value in point.items():
            evaluator.bind(var, value)
        found += evaluator.values_of((expr,))
    return found
