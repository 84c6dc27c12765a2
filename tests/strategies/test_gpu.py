"""Schedules for a GPU are legal at any size, and have kernels of every shape."""

import re

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import pyhalide as hl
from pyhalide import ir
from pyhalide.analysis.ranges import upper_bound
from pyhalide.fuzzing.likeness import features
from pyhalide.ir import Has
from pyhalide.oracle import lower_to
from pyhalide.strategies import Schedule, schedules
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._draw import draw_program, schedule_pipeline
from pyhalide.strategies._live import Unscheduled
from tests.strategies.test_strategies import equalize

ON_ANY_STAGE = ["gpu_blocks", "gpu_threads", "gpu_lanes", "gpu_tile", "gpu_single_thread"]
MEMORIES = ["Auto", "Heap", "Stack", "Register", "GPUShared", "GPUTexture"]
PATTERNS = {
    "a tile of three dimensions": r"gpu_tile\(.*\d, \d, \d",
    "shared blocks": r"(?s)gpu_tile\((\w+),.*compute_with\(\w+, \1\b",
    "a specialized kernel": r"_case\.gpu_",
    "an atomic kernel": r"atomic\(\)\n.*gpu_",
    "an RVar around blocks": r"reorder\(.*, (\w+), r\w+\)\n.*gpu_blocks\((.*, )?\1\)",
}


@pytest.fixture(scope="module")
def programs():
    return [draw_program(Recorded(seed), Scope(max_funcs=5, gpu=True)) for seed in range(200)]


def test_every_directive_and_memory_is_reached(programs):
    reached = set().union(*(features(program.schedule) for program in programs))
    wanted = {*ON_ANY_STAGE, *(f"{name} (update)" for name in ON_ANY_STAGE)}
    assert (wanted | {f"MemoryType.{name}" for name in MEMORIES}) - reached == set()
    scripts = [str(program.schedule) for program in programs]
    assert [k for k, text in PATTERNS.items() if not any(re.search(text, s) for s in scripts)] == []


def test_gpu_loops_are_drawn_always_or_never(programs):
    assert all(".gpu_" in str(program) for program in programs if program.schedule.directives)
    assert not any("gpu_" in str(draw_program(Recorded(seed), Scope())) for seed in range(30))


def shapes_in(body):
    for kernel in ir.find(body, ir.Kernel):
        yield from (f"{len(kernel.grid)} block loops", f"{len(kernel.group)} thread loops")
        tests = {
            "two shared Funcs": kernel.shared[1:],
            "a barrier in a loop": any(x.has & Has.BARRIER for x in ir.find(kernel, ir.For)),
            "a thread's own memory": kernel.has & Has.ALLOCATION,
            "an atomic": kernel.has & Has.ATOMIC,
        }
        yield from (name for name, holds in tests.items() if holds)
    if any(loop.has & Has.KERNEL for loop in ir.find(body, ir.For)):
        yield "a kernel in a host loop"
    if any(not sync.on_device for sync in ir.find(body, ir.Sync)):
        yield "a stage on the host"


def test_kernels_come_in_every_shape(programs):
    bodies = (lower_to(program.build().pipeline, "insert_copies").body for program in programs[:30])
    assert len({shape for body in bodies for shape in shapes_in(body)}) == 3 + 4 + 4 + 2


def test_with_no_size_given_a_schedule_fits_the_hardware_at_any():
    out = equalize(hl.Buffer(np.zeros((4, 5), np.uint8)))
    for seed in range(20):
        schedule_pipeline(Recorded(seed), Unscheduled(out), None, Draft(gpu=True)).apply(out)
        for kernel in ir.find(lower_to(out, "insert_copies").body, ir.Kernel):
            assert np.prod([upper_bound(count) for count in kernel.group]) <= 1024
            assert upper_bound(kernel.shared_bytes) <= 48 << 10


@settings(max_examples=15)
@given(st.data())
def test_they_keep_the_result_of_a_users_pipeline(data):
    out = equalize(hl.Buffer(np.arange(20, dtype=np.uint8).reshape(4, 5) * 13))
    expected = np.array(out.realize([7, 5], engine="algorithm"))
    schedule = data.draw(schedules(out, sizes=[7, 5], gpu=True))
    schedule.apply(out)
    assert Schedule.of(out) == schedule
    assert np.array_equal(out.realize([7, 5], engine="reference"), expected)


def test_it_shrinks_to_one_directive():
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = x
    (directive,) = find(schedules(out, gpu=True), bool).directives
    assert directive.method.startswith("gpu_")
