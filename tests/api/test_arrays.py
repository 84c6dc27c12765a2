"""Other libraries' arrays go in and out without a copy, by the buffer protocol or DLPack."""

import array
import ctypes
import gc
import hashlib
import weakref

import numpy as np
import pytest

import pyhalide as hl

x, y = hl.vars("x y")
HAS_VERSIONED_DLPACK = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("device_number", ctypes.c_int32),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


def header_of(capsule):
    return Header.from_address(_pointer_in(capsule, b"dltensor"))


class Tensor:
    """It has only DLPack. Like most tensors, it is also a sequence of its rows."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]


class OldTensor(Tensor):
    """It predates version 1 of DLPack, and may change what the header says."""

    def __init__(self, data, /, **header):
        self.data, self.header = data, header

    def __dlpack__(self, stream=None):
        capsule = self.data.__dlpack__()
        for name, value in self.header.items():
            setattr(header_of(capsule), name, value)
        return capsule


@pytest.fixture(params=[Tensor, OldTensor, memoryview])
def foreign(request):
    return request.param


def grid():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


def doubling():
    image, f = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func()
    f[x, y] = 2 * image[x, y]
    return image, f


@pytest.mark.parametrize(
    "data",
    [grid(), grid().T, grid()[::-1, 1::2], grid()[1:2], grid()[:0], np.array(5, np.int8)],
    ids=["dense", "transposed", "stepped", "one row", "empty", "scalar"],
)
def test_a_buffer_shares_the_memory(foreign, data):
    seen = np.asarray(hl.Buffer(foreign(data)))
    assert (seen.dtype, seen.shape, seen.tolist()) == (data.dtype, data.shape, data.tolist())
    assert seen.flags.writeable and (np.shares_memory(seen, data) or not data.size)


@pytest.mark.parametrize("code", "bhiqBHIQefd")
def test_each_type_goes_in_and_out(foreign, code):
    data = np.arange(3).astype(code)
    buffer = hl.Buffer(foreign(data))
    assert buffer.type() == hl.Buffer(data).type()
    for back in np.from_dlpack(buffer), np.asarray(memoryview(buffer)):
        assert back.dtype == data.dtype and back.ctypes.data == data.ctypes.data


@pytest.mark.parametrize(
    ("type_", "code", "bits", "values"),
    [
        (hl.BFloat(16), 4, np.array([0x3FC0, 0xC000], np.uint16), [1.5, -2.0]),
        (hl.Bool(), 6, np.array([1, 0], np.uint8), [True, False]),
    ],
)
def test_types_that_numpy_may_not_exchange(type_, code, bits, values):
    buffer = hl.Buffer(OldTensor(bits, code=code))
    assert (buffer.type(), [buffer[0], buffer[1]]) == (type_, values)
    capsule = buffer.__dlpack__()
    header = header_of(capsule)
    assert (header.code, header.bits, header.data) == (code, 8 * bits.itemsize, bits.ctypes.data)


def test_the_standard_library_has_arrays_too():
    for data in bytearray([1, 2]), array.array("d", [1, 2]), (ctypes.c_int16 * 2)(1, 2):
        hl.Buffer(data)[1] = 7
        assert list(data) == [1, 7]


@pytest.mark.parametrize("engine", ["algorithm", "reference", "vm"])
def test_realize_reads_and_fills_them(foreign, engine):
    (image, f), given = doubling(), grid()
    image.set(foreign(given))
    given += 1  # after it was bound
    for ask in lambda one: one, lambda one: [one]:
        out = np.zeros((4, 3), np.float32).T
        assert f.realize(ask(foreign(out)), engine=engine) is None
        assert out.tolist() == (2 * given).tolist()


def test_a_callable_takes_them_on_every_call(foreign):
    image, f = doubling()
    call = f.compile_to_callable([image], engine="vm")
    for step in range(4):  # the later ones take the shortcut
        given, out = grid() + step, np.zeros((3, 4), np.float32)
        call(foreign(given), foreign(out))
        assert out.tolist() == (2 * given).tolist()
    with pytest.raises(hl.HalideError, match="type of the buffer passed in is int32"):
        call(foreign(grid().view(np.int32)), foreign(out))


def test_a_row_of_ints_gives_sizes_unless_it_is_the_dst(foreign):
    f, row = hl.lambda_func(x, x + 10), np.array([2], np.int32)
    for given in row, foreign(row):
        row[0] = 2
        assert np.asarray(f.realize(given)).tolist() == [10, 11]
        assert f.realize(dst=given) is None and row.tolist() == [10]
    assert f.realize([np.int64(3)]).width() == 3


def test_the_other_takers_of_arrays(foreign):
    edged = hl.BoundaryConditions.repeat_edge(foreign(grid()))
    assert np.asarray(edged.realize([5, 1])).tolist() == [[0, 1, 2, 3, 3]]

    negated = hl.Func()
    negated.define_extern(lambda _, data: -data, [foreign(grid())], hl.Float(32), 2)
    assert negated.realize([4, 3])[3, 2] == -11

    image, f = doubling()
    f.infer_input_bounds(foreign(grid()))
    assert (image.get().width(), image.get().height()) == (4, 3)
    assert hl.check(f, foreign(grid())).ok
    slope = hl.propagate_adjoints(f, foreign(grid()))[image]
    assert np.asarray(slope.realize([4, 3])).tolist() == (2 * grid()).tolist()


def test_the_memory_lives_as_long_as_its_last_user_and_no_longer(foreign):
    data = grid().copy()
    alive, buffer = weakref.ref(data), hl.Buffer(foreign(data))
    views = [np.from_dlpack(buffer), memoryview(buffer), buffer.__dlpack__()]
    del data, buffer
    while views:
        gc.collect()
        assert alive() is not None
        views.pop()
    gc.collect()
    assert alive() is None


def test_a_result_has_the_buffer_protocol():
    result = hl.lambda_func(x, y, hl.u8(10 * y + x)).realize([3, 2])
    view = memoryview(result)
    assert (view.format, view.tolist()) == ("B", [[0, 1, 2], [10, 11, 12]])
    assert hashlib.md5(result).digest() == hashlib.md5(bytes([0, 1, 2, 10, 11, 12])).digest()
    view[1, 2] = 99
    assert result[2, 1] == 99
    with pytest.raises(hl.HalideError, match="no memory"):
        memoryview(hl.Buffer.make_bounds_query(hl.UInt(8), [3]))


@pytest.mark.parametrize("foreign", [memoryview, *[Tensor] * HAS_VERSIONED_DLPACK])
def test_read_only_memory_stays_so(foreign):
    (image, f), data = doubling(), grid()
    data.flags.writeable = False
    image.set(foreign(data))
    assert f.realize([4, 3])[1, 0] == 2 and memoryview(image.get()).readonly
    with pytest.raises(ValueError, match="read-only"):
        f.realize(foreign(data))


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"device": 2}, "OldTensor is on a device"),
        ({"code": 5}, "Unsupported Buffer type"),
        ({"lanes": 4}, "Unsupported Buffer type"),
        ({"data": None}, "no memory"),
    ],
)
def test_what_cannot_be_shared_is_refused(header, words):
    with pytest.raises(ValueError, match=words):
        hl.Buffer(OldTensor(grid(), **header))


def test_a_tensor_whose_memory_has_the_wrong_sign_is_refused():
    tensor = Tensor(grid())
    tensor.is_neg = lambda: True
    with pytest.raises(ValueError, match="resolve_neg"):
        hl.Buffer(tensor)


def test_a_library_that_refuses_gives_its_own_reason():
    class Tracked:
        def __dlpack__(self, **options):
            raise BufferError("use detach()")

    image, f = doubling()
    for take in hl.Buffer, image.set, f.realize:
        with pytest.raises(BufferError, match="use detach"):
            take(Tracked())
