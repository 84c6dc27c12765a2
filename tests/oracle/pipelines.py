"""Pipelines and passes that several tests share."""

import linecache
from types import SimpleNamespace

import numpy as np

import pyhalide as hl
from pyhalide import ir

x, y, xi, yi = map(hl.Var, ["x", "y", "xi", "yi"])


def image(values, dtype=np.int32):
    data = np.array(values, dtype)
    param = hl.ImageParam(hl.Buffer(data).type(), data.ndim, "image")
    param.set(data)
    return param


def chain():
    """Three stages over an unbound image: a sliding window that reads a Func at the root."""
    source = hl.ImageParam(hl.UInt(16), 2, "source")
    edged = hl.BoundaryConditions.repeat_edge(source)
    first, second, third = hl.Func("first"), hl.Func("second"), hl.Func("third")
    first[x, y] = edged[x - 1, y] + edged[x + 1, y] * 3
    second[x, y] = first[x, y] + first[x + 1, y] * 5
    third[x, y] = second[x, y - 1] + second[x, y + 1] * 7
    first.compute_root().vectorize(x, 4, hl.TailStrategy.GuardWithIf).parallel(y)
    second.store_root().compute_at(third, y).unroll(x, 2)
    third.vectorize(x, 4)
    return SimpleNamespace(source=source, first=first, second=second, third=third)


def fields(report):
    """The one fault's kind, Func, coordinates, and the text of its line."""
    (fault,) = report.faults
    assert not report.ok
    line = linecache.getline(fault.location.file, fault.location.line).strip()
    return fault.kind, fault.func, fault.coordinates, line


def calls(fault):
    return [(directive.func, directive.method) for directive in fault.blame.schedule.directives]


def stores_to(node, func):
    if isinstance(node, ir.Provide):
        return node.array.name == func.name()
    return isinstance(node, ir.Store) and node.memory.name == func.name()


def miscompute(func):
    """A pass that turns the sums in one Func into differences."""

    def flip(node):
        return ir.Sub(node.a, node.b) if isinstance(node, ir.Add) and node.type.bits == 16 else node

    def miscompute(body):
        return ir.rewrite(body, lambda n: ir.rewrite(n, flip) if stores_to(n, func) else n)

    return miscompute
