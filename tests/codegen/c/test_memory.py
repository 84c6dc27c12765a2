"""Vector loads and stores, on buffers whose ends touch pages that must not be."""

import itertools

import numpy as np
import pytest

from pyhalide import ir
from pyhalide.analysis.index import add
from pyhalide.codegen.c.target import AVX2, AVX512, BASELINE
from pyhalide.engines import native
from tests.codegen.c.harness import WIDE, case, dense, fenced, index

SHAPES = [
    case("gcc", BASELINE, (3, 8)),
    case("gcc", AVX2, (2, 8, 32)),
    case("gcc", AVX512, (5, 16, 64)),
    case("clang", AVX2, (5, 16)),
    case("clang", AVX512, (3, 32)),
    case("clang", WIDE, (23,)),
]
TYPES = (ir.UINT8, ir.INT16, ir.FLOAT32, ir.FLOAT64)


class Batch:
    """Many statements for one compile, each run with its buffer against either fence."""

    def __init__(self):
        self.stmts, self.values, self.to_fence, self.answers = [], {}, {}, []
        self.rng = np.random.default_rng(0)

    def param(self, value):
        var = ir.Var("p", ir.INDEX, -(2**31), 2**31 - 1)
        self.values[var] = value
        return var

    def memory(self, type_, data):
        memory = ir.Memory("m", type_)
        self.values[memory] = np.array(data, type_.dtype)
        return memory

    def random(self, type_, count):
        return self.rng.integers(0, 2 if type_.is_bool else 100, count).astype(type_.dtype)

    def addresses(self, lanes):
        """(name, the index of the cells, their places)."""
        i = np.arange(lanes)

        def splat(value):
            return ir.Broadcast(value, lanes)

        for stride in (1, -1, 0, 2, 3, -2, 17):
            yield f"stride {stride}", ir.Ramp(index(0), index(stride), lanes), stride * i
        yield "unknown stride", ir.Ramp(index(0), self.param(-3), lanes), -3 * i
        for by, start in ((2, self.param(7)), (2, index(1)), (3, index(2)), (8, self.param(-3))):
            first = self.values.get(start) or start.value
            yield (
                f"{start} / {by}",
                ir.Div(dense(start, lanes), splat(index(by))),
                (first + i) // by,
            )
        for stride in (1, -1):
            ramp = ir.Ramp(self.param(0), index(stride), lanes)
            clamped = ir.Max(ir.Min(ramp, splat(self.param(2))), splat(self.param(-1)))
            yield f"clamped {stride}", clamped, (stride * i).clip(-1, 2)
        places = self.rng.integers(0, 9, lanes)
        loaded = ir.Load(self.memory(ir.INT32, places), dense(index(0), lanes))
        yield "data", ir.Cast(ir.INDEX.with_lanes(lanes), loaded), places

    def accesses(self, lanes):
        """(name, type, index, mask, enabled lanes, their places, a memory that just holds them)."""
        types = itertools.cycle((*TYPES, ir.BOOL))
        for name, at, places in self.addresses(lanes):
            is_dense = name in ("stride 1", "stride -1")
            for is_masked in (False, True):
                on = np.ones(lanes, bool)
                mask = ir.TRUE
                if is_masked:
                    on = self.rng.random(lanes) < 0.6
                    on[[0, -1]], on[lanes // 2] = False, True
                    mask = ir.Load(self.memory(ir.BOOL, on), dense(index(0), lanes))
                cells = places[on] - places[on].min()
                shifted = ir.Add(at, ir.Broadcast(index(-int(places[on].min())), lanes))
                for type_ in itertools.islice(types, 5 if is_dense else 1 if is_masked else 2):
                    memory = self.memory(type_, self.random(type_, cells.max() + 1))
                    self.to_fence[memory] = self.values[memory]
                    yield f"{name}, {type_}x{lanes}, {on=}", shifted, mask, on, cells, memory

    def check(self, toolchain):
        run = toolchain.compile(ir.block(*self.stmts), self.values)
        for side in ("start", "end"):
            values = self.values | {m: fenced(data, side) for m, data in self.to_fence.items()}
            run(values)
            for name, memory, answer in self.answers:
                assert values[memory].tolist() == answer.tolist(), name


@pytest.mark.parametrize(("toolchain", "lane_counts"), SHAPES)
def test_loads_read_their_lanes_and_stay_inside(toolchain, lane_counts):
    batch = Batch()
    for lanes in lane_counts:
        for name, at, mask, on, cells, memory in batch.accesses(lanes):
            out = batch.memory(memory.type, np.ones(lanes))
            batch.stmts.append(ir.Store(out, dense(index(0), lanes), ir.Load(memory, at, mask)))
            answer = np.zeros(lanes, memory.type.dtype)
            answer[on] = batch.values[memory][cells]
            batch.answers.append((name, out, answer))
        out, off = batch.memory(ir.FLOAT32, np.ones(lanes)), batch.memory(ir.BOOL, np.zeros(lanes))
        nowhere, every = ir.Broadcast(batch.param(-(2**31)), lanes), dense(index(0), lanes)
        batch.stmts.append(ir.Store(out, every, ir.Load(out, nowhere, ir.Load(off, every))))
        batch.answers.append(("one cell, for no lane", out, np.zeros(lanes)))
    batch.check(toolchain)


@pytest.mark.parametrize(("toolchain", "lane_counts"), SHAPES)
def test_stores_write_their_lanes_in_order_and_no_others(toolchain, lane_counts):
    batch = Batch()
    for lanes in lane_counts:
        for name, at, mask, on, cells, memory in batch.accesses(lanes):
            data = batch.random(memory.type, lanes)
            value = ir.Load(batch.memory(memory.type, data), dense(index(0), lanes))
            batch.stmts.append(ir.Store(memory, at, value, mask))
            answer = batch.values[memory].copy()
            for cell, lane in zip(cells, data[on], strict=True):
                answer[cell] = lane
            batch.answers.append((name, memory, answer))
    batch.check(toolchain)


@pytest.mark.parametrize(("toolchain", "lane_counts"), SHAPES)
def test_shuffles(toolchain, lane_counts):
    batch = Batch()
    for lanes, type_ in itertools.product(lane_counts, (*TYPES, ir.BOOL)):
        sizes = (lanes, 1, 5, lanes)
        parts = [batch.random(type_, size) for size in sizes]
        vectors = tuple(ir.Load(batch.memory(type_, x), dense(index(0), len(x))) for x in parts)
        for count in (1, lanes + 1):
            picks = batch.rng.integers(0, sum(sizes), count)
            out = batch.memory(type_, np.zeros(count))
            shuffle = ir.Shuffle(vectors, tuple(picks.tolist()))
            batch.stmts.append(ir.Store(out, dense(index(0), count), shuffle))
            batch.answers.append((str(shuffle), out, np.concatenate(parts)[picks]))
    batch.check(toolchain)


@pytest.mark.parametrize(("toolchain", "lanes"), [case("gcc", BASELINE, 1), case("gcc", AVX2, 8)])
def test_a_false_scalar_mask_touches_nothing(toolchain, lanes):
    source, out = ir.Memory("in", ir.INT32), ir.Memory("out", ir.INT32)
    on, outside = ir.Var("on", ir.BOOL), dense(index(1), lanes)
    stmt = ir.block(
        ir.Store(out, dense(index(0), lanes), ir.Load(source, outside, on)),
        ir.Store(source, outside, ir.const(ir.INT32.with_lanes(lanes), 1), on),
    )
    values = {source: fenced(np.ones(1, np.int32), "end"), out: np.ones(lanes, np.int32), on: 0}
    toolchain.run(stmt, values)
    assert not values[out].any()


@pytest.mark.parametrize(("toolchain", "lane_counts"), SHAPES)
def test_gathers_of_neighbouring_cells(toolchain, lane_counts):
    batch = Batch()
    for lanes, type_ in itertools.product(lane_counts, TYPES):
        places = batch.rng.integers(0, 9, lanes)
        places[:2] = 0, 8
        table, out = batch.memory(type_, batch.random(type_, 11)), batch.memory(type_, places)
        data = batch.to_fence[table] = batch.values[table]
        loaded = ir.Load(batch.memory(ir.UINT8, places), dense(index(0), lanes))
        at = ir.Cast(ir.INDEX.with_lanes(lanes), loaded)
        a, b, c = (ir.Load(table, ir.Add(at, ir.Broadcast(index(n), lanes))) for n in range(3))
        batch.stmts.append(ir.Store(out, dense(index(0), lanes), ir.Add(ir.Sub(b, a), c)))
        batch.answers.append((str(a), out, data[places + 1] - data[places] + data[places + 2]))
    batch.check(toolchain)


@pytest.mark.parametrize("toolchain", [case("gcc", BASELINE)])
def test_a_strided_load_leans_on_no_neighbour_once_its_address_has_moved(toolchain):
    batch = Batch()
    table, start = batch.memory(ir.INT32, range(9)), batch.memory(ir.INT32, [0])
    batch.to_fence[table] = batch.values[table]
    sums, last = (batch.memory(ir.INT32, np.zeros(4)) for _ in range(2))
    base = ir.Cast(ir.INDEX, ir.Load(start, index(0)))
    even, odd = (ir.Load(table, ir.Ramp(add(base, n), index(2), 4)) for n in range(2))
    batch.stmts += [
        ir.Store(start, index(0), ir.const(ir.INT32, 0)),
        ir.Store(sums, dense(index(0), 4), ir.Add(even, odd)),
        ir.Store(start, index(0), ir.const(ir.INT32, 2)),
        ir.Store(last, dense(index(0), 4), even),
    ]
    batch.answers += [("sums", sums, np.array([1, 5, 9, 13])), ("last", last, np.arange(2, 9, 2))]
    batch.check(toolchain)


def test_no_pointer_steps_to_where_a_masked_or_gathered_vector_starts():
    """That may be outside the array, which is undefined in C even if nothing is read there."""
    cells, start = ir.Memory("cells", ir.INT32), ir.Var("start", ir.INDEX)
    whole = ir.Load(cells, dense(index(0), 8))
    scattered = ir.Add(ir.Cast(ir.INDEX.with_lanes(8), whole), ir.Broadcast(start, 8))
    for at in (dense(start, 8), scattered):
        store = ir.Store(cells, at, whole, ir.LT(whole, ir.const(whole.type, 3)))
        source = native.source_of(ir.Program(store, params=(cells, start)))
        assert "OFFSET(" in "".join(source.functions)
