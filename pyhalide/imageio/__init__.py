"""Reading and writing images as planar arrays, indexed [c, y, x], which Funcs see as [x, y, c].

A grey image is [y, x]. The files are handled by the `imageio` package.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

try:
    import imageio.v2 as imageio
    from imageio.core.request import Request
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "pyhalide.imageio needs the imageio package: pip install 'pyhalide[imageio]'",
        name=error.name,
    ) from error

if TYPE_CHECKING:
    from pyhalide.api.buffer import Buffer

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MOST_CHANNELS = 4
_PPM_HEAD = re.compile(rb"P[36](?:(?:\s|#.*\n)+(?P<white>\d+)){3}\s")


def is_interleaved(im: NDArray[Any] | Buffer) -> bool:
    """Whether it looks like [y, x, c]: three axes, the last dense and at most four long."""
    array = np.asarray(im)
    return (
        array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS and array.strides[2] == array.itemsize
    )


def copy_to_interleaved(im: NDArray[Any] | Buffer) -> NDArray[Any]:
    """A copy with the axes [y, x, c]. One that is interleaved or not 3-D keeps its axes."""
    array = np.asarray(im)
    is_planar = array.ndim == 3 and not is_interleaved(array)
    return array.transpose(1, 2, 0).copy() if is_planar else array.copy("K")


def copy_to_planar(im: NDArray[Any] | Buffer) -> NDArray[Any]:
    """A copy with the axes [c, y, x]. One that is not interleaved keeps its axes."""
    array = np.asarray(im)
    return array.transpose(2, 0, 1).copy() if is_interleaved(array) else array.copy("K")


def imread(uri: Any, format: str | None = None, **kwargs: Any) -> NDArray[Any]:
    """The image in a file, planar. The arguments are those of `imageio.v2.imread`.

    With no `kwargs`, colour of 16 bits keeps them all.
    """
    with _opened(uri, "r") as request:
        head = b"" if kwargs else request.firstbytes
        if _is_deep_png(head) or _is_deep_ppm(head):
            from pyhalide.imageio._files import decode

            return np.ascontiguousarray(decode(request.get_file().read()).planes)
    return copy_to_planar(imageio.imread(uri, format, **kwargs))


def imwrite(uri: Any, im: NDArray[Any] | Buffer, format: str | None = None, **kwargs: Any) -> None:
    """Saves a planar or interleaved image. The other arguments are `imageio.v2.imwrite`'s."""
    pixels = copy_to_interleaved(im)
    if pixels.dtype == np.uint16 and pixels.ndim == 3 and not kwargs:
        from pyhalide.imageio._files import channels_in, encode

        with _opened(uri, "w") as request:
            suffix = f".{format.lower().lstrip('.')}" if format else request.extension
            if suffix in (".png", ".ppm") and pixels.shape[2] in channels_in(suffix):
                content = encode(pixels.transpose(2, 0, 1), suffix)
                request.get_file().write(content)
                return
    imageio.imwrite(uri, pixels, format, **kwargs)


@contextmanager
def _opened(uri: Any, mode: str) -> Iterator[Any]:
    request: Any = Request(uri, mode)
    try:
        yield request
    finally:
        request.finish()


def _is_deep_png(head: bytes) -> bool:
    """Whether it has 16 bits and more than one channel."""
    return head.startswith(b"\x89PNG") and head[24:26] in (b"\x10\2", b"\x10\4", b"\x10\6")


def _is_deep_ppm(head: bytes) -> bool:
    """Or whether it may be, behind a long comment."""
    found = _PPM_HEAD.match(head)
    return int(found["white"]) > 255 if found else head.startswith((b"P3", b"P6"))
