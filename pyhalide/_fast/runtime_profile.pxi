# The profiler. Running code says which Func each thread is in, and one more thread samples that.
#
# Funcs are numbered from 1. Number 0 has the time outside them all, and the heap of the whole run.

from libc.errno cimport ETIMEDOUT

cdef enum:
    SAMPLE_PERIOD = 200_000  # nanoseconds

cdef struct Tally:
    double time  # its share of the time on the clock, in nanoseconds
    double thread_time  # the same, counted once for each thread
    long long allocations
    long long allocated_bytes
    long long live_bytes
    long long peak_bytes

cdef struct Profile:
    Run* run
    Tally* tallies
    long long samples
    long long sampled_at
    bint is_over
    pthread_mutex_t mutex  # guards the times
    pthread_cond_t ended


cdef void sample(Profile* profile) noexcept nogil:
    """Shares the time since the last sample among the threads that are at work."""
    cdef Run* run = profile.run
    cdef int[MOST_THREADS] activities
    cdef int thread, busy = 0
    for thread in range(run.threads):
        activities[busy] = run.workers[thread].context.activity
        busy += activities[busy] != IDLE
    if not busy:  # a parallel loop is starting or ending
        activities[0] = run.forked_in
        busy = 1
    cdef long long now = nanoseconds(CLOCK_MONOTONIC)
    cdef double elapsed = now - profile.sampled_at
    for thread in range(busy):
        profile.tallies[activities[thread]].time += elapsed / busy
        profile.tallies[activities[thread]].thread_time += elapsed
    profile.sampled_at = now
    profile.samples += 1


cdef void* keep_sampling(void* argument) noexcept nogil:
    cdef Profile* profile = <Profile*>argument
    cdef timespec deadline
    pthread_mutex_lock(&profile.mutex)
    while not profile.is_over:
        deadline = deadline_in(SAMPLE_PERIOD)
        if pthread_cond_timedwait(&profile.ended, &profile.mutex, &deadline) == ETIMEDOUT:
            if not profile.is_over:
                sample(profile)
    pthread_mutex_unlock(&profile.mutex)
    return NULL


cdef void mark(Context* context, int func) noexcept nogil:
    cdef Profile* profile = (<Worker*>context).run.profile
    pthread_mutex_lock(&profile.mutex)
    sample(profile)
    context.activity = func
    pthread_mutex_unlock(&profile.mutex)


cdef void account(Context* context, void* memory, int func) noexcept nogil:
    cdef Tally* tallies = (<Worker*>context).run.profile.tallies
    cdef Block* block = block_of(memory)
    block.func = func
    add_allocation(&tallies[0], block.requested)
    add_allocation(&tallies[func], block.requested)


cdef void add_allocation(Tally* tally, long long size) noexcept nogil:
    atomic_add(&tally.allocations, 1)
    atomic_add(&tally.allocated_bytes, size)
    cdef long long live = atomic_add(&tally.live_bytes, size), peak = atomic_read(&tally.peak_bytes)
    while peak < live and not atomic_replace(&tally.peak_bytes, peak, live):
        peak = atomic_read(&tally.peak_bytes)


cdef void settle(Profile* profile, Block* block) noexcept nogil:
    """Undoes `account`."""
    atomic_add(&profile.tallies[0].live_bytes, -block.requested)
    atomic_add(&profile.tallies[block.func].live_bytes, -block.requested)


cdef class Profiler:
    """Measures one run of code that has `funcs` Funcs."""

    cdef Profile profile
    cdef pthread_t sampler
    cdef long long* stack_peaks  # a row for each thread
    cdef int columns, threads

    def __cinit__(self, int funcs):
        self.columns = funcs + 1
        self.profile.tallies = <Tally*>calloc(self.columns, sizeof(Tally))
        if self.profile.tallies == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.profile.tallies)
        free(self.stack_peaks)

    cdef void start(self, Run* run) except *:
        assert self.stack_peaks == NULL
        self.stack_peaks = <long long*>calloc(run.threads * self.columns, sizeof(long long))
        if self.stack_peaks == NULL:
            raise MemoryError
        self.threads = run.threads
        cdef int thread
        for thread in range(run.threads):
            run.workers[thread].context.stack_peaks = self.stack_peaks + thread * self.columns
        self.profile.run = run
        pthread_mutex_init(&self.profile.mutex, NULL)
        pthread_cond_init(&self.profile.ended, NULL)
        pthread_mutex_lock(&self.profile.mutex)
        cdef int status = pthread_create(&self.sampler, NULL, keep_sampling, &self.profile)
        self.profile.sampled_at = nanoseconds(CLOCK_MONOTONIC)
        pthread_mutex_unlock(&self.profile.mutex)
        if status:
            raise RunError(f"The profiler could not start its thread: {os.strerror(status)}.")
        run.profile = &self.profile

    cdef void stop(self) noexcept nogil:
        pthread_mutex_lock(&self.profile.mutex)
        sample(&self.profile)
        self.profile.is_over = True
        pthread_cond_signal(&self.profile.ended)
        pthread_mutex_unlock(&self.profile.mutex)
        pthread_join(self.sampler, NULL)
        pthread_cond_destroy(&self.profile.ended)
        pthread_mutex_destroy(&self.profile.mutex)
        self.profile.run.profile = NULL

    @property
    def samples(self):
        return self.profile.samples

    def tally(self, int func):
        """Seconds, seconds of all threads, allocations, their bytes, peak heap and peak stack."""
        if not 0 <= func < self.columns:
            raise IndexError(func)
        cdef Tally tally = self.profile.tallies[func]
        stack_peaks = [self.stack_peaks[row * self.columns + func] for row in range(self.threads)]
        return (
            tally.time / SECOND,
            tally.thread_time / SECOND,
            tally.allocations,
            tally.allocated_bytes,
            tally.peak_bytes,
            max(stack_peaks, default=0),
        )
