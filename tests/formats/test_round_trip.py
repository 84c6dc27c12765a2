"""What we write, we read back as the same pipeline, and Halide computes the same from it."""

import cProfile
import pstats
from functools import reduce

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.strategies import Schedule
from pyhalide.workers import Child
from tests.formats import trips
from tests.formats.samples import bound, busy, busy_answer

x, y = hl.Var("x"), hl.Var("y")


def again(func):
    return hl.deserialize_pipeline(*hl.serialize_pipeline(hl.Pipeline(func), get_params=True))


def values(subject, sizes):
    return np.asarray(subject.realize(sizes, engine="vm")).tolist()


def test_generated_programs_keep_their_loop_nest_and_their_bits():
    for program in trips.numbered([*range(12), 26, 48, 133]):
        written = program.build()
        read = trips.through_a_file(written)
        assert trips.loop_nest(read.pipeline) == trips.loop_nest(written.pipeline), program
        assert trips.same_bits(read.run(engine="vm"), written.run(engine="vm")), program
        Schedule.of(read.pipeline).apply(read.pipeline)
        assert trips.loop_nest(read.pipeline) == trips.loop_nest(written.pipeline), program


def test_halide_computes_the_same_from_the_files_of_generated_programs():
    pytest.importorskip("halide")
    with Child() as child:
        for program in trips.numbered(range(4)):
            instance = program.build()
            data = hl.serialize_pipeline(instance.pipeline)
            theirs = child.call(trips.run_file_on_halide, program, data)
            assert trips.same_values(instance.run(engine="vm"), theirs), program


def test_halide_runs_a_file_with_most_kinds_of_table():
    halide = pytest.importorskip("halide")
    pipeline = bound(halide, hl.serialize_pipeline(busy(hl)), 3)
    assert np.asarray(pipeline.realize([8, 6])).tolist() == busy_answer(3)


def test_shared_nodes_are_written_once():
    f, value = hl.Func("f"), hl.u32(x)
    for _ in range(200):
        value = value * value + 3
    f[x] = value
    assert len(hl.serialize_pipeline(hl.Pipeline(f))) < 50_000
    assert again(f).outputs()[0].value().same_as(f.value())


def test_a_let_takes_no_name_from_a_var_or_a_param():
    f, t0, t1 = hl.Func("f"), hl.Var("t0"), hl.Param(hl.Int(32), "t1", 5)
    f[t0] = (t0 + 1) * (t0 + 1) + t0 + (t1 - 1) * (t1 - 1) * t1
    assert values(again(f), [2]) == [81, 85]


def test_an_expression_may_be_deeper_than_pythons_stack():
    f, value = hl.Func("f"), hl.u8(x)
    for k in range(3000):
        value = value ^ hl.u8(k % 251)
    f[x] = value
    assert again(f).outputs()[0].value().same_as(f.value())


def strict_sum(count):
    return hl.strict_float(sum(range(count), hl.f32(x)))


def widening_sum(count):
    return reduce(hl.widen_right_add, map(hl.i16, range(count)), x)


def chain_of_funcs(count):
    value = x
    for _ in range(count // 4):
        f = hl.Func("f")
        f[x] = value
        value = f.compute_root().vectorize(x, 4)[x] + 1
    return value


@pytest.mark.parametrize("formula", [strict_sum, widening_sum, chain_of_funcs])
def test_ten_times_the_size_takes_about_ten_times_the_work_to_load(formula):
    def calls(count):
        data = hl.serialize_pipeline(hl.Pipeline(hl.lambda_func(x, formula(count))))
        with cProfile.Profile() as profile:
            hl.deserialize_pipeline(data)
        return pstats.Stats(profile).total_calls

    assert calls(200) < 12 * calls(20)


def test_constants_keep_their_bits():
    f = hl.Func("f")
    f[x] = (hl.f32(-0.0), hl.f64(0.1), hl.u64(2**64 - 1), hl.i64(-(2**63)), hl.f32(float("inf")))
    pairs = zip(again(f).outputs()[0].values(), f.values(), strict=True)
    assert all(a.same_as(b) for a, b in pairs)


def test_approximations_that_halide_does_not_name_keep_their_bits():
    f, v = hl.Func("f"), hl.f32(x) / 4 + 0.5
    f[x] = hl.erf(v) + hl.fast_exp(v) * hl.fast_log(v) - hl.fast_sin(v) + hl.fast_pow(v, hl.exp(v))
    assert values(again(f), [9]) == values(f, [9])


def test_a_buffer_keeps_its_mins_and_its_elements_whatever_its_strides():
    table = hl.Buffer(np.arange(12, dtype=np.int16).reshape(3, 4).T[::-1])
    table.set_min([-1, 2])
    f = hl.Func("f")
    f[x, y] = table[x - 1, y + 2]
    assert values(again(f), [3, 4]) == [[3, 7, 11], [2, 6, 10], [1, 5, 9], [0, 4, 8]]


def test_an_rdom_may_be_sized_by_an_element_of_a_buffer():
    f, r = hl.Func("f"), hl.RDom([(0, hl.Buffer(np.array([2, 4], np.int32))[1])])
    f[x] = hl.sum(r + x)
    assert values(again(f), [2]) == [6, 10]


def test_buffers_of_one_name_stay_apart():
    a, b = (hl.Buffer(np.array([n], np.int32), "same") for n in (1, 20))
    f = hl.Func("f")
    f[x] = a[0] + b[0]
    assert values(again(f), [1]) == [21]


def test_params_of_one_name_are_refused():
    f = hl.Func("f")
    f[x] = hl.Param(hl.Int(32), "p") + hl.Param(hl.Int(32), "p")
    with pytest.raises(hl.HalideError, match="two of its parameters are called p"):
        hl.serialize_pipeline(hl.Pipeline(f))


def test_a_stage_that_python_computes_is_refused():
    f = hl.Func("f")
    f.define_extern(lambda region: np.zeros(len(region[0]), np.int32), [], hl.Int(32), 1)
    with pytest.raises(hl.HalideError, match="a file holds no code"):
        hl.serialize_pipeline(hl.Pipeline(f))


def test_an_output_keeps_its_constraints_and_may_use_its_own_shape():
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = g[x] = x
    g[0] = g.output_buffer().width()
    for func in (f, g):
        func.output_buffer().dim(0).set_extent(3)
        with pytest.raises(hl.HalideError, match="Constraint violated"):
            again(func).realize([4])
    assert values(again(g), [3]) == [3, 1, 2]


def test_the_promises_of_a_factored_tail_are_not_taken_for_false():
    f, r, table = hl.Func("f"), hl.RDom([(0, 10)]), hl.Buffer(np.arange(10, dtype=np.int32))
    outer = hl.RVar("outer")
    f[x] = 0
    f[table[r.x] % 3] += r.x
    f.update().split(r.x, outer, hl.RVar("inner"), 4).rfactor(outer, y).compute_root()
    hl.check(again(f), [3], engines=["vm"]).raise_if_failed()


def test_a_specialization_that_alone_was_factored_outlasts_a_reset():
    f, r, flag = hl.Func("f"), hl.RDom([(0, 3), (0, 2)]), hl.Param(hl.Bool(), "flag", True)
    f[x] = 0
    f[x] += x * r.x + r.y
    f.update().specialize(flag).rfactor(r.y, y).compute_root()
    loaded = again(f)
    Schedule.of(loaded).apply(loaded)
    assert trips.loop_nest(loaded) == trips.loop_nest(f)
    assert values(loaded, [2]) == [3, 9]


def test_a_wrapper_that_a_definition_reads_outlasts_a_reset():
    f, g, h = hl.Func("f"), hl.Func("g"), hl.Func("h")
    f[x] = x * x
    g[x] = f[x + 1]
    h[x] = g[x] + f.in_(g).compute_root()[x]
    loaded = again(h)
    Schedule.of(loaded).apply(loaded)
    assert trips.loop_nest(loaded) == trips.loop_nest(h)
    assert values(loaded, [3]) == [1, 5, 13]


def test_a_loop_may_take_a_name_that_a_later_split_frees():
    f, (a, b, c, d) = hl.Func("f"), hl.vars("a b c d")
    f[x, y] = x + 10 * y
    f.split(x, a, b, 2).split(y, c, d, 2).rename(a, y).unroll(b)
    loaded = again(f)
    names = [dim.var for dim in loaded.outputs()[0].get_schedule().dims()]
    assert names == ["b", "y", "d", "c", "__outermost"]
    assert values(loaded, [3, 2]) == [[0, 1, 2], [10, 11, 12]]


def test_halide_lowers_an_extern_stage_with_each_kind_of_argument(tmp_path):
    halide = pytest.importorskip("halide")
    f, g, image = hl.Func("f"), hl.Func("g"), hl.ImageParam(hl.Int(32), 1, "image")
    table, handle = hl.Buffer(np.zeros(2, np.int32)), hl.Param(hl.Handle(), "handle")
    g[x] = hl.print_when(x > 1, x, "is large")
    given = [hl.user_context_value(), g.compute_root(), image, table, handle, 2.5]
    f.define_extern("native_stage", given, hl.Int(32), [x, y])
    f.split(y, y, hl.Var("rows"), 2)
    ours = hl.serialize_pipeline(hl.Pipeline(f))
    loaded, path = halide.deserialize_pipeline(ours), tmp_path / "f.stmt"
    arguments = [
        halide.ImageParam(halide.Int(32), 1, "image"),
        halide.Param(halide.Handle(), "handle"),
    ]
    loaded.compile_to_lowered_stmt(str(path), arguments)
    assert "native_stage(" in path.read_text() and " is large" in path.read_text()
    back = hl.deserialize_pipeline(
        halide.serialize_pipeline(loaded), allow_externs=["native_stage"]
    )
    assert trips.loop_nest(back) == trips.loop_nest(f)
    signatures = (one._func.extern.function.signature for one in (f, *back.outputs()))
    assert len({str([*map(str, one.parameters)]) for one in signatures}) == 1
