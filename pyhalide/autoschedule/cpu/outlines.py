"""What a move adds to the structural hash of a state, at each depth.

Depth 0 tells inlined, root and inner Funcs apart. Depth 1 adds the host, the layout and whether it
slides; 2 which axes of the tile are cut; 3 and 4 its rough and exact sizes; and 5 its strip.
All are made of integers, whose hashes are the same in every process.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import accumulate

from pyhalide.autoschedule.beam import PASSES
from pyhalide.autoschedule.cpu.nests import Nest
from pyhalide.autoschedule.cpu.tilings import Level
from pyhalide.autoschedule.nodes import Tile

Outline = tuple[int, ...]

_INLINED, _ROOT, _INNER = range(3)
INLINED: Outline = (_INLINED,) * (PASSES + 1)


def root_outline(form: int, innermost: int) -> Outline:
    return hash((_ROOT, form)), *[hash((_ROOT, form, innermost))] * PASSES


def inner_outline(host: Nest, level: Level, innermost: int) -> Outline:
    place = host.stage.node.rank, host.stage.number, innermost
    return _inner(place, host.extents, level.tile, level.strip or ())


@lru_cache(maxsize=1 << 12)
def _inner(place: tuple[int, ...], extents: Tile, tile: Tile, strip: Tile) -> Outline:
    cuts = tuple((size > 1) + (size == whole) for size, whole in zip(tile, extents, strict=True))
    rough = tuple(size.bit_length() // 2 for size in tile)
    details = (*place, bool(strip)), cuts, rough, tile, strip
    return tuple(accumulate(details, lambda earlier, one: hash((earlier, one)), initial=_INNER))
