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
total.split(x, x, xi, (width * 2), tail=hl.TailStrategy.GuardWithIf)
total_intm = total.update(0).rfactor([(r_x, u)])
total_intm.compute_at(hl.LoopLevel(total, y, 1))
image_wrapper = image.in_(rows)
image_wrapper.compute_root()
rows.compute_root()
rows.parallel(y, (image.dim(1).extent() / 8), hl.TailStrategy.GuardWithIf)"""


def test_it_prints_the_calls_in_order():
    assert str(Schedule.of(scheduled_blur().total)) == PRINTED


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
