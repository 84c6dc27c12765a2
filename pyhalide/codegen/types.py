"""The types that the fast engines compute with."""

from __future__ import annotations

from functools import cache

from pyhalide.errors import RunError
from pyhalide.ir import Type


def not_emulated(type_: Type) -> RunError:
    return RunError(
        f"This code uses {type_.element}, which the vm and native engines can only move. Lowering "
        "should have spelled out its arithmetic."
    )


@cache
def scalar_name(type_: Type) -> str:
    """What emitted C and the vm's kernels call one lane. A bool is a byte that holds 0 or 1."""
    if not type_.is_float:
        return f"{'i' if type_.is_signed else 'u'}{8 * type_.bytes}"
    if type_.is_half:
        raise not_emulated(type_)
    return f"f{type_.bits}"
