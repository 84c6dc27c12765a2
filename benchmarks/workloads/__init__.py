"""The pipelines that speed is measured with; bench.py runs them.

Each workload is written against a module parameter `hl`, so the same text runs on Halide and
on pyhalide. It has an algorithm, a hand CPU schedule (sized to the host's registers), seeded inputs
in two sizes, and a NumPy implementation that is both the right answer and a baseline:

    workload = WORKLOADS["harris"]
    data = workload.data("tiny")
    result = data.new_output()
    workload.build(hl, data).realize(hl.Buffer(result))
    assert workload.mismatch(result, workload.numpy(data.inputs)) is None

Shapes are in NumPy's order, the reverse of Halide's: an array [c, y, x] is a Func of (x, y, c).
"""

from .base import Array, Data, Halide, Workload
from .filters import BilateralGrid, HistEqualize, IirBlur, Pyramid
from .stencils import Blur3x3, Harris, Unsharp
from .tensors import Conv2dNchwc, ConvRelu, Matmul

__all__ = ["WORKLOADS", "Array", "Data", "Halide", "Workload"]

WORKLOADS: dict[str, Workload] = {
    workload.name: workload
    for workload in (
        Blur3x3(),
        Unsharp(),
        Harris(),
        HistEqualize(),
        BilateralGrid(),
        Pyramid(),
        IirBlur(),
        Matmul(),
        ConvRelu(),
        Conv2dNchwc(),
    )
}
