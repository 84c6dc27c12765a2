"""The types that the fast engines compute with."""

from __future__ import annotations

from functools import cache

from pyhalide.errors import RunError
from pyhalide.ir import Type


class UnsupportedType(RunError):
    """Code would have to compute with `type`. `user` says who asked for it, if that is known."""

    def __init__(self, type_: Type, user: str | None = None) -> None:
        self.type = type_.element
        super().__init__(
            f"{user or 'This pipeline'} uses {self.type}, which the vm and native engines cannot "
            'compute with. Use float32, or engine="reference".'
        )


@cache
def scalar_name(type_: Type) -> str:
    """What emitted C and the vm's kernels call one lane. A bool is a byte that holds 0 or 1."""
    if type_.is_integer:
        return f"{'i' if type_.is_signed else 'u'}{8 * type_.bytes}"
    if type_.is_float and type_.bits >= 32:
        return f"f{type_.bits}"
    raise UnsupportedType(type_)
