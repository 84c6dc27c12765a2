"""Keeps a check from printing, tracing, writing files or touching the cache of `memoize`.

The calls to Python stay where they are and do nothing, so the code checked is the code that runs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pyhalide import graph, ir
from pyhalide.host.externs import Compute
from pyhalide.host.memo import Recall


@dataclass(frozen=True)
class Muted(ir.Action):
    """Stands in for another Action."""

    action: ir.Action

    accepts_poison = True

    def __call__(self, arguments: graph.Arguments, *values: Any) -> None:
        if isinstance(self.action, Recall):
            values[0].data[...] = True  # the flag that says that the cache has missed

    def __str__(self) -> str:
        return f"muted[{self.action}]"


def quiet_program(program: ir.Program) -> ir.Program:
    def mute(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.Invoke) or isinstance(node.action, Compute):
            return node
        # A Recall's other arguments would count as stored, and so hide cells that never are.
        args = node.args[:1] if isinstance(node.action, Recall) else node.args
        return ir.Invoke(Muted(node.action), args)

    return replace(program, body=ir.rewrite(program.body, mute, only_where=ir.Has.INVOKE))
