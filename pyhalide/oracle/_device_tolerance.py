"""How far a device's values may be from the algorithm's. Its libm is its own."""

from __future__ import annotations

from pyhalide import graph, ir
from pyhalide.oracle._graphs import producers_first, reads_of
from pyhalide.oracle._tolerance import Tolerance, error_of

_ULPS = 4  # pushed twice as far and then doubled, it is 16: the most that OpenCL allows any of them


def _is_of_libm(node: ir.Expr) -> bool:
    """For float64, these composites are libm's too."""
    if not isinstance(node, ir.Intrinsic):
        return False
    is_composite = node.op in (ir.Op.EXP, ir.Op.LOG, ir.Op.POW, ir.Op.ERF)
    return node.op in ir.LIBM_OPS or (is_composite and node.type is ir.FLOAT64)


class DeviceTolerance(Tolerance):
    def __init__(self, pipeline: graph.Pipeline) -> None:
        super().__init__(pipeline)
        self._has_libm = False
        for func in producers_first(pipeline):
            roots = (root for stage in func.stages for root in stage.written.expressions)
            is_source = any(map(_is_of_libm, ir.postorder(*roots)))
            self._has_libm |= is_source
            if is_source or (self._has_libm and not self.moved.isdisjoint(reads_of(func))):
                for arrays in (self.moved, self.rounded, self.doubtful):
                    arrays.add(func.array)

    @property
    def engines_agree(self) -> bool:
        return not self._has_libm and super().engines_agree

    def _is_inexact(self, node: ir.Expr) -> bool:
        return _is_of_libm(node) or super()._is_inexact(node)

    def _error(self, node: ir.Expr) -> tuple[ir.Expr, float]:
        size, ulps = error_of(node)
        return size, _ULPS if _is_of_libm(node) else ulps
