"""The C is named after the user's program, whatever those names are."""

import ctypes
import re

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.aot.names import Names
from pyhalide.aot.tidy import tidied, wrapped
from tests.aot.harness import WARNINGS, Compiled, run

AWKWARD = [
    *(
        '"); abort(); /*',
        "*/ #error\n\\",
        "int",
        "class",
        "größe",
        "画像",
        "Ω1",
        "τ1",
        "ξ0",
        "%s%n",
    ),
    *("??/", "context", "status", "t1", "i64", "fail", "NULL", "linux", "entry", "9", "", "a\0b"),
    *("{0}", "uint8_t", "splat_i32x4", "_to", "Workspace", "release", "x" * 300),
]


def test_names_stay_text(tmp_path):
    params = [hl.Param(hl.Int(32), name) for name in AWKWARD]
    image = hl.ImageParam(hl.Int(32), 1, "".join(AWKWARD))
    last = hl.lambda_func(hl._0, image[hl._0 + hl.min(params[AWKWARD.index("status")], 0)])
    for name, param in zip(AWKWARD, params, strict=True):
        f, x = hl.Func(name), hl.Var(name or "x")
        f[x] = last[x] + param
        last = f.compute_root().vectorize(x, 2)
    out = hl.Func("*/")
    out[x] = hl.print_when(x == 1, last[x], *AWKWARD)
    entry, result = Compiled(tmp_path, out, [image, *params]), np.zeros(2, np.int32)
    numbers = [ctypes.c_int(1 << k) for k in range(len(params))]

    assert entry(np.array([0, 1], np.int32), *numbers, result) == 0
    assert result.tolist() == [2 ** len(params) - 1, 2 ** len(params)]
    assert entry.printed == [(None, f"{result[1]} {' '.join(AWKWARD)}\n".replace("\0", "\\0"))]
    assert entry(np.zeros(1, np.int32), *numbers, result) == -4
    assert entry.errors[0][1].startswith(f"Input buffer {image.name()} is".replace("\0", "\\0"))
    out.compile_to_header(tmp_path / "entry.h", [image, *params], "entry")
    run("g++", "-fsyntax-only", *WARNINGS, "-xc++", tmp_path / "entry.h")


def test_the_c_reads_as_the_pipeline_does(tmp_path):
    x, y, image = hl.Var("x"), hl.Var("y"), hl.ImageParam(hl.Float(32), 2, "photo")
    doubled, brighter = hl.Func("aot doubled"), hl.Func("aot_brighter")
    doubled[x, y] = image[x, y] * 2.5
    brighter[x, y] = doubled[x, y] + hl.f32(0.1)
    doubled.compute_root().parallel(y)
    brighter.compile_to_c(tmp_path / "a.c", [image])
    brighter.compile_to_c(tmp_path / "b.c", [image])
    text = (tmp_path / "a.c").read_text()
    assert text == (tmp_path / "b.c").read_text() and __file__ not in text
    assert "int aot_brighter(struct halide_buffer_t *photo_buffer," in text
    assert re.search(r"#pragma omp parallel for.*\n#endif\n +for \(i64 aot_doubled_y = ", text)
    assert re.search(r"photo\[aot_doubled_x \+ t\d+\] \* 2\.5f", text)
    assert re.search(r"aot_brighter\[.*\] = .*aot_doubled\[.*\] \+ 0\.1f;", text)


def test_index_arithmetic_is_spelled_as_people_do(tmp_path):
    x, f = hl.Var("x"), hl.Func("aot_mirror")
    image, gain = hl.ImageParam(hl.Int(32), 1, "photo"), hl.Param(hl.Int(32), "gain")
    f[x] = image[hl.min(9 - 2 * x, 7)] * gain
    image.set(hl.Buffer(np.arange(10, dtype=np.int32)))
    entry, result = Compiled(tmp_path, f, [image, gain]), np.zeros(5, np.int32)
    assert (entry(image.get(), 2, result), result.tolist()) == (0, [14, 14, 10, 6, 2])
    text = entry.text.partition("/* The pipeline */")[2]
    for phrase in "photo_stride_0 != 1", "aot_mirror_extent_0 > 0", " - photo_min_0", "min_i64(":
        assert phrase in text
    assert not re.search(r"\* -\d|\+ -\d|gain_2", text)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("i64 A = x + y; i64 B = A * z; m[B] = 0;", "m[(x + y) * z] = 0;"),
        ("i64 A = x * y; i64 B = z + A; m[B] = 0;", "m[z + x * y] = 0;"),
        ("i64 A = x - y; i64 B = -A; m[B] = 0;", "m[-(x - y)] = 0;"),
        ("i64 A = -x; i64 B = -A; m[B] = 0;", "m[-(-x)] = 0;"),
        ("u8 A = min_u8(x, y); u8 B = A >= z; m[0] = B;", "m[0] = min_u8(x, y) >= z;"),
        ("f32 A = x + y; f32 B = z + A; m[0] = B;", "m[0] = z + (x + y);"),
        ("u8 A = x + y; u8 B = A / z; m[0] = B;", "m[0] = (u8)((u8)(x + y) / z);"),
        ("i64 A = (u64)x + y; i64 B = A >> z; m[B] = 0;", "m[(i64)((u64)x + y) >> z] = 0;"),
        ("i64 A = (i64)5 >> x; m[A] = (i64)7;", "m[(i64)5 >> x] = 7;"),
        ("i64 A = x ? (i64)5 : (i64)7; m[A] = 0;", "m[x ? (i64)5 : 7] = 0;"),
        ("f32x4 A = {x, y}; MACRO(A, z);", "MACRO(((f32x4){x, y}), z);"),
        (
            "u32x4 A = x * y; u32x4 B = SHUFFLE(P, A, z); m[0] = B;",
            "u32x4 t1 = x * y; m[0] = SHUFFLE(P, t1, z);",
        ),
        ("f32 A = m[0]; f32 B = A + A; m[0] = 0;", "m[0] = 0;"),
        ("f32 A = m[0]; m[0] = 0; m[1] = A;", "f32 t1 = m[0]; m[0] = 0; m[1] = t1;"),
        ("f32 A = m[0]; for (;;) m[0] += A;", "f32 t1 = m[0]; for (;;) m[0] += t1;"),
        ("f32x4 A = x + y; copy(&A);", "f32x4 t1 = x + y; copy(&t1);"),
    ],
)
def test_tidying_keeps_the_meaning(lines, expected):
    names = Names()
    for letter in "AB":
        lines = re.sub(rf"\b{letter}\b", names.temporary("t"), lines)
    assert names.resolve(" ".join(tidied(re.split("(?<=;) ", lines)))) == expected


def test_a_long_line_is_broken_outside_its_strings():
    names, text = Names(), 'a "quoted", comma ' * 20
    lines = wrapped(names.resolve(f"  call({names.string(text)}, last);")).splitlines()
    assert len(lines) > 3 and max(map(len, lines)) <= 100
    assert eval("\n".join(lines).strip(" ;"), {"call": lambda a, b: a, "last": 0}) == text
