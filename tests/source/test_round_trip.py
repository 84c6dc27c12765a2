"""Printed source builds the same pipeline again, here and in Halide."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings

import pyhalide as hl
from pyhalide.api.internals import frozen
from pyhalide.oracle import as_python
from pyhalide.strategies import Schedule, pipelines
from tests.formats import trips
from tests.formats.samples import bound, busy, busy_answer
from tests.source.trips import executed, nest_of, outputs_of

x, y = hl.Var("x"), hl.Var("y")


@settings(max_examples=12)
@given(pipelines(scheduled=True, max_funcs=4))
def test_generated_programs_keep_their_loop_nest_and_their_bits(program):
    instance = program.build()
    assume(not any(func.extern for func in frozen(instance.pipeline).funcs))
    source = as_python(instance.pipeline, instance.sizes)
    assert nest_of(executed(as_python(instance.pipeline))["pipeline"]) == nest_of(instance.pipeline)
    assert trips.same_bits(outputs_of(source), instance.run(engine="algorithm"))


def test_halide_computes_the_same_from_the_source_of_generated_programs(child):
    for program in trips.numbered(range(3)):
        instance = program.build()
        source = as_python(instance.pipeline, instance.sizes, module="halide")
        assert trips.same_values(instance.run(engine="algorithm"), child.call(outputs_of, source))


def test_a_file_prints_as_source_for_both_modules(child):
    pipeline = bound(hl, hl.serialize_pipeline(busy(hl)), 3)
    (ours,) = outputs_of(as_python(pipeline, [8, 6]))
    (theirs,) = child.call(outputs_of, as_python(pipeline, [8, 6], module="halide"))
    assert ours.tolist() == theirs.tolist() == busy_answer(3)


def test_a_script_reads_as_one_would_write_it():
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gain")
    total, bright, r = hl.Func("total"), hl.Func("bright"), hl.RDom([(0, 3)], "r")
    r.where(r.x != 1)
    total[x, y] = hl.u16(0)
    total[x, y] += hl.u16(image[hl.clamp(x + r.x, 0, image.width() - 1), y]) * 2
    bright[x, y] = hl.u8_sat(hl.select(total[x, y] > 9, total[x, y] * gain, 0.5))
    total.compute_at(bright, y).update().unroll(r.x)
    image.dim(0).set_min(0)
    assert re.sub(r"\$\d+", "", as_python(bright)).splitlines() == [
        "import pyhalide as hl",
        "",
        'x = hl.Var("x")',
        'y = hl.Var("y")',
        "",
        'gain = hl.Param(hl.Float(32), "gain")',
        'image = hl.ImageParam(hl.UInt(8), 2, "image")',
        'total = hl.Func("total")',
        'bright = hl.Func("bright")',
        "",
        "total[x, y] = hl.u16(0)",
        'r = hl.RDom([(0, 3)], "r")',
        "r.where(r.x != 1)",
        "total[x, y] += hl.u16(image[hl.clamp(x + r.x, 0, image.dim(0).extent() - 1), y]) * 2",
        "bright[x, y] = hl.u8_sat(hl.select(total[x, y] > 9, hl.f32(total[x, y]) * gain, 0.5))",
        "",
        "total.compute_at(bright, y)",
        "total.update(0).unroll(r.x)",
        "",
        "image.dim(0).set_min(0)",
        "pipeline = hl.Pipeline([bright])",
    ]


def test_a_file_of_halides_keeps_its_loop_nest():
    """The RVar that is left of an rfactor comes from an RDom, and then gets its name."""
    loaded = hl.deserialize_pipeline(Path(__file__).parents[1] / "formats/busy.hlpipe")
    nest = nest_of(executed(as_python(loaded))["pipeline"])
    assert nest.replace("for r.r ", "for r ") == nest_of(loaded)


def test_another_schedule_can_be_printed_and_the_pipeline_keeps_its_own():
    f, g, width = hl.Func("f"), hl.Func("g"), hl.Param(hl.Int(32), "width", 2)
    f[x] = x * x
    g[x] = f[x] + f[x + 1]
    f.compute_root().parallel(x, width)
    own, nest = Schedule.of(g), nest_of(g)
    Schedule.reset(g)
    assert nest_of(executed(as_python(g, schedule=own))["pipeline"]) == nest
    assert outputs_of(as_python(g, [3], schedule=own))[0].tolist() == [1, 5, 13]
    assert Schedule.of(g) == Schedule()


def test_a_func_may_still_be_updated():
    f = hl.Func("f")
    f[x] = x
    as_python(f, [2])
    f[0] = 7
    assert outputs_of(as_python(f, [2]))[0].tolist() == [7, 1]


def through_a_file(func):
    return hl.deserialize_pipeline(*hl.serialize_pipeline(hl.Pipeline(func), get_params=True))


@pytest.mark.parametrize("load", [hl.Pipeline, through_a_file])
def test_a_definition_may_read_a_wrapper(load, child):
    f, g, h = hl.Func("f"), hl.Func("g"), hl.Func("h")
    f[x] = x * x
    g[x] = f[x + 1]
    h[x] = g[x] + f.in_(g).compute_root()[x]
    source = as_python(load(h), [3])
    assert nest_of(executed(source)["pipeline"]) == nest_of(h)
    assert outputs_of(source)[0].tolist() == [1, 5, 13]
    assert child.call(outputs_of, as_python(load(h), [3], module="halide"))[0].tolist() == [
        1,
        5,
        13,
    ]


def test_the_func_of_an_image_keeps_its_schedule():
    image, f = hl.ImageParam(hl.Int(32), 1, "image"), hl.Func("f")
    f[x] = image[x] + image[x + 1]
    hl.Func(image).compute_at(f, x)
    assert nest_of(executed(as_python(f))["pipeline"]) == nest_of(f)
    nest = nest_of(f)
    Schedule.of(f).apply(f)
    assert nest_of(f) == nest and "produce image_im" in nest


def test_a_wrapper_for_another_pipeline_is_left_out():
    f, g, other = hl.Func("f"), hl.Func("g"), hl.Func("other")
    f[x] = x
    g[x], other[x] = f[x] * 2, f[x] * 3
    f.in_(other).compute_at(other, x)
    assert "other" not in as_python(g)


def test_a_file_keeps_its_factored_updates_and_its_clones(child):
    f, g, r, (ro, ri) = hl.Func("f"), hl.Func("g"), hl.RDom([(0, 6)], "r"), map(hl.RVar, "oi")
    f[x] = 0
    f[x] += x * r.x
    g[x] = f[x] + 1
    clone = f.clone_in(g).compute_root()
    clone.update().split(r.x, ro, ri, 3).rfactor(ro, y).compute_root().update().unroll(ri)
    loaded = through_a_file(g)
    source = as_python(loaded, [3], module="halide")
    assert child.call(outputs_of, source)[0].tolist() == [1, 16, 31]
    nest = nest_of(executed(as_python(loaded))["pipeline"])
    assert re.sub(r"\w+\.(?=[oi]\b)", "", nest) == nest_of(loaded)


def test_ranges_requirements_and_traces_are_kept(capsys):
    f, gain = hl.Func("f"), hl.Param(hl.Int(32), "gain")
    f[x] = hl.print_when(x == 1, hl.require(gain != 4, x * gain, "not", gain), "at {x}")
    gain.set_range(0, 5)
    f.trace_stores().output_buffer().dim(0).set_extent(2)
    pipeline = hl.Pipeline(f)
    pipeline.add_requirement(gain != 3, "three:", gain)
    again = executed(as_python(pipeline))
    for value, size, words in [
        (6, 2, "gain"),
        (3, 2, "three: 3"),
        (4, 2, "not 4"),
        (2, 3, "extent"),
    ]:
        again["gain"].set(value)
        with pytest.raises(hl.HalideError, match=words):
            again["pipeline"].realize([size])
    capsys.readouterr()
    again["pipeline"].realize([2])
    assert re.search(r"(?s)2 at \{x\}\n.*Store f\S*\(1\) = 2", capsys.readouterr().out)


def test_what_source_cannot_hold_is_named():
    f, g, r, flag = hl.Func("f"), hl.Func("g"), hl.RDom([(0, 3), (0, 2)]), hl.Param(hl.Bool())
    f.define_extern(lambda region: np.zeros(len(region[0]), np.int32), [], hl.Int(32), 1)
    with pytest.raises(ValueError, match="a Python function computes"):
        as_python(f)
    g[x] = 0
    g[x] += x * r.x + r.y
    g.update().specialize(flag).rfactor(r.y, y)
    with pytest.raises(ValueError, match="just some of its specializations"):
        as_python(through_a_file(g))
    with pytest.raises(ValueError, match="not 'numpy'"):
        as_python(g, module="numpy")
