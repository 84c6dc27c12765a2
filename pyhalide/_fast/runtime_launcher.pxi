# The call entry: from a `graph.Arguments` to Slots.

# NumPy's array interface. The buffer protocol would not do: it alters the strides of short axes.
cdef struct ArrayInterface:
    int two
    int dimensions
    char kind
    int item_size
    int flags
    Py_ssize_t* shape
    Py_ssize_t* strides
    char* data

cdef enum:
    NATIVE_BYTE_ORDER = 0x200
    WRITEABLE = 0x400

cdef struct Span:
    char* low
    char* high
    bint is_output


cdef class Launcher:
    """Calls one kernel, with its arguments in the order of `engines.kernel.argument_symbols`.

    `params` has (Var, is_float) for each, `buffers` has (Array, component, dimensions, NumPy's
    kind, item size, is_output), and `requests` has (Array, dimensions).
    """

    cdef size_t entry, code
    cdef tuple params, buffers, requests
    cdef Py_ssize_t slot_count
    cdef Py_ssize_t size  # in bytes, of the Slots and then a Span for each buffer

    def __init__(self, size_t entry, size_t code, tuple params, tuple buffers, tuple requests):
        self.entry, self.code = entry, code
        self.params, self.buffers, self.requests = params, buffers, requests
        self.slot_count = len(params)
        for buffer in buffers:
            self.slot_count += 1 + 3 * buffer[2]
        for request in requests:
            self.slot_count += 2 * request[1]
        self.size = self.slot_count * sizeof(Slot) + len(buffers) * sizeof(Span) + 1  # never 0

    def launch(self, arguments, bint is_isolated, host=None, Profiler profiler=None):
        """Runs the kernel, and gives its peak bytes as `run` does.

        Gives None instead if a buffer may overlap an output, unless the caller has seen to that.
        """
        cdef Slot* slots = <Slot*>calloc(1, self.size)
        if slots == NULL:
            raise MemoryError
        cdef Span* spans = <Span*>(slots + self.slot_count)
        try:
            self.bind(arguments, slots)
            if not is_isolated and any_overlap(spans, len(self.buffers)):
                return None
            return perform(self.entry, self.code, slots, host, profiler)
        finally:
            free(slots)

    cdef void bind(self, arguments, Slot* slot) except *:
        cdef Span* span = <Span*>(slot + self.slot_count)
        cdef int dimensions, d
        cdef tuple buffer
        params, views, requests = arguments.params, arguments.views, arguments.requests
        for var, is_float in self.params:
            bind_scalar(params[var], is_float, slot)
            slot += 1
        for buffer in self.buffers:
            bind_view(views[buffer[0]][buffer[1]], buffer, slot, span)
            slot += 1 + 3 * <int>buffer[2]
            span += 1
        for array, dimensions in self.requests:
            region = requests[array]
            for d in range(dimensions):
                slot[d].integer = region.mins[d]
                slot[dimensions + d].integer = region.extents[d]
            slot += 2 * dimensions


cdef inline void bind_scalar(value, bint is_float, Slot* slot) except *:
    if is_float:
        slot.real = value
    else:
        slot.integer = <long long>PyLong_AsUnsignedLongLongMask(value)


cdef void bind_view(view, tuple buffer, Slot* slot, Span* span) except *:
    """Fills in a buffer's Slots and the bytes that it spans."""
    cdef int dimensions = buffer[2], kind = buffer[3], size = buffer[4], d
    span.is_output = buffer[5]
    capsule, mins = view.data.__array_struct__, view.mins
    cdef ArrayInterface* data = <ArrayInterface*>PyCapsule_GetPointer(capsule, NULL)
    cdef int flags = NATIVE_BYTE_ORDER | WRITEABLE * span.is_output
    if (
        data.dimensions != dimensions
        or data.kind != kind
        or data.item_size != size
        or data.flags & flags != flags
    ):
        raise RunError(
            f"{buffer[0]} needs a {'writable ' * span.is_output}buffer of {dimensions} dimensions "
            f"and type {buffer[0].types[buffer[1]]}, and was given a "
            f"{'read-only ' * (not data.flags & WRITEABLE)}one of {data.dimensions} dimensions and "
            f"type {view.data.dtype}."
        )

    cdef size_t offsets = <size_t>data.data
    slot[0].pointer = data.data
    for d in range(dimensions):
        slot[1 + d].integer = mins[d]
        slot[1 + dimensions + d].integer = data.shape[d]
        slot[1 + 2 * dimensions + d].integer = data.strides[d] // size
        offsets |= <size_t>data.strides[d]
    measure(data, span)
    if span.low != span.high and offsets % size:
        raise RunError(f"The elements of the buffer for {buffer[0]} are not aligned to their size.")


cdef void measure(const ArrayInterface* data, Span* span) noexcept:
    cdef Py_ssize_t reach
    cdef int d
    span.low = data.data
    span.high = data.data + data.item_size
    for d in range(data.dimensions):
        if data.shape[d] == 0:
            span.low = span.high = NULL
            return
        reach = (data.shape[d] - 1) * data.strides[d]
        span.low += min(reach, 0)
        span.high += max(reach, 0)


cdef bint any_overlap(const Span* spans, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i, j
    for i in range(count):
        if spans[i].is_output:
            for j in range(count):
                if i != j and spans[i].low < spans[j].high and spans[j].low < spans[i].high:
                    return True
    return False
