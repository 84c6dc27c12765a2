"""Transactions, bank conflicts, idle lanes and occupancy, with answers worked out by hand."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.oracle import count_work
from pyhalide.reference.gpu_counts import occupancy, shared_transactions

x, y, xi, yi = hl.vars("x y xi yi")
GUARD = hl.TailStrategy.GuardWithIf


def image(*shape, dtype=np.int32):
    return hl.Buffer(np.zeros(shape, dtype), "image")


def counts(kernel, kind, buffer):
    (one,) = (a for a in kernel.accesses if (a.kind, a.buffer) == (kind, buffer.name()))
    return (
        one.requests,
        one.transactions,
        one.least_transactions,
        one.bank_conflicts,
        one.idle_lanes,
    )


@pytest.mark.parametrize(
    ("dtype", "at", "transactions", "least"),
    [
        (np.int32, x, 4, 4),
        (np.int32, 63 - x, 4, 4),
        (np.int32, x + 1, 5, 4),  # bytes 4 to 131
        (np.int32, 2 * x, 8, 4),
        (np.int32, 8 * x, 32, 4),
        (np.int32, x / 4, 1, 1),
        (np.int32, x / 32, 1, 1),
        (np.uint8, x, 1, 1),
        (np.uint8, 3 * x, 3, 1),
        (np.float64, x, 8, 8),
    ],
)
def test_each_of_two_warps_loads(dtype, at, transactions, least):
    source, out = image(512, dtype=dtype), hl.Func()
    out[x] = source[at]
    (kernel,) = count_work(out.gpu_tile(x, xi, 64), [64]).kernels
    assert counts(kernel, "load", source) == (2, 2 * transactions, 2 * least, 0, 0)


def test_lanes_past_a_guard_are_idle_and_a_warp_with_none_at_work_asks_nothing():
    out = hl.Func()
    out[x] = x
    (kernel,) = count_work(out.gpu_tile(x, xi, 64, GUARD), [72]).kernels
    assert (kernel.launches, kernel.blocks, kernel.threads) == (1, 2, 64)
    assert counts(kernel, "store", out) == (3, 4 + 4 + 1, 9, 0, 24)


def test_a_warp_runs_along_x_and_then_y():
    source, out = image(8, 64), hl.Func()
    out[x, y] = source[x, y]
    (kernel,) = count_work(out.gpu_tile(x, y, xi, yi, 6, 8), [6, 8]).kernels
    # The first warp has five rows and two points of the sixth, and the other the last 16 points.
    assert counts(kernel, "load", source) == (2, 6 + 3, 4 + 2, 0, 16)


def test_lanes_keep_in_step_through_a_loop_that_some_sit_out():
    source, r, out = image(4, 32), hl.RDom([(0, 4)]), hl.Func()
    r.where(x < 8 * r.x)
    out[x] = 0
    out[x] += source[x, r.x]
    out.update().gpu_tile(x, xi, 32)
    (kernel,) = count_work(out, [32]).kernels
    assert counts(kernel, "load", source) == (3, 1 + 2 + 3, 6, 0, 24 + 16 + 8)


def test_each_load_is_a_request_and_launches_add_up():
    source, out = image(3, 40), hl.Func()
    out[x, y] = source[x, y] + source[x + 8, y]
    (kernel,) = count_work(out.gpu_tile(x, xi, 32), [32, 3]).kernels
    assert (kernel.launches, kernel.blocks) == (3, 3)
    assert counts(kernel, "load", source) == (6, 24, 24, 0, 0)


@pytest.mark.parametrize(("row", "ways"), [(32, 32), (33, 1), (34, 2), (16, 16), (2, 2)])
def test_a_column_of_shared_memory_conflicts_unless_rows_are_odd(row, ways):
    tile, out = hl.Func(), hl.Func()
    tile[x, y] = x + y
    out[x, y] = tile[y, x]
    out.gpu_tile(x, y, xi, yi, 32, 1)
    tile.compute_at(out, x).gpu_threads(y).align_storage(x, row)
    (kernel,) = count_work(out, [32, 1]).kernels
    assert kernel.shared_bytes == 32 * row * 4
    assert (
        counts(kernel, "load", tile) == counts(kernel, "store", tile) == (1, ways, 1, ways - 1, 0)
    )
    assert [(a.func, a.memory) for a in kernel.accesses] == [
        (tile.name(), "shared"),
        (out.name(), "shared"),
        (out.name(), "global"),
    ]


def test_lanes_that_share_a_word_do_not_conflict_and_nor_do_dense_doubles():
    assert shared_transactions(set(range(32))) == (1, 1)
    assert shared_transactions(set(range(256))) == (2, 2)
    assert shared_transactions({0, 128}) == (2, 1)


def test_a_threads_own_memory_is_not_counted():
    own, out = hl.Func(), hl.Func()
    own[x] = x
    out[x] = own[x] + own[x + 1]
    own.compute_at(out.gpu_tile(x, xi, 32), xi)
    (kernel,) = count_work(out, [32]).kernels
    assert [access.buffer for access in kernel.accesses] == [out.name()]


@pytest.mark.parametrize(
    ("threads", "shared_bytes", "warps"),
    [(1, 0, 32), (64, 0, 64), (96, 0, 63), (768, 0, 48), (256, 20 << 10, 32), (32, 48 << 10, 2)],
)
def test_occupancy(threads, shared_bytes, warps):
    assert occupancy(threads, shared_bytes) == warps / 64


def test_check_reports_them_at_its_costliest_size_with_the_users_line():
    out = hl.Func()
    out[x] = x
    report = hl.check(out.gpu_tile(x, xi, 32), [[32], [96], [64]], engines=[])
    assert report.kernels == count_work(out, [96]).kernels
    (kernel,) = report.kernels
    assert kernel.accesses[0].location.source == "out[x] = x"
    assert "On a GPU, at [96]:" in str(report)
    assert "3 block(s), of 32 thread(s) and 0 shared bytes. Occupancy 50%." in str(report)
    assert str(report).split()[-4:] == ["3", "12", "12", "0"]
