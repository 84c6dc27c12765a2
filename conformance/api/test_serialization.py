"""Pipelines as bytes and as files."""

import numpy as np
import pytest

from conformance.api.support import buffer, listed


def scaled_sums(hl):
    x, r = hl.Var("x"), hl.RDom([(0, 3)])
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain")
    weights, sums, out = buffer(hl, [1, 10, 100]), hl.Func("sums"), hl.Func("out")
    sums[x] = 0
    sums[x] += image[x + r] * weights[r]
    out[x] = sums[x] * gain
    sums.compute_at(out, x)
    out.vectorize(x, 2, hl.TailStrategy.GuardWithIf)
    return hl.Pipeline(out), image, gain


def test_the_parameters_that_were_written_can_be_given_back(hl):
    pipeline, image, gain = scaled_sums(hl)
    data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    assert isinstance(data, bytes) and sorted(parameters) == ["gain", "image"]
    assert parameters["gain"].same_as(gain.parameter())
    loaded, values = hl.deserialize_pipeline(data, parameters), buffer(hl, [1, 2, 3, 4, 5])
    image.set(values)
    gain.set(2)
    assert listed(loaded.realize([3])) == [642, 864, 1086]


def test_a_file_declares_its_parameters(hl, tmp_path):
    path = tmp_path / "sums.hlpipe"
    assert hl.serialize_pipeline(scaled_sums(hl)[0], path) is None
    for source in (path, str(path), path.read_bytes()):
        found = hl.deserialize_parameters(source)
        kinds = {name: (p.is_buffer(), p.dimensions(), p.type()) for name, p in found.items()}
        assert kinds == {"image": (True, 1, hl.Int(32)), "gain": (False, 0, hl.Int(32))}


def test_other_parameters_take_the_place_of_a_files_own(hl, tmp_path):
    path = tmp_path / "sums.hlpipe"
    written = hl.serialize_pipeline(scaled_sums(hl)[0], filename=path, get_params=True)
    assert sorted(written) == ["gain", "image"]
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain", -1)
    image.set(values := buffer(hl, [3, 2, 1, 0]))
    given = {"image": image.parameter(), "gain": gain.parameter()}
    loaded = hl.deserialize_pipeline(filename=path, user_params=given)
    assert listed(loaded.realize([2])) == [-123, -12]
    assert listed(values) == [3, 2, 1, 0]


def test_outputs_keep_their_order_and_their_tuples(hl):
    x, second, first = hl.Var("x"), hl.Func("a"), hl.Func("b")
    first[x] = (hl.u8(x), hl.f32(x) / 2)
    second[x] = first[x][1] > 0
    loaded = hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline([first, second])))
    results = loaded.realize([2])
    assert listed(results) == ([0, 1], [0.0, 0.5], [False, True])
    assert [np.asarray(one).dtype.char for one in results] == ["B", "f", "?"]


def test_a_requirement_survives(hl):
    pipeline, image, gain = scaled_sums(hl)
    pipeline.add_requirement(gain > 0, gain)
    loaded = hl.deserialize_pipeline(*hl.serialize_pipeline(pipeline, get_params=True))
    image.set(values := buffer(hl, [1, 2, 3]))
    gain.set(-7)
    with pytest.raises(hl.HalideError, match=r"Requirement Failed: \(false\) -7"):
        loaded.realize([1])
    gain.set(1)
    assert listed(loaded.realize([1])) == [321] and values.defined()
