"""GPU and Hexagon directives shape the loops as in Halide, and Buffers go to and from devices."""

import pytest

from conformance.api.scheduling import BLURRED, blur, check_refused, outline, refusals, scheduled
from conformance.api.support import buffer, listed, realized

LOOPS = {
    "g.gpu_blocks(y).gpu_threads(x)": "gpu_block y<Default_GPU>; gpu_thread x<Default_GPU>",
    "g.gpu_blocks(x, y, hl.DeviceAPI.OpenCL)": "gpu_block y<OpenCL>; gpu_block x<OpenCL>",
    "g.gpu(block_x=x, thread_x=y)": "gpu_thread y<Default_GPU>; gpu_block x<Default_GPU>",
    "g.gpu_blocks(y, CUDA).gpu_lanes(x, CUDA)": "gpu_block y<CUDA>; gpu_lane x<CUDA>",
    "g.gpu_tile(x, xi, 2, hl.TailStrategy.GuardWithIf, CUDA)": (
        "for y; gpu_block x.x<CUDA>; gpu_thread x.xi<CUDA>"
    ),
    "g.gpu_tile(x, xo, xi, 4, device_api=CUDA)": (
        "for y; gpu_block x.xo<CUDA>; gpu_thread x.xi<CUDA>"
    ),
    "g.gpu_tile(x, y, xo, yo, xi, yi, 2, 3, device_api=CUDA)": (
        "gpu_block y.yo<CUDA>; gpu_block x.xo<CUDA>; gpu_thread y.yi<CUDA>; gpu_thread x.xi<CUDA>"
    ),
    "g.hexagon(y)": "for y<Hexagon>; for x",
}


@pytest.mark.parametrize("schedule", LOOPS)
def test_loops(hl, capfd, schedule):
    pipeline = scheduled(blur(hl), f"CUDA = hl.DeviceAPI.CUDA; {schedule}")
    assert outline(capfd, pipeline.g) == f"produce g; {LOOPS[schedule]}; g"


def test_the_loops_of_an_update(hl):
    x, y, z, tx, ty, tz = hl.vars("x y z tx ty tz")
    f = hl.Func("f")
    f[x, y, z] = 0
    f[x, y, z] += 1
    f.update().gpu_tile(x, y, z, tx, ty, tz, 2, 3, 4)
    assert f.update().dump_argument_list() == "Vars: x.tx y.ty z.tz x.x y.y z.z __outermost\n"
    assert hl.Stage(f.gpu_single_thread()).dump_argument_list().count("__outermost.") == 5


@pytest.mark.ours_only("Halide needs a target with such a device")
@pytest.mark.parametrize(
    "schedule",
    [
        "g.gpu_tile(x, y, xi, yi, 2, 3); f.compute_at(g, x).gpu_threads(x, y)",
        "g.gpu_tile(x, xi, 4); f.compute_at(g, xi).store_in(hl.MemoryType.Register)",
        "g.gpu(y, x); f.compute_at(g, y).gpu_lanes(x).store_in(hl.MemoryType.GPUShared)",
        "g.gpu_single_thread(); f.compute_root().hexagon().vectorize(x, 4)",
        "f.compute_root().in_(g).copy_to_device().compute_root()",
    ],
)
def test_values_on_the_cpu(hl, schedule):
    assert realized(hl, scheduled(blur(hl), schedule).g, [5, 4]) == BLURRED


@pytest.mark.ours_only("Halide needs a target with such a device")
def test_an_atomic_histogram_on_the_cpu(hl):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 100)])
    f[x] = 0
    f[r.x % 3] += 1
    f.update().atomic().gpu_tile(r.x, hl.RVar("block"), hl.RVar("thread"), 8)
    assert listed(f.realize([3])) == [34, 33, 33]


def doubling(hl):
    x, xi, image, f = *hl.vars("x xi"), hl.ImageParam(hl.Int(32), 1), hl.Func("f")
    f[x] = image[x] * 2
    return image, f.gpu_tile(x, xi, 2)


@pytest.mark.on_a_device
def test_a_result_stays_on_the_device_for_the_next_call(hl, gpu_target):
    (image, f), first, second = doubling(hl), buffer(hl, [1, 2, 3]), buffer(hl, [0, 0, 0])
    for source, result in ((first, second), (second, first)):
        image.set(source)
        f.realize(result, gpu_target)
        assert result.device_dirty() and result.has_device_allocation()
    first.copy_to_host()
    assert (first.device_dirty(), second.device_dirty(), listed(first)) == (False, True, [4, 8, 12])


@pytest.mark.on_a_device
def test_a_change_on_the_host_reaches_the_device(hl, gpu_target):
    (image, f), source, result = doubling(hl), buffer(hl, [1, 2, 3]), buffer(hl, [0, 0, 0])
    image.set(source)
    f.realize(result, gpu_target)
    source[1] = 10
    assert source.host_dirty()
    f.realize(result, gpu_target)
    result.copy_to_host()
    assert (source.host_dirty(), listed(result)) == (False, [2, 20, 6])


@pytest.mark.on_a_device
def test_a_buffer_is_sent_to_the_device_and_freed_there(hl, gpu_target):
    data = buffer(hl, [1, 2, 3])
    data.set_host_dirty()
    data.copy_to_device(gpu_target)
    assert (data.has_device_allocation(), data.host_dirty()) == (True, False)
    data.device_free()
    assert (data.has_device_allocation(), listed(data)) == (False, [1, 2, 3])


def test_copy_to_host(hl):
    pipeline = scheduled(blur(hl), "f.compute_root().in_(g).copy_to_host().compute_root()")
    assert realized(hl, pipeline.g, [5, 4]) == BLURRED


@refusals(
    ("g.gpu_blocks(t)", "could not find dimension t"),
    ("g.hexagon(t)", "could not find dimension t"),
    ("r = hl.RDom([(0, 4)]); g[0, 0] += r.x; g.update().gpu_threads(r.x)", "race condition"),
    ("g.copy_to_host()", "single call to another Func"),
    ("copy = hl.lambda_func(x, y, f[y, x]); copy.copy_to_device()", "single call to another Func"),
)
def test_what_is_refused_at_once(hl, line, words):
    check_refused(blur(hl), line, words)


@pytest.mark.parametrize("line", ["g.gpu_tile(x, xi)", "g.gpu(x)", "g.gpu_blocks(x, 1)"])
def test_arguments_that_fit_no_form(hl, line):
    check_refused(blur(hl), line, "gpu", TypeError)
