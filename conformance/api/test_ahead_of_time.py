"""Pipelines as C functions. One object file calls both pyhalide's and Halide's."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

TRANSCRIPT = """\
run: 0, 0 reported, 0 leaked
values: 1.5 5.5 55, 1 50
allocations: 1
image: type 1.8 (-3 6 1) (0 2 6)
untouched: type 2.32 (-3 5 1) (0 2 5)
input query: 0, 0 reported, 0 leaked
image: type 1.8 (-2 5 1) (0 2 5)
second: type 1.8 (-2 4 1) (0 2 4)
whole query: 0, 0 reported, 0 leaked
query against a constraint: -7, 1 reported, 0 leaked
null: -12, 1 reported, 0 leaked
low gain: -9, 1 reported, 0 leaked
high gain: -10, 1 reported, 0 leaked
type: -3, 1 reported, 0 leaked
dimensions: -43, 1 reported, 0 leaked
small input: -4, 1 reported, 0 leaked
narrower than a vector: -4, 1 reported, 0 leaked
negative extent: -28, 1 reported, 0 leaked
stride: -8, 1 reported, 0 leaked
min: -8, 1 reported, 0 leaked
tuple: -8, 1 reported, 0 leaked
alignment: -24, 1 reported, 0 leaked
huge stride: -5, 1 reported, 0 leaked
huge extents: -6, 1 reported, 0 leaked
on a device: -34, 1 reported, 0 leaked
dirty: -44, 1 reported, 0 leaked
no memory: -11, 1 reported, 0 leaked
printed: 15 is 100% of 7.500000
picky: 0, 0 reported, 0 leaked
require: -27, 1 reported, 0 leaked
bound: -2, 1 reported, 0 leaked
specialize_fail: -31, 1 reported, 0 leaked
factor: -46, 1 reported, 0 leaked
fold: -26, 1 reported, 0 leaked
bound_storage: -45, 1 reported, 0 leaked
scale, version 1: image/1/2/1.8 gain/0/0/2.32 scaled.0/2/2/2.32 scaled.1/2/2/1.8
gain from 0 to 4, width about 640
"""


@pytest.fixture(params=["vm", "halide"])
def module(request):
    """No engine takes part, so one of them stands for pyhalide."""
    halide = pytest.importorskip("halide")
    return halide if request.param == "halide" else importlib.import_module("pyhalide")


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    headers = Path(pytest.importorskip("halide").__file__).with_name("include")
    source, result = Path(__file__).with_name("caller.c"), tmp_path_factory.mktemp("c") / "caller.o"
    subprocess.run(["cc", "-c", f"-I{headers}", source, "-o", result], check=True)
    return result


def scale(hl):
    x, y = hl.Var("x"), hl.Var("y")
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gain")
    wide, scaled = hl.Func("wide"), hl.Func("scaled")
    wide[x, y] = hl.f32(image[x, y]) * gain
    scaled[x, y] = wide[x, y] + wide[x + 1, y], image[x, y]
    wide.compute_root()
    scaled.vectorize(x, 4).parallel(y)
    gain.set_range(0, 4)
    image.set_host_alignment(16).dim(1).set_min(0)
    image.dim(0).set_estimate(0, 640)
    return scaled, [image, gain]


def picky(hl):
    x, xi = hl.Var("x"), hl.Var("xi")
    names = "most", "bound", "fails", "factor", "reach", "room"
    params = [hl.Param(hl.Bool() if name == "fails" else hl.Int(32), name) for name in names]
    most, bound, fails, factor, reach, room = params
    ramp, window, sums, out = hl.Func(), hl.Func(), hl.Func(), hl.Func()
    ramp[x] = x
    window[x] = ramp[x]
    sums[x] = hl.require(x < most, window[x] + window[x + reach])
    out[x] = hl.print_when(x == 7, sums[x], "is 100% of", x + 0.5)
    ramp.compute_root().bound(x, 0, bound).specialize(~fails)
    ramp.specialize_fail("it was told to")
    window.store_root().compute_at(sums, x).fold_storage(x, 4)
    sums.compute_root().bound_storage(x, room)
    out.split(x, x, xi, factor, hl.TailStrategy.GuardWithIf)
    return hl.Pipeline(out), params


def test_one_caller_links_to_either(module, caller, tmp_path):
    (scaled, arguments), (fussy, params) = scale(module), picky(module)
    scaled.compile_to_static_library(str(tmp_path / "scale"), arguments, "scale")
    fussy.compile_to_file(str(tmp_path / "picky"), params, "picky")
    assert (tmp_path / "scale.h").exists() and (tmp_path / "picky.h").exists()
    link = ["cc", caller, "picky.o", "scale.a", "-o", "program", "-fopenmp", "-lm", "-ldl"]
    subprocess.run(link, cwd=tmp_path, check=True)
    transcript = subprocess.check_output([tmp_path / "program"], text=True)
    assert transcript.replace(f"{scaled.name()}.", "scaled.") == TRANSCRIPT


def test_each_kind_of_file(module, tmp_path, monkeypatch):
    hl, kinds = module, module.OutputFileType
    monkeypatch.chdir(tmp_path)
    x, f, bare = hl.Var("x"), hl.Func("f"), hl.Target("host-no_runtime")
    f[x] = x
    f.compile_to_c("a.c", [], "in_source", bare)
    f.compile_to_header("a.h", [], "in_header", bare)
    f.compile_to_assembly("a.s", [], "in_assembly", bare)
    f.compile_to_object("a.o", [], "in_object", bare)
    f.compile_to({kinds.stmt: "a.stmt", kinds.registration: "a.cpp"}, [], "registered", bare)
    hl.compile_standalone_runtime("runtime.o", hl.get_host_target())
    assert "int in_source(struct halide_buffer_t *" in Path("a.c").read_text()
    assert "int in_header(struct halide_buffer_t *" in Path("a.h").read_text()
    assert "in_assembly:" in Path("a.s").read_text()
    assert "registered_argv" in Path("a.cpp").read_text() and "for" in Path("a.stmt").read_text()
    symbols = {o: subprocess.check_output(["nm", o], text=True) for o in ("a.o", "runtime.o")}
    assert " T in_object\n" in symbols["a.o"] and " W halide_malloc\n" not in symbols["a.o"]
    assert " W halide_malloc\n" in symbols["runtime.o"]


def test_main_compiles_a_generator(module, tmp_path, monkeypatch):
    hl = module

    @hl.generator("offset_for_main")
    class Offset:
        amount = hl.GeneratorParam(1)
        source = hl.InputBuffer(hl.Int(32), 1)
        result = hl.OutputBuffer(hl.Int(32), 1)

        def generate(self):
            x = hl.Var("x")
            self.result[x] = self.source[x] + self.amount

    flags = ["-g", "offset_for_main", "-f", "offset", "-n", "lib", "-e", "h,stmt"]
    settings = ["target=host-no_runtime", "amount=4321"]
    monkeypatch.setattr(sys, "argv", ["generator", *flags, "-o", str(tmp_path), *settings])
    hl.main()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lib.h", "lib.stmt"]
    assert "int offset(struct halide_buffer_t *" in (tmp_path / "lib.h").read_text()
    assert "4321" in (tmp_path / "lib.stmt").read_text()
