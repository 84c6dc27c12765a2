"""Where generated code calls the runtime, and the numbers by which it says what it means."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.ir import Allocate, AssertStmt, Expr, Has, Invoke, Memory, Query, Stmt

# The first two stop the run with a message, and the others call an Action.
Site = AssertStmt | Allocate | Invoke | Query


def passed(site: Site) -> list[Expr | Memory]:
    """What each Slot that a site passes holds. A Memory's is the address of element 0."""
    if isinstance(site, AssertStmt):
        return list(site.values)
    if isinstance(site, Allocate):
        return [site.size, *site.values]
    parts: list[Expr | Memory] = []
    for arg in site.args:
        parts += (arg.memory, *arg.children) if isinstance(arg, ir.Span) else (arg,)
    return parts


class ProfiledFuncs:
    """The Funcs that a program's Probes name. The runtime knows them by numbers from 1."""

    def __init__(self, body: Stmt) -> None:
        probes = sorted(ir.find(body, ir.Probe, Has.PROBE), key=lambda probe: probe.rank)
        # A Func that is computed in several places has an Array for each.
        self.names = tuple(dict.fromkeys(probe.array.name for probe in probes if probe.array))
        self._numbers = {name: number for number, name in enumerate(self.names, 1)}

    def number(self, array: ir.Array | None) -> int:
        """It is 0 for what is not profiled."""
        return self._numbers.get(array.name, 0) if array else 0
