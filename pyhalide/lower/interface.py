"""The arguments of a program: the layout of each buffer, and the region wanted of each output."""

from __future__ import annotations

from pyhalide import graph, ir
from pyhalide.analysis.intervals import Box, Interval
from pyhalide.analysis.simplify import replace, simplify
from pyhalide.ir import INDEX, INT32, Array, BufferArgument, Expr, Request, Var

_LONGEST_STRIDE = 1 << 48


class Interface:
    """Makes the Vars that stand for a pipeline's arguments, and knows which one a Shape means."""

    def __init__(self, pipeline: graph.Pipeline) -> None:
        self.requests = {
            array: Request(array, *_box_vars(array, "wanted")) for array in pipeline.outputs
        }
        self.buffers = {
            array: tuple(_buffer(array, n, array in self.requests) for n in range(len(array.types)))
            for array in (*pipeline.inputs, *pipeline.outputs)
        }
        self._indices: dict[Expr, Expr] = {}
        self._clamped = {param.var: _within_range(param) for param in pipeline.params}
        # The program asserts its constraints first, so the rest of it may rely on them.
        self._known: dict[Var, Expr] = {}
        for constraint in sorted(
            pipeline.constraints, key=lambda one: not isinstance(one.value, ir.Const)
        ):
            self._known[self.var_of(constraint.shape)] = self.value(
                ir.Cast(INDEX, constraint.value)
            )

    def var_of(self, shape: ir.Shape) -> Var:
        buffer = self.buffers[shape.array][0]
        if shape.field == "stride":
            return buffer.strides[shape.dimension]
        holder = self.requests.get(shape.array, buffer)
        return (holder.mins if shape.field == "min" else holder.extents)[shape.dimension]

    def unchecked(self, expr: Expr) -> Expr:
        """An expression of Params and Shapes, as a statement may use it."""

        def resolve(node: Expr) -> Expr:
            return ir.Cast(INT32, self.var_of(node)) if isinstance(node, ir.Shape) else node

        resolved: Expr = ir.rewrite(expr, resolve)
        return simplify(resolved)

    def value(self, expr: Expr) -> Expr:
        """The same, given that the constraints hold."""
        return replace(self.unchecked(expr), self._known)

    def index(self, expr: Expr) -> Expr:
        """The same for an integer, as an index, given that Params are in range too."""
        if expr not in self._indices:
            self._indices[expr] = self.value(ir.Cast(INDEX, ir.substitute(expr, self._clamped)))
        return self._indices[expr]

    def wanted(self, array: Array) -> Box:
        """The region that the caller asks of an output."""
        return tuple(side.where(self._known) for side in box_of(self.requests[array]))


def _within_range(param: graph.Param) -> Expr:
    value: Expr = param.var
    for kind, limit in ((ir.Min, param.max), (ir.Max, param.min)):
        if isinstance(limit, ir.Const) and not limit.type.is_bool:
            value = kind(value, limit)
    return value


def box_of(holder: BufferArgument | Request) -> Box:
    return tuple(map(Interval.starting, holder.mins, holder.extents))


def _vars(array: Array, field: str, low: int, high: int) -> tuple[Var, ...]:
    return tuple(
        Var(f"{array.name}.{field}.{d}", INDEX, low, high) for d in range(array.dimensions)
    )


def _box_vars(array: Array, prefix: str = "") -> tuple[tuple[Var, ...], tuple[Var, ...]]:
    mins = _vars(array, f"{prefix}.min".lstrip("."), INT32.min, INT32.max)
    return mins, _vars(array, f"{prefix}.extent".lstrip("."), 0, INT32.max)


def _buffer(array: Array, component: int, is_output: bool) -> BufferArgument:
    strides = _vars(array, "stride", -_LONGEST_STRIDE, _LONGEST_STRIDE)
    return BufferArgument(
        array, component, memory_for(array, component), *_box_vars(array), strides, is_output
    )


def memory_for(array: Array, component: int) -> ir.Memory:
    name = f"{array.name}.{component}" if len(array.types) > 1 else array.name
    return ir.Memory(name, array.types[component], array)
