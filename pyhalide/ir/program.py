"""A statement together with the arguments that it runs on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyhalide.ir.expr import Expr, Var
from pyhalide.ir.stmt import Stmt
from pyhalide.ir.symbols import Array, Memory


@dataclass(frozen=True)
class BufferArgument:
    """A caller's buffer, holding one component of `array`, and the index Vars of its layout.

    Strides count elements. Buffers that are written overlap no other.
    """

    array: Array
    component: int
    memory: Memory
    mins: tuple[Var, ...]
    extents: tuple[Var, ...]
    strides: tuple[Var, ...]
    is_output: bool


@dataclass(frozen=True)
class Request:
    """The box that the caller wants of an output. Its buffer may be larger, to take the tails."""

    array: Array
    mins: tuple[Var, ...]
    extents: tuple[Var, ...]


@dataclass(frozen=True)
class Program:
    """What lowering makes and engines run.

    Every free Var of `body` is one of `params`, or belongs to a buffer or a request.

    `touched` answers bounds queries. It gives the first and last coordinate that `body` touches in
    each dimension of each input and output, in terms of params, requests and inputs' layouts.
    """

    body: Stmt
    buffers: tuple[BufferArgument, ...] = ()
    params: tuple[Var, ...] = ()
    requests: tuple[Request, ...] = ()
    touched: Mapping[Array, tuple[tuple[Expr, Expr], ...]] = field(default_factory=dict)
    relaxed_floats: bool = False
