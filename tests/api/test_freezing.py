"""Snapshots: what is in them, when they are remade, and that they let go of their pipelines."""

import gc
import weakref

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api import internals

x, y, xo, xi = hl.vars("x y xo xi")


def two_stages():
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain", 2)
    producer, consumer = hl.funcs("producer consumer")
    producer[x] = image[x] * gain
    consumer[x] = producer[x] + producer[x + 1]
    image.set(np.arange(9, dtype=np.int32))
    return image, gain, producer, consumer


def values(func, sizes, **options):
    return np.asarray(func.realize(sizes, **options)).tolist()


def test_values_and_other_pipelines_leave_a_snapshot_alone():
    image, gain, _, consumer = two_stages()
    assert values(consumer, [3]) == [2, 6, 10]
    snapshot = internals.frozen(consumer)
    gain.set(1)
    image.set(np.full(4, 7, np.int32))
    two_stages()[2].compute_root()
    assert values(consumer, [3]) == [14, 14, 14]
    assert internals.frozen(consumer) is snapshot


@pytest.mark.parametrize(
    "change",
    [
        lambda image, gain, producer, consumer: producer.compute_root(),
        lambda image, gain, producer, consumer: producer.in_(consumer),
        lambda image, gain, producer, consumer: image.in_(),
        lambda image, gain, producer, consumer: image.dim(0).set_min(0),
        lambda image, gain, producer, consumer: gain.set_range(0, 9),
        lambda image, gain, producer, consumer: consumer.output_buffer().dim(0).set_min(0),
    ],
)
def test_a_change_after_a_run_takes_effect(change):
    parts = two_stages()
    consumer = parts[-1]
    consumer.realize([3])
    snapshot = internals.frozen(consumer)
    change(*parts)
    assert internals.frozen(consumer) != snapshot
    assert values(consumer, [3]) == [2, 6, 10]


def test_a_loop_level_can_be_set_after_it_is_used():
    _, _, producer, consumer = two_stages()
    level = hl.LoopLevel()
    producer.compute_at(level)
    with pytest.raises(hl.ScheduleError, match="undefined LoopLevels"):
        consumer.realize([3])
    level.set(hl.LoopLevel.root())
    assert internals.frozen(consumer).funcs[0].schedule.compute == graph.Level()
    level.set(hl.LoopLevel(consumer, x))
    assert internals.frozen(consumer).funcs[0].schedule.compute.loop == "x"


def test_a_wrapper_for_a_func_elsewhere_is_left_out():
    _, _, producer, consumer = two_stages()
    other = hl.lambda_func(x, producer[x])
    wrapper = producer.in_(other)
    assert producer.in_(other).name() == wrapper.name()
    assert [f.name for f in internals.frozen(consumer).funcs] == [producer.name(), consumer.name()]
    assert wrapper.name() in [f.name for f in internals.frozen(other).funcs]


def test_params_that_only_the_schedule_or_a_constraint_mentions_are_bound():
    image, _, _, consumer = two_stages()
    factor, length = hl.Param(hl.Int(32), "factor", 2), hl.Param(hl.Int(32), "length", 9)
    consumer.split(x, xo, xi, factor)
    image.dim(0).set_extent(length)
    _, arguments = internals.bound(consumer, [4])
    bound = {var.name: value for var, value in arguments.params.items()}
    assert bound == {"gain": 2, "factor": 2, "length": 9}


def test_strides_are_taken_from_the_arrays_at_each_call():
    image, _, _, consumer = two_stages()
    assert internals.bound(consumer, [3])[0].strided == ()
    image.set(np.arange(9, dtype=np.int32)[::-2])
    result = np.zeros(6, np.int32)
    pipeline, _ = internals.bound(consumer, hl.Buffer(result[::2]))
    assert [array.name for array in pipeline.strided] == ["image", consumer.name()]
    consumer.realize(hl.Buffer(result[::2]))
    assert result.tolist() == [28, 0, 20, 0, 12, 0]


def test_strict_float_overrides_the_environment(monkeypatch):
    consumer = two_stages()[-1]
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    assert internals.bound(consumer, [1])[0].relaxed_floats
    pipeline, _ = internals.bound(consumer, [1], hl.Target("host-strict_float-large_buffers"))
    assert (pipeline.relaxed_floats, pipeline.large_buffers) == (False, True)


def test_the_log_has_each_call_once_and_a_schedule_can_be_reset():
    _, _, producer, consumer = two_stages()
    default = internals.frozen(consumer)
    consumer.vectorize(x, 4).parallel(x)
    wrapper = producer.in_(consumer)
    log = internals.directives_of(consumer)
    assert [(entry.name, entry.arguments[1:]) for entry in log] == [
        ("vectorize", (4,)),
        ("parallel", ()),
    ]
    assert log[0].location.source == "consumer.vectorize(x, 4).parallel(x)"
    assert internals.directives_of(producer)[0].result.name == wrapper.name()
    scheduled, plans = (
        internals.frozen(consumer),
        [internals.plan_of(f) for f in (producer, consumer)],
    )
    for func in (producer, consumer):
        internals.reset_schedule(func)
    assert internals.frozen(consumer) == default
    for func, plan in zip((producer, consumer), plans, strict=True):
        internals.restore_plan(func, plan)
    assert internals.frozen(consumer) == scheduled


def test_only_a_pure_argument_is_a_bare_var():
    f = hl.Func()
    f[x, y] = 0
    f[x, x] += 1
    update = internals.frozen(f).funcs[0].stages[1].definition
    assert [isinstance(arg, ir.Var) for arg in update.args] == [True, False]
    assert values(f, [2, 2]) == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("schedule", "tails"),
    [
        (lambda f: f.split(x, xo, xi, 8).unroll(xi, 2), ["SHIFT_INWARDS", "SHIFT_INWARDS"]),
        (lambda f: f.vectorize(x, 8).unroll(x, 4), ["SHIFT_INWARDS", "ROUND_UP"]),
        (lambda f: f.update().vectorize(x, 8).unroll(x, 4), ["ROUND_UP", "ROUND_UP"]),
        (lambda f: f.update().split(x, xo, xi, 8).unroll(xi, 3), ["ROUND_UP", "GUARD_WITH_IF"]),
        (lambda f: f.update().unroll(f.rvars()[0], 2), ["GUARD_WITH_IF"]),
    ],
)
def test_the_default_tail_is_chosen_at_the_call(schedule, tails):
    f = hl.Func()
    f[x] += hl.RDom([(0, 3)]).x
    schedule(f)
    stages = internals.frozen(f).funcs[0].stages
    assert [step.tail.name for stage in stages for step in stage.schedule.steps] == tails


def test_depth_and_sharing_cost_only_the_distinct_nodes():
    deep = shared = hl.u32(x)
    for _ in range(3000):
        deep = deep + 1
    for _ in range(200):
        shared = shared + shared
    chain = [hl.lambda_func(x, deep + shared)]
    for _ in range(1500):
        chain.append(hl.lambda_func(x, chain[-1][x]))
    assert len(repr(shared)) < 20_000
    assert [f.name for f in internals.frozen(chain[-1]).funcs] == [f.name() for f in chain]


def test_an_expression_keeps_alive_what_it_reads():
    value = hl.lambda_func(x, hl.Buffer(np.array([4, 5], np.int32))[x])[x] * hl.Param(hl.Int(32), 2)
    gc.collect()
    assert values(hl.lambda_func(x, value), [2]) == [8, 10]


def test_a_dropped_pipeline_frees_its_funcs_and_inputs():
    data = np.arange(8, dtype=np.int32)
    r, total = hl.RDom([(0, 8)]), hl.Func()
    total[x] += hl.Buffer(data)[r.x]
    total.update().rfactor(r.x, y).compute_at(total, x)
    assert values(total, [1], engine="vm") == [28]
    watched = [weakref.ref(data), weakref.ref(total._func)]
    del data, r, total
    gc.collect()
    assert [reference() for reference in watched] == [None, None]


@pytest.mark.parametrize("engine", ["algorithm", "reference", "vm"])
@pytest.mark.parametrize("stride", [3, hl.Param(hl.Int(32), 3)], ids=["constant", "param"])
def test_a_new_output_has_the_strides_that_are_demanded(engine, stride):
    f = hl.lambda_func(x, y, x + 10 * y)
    f.output_buffer().dim(0).set_stride(stride).dim(1).set_stride(1)
    result = f.realize([2, 3], engine=engine)
    assert [result.dim(d).stride() for d in range(2)] == [3, 1]
    assert np.asarray(result).tolist() == [[0, 1], [10, 11], [20, 21]]
