"""Code for CPUs that may not be at hand must at least compile, to the instructions meant."""

import shutil
import subprocess

import pytest

from pyhalide import ir
from pyhalide.codegen.c.target import AVX512_VBMI, BASELINE
from pyhalide.engines import native
from tests.codegen.c.harness import dense, index


def sample(type_, lanes):
    """Uses each helper that differs between targets."""
    source, out = ir.Memory("in", type_), ir.Memory("out", type_)
    x, at = ir.Var("x", ir.INDEX, -100, 100), dense(index(0), lanes)
    a = ir.Load(source, ir.Min(dense(x, lanes), ir.Broadcast(index(7), lanes)))
    b = ir.Load(out, at, ir.LT(at, ir.Broadcast(x, lanes)))
    real = ir.Cast(ir.FLOAT32.with_lanes(lanes), ir.Min(a, b))
    value = ir.Cast(a.type, ir.Intrinsic(real.type, ir.Op.FLOOR, (real,)))
    return ir.Store(out, at, value, ir.NE(a, b)), (source, out, x)


@pytest.mark.parametrize(
    ("command", "target", "instructions"),
    [
        (["gcc"], AVX512_VBMI, "vpminub vpminsq vrndscaleps vpmovzxbd vmovdqu8 vpermb {%k"),
        (["clang", "--target=x86_64-linux"], AVX512_VBMI, "vpminub vpminsq vrndscaleps {%k"),
        (["clang", "--target=aarch64-linux"], BASELINE, "umin frintm fcvtzs"),
    ],
    ids=["gcc-avx512", "clang-avx512", "clang-neon"],
)
def test_compiles(command, target, instructions, request):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    if command == ["gcc"] and b"x86_64" not in subprocess.check_output(["gcc", "-dumpmachine"]):
        request.applymarker(pytest.mark.hardware)
        pytest.skip("this gcc is not for x86")
    types = (ir.UINT8, ir.INT16, ir.FLOAT32, ir.INT64)
    stores, symbols = zip(*(sample(t, lanes) for t in types for lanes in (4, 16, 64)), strict=True)
    program = ir.Program(ir.block(*stores), params=sum(symbols, ()))
    options = ["-O2", "-w", "-flax-vector-conversions", *target.flags, "-S", "-o-", "-xc", "-"]
    text = native.source_of(program, target).text
    assembly = subprocess.check_output([*command, *options], input=text, text=True)
    assert [name for name in instructions.split() if name not in assembly] == []
