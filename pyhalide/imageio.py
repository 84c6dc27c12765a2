"""Reading and writing images as planar arrays, indexed [c, y, x], which Funcs see as [x, y, c].

A grey image is [y, x]. The files are handled by the `imageio` package.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

try:
    import imageio.v2 as imageio
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "pyhalide.imageio needs the imageio package: pip install 'pyhalide[imageio]'",
        name=error.name,
    ) from error

if TYPE_CHECKING:
    from pyhalide.api.buffer import Buffer

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MOST_CHANNELS = 4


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
    """The image in a file, planar. The arguments are those of `imageio.v2.imread`."""
    return copy_to_planar(imageio.imread(uri, format, **kwargs))


def imwrite(uri: Any, im: NDArray[Any] | Buffer, format: str | None = None, **kwargs: Any) -> None:
    """Saves a planar or interleaved image. The other arguments are `imageio.v2.imwrite`'s."""
    imageio.imwrite(uri, copy_to_interleaved(im), format, **kwargs)
