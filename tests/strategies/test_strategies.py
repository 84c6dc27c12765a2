"""The strategies draw what they promise."""

import re

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.vendor.pretty import pretty

import pyhalide as hl
from pyhalide.fuzzing.likeness import features
from pyhalide.strategies import Schedule, buffers, pipelines, schedules
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._draw import draw_program, schedule_pipeline
from pyhalide.strategies._live import Unscheduled

TAILS = [name for name in hl.TailStrategy.__members__ if name != "Auto"]
ON_ANY_STAGE = """split tile fuse reorder rename vectorize unroll parallel partition specialize
    specialize_fail compute_with prefetch""".split()  # noqa: SIM905
ON_FUNCS = """compute_at compute_root store_at store_root fold_storage reorder_storage align_storage
    bound bound_extent align_bounds align_extent in_ clone_in hoist_storage hoist_storage_root
    ring_buffer async_ memoize store_in bound_storage LoopLevel Var.outermost""".split()  # noqa: SIM905
ALIGNMENTS = [f"LoopAlignStrategy.{name}" for name in hl.LoopAlignStrategy.__members__]

# What it takes to meet each kind of fault that Halide has had, and the rarer parts of the language.
PATTERNS = {
    "windows stored at two levels": r"(?s)(?=.*\.store_root)(?=.*\.store_at)",
    "a window inside a window": r"(?s)(\w+)\.store_root.*\n(\w+)\.compute_at\(\1,.*\n\2\.store_",
    "a predicated tail that slides": r"\n(\w+)\..*PredicateLoads\)\n(.*\n)*\1\.store_root",
    "storage hoisted into a Func with updates": r"(?s)_(f\d) = hl\.RDom.*hoist_storage\(\1,",
    "a producer in shared loops": r"(?s)compute_with\((\w+), (\w+).*compute_at\(\1, \2\)",
    "fused RVars": r"\.fuse\(r\w+, r",
    "a reversed read in guarded lanes": r"(?s)\[\d - x.*vectorize\(x, \d, [\w.]*GuardWithIf",
    "a first definition at an RVar": r"\] \+= ",
    "a wrapped product": r"& 7\) \* hl\.\w+\(-9\)",
    "a lookalike of a saturating sum": r"\.max\(\) - ",
    "a float cast through int32": r"hl\.u16\(hl\.i32\([^()]* \* 37\)",
    "data in the predicate of a split RVar": r"(?s)(r\d_\w+)\.where\([^\n]*\[.*split\(\1_x",
    "an atomic vector": r"atomic\(\)\n.*vectorize",
    "an atomic Tuple": r"(?s)\n(\w+)\[[^\n]*\] = \(\1\[[^\n]*\]\[0\].*\n\1\.update\(.\)\.atomic",
    "a select on a Param": r"hl\.select\(flag",
    "fixed point": r"hl\.(widening|rounding)_",
    "a Func of halves": r"half\d\[",
    "a scatter": r"hl\.scatter",
    "a requirement": r"hl\.require",
    "an extern stage": r"define_extern",
}


def equalize(image):
    """A histogram, a scan, a stencil and a look-up, behind a boundary condition."""
    x, y, pixels, levels = hl.Var("x"), hl.Var("y"), hl.RDom(image), hl.RDom([(1, 7)])
    histogram, below, smooth, out = (hl.Func(n) for n in ("histogram", "below", "smooth", "out"))
    padded = hl.BoundaryConditions.repeat_edge(image)
    histogram[x] = 0
    histogram[hl.i32(image[pixels.x, pixels.y] >> 5)] += 1
    below[x] = histogram[x]
    below[levels.x] += below[levels.x - 1]
    smooth[x, y] = padded[x - 1, y] / 2 + padded[x + 1, y] / 2
    out[x, y] = below[hl.i32(smooth[x, y - 1] >> 5)] - smooth[x, y + 1]
    return out


@settings(max_examples=30)
@given(st.data(), buffers(hl.UInt(8), [5, 4]))
def test_schedules_keep_the_result_of_a_users_pipeline(data, image):
    out = equalize(image)
    expected = np.array(out.realize([7, 5], engine="algorithm"))
    schedule = data.draw(schedules(out, sizes=[7, 5]))
    schedule.apply(out)
    assert Schedule.of(out) == schedule
    result = hl.Buffer(hl.Int(32), [7, 5])
    out.realize(result, engine="vm")
    assert np.array_equal(result, expected)


@settings(max_examples=25)
@given(st.data())
def test_without_overcompute_an_exact_input_is_enough(data):
    x, y, rows, out = hl.Var("x"), hl.Var("y"), hl.Func("rows"), hl.Func("out")
    pixels = np.arange(48, dtype=np.int32).reshape(6, 8) ** 2
    image = hl.Buffer(pixels)
    rows[x, y] = image[x, y] + image[x + 1, y]
    out[x, y] = rows[x, y] - rows[x, y + 1]
    data.draw(schedules(out, overcompute=False)).apply(out)
    sums = pixels[:, :-1] + pixels[:, 1:]
    assert np.array_equal(out.realize([7, 5], engine="vm"), sums[:-1] - sums[1:])


def test_a_failure_shrinks_to_a_few_legal_directives():
    x, squares, out = hl.Var("x"), hl.Func("squares"), hl.Func("out")
    squares[x] = x * x
    out[x] = squares[x + 1] - squares[x]
    schedule = find(schedules(out), lambda each: "store_root" in str(each))
    assert [each.method for each in schedule.directives] == ["compute_at", "store_root"]
    schedule.apply(out)
    assert np.array(out.realize([3], engine="vm")).tolist() == [1, 3, 5]


@settings(max_examples=15)
@given(st.data(), pipelines(max_funcs=4))
def test_the_printed_script_computes_what_the_program_does(data, program):
    program = program.with_schedule(data.draw(schedules(program)))
    variables = {}
    exec(str(program), variables)
    outputs = variables["outputs"]
    printed = outputs if isinstance(outputs, (list, tuple)) else [outputs]
    for got, expected in zip(printed, program.build().run(engine="algorithm"), strict=True):
        assert np.array_equal(got, expected)


@pytest.fixture(scope="module")
def programs():
    return [draw_program(Recorded(seed), Scope()) for seed in range(800)]


def test_every_kind_of_program_is_reached(programs):
    scripts = [str(program) for program in programs]
    missed = [
        k for k, pattern in PATTERNS.items() if not any(re.search(pattern, s) for s in scripts)
    ]
    assert not missed


def test_a_drawn_schedule_reads_back_as_it_was_drawn(programs):
    for program in programs[:40]:
        pipeline = program.define()["pipeline"]
        schedule = schedule_pipeline(
            Recorded(len(str(program))), Unscheduled(pipeline), None, Draft()
        )
        schedule.apply(pipeline)
        assert Schedule.of(pipeline) == schedule


def test_portable_programs_leave_out_what_halide_refuses(programs):
    refused = re.compile(r"define_extern|Partition\.Always|EvictionKey")
    assert sum(bool(refused.search(str(program))) for program in programs[:200]) > 10
    for seed in range(60):
        assert not refused.search(str(draw_program(Recorded(seed), Scope(portable=True))))


def test_every_directive_and_tail_is_reached(programs):
    reached = set().union(*(features(program.schedule) for program in programs))
    on_stages = [*ON_ANY_STAGE, *(f"TailStrategy.{tail}" for tail in TAILS)]
    on_updates = {f"{name} (update)" for name in (*on_stages, "rfactor", "atomic")}
    wanted = {*ON_FUNCS, *ALIGNMENTS, *on_stages, *on_updates} - {
        "TailStrategy.ShiftInwards (update)"
    }
    assert wanted - reached == set()


@given(buffers(hl.Float(32), [3, 1, 2], mins=[4, -1, 0], elements=st.just(1.5), dense=False))
def test_buffers_have_the_shape_and_values_asked_for(buffer):
    assert [buffer.dim(d).min() for d in range(3)] == [4, -1, 0]
    assert np.array_equal(buffer, np.full((2, 1, 3), 1.5, np.float32))


@given(buffers())
def test_buffers_are_dense_by_default(buffer):
    assert buffer.dimensions() == 0 or buffer.dim(0).extent() == 1 or buffer.dim(0).stride() == 1


def test_buffers_come_in_awkward_layouts():
    awkward = buffers(hl.UInt(8), [2, 2], dense=False)
    assert find(awkward, lambda b: b.dim(0).stride() < -1).dim(0).extent() == 2
    assert find(awkward, lambda b: b.dim(0).stride() > b.dim(1).stride() > 0).dim(1).extent() == 2


def test_bad_arguments_are_named():
    out = equalize(hl.Buffer(np.zeros((4, 5), np.uint8)))
    with pytest.raises(ValueError, match=r"needs 2 positive sizes, not \[3\]"):
        schedules(out, sizes=[3])
    with pytest.raises(TypeError, match="not str"):
        schedules("out")
    with pytest.raises(ValueError, match="max_funcs is 0"):
        pipelines(max_funcs=0)
    with pytest.raises(ValueError, match="needs scheduled=True"):
        pipelines(gpu=True)
    with pytest.raises(ValueError, match="NumPy has no bfloat16"):
        find(buffers(hl.BFloat(16)), bool)


@settings(max_examples=15)
@given(st.data())
def test_a_func_that_data_could_read_anywhere_stays_inline(data):
    x, shifted, warped = hl.Var("x"), hl.Func("shifted"), hl.Func("warped")
    edged = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.arange(9, dtype=np.uint8)))
    flow = hl.Buffer(np.full(9, 2, np.float32))
    shifted[x] = edged[x + 1]
    warped[x] = shifted[hl.i32(x + flow[x])]
    data.draw(schedules(warped, overcompute=False)).apply(warped)
    assert np.array(warped.realize([9], engine="vm")).tolist() == [3, 4, 5, 6, 7, 8, 8, 8, 8]


def test_hypothesis_reports_a_schedule_as_python():
    x, f = hl.Var("x"), hl.Func("ramp")
    f[x] = x
    f.parallel(x, None)
    assert pretty(Schedule.of(f)) == 'x = hl.Var("x")\nramp.parallel(x, None)'
