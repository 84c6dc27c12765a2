# The call entry for a repeat: a call that differs from an earlier one only in addresses and Params.

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdlib cimport malloc
from libc.string cimport memcpy

import numpy

cdef object ndarray = numpy.ndarray, integer = numpy.integer

cdef enum:  # a call with more than this is never a repeat
    MOST_BUFFERS = 64
    MOST_KEY_WORDS = 1024

cdef struct Key:
    Py_ssize_t length  # it goes on counting once `words` is full
    long long[MOST_KEY_WORDS] words


cdef inline void add_word(Key* key, long long word) noexcept:
    if key.length < MOST_KEY_WORDS:
        key.words[key.length] = word
    key.length += 1


cdef bint add_integers(Key* key, numbers) except -1:
    """Says whether they are all integers of 64 bits."""
    cdef int overflow
    add_word(key, len(numbers))
    for number in numbers:
        if type(number) is not int and not isinstance(number, integer):
            return False
        add_word(key, PyLong_AsLongLongAndOverflow(number, &overflow))
        if overflow:
            return False
    return True


cdef void add_text(Key* key, const char* text) noexcept:
    cdef long long word = 0
    while text != NULL and text[0]:
        word = word << 8 | <unsigned char>text[0]
        text += 1
        if word >> 56:
            add_word(key, word)
            word = 0
    add_word(key, word)


@cython.final
@cython.freelist(4)
cdef class Call:
    """The buffers of a call, which it keeps alive, and a `key` for all but their addresses.

    A buffer is an ndarray, an `api.storage.Storage`, or None. The key also covers `sizes` and the
    environment `variables`. It is None if a buffer has no memory, or a copy on a device.
    """

    cdef readonly bytes key
    cdef list arrays
    cdef char* addresses[MOST_BUFFERS]

    def __cinit__(self, list buffers not None, sizes, tuple variables not None):
        cdef Key key
        key.length = 0
        self.arrays = []
        if not add_integers(&key, sizes):
            return
        add_word(&key, len(buffers))
        for buffer in buffers:
            if type(buffer) is ndarray:
                add_word(&key, 0)
            elif buffer is None or buffer.is_query or buffer.is_device_dirty or buffer.mirror:
                return
            else:
                type_ = buffer.type  # interned, and never freed
                add_word(&key, <size_t><void*>type_)
                add_integers(&key, buffer.mins)
                buffer = buffer.data
            self.hold(buffer, &key)
        for name in variables:
            add_text(&key, getenv(name))
        if key.length <= MOST_KEY_WORDS:
            self.key = (<char*>key.words)[:key.length * sizeof(long long)]

    def add(self, array):
        """Takes one more buffer, of which the key says nothing."""
        self.hold(array, NULL)

    cdef void hold(self, array, Key* key) except *:
        capsule = array.__array_struct__
        cdef ArrayInterface* data = <ArrayInterface*>PyCapsule_GetPointer(capsule, NULL)
        cdef int d
        if len(self.arrays) < MOST_BUFFERS:
            self.addresses[len(self.arrays)] = data.data
        self.arrays.append(array)
        if key != NULL:
            add_word(key, data.dimensions | data.kind << 8 | <long long>data.item_size << 16)
            add_word(key, data.flags)
            for d in range(data.dimensions):
                add_word(key, data.shape[d])
                add_word(key, data.strides[d])


cdef struct Scalar:
    Py_ssize_t position  # among a repeat's
    bint is_float
    bint is_pinned

cdef struct Place:
    Py_ssize_t position  # among a Call's buffers
    Py_ssize_t slot
    size_t alignment


@cython.final
cdef class Repeater:
    """A Launcher with the Slots of `arguments` filled in. It holds on to none of their memory.

    `scalars` has (position, is_pinned) for each of the Launcher's params, and `places` has
    (position, alignment) for each of its buffers. A pinned Param must keep its value.
    """

    cdef Launcher launcher
    cdef Slot* slots  # and then the Spans, as in `Launcher.launch`
    cdef Scalar* scalars
    cdef Place* places

    def __cinit__(self, Launcher launcher not None, arguments, list scalars, list places):
        self.launcher = launcher
        self.slots = <Slot*>calloc(1, launcher.size)
        self.scalars = <Scalar*>calloc(len(launcher.params) + 1, sizeof(Scalar))
        self.places = <Place*>calloc(len(launcher.buffers) + 1, sizeof(Place))
        if self.slots == NULL or self.scalars == NULL or self.places == NULL:
            raise MemoryError
        launcher.bind(arguments, self.slots)
        cdef Py_ssize_t i, slot = len(launcher.params)
        for i in range(len(launcher.params)):
            self.scalars[i] = Scalar(scalars[i][0], launcher.params[i][1], scalars[i][1])
        for i in range(len(launcher.buffers)):
            self.places[i] = Place(places[i][0], slot, places[i][1])
            slot += 1 + 3 * launcher.buffers[i][2]

    def __dealloc__(self):
        free(self.slots)
        free(self.scalars)
        free(self.places)

    def launch(self, Call call not None, list scalars not None):
        """Like `Launcher.launch`. It gives None for whatever needs a closer look."""
        cdef Launcher launcher = self.launcher
        cdef Slot* slots = <Slot*>malloc(launcher.size)
        if slots == NULL:
            raise MemoryError
        memcpy(slots, self.slots, launcher.size)
        try:
            if self.bind_scalars(scalars, slots) and self.bind_addresses(call, slots):
                return perform(launcher.entry, launcher.code, slots, None, None)
            return None
        finally:
            free(slots)

    cdef bint bind_scalars(self, list values, Slot* slots) except -1:
        cdef Py_ssize_t i
        for i in range(len(self.launcher.params)):
            value = values[self.scalars[i].position]
            if value is None:
                return False
            bind_scalar(value, self.scalars[i].is_float, &slots[i])
            if self.scalars[i].is_pinned and slots[i].integer != self.slots[i].integer:
                return False
        return True

    cdef bint bind_addresses(self, Call call, Slot* slots) noexcept:
        cdef Span* spans = <Span*>(slots + self.launcher.slot_count)
        cdef Py_ssize_t i, moved, count = len(self.launcher.buffers)
        cdef char* address
        if len(call.arrays) > MOST_BUFFERS:
            return False
        for i in range(count):
            address = call.addresses[self.places[i].position]
            if <size_t>address % self.places[i].alignment:
                return False
            moved = address - <char*>slots[self.places[i].slot].pointer
            slots[self.places[i].slot].pointer = address
            spans[i].low += moved
            spans[i].high += moved
        return not any_overlap(spans, count)
