"""The types of expressions, and how they take part in Python's protocols."""

import re

import numpy as np
import pytest

from conformance.api.lines import Differs, Raises, check_line, table

TYPE_ERROR = Raises(kind=TypeError)
NO_TRUTH = Raises("bool", ValueError)


def operands(hl):
    """An Expr of each type, under the type's short name."""
    x = hl.Var("x")
    families = {"i": hl.Int, "u": hl.UInt, "f": hl.Float, "bf": hl.BFloat}
    names = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "bf16"]
    parts = {name: re.fullmatch(r"(\D+)(\d+)", name).groups() for name in names}
    found = {name: hl.cast(families[k](int(bits)), x) for name, (k, bits) in parts.items()}
    return found | {"flag": x > 0}


TYPES = {
    "u8 + i8": "int8",
    "u32 + i8": "int32",
    "i64 + f16": "float16",
    "f32 + f64": "float64",
    "f16 + bf16": "bfloat16",
    "bf16 + f16": "float16",
    "flag + flag": "bool",
    "u8 + 255": "uint8",
    "u8 + 256": Raises("changes its value"),
    "u8 < 256": Raises("changes its value"),
    "f32 + 16777217": Raises("changes its value"),
    "u8 + hl.Expr(1)": "int32",
    "u8 + hl.i32(1)": "int32",
    "u32 * 2654435761": "int64",
    "u64 + 2**40": "int64",
    "u32 & 0xFFFFFFFF": Raises("signed"),
    "u64 + 2**63": Differs("float32", "uint64"),
    "hl.Expr(2**63)": Differs("bool", "uint64"),
    "hl.Expr(1.0)": "float32",
    "f16 + 0.1": "float32",
    "hl.Expr(True)": "bool",
    "u8 + True": "uint8",
    "u8 + np.int64(3)": "uint8",
    "hl.Expr(np.uint8(3))": "int32",
    "u8 + np.float64(0.5)": "float32",
    "u8 + np.float32(0.5)": "float32",
    "hl.f32(np.float32(0.5))": "float32",
    "hl.Expr(np.float32(1.5))": Differs("bool", "float32"),
    "hl.min(u8, 3)": "int32",
    "hl.max(u8, u16, u8, u8)": "uint16",
    "hl.clamp(u8, 0, 255)": "uint8",
    "hl.select(flag, u8, u16)": Raises("select"),
    "hl.select(flag, f64, 0.5)": Raises("select"),
    "hl.mux(i32, [u8, 1])": Raises("mux"),
    "u8 | u16": "uint16",
    "u8 | i8": Raises("signed"),
    "u8 << i32": "uint32",
    "hl.abs(i8)": "uint8",
    "hl.absd(u8, 3)": "uint32",
    "hl.round(i64)": "float32",
    "hl.floor(i64)": "float32",
    "hl.sqrt(f16)": "float16",
    "hl.sqrt(bf16)": "float32",
    "u8 ** 2": "uint8",
    "f64 ** f32": "float64",
    "f32 ** f64": "float32",
    "u8 ** 2.0": "float32",
    "2 ** u8": "float32",
    "hl.UInt(16).max()": "uint16",
}


@table(TYPES)
def test_the_type_of(hl, line, outcome):
    check_line(hl, f"str(({line}).type())", outcome, **operands(hl))


def unless_ours(kind, type_):
    return Differs(Raises(kind=kind), type_)


@table(
    {
        "hl.min(f32, half)": unless_ours((TypeError, RuntimeError), "float32"),
        "hl.clamp(f32, 0, half)": unless_ours((TypeError, RuntimeError), "float32"),
        "hl.select(flag, f32, half)": unless_ours((TypeError, RuntimeError), "float32"),
        "hl.sqrt(half)": unless_ours((TypeError, RuntimeError), "float32"),
        "(f.__setitem__(x, half), f)[1]": unless_ours((TypeError, RuntimeError), "float32"),
    }
)
def test_the_type_beside_a_numpy_float32(hl, line, outcome):
    check_line(hl, f"str(({line}).type())", outcome, **operands(hl), half=np.float32(0.5))


@table(
    {
        "f[x] = x; str((f[u8] + f[u16]).type())": "int32",
        "f[x] = x; f[u32] + 0": Raises("[Ii]mplicit cast"),
        "f[x] = x; f[i64] + 0": Raises("[Ii]mplicit cast"),
        "f[x] = x; f[f32] + 0": Raises("[Ii]mplicit cast"),
    }
)
def test_coordinates_convert_only_where_int32_holds_them(hl, line, outcome):
    check_line(hl, line, outcome, **operands(hl))


def test_the_values_of_literals(hl):
    with pytest.warns(RuntimeWarning):
        narrowed = hl.cast(hl.Float(64), 0.1)
    constants = [hl.u8(300), hl.u8(-1), hl.u64(2**63 + 1), narrowed, hl.f64(0.1)]
    assert hl.evaluate(constants) == (44, 255, 2**63 + 1, 0.10000000149011612, 0.1)
    extremes = [end for t in (hl.Int(8), hl.Float(32)) for end in (t.min(), t.max())]
    assert hl.evaluate(extremes) == (-128, 127, -np.inf, np.inf)


@table(
    {
        "bool(hl.Expr(1))": NO_TRUTH,
        "(x < 1) and (x < 2)": NO_TRUTH,
        "x + 1 in [y]": NO_TRUTH,
        "max(x + 1, y)": NO_TRUTH,
        "f[x] = x; [bool(v) for v in (x, hl.Param(hl.Int(32)), f[x])]": [True] * 3,
        "hash(x + 1)": TYPE_ERROR,
        "abs(x + 1)": TYPE_ERROR,
        "+(x + 1)": TYPE_ERROR,
        "int(hl.Expr(1))": TYPE_ERROR,
        "hash(x)": TYPE_ERROR,
    }
)
def test_protocols(hl, line, outcome):
    check_line(hl, line, outcome)


def test_names(hl, request):
    assert hl.Var("x").same_as(hl.Var("x")) and not hl.Var("x").same_as(hl.Var("y"))
    name = f"named_on_{request.node.callspec.id}"
    names = [hl.Func(name).name() for _ in range(3)]
    # Halide counts names by their hash, so an unrelated name may have begun this one's count.
    begun = int(names[0].partition("$")[2] or 0) if hl.__name__ == "halide" else 0
    assert names == [f"{name}${n}" if n else name for n in range(begun, begun + 3)]
    first, _, second = hl.Func(), hl.Func("f"), hl.Func()
    assert int(second.name()[1:]) == int(first.name()[1:]) + 1
    made = hl.Var(), hl.Func(), hl.Param(hl.Int(32)), hl.Buffer(hl.Int(32), [1])
    assert re.fullmatch(r"v\d+ f\d+ p\d+ b\d+", " ".join(thing.name() for thing in made))
    assert hl.RDom([(0, 1)], "r").x.name() == "r$x"


@table(
    {
        "repr(x)": "<halide.Var 'x'>",
        "repr(f) == f\"<halide.Func '{f.name()}'>\"": True,
        "repr(x + 1)": "<halide.Expr of type int32: (x + 1)>",
        "repr(hl.Buffer(hl.UInt(8), [2]))": "<halide.Buffer of type uint8 shape:[[0,2,1]]>",
        "repr(hl.Buffer())": "<undefined halide.Buffer>",
        "repr(hl.Float(32, 4)), str(hl.Bool())": ("<halide.Type float32x4>", "bool"),
        "repr(hl.Param(hl.Int(8), 'p'))": "<halide.Param 'p' type int8>",
        "repr(hl.Param(hl.Handle(), 'p'))": "<halide.Param 'p' type handle64>",
        "repr(hl.ImageParam(hl.Int(8), 2, 'i'))": "<halide.ImageParam 'i', dims: 2, type: int8>",
        "repr(hl.ImageParam())": "<halide.ImageParam ImageParam()>",
        "repr(hl.OutputImageParam())": "<halide.OutputImageParam OutputImageParam()>",
        "repr(hl.Pipeline())": "<halide.Pipeline Pipeline()>",
        "repr(hl.Target('arm-32-ios'))": "<halide.Target arm-32-ios>",
        "repr(hl.Pipeline([f, g])) == f\"<halide.Pipeline ['{f.name()}','{g.name()}']>\"": True,
        "repr(hl.RDom([(0, 2)], 'r').x)": "<halide.RVar r$x(0, 2)>",
    }
)
def test_reprs(hl, line, outcome):
    check_line(hl, line, outcome)
