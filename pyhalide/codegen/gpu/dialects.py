"""What OpenCL C and CUDA spell differently. Most of it is a prelude of types and macros."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pyhalide import ir
from pyhalide.errors import RunError
from pyhalide.ir import Op

# What a kernel may need, and a device may lack.
FLOAT64 = "float64"
WIDE_ATOMICS = "atomic updates of 64 bits"
STRICT_FLOATS = "denormals and correctly rounded division, which strict floats need"
STRICT_LIBM = "float64, in which strict floats compute sin, cos and the like"


class Unsupported(RunError):
    """A kernel does something that its device cannot."""


def refuse(array: ir.Array | None, problem: str, remedy: str) -> Unsupported:
    subject = f"{array.location}: The GPU kernel of {array}" if array else "A GPU kernel"
    return Unsupported(f"{subject} {problem}.\n{remedy}")


class Dialect(NamedTuple):
    """Each string but the prelude is a template."""

    prelude: str
    head: str  # of a kernel
    fixed_group: str  # says that the threads are always so many
    any_group: str
    block: tuple[str, str, str]
    thread: tuple[str, str, str]
    shared_parameter: str
    shared_declaration: str
    single_suffix: str  # turns the name of a function of doubles into that of floats
    atomics: Mapping[object, str]  # on 32 bits


_OPENCL_PRELUDE = """\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64; typedef float f32;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
#define INLINE static inline
#define UNLIKELY(condition) (condition)
#define GLOBAL __global
#define SHARED __local
#define RESTRICT restrict
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define U64(digits) digits##UL
#define f32_of as_float
#define f64_of as_double
#define bits_of_f32 as_uint
#define bits_of_f64 as_ulong
#define ones_in popcount
#define zeros_above clz
#define swap_u32 atomic_cmpxchg
#define swap_u64 atom_cmpxchg
"""

_CUDA_PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
#define INLINE static __device__ __forceinline__
#define UNLIKELY(condition) (condition)
#define GLOBAL
#define SHARED
#define RESTRICT __restrict__
#define BARRIER() __syncthreads()
#define U64(digits) digits##ULL
#define f32_of __uint_as_float
#define f64_of(bits) __longlong_as_double((i64)(bits))
#define bits_of_f32 __float_as_uint
#define bits_of_f64 (u64)__double_as_longlong
#define ones_in __popcll
#define zeros_above(bits) __clzll((i64)(bits))
#define swap_u32(cell, old, new_) atomicCAS((u32 *)(cell), old, new_)
#define swap_u64(cell, old, new_) atomicCAS((u64 *)(cell), old, new_)
"""

_ATOMICS: dict[object, str] = {
    ir.Add: "Add",
    ir.Min: "Min",
    ir.Max: "Max",
    Op.BITWISE_AND: "And",
    Op.BITWISE_OR: "Or",
    Op.BITWISE_XOR: "Xor",
}

DIALECTS = {
    "OpenCL": Dialect(
        prelude="#pragma OPENCL FP_CONTRACT {contract}\n" + _OPENCL_PRELUDE,
        head="__kernel {group} void {name}({parameters})",
        fixed_group="__attribute__((reqd_work_group_size({0}, {1}, {2})))",
        any_group="",
        block=("get_group_id(0)", "get_group_id(1)", "get_group_id(2)"),
        thread=("get_local_id(0)", "get_local_id(1)", "get_local_id(2)"),
        shared_parameter="__local u64 *shared",
        shared_declaration="",
        single_suffix="",
        atomics={kind: f"atomic_{name.lower()}" for kind, name in _ATOMICS.items()},
    ),
    "CUDA": Dialect(
        prelude=_CUDA_PRELUDE,
        head='extern "C" __global__ void {group} {name}({parameters})',
        # Without a bound, the compiler may use more registers than so many threads can have.
        fixed_group="__launch_bounds__({0} * {1} * {2})",
        any_group="__launch_bounds__(1024)",
        block=("blockIdx.x", "blockIdx.y", "blockIdx.z"),
        thread=("threadIdx.x", "threadIdx.y", "threadIdx.z"),
        shared_parameter="",
        shared_declaration="extern __shared__ u64 shared[];",
        single_suffix="f",
        atomics={kind: f"atomic{name}" for kind, name in _ATOMICS.items()},
    ),
}
