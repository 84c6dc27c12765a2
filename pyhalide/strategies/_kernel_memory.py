"""Draws `store_in` for the Funcs inside kernels, once it is known which have threads in them."""

from __future__ import annotations

import math
from collections import Counter

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._model import Func, Model
from pyhalide.strategies._nests import THREAD_KINDS, Loop, Nest, kernel_of, threads_in
from pyhalide.strategies._schedule import Code
from pyhalide.strategies._windows import longest_side

_MOST_SHARED_BYTES = 48 << 10
_PADDING = 16  # cells, which is enough to align each component

# The most that each can multiply a size by, as it is drawn.
_GROWTH = {"ring_buffer": 3, "align_storage": 8, "bound_storage": 3, "fold_storage": 2}


def draw_kernel_memory(choices: Choices, draft: Draft, model: Model) -> None:
    """Whatever might not fit in a block's shared memory, at any size, goes on the heap."""
    nests = [site + stage.nest for f in model.funcs for site in f.sites for stage in f.stages]
    used: Counter[Loop | None] = Counter()  # bytes, by kernel
    for func in reversed(model.funcs):
        homes = [home for home in func.homes or func.sites if kernel_of(home)]
        if not (homes and func.is_named):
            continue
        wanted = used.copy()
        for home in homes:
            wanted[kernel_of(home)] += _bytes(draft, model, func) * _copies(home, nests)
        fits = max(wanted.values()) <= _MOST_SHARED_BYTES
        is_shared = any(_has_threads_inside(home, nests) for home in homes)
        may_stay = fits or not is_shared
        is_own = not (is_shared or draft.portable)  # Halide wants a constant size for these
        memory = choices.part(f"{func.name}.memory").weighted(
            {
                "": 12 * may_stay,
                "Heap": 2,
                "GPUShared": 4 * (fits and len(homes) == len(func.homes or func.sites)),
                "Register": 2 * is_own,
                "Stack": 2 * is_own,
                "Auto": int(may_stay),
            }
        )
        if memory == "GPUShared" or (is_shared and memory != "Heap"):
            used = wanted
        if memory:
            draft.directives.append(func.directive("store_in", Code(f"hl.MemoryType.{memory}")))


def _bytes(draft: Draft, model: Model, func: Func) -> int:
    """An upper bound for one allocation, or else more than would fit."""
    cells = math.prod(longest_side(model, func, d, func.store) for d in range(len(func.args)))
    return (int(min(cells, _MOST_SHARED_BYTES)) * _growth(draft, func) + _PADDING) * func.cell_bytes


def _growth(draft: Draft, func: Func) -> int:
    return math.prod(_GROWTH.get(d.method, 1) for d in draft.directives if d.func == func.name)


def _copies(home: Nest, nests: list[Nest]) -> int:
    """There is one for each thread, lane and unrolled iteration around it."""
    kernel = kernel_of(home)
    threads = (o for nest in nests if kernel in nest for o in nest if o.kind in THREAD_KINDS)
    widest = int(max((loop.longest for loop in threads), default=1))
    copied = (o for o in home if o.kind in (LoopKind.UNROLLED, LoopKind.VECTORIZED))
    return math.prod([widest] * threads_in(home)) * math.prod(o.extent or 1 for o in copied)


def _has_threads_inside(home: Nest, nests: list[Nest]) -> bool:
    return any(nest[: len(home)] == home and threads_in(nest[len(home) :]) for nest in nests)
