"""The cost model's pipelines compute what they should, under schedules that are sound."""

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals
from pyhalide.autoschedule.cpu.formula import FORMULA
from pyhalide.autoschedule.model import Model
from pyhalide.autoschedule.model.descent import MEAN, VALUE, VARIANCE, define_descent
from pyhalide.autoschedule.model.fitting import Group, Regimen, Trainer, bindings, fit
from pyhalide.autoschedule.model.network import REACH, define_network, shapes_of
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.schedules import schedule_descent, schedule_inference
from pyhalide.autoschedule.model.weights import Weights
from tests.autoschedule.model.toys import (
    TOY,
    coefficients_by_numpy,
    random_group,
    random_rows,
    random_weights,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def dice():
    return np.random.default_rng(0)


def test_coefficients_are_those_of_the_network(dice):
    weights, rows = random_weights(), random_rows(dice, 300)
    rows[7] = 0
    wanted = coefficients_by_numpy(TOY, weights.matrices, rows)
    np.testing.assert_allclose(Model(weights).coefficients(rows), wanted, rtol=1e-5)
    assert Model(weights).coefficients(rows[:0]).shape == (0, 3)


def test_untrained_weights_give_the_formula(dice):
    rows = random_rows(dice, 5)
    assert (Model(Weights.untrained(TOY)).coefficients(rows) == TOY.coefficients(rows)).all()


def test_no_row_takes_a_coefficient_out_of_reach():
    weights = random_weights()
    rows = np.array([[1e30, 0, 0, 1e30, 0], [0, 0, 1e-30, 0, 1e30], [1e15] * 5])
    usual = TOY.coefficients(rows) * np.exp(weights.matrices["level"])
    assert (np.abs(np.log(Model(weights).coefficients(rows) / usual)) <= REACH + 1e-5).all()


def test_a_row_gets_the_same_bits_in_any_batch_and_any_environment(dice, monkeypatch, capfd):
    model, rows = Model(random_weights()), random_rows(dice, 531)
    together = model.coefficients(rows)
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    monkeypatch.setenv("PYHALIDE_ENGINE", "native")
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("HL_JIT_TARGET", "host-profile-trace_stores")
    for part in (slice(0, 1), slice(530, 531), slice(250, 267)):
        assert (model.coefficients(rows[part]) == together[part]).all()
    assert capfd.readouterr() == ("", "")


def loss_by_numpy(matrices, batch):
    def penalty(error):
        return np.hypot(0.1, error) - 0.1

    loss = 0
    for group in batch:
        rows = group.rows.astype(float)
        times = (coefficients_by_numpy(TOY, matrices, rows) * rows[:, :3]).sum(axis=1)
        predicted = 1 + np.add.reduceat(
            times * group.repeats, group.lengths.cumsum() - group.lengths
        )
        error = np.log(predicted / group.nanoseconds)
        loss += group.importance @ (
            penalty(error - group.importance @ error) + 0.15 * penalty(error)
        )
    return loss


def gradient_by_differences(matrices, name, batch):
    gradient = np.zeros(matrices[name].shape)
    for cell in np.ndindex(gradient.shape):
        step = np.zeros(gradient.shape)
        step[cell] = 1e-6
        up, down = (
            loss_by_numpy(matrices | {name: matrices[name] + s}, batch) for s in (step, -step)
        )
        gradient[cell] = (up - down) / 2e-6
    return gradient


def test_each_step_is_adam_on_the_gradient_of_the_loss(dice):
    batch, start = [Group.of(random_group(dice, count, TOY)) for count in (4, 3)], random_weights()
    trainer = Trainer(start, "vm")
    means = variances = dict.fromkeys(start.matrices, 0)
    for step in (1, 2):
        before = trainer.matrices()
        assert trainer.step(batch, 0.01, 3) == pytest.approx(loss_by_numpy(before, batch), rel=1e-4)
        slopes = {name: gradient_by_differences(before, name, batch) for name in before}
        means = {name: 0.9 * means[name] + 0.1 * slopes[name] for name in before}
        variances = {name: 0.999 * variances[name] + 0.001 * slopes[name] ** 2 for name in before}
        for name, state in trainer.states.items():
            assert np.abs(means[name]).max() > 1e-4
            np.testing.assert_allclose(state[MEAN], means[name], rtol=1e-3, atol=1e-7)
            np.testing.assert_allclose(state[VARIANCE], variances[name], rtol=1e-3, atol=1e-10)
            mean, variance = state[MEAN] / (1 - 0.9**step), state[VARIANCE] / (1 - 0.999**step)
            move = mean / (np.sqrt(variance) + 1e-6) + 3 * (before[name] - start.matrices[name])
            np.testing.assert_allclose(state[VALUE], before[name] - 0.01 * move, atol=1e-5)


def test_training_learns_what_the_formula_lacks(dice):
    class Truth:
        """Loads are dearer than the formula says, and sums are cheaper in wide vectors."""

        def coefficients(self, rows):
            return np.column_stack([3 / (1 + np.log1p(rows[:, 3])), [[6, 4]] * len(rows)])

    groups, unseen = (
        [random_group(dice, 8, Truth()) for _ in range(24)],
        random_group(dice, 50, Truth()),
    )
    groups.append([Sample("", unseen[0].featurization, failure="It hung.")])
    weights = fit(Weights.untrained(TOY), groups, Regimen(200, 0.03, 0), "vm")

    def error(model):
        return np.mean(
            [abs(np.log(one.featurization.seconds(model) / one.seconds)) for one in unseen]
        )

    assert weights.timings == 24 * 8
    assert error(Model(weights)) < 0.05 < 0.4 < error(TOY)


def bind(pipeline, values):
    for handle in internals.handles(pipeline).values():
        if isinstance(handle, hl.ImageParam):
            handle.set(hl.Buffer(values[handle.name()]))


# Of the real formula, the reference would take minutes.
SIZES = pytest.mark.parametrize(
    ("formula", "options"),
    [(TOY, {"engines": ["vm"]}), (FORMULA, {"reference": False})],
    ids=["toy", "cpu"],
)


@SIZES
def test_the_schedule_for_inference_passes_check(dice, formula, options):
    network, count = define_network(formula), 19 if formula is TOY else 277
    schedule_inference(network)
    values = {network.weights[n].name(): m for n, m in random_weights(formula).matrices.items()}
    values[network.rows.name()] = random_rows(dice, count, formula).astype("f")
    bind(network.coefficients, values)
    report = hl.check(network.coefficients, [len(formula.terms), count], **options)
    assert report.ok, str(report)


@SIZES
def test_the_schedule_for_training_passes_check(dice, formula, options):
    descent, weights = define_descent(formula), random_weights(formula)
    schedule_descent(descent, shapes_of(formula))
    batch = [Group.of(random_group(dice, count, formula, formula)) for count in (5, 5)]
    assert sum(len(group.rows) for group in batch) % 16
    bind(descent.pipeline(), bindings(descent, batch, dict(weights.matrices), 1, 0, 0))
    for param, value in (
        (descent.inputs.step, 3),
        (descent.inputs.rate, 1),
        (descent.inputs.pull, 1),
    ):
        param.set(value)
    states = [dice.random((4, *matrix.shape), "f") for matrix in weights.matrices.values()]
    report = hl.check(
        descent.pipeline(), [*map(hl.Buffer, (np.zeros((), "f"), *states))], **options
    )
    assert report.ok, str(report)
