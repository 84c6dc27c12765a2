"""The shape of the kernels that schedules give. `check` runs each on the reference."""

from itertools import pairwise

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.oracle import lower_to

x, y, xi, yi = hl.vars("x y xi yi")


def chain(length=2):
    funcs = [hl.Func(f"stage{n}") for n in range(length)]
    funcs[0][x, y] = x * 7 + y
    for before, after in pairwise(funcs):
        after[x, y] = before[x - 1, y] + before[x + 1, y + 1]
    return funcs


def kernels(out, sizes=(9, 5)):
    hl.check(out, list(sizes), engines=["vm"]).raise_if_failed()
    return ir.find(lower_to(out, "insert_copies").body, ir.Kernel)


def shape(kernel):
    barriers = ir.show(kernel.body).count("barrier")
    return [count.value for count in kernel.group], kernel.shared_bytes.value, barriers


def test_stages_share_the_largest_grid_and_dead_ones_give_up_their_memory():
    *stages, out = chain(4)
    out.gpu_tile(x, y, xi, yi, 4, 2)
    for stage in stages:
        stage.compute_at(out, x).gpu_threads(x, y)
    (kernel,) = kernels(out)
    assert shape(kernel) == ([10, 5], 208 + 128, 3)


@pytest.mark.parametrize("target", ["host", "host-opencl", "host-cuda"])
def test_the_lowered_statement_has_kernels_if_the_target_has_a_device(tmp_path, target):
    stage, out = chain()
    stage.compute_at(out.gpu_tile(x, y, xi, yi, 4, 2), x).gpu_threads(x, y)
    for form in (hl.StmtOutputFormat.Text, hl.StmtOutputFormat.HTML):
        out.compile_to_lowered_stmt(tmp_path / "out", [], form, hl.Target(target))
        assert ("barrier" in (tmp_path / "out").read_text()) == (target != "host")


def test_a_stage_with_no_threads_runs_on_one():
    stage, out = chain()
    stage.compute_at(out.gpu_tile(x, y, xi, yi, 4, 2), x)
    assert list(map(shape, kernels(out))) == [([4, 2], 80, 1)]


def test_a_tuple_on_one_thread_may_make_the_last_use_of_shared_memory():
    stage, pair = hl.Func(), hl.Func()
    stage[x, y] = x + y
    pair[x, y] = (stage[x, y], stage[x + 1, y])
    stage.compute_at(pair.gpu_blocks(x, y), x).gpu_threads(x)
    assert list(map(shape, kernels(pair))) == [([2], 16, 1)]


def test_a_stage_between_thread_loops_has_a_slice_for_each_row_and_a_barrier():
    stage, out = chain()
    stage.compute_at(out.gpu_tile(x, y, xi, yi, 4, 2), yi).gpu_threads(x)
    assert list(map(shape, kernels(out))) == [([6, 2], 2 * 48, 1)]


def test_a_window_that_slides_in_a_block_waits_at_the_end_of_each_row():
    stage, out = chain()
    out.gpu_tile(x, xi, 4).reorder(xi, y, x)
    stage.store_at(out, x).compute_at(out, y).gpu_threads(x)
    (kernel,) = kernels(out)
    assert shape(kernel)[2] == 2


def test_a_sum_around_the_threads_needs_no_barrier_between_its_terms():
    r, out = hl.RDom([(0, 3)]), hl.Func()
    out[x, y] = 0
    out[x, y] += x * r.x
    out.update().split(x, x, xi, 4).reorder(xi, r.x, x, y).gpu_blocks(x, y).gpu_threads(xi)
    assert list(map(shape, kernels(out))) == [([4], 0, 0)]


def test_threads_that_take_turns_at_a_cell_wait_for_each_turn():
    r, out = hl.RDom([(0, 4), (0, 4)]), hl.Func()
    r.where(r.x == 3 - r.y)
    out[y] = 1
    out[y] = out[y] * 10 + r.x
    out.update().allow_race_conditions().gpu_blocks(y).gpu_threads(r.x)
    assert list(map(shape, kernels(out, [2]))) == [([4], 0, 1)]
    assert np.asarray(out.realize([2], engine="reference")).tolist() == [13210, 13210]


@pytest.mark.parametrize(
    ("memory", "shared_bytes", "private"),
    [(hl.MemoryType.Auto, 0, 1), (hl.MemoryType.GPUShared, 8 * 24, 0), (hl.MemoryType.Heap, 0, 0)],
)
def test_where_a_thread_keeps_its_own_storage(memory, shared_bytes, private):
    stage, out = chain()
    stage.compute_at(out.gpu_tile(x, y, xi, yi, 4, 2), xi).store_in(memory)
    (kernel,) = kernels(out)
    assert (kernel.shared_bytes.value, len(ir.find(kernel, ir.Allocate))) == (shared_bytes, private)


def resized(source_of):
    stage, out = hl.Func("stage"), hl.Func("out")
    stage[x, y] = x * 7 + y
    out[x, y] = stage[source_of(x), source_of(y)]
    return stage, out.gpu_tile(x, y, xi, yi, 4, 2)


def by_a_float(at):
    return hl.i32(hl.floor(at * hl.Param(hl.Float(32), 1.5) + 0.25))


def by_a_ratio(at):
    return at * hl.Param(hl.Int(32), 3) / 2


@pytest.mark.parametrize("source_of", [by_a_float, by_a_ratio])
def test_a_block_of_a_resize_has_room_for_the_largest_tile_and_no_more(source_of):
    """Four columns of the output read six at most, and two rows read three."""
    stage, out = resized(source_of)
    stage.compute_at(out, x).gpu_threads(x, y)
    report = hl.check(out, [11, 5], engines=["vm"])
    report.raise_if_failed()
    assert [(one.threads, one.shared_bytes) for one in report.kernels] == [(6 * 3, 80)]


@pytest.mark.parametrize("memory", [hl.MemoryType.Heap, hl.MemoryType.GPUShared])
def test_a_row_of_a_resize_may_loop_around_its_threads(memory):
    stage, out = resized(by_a_float)
    stage.compute_at(out, yi).store_in(memory).split(x, x, xi, 2).gpu_threads(xi)
    kernels(out)


def test_memory_moves_to_the_side_that_uses_it():
    first, second, out = chain(3)
    first.compute_root().gpu_tile(x, xi, 4).gpu_blocks(y)
    second.compute_root()
    out.gpu_single_thread()
    assert len(kernels(out)) == 2
    syncs = ir.find(lower_to(out, "insert_copies").body, ir.Sync)
    assert [(one.memory.array.name, one.on_device, one.writes) for one in syncs] == [
        (first.name(), True, True),
        (first.name(), False, False),
        (second.name(), False, True),
        (second.name(), True, False),
        (out.name(), True, True),
    ]


def test_a_histogram_stays_atomic_only_where_threads_meet():
    values, r, counts = hl.Buffer(np.arange(12, dtype=np.uint8) % 3), hl.RDom([(0, 12)]), hl.Func()
    counts[x] = 0
    counts[hl.i32(values[r]) % 4] += 1
    counts.update().atomic().gpu_tile(r.x, hl.RVar("o"), hl.RVar("i"), 4)
    assert kernels(counts, [4])[0].has & ir.Has.ATOMIC


REFUSED = [
    ("must be inside a GPU block loop", lambda f, g: g.gpu_threads(x)),
    ("must be inside a GPU block loop", lambda f, g: g.gpu_blocks(x).gpu_threads(y)),
    ("comes between GPU block", lambda f, g: g.split(y, y, yi, 2).gpu_blocks(x).gpu_blocks(y)),
    ("between GPU block loops", lambda f, g: f.compute_at(g.gpu_blocks(x, y), y)),
    ("inside of the GPU block", lambda f, g: f.compute_at(g.gpu_blocks(y), y).gpu_blocks(x)),
    ("parallel loops inside a kernel", lambda f, g: g.gpu_blocks(y).parallel(x)),
    ("inside of the GPU lane", lambda f, g: g.gpu_tile(x, y, xi, yi, 2, 2).gpu_lanes(yi)),
    ("memoized inside", lambda f, g: f.compute_at(g.gpu_blocks(y), y).memoize()),
    ("at most 3", lambda f, g: g.tile(x, y, xi, yi, 2, 2).gpu_blocks(xi, yi, x).gpu_blocks(y)),
    ("needs 4096 threads", lambda f, g: g.gpu_tile(x, y, xi, yi, 64, 64)),
    (
        "needs 1122 threads in a block, since its stages reach 34 x 33",
        lambda f, g: f.compute_at(g.gpu_tile(x, y, xi, yi, 32, 32), x).gpu_threads(x, y),
    ),
    (
        "bytes of shared memory",
        lambda f, g: f.compute_at(
            g.tile(x, y, xi, yi, 128, 128).gpu_blocks(x, y).gpu_threads(xi), x
        ),
    ),
]


@pytest.mark.parametrize("engine", ["reference", "vm"])
@pytest.mark.parametrize(("words", "schedule"), REFUSED)
def test_what_no_gpu_can_run_is_refused_on_any_engine(words, schedule, engine):
    stage, out = chain()
    schedule(stage, out)
    with pytest.raises(hl.ScheduleError, match=words) as refusal:
        out.realize([128, 128], engine=engine)
    assert str(refusal.value).startswith(__file__)


def test_a_count_of_threads_that_depends_on_the_size_is_checked_at_the_launch():
    (out,) = chain(1)
    out.gpu_blocks(y).gpu_threads(x)
    assert np.asarray(out.realize([3, 1], engine="reference")).tolist() == [[0, 7, 14]]
    with pytest.raises(hl.HalideError, match=r"needs 1025 threads .* reach 1025\."):
        out.realize([1025, 1], engine="reference")
