"""What `check` runs, what it leaves alone, and that it raises no false alarm."""

import os
import signal
import sys

import numpy as np
import pytest

import pyhalide as hl
from benchmarks.workloads import WORKLOADS
from pyhalide import ir
from pyhalide.api import internals
from pyhalide.engines import native
from pyhalide.engines.binding import Binding
from pyhalide.oracle import CheckFailed, _cost
from pyhalide.oracle._answer import Answer
from pyhalide.oracle._build import Build
from pyhalide.oracle._cases import Cases
from pyhalide.oracle._subject import Subject
from pyhalide.strategies import Schedule
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._draw import Scope, draw_program
from tests.oracle.pipelines import chain, image, miscompute, x, xi, y

Tail = hl.TailStrategy


def check(*arguments, **options):
    return hl.check(*arguments, **{"engines": ["vm"], **options})


def test_a_right_schedule_is_ok_on_every_engine():
    report = hl.check(chain().third, [5, 3])
    assert report and report.ok and not report.faults and report.tolerance is None
    assert {"algorithm", "reference", "vm", "native"} <= set(report.checks)
    assert "made up for source" in str(report)
    report.raise_if_failed()


def test_awkward_sizes():
    f = hl.Func("f")
    f[x] = x
    f.split(x, x, xi, 4).unroll(x, 3)
    runs = check(f).runs
    assert {1, 3, 4, 5, 7, 11, 12, 13} <= {run.sizes[0] for run in runs}
    assert min(run.mins[0] for run in runs) < 0 < max(run.mins[0] for run in runs)


def test_an_input_that_sets_the_length_of_a_reduction_gets_awkward_sizes():
    def only_one_tile(body):
        def shorten(node):
            if isinstance(node, ir.For) and node.var.name.endswith("outer"):
                extent = ir.Min(node.extent, ir.const(ir.INDEX, 1))
                return ir.For(node.var, node.min, extent, *node.fields[3:])
            return node

        return ir.rewrite(body, shorten)

    data, total = hl.ImageParam(hl.UInt(8), 1, "data"), hl.Func("total")
    r = hl.RDom([(data.left(), data.width())])
    total[()] = 0
    total[()] += hl.i32(data[r]) + 1
    total.update().split(r, hl.RVar("outer"), hl.RVar("inner"), 16)
    report = check(total, passes_after={"build_loop_nest": only_one_tile})
    assert "data had the sizes [17]" in str(report)


def test_sizes_move_to_where_a_bound_input_allows_or_are_skipped():
    data, f = image(range(12)), hl.Func("f")
    f[x] = data[x - 20] + data[x - 18]
    report = check(f)
    assert report.ok
    assert ((7,), (20,)) in [run[:2] for run in report.runs]
    assert [skipped.sizes for skipped in report.skipped] == [(12,), (13,)]


def test_the_largest_size_that_a_small_input_allows_is_tried():
    photo, f = hl.Buffer(np.zeros((8, 8), np.uint8)), hl.Func("f")
    f[x, y] = photo[x - 1, y] + photo[x + 1, y + 1]
    assert ((6, 7), (1, 0)) in [run[:2] for run in check(f).runs]


@pytest.mark.parametrize("kept", [None, 0, 1])
def test_the_split_of_an_rvar_sizes_the_dimension_that_it_walks(kept):
    data, total = hl.ImageParam(hl.UInt(8), 2, "data"), hl.Func("total")
    r, halves = hl.RDom(data), (hl.RVar("outer"), hl.RVar("inner"))
    total[()] = 0
    total[()] += hl.i32(data[r.x, r.y])
    total.update().split(r.y, *halves, 20)
    if kept is not None:
        total.update().rfactor(halves[kept], y).compute_root()
    cases = Cases(Subject(total), None)
    made = cases.make(Build(cases.pipeline).first)
    heights = {case.arguments.views[cases.unbound[0]][0].data.shape[1] for case in made}
    assert {19, 20, 21, 43} <= heights


def test_an_update_in_place_is_told_to_pass_buffers():
    f = hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[x] += 1
    assert "pass buffers" in str(check(f))
    assert check(f, hl.Buffer(hl.Int(32), [3])).ok


def test_if_no_size_runs_it_is_not_ok():
    f = hl.Func("f")
    f[x] = x
    f.bound(x, 0, 4)
    report = check(f, [[5], [6]])
    assert (report.ok, report.faults, len(report.skipped)) == (False, [], 2)
    with pytest.raises(CheckFailed, match=r"nothing was checked(.|\n)*do not cover"):
        report.raise_if_failed()


def test_a_size_that_was_asked_for_is_not_skipped_in_silence():
    f = hl.Func("f")
    f[x] = x
    f.bound(x, 0, 4)
    report = check(f, ([size] for size in (3, 6)))
    assert report.ok and str(report).splitlines()[0].endswith(": ok, but it skipped [6].")
    with pytest.warns(RuntimeWarning, match=r"skipped \[6\]: .*do not cover"):
        report.raise_if_failed()
    assert not check(f, [0]).ok


def test_made_up_arguments_meet_their_constraints():
    data, scale, f = hl.ImageParam(hl.UInt(8), 2), hl.Param(hl.Int(32), "scale"), hl.Func("f")
    f[x, y] = data[x * scale, y]
    scale.set_range(6, 7)
    data.dim(0).set_stride(3).set_extent(data.dim(0).extent() / 8 * 8).dim(1).set_stride(1)
    data.dim(1).set_bounds(0, 3)
    f.output_buffer().dim(1).set_bounds(0, 3)
    report = check(f)
    assert report.ok and not report.skipped


def test_a_made_up_input_starts_at_zero_if_the_pipeline_takes_it_to():
    data, f = hl.ImageParam(hl.UInt(8), 1), hl.Func("f")
    f[x] = data[hl.clamp(x, 0, data.width() - 1)]
    output = hl.Buffer(hl.UInt(8), [9])
    output.set_min([-4])
    assert check(f, output).ok


def test_made_up_data_is_narrowed_before_overflow_is_reported():
    wide, pixels = hl.ImageParam(hl.Float(32), 1), hl.ImageParam(hl.UInt(8), 1)
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = hl.u8(wide[x] * 255)
    g[x] = hl.i32(pixels[x]) * 2**24
    report = check(f, [20])
    assert report.ok and "narrowed" in str(report)
    assert check(g, [20]).faults[0].kind == "overflow"


def test_garbage_in_a_table_look_up_a_predicate_and_a_scatter_is_no_fault():
    data, table = hl.ImageParam(hl.UInt(8), 2), hl.Buffer(np.arange(256, dtype=np.int32))
    g, bins, f, r = hl.Func("g"), hl.Func("bins"), hl.Func("f"), hl.RDom([(0, 3)])
    g[x, y] = data[x, y] / 3
    r.where(g[x, r] > 9)
    bins[x, y] = table[hl.i32(g[x, 0])]
    bins[x, hl.i32(g[x, r]) % 4] += 1
    f[x] = bins[x, 1]
    g.compute_root().split(x, x, xi, 2, Tail.GuardWithIf)
    bins.compute_root().vectorize(x, 4, Tail.RoundUp).update().vectorize(x, 4, Tail.RoundUp)
    assert check(f, [5], thorough=True).ok


@pytest.mark.parametrize("seed", range(12))
def test_no_fault_in_a_generated_program(seed):
    program = draw_program(Recorded(seed), Scope())
    instance = program.build()
    outputs = instance.sizes
    check(instance.pipeline, outputs).raise_if_failed()


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_no_fault_in_a_workload(workload):
    data = workload.data("tiny")
    check(workload.build(hl, data), hl.Buffer(data.new_output()), reference=False).raise_if_failed()


def test_everything_is_left_as_it_was():
    p, scale, top = chain(), hl.Param(hl.UInt(16), "scale"), hl.Func("top")
    top[x, y] = p.third[x, y] * scale
    wrapper = p.first.in_(p.second).compute_root()
    p.third.compute_root()
    funcs = [p.first, p.second, p.third, wrapper, top]
    plans = [internals.plan_of(func) for func in funcs]
    output = np.full((3, 5), 7, np.uint16)
    assert check(top, hl.Buffer(output), passes_after={"drop_hints": miscompute(p.second)}).faults
    assert [internals.plan_of(func) for func in funcs] == plans
    assert (output == 7).all() and not p.source.get().defined()
    top[x, y] += 1
    assert len(Schedule.of(top).directives) == 10
    p.source.set(np.zeros((3, 5), np.uint16))
    with pytest.raises(hl.HalideError, match="scale"):
        top.realize([5, 3])


def test_leaving_out_the_reference_is_reported(monkeypatch):
    monkeypatch.setattr(native, "is_available", lambda: False)
    report = hl.check(chain().third, [5, 3], reference=False)
    assert report.ok and report.checks == ("algorithm", "vm")
    assert set(report.left_out) == {"reference", "native"}
    assert "Left out native: there is no C compiler" in str(report)


@pytest.mark.parametrize(("name", "value"), [("CC", "false"), ("HL_NUM_THREADS", "many")])
def test_a_wrong_setting_is_an_error_and_not_a_fault(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(hl.RunError, match=value):
        hl.check(chain().third, [5, 3], engines=["native"])


def test_a_process_that_ignores_its_children_can_check(monkeypatch):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert hl.check(chain().third, [5, 3], engines=["vm"]).ok
        monkeypatch.setattr(Binding, "run", lambda *_: os.abort())
        (fault,) = hl.check(chain().third, [5, 3], engines=["vm"], blame=False).faults
        assert "kills its process" in fault.explanation
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_a_long_check_says_so_first_and_stops_cleanly(monkeypatch, capsys):
    said = []

    def interrupt(*_):
        said.append(capsys.readouterr().err)
        raise KeyboardInterrupt

    monkeypatch.setattr(Answer, "__init__", interrupt)
    p = chain()
    with pytest.raises(KeyboardInterrupt):
        check(p.third, [1500, 1500])
    assert "minutes" in said[0] and "reference=False" in said[0]
    assert "interrupted" in capsys.readouterr().err
    p.third[x, y] += 1


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(_cost, "_WORTH_A_BAR", 0)
    check(chain().third, [5, 3])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    check(chain().third, [5, 3])
    assert "%|" in capsys.readouterr().err


def test_a_schedule_that_lowering_refuses_raises_its_usual_error():
    p = chain()
    p.first.compute_at(p.third, hl.Var("nowhere"))
    with pytest.raises(hl.ScheduleError, match="invalid location"):
        check(p.third)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"sizes": [3]}, hl.RunError, r"test_check\.py.*2 dimensions"),
        ({"sizes": "large"}, TypeError, "sizes"),
        ({"sizes": np.zeros((2, 2))}, hl.RunError, "has type uint16"),
        ({"engines": [], "reference": False}, ValueError, "nothing would run"),
        ({"engines": ["gpu"]}, ValueError, "not 'gpu'"),
        ({"passes_after": {"flatten": len}}, ValueError, "flatten_storage"),
        ({"passes_after": {"drop_hints": 3}}, TypeError, "A pass is a function"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        check(chain().third, **options)


def test_outputs_that_overlap_are_refused_as_realize_does():
    pair, data = hl.Func("pair"), np.zeros(4, np.int32)
    pair[x] = (x, -x)
    with pytest.raises(hl.RunError, match="overlap"):
        check(pair, [hl.Buffer(data[:3]), hl.Buffer(data[1:])])


@pytest.mark.parametrize("taps", [(0, 1, 0), (0, 0, 0)])
def test_a_tap_of_zero_outside_a_made_up_input_is_no_fault(taps):
    x, image, out = hl.Var("x"), hl.ImageParam(hl.UInt(8), 1), hl.Func()
    out[x] = sum(tap * image[x + offset] for offset, tap in enumerate(taps))
    assert hl.check(out, [4], engines=["vm"]).ok


def test_a_scan_from_zero_rules_out_the_origins_that_it_does_not_define():
    x, scan, out, r = hl.Var("x"), hl.Func("scan"), hl.Func("out"), hl.RDom([(1, 99)])
    scan[x] = hl.undef(hl.Int(32))
    scan[0] = 1
    scan[r.x] = scan[r.x - 1] + 2
    out[x] = scan.compute_root()[x]
    report = hl.check(out, engines=["vm"])
    assert report.ok
    assert ["undefined there" in one.reason for one in report.skipped] == [True]
    below = hl.Buffer(hl.Int(32), [4])
    below.set_min([-2])
    assert [fault.kind for fault in hl.check(out, below, engines=["vm"]).faults] == [
        "uninitialized"
    ]
