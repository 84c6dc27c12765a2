"""Kernels with shared memory, barriers, atomics and copies."""

import pytest

from conformance.api.scheduling import BLURRED, blur, scheduled
from conformance.api.support import buffer, listed


def on_a_gpu(target, func, sizes):
    result = func.realize(sizes, target)
    result.copy_to_host()
    return listed(result)


@pytest.mark.parametrize(
    "schedule",
    [
        "g.gpu_tile(x, y, xi, yi, 2, 3); f.compute_at(g, x).gpu_threads(x, y)",
        "g.gpu_tile(x, y, xi, yi, 2, 2); f.compute_at(g, x)",
        "g.gpu_tile(x, xi, 4); f.compute_at(g, xi)",
        "g.gpu_tile(x, xi, 4).reorder(xi, y, x); f.store_at(g, x).compute_at(g, y).gpu_threads(x)",
        "g.gpu(y, x); f.compute_at(g, y).gpu_threads(x).store_in(hl.MemoryType.Heap)",
        "g.gpu_single_thread(); f.compute_root()",
        "f.compute_at(g, y).gpu_tile(x, xi, 2)",
    ],
)
def test_a_stencil(hl, gpu_target, schedule):
    assert on_a_gpu(gpu_target, scheduled(blur(hl), schedule).g, [5, 4]) == BLURRED


def test_an_atomic_histogram_of_a_stage_that_the_host_began(hl, gpu_target):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 100)])
    f[x] = x
    f[r.x % 3] += 1
    f.update().atomic().gpu_tile(r.x, hl.RVar("block"), hl.RVar("thread"), 8)
    assert on_a_gpu(gpu_target, f, [3]) == [34, 34, 35]


def test_an_atomic_update_where_the_data_allows(hl, gpu_target):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 8)])
    values = buffer(hl, [3, -1, 4, 1, -5, 9, 2, 6])
    r.where(values[r.x] > 0)
    f[x] = 0
    f[values[r.x] % 2] += values[r.x]
    f.update().atomic().gpu_tile(r.x, hl.RVar("block"), hl.RVar("thread"), 4)
    assert on_a_gpu(gpu_target, f, [2]) == [12, 13]


def test_a_scan_launches_a_kernel_for_each_row(hl, gpu_target):
    x, y, xi, f, r = *hl.vars("x y xi"), hl.Func("f"), hl.RDom([(1, 2)])
    f[x, y] = x + y
    f[x, r.x] += f[x, r.x - 1]
    f.update().reorder(x, r.x).gpu_tile(x, xi, 2, hl.TailStrategy.GuardWithIf)
    assert on_a_gpu(gpu_target, f, [3, 3]) == [[0, 1, 2], [1, 3, 5], [3, 6, 9]]


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("g.gpu_threads(x)", "must be inside a GPU block loop"),
        ("g.gpu_blocks(x, y); f.compute_at(g, y)", "between GPU block loops"),
    ],
)
def test_what_no_kernel_can_be(hl, gpu_target, schedule, words):
    with pytest.raises(hl.HalideError, match=words):
        on_a_gpu(gpu_target, scheduled(blur(hl), schedule).g, [5, 4])
