"""Where the buffers lie, what they start with, and the files that Halide's C++ writes."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl

RAMP = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)
STENCIL = """
    a, f = hl.ImageParam(hl.UInt(8), 3, "a"), hl.Func("f")
    f[x, y, c] = a[x - 1, y - 2, c]
"""
IN_PLACE = """
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = hl.undef(hl.Int(32))
    f[x] += x
    g[x, y] = x + y
    p = hl.Pipeline([g, f])
"""


def test_a_size_can_have_mins_and_leave_out_the_channels(command, script):
    script(STENCIL)
    np.save("a.npy", RAMP)
    assert command("run p.py:f --input a.npy --size 3x2+2+3 -o out.npy").ok
    assert np.array_equal(np.load("out.npy"), RAMP[:, 1:3, 1:4])
    (run,) = command("check p.py:f --size 3x2x1-4+3 --engine vm --json").ok.json["runs"]
    assert (run["sizes"], run["mins"]) == ([3, 2, 1], [-4, 3, 0])


@pytest.mark.parametrize("arguments", ["--input a.npy", "--size 3x2x1"])
def test_an_archive_repeats_a_run_whose_buffers_are_off_the_origin(command, script, arguments):
    script(STENCIL)
    np.save("a.npy", RAMP)
    assert command(f"run p.py:f {arguments} -o first.npz").ok
    assert command("run p.py:f --inputs first.npz -o second.npz").ok
    first, second = (
        {k: v.tolist() for k, v in np.load(n).items()} for n in sorted(Path().glob("*z"))
    )
    assert first == second and any(key.startswith("mins_") for key in first)


@pytest.mark.parametrize("sizes", ["--size 3x2 --size 4", "--size 3x2 --size 4+1"])
def test_outputs_start_undefined_wherever_they_lie(command, script, sizes):
    script(IN_PLACE)
    ended = command(f"check p.py:p {sizes} --engine vm --reproducer fault.py --json")
    assert [fault["kind"] for fault in ended.json["faults"]] == ["uninitialized"]
    with pytest.raises(AssertionError, match="uninitialized"):
        runpy.run_path("fault.py")
    assert command(f"show p.py:p {sizes} --html -o a.html").status == 1


def test_a_script_gives_memory_to_outputs_that_have_none():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = 2 * x
    shape, scope = hl.Buffer.make_bounds_query(hl.Int(32), [3]).translated([1]), {}
    exec(hl.oracle.as_python(f, shape), scope)
    assert np.asarray(scope["outputs"][0]).tolist() == [2, 4, 6]


def test_an_output_is_updated_in_place_or_there_is_a_warning(command, script):
    script(IN_PLACE)
    assert "give --input f=PATH" in command("run p.py:p --size 3x2 --size 4").ok.err
    np.save("start.npy", np.int32([10, 20, 30]))
    assert not command("run p.py:p --size 3x2 --input f=start.npy -o f=out.npy").ok.err
    assert np.load("out.npy").tolist() == [10, 21, 32]
    assert command("check p.py:p --size 3x2 --input f=start.npy --engine vm").ok


@pytest.mark.parametrize("extents", [[5], [5, 4], [12, 4, 3]])
def test_an_array_that_halide_wrote_is_not_scrambled(command, script, extents):
    import halide

    f, g, at = halide.Func(), halide.Func(), [halide.Var() for _ in extents]
    f[at] = sum(100**d * var for d, var in enumerate(at))
    g[at] = f[at]
    f.compute_root().debug_to_file("dump.npy")
    expected = np.array(g.realize(extents))
    script(f"a, f = hl.ImageParam(hl.Int(32), {len(at)}), hl.Func(); f[hl._] = a[hl._]")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert command("run p.py:f --input dump.npy -o out.npy").ok
    assert np.array_equal(np.load("out.npy"), expected)


def test_an_input_may_have_an_equals_sign_in_its_name(command, script):
    script(STENCIL)
    np.save("ISO=100.npy", RAMP)
    assert "Made up" not in command("run p.py:f --input ISO=100.npy").ok.out


@pytest.mark.parametrize("text", ["1e39", "9" * 400])
def test_a_param_does_not_become_infinite(command, script, text):
    script("f = hl.Func('f'); f[()] = hl.Param(hl.Float(32), 'k')")
    assert "too large for float32" in command(f"run p.py:f --param k={text}").refusal
