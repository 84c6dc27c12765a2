"""What is refused, and when. Each case is a line of a program, and words from its error."""

import numpy as np
import pytest

from conformance.api.support import buffer, i32, u8


def names(hl):
    """g reads f, which reads `image`; `scan` and `digits` have updates whose order matters."""
    x, y, xo, xi, u = hl.vars("x y xo xi u")
    f, g, scan, digits, new = hl.funcs("f g scan digits new")
    r, other = hl.RDom([(1, 4), (0, 3)]), hl.RDom([(0, 2)])
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(buffer(hl, np.zeros((9, 8))))
    gain = hl.Param(hl.Int(32), "gain")
    byte, word = buffer(hl, [1] * 8, u8)[x], buffer(hl, [1] * 8, i32)[x]
    f[x, y] = image[x, y]
    g[x, y] = f[x, y] + f[x, y + 1]
    scan[x, y] = x
    scan[r.x, y] += scan[r.x - 1, y]
    digits[x] = 0
    digits[x] = 2 * digits[x] + r.x + r.y
    return {**locals(), "np": np, "Tail": hl.TailStrategy}


def cases(*rows):
    return pytest.mark.parametrize(("line", "words"), rows, ids=[line for line, _ in rows])


def check(hl, line, words):
    """All but the last statement of the line must be accepted."""
    scope, (*accepted, refused) = names(hl), line.split("; ")
    exec("; ".join(accepted), scope)
    with pytest.raises(hl.HalideError, match=words):
        exec(refused, scope)


@cases(
    ("byte + 256", "changes its value"),
    ("byte * -1", "changes its value"),
    ("hl.clamp(byte, 0, 300)", "clamp"),
    ("hl.select(x < 1, byte, word)", "select"),
    ("hl.select(x, 1, 2)", "boolean"),
    ("hl.mux(x, [byte, word])", "mux"),
    ("byte & word", "signed"),
    ("hl.lerp(byte, byte, x)", "weight"),
    ("hl.lerp(byte, word, byte)", "lerp"),
    ("hl.reinterpret(hl.Float(32), byte)", "[Rr]einterpret"),
    ("hl.sum(x)", "reduction domain"),
    ("f[hl.f32(x), y] + 0", "[Ii]mplicit cast"),
    ("f[x] + 0", "arguments"),
    ("hl.Func()[x] = new[x]", "new"),
    ("new[x] = y", "Undefined variable"),
    ("new[x, x] = 0", "both have the name"),
    ("new[x] = r.x", "[Rr]eduction domain"),
    ("new[x] = 0; new[x] = 0.5", "type"),
    ("new[x] = (0, 0); new[x] = 1", "[Tt]uple"),
    ("new[x] = 0; new[x] += r.x + other.x", "reduction domain"),
    ("new[x] = 0; new[x] = new[x + 1]", "recursive reference"),
    ("f[x, y] += 1", "already been realized or used"),
    ("r.where(r.x < 2)", "already been used"),
)
def test_definitions(hl, line, words):
    check(hl, line, words)


@cases(
    ("g.split(u, xo, xi, 2)", "[Cc]ould not find"),
    ("g.split(x, y, xi, 2)", "already"),
    ("g.split(x, xi, xi, 2)", "same name"),
    ("g.reorder(x, x)", "twice"),
    ("g.vectorize(u)", "[Cc]ould not find"),
    ("g.bound(u, 0, 4)", "not one of the pure variables"),
    ("g.update()", "update"),
    ("scan.update().split(r.x, xo, xi, 2)", "RVar"),
    ("scan.update().parallel(r.x)", "race condition"),
    ("scan.update().vectorize(r.x, 2)", "race condition"),
    ("scan.update().split(r.x, ro, ri, 3, Tail.RoundUp)", "RoundUp|GuardWithIf"),
    ("scan.update().split(y, xo, xi, 3, Tail.ShiftInwards)", "ShiftInwards"),
    ("digits.update().reorder(r.y, r.x)", "reorder"),
    ("digits.update().rfactor(r.y, u)", "associativ"),
)
def test_directives_that_are_refused_at_once(hl, line, words):
    check(hl, line, words)


@pytest.mark.scheduled
@cases(
    ("g.vectorize(x).realize([8, 8])", "constant"),
    ("g.unroll(x).realize([8, 8])", "constant"),
    ("g.split(x, xo, xi, 0).realize([8, 8])", "factor"),
    ("f.compute_at(g, u); g.realize([8, 8])", "invalid location"),
    ("f.store_at(g, x).compute_at(g, y); g.realize([8, 8])", "invalid location"),
    ("f.store_root(); g.realize([8, 8])", "inline"),
    ("f.parallel(y); g.realize([8, 8])", "inline"),
    ("f.store_root().compute_at(g.parallel(y), y); g.realize([8, 8])", "race condition"),
    ("f.store_root().compute_at(g, y).fold_storage(y, 1); g.realize([8, 8])", "too small"),
    ("f.compute_root().bound(y, 0, 8); g.realize([8, 8])", "do not cover"),
    ("g.bound(x, 0, 4); g.realize(hl.Buffer(hl.Int(32), [8, 8]))", "do not cover"),
    ("new[x] = f[word, 0]; new.realize([8])", "unbounded"),
    ("scan.realize(hl.Buffer(hl.Int(32), [3, 3]))", "accessed at 4"),
)
def test_what_is_refused_by_realize(hl, line, words):
    check(hl, line, words)


@cases(
    (
        "g.realize([8, 9])",
        r"image.* is accessed at 9, which is beyond the max \(8\) in dimension 1",
    ),
    ("new[x] = f[x - 1, 0]; new.realize([4])", r"at -1, which is before the min \(0\)"),
    ("g.realize([8])", "dimension"),
    ("g.realize(hl.Buffer(hl.UInt(8), [8, 8]))", "type"),
    ("image.set(hl.Buffer(hl.UInt(8), [8, 8]))", "type"),
    ("image.reset(); g.realize([8, 8])", "image"),
    ("image.dim(0).set_extent(7); g.realize([4, 4])", "Constraint violated"),
    ("new[x] = x * gain; new.realize([4])", "gain"),
    ("new[x] = x * gain; gain.set_range(0, 5); gain.set(6); new.realize([4])", "at most 5"),
    ("new.realize([4])", "defined"),
)
def test_arguments(hl, line, words):
    check(hl, line, words)


def test_an_expr_has_no_truth_value(hl):
    with pytest.raises(ValueError, match="bool"):
        bool(hl.Var("x") < 1)
