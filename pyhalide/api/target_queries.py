"""Expressions that ask about the Target, and the pipeline that they amount to for one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.context import expect
from pyhalide.api.enums import Enum
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.target import Target, TargetArch, TargetFeature, TargetOS
from pyhalide.api.types import Type, public_type, value_type
from pyhalide.graph.parts import expressions_in, rewrite_parts
from pyhalide.ir import Has, Op


def _asking_about(op: Op, member: Enum) -> Expr:
    return wrap(ir.Intrinsic(ir.BOOL, op, (ir.const(ir.INT32, int(member)),)))


def target_arch_is(arch: TargetArch) -> Expr:
    """Whether the Target that the pipeline runs for has this architecture."""
    return _asking_about(Op.TARGET_ARCH_IS, expect(TargetArch, arch))


def target_os_is(os: TargetOS) -> Expr:
    """Whether the Target that the pipeline runs for has this operating system."""
    return _asking_about(Op.TARGET_OS_IS, expect(TargetOS, os))


def target_has_feature(feature: TargetFeature) -> Expr:
    """Whether the Target that the pipeline runs for has this feature."""
    return _asking_about(Op.TARGET_HAS_FEATURE, expect(TargetFeature, feature))


def target_bits() -> Expr:
    """The width of a pointer on the Target that the pipeline runs for."""
    return wrap(ir.Intrinsic(ir.INT32, Op.TARGET_BITS, ()))


def target_natural_vector_size(type: Type) -> Expr:
    """How many values of a type fill a vector on the Target that the pipeline runs for."""
    zero = ir.const(value_type(type), 0)
    return wrap(ir.Intrinsic(ir.INT32, Op.TARGET_NATURAL_VECTOR_SIZE, (zero,)))


_ANSWERS: dict[Op, Callable[..., int]] = {
    Op.TARGET_ARCH_IS: lambda target, arch: int(target.arch) == arch.value,
    Op.TARGET_OS_IS: lambda target, os: int(target.os) == os.value,
    Op.TARGET_HAS_FEATURE: lambda target, feature: target.has_feature(TargetFeature(feature.value)),
    Op.TARGET_BITS: lambda target: target.bits,
    Op.TARGET_NATURAL_VECTOR_SIZE: lambda target, zero: target.natural_vector_size(
        public_type(zero.type)
    ),
}


def resolve_queries(pipeline: graph.Pipeline, target: Target) -> graph.Pipeline:
    """The pipeline with the Target's answers, in its definitions and its schedule alike.

    If it holds a `strict_float`, all of its floats are strict.
    """
    roots = expressions_in(pipeline) if pipeline.relaxed_floats else ()
    nodes = ir.postorder(*roots, enter=_may_ask)
    if any(isinstance(node, ir.Intrinsic) and node.op is Op.STRICT_FLOAT for node in nodes):
        pipeline = dataclasses.replace(pipeline, relaxed_floats=False)
    known = answers_to_queries(pipeline, target)

    def resolved(part: Any) -> Any:
        is_expr = isinstance(part, ir.Expr)
        return ir.transform(part, ir.rebuild, _may_ask, known) if is_expr else part

    return rewrite_parts(pipeline, resolved) if known else pipeline


def answers_to_queries(part: Any, target: Target) -> dict[ir.Expr, ir.Expr]:
    """For each query in some part of a graph, or a tuple of parts, its constant."""
    return {
        node: ir.const(node.type, _ANSWERS[node.op](target, *node.args))
        for node in ir.postorder(*expressions_in(part), enter=_may_ask)
        if isinstance(node, ir.Intrinsic) and node.op in _ANSWERS
    }


def _may_ask(node: ir.Expr) -> int:
    return node.has & Has.COMPOSITE
