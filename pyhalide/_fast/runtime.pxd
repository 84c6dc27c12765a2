# The interface between the runtime and the code that it runs: the vm, and emitted C.
#
# `pyhalide.engines.kernel.C_INTERFACE` spells out the same declarations in C.
# Every function that returns int gives 0 to go on. Anything else means that the run is over, and
# the caller returns it at once. It need not release its memory first.

cdef union Slot:
    # Integers and bools are extended to 64 bits. Floats of every width travel as doubles.
    long long integer
    double real
    void* pointer

# A whole pipeline. `code` is whatever its Kernel was made with.
ctypedef int (*Entry)(Context* context, const void* code, const Slot* arguments) noexcept nogil

# The iterations of a parallel loop from `first` up to, but not including, `stop`.
ctypedef int (*Task)(
    Context* context, const void* closure, long long first, long long stop
) noexcept nogil

# Each thread has its own Context, so a Task uses the one that it is given.
cdef struct Context:
    # Runs `task` over pieces of first .. stop - 1. A loop inside another is one piece.
    int (*parallel_for)(
        Context* context, Task task, const void* closure, long long first, long long stop
    ) noexcept nogil

    # Room for `count` elements of `size` bytes, aligned to 64 bytes, or NULL.
    void* (*allocate)(Context* context, long long count, long long size) noexcept nogil

    # Gives back memory, in any order, to the Context that it came from.
    void (*release)(Context* context, void* memory) noexcept nogil

    # Records why the run must stop, unless it is stopping already. It never returns 0.
    int (*fail)(Context* context, int site, int count, const Slot* values) noexcept nogil

    # Says whether another thread has failed or the user has interrupted. It costs about 10 ns.
    int (*poll)(Context* context) noexcept nogil

    # Takes the GIL and calls the Action of a site. `answer` gets its result, or else 0.
    int (*act)(
        Context* context, int site, int count, const Slot* values, long long* answer
    ) noexcept nogil

    # The rest is only for profiled code, which numbers its Funcs from 1.

    # Sets `activity`, and reads the clock so that the time until now is exactly accounted for.
    void (*mark)(Context* context, int func) noexcept nogil

    # Counts what `allocate` has just given against a Func, until it is released.
    void (*account)(Context* context, void* memory, int func) noexcept nogil

    # For each Func, the most bytes that it has had on this thread's stack. The code raises them.
    long long* stack_peaks

    # The Func that this thread is computing, or 0. A Task starts with that of its loop.
    volatile int activity

    # The vm's loops share one Task, so it says here which is starting. Emitted C leaves this out.
    const void* loop
