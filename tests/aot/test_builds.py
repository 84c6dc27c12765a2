"""What programs that were written for Halide's libraries ask of pyhalide's."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.libraries import _instructions
from pyhalide.codegen.c.target import runnable_targets
from pyhalide.graph import View
from pyhalide.host import symbols
from tests.aot.harness import WARNINGS, Compiled, run
from tests.aot.test_files import main

x, y = hl.Var("x"), hl.Var("y")


@hl.generator("aot_shifter")
class Shifter:
    source = hl.InputBuffer(hl.Int(32), 2)
    amount = hl.InputScalar(hl.Int(32))
    result = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self):
        shifted = hl.Func("shifted")
        shifted[x, y] = self.source[x, y] + self.amount
        self.result[x, y] = shifted[x, y]
        shifted.compute_at(self.result.parallel(y), y)
        self.add_requirement(self.amount > 0, "too low")
        self.source.dim(0).set_bounds(0, 8).dim(1).set_estimate(0, 4)
        self.result.set_estimates([(0, 8), (0, 4)])
        self.amount.set_estimate(1)


THREADS = r"""
#include "aot_shifter.h"
#include <stdio.h>

int omp_get_num_threads(void);
static int team;

static void *counting_malloc(void *user_context, size_t bytes) {
  __atomic_store_n(&team, omp_get_num_threads(), __ATOMIC_RELAXED);
  return halide_default_malloc(user_context, bytes);
}

static int threads(void) {
  int32_t cells[2][4][8] = {{{0}}};
  halide_dimension_t dim[] = {{0, 8, 1, 0}, {0, 4, 8, 0}};
  halide_buffer_t in = {0, 0, (uint8_t *)cells[0], 0, {halide_type_int, 32, 1}, 2, dim, 0};
  halide_buffer_t out = in;
  out.host = (uint8_t *)cells[1];
  return aot_shifter(&in, 7, &out) || cells[1][3][7] != 7 ? -1 : team;
}

int main(void) {
  halide_set_custom_malloc(counting_malloc);
  printf("%d", threads());
  for (int count = 3; count >= -1; count -= 2) {
    halide_set_num_threads(count);
    printf(" %d", threads());
  }
  printf(", was %d", halide_set_num_threads(0));
  printf(", %d", threads());
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_c99_program_sets_the_threads_and_wraps_the_allocator(tmp_path, monkeypatch, compiler):
    main(monkeypatch, tmp_path, "-g aot_shifter -e c_source,c_header target=host")
    (tmp_path / "main.c").write_text(THREADS)
    sources = "main.c", "aot_shifter.halide_generated.c"
    run(compiler, "-std=c99", "-fopenmp", *WARNINGS, *sources, cwd=tmp_path)
    openmp = {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
    for setting, default in ("0", 4), ("2", 2):
        done = run(tmp_path / "a.out", env={**os.environ, **openmp, "HL_NUM_THREADS": setting})
        assert done.stdout == f"{default} 3 1 1, was 1, {default}"
        assert done.stderr.count("must be 0 or more") == 1


def test_halides_rungen_runs_a_library_on_its_estimates(tmp_path, monkeypatch):
    theirs = Path(pytest.importorskip("halide").__file__).parent
    main(monkeypatch, tmp_path, "-g aot_shifter target=host")
    flags = "-std=c++17", f"-I{theirs}/include", "-DHALIDE_NO_PNG", "-DHALIDE_NO_JPEG", "-fopenmp"
    parts = theirs / "share/tools/RunGenMain.cpp", "aot_shifter.registration.cpp", "aot_shifter.a"
    run("g++", *flags, *parts, "-ldl", cwd=tmp_path)
    words = "source=constant:5:estimate amount=estimate result=out.npy --output_extents=estimate"
    done = run(tmp_path / "a.out", *words.split(), "--track_memory", cwd=tmp_path)
    assert "Maximum Halide memory" in done.stdout
    assert (tmp_path / "out.npy").read_bytes().endswith(np.full(32, 6, np.int32).tobytes())


def test_a_generators_failures_name_its_own_lines(tmp_path, monkeypatch):
    main(monkeypatch, tmp_path, "-g aot_shifter -e c_source target=host")
    text = (tmp_path / "aot_shifter.halide_generated.c").read_text()
    lines = Path(__file__).read_text().splitlines()
    for call, message in (
        ("InputBuffer", "Constraint violated: source.stride.0"),
        ("add_requirement", "Requirement Failed"),
    ):
        number = next(k for k, line in enumerate(lines, 1) if call in line)
        assert f"test_builds.py:{number}: {message}" in text


def test_a_type_without_its_lanes_is_named_as_the_cause(tmp_path):
    f = hl.Func()
    f[x] = x
    entry, cells = Compiled(tmp_path, f, []), np.zeros(2, np.int32)
    buffer = symbols._buffer(hl.Int(32)._type, View(cells, (0,)))
    buffer.lanes = 0
    assert entry(ctypes.byref(buffer)) == -3
    assert entry.errors[0][1].endswith("has 0 lanes. It must have 1.")


@pytest.mark.hardware
def test_the_host_target_has_all_the_instructions_that_native_uses():
    assert _instructions(hl.get_host_target()) == runnable_targets()[-1]
