"""Every rule, in every form and type that it covers, at the edges of those types."""

import itertools
import math
import random
from functools import cache

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis import patterns
from pyhalide.analysis.rules import ALL_TYPES, FLOATS, INTEGERS, RULES, Rule, apply_rules
from pyhalide.ir import Op
from pyhalide.reference import evaluate
from tests.edge_values import all_edges, edges, evaluate_arrays, same_bits

MOST_CONSTANTS = 24  # for each choice of types, starting with their extremes


def letters_of(pattern):
    if isinstance(pattern, patterns.Operation):
        return {pattern.type_letter, *itertools.chain(*map(letters_of, pattern.operands))} - {""}
    return {pattern} if isinstance(pattern, str) else set()


def is_well_typed(node):
    match node:
        case ir.Reinterpret():
            return node.type.bits == node.value.type.bits
        case ir.Binary() if node.type.is_bool:
            return False
        case ir.Binary() | ir.Comparison() | ir.Select():
            return node.a.type is node.b.type
        case ir.Intrinsic(op=Op.ABS | Op.FLOOR | Op.CEIL | Op.ROUND | Op.TRUNC):
            return node.type.is_float
        case ir.Intrinsic():
            return node.type in INTEGERS
    return True


def is_extreme(constant):
    return constant.value in (constant.type.min, constant.type.max, -1)


@cache
def instances(rule):
    """Expressions that the rule matches, each with what it becomes."""
    return list(generate_instances(rule))


def generate_instances(rule):
    rng, letters = random.Random(0), sorted(letters_of(rule.forms[0]))
    constants = [letter for letter in letters if letter in patterns.CONSTANT_LETTERS]
    choices = [rule.types, *(ALL_TYPES if name in letters else [None] for name in "UV")]
    for chosen in itertools.product(*choices):
        types = {**patterns.new_bindings(), **dict(zip("TUV", chosen, strict=True))}
        type_of = {name: types[patterns.TYPE_OF_LETTER[name]] for name in letters if name.islower()}
        free = types | {name: ir.Var(name, type_) for name, type_ in type_of.items()}
        values = [[ir.Const(type_of[name], v) for v in edges(type_of[name])] for name in constants]
        all_bound = [
            free | dict(zip(constants, v, strict=True)) for v in itertools.product(*values)
        ]
        rng.shuffle(all_bound)
        all_bound.sort(key=lambda bound: not all(is_extreme(bound[name]) for name in constants))
        for bound in itertools.islice(filter(rule.allows, all_bound), MOST_CONSTANTS):
            for form in rule.forms if not constants else [rng.choice(rule.forms)]:
                before = patterns.build(form, types["T"], bound, {})
                if all(map(is_well_typed, ir.postorder(before))):
                    yield before, rule.result(before.type, bound)


def counterexample(rule):
    """An instance in which a defined value changes or becomes poison."""
    for before, after in instances(rule):
        variables = sorted(before.vars, key=lambda var: var.name)
        arrays = dict(zip(variables, all_edges(*(var.type for var in variables)), strict=True))
        old, was_poison = evaluate_arrays(before, arrays)
        new, is_poison = evaluate_arrays(after, arrays)
        if not np.all(was_poison | same_bits(old, new) & ~is_poison):
            return before, after
    return None


def cost(root):
    """The operations in a tree, then the divisions among them, and then their widths."""

    def total(node, parts):
        own = (bool(parts), isinstance(node, (ir.Div, ir.Mod)), node.type.bits)
        return tuple(map(sum, zip(own, *parts, strict=True)))

    return ir.fold(root, total)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_rule_keeps_the_value(rule):
    assert counterexample(rule) is None


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_the_statement_interpreter_agrees(rule):
    """It has arithmetic of its own, but is slower, so it gets a sample."""
    rng = random.Random(0)
    for before, after in rng.choices(instances(rule), k=60):
        variables = sorted(before.vars, key=lambda var: var.name)
        values = {var: rng.choice(edges(var.type)) for var in variables}
        old, new = evaluate(before, values), evaluate(after, values)
        if isinstance(old, (int, float)):
            assert same_bits(*(np.array(value, before.type.dtype) for value in (old, new)))


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_rule_is_found_and_makes_progress(rule):
    pairs = instances(rule)
    assert any(apply_rules(before) is after for before, after in pairs)
    for before, after in pairs:
        assert all(map(is_well_typed, ir.postorder(after)))
        assert cost(after) < cost(before)
        assert apply_rules(before) is not before


@pytest.mark.parametrize(
    "rule",
    [
        Rule("x + 0", "x", FLOATS),
        Rule("x == x", "True", FLOATS),
        Rule("not x < y", "y <= x", FLOATS),
        Rule("select(x <= y, x, y)", "min(x, y)", FLOATS),
        Rule("x / c", "x * {1 / c}", FLOATS, when="is_power_of_two(c)"),
        Rule("(x * c) / c", "x", INTEGERS, when="c > 0"),
        Rule("(x + c) + d", "x + {c + d}", (ir.INT32,)),
        Rule("V(U(x))", "V(x)", INTEGERS),
    ],
    ids=str,
)
def test_a_plausible_but_false_rule_is_caught(rule):
    assert counterexample(rule)


def test_what_only_resembles_a_rule_is_left_alone():
    x, y, f = ir.Var("x"), ir.Var("y"), ir.Var("f", ir.FLOAT32)
    small, index = ir.Var("small", ir.UINT8), ir.Var("index", ir.INDEX)
    for node in (
        x,
        ir.Sub(x, y),
        ir.Add(f, ir.const(ir.FLOAT32, 0)),
        ir.Sub(f, ir.const(ir.FLOAT32, -0.0)),
        ir.Min(ir.Min(f, ir.const(ir.FLOAT32, math.nan)), f),
        ir.LT(ir.Cast(ir.INT32, small), ir.Cast(ir.INT32, ir.Var("other", ir.INT8))),
        ir.Cast(ir.UINT16, ir.Cast(ir.INT32, f)),
        ir.Cast(ir.INT64, ir.Cast(ir.INT32, index)),
        ir.Mul(ir.Intrinsic(ir.INT32, Op.UNDEF, ()), ir.const(ir.INT32, 0)),
    ):
        assert apply_rules(node) is node
