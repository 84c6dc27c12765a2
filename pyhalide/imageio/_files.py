"""Image files as planar arrays: [y, x] if grey, and otherwise [c, y, x].

imageio's usual decoder, Pillow, cuts colour to 8 bits without a word, so deeper files go to others.
"""

from __future__ import annotations

import io
import logging
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhalide.imageio import _is_deep_png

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

BYTE, WORD = np.dtype(np.uint8), np.dtype(np.uint16)
_TIFF, _NETPBM = (".tif", ".tiff"), (".pgm", ".ppm")
_CHANNELS = {".png": (1, 2, 3, 4), ".pgm": (1,), ".ppm": (3,), ".webp": (1, 3, 4)}
_CHANNELS |= dict.fromkeys(_TIFF, _CHANNELS[".png"])
_UPRIGHT, _UPSIDE_DOWN = 1, 4

# It would print each thing that is wrong with a damaged file, and then raise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Picture(NamedTuple):
    """`orientation` is as in Exif. `white` is None unless the file has less than a type's range."""

    pixels: Array
    orientation: int = _UPRIGHT
    white: int | None = None

    @property
    def planes(self) -> Array:
        planes = np.moveaxis(np.atleast_3d(self.pixels), 2, 0)
        return np.asarray(planes if planes[1:].size else planes[0], planes.dtype.newbyteorder("="))

    @property
    def upright(self) -> Array:
        planes = self.planes.swapaxes(-1, -2) if self.orientation in (5, 6, 7, 8) else self.planes
        planes = np.flip(planes, -1) if self.orientation in (2, 3, 6, 7) else planes
        return np.flip(planes, -2) if self.orientation in (3, 4, 7, 8) else planes


def decode(content: bytes) -> Picture:
    """The first frame, with palettes looked up. The content says what format it is in."""
    if content.startswith((b"P2", b"P3", b"P5", b"P6", b"P7", b"PF", b"Pf")):
        return _decode_netpbm(content)
    if content.startswith((b"II*", b"II+", b"MM\0*", b"MM\0+")):
        return _decode_tiff(content)
    picture = _decode_with_pillow(content)
    if _is_deep_png(content):
        width, height, rows, _ = png.Reader(bytes=content).read()
        return picture._replace(pixels=np.array(list(rows), WORD).reshape(height, width, -1))
    return picture


def _decode_with_pillow(content: bytes) -> Picture:
    try:
        file = imageio.imopen(content, "r", plugin="pillow")
    except OSError:
        raise ValueError("it is neither a .npy file nor an image of a known format") from None
    with file:
        about = file.metadata(index=0)
        has_alpha = about["mode"] in ("LA", "PA", "RGBA") or "transparency" in about
        mode = ("L" if about["mode"] in ("1", "L", "LA") else "RGB") + "A" * has_alpha
        is_deep_grey = about["mode"].startswith(("I", "F"))
        pixels = file.read(index=0) if is_deep_grey else file.read(index=0, mode=mode)
        # Reading turns a TIFF, and only a TIFF. imageio's own turning mixes up a palette's axes.
        about = file.metadata(index=0, exclude_applied=False)
        return Picture(pixels, about.get("Orientation", _UPRIGHT))


def _decode_netpbm(content: bytes) -> Picture:
    with netpbmfile.NetpbmFile(io.BytesIO(content)) as file:
        pixels = file.asarray().reshape(-1, file.height, file.width, file.depth)[0]
        if pixels.dtype.kind == "f":
            return Picture(pixels, _UPSIDE_DOWN)
        return Picture(pixels, white=file.maxval)


def _decode_tiff(content: bytes) -> Picture:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        if not file.pages:
            raise ValueError("it is a TIFF file that is cut short or has no image")
        page = file.pages.first
        if page.imagedepth > 1:
            raise ValueError("it holds a volume. Save it as a .npy file")
        colours, bits = tifffile.PHOTOMETRIC(page.photometric).name, page.bitspersample
        if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            colours += " with premultiplied alpha"
        is_plain = colours in ("MINISBLACK", "RGB")
        is_whole = bits in (8, 16, 32, 64) and page.compression in tifffile.TIFF.DECOMPRESSORS
        # Pillow knows more kinds of compression and of colour.
        if not (is_plain and is_whole) and (bits <= 8 or (is_plain and page.axes == "YX")):
            return _decode_with_pillow(content)._replace(white=4095 if bits == 12 else None)
        if not is_plain:
            raise ValueError(f"its colours are {bits}-bit {colours}. Save it as plain RGB or grey")
        pixels = np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()
        return Picture(pixels, page.tags.valueof("Orientation", _UPRIGHT))


def channels_of(planes: Array) -> int:
    return len(planes) if planes.ndim == 3 else 1


def is_writable(suffix: str) -> bool:
    return Image.registered_extensions().get(suffix) in Image.SAVE


def channels_in(suffix: str) -> tuple[int, ...]:
    return _CHANNELS.get(suffix, (1, 3))


def types_in(suffix: str) -> tuple[np.dtype[Any], ...]:
    if suffix in _TIFF:
        return BYTE, WORD, np.dtype(np.float32)
    return (BYTE, WORD) if suffix in (".png", *_NETPBM) else (BYTE,)


def encode(planes: Array, suffix: str) -> bytes:
    """The format must hold that type and that many channels."""
    channels, (height, width) = channels_of(planes), planes.shape[-2:]
    pixels = np.moveaxis(planes, 0, 2) if channels > 1 else planes.reshape(height, width)
    pixels, file = np.ascontiguousarray(pixels), io.BytesIO()
    has_alpha, is_grey = channels in (2, 4), channels < 3
    if suffix == ".png" and pixels.dtype == WORD:
        writer = png.Writer(width, height, greyscale=is_grey, alpha=has_alpha, bitdepth=16)
        writer.write_packed(file, map(bytes, pixels.astype(">u2")))
    elif suffix in _NETPBM:
        white = np.iinfo(pixels.dtype).max
        netpbmfile.imwrite(file, pixels, magicnumber="P5" if is_grey else "P6", maxval=white)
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
