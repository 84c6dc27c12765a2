"""A mistake is refused where it is made, with the Func, the line and a remedy."""

from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import internals

x, y, xo, xi = hl.vars("x y xo xi")
ro, ri = hl.RVar("ro"), hl.RVar("ri")
Tail = hl.TailStrategy


def order_dependent():
    r, f = hl.RDom([(0, 3), (0, 4)], "r"), hl.Func("digest")
    f[x] = hl.u32(x)
    f[x] = f[x] * 31 + hl.u32(r.x + 7 * r.y)
    return f, r


# The words expected, the directives that are accepted first, and the one that is not.
REFUSED_DIRECTIVES = [
    ("could not find split dimension", None, lambda u, r: u.split(y, xo, xi, 2)),
    ("have the same name", None, lambda u, r: u.split(x, xo, xo, 2)),
    ("already used", lambda u, r: u.split(x, xo, xi, 2), lambda u, r: u.split(xo, xi, y, 2)),
    ("Can't split RVar", None, lambda u, r: u.split(r.x, xo, xi, 2)),
    ("Can't fuse Var", None, lambda u, r: u.fuse(x, r.y, y)),
    ("with itself", None, lambda u, r: u.fuse(x, x, y)),
    ("references x twice", None, lambda u, r: u.reorder(x, x)),
    ("stay outermost", None, lambda u, r: u.reorder(hl.Var.outermost(), x)),
    ("not a legal tail", None, lambda u, r: u.vectorize(x, 4, Tail.ShiftInwards)),
    ("must be GuardWithIf", None, lambda u, r: u.split(r.x, ro, ri, 2, Tail.RoundUp)),
    ("race condition", None, lambda u, r: u.parallel(r.x)),
    ("race condition", None, lambda u, r: u.vectorize(r.x, 2)),
    ("associativity", lambda u, r: u.atomic(), lambda u, r: u.parallel(r.y)),
    ("associativity", None, lambda u, r: u.rfactor(r.y, y)),
    ("can't reorder RVars", None, lambda u, r: u.reorder(r.y, r.x)),
    ("can't reorder RVars", None, lambda u, r: u.tile(r.x, r.y, ro, ri, 2, 2)),
    ("can't reorder RVars", lambda u, r: u.split(r.x, ro, ri, 2), lambda u, r: u.reorder(ro, ri)),
    ("can't fuse RVars", None, lambda u, r: u.fuse(r.y, r.x, ro)),
    ("can't fuse RVars", None, lambda u, r: u.fuse(x, r.x, ro)),
    (
        "race condition",
        lambda u, r: u.parallel(x),
        lambda u, r: u.fuse(x, r.y, ro),
    ),
    (
        "redundantly recompute",
        lambda u, r: u.split(x, xo, xi, 3).fuse(xi, xo, y),
        lambda u, r: u.unroll(y, 2, Tail.RoundUp),
    ),
    (
        "redundantly recompute",
        None,
        lambda u, r: u.split(hl.Var.outermost(), xo, xi, 2, Tail.RoundUp),
    ),
    (
        "PredicateStores split",
        lambda u, r: u.split(x, xo, xi, 4, Tail.PredicateStores),
        lambda u, r: u.unroll(xi, 2),
    ),
    (
        "could cause a race",
        lambda u, r: u.split(x, xo, xi, 4, Tail.ShiftInwardsAndBlend),
        lambda u, r: u.parallel(xo),
    ),
    (
        "could cause a race",
        lambda u, r: u.split(x, xo, xi, 3).parallel(xo),
        lambda u, r: u.vectorize(xi, 2, Tail.RoundUpAndBlend),
    ),
]


@pytest.mark.parametrize(("words", "prepare", "mistake"), REFUSED_DIRECTIVES)
def test_a_refused_directive_is_located_and_changes_nothing(words, prepare, mistake):
    f, r = order_dependent()
    if prepare:
        prepare(f.update(), r)
    before = internals.plan_of(f)
    with pytest.raises(hl.ScheduleError, match=words) as caught:
        mistake(f.update(), r)
    heading, quoted, remedy = str(caught.value).splitlines()
    assert heading.startswith(f"{__file__}:{mistake.__code__.co_firstlineno}: ")
    assert f"{f.name()}.update(0)" in heading
    assert "lambda u, r: u." in quoted
    assert remedy
    assert replace(internals.plan_of(f), refused=before.refused) == before


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        ("Undefined variable", x, lambda f: y),
        ("both have the name", (x, x), lambda f: 1),
        ("is not a Var", x + 1, lambda f: 1),
        ("is not a Var", hl.Param(hl.Int(32)), lambda f: 1),
        ("Reduction domain referenced", x, lambda f: hl.RDom([(0, 2)]).x),
        ("placeholder symbol", x, lambda f: hl._0),
        ("is undefined", x, lambda f: hl.Expr()),
        ("Undefined variable", x, lambda f: f[x] + y),
        ("not yet been defined", x, lambda f: hl.Func()[x] + 1),
    ],
)
def test_a_refused_first_definition_leaves_the_func_undefined(words, key, value):
    f = hl.Func()
    with pytest.raises(hl.DefinitionError, match=words):
        f[key] = value(f)
    assert not f.defined()
    f[x] = 2 * x
    assert np.asarray(f.realize([3], engine="algorithm")).tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        ("Undefined variable", y, lambda f: 1),
        ("Undefined variable", 0, lambda f: x),
        ("same pure variables", x, lambda f: f[x + 1]),
        ("has type float32", x, lambda f: 1.5),
        ("Number of tuple elements", x, lambda f: (1, 2)),
        ("called with 2 arguments", (x, y), lambda f: 1),
        ("Multiple reduction domains", hl.RDom([(0, 2)]).x, lambda f: hl.RDom([(0, 2)]).x),
    ],
)
def test_a_refused_update_is_not_added(words, key, value):
    f = hl.Func()
    f[x] = x
    with pytest.raises(hl.DefinitionError, match=words):
        f[key] = value(f)
    assert not f.has_update_definition()


def ramp():
    f = hl.Func("ramp")
    f[x, y] = x + y
    return f


def read_only():
    array = np.zeros((2, 2), np.int32)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("words", "destination"),
    [
        ("has type int32 but type of the buffer passed in is uint8", np.zeros((2, 2), np.uint8)),
        ("exactly 2 dimensions", np.zeros((2, 2, 2), np.int32)),
        ("read-only", read_only()),
        ("overlap", np.lib.stride_tricks.as_strided(np.zeros(8, np.int32), (3, 3), (4, 4))),
        ("requires 1 output", [np.zeros((2, 2), np.int32)] * 2),
        ("requesting a realization with 1 dimensions", [4]),
        ("is negative", [4, -1]),
        ("range of int32", [2**31, 1]),
    ],
)
def test_a_bad_destination_is_refused(words, destination):
    with pytest.raises(hl.RunError, match=words):
        ramp().realize(destination)


def test_the_buffers_of_a_tuple_must_cover_one_region():
    f = hl.Func()
    f[x] = (x, x)
    with pytest.raises(hl.RunError, match="different regions"):
        f.realize([hl.Buffer(hl.Int(32), [4]), hl.Buffer(hl.Int(32), [3])])


def test_each_missing_or_misshapen_argument_is_named():
    gain, image, f = hl.Param(hl.Int(32), "gain"), hl.ImageParam(hl.Int(32), 1, "image"), hl.Func()
    f[x] = image[x] * gain
    with pytest.raises(hl.RunError, match=r"image\.set"):
        f.realize([2])
    with pytest.raises(hl.RunError, match="Can't bind ImageParam image of type int32"):
        image.set(np.zeros(2, np.float32))
    image.set(np.zeros((2, 2), np.int32))
    with pytest.raises(hl.RunError, match="image requires a buffer of exactly 1 dimensions"):
        f.realize([2])
    image.set(np.array([1, 2], np.int32))
    with pytest.raises(hl.RunError, match=r"gain\.set"):
        f.realize([2])
    gain.set(3)
    assert np.asarray(f.realize([2])).tolist() == [3, 6]


def test_a_buffer_that_lost_a_dimension_since_it_was_read_is_refused():
    table, f = hl.Buffer(np.zeros((2, 2), np.int32)), hl.Func()
    f[x] = table[x, 0]
    f.realize([2])
    table.slice(1)
    with pytest.raises(hl.RunError, match="exactly 2 dimensions"):
        f.realize([2])


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda: hl.Buffer(np.zeros(9, np.uint8)[1:].view(np.int32))),
        (ValueError, lambda: hl.Buffer(np.zeros(2, np.complex64))),
        (ValueError, lambda: hl.Buffer(np.zeros(2, np.dtype(np.int32).newbyteorder()))),
        (TypeError, lambda: hl.Buffer([1, 2])),
        (hl.RunError, lambda: hl.Buffer(np.zeros(4)).set_min([2**31 - 2])),
        (hl.RunError, lambda: hl.Buffer(hl.Float(64), [2**30] * 3)),
        (hl.DefinitionError, lambda: hl.Buffer(np.zeros(4)).crop(0, 2, 3)),
        (hl.DefinitionError, lambda: hl.Buffer(np.zeros(4)).dim(1)),
        (hl.DefinitionError, lambda: hl.Buffer().width()),
        (IndexError, lambda: hl.Buffer(np.zeros(4))[-1]),
        (hl.DefinitionError, lambda: hl.cast(hl.Int(7), x)),
        (hl.DefinitionError, lambda: hl.RDom([(0, 2)]).where(hl.undef(hl.Bool()))),
        (hl.DefinitionError, lambda: ramp().split(x, xo, xi, y)),
        (hl.DefinitionError, lambda: ramp().split(x, xo, xi, 1.5)),
        (hl.ScheduleError, lambda: ramp().fold_storage(x, 0)),
        (hl.ScheduleError, lambda: ramp().reorder_storage(x, xo)),
        (TypeError, lambda: ramp().tile(x, y, 2, 2)),
        (TypeError, lambda: ramp().compute_at(x, y)),
        (hl.RunError, lambda: ramp().realize([1, 1], hl.Target("host-cuda"))),
    ],
)
def test_other_misuse_raises(error, mistake):
    with pytest.raises(error):
        mistake()


def test_an_inexact_float_literal_warns_at_the_users_line():
    with pytest.warns(RuntimeWarning, match="lose precision") as caught:
        hl.clamp(hl.f32(x), 0.1, 1.0)
    assert [warning.filename for warning in caught] == [__file__]


def test_schedules_that_look_unfinished_warn_once(capsys):
    inlined, f = ramp(), hl.Func()
    f[x] = inlined[x, 0]
    f[x] += 1
    inlined.split(x, xo, xi, 2)
    f.unroll(x, 2)
    for _ in range(2):
        f.realize([2], engine="algorithm")
    first, second = capsys.readouterr().out.splitlines()
    assert f"meaningless to split variable x of function {inlined.name()}" in first
    assert f"Update definition 0 of function {f.name()} has not been scheduled" in second
    f.update().unscheduled()
    inlined.compute_root()
    f.realize([2], engine="algorithm")
    assert capsys.readouterr().out == ""


def test_habits_from_elsewhere_are_told_the_spelling():
    with pytest.raises(TypeError, match=r"not \[2.0, 3\]. Divide them with //"):
        ramp().realize([4 / 2, 3])
    with pytest.raises(TypeError, match=r"as in RDom\(\[\(0, 10\)\]\)"):
        hl.RDom(0, 10)


def test_sizes_beside_a_destination_are_not_ignored():
    with pytest.raises(TypeError, match="sizes or dst, not both"):
        ramp().realize([2, 2], dst=np.zeros((3, 3), np.int32))


def test_a_func_has_at_most_32_dimensions():
    f, axes = hl.Func(), [hl.Var() for _ in range(33)]
    with pytest.raises(hl.DefinitionError, match=r"has 33 dimensions\. The most is 32"):
        f[axes] = 0
    with pytest.raises(hl.DefinitionError, match="has 33 dimensions"):
        f.define_extern("stage", [], hl.Int(32), 33)
    f[axes[:32]] = sum(axes[:32])
    result = f.realize([2, *[1] * 30, 3], engine="algorithm")
    assert np.asarray(result).ravel().tolist() == [0, 1, 1, 2, 2, 3]
