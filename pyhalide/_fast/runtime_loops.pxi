# Parallel loops.

from cython.parallel cimport prange

cdef enum:
    BRIEF = 40_000  # nanoseconds of work, which take less time than sharing them would
    PATIENCE = 20_000  # nanoseconds for which the caller watches the others before it sleeps
    DISTRUST = 64  # brief runs that it takes to make up for a surprise

cdef struct Loop:
    Task task
    const void* closure
    long long next
    long long stop
    long long unfinished
    long long nanoseconds  # of work, over all threads
    int threads
    pthread_mutex_t mutex
    pthread_cond_t finished


cdef int parallel_for(
    Context* context, Task task, const void* closure, long long first, long long stop
) noexcept nogil:
    cdef Worker* caller = <Worker*>context
    if stop <= first:
        return 0
    if stop - first == 1 or caller.in_parallel_loop:
        return task(context, closure, first, stop)

    cdef Run* run = caller.run
    cdef Loop loop
    loop.task = task
    loop.closure = closure
    loop.next = first
    loop.stop = stop
    loop.unfinished = stop - first
    loop.nanoseconds = 0
    loop.threads = <int>min(stop - first, run.threads)
    run.forked_in = context.activity
    if loop.threads == 1:
        work(caller, &loop)
    else:
        share_unless_brief(run, &loop)
    context.activity = run.forked_in
    return atomic_read(&run.state) != RUNNING


cdef void share_unless_brief(Run* run, Loop* loop) noexcept nogil:
    """A loop that was brief the last time stays with the caller, for as long as it is brief."""
    cdef History* history = history_of(run, loop)
    cdef bint is_trusted = history.credit > 0
    if is_trusted:
        work_briefly(&run.workers[0], loop)
    if loop.next != loop.stop:
        work_together(run, loop)
    if loop.nanoseconds < BRIEF:
        history.credit = min(history.credit + 1, 1)
    elif is_trusted and loop.nanoseconds > 4 * BRIEF:
        history.credit = -DISTRUST
    else:
        history.credit = min(history.credit, 0)


cdef History* history_of(Run* run, const Loop* loop) noexcept nogil:
    cdef unsigned long long mixer = 0x9E3779B97F4A7C15ULL
    cdef size_t place = <size_t>loop.task + <size_t>run.workers[0].context.loop
    cdef unsigned long long key = (place * mixer + loop.stop - loop.next) * mixer
    cdef History* history = &run.histories[key >> 64 - HISTORY_BITS]
    if history.key != <size_t>key:
        history[0] = History(key, 0)
    return history


cdef void work_briefly(Worker* caller, Loop* loop) noexcept nogil:
    """Does a quarter of the loop at a time, until it is done or has taken too long."""
    cdef long long start = nanoseconds(CLOCK_MONOTONIC), first
    cdef long long size = (loop.stop - loop.next + 3) // 4
    caller.in_parallel_loop = True
    while loop.next != loop.stop and loop.nanoseconds < BRIEF:
        first, loop.next = loop.next, min(loop.next + size, loop.stop)
        do_piece(caller, loop, first, loop.next)
        loop.nanoseconds = nanoseconds(CLOCK_MONOTONIC) - start
    loop.unfinished = loop.stop - loop.next
    caller.in_parallel_loop = False


cdef inline void do_piece(
    Worker* worker, Loop* loop, long long first, long long stop
) noexcept nogil:
    if not poll(&worker.context) and loop.task(&worker.context, loop.closure, first, stop):
        atomic_replace(&worker.run.state, RUNNING, ABANDONED)


cdef void work_together(Run* run, Loop* loop) noexcept nogil:
    cdef int thread
    pthread_mutex_init(&loop.mutex, NULL)
    pthread_cond_init(&loop.finished, NULL)
    for thread in prange(loop.threads, num_threads=loop.threads, schedule="static", chunksize=1):
        if work(&run.workers[thread], loop) and thread:
            pthread_mutex_lock(&loop.mutex)
            pthread_cond_signal(&loop.finished)
            pthread_mutex_unlock(&loop.mutex)
        if thread == 0:
            await_others(&run.workers[0], loop)
    pthread_cond_destroy(&loop.finished)
    pthread_mutex_destroy(&loop.mutex)


cdef bint work(Worker* worker, Loop* loop) noexcept nogil:
    """Claims pieces of the loop until none is left. Says whether this thread finished the last.

    Pieces shrink as the loop goes on: large ones are cheap to hand out, and small ones let the
    threads end together.
    """
    cdef long long start = nanoseconds(CLOCK_MONOTONIC), first, size
    cdef bint was_last = False
    worker.in_parallel_loop = True
    worker.context.activity = worker.run.forked_in
    while True:
        first = atomic_read(&loop.next)
        if first == loop.stop:
            break
        size = max(1, (loop.stop - first) // (4 * loop.threads))
        if atomic_replace(&loop.next, first, first + size):
            do_piece(worker, loop, first, first + size)
            was_last = atomic_add(&loop.unfinished, -size) == 0
    atomic_add(&loop.nanoseconds, nanoseconds(CLOCK_MONOTONIC) - start)
    worker.context.activity = IDLE
    worker.in_parallel_loop = False
    return was_last


cdef void await_others(Worker* caller, Loop* loop) noexcept nogil:
    """Only the caller can hear Ctrl-C, so it must not sleep at OpenMP's barrier for long."""
    cdef timespec deadline
    cdef long long start = nanoseconds(CLOCK_MONOTONIC)
    while atomic_read(&loop.unfinished) and nanoseconds(CLOCK_MONOTONIC) - start < PATIENCE:
        pass
    while caller.hears_signals and atomic_read(&loop.unfinished):
        deadline = deadline_in(SIGNAL_PERIOD)
        pthread_mutex_lock(&loop.mutex)
        if atomic_read(&loop.unfinished):
            pthread_cond_timedwait(&loop.finished, &loop.mutex, &deadline)
        pthread_mutex_unlock(&loop.mutex)
        poll(&caller.context)
