"""The instructions that it takes to load or store one vector's worth of an Edge."""

from __future__ import annotations

from typing import NamedTuple

from pyhalide.autoschedule.coordinates import Access
from pyhalide.autoschedule.cpu.machine import Home, Machine
from pyhalide.autoschedule.nodes import Edge

_LONGEST_INTERLEAVING = 8


class Moves(NamedTuple):
    """Counts of registers, but of lanes for what is `scattered`.

    `clamped` counts the registers that are cut at the ends of a row. Unless all the accesses are
    `in_runs`, a last vector that is not full runs a point at a time.
    """

    dense: float = 0
    shuffled: float = 0
    scattered: float = 0
    scalar: float = 0
    clamped: float = 0
    in_runs: bool = True


def moves_of(edge: Edge, home: Home | None, axis: int, lanes: int, machine: Machine) -> Moves:
    """With the lanes along `axis`. A Func that has no home yet may get whichever suits."""
    types = edge.node.array.types
    registers = sum(max(1.0, lanes * t.bytes / machine.register_bytes) for t in types)
    dense = shuffled = scattered = scalar = clamped = 0.0
    in_runs = True
    for access in edge.accesses:
        bases = [base for base, _ in access if axis in base.axes]
        if not bases:
            scalar += len(types)
            continue
        stride = _stride(access, home, axis)
        if stride is None or abs(stride) > max(2, lanes // 2):
            scattered += lanes * len(types)
            in_runs &= any(base.has_data for base in bases)
            continue
        if stride == 1:
            dense += registers
        else:
            shuffled += registers * max(1, (1 + abs(stride)) / 2)
        clamped += registers * bases[0].is_clamped
        in_runs &= abs(stride) <= 1
    return Moves(dense, shuffled, scattered, scalar, clamped, in_runs)


def _stride(access: Access, home: Home | None, axis: int) -> float | None:
    """In cells, from one lane to the next, if that is a constant."""
    (dimension, base), *others = (
        (dimension, base) for dimension, (base, _) in enumerate(access) if axis in base.axes
    )
    if others or axis not in base.slopes:
        return None
    if home is None or dimension == home.layout[0]:
        return base.slopes[axis]
    is_interleaved = home.is_fixed and home.width <= _LONGEST_INTERLEAVING
    if is_interleaved and dimension == home.layout[1] and base.slopes[axis] >= 1:
        return base.slopes[axis] * home.width
    return None
