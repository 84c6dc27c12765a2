"""The random pipelines, the two phases of collection, and the scores."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import load_weights
from pyhalide.autoschedule.model.fitting import Regimen
from tests.autoschedule.model.toys import TOY, random_group
from training import __main__ as steps
from training import drawing, shards
from training.evaluation import rank_correlation, score
from training.pipelines import Unsuitable, generate


def test_generated_pipelines_stay_within_their_inputs():
    ran = 0
    for seed in range(40):
        with suppress(Unsuitable):
            generated = generate(seed, 1 / 16)
            for handle in internals.handles(generated.pipeline).values():
                if isinstance(handle, hl.ImageParam):
                    handle.set(hl.Buffer(handle.type(), generated.extents[handle.name()]))
                else:
                    handle.compute_root()
            sizes = generated.extents[generated.pipeline.outputs()[0].name()]
            generated.pipeline.realize(sizes, engine="vm")
            ran += 1
    assert ran >= 30


class Here:
    """Stands in for a Child."""

    is_cancelled = False

    def __init__(self, *_, **__):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def call(self, function, *args, seconds=None):
        return function(*args)

    close = __exit__


def test_collection_resumes_and_times_only_on_a_quiet_machine(tmp_path, monkeypatch):
    drawn, loads, measure = [], [0.0, 1.0], shards.measure
    monkeypatch.setattr("pyhalide.workers.executors.Child", Here)
    monkeypatch.setattr(shards, "Child", Here)
    monkeypatch.setattr(shards, "_PAUSE", 0)
    monkeypatch.setattr(shards, "measure", lambda *args: (measure(*args)[0], loads.pop()))
    monkeypatch.setattr(
        drawing, "generate", lambda seed, scale=1: drawn.append(seed) or generate(18, scale)
    )
    monkeypatch.setattr(drawing, "_WILDNESSES", (0, 1))
    for purpose in ("FOR_SCORING", "FOR_TRAINING"):
        monkeypatch.setattr(shards, purpose, drawing.Purpose(1, math.inf, 0.15, 1))
    for _ in range(2):
        steps.main(["compile", str(tmp_path), "--pipelines=1", "--jobs=1"])
    with pytest.raises(SystemExit, match=str(steps.UNFINISHED)):
        steps.main(["time", str(tmp_path), "--seconds=0"])
    assert [path.name for path in tmp_path.iterdir()] == ["00000.compiled"]
    for step in ("time", "time", "compile"):
        steps.main([step, str(tmp_path), "--pipelines=1", "--seconds=3600"])
    assert drawn == [0, 0] and not loads  # once to find the scale
    assert [path.name for path in tmp_path.iterdir()] == ["00000.json"]
    (samples,) = shards.read_shards(tmp_path).values()
    assert samples and all(one.seconds > 0 and "get_func" in one.source for one in samples)


def test_a_pipeline_that_could_not_be_compiled_is_tried_again(tmp_path, monkeypatch, capsys):
    (sample,) = random_group(np.random.default_rng(0), 1, FORMULA, FORMULA)
    batches = [[], [drawing.Entry(replace(sample, seconds=None, failure="No space."), None)]]
    monkeypatch.setattr("pyhalide.workers.executors.Child", Here)
    monkeypatch.setattr(shards, "draw_batch", lambda *_: batches.pop())
    for _ in range(3):
        shards.compile_shards(tmp_path, [0], None, 1)
    assert "No space." in capsys.readouterr().out
    assert not batches and shards.read_shards(tmp_path) == {0: []}


def test_rounds_go_on_until_enough_is_trained_on_and_none_is_held_out(
    tmp_path, monkeypatch, capsys
):
    dice, drawn_with = np.random.default_rng(0), []

    def collect(folder, seeds, weights, jobs):
        drawn_with.append(weights and weights.name)
        for seed in seeds:
            shards._keep(folder, seed, random_group(dice, 6, FORMULA, FORMULA))

    monkeypatch.setattr(steps, "compile_shards", collect)
    monkeypatch.setattr(steps, "_time_all", lambda _: None)
    monkeypatch.setattr(steps, "_REGIMEN", Regimen(1, 0, 0))
    for _ in range(2):
        steps.main(
            ["all", str(tmp_path), "--pipelines=5", "--timings=50", f"--weights={tmp_path}/w"]
        )
    assert drawn_with == [None, "round-1.json"]
    assert load_weights(FORMULA, tmp_path / "w").timings == 9 * 6
    assert "on 6 timings of 1 pipelines" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("other", "correlation"),
    [
        ([1, 5, 6, 90], 1),
        ([4, 3, 2, 1], -1),
        ([1, 3, 2, 4], 0.8),
        ([1, 1, 2, 2], 0.8**0.5),
        ([7] * 4, 0),
    ],
)
def test_rank_correlation(other, correlation):
    assert rank_correlation(np.arange(4.0), np.array(other, float)) == pytest.approx(correlation)


def test_a_score_compares_only_schedules_of_one_pipeline():
    right, wrong, short = (random_group(np.random.default_rng(n), n, TOY) for n in (6, 7, 2))
    wrong = [replace(one, seconds=1 / one.seconds) for one in wrong]
    found = score(TOY, [right, wrong, wrong, short])
    assert (found.pipelines, found.timings) == (3, 20) and found.correlation == pytest.approx(-1)
    assert score(TOY, [right]).regret == 1 < found.regret
