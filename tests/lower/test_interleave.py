"""Strided stores become one dense store exactly when nothing could tell."""

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.lower.interleave import interleave_stores
from tests.codegen.c.harness import HOST, dense, index

LANES = 4
OUT, OTHER = ir.Memory("out", ir.INT32), ir.Memory("other", ir.INT32)


def phase(offset, stride, memory=OUT, value=None, mask=ir.TRUE):
    at = ir.Ramp(index(offset), index(stride), LANES)
    distinct = ir.Ramp(ir.const(ir.INT32, 100 * offset), ir.const(ir.INT32, 1), LANES)
    return ir.Store(memory, at, value or distinct, mask)


def read(memory):
    return ir.Load(memory, dense(index(0), LANES))


def results(stmt):
    values = {memory: -np.arange(64, dtype=np.int32) for memory in (OUT, OTHER)}
    HOST.run(stmt, values)
    return [data.tolist() for data in values.values()]


@pytest.mark.parametrize(
    ("stores", "left"),
    [
        ([phase(0, 2), phase(1, 2)], 1),
        ([phase(7, 3), phase(5, 3), phase(6, 3)], 1),
        ([phase(n, 12) for n in range(12)], 1),
        ([phase(0, 2), phase(0, 2, OTHER), phase(1, 2), phase(1, 2, OTHER)], 2),
        ([phase(0, 2, value=read(OTHER)), phase(0, 1, OTHER), phase(1, 2)], 2),
        ([phase(20, 2), phase(0, 2), phase(1, 2)], 2),
    ],
)
def test_phases_are_merged(stores, left):
    merged = interleave_stores(ir.block(*stores))
    assert len(ir.find(merged, ir.Store)) == left
    assert results(merged) == results(ir.block(*stores))


@pytest.mark.parametrize(
    "stores",
    [
        [phase(0, 3), phase(1, 3)],
        [phase(0, 2), phase(2, 2)],
        [phase(0, 2), phase(0, 2)],
        [phase(0, 3), phase(1, 2)],
        [phase(0, 2), phase(1, 2, mask=ir.Var("on", ir.BOOL))],
        [phase(0, 2), phase(1, 2, value=read(OUT))],
        [phase(0, 2), phase(0, 1), phase(1, 2)],
        [phase(0, 2), phase(0, 1, OTHER, read(OUT)), phase(1, 2)],
    ],
)
def test_other_stores_are_left_alone(stores):
    assert interleave_stores(ir.block(*stores)) is ir.block(*stores)
