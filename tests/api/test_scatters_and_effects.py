"""Which schedules are legal for updates that scatter, print or require, and what they give."""

import numpy as np
import pytest

import pyhalide as hl

x, u = hl.vars("x u")
ENGINES = ("algorithm", "reference", "vm")


def zeros():
    f = hl.Func("f")
    f[x] = 0
    return f


def values(f, size, engine):
    return np.asarray(f.realize([size], engine=engine)).tolist()


@pytest.mark.parametrize(
    "site", [lambda r: hl.scatter([0, 1]) + r, lambda r: hl.scatter([2 * r, 2 * r + 2])]
)
def test_scatters_that_meet_cannot_run_at_once(site):
    f, r = zeros(), hl.RDom([(0, 4)])
    f[site(r)] = hl.gather([1, 2])
    with pytest.raises(hl.ScheduleError, match="race"):
        f.update().parallel(r)


def test_a_gather_from_another_points_cell_cannot_run_at_once():
    f, r = zeros(), hl.RDom([(0, 4)])
    f[hl.scatter([2 * r, 2 * r + 1])] = f[2 * r + hl.gather([1, 2])] + r
    with pytest.raises(hl.ScheduleError, match="race"):
        f.update().parallel(r)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("directive", ["parallel", "vectorize"])
def test_swaps_of_separate_pairs_can_run_at_once(directive, engine):
    f, r = hl.Func("f"), hl.RDom([(0, 4)])
    f[x] = x
    f[hl.scatter([2 * r, 2 * r + 1])] = f[2 * r + hl.gather([1, 0])]
    getattr(f.update(), directive)(r)
    assert values(f, 8, engine) == [1, 0, 3, 2, 5, 4, 7, 6]


def test_overlapping_scatters_keep_their_order_unless_all_store_one_value():
    f, r = zeros(), hl.RDom([(0, 2), (0, 2)])
    site = r.x + r.y + hl.scatter([0, 1])
    f[site] = 1
    f[site] = hl.gather([1, 2])
    f.update(0).reorder(r.y, r.x)
    with pytest.raises(hl.ScheduleError, match="reorder"):
        f.update(1).reorder(r.y, r.x)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("way", ["rfactor", "atomic"])
def test_a_scattered_sum_in_parallel(way, engine):
    """Where the two sites are one cell, both stores start from its old value."""
    f, r = zeros(), hl.RDom([(0, 3), (0, 2)])
    f[hl.scatter([r.x, 1])] += hl.gather([1, 10])
    if way == "rfactor":
        f.update().rfactor(r.y, u).compute_root().update().parallel(u)
    else:
        f.update().atomic().parallel(r.y)
    assert values(f, 3, engine) == [2, 60, 2]


@pytest.mark.parametrize("engine", ENGINES)
def test_rfactor_keeps_prints_and_requires_to_the_domain(engine, capsys):
    f, r, (outer, inner) = zeros(), hl.RDom([(0, 5)]), map(hl.RVar, ("outer", "inner"))
    r.where(hl.require(r.x < 5, r.x != 2))
    f[x] += hl.print(r.x)
    f.update().split(r.x, outer, inner, 4).rfactor(inner, u).compute_root()
    assert values(f, 1, engine) == [8]
    assert sorted(capsys.readouterr().out.split()) == ["0", "1", "3", "4"]


def test_a_running_total_that_is_printed_cannot_be_factored():
    f, r = zeros(), hl.RDom([(0, 5)])
    f[x] = hl.print(f[x] + r)
    with pytest.raises(hl.ScheduleError, match="associativity"):
        f.update().rfactor(r.x, u)


def test_what_is_known_before_the_loops_has_no_effects():
    size = hl.Param(hl.Int(32), "size")
    with pytest.raises(hl.DefinitionError, match="may not hold a print or a require"):
        hl.RDom([(0, hl.require(size > 0, size))])
    with pytest.raises(hl.DefinitionError, match="Put the Expr before the text"):
        hl.print("size is", size)
