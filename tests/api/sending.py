"""Sends pipelines to other processes. Its argument is a start method, or a Dask address."""

import multiprocessing
import sys

import numpy as np

import pyhalide as hl
from pyhalide.api.internals import directives_of

x, y = hl.vars("x y")


def tile_of(f, gain, value):
    gain.set(value)
    return f.realize([64, 64])


def called(call, data):
    out = np.empty_like(data)
    call(data, 2, out)
    return out


def extended(noise):
    """Goes on with a pipeline in a process whose own counters may have started again."""
    noise.split(y, y, hl.Var(), 2)
    difference = hl.lambda_func(x, y, noise[x, y] - hl.random_float())
    serials = [entry.serial for entry in directives_of(noise)]
    return np.asarray(difference.realize([8, 8])).all() and serials == sorted(set(serials))


def send(run):
    """`run(function, *arguments)` calls the function elsewhere."""
    noise = hl.lambda_func(x, y, hl.random_float()).split(x, x, hl.Var(), 2).compute_root()
    assert run(extended, noise)

    image, gain = hl.ImageParam(hl.Int(32), 2), hl.Param(hl.Int(32), 1)
    data = np.arange(64 * 64, dtype=np.int32).reshape(64, 64)
    image.set(data)
    f = hl.lambda_func(x, y, image[x, y] * gain).parallel(y)
    f.realize([64, 64])
    for value in 2, 3:
        assert np.array_equal(run(tile_of, f, gain, value), data * value)
    call = f.compile_to_callable([image, gain], engine="vm")
    assert np.array_equal(run(called, call, data), data * 2)
    try:
        run(tile_of, hl.lambda_func(x, y, image[x + gain, y]), gain, 1)
    except hl.RunError as error:
        print(error)


if __name__ == "__main__":
    (where,) = sys.argv[1:]
    if where in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(where).Pool(1) as pool:
            send(lambda function, *arguments: pool.apply(function, arguments))
    else:
        from distributed import Client

        with Client(where, timeout=300) as client:
            send(lambda *task: client.submit(*task).result())
