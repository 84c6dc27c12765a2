"""What OpenCL C and CUDA spell differently. A prelude of types and macros hides it all."""

from __future__ import annotations

from pyhalide import ir
from pyhalide.errors import RunError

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


_OPENCL_PRELUDE = """\
#pragma OPENCL FP_CONTRACT {contract}
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64; typedef float f32;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
#define KERNEL __kernel void
#define KERNEL_OF(x, y, z) __kernel __attribute__((reqd_work_group_size(x, y, z))) void
#define BLOCK get_group_id
#define THREAD get_local_id
#define AND_SHARED_MEMORY , __local u64 *shared
#define SINGLE(function) function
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

# Without a bound on threads, the compiler may use more registers than so many can have.
_CUDA_PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
extern __shared__ u64 shared[];
#define KERNEL KERNEL_OF(1024, 1, 1)
#define KERNEL_OF(x, y, z) extern "C" __global__ void __launch_bounds__(x * y * z)
#define BLOCK(axis) (axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z)
#define THREAD(axis) (axis == 0 ? threadIdx.x : axis == 1 ? threadIdx.y : threadIdx.z)
#define AND_SHARED_MEMORY
#define SINGLE(function) function##f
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
#define atomic_add atomicAdd
#define atomic_min atomicMin
#define atomic_max atomicMax
#define atomic_and atomicAnd
#define atomic_or atomicOr
#define atomic_xor atomicXor
"""

PRELUDES = {"OpenCL": _OPENCL_PRELUDE, "CUDA": _CUDA_PRELUDE}
