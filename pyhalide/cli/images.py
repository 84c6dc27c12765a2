"""Fits the channels and the depth of an image to a pipeline's, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyhalide import ir
from pyhalide.cli.files import Wanted, check_fits
from pyhalide.imageio import _files
from pyhalide.imageio._files import Array, channels_of

_MEANINGS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGBA"}


def fitted(picture: _files.Picture, path: str, wanted: Wanted, converts: bool) -> Array:
    white = picture.white or _white(picture.pixels.dtype)
    data = _narrowed(picture.upright, 1 if wanted.rank == 2 else wanted.channels or 0, white)
    origin = f"{path}, an image in {_MEANINGS.get(channels_of(data), 'many channels')},"
    if channels_of(data) == 1 and (wanted.rank == 2 or wanted.channels == 1):
        data = data.reshape((1,) * (wanted.rank - 2) + data.shape[-2:])
    can_convert = data.ndim == wanted.rank and wanted.type is not ir.BFLOAT16
    if converts and can_convert and data.dtype != wanted.type.dtype:
        data = _rescaled(data, white, wanted.type.dtype)
    check_fits(data, origin, wanted, " Pass --convert to rescale it." if can_convert else "")
    return data


def _narrowed(planes: Array, channels: int, white: int) -> Array:
    """With that many channels if the rest say nothing: alpha is opaque, or the colours are grey."""
    held = channels_of(planes)
    if channels not in (1, 3) or not channels < held <= 4:
        return planes
    colours = planes[:-1] if held in (2, 4) else planes
    is_opaque, is_grey = (planes[len(colours) :] == white).all(), (colours == colours[0]).all()
    return colours[:channels] if is_opaque and (channels == 3 or is_grey) else planes


def _rescaled(data: Array, white: int, dtype: np.dtype[Any]) -> Array:
    """Keeps black and white. NaN is black."""
    scaled = data.astype(np.float64) * _white(dtype) / white
    if dtype.kind == "f":
        return scaled.astype(dtype)
    highest = np.nextafter(_white(dtype) + 1.0, 0)  # the largest int64 is not a float64
    return np.asarray(np.clip(np.rint(np.nan_to_num(scaled)), 0, highest) // 1, dtype)


def _white(dtype: np.dtype[Any]) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def check_holds(suffix: str, type_: ir.Type, extents: tuple[int, ...], converts: bool) -> None:
    """Raises ValueError unless `encoded` can write such an output."""
    if not _files.is_writable(suffix):
        raise ValueError("its suffix is not .npy, .npz or that of an image, such as .png")
    if type_ is ir.BFLOAT16:
        raise ValueError("no image holds bfloat16. Write it to a .npy file")
    channels, allowed = extents[2] if len(extents) == 3 else 1, _files.channels_in(suffix)
    if len(extents) not in (2, 3) or channels not in allowed or not all(extents):
        found = f"has the size {'x'.join(map(str, extents))}" if extents else "is a scalar"
        raise ValueError(
            f"the output {found}, but a {suffix} image is WxH or WxHxC, with "
            f"{' or '.join(map(str, allowed))} channels. Write it to a .npy file"
        )
    if type_.dtype not in (held := _files.types_in(suffix)) and not converts:
        raise ValueError(
            f"the output is {type_.dtype}, but a {suffix} image holds "
            f"{' or '.join(map(str, held))}. Pass --convert to rescale it, or write it to a "
            ".npy file"
        )


def encoded(planes: Array, suffix: str) -> bytes:
    """A type that the format cannot hold is rescaled to 8 bits."""
    if planes.dtype not in _files.types_in(suffix):
        planes = _rescaled(planes, _white(planes.dtype), _files.BYTE)
    return _files.encode(planes, suffix)
