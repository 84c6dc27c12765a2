"""The text of traces."""

import re

import numpy as np
import pytest

from conformance.api.support import buffer, u8

pytestmark = pytest.mark.scheduled


@pytest.fixture
def trace(capsys):
    """Realizes, and gives the lines that were printed, with no numbers on the names."""

    def lines(pipeline, *arguments):
        capsys.readouterr()
        pipeline.realize(*arguments)
        return re.sub(r"[$_]\d+", "", capsys.readouterr().out).splitlines()

    return lines


def stencil(hl):
    x, f, g = hl.Var("x"), hl.Func("f"), hl.Func("g")
    f[x] = x * 10
    g[x] = f[x] + f[x + 1]
    return x, f, g


def test_every_kind_of_event(hl, trace):
    _, f, g = stencil(hl)
    f.compute_root().trace_stores().trace_loads().trace_realizations().add_trace_tag("a {tag}")
    g.trace_stores().trace_realizations()
    assert trace(g, [1]) == [
        "Begin pipeline g.0()",
        'Tag f.0() tag = "func_type_and_dim: 1 0 32 1 1 0 2"',
        'Tag g.0() tag = "func_type_and_dim: 1 0 32 1 1 0 1"',
        'Tag f.0() tag = "a {tag}"',
        "Begin realization g.0(0, 1)",
        "Begin realization f.0(0, 2)",
        "Produce f.0(0, 2)",
        "Store f.0(0) = 0",
        "Store f.0(1) = 10",
        "End produce f.0(0, 2)",
        "Consume f.0(0, 2)",
        "Produce g.0(0, 1)",
        "Load f.0(0) = 0",
        "Load f.0(1) = 10",
        "Store g.0(0) = 10",
        "End produce g.0(0, 1)",
        "End consume f.0(0, 2)",
        "End realization f.0(0, 2)",
        "End realization g.0(0, 1)",
        "End pipeline g.0()",
    ]


def test_an_inlined_func_reports_nothing(hl, trace):
    _, f, g = stencil(hl)
    f.trace_stores().trace_loads().trace_realizations()
    assert trace(g, [2]) == []


def test_a_producer_inside_a_loop_is_computed_again(hl, trace):
    x, f, g = stencil(hl)
    f.compute_at(g, x).trace_stores()
    assert trace(g, [2])[2:-1] == [f"Store f.0({at}) = {at * 10}" for at in (0, 1, 1, 2)]


def test_a_sliding_window_stores_each_point_once(hl, trace):
    x, f, g = stencil(hl)
    f.store_root().compute_at(g, x).trace_stores()
    assert trace(g, [3])[2:-1] == [f"Store f.0({at}) = {at * 10}" for at in range(4)]


def test_vectors_and_their_shifted_tail(hl, trace):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + 5
    f.vectorize(x, 2).trace_stores()
    assert trace(f, [3, 1])[2:-1] == [
        "Store f.0(<0, 1>, <0, 0>) = <5, 6>",
        "Store f.0(<1, 2>, <0, 0>) = <6, 7>",
    ]


def test_a_parallel_loop_reports_each_store(hl, trace):
    x, _, g = stencil(hl)
    g.parallel(x).trace_stores()
    expected = [f"Store g.0({at}) = {at * 20 + 10}" for at in range(9)]
    assert sorted(trace(g, [9])[2:-1]) == expected


def test_tuples_and_types(hl, trace):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = (hl.f32(x + 1) / 3, hl.f64(x + 1) / 8, x == 0, hl.u8(x) - 1, hl.i64(x - 1) << 40)
    f.trace_stores()
    assert trace(f, [1])[1:-1] == [
        'Tag f.0() tag = "func_type_and_dim: 5 2 32 1 2 64 1 1 1 1 1 8 1 0 64 1 1 0 1"',
        "Store f.0(0) = 0.333333",
        "Store f.1(0) = 1.250000e-01",
        "Store f.2(0) = 1",
        "Store f.3(0) = 255",
        "Store f.4(0) = -1099511627776",
    ]


def test_an_update_loads_and_then_stores(hl, trace):
    f, r = hl.Func("f"), hl.RDom([(1, 2)])
    f[()] = 0
    f[()] += r
    f.trace_stores().trace_loads()
    assert trace(f, [])[2:-1] == [
        "Store f.0() = 0",
        "Load f.0() = 0",
        "Store f.0() = 1",
        "Load f.0() = 1",
        "Store f.0() = 3",
    ]


def test_loads_of_an_input(hl, trace):
    x, f, image = hl.Var("x"), hl.Func("f"), hl.ImageParam(hl.UInt(8), 1, "image")
    image.set(buffer(hl, np.arange(5, 9), u8))
    image.trace_loads()
    f[x] = image[x + 2]
    assert trace(f, [2])[1:-1] == [
        'Tag image.0() tag = "func_type_and_dim: 1 1 8 1 1 2 2"',
        "Load image.0(2) = 7",
        "Load image.0(3) = 8",
    ]


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("TracePipeline", "Begin End"),
        ("TraceRealizations", "Begin Tag Produce Consume End"),
        ("TraceLoads", "Begin Tag Produce Consume Load End"),
        ("TraceStores", "Begin Tag Produce Consume Store End"),
    ],
)
def test_target_features(hl, trace, feature, words):
    _, f, g = stencil(hl)
    f.compute_root()
    target = hl.get_jit_target_from_environment().with_feature(getattr(hl.TargetFeature, feature))
    assert {line.split()[0] for line in trace(g, [1], target)} == set(words.split())
