"""Gradients against Halide's, where it has them right. These include the adjoints of each stage."""

import numpy as np
import pytest

import pyhalide
from tests.autodiff.pipelines import PlainDraft, random_pipeline

halide = pytest.importorskip("halide")

SIDE = 128  # of each input, which is centred on the origin
SHOWN = 24  # the same, of what is compared of each gradient

FUNCTIONS = "sqrt sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log abs fract"
FORMULAS = [
    *(f"hl.{name}(u)" for name in FUNCTIONS.split()),
    *(f"hl.{name}(u, v)" for name in ("atan2", "hypot", "pow", "min", "max")),
    *("hl.acosh(u + 1)", "hl.lerp(u, v, u)", "u / v", "u - v", "hl.floor(9 * u) * v"),
]


def slopes_of_formulas(hl):
    """Row k has the derivatives of formula k, by u and by v."""
    data = hl.Buffer(np.random.default_rng(0).uniform(0.2, 0.9, (len(FORMULAS), 2)))
    terms = (
        eval(formula, {"hl": hl, "u": data[hl.Expr(0), k], "v": data[hl.Expr(1), k]})
        for k, formula in enumerate(FORMULAS)
    )
    total = hl.Func("total")
    total[()] = sum(terms)
    return np.array(hl.propagate_adjoints(total)[data].realize([2, len(FORMULAS)]))


def test_each_operation():
    ours = slopes_of_formulas(pyhalide)
    assert ours.any(axis=1).all()
    np.testing.assert_allclose(ours, slopes_of_formulas(halide), rtol=1e-9)


def gradients_of(hl, seed):
    """By a name for each: those of the inputs, the Params and every stage."""
    names, dice = {"hl": hl}, np.random.default_rng(seed)
    exec(random_pipeline(seed, PlainDraft), names)
    # Halide's ImageParams do not keep these alive.
    buffers = [hl.Buffer(dice.uniform(-1, 1, [SIDE] * rank)) for rank in (2, 1)]
    for name, buffer in zip("ab", buffers, strict=True):
        buffer.set_min([-SIDE // 2] * buffer.dimensions())
        names[name].set(buffer)
    d = hl.propagate_adjoints(names["loss"])
    found = {name: d[hl.Func(names[name])] for name in "ab"}
    found |= {name: d[names[name]] for name in "pq"}
    for name in filter(names.__contains__, ("f0", "f1", "f2")):
        func = names[name].compute_root()
        found |= {(name, k): d[func, k] for k in range(-1, func.num_update_definitions())}
    found = {key: func.compute_root() for key, func in found.items() if func.defined()}

    every, corner = hl.Func("every"), [names[axis] - SHOWN // 2 for axis in "xy"]
    reads = (func[tuple(corner[: func.dimensions()])] for func in found.values())
    every[names["x"], names["y"]] = (*reads, 0)  # so that even one is a Tuple
    return dict(zip(found, map(np.array, every.realize([SHOWN, SHOWN])), strict=False))


@pytest.mark.parametrize("seed", [1, 2, 4, 5])
def test_random_pipelines(seed, monkeypatch):
    monkeypatch.setenv("PYHALIDE_ENGINE", "vm")
    ours, theirs = gradients_of(pyhalide, seed), gradients_of(halide, seed)
    moving = [key for key in ours if ours[key].any()]
    assert moving[1:] and moving == [key for key in theirs if theirs[key].any()]
    for key in moving:
        np.testing.assert_allclose(ours[key], theirs[key], 1e-9, 1e-12, err_msg=str(key))
