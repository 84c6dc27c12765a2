"""Which cells a prefetch names, and that it changes nothing else."""

from dataclasses import replace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import bound, frozen
from pyhalide.engines import native, vm
from pyhalide.lower import STRIP_PASSES, lower
from pyhalide.reference.interpreter import Machine
from tests.lower.test_vector_atomics import assert_as_written

x, y, xi = hl.Var("x"), hl.Var("y"), hl.Var("xi")
PIXELS = np.arange(400, dtype=np.int32).reshape(10, 40)


def pipeline():
    image, f, g = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func("f"), hl.Func("g")
    image.set(hl.Buffer(PIXELS))
    f[x, y] = image[x, y] * 2
    g[x, y] = f[x, y] + f[x, y + 1]
    return image, f, g


def fetched(func, sizes):
    """The offset of each prefetch of a run, in order."""
    snapshot, arguments = bound(func, sizes)
    program, offsets = lower(snapshot), []

    class Note(ir.Action):
        def __call__(self, _, offset):
            offsets.append(offset)

    def noted(node):
        return ir.Invoke(Note(), (node.cell.index,)) if isinstance(node, ir.Prefetch) else node

    ir.validate(program)
    Machine(replace(program, body=ir.rewrite(program.body, noted)), arguments).run_to_end()
    return offsets


def test_each_line_of_the_later_rows_is_fetched():
    image, _, g = pipeline()
    g.prefetch(image, y, y, 2)
    rows = [row + 2 + n for row in range(3) for n in range(2)]
    assert fetched(g, [40, 3]) == [40 * row + at for row in rows for at in (0, 16, 32)]


def test_an_inner_loop_may_look_along_an_outer_one():
    image, _, g = pipeline()
    g.vectorize(x, 16).prefetch(image, x, y, 1)
    assert fetched(g, [32, 1]) == [40, 80, 56, 96]


def test_what_a_producer_in_the_loop_reads_counts():
    image, f, g = pipeline()
    f.compute_at(g, x)
    g.prefetch(image, y, y, hl.Param(hl.Int(32), "ahead", 3))
    assert fetched(g, [16, 1]) == [120, 160]


def test_lines_follow_the_storage_order():
    _, f, g = pipeline()
    f.compute_root().reorder_storage(y, x)
    g.prefetch(f, y, y, 1)
    assert fetched(g, [3, 1]) == [1, 3, 5]


def test_a_vector_fetches_each_line_of_its_lanes_once():
    image, f, _ = pipeline()
    f.split(x, x, xi, 32).vectorize(xi).prefetch(image, xi, y, 1)
    assert fetched(f, [32, 1]) == [40, 56]


def test_a_lookup_fetches_no_more_than_its_table():
    table, f = hl.ImageParam(hl.Int(32), 1), hl.Func()
    table.set(hl.Buffer(np.arange(1000, dtype=np.int32)))
    f[x] = table[hl.clamp(hl.Buffer(PIXELS)[x, 0], 0, 999)]
    f.prefetch(table, x, x, 1)
    assert fetched(f, [1]) == list(range(0, 1000, 16))


def test_nothing_else_changes():
    funcs = []
    for offset, width in ((2, 1), (2**31 - 1, 8), (-(2**31), 3)):
        image, f, g = pipeline()
        f.store_root().compute_at(g, x)
        g.prefetch(image, y, y, offset).prefetch(f, y, y, offset)
        f.split(x, x, xi, width, hl.TailStrategy.GuardWithIf).vectorize(xi)
        f.prefetch(image, xi, x, offset)
        funcs.append(g)
    image, f, _ = pipeline()
    strided = hl.Func()
    strided[x, y] = image[x * x % 37, y]
    funcs.append(strided.split(x, x, xi, 4).vectorize(xi).prefetch(image, xi, y, 1))
    halves, total = hl.Func(), hl.Func()
    halves[x, y] = (hl.cast(hl.Float(16), image[x, y]), x > y)
    total[x, y] = hl.select(halves[x, y][1], halves[x, y][0], 0)
    funcs.append(total.prefetch(halves.compute_root(), y, y, 1))
    assert_as_written(funcs, [32, 9])


def test_only_native_code_has_the_instruction():
    (_, _, plain), (image, _, g) = pipeline(), pipeline()
    g.prefetch(image, x, y, 1)
    assert "__builtin_prefetch(OFFSET(" in native.source_of(lower(frozen(g))).text
    listings = (vm.disassemble(lower(frozen(func), STRIP_PASSES)) for func in (plain, g))
    assert len(set(listings)) == 1


def test_a_loop_that_is_gone_or_reads_nothing_fetches_nothing():
    image, f, g = pipeline()
    f.compute_root()
    g.prefetch(image, y, y, 1).prefetch(f, xi, y, 1)
    assert fetched(g, [8, 2]) == []


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (lambda image, f, g: g.prefetch(image, y, x), "'from' variable 'x' could not be found"),
        (lambda image, f, g: f.compute_at(g, xi).prefetch(image, x, xi), "could not be found"),
        (lambda image, f, g: g.prefetch(f.compute_at(g, y), y, y), "has not been allocated"),
        (lambda image, f, g: g.prefetch(pipeline()[0], y, y), "does not read it"),
    ],
)
def test_mistakes_are_refused(schedule, words):
    image, f, g = pipeline()
    schedule(image, f, g.split(x, x, xi, 2))
    with pytest.raises(hl.HalideError, match=words) as caught:
        g.realize([8, 2], engine="vm")
    assert "test_prefetch.py" in str(caught.value)
