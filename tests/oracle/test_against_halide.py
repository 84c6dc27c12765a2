"""`check(against="halide")` catches Halide, and tells crashes and refusals from wrong values."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.scheduling import trusting_orders
from pyhalide.formats.schema import Record
from pyhalide.formats.types import write_type
from pyhalide.oracle import CheckFailed, _blame
from tests.formats.samples import edited, func_in, records_in
from tests.oracle import halide_faults
from tests.oracle.halide_faults import CASES

halide = pytest.importorskip("halide")
pytestmark = pytest.mark.usefixtures("one_halide")
x, y = hl.Var("x"), hl.Var("y")
IN_FILES = [case for case in CASES if "rfactor" not in case.__name__]


def against(subject, sizes=None, **options):
    return hl.check(subject, sizes, **{"engines": [], **options}, against="halide")


def defined(value, name="f"):
    f = hl.Func(name)
    f[x] = value
    return f


def halides_fault(report):
    fault = report.faults[-1]
    assert "halide" in report.checks and fault.explanation.startswith("Halide 2"), report
    return fault


@pytest.mark.parametrize("case", CASES)
def test_a_script_that_halide_gets_wrong(case):
    sizes, directives = CASES[case]
    report = against(case(), sizes)
    (fault,) = report.faults
    assert (halides_fault(report).kind, fault.blame.after) == ("wrong_value", "halide")
    assert [each.method for each in fault.blame.schedule.directives] == directives.split()
    assert fault.location.file == halide_faults.__file__ and not report.ok


@pytest.mark.parametrize("writer", ["halide", "pyhalide"])
@pytest.mark.parametrize("case", IN_FILES)
def test_a_file_that_halide_gets_wrong(case, writer):
    """From our own script we would write no illegal fuse, and no RVar for a pure Var."""
    with trusting_orders():
        pipeline = hl.deserialize_pipeline(halide.serialize_pipeline(halide.Pipeline(case(halide))))
        if writer == "pyhalide":
            pipeline = hl.deserialize_pipeline(hl.serialize_pipeline(pipeline))
    report = against(pipeline, CASES[case][0], reference=False, blame=False)
    assert halides_fault(report).kind == "wrong_value"
    assert "loaded the file itself" in str(report)


def test_an_order_that_was_only_trusted_is_blamed_here_and_in_halide():
    with trusting_orders():
        digest = halide_faults.fuse_that_reorders_an_update()
    report = against(digest, [5])
    assert [fault.blame.after for fault in report.faults] == ["build_loop_nest", "halide"]
    assert all("fuse(r_y, r_x, both)" in str(fault) for fault in report.faults)
    assert "is not known to commute" in str(report)


def test_the_directives_of_a_file_are_narrowed_down_and_the_reproducer_fails_alike():
    out = halide_faults.vector_cast_through_int32()
    out.parallel(x).never_partition_all()
    report = against(hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(out))), [16])
    (fault,) = report.faults
    assert [each.method for each in fault.blame.schedule.directives] == ["split", "vectorize"]
    with pytest.raises(CheckFailed) as again:
        exec(report.reproducer(), {})
    assert again.value.report.faults[0].coordinates == fault.coordinates


def test_a_file_that_has_been_rescheduled_is_not_what_halide_gets():
    out = halide_faults.vector_cast_through_int32()
    pipeline = hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(out)))
    hl.strategies.Schedule.reset(pipeline)
    report = against(pipeline, [16])
    assert report.ok and "loaded the file" not in str(report)


def test_a_signal_is_a_crash():
    divisors = hl.Buffer(np.array([1, 0], np.int32))
    fault = halides_fault(
        against(defined(hl.div_round_to_zero(x + 5, divisors[x])), [2], blame=False)
    )
    assert fault.kind == "crash" and "SIGFPE" in fault.explanation


def test_an_internal_error_is_a_crash_with_its_directives():
    ramp = defined(hl.i16(5 * x), "ramp")
    mirrored = defined(ramp[3 - x], "mirrored")
    out = defined(mirrored[x] - 2 * mirrored[x + 2])
    mirrored.compute_at(out, x).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    ramp.compute_at(mirrored, x).serial(x)
    fault = halides_fault(against(out, [11]))
    assert fault.kind == "crash" and "nternal error at " in fault.explanation
    assert "vectorize" in str(fault) and "serial" not in str(fault)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Those of the conformance cases, and one that never returns unless it is called from here."""
    folder = tmp_path_factory.mktemp("externs")
    (folder / "hang.c").write_text(
        "#include <unistd.h>\nint is_home;\nint case_difference(void *, int, void *);\n"
        "int hang(void *in, int gap, void *out) {\n"
        "  while (!is_home) pause();\n  return case_difference(in, gap, out);\n}\n"
    )
    sources = [Path(__file__).parents[2] / "conformance/api/externs.c", folder / "hang.c"]
    subprocess.run(["cc", "-shared", "-fPIC", *sources, "-o", folder / "peer.so"], check=True)
    ctypes.c_int.in_dll(
        ctypes.CDLL(str(folder / "peer.so"), ctypes.RTLD_GLOBAL), "is_home"
    ).value = 1


def calling(name):
    f = hl.Func("f")
    f.define_extern(name, [defined(x * x, "squares").compute_root(), 2], hl.Int(32), [x])
    return f


@pytest.mark.usefixtures("library")
def test_a_native_stage_runs_in_halide_too_and_a_hang_is_a_crash(monkeypatch):
    assert against(calling("case_difference"), [4]).ok
    monkeypatch.undo()  # so that it starts a process, with this timeout
    monkeypatch.setattr(_blame, "PATIENCE", 0)
    fault = halides_fault(against(calling("hang"), [4], timeout=1))
    assert fault.kind == "crash" and "no answer in 1 seconds" in fault.explanation


def test_a_refusal_is_no_fault_but_nothing_is_vouched_for():
    f = defined(x).gpu_tile(x, y, 4, hl.TailStrategy.GuardWithIf)
    report = against(f, [[3], [8]])
    assert (report.ok, report.faults, "halide" in report.checks) == (False, [], False)
    assert [one.sizes for one in report.refused] == [(3,), (8,)]
    assert "since Halide refused" in str(report) and "Halide refused [3], [8]: " in str(report)


def test_a_python_stage_cannot_be_handed_over():
    f = hl.Func("f")
    f.define_extern(lambda region: np.zeros(len(region[0]), np.int32), [], hl.Int(32), 1)
    assert "a Python function computes" in against(f, [2]).refused[0].reason


def test_halide_is_not_asked_about_what_has_no_meaning():
    report = against(defined(x + (2**31 - 2)), [4])
    assert [fault.kind for fault in report.faults] == ["overflow"] and "halide" not in report.checks


def test_a_missing_halide_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.undo()  # so that it starts a process
    (tmp_path / "halide.py").write_text("from pyhalide import *")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'pyhalide\[halide\]'"):
        against(defined(x))


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="not 'tvm'"):
        hl.check(defined(x), against="tvm")
    with pytest.raises(ValueError, match="timeout is a positive number"):
        against(defined(x), timeout=0)
    with pytest.raises(ValueError, match="nothing to reproduce"):
        hl.check(defined(x), [1], engines=[]).reproducer()


def test_halide_writes_no_file_that_a_pipeline_names(tmp_path):
    f = defined(x).compute_root()
    f.debug_to_file(tmp_path / "f.npy")
    pipeline = hl.Pipeline(defined(f[x] + 1, "g"))
    with pytest.warns(RuntimeWarning, match="will not be done"):
        loaded = hl.deserialize_pipeline(hl.serialize_pipeline(pipeline))
    assert "loaded the file itself" in str(against(loaded, [2])) and against(pipeline, [2]).ok
    assert not list(tmp_path.iterdir())


def _as_a_symbol(record):
    for call in records_in(func_in(record, "f").init_def):
        if call.table == "Call" and call.name == "abs":
            call.call_type = "Extern"


def _in_a_field_that_we_skip(record):
    (call,) = func_in(record, "f").init_def.values
    func_in(record, "f").extern_proxy_expr = type(call)("Call", **{**vars(call), "name": "getpid"})


@pytest.mark.parametrize("edit", [_as_a_symbol, _in_a_field_that_we_skip])
def test_halide_gets_no_file_that_would_have_it_call_a_symbol(edit):
    report = against(
        hl.deserialize_pipeline(edited(hl.Pipeline(defined(hl.abs(x - 1))), edit)), [3]
    )
    assert report.ok and "as source, and not the file: it has Halide call" in str(report)


def test_halide_gets_no_copy_whose_device_is_an_address_in_the_file():
    def edit(record):
        address = Record("UIntImm", value=8, type=write_type(ir.UINT64))
        device = Record("Reinterpret", value=address, type=write_type(ir.HANDLE))
        copy = func_in(record, "g")
        copy.extern_function_name = "halide_buffer_copy"
        copy.extern_arguments = [
            Record("ExternFuncArgument", arg_type="FuncArg", func_index=0),
            Record("ExternFuncArgument", arg_type="ExprArg", expr=device),
        ]

    pipeline = hl.Pipeline(defined(defined(x).compute_root()[x], "g"))
    report = against(hl.deserialize_pipeline(edited(pipeline, edit)), [3])
    assert report.ok and "not the file: it calls the native function" in str(report)
