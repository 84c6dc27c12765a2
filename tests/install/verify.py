"""Tries an installed pyhalide, from a folder outside the checkout. It needs only NumPy.

With --serial, the installation should have been built without OpenMP.
"""

import ctypes
import importlib
import json
import os
import pkgutil
import re
import subprocess
import sys
import sysconfig
import tempfile
import threading
import warnings
from pathlib import Path

import numpy as np

import pyhalide as hl

HERE = Path(__file__).parent.resolve()
BIN = Path(sysconfig.get_path("scripts"))
IS_SERIAL = sys.argv[1:] == ["--serial"]
EXTRAS = {
    "cuda",
    "distributed",
    "flatbuffers",
    "halide",
    "hypothesis",
    "imageio",
    "pyopencl",
    "tqdm",
}

SCRIPT = """
import pyhalide as hl

x, y = hl.vars("x y")
rows, blur, racy = hl.funcs("rows blur racy")
rows[x, y] = x * y
blur[x, y] = rows[x, y - 1] + rows[x, y + 1]
rows.compute_at(blur, y).vectorize(x, 4)

r = hl.RDom([(0, 8)])
racy[x] = 0
racy[x] += r
racy.update().allow_race_conditions().parallel(r)
"""

x, y = hl.vars("x y")


def without_a_compiler(program, *arguments, status=0):
    environment = {**os.environ, "PATH": str(BIN)}
    environment.pop("CC", None)
    command = [BIN / program, *arguments]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout


def stencil():
    rows, blur = hl.funcs("rows blur")
    rows[x, y] = hl.sqrt(hl.f32(x * x + y * y))
    blur[x, y] = rows[x, y - 1] + rows[x, y + 1]
    return blur


def check_that_it_is_the_installed_copy():
    assert Path(hl.__file__).is_relative_to(sysconfig.get_path("platlib"))


def check_the_first_example_of_the_readme():
    readme = (HERE.parents[1] / "README.md").read_text(encoding="utf-8")
    without_a_compiler("python", "-c", re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])


def check_the_command():
    Path("script.py").write_text(SCRIPT)
    assert "blur: ok" in without_a_compiler("pyhalide", "check", "script.py:blur")
    assert "race" in without_a_compiler("pyhalide", "check", "script.py:racy", status=1)
    without_a_compiler("pyhalide", "run", "script.py:blur", "--size", "4x4", "--output", "blur.npy")
    assert np.load("blur.npy")[3, 2] == 12


def check_info():
    about = json.loads(without_a_compiler("pyhalide", "info", "--json"))
    assert (about["compiler"], about["engines"]) == (None, ["algorithm", "reference", "vm"])
    assert (about["openmp"], about["threads"]) == ((False, 1) if IS_SERIAL else (True, 2))
    assert ("without OpenMP" in without_a_compiler("pyhalide", "info")) == IS_SERIAL


def check_that_each_module_imports():
    for module in pkgutil.walk_packages(hl.__path__, "pyhalide."):
        try:
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        except ImportError as error:
            cause = error.__cause__ or error.__context__ or error
            assert cause.name.partition(".")[0] in EXTRAS, (module.name, error)


def check_the_tools_that_read_package_data():
    blur = stencil()
    expected = np.array(blur.realize([64, 64], engine="algorithm"))
    blur.autoschedule([64, 64])
    for engine in "vm", "native":
        assert np.array_equal(blur.realize([64, 64], engine=engine), expected)
    assert "<script" in hl.visualize(blur, [64, 64])._repr_html_().replace("&lt;", "<")
    blur.compile_to_c("blur.c", [], "blur")
    subprocess.run(["cc", "-fsyntax-only", "blur.c"], check=True)


def check_threads_beside_another_openmp():
    """A repaired wheel has an OpenMP of its own, so the process then has two."""
    flags = ["-fopenmp", "-shared", "-fPIC", "-o", "other.so"]
    subprocess.run(["cc", HERE / "other_openmp.c", *flags], check=True)
    count_threads = ctypes.CDLL("./other.so").count_threads
    for engine in "vm", "native":
        meeting, threads = threading.Barrier(1 if IS_SERIAL else 2, timeout=120), set()

        def row(region, meeting=meeting, threads=threads):
            threads.add(threading.get_ident())
            meeting.wait()
            return np.full((1, len(region[0])), count_threads(), np.int32)

        rows = hl.Func()
        rows.define_extern(row, [], hl.Int(32), 2)
        f = hl.lambda_func(x, y, rows[x, y]).parallel(y)
        rows.compute_at(f, y)
        assert count_threads() == 3
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            counts = np.asarray(f.realize([1, 2], engine=engine))
        # Inside a loop of the same OpenMP, another gets one thread.
        assert set(counts.flat) <= {1, 3} and len(threads) == meeting.parties
        assert any("without OpenMP" in str(one.message) for one in heard) == IS_SERIAL
        assert count_threads() == 3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(PYHALIDE_CACHE_DIR=f"{folder}/cache", HL_NUM_THREADS="2")
        for name, check in [*globals().items()]:
            if name.startswith("check_"):
                print(name.replace("_", " "), flush=True)
                check()
