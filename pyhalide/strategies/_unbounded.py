"""Finds the Funcs that data could send a reader anywhere in. They can only be inlined."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from pyhalide import graph, ir


def read_anywhere(pipeline: graph.Pipeline) -> set[ir.Array]:
    """It errs towards too many, which costs only variety."""
    limited: set[ir.Array] = set()  # whose values are bounded
    for func in pipeline.funcs:
        values = func.stages[0].written.values
        if len(func.stages) == 1 and all(_is_bounded(one, limited, func.args) for one in values):
            limited.add(func.array)
    dimensions: dict[ir.Array, set[int]] = {}
    for func in reversed(pipeline.funcs):
        loose = {func.args[d] for d in dimensions.get(func.array, ())}
        for call in (call for stage in func.stages for call in stage.written.calls):
            for d, coordinate in enumerate(call.coordinates):
                if not _is_bounded(coordinate, limited, loose):
                    dimensions.setdefault(call.array, set()).add(d)
    return set(dimensions)


def _is_bounded(root: ir.Expr, limited: Container[ir.Array], loose: Container[ir.Var]) -> bool:
    def ends(node: Any, operands: list[tuple[bool, bool]]) -> tuple[bool, bool]:
        """Whether it is bounded below, and above."""
        if not node.type.is_float and node.type.bits <= 16:
            return True, True
        lows, highs = [low for low, _ in operands], [high for _, high in operands]
        match node:
            case ir.Min():
                return all(lows), any(highs)
            case ir.Max():
                return any(lows), all(highs)
            case ir.Select():
                return all(lows), all(highs)
            case ir.Call(array):
                is_bounded = array in limited
            case ir.Var():
                is_bounded = node not in loose
            case ir.Mod() if not node.type.is_float:
                is_bounded = all(operands[1])
            case _:
                is_bounded = all(lows + highs)
        return is_bounded, is_bounded

    return all(ir.fold(root, ends))
