"""Random numbers: hashes of the point that is being computed, so no schedule can change them."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from pyhalide import graph, ir
from pyhalide.analysis.folding import fold_constants
from pyhalide.api.arithmetic import cast, describe, is_random
from pyhalide.api.context import refuse
from pyhalide.api.expr import Expr, ExprLike, is_undefined, node_of, wrap
from pyhalide.api.series import series
from pyhalide.ir import FLOAT32, INT32, UINT32, Has, Op
from pyhalide.ir.building import differing, shr

_call_tags = series("random call")
_definition_tags = series("random definition")


def _draw(function: str, seed: ExprLike | None, *seed_types: ir.Type) -> ir.Expr:
    seeds = () if is_undefined(seed) else (node_of(seed),)
    if seeds and seeds[0].type not in seed_types:
        allowed = " or ".join("Int(32)" if type_.is_signed else "UInt(32)" for type_ in seed_types)
        refuse(
            f"The seed passed to {function} must have type {allowed}, but {describe(seeds[0])}.",
            "Cast it with hl.i32.",
        )
    return ir.Intrinsic(UINT32, Op.RANDOM, (*seeds, ir.const(INT32, next(_call_tags))))


def random_uint(seed: ExprLike | None = None) -> Expr:
    """A uniformly distributed uint32.

    It depends on `seed`, on this call, on the definition that uses it, and on that definition's
    Vars and RVars. So a program gives the same numbers each time it runs, however it is scheduled.
    """
    return wrap(_draw("random_int", seed, INT32, UINT32), seed)


def random_int(seed: ExprLike | None = None) -> Expr:
    """A uniformly distributed int32, which may be negative. See `random_uint`."""
    return wrap(ir.Reinterpret(INT32, _draw("random_int", seed, INT32, UINT32)), seed)


def random_float(seed: ExprLike | None = None) -> Expr:
    """A uniformly distributed float32, at least 0 and less than 1. See `random_uint`."""
    digits = cast(INT32, shr(_draw("random_float", seed, INT32), 8))
    return wrap(ir.Mul(cast(FLOAT32, digits), ir.const(FLOAT32, 2.0**-24)), seed)


def with_hashes(definition: graph.Definition, pure: tuple[ir.Var, ...]) -> graph.Definition:
    """The definition with arithmetic on its pure Vars and RVars in place of each random number."""
    if not any(map(is_random, definition.expressions)):
        return definition
    own_tag = ir.const(UINT32, next(_definition_tags))
    # The innermost comes last, so that the rest of a hash can leave the innermost loop.
    point = (*reversed(pure), *(rvar.var for rvar in reversed(definition.domain)))
    memo: dict[Any, Any] = {}

    def combine(node: ir.Expr, children: list[ir.Expr]) -> Any:
        if not (isinstance(node, ir.Intrinsic) and node.op is Op.RANDOM):
            return ir.rebuild(node, children)
        inputs = (own_tag, *reversed(children), *point)
        return reduce(_absorb, (cast(UINT32, one) for one in inputs), ir.const(UINT32, _START))

    def hashed(root: ir.Expr) -> Any:
        return ir.transform(root, combine, lambda node: node.has & Has.COMPOSITE, memo)

    return replace(
        definition,
        args=tuple(map(hashed, definition.args)),
        values=tuple(map(hashed, definition.values)),
        predicate=hashed(definition.predicate),
    )


_START = 0x9E3779B9


def _absorb(state: ir.Expr, value: ir.Expr) -> ir.Expr:
    """A permutation of `value`, with the constants of Chris Wellons's public-domain triple32.

    The state enters twice. Otherwise two rows with close states would be shifts of each other.
    """

    def spread(x: ir.Expr, bits: int) -> ir.Expr:
        return _folded(differing(x, _folded(shr(x, bits))))

    def scramble(x: ir.Expr, bits: int, factor: int) -> ir.Expr:
        return _folded(ir.Mul(spread(x, bits), ir.const(UINT32, factor)))

    x = scramble(_folded(ir.Add(value, state)), 17, 0xED5AD4BB)
    x = scramble(_folded(differing(x, state)), 11, 0xAC4C1B51)
    return spread(scramble(x, 15, 0x31848BAB), 14)


def _folded(node: ir.Expr) -> ir.Expr:
    is_constant = all(isinstance(child, ir.Const) for child in node.children)
    return fold_constants(node) if is_constant else node
