"""Code for the expressions in a strip: each instruction computes a value for all of its lanes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from pyhalide import ir
from pyhalide.codegen.types import scalar_name
from pyhalide.codegen.vm.code import (
    Address,
    Operand,
    Register,
    Temporary,
    Vector,
    bits_name,
)
from pyhalide.codegen.vm.division import reciprocal
from pyhalide.codegen.vm.fusion import fusions
from pyhalide.codegen.vm.scalars import (
    Scalars,
    kernel_of,
    sum_of,
    terms_of,
    unsupported,
)
from pyhalide.codegen.vm.strides import ONE, ZERO, Axes, Strides
from pyhalide.ir import INDEX, TRUE, Expr, Has, Memory, Op, Type, Var

# The making of one node's code. It yields each expression whose value it needs, and is sent that.
Steps = Generator[Expr, Any, Vector]

_INDEX_TYPES = (ir.UINT8, ir.UINT16, ir.INT32, ir.INT64, INDEX)  # what gathers take
_COMMUTATIVE = (
    *(ir.Add, ir.Mul, ir.EQ, ir.NE, ir.And, ir.Or),
    *(Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR),
)


class Vectors:
    """The values in one strip.

    Its lanes run over `axes`, innermost first. All but the last are whole, and have the constant
    extents `widths`. As a scalar, a counter has its value in the first lane.
    """

    def __init__(self, scalars: Scalars, axes: Axes, widths: Sequence[int], lanes: Register):
        self.scalars, self.builder = scalars, scalars.builder
        self.axes, self.widths, self.lanes = axes, widths, lanes
        self.widest = 1  # in bytes, of the lanes of any temporary
        self._values: dict[Expr, Vector] = {}
        self._uses: Counter[Expr] = Counter()

    def survey(self, body: ir.Stmt) -> list[ir.Node]:
        """Its nodes, but for plain indices. Shared ones will not be fused into their users."""
        nodes = list(ir.postorder(body, enter=_is_inner))
        self._uses.update(chain.from_iterable([node.children for node in nodes]))
        return nodes

    def bind(self, var: Var, value: Vector) -> None:
        self.axes.varying.add(var)
        self._values[var] = value

    def forget_reads(self) -> None:
        """Makes later loads read memory again."""
        self._values = {e: value for e, value in self._values.items() if not e.has & Has.LOAD}

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Code that may be skipped, so no value that it makes, or makes again, outlasts it."""
        before = dict(self._values)
        yield
        self._values = {e: value for e, value in before.items() if self._values.get(e) is value}

    def value(self, expr: Expr) -> Vector:
        """Runs `_steps` for `expr` and all that it asks for, on a stack of its own."""
        values = self._values
        value = values.get(expr)
        stack = [(expr, self._steps(expr))] if value is None else []
        while stack:
            node, making = stack[-1]
            try:
                needed = making.send(value)
            except StopIteration as done:
                value = values[node] = done.value
                stack.pop()
            else:
                value = values.get(needed)
                if value is None:
                    stack.append((needed, self._steps(needed)))
        return values[expr]

    def produce(self, name: str, type_: Type, *operands: Operand) -> Temporary:
        """The result of a vector instruction."""
        result = Temporary()
        self.widest = max(self.widest, type_.bytes)
        self.builder.emit(name, self.lanes, result, *operands)
        return result

    def flat_stride(self, strides: Strides) -> Expr | None:
        """The distance from each lane to the next, if that is the same for all."""
        step = strides[0]
        for width, inner, outer in zip(self.widths, strides, strides[1:], strict=False):
            if not (isinstance(inner, ir.Const) and outer is ir.const(INDEX, inner.value * width)):
                return None
        return step

    def regular(self, access: ir.Load | ir.Store) -> Strides | None:
        """The strides of an access that needs no index for each lane: under a mask, a dense one."""
        strides = self.axes.strides(access.index)
        return (
            strides
            if strides and (access.mask is TRUE or self.flat_stride(strides) is ONE)
            else None
        )

    def layout(self, strides: Strides) -> list[Register]:
        """The operands that tell a kernel for tiles where each lane is."""
        width, height = (*self.widths, 1)[:2]
        across, down, deep = strides if len(strides) == 3 else (strides[0], ZERO, strides[1])
        extents = map(self.builder.constant, (width, height))
        return [*extents, *map(self.scalars.value, (across, down, deep))]

    def scattered(self, memory: Memory, index: Expr) -> tuple[Address, Expr]:
        """An address, and each lane's distance from it in the narrowest type that is at hand."""
        terms, constant = terms_of(index)
        fixed = [pair for pair in terms if not self.axes.varies(pair[0])]
        offsets = sum_of(pair for pair in terms if self.axes.varies(pair[0]))
        while isinstance(offsets, ir.Cast) and _keeps_value(offsets):
            offsets = offsets.value
        return self.scalars.address(memory, sum_of(fixed, constant)), offsets

    def _steps(self, node: Expr) -> Steps:
        if not self.axes.varies(node):
            value = self.scalars.value(node)
            return self.produce(f"broadcast.{bits_name(node.type)}", node.type, value)
        if type(node) is ir.Load:
            return (yield from self._load(node))
        if ramp := self._ramp(node):
            return ramp
        if simpler := self._respelled(node):
            same: Vector = yield simpler
            return same
        if type(node) is ir.Div and (factors := reciprocal(node.type, node.b)):
            name = f"div_by.{scalar_name(node.type)}.v{'s' * len(factors)}"
            dividend = yield node.a
            return self.produce(name, node.type, dividend, *map(self.builder.constant, factors))
        if type(node) is ir.Select and not self.axes.varies(node.condition):
            return self._choose(node.condition, (yield node.a), (yield node.b))
        name, children = self._instruction(node)
        operands: list[Operand] = []
        for kind, child in zip(name.rpartition(".")[2], children, strict=True):
            operands.append((yield child) if kind == "v" else self.scalars.value(child))
        return self.produce(name, node.type, *operands)

    def _choose(self, condition: Expr, *sides: Vector) -> Address:
        """One of two vectors, used where it is."""
        reached = [(side,) if isinstance(side, Temporary) else side.base.targets for side in sides]
        result = Register(self.builder.scope, targets=tuple(dict.fromkeys(chain(*reached))))
        self.builder.emit("choose", result, self.scalars.value(condition), *sides)
        return Address(result, 0)

    def _instruction(self, node: Expr) -> tuple[str, Sequence[Expr]]:
        """The best kernel for `node`, and its operands."""
        is_uniform = self.axes.varying.isdisjoint
        for name, operands in self._candidates(node):
            form = "".join(["s" if is_uniform(operand.vars) else "v" for operand in operands])
            if f"{name}.{form}" in self.builder.kernels:
                return f"{name}.{form}", operands
        name = f"{kernel_of(node)}.{'v' * len(node.children)}"
        if name not in self.builder.kernels:
            raise unsupported(node)
        return name, node.children

    def _candidates(self, node: Expr) -> Iterator[tuple[str, Sequence[Expr]]]:
        for name, operands in fusions(node, self._may_absorb):
            yield f"{name}.{scalar_name(node.type)}", operands
        yield kernel_of(node), node.children
        if _commutes(node):
            yield kernel_of(node), node.children[::-1]

    def _may_absorb(self, node: Expr) -> bool:
        return self._uses[node] <= 1 and node not in self._values and self.axes.varies(node)

    def _respelled(self, node: Expr) -> Expr | None:
        if simpler := self.scalars.respelled(node):
            return simpler
        if type(node) is ir.Mod and reciprocal(node.type, node.b):
            return ir.Sub(node.a, ir.Mul(ir.Div(node.a, node.b), node.b))
        if type(node) is not ir.Sum:
            return None
        terms, constant = terms_of(node)
        linear = [pair for pair in terms if self.axes.strides(pair[0])]
        total = sum_of(linear, constant)
        for term, factor in terms:
            if not self.axes.strides(term):
                scaled = term if factor == 1 else ir.Mul(term, ir.const(INDEX, factor))
                total = scaled if total is ZERO else ir.Add(scaled, total)
        return total

    def _ramp(self, node: Expr) -> Vector | None:
        """The lanes of a linear index, or of its low 32 bits."""
        narrowed = type(node) is ir.Cast and node.type in (ir.INT32, ir.UINT32)
        index = node.children[0] if narrowed else node
        strides = self.axes.strides(index) if index.type is INDEX else None
        if strides is None:
            return None
        first, bits = self.scalars.value(index), bits_name(node.type)
        if step := self.flat_stride(strides):
            return self.produce(f"ramp.{bits}", node.type, first, self.scalars.value(step))
        return self.produce(f"ramp_tile.{bits}", node.type, first, *self.layout(strides))

    def _load(self, node: ir.Load) -> Steps:
        bits = bits_name(node.type)
        strides = self.regular(node)
        if strides is None:
            address, offsets = self.scattered(node.memory, node.index)
            types = f"{bits}.{scalar_name(offsets.type)}"
            indices = yield offsets
            if node.mask is TRUE:
                return self.produce(f"gather.{types}", node.type, address, indices)
            mask = yield node.mask
            return self.produce(f"gather_if.{types}", node.type, address, indices, mask)
        address = self.scalars.address(node.memory, node.index)
        step = self.flat_stride(strides)
        if node.mask is not TRUE:
            return self.produce(f"load_masked.{bits}", node.type, address, (yield node.mask))
        if step is None:
            return self.produce(f"load_tile.{bits}", node.type, address, *self.layout(strides))
        if step is ONE:
            return address
        return self.produce(f"load_strided.{bits}", node.type, address, self.scalars.value(step))


def _is_inner(node: ir.Node) -> bool:
    return type(node) is not ir.Sum or bool(node.has & Has.LOAD)


def _keeps_value(cast: ir.Cast) -> bool:
    source = cast.value.type
    return source in _INDEX_TYPES and cast.type.min <= source.min and source.max <= cast.type.max


def _commutes(node: Expr) -> bool:
    if type(node) in (ir.Min, ir.Max):
        return not node.type.is_float
    return (node.op if type(node) is ir.Intrinsic else type(node)) in _COMMUTATIVE
