# What running code sees: each thread's Context, parallel loops, failures and calls to Python.

from cython.parallel cimport prange

cdef enum:
    MOST_THREADS = 256
    IDLE = -1  # the activity of a thread that has no work
    SIGNAL_PERIOD = 50_000_000  # nanoseconds

cdef enum:
    RUNNING
    RAISED
    ABANDONED  # the code gave up without calling `fail`

cdef struct Run:
    long long state
    int threads
    Worker* workers  # the caller's comes first
    void* host  # a function of a site and its packed Slots, which calls the site's Action
    void* exceptions  # a list, for a Failure and what Actions and signal handlers raise
    Profile* profile
    int forked_in  # the activity of the latest parallel loop
    long long next_signal_check

cdef struct Worker:
    Context context  # first, so that a pointer to one is a pointer to the other
    Run* run
    bint hears_signals
    bint in_parallel_loop
    Scratch scratch
    char[ALIGNMENT] _gap  # keeps two threads' counters off one cache line

cdef struct Loop:
    Task task
    const void* closure
    long long next
    long long stop
    long long unfinished
    int threads
    pthread_mutex_t mutex
    pthread_cond_t finished


cdef void worker_open(Worker* worker, Run* run) noexcept nogil:
    worker.context.parallel_for = parallel_for
    worker.context.allocate = allocate
    worker.context.release = release
    worker.context.fail = fail
    worker.context.poll = poll
    worker.context.act = act
    worker.context.mark = mark
    worker.context.account = account
    worker.context.activity = IDLE
    worker.run = run
    scratch_open(&worker.scratch)


cdef void* allocate(Context* context, long long count, long long size) noexcept nogil:
    return scratch_allocate(&(<Worker*>context).scratch, count, size)


cdef void release(Context* context, void* memory) noexcept nogil:
    if block_of(memory).func:
        settle((<Worker*>context).run.profile, block_of(memory))
    scratch_release(&(<Worker*>context).scratch, memory)


cdef int fail(Context* context, int site, int count, const Slot* values) noexcept with gil:
    cdef Run* run = (<Worker*>context).run
    if atomic_replace(&run.state, RUNNING, RAISED):
        try:
            raise Failure(site, (<const char*>values)[:count * sizeof(Slot)])
        except BaseException as error:  # even that may find no memory
            (<list>run.exceptions).append(error)
    return 1


cdef int act(
    Context* context, int site, int count, const Slot* values, long long* answer
) noexcept with gil:
    cdef Run* run = (<Worker*>context).run
    answer[0] = 0
    if atomic_read(&run.state) == RUNNING:
        try:
            answer[0] = (<object>run.host)(site, (<const char*>values)[:count * sizeof(Slot)])
        except BaseException as error:
            # Ctrl-C may land in an Action, and must not be lost to another thread's failure.
            if atomic_replace(&run.state, RUNNING, RAISED) or not isinstance(error, Exception):
                (<list>run.exceptions).insert(0, error)
    return atomic_read(&run.state) != RUNNING


cdef int poll(Context* context) noexcept nogil:
    cdef Worker* worker = <Worker*>context
    cdef Run* run = worker.run
    cdef long long now
    if worker.hears_signals:
        now = nanoseconds(CLOCK_MONOTONIC_COARSE)
        if now >= run.next_signal_check:
            if run.next_signal_check:  # a short run never takes the GIL
                handle_signals(worker)
            run.next_signal_check = now + SIGNAL_PERIOD
    return atomic_read(&run.state) != RUNNING


cdef void handle_signals(Worker* worker) noexcept with gil:
    try:
        PyErr_CheckSignals()
        worker.hears_signals = threading.current_thread() is threading.main_thread()
    except BaseException as interrupt:
        (<list>worker.run.exceptions).insert(0, interrupt)
        atomic_replace(&worker.run.state, RUNNING, RAISED)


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
    loop.threads = <int>min(stop - first, run.threads)
    run.forked_in = context.activity
    if loop.threads == 1:
        work(caller, &loop)
    else:
        work_together(run, &loop)
    context.activity = run.forked_in
    return atomic_read(&run.state) != RUNNING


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
    cdef long long first, size
    cdef bint was_last = False
    worker.in_parallel_loop = True
    worker.context.activity = worker.run.forked_in
    while True:
        first = atomic_read(&loop.next)
        if first == loop.stop:
            break
        size = max(1, (loop.stop - first) // (4 * loop.threads))
        if atomic_replace(&loop.next, first, first + size):
            if not poll(&worker.context):
                if loop.task(&worker.context, loop.closure, first, first + size):
                    atomic_replace(&worker.run.state, RUNNING, ABANDONED)
            was_last = atomic_add(&loop.unfinished, -size) == 0
    worker.context.activity = IDLE
    worker.in_parallel_loop = False
    return was_last


cdef void await_others(Worker* caller, Loop* loop) noexcept nogil:
    """Only the caller can hear Ctrl-C, so it must not sleep at OpenMP's barrier for long."""
    cdef timespec deadline
    while caller.hears_signals and atomic_read(&loop.unfinished):
        deadline = deadline_in(SIGNAL_PERIOD)
        pthread_mutex_lock(&loop.mutex)
        if atomic_read(&loop.unfinished):
            pthread_cond_timedwait(&loop.finished, &loop.mutex, &deadline)
        pthread_mutex_unlock(&loop.mutex)
        poll(&caller.context)
