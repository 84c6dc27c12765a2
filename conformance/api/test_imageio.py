"""The imageio submodule: files are interleaved, and arrays are planar."""

from importlib import import_module

import imageio.v3 as iio
import numpy as np

PLANES = np.arange(3 * 5 * 6, dtype=np.uint8).reshape(3, 5, 6)
PIXELS = np.ascontiguousarray(PLANES.transpose(1, 2, 0))


def test_images_round_trip_as_planes(hl, tmp_path):
    io, path = import_module(f"{hl.__name__}.imageio"), tmp_path / "image.png"
    assert hl.imageio is io
    for image in PLANES, PIXELS, hl.Buffer(PLANES):
        io.imwrite(path, image)
        assert np.array_equal(iio.imread(path), PIXELS)
    planes = io.imread(path)
    assert np.array_equal(planes, PLANES) and planes.flags.c_contiguous
    assert hl.Buffer(planes)[5, 0, 1] == 35

    io.imwrite(path, PLANES[0], format="png")
    assert np.array_equal(io.imread(path, format="png"), PLANES[0])


def test_layouts_are_recognised_and_converted(hl):
    io = import_module(f"{hl.__name__}.imageio")
    assert [io.is_interleaved(image) for image in (PIXELS, PLANES, PLANES[0])] == [1, 0, 0]
    for convert, expected in (io.copy_to_planar, PLANES), (io.copy_to_interleaved, PIXELS):
        for image in PLANES, PIXELS:
            assert np.array_equal(convert(image), expected)
