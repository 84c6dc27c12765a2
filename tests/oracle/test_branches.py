"""Specializations, requirements and selects: `check` goes each way that it can, and says which."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from tests.oracle.pipelines import calls, image, x, xi, y


def check(*arguments, **options):
    return hl.check(*arguments, **{"engines": ["vm"], **options})


def runs_of(report):
    report.raise_if_failed()
    return list(report.branches.values())


def test_unset_params_are_steered_into_each_branch():
    mode, gain = hl.Param(hl.Int(32), "mode"), hl.Param(hl.Float(32), "gain")
    f = hl.Func("f")
    f[x] = x * gain + mode
    f.specialize(mode == 17).specialize(gain > 100).unroll(x, 2)
    f.specialize((mode < 0) & (gain == 0.25)).vectorize(x, 4)
    report = check(f, [8])
    assert runs_of(report) == [1, 1, 1, 1]
    assert f"{f.name()} when (mode == 17) otherwise" in report.branches


def test_a_param_that_is_set_is_left_alone_and_the_report_says_what_was_missed():
    fast, f = hl.Param(hl.Bool(), "fast", False), hl.Func("f")
    f[x] = x
    f.specialize(fast).vectorize(x, 4)
    report = check(f, [8])
    assert runs_of(report) == [0, 1]
    assert f"Never reached these branches: {f.name()} when" in str(report)


def test_sizes_and_layouts_are_steered_too():
    photo, f, c = hl.ImageParam(hl.UInt(8), 3, "photo"), hl.Func("f"), hl.Var("c")
    f[x, y] = photo[x, y, 0] + photo[x + 1, y, 2]
    photo.dim(0).set_stride(hl.Expr())
    f.specialize((photo.dim(0).stride() == 3) & (photo.dim(2).stride() == 1)).unroll(x, 2)
    f.specialize(f.output_buffer().width() >= 100).vectorize(x, 8)
    f.specialize(f.output_buffer().dim(0).stride() != 1).split(x, x, c, 2)
    assert all(runs_of(check(f, reference=False)))
    assert runs_of(check(f, [4, 2])) == [1, 0, 1, 1]


def test_a_fault_in_one_branch_is_found_and_blamed():
    mode, r, bins = hl.Param(hl.Int(32), "mode"), hl.RDom([(0, 4)]), hl.Func("bins")
    bins[x] = 0
    bins[hl.clamp(image([0, 1, 2, 1])[r], 0, 3)] += 1
    bins.specialize(mode > 0).vectorize(x, 2)
    bins.update().specialize(mode == 1).unroll(r, 2)
    bins.update().specialize(mode == 40).allow_race_conditions().parallel(r)
    report = check(bins, [4])
    (fault,) = report.faults
    assert fault.kind == "race" and "mode = 40" in str(report)
    methods = [method for _, method in calls(fault) if method != "specialize"]
    assert methods == ["allow_race_conditions", "parallel"]
    fault.blame.schedule.apply(bins)
    assert check(bins, [4], blame=False).faults


@pytest.mark.parametrize("reference", [True, False])
def test_specialize_fail_rules_a_case_out(reference):
    mode, f = hl.Param(hl.Int(32), "mode"), hl.Func("f")
    f[x] = x + mode
    f.specialize(mode == 10).unroll(x, 2)
    f.specialize(mode == 20)
    f.specialize_fail("no such mode")
    report = check(f, [4], reference=reference)
    assert runs_of(report) == [1, 1] and not report.skipped
    mode.set(0)
    report = check(f, [4], reference=reference)
    assert (report.ok, report.faults) == (False, []) and "no such mode" in report.skipped[0].reason


def test_requirements_are_met_where_they_can_be_and_are_skips_elsewhere():
    step, f = hl.Param(hl.Int(32), "step"), hl.Func("f")
    f[x] = x * step
    pipeline = hl.Pipeline(f)
    pipeline.add_requirement(step > 50, "too short a step")
    pipeline.add_requirement(f.output_buffer().width() % 6 == 0, "ragged")
    report = check(pipeline)
    assert report.ok and {run.sizes[0] % 6 for run in report.runs} == {0}
    report = check(pipeline, [[6], [7]])
    assert [run.sizes for run in report.runs] == [(6,)] and not report.faults
    assert [one.sizes for one in report.skipped] == [(7,)]


@pytest.mark.parametrize("reference", [True, False])
def test_a_require_that_fails_is_a_skip(reference):
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = hl.require(x < 6, x, "too far")
    f[x] = g[x] * 2
    g.compute_root()
    report = check(f, [[5], [7]], reference=reference)
    assert report.ok and "too far" in report.skipped[0].reason
    assert [run.sizes for run in report.runs] == [(5,)]


def test_made_up_data_is_narrowed_to_meet_a_require():
    data, f = hl.ImageParam(hl.Float(32), 1), hl.Func("f")
    f[x] = hl.require(data[x] > 0, hl.log(data[x]))
    assert check(f, [20]).ok


def test_both_sides_of_a_select_on_a_param_are_run():
    def spoil(node):
        if isinstance(node, ir.Provide) and node.array.name == rare.name():
            return node.replace(values=(ir.const(ir.INT32, 0),))
        return node

    mode, rare, f = hl.Param(hl.Int(32), "mode"), hl.Func("rare"), hl.Func("f")
    rare[x] = x + 1
    f[x] = hl.select(mode == 77, rare[x], x)
    rare.compute_root()
    assert check(f, [3]).ok
    (fault,) = check(
        f, [3], passes_after={"build_loop_nest": lambda s: ir.rewrite(s, spoil)}
    ).faults
    assert fault.func == rare.name()


def test_a_branch_has_its_own_sizes_and_its_own_tolerance():
    wide, r, f = hl.Param(hl.Bool(), "wide", True), hl.RDom([(0, 3), (0, 3)]), hl.Func("f")
    data = image(np.random.default_rng(1).normal(0, 100, (3, 3)), np.float32)
    f[x] = hl.f32(x)
    f[x] += data[r.x, r.y]
    f.specialize(wide).split(x, x, xi, 20)
    f.update().specialize(wide).atomic().reorder(r.y, r.x)
    report = check(f)
    assert report.ok and report.tolerance
    assert {19, 20, 21} <= {run.sizes[0] for run in report.runs}


def test_looking_inside_a_branch():
    wide, r, f = hl.Param(hl.Bool(), "wide", True), hl.RDom([(0, 2), (0, 3)]), hl.Func("f")
    f[x] = 0
    f[x] += r.x + 10 * r.y
    f.specialize(wide).unroll(x, 2)
    rows = f.update().specialize(wide).rfactor(r.y, y).compute_root()
    assert np.asarray(hl.values_of(rows, f, [1])).ravel().tolist() == [1, 21, 41]
    for value, computed in ((True, 12), (False, 0)):
        wide.set(value)
        work = hl.count_work(f, [4])
        assert (work[f].computed, work[rows].computed, work[rows].needed) == (4, computed, computed)
