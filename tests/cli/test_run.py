"""`run`: arguments in, and outputs out."""

import ctypes
import io
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl

PHOTO = np.array([[1, 2, 3], [40, 50, 60]], np.uint8)
BLURRED = np.array([[3, 5, 6], [90, 110, 120]])

SEVERAL = """
    data = hl.ImageParam(hl.Float(32), 1, "data")
    r = hl.RDom([(0, data.width())])
    total, pair, running = hl.Func("total"), hl.Func("pair"), hl.Func("running")
    total[()] = hl.sum(data[r])
    pair[x, y] = (x + y, hl.u8(x))
    running[x] = hl.undef(hl.Float(32))
    running[x] += data[x]
    p = hl.Pipeline([total, pair, running])
"""


@pytest.mark.parametrize("engine", ["algorithm", "reference", "vm", "native"])
def test_the_output_has_the_size_of_the_input(command, blur, engine):
    np.save("in.npy", PHOTO)
    ended = command(
        f"run p.py:blur --input in.npy --param gain=2 -o O.NPY --engine {engine} --json"
    )
    assert np.array_equal(np.load("O.NPY"), 2 * BLURRED)
    summary = {"name": "blur", "type": "int32", "sizes": [3, 2], "mins": [0, 0]}
    summary |= {"lowest": 6, "highest": 240, "not_finite": 0, "files": ["O.NPY"]}
    assert ended.json == {"version": 1, "ok": True, "engine": engine} | {
        "outputs": [summary],
        "notes": [],
    }


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda data: data.astype(">u2")])
def test_any_layout_of_an_array_will_do(command, script, layout):
    script("a = hl.ImageParam(hl.UInt(16), 2, 'a'); f = hl.Func('f'); f[x, y] = a[x, y]")
    np.save("in.npy", layout(PHOTO.astype(np.uint16)))
    assert command("run p.py:f --input a=in.npy -o out.npy").ok
    assert np.array_equal(np.load("out.npy"), PHOTO)


def test_flags_override_an_archive(command, blur):
    np.savez("in.npz", in_photo=0 * PHOTO, in_gain=5, out_0=np.zeros((1, 2), np.int32), tolerance=1)
    np.save("in.npy", PHOTO)
    assert command("run p.py:blur --inputs in.npz --input in.npy -o out.npy").ok
    assert np.load("out.npy").tolist() == [[15, 25]]
    assert command(
        "run p.py:blur --inputs in.npz --input in.npy --param gain=1 --size 3,2 -o o.npy"
    ).ok
    assert np.array_equal(np.load("o.npy"), BLURRED)


def test_an_archive_gives_each_output_its_shape_and_start(command, script):
    script(SEVERAL)
    given = {"in_data": np.float32([1, 2, 4]), "init_3": np.float32([10, 20])}
    np.savez("in.npz", **given, out_1=np.zeros((1, 2), np.int32))
    assert command("run p.py:p --inputs in.npz -o all.npz -o pair.1=second.npy").ok
    assert {key: array.tolist() for key, array in np.load("all.npz").items()} == {
        **{"version": 1, "in_data": [1, 2, 4], "init_3": [10, 20]},
        **{"out_0": 7, "out_1": [[0, 1]], "out_2": [[0, 1]], "out_3": [11, 22]},
    }
    assert np.load("second.npy").dtype == np.uint8


SHIFTED = """
    a, f = hl.ImageParam(hl.UInt(8), 1, "a"), hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[x] += a[x - 1] * hl.Param(hl.Int(32), "gain") + x
"""


def test_an_archive_of_version_1_is_still_read(command, script):
    script(SHIFTED)
    stored = Path(__file__).with_name("arguments_1.npz")
    assert command("run", "p.py:f", "--inputs", str(stored), "-o", "f.npy").ok
    assert np.load("f.npy").tolist() == [113, 224]
    np.savez("later.npz", **{**np.load(stored), "version": 2, "new_key": 0})
    assert "version is 2, and this pyhalide reads 1" in command("run p.py:f --inputs later.npz").err


def test_starting_contents_can_have_mins(command, script):
    script(SHIFTED)
    given = {"in_a": np.uint8([1, 2]), "in_gain": 10, "init_0": np.int32([100, 200])}
    np.savez("in.npz", **given, mins_in_a=[2], mins_out_0=[3])
    assert command("run p.py:f --inputs in.npz -o f.npy").ok
    assert np.load("f.npy").tolist() == [113, 224]


def test_each_output_can_have_its_own_size(command, script):
    script(SEVERAL)
    outputs = command("run p.py:p --size 4x2 --size running=5 --json").ok.json["outputs"]
    assert [one["sizes"] for one in outputs] == [[], [4, 2], [4, 2], [5]]
    assert "running needs a size too" in command("run p.py:p --size 4x2").refusal
    assert (
        "total, pair.0, pair.1, running"
        in command("run p.py:p --size 4x2 --size 5 -o a.npy").refusal
    )


def test_what_was_made_up_is_named_and_can_be_run_again(command, blur):
    assert "Made up photo (5x4), gain = 3." in command("run p.py:blur --size 5x4 -o a.npz").ok.out
    made = np.load("a.npz")
    wide = np.pad(made["in_photo"].astype(int), [(0, 0), (0, 1)], "edge") * made["in_gain"]
    assert np.ptp(wide) and np.array_equal(made["out_0"], wide[:, :-1] + wide[:, 1:])
    assert "Made up" not in command("run p.py:blur --inputs a.npz -o b.npz").ok.out
    assert np.array_equal(np.load("b.npz")["out_0"], made["out_0"])


@pytest.mark.parametrize(
    ("definition", "sizes", "mins"),
    [
        ("a[x, y] + a[x + 2, y + 1]", [14, 7], [0, 0]),
        ("a[x - 1, y - 2] + a[x + 1, y + 2]; f.vectorize(x, 8)", [14, 4], [1, 2]),
        ("a[4 * x + 3, 4 * y]", [4, 2], [0, 0]),
        ("a[0, 0]; f.bound(x, 2, 3); f.set_estimate(y, 0, 100)", [3, 8], [2, 0]),
    ],
)
def test_with_no_size_the_output_is_what_the_input_allows(command, script, definition, sizes, mins):
    script(f"a = hl.ImageParam(hl.UInt(8), 2, 'a'); f = hl.Func('f'); f[x, y] = {definition}")
    np.save("in.npy", np.ones((8, 16), np.uint8))
    (output,) = command("run p.py:f --input in.npy --json").ok.json["outputs"]
    assert (output["sizes"], output["mins"]) == (sizes, mins)


def test_with_no_input_the_size_is_the_estimate(command, script):
    script("f = hl.Func('f'); f[x] = 1.0 / hl.f32(x); f.set_estimate(x, 0, 5)")
    assert "f: float32 5, values 0.25 to 1, 1 NaN or infinite\n" in command("run p.py:f").ok.out


def test_buffers_get_the_layout_that_the_pipeline_demands(command, script):
    script("""
        a, f = hl.ImageParam(hl.UInt(8), 3, "a"), hl.Func("f")
        f[x, y, c] = a[x + 5, y, 2 - c]
        a.dim(0).set_min(5)
        for buffer in a, f.output_buffer():
            buffer.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
    """)
    np.save("in.npy", planes := np.arange(24, dtype=np.uint8).reshape(3, 2, 4))
    assert command("run p.py:f --input in.npy --size 4x2x3 -o out.npy").ok
    assert np.array_equal(np.load("out.npy"), planes[::-1])
    np.save("in.npy", planes[:2])
    words = "in.npy has the size 4x2x2, but input a wants 3 in dimension 2."
    assert command("run p.py:f --input in.npy").refusal == words


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("Bool()", "True", True),
        ("UInt(64)", "18446744073709551615", 2**64 - 1),
        ("Int(32)", "010", 10),
        ("Int(32)", "1e3", 1000),
        ("Float(64)", "0.1", 0.1),
        ("Float(32)", "-inf", -np.inf),
    ],
)
def test_params_keep_their_values(command, script, type_, text, value):
    script(f"f = hl.Func('f'); f[()] = hl.Param(hl.{type_}, 'k')")
    assert command(f"run p.py:f --param k={text} -o out.npy").ok
    assert np.load("out.npy").item() == value


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Nothing says how large blur is. Give a size, as in --size 64x64."),
        (
            "--size 4",
            "Nothing says how large blur is in dimension 1. Give a size, as in --size 4x64",
        ),
        ("--size 4x4x4", "--size 4x4x4 has 3 dimension(s), but output blur has 2."),
        ("--size 4x4+1+1+1", "is not a size such as"),
        ("--size 4x4+2147483646", "beyond the range of int32"),
        ("--inputs mins.npz", "mins_in_photo in mins.npz is not a list of 2 integer(s)."),
        ("--inputs stray.npz", "it has the key mins_out_0, but no out_0."),
        ("--input blur=in.npy", "in.npy is uint8 of size 3x2, but output blur wants int32"),
        ("--input in.npy -o in.npy", "Can't write in.npy: it is an input."),
        ("--inputs start.npz -o ./start.npz", "it is an input."),
        ("--size 2x2 -o o.npy -o ./o.npy", "--output names ./o.npy twice."),
        ("--size 4x-1", "'4x-1' is not a size such as 640x480"),
        ("--size 4x4 --size 5x5", "--size is given twice for blur."),
        ("--size 3000000000x1", "beyond the range of int32"),
        ("--size wide=4x4", "The pipeline has no output wide. Its outputs: blur."),
        ("--size 30000x30000", "Can't make up the inputs. photo would need the sizes"),
        ("--param gain", "'gain' is not NAME=VALUE"),
        ("--param gain=1,5", "--param gain is '1,5', but a number, true or false is wanted."),
        ("--param gain=1.5", "--param gain is 1.5, but Param gain wants int32: a whole number"),
        ("--param gain=nan", "--param gain is nan, but Param gain wants int32"),
        ("--param gain=1 --param gain=2", "--param is given twice for gain."),
        ("--input image=in.npy", "The pipeline has no input image. Its inputs: photo."),
        ("--input in.npy --input photo=in.npy", "--input is given twice for photo."),
        ("--input none.npy", "Can't read none.npy: No such file or directory."),
        ("--input floats.npy", "is float64 of size 3x2, but input photo wants uint8 with 2 dim"),
        ("--input objects.npy", "Can't read objects.npy: Object arrays cannot be loaded"),
        ("--input short.npy", "Can't read short.npy: "),
        ("--input plain.npz", "A .npz file goes by --inputs."),
        ("--inputs in.npy", "A single array or image goes by --input."),
        ("--inputs plain.npz", "it has the key photo, but keys are in_NAME, out_N and init_N."),
        ("--inputs rank.npz", "in_gain in rank.npz is uint8 of size 3x2, but Param gain wants"),
        (
            "--inputs type.npz",
            "out_0 in type.npz is uint8 of size 3x2, but output blur wants int32",
        ),
        ("--inputs extra.npz", "out_1 in extra.npz is for no output"),
        ("--inputs start.npz --size 2x2", "has the size 3x2, but output blur is to have 2x2."),
        ("--size 2x2 -o none/out.npy", "Can't write none/out.npy: there is no folder none."),
        ("--size 2x2 -o .", "Can't write .: it is a folder."),
        ("--size 2x2 -o ./p.py", "it is the pipeline itself."),
        ("--size 2x2 -o out.txt", "its suffix is not .npy, .npz or that of an image"),
        ("--size 2x2 -o blur=out.npz", "A .npz file takes all the outputs."),
    ],
)
def test_bad_arguments_are_refused_in_one_line(command, blur, arguments, words):
    np.save("in.npy", PHOTO)
    np.save("floats.npy", PHOTO / 2)
    np.save("objects.npy", np.array([{}]))
    Path("short.npy").write_bytes(Path("in.npy").read_bytes()[:-1])
    for name, key in ("plain", "photo"), ("rank", "in_gain"), ("type", "out_0"), ("extra", "out_1"):
        np.savez(name, **{key: PHOTO})
    np.savez("mins", in_photo=PHOTO, mins_in_photo=[0.5, 1])
    np.savez("stray", mins_out_0=[1, 1])
    np.savez("start", init_0=PHOTO.astype(np.int32))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in command(f"run p.py:blur {arguments}").refusal
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_array_that_claims_to_be_vast_is_refused(command, blur):
    header = io.BytesIO()
    layout = {"descr": "|u1", "fortran_order": False, "shape": (2**30, 2**30)}
    np.lib.format.write_array_header_1_0(header, layout)
    Path("in.npy").write_bytes(header.getvalue())
    assert command("run p.py:blur --input in.npy").refusal.startswith("Can't read in.npy")


def test_an_unused_key_gets_a_warning(command, blur):
    np.savez("in.npz", in_photo=PHOTO, in_gian=2)
    ended = command("run p.py:blur --inputs in.npz").ok
    assert ended.err == "pyhalide: warning: The pipeline does not use in_gian in in.npz.\n"


def test_a_run_that_fails_is_a_fault_and_writes_nothing(command, script):
    script("""
        def stage(region):
            raise KeyError("lost")

        f, g, a = hl.Func("f"), hl.Func("g"), hl.ImageParam(hl.UInt(8), 2, "a")
        f[x, y] = a[x + 1, y]
        g.define_extern(stage, [], hl.Int(32), 2)
    """)
    np.save("in.npy", PHOTO)
    for arguments, words in (
        ("f --input in.npy", "Input buffer a"),
        ("g", "p.py:5: KeyError: 'lost'"),
    ):
        ended = command(f"run p.py:{arguments} --size 3x2 -o out.npy")
        assert ended.status == 1 and words in ended.err and "Traceback" not in ended.err
    assert not Path("out.npy").exists()


@pytest.fixture
def func():
    f, x = hl.Func("f"), hl.Var("x")
    f[x] = hl.ImageParam(hl.Int(32), 1, "a")[x] * hl.Param(hl.Int(32), "k")
    return f


def test_a_file_runs_whatever_it_is_called(command, func):
    hl.serialize_pipeline(hl.Pipeline(func), "a:b=c.HLPIPE")
    np.savez("in.npz", in_a=np.int32([1, 2]), in_k=np.int32(3))
    assert command("run a:b=c.HLPIPE --inputs in.npz -o ./x=y.npy").ok
    assert np.load("x=y.npy").tolist() == [3, 6]


def test_a_damaged_file_is_refused_in_one_line(command, func):
    whole = hl.serialize_pipeline(hl.Pipeline(func))
    for content in whole[: len(whole) // 2], b"", b"import halide":
        Path("p.hlpipe").write_bytes(content)
        assert command("run p.hlpipe --size 2").refusal.startswith("Can't load p.hlpipe: ")
    assert command("run q.hlpipe").refusal == "Can't load q.hlpipe: No such file or directory."


def test_a_file_writes_to_its_path_only_if_allowed(command, func):
    func.debug_to_file("dump.npy")
    hl.serialize_pipeline(hl.Pipeline(func), "p.hlpipe")
    assert "pass --allow-file 'dump.npy'." in command("run p.hlpipe --size 2").ok.err
    assert not Path("dump.npy").exists()
    assert command("run p.hlpipe --size 2 --allow-file dump.npy -o out.npy").ok
    assert np.array_equal(np.load("dump.npy"), np.load("out.npy"))


def test_a_file_calls_its_extern_only_if_allowed(command, monkeypatch):
    calls, f = [], hl.Func("f")
    f.define_extern("fill", [7], hl.Int(32), 1)
    hl.serialize_pipeline(hl.Pipeline(f), "p.hlpipe")

    def fill(number, output):
        calls.append(number.value)
        return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda _: {"fill": fill})
    for name in "run", "check", "profile", "show":
        refusal = command(f"{name} p.hlpipe --size 2 --allow-extern other").refusal
        assert refusal.endswith("pass --allow-extern 'fill'.")
    assert not calls
    assert command("run p.hlpipe --size 2 --allow-extern fill --engine algorithm").ok
    assert set(calls) == {7}
