"""The instructions that it takes to load or store one vector's worth of an Edge."""

from __future__ import annotations

from typing import NamedTuple

from pyhalide.autoschedule.coordinates import Access
from pyhalide.autoschedule.cpu.machine import Machine
from pyhalide.autoschedule.nodes import Edge

Strides = tuple[tuple[int, ...], int]  # the layout and the pitch of a Home


class Moves(NamedTuple):
    """Counts of registers, but of lanes for what is `scattered`, some of them `by_data`.

    Of the `dense` ones, those at another offset than the first are `unaligned`.
    `clamped` counts the registers that are cut at the ends of a row. Unless all the accesses are
    `in_runs`, a last vector that is not full runs a point at a time. Narrow lanes whose steps are
    `uneven` are picked one by one.
    """

    dense: float = 0
    unaligned: float = 0
    shuffled: float = 0
    scattered: float = 0
    by_data: float = 0
    scalar: float = 0
    clamped: float = 0
    in_runs: bool = True
    uneven: float = 0


def moves_of(edge: Edge, home: Strides | None, axis: int, lanes: int, machine: Machine) -> Moves:
    """With the lanes along `axis`. A Func that has no home yet may get whichever suits."""
    types = edge.node.array.types
    registers = sum(max(1.0, lanes * t.bytes / machine.register_bytes) for t in types)
    dense = unaligned = shuffled = scattered = by_data = scalar = clamped = uneven = 0.0
    in_runs, first = True, None
    for access in edge.accesses:
        bases = [base for base, _ in access if axis in base.axes]
        if not bases:
            scalar += len(types)
            continue
        stride = _stride(access, home, axis)
        if stride is None or abs(stride) > max(2, lanes // 2):
            scattered += lanes * len(types)
            has_data = any(base.has_data for base in bases)
            by_data += lanes * len(types) * has_data
            in_runs &= has_data
            continue
        along = next(coordinate for coordinate in access if axis in coordinate[0].axes)
        first = first or along
        if axis in bases[0].uneven:
            uneven += lanes * len(types) * (types[0].bytes < 4)
            shuffled += registers
            in_runs = False
        elif stride == 1:
            dense += registers
            unaligned += registers * (along != first)
        else:
            shuffled += registers * max(1, (1 + abs(stride)) / 2)
        clamped += registers * bases[0].is_clamped
        in_runs &= abs(stride) <= 1
    return Moves(dense, unaligned, shuffled, scattered, by_data, scalar, clamped, in_runs, uneven)


def _stride(access: Access, home: Strides | None, axis: int) -> float | None:
    """In cells, from one lane to the next, if that is a constant."""
    (dimension, base), *others = (
        (dimension, base) for dimension, (base, _) in enumerate(access) if axis in base.axes
    )
    if others or axis not in base.slopes:
        return None
    slope, (layout, pitch) = base.slopes[axis], home or ((dimension,), 0)
    if dimension == layout[0]:
        return slope
    return slope * pitch if pitch and dimension == layout[1] and slope >= 1 else None
