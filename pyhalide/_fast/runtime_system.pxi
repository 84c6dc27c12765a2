# What the runtime takes from the system: locks, atomics and clocks.

from posix.time cimport CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime

include "pthreads.pxi"

cdef extern from * nogil:
    """
    #include <time.h>
    #ifndef CLOCK_MONOTONIC_COARSE
    #define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
    #endif
    #define atomic_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define atomic_add(p, n) __atomic_add_fetch(p, n, __ATOMIC_ACQ_REL)
    #define atomic_replace(p, old, new) __sync_bool_compare_and_swap(p, old, new)
    """
    int CLOCK_MONOTONIC_COARSE
    long long atomic_read(long long*)
    long long atomic_add(long long*, long long)
    bint atomic_replace(long long*, long long, long long)

cdef enum:
    SECOND = 1_000_000_000


cdef inline long long nanoseconds(int clock) noexcept nogil:
    cdef timespec now
    clock_gettime(clock, &now)
    return <long long>now.tv_sec * SECOND + now.tv_nsec


cdef inline timespec deadline_in(long long delay) noexcept nogil:
    """The time `delay` nanoseconds from now, as `pthread_cond_timedwait` takes it."""
    cdef long long then = nanoseconds(CLOCK_REALTIME) + delay
    cdef timespec deadline
    deadline.tv_sec, deadline.tv_nsec = then // SECOND, then % SECOND
    return deadline
