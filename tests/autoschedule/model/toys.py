"""A formula that is small enough for the reference, and the network in NumPy."""

import numpy as np

from pyhalide.autoschedule.costs import Featurization, Formula
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.autoschedule.model.weights import Weights

TOY = Formula("toy-1", {"sums": 0.5, "loads": 2.0, "calls": 10.0}, ("lanes", "points"))


def random_weights(formula=TOY):
    dice, shaped = np.random.default_rng(1), Weights.untrained(formula).matrices
    return Weights(
        formula, {n: dice.normal(0, 0.3, m.shape).astype("f") for n, m in shaped.items()}
    )


def random_rows(dice, count, formula=TOY):
    shape = count, len(formula.features)
    return (dice.lognormal(5, 1.5, shape) * (dice.random(shape) < 0.8)).round()


def random_group(dice, count, truth, formula=TOY):
    """Samples whose times are those of the model `truth`."""
    samples = []
    for rows in (1 + number % 3 for number in range(count)):
        repeats = dice.uniform(1, 50, rows)
        features = Featurization(formula, ("f",) * rows, repeats, random_rows(dice, rows, formula))
        samples.append(Sample("", features, features.seconds(truth) + 1e-9))
    return samples


def coefficients_by_numpy(formula, matrices, rows):
    prior = np.array([*formula.terms.values()])
    times = rows[:, : len(prior)] * prior
    shares = times / (times.sum(axis=1, keepdims=True) + 1e-6)
    signal = np.hstack([np.sqrt(shares), np.log1p(rows[:, len(prior) :]) / 8])
    hidden = signal @ matrices["hidden_filter"] + matrices["hidden_bias"]
    vote = np.maximum(hidden, hidden / 8) @ matrices["vote_filter"]
    return prior * np.exp(matrices["level"] + 1.5 * vote / np.sqrt(1 + vote**2))
