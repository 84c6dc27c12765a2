"""Code that is fitted to a call: when it is compiled, and that it changes nothing."""

from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.internals import bound
from pyhalide.engines import builds, executable_for, variants
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from tests.random import checks

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")


@pytest.fixture
def compiled(monkeypatch):
    """What each compile has assumed, by name."""
    found, original = [], builds.Builds._compile_afresh

    def noted(self, name):
        found.append({repr(subject): value for subject, value in self.pipeline.assumed})
        return original(self, name)

    monkeypatch.setattr(builds.Builds, "_compile_afresh", noted)
    return found


@pytest.fixture
def each_run_takes(monkeypatch):
    def set_clock(seconds):
        ticks = iter(range(10**6))
        monkeypatch.setattr(
            "pyhalide.engines.executable.perf_counter", lambda: next(ticks) * seconds
        )

    return set_clock


def photo(channels, side=80):
    return np.random.default_rng(0).integers(0, 200, (side, side, channels), np.uint8)


def brighter():
    image, f = hl.ImageParam(hl.UInt(8), 3), hl.Func()
    f[c, x, y] = image[c, x, y] + hl.u8(c)
    return image, f.vectorize(x, 16)


def check_brighter(image, f, array, engine):
    image.set(array)
    result = f.realize(array.shape[::-1], engine=engine)
    assert (np.asarray(result) == array + np.arange(array.shape[-1])).all()


def test_the_first_compile_knows_the_channels_and_others_get_general_code(fast_engine, compiled):
    image, f = brighter()
    for array in (photo(3), photo(3, side=99), photo(3), photo(3), photo(3)):
        check_brighter(image, f, array, fast_engine)
    assert [sorted(assumed.values()) for assumed in compiled] == [[1, 1, 3, 3, 3, 3]]
    for array in (photo(4), photo(3, side=16), photo(4)[..., :3], photo(3)):
        check_brighter(image, f, array, fast_engine)
    assert compiled[1:] == [{}]


def test_a_small_image_is_not_worth_a_variant(compiled):
    check_brighter(*brighter(), photo(3, side=16), "vm")
    assert compiled == [{}]


def test_a_variant_accepts_no_schedule_that_the_general_code_would_refuse():
    image, f = brighter()
    with pytest.raises(hl.ScheduleError, match="constant"):
        check_brighter(image, f.unroll(c), photo(3), "vm")


def box_sums(type_=hl.Int(32)):  # noqa: B008
    radius, f = hl.Param(hl.Int(32), "radius", 3), hl.Func()
    f[x] = hl.sum(hl.cast(type_, x + hl.RDom([(0, radius)]).x))
    return radius, f


def test_long_runs_earn_code_for_their_params(compiler, compiled, each_run_takes):
    radius, f = box_sums()
    each_run_takes(0.1)
    for _ in range(5):
        f.realize([4], engine="native")
    assert compiled == [{}]
    for value in [3] * 10 + [2, 3, 1]:
        radius.set(value)
        assert f.realize([4], engine="native")[1] == value * (value + 1) // 2
    assert len(compiled) == 2 and compiled[1]["radius"] == 3


def test_there_is_a_limit_to_the_variants(compiler, compiled, each_run_takes, monkeypatch):
    monkeypatch.setattr(variants, "MOST_VARIANTS", 1)
    radius, f = box_sums()
    each_run_takes(100)
    for value in range(4):
        radius.set(value)
        assert f.realize([4], engine="native")[1] == value * (value + 1) // 2
    assert len(compiled) == 2


@pytest.mark.parametrize(("floats", "seconds"), [("relaxed", 100), ("strict", 2e-4)])
def test_relaxed_floats_and_short_runs_keep_their_code(
    compiler, compiled, each_run_takes, monkeypatch, floats, seconds
):
    monkeypatch.setenv("PYHALIDE_FLOATS", floats)
    monkeypatch.setattr(variants, "_MARKUP", 1e-6)
    _, f = box_sums(hl.Float(32))
    each_run_takes(seconds)
    for _ in range(5):
        f.realize([4], engine="native")
    assert compiled == [{}]


def test_a_variant_refuses_a_call_that_it_does_not_fit():
    radius, f = box_sums()
    pipeline, arguments = bound(f, [4])
    wrong = replace(pipeline, assumed=((radius._source.var, 5),))
    with pytest.raises(hl.HalideError, match="in which radius is 5"):
        executable_for(wrong).run(arguments, "vm")


@pytest.mark.parametrize(("count", "engine"), [(20, "vm"), (5, "reference"), (3, "native")])
def test_random_programs_give_the_same_bits_when_all_is_assumed(
    count, engine, compiler, monkeypatch
):
    def fitted(self, arguments, name):
        assumed = () if name == "algorithm" else variants.everything_in(arguments)
        return self._fitted.setdefault(assumed, self._fitted_to(assumed))

    monkeypatch.setattr(variants.Variants, "choose", fitted)
    for seed in range(6000, 6000 + count):
        program = draw_program(Recorded(seed), Scope())
        failure = checks.engines_agree(program, [engine])
        assert failure is None, f"{failure}\n{program}"
