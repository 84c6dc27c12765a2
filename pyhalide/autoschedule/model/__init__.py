"""The learned cost model, which is itself a scheduled pipeline, and is trained by its adjoints."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

import pyhalide as hl
from pyhalide.api.context import explain
from pyhalide.autoschedule.costs import CostModel, Formula, Matrix
from pyhalide.autoschedule.model.network import Network, define_network
from pyhalide.autoschedule.model.running import Runnable
from pyhalide.autoschedule.model.schedules import schedule_inference
from pyhalide.autoschedule.model.weights import MOST_BYTES, Weights
from pyhalide.errors import ScheduleError


class Model:
    """A CostModel. It runs on the vm, so that a search never waits for a C compiler."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def coefficients(self, rows: Matrix) -> Matrix:
        formula, matrices = self.weights.formula, self.weights.matrices
        network, run = _compiled(formula)
        inputs = {image.name(): matrices[name] for name, image in network.weights.items()}
        inputs[network.rows.name()] = np.ascontiguousarray(rows, np.float32)
        coefficients = np.empty((len(rows), len(formula.terms)), np.float32)
        if len(rows):
            run(inputs, coefficients)
        return coefficients.astype(np.float64)


def shipped_path(formula: Formula) -> Path:
    return Path(__file__).with_name(f"{formula.name}.json")


def load_model(formula: Formula, path: str | Path | None = None) -> CostModel:
    return model_of(load_weights(formula, path))


def model_of(weights: Weights) -> CostModel:
    """Weights that change no coefficient need no network."""
    has_effect = weights.matrices["vote_filter"].any() or weights.matrices["level"].any()
    return Model(weights) if has_effect else weights.formula


def load_weights(formula: Formula, path: str | Path | None = None) -> Weights:
    """Those in a file, or else those that come with pyhalide, or if none do, untrained ones."""
    source = Path(path).expanduser() if path else shipped_path(formula)
    if not (path or formula.has_weights):
        return Weights.untrained(formula)
    try:
        with source.open("rb") as file:
            return Weights.from_json(file.read(MOST_BYTES), formula)
    except OSError as error:
        cause = f"{error.strerror}."
    except ValueError as error:
        cause = str(error)
    remedy = "Use a file that pyhalide tune wrote, or none." if path else "Install pyhalide again."
    raise ScheduleError(explain(f"Can't load the weights in {source}: {cause}", remedy))


@cache
def _compiled(formula: Formula) -> tuple[Network, Runnable]:
    network = define_network(formula)
    schedule_inference(network)
    return network, Runnable(hl.Pipeline(network.coefficients), "vm")
