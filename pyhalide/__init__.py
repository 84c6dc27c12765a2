"""Halide's language and scheduling model in Python: `import pyhalide as hl`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from pyhalide import _installation  # noqa: F401

# isort: split
from pyhalide.api import absent as _absent
from pyhalide.api import boundaries as BoundaryConditions
from pyhalide.api.arguments import Argument, ArgumentEstimates, ArgumentKind
from pyhalide.api.buffer import Buffer
from pyhalide.api.buffer_shape import BufferDimension
from pyhalide.api.callables import Callable
from pyhalide.api.casts import (
    cast,
    f32,
    f64,
    i8,
    i8_sat,
    i16,
    i16_sat,
    i32,
    i32_sat,
    i64,
    i64_sat,
    reinterpret,
    saturating_cast,
    u8,
    u8_sat,
    u16,
    u16_sat,
    u32,
    u32_sat,
    u64,
    u64_sat,
    user_context_value,
)
from pyhalide.api.choices import (
    clamp,
    gather,
    likely,
    likely_if_innermost,
    max,
    memoize_tag,
    min,
    mux,
    scatter,
    select,
    strict_float,
    undef,
    unsafe_promise_clamped,
)
from pyhalide.api.compiling import compile_standalone_runtime
from pyhalide.api.dimensions import Dimension
from pyhalide.api.effects import print, print_when, require
from pyhalide.api.either_var import VarOrRVar
from pyhalide.api.enums import DeviceAPI, LinkageType, MemoryType, OutputFileType
from pyhalide.api.evaluation import evaluate, evaluate_may_gpu
from pyhalide.api.expr import Expr
from pyhalide.api.externs import ExternFuncArgument, NameMangling
from pyhalide.api.fixed_point import (
    concat_bits,
    extract_bits,
    halving_add,
    halving_sub,
    mul_shift_right,
    rounding_halving_add,
    rounding_mul_shift_right,
    rounding_shift_left,
    rounding_shift_right,
    saturating_add,
    saturating_sub,
    widen_right_add,
    widen_right_mul,
    widen_right_sub,
    widening_add,
    widening_mul,
    widening_shift_left,
    widening_shift_right,
    widening_sub,
)
from pyhalide.api.func import Func, funcs, lambda_func
from pyhalide.api.functions import (
    abs,
    absd,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    cos,
    cosh,
    count_leading_zeros,
    count_trailing_zeros,
    div_round_to_zero,
    erf,
    exp,
    fast_cos,
    fast_exp,
    fast_inverse,
    fast_inverse_sqrt,
    fast_log,
    fast_pow,
    fast_sin,
    floor,
    fract,
    hypot,
    is_finite,
    is_inf,
    is_nan,
    lerp,
    log,
    logical_not,
    mod_round_to_zero,
    popcount,
    pow,
    round,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
)
from pyhalide.api.levels import LoopLevel
from pyhalide.api.observing import StmtOutputFormat
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.parameters import ImageParam, OutputImageParam, Param
from pyhalide.api.pipeline import Pipeline
from pyhalide.api.placing import EvictionKey
from pyhalide.api.profiling import collect_profiles
from pyhalide.api.randomness import random_float, random_int, random_uint
from pyhalide.api.reductions import argmax, argmin, maximum, minimum, product, sum
from pyhalide.api.references import FuncRef, FuncTupleElementRef, Tuple
from pyhalide.api.scheduling import Partition, TailStrategy
from pyhalide.api.stages import LoopAlignStrategy, PrefetchBoundStrategy, Stage
from pyhalide.api.target import (
    Target,
    TargetArch,
    TargetFeature,
    TargetOS,
    TargetProcessorTune,
    get_host_target,
    get_jit_target_from_environment,
    get_target_from_environment,
    host_supports_target_device,
    target_feature_for_device_api,
)
from pyhalide.api.target_queries import (
    target_arch_is,
    target_bits,
    target_has_feature,
    target_natural_vector_size,
    target_os_is,
)
from pyhalide.api.types import BFloat, Bool, Float, Handle, Int, Type, TypeCode, UInt
from pyhalide.api.variables import Range, RDom, RVar, Var, vars
from pyhalide.errors import DefinitionError, HalideError, RunError, ScheduleError

if _TYPE_CHECKING:
    from pyhalide import imageio as imageio
    from pyhalide.api.generator_context import (
        AutoschedulerParams,
        GeneratorContext,
        active_generator_context,
    )
    from pyhalide.api.generator_main import main
    from pyhalide.api.generator_members import (
        ArgInfo,
        ArgInfoDirection,
        ArgInfoKind,
        GeneratorParam,
        InputBuffer,
        InputScalar,
        OutputBuffer,
        OutputScalar,
    )
    from pyhalide.api.generators import Generator, alias, create_callable_from_generator, generator
    from pyhalide.autodiff import Derivative, propagate_adjoints
    from pyhalide.autoschedule import AutoSchedulerResults, load_plugin
    from pyhalide.engines.profiles import FuncProfile, Profile
    from pyhalide.formats import deserialize_parameters, deserialize_pipeline, serialize_pipeline
    from pyhalide.host.events import TraceEvent, TraceKind
    from pyhalide.host.memo import evict_memoized, set_memoize_limit
    from pyhalide.oracle import check, count_work, values_of
    from pyhalide.replay import visualize
else:
    _LAZY = {
        "api.generator_context": (
            "AutoschedulerParams",
            "GeneratorContext",
            "active_generator_context",
        ),
        "api.generator_main": ("main",),
        "api.generator_members": (
            "ArgInfo",
            "ArgInfoDirection",
            "ArgInfoKind",
            "GeneratorParam",
            "InputBuffer",
            "InputScalar",
            "OutputBuffer",
            "OutputScalar",
        ),
        "api.generators": ("Generator", "alias", "create_callable_from_generator", "generator"),
        "engines.profiles": ("FuncProfile", "Profile"),
        "host.events": ("TraceEvent", "TraceKind"),
        "host.memo": ("evict_memoized", "set_memoize_limit"),
        "autodiff": ("Derivative", "propagate_adjoints"),
        "autoschedule": ("AutoSchedulerResults", "load_plugin"),
        "formats": ("deserialize_parameters", "deserialize_pipeline", "serialize_pipeline"),
        "oracle": ("check", "count_work", "values_of"),
        "replay": ("visualize",),
    }

    def __getattr__(name: str) -> object:
        """The tools, and whatever else most programs never use, are imported when asked for."""
        from importlib import import_module

        if name in ("imageio", "oracle", "strategies"):
            return import_module(f"pyhalide.{name}")
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"pyhalide.{module}"), name)
        raise AttributeError(f"module 'pyhalide' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *(name for names in _LAZY.values() for name in names)})


_ = Var("_")
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = map(Var.implicit, range(10))
_absent.add_stand_ins(globals())

__all__ = [
    "ArgInfo",
    "ArgInfoDirection",
    "ArgInfoKind",
    "Argument",
    "ArgumentEstimates",
    "ArgumentKind",
    "AutoSchedulerResults",
    "AutoschedulerParams",
    "BFloat",
    "Bool",
    "BoundaryConditions",
    "Buffer",
    "BufferDimension",
    "Callable",
    "DefinitionError",
    "Derivative",
    "DeviceAPI",
    "Dimension",
    "EvictionKey",
    "Expr",
    "ExternFuncArgument",
    "Float",
    "Func",
    "FuncProfile",
    "FuncRef",
    "FuncTupleElementRef",
    "Generator",
    "GeneratorContext",
    "GeneratorParam",
    "HalideError",
    "Handle",
    "ImageParam",
    "InputBuffer",
    "InputScalar",
    "Int",
    "LinkageType",
    "LoopAlignStrategy",
    "LoopLevel",
    "MemoryType",
    "NameMangling",
    "OutputBuffer",
    "OutputFileType",
    "OutputImageParam",
    "OutputScalar",
    "Param",
    "Parameter",
    "Partition",
    "Pipeline",
    "PrefetchBoundStrategy",
    "Profile",
    "RDom",
    "RVar",
    "Range",
    "RunError",
    "ScheduleError",
    "Stage",
    "StmtOutputFormat",
    "TailStrategy",
    "Target",
    "TargetArch",
    "TargetFeature",
    "TargetOS",
    "TargetProcessorTune",
    "TraceEvent",
    "TraceKind",
    "Tuple",
    "Type",
    "TypeCode",
    "UInt",
    "Var",
    "VarOrRVar",
    "_",
    "_0",
    "_1",
    "_2",
    "_3",
    "_4",
    "_5",
    "_6",
    "_7",
    "_8",
    "_9",
    "abs",
    "absd",
    "acos",
    "acosh",
    "active_generator_context",
    "alias",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cast",
    "ceil",
    "check",
    "clamp",
    "collect_profiles",
    "compile_standalone_runtime",
    "concat_bits",
    "cos",
    "cosh",
    "count_leading_zeros",
    "count_trailing_zeros",
    "count_work",
    "create_callable_from_generator",
    "deserialize_parameters",
    "deserialize_pipeline",
    "div_round_to_zero",
    "erf",
    "evaluate",
    "evaluate_may_gpu",
    "evict_memoized",
    "exp",
    "extract_bits",
    "f32",
    "f64",
    "fast_cos",
    "fast_exp",
    "fast_inverse",
    "fast_inverse_sqrt",
    "fast_log",
    "fast_pow",
    "fast_sin",
    "floor",
    "fract",
    "funcs",
    "gather",
    "generator",
    "get_host_target",
    "get_jit_target_from_environment",
    "get_target_from_environment",
    "halving_add",
    "halving_sub",
    "host_supports_target_device",
    "hypot",
    "i8",
    "i8_sat",
    "i16",
    "i16_sat",
    "i32",
    "i32_sat",
    "i64",
    "i64_sat",
    "is_finite",
    "is_inf",
    "is_nan",
    "lambda_func",
    "lerp",
    "likely",
    "likely_if_innermost",
    "load_plugin",
    "log",
    "logical_not",
    "main",
    "max",
    "maximum",
    "memoize_tag",
    "min",
    "minimum",
    "mod_round_to_zero",
    "mul_shift_right",
    "mux",
    "popcount",
    "pow",
    "print",
    "print_when",
    "product",
    "propagate_adjoints",
    "random_float",
    "random_int",
    "random_uint",
    "reinterpret",
    "require",
    "round",
    "rounding_halving_add",
    "rounding_mul_shift_right",
    "rounding_shift_left",
    "rounding_shift_right",
    "saturating_add",
    "saturating_cast",
    "saturating_sub",
    "scatter",
    "select",
    "serialize_pipeline",
    "set_memoize_limit",
    "sin",
    "sinh",
    "sqrt",
    "strict_float",
    "sum",
    "tan",
    "tanh",
    "target_arch_is",
    "target_bits",
    "target_feature_for_device_api",
    "target_has_feature",
    "target_natural_vector_size",
    "target_os_is",
    "trunc",
    "u8",
    "u8_sat",
    "u16",
    "u16_sat",
    "u32",
    "u32_sat",
    "u64",
    "u64_sat",
    "undef",
    "unsafe_promise_clamped",
    "user_context_value",
    "values_of",
    "vars",
    "visualize",
    "widen_right_add",
    "widen_right_mul",
    "widen_right_sub",
    "widening_add",
    "widening_mul",
    "widening_shift_left",
    "widening_shift_right",
    "widening_sub",
]
