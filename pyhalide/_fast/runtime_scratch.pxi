# Scratch memory. Each thread has its own, so nothing here takes a lock.
#
# A released block is kept for reuse, in this run or a later one, since the page faults on fresh
# memory can cost more than the stage that fills it.

from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign

cdef extern from *:
    bint overflows "__builtin_mul_overflow"(long long, long long, long long*) nogil
    int leading_zeros "__builtin_clzll"(unsigned long long) nogil

cdef enum:
    ALIGNMENT = 64  # also the room in front of each block for its header
    MOST_SPARE_BLOCKS = 256  # bounds the search for one that fits

cdef struct Block:
    Block* previous
    Block* next
    long long requested
    long long capacity
    long long holders  # the run, and each Loan
    int func  # whose profile counts it, or 0

cdef struct Scratch:
    Block live  # the heads of two rings, newest first
    Block spare
    long long live_bytes
    long long peak_bytes
    long long spare_bytes
    int spare_blocks
    long long budget  # for spare bytes


cdef inline Block* block_of(void* memory) noexcept nogil:
    return <Block*>(<char*>memory - ALIGNMENT)


cdef inline bint let_go(Block* block) noexcept nogil:
    """Says whether the caller was the last to hold it."""
    return atomic_read(&block.holders) == 1 or atomic_add(&block.holders, -1) == 0


cdef inline void link(Block* ring, Block* block) noexcept nogil:
    block.previous = ring
    block.next = ring.next
    ring.next.previous = block
    ring.next = block


cdef inline void unlink(Block* block) noexcept nogil:
    block.previous.next = block.next
    block.next.previous = block.previous


cdef void scratch_open(Scratch* scratch) noexcept nogil:
    """Expects zeroed memory."""
    scratch.live.previous = scratch.live.next = &scratch.live
    scratch.spare.previous = scratch.spare.next = &scratch.spare


cdef inline long long size_class(long long size) noexcept nogil:
    """Rounds up to one of eight sizes per doubling, so that nearly equal requests share blocks."""
    cdef long long step = 1LL << (60 - leading_zeros(size | 8 * ALIGNMENT))
    return (size + step - 1) & -step


cdef inline Block* take_spare(Scratch* scratch, Block* block) noexcept nogil:
    unlink(block)
    scratch.spare_bytes -= block.capacity
    scratch.spare_blocks -= 1
    return block


cdef void scratch_trim(Scratch* scratch, long long budget) noexcept nogil:
    while scratch.spare_bytes > budget or scratch.spare_blocks > MOST_SPARE_BLOCKS:
        free(take_spare(scratch, scratch.spare.previous))


cdef Block* find_block(Scratch* scratch, long long capacity) noexcept nogil:
    cdef Block* block = scratch.spare.next
    while block != &scratch.spare:
        if block.capacity == capacity:
            return take_spare(scratch, block)
        block = block.next

    cdef void* fresh
    if posix_memalign(&fresh, ALIGNMENT, capacity):
        scratch_trim(scratch, 0)
        if posix_memalign(&fresh, ALIGNMENT, capacity):
            return NULL
    block = <Block*>fresh
    block.capacity = capacity
    return block


cdef void* scratch_allocate(Scratch* scratch, long long count, long long size) noexcept nogil:
    cdef long long requested
    if overflows(count, size, &requested) or not 0 <= requested < 1LL << 60:
        return NULL
    cdef Block* block = find_block(scratch, size_class(ALIGNMENT + requested))
    if block == NULL:
        return NULL
    block.requested = requested
    block.holders = 1
    block.func = 0
    link(&scratch.live, block)
    scratch.live_bytes += requested
    scratch.peak_bytes = max(scratch.peak_bytes, scratch.live_bytes)
    return <char*>block + ALIGNMENT


cdef void scratch_release(Scratch* scratch, void* memory) noexcept nogil:
    cdef Block* block = block_of(memory)
    unlink(block)
    scratch.live_bytes -= block.requested
    if not let_go(block):
        return
    if block.capacity > scratch.budget:
        free(block)
        return
    link(&scratch.spare, block)
    scratch.spare_bytes += block.capacity
    scratch.spare_blocks += 1
    scratch_trim(scratch, scratch.budget)


cdef void scratch_release_all(Scratch* scratch) noexcept nogil:
    while scratch.live.next != &scratch.live:
        scratch_release(scratch, <char*>scratch.live.next + ALIGNMENT)
