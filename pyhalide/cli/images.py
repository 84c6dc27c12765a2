"""Image files as planar arrays: [y, x] if grey, and otherwise [c, y, x].

imageio's usual decoder, Pillow, cuts colour to 8 bits without a word, so deeper files go to others.
"""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    import imageio.v3 as imageio
    import netpbmfile
    import png
    import tifffile
    from PIL import Image
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"Images need the {error.name} package: pip install 'pyhalide[imageio]'", name=error.name
    ) from error

Array = NDArray[Any]

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint16)
_TIFF, _NETPBM = (".tif", ".tiff"), (".pgm", ".ppm")
_PNG_DEPTH_AT = 24
_MEANINGS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGBA"}
_CHANNELS = {".png": (1, 2, 3, 4), ".pgm": (1,), ".ppm": (3,), ".webp": (1, 3, 4)}
_CHANNELS |= dict.fromkeys(_TIFF, _CHANNELS[".png"])


def decode(content: bytes) -> Array:
    """The first frame, upright, with palettes looked up. The content says what format it is in."""
    if content.startswith(png.signature) and content[_PNG_DEPTH_AT] == 16:
        width, height, rows, _ = png.Reader(bytes=content).read()
        pixels = np.array(list(rows), np.uint16).reshape(height, width, -1)
    elif content.startswith((b"P2", b"P3", b"P5", b"P6")):
        pixels = netpbmfile.imread(io.BytesIO(content))
    elif content.startswith((b"II*", b"MM\0*")):
        pixels = _decode_tiff(content)
    else:
        pixels = _decode_with_pillow(content)
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    return np.asarray(planes if planes[1:].size else planes[0], pixels.dtype.newbyteorder("="))


def _decode_tiff(content: bytes) -> Array:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        # Pillow knows more kinds of compression and of colour.
        if page.dtype in (bool, _BYTE) or (page.dtype == _WORD and page.axes == "YX"):
            return _decode_with_pillow(content)
        return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()


def _decode_with_pillow(content: bytes) -> Array:
    try:
        file = imageio.imopen(content, "r", plugin="pillow")
    except OSError:
        raise ValueError("it is neither a .npy file nor an image of a known format") from None
    with file:
        about = file.metadata(index=0)
        if about["mode"].startswith(("I", "F")):  # deep grey
            return file.read(index=0, rotate=True)
        mode = "L" if about["mode"] in ("1", "L", "LA") else "RGB"
        has_alpha = about["mode"] in ("LA", "PA", "RGBA") or "transparency" in about
        return file.read(index=0, mode=mode + "A" * has_alpha, rotate=True)


def channels_of(planes: Array) -> int:
    return len(planes) if planes.ndim == 3 else 1


def describe(planes: Array) -> str:
    return f"an image in {_MEANINGS.get(channels_of(planes), 'many channels')}"


def narrowed(planes: Array, channels: int) -> Array:
    """With that many channels if the rest say nothing: alpha is opaque, or the colours are grey."""
    held = channels_of(planes)
    if channels not in (1, 3) or not channels < held <= 4:
        return planes
    colours = planes[:-1] if held in (2, 4) else planes
    is_opaque = (planes[len(colours) :] == _white(planes.dtype)).all()
    return colours[:channels] if is_opaque and (channels == 3 or _is_grey(colours)) else planes


def _is_grey(colours: Array) -> bool:
    return bool((colours == colours[0]).all())


def rescaled(data: Array, dtype: np.dtype[Any]) -> Array:
    """Keeps black and white. NaN is black."""
    if data.dtype == dtype:
        return data
    scaled = data.astype(np.float64) * _white(dtype) / _white(data.dtype)
    if dtype.kind == "f":
        return scaled.astype(dtype)
    highest = np.nextafter(_white(dtype) + 1.0, 0)  # the largest int64 is not a float64
    return np.asarray(np.clip(np.rint(np.nan_to_num(scaled)), 0, highest) // 1, dtype)


def _white(dtype: np.dtype[Any]) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def check_holds(path: str, dtype: np.dtype[Any], shape: tuple[int, ...], converts: bool) -> None:
    """Raises ValueError unless `encode` can write such an array."""
    suffix = Path(path).suffix.lower()
    if Image.registered_extensions().get(suffix) not in Image.SAVE:
        raise ValueError("its suffix is not .npy, .npz or that of an image, such as .png")
    channels = shape[0] if len(shape) == 3 else 1
    allowed = _CHANNELS.get(suffix, (1, 3))
    if len(shape) not in (2, 3) or channels not in allowed or not all(shape):
        raise ValueError(
            f"the output has the size {'x'.join(map(str, shape[::-1])) or 'of a scalar'}, but a "
            f"{suffix} image is WxH or WxHxC, with {' or '.join(map(str, allowed))} channels. "
            "Write it to a .npy file"
        )
    if dtype not in (depths := _depths(suffix)) and not converts:
        raise ValueError(
            f"the output is {dtype}, but a {suffix} image holds {' or '.join(map(str, depths))}. "
            "Pass --convert to rescale it, or write it to a .npy file"
        )


def _depths(suffix: str) -> tuple[np.dtype[Any], ...]:
    if suffix in _TIFF:
        return _BYTE, _WORD, np.dtype(np.float32)
    return (_BYTE, _WORD) if suffix in (".png", *_NETPBM) else (_BYTE,)


def encode(planes: Array, suffix: str) -> bytes:
    """A type that the format cannot hold is rescaled to 8 bits."""
    planes = planes if planes.dtype in _depths(suffix) else rescaled(planes, _BYTE)
    channels, (height, width) = channels_of(planes), planes.shape[-2:]
    pixels = np.moveaxis(planes, 0, 2) if channels > 1 else planes.reshape(height, width)
    pixels, file = np.ascontiguousarray(pixels), io.BytesIO()
    has_alpha, is_grey = channels in (2, 4), channels < 3
    if suffix == ".png" and pixels.dtype == _WORD:
        writer = png.Writer(width, height, greyscale=is_grey, alpha=has_alpha, bitdepth=16)
        writer.write_packed(file, map(bytes, pixels.astype(">u2")))
    elif suffix in _NETPBM:
        netpbmfile.imwrite(
            file, pixels, magicnumber="P5" if is_grey else "P6", maxval=_white(pixels.dtype)
        )
    elif suffix in _TIFF:
        colours = "minisblack" if is_grey else "rgb"
        extras = ["unassalpha"] if has_alpha else None
        layout = "contig" if channels > 1 else None
        tifffile.imwrite(
            file, pixels, photometric=colours, extrasamples=extras, planarconfig=layout
        )
    else:
        imageio.imwrite(file, pixels, plugin="pillow", extension=suffix, is_batch=False)
    return file.getvalue()
