"""Misuse gets an error that names its cause, on every engine, and leaves the pipeline usable."""

import re

import numpy as np
import pytest

import pyhalide as hl

x, y, xi = hl.Var("x"), hl.Var("y"), hl.Var("xi")


def message_of(action):
    with pytest.raises(hl.HalideError) as caught:
        action()
    return str(caught.value)


def assert_mentions(message, *words):
    """Each word must stand alone, so that neither uint8 nor a line number passes for another."""
    patterns = {word: rf"(?<![\w:]){re.escape(word)}(?!\w)" for word in words}
    assert [word for word in words if not re.search(patterns[word], message)] == [], message


def shifted_rows():
    photo = hl.ImageParam(hl.UInt(8), 2, "photo")
    reader, result = hl.Func("reader"), hl.Func("result")
    reader[x, y] = photo[x, y + 3]
    result[x, y] = reader[x, y] + 1
    return photo, reader, result


@pytest.mark.parametrize("placement", ["inline", "root", "rows"])
def test_an_input_that_is_too_small(engine, placement):
    photo, reader, result = shifted_rows()
    if placement == "root":
        reader.compute_root().vectorize(x, 4)
    elif placement == "rows":
        reader.compute_at(result.parallel(y), y)
    photo.set(hl.Buffer(np.zeros((11, 8), np.uint8)))
    message = message_of(lambda: result.realize([8, 10], engine=engine))
    assert_mentions(message, "photo", "dimension 1", "reader", "3", "12", "0", "10")

    photo.set(hl.Buffer(np.zeros((13, 8), np.uint8)))
    assert np.asarray(result.realize([8, 10], engine=engine)).tolist() == [[1] * 8] * 10


def test_an_input_that_starts_too_late(engine):
    photo, _, result = shifted_rows()
    buffer = hl.Buffer(np.zeros((50, 50), np.uint8))
    buffer.set_min([17, 0])
    photo.set(buffer)
    message = message_of(lambda: result.realize([30, 4], engine=engine))
    assert_mentions(message, "photo", "dimension 0", "reader", "0", "29", "17", "66")


def test_an_empty_input(engine):
    photo = hl.ImageParam(hl.UInt(8), 2, "photo")
    photo.set(hl.Buffer(np.zeros((0, 4), np.uint8)))
    padded = hl.BoundaryConditions.repeat_edge(photo)
    assert_mentions(message_of(lambda: padded.realize([4, 4], engine=engine)), "photo")


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((20, 20), np.float32), ["uint8", "float32"]),
        (np.zeros((20, 20), np.int8), ["uint8", "int8"]),
        (np.zeros((20, 20, 3), np.uint8), ["2", "3", "dimensions"]),
    ],
)
def test_an_input_of_the_wrong_type_or_rank(engine, array, words):
    photo, _, result = shifted_rows()

    def run():
        photo.set(hl.Buffer(array))
        result.realize([4, 4], engine=engine)

    assert_mentions(message_of(run), "photo", *words)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((4, 4), np.uint16), ["uint8", "uint16"]),
        (np.zeros(4, np.uint8), ["2", "1", "dimensions"]),
    ],
)
def test_an_output_of_the_wrong_type_or_rank(engine, array, words):
    photo, _, result = shifted_rows()
    photo.set(hl.Buffer(np.zeros((20, 20), np.uint8)))
    message = message_of(lambda: result.realize(hl.Buffer(array), engine=engine))
    assert_mentions(message, "result", *words)
    assert not array.any()


def test_a_read_only_output(engine):
    result = hl.Func("result")
    result[x] = x + 1
    array = np.zeros(4, np.int32)
    array.flags.writeable = False
    with pytest.raises((hl.HalideError, ValueError), match=r"read-only|writ"):
        result.realize(hl.Buffer(array), engine=engine)
    assert not array.any()


def test_an_unset_input(engine):
    _, _, result = shifted_rows()
    assert_mentions(message_of(lambda: result.realize([4, 4], engine=engine)), "photo")


def test_an_unset_param(engine):
    result = hl.Func("result")
    result[x] = x * hl.Param(hl.Int(32), "gain")
    assert_mentions(message_of(lambda: result.realize([4], engine=engine)), "gain")


def test_a_param_outside_its_range(engine):
    gain, result = hl.Param(hl.Int(32), "gain"), hl.Func("result")
    gain.set_range(2, 7)
    result[x] = x * gain
    gain.set(19)
    assert_mentions(message_of(lambda: result.realize([4], engine=engine)), "gain", "19", "7")


def test_an_unbounded_access(engine):
    places = hl.Buffer(np.array([0, 1, 2**30], np.int32))
    table, lookup = hl.ImageParam(hl.Float(32), 1, "table"), hl.Func("lookup")
    table.set(hl.Buffer(np.zeros(4, np.float32)))
    lookup[x] = table[places[x]]
    message = message_of(lambda: lookup.realize([3], engine=engine))
    assert_mentions(message, "table", "lookup", "dimension 0")


@pytest.mark.parametrize("large_buffers", [False, True])
def test_an_allocation_that_cannot_be_made(engine, large_buffers):
    vast, result = hl.Func("vast"), hl.Func("result")
    step = hl.Param(hl.Int(32), "step")
    vast[x, y] = x + y
    result[x, y] = vast[x * step, y * step]
    vast.compute_root()
    target = hl.get_host_target()
    if large_buffers:
        target = target.with_feature(hl.TargetFeature.LargeBuffers)

    step.set(2**28)
    assert_mentions(message_of(lambda: result.realize([2, 2], target, engine=engine)), "vast")
    step.set(3)
    assert np.asarray(result.realize([2, 2], target, engine=engine)).tolist() == [[0, 3], [3, 6]]


@pytest.mark.parametrize("large_buffers", [False, True])
@pytest.mark.parametrize("side", [2**28, 2**31 - 1])
def test_an_output_that_cannot_be_allocated(engine, large_buffers, side):
    result = hl.Func("result")
    result[x, y] = x ^ y
    target = hl.get_host_target()
    if large_buffers:
        target = target.with_feature(hl.TargetFeature.LargeBuffers)
    message = message_of(lambda: result.realize([side, side], target, engine=engine))
    assert_mentions(message, "result", str(4 * side * side))


def test_negative_sizes(engine):
    result = hl.Func("result")
    result[x] = x
    assert_mentions(message_of(lambda: result.realize([-4], engine=engine)), "-4")


@pytest.mark.parametrize("tail", [hl.TailStrategy.RoundUp, hl.TailStrategy.ShiftInwards])
def test_tails_never_write_outside_an_output(scheduled_engine, tail):
    result = hl.Func("result")
    result[x] = x + 1
    result.split(x, x, xi, 8, tail).vectorize(xi)
    memory = np.zeros(30, np.int32)
    buffer = hl.Buffer(memory[10:15])
    message = message_of(lambda: result.realize(buffer, engine=scheduled_engine))
    assert_mentions(message, "result", "dimension 0")
    assert not memory.any()


@pytest.mark.parametrize("step", [-1, 0, 2])
def test_a_stride_that_is_not_one_is_not_taken_for_one(engine, step):
    row, result = hl.ImageParam(hl.Int(32), 1, "row"), hl.Func("result")
    result[x] = row[x]
    result.vectorize(x, 4)
    values = np.lib.stride_tricks.as_strided(np.arange(40, dtype=np.int32)[20:], [8], [4 * step])
    row.set(hl.Buffer(values))
    assert np.asarray(result.realize([8], engine=engine)).tolist() == values.tolist()


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_bool_is_one_whatever_its_byte_holds(engine, lanes):
    mask = hl.Buffer(np.array([0, 1, 2, 255], np.uint8).view(bool))
    memory = np.arange(5, 300, dtype=np.int32)
    table, result = hl.Buffer(memory[:2]), hl.Func("result")
    result[x] = table[hl.i32(mask[x])]
    result.vectorize(x, lanes)
    assert np.asarray(result.realize([4], engine=engine)).tolist() == [5, 6, 6, 6]


def test_names_in_messages_stay_text(engine):
    name = '{0} %s */ "é'
    image, result = hl.ImageParam(hl.UInt(8), 1, name), hl.Func("result")
    result[x] = image[x]
    image.set(hl.Buffer(np.zeros(2, np.uint8)))
    assert_mentions(message_of(lambda: result.realize([4], engine=engine)), name)
