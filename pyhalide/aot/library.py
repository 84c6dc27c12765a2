"""A pipeline, with the C function that it is to become."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pyhalide import graph, ir
from pyhalide.codegen.c.target import Target
from pyhalide.host.symbols import TYPE_CODES


@dataclass(frozen=True, eq=False)
class Scalar:
    """A parameter that is passed by value. It has no `var` if the pipeline ignores it."""

    name: str
    type: ir.Type
    var: ir.Var | None
    hints: tuple[ir.Expr | None, ...] = (None,) * 4  # its default, min, max and estimate

    @property
    def c_type(self) -> str:
        """A float of 16 bits is passed as those bits."""
        if self.type is ir.HANDLE:
            return "void *"
        if self.type.is_bool:
            return "bool "
        if self.type.is_float:
            return {16: "uint16_t ", 32: "float ", 64: "double "}[self.type.bits]
        return f"{self.type}_t "


@dataclass(frozen=True, eq=False)
class Buffer:
    """A parameter that holds one component of `array`. It has none if the pipeline ignores it."""

    name: str
    type: ir.Type
    dimensions: int
    array: ir.Array | None
    component: int = 0
    is_output: bool = False
    alignment: int = 1
    estimates: tuple[ir.Expr | None, ...] = ()  # a min and an extent for each dimension

    c_type = "struct halide_buffer_t *"

    @property
    def subject(self) -> str:
        return f"{'Output' if self.is_output else 'Input'} buffer {self.name}"


@dataclass(frozen=True)
class Library:
    """`constants` holds the inputs that are not among the `parameters`.

    `cells` holds the Params that are not, each with the read of an input that gives its value.
    """

    name: str
    pipeline: graph.Pipeline
    parameters: tuple[Scalar | Buffer, ...]
    constants: Mapping[ir.Array, graph.View]
    cells: Mapping[ir.Var, ir.Call]
    target_name: str
    instructions: Target
    user_context: Scalar | None = None  # the first parameter, if the hooks are to be given it
    has_runtime: bool = True
    answers_queries: bool = True

    @property
    def buffers(self) -> list[Buffer]:
        """Those that the pipeline uses."""
        return [one for one in self.parameters if isinstance(one, Buffer) and one.array]


def _kind(type_: ir.Type) -> str:
    code = 3 if type_ is ir.HANDLE else TYPE_CODES[type_.code]
    return ("int", "uint", "float", "handle", "bfloat")[code]


def halide_type(type_: ir.Type) -> str:
    """The initializer of a halide_type_t."""
    return f"{{halide_type_{_kind(type_)}, {type_.bits}, 1}}"


def type_value(type_: ir.Type) -> str:
    """The same as an expression."""
    return f"TYPE({_kind(type_)}, {type_.bits})"
