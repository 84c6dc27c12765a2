"""What the `algorithm` engine does besides computing: it prints, requires, and calls externs."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.graph import Region
from pyhalide.reference.algorithm import Evaluation
from pyhalide.reference.faults import Fault

x, y = hl.vars("x y")
INT = hl.Int(32)


def run(subject, sizes=()):
    return np.asarray(subject.realize(sizes, engine="algorithm")).tolist()


def table(*values):
    return hl.Buffer(np.array(values, np.int32))


def define(*args):
    func = hl.Func()
    func[args[:-1]] = args[-1]
    return func


def test_only_needed_points_print_and_each_does_so_once(capsys):
    f = define(x, y, hl.print(x + 10 * y))
    g = define(x, f[2 * x, x] + f[2 * x, x] * f[2, 1])
    assert run(define(x, hl.print(g[x], "out")), [3]) == [0, 156, 312]
    assert capsys.readouterr().out.split("\n") == [
        *("0", "12", "24", "0 out", "156 out", "312 out", "")
    ]


def test_a_require_fails_only_at_a_point_that_is_read():
    picks = table(0, 4, 2)
    f = define(x, hl.require(x != 2, x * 10, "at", x))
    g = define(x, f[define(x, picks[x])[x]])
    assert run(g, [2]) == [0, 40]
    with pytest.raises(hl.RunError, match=r"effects.py:\d+: Requirement Failed: \(false\) 20 at 2"):
        run(g, [3])


def test_a_require_speaks_before_the_read_that_it_guards():
    with pytest.raises(hl.RunError, match=r"Requirement Failed: \(false\) 2$"):
        run(define(x, table(5, 6)[hl.require(x < 2, x)]), [4])


def test_a_require_on_an_undefined_value_is_a_fault():
    with pytest.raises(Fault, match="accessed at 2"):
        run(define(x, hl.require(table(5, 6)[x] > 0, x)), [3])


def test_an_update_needs_only_what_its_predicate_lets_it_read(capsys):
    r = hl.RDom([(0, 3)])
    r.where(r.x != x)
    f = define(x, y, hl.require(x != y, x + y))
    total = define(x, hl.print(x, "start"))
    total[x] += hl.print(f[x, r.x], "for", x)
    assert run(define(x, total[2 * x]), [2]) == [3, 7]
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["0 start", "2 start", "1 for 0", "2 for 0", "2 for 2", "3 for 2"]


def test_an_update_needs_the_cells_of_its_own_func_that_it_reads(capsys):
    f = define(x, hl.print(x))
    f[0] = f[5]
    assert run(f, [2]) == [5, 1]
    assert capsys.readouterr().out.split() == ["0", "1", "5"]


def test_a_store_that_is_skipped_prints_nothing(capsys):
    f = define(x, x)
    f[x] = hl.print(hl.select(x == 1, 9, hl.undef(INT)))
    assert run(f, [3]) == [0, 9, 2]
    assert capsys.readouterr().out == "9\n"


def test_computing_is_silent_and_effects_can_be(capsys):
    f = define(x, hl.print(hl.require(x < 2, x)))
    pipeline, arguments = internals.bound(f, [3])
    evaluation = Evaluation(pipeline, arguments)
    evaluation.compute(arguments.requests)
    assert evaluation.regions == arguments.requests
    evaluation.perform_effects({pipeline.outputs[0]: Region((0,), (2,))}, quietly=True)
    with pytest.raises(hl.RunError, match="Requirement Failed"):
        evaluation.perform_effects(arguments.requests, quietly=True)
    assert not capsys.readouterr().out


def test_a_read_outside_a_boundless_input_is_not_poison():
    pipeline, arguments = internals.bound(define(x, table(5, 6)[x]), [3])
    for boundless, expected in (((), [0, 0, 1]), (pipeline.inputs, [0, 0, 0])):
        ((result,),) = (
            Evaluation(pipeline, arguments, boundless).compute(arguments.requests).values()
        )
        assert (result.poison != 0).tolist() == expected


def test_the_requirements_of_a_pipeline():
    size = hl.Param(INT, "size", 1)
    pipeline = hl.Pipeline(define(x, x + size))
    pipeline.add_requirement(size > 0, "size {} is", size)
    assert run(pipeline, [2]) == [1, 2]
    size.set(-4)
    with pytest.raises(hl.RunError, match=r"Requirement Failed: \(false\) size \{\} is -4"):
        run(pipeline, [2])


@pytest.mark.parametrize(("mode", "failure"), [(0, "outer"), (1, "inner"), (2, None), (3, None)])
def test_only_the_chosen_specialization_can_fail(mode, failure):
    param = hl.Param(INT, "mode", mode)
    f = define(x, x)
    f.specialize(param == 3)
    positive = f.specialize(param > 0)
    positive.specialize(param == 2).vectorize(x, 2)
    positive.specialize_fail("inner")
    f.specialize_fail("outer")
    if failure:
        with pytest.raises(hl.RunError, match=rf"specialize_fail\(\) was chosen: {failure}"):
            run(f, [2])
    else:
        assert run(f, [2]) == [0, 1]


def test_a_clone_changes_nothing():
    f = define(x, x)
    f[x] += x
    g, h = define(x, f[x] + 1), define(x, f[x + 1])
    f.clone_in(g).compute_root()
    assert run(define(x, g[x] * h[x]), [3]) == [2, 12, 30]


def differences(source, calls):
    """An extern stage that gives source[x + 1] - source[x]."""

    def subtract(region, cells):
        calls.append(region[0])
        return np.diff(cells)

    def reads(region):
        return [(range(region[0].start, region[0].stop + 1),)]

    func = hl.Func("differences")
    func.define_extern(subtract, [source], INT, 1, reads=reads)
    return func


def test_an_extern_stage_is_called_once_and_its_arguments_take_effect(capsys):
    calls = []
    steps = differences(define(x, hl.print(x * x)), calls)
    assert run(define(x, steps[x + 2]), [3]) == [5, 7, 9]
    assert calls == [range(2, 5)]
    assert capsys.readouterr().out.split() == ["4", "9", "16", "25"]


def test_an_extern_stage_is_never_given_poison():
    calls = []
    steps = differences(table(1, 2, 4, 8), calls)
    assert run(define(x, hl.select(x < 3, steps[x], -1)), [6]) == [1, 2, 4, -1, -1, -1]
    assert [cell for span in calls for cell in span] == [0, 1, 2]
    with pytest.raises(Fault, match=r"differences\S*\[3\] has no defined value.* accessed at"):
        run(steps, [4])


def test_an_extern_stage_behind_an_index_that_reads_a_func():
    steps = differences(define(x, x * x), [])
    assert run(define(x, steps[define(x, table(7, -3)[x])[x]]), [2]) == [15, -5]


def test_an_extern_stage_with_no_dimensions_and_tuples():
    pair, func = define((hl.Expr(3), hl.f32(0.5))), hl.Func()

    def swap(region, values, scale):
        return values[1] * np.float32(scale), values[0]

    func.define_extern(swap, [pair, hl.Param(INT, "scale", 4)], [hl.Float(32), INT], 0)
    assert run(define(hl.print(func[()][0] + func[()][1]))) == 5
