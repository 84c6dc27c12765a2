# What every part of the vm shares: how code and registers are laid out.
#
# An instruction is a word that points to its kernel, and then a word for each operand. A kernel
# does its work and returns the next instruction, or NULL to stop.

from libc.stdint cimport (
    int8_t as i8, int16_t as i16, int32_t as i32, int64_t as i64,
    uint8_t as u8, uint16_t as u16, uint32_t as u32, uint64_t as u64,
)

ctypedef float f32
ctypedef double f64

# A scalar of any type lies at the start of its register, at its own width.
cdef union Register:
    i64 index
    char* address

# A scalar operand is the register `slot`. A vector operand is the memory `offset` bytes past the
# address in that register. A label is `offset` words from the start of its instruction.
cdef struct Operand:
    i32 slot
    i32 offset

cdef union Word:
    void* kernel
    Operand operand
    i64 bits

ctypedef const Word* (*Kernel)(const Word* pc, Register* r) noexcept nogil

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && (!defined(__clang__) || __clang_major__ >= 14)
    #define VM_CLONED __attribute__((target_clones("default", "avx2"))) void
    #else
    #define VM_CLONED void
    #endif
    """
    # The result type of a function that is built for each instruction set, for the loader to pick.
    ctypedef void Cloned "VM_CLONED"


cdef inline Register* scalar(const Word* word, Register* r) noexcept nogil:
    return r + word.operand.slot


cdef inline i64 index(const Word* word, Register* r) noexcept nogil:
    return r[word.operand.slot].index


cdef inline char* vector(const Word* word, Register* r) noexcept nogil:
    return r[word.operand.slot].address + word.operand.offset
