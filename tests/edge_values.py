"""Operands at the edges of each type, and expressions evaluated over arrays of them."""

import math
from functools import cache

import numpy as np

from pyhalide import ir
from pyhalide.ir.expansions import expand_all
from pyhalide.reference.array_ops import Formula, Values

SIGNED = (ir.INT8, ir.INT16, ir.INT32, ir.INT64)
UNSIGNED = (ir.UINT8, ir.UINT16, ir.UINT32, ir.UINT64)
INTEGERS = (*SIGNED, *UNSIGNED)
FLOATS = (ir.FLOAT32, ir.FLOAT64)
TYPES = (ir.BOOL, *INTEGERS, *FLOATS)


@cache
def edges(type_):
    """Python numbers: the ends of the type and of the narrower ones, and some ordinary values."""
    if type_.is_float:
        info = np.finfo(type_.dtype)
        sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 0.1, 127.9, 255.5, 256.0, math.inf]
        sizes += [2.0**31, 2.0**32, 2.0**63, 2.0**64]
        sizes += [float(info.max), float(info.tiny), float(info.smallest_subnormal)]
        return [type_.round(sign * size) for size in sizes for sign in (1, -1)] + [math.nan]
    values = {0, 1, 2, 3, 7, -1, -2, -7, type_.bits - 1, type_.bits, type_.min + 1, type_.max - 1}
    for integer in INTEGERS:
        values |= {integer.min - 1, integer.min, integer.max, integer.max + 1}
    return sorted(value for value in values if type_.min <= value <= type_.max)


def all_edges(*types):
    """An array for each type, which together hold every combination of their edges."""
    axes = (np.array(edges(type_), type_.dtype) for type_ in types)
    return [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]


def evaluate_arrays(expr, arrays):
    """The values of `expr` with each Var bound to an array, and a mask of those that are poison."""
    formula = Formula(expand_all(expr))
    ((data, poison),) = formula.evaluate(lambda var, _: Values(arrays[var]), lambda kind, why: 1)
    assert data.dtype == expr.type.dtype
    data, poison, *_ = np.broadcast_arrays(data, poison, *arrays.values())
    return data, poison != 0


def same_bits(a, b):
    """Element by element. All NaNs count as one."""
    assert a.dtype == b.dtype
    if a.dtype.kind != "f":
        return a == b
    return (a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)
