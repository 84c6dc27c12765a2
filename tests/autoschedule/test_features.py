"""Features count what the loops really do, and are saved in a format that has a version."""

from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.autoschedule.costs import Featurization, Formula
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.cpu.homes import buffer_home
from pyhalide.autoschedule.cpu.laps import Lap
from pyhalide.autoschedule.cpu.traffic import traffic_of
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings
from tests.autoschedule.pipelines import AVX2, best, estimated, func, image, x, y

TOY = Formula("toy-1", {"adds": 2.0, "loads": 0.5}, ("points",))
SAVED = Path(__file__).with_name("version_1.featurization").read_bytes()


def totals(candidate):
    features = candidate.featurization
    return dict(zip(FORMULA.features, features.weights @ features.rows, strict=True))


def test_instructions_are_counted_by_their_kind():
    source, table = image(hl.Float(32), 2048, 64), image(hl.Float(32), 256)
    looked_up = table[hl.i32(hl.u8(source[x, y]))]
    value = (source[x + 1, y] * source[2 * x, y] + source[0, y]) / looked_up
    counts = totals(best(estimated(func("out", (x, y), value), 1024, 64), parallelism=1))
    vectors = 1024 * 64 / 8
    assert counts["dense_loads"] == 2 * vectors and counts["gathered_lanes"] == 8 * vectors
    assert counts["shuffled_loads"] == 1.5 * vectors
    for name in ("scalar_loads", "dense_stores", "vector_multiplies", "vector_divisions"):
        assert counts[name] == vectors


def test_the_points_of_random_schedules_are_those_that_a_run_computes():
    first = func("first", (x, y), hl.tan(x + y))
    second = func("second", (x, y), first[x, y - 1] + first[x, y + 1])
    pipeline = estimated(func("out", (x, y), second[x, y] + second[x, y + 1]), 16, 32)
    planner, seen = Planner(pipeline, AVX2, Settings(parallelism=1)), set()
    for seed in range(8):
        candidate = planner.draw(FORMULA, seed, wildness=1)
        with planner.applied(candidate):
            computed = hl.count_work(pipeline, [16, 32], progress=False)[first].computed
        if computed is not None:
            seen.add(computed)
            assert totals(candidate)["library_calls"] == pytest.approx(computed, rel=0.15)
    assert len(seen) > 1


def test_a_sine_is_no_library_call_in_a_vector():
    value = hl.sin(x + y) + hl.tan(x + y)
    counts = totals(best(estimated(func("out", (x, y), value), 1024, 64), parallelism=1))
    assert counts["library_calls"] == 1024 * 64 and counts["vector_series"] == 2 * 1024 * 64 / 8


def test_a_walk_down_columns_is_harder_to_foresee_than_one_along_rows():
    (node,) = Planner(estimated(func("out", (x, y), x + y), 3000, 8192))._backend._catalog.dag.funcs
    (stage,), rows = node.stages, buffer_home(node).rows

    def far(lap):
        return traffic_of(stage.writes, rows, stage, (8, 1), (0, 1), (200, 1), lap).far

    total = 15 * 8192
    along, down = far(Lap((3000, 1), 15, total)), far(Lap((200, 8192), 8192, total))
    assert along.bytes == pytest.approx(800) == down.bytes
    assert along.cold + along.crowded < 8 and down.cold == pytest.approx(800)


def test_what_a_mirror_reads_is_not_computed_in_tiles_of_its_reader():
    """Bounds inference would give each tile most of it."""
    costly = func("costly", (x, y), hl.tan(image(hl.Float(32), 64, 64)[x, y]))
    mirrored = hl.BoundaryConditions.mirror_image(costly, [(0, 64), (0, 64)])
    pipeline = estimated(func("out", (x, y), mirrored[x - 1, y] + mirrored[x, y + 1]), 64, 64)
    planner = Planner(pipeline, AVX2, Settings(parallelism=1))
    sources = [planner.draw(FORMULA, seed, wildness=1).source for seed in range(16)]
    assert any("costly.compute_root" in source for source in sources)
    assert not any("costly.compute_at(out" in source for source in sources)


def test_version_1_is_read_and_written():
    saved = Featurization.from_bytes(SAVED, TOY)
    assert saved.labels == ("f.s0", "g.s0") and saved.weights.tolist() == [10, 0.5]
    assert saved.rows.tolist() == [[1, 2, 3], [4, 8, 6]]
    assert saved.seconds(TOY) == pytest.approx(36e-9) and saved.to_bytes() == SAVED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a featurization"),
        (b"\xff" * 9, "not a featurization"),
        (SAVED.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (SAVED.replace(b"toy-1", b"toy-2"), "features of toy-2"),
        (SAVED[:-1], "length"),
        (SAVED[:-4] + np.float32("nan").tobytes(), "not finite"),
    ],
)
def test_a_damaged_featurization_says_why(data, cause):
    with pytest.raises(ValueError, match=cause):
        Featurization.from_bytes(data, TOY)
