"""Fits a loop nest to the calls in which some Shapes and integer Params have known values.

It comes after planning, so no schedule is accepted only because of them. The program asserts them
first, and flattening takes the strides from those assertions.
"""

from __future__ import annotations

from dataclasses import replace

from pyhalide import graph, ir
from pyhalide.analysis import simplify
from pyhalide.ir import Program, Shape, Var

_MESSAGE = "This code was compiled for calls in which {0} is {1}."


def assume(program: Program, assumed: graph.Assumptions) -> Program:
    if not assumed:
        return program
    values = {
        var: value
        for subject, value in assumed
        for var in (_vars_of(program, subject) if isinstance(subject, Shape) else [subject])
    }
    known = {var: ir.const(var.type, value) for var, value in values.items()}
    checks = (
        ir.AssertStmt(ir.EQ(var, known[var]), ir.Message(_MESSAGE, (var.name, value)), ())
        for var, value in values.items()
    )
    return replace(program, body=ir.block(*checks, simplify.replace(program.body, known)))


def _vars_of(program: Program, shape: Shape) -> list[Var]:
    """A stride is that of each component. An output's min or extent is that of the request."""
    buffers = [buffer for buffer in program.buffers if buffer.array is shape.array]
    if shape.field == "stride":
        return [buffer.strides[shape.dimension] for buffer in buffers]
    box = next(
        (request for request in program.requests if request.array is shape.array), buffers[0]
    )
    return [(box.mins if shape.field == "min" else box.extents)[shape.dimension]]
