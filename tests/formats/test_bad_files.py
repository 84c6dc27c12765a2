"""A bad file gets one line that names the cause, and a file has no say outside its pipeline."""

import contextlib
import ctypes
import os
import random
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyhalide as hl
from pyhalide import ir
from pyhalide.formats import limits
from pyhalide.formats.decoding import decode
from pyhalide.formats.encoding import encode
from pyhalide.formats.schema import ENUMS, TABLES, Record
from pyhalide.formats.write_expressions import call, variable
from tests.formats.samples import busy, edited, func_in, records_in

DATA = hl.serialize_pipeline(busy(hl))
x = hl.Var("x")


def refusal(data, **options):
    with pytest.raises(hl.HalideError) as caught:
        hl.deserialize_pipeline(data, **options)
    text = str(caught.value)
    assert text.startswith("Can't load ") and text.isprintable() and len(text) < 600
    return text


def load_or_refuse(data):
    """A change may leave a sound file, and then it must lower, or be refused as a script would."""
    try:
        pipeline = hl.deserialize_pipeline(data)
    except hl.HalideError as error:
        assert str(error).startswith("Can't load ") and str(error).isprintable()
        return False
    with contextlib.suppress(hl.HalideError):
        pipeline.print_loop_nest()
    return True


def chain():
    f, g = hl.Func("first"), hl.Func("second")
    f[x] = x
    g[x] = f[x] + 1
    return hl.Pipeline(g)


def with_value(make):
    """The file of `chain`, in which the first Func's value is `make(old value)`."""

    def edit(record):
        definition = func_in(record, "first").init_def
        definition.values = [make(definition.values[0])]

    return edited(chain(), edit)


@settings(max_examples=60)
@given(st.integers(0, len(DATA) - 8))
def test_a_truncated_file_is_refused(size):
    assert "truncated" in refusal(DATA[:size])


@pytest.mark.filterwarnings("ignore:The file asks to write")
@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, len(DATA) - 1), st.integers(0, 255)), min_size=1, max_size=3)
)
def test_changed_bytes_give_a_pipeline_or_one_line(changes):
    data = bytearray(DATA)
    for at, byte in changes:
        data[at] = byte
    load_or_refuse(data)


def with_a_changed_field(seed):
    """A sound FlatBuffer, in which one field has another's value or an extreme one."""
    rng, root = random.Random(seed), decode(DATA)
    records = records_in(root)
    fields = [(r, f) for r in records for f in TABLES[r.table] if f.type != "ReductionDomain"]
    record, field = rng.choice(fields)
    old = getattr(record, field.name)
    peers = [getattr(r, f.name) for r, f in fields if f[1:3] == field[1:3]]
    if field.is_vector:
        peers = rng.choice([peers, [old[1:], old[:-1], old * 2, old[::-1]]])
    elif field.type in ENUMS or field.type in ("i32", "bool"):
        peers = ENUMS.get(field.type, [0, 1] if field.type == "bool" else [-2, 0, 1, 2, 2**31 - 1])
    others = [peer for peer in peers if peer != old and record not in records_in(peer)]
    setattr(record, field.name, rng.choice(others or [old]))
    return encode(root)


@pytest.mark.filterwarnings("ignore:The file asks to write")
def test_a_changed_field_gives_a_pipeline_or_one_line():
    assert {load_or_refuse(with_a_changed_field(seed)) for seed in range(40)} == {False, True}


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n" * 9, bytes(64), b"import halide as hl\n"])
def test_another_kind_of_file_is_refused(data):
    assert "it is not a .hlpipe file: it starts with" in refusal(data)


def test_an_endless_stream_is_refused_by_its_first_bytes():
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as stream:
        stream.write(bytes(8))
        assert "not a .hlpipe file: it starts with" in refusal(f"/dev/fd/{reading}")


def test_an_error_of_the_api_points_at_no_line_of_python():
    data = edited(chain(), lambda record: record.output_names.extend(record.output_names))
    assert refusal(data).startswith("Can't load the pipeline: Func second")


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "no.hlpipe").endswith("no.hlpipe: No such file or directory.")


def test_a_newer_version_is_named():
    versions = {"halide_version": "22.0.0", "serialization_version": "21.0.0"}
    data = edited(chain(), lambda record: vars(record).update(versions))
    assert "Halide 22.0.0 wrote it in the newer format version 21.0.0" in refusal(data)


def test_an_offset_that_leads_back_to_its_table_is_refused():
    data = bytearray(DATA)
    (root,) = struct.unpack_from("<I", data)
    layout = root - struct.unpack_from("<i", data, root)[0]
    (funcs,) = struct.unpack_from("<H", data, layout + 4)
    struct.pack_into("<i", data, root + funcs, -funcs)
    assert "leads backwards, as in a cycle" in refusal(data)


@pytest.mark.parametrize("callee", ["first", "second"])
def test_funcs_that_read_each_other_are_refused(callee):
    def edit(record):
        first, name = func_in(record, "first").init_def, func_in(record, callee).name
        first.values = [call(name, ir.INT32, first.args, "Halide")]

    assert "it is cyclic" in refusal(edited(chain(), edit))


def test_a_func_that_wraps_itself_is_refused():
    def edit(record):
        record.funcs[0].func_schedule.wrappers = [
            Record("WrapperRef", func_name=record.funcs[1].name)
        ]

    assert "it is cyclic" in refusal(edited(chain(), edit))


def test_nesting_is_limited_in_both_directions(monkeypatch):
    f, value = hl.Func("deep"), hl.Expr(x)
    for _ in range(200):
        value = value + 1
    f[x] = value
    data = hl.serialize_pipeline(hl.Pipeline(f))
    monkeypatch.setattr(limits, "MOST_DEPTH", 100)
    assert "nested more than 100 levels deep" in refusal(data)
    with pytest.raises(hl.HalideError, match="Can't write the pipeline: it is nested more"):
        hl.serialize_pipeline(hl.Pipeline(f))


def test_nested_specializations_are_limited():
    def edit(record):
        func = func_in(record, "second")
        for _ in range(1000):
            inner = Record(
                "Specialization", condition=func.init_def.predicate, definition=func.init_def
            )
            func.init_def = Record(
                "Definition", **{**vars(func.init_def), "specializations": [inner]}
            )

    assert "nested specializations, and the limit is 32" in refusal(edited(chain(), edit))


def test_a_small_file_cannot_ask_for_much_memory():
    def doubled(value):
        for _ in range(100):
            value = Record("Add", a=value, b=value)
        return value

    def enlarge(record):
        record.buffers[0].dims[0].extent = 2**31 - 1

    files = with_value(doubled), edited(busy(hl), enlarge)
    tracemalloc.start()
    try:
        assert "its shared tables expand to more than" in refusal(files[0])
        assert "has 1024 bytes, but its shape needs 8589934588" in refusal(files[1])
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_let_cannot_multiply_a_message():
    """Each use of one would cost its whole size, and the file only a few bytes."""

    def printing(bound, text):
        line = call("halide_print", ir.INT32, [text], "Extern")
        return lambda value: Record(
            "Let", name="t", value=bound(value), body=call("return_second", ir.INT32, [line, value])
        )

    t = variable("t", ir.HANDLE)
    word = printing(lambda _: Record("StringImm", value=" a"), call("stringify", ir.HANDLE, [t]))
    assert "a Let of a string" in refusal(with_value(word))
    long, short = (
        with_value(printing(lambda value, n=n: call("stringify", ir.HANDLE, [value] * n), t))
        for n in (257, 256)
    )
    assert "a message has 257 parts, and the limit is 256" in refusal(long)
    assert load_or_refuse(short)


def test_a_schedule_that_would_change_the_result_is_refused():
    f, r = hl.Func("scan"), hl.RDom([(1, 4)], "r")
    f[x] = x
    f[r] += f[r - 1]

    def edit(record):
        vars(record.funcs[0].updates[0].stage_schedule.dims[0]).update(
            for_type="Parallel", dim_type="PureRVar"
        )

    assert "may introduce a race condition" in refusal(edited(hl.Pipeline(f), edit))


@pytest.mark.parametrize("kind", ["Extern", "PureExtern", "ExternCPlusPlus", "Intrinsic"])
def test_an_expression_cannot_call_a_native_function(kind):
    data = with_value(lambda value: call("toupper", ir.INT32, [value], kind))
    assert "it calls toupper, and an expression may call only" in refusal(
        data, allow_externs=["toupper"]
    )


def test_an_extern_stage_needs_leave(monkeypatch):
    calls, f, g = [], hl.Func("filled"), hl.Func("g")
    g[x] = x
    f.define_extern("fill", [g.compute_root(), 7], hl.Int(32), [x])

    def fill(source, number, output):
        calls.append(number.value)
        return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda _: {"fill": fill})
    data = hl.serialize_pipeline(hl.Pipeline(f))
    assert "pass allow_externs=['fill']" in refusal(data, allow_externs=["filler"])
    with pytest.raises(TypeError, match="are lists"):
        hl.deserialize_pipeline(data, allow_externs="filler")
    assert not calls
    hl.deserialize_pipeline(data, allow_externs=["fill"]).realize([2], engine="algorithm")
    assert set(calls) == {7}


def test_a_debug_file_needs_leave(tmp_path):
    f, path = hl.Func("f"), tmp_path / "dump.npy"
    f[x] = x
    f.debug_to_file(path)
    data = hl.serialize_pipeline(hl.Pipeline(f))
    with pytest.warns(RuntimeWarning, match="pass allow_files="):
        hl.deserialize_pipeline(data).realize([3])
    assert not path.exists()
    hl.deserialize_pipeline(data, allow_files=[path]).realize([3])
    assert np.load(path).tolist() == [0, 1, 2]


@pytest.mark.parametrize("is_update", [False, True])
def test_a_false_promise_stays_inside_the_buffer_and_a_check_still_finds_it(is_update):
    f, table = hl.Func("f"), hl.Buffer(np.arange(10, 60, 10, dtype=np.int32)[:3])
    if is_update:
        f[x] = 0
    f[x] = table[hl.unsafe_promise_clamped(x, 0, 2)]
    loaded = hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(f)))
    printed = {}
    exec(hl.oracle.as_python(loaded), printed)
    for pipeline in (loaded, printed["pipeline"]):
        assert np.asarray(pipeline.realize([5], engine="vm")).tolist() == [10, 20, 30, 30, 30]
        assert hl.check(pipeline, [3], engines=[]).ok
        (fault,) = hl.check(pipeline, [5], engines=[]).faults
        assert (fault.kind, fault.coordinates) == ("false_promise", (3,))


def test_names_stay_text_in_c_and_in_a_printed_schedule(compiler):
    odd = '*/ "\\\n#error {name} %s\n'
    v, p = hl.Var(f"v{odd}"), hl.Param(hl.Int(32), f"p{odd}", 2)
    table, f, g = (
        hl.Buffer(np.arange(9, dtype=np.int32), odd),
        hl.Func(f"f{odd}"),
        hl.Func(f"g{odd}"),
    )
    f[v] = table[v] * p
    g[v] = hl.require(v < 9, f[v], odd)
    f.compute_root().split(v, v, hl.Var(f"i{odd}"), p)
    loaded = hl.deserialize_pipeline(*hl.serialize_pipeline(hl.Pipeline(g), get_params=True))
    hl.strategies.Schedule.of(loaded).apply(loaded)
    assert np.asarray(loaded.realize([3], engine="native")).tolist() == [0, 2, 4]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "flatbuffers", None)
    for attempt in (
        lambda: hl.serialize_pipeline(chain()),
        lambda: hl.deserialize_parameters(DATA),
    ):
        with pytest.raises(ModuleNotFoundError, match=r"pip install 'pyhalide\[formats\]'"):
            attempt()
