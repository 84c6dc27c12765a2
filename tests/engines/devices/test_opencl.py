"""Kernels on a real OpenCL device, and where the data is left."""

import math

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.codegen.gpu import dialects
from pyhalide.engines.devices import device_for, modules
from tests.engines.devices.pipelines import (
    ALL,
    SIZES,
    check_values,
    fused_producers,
    guarded,
    many_params,
    stencil,
    x,
    xi,
    y,
)

TARGET = hl.Target("host-opencl")


@pytest.fixture(autouse=True)
def device(opencl):
    return device_for("OpenCL")


@pytest.fixture
def copies(device, monkeypatch):
    log = []
    for name in ("read", "write"):
        real = getattr(device, name)
        monkeypatch.setattr(device, name, lambda *a, n=name, f=real: (log.append(n), f(*a)))
    return log


@pytest.fixture(scope="module")
def double():
    image, middle, out = hl.ImageParam(hl.Int(32), 1), hl.Func(), hl.Func()
    middle[x] = image[x]
    out[x] = middle[x] * 2
    middle.compute_root().gpu_tile(x, xi, 4)
    return out.gpu_tile(x, xi, 4).compile_to_callable([image], TARGET)


@pytest.mark.parametrize("make", ALL)
def test_the_bits_are_the_algorithms(make):
    check_values(make, "host-opencl")


def test_data_stays_on_the_device_between_stages_and_calls(double, copies):
    a, b = hl.Buffer(hl.Int(32), [4]), hl.Buffer(hl.Int(32), [4])
    a.fill(1)
    for _ in range(3):
        double(a, b)
        double(b, a)
    assert (copies, a.device_dirty(), a.host_dirty()) == (["write"], True, False)
    assert (a[0], a.device_dirty(), copies) == (64, False, ["write", "read"])
    b.device_free()
    assert (b.has_device_allocation(), b[3]) == (False, 32)


def test_arrays_that_share_a_buffer_are_never_stale(double):
    data, whole = np.ones(4, np.int32), np.full(8, 7, np.int32)
    source, out = hl.Buffer(data), hl.Buffer(hl.Int(32), [4])
    double(source, out)
    seen = np.asarray(out)
    data[1] = 5
    double(source, out)
    assert seen.tolist() == [2, 10, 2, 2]
    double(source, whole[::2])
    assert whole.tolist() == [2, 7, 10, 7, 2, 7, 2, 7]


def test_a_buffer_may_be_both_input_and_output(double):
    a = hl.Buffer(hl.Int(32), [4])
    a.fill(1)
    double(a, a)
    double(a, a)
    assert a[2] == 4


def test_a_write_by_the_cpu_reaches_the_device_even_in_a_repeat(double):
    level, flat = hl.Param(hl.Int(32), "level", 0), hl.Func()
    flat[x] = level
    a, b = hl.Buffer(hl.Int(32), [4]), hl.Buffer(hl.Int(32), [4])
    for value in range(6):
        level.set(value)
        flat.realize(a, engine="vm")
        double(a, b)
        assert b[0] == 2 * value


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_an_output_is_updated_in_place_by_both_sides(engine):
    out, r = hl.Func(), hl.RDom([(1, 2)])
    out[x] = hl.undef(hl.Int(32))
    out[r.x] += 10
    out[x] *= 2
    out.update(0).gpu_single_thread()
    out.update(1).unscheduled()
    data = hl.Buffer(np.arange(4, dtype=np.int32)).copy()
    out.realize(data, TARGET, engine=engine)
    assert np.asarray(data).tolist() == [0, 22, 24, 6]


def test_a_thread_that_fails_still_reaches_the_barrier():
    limit = hl.Param(hl.Int(32), "limit", 5)
    out = guarded(limit)
    with pytest.raises(hl.HalideError, match=r"too far: 2\.50* -3"):
        out.realize(SIZES, TARGET)
    limit.set(99)
    assert out.realize(SIZES, TARGET)[8, 4] == 20


def test_indices_that_may_not_fit_32_bits_get_the_wide_build(monkeypatch):
    built, emit = [], modules.emit
    monkeypatch.setattr(
        modules, "emit", lambda *a, **k: (built.append(k["wide"]), emit(*a, **k))[1]
    )
    f, out = hl.Func(), hl.Buffer(hl.Int(32), [4])
    f[x] = x / 3
    f.gpu_tile(x, xi, 4).realize(out, TARGET)
    assert built == [False]
    out.set_min([2**31 - 5])
    f.realize(out, TARGET)
    assert (built, out[2**31 - 2]) == ([False, True], 715827882)


def test_what_the_device_cannot_do_is_refused(device, monkeypatch):
    noisy, precise = hl.Func(), hl.Func()
    noisy[x], precise[x] = hl.print(x), hl.f64(x)
    with pytest.raises(hl.HalideError, match="cannot call Python"):
        noisy.gpu_tile(x, xi, 4).realize([4], TARGET)
    monkeypatch.setattr(device, "lacks", {dialects.FLOAT64})
    with pytest.raises(hl.HalideError, match="lacks float64"):
        precise.gpu_tile(x, xi, 4).realize([4], TARGET)


def test_threads_that_would_overflow_a_cpu_drivers_stack_are_refused(device, monkeypatch):
    monkeypatch.setattr(device, "most_private_bytes", 4 << 20)
    own, out, r = hl.Func(), hl.Func(), hl.RDom([(0, 4000)])
    own[x] = x * x
    out[x] = hl.sum(own[x + r.x])
    own.compute_at(out.gpu_tile(x, xi, 1024), xi)
    with pytest.raises(hl.HalideError, match="Use fewer threads"):
        out.realize([1024], TARGET)


def test_idle_threads_stay_idle_before_a_choice_of_barriers():
    """Given barriers under conditions, PoCL 3.1 lets them store past the end of `narrow`."""
    check_values(fused_producers, "host-opencl")


def test_an_atomic_update_may_depend_on_a_condition_on_its_own_cell():
    best, r = hl.Func(), hl.RDom([(0, 64)])
    best[x] = 0
    r.where(r.x * 37 % 64 > best[r.x % 2])
    best[r.x % 2] = r.x * 37 % 64
    best.update().atomic(True).gpu_tile(r.x, hl.RVar("o"), hl.RVar("i"), 8)
    assert np.asarray(best.realize([2], TARGET)).tolist() == [62, 63]


def test_an_atomic_update_may_read_its_own_cell_under_a_mask():
    sums, r = hl.Func(), hl.RDom([(0, 6)])
    sums[x] = (x, hl.u8(x))
    sums[x] = (sums[x][0] + r.x, sums[x][1] + hl.u8(r.x * 2))
    outer, inner, xo = hl.RVar("o"), hl.RVar("i"), hl.Var("xo")
    update = sums.update().split(x, xo, xi, 2, hl.TailStrategy.PredicateLoads).atomic()
    update.gpu_tile(r.x, outer, inner, 2).reorder(xi, xo, inner, outer)
    results = sums.realize([3], TARGET, engine="vm")
    assert [np.asarray(one).tolist() for one in results] == [[15, 16, 17], [30, 31, 32]]


def test_an_atomic_update_that_needs_a_lock_is_refused():
    best, r = hl.Func(), hl.RDom([(0, 64)])
    best[x] = (0, 0)
    best[0] = (hl.max(best[0][0], r.x), hl.select(r.x > best[0][0], r.x, best[0][1]))
    best.update().atomic(True).gpu_tile(r.x, hl.RVar("o"), hl.RVar("i"), 8)
    with pytest.raises(hl.HalideError, match="needs a lock"):
        best.realize([1], TARGET)


def test_more_scalars_than_a_kernel_may_take_go_by_way_of_memory(copies):
    check_values(many_params, "host-opencl")
    assert copies == ["write", "read"]


def test_fewer_launches_are_queued_while_kernels_are_slow(device, monkeypatch):
    f, r, waits, wait = hl.Func(), hl.RDom([(1, 15)]), [], device.wait
    f[x, y] = x
    f[x, r.x] += f[x, r.x - 1]
    f.update().reorder(x, r.x).gpu_tile(x, xi, 4)
    monkeypatch.setattr(device, "wait", lambda: (waits.append(None), wait()))
    for long_wait, at_least, at_most in ((-1, 15, 20), (math.inf, 4, 9)):
        monkeypatch.setattr(modules, "_LONG_WAIT", long_wait)
        waits.clear()
        assert f.realize([4, 16], TARGET, engine="vm")[3, 15] == 48
        assert at_least <= len(waits) <= at_most


def test_check_runs_the_device():
    report = hl.check(stencil(), SIZES, TARGET, engines=["vm"])
    report.raise_if_failed()
    assert "OpenCL" in report.runs[0].checks
