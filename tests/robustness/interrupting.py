"""Sends Ctrl-C to very long runs. As a command, it shows how soon each one stops."""

import os
import signal
import threading
import time

import numpy as np

import pyhalide as hl
from pyhalide.engines import ENGINES

x, xi = hl.Var("x"), hl.Var("xi")
STRIP = 512  # lanes


def nest(n):
    f, r = hl.Func(), hl.RDom([(0, n), (0, n)])
    f[x] = hl.u32(x)
    f[x] = f[x] * f[x] + hl.u32(r.x ^ r.y)
    return f


def parallel_nest(n):
    f = nest(n)
    f.parallel(x).update().parallel(x)
    return f


def one_long_loop(n):
    """At the limit of int32, the innermost loop alone takes about an hour."""
    f, r = hl.Func(), hl.RDom([(0, n)])
    f[x] = hl.f64(x)
    value = f[x] + r
    for _ in range(20):
        value = hl.pow(hl.sin(value) + 2, hl.cos(value) + 2)
    f[x] = value
    return f


def many_kernels(n):
    f, r = hl.Func(), hl.RDom([(0, n)])
    f[x] = hl.u32(x)
    f[x] = f[x] * f[x] + hl.u32(r)
    f.gpu_tile(x, xi, 4).update().reorder(x, r).gpu_tile(x, xi, 4)
    return f


def sum_of_products(n):
    """On the vm, the whole reduction is one instruction."""
    f, r = hl.Func(), hl.RDom([(0, n)])
    row = hl.Buffer(np.arange(STRIP, dtype=np.float32))
    weights = hl.Buffer(np.broadcast_to(np.float32(0.5), (2**31 - 1, 1)))
    f[x] = 0.0
    f[x] += row[x] * weights[0, r]
    f.update().reorder(x, r)
    return f


def long_body(n):
    """On the vm, each turn of the loop takes tens of milliseconds."""
    f, r = hl.Func(), hl.RDom([(0, n)])
    f[x] = hl.f32(x)
    value = f[x] + r
    for _ in range(800):
        value = hl.sin(value) * 2.0**100
    f[x] = value
    f.update().reorder(x, r)
    return f


SHAPES = (nest, parallel_nest, one_long_loop)
STRIP_SHAPES = (sum_of_products, long_body)


def seconds_to_stop(run, is_under_way, clock=time.perf_counter):
    """Calls `run`, and sends Ctrl-C once it `is_under_way()`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent = []

    def send():
        while not is_under_way():
            time.sleep(0.01)
        sent.append(clock())
        os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Thread(target=send, daemon=True).start()
        run()
    except KeyboardInterrupt:
        return clock() - sent[0]
    raise AssertionError("The run ended of itself.")


def interrupt(shape, engine, target="host", clock=time.perf_counter):
    """Checks a short run on either side of the long one, and gives the seconds that it took."""
    f, width = shape(n := hl.Param(hl.Int(32))), STRIP if shape in STRIP_SHAPES else 4

    def run(size, engine=engine):
        n.set(size)
        return np.asarray(f.realize([width], hl.Target(target), engine=engine)).tolist()

    expected = run(2, "algorithm")
    assert run(2) == expected
    # By the processor's time, so that a busy machine cannot bring the signal too early.
    then = time.process_time() + 0.1
    seconds = seconds_to_stop(lambda: run(2**31 - 1), lambda: time.process_time() > then, clock)
    assert run(2) == expected
    return seconds


if __name__ == "__main__":
    cases = [(shape, engine) for engine in ENGINES for shape in SHAPES]
    cases += [(shape, "vm") for shape in STRIP_SHAPES]
    if hl.host_supports_target_device(hl.Target("host-opencl")):
        cases.append((many_kernels, "vm", "host-opencl"))
    for case in cases:
        slowest = max(interrupt(*case) for _ in range(3))
        print(f"{case[1]:10} {case[0].__name__:15} stopped within {slowest * 1000:.0f} ms")
