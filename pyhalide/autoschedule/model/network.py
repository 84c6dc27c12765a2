"""The cost model's definitions: from a row's features to its coefficients.

The network sees what share of the row's untrained time each term has, and not the terms' sizes.
That is what decides which costs hide behind others, and it is the same for a tile of any size.
It may scale each coefficient only so far, since a search finds any row that a model takes for free.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import pyhalide as hl
from pyhalide.autoschedule.costs import Formula

HIDDEN = 32  # units
REACH = 1.5  # the most that the network adds to the logarithm of a coefficient, or takes from it

_LEAK = 0.125
_TRAIT_SCALE = 0.125  # which brings the logarithms of traits to about the range of a share

c, n = hl.Var("c"), hl.Var("n")  # a channel, and a row of the batch


def shapes_of(formula: Formula) -> dict[str, tuple[int, int]]:
    """The extents of each matrix of weights: its channels out, and then its channels in."""
    terms, features = len(formula.terms), len(formula.features)
    return {
        "hidden_filter": (HIDDEN, features),
        "hidden_bias": (HIDDEN, 1),
        "vote_filter": (terms, HIDDEN),
        "level": (terms, 1),  # the logarithm of a factor on a term's coefficient in every row
    }


def float_input(name: str, dimensions: int) -> hl.ImageParam:
    return hl.ImageParam(hl.Float(32), dimensions, f"cost_{name}")


def new_func(name: str) -> hl.Func:
    """The prefix leaves the plain names for the user's own Funcs."""
    return hl.Func(f"cost_{name}")


@dataclass(frozen=True)
class Network:
    """Each Func is over a channel and a row, except `untrained`, which is over rows."""

    rows: hl.ImageParam
    weights: dict[str, hl.ImageParam]
    untrained: hl.Func
    signal: hl.Func
    hidden_sum: hl.Func
    hidden: hl.Func
    vote: hl.Func
    scale: hl.Func
    coefficients: hl.Func


def define_network(formula: Formula) -> Network:
    rows, weights = float_input("rows", 2), {w: float_input(w, 2) for w in shapes_of(formula)}
    usual = np.array([*formula.terms.values(), *(0 for _ in formula.traits)], np.float32)
    prior, terms = hl.Buffer(usual, "cost_prior"), len(formula.terms)
    term, unit = hl.RDom([(0, terms)], "term"), hl.RDom([(0, HIDDEN)], "unit")
    feature = hl.RDom([(0, len(usual))], "feature")

    untrained, signal = new_func("untrained"), new_func("signal")
    untrained[n] = hl.f32(1e-6)  # or a row with no work would have no shares
    untrained[n] += prior[term] * rows[term, n]
    share = prior[c] * rows[c, n] / untrained[n]
    signal[c, n] = hl.select(c < terms, hl.sqrt(share), hl.log(1 + rows[c, n]) * _TRAIT_SCALE)

    hidden_sum, hidden = new_func("hidden_sum"), new_func("hidden")
    hidden_sum[c, n] = weights["hidden_bias"][c, 0]
    hidden_sum[c, n] += weights["hidden_filter"][c, feature] * signal[feature, n]
    hidden[c, n] = hl.max(hidden_sum[c, n], hidden_sum[c, n] * _LEAK)

    vote, scale, coefficients = new_func("vote"), new_func("scale"), new_func("coefficients")
    vote[c, n] = hl.f32(0)
    vote[c, n] += weights["vote_filter"][c, unit] * hidden[unit, n]
    bounded = vote[c, n] / hl.sqrt(1 + vote[c, n] * vote[c, n])
    scale[c, n] = weights["level"][c, 0] + REACH * bounded
    coefficients[c, n] = prior[c] * hl.exp(scale[c, n])
    return Network(rows, weights, untrained, signal, hidden_sum, hidden, vote, scale, coefficients)
