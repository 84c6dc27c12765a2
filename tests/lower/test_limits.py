"""Very large pipelines run at a cost in proportion to their size, and endless ones are refused."""

import cProfile
import gc
import itertools
import pickle
import pstats
import re

import numpy as np
import pytest

import pyhalide as hl
from benchmarks import scaling
from benchmarks.scaling import IMAGE, SIZES, chain, x, y
from pyhalide.lower import limits
from pyhalide.oracle import as_python


def realized(func, engine):
    return np.asarray(func.realize(SIZES, engine=engine))


def work_of(action):
    """Its function calls, which unlike its time are the same on every run."""
    gc.collect()  # or it might count the clearing away of another test's nodes
    profile = cProfile.Profile()
    profile.runcall(action)
    return pstats.Stats(profile).total_calls


def test_a_thousand_stored_funcs():
    expected = IMAGE[:2]
    for _ in range(1000):
        expected = expected * np.float32(0.5) + expected[:, 1:2] * np.float32(0.25) + 1
    func = scaling.stored_funcs(1000)
    for engine in ("algorithm", "vm"):
        assert realized(func, engine).tolist() == expected.tolist()


@pytest.mark.parametrize("engine", ["algorithm", "reference", "vm", "native"])
def test_a_thousand_inlined_funcs(engine):
    func = chain(1000, lambda f: f[x, y] + 1)[-1]
    assert realized(func, engine).tolist() == (IMAGE[:2] + 1000).tolist()


def test_an_expression_ten_thousand_deep():
    expected = IMAGE[:2] + 1
    for _ in range(3334):
        expected = (expected + expected * np.float32(0.5)) / np.float32(1.5)
    func = scaling.deep_arithmetic(10_002)
    for engine in ("algorithm", "reference", "vm", "native"):
        assert realized(func, engine).tolist() == expected.tolist()


def test_the_tools_go_deeper_than_pythons_stack(tmp_path):
    func, path = scaling.deep_arithmetic(1200), str(tmp_path / "deep.hlpipe")
    expected = realized(func, "algorithm").tolist()
    hl.serialize_pipeline(hl.Pipeline(func), path)
    script = {}
    exec(as_python(func), script)
    for copy in hl.deserialize_pipeline(path), pickle.loads(pickle.dumps(func)), script["pipeline"]:
        assert realized(copy, "algorithm").tolist() == expected
    assert hl.check(func, SIZES, engines=["vm"]).ok
    assert repr(func.value()).count("1.5") >= 400


def test_a_long_chain_of_dependent_reads_is_sized_in_one_walk():
    def run(length):
        source, func = chain(1, lambda f: f[x, y])[0], hl.Func("func")
        value = source[x, y]
        for _ in range(length):
            value = source[hl.i32(value), y]
        func[x, y] = value
        realized(func, "algorithm")

    run(2)
    assert work_of(lambda: run(200)) < 12 * work_of(lambda: run(20))


@pytest.mark.parametrize("shape", scaling.SHAPES, ids=lambda shape: shape.__name__)
def test_ten_times_the_size_costs_about_ten_times_as_much(shape):
    size = scaling.SHAPES[shape] // 200
    realized(shape(3), "vm")
    small, large = (work_of(lambda n=n: realized(shape(n), "vm")) for n in (size, 10 * size))
    assert large < 13 * small


def test_a_chain_of_thirty_inlined_stencils_shares_its_points():
    func = chain(30, lambda f: (f[x - 1, y] + f[x, y] + f[x + 1, y]) / 3)[-1]
    assert realized(func, "vm").tolist() == realized(func, "algorithm").tolist()


@pytest.mark.parametrize(
    "step",
    [
        lambda f: (f[x - 1, y] + f[x + 1, y] + f[x, y - 1] + f[x, y + 1]) / 4,
        lambda f: (f[x / 2, y] + f[x / 2 + 1, y]) / 2,
    ],
    ids=["square", "resampled"],
)
def test_a_chain_that_inlining_would_blow_up_is_refused_with_advice(step):
    stages = chain(30, step)
    with pytest.raises(hl.HalideError, match=r"over 50,000 operations") as refusal:
        realized(stages[-1], "vm")
    advised = re.search(r"with (\S+)\.compute_root\(\)", str(refusal.value))[1]
    assert advised in [stage.name() for stage in stages[5:-5]]
    expected = realized(stages[-1], "algorithm").tolist()
    for stage in stages[::2]:
        stage.compute_root()
    assert realized(stages[-1], "vm").tolist() == expected


def test_what_was_written_at_length_is_not_held_against_inlining(monkeypatch):
    monkeypatch.setattr(limits, "MOST_INLINED", 100)
    source, func = chain(1, lambda f: f[x, y])[0], hl.Func("func")
    func[x, y] = sum(source[x + 8 + n, y] for n in range(200))
    assert realized(func, "vm").tolist() == [[200 * IMAGE[row, 7]] * 8 for row in (0, 1)]


def updated_chain(length):
    stages = chain(1, lambda f: f[x, y])
    for _ in range(length):
        stages.append(hl.Func("twice"))
        stages[-1][x, y] = stages[-2][x, y]
        stages[-1][x, y] += stages[-2][x, y]
    return stages


def test_loops_that_double_with_each_func_are_refused():
    stages = updated_chain(30)
    with pytest.raises(hl.HalideError, match=r"(?s)more than 500 times.*compute_root"):
        realized(stages[-1], "vm")
    for stage in stages[::2]:
        stage.compute_root()
    assert realized(stages[-1], "vm").tolist() == (IMAGE[:2] * 2**30).tolist()


def test_a_func_may_be_computed_inside_every_stage(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NESTS", 4)
    twice, func = updated_chain(1)[-1], hl.Func("func")
    func[x, y] = 0.0
    for _ in range(10):
        func[x, y] += twice[x, y]
    assert realized(func, "vm").tolist() == (IMAGE[:2] * 20).tolist()


@pytest.mark.parametrize("engine", ["reference", "vm", "native"])
def test_unrolled_loops_multiply(engine):
    (func,) = chain(1, lambda f: f[x, y])
    func.unroll(x, 200, hl.TailStrategy.GuardWithIf).unroll(y, 100, hl.TailStrategy.GuardWithIf)
    with pytest.raises(hl.HalideError, match=r"20,000 copies .* the limit is 16,384"):
        realized(func, engine)


def test_the_widest_vector_runs_and_a_wider_one_is_refused():
    widest, wider = (chain(1, lambda f: f[x, y] + 1)[-1] for _ in range(2))
    widest.vectorize(x, 16_384, hl.TailStrategy.GuardWithIf)
    assert realized(widest, "vm").tolist() == (IMAGE[:2] + 1).tolist()
    wider.vectorize(x, 16_385, hl.TailStrategy.GuardWithIf)
    with pytest.raises(hl.HalideError, match="of at most 16384"):
        realized(wider, "vm")


def nested(length):
    """Each Func has three loops, the extra one included, and is inside all those of the next."""
    stages = chain(length, lambda f: f[x, y] + 1)
    for producer, consumer in itertools.pairwise(stages):
        producer.compute_at(consumer, x)
    return stages[-1]


def test_the_deepest_nest_runs(scheduled_engine):
    assert realized(nested(66), scheduled_engine).tolist() == (IMAGE[:2] + 66).tolist()


def test_a_deeper_nest_is_refused():
    with pytest.raises(hl.HalideError, match=r"(?s)nested more than 200 deep.*further out"):
        realized(nested(67), "vm")


def test_an_allocation_is_limited_even_with_large_buffers(scheduled_engine):
    big, func, step = hl.Func("big"), hl.Func("func"), (1 << 24) + 1
    big[x, y] = hl.u8(x + y)
    func[x] = big[x * step, x * step]
    big.compute_root()
    with pytest.raises(hl.RunError, match=r"big.* exceeds the maximum size"):
        func.realize([2], hl.Target("host-large_buffers"), engine=scheduled_engine)
