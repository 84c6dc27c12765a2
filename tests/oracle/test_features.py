"""`check`, blame and looking inside, with each of the less common parts of the language."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.host import memo
from pyhalide.oracle import Counts
from tests.oracle.pipelines import calls, fields, image, miscompute, x, xi, y


def check(*arguments, **options):
    return hl.check(*arguments, **{"engines": ["vm"], **options})


def diamond():
    base, left, right, top = map(hl.Func, ["base", "left", "right", "top"])
    base[x, y] = hl.u16(x * 7) + hl.u16(y * 300)
    left[x, y] = base[x - 1, y] + base[x, y + 1] * 3
    right[x, y] = base[x + 1, y] + base[x, y - 1] * 5
    top[x, y] = left[x, y] + right[x, y + 1] * 7
    for func in (base, left, right):
        func.compute_root()
    return base, left, right, top


SCHEDULES = {
    "compute_with": lambda base, left, right, top: right.compute_with(left, y),
    "clone_in": lambda base, left, right, top: base.clone_in(right).vectorize(x, 2),
    "hoist_storage": lambda base, left, right, top: right.compute_at(top, y).hoist_storage_root(),
    "ring_buffer": lambda base, left, right, top: (
        right.compute_at(top, y).hoist_storage_root().ring_buffer(2).async_()
    ),
    "async_": lambda base, left, right, top: right.async_(),
    "memoize": lambda base, left, right, top: right.memoize(),
    "prefetch": lambda base, left, right, top: right.prefetch(base, y, y, 1),
    "trace": lambda base, left, right, top: (base.trace_loads(), right.trace_stores()),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_it_is_ok_until_a_bug_is_blamed_and_the_directive_dropped(schedule):
    *_, right, top = funcs = diamond()
    schedule(*funcs)
    check(top, [5, 3]).raise_if_failed()
    (fault,) = check(top, [5, 3], passes_after={"drop_hints": miscompute(right)}).faults
    assert (fault.kind, fault.func, fault.blame.after) == (
        "wrong_value",
        right.name(),
        "miscompute",
    )
    assert [func for func, _ in calls(fault)] == ["right"]


@pytest.mark.parametrize(
    ("name", "peak_bytes"),
    [
        ("compute_with", 30),
        ("hoist_storage", 10),
        ("ring_buffer", 20),
        ("memoize", 30),
        ("trace", 30),
    ],
)
def test_counts(name, peak_bytes):
    base, _, right, top = funcs = diamond()
    SCHEDULES[name](*funcs)
    work = hl.count_work(top, [5, 3])
    assert work[right] == Counts(15, 15, 15, 15, peak_bytes)
    assert work[base].loads == 60


def test_a_clone_has_values_and_counts_of_its_own():
    base, _, right, top = diamond()
    clone = base.clone_in(right)
    assert hl.values_of(clone, top, [2, 1])[2, 1] == 314
    work = hl.count_work(top, [2, 1])
    assert (work[clone].needed, work[clone].computed, work[base].computed) == (6, 6, 6)
    assert work[base].needed == 6
    (fault,) = check(top, [5, 3], passes_after={"drop_hints": miscompute(clone)}).faults
    assert fault.func == clone.name() and ("base", "clone_in") in calls(fault)


def test_a_skipped_stage_computes_nothing():
    wanted, g, f = hl.Param(hl.Bool(), "wanted", False), hl.Func("g"), hl.Func("f")
    g[x] = x * x
    f[x] = hl.select(wanted, g[x], 0)
    g.compute_root()
    assert check(f).ok and hl.count_work(f, [4])[g].computed == 0


def test_an_update_on_the_line_of_its_pure_definition_is_not_counted_as_computed():
    r, f = hl.RDom([(0, 5)]), hl.Func("f")
    f[x] = hl.sum(x + r)
    assert [row.computed for row in hl.count_work(f, [3]).values()] == [3, 3]


def test_nothing_is_printed_traced_or_written(capfd, tmp_path):
    g, f, events = hl.Func("g"), hl.Func("f"), []
    g[x] = hl.print(hl.u16(x), "noise") + 1
    f[x] = g[x] + g[x + 1]
    g.compute_root().trace_stores().trace_realizations().debug_to_file(str(tmp_path / "g.npy"))
    f.vectorize(x, 2).trace_stores()
    target = hl.get_jit_target_from_environment().with_feature(hl.TargetFeature.Profile)
    assert hl.check(f, [4], target).ok
    f.set_trace_handler(events.append)
    assert check(f, [4], passes_after={"drop_hints": miscompute(g)}).faults
    assert hl.values_of(g, f, [4])[4] == 5 and hl.count_work(f, [4])[g].computed == 5
    assert (capfd.readouterr(), events, list(tmp_path.iterdir())) == (("", ""), [], [])


def test_the_cache_is_neither_read_nor_filled():
    scale, g, f = hl.Param(hl.Int(32), "scale", 2), hl.Func("g"), hl.Func("f")
    g[x] = x * hl.memoize_tag(scale, 0)  # so a hit is stale
    f[x] = g[x] + 1
    g.compute_root().memoize()
    before = memo._cache.bytes
    assert check(f, [3]).ok and memo._cache.bytes == before
    f.realize([3])
    scale.set(5)
    assert check(f, [3]).ok
    assert f.realize([3])[2] == 5


def test_a_refusal_of_memoize_is_raised():
    *_, top = diamond()
    with pytest.raises(hl.ScheduleError, match="memoized output"):
        check(top.memoize(), [2, 2])


def through_extern(function, source):
    stage, f = hl.Func("stage"), hl.Func("f")
    stage.define_extern(function, [source], hl.Int(32), [x])
    f[x] = stage[x] + 1
    stage.compute_root()
    return stage, f


def test_an_extern_stage():
    data, g = hl.ImageParam(hl.Int(32), 1, "data"), hl.Func("g")
    g[x] = data[x] * 2
    stage, f = through_extern(lambda region, cells: -cells, g.compute_root())
    hl.check(f).raise_if_failed()
    data.set(np.arange(4, dtype=np.int32))
    assert np.asarray(hl.values_of(stage, f, [3])).tolist() == [0, -2, -4]
    work = hl.count_work(f, [3])
    assert (work[g], work[stage]) == (Counts(3, 3, 3, 3, 12), Counts(3, 3, 3, 3, 12))


def test_an_extern_stage_that_depends_on_its_tile_is_blamed():
    g = hl.Func("g")
    g[x] = x
    stage, f = through_extern(lambda region, cells: cells[::-1], g.compute_root())
    stage.compute_at(f.split(x, x, xi, 4), x)
    report = check(f, [8])
    line = "stage.define_extern(function, [source], hl.Int(32), [x])"
    assert fields(report) == ("wrong_value", stage.name(), (0,), line)


@pytest.mark.parametrize("reference", [True, False])
def test_poison_that_is_given_to_an_extern_stage_is_a_fault(reference):
    g = hl.Func("g")
    g[x] = hl.undef(hl.Int(32))
    g[0] = 1
    _, f = through_extern(lambda region, cells: cells * 0, g.compute_root())
    assert fields(check(f, [2], reference=reference))[:3] == ("uninitialized", g.name(), (1,))


def test_what_an_extern_stage_raises_reaches_the_caller():
    def fail(region, cells):
        raise ZeroDivisionError("mine")

    _, f = through_extern(fail, image(range(4)))
    with pytest.raises(ZeroDivisionError, match="mine"):
        check(f, [4])


def test_random_numbers_and_scatter():
    noise, f, r = hl.Func("noise"), hl.Func("f"), hl.RDom([(0, 3)])
    noise[x] = hl.random_float() + hl.random_int() % 5
    f[x] = noise[x] - noise[x + 1]
    f[hl.scatter([r, r + 1])] = hl.gather([f[r + 1], f[r]])
    noise.compute_root().vectorize(x, 4)
    check(f, [6]).raise_if_failed()
    assert hl.count_work(f, [6])[f] == Counts(6, 6, 6, 12, 0)


@pytest.mark.parametrize("type_", [hl.Float(16), hl.BFloat(16)], ids=str)
def test_halves(type_):
    def skip_roots(body):
        return ir.rewrite(body, lambda n: n.args[0] if getattr(n, "op", 0) is ir.Op.SQRT else n)

    data, g, f = hl.ImageParam(type_, 1), hl.Func("g"), hl.Func("f")
    g[x] = hl.sqrt(data[x]) + hl.Param(type_, "bias")
    f[x] = -g[x] / g[x + 1]
    g.compute_root().vectorize(x, 4, hl.TailStrategy.GuardWithIf)
    hl.check(f, [20]).raise_if_failed()
    (fault,) = check(f, [20], passes_after={"build_loop_nest": skip_roots}).faults
    assert fault.func == g.name()
