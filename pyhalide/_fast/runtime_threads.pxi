# What running code sees: each thread's Context, failures and calls to Python.

cdef enum:
    MOST_THREADS = 256
    IDLE = -1  # the activity of a thread that has no work
    SIGNAL_PERIOD = 50_000_000  # nanoseconds
    HISTORY_BITS = 8

cdef enum:
    RUNNING
    RAISED
    ABANDONED  # the code gave up without calling `fail`

# What is known of one parallel loop, at one extent.
cdef struct History:
    size_t key
    long long credit  # positive if it is expected to be brief

cdef struct Run:
    long long state
    int threads
    Worker* workers  # the caller's comes first
    void* host  # a function of a site and its packed Slots, which calls the site's Action
    void* exceptions  # a list, for a Failure and what Actions and signal handlers raise
    Profile* profile
    int forked_in  # the activity of the latest parallel loop
    long long next_signal_check
    History[1 << HISTORY_BITS] histories  # by a hash of their keys. They last from run to run.

cdef struct Worker:
    Context context  # first, so that a pointer to one is a pointer to the other
    Run* run
    bint hears_signals
    bint in_parallel_loop
    Scratch scratch
    char[ALIGNMENT] _gap  # keeps two threads' counters off one cache line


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
