"""What each expression means. A vector is a tuple of scalars."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pyhalide import ir
from pyhalide.ir import Expr, Op, Var
from pyhalide.ir.expansions import expand
from pyhalide.reference.faults import Fault
from pyhalide.reference.poison import Origin, Poison, anything, spread
from pyhalide.reference.scalars import Operation, Scalar, operation

Value = Any  # a Scalar, or a tuple of them

# A node, the function that gives its value, its operands, and whether it reads memory.
_Step = tuple[Expr, Operation, tuple[Expr, ...], int]


def evaluate(expr: Expr, values: Mapping[Var, Value] | None = None) -> Value:
    """The value of an expression that reads no memory. It may be, or hold, Poison."""
    evaluator = Evaluator()
    for var, value in (values or {}).items():
        evaluator.bind(var, value)
    return evaluator.values_of((expr,))[0]


class Evaluator:
    """Evaluates each node once. One that reads nothing is kept until a Var in it changes."""

    def __init__(
        self,
        read: Callable[[ir.Call | ir.Load], Operation] | None = None,
        ask: Callable[[ir.Query], Operation] | None = None,
    ) -> None:
        self._read, self._ask = read, ask
        self._values: dict[Expr, Value] = {}
        self._users: dict[Var, list[Expr]] = {}
        self._steps: dict[Expr, _Step] = {}
        self._orders: dict[tuple[Expr, ...], list[_Step]] = {}

    def bind(self, var: Var, value: Value) -> None:
        if type(value) is int and var.type.is_integer and not var.low <= value <= var.high:
            problem = f"{var.name} is {value}, outside its promised range {var.low} to {var.high}."
            raise Fault("false_promise", "", (), ir.NOWHERE, problem)
        for node in self._users.get(var, ()):
            self._values.pop(node, None)
        self._values[var] = value

    def values_of(self, roots: tuple[Expr, ...]) -> list[Value]:
        if roots not in self._orders:
            nodes = ir.postorder(*roots, beneath=lambda node: self._step(node)[2])
            self._orders[roots] = [self._steps[node] for node in nodes if not isinstance(node, Var)]
        values, value_of = self._values, self._values.__getitem__
        for node, function, operands, reads in self._orders[roots]:
            if reads or node not in values:
                if len(operands) == 2:  # the usual case, spelt out for speed
                    values[node] = function(values[operands[0]], values[operands[1]])
                else:
                    values[node] = function(*map(value_of, operands))
        return list(map(value_of, roots))

    def _step(self, node: Expr) -> _Step:
        if node not in self._steps:
            operands = node.children
            function: Operation
            if isinstance(node, ir.Intrinsic) and node.op in ir.COMPOSITE_OPS:
                function, operands = (lambda value: value), (expand(node),)
            elif isinstance(node, (ir.Call, ir.Load)):
                assert self._read is not None
                function = self._read(node)
            elif isinstance(node, ir.Query):
                assert self._ask is not None
                function = self._ask(node)
            elif isinstance(node, ir.Effect):
                function, operands = (lambda value: value), (node.value,)
            else:
                function = _meaning(node)
            self._steps[node] = node, function, operands, node.has & ir.Has.READ
            for var in node.vars:
                self._users.setdefault(var, []).append(node)
        return self._steps[node]


def _meaning(node: Expr) -> Operation:
    match node:
        case ir.Const(value=value):
            return lambda: value
        case Var():
            return lambda: None  # its value comes from `bind`
        case ir.Broadcast(lanes=lanes):
            return lambda value: (value,) * lanes
        case ir.Shuffle(picks=picks):
            return lambda *vectors: _shuffle(vectors, picks)
        case ir.Ramp():
            return lambda base, stride: _ramp(node, base, stride)
    return in_each_lane(node.type.lanes, _in_one_lane(node))


def in_each_lane(count: int, function: Operation) -> Operation:
    """A scalar among the operands serves every lane."""
    if count == 1:
        return function
    return lambda *operands: tuple(map(function, *(lanes_of(one, count) for one in operands)))


def lanes_of(value: Value, count: int) -> Sequence[Scalar]:
    return value if isinstance(value, tuple) else (value,) * count


def _in_one_lane(node: Expr) -> Operation:
    type_ = node.type.element
    match node:
        case ir.Select():
            return lambda condition, a, b: (
                spread(node, type_, (condition, a, b))
                if isinstance(condition, Poison)
                else a
                if condition
                else b
            )
        case ir.Intrinsic(op=Op.UNDEF):
            return lambda: anything(Origin("uninitialized", "a value is undef"), type_)
        case ir.Intrinsic(op=Op.UNSAFE_PROMISE_CLAMPED):
            return _promise
    defined = operation(node)
    decisive = int(isinstance(node, ir.Or)) if isinstance(node, ir.Logical) else None

    def apply(*operands: Scalar) -> Scalar:
        for operand in operands:
            if type(operand) is Poison:
                return decisive if decisive in operands else spread(node, type_, operands)
        return defined(*operands)

    def apply_to_two(a: Scalar, b: Scalar) -> Scalar:
        return apply(a, b) if type(a) is Poison or type(b) is Poison else defined(a, b)

    return apply_to_two if len(node.children) == 2 else apply


def _promise(value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    if Poison not in map(type, (value, low, high)) and not low <= value <= high:
        problem = f"unsafe_promise_clamped promises {low} to {high}, but the value is {value}."
        raise Fault("false_promise", "", (), ir.NOWHERE, problem)
    return value


def _shuffle(vectors: Iterable[Value], picks: Sequence[int]) -> Value:
    lanes = [lane for vector in vectors for lane in lanes_of(vector, 1)]
    return tuple(lanes[pick] for pick in picks) if len(picks) > 1 else lanes[picks[0]]


def _ramp(node: ir.Ramp, base: Scalar, stride: Scalar) -> Value:
    type_ = node.type.element
    if Poison not in (type(base), type(stride)):
        return tuple(type_.wrap(base + lane * stride) for lane in range(node.lanes))
    sums = (ir.Sum(node.children, (1, lane), 0) for lane in range(node.lanes))
    return tuple(spread(lane, type_, (base, stride)) for lane in sums)
