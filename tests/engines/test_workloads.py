"""The benchmark's pipelines are right on every engine, and give the same bits on each."""

from functools import cache

import numpy as np
import pytest

import pyhalide as hl
from benchmarks.workloads import WORKLOADS


@cache
def result_of(name, engine):
    workload = WORKLOADS[name]
    data = workload.data("tiny")
    answer = workload.numpy(data.inputs)
    result = data.new_output()
    result[...] = np.nan if result.dtype.kind == "f" else ~answer
    workload.build(hl, data).realize(hl.Buffer(result), engine=engine)
    assert workload.mismatch(result, answer) is None
    return result


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, engine):
    assert result_of(name, engine).tobytes() == result_of(name, "algorithm").tobytes()
