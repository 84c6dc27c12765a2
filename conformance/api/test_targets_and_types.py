"""Targets, Types and enumerations, which are plain values."""

from conformance.api.lines import Raises, check_line, table


@table(
    {
        "t.to_string()": "x86-64-linux-avx2-sse41",
        "t == hl.Target(hl.TargetOS.Linux, hl.TargetArch.X86, 64, [F.SSE41, F.AVX2])": True,
        "t.processor_tune = hl.TargetProcessorTune.TuneZnVer2; str(t)": (
            "x86-64-linux-tune_znver2-avx2-sse41"
        ),
        "t.os, t.bits = hl.TargetOS.Windows, 32; str(t)": "x86-32-windows-avx2-sse41",
        "(t.features_any_of([F.AVX2, F.FMA]), t.features_all_of([F.AVX2, F.FMA]))": (True, False),
        "t.set_feature(F.FMA); t.set_features([F.AVX2, F.SSE41], False); str(t)": (
            "x86-64-linux-fma"
        ),
        "(t.without_feature(F.AVX2).has_feature(F.AVX2), t.has_feature(F.AVX2))": (False, True),
        "(t.has_gpu_feature(), t.with_feature(F.Metal).has_gpu_feature())": (False, True),
        "(t.has_large_buffers(), t.maximum_buffer_size())": (False, 2**31 - 1),
        "t.with_feature(F.LargeBuffers).maximum_buffer_size()": 2**63 - 1,
        "[t.supports_device_api(d) for d in (hl.DeviceAPI.Host, hl.DeviceAPI.CUDA)]": [True, False],
        "[u.supports_type(hl.Float(64)) for u in (t, t.with_feature(F.Metal))]": [True, False],
        "[t.natural_vector_size(k) for k in (hl.UInt(8), hl.Float(64))]": [32, 4],
        "hl.Target().natural_vector_size(hl.UInt(8))": Raises("Unknown"),
        "[hl.Target.validate_target_string(s) for s in ('host-debug', 'host-x')]": [True, False],
        "hl.Target('host-x')": Raises("Did not understand"),
        "hl.Target('x86-64-linux-sve2')": Raises("incompatible"),
        "str(hl.Target('x86-64-osx-trace_all')), hl.Target('x86-64-osx-trace_all').has_feature("
        "F.TraceLoads)": ("x86-64-osx-trace_all", True),
        "host = hl.get_host_target(); (host.supported(), hl.host_supports_target_device(host))": (
            (True, True)
        ),
        "hl.target_feature_for_device_api(hl.DeviceAPI.OpenCL) == F.OpenCL": True,
    }
)
def test_targets(hl, line, outcome):
    check_line(hl, line, outcome, t=hl.Target("x86-64-linux-sse41-avx2"), F=hl.TargetFeature)


def test_targets_from_the_environment(hl, monkeypatch):
    monkeypatch.setenv("HL_TARGET", "arm-64-android")
    monkeypatch.setenv("HL_JIT_TARGET", "host-large_buffers")
    assert str(hl.get_target_from_environment()) == "arm-64-android"
    expected = hl.get_host_target()
    expected.set_features([hl.TargetFeature.LargeBuffers, hl.TargetFeature.JIT])
    assert hl.get_jit_target_from_environment() == expected


KINDS = "(hl.Bool(), hl.Int(8), hl.UInt(8), hl.Float(32), hl.BFloat(16), hl.Handle())"


@table(
    {
        "t = hl.Type(hl.TypeCode.Int, 16, 4); (t.bits(), t.bytes(), t.lanes(), t.code().name)": (
            (16, 2, 4, "Int")
        ),
        "str(hl.Int(16).with_bits(8).with_code(hl.TypeCode.UInt).with_lanes(2))": "uint8x2",
        "t = hl.Int(8, 2); (t.is_vector(), t.is_scalar(), t.element_of() == hl.Int(8))": (1, 0, 1),
        f"[t.is_bool() for t in {KINDS}]": [1, 0, 0, 0, 0, 0],
        f"[t.is_int() for t in {KINDS}]": [0, 1, 0, 0, 0, 0],
        f"[t.is_uint() for t in {KINDS}]": [1, 0, 1, 0, 0, 0],
        f"[t.is_float() for t in {KINDS}]": [0, 0, 0, 1, 1, 0],
        f"[t.is_bfloat() for t in {KINDS}]": [0, 0, 0, 0, 1, 0],
        f"[t.is_handle() for t in {KINDS}]": [0, 0, 0, 0, 0, 1],
        f"[hl.Int(16).can_represent(t) for t in {KINDS}]": [1, 1, 1, 0, 0, 0],
        "[hl.Float(32).can_represent(hl.Int(bits)) for bits in (16, 32)]": [True, False],
        "t = hl.Int(8); (t.is_max(127), t.is_max(126), t.is_min(-128), t.is_min(0))": (1, 0, 1, 0),
        "hl.Handle().same_handle_type(hl.Handle())": True,
        "(int(hl.LinkageType.Internal), hl.OutputFileType(16).name)": (3, "stmt"),
        "str(getattr(hl.DeviceAPI, 'None'))": "DeviceAPI.None",
    }
)
def test_types_and_enumerations(hl, line, outcome):
    check_line(hl, line, outcome)
