"""Which files are written, for which machine, and what is refused."""

import platform
import sys

import numpy as np
import pytest

import pyhalide as hl
from tests.aot.harness import run

x, Kind = hl.Var("x"), hl.OutputFileType


def product():
    image, f = hl.ImageParam(hl.Float(32), 1), hl.Func()
    f[x] = image[x] * image[x + 1] + image[x + 2]
    return f.vectorize(x, 16), [image]


@pytest.mark.hardware
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the compiler is not for x86")
@pytest.mark.parametrize(
    ("compiler", "feature", "floats", "present", "absent"),
    [
        ("gcc", "sse41", "strict", "mulps", "%ymm"),
        ("gcc", "avx2", "strict", "%ymm", "vfmadd"),
        ("gcc", "avx2", "relaxed", "vfmadd", "%zmm"),
        ("clang", "avx512_skylake", "strict", "%zmm", "vfmadd"),
        ("clang", "avx2", "relaxed", "vfmadd", "%zmm"),
    ],
)
def test_the_target_picks_the_instructions(
    tmp_path, monkeypatch, compiler, feature, floats, present, absent
):
    for name, value in ("CC", compiler), ("PYHALIDE_FLOATS", floats):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HL_TARGET", f"x86-64-linux-no_runtime-{feature}")
    f, arguments = product()
    f.compile_to_assembly(tmp_path / "f.s", arguments)
    assembly = (tmp_path / "f.s").read_text()
    assert present in assembly and absent not in assembly


def test_an_object_for_another_machine_takes_its_compiler(tmp_path, monkeypatch):
    (f, arguments), path = product(), tmp_path / "f.o"
    monkeypatch.setenv("CC", "clang --target=x86_64-linux-gnu")
    with pytest.raises(hl.HalideError, match=r"arm-64-linux, but the C compiler .* for x86_64"):
        f.compile_to_object(path, arguments, hl.Target("arm-64-linux"))
    monkeypatch.setenv("CC", "clang --target=aarch64-linux-gnu -ffreestanding")
    f.compile_to_object(path, arguments, hl.Target("arm-64-linux-no_runtime"))
    assert path.read_bytes()[18] == 183  # ELF's number for AArch64


def test_strict_floats_refuse_fast_math(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "gcc -ffast-math")
    f, arguments = product()
    with pytest.raises(hl.HalideError, match="leave out -ffast-math"):
        f.compile_to_object(tmp_path / "f.o", arguments)


def extern(function):
    def define(_):
        stage, out = hl.Func(), hl.Func()
        stage.define_extern(function, [], hl.Int(32), 1)
        out[x] = stage.compute_root()[x]
        return {"subject": out}

    return define


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda f: f.compute_root().memoize(), "is memoized"),
        (lambda f: f.trace_stores(), "is traced"),
        (lambda f: f.compute_root().debug_to_file("f.npy"), "has a debug_to_file"),
        (extern(np.zeros), "is the Python function zeros"),
        (extern('"); abort(); ("'), "which is no name in C"),
        (extern("report"), "its own use for the name report"),
        (lambda _: {"target": hl.Target("host-trace_pipeline")}, "it is traced"),
        (lambda _: {"target": hl.Target("host-profile")}, "the profile feature"),
        (lambda _: {"target": hl.Target("host-c_plus_plus_name_mangling")}, "with C linkage"),
        (lambda _: {"fn_name": "a::b"}, "can't be the name of a function"),
        (lambda _: {"fn_name": "switch"}, "can't be the name of a function"),
        (lambda _: {"fn_name": "allocate"}, "its own use for the name allocate"),
        (lambda _: {"arguments": []}, "not found in the argument list"),
        (lambda _: {"outputs": {Kind.c_header: "f.h", Kind.bitcode: "f.bc"}}, "bitcode is not"),
        (lambda _: {"outputs": {Kind.c_header: "f.h", Kind.c_source: "./f.h"}}, "would go to"),
        (lambda _: {"outputs": {Kind.c_header: "nowhere/f.h"}}, "Could not write nowhere/f.h"),
    ],
)
def test_a_refusal_says_why_and_leaves_files_alone(tmp_path, monkeypatch, change, phrase):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.h").write_text("precious")
    p, f, out = hl.Param(hl.Int(32)), hl.Func(), hl.Func()
    f[x] = x + p
    out[x] = f.compute_root()[x]
    call = {
        "outputs": {Kind.c_header: "f.h", Kind.c_source: "f.c"},
        "arguments": [p],
        "fn_name": "g",
    }
    changed = change(f)
    call |= changed if isinstance(changed, dict) else {}
    with pytest.raises(hl.HalideError, match=phrase) as caught:
        call.pop("subject", out).compile_to(**call)
    assert str(caught.value).startswith(__file__)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f.h", "precious")]


@hl.alias(aot_tripler={"factor": 3})
@hl.generator("aot_scaler")
class Scaler:
    factor = hl.GeneratorParam(2)
    source = hl.InputBuffer(hl.Int(32), 1)
    result = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        self.result[x] = self.source[x] * self.factor


def main(monkeypatch, folder, words):
    monkeypatch.setattr(sys, "argv", ["generator", "-o", str(folder), *words.split()])
    hl.main()


def test_main_writes_what_halides_does_by_default(tmp_path, monkeypatch, capsys):
    main(monkeypatch, tmp_path, "target=host-no_runtime -g aot_scaler -v 1 -t 600")
    names = [f"aot_scaler.{suffix}" for suffix in ("h", "a", "registration.cpp")]
    assert capsys.readouterr().out == "".join(f"Generated file: {tmp_path / n}\n" for n in names)
    run("g++", "-Wall", "-Werror", "-fsyntax-only", tmp_path / names[2])
    main(monkeypatch, tmp_path, "-r hooks -e o target=host")
    assert " W halide_malloc" in run("nm", tmp_path / "hooks.o").stdout


def test_main_writes_a_pipeline_file(tmp_path, monkeypatch):
    main(monkeypatch, tmp_path, "-g aot_tripler -e hlpipe,c_source target=host")
    path = tmp_path / "aot_tripler.hlpipe"
    parameters = hl.deserialize_parameters(path)
    parameters["source"].set_buffer(hl.Buffer(np.arange(3, dtype=np.int32)))
    assert np.asarray(hl.deserialize_pipeline(path, parameters).realize([3])).tolist() == [0, 3, 6]
    assert '{"result", ' in (tmp_path / "aot_tripler.halide_generated.c").read_text()


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("target=host", "Either -g or -r"),
        ("-g nothing target=host", "invalid choice: 'nothing'"),
        ("-g aot_scaler", "A target must be specified"),
        ("-g aot_scaler target=host,host", "only one target"),
        ("-g aot_scaler target=toaster", "Did not understand Halide target"),
        ("-g aot_scaler target=host factor", "not of the form NAME=VALUE"),
        ("-g aot_scaler target=host factor=two", "GeneratorParam factor: invalid literal"),
        ("-g aot_scaler target=host size=3", "no GeneratorParam(s) named"),
        ("-g aot_scaler target=host -e bitcode", "-e has no output 'bitcode'"),
        ("-g aot_scaler target=host -o nowhere", "nowhere is not a folder"),
    ],
)
def test_main_exits_with_the_cause(tmp_path, monkeypatch, capsys, words, phrase):
    with pytest.raises(SystemExit) as caught:
        main(monkeypatch, tmp_path, words)
    assert caught.value.code and phrase in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_a_default_name_that_is_also_a_type_gives_way(tmp_path, monkeypatch, name):
    monkeypatch.setattr("pyhalide.api.context._uses_of_name", {})
    f = hl.Func(name)
    f[x] = x
    f.compile_to_c(tmp_path / "f.c", [])
    assert f"int {name}_(" in (tmp_path / "f.c").read_text()
