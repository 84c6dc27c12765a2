"""A boundary condition depends on the values of its bounds, whatever their type."""

import numpy as np
import pytest

import pyhalide as hl

x = hl.Var("x")


@pytest.mark.parametrize(
    ("extend", "expected"),
    [
        (hl.BoundaryConditions.repeat_edge, [100, 150, 299, 299]),
        (hl.BoundaryConditions.repeat_image, [200, 150, 100, 250]),
        (hl.BoundaryConditions.mirror_image, [199, 150, 299, 149]),
        (hl.BoundaryConditions.mirror_interior, [200, 150, 298, 148]),
        (
            lambda f, bounds: hl.BoundaryConditions.constant_exterior(f, -1, bounds),
            [-1, 150, -1, -1],
        ),
    ],
)
def test_narrow_bounds_do_not_wrap(extend, expected):
    bounds = [(hl.u8(100), hl.Param(hl.UInt(8), "extent", 200))]
    f = hl.lambda_func(x, extend(hl.lambda_func(x, x), bounds)[150 * x])
    assert np.asarray(f.realize([4], engine="reference")).tolist() == expected
