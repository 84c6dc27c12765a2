"""The C library's functions of doubles. NumPy's own versions round differently."""

from __future__ import annotations

import math
from collections.abc import Callable

from pyhalide.ir import LIBM_OPS, Op


def _nan_outside_domain(
    function: Callable[..., float], infinity: Callable[..., float] = lambda *_: math.inf
) -> Callable[..., float]:
    """One of `math`'s functions, which are the C library's, returning where `math` would raise."""

    def as_in_c(*args: float) -> float:
        try:
            return function(*args)
        except ValueError:
            return math.nan
        except OverflowError:
            return infinity(*args)

    return as_in_c


def _infinite_power(x: float, y: float) -> float:
    return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


LIBM: dict[Op, Callable[..., float]] = {
    **{
        op: _nan_outside_domain(getattr(math, op.value))
        for op in LIBM_OPS
        if hasattr(math, op.value)
    },
    Op.SINH: _nan_outside_domain(math.sinh, lambda x: math.copysign(math.inf, x)),
    Op.ATANH: _nan_outside_domain(lambda x: x * math.inf if abs(x) == 1 else math.atanh(x)),
    Op.LIBM_ERF: math.erf,
    Op.LIBM_EXP: _nan_outside_domain(math.exp),
    Op.LIBM_LOG: _nan_outside_domain(lambda x: -math.inf if x == 0 else math.log(x)),
    Op.LIBM_POW: _nan_outside_domain(
        lambda x, y: _infinite_power(x, y) if x == 0 and y < 0 else math.pow(x, y), _infinite_power
    ),
}
