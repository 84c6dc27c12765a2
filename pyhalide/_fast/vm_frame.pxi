# What the vm keeps for each thread, and how that thread learns that the run is over.

from pyhalide._fast.runtime cimport Context

include "pthreads.pxi"

cdef enum:
    # Work is counted in words of code that have run, and in steps of a contraction.
    WORK_BETWEEN_POLLS = 4096

# A program starts with this. The values of its constants follow, and then its instructions.
# Register 0 points to the vector registers. The arguments come next, and then the constants.
cdef struct Header:
    i64 arguments
    i64 constants
    i64 registers
    i64 vector_bytes

# The state of one thread. Its scalar registers follow it in memory, and then its vector registers.
cdef struct Frame:
    Context* context
    const Header* header
    pthread_mutex_t* atomic_lock
    bint holds_lock
    int status
    i64 work_until_poll


cdef inline Frame* frame_of(Register* r) noexcept nogil:
    return <Frame*>r - 1


cdef inline bint must_stop_after(i64 work, Register* r) noexcept nogil:
    """Counts work that is done, and now and then asks whether the run is over."""
    cdef Frame* frame = frame_of(r)
    frame.work_until_poll -= work
    if frame.work_until_poll > 0:
        return False
    frame.work_until_poll = WORK_BETWEEN_POLLS
    frame.status = frame.context.poll(frame.context)
    return frame.status != 0
