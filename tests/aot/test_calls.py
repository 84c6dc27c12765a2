"""What a compiled function does, beyond the cases that it shares with Halide's."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from tests.aot.harness import WARNINGS, Compiled, run

ROOT = Path(__file__).parents[2]
x, y = hl.Var("x"), hl.Var("y")


def test_buffers_that_are_not_arguments_are_copied_in(tmp_path):
    tables = [
        np.array([0.1, -0.0, 1e-45], np.float32),
        np.array([np.nan, -np.inf, 0.1]),
        np.array([-(2**63), 2**63 - 1, -1]),
        np.array([0.1, 65504, -2], np.float16),
        np.array([True, False, True]),
        np.arange(-128, 127, dtype=np.int8)[::-100],
    ]
    buffers, f = [hl.Buffer(table) for table in tables], hl.Func()
    for buffer in buffers:
        buffer.set_min([-1])
    f[x] = tuple(buffer[x - 1] for buffer in buffers)
    entry, results = Compiled(tmp_path, f, []), [np.zeros(3, table.dtype) for table in tables]
    assert entry(*results) == 0
    assert [a.tobytes() for a in results] == [a.tobytes() for a in tables]
    assert entry(*(np.zeros(4, table.dtype) for table in tables)) == -4


def test_an_rdom_whose_bounds_are_in_a_buffer(tmp_path):
    counts, which = hl.Buffer(np.array([2, 5], np.int32)), hl.Param(hl.Int(32))
    image, r, f = hl.ImageParam(hl.Int(32), 1), hl.RDom([(0, counts[which])]), hl.Func()
    f[()] = hl.sum(image[r])
    entry, total = Compiled(tmp_path, f, [image, counts, which]), np.zeros((), np.int32)
    values, others = np.arange(1, 9, dtype=np.int32), np.array([3, 9], np.int32)
    assert (entry(values, others, 0, total), total) == (0, 6)
    assert entry(values, others, 1, total) == entry(values, others, 2, total) == -4
    assert entry(values, hl.Buffer.make_bounds_query(hl.Int(32), [2]), 0, total) == -34


def test_each_type_of_scalar_and_an_argument_that_is_ignored(tmp_path):
    types = hl.Bool(), hl.Int(8), hl.UInt(64), hl.Float(64), hl.Float(16), hl.Handle()
    params, unused, f = [hl.Param(t) for t in types], hl.ImageParam(hl.Int(8), 3), hl.Func()
    params[4].set_range(hl.cast(types[4], 0), hl.cast(types[4], 2))
    f[()] = (*params[:4], hl.f32(params[4]), hl.reinterpret(hl.UInt(64), params[5]))
    entry = Compiled(tmp_path, f, [unused, *params], compiler="clang")
    results = [np.zeros((), dtype) for dtype in ["?", "i1", "u8", "f8", "f4", "u8"]]
    numbers = [ctypes.c_bool(True), ctypes.c_int8(-5), ctypes.c_uint64(-1), ctypes.c_double(0.1)]
    assert entry(None, *numbers, ctypes.c_uint16(0x3E00), ctypes.c_void_p(77), *results) == 0
    assert [one.item() for one in results] == [True, -5, 2**64 - 1, 0.1, 1.5, 77]
    assert entry(None, *numbers, ctypes.c_uint16(0x4200), None, *results) == -10
    assert "is 3 but must be at most 2" in entry.errors[0][1]


def test_a_first_stride_is_one_unless_it_was_freed_and_features_change_the_interface(tmp_path):
    image, f = hl.ImageParam(hl.UInt(8), 1), hl.Func()
    f[x] = hl.print_when(x == 0, image[x])
    image.dim(0).set_stride(hl.Expr())
    stage = hl.Func()
    stage.define_extern("stage", [hl.user_context_value()], hl.UInt(8), 1)
    f[x] += stage.compute_root()[x] & hl.u8(x > 99)
    (tmp_path / "stage.c").write_text(
        "int stage(void *c, void *b) { return c == (void *)9 ? !b : 1; }"
    )
    target = hl.Target("host-user_context-no_bounds_query")
    entry = Compiled(tmp_path, f, [image], target, more=[tmp_path / "stage.c"])
    pixels, result, context = (
        np.arange(8, dtype=np.uint8),
        np.zeros(4, np.uint8),
        ctypes.c_void_p(9),
    )
    assert (entry(context, pixels[::-2], result), result.tolist()) == (0, [7, 5, 3, 1])
    assert entry(context, pixels, result[::2]) == -8
    assert entry(context, hl.Buffer.make_bounds_query(hl.UInt(8), [4]), result) == -34
    assert entry.printed == [(9, "7\n")] and [given for given, _ in entry.errors] == [9, 9]
    assert entry(ctypes.c_void_p(8), pixels, result) == 1


def test_native_extern_stages(tmp_path):
    def extern(name, params, types=None, **options):
        f = hl.Func()
        f.define_extern(name, params, types or hl.Int(32), [x], **options)
        return f.compute_root()

    image, of_query, of_call = hl.ImageParam(hl.Int(32), 1), *(hl.Param(hl.Int(32)) for _ in "ab")
    squares, pair, out, xi = hl.Func(), hl.Func(), hl.Func(), hl.Var()
    squares[x] = x * x
    pair[x] = x, x / 4.0
    twice = extern("cases::twice", [squares, 2], mangling=hl.NameMangling.CPlusPlus)
    tuples = extern(
        "case_tuples", [pair, 2.0, hl.i8(-3), hl.cast(hl.Bool(), 1)], [hl.Float(64), hl.Int(32)]
    )
    reverse, groups = extern("case_reverse", [image]), extern("case_groups", [])
    out[x] = twice[x], *tuples[x], reverse[x], groups[x + 3]
    out.split(x, x, xi, 2, hl.TailStrategy.GuardWithIf).parallel(x)
    for f in squares, twice, groups:
        f.compute_at(out, x)
    pair.compute_root()
    both = hl.Pipeline([out, extern("case_status", [of_query, of_call])])
    run("gcc", "-c", "-fPIC", ROOT / "conformance/api/externs.c", "-o", tmp_path / "externs.o")
    entry = Compiled(tmp_path, both, [image, of_query, of_call], more=[tmp_path / "externs.o"])

    values, results = np.arange(7, dtype=np.int32), [np.zeros(5, t) for t in "idiiii"]
    assert entry(values, 0, 0, *results) == 0
    assert [one.tolist() for one in results[:5]] == [
        [16, 24, 32, 40, 48],
        [0, 0.5, 1, 1.5, 2],
        [-2, -1, 0, 1, 2],
        [6, 5, 4, 3, 2],
        [0, 1, 1, 1, 1],
    ]
    assert (entry(values, 5, 0, *results), entry(values, 0, -6, *results)) == (5, -6)
    assert [text for _, text in entry.errors] == [
        "Bounds inference call to external stage case_status returned non-zero value: 5",
        "Call to external stage case_status returned non-zero value: -6",
    ]


MAIN = r"""
#include "failing.h"
#include "plain.h"
#include <stdio.h>
#include <stdlib.h>

static int held, taken;
void *halide_malloc(void *, size_t bytes) {
  __atomic_add_fetch(&held, 1, __ATOMIC_RELAXED), __atomic_add_fetch(&taken, 1, __ATOMIC_RELAXED);
  return malloc(bytes);
}
void halide_free(void *, void *p) { __atomic_sub_fetch(&held, 1, __ATOMIC_RELAXED), free(p); }

int main() {
  int32_t cells[64][8];
  halide_dimension_t dim[] = {{0, 8, 1, 0}, {0, 64, 8, 0}};
  halide_buffer_t out = {0, 0, (uint8_t *)cells, 0, {halide_type_int, 32, 1}, 2, dim, 0};
  int first = failing(&out), second = plain(&out);
  printf("%d %d %d, held %d, took some: %d\n", first, second, cells[63][7], held, taken > 1);
}
"""


def test_two_pipelines_in_a_cplusplus_program_with_its_own_allocator(tmp_path):
    whole, row, failing, plain = (hl.Func() for _ in range(4))
    whole[x, y] = x + y
    row[x, y] = hl.require(y < 0, whole[x, y], "is wrong")
    failing[x, y] = row[x, y]
    plain[x, y] = x * y
    whole.compute_root()
    row.compute_at(failing.parallel(y), y)
    failing.compile_to_static_library(tmp_path / "failing", [], "failing")
    plain.compile_to_file(tmp_path / "plain", [], "plain")
    (tmp_path / "main.cpp").write_text(MAIN)
    run("g++", *WARNINGS, "main.cpp", "plain.o", "failing.a", "-fopenmp", cwd=tmp_path)
    done = run(tmp_path / "a.out")
    assert done.stdout == "-27 0 441, held 0, took some: 1\n"
    assert done.stderr.count("Error: test_calls.py:") == done.stderr.count(" is wrong\n") == 1


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_goes_before_or_after_halides(tmp_path, language):
    theirs, f = Path(pytest.importorskip("halide").__file__).with_name("include"), hl.Func()
    f[x] = x
    f.compile_to_header(tmp_path / "ours.h", [], "ours")
    use = "int call(halide_buffer_t *b) { halide_set_num_threads(1); return ours(b); }"
    for order, options in (
        (["ours.h", "HalideRuntime.h", "ours.h"], [f"-I{theirs}"]),
        ([theirs / "HalideRuntime.h", "ours.h"], []),
    ):
        text = "".join(f'#include "{name}"\n' for name in order) + use
        command = "gcc", "-fsyntax-only", *WARNINGS, *options, f"-x{language}", "-"
        run(*command, input=text, cwd=tmp_path)


def test_the_convolution_example():
    script = ROOT / "examples/convolution/convolution.py"
    assert "All 8192 values" in run(sys.executable, script).stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_task_gets_vectors_from_outside_its_loop(tmp_path, compiler):
    image, y, xi, f = hl.ImageParam(hl.Int(32), 1), hl.Var("y"), hl.Var("xi"), hl.Func()
    f[x, y] = image[x] * x + y
    f.split(x, x, xi, 16, hl.TailStrategy.GuardWithIf).reorder(y, xi, x).vectorize(xi).parallel(y)
    entry = Compiled(tmp_path, f, [image], hl.Target("host"), compiler)
    assert re.search(r"task\w*\([^)]*\bi32x\d+ ", entry.text)
    result = np.zeros((3, 21), np.int32)
    assert entry(np.full(21, 2, np.int32), result) == 0
    assert result.tolist() == [[2 * column + row for column in range(21)] for row in range(3)]
