# Memory that Python sees during a run. An array over a Loan stays valid for as long as it lives.

from cpython.buffer cimport PyBuffer_FillInfo


cdef class Loan:
    """A run of bytes, by the buffer protocol. Element 0 of its memory is `origin` bytes into it."""

    cdef char* start
    cdef Py_ssize_t size
    cdef bint is_read_only
    cdef Block* block
    cdef object owner
    cdef readonly Py_ssize_t origin

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, self.is_read_only, flags)

    def __dealloc__(self):
        if self.block != NULL and let_go(self.block):
            free(self.block)


def lend_scratch(size_t address):
    """What `allocate` gave, and is not yet released. It is not reused while the Loan lives."""
    cdef Loan loan = Loan.__new__(Loan)
    loan.block = block_of(<void*>address)
    atomic_add(&loan.block.holders, 1)
    loan.start, loan.size = <char*>address, loan.block.requested
    return loan


def lend_array(array, bint is_read_only):
    """All the bytes from the lowest element of a caller's array to the highest."""
    cdef Loan loan = Loan.__new__(Loan)
    capsule = array.__array_struct__
    cdef ArrayInterface* data = <ArrayInterface*>PyCapsule_GetPointer(capsule, NULL)
    cdef Span span
    measure(data, &span)
    loan.start, loan.size = span.low, span.high - span.low
    loan.origin = data.data - span.low if loan.size else 0
    loan.owner, loan.is_read_only = array, is_read_only
    return loan
