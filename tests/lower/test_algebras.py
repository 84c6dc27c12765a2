"""Tuple updates that multiply in an algebra can be factored, and if it commutes, made atomic."""

import numpy as np
import pytest

import pyhalide as hl
from tests.lower.test_vector_atomics import assert_as_written

SIZE = 24
DATA = np.random.default_rng(3).integers(0, 2**32, (4, SIZE), np.uint32) | 1
DATA[1:3] += 1  # even, so that no product decays to zero


def complex_product(old, new):
    return old[0] * new[0] - old[1] * new[1], old[0] * new[1] + new[0] * old[1]


def dual_product(old, new):
    return old[0] * new[0], old[0] * new[1] + old[1] * new[0]


def affine_composition(old, new):
    return old[0] * new[0], old[1] * new[0] + new[1]


def matrix_product(old, new):
    return tuple(old[2 * i] * new[j] + old[2 * i + 1] * new[2 + j] for i in (0, 1) for j in (0, 1))


def conjugated_product(old, new):
    return old[0] * new[0] + old[1] * new[1], old[0] * new[1] - old[1] * new[0]


def cross_product(old, new):
    return tuple(old[i - 2] * new[i - 1] - old[i - 1] * new[i - 2] for i in range(3))


def folded(product):
    size = {matrix_product: 4, cross_product: 3}.get(product, 2)
    f, r, data = hl.Func("f"), hl.RDom([(0, SIZE)]), hl.Buffer(DATA)
    f[()] = tuple(hl.u32(3 + k) for k in range(size))
    f[()] = product([f[()][k] for k in range(size)], [data[r.x, k] for k in range(size)])
    return f, r.x


def test_factoring_keeps_the_answer():
    funcs = []
    for product in (complex_product, dual_product, affine_composition, matrix_product):
        (f, r), outer, inner = folded(product), hl.RVar("outer"), hl.RVar("inner")
        f.update().split(r, outer, inner, 5).rfactor(outer, hl.Var("u")).compute_root()
        funcs.append(f)
    assert_as_written(funcs, [])


def test_threads_and_lanes_may_share_a_product_that_commutes(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    funcs = []
    for product in (complex_product, dual_product):
        (f, r), outer, inner = folded(product), hl.RVar("outer"), hl.RVar("inner")
        f.update().atomic().split(r, outer, inner, 4).parallel(outer).vectorize(inner)
        funcs.append(f)
    assert_as_written(funcs, [])


@pytest.mark.parametrize("product", [affine_composition, matrix_product, conjugated_product])
def test_they_may_not_if_the_order_shows(product):
    f, r = folded(product)
    with pytest.raises(hl.HalideError, match="associativity or commutativity"):
        f.update().atomic().parallel(r)


@pytest.mark.parametrize("product", [conjugated_product, cross_product])
def test_a_product_that_is_not_associative_is_not_factored(product):
    f, r = folded(product)
    with pytest.raises(hl.HalideError, match="can't prove associativity"):
        f.update().rfactor(r, hl.Var("u"))
