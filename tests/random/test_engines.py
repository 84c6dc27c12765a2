"""Random pipelines under random schedules give the same bits everywhere."""

import importlib.util
from collections import Counter

import pytest
from hypothesis import given, settings

from pyhalide.strategies import pipelines
from pyhalide.strategies._choices import Recorded
from pyhalide.strategies._definitions import Scope
from pyhalide.strategies._draw import draw_program
from pyhalide.workers import Child
from tests.random import checks
from tests.random.mutate import draw_mutant
from tests.random.peer import compare_with_halide


def numbered(first, count, **scope):
    """Programs by seed. They are larger on average than those of a short Hypothesis run."""
    return (draw_program(Recorded(seed), Scope(**scope)) for seed in range(first, first + count))


def require(program, failure):
    assert failure is None, f"{failure}\n{program}"


@settings(max_examples=30)
@given(pipelines(scheduled=True, max_funcs=4))
def test_reference_and_vm_agree_with_the_algorithm(program):
    require(program, checks.engines_agree(program, ["reference", "vm"]))


@pytest.mark.parametrize("first", range(0, 75, 25))
def test_vm_agrees_with_the_algorithm(first):
    for program in numbered(first, 25):
        require(program, checks.engines_agree(program, ["vm"]))


def test_vm_agrees_on_outputs_of_many_strips():
    for program in numbered(1000, 10, large=True):
        require(program, checks.engines_agree(program, ["vm"]))


def test_an_edited_schedule_is_refused_or_right():
    failures = []
    for seed in range(25):
        program = draw_mutant(Recorded(seed), Scope(max_funcs=4, chain_percent=60))
        failures.append(failure := checks.engines_agree(program, ["vm"]))
        if not (failure and failure.is_refusal):
            require(program, failure)
    assert any(failures) and not all(failures)


@pytest.mark.parametrize("large", [False, True])
def test_native_agrees_with_the_algorithm(compiler, large):
    for program in numbered(2000, 5, large=large):
        require(program, checks.engines_agree(program, ["native"]))


def test_every_pass_keeps_the_result():
    for program in numbered(3000, 8, max_funcs=4):
        require(program, checks.passes_keep_the_result(program))


def test_each_optional_pass_can_be_left_out():
    for program in numbered(4000, 4, max_funcs=4):
        require(program, checks.optional_passes_are_optional(program))


needs_halide = pytest.mark.skipif(
    not importlib.util.find_spec("halide"), reason="halide is not installed"
)


@needs_halide
def test_halide_agrees_and_its_input_sizes_are_enough():
    outcomes = Counter()
    with Child() as halide:
        for program in numbered(5000, 10, max_funcs=4, portable=True):
            outcome, failure = compare_with_halide(halide, program)
            require(program, failure)
            outcomes[outcome] += 1
    assert outcomes["agreed"] >= 6, outcomes


@needs_halide
def test_what_halide_leaves_on_a_device_is_copied_into_supplied_outputs(opencl):
    drawn = numbered(6000, 30, max_funcs=2, portable=True, gpu=True)
    program = next(each for each in drawn if each._supplies_buffers)
    with Child() as halide:
        assert compare_with_halide(halide, program) == ("agreed", None)


def test_gpu_schedules_agree_on_the_reference_and_the_vm():
    for program in numbered(6000, 15, max_funcs=4, gpu=True):
        require(program, checks.engines_agree(program, ["reference", "vm"]))
