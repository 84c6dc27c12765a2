"""The contents of inputs that the user has not bound."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import ir

# What made-up integers and floats span, from the first choice to the last resort.
SPANS = (((-1000, 1000), (-4.0, 4.0)), ((0, 15), (0.05, 1.0)), ((0, 1), (0.4, 0.6)))


def noise(type_: ir.Type, shape: tuple[int, ...], seed: int, tameness: int) -> NDArray[Any]:
    """Seeded values, a fifth of them the ends of their span, zeros and ones.

    Real images fill the range of 8- and 16-bit types, so those are never tamed.
    """
    rng = np.random.default_rng(seed)
    integers, floats = SPANS[tameness]
    if type_.is_float:
        low, high = floats
        data = rng.uniform(low, high, shape)
        special = [0.0, -0.0, 1.0, low, high] if low < 0 else [low]
    else:
        is_whole = type_.bits <= 16 or (type_.wraps and not tameness)
        low, high = (type_.min, type_.max) if is_whole else integers
        wide = np.int64 if type_.is_signed else np.uint64
        data = rng.integers(low, high, shape, wide, endpoint=True)
        special = [0, 1, low, high]
    picks = rng.choice(np.array(special, data.dtype), shape)
    data = np.where(rng.random(shape) < 0.2, picks, data)
    if type_ is ir.BFLOAT16:
        return np.asarray(data.astype(np.float32).view(np.uint32) >> 16)
    return data.astype(type_.dtype)
