"""A call that is like an earlier one skips the checks. So none may be skipped that could fail."""

import gc
import weakref

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.engines.executable import Executable

x, y = hl.Var("x"), hl.Var("y")
ENOUGH = 3  # calls, after which there is a shortcut


@pytest.fixture(autouse=True)
def long_ways(monkeypatch):
    """The engine argument of each call that has taken no shortcut."""
    taken, run = [], Executable.run

    def noted(self, arguments, engine=None):
        taken.append(engine)
        run(self, arguments, engine)

    monkeypatch.setattr(Executable, "run", noted)
    monkeypatch.setenv("PYHALIDE_ENGINE", "vm")
    return taken


@pytest.fixture
def settle(long_ways):
    def repeat(call):
        for _ in range(ENOUGH):
            call()
        long_ways.clear()
        call()
        assert not long_ways

    return repeat


class Scaling:
    """scaled = mirrored image * factor, where factor is at most 100."""

    def __init__(self):
        self.image, self.factor = hl.ImageParam(hl.UInt(16), 2, "image"), hl.Param(hl.UInt(16))
        self.factor.set_range(0, 100)
        self.func = hl.Func("scaled")
        self.func[x, y] = self.image[3 - x, y] * self.factor

    def by_realize(self, source, factor, result):
        self.image.set(source)
        self.factor.set(factor)
        self.func.realize(result)

    def by_callable(self):
        return self.func.compile_to_callable([self.image, self.factor])


def ramp(start=0):
    return np.arange(start, start + 8, dtype=np.uint16).reshape(2, 4)


@pytest.fixture(params=["realize", "Callable of arrays", "Callable of Buffers"])
def scale(request, settle):
    """scale(source, factor, result), which has a shortcut for arrays like `ramp()`."""
    scaling = Scaling()
    scaling.image.set_host_alignment(4)
    call = scaling.by_realize if request.param == "realize" else scaling.by_callable()

    def wrapped(source, factor, result):
        call(*(hl.Buffer(v) if isinstance(v, np.ndarray) else v for v in (source, factor, result)))

    chosen = wrapped if "Buffers" in request.param else call
    settle(lambda: chosen(ramp(), 2, ramp()))
    return chosen


def test_it_takes_the_new_memory_and_the_new_params(scale, long_ways):
    result = ramp()
    scale(ramp(10), 3, result)
    assert result.tolist() == [[39, 36, 33, 30], [51, 48, 45, 42]] and not long_ways


def read_only():
    array = ramp()
    array.flags.writeable = False
    return array


def at_offset(offset):
    return np.ndarray((2, 4), np.uint16, np.zeros(32, np.uint8), offset)


def dirty_on_device():
    buffer = hl.Buffer(ramp())
    buffer.set_device_dirty()
    return buffer


def moved():
    buffer = hl.Buffer(ramp())
    buffer.set_min([1, 0])
    return buffer


@pytest.mark.parametrize(
    ("message", "source", "factor", "result"),
    [
        ("type", ramp(), 2, ramp().view(np.int16)),
        ("type", ramp(), 2, hl.Buffer(hl.BFloat(16), [4, 2])),
        ("byte order", ramp(), 2, ramp().view(ramp().dtype.newbyteorder())),
        ("dimensions", ramp()[None], 2, ramp()),
        ("read-only", ramp(), 2, read_only()),
        ("overlap", ramp(), 2, np.lib.stride_tricks.as_strided(ramp(), strides=(0, 2))),
        ("aligned to their size", ramp(), 2, at_offset(1)),
        ("4 bytes boundary", at_offset(2), 2, ramp()),
        ("dirty on device", dirty_on_device(), 2, ramp()),
        ("dirty on device", ramp(), 2, dirty_on_device()),
        ("is accessed at", moved(), 2, ramp()),
        ("is accessed at", ramp()[:1], 2, ramp()),
        ("at most 100", ramp(), 101, ramp()),
        ("65536", ramp(), 65536, ramp()),
    ],
)
def test_it_refuses_what_a_first_call_would(scale, message, source, factor, result):
    for _ in range(ENOUGH + 1):
        with pytest.raises((hl.HalideError, ValueError), match=message):
            scale(source, factor, result)


def test_an_input_that_is_the_output_is_still_copied(scale):
    both = ramp()
    scale(both, 1, both)
    assert both.tolist() == [[3, 2, 1, 0], [7, 6, 5, 4]]


def test_other_strides_are_followed(scale):
    result = np.zeros((4, 2), np.uint16).T
    scale(np.repeat(ramp(), 2, axis=1)[:, ::2], 1, result)
    assert result.tolist() == [[3, 2, 1, 0], [7, 6, 5, 4]]


def test_a_bounds_query_is_still_answered(scale):
    query = hl.Buffer.make_bounds_query(hl.UInt(16), [0, 0])
    scale(query, 1, ramp())
    assert (query.width(), query.height()) == (4, 2)


def test_it_keeps_no_hold_on_any_buffer(settle):
    call, arrays = Scaling().by_callable(), [ramp().copy(), ramp().copy()]
    settle(lambda: call(arrays[0], 2, arrays[1]))
    watchers = list(map(weakref.ref, arrays))
    arrays.clear()
    gc.collect()
    assert [watcher() for watcher in watchers] == [None, None]


def test_a_buffer_that_is_changed_in_place_or_unbound_is_noticed(settle):
    scaling, result = Scaling(), hl.Buffer(ramp())
    settle(lambda: scaling.by_realize(ramp(), 1, result))
    result.crop(0, 1, 2)
    scaling.factor.set(0)
    scaling.func.realize(result)
    assert result._storage.data.base.ravel().tolist() == [3, 0, 0, 0, 7, 0, 0, 4]
    scaling.image.reset()
    with pytest.raises(hl.HalideError, match="not bound"):
        scaling.func.realize(result)


@pytest.mark.parametrize("variable", ["PYHALIDE_ENGINE", "PYHALIDE_FLOATS", "HL_JIT_TARGET"])
def test_the_environment_is_still_read(settle, monkeypatch, variable):
    scaling = Scaling()
    settle(lambda: scaling.by_realize(ramp(), 1, ramp()))
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(hl.HalideError, match="nonsense"):
        scaling.by_realize(ramp(), 1, ramp())


def test_a_change_of_target_or_engine_takes_effect(settle, long_ways):
    f, target = hl.Func(), hl.get_host_target()
    f[()] = hl.target_has_feature(hl.TargetFeature.Debug)
    settle(lambda: f.realize([], target))
    f.realize([], target, engine="reference")
    assert long_ways == ["reference"]
    target.set_feature(hl.TargetFeature.Debug)
    assert f.realize([], target)[()] and not f.realize([])[()]


def test_new_outputs_are_each_their_own_and_follow_the_params_that_size_them(settle, long_ways):
    f, step, start = hl.Func(), hl.Param(hl.Int(32), "step", 4), hl.Param(hl.Int(32), "start", 0)
    f[x] = (x + start, hl.f32(x))
    f.split(x, x, y, step, hl.TailStrategy.RoundUp)
    settle(lambda: f.realize([5]))
    first = f.realize([5])
    start.set(10)
    second = f.realize([5])
    assert not long_ways
    step.set(4096)
    for results, offset in ((first, 0), (second, 10), (f.realize([5]), 10)):
        assert np.asarray(results[0]).tolist() == [offset + at for at in range(5)]
        assert np.asarray(results[1]).tolist() == [0.0, 1.0, 2.0, 3.0, 4.0]
    with pytest.raises(TypeError, match="Sizes are ints"):
        f.realize([5.0])


def test_a_call_with_very_many_buffers_goes_the_long_way():
    f = hl.Func()
    f[x] = tuple(x + k for k in range(70))
    for _ in range(ENOUGH + 2):
        assert [buffer[1] for buffer in f.realize([2])] == list(range(1, 71))


def test_what_calls_python_does_so_at_each_call(capsys):
    f = hl.Func()
    f[()] = hl.print(7)
    for _ in range(ENOUGH + 2):
        f.realize()
    assert capsys.readouterr().out.split() == ["7"] * (ENOUGH + 2)


def test_an_element_that_bounds_an_rdom_is_read_at_each_call():
    count, f = hl.Buffer(np.array([0], np.int32)), hl.Func()
    f[()] = hl.sum(hl.RDom([hl.Range(0, count[hl.Expr(0)])]).x * 0 + 1)
    for count[0] in range(ENOUGH + 2):
        assert f.realize()[()] == count[0]


def test_auto_leaves_its_shortcut_on_the_vm_once_there_is_native_code(settle, monkeypatch):
    monkeypatch.setenv("PYHALIDE_ENGINE", "auto")
    f = hl.Func()
    f[x] = x * 314159
    settle(lambda: f.realize([4]))
    f.compile_jit(engine="native")
    (executable,) = f._runner.frozen().executables.values()
    assert f.realize([4])[3] == 942477 and executable.last_engine == "native"
