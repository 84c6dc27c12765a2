"""A family of small pipelines, each with different code, and their answers."""

import numpy as np

import pyhalide as hl


def slope(gain):
    """It has a parallel loop, a vector, and storage on the heap."""
    x, y, rows, total = hl.Var("x"), hl.Var("y"), hl.Func("rows"), hl.Func()
    rows[x, y] = x * y + gain
    total[x, y] = rows[x, y] + rows[x + 1, y]
    rows.compute_at(total.parallel(y).vectorize(x, 4, hl.TailStrategy.GuardWithIf), y)
    return total


def check(func, gain, engine, width=6, height=5):
    """Realizes `slope(gain)`."""
    expected = np.outer(range(height), 2 * np.arange(width) + 1) + 2 * gain
    assert np.array_equal(func.realize([width, height], engine=engine), expected)


def last_engine(func):
    (executable,) = func._runner.frozen().executables.values()
    return executable.last_engine
