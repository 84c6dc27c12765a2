"""Callables, and the Arguments that they are compiled with."""

from types import SimpleNamespace

import numpy as np
import pytest

from conformance.api.support import buffer, i32, listed, u32, u64


@pytest.fixture
def shift(hl):
    """shifted[x, y] = image[x + 1, y] + amount, with amount from 0 to 100."""
    x, y, shifted = hl.Var("x"), hl.Var("y"), hl.Func("shifted")
    image, amount = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "amount", 7)
    amount.set_range(0, 100)
    shifted[x, y] = image[x + 1, y] + amount
    return SimpleNamespace(
        call=shifted.compile_to_callable([image, amount]),
        func=shifted,
        image=image,
        amount=amount,
        source=np.array([[0, 1, 2], [3, 4, 5]], i32),
        result=np.zeros((2, 2), i32),
    )


def test_arguments_go_by_position_or_by_name_and_set_nothing(hl, shift):
    assert isinstance(shift.call, hl.Callable)
    assert shift.call(shift.source, 10, shift.result) is None
    assert shift.result.tolist() == [[11, 12], [14, 15]]
    shift.call(shift.source, shifted=shift.result, amount=20)
    assert shift.result.tolist() == [[21, 22], [24, 25]]

    corner = buffer(hl, [[0]], mins=[-1, 1])
    shift.call(hl.Buffer(shift.source), np.int8(30), corner)
    assert listed(corner) == [[33]]

    assert not shift.image.get().defined()
    assert "7" in repr(shift.func.infer_arguments()[1].argument_estimates.scalar_def)


def test_wrong_calls_are_refused_and_write_nothing(hl, shift):
    source, result = shift.source, shift.result
    for phrase, args, keywords in [
        ("Expected exactly 3 positional arguments, but saw 2.", (source, 1), {}),
        ("Expected at most 3 positional arguments, but saw 4.", (source, 1, result, 1), {}),
        ("Argument amount was not specified", (source,), {"shifted": result}),
        ("Argument amount specified multiple times.", (source, 1, result), {"amount": 1}),
        ("Unknown argument 'out' specified via keyword.", (source, 1), {"out": result}),
        ("Unable to cast Python instance", (source, 1.0, result), {}),
        ("Unable to cast Python instance", (source, 2**31, result), {}),
        ("Unable to cast Python instance", (source, source, result), {}),
        ("is not an instance of 'buffer'", ([[1]], 1, result), {}),
        ("amount is 101 but must be at most 100", (source, 101, result), {}),
        ("image has type int32 but type of the buffer", (source.view(u32), 1, result), {}),
        ("has type int32 but type of the buffer", (source, 1, result.view(u32)), {}),
        ("requires a buffer of exactly 2 dimensions", (source[0], 1, result), {}),
        ("requires a buffer of exactly 2 dimensions", (source, 1, result[0]), {}),
        ("image is accessed at 2", (source[:, :2], 1, result), {}),
    ]:
        with pytest.raises(hl.HalideError, match=phrase):
            shift.call(*args, **keywords)
    with pytest.raises(ValueError, match="read-only"):
        shift.call(source, 1, np.broadcast_to(result, (2, 2)))
    assert not result.any()

    with pytest.raises(hl.HalideError, match="parameter amount, which was not found"):
        shift.func.compile_to_callable([shift.image])
    with pytest.raises(hl.HalideError, match="image parameter image, which was not found"):
        shift.func.compile_to_callable([shift.amount])
    with pytest.raises(TypeError):
        shift.func.compile_to_callable([shift.image, 3])


def test_scalars_convert_and_outputs_follow_in_order(hl):
    types = hl.UInt(8), hl.UInt(64), hl.Bool(), hl.Float(32), hl.Float(64)
    params = [hl.Param(type_, f"scalar_{k}") for k, type_ in enumerate(types)]
    x, echo, lookup = hl.Var("x"), hl.Func("echo"), hl.Func("lookup")
    replaced, kept = buffer(hl, [1, 2]), buffer(hl, [100, 200])
    echo[()] = tuple(params)
    lookup[x] = replaced[x] + kept[x]
    unused = hl.Param(hl.Int(32), "unused")
    call = hl.Pipeline([echo, lookup]).compile_to_callable([*params, unused, replaced])

    scalars, row = [np.zeros((), dtype) for dtype in ("B", u64, "?", "f", "d")], np.zeros(2, i32)
    call(255, 2**64 - 1, 2, 2**24 + 1, 0.1, 0, np.array([5, 6], i32), *scalars, row)
    assert [scalar.item() for scalar in scalars] == [255, 2**64 - 1, True, 2**24, 0.1]
    assert row.tolist() == [105, 206]
    for first, ignored in (256, 0), (-1, 0), (0, "text"):
        with pytest.raises(hl.HalideError, match="Unable to cast"):
            call(first, 0, 0, 0, 0, ignored, replaced, *scalars, row)


def test_a_callable_keeps_what_it_was_compiled_from(hl, shift):
    shift.amount.set_range(0, 1)
    shift.image.dim(0).set_extent(99)
    shift.func.bound(hl.Var("x"), 0, 1)
    shift.call(shift.source, 50, shift.result)
    assert shift.result.tolist() == [[51, 52], [54, 55]]


def shape_of(query):
    return [(side.min(), side.extent(), side.stride()) for side in map(query.dim, (0, 1))]


def test_a_bounds_query_gets_the_shapes_that_a_run_needs(hl):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    image = hl.ImageParam(hl.Int(32), 2, "image")
    f[x, y] = image[x - 1, 2 * y]
    f.split(x, x, hl.Var("xi"), 4, hl.TailStrategy.RoundUp)
    call = f.compile_to_callable([image])

    needed, written = (hl.Buffer.make_bounds_query(hl.UInt(8), [7, 3]) for _ in range(2))
    call(needed, written)
    assert shape_of(needed) == [(-1, 8, 1), (0, 5, 8)]
    assert shape_of(written) == [(0, 8, 1), (0, 3, 8)]
    assert needed.type() == written.type() == hl.Int(32)

    real = buffer(hl, [[9] * 4], mins=[10, 20])
    call(needed, real)
    assert shape_of(needed) == [(9, 4, 1), (40, 1, 4)]
    assert listed(real) == [[9] * 4]


def test_arguments_describe_parameters(hl):
    zoom, angle = hl.Param(hl.Int(16), "zoom", 3), hl.Param(hl.Float(32), "angle")
    image, table = hl.ImageParam(hl.UInt(8), 1, "image"), buffer(hl, [1])
    zoom.set_range(1, 8)
    zoom.set_estimate(2)
    image.dim(0).set_estimate(0, 640)
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = zoom * angle + image[x] + table[x]

    kind = hl.ArgumentKind
    for source in f, hl.Pipeline(f):
        assert [(a.name, a.kind, a.type, a.dimensions) for a in source.infer_arguments()] == [
            ("image", kind.InputBuffer, hl.UInt(8), 1),
            ("angle", kind.InputScalar, hl.Float(32), 0),
            ("zoom", kind.InputScalar, hl.Int(16), 0),
        ]
    assert hl.Argument(table).kind == kind.InputBuffer
    assert hl.Argument(f.output_buffer()).kind == kind.OutputBuffer
    assert hl.Func().infer_arguments() == []
    assert not hl.ArgumentEstimates().scalar_min.defined()

    scalar = f.infer_arguments()[2].argument_estimates
    (side,) = hl.Argument(image).argument_estimates.buffer_estimates
    numbers = hl.Func("numbers")
    limits = scalar.scalar_min, scalar.scalar_max
    numbers[()] = (scalar.scalar_def, *limits, scalar.scalar_estimate, side.min, side.extent)
    assert listed(numbers.realize([])) == (3, 1, 8, 2, 0, 640)
