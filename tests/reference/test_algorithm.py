"""The `algorithm` engine, on graphs that are built by hand."""

import numpy as np
import pytest

from pyhalide import graph, ir
from pyhalide.errors import RunError
from pyhalide.graph import Arguments, Definition, Region, View
from pyhalide.ir import INT32, Add, Mul, Op, Sub
from pyhalide.reference import run_algorithm
from pyhalide.reference.algorithm import Evaluation, RegionTooLarge, _points
from pyhalide.reference.faults import Fault

x, y, r, s = (ir.Var(name) for name in "xyrs")
UNDEF = ir.Intrinsic(INT32, Op.UNDEF, ())


def n(value):
    return ir.Const(INT32, value) if isinstance(value, int) else value


def at(array, *coordinates, component=0):
    return ir.Call(array, tuple(map(n, coordinates)), component)


class Sketch:
    """A pipeline of int32 Funcs in the making. The last one defined is the output."""

    def __init__(self):
        self.stages, self.args, self.views = {}, {}, {}

    def input(self, name, values, mins=None):
        data = np.array(values, np.int32)
        array = ir.Array(name, (INT32,), data.ndim)
        self.views[array] = (View(data, mins or (0,) * data.ndim),)
        return array

    def define(self, name, args, *values):
        array = ir.Array(name, (INT32,) * len(values), len(args))
        self.args[array], self.stages[array] = tuple(args), []
        self.update(array, args, *values)
        return array

    def update(self, array, args, *values, over=(), where=ir.TRUE):
        domain = tuple(graph.ReductionVar(var, n(first), n(extent)) for var, first, extent in over)
        written = Definition(tuple(map(n, args)), tuple(map(n, values)), domain, where)
        self.stages[array].append(graph.Stage(written, written, graph.StageSchedule(())))

    def bind(self, extents, mins=None, params=None, **pipeline_fields):
        funcs = tuple(
            graph.Func(array, self.args[array], tuple(stages), graph.FuncSchedule(()))
            for array, stages in self.stages.items()
        )
        output, mins = funcs[-1].array, mins or (0,) * len(extents)
        params = params or {}
        pipeline = graph.Pipeline(
            (output,), funcs[::-1], tuple(self.views), tuple(params), **pipeline_fields
        )
        views = tuple(View(np.full(extents, 77, np.int32), mins) for _ in output.types)
        values = {param.var: value for param, value in params.items()}
        requests = {output: Region(mins, tuple(extents))}
        return pipeline, Arguments({**self.views, output: views}, requests, values)

    def run(self, *args, **options):
        pipeline, arguments = self.bind(*args, **options)
        run_algorithm(pipeline, arguments)
        results = [view.data.tolist() for view in arguments.views[pipeline.outputs[0]]]
        return results[0] if len(results) == 1 else results

    def fault(self, *args):
        with pytest.raises(Fault) as raised:
            self.run(*args)
        return raised.value


@pytest.fixture
def p():
    return Sketch()


def test_stencil_with_mins(p):
    image = p.input("image", [[1, 2], [10, 20], [100, 200]], mins=(-1, 5))
    f = p.define("f", [x, y], Mul(at(image, x, y), n(2)))
    p.define("g", [x, y], Add(at(f, Sub(x, n(1)), y), at(f, x, y)))
    assert p.run([2, 2], (0, 5)) == [[22, 44], [220, 440]]


def test_scalars_and_empty_requests(p):
    total = p.define("total", [], at(p.input("start", 100)))
    p.update(total, [], Add(at(total), r), over=[(r, 1, 4)])
    assert p.run([]) == 110
    p.define("g", [x], Add(at(total), at(p.input("nothing", []), x)))
    assert p.run([0]) == []
    assert p.fault([1]).kind == "out_of_bounds"


def test_the_first_rvar_is_fastest(p):
    f = p.define("f", [x], x)
    digit = Add(r, Mul(s, n(2)))
    p.update(f, [x], Add(Mul(at(f, x), n(10)), digit), over=[(r, 1, 2), (s, 0, 2)])
    p.update(f, [x], 0, over=[(r, 0, -3)])
    assert p.run([2]) == [1234, 11234]


def test_a_scan_reads_beyond_what_is_requested(p):
    f = p.define("f", [x], x)
    p.update(f, [r], Add(at(f, Sub(r, n(1))), at(f, r)), over=[(r, 1, 100)])
    assert p.run([2], (9,)) == [45, 55]


def test_each_update_has_its_own_region(p):
    """No one box is closed under both of these."""
    f = p.define("f", [x, y], Add(Mul(x, n(10)), y))
    p.update(f, [x, 0], at(f, x, Add(x, n(1))))
    p.update(f, [0, y], at(f, Add(y, n(1)), y))
    assert p.run([2, 2]) == [[12, 21], [12, 11]]


def test_tuples_update_together_where_the_predicate_holds(p):
    f = p.define("f", [x], x, 9)
    p.update(f, [x], at(f, x, component=1), at(f, x), over=[(r, 0, 3)], where=ir.LT(r, x))
    assert p.run([4]) == [[0, 9, 2, 9], [9, 1, 9, 3]]


def test_indices_that_read_funcs(p):
    image = p.input("image", [3, 1, 3, -2, 3, 40])
    pixels = p.define("pixels", [x], at(image, x))
    counts = p.define("counts", [x], 0)
    p.update(counts, [at(pixels, r)], Add(at(counts, at(pixels, r)), n(1)), over=[(r, 0, 6)])
    p.define("out", [x], at(counts, at(pixels, x)))
    assert p.run([5]) == [3, 1, 3, 1, 3]


def test_a_scan_that_finds_its_indices_one_at_a_time(p, monkeypatch):
    fills, fill = [], Evaluation._fill
    monkeypatch.setattr(Evaluation, "_fill", lambda *args: fills.append(fill(*args)))
    following = p.define("following", [x], Add(x, n(3)))
    f = p.define("f", [x], 0)
    p.update(f, [r], at(following, at(f, Sub(r, n(1)))), over=[(r, 1, 199)])
    assert p.run([200]) == list(range(0, 600, 3))
    assert len(fills) < 30


def test_an_update_that_indexes_itself_by_itself(p):
    f = p.define("f", [x], Add(x, n(5)))
    p.update(f, [r], at(f, at(f, r)), over=[(r, 0, 3)])
    assert p.run([4]) == [10, 11, 12, 8]


@pytest.mark.parametrize("dependent", [False, True])
def test_a_chain_of_a_thousand_funcs(p, dependent):
    f = p.define("f", [x], x)
    for _ in range(1000):
        if dependent:
            f = p.define("f", [x], at(p.define("step", [x], Add(x, n(1))), at(f, x)))
        else:
            f = p.define("f", [x], ir.Max(at(f, x), at(f, Add(x, n(1)))))
    assert p.run([2]) == [1000, 1001]


def test_a_deep_shared_expression(p):
    value = x
    for _ in range(5000):
        value = ir.Max(Add(value, n(1)), value)
    p.define("f", [x], value)
    assert p.run([2]) == [5000, 5001]


def test_undef_keeps_the_destination(p):
    f = p.define("f", [x], ir.Select(ir.LT(x, n(2)), Add(UNDEF, n(1)), x))
    p.update(f, [0], Add(at(f, 0), n(1)))
    assert p.run([3]) == [78, 77, 2]
    p.define("g", [x], at(f, x))
    assert p.run([1], (2,)) == [2]
    assert p.fault([3]).kind == "uninitialized"


def test_a_read_outside_an_input_says_who_read_what(p):
    image = p.input("image", np.zeros((2, 5)))
    blur = p.define("blur", [x, y], Add(at(image, x, y), at(image, x, Add(y, n(2)))))
    p.define("out", [x, y], at(blur, x, y))
    fault = p.fault([2, 5])
    assert (fault.kind, fault.func, fault.coordinates) == ("out_of_bounds", "out", (0, 3))
    assert "blur reads [0, 6] of image in dimension 1, where it holds [0, 4]" in str(fault)


def test_poison_is_harmless_until_it_is_requested(p):
    big = p.define("big", [x], Mul(x, n(2**30)))
    p.define("out", [x], ir.Select(ir.EQ(x, n(2)), n(-1), at(big, x)))
    assert p.run([3]) == [0, 2**30, -1]
    fault = p.fault([4])
    assert (fault.kind, fault.coordinates) == ("overflow", (3,))
    assert "big overflows int32" in str(fault)


def test_a_poison_index_does_not_widen_a_region(p):
    f = p.define("f", [x], Add(x, n(7)))
    overflows_unless_zero = Mul(Mul(x, n(2**30 + 2**28)), n(3))
    p.define("out", [x], ir.Select(ir.EQ(x, n(0)), at(f, overflows_unless_zero), x))
    assert p.run([3]) == [7, 1, 2]


def test_a_store_at_a_poison_index_spoils_its_line(p):
    rows = p.input("rows", [1])
    f = p.define("f", [x, y], 0)
    p.update(f, [at(rows, y), y], 5)
    assert p.run([2, 1]) == [[0], [5]]
    assert p.fault([1, 2], (-50, 0)).coordinates == (-50, 1)


def test_a_store_under_a_poison_predicate_spoils_its_cell(p):
    flags = p.input("flags", [1, 0])
    f = p.define("f", [x], 0)
    p.update(f, [r], 5, over=[(r, 0, 3)], where=ir.NE(at(flags, r), n(0)))
    assert p.run([2]) == [5, 0]
    assert p.fault([4]).coordinates == (2,)


def test_a_false_promise(p):
    p.define("f", [x], ir.Intrinsic(INT32, Op.UNSAFE_PROMISE_CLAMPED, (x, n(0), n(2))))
    assert p.run([3]) == [0, 1, 2]
    assert p.fault([4]).kind == "false_promise"


def test_sparse_reads_are_refused_before_they_exhaust_memory(p):
    f = p.define("sparse", [x, y], x)
    p.define("g", [x], at(f, Mul(x, n(10**6)), Mul(x, n(10**6))))
    with pytest.raises(RegionTooLarge, match=r"sparse, and \[0, 2000000\] by \[0, 2000000\]"):
        p.run([3])


def test_a_long_reduction_starts_without_listing_its_points():
    points = _points([range(2), range(2**62)])
    assert [next(points) for _ in range(3)] == [(0, 0), (1, 0), (0, 1)]
    assert not list(_points([range(0), range(2**62)]))


def test_params_shapes_and_their_limits(p):
    image, gain = p.input("image", [1, 2, 3], mins=(4,)), graph.Param(ir.Var("gain"), n(1), n(9))
    first, extent = ir.Shape(image, "min", 0), ir.Shape(image, "extent", 0)
    f = p.define("f", [], 0)
    p.update(f, [], Add(at(f), Mul(at(image, r), gain.var)), over=[(r, first, extent)])
    assert p.run([], params={gain: 9}, constraints=(graph.Constraint(first, n(4)),)) == 54
    with pytest.raises(RunError, match="gain is 10 but must be at most 9"):
        p.run([], params={gain: 10})
    with pytest.raises(RunError, match="extent of image in dimension 0 is 3, not 8"):
        p.run([], params={gain: 1}, constraints=(graph.Constraint(extent, n(8)),))


def test_any_func_can_be_inspected_with_its_poison(p):
    f = p.define("f", [x], Mul(at(p.input("image", [5, 6]), x), n(2)))
    p.define("g", [x], at(f, x))
    evaluation = Evaluation(*p.bind([1]))
    (table,) = evaluation.compute({f: Region((0,), (3,))})[f]
    assert table.data[:2].tolist() == [10, 12]
    assert (table.poison != 0).tolist() == [False, False, True]
    assert evaluation.fault(table.poison[2], f, (2,)).kind == "out_of_bounds"
