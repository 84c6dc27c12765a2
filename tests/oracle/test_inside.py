"""The values of intermediate Funcs, and the work that a schedule does."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.oracle import Counts
from pyhalide.reference.faults import Fault
from tests.oracle.pipelines import image, x, xi, y
from tests.replay.pipelines import data_of


def blur():
    g, f = hl.Func("g"), hl.Func("f")
    g[x, y] = hl.i16(x + 10 * y)
    f[x, y] = g[x, y - 1] + g[x, y + 1]
    return g, f


def test_values_of_an_inlined_func():
    g, f = blur()
    values = hl.values_of(g, f, [2, 1])
    assert np.asarray(values).tolist() == [[-10, -9], [0, 1], [10, 11]]
    assert values[1, -1] == -9
    f[x, y] += 1


def test_values_of_a_tuple_and_of_what_rfactor_made():
    data, r, pair, f = image([1, 2, 3, 4]), hl.RDom([(0, 2), (0, 2)]), hl.Func(), hl.Func()
    pair[x] = (data[x], hl.f32(data[x]) / 2)
    f[()] = 0
    f[()] += pair[r.x + 2 * r.y][0]
    rows = f.update().rfactor(r.y, y)
    assert [np.asarray(one).tolist() for one in hl.values_of(pair, f)] == [
        [1, 2, 3, 4],
        [0.5, 1, 1.5, 2],
    ]
    assert np.asarray(hl.values_of(rows, f)).tolist() == [3, 7]


def test_cells_with_no_meaning():
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = hl.undef(hl.Int(32))
    g[1] = 5
    f[x] = g[x]
    with pytest.raises(Fault, match="undefined=0"):
        hl.values_of(g, f, [3])
    assert np.asarray(hl.values_of(g, f, [3], undefined=-1)).tolist() == [-1, 5, -1]
    with pytest.raises(ValueError, match="not one of this pipeline's Funcs"):
        hl.values_of(f, g, [3])


@pytest.mark.parametrize(
    ("schedule", "counts"),
    [
        (lambda g, f: g, Counts(48, None, 0, 0, 0)),
        (lambda g, f: g.compute_root(), Counts(48, 48, 72, 48, 96)),
        (lambda g, f: g.compute_at(f, y), Counts(48, 108, 72, 108, 36)),
        (
            lambda g, f: g.store_root().compute_at(f, y).fold_storage(y, 4),
            Counts(48, 48, 72, 48, 48),
        ),
        (
            lambda g, f: g.compute_root().split(x, x, xi, 4, hl.TailStrategy.RoundUp),
            Counts(48, 64, 72, 64, 128),
        ),
    ],
    ids=["inlined", "root", "recomputed", "sliding", "rounded"],
)
def test_counts(schedule, counts):
    g, f = blur()
    schedule(g, f)
    work = hl.count_work(f, [6, 6])
    assert (work[g], work[f.name()]) == (counts, Counts(36, 36, 0, 36, 0))


def test_counts_of_an_update_and_an_input():
    data, r, f = hl.ImageParam(hl.UInt(8), 1, "data"), hl.RDom([(0, 5)]), hl.Func("f")
    f[x] = hl.u8(0)
    f[x] += data[x + r]
    work = hl.count_work(f, [3])
    assert dict(work) == {"data": Counts(None, None, 15, 0, 0), f.name(): Counts(3, 3, 15, 18, 0)}
    assert str(work).splitlines()[-1].split()[1:] == ["3", "3", "1.00", "15", "18", "0"]


def namesakes():
    """An input and two Funcs with one name, as `hl.Func()` and `hl.Func("f0")` can have."""
    first, out = hl.Func(), hl.Func("out")
    second, data = hl.Func(first.name()), hl.ImageParam(hl.Int(32), 1, first.name())
    data.set(np.arange(6, dtype=np.int32))
    first[x] = data[x] + data[x + 1]
    second[x, y] = first[x] * 10 + first[x + 1]
    out[x] = second[x, 0]
    first.compute_root()
    second.compute_at(out, x)
    return data, first, second, out


def test_funcs_that_share_a_name_keep_their_own_values():
    _, first, second, out = namesakes()
    assert np.asarray(hl.values_of(first, out, [4])).tolist() == [1, 3, 5, 7, 9]
    assert np.asarray(hl.values_of(second, out, [4])).tolist() == [[13, 35, 57, 79]]
    stranger = hl.deserialize_pipeline(hl.serialize_pipeline(out)).outputs()[0]
    with pytest.raises(ValueError, match="is not one of this pipeline's Funcs"):
        hl.values_of(stranger, out, [4])


def test_funcs_that_share_a_name_keep_their_own_counts():
    data, first, second, out = namesakes()
    work = hl.count_work(out, [4])
    assert len(work) == 4
    assert work[data] == Counts(None, None, 10, 0, 0)
    assert work[first] == Counts(5, 5, 8, 5, 20)
    assert work[second] == Counts(4, 4, 4, 4, 4)


def test_outputs_that_share_a_name_keep_their_own_counts():
    a = hl.Func()
    b = hl.Func(a.name())
    a[x], b[x] = x, 0
    b[x] += x
    work = hl.count_work(hl.Pipeline([a, b]), [3])
    assert (work[a], work[b]) == (Counts(3, 3, 0, 3, 0), Counts(3, 3, 3, 6, 0))


def test_funcs_that_share_a_name_are_checked_and_shown_apart():
    *_, out = namesakes()
    assert hl.check(out, [4], engines=["vm"]).ok
    funcs = data_of(hl.visualize(out, [4]))["funcs"]
    assert [(one["role"], one["computed"]) for one in funcs] == [
        ("input", None), ("stored", 5), ("stored", 4), ("output", 4),
    ]  # fmt: skip
