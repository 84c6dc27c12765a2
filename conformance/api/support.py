"""Moving numbers in and out of pipelines, by nothing but Halide's API."""

from typing import NamedTuple

import numpy as np

i8, i16, i32, i64 = map(np.dtype, "bhiq")
u8, u16, u32, u64 = map(np.dtype, "BHIQ")  # Halide refuses np.uint64 where that is "L"
f32, f64, boolean = map(np.dtype, "fd?")

UNTOUCHED = 77


def buffer(hl, values, dtype=i32, mins=None):
    """Nested lists are rows, so x is their last axis. `mins` has x first."""
    # A copy owns its memory. Halide's pipelines do not keep an array alive.
    return over(hl, np.array(values, dtype), mins).copy()


def over(hl, array, mins=None):
    result = hl.Buffer(array)
    if mins is not None:
        result.set_min(mins)
    return result


def listed(result):
    """A Buffer, or a tuple of them, as nested lists."""
    if isinstance(result, tuple):
        return tuple(map(listed, result))
    return np.asarray(result).tolist()


def realized(hl, func, sizes, mins=None, dtype=i32):
    """What `func` leaves in a buffer of exactly this region, which starts out UNTOUCHED."""
    array = np.full(sizes[::-1], UNTOUCHED, dtype)
    func.realize(over(hl, array, mins))
    return array.tolist()


class Operation(NamedTuple):
    """A formula in a, b and c, its operands' types then its own, and rows of values like that.

    A float answer may be off by `ulps`.
    """

    formula: str
    types: tuple[np.dtype, ...]
    rows: list[tuple]
    ulps: int = 0


POINTS = 19  # two vectors and a tail


def check_operations(hl, operations):
    """Runs them all in one pipeline, scalar and vectorized, on data so that nothing is folded."""
    columns = [_columns(operation) for operation in operations]
    by_type = {}
    for *operands, _ in columns:
        for operand in operands:
            by_type.setdefault(operand.dtype, []).append(operand)
    tables = {dtype: hl.Buffer(np.stack(rows).view(dtype)) for dtype, rows in by_type.items()}
    next_row = {dtype: iter(range(len(rows))) for dtype, rows in by_type.items()}

    x, values = hl.Var("x"), []
    for operation in operations:
        operands = [tables[dtype][x, next(next_row[dtype])] for dtype in operation.types[:-1]]
        values.append(
            eval(operation.formula, {"hl": hl, **dict(zip("abc", operands, strict=False))})
        )
    scalar, vector = hl.Func("scalar"), hl.Func("vector")
    scalar[x] = vector[x] = tuple(values)
    vector.vectorize(x, 8)
    results = iter(hl.Pipeline([scalar, vector]).realize([POINTS]))

    wrong = []
    for mode in ("scalar", "vector"):
        for operation, (*operands, expected) in zip(operations, columns, strict=True):
            got = np.asarray(next(results))
            title = f"{mode} {operation.formula} on {', '.join(str(o.dtype) for o in operands)}"
            if got.dtype != expected.dtype:
                wrong.append(f"{title} has type {got.dtype}, not {expected.dtype}")
                continue
            for at in np.flatnonzero(~_agree(got, expected, operation.ulps)):
                row = ", ".join(str(operand[at]) for operand in operands)
                wrong.append(f"{title}: {row} gave {got[at]!s}, not {expected[at]!s}")
    assert not wrong, "\n".join(dict.fromkeys(wrong))


def _columns(operation):
    assert len(operation.rows) <= POINTS
    columns = zip(*operation.rows, strict=True)
    pairs = zip(columns, operation.types, strict=True)
    return [np.resize(np.array(column, dtype), POINTS) for column, dtype in pairs]


def _agree(got, expected, ulps):
    if expected.dtype.kind != "f":
        return got == expected
    with np.errstate(all="ignore"):
        close = (got == expected) | (abs(got - expected) <= ulps * np.spacing(abs(expected)))
    return close & (np.signbit(got) == np.signbit(expected)) | np.isnan(got) & np.isnan(expected)
