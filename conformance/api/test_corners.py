"""The corners of running, defining and scheduling, where a second implementation could stray."""

import math
import re

import numpy as np
import pytest

from conformance.api.lines import NOT_RUN, Differs, Raises, check_line, table
from conformance.api.support import (
    Operation,
    buffer,
    check_operations,
    f32,
    f64,
    i8,
    i16,
    i32,
    listed,
)

TYPE_ERROR, VALUE_ERROR = Raises(kind=TypeError), Raises(kind=ValueError)
RAMP = "f[x] = x"
IMAGE = "image = hl.ImageParam(hl.Int(32), 1, 'image')"
NEEDS = "(image.get().left(), image.get().right())"


def test_arithmetic(hl):
    check_operations(
        hl,
        [
            Operation("a ** -1", (i32, i32), [(1, 1), (2, 0), (-1, -1)]),
            Operation("a / 0", (i32, i32), [(7, 0)]),
            Operation("a % 0", (i32, i32), [(7, 0)]),
            Operation("a / b", (i8, i8, i8), [(-128, -1, -128)]),
            Operation("a / b", (i16, i16, i16), [(-32768, -1, -32768)]),
            Operation("a % b", (f32, f32, f32), [(1, math.inf, math.nan), (1e10, 3, 0)]),
            Operation("a * 0.0", (f32, f32), [(math.nan, math.nan)]),
            Operation("a != a", (f32, np.dtype(bool)), [(math.nan, True)]),
            Operation("hl.exp(a)", (f64, f64), [(v, math.exp(v)) for v in (0.3, -7.1, 19.9)]),
        ],
    )


WORST_ULPS = {"sqrt": 0, "sin": 1, "exp": 2, "log": 2, "tanh": 2, "erf": 4, "fast_exp": 30}


def test_float32_functions_are_as_accurate_as_halides(hl):
    points = np.linspace(0.01, 20, 200, dtype=f32)
    x, f, data = hl.Var("x"), hl.Func("f"), hl.Buffer(points)
    functions = [getattr(hl, name)(data[x]) for name in WORST_ULPS]
    f[x] = (*functions, hl.pow(data[x], 2.5), hl.fast_inverse(data[x]))
    truths = [getattr(math, name.removeprefix("fast_")) for name in WORST_ULPS]
    truths += [lambda v: v**2.5, lambda v: 1 / v]
    limits = [*WORST_ULPS.values(), 14, 8192]  # the last depends on the CPU
    for got, truth, limit in zip(f.realize([200]), truths, limits, strict=True):
        wanted = np.array([truth(float(v)) for v in points], f32)
        assert (abs(np.asarray(got) - wanted) <= limit * np.spacing(abs(wanted))).all(), truth


@pytest.mark.scheduled
def test_rfactor_may_change_a_float_sum(hl):
    data = buffer(hl, [[2**24, 1], [1, 1]], f32)
    r, f = hl.RDom(data), hl.Func("f")
    f[()] = 0.0
    f[()] += data[r.x, r.y]
    f.update().rfactor(r.y, hl.Var("row")).compute_root()
    assert f.realize()[()] == 2**24 + 2  # in order, it is 2**24


@table(
    {
        "hl.evaluate(hl.f32(hl.Param(hl.Int(32), 'p', 1)) / 0.0)": Differs(NOT_RUN, math.inf),
        "hl.evaluate(hl.u8(hl.Param(hl.Int(32), 'p', 1)) << 8)": Raises(),
        "hasattr(hl, 'f16')": False,
        "f[x] = hl.cast(hl.BFloat(16), x); b = f.realize([2]); b.type() == hl.BFloat(16)": True,
        "f[x] = hl.cast(hl.BFloat(16), x); np.asarray(f.realize([2]), f32)": Raises(kind=Exception),
        "f[x] = hl.select(x < 9, x, hl.require(x > 0, x)); f.realize([2])": Raises("Requirement"),
        "hl.require(x > 0, x, 'text').type() == hl.Int(32)": Differs(Raises(kind=Exception), True),
    }
)
def test_expressions(hl, line, outcome):
    check_line(hl, line, outcome)


SHAPE = "[(b.dim(d).extent(), b.dim(d).stride()) for d in range(b.dimensions())]"


@table(
    {
        f"b = hl.Buffer(np.zeros((2, 3, 4), order='F')); {SHAPE}": [(4, 6), (3, 2), (2, 1)],
        f"b = hl.Buffer(np.zeros((2, 3), u8)[::-1]); {SHAPE}": [(3, 1), (2, -3)],
        f"b = hl.Buffer(np.zeros((2, 3)), reverse_axes=False); {SHAPE}": [(2, 3), (3, 1)],
        "np.asarray(hl.Buffer(np.zeros((2, 3)), reverse_axes=False)).shape": (3, 2),
        "hl.Buffer(np.asarray(buffer(hl, [1], mins=[5]))).left()": 0,
        "hl.Buffer(np.frombuffer(b'ab', u8))[1]": Differs(VALUE_ERROR, 98),
        "hl.Buffer(np.ones(1, np.uint64))[0]": Differs(VALUE_ERROR, 1),
        "hl.Buffer(np.ones(1, 'Q'))[0]": 1,
        "hl.Buffer(np.ones(1, '>i4'))": VALUE_ERROR,
        "hl.Buffer(np.ones(1, complex))": VALUE_ERROR,
        "hl.Buffer([1, 2])": TYPE_ERROR,
        "b = buffer(hl, [1, 2], mins=[-1]); (b[-1], type(b[0]))": (1, int),
        "isinstance(buffer(hl, [1])[x], hl.Expr)": True,
        "buffer(hl, [1, 2])[-1]": Raises("out of bounds", IndexError),
        "listed(hl.Buffer(hl.Int(32), [2]))": Differs(NOT_RUN, [0, 0]),
    }
)
def test_buffers(hl, line, outcome):
    check_line(hl, line, outcome)


EVERY_OTHER = "a = np.arange(4, dtype=i32); b = hl.Buffer(a[::2])"
UNIT_STRIDE = Raises("Constraint violated")


@table(
    {
        f"{IMAGE}; {EVERY_OTHER}; image.set(b); f[x] = image[x]; listed(f.realize([2]))": Differs(
            UNIT_STRIDE, [0, 2]
        ),
        f"{IMAGE}; {EVERY_OTHER}; image.set(b); image.dim(0).set_stride(hl.Expr()); "
        "f[x] = image[x]; listed(f.realize([2]))": [0, 2],
        f"f[x] = 7; {EVERY_OTHER}; f.realize(b) or a.tolist()": Differs(UNIT_STRIDE, [7, 1, 7, 3]),
        f"{RAMP}; g[x] = (x, x); len(hl.Pipeline([f, g]).realize((2,)))": 3,
        f"{RAMP}; b = buffer(hl, [0], mins=[4]); (f.realize([b]), b[4])": (None, 4),
        "f[x, y] = x; a = np.ones((1, 2), i32); f.realize(a) or a.tolist()": Differs(
            TYPE_ERROR, [[0, 1]]
        ),
        f"{RAMP}; listed(f.realize(np.array([3])))": [0, 1, 2],
        f"{IMAGE}; image.set(np.ones(3, i32)) or image.get().width()": Differs(TYPE_ERROR, 3),
        "hl.Param(hl.UInt(8)).set(256)": Raises(),
        "b = buffer(hl, [0, 1, 2]); edges = hl.BoundaryConditions; "
        "names = 'repeat_edge repeat_image mirror_image mirror_interior'.split(); "
        "f[x] = tuple(getattr(edges, name)(b)[x - 3] for name in names); "
        "[''.join(map(str, row)) for row in listed(f.realize([9]))]": [
            *("000012222", "012012012", "210012210", "121012101")
        ],
    }
)
def test_running(hl, line, outcome):
    check_line(hl, line, outcome)


R = "r = hl.RDom([(1, 3)])"


@table(
    {
        "f[x] = 0.5; f[x] = 1": Raises("type"),
        "f[x] = 0.5; f[x] += 1; listed(f.realize([1]))": [1.5],
        f"{R}; f[x] -= r; g[x] /= hl.f32(r * 0 + 2); h[x] = h[x] + r; "
        "listed(hl.Pipeline([f, g, h]).realize([1]))": ([-6], [0.125], [6]),
        "f[x, y] = 0; f[x, y] = f[y, x]": Raises("recursive reference"),
        f"{RAMP}; f.realize([1]); f[x] += 1": Raises("already been realized or used"),
        "hl.RDom([(0, 2), (0, 2)]) + 1": Raises("multidimensional|dimension"),
        f"{RAMP}; {R}; f.__setitem__(r, f[r] * 2) or listed(f.realize([4]))": Differs(
            Raises(kind=KeyError), [0, 2, 4, 6]
        ),
        f"{RAMP}; {R}; hl.evaluate(hl.sum(f[r]))": 6,
        f"{R}; type(hl.argmin(r * r))": tuple,
        f"{R}; hl.evaluate(hl.argmin(hl.u8(r * 0 + 255)))": (0, 255),
        "f.__setitem__(x, [x, x]) or f.outputs()": Differs(Raises(kind=Exception), 2),
        "f[x] = (x, x); f[x][0] = 1": TYPE_ERROR,
        "f[x] = (x, x); f[x] += (1, 2)": TYPE_ERROR,
        "f[x, y] = x; g[hl._] = f[hl._]; [var.name() for var in g.args()]": ["_0", "_1"],
        "f[x, y] = x; g[x] = f[x, hl._]": Raises(),
        "f[x, y] = x; g[x] = f[x]": Raises("arguments"),
        "b = buffer(hl, [5]); f[x] = b[x - x]; listed(f.realize([2]))": [5, 5],
    }
)
def test_definitions(hl, line, outcome):
    check_line(hl, line, outcome)


LOOKUP = f"{IMAGE}; f[x] = image[buffer(hl, [1, 0], u8)[x]]"
SHIFTED = f"{IMAGE}; f[x] = image[x]; g[x] = f[x]; f.compute_root()"
RISING = f"{IMAGE}; f[x] = 0; f[x] += image[x]; g[x] = f[x]; f.compute_root()"


@pytest.mark.scheduled
@table(
    {
        f"{LOOKUP}; f.infer_input_bounds([2]); {NEEDS}": (0, 255),
        f"{LOOKUP}; image.set(buffer(hl, [7, 8])); f.realize([2])": Raises("accessed at 255"),
        f"f[x, y] = x; f.split(x, xo, xi, 4, Tail.RoundUp); b = f.realize([6, 2]); {SHAPE}": [
            (6, 1),
            (2, 8),
        ],
        f"{RAMP}; f.bound(x, 0, 2); f.realize([4])": Differs(NOT_RUN, Raises("do not cover")),
        "f[x, y] = x; g[x] = f[x, 0] + f[x + 2**15, 2**15]; f.compute_root(); g.realize([1])": (
            Raises("exceeds the maximum size")
        ),
        "f[x] = hl.select(x < 0, buffer(hl, [1])[x], 0); f.realize([2])": Raises("accessed at 1"),
        f"{IMAGE}; f[x] = image[x]; f.split(x, xo, xi, 4, Tail.PredicateLoads); "
        "image.set(buffer(hl, range(6))); listed(f.realize([6]))": Differs(
            Raises("accessed at 7"), [*range(6)]
        ),
        f"{RAMP}; f[x] += 1; f.update().split(x, xo, xi, 4, Tail.PredicateStores); "
        "realized(hl, f, [6])": Raises("accessed at 7"),
        # Splitting again.
        f"{SHIFTED}.split(x, xo, xi, 6).split(xi, xi, u, 4); g.infer_input_bounds([6]); {NEEDS}": (
            (0, 5)
        ),
        f"{RISING}.update().split(x, xo, xi, 6).split(xi, xi, u, 4); g.infer_input_bounds([6]); "
        f"{NEEDS}": (0, 5),
        f"{RISING}; f.update().split(x, xo, xi, 6).split(xi, xi, u, 4, Tail.RoundUp)": Raises(),
        f"{SHIFTED}.split(x, xo, xi, 4, Tail.GuardWithIf).split(xo, xo, u, 3); "
        f"g.infer_input_bounds([6]); {NEEDS}": (-4, 5),
        f"{RISING}; f.update().split(x, xo, xi, 4, Tail.ShiftInwardsAndBlend).parallel(xo)": (
            Raises("race")
        ),
    }
)
def test_regions(hl, line, outcome):
    check_line(hl, line, outcome)


@pytest.mark.scheduled
@pytest.mark.parametrize("tail", ["PredicateLoads", "PredicateStores"])
def test_a_predicated_split_can_be_split_again_only_outside(hl, tail):
    split = f"{RAMP}; g[x] = f[x]; f.compute_root().split(x, xo, xi, 4, Tail.{tail})"
    outside = "f.split(xo, xo, u, 2, Tail.GuardWithIf); listed(g.realize([3]))"
    check_line(hl, f"{split}; {outside}", [0, 1, 2])
    check_line(hl, f"{split}; f.split(xi, xi, u, 2), g.realize([3])", Raises("Predicate"))


@pytest.mark.parametrize(
    "tail",
    [
        *("RoundUp", "ShiftInwards", "PredicateLoads", "PredicateStores"),
        *("RoundUpAndBlend", "ShiftInwardsAndBlend"),
    ],
)
def test_an_rvar_refuses_the_tails_that_add_or_repeat_points(hl, tail):
    check_line(hl, f"{R}; f[x] += r; f.update().split(r.x, ro, ri, 2, Tail.{tail})", Raises())


GRID = "r = hl.RDom([(0, 3), (0, 4)]); f[x] = x"
SUM = f"{GRID}; f[x] += r.x + 7 * r.y"
DIGITS = f"{GRID}; f[x] = 2 * f[x] + r.x + r.y"
HISTOGRAM = f"{R}; f[x] = 0; f[r.x / 2] += 1"
WINDOW = f"{RAMP}; g[x] = f[x] + f[x + 2]"


@table(
    {
        f"{RAMP}; f.specialize(x > 1)": Raises("depend"),
        f"{HISTOGRAM}; f.update().parallel(r.x)": Raises("race condition"),
        f"{HISTOGRAM}; f.update().atomic().parallel(r.x); listed(f.realize([2]))": [1, 2],
        f"{HISTOGRAM}; type(f.update().allow_race_conditions().parallel(r.x)).__name__": "Stage",
        f"{GRID}; f[x] -= r.x; f.update().reorder(r.y, r.x)": Raises("reorder"),
        f"{GRID}; f[x] = r.x + r.y; f.update().reorder(r.y, r.x)": Raises("reorder"),
        f"{DIGITS}; f.update().split(r.y, ro, ri, 2).reorder(ro, ri)": Raises("reorder"),
        f"{DIGITS}; f.update().atomic().parallel(r.y)": Raises("associativ"),
        f"{SUM}; f.update().reorder(r.y, r.x); listed(f.realize([2]))": [138, 139],
        f"{DIGITS}; f.update().reorder(x, r.x, r.y); listed(f.realize([1]))": [2921],
        f"{DIGITS}; f.update().fuse(r.y, x, ro); listed(f.realize([2]))": [2921, 7017],
        f"{RAMP}; f.split(x, xo, xi, 4, Tail.ShiftInwards).parallel(xo); listed(f.realize([6]))": [
            *range(6)
        ],
        f"{WINDOW}; f.compute_root().fold_storage(x, 1); listed(g.realize([2]))": [2, 4],
        f"{RAMP}; f.gpu_tile(x, xo, xi, 2); listed(f.realize([2]))": Differs(Raises(), [0, 1]),
        f"{SUM}; h = f.update().rfactor(r.y, u); "
        "('_intm' in h.name(), [var.name() for var in h.args()])": ((True, ["x", "u"])),
    }
)
def test_schedules(hl, line, outcome):
    check_line(hl, line, outcome)


@pytest.mark.scheduled
def test_bound_storage_that_is_too_small_stops_the_run(hl):
    check_line(hl, f"{WINDOW}; f.compute_root().bound_storage(x, 3); g.realize([2])", Raises())


def test_schedules_that_look_unfinished_are_warned_of_on_standard_output(hl, capsys):
    line = f"{RAMP}; g[x] = f[x]; g[x] += 1; f.split(x, xo, xi, 2); g.unroll(x, 2)"
    check_line(hl, f"{line}; listed(g.realize([2]))", [1, 2])
    said = capsys.readouterr().out
    assert "meaningless to split" in said and "has not been scheduled" in said


def test_the_loop_nest_in_full(hl, capfd):
    x, y, yo, yi = hl.vars("x y yo yi")
    inlined, updated, f, g = hl.funcs("inlined updated f g")
    inlined[x, y] = x + y
    updated[x, y] = inlined[x, y]
    updated[x, y] += 1
    f[x, y] = inlined[x, y]
    g[x, y] = f[x, y] + updated[x, y]
    g.split(y, yo, yi, 4).parallel(yo).unroll(yi)
    f.store_at(g, yo).compute_at(g, yi).vectorize(x, 8)
    g.print_loop_nest()
    text = re.sub(r"\$\d+|(?<=\.v)\d+", "", capfd.readouterr().err)
    assert text.strip().splitlines() == [
        "produce g:",
        "  parallel y.yo:",
        "    store f:",
        "      unrolled y.yi in [0, 3]:",
        "        produce f:",
        "          for x.x:",
        "            vectorized x.v in [0, 7]:",
        "              f(...) = ...",
        "        consume f:",
        "          for x:",
        "            produce updated:",
        "              updated(...) = ...",
        "              updated(...) = ...",
        "            consume updated:",
        "              g(...) = ...",
    ]


@pytest.mark.scheduled
def test_the_text_of_a_trace(hl, capsys):
    x, y = hl.vars("x y")
    inlined, f, g = hl.funcs("inlined f g")
    inlined[x] = x
    f[x] = inlined[x] + 3
    g[x, y] = (f[x], y)
    inlined.trace_stores()
    f.compute_root().trace_realizations().trace_loads()
    g.trace_stores().vectorize(x, 2)
    assert listed(g.realize([2, 1])) == ([[3, 4]], [[0, 0]])
    lines = re.sub(r"[$_]\d+", "", capsys.readouterr().out).splitlines()
    assert [line for line in lines if not line.startswith("Tag ")] == [
        "Begin pipeline g.0()",
        "Begin realization f.0(0, 2)",
        "Produce f.0(0, 2)",
        "End produce f.0(0, 2)",
        "Consume f.0(0, 2)",
        "Load f.0(<0, 1>) = <3, 4>",
        "Store g.0(<0, 1>, <0, 0>) = <3, 4>",
        "Store g.1(<0, 1>, <0, 0>) = <0, 0>",
        "End consume f.0(0, 2)",
        "End realization f.0(0, 2)",
        "End pipeline g.0()",
    ]
    assert {"Tag f.0()", "Tag g.0()"} <= {line[:9] for line in lines[1:4]}
