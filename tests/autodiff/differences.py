"""Holds gradients to central differences. As a program, it does that for many random pipelines."""

import argparse
import contextlib
import io
import traceback
from collections import Counter

import numpy as np

import pyhalide as hl
from pyhalide.api import internals
from tests.autodiff.pipelines import random_pipeline

STEP, TOLERANCE = 1e-6, 1e-6
MARGIN = 2  # a gradient is realized this far beyond its input, where it must be zero
SPARE = 64  # the side of an input that the forward pass needs none of


class Unsuitable(Exception):
    """A case that differences cannot judge."""


def at_root(funcs):
    for func in funcs:
        func.compute_root()


def funcs_in(output):
    return [one for one in internals.handles(output).values() if isinstance(one, hl.Func)]


def check_gradients(loss, inputs, engine="vm", seed=0):
    """`inputs` pairs each ImageParam, Buffer and Param with its Buffer or value.

    Returns the Derivative, and how many of the gradients are not zero.
    """
    derivative = hl.propagate_adjoints(loss)
    at_root(derivative.funcs())
    dice, moving = np.random.default_rng(seed), 0
    for handle, value in inputs:
        gradient = derivative[handle]
        direction = dice.uniform(0.5, 1.5, np.shape(value)) * dice.choice([-1, 1], np.shape(value))
        expected, coarse = (_slope(loss, handle, value, direction, h) for h in (STEP, 3 * STEP))
        if not abs(expected - coarse) <= TOLERANCE * max(1, abs(expected)) / 4:
            raise Unsuitable("too near a kink or a jump")
        found = np.sum(_realized(gradient, value, engine) * direction) if gradient.defined() else 0
        message = f"by {handle.name()}: {found}, but the differences give {expected}"
        assert abs(found - expected) <= TOLERANCE * max(1, abs(expected)), message
        moving += abs(expected) > 100 * TOLERANCE
    return derivative, moving


def _slope(loss, handle, value, direction, step):
    start, ends = np.array(value), []
    for shift in (step, -step, 0):
        if isinstance(value, hl.Buffer):
            np.asarray(value)[...] = start + shift * direction
        else:
            handle.set(float(start + shift * direction))
        ends.append(float(np.asarray(loss.realize(engine="vm"))))
    return (ends[0] - ends[1]) / (2 * step)


def _realized(gradient, value, engine):
    if not isinstance(value, hl.Buffer):
        return np.asarray(gradient.realize(engine=engine))
    dimensions = [value.dim(d) for d in range(value.dimensions())]
    result = hl.Buffer(value.type(), [side.extent() + 2 * MARGIN for side in dimensions])
    result.set_min([side.min() - MARGIN for side in dimensions])
    gradient.realize(result, engine=engine)
    whole = np.asarray(result)
    inside = whole[(slice(MARGIN, -MARGIN),) * whole.ndim]
    assert np.count_nonzero(whole) == np.count_nonzero(inside), "not zero outside the input"
    return inside


def random_case(seed):
    """A loss, with inputs that are just large enough for it."""
    names = {"hl": hl}
    with contextlib.redirect_stdout(io.StringIO()):  # warnings of updates that hide earlier ones
        exec(random_pipeline(seed), names)
    loss, dice = names["loss"], np.random.default_rng(seed)
    at_root(funcs_in(loss))
    loss.infer_input_bounds([])
    inputs = [(names["p"], 0.75), (names["q"], -0.375)]
    for image in (names["a"], names["b"]):
        if (buffer := image.get()).defined():
            if not buffer.number_of_elements():
                # The forward pass never reads it, but a gather over an empty loop reads one point.
                buffer = hl.Buffer(image.type(), [SPARE] * image.dimensions())
                buffer.set_min([-SPARE // 2] * image.dimensions())
                image.set(buffer)
            np.asarray(buffer)[...] = dice.uniform(-1, 1, np.shape(buffer))
            inputs.append((image, buffer))
    return loss, inputs


def along_a_direction(derivative, inputs):
    """A scalar that depends on all of the gradient, to be differentiated again."""
    total = hl.f64(0)
    for handle, value in inputs:
        if (gradient := derivative[handle]).defined() and isinstance(value, hl.Buffer):
            r = hl.RDom(value)
            total += hl.sum(gradient[list(r)] * hl.cos(hl.f64(sum(r, 1) + r.x)))
        elif gradient.defined():
            total += gradient[()]
    result = hl.Func("slope")
    result[()] = total
    at_root(funcs_in(result))
    return result


def check_random_case(seed, engine="vm", *, twice=False):
    loss, inputs = random_case(seed)
    derivative, moving = check_gradients(loss, inputs, engine, seed)
    if twice:
        check_gradients(along_a_direction(derivative, inputs), inputs, engine, seed)
    return moving


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--programs", type=int, default=500)
    parser.add_argument("--engine", default="vm")
    parser.add_argument("--twice", action="store_true", help="check second derivatives too")
    options, counts = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.programs):
        try:
            moving = check_random_case(seed, options.engine, twice=options.twice)
            counts.update({"passed": 1, "gradients that were not zero": moving})
        except Unsuitable as reason:
            counts[str(reason)] += 1
        except Exception:
            counts["failed"] += 1
            print(f"# Seed {seed}\n{random_pipeline(seed)}{traceback.format_exc(-3)}", flush=True)
    print(*(f"{count} {outcome}" for outcome, count in counts.items()), sep=", ")
    raise SystemExit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
