"""Pickles and copies, within one process. `test_processes.py` sends them to others."""

import copy
import io
import pickle

import cloudpickle
import numpy as np
import pytest
from hypothesis import assume, given, settings

import pyhalide as hl
from pyhalide.api.internals import directives_of, frozen
from pyhalide.engines.digest import digest
from pyhalide.strategies import Schedule, pipelines

x, y, xi, yi = hl.vars("x y xi yi")


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def pickled_in_python(value):
    return pickle._loads(pickle._dumps(value, 2))


def cloudpickled(value):
    return pickle.loads(cloudpickle.dumps(value))


@pytest.fixture(params=[pickled, pickled_in_python, cloudpickled, copy.deepcopy])
def cloned(request):
    return request.param


def values(func, sizes, engine="vm"):
    return np.asarray(func.realize(sizes, engine=engine)).tolist()


def busy():
    """It has one of each thing that a Func can point at."""
    image, gain = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "gain", 3)
    image.set(np.arange(80, dtype=np.int32).reshape(8, 10) ** 2)
    image.dim(0).set_min(0)
    gain.set_range(0, 100)
    taps = hl.Buffer(np.array([1, 2, 3], np.int32))
    r, level = hl.RDom([(0, taps[2])]), hl.LoopLevel()
    r.where(r.x != gain)
    edged, total, out = hl.BoundaryConditions.repeat_edge(image), hl.Func(), hl.Func()
    total[x, y] = 0
    total[x, y] += edged[x + r, y] * taps[hl.clamp(r, 0, 2)]
    out[x, y] = hl.require(gain > 0, total[x, y] * gain + hl.random_int() % 2)
    out.tile(x, y, xi, yi, 4, 2).parallel(y).specialize(gain == 1).vectorize(xi)
    total.compute_at(level).update().unscheduled()
    edged.in_(total).compute_root().memoize()
    level.set(hl.LoopLevel(out, y))
    return out, total, image, gain


def test_a_scheduled_pipeline_comes_back_whole_after_it_has_run(cloned):
    out, *_ = busy()
    expected = [values(out, [8, 4]) for _ in range(3)][-1]
    twin = cloned(out)
    assert digest(frozen(twin)) == digest(frozen(out)) and twin.name() == out.name()
    assert values(twin, [8, 4]) == values(twin, [8, 4], "algorithm") == expected
    assert [(d.name, d.location) for d in directives_of(twin)] == [
        (d.name, d.location) for d in directives_of(out)
    ]


@settings(max_examples=15)
@given(pipelines(scheduled=True, max_funcs=4))
def test_generated_pipelines_keep_their_code_and_their_directives(program):
    original = program.build().pipeline
    assume(not any(func.extern for func in frozen(original).funcs))
    twin = pickled(original)
    assert digest(frozen(twin)) == digest(frozen(original))
    assert str(Schedule.of(twin)) == str(Schedule.of(original))


def test_what_goes_together_stays_connected_and_leaves_the_original_alone(cloned):
    originals = busy()
    before, schedule = values(originals[0], [8, 4]), digest(frozen(originals[0]))
    out, total, image, gain = cloned(originals)
    np.asarray(image.get())[...] = 1
    gain.set(10)
    assert np.array_equal(np.array(values(out, [8, 4])) // 2, np.full((4, 8), 30))
    total.vectorize(x, 4)
    assert digest(frozen(out)) != schedule == digest(frozen(originals[0]))
    assert values(originals[0], [8, 4]) == before


def test_a_copy_and_its_original_can_be_in_one_pipeline(cloned):
    out, *_, gain = busy()
    twin, its_gain = cloned((out.compute_root(), gain))
    its_gain.set(4)
    both = hl.lambda_func(x, y, twin[x, y] - out[x, y])
    assert values(both, [8, 4]) == (np.array(values(twin, [8, 4])) - values(out, [8, 4])).tolist()
    assert hl.check(both, [8, 4]).ok


def test_a_pipeline_keeps_its_requirements_and_shares_its_producers(cloned):
    out, total, _, gain = busy()
    total.compute_root()
    pipeline = hl.Pipeline([out, hl.lambda_func(x, y, total[x, y] + 1)])
    pipeline.add_requirement(gain < 50, "too loud")
    pipeline.realize([8, 4])
    twin, its_gain = cloned((pipeline, gain))
    assert digest(frozen(twin)) == digest(frozen(pipeline))
    its_gain.set(60)
    with pytest.raises(hl.HalideError, match="too loud"):
        twin.realize([8, 4])


def test_a_func_that_is_half_defined_can_be_finished(cloned):
    f, r = hl.Func(), hl.RDom([(0, 4)])
    f[x] = x
    f, r, step = cloned((f, r, r * x))
    f[x] += step
    f.update().reorder(x, r)
    assert values(f, [3]) == [0, 7, 14]


def test_expressions_keep_their_bits_their_vars_and_their_text(cloned):
    gain = hl.Param(hl.Float(32), "gain", 2)
    expr = hl.select(gain > x, -0.0, gain * float("nan"))
    twin = cloned(expr)
    assert repr(list(cloned(hl.Tuple([x, expr])))) == repr([hl.Expr(x), expr])
    assert repr(twin) == repr(expr) and cloned(x).same_as(x) and cloned(x + 1).same_as(x + 1)
    bits = (np.asarray(hl.lambda_func(x, e).realize([4])).tobytes() for e in (twin, expr))
    assert next(bits) == next(bits)


@pytest.mark.parametrize(
    "make",
    [
        hl.Expr,
        hl.Buffer,
        hl.Func,
        hl.Pipeline,
        hl.ImageParam,
        hl.RDom,
        hl.RVar,
        hl.LoopLevel.root,
        lambda: hl.Expr("text"),
        lambda: hl.VarOrRVar("r", True),
        lambda: hl.Float(16),
        lambda: hl.Target("x86-64-linux-avx2"),
        lambda: hl.DeviceAPI["None"],
        lambda: hl.Buffer.make_bounds_query(hl.UInt(8), [2**20, 2**20]),
    ],
)
def test_the_small_and_the_undefined(cloned, make):
    original = make()
    assert repr(cloned(original)) == repr(original)


def test_a_callable_is_as_it_was_compiled_and_carries_no_bound_input(cloned):
    out, total, image, gain = busy()
    call, data = out.compile_to_callable([image, gain], engine="vm"), image.get()
    expected, result = values(out, [8, 4]), np.zeros((4, 8), np.int32)
    for _ in range(3):
        call(data, 3, result)
    total.compute_at(total, xi)  # which is illegal
    image.set(np.zeros((1000, 1000), np.int32))
    assert len(pickle.dumps(call)) < 50_000
    twin = cloned(call)
    for _ in range(3):
        result[...] = 0
        twin(data, 3, result)
        assert result.tolist() == expected


def test_a_generator_class_can_go_by_value():
    class Scale(hl.Generator):
        given, gain = hl.InputBuffer(hl.Int(32), 1), hl.InputScalar(hl.Int(32))
        scaled = hl.OutputBuffer(hl.Int(32), 1)

        def generate(self):
            self.scaled[x] = self.given[x] * self.gain

    with hl.GeneratorContext(hl.get_host_target()):
        scaled = cloudpickled(Scale).call(memoryview(np.arange(3, dtype=np.int32)), 5)
    assert values(scaled, [3]) == [0, 5, 10]


def image():
    return np.arange(24, dtype=np.int16).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hl.Buffer(image()).translated([5, -7]),
        lambda: hl.Buffer(image()).transposed([1, 2, 0]),
        lambda: hl.Buffer(image()[::-1, 1:, ::2], "named"),
        lambda: hl.Buffer(np.broadcast_to(image()[:1], (5, 3, 4))),
        lambda: hl.Buffer(image()[:, :0]),
        lambda: hl.Buffer(np.array(2.5)),
        lambda: hl.lambda_func(x, hl.cast(hl.BFloat(16), x)).realize([3]),
    ],
)
def test_a_buffer_keeps_its_layout_in_memory_of_its_own(cloned, make):
    original = make()
    twin = cloned(original)
    assert (repr(twin), twin.name()) == (repr(original), original.name())
    mine, theirs = twin._storage.data, original._storage.data
    assert np.array_equal(mine, theirs) and not np.shares_memory(mine, theirs)


def test_an_input_keeps_the_alignment_that_is_demanded_of_it():
    image = hl.ImageParam(hl.UInt(8), 1).set_host_alignment(1024)
    f = hl.lambda_func(x, image[x])
    f.infer_input_bounds([4])
    assert [values(twin, [4]) for twin in map(pickled, [f] * 3)] == [[0] * 4] * 3


def test_a_tile_leaves_the_rest_of_its_image_behind():
    whole = np.arange(10**6, dtype=np.int32).reshape(1000, 1000)
    data = pickle.dumps(hl.Buffer(whole).cropped([(10, 4), (500, 100)]))
    tile = pickle.loads(data)
    assert len(data) < 5000 and tile.size_in_bytes() == 1600 and tile[13, 599] == 599_013


def test_a_shallow_copy_is_another_handle():
    out, _, image, gain = busy()
    assert copy.copy(image.get()).same_as(image.get()) and copy.copy(x + gain).same_as(x + gain)
    copy.copy(gain).set(0)
    with pytest.raises(hl.HalideError, match="Requirement Failed"):
        out.realize([8, 4])
    copy.copy(out).unroll(yi)
    assert directives_of(out)[-1].name == "unroll"


def deep(depth):
    start = hl.Param(hl.UInt(32), "start", 1)
    steps = [start]
    for _ in range(depth):
        steps.append(steps[-1] + start)
    return steps


def chain(length):
    """Each Func points at the one before, and its schedule at the one after."""
    funcs = [hl.lambda_func(x, x)]
    for _ in range(length):
        funcs.append(hl.lambda_func(x, funcs[-1][x] + 1))
        funcs[-2].compute_at(funcs[-1], x)
    return funcs


def test_depth_needs_no_stack(cloned):
    expr, funcs = deep(3000)[-1], chain(400)
    assert hl.lambda_func(cloned(expr)).realize(engine="algorithm")[()] == 3001
    assert digest(frozen(cloned(funcs[-1]))) == digest(frozen(funcs[-1]))


@pytest.mark.parametrize("make", [deep, chain])
def test_many_handles_to_one_graph_write_it_once(make):
    small, large = (len(pickle.dumps(make(size))) for size in (50, 200))
    assert large < 5 * small


def test_a_failed_pickle_does_not_disturb_the_next():
    """Dask tries cloudpickle while it still holds the error of a plain pickler."""
    source = hl.Func()
    source.define_extern(lambda region: np.array(region[0], np.uint32), [], hl.UInt(32), 1)
    f = hl.lambda_func(x, source.compute_root()[x] + deep(1500)[-1])
    failed = pickle.Pickler(io.BytesIO())
    with pytest.raises((AttributeError, pickle.PicklingError), match="lambda"):
        failed.dump(f)
    assert values(cloudpickled(f), [2], "algorithm") == [1501, 1502]


def test_picklers_may_take_turns():
    first, second = hl.lambda_func(x, x + 1), hl.lambda_func(x, x + 2)
    streams = io.BytesIO(), io.BytesIO()
    picklers = list(map(pickle.Pickler, streams))
    for func in first, second:
        for pickler in picklers:
            pickler.dump(func)
    for stream in streams:
        reader = pickle.Unpickler(io.BytesIO(stream.getvalue()))
        assert [values(reader.load(), [1]) for _ in range(2)] == [[1], [2]]


def test_the_bytes_repeat_until_something_changes():
    """Dask names its tasks by them."""
    out, *_, gain = busy()
    before = pickle.dumps(out)
    assert pickle.dumps(out) == before
    gain.set(4)
    assert pickle.dumps(out) != before
