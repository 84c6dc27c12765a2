"""What a page holds: its counts, its steps, how long each value lasts, and its faults."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.oracle._subject import Subject
from pyhalide.replay._run import Choices
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from tests.replay.pipelines import all_ranks, data_of, race, stencil, x, xi, y, yi
from tests.replay.screenshot import example


class Shown:
    """A page's data, with cells as (name, *coordinates)."""

    def __init__(self, *arguments, **options):
        self.view = hl.visualize(*arguments, **options)
        self.data = data = data_of(self.view)
        self.funcs = {func["name"]: func for func in data["funcs"]}
        self.cells = [(data["funcs"][func]["name"], *at) for func, _, *at in data["cells"]]
        self.steps = data["steps"]

    def loaded(self, step):
        return {self.cells[cell] for cell in self.steps[step][2]}

    def stored(self, step):
        return {self.cells[cell] for cell, start, *_ in self.data["values"] if start == step}

    def held(self, func, step):
        alive = (self.cells[c] for c, start, end, *_ in self.data["values"] if start <= step < end)
        return {cell[1:] for cell in alive if cell[0] == func.name()}

    def notes(self, kind, func):
        rows = self.data["rows"]
        (row,) = (one for one in rows if (one["kind"], one["text"]) == (kind, func.name()))
        return row["notes"]

    @property
    def fault(self):
        (fault,) = self.data["faults"]
        assert fault["text"] == str(self.view.report.faults[0])
        return fault["kind"], (self.data["funcs"][fault["func"]]["name"], *fault["at"])

    @property
    def fault_step(self):
        return self.data["faults"][0]["step"]


def test_a_window_slides_through_its_fold():
    rows, out = stencil()
    rows.store_root().compute_at(out, y)
    shown = Shown(out, [1, 6])
    assert shown.notes("store", rows) == ["1 × 4", "8 B", "y folded to 4"]  # noqa: RUF001
    assert shown.notes("produce", rows)[1:] == ["6 times", "slides along y"]
    assert shown.held(rows, 3) == {(0, -1), (0, 0), (0, 1)}
    assert shown.held(rows, len(shown.steps) - 1) == {(0, 3), (0, 4), (0, 5), (0, 6)}
    assert shown.loaded(3) == {(rows.name(), 0, -1), (rows.name(), 0, 1)}
    assert shown.funcs[rows.name()]["computed"] == 8


def test_it_says_why_a_window_does_not_slide():
    rows, out = hl.Func("rows"), hl.Func("out")
    rows[x] = x
    out[x] = rows[x % 3]
    rows.store_root().compute_at(out, x)
    assert Shown(out, [6]).notes("produce", rows)[-1].startswith("recomputed along x: ")


def test_tiles_recompute_and_do_not_outlive_their_storage():
    rows, out = stencil()
    out.tile(x, y, xi, yi, 2, 2)
    rows.compute_at(out, x)
    shown = Shown(out, [2, 4])
    assert (shown.funcs[rows.name()]["computed"], shown.funcs[rows.name()]["needed"]) == (
        16,
        [[0, -1], [2, 6]],
    )
    assert {at for _, at in shown.held(rows, 11)} == {-1, 0, 1, 2}
    assert shown.held(rows, 12) == {(0, 1)}


def test_lanes_and_tasks_advance_together():
    f, r = hl.Func("f"), hl.RDom([(0, 3)])
    f[x, y] = 0
    f[x, y] += r
    f.parallel(y).vectorize(x, 2)
    f.update().parallel(y).vectorize(x, 2)
    shown = Shown(f, [2, 3])
    assert [step[3:] for step in shown.steps] == [[3, 2]] * 4
    assert [counters[-1] for _, counters, *_ in shown.steps[1:]] == [[0], [1], [2]]
    assert len(shown.stored(2)) == 6


def test_atomic_updates_take_turns():
    counts = race()
    counts.update().atomic()
    shown = Shown(counts, [4])
    assert [text for *_, is_update, text in shown.data["values"] if is_update] == list("11121")
    assert len(shown.steps) == 4 + 5


def test_an_inlined_func_is_evaluated_and_not_kept():
    rows, out = stencil()
    shown = Shown(out, [2, 3])
    assert shown.stored(0) == {(out.name(), 0, 0), (rows.name(), 0, -1), (rows.name(), 0, 1)}
    assert not shown.held(rows, 0)
    assert (shown.funcs[rows.name()]["role"], shown.funcs[rows.name()]["computed"]) == (
        "inlined",
        12,
    )


def test_showing_an_inlined_func_brings_back_no_load_that_lowering_drops():
    costly, flat, out = hl.Func("costly"), hl.Func("flat"), hl.Func("out")
    costly[x] = x * x
    flat[x] = 5
    out[x] = flat[hl.clamp(costly[x], 0, 9)]
    costly.compute_root()
    shown = Shown(out, [3])
    assert shown.funcs[costly.name()]["computed"] == hl.count_work(out, [3])[costly].computed == 0
    assert shown.funcs[flat.name()]["isUnlit"]


def test_a_tuple_is_stored_whole_and_loaded_by_element():
    funcs = all_ranks()
    data = data_of(hl.visualize(funcs.out, [4, 3, 3, 2]))
    pair = [func["name"] for func in data["funcs"]].index(funcs.pair.name())
    loads = Counter(tuple(data["cells"][cell][:2]) for step in data["steps"] for cell in step[2])
    assert (loads[pair, 0], loads[pair, 1]) == (72, 12)


def test_a_predicate_that_fails_has_still_loaded():
    marks, f, r = hl.Buffer(np.array([0, 1, 0], np.uint8), "marks"), hl.Func("f"), hl.RDom([(0, 3)])
    r.where(marks[r] > 0)
    f[()] = 0
    f[()] += r
    shown = Shown(f)
    assert [("marks", at) in shown.loaded(1 + at) for at in range(3)] == [True] * 3
    assert [bool(shown.stored(1 + at)) for at in range(3)] == [False, True, False]


def test_only_the_specialization_that_runs_is_shown():
    fast, f = hl.Param(hl.Bool(), "fast", True), hl.Func("f")
    f[x] = x
    f.specialize(fast).vectorize(x, 4)
    assert [row["kind"] for row in Shown(f, [8]).data["rows"]][2:] == [
        "for",
        "vectorized",
        "compute",
    ]
    fast.set(False)
    assert [row["kind"] for row in Shown(f, [8]).data["rows"]][2:] == ["for", "compute"]


def test_it_changes_nothing_and_prints_nothing(capfd):
    source, f, destination = hl.Func("source"), hl.Func("f"), hl.Buffer(np.array([5, 6], np.int32))
    source[x] = hl.print(x)
    f[x] = hl.undef(hl.Int(32))
    f[x] += source[x]
    source.compute_root().memoize().trace_stores()
    shown = Shown(f, destination)
    assert sorted(text for *_, text in shown.data["values"]) == list("015567")
    assert np.asarray(destination).tolist() == [5, 6]
    assert capfd.readouterr() == ("", "")
    f[x] += 1


@pytest.mark.parametrize("number", range(12))
def test_generated_programs_agree_with_count_work(number):
    agrees_with_count_work(draw_program(Recorded(number), Scope(max_funcs=5)))


def agrees_with_count_work(program):
    """Marks change no access, and merging lanes and tasks puts no load before its store."""
    instance = program.build()
    pipeline = instance.pipeline
    outputs = instance.sizes
    work, shown = hl.count_work(pipeline, outputs), Shown(pipeline, outputs)
    assert shown.view.report.ok and not shown.data["notices"], program
    values = shown.data["values"]
    loads = Counter(shown.cells[cell][0] for step in shown.steps for cell in step[2])
    stores = Counter(shown.cells[cell][0] for cell, start, *_ in values if start >= 0)
    run = Choices(Subject(pipeline), outputs).run(None, 0)
    has_garbage = bool(run.record().spoilt)
    for name, counts in work.items():
        unplaced = counts.loads - loads[name]  # a tail's garbage coordinates name no cell
        assert unplaced == 0 or (unplaced > 0 and has_garbage), (name, program)
        if counts.computed is not None:
            found = stores[name], shown.funcs[name]["computed"]
            assert found == (counts.stores, counts.computed), (name, program)
    assert loads.total() + stores.total() <= run.events, program
    lives = defaultdict(list)
    for cell, start, end, *_ in values:
        lives[cell].append(range(start, end + 1))
    for now, (_, _, loaded, *_) in enumerate(() if has_garbage else shown.steps):
        assert all(any(now in life for life in lives[cell]) for cell in loaded), (now, program)


def test_a_race_is_shown_in_turn_up_to_where_it_happens():
    counts = race()
    shown = Shown(counts, [4])
    assert shown.fault == ("race", (counts.name(), 2))
    assert shown.fault_step == len(shown.steps) - 1
    assert shown.steps[shown.fault_step][1] == [[3]]


def test_a_read_outside_an_input():
    f = hl.Func("f")
    f[x] = hl.Buffer(np.arange(4, dtype=np.uint8), "short")[x + 2]
    shown = Shown(f, [4])
    assert shown.fault == ("out_of_bounds", ("short", 4))
    assert shown.loaded(shown.fault_step) == {("short", 4)}


def test_a_fold_that_is_too_small_is_shown_at_the_read_that_misses():
    rows, out = stencil()
    rows.store_root().compute_at(out, y).fold_storage(y, 2)
    shown = Shown(out, [1, 4])
    assert shown.fault == ("fold", (rows.name(), 0, -1))
    assert (rows.name(), 0, -1) in shown.loaded(shown.fault_step)
    assert (0, -1) not in shown.held(rows, shown.fault_step)


def test_a_report_brings_the_run_in_which_it_failed():
    f = hl.Func("f")
    f[x] = hl.select(x == -3, x * (1 << 30), 0)
    report = hl.check(f, engines=[])
    shown = Shown(f, report=report)
    assert shown.fault == ("overflow", (f.name(), -3))
    assert shown.stored(shown.fault_step) == {(f.name(), -3)}
    with pytest.raises(ValueError, match="Leave out the sizes"):
        hl.visualize(f, [4], report=report)
    with pytest.raises(ValueError, match="That report is of"):
        hl.visualize(race(), report=report)


def test_a_report_brings_its_strided_buffer_too():
    f = hl.Func("f")
    f[x] = x * (1 << 30)
    report = hl.check(f, hl.Buffer(np.zeros(8, np.int32)[::2]), engines=[])
    assert Shown(f, report=report).fault == ("overflow", (f.name(), 2))


def test_the_size_that_is_chosen_has_two_tiles_a_side_or_fits_the_input():
    _, out = stencil()
    out.tile(x, y, xi, yi, 6, 2)
    assert "at [12, 8]" in repr(hl.visualize(out))
    f = hl.Func("f")
    f[x] = hl.Buffer(np.zeros(9, np.uint8))[x - 1] + hl.Buffer(np.zeros(9, np.uint8))[x + 1]
    assert "at [7] from [1]" in repr(hl.visualize(f))


def test_past_the_limit_the_counts_are_whole_and_the_replay_is_abridged():
    rows, out = stencil()
    rows.compute_at(out, y)
    with pytest.warns(UserWarning, match="6,000,000 events.*max_events, 100.*nothing was checked"):
        shown = Shown(out, [1000, 1000], max_events=100)
    assert shown.view.report is None
    assert shown.funcs[rows.name()]["computed"] == 3_000_000
    assert shown.held(out, len(shown.steps) - 1) == {(i, j) for i in range(4) for j in range(4)}
    assert Shown(out, [4, 4], max_events=96).view.report.ok


def test_an_abridged_replay_gets_past_a_warm_up():
    funcs = [hl.Func() for _ in range(4)]
    funcs[0][x, y] = x + y
    for producer, consumer in pairwise(funcs):
        consumer[x, y] = producer[x, y - 4] + producer[x, y + 4]
        producer.store_root().compute_at(funcs[-1], y)
    with pytest.warns(UserWarning, match="first 3 iterations"):
        shown = Shown(funcs[-1], [50, 50], max_events=200)
    assert len(shown.held(funcs[-1], len(shown.steps) - 1)) == 9


def test_what_cannot_be_shown_is_refused():
    _, out = stencil()
    with pytest.raises(ValueError, match="one list of sizes"):
        hl.visualize(out, [[1, 1], [2, 2]])
    with pytest.raises(TypeError, match="Func or a Pipeline"):
        hl.visualize("out")
    with pytest.raises(hl.HalideError, match="at most 67,108,864 cells"):
        hl.visualize(out, [10_000, 10_000])
    with pytest.raises(hl.HalideError, match="One iteration of each loop"):
        hl.visualize(out, [4, 4], max_events=1)
    out.bound(x, 0, 4)
    with pytest.raises(hl.HalideError, match="do not cover"):
        hl.visualize(out, [5, 5])


def test_the_example_in_the_docs():
    view = example()
    assert view.report.ok
    assert "slides along yi" in str(data_of(view)["rows"])


def test_an_extern_stage_is_one_step():
    def double(region, source):
        return 2 * source

    source, doubled, out = hl.Func("source"), hl.Func("doubled"), hl.Func("out")
    source[x] = x
    doubled.define_extern(double, [source], hl.Int(32), 1)
    out[x] = doubled[x]
    source.compute_root()
    doubled.compute_root()
    shown = Shown(out, [3])
    assert shown.loaded(3) == {(source.name(), at) for at in range(3)}
    assert shown.stored(3) == {(doubled.name(), at) for at in range(3)}
    assert shown.funcs[doubled.name()]["computed"] == 3


def test_a_ring_counts_all_its_turns():
    rows, out = stencil()
    rows.compute_at(out, y).hoist_storage_root().ring_buffer(2).async_()
    assert Shown(out, [2, 4]).notes("hoist", rows)[1:] == ["24 B", "ring of 2"]
