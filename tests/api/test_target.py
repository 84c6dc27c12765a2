"""Target strings mean what they do to Halide."""

import pytest

import pyhalide as hl


def test_every_name_is_spelled_and_numbered_as_in_halide():
    halide = pytest.importorskip("halide")

    def spelled(module, kind, name):
        member = getattr(getattr(module, kind), name)
        target = module.Target("x86-64-linux")
        if kind == "TargetFeature":
            target.set_feature(member)
        else:
            setattr(
                target, {"TargetOS": "os", "TargetArch": "arch"}.get(kind, "processor_tune"), member
            )
        return int(member), target.to_string().replace("-hvx_128", "")

    for kind in ("TargetFeature", "TargetOS", "TargetArch", "TargetProcessorTune"):
        for member in getattr(hl, kind):
            ours = spelled(hl, kind, member.name)
            assert ours == spelled(halide, kind, member.name)
            is_valid = hl.Target.validate_target_string(ours[1])
            assert is_valid == halide.Target.validate_target_string(ours[1]), ours


@pytest.mark.parametrize("text", ["strict_float", "x86-64", "x86-arm-64-linux", "host-bogus"])
def test_an_incomplete_or_contradictory_string_is_refused(text):
    assert not hl.Target.validate_target_string(text)
    with pytest.raises(hl.HalideError, match="Did not understand"):
        hl.Target(text)


@pytest.mark.parametrize(
    ("features", "lanes"),
    [
        ("", [16, 4]),
        ("-avx", [16, 8]),
        ("-avx2", [32, 8]),
        ("-avx512", [32, 16]),
        ("-avx512_skylake", [64, 16]),
    ],
)
def test_natural_vector_sizes(features, lanes):
    target = hl.Target(f"x86-64-linux{features}")
    assert [target.natural_vector_size(t) for t in (hl.UInt(8), hl.Float(32))] == lanes
