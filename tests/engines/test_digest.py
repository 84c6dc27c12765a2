"""The digest ignores what is bound at the call, and nothing else."""

import dataclasses
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pyhalide import graph, ir
from pyhalide.engines.digest import digest


def pipeline(names="fgxy", line=1, depth=1, constant=0.0, field="min", swap=False, loop=2):
    here = ir.Location("user.py", line)
    f, g = (ir.Array(name, (ir.FLOAT32,), 2, here) for name in names[:2])
    x, y = map(ir.Var, names[2:])
    value = ir.Call(g, (y, x) if swap else (x, y))
    for _ in range(depth):
        value = ir.Add(value, value)
    value = ir.Mul(value, ir.Cast(ir.FLOAT32, ir.Shape(g, field, 0)))
    definition = graph.Definition(
        (x, y), (ir.Add(value, ir.Const(ir.FLOAT32, constant)),), location=here
    )
    axes = (graph.Axis((x.name,)), graph.Axis((y.name,)), graph.OUTERMOST)
    loops = graph.StageSchedule(tuple(graph.Loop(axis, location=here) for axis in axes))
    storage = tuple(map(graph.StorageDimension, range(2)))
    schedule = graph.FuncSchedule(storage, graph.Level(f, names[loop]))
    func = graph.Func(f, (x, y), (graph.Stage(definition, definition, loops),), schedule)
    return graph.Pipeline((f,), (func,), (g,))


def test_names_lines_and_identities_do_not_count():
    assert digest(pipeline()) == digest(pipeline(names="abyx", line=7))
    assert digest(pipeline()) == digest(pipeline(names=["x", "x", "min", "y"]))


def test_meaning_counts():
    changes = [{}, {"depth": 2}, {"constant": -0.0}, {"field": "extent"}, {"swap": True}]
    variants = [pipeline(**change) for change in (*changes, {"loop": 3})]
    assert len(set(map(digest, variants))) == len(variants)


def changed(value):
    """Copies of a snapshot, or of a part of one, that each differ in one place."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield value + 1
    elif isinstance(value, (ir.LoopKind, ir.Partition)):
        yield from (other for other in type(value) if other is not value)
    elif isinstance(value, ir.Expr):
        yield ir.Cast(value.type, value)
    elif isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from ((*value[:at], other, *value[at + 1 :]) for other in changed(item))
    elif dataclasses.is_dataclass(value) and not isinstance(value, (ir.Array, ir.Location)):
        for field in dataclasses.fields(value):
            for other in changed(getattr(value, field.name)):
                yield dataclasses.replace(value, **{field.name: other})


def test_every_field_counts():
    original = pipeline()
    digests = [digest(each) for each in itertools.chain([original], changed(original))]
    assert len(set(digests)) == len(digests) > 40


def test_strings_that_are_not_names_count():
    def variant(strategy="Clamp", template="{0}", subject="f", handler=print):
        original = pipeline()
        (func,), (image,) = original.funcs, original.inputs
        entry = graph.Prefetch(image, "x", "y", ir.const(ir.INT32, 1), strategy)
        schedule = dataclasses.replace(func.stages[0].schedule, prefetches=(entry,))
        stages = (dataclasses.replace(func.stages[0], schedule=schedule),)
        changed = dataclasses.replace(
            original,
            funcs=(dataclasses.replace(func, stages=stages),),
            requirements=(graph.Requirement(ir.TRUE, ir.Message(template, (subject,))),),
            trace_handler=handler,
        )
        return digest(changed)

    assert variant() == variant(subject="g", handler=repr)
    assert len({variant(), variant(strategy="NonFaulting"), variant(template="{0}!")}) == 3


@pytest.mark.parametrize("depth", [200, 10_000])
def test_a_shared_node_is_visited_once(depth):
    assert digest(pipeline(depth=depth)) != digest(pipeline(depth=depth + 1))


def test_every_process_agrees():
    script = "from tests.engines.test_digest import *; print(digest(pipeline()))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "12345"},
        text=True,
    )
    assert printed.strip() == digest(pipeline())
