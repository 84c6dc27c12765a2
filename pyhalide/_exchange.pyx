"""The parts of the buffer protocol and of DLPack that Python code cannot reach.

It is apart from `_fast` so that importing pyhalide loads no OpenMP.
"""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

# DLPack's DLTensor. A capsule from before version 1 starts with one.
cdef struct Tensor:
    char* data
    int32_t device_kind
    int32_t device_number
    int32_t dimensions
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in elements, or NULL for a dense array
    uint64_t offset

cdef struct VersionedTensor:
    uint32_t major
    uint32_t minor
    void* manager
    void* deleter
    uint64_t flags
    Tensor tensor

cdef enum:
    READ_ONLY = 1


@cython.auto_pickle(False)
cdef class Exporter:
    """Gives a subclass the buffer protocol of its `__array__()`, even before Python 3.12."""

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyObject_GetBuffer(self.__array__(), view, flags)


def has_buffer_protocol(value):
    return PyObject_CheckBuffer(value)


cdef Tensor* tensor_in(capsule, uint64_t* flags) except NULL:
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        flags[0] = 0
        return <Tensor*>PyCapsule_GetPointer(capsule, "dltensor")
    cdef VersionedTensor* held = <VersionedTensor*>PyCapsule_GetPointer(
        capsule, "dltensor_versioned"
    )
    if held.major != 1:
        raise BufferError(f"The array is in version {held.major} of DLPack, not version 1.")
    flags[0] = held.flags
    return &held.tensor


def describe(capsule):
    """(device kind, (code, bits, lanes), (address, is read-only), shape, strides or None).

    The capsule is not consumed, so it owns the memory for as long as it lives.
    """
    cdef uint64_t flags
    cdef Tensor* tensor = tensor_in(capsule, &flags)
    cdef int rank = tensor.dimensions
    return (
        tensor.device_kind,
        (tensor.code, tensor.bits, tensor.lanes),
        (<size_t>tensor.data + tensor.offset, bool(flags & READ_ONLY)),
        tuple([tensor.shape[d] for d in range(rank)]),
        tuple([tensor.strides[d] for d in range(rank)]) if tensor.strides else None,
    )


def set_type_code(capsule, uint8_t code):
    cdef uint64_t flags
    tensor_in(capsule, &flags).code = code
