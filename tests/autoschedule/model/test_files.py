"""Weights and samples as files: each version still loads, and damage is named."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import load_model, load_weights
from pyhalide.autoschedule.model.samples import dump_samples, load_samples
from pyhalide.autoschedule.model.weights import Weights
from tests.autoschedule.model.toys import TOY

WEIGHTS = Path(__file__).with_name("weights_1.json")
SAMPLES = Path(__file__).with_name("samples_1.json")


def test_weights_of_version_1_mean_what_they_did():
    model = load_model(TOY, WEIGHTS)
    assert model.weights.timings == 12
    coefficients = model.coefficients(np.array([[100.0, 20, 1, 8, 640]]))
    np.testing.assert_allclose(coefficients, [[0.8424, 0.710632, 4.496563]], rtol=1e-5)
    assert model.weights.to_json() == WEIGHTS.read_text()


def test_weights_survive_an_editor(tmp_path):
    text = json.dumps(json.loads(WEIGHTS.read_text()), indent=2, sort_keys=True)
    (tmp_path / "w").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_weights(TOY, tmp_path / "w").to_json() == WEIGHTS.read_text()


def edited(path, *keys, to):
    whole = part = json.loads(path.read_text())
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = to
    return json.dumps(whole).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no file of pyhalide's weights"),
        (WEIGHTS.read_bytes()[:-40], "damaged"),
        (bytes(range(256)), "no file of pyhalide's weights"),
        (b"[" * 100_000, "no file of pyhalide's weights"),
        (SAMPLES.read_bytes(), "no file of pyhalide's weights"),
        (edited(WEIGHTS, "version", to=2), "version 2, and this pyhalide reads 1"),
        (edited(WEIGHTS, "features", 0, to="products"), "other features"),
        (edited(WEIGHTS, "matrices", "level", 0, 0, to=0.25), "checksum"),
        (edited(WEIGHTS, "matrices", "level", 0, 0, to=float("nan")), "out of range"),
        (edited(WEIGHTS, "matrices", "level", 0, 0, to=1e300), "out of range"),
        (edited(WEIGHTS, "matrices", "level", to=[[1]]), "damaged"),
        (edited(WEIGHTS, "matrices", to={}), "it has no 'hidden_filter'"),
        (edited(WEIGHTS, "timings", to=None), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_weights_are_refused_by_name(tmp_path, data, cause):
    (path := tmp_path / "mine.json").write_bytes(data)
    with pytest.raises(hl.HalideError, match=f"mine.json: .*{cause}"):
        load_model(TOY, path)


def blur():
    x, y, image = hl.Var("x"), hl.Var("y"), hl.Buffer(hl.Float(32), [1026, 1026])
    rows, blurred = hl.Func("rows"), hl.Func("blurred")
    rows[x, y] = image[x, y] + image[x + 1, y] + image[x + 2, y]
    blurred[x, y] = rows[x, y] + rows[x, y + 1] + rows[x, y + 2]
    return blurred


@pytest.mark.parametrize("name", ["missing", "cut", "."])
def test_a_bad_weights_path_leaves_the_pipeline_unscheduled(tmp_path, name):
    (tmp_path / "cut").write_text(Weights.untrained(FORMULA).to_json()[:5000])
    blurred = blur()
    with pytest.raises(hl.HalideError) as raised:
        blurred.autoschedule([1024, 1024], weights_path=tmp_path / name)
    assert f"weights in {tmp_path / name}" in str(raised.value)
    assert not hl.strategies.Schedule.of(blurred).directives


def test_the_search_follows_the_weights_that_it_is_given(tmp_path):
    def schedule(level):
        weights = Weights.untrained(FORMULA)
        weights.matrices["level"][0, FORMULA.features.index("launches")] = level
        (tmp_path / "w").write_text(weights.to_json())
        options = {"weights_path": tmp_path / "w", "parallelism": 4, "beam_size": 1}
        return blur().autoschedule([1024, 1024], **options).schedule_source

    assert ".parallel(" in schedule(0) and ".parallel(" not in schedule(12)


def test_samples_of_version_1_mean_what_they_did():
    timed, failed = samples = load_samples(SAMPLES.read_bytes(), TOY)
    assert (timed.source, timed.seconds, timed.failure) == ("f.vectorize(x, 8)\n", 0.00125, None)
    assert timed.featurization.labels == ("f.s0", "g.s1")
    assert timed.featurization.seconds(TOY) == pytest.approx((4 * 100 + 0.5 * 9) * 1e-9)
    assert (failed.seconds, failed.failure) == (None, "It hung.")
    assert dump_samples(samples, TOY) == SAMPLES.read_text()


@pytest.mark.parametrize(
    "data",
    [
        edited(SAMPLES, "samples", 0, "seconds", to=-1),
        edited(SAMPLES, "samples", 0, "seconds", to="fast"),
        edited(SAMPLES, "samples", 0, "seconds", to=None),
        edited(SAMPLES, "samples", 0, "rows", 0, to=[1, 2]),
        edited(SAMPLES, "samples", 0, "rows", 0, 1, to=-1),
        edited(SAMPLES, "samples", to=7),
    ],
    ids=range(6),
)
def test_damaged_samples_are_refused(data):
    with pytest.raises(ValueError, match="damaged"):
        load_samples(data, TOY)


def test_samples_of_another_formula_are_refused():
    with pytest.raises(ValueError, match="other features"):
        load_samples(SAMPLES.read_bytes(), replace(TOY, name="toy-2"))
