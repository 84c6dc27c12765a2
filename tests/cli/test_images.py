"""Images as people save them. Each is written by one library and must arrive unchanged."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import png
import pytest
import tifffile
from PIL import Image, ImageOps

import pyhalide.cli
import pyhalide.imageio

DEEP = np.random.default_rng(0).integers(0, 65536, (3, 4, 4), np.uint16)  # [y, x, c]
PIXELS = (DEEP >> 8).astype(np.uint8)
GREY, RGB = PIXELS[..., 0], PIXELS[..., :3]


@pytest.fixture
def copy(command, script):
    def run(arguments, type_="UInt(8)", rank=3, demand=""):
        at = ", ".join("xyc"[:rank])
        image = f"hl.ImageParam(hl.{type_}, {rank}, 'a')"
        script(f"a, f = {image}, hl.Func('f'); f[{at}] = a[{at}]{demand}")
        return command(f"run p.py:f {arguments}")

    return run


@pytest.fixture
def arrives(copy):
    def check(path, pixels, **options):
        type_ = f"{'Float' if pixels.dtype.kind == 'f' else 'UInt'}({8 * pixels.itemsize})"
        assert copy(f"--input {path} -o out.npy", type_, pixels.ndim, **options).ok
        planes = np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels
        np.testing.assert_array_equal(np.load("out.npy"), planes)

    return check


def first(pixels, channels):
    return np.ascontiguousarray(pixels[..., :channels] if channels > 1 else pixels[..., 0])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("pixels", [PIXELS, DEEP], ids=["8", "16"])
def test_every_depth_and_number_of_channels(arrives, pixels, channels):
    pixels, mode = first(pixels, channels), ["L", "LA", "RGB", "RGBA"][channels - 1]
    png.from_array(pixels.reshape(3, -1), f"{mode};{8 * pixels.itemsize}").save("A.PNG")
    arrives("A.PNG", pixels)
    kind = {"photometric": "rgb" if channels > 2 else "minisblack", "byteorder": ">"}
    extra = {"extrasamples": ["unassalpha"]} if channels % 2 == 0 else {}
    tifffile.imwrite("a.Tiff", pixels, **kind, **extra)
    arrives("a.Tiff", pixels)
    if channels % 2:
        head = f"P{5 + channels // 3}\n# a comment\n4 3\n{np.iinfo(pixels.dtype).max}\n"
        Path("a.pnm").write_bytes(head.encode() + pixels.astype(f">u{pixels.itemsize}").tobytes())
        arrives("a.pnm", pixels)


@pytest.mark.parametrize("suffix", ["png", "GIF", "bmp", "tif"])
def test_a_palette_is_looked_up(arrives, suffix):
    image = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    image.putpalette(RGB.tobytes())
    image.save(f"a.{suffix}")
    arrives(f"a.{suffix}", RGB)


def test_a_palette_keeps_its_transparency(arrives):
    image = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    image.putpalette(RGB.tobytes())
    image.save("a.png", transparency=PIXELS[..., 3].tobytes())
    arrives("a.png", PIXELS)


def test_other_ways_of_saving(arrives):
    Image.fromarray(GREY > 99).save("bits.png")
    arrives("bits.png", np.uint8(255) * (GREY > 99))
    Image.fromarray(RGB).save("misnamed.jpg", "PNG")
    arrives("misnamed.jpg", RGB)
    Image.fromarray(RGB).save("packed.tif", compression="tiff_lzw")
    arrives("packed.tif", RGB)
    Image.fromarray(DEEP[..., 0]).save("packed.tif", compression="tiff_lzw")
    arrives("packed.tif", DEEP[..., 0])
    Image.fromarray(RGB).convert("CMYK").save("print.tif")
    arrives("print.tif", RGB)
    floats = RGB / np.float32(7)
    tifffile.imwrite("a.tif", np.moveaxis(floats, 2, 0), photometric="rgb", planarconfig="separate")
    arrives("a.tif", floats)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "colour"])
def test_a_photograph_is_turned_upright(arrives, pixels, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    Image.fromarray(pixels).save("a.JPEG", exif=tags)
    with Image.open("a.JPEG") as saved:
        arrives("a.JPEG", np.asarray(ImageOps.exif_transpose(saved)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_decoder_turns_its_image_upright(arrives, orientation):
    def upright(pixels):
        places = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
        places.getexif()[0x0112] = orientation
        return pixels.reshape(12, *pixels.shape[2:])[np.asarray(ImageOps.exif_transpose(places))]

    tags = Image.Exif()
    tags[0x0112] = orientation
    palette = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    palette.putpalette(RGB.tobytes())
    for name in "a.png", "a.tif":
        palette.save(name, exif=tags)
        arrives(name, upright(RGB))
    Image.fromarray(DEEP[..., 0]).save("a.png", exif=tags)
    arrives("a.png", upright(DEEP[..., 0]))
    tifffile.imwrite("a.tif", DEEP[..., :3], extratags=[(0x0112, 3, 1, orientation)])
    arrives("a.tif", upright(DEEP[..., :3]))


@pytest.mark.parametrize("byteorder", "<>")
def test_tiffs_beyond_pillow_arrive_whole(arrives, byteorder):
    tifffile.imwrite("a.tif", DEEP[..., :3], bigtiff=True, byteorder=byteorder)
    arrives("a.tif", DEEP[..., :3])
    bands = np.dstack([PIXELS, GREY])
    tifffile.imwrite("a.tif", bands, photometric="minisblack", planarconfig="contig")
    arrives("a.tif", bands)
    Image.fromarray(GREY / np.float32(7)).save("a.tif", compression="tiff_lzw")
    arrives("a.tif", GREY / np.float32(7))


@pytest.mark.parametrize(
    ("pixels", "options", "words"),
    [
        (DEEP, {"photometric": "separated"}, "16-bit SEPARATED"),
        (DEEP[..., 0], {"photometric": "miniswhite"}, "16-bit MINISWHITE"),
        (DEEP, {"photometric": "rgb", "extrasamples": ["assocalpha"]}, "premultiplied"),
        (DEEP, {"photometric": "minisblack", "volumetric": True}, "a volume"),
    ],
)
def test_a_deep_tiff_is_never_taken_for_other_colours(copy, pixels, options, words):
    tifffile.imwrite("a.tif", pixels, **options)
    assert words in copy("--input a.tif", "UInt(16)", pixels.ndim).refusal


def test_the_rest_of_netpbm(arrives, copy):
    Path("two.pgm").write_bytes(b"".join(b"P5 4 3 255\n" + g.tobytes() for g in (GREY, ~GREY)))
    arrives("two.pgm", GREY)
    head = b"P7\nWIDTH 4\nHEIGHT 3\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n"
    Path("a.pam").write_bytes(head + PIXELS.tobytes())
    arrives("a.pam", PIXELS)
    for magic, floats in (b"PF", RGB / np.float32(7)), (b"Pf", GREY / np.float32(7)):
        Path("a.pfm").write_bytes(magic + b"\n4 3\n-1.0\n" + floats[::-1].astype("<f4").tobytes())
        arrives("a.pfm", floats)
    Path("ten.pgm").write_bytes(b"P5 2 1 1023\n" + np.array([0, 1023], ">u2").tobytes())
    arrives("ten.pgm", np.uint16([[0, 1023]]))
    assert copy("--input ten.pgm --convert -o out.npy", "Float(32)", 2).ok
    assert np.load("out.npy").tolist() == [[0, 1]]


@pytest.mark.parametrize("name", ["a.PNG", "a.ppm", "a.tif"])
def test_the_module_keeps_deep_colour_as_the_command_does(arrives, name):
    planes = np.moveaxis(np.tile(DEEP[..., :3], (2, 2, 1)), 2, 0).copy()
    pyhalide.imageio.imwrite(name, planes)
    arrives(name, np.moveaxis(planes, 0, 2))
    with open(name, "rb") as file:
        for uri in name, Path(name), *([file, Path(name).read_bytes()] * (name != "a.tif")):
            read = pyhalide.imageio.imread(uri)
            assert read.flags.c_contiguous and np.array_equal(read, planes)
    pyhalide.imageio.imwrite(name, np.uint8(planes >> 8))
    with open(name, "rb") as file:
        assert np.array_equal(pyhalide.imageio.imread(file), planes >> 8)


def test_a_decoder_adds_no_lines_of_its_own(copy):
    """In a process of its own, since pytest catches what libraries log."""
    assert copy("--size 40x30x3 -o a.tif", "UInt(16)").ok
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:200])
    arguments = [sys.executable, "-m", "pyhalide", "run", "p.py:f", "--input", "a.tif"]
    ended = subprocess.run(arguments, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)


def test_channels_that_say_nothing_go_if_they_must(arrives, copy):
    for mode in "P", "LA", "RGB", "RGBA":
        Image.fromarray(GREY).convert(mode).save("a.png")
        arrives("a.png", GREY)
    three = "; a.dim(2).set_extent(3)"
    Image.fromarray(RGB).convert("RGBA").save("a.png")
    arrives("a.png", RGB, demand=three)
    Image.fromarray(PIXELS).save("a.png")
    words = "a.png has the size 4x3x4, but input a wants 3 in dimension 2."
    assert copy("--input a.png", demand=three).refusal == words


def test_a_mismatch_says_what_was_found_and_what_was_wanted(copy):
    Image.fromarray(RGB).save("a.png")
    Image.fromarray(GREY).save("g.png")
    found = "a.png, an image in RGB, is uint8 of size 4x3x3, but input a wants"
    assert copy("--input a.png --convert", rank=2).refusal == f"{found} uint8 with 2 dimensions."
    words = f"{found} float32 with 3 dimensions. Pass --convert to rescale it."
    assert copy("--input a.png", "Float(32)").refusal == words
    assert (
        "grey, is uint8 of size 4x3, but input a wants uint8 with 3"
        in copy("--input g.png").refusal
    )


@pytest.mark.parametrize(
    ("type_", "scale"), [("Float(32)", 1 / 255), ("UInt(16)", 257), ("UInt(64)", (2**64 - 1) / 255)]
)
def test_converting_keeps_black_and_white(copy, type_, scale):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(ramp).save("a.png")
    assert copy("--input a.png --convert -o out.npy -o out.bmp", type_, 2).ok
    np.testing.assert_allclose(np.load("out.npy"), ramp * float(scale), 1e-7)
    with Image.open("out.bmp") as written:
        assert np.array_equal(written, ramp)


def test_converting_clips_what_an_image_cannot_show(copy):
    np.save("a.npy", np.float32([[-1, np.nan, 0.5, 2, np.inf]]))
    words = "the output is float32, but a .png image holds uint8 or uint16. Pass --convert"
    assert words in copy("--input a.npy -o out.png", "Float(32)", 2).refusal
    assert copy("--input a.npy -o out.png --convert", "Float(32)", 2).ok
    with Image.open("out.png") as written:
        assert np.asarray(written).tolist() == [[0, 0, 128, 255, 255]]


@pytest.mark.parametrize(
    ("suffix", "channels"),
    [*((s, c) for s in ("PNG", "tif") for c in (1, 2, 3, 4)), ("pgm", 1), ("ppm", 3)],
)
@pytest.mark.parametrize("pixels", [PIXELS, DEEP], ids=["8", "16"])
def test_an_output_is_written_without_loss(arrives, copy, pixels, suffix, channels):
    np.save("a.npy", np.moveaxis(pixels[..., :channels], 2, 0))
    assert copy(f"--input a.npy -o out.{suffix}", f"UInt({8 * pixels.itemsize})").ok
    arrives(f"out.{suffix}", first(pixels, channels))


def test_an_output_that_is_no_such_image_is_refused_before_the_run(copy):
    assert (
        "4x3x4, but a .jpg image is WxH or WxHxC, with 1 or 3"
        in copy("--size 4x3x4 -o a.jpg").refusal
    )
    assert "has the size 4, but a .png image" in copy("--size 4 -o a.png", rank=1).refusal
    assert copy("--size 4x3x3 -o a.JPG").ok
    with Image.open("a.JPG") as written:
        assert (written.format, written.size) == ("JPEG", (4, 3))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "ppm"])
@pytest.mark.parametrize("type_", ["UInt(8)", "UInt(16)"])
def test_a_truncated_image_is_refused_in_one_line(copy, suffix, type_):
    assert copy(f"--size 40x30x3 -o a.{suffix} --convert", type_).ok
    whole = Path(f"a.{suffix}").read_bytes()
    for length in 0, 10, len(whole) // 2:
        Path("a").write_bytes(whole[:length])
        assert copy("--input a --convert", type_).refusal.startswith("Can't read a: ")


def test_a_missing_package_is_named_with_its_extra(copy, monkeypatch):
    Image.fromarray(RGB).save("a.png")
    for package, name in (pyhalide.cli, "images"), (pyhalide.imageio, "_files"):
        monkeypatch.delitem(sys.modules, f"{package.__name__}.{name}", raising=False)
        monkeypatch.delattr(package, name, raising=False)
    monkeypatch.setitem(sys.modules, "png", None)
    assert "pip install 'pyhalide[imageio]'" in copy("--input a.png").refusal
