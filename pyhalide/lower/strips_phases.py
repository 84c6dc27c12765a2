"""Strips whose lanes repeat a pattern, as in upsampling and demosaicing.

With `x / 2` or `x % 2` in it, a strip would work out an address for each lane, and both sides of
each choice. Its even lanes alone, and its odd ones, need neither.
"""

from __future__ import annotations

import math
from itertools import chain

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.simplify import resimplify
from pyhalide.ir import INDEX, Expr, For, Has, Stmt, Var

LONGEST_PERIOD = 4
_FEWEST_LANES = 8  # for each phase


def in_phases(strip: For) -> Stmt | None:
    """A shorter strip that does several lanes of `strip` at a time, and then any that are left.

    The body of `strip` is straight-line code. Gives None unless that takes out all the dividing.
    """
    divisors = {index.as_int(node.b) or 0 for node in divisions_of(strip.body, strip.var)}
    period, most = math.lcm(*divisors), index.value_range(strip.extent)[1]
    if not 1 < period <= min(LONGEST_PERIOD, most // _FEWEST_LANES):
        return None
    if (strip.min.has | strip.extent.has) & Has.LOAD or strip.body.has & Has.ASSERTION:
        return None
    stores = (stmt for stmt in ir.substatements(strip.body) if isinstance(stmt, ir.Store))
    strides = (index.stride_in(store.index, strip.var) for store in stores)
    if any(isinstance(one, ir.Const) and one.value * period > LONGEST_PERIOD for one in strides):
        return None  # its stores could no longer be interleaved
    count = index.divide(index.maximum(strip.extent, 0), period)
    step = Var(strip.var.name, INDEX, 0, min(most // period - 1, INDEX.max))
    first = index.add(strip.min, index.multiply(step, period))
    lanes = ({strip.var: index.add(first, phase)} for phase in range(period))
    phases = [ir.statements(ir.instantiate(strip.body, lane, resimplify)) for lane in lanes]
    # Stores that fill a row together are then next to each other.
    is_even = len(set(map(len, phases))) == 1
    body = ir.block(*chain(*(zip(*phases, strict=True) if is_even else phases)))
    if divisions_of(body, step):
        return None
    whole = strip.replace(var=step, min=index.ZERO, extent=count, body=body)
    done = index.multiply(count, period)
    left = index.subtract(strip.extent, done)
    if index.value_range(left)[1] <= 0:
        return whole
    rest = strip.replace(min=index.add(strip.min, done), extent=left, kind=ir.LoopKind.SERIAL)
    return ir.block(whole, rest)


def divisions_of(body: Stmt, var: Var) -> list[ir.Div | ir.Mod]:
    """The quotients and remainders of indices that depend on `var`, but not on what is read."""
    nodes = ir.postorder(body, enter=lambda node: not isinstance(node, Expr) or var in node.vars)
    return [
        node
        for node in nodes
        if isinstance(node, ir.Div | ir.Mod) and node.type is INDEX and not node.has & Has.LOAD
    ]
