"""Runs the code of the fast engines: binds its arguments, and lends it threads and memory."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport calloc, getenv

import os
import threading

from pyhalide.errors import RunError

include "runtime_system.pxi"
include "runtime_scratch.pxi"
include "runtime_threads.pxi"
include "runtime_loops.pxi"
include "runtime_profile.pxi"

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #define processors() omp_get_num_procs()
    #define dismiss_threads() omp_pause_resource_all(omp_pause_soft)
    #else
    #define HAS_OPENMP 0
    #define processors() 1
    #define dismiss_threads() (void)0
    #endif
    """
    bint HAS_OPENMP
    int processors()
    void dismiss_threads()

cdef enum:
    BUDGET = 256 << 20

has_openmp = HAS_OPENMP
SCRATCH_BUDGET = BUDGET

cdef int default_threads = min(processors(), <int>MOST_THREADS)


class Failure(Exception):
    """The code called `fail`. The arguments are the site, and the values as packed Slots."""


cpdef int thread_count() except -1:
    """How many threads a parallel loop may use."""
    cdef const char* setting = getenv("HL_NUM_THREADS")
    if setting == NULL or setting[0] == 0:
        return default_threads
    cdef bytes text = setting
    if not text.isdigit():
        raise RunError(
            f"HL_NUM_THREADS is {os.fsdecode(text)!r}. It must be a number of threads, or 0 for "
            "one on each processor."
        )
    return min(int(text), MOST_THREADS if HAS_OPENMP else 1) or default_threads


def _before_fork():
    # A child inherits OpenMP's record of its threads but not the threads, and would wait for them.
    dismiss_threads()


os.register_at_fork(before=_before_fork)


cdef class Team:
    """The Workers of one run at a time."""

    cdef Run run
    cdef Worker* workers
    cdef list exceptions

    def __cinit__(self, int threads):
        self.workers = <Worker*>calloc(threads, sizeof(Worker))
        if self.workers == NULL:
            raise MemoryError
        self.exceptions = []
        self.run.exceptions = <void*>self.exceptions
        self.run.workers = self.workers
        self.run.threads = threads
        cdef int thread
        for thread in range(threads):
            worker_open(&self.workers[thread], &self.run)
            self.workers[thread].scratch.budget = BUDGET // 2 // threads
        # The caller also holds whatever is computed at the root.
        self.workers[0].scratch.budget += BUDGET // 2

    def __dealloc__(self):
        cdef int thread
        for thread in range(self.run.threads):
            scratch_trim(&self.workers[thread].scratch, 0)
        free(self.workers)

    cdef long long perform(
        self, Entry entry, const void* code, const Slot* arguments, host, Profiler profiler
    ) except -1:
        self.run.host = <void*>host
        self.run.state = RUNNING
        self.run.next_signal_check = 0
        self.workers[0].hears_signals = True
        self.workers[0].context.activity = 0
        self.workers[0].context.loop = NULL
        if profiler is not None:
            profiler.start(&self.run)
        with nogil:
            if entry(&self.workers[0].context, code, arguments):
                atomic_replace(&self.run.state, RUNNING, ABANDONED)
            if profiler is not None:
                profiler.stop()

        cdef long long peak_bytes = 0
        cdef Scratch* scratch
        cdef int thread
        for thread in range(self.run.threads):
            scratch = &self.workers[thread].scratch
            scratch_release_all(scratch)
            peak_bytes += scratch.peak_bytes
            scratch.peak_bytes = 0
        if self.exceptions:
            raise self.exceptions[0]
        if self.run.state == ABANDONED:
            raise SystemError("A kernel stopped without saying why.")
        return peak_bytes


cdef Team idle_team = None  # the GIL guards it


cdef long long perform(
    size_t entry, size_t code, const Slot* arguments, host, Profiler profiler
) except -1:
    """Runs code. Only a Team that succeeds is kept, so a failure frees all scratch memory."""
    global idle_team
    cdef int threads = thread_count()
    cdef Team team = idle_team
    idle_team = None
    if team is None or team.run.threads != threads:
        team = Team(threads)
    cdef long long peak_bytes = team.perform(
        <Entry>entry, <const void*>code, arguments, host, profiler
    )
    idle_team = team
    return peak_bytes


def run(size_t entry, size_t code, bytes slots, host=None, Profiler profiler=None):
    """Runs code on packed Slots, and gives the sum of each thread's peak of allocated bytes.

    Code that calls `act` needs `host(site, packed Slots) -> int`, and profiled code a Profiler.
    """
    return perform(entry, code, <const Slot*><const char*>slots, host, profiler)


def spare_bytes():
    """How much scratch memory is being kept for the next run."""
    cdef long long total = 0
    cdef int thread
    if idle_team is not None:
        for thread in range(idle_team.run.threads):
            total += idle_team.workers[thread].scratch.spare_bytes
    return total


include "runtime_launcher.pxi"
include "runtime_repeats.pxi"
include "runtime_loans.pxi"
