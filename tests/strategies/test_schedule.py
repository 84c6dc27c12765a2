"""A Schedule can be read off a pipeline, applied, reset, compared and printed."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.internals import frozen
from pyhalide.strategies import Schedule


def blur():
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 4)], "r")
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    image.set(hl.Buffer(np.arange(1600).astype(np.uint8).reshape(40, 40)))
    rows, total = hl.Func("rows"), hl.Func("total")
    rows[x, y] = image[x, y] + image[x + 1, y]
    total[x, y] = hl.u8(0)
    total[x, y] += rows[x, y + r.x]
    return SimpleNamespace(x=x, y=y, r=r, image=image, rows=rows, total=total)


def scheduled_blur():
    b, xi, u = blur(), hl.Var("xi"), hl.Var("u")
    width = hl.Param(hl.Int(32), "width", 2)
    b.total.split(b.x, b.x, xi, width * 2, tail=hl.TailStrategy.GuardWithIf)
    partial = b.total.update().rfactor([(b.r.x, u)])
    partial.compute_at(hl.LoopLevel(b.total, b.y, 1))
    b.image.in_(b.rows).compute_root()
    b.rows.compute_root().parallel(b.y, b.image.height() / 8, hl.TailStrategy.GuardWithIf)
    return b


PRINTED = """\
x = hl.Var("x")
xi = hl.Var("xi")
r_x = hl.RVar("r$x")
u = hl.Var("u")
y = hl.Var("y")
total.split(x, x, xi, width * 2, tail=hl.TailStrategy.GuardWithIf)
total_intm = total.update(0).rfactor([(r_x, u)])
total_intm.compute_at(hl.LoopLevel(total, y, 1))
image_wrapper = image.in_(rows)
image_wrapper.compute_root()
rows.compute_root()
rows.parallel(y, image.dim(1).extent() / 8, hl.TailStrategy.GuardWithIf)"""


def test_it_prints_the_calls_in_order():
    assert str(Schedule.of(scheduled_blur().total)) == PRINTED


def switched():
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 3)], "r")
    gain, image = hl.Param(hl.Float(32), "gain", 2), hl.ImageParam(hl.Int(32), 2, "image")
    image.set(hl.Buffer(np.arange(400, dtype=np.int32).reshape(20, 20)))
    base, left, right, out = (hl.Func(name) for name in ("base", "left", "right", "out"))
    base[x, y] = image[x, y] * 3
    left[x, y], right[x, y] = base[x, y], base[x + 1, y]
    left[x, y] += base[x, y + r.x]
    out[x, y] = hl.select(gain > 1.5, left[x, y], right[x, y]) + base[x, y + 1]
    return SimpleNamespace(**locals())


def test_the_rest_of_the_directives_are_read_printed_and_applied():
    s, xi = switched(), hl.Var("xi")
    clone = s.base.clone_in(s.out).compute_at(s.out, s.y).hoist_storage_root()
    clone.ring_buffer(2).async_().store_in(hl.MemoryType.Heap).bound_storage(s.y, 1)
    s.base.compute_root().memoize(hl.EvictionKey(3)).prefetch(s.image, s.y, **{"from": s.y})
    s.left.compute_root().gpu_tile(s.y, xi, 2, hl.TailStrategy.GuardWithIf)
    s.right.compute_root()
    s.right.compute_with(s.left.update(), s.y, [(s.y, hl.LoopAlignStrategy.AlignEnd)])
    s.out.specialize(s.gain > 1.5).specialize(s.image.width() == 20).vectorize(s.x, 2)
    s.out.specialize(s.gain > 1.5).unroll(s.x, 2)
    s.out.specialize_fail("{gain}")
    schedule = Schedule.of(s.out)
    assert str(schedule).splitlines()[-6:] == [
        "right.compute_with(left.update(0), y, [(y, hl.LoopAlignStrategy.AlignEnd)])",
        "out_case = out.specialize(gain > 1.5)",
        "out_case_case = out_case.specialize(image.dim(0).extent() == 20)",
        "out_case_case.vectorize(x, 2)",
        "out_case.unroll(x, 2)",
        "out.specialize_fail('{gain}')",
    ]

    again = switched()
    expected = np.array(again.out.realize([4, 5]))
    schedule.apply(again.out)
    assert Schedule.of(again.out) == schedule
    assert np.array_equal(again.out.realize([4, 5]), expected)
    again.gain.set(1)  # the condition is on its own Param, not the one that was read
    with pytest.raises(hl.HalideError, match=r"\{gain\}"):
        again.out.realize([4, 5])


def test_an_update_can_still_be_added_after_reading():
    total = blur().total
    Schedule.of(total).apply(total)
    total[0, 0] = hl.u8(9)
    assert total.realize([1, 1])[0, 0] == 9


def test_reading_leaves_the_pipeline_as_it_was():
    total = scheduled_blur().total
    before = frozen(total)
    Schedule.of(total)
    assert frozen(total) == before


def test_it_applies_to_the_same_pipeline_built_again():
    schedule, again = Schedule.of(scheduled_blur().total), blur().total
    expected = np.array(again.realize([5, 6]))
    schedule.apply(again)
    assert Schedule.of(again) == schedule
    assert len(frozen(again).funcs) > 3
    assert np.array_equal(again.realize([5, 6]), expected)


def test_reset_brings_back_the_default():
    b = blur()
    default = frozen(b.total)
    Schedule.of(scheduled_blur().total).apply(b.total)
    Schedule.reset(b.total)
    assert Schedule.of(b.total) == Schedule()
    assert frozen(b.total) == default


def test_a_directive_takes_with_it_those_that_need_its_func():
    schedule = Schedule.of(scheduled_blur().total)
    methods = [each.method for each in schedule.without(1).directives]
    assert methods == ["split", "in_", "compute_root", "compute_root", "parallel"]


def test_a_refused_schedule_changes_nothing():
    b, xi = blur(), hl.Var("xi")
    b.total.split(b.x, b.x, xi, 4).vectorize(xi)
    schedule = Schedule.of(b.total)
    with pytest.raises(hl.HalideError, match="xi"):
        schedule.without(0).apply(b.total)
    assert Schedule.of(b.total) == schedule


def test_a_schedule_for_other_funcs_is_refused():
    other = hl.Func("other")
    other[hl.Var("x")] = 1
    with pytest.raises(ValueError, match=r"names \['image', 'rows', 'total'\]"):
        Schedule.of(scheduled_blur().total).apply(other)


def test_names_stay_text():
    v, first, second = hl.Var("a'\"\n{}"), hl.Func("class"), hl.Func("1 + 1")
    first[v] = v
    second[v] = first[v]
    first.compute_at(second, v)
    schedule = Schedule.of(second)
    schedule.apply(second)
    assert Schedule.of(second) == schedule
    assert str(schedule).endswith("class_2.compute_at(_1___1, a_____)")


def test_it_needs_no_hypothesis():
    code = (
        "import sys, pyhalide.strategies as s; s.Schedule(); assert 'hypothesis' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
