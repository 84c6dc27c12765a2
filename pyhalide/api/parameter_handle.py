"""Parameter: one interface to a Param, an ImageParam or an output buffer."""

from __future__ import annotations

from typing import Any, NamedTuple, overload

from pyhalide import ir
from pyhalide.api.arguments import Argument, ArgumentEstimates
from pyhalide.api.buffer import Buffer
from pyhalide.api.context import expect, explain, refuse
from pyhalide.api.dimensions import Field
from pyhalide.api.enums import MemoryType
from pyhalide.api.expr import (
    Expr,
    ExprLike,
    Number,
    invariant_int32,
    is_undefined,
    node_of,
    sources_of,
    wrap,
)
from pyhalide.api.parameters import ImageParam, OutputImageParam, Param
from pyhalide.api.types import Type
from pyhalide.errors import RunError


class BufferConstraint(NamedTuple):
    """What is demanded and estimated of one dimension. What is not is an undefined Expr."""

    min: Expr
    extent: Expr
    stride: Expr
    min_estimate: Expr
    extent_estimate: Expr


class Parameter:
    """A scalar or buffer argument. A change through it shows in the Param or ImageParam too."""

    _held: Param | OutputImageParam | None

    @overload
    def __init__(self, p: Parameter = ...) -> None: ...
    @overload
    def __init__(
        self, type: Type, is_buffer: bool, dimensions: int, name: str = ..., /
    ) -> None: ...
    def __init__(self, p: Any = None, *args: Any) -> None:
        if args:
            self._held = _new(p, *args)
        else:
            self._held = None if p is None else expect(Parameter, p)._held

    @property
    def _either(self) -> Param | OutputImageParam:
        return self._held or refuse("Parameter is undefined.", "Make it with a type.")

    @property
    def _scalar(self) -> Param:
        held = self._either
        if not isinstance(held, Param):
            refuse(f"Parameter {held.name()} is a Buffer.", "Ask this only of a scalar.")
        return held

    @property
    def _shape(self) -> OutputImageParam:
        held = self._either
        if isinstance(held, Param):
            refuse(f"Parameter {held.name()} is not a Buffer.", "Ask this only of a buffer.")
        return held

    def defined(self) -> bool:
        """False only for `Parameter()`."""
        return self._held is not None

    def name(self) -> str:
        """What errors and argument lists call it."""
        return self._either.name()

    def type(self) -> Type:
        """The type of its value, or of its elements."""
        return self._either.type()

    def is_buffer(self) -> bool:
        """Whether it stands for a buffer rather than a scalar."""
        return not isinstance(self._either, Param)

    def dimensions(self) -> int:
        """How many dimensions it has. A scalar has none."""
        return self._shape.dimensions() if self.is_buffer() else 0

    def same_as(self, other: Parameter) -> bool:
        """Whether the two stand for one argument."""
        a, b = self._held, expect(Parameter, other)._held
        if a is None or b is None:
            return a is b
        return a._source is b._source and a.name() == b.name()

    def get_argument_estimates(self) -> ArgumentEstimates:
        """Its limits, default and estimates."""
        estimates = Argument(self._either).argument_estimates
        if not self.is_buffer():
            estimates.scalar_def = self.default_value()
        return estimates

    def __repr__(self) -> str:
        if self._held is None:
            return "<undefined halide.Parameter>"
        return f"<halide.Parameter '{self.name()}' type {self.type()}>"

    # Scalars.

    def scalar(self) -> float:
        """Its value."""
        source = self._scalar._source
        if source.value is None:
            problem = f"Parameter {self.name()} does not have a valid scalar value."
            raise RunError(explain(problem, "Set one first."))
        return bool(source.value) if source.type is ir.BOOL else source.value

    def scalar_expr(self) -> Expr:
        """Its value, as a constant."""
        return self._constant(self.scalar())

    def set_scalar(self, value: Number) -> None:
        """Gives it the value for later runs."""
        self._scalar.set(value)

    def min_value(self) -> Expr:
        """Its lower limit, or an undefined Expr."""
        return self._scalar.min_value()

    def set_min_value(self, expr: ExprLike | None) -> None:
        """Promises that the value is at least this, which each run checks."""
        self._scalar.set_min_value(expr)

    def max_value(self) -> Expr:
        """Its upper limit, or an undefined Expr."""
        return self._scalar.max_value()

    def set_max_value(self, expr: ExprLike | None) -> None:
        """Promises that the value is at most this, which each run checks."""
        self._scalar.set_max_value(expr)

    def estimate(self) -> Expr:
        """Its typical value, or an undefined Expr."""
        return self._constant(self._scalar._source.estimate)

    def set_estimate(self, expr: ExprLike | None) -> None:
        """Records a typical value. It has no effect on what runs."""
        self._scalar._source.estimate = self._number(expr, "estimate")

    def default_value(self) -> Expr:
        """The default that its Argument reports, or an undefined Expr."""
        return self._constant(self._scalar._source.default)

    def set_default_value(self, expr: ExprLike | None) -> None:
        """Records the default that its Argument reports. It has no effect on what runs."""
        self._scalar._source.default = self._number(expr, "default value")

    def _constant(self, value: float | None) -> Expr:
        return Expr() if value is None else wrap(ir.const(self._scalar._node.type, value))

    def _number(self, expr: ExprLike | None, role: str) -> float | None:
        if is_undefined(expr):
            return None
        from pyhalide.analysis.simplify import simplify

        node = simplify(node_of(expr))
        if not isinstance(node, ir.Const):
            refuse(f"The {role} of Parameter {self.name()} is not a constant.", "Give a number.")
        return self._scalar._convert(node.value)

    # Buffers.

    def buffer(self) -> Buffer:
        """The Buffer that is bound, or an undefined one."""
        return self._shape.get() if isinstance(self._shape, ImageParam) else Buffer()

    def set_buffer(self, buffer: Buffer) -> None:
        """Binds a Buffer to an input."""
        if not isinstance(self._shape, ImageParam):
            refuse(f"Parameter {self.name()} is an output.", "Pass the Buffer to realize().")
        self._shape.set(buffer)

    def host_alignment(self) -> int:
        """What the address of the buffer's first element must be a multiple of."""
        return self._shape.host_alignment()

    def set_host_alignment(self, bytes: int) -> None:
        """Demands that the address of the first element be a multiple of this. Each run checks."""
        self._shape.set_host_alignment(bytes)

    def memory_type(self) -> MemoryType:
        """What `store_in` recorded."""
        if not self.is_buffer():
            return MemoryType.Auto
        return self._shape._source.memory_types.get(self._shape._component, MemoryType.Auto)

    def store_in(self, memory_type: MemoryType) -> None:
        """Records the kind of memory that a GPU should keep it in. On the CPU it has no effect."""
        self._shape.store_in(memory_type)

    def _expr(self, node: ir.Expr | None) -> Expr:
        return Expr() if node is None else wrap(node, sources=self._shape._source.sources)

    def _demand(self, dim: int, field: Field) -> Expr:
        constraint = self._shape._source.constraints.get(self._shape.dim(dim)._shape(field))
        return self._expr(constraint.value if constraint else None)

    def min_constraint(self, dim: int) -> Expr:
        """The min that is demanded, or an undefined Expr."""
        return self._demand(dim, "min")

    def set_min_constraint(self, dim: int, expr: ExprLike | None) -> None:
        """Demands this min. As with the others, `Expr()` lifts the demand."""
        self._shape.dim(dim).set_min(expr)

    def extent_constraint(self, dim: int) -> Expr:
        """The extent that is demanded, or an undefined Expr."""
        return self._demand(dim, "extent")

    def set_extent_constraint(self, dim: int, expr: ExprLike | None) -> None:
        """Demands this extent."""
        self._shape.dim(dim).set_extent(expr)

    def stride_constraint(self, dim: int) -> Expr:
        """The stride that is demanded, or an undefined Expr."""
        return self._demand(dim, "stride")

    def set_stride_constraint(self, dim: int, expr: ExprLike | None) -> None:
        """Demands this stride."""
        self._shape.dim(dim).set_stride(expr)

    def _estimates(self, dim: int) -> tuple[ir.Expr | None, ir.Expr | None]:
        return self._shape._source.estimates.get(self._shape.dim(dim)._dimension, (None, None))

    def _set_estimate(self, dim: int, side: int, expr: ExprLike | None) -> None:
        source, pair = self._shape._source, list(self._estimates(dim))
        role = f"An estimate for {self.name()}"
        pair[side] = None if is_undefined(expr) else invariant_int32(expr, role)
        source.estimates[dim] = pair[0], pair[1]
        source.sources |= sources_of(expr)

    def min_constraint_estimate(self, dim: int) -> Expr:
        """The typical min, or an undefined Expr."""
        return self._expr(self._estimates(dim)[0])

    def set_min_constraint_estimate(self, dim: int, expr: ExprLike | None) -> None:
        """Records a typical min. It has no effect on what runs."""
        self._set_estimate(dim, 0, expr)

    def extent_constraint_estimate(self, dim: int) -> Expr:
        """The typical extent, or an undefined Expr."""
        return self._expr(self._estimates(dim)[1])

    def set_extent_constraint_estimate(self, dim: int, expr: ExprLike | None) -> None:
        """Records a typical extent. It has no effect on what runs."""
        self._set_estimate(dim, 1, expr)

    def buffer_constraints(self) -> list[BufferConstraint]:
        """The demands and estimates of each dimension."""
        return [
            BufferConstraint(
                self.min_constraint(d),
                self.extent_constraint(d),
                self.stride_constraint(d),
                self.min_constraint_estimate(d),
                self.extent_constraint_estimate(d),
            )
            for d in range(self._shape.dimensions())
        ]


def _new(type_: Type, is_buffer: bool, rank: int, name: str | None = None) -> Param | ImageParam:
    if is_buffer:
        return ImageParam(expect(Type, type_), rank, name)
    if rank:
        refuse("Scalar parameters should be zero-dimensional.", "Pass True for a buffer.")
    return Param(type_) if name is None else Param(type_, name)


def parameter_of(held: Param | OutputImageParam) -> Parameter:
    result = Parameter()
    result._held = held if isinstance(held, Param) or held.defined() else None
    return result
