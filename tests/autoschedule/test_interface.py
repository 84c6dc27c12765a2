"""Parameters, estimates, results and bad input."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import context
from pyhalide.api.numbering import numbered
from pyhalide.autoschedule.costs import Featurization
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model.weights import Weights
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.strategies import Schedule
from tests.autoschedule import pipelines
from tests.autoschedule.campaign import nest_of
from tests.autoschedule.pipelines import AVX2, best, estimated, func, x, y


def applied(pipeline, name="Adams2019", **parameters):
    return pipeline.apply_autoscheduler(AVX2, hl.AutoschedulerParams(name, parameters))


def blur(source):
    across = func("across", (x, y), source[x, y] + source[x + 2, y])
    return func("blur", (x, y), across[x, y] + across[x, y + 2])


def points_of(results):
    """How many the output was taken to have."""
    saved = Featurization.from_bytes(bytes(results.featurization), FORMULA)
    return round(saved.weights[0] * saved.rows[0, FORMULA.features.index("points")])


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("Adams2091", {}, 'named "Adams2091"'),
        ("", {}, "Adams2019, .*Li2018"),
        ("Adams2019", {"beam": 3}, "unknown keys: 'beam'"),
        ("Li2018", {"beam_size": 3}, "unknown keys: 'beam_size'"),
        ("Adams2019", {"beam_size": 0}, "beam_size is '0'"),
        ("Adams2019", {"parallelism": "2.5"}, "parallelism is '2.5'"),
        ("Adams2019", {"time_limit": "nan"}, "time_limit is 'nan'"),
        ("Adams2019", {"random_dropout": 101}, "at most 100"),
        ("Adams2019", {"disable_subtiling": "no"}, "disable_subtiling is 'no'"),
        ("Adams2019", {"memory_limit": 0}, "memory_limit=0"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_pipeline_unscheduled(name, parameters, words):
    pipeline = pipelines.row_scan()
    with pytest.raises(hl.HalideError, match=words) as caught:
        applied(pipeline, name, **parameters)
    assert __file__ in str(caught.value) and Schedule.of(pipeline) == Schedule()


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text.replace("1", "2")])
def test_damaged_weights_are_named_and_leave_the_pipeline_unscheduled(tmp_path, damage):
    path, pipeline = tmp_path / "mine.json", pipelines.row_scan()
    path.write_text(damage(Weights.untrained(FORMULA).to_json()))
    with pytest.raises(hl.HalideError, match=r"weights in .*mine\.json"):
        applied(pipeline, weights_path=path)
    assert Schedule.of(pipeline) == Schedule()


def test_a_size_that_nothing_gives_is_named():
    ramp = func("ramp", (x, y), x + y).set_estimate(x, 0, 10)
    with pytest.raises(hl.HalideError, match=r'Output "ramp.*" has no estimate for dimension 1'):
        ramp.autoschedule()
    assert Schedule.of(ramp) == Schedule()
    source, count = hl.ImageParam(hl.Int(32), 1, "source"), hl.Param(hl.Int(32), "count")
    with pytest.raises(
        hl.HalideError, match=r'test_interface.py.*"source" has no estimate for dim'
    ):
        func("edged", x, hl.BoundaryConditions.repeat_edge(source)[x]).autoschedule([10])
    summed = func("summed", x, hl.sum(hl.RDom([(0, count)]).x + x))
    with pytest.raises(hl.HalideError, match=r"test_interface.py.*Param count, which has no"):
        summed.autoschedule([10])
    assert Schedule.of(summed) == Schedule()
    count.set(4)
    summed.autoschedule([10])
    assert np.asarray(summed.realize([2])).tolist() == [6, 10]


def test_sizes_that_make_no_sense_are_refused():
    ramp = func("ramp", (x, y), x + y).set_estimates([(0, 10), (3, -4)])
    with pytest.raises(hl.HalideError, match=r'"ramp.*" for is -4 in dimension 1'):
        ramp.autoschedule()
    with pytest.raises(TypeError, match="outputs of different sizes, pass Buffers"):
        hl.Pipeline([ramp, func("line", x, x)]).autoschedule([[4, 4], [4]])


def test_a_schedule_that_is_there_is_refused_at_its_line():
    inner = func("inner", x, x)
    inner.compute_root()
    out = func("out", x, inner[x])
    with pytest.raises(hl.HalideError, match=r"already has a schedule.\n +inner.compute_root\(\)"):
        out.autoschedule([10])
    Schedule.reset(out)
    out.autoschedule([10])
    with pytest.raises(hl.HalideError, match="autoscheduled already") as caught:
        out.autoschedule([10])
    assert __file__ in str(caught.value)


def test_sizes_come_from_the_call_then_the_estimates_then_the_inputs():
    def points(sizes=None, estimates=None):
        source = hl.ImageParam(hl.Int(32), 2)
        source.set(np.zeros((52, 1026), np.int32))
        out = blur(source)
        if estimates:
            out.set_estimates(estimates)
        return points_of(out.autoschedule(sizes, AVX2, parallelism=1))

    assert points() == 1024 * 50
    assert points(estimates=[(0, 512), (0, 32)]) == 512 * 32
    assert points([256, 16], [(0, 512), (0, 32)]) == 256 * 16
    assert points(np.zeros((8, 128), np.int32)) == 128 * 8


def test_an_output_is_sized_through_resampling_and_clamps():
    source = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.zeros((64, 512), np.int32)))
    out = func("out", (x, y), source[x * 2, y / 2])
    assert points_of(out.autoschedule(None, AVX2, parallelism=1)) == 256 * 128


def test_the_source_gives_another_build_the_same_schedule():
    def build():
        u, v = hl.Var(), hl.Var()
        first, second = hl.Func(), hl.Func('"; raise #\n')
        first[u, v], second[u, v] = hl.sin(u + v), hl.sum(hl.RDom([(0, 50)]).x * u + v)
        terms = [hl.Func(), hl.Func()]
        terms[0][u, v], terms[1][u, v] = first[u, v + 1] + first[u, v - 1], second[u, v]
        return estimated(func("out", (u, v), terms[0][u, v] + terms[1][u, v]), 1000, 1000)

    pipeline = build()
    source = best(pipeline).source
    for _ in range(30):  # the numbers in made-up names gain a digit on the way
        again = build()
        exec(source, {"pipeline": again})
        assert nest_of(again) == nest_of(pipeline)
    assert best(build()).source == source


def unnamed_inputs():
    first, second = hl.ImageParam(hl.Int(32), 1), hl.ImageParam(hl.Int(32), 2)
    return func("out", x, first[x] + second[x, x])


def numbered_by_the_user():
    return func("out", x, func("f2", x, x)[x] + func("f10", (x, y), y)[x, x])


def adjoints(name):
    signal, r = hl.Buffer(np.zeros(4, np.float32)), hl.RDom([(0, 4)])
    first, second = (hl.Func(name) if name else hl.Func() for _ in range(2))
    first[x], second[x, y] = hl.sin(signal[x]), hl.cos(signal[x] * y)
    return hl.propagate_adjoints(func("loss", (), hl.sum(first[r.x] * second[r.x, 1])))[signal]


@pytest.mark.parametrize(
    "build", [unnamed_inputs, numbered_by_the_user, lambda: adjoints("twin"), lambda: adjoints("")]
)
def test_each_build_of_a_pipeline_numbers_its_funcs_alike(build, monkeypatch):
    monkeypatch.setattr(context, "_uses_of_name", {})
    orders = set()
    for start in range(11):  # the numbers in made-up names gain a digit on the way
        counters = {prefix: itertools.count(start) for prefix in "fp"}
        monkeypatch.setattr(context, "_uses_of_prefix", context._uses_of_prefix | counters)
        orders.add(tuple(state.array.dimensions for state in numbered([build()._func])))
    assert len(orders) == 1


def test_a_seed_gives_one_schedule_in_every_process_and_other_seeds_give_others():
    def source(seed):
        return best(
            pipelines.stencils(), random_dropout=1, random_dropout_seed=seed, beam_size=1
        ).source

    script = """from tests.autoschedule.pipelines import *
print(end=best(stencils(), random_dropout=1, random_dropout_seed=3, beam_size=1).source)"""
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == source(3)
    assert len({source(seed) for seed in range(6)}) > 2


def test_no_time_at_all_gives_the_greedy_schedule():
    def source(name, **parameters):
        return applied(pipelines.product(), name, **parameters).schedule_source

    greedy = source("Adams2019", beam_size=1)
    assert source("Adams2019", time_limit=0) == source("Li2018") == greedy
    assert source("Mullapudi2016", balance=10) == greedy


@pytest.mark.parametrize("switch", ["disable_memoized_features", "disable_memoized_blocks"])
def test_memoization_changes_no_result(switch):
    assert best(pipelines.row_scan(), **{switch: True}).source == best(pipelines.row_scan()).source


def test_memory_limit_bounds_what_is_allocated():
    def peak(**settings):
        pipeline = pipelines.row_scan()
        best(pipeline, parallelism=1, **settings)
        pipelines.bind(pipeline, (3000, 32))
        with hl.collect_profiles() as profiles:
            pipeline.realize([3000, 32], hl.Target("host-profile"), engine="vm")
        return profiles[0].peak_heap_bytes

    assert peak(memory_limit=20_000) <= 20_000 < peak()


def chained_sums(outputs):
    source, r = pipelines.image(hl.Float(32), 1100, 1100), hl.RDom([(0, 30)])
    across = func("across", (x, y), hl.sum(hl.sqrt(source[x + r.x, y])))
    down = func("down", (x, y), hl.sum(across[x, y + r.x]))
    ends = [func("out", (x, y), down[x, y] + n) for n in range(outputs)]
    return hl.Pipeline([end.set_estimates([(0, 1000), (0, 1000)]) for end in ends])


@pytest.mark.parametrize(
    ("outputs", "limit", "is_scheduled"), [(1, 3000, True), (1, 8, False), (2, 3000, False)]
)
def test_memory_limit_is_met_if_the_unscheduled_pipeline_meets_it(outputs, limit, is_scheduled):
    pipeline = chained_sums(outputs)
    source = best(pipeline, parallelism=2, beam_size=1, memory_limit=limit).source
    assert ("vectorize" in source) == is_scheduled == ("memory_limit" not in source)
    pipelines.bind(pipeline, (70, 33))
    with hl.collect_profiles() as profiles:
        pipeline.realize([40, 3], hl.Target("host-profile"), engine="native")
    assert profiles[0].peak_heap_bytes <= limit


def test_a_memory_limit_below_that_is_refused():
    with pytest.raises(hl.HalideError, match="memory_limit=7"):
        best(chained_sums(1), beam_size=1, memory_limit=7)


def test_without_subtiling_a_stage_has_one_level_of_tiles():
    assert "store_at" not in best(pipelines.stencils(), disable_subtiling=True).source


def test_one_core_gets_no_parallel_loop():
    assert "parallel" not in best(pipelines.stencils(), parallelism=1).source


def test_candidates_can_be_tried_and_taken_back():
    pipeline = pipelines.histogram()
    planner = Planner(pipeline, AVX2, Settings(parallelism=2))
    first, second = planner.best(FORMULA, count=2)
    drawn = [planner.draw(FORMULA, seed, wildness=0.5).source for seed in (0, 1, 2, 3, 0)]
    assert first.source != second.source and drawn[0] == drawn[-1] and len(set(drawn)) > 1
    with planner.applied(first):
        assert "rfactor" in str(Schedule.of(pipeline))
    assert Schedule.of(pipeline) == Schedule()


@pytest.mark.parametrize(
    "name", ["autoschedule_adams2019", "/lib/libautoschedule_li2018.so", Path("Mullapudi2016")]
)
def test_a_known_plugin_loads(name):
    assert hl.load_plugin(name) is None


def test_an_unknown_plugin_is_named():
    with pytest.raises(hl.HalideError, match=r"libother\.so"):
        hl.load_plugin("libother.so")


GENERATOR = """
import pyhalide as hl

@hl.generator(name="autoscheduled")
class Doubler:
    source = hl.InputBuffer(hl.Float(32), 1)
    doubled = hl.OutputBuffer(hl.Float(32), 1)

    def generate(self):
        x = hl.Var("x")
        self.doubled[x] = self.source[x] * 2
        self.doubled.set_estimates([(0, 1000)])
"""


def test_a_generators_command_line_takes_an_autoscheduler(tmp_path, monkeypatch, capsys):
    def main(*words):
        start = ["g.py", "-g", "autoscheduled", "-o", str(tmp_path), "target=x86-64-linux"]
        monkeypatch.setattr(sys, "argv", [*start, "-e", "stmt,schedule,featurization", *words])
        hl.main()

    (tmp_path / "g.py").write_text(GENERATOR)
    runpy.run_path(tmp_path / "g.py")
    for words, cause in (
        ([], "needs autoscheduler="),
        (["autoscheduler=Adams2019", "autoscheduler.beams=2"], "unknown keys: 'beams'"),
    ):
        with pytest.raises(SystemExit):
            main(*words)
        assert cause in capsys.readouterr().err and not list(tmp_path.glob("autoscheduled*"))
    main(
        "-p", "libautoschedule_adams2019.so", "autoscheduler=Adams2019", "autoscheduler.beam_size=2"
    )
    assert "ramp(" in (tmp_path / "autoscheduled.stmt").read_text()
    assert ".vectorize(" in (tmp_path / "autoscheduled.schedule.py").read_text()
    saved = (tmp_path / "autoscheduled.featurization").read_bytes()
    assert Featurization.from_bytes(saved, FORMULA).seconds(FORMULA) > 0
