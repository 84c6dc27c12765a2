"""The definitions of one step of training: a loss, its gradients, and Adam.

A batch is the rows of some schedules, end to end, and the schedules come in groups, one for each
pipeline. Errors are in the logarithm of the time. A search only compares the schedules of one
pipeline, so what counts most is how far each error is from the mean of its group.
"""

from __future__ import annotations

from dataclasses import dataclass

import pyhalide as hl
from pyhalide.autoschedule.costs import Formula
from pyhalide.autoschedule.model.network import (
    Network,
    c,
    define_network,
    float_input,
    n,
    new_func,
)

# What is kept of each weight. It is drawn back towards its anchor, where it started.
VALUE, MEAN, VARIANCE, ANCHOR = SLOTS = range(4)

_ABSOLUTE = hl.f32(0.15)  # how much an error counts that is shared by a whole group
_KNEE = hl.f32(0.1)  # errors beyond this count less than their square, since some timings are wild
_MEAN_MEMORY, _VARIANCE_MEMORY, _EPSILON = map(hl.f32, (0.9, 0.999, 1e-6))

s, g = hl.Var("s"), hl.Var("g")  # a schedule, and a group
k, slot = hl.Var("k"), hl.Var("slot")  # a channel in


class Inputs:
    """What a step reads, besides the network's rows and weights."""

    def __init__(self) -> None:
        self.repeats = float_input("repeats", 1)  # the weight of each row in its schedule
        self.schedule_of = hl.ImageParam(hl.Int(32), 1, "cost_schedule_of")  # each row
        self.group_of = hl.ImageParam(hl.Int(32), 1, "cost_group_of")  # each schedule
        self.nanoseconds = float_input("nanoseconds", 1)  # as measured
        self.importance = float_input("importance", 1)  # which adds up to 1 in each group
        self.step = hl.Param(hl.Float(32), "cost_step")  # from 1
        self.rate = hl.Param(hl.Float(32), "cost_rate")
        self.pull = hl.Param(hl.Float(32), "cost_pull")  # of each weight towards its anchor


@dataclass(frozen=True)
class Descent:
    """The outputs are `loss` and then each of `updated`, whose buffers it changes in place."""

    network: Network
    inputs: Inputs
    row_time: hl.Func
    predicted: hl.Func
    error: hl.Func
    mean_error: hl.Func
    loss: hl.Func
    gradients: hl.Derivative
    updated: dict[str, hl.Func]

    def pipeline(self) -> hl.Pipeline:
        return hl.Pipeline([self.loss, *self.updated.values()])


def define_descent(formula: Formula) -> Descent:
    network = define_network(formula)
    given = Inputs()
    term = hl.RDom([(0, len(formula.terms))], "term")
    row = hl.RDom([(0, given.repeats.width())], "row")
    schedule = hl.RDom([(0, given.nanoseconds.width())], "schedule")
    last = given.nanoseconds.width() - 1

    row_time, predicted = new_func("row_time"), new_func("predicted")
    row_time[n] = hl.f32(0)
    row_time[n] += network.coefficients[term, n] * network.rows[term, n]
    predicted[s] = hl.f32(1)
    predicted[hl.clamp(given.schedule_of[row], 0, last)] += given.repeats[row] * row_time[row]

    error, mean_error, loss = new_func("error"), new_func("mean_error"), new_func("loss")
    error[s] = hl.log(predicted[s] / given.nanoseconds[s])
    group, importance = hl.clamp(given.group_of[schedule], 0, last), given.importance[schedule]
    mean_error[g] = hl.f32(0)
    mean_error[group] += importance * error[schedule]
    loss[()] = hl.f32(0)
    loss[()] += importance * (
        _penalty(error[schedule] - mean_error[group])
        + _ABSOLUTE * _penalty(hl.Expr(error[schedule]))
    )

    gradients = hl.propagate_adjoints(loss)
    updated = {
        name: _adam(name, gradients[weight], given) for name, weight in network.weights.items()
    }
    return Descent(network, given, row_time, predicted, error, mean_error, loss, gradients, updated)


def _penalty(error: hl.Expr) -> hl.Expr:
    return hl.sqrt(_KNEE * _KNEE + error * error) - _KNEE


def _adam(name: str, gradient: hl.Func, given: Inputs) -> hl.Func:
    """Its pure definition stores nothing, so the moments last in the caller's buffer."""
    state = new_func(f"updated_{name}")
    state[c, k, slot] = hl.undef(hl.Float(32))
    slope = gradient[c, k]
    state[c, k, MEAN] += (1 - _MEAN_MEMORY) * (slope - state[c, k, MEAN])
    state[c, k, VARIANCE] += (1 - _VARIANCE_MEMORY) * (slope * slope - state[c, k, VARIANCE])
    mean = state[c, k, MEAN] / (1 - hl.pow(_MEAN_MEMORY, given.step))
    variance = state[c, k, VARIANCE] / (1 - hl.pow(_VARIANCE_MEMORY, given.step))
    stray = state[c, k, VALUE] - state[c, k, ANCHOR]
    state[c, k, VALUE] -= given.rate * (mean / (hl.sqrt(variance) + _EPSILON) + given.pull * stray)
    return state
