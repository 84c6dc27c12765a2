"""The public strategies."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import pyhalide as hl
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._definitions import Scope, draw_definitions
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._draw import draw_program, schedule_pipeline, schedule_program
from pyhalide.strategies._live import Unscheduled
from pyhalide.strategies._program import Program
from pyhalide.strategies._schedule import Schedule
from pyhalide.strategies._values import TYPE_WEIGHTS


def pipelines(
    *,
    scheduled: bool = False,
    max_funcs: int = 7,
    approximate_math: bool = True,
    large: bool = False,
    portable: bool = False,
    gpu: bool = False,
) -> st.SearchStrategy[Program]:
    """Programs whose outputs are defined everywhere, and are sensitive to each cell they read.

    Each has up to `max_funcs` Funcs and perhaps a second output. If `scheduled`, it comes with a
    legal schedule. Without `approximate_math` it leaves out the functions, such as `sin`, whose
    last bits differ between implementations. Outputs have tens of points, or if `large`, thousands.

    Unless it is `portable`, a scheduled one may have what Halide refuses or gets wrong: an extern
    stage in Python, a first definition at an RVar, and the directives that `schedules` lists.
    With `gpu`, its schedule is one for a GPU.
    """
    if max_funcs < 1:
        raise ValueError(f"A pipeline needs a Func, but max_funcs is {max_funcs}.")
    if gpu and not scheduled:
        raise ValueError("gpu=True describes the schedule, so it needs scheduled=True.")
    scope = Scope(max_funcs, approximate_math, large, portable or not scheduled, gpu)
    return _drawn(draw_program if scheduled else draw_definitions, scope)


def schedules(
    pipeline: hl.Func | hl.Pipeline | Program,
    *,
    sizes: Sequence[int] | None = None,
    overcompute: bool = True,
    portable: bool = False,
    gpu: bool = False,
) -> st.SearchStrategy[Schedule]:
    """Legal schedules for `pipeline`, whose own schedule is ignored and left as it is.

    None of them changes a bit of the result, so none reorders a float reduction. Sums and products
    of int32 or int64 are reordered, which is safe unless some order overflows.

    With `sizes`, a schedule is for outputs of just those extents, starting at zero. It writes
    nothing outside them, and may rely on them in `bound`. Tails and aligned bounds can still need
    more of an input than the algorithm does; `overcompute=False` leaves those out.

    With `gpu`, each has a kernel or several, within the limits on threads and shared memory, and
    may leave other stages on the host. Without it, none has a GPU loop.

    If `portable`, it leaves out what Halide refuses: `Partition.Always`, a LoopLevel of one stage,
    `memoize` with an eviction key or of a Func that reads an input, and `gpu_lanes`.
    """
    settings = Draft(overcompute, portable, gpu)
    if isinstance(pipeline, Program):
        if sizes is not None:
            raise ValueError("A generated Program has sizes of its own.")
        return _drawn(schedule_program, pipeline, settings)
    if not isinstance(pipeline, (hl.Func, hl.Pipeline)):
        raise TypeError(f"Expected a Func, Pipeline or Program, not {type(pipeline).__name__}.")
    plain = Unscheduled(pipeline)
    for output in plain.graph.outputs:
        if sizes is not None and (len(sizes) != output.dimensions or min(sizes, default=1) < 1):
            raise ValueError(f"{output} needs {output.dimensions} positive sizes, not {sizes}.")
    return _drawn(schedule_pipeline, plain, sizes, settings)


@st.composite
def buffers(
    draw: st.DrawFn,
    type: hl.Type | None = None,
    extents: Sequence[int] | None = None,
    *,
    mins: Sequence[int] | None = None,
    elements: st.SearchStrategy[Any] | None = None,
    dense: bool = True,
) -> hl.Buffer:
    """Buffers with awkward values and layouts. Whichever of the arguments is None is drawn too.

    Values include each type's extremes, and for floats NaN and infinity, unless `elements` says
    otherwise. Rows may be padded, reversed or transposed. The first stride is 1 if `dense`.
    """
    if type is None:
        dtype = draw(st.sampled_from([each.dtype for each in TYPE_WEIGHTS]))
    elif type == hl.BFloat(16) or type.is_handle():
        raise ValueError(f"NumPy has no {type}, so buffers of it cannot be drawn.")
    else:
        dtype = np.asarray(hl.Buffer(type, [1])).dtype
    if extents is None:
        rank = draw(st.integers(0, 3)) if mins is None else len(mins)
        extents = [draw(st.integers(1, 9)) for _ in range(rank)]
    if mins is None:
        mins = [draw(st.integers(-5, 5)) for _ in extents]
    if len(mins) != len(extents):
        raise ValueError(f"The mins {list(mins)} do not match the extents {list(extents)}.")
    values = draw(numpy_strategies.arrays(dtype, tuple(extents), elements=elements))

    fixed = list(range(len(extents)))[: int(dense)]
    order = fixed + draw(st.permutations(range(len(fixed), len(extents))))  # innermost first
    steps = [1 if d in fixed else draw(st.sampled_from((1, -1, 2, -3))) for d in order]
    room = [extents[d] * abs(step) for d, step in zip(order, steps, strict=True)]
    storage = np.zeros([size + draw(st.integers(0, 2)) for size in room], dtype, order="F")
    unpadded: Any = (*map(slice, room), ...)
    stepped: Any = (*(slice(None, None, step) for step in steps), ...)
    view = storage[unpadded][stepped]
    view = view.transpose([order.index(d) for d in range(len(order))])
    view[...] = values
    buffer = hl.Buffer(view.T)
    buffer.set_min(list(mins))
    return buffer


@st.composite
def _drawn(draw: st.DrawFn, generate: Any, *args: Any) -> Any:
    return generate(_Drawn(draw), *args)


class _Drawn(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def choose(self, weights: Sequence[int]) -> int:
        if len(weights) == 1:
            return 0
        ends = list(accumulate(weights))
        return bisect_right(ends, self._draw(_below(ends[-1])))


@cache
def _below(stop: int) -> st.SearchStrategy[int]:
    return st.integers(0, stop - 1)
