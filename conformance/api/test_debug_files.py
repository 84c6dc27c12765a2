"""The files that show a Func's values and a pipeline's statements."""

import struct

import numpy as np
import pytest

pytestmark = pytest.mark.scheduled


def stencil(hl):
    x, y, f, g = hl.Var("x"), hl.Var("y"), hl.Func("producer"), hl.Func("consumer")
    f[x, y] = hl.u16(x + 10 * y)
    g[x, y] = hl.f32(f[x, y] + f[x + 1, y])
    return f.compute_root(), g


def test_a_producer_and_an_output_are_dumped(hl, tmp_path):
    f, g = stencil(hl)
    f.debug_to_file(str(tmp_path / "f.tmp"))
    g.debug_to_file(str(tmp_path / "g.tmp"))
    g.realize([2, 2])
    assert struct.unpack("5i6H", (tmp_path / "f.tmp").read_bytes()) == (
        *(3, 2, 1, 1, 4),
        *(0, 1, 2, 10, 11, 12),
    )
    assert struct.unpack("5i4f", (tmp_path / "g.tmp").read_bytes()) == (2, 2, 1, 1, 0, 1, 3, 21, 23)


@pytest.mark.parametrize(
    ("suffix", "start", "padding"),
    [(".tiff", b"II*\0", 0), (".mat", b"MATLAB 5.0", 4), (".npy", b"\x93NUMPY", 0)],
)
def test_the_suffix_picks_the_format(hl, tmp_path, suffix, start, padding):
    f, g = stencil(hl)
    f.debug_to_file(str(path := tmp_path / f"f{suffix}"))
    g.realize([2, 2])
    assert path.read_bytes().startswith(start)
    assert path.read_bytes().endswith(np.uint16([0, 1, 2, 10, 11, 12]).tobytes() + bytes(padding))


def test_a_dump_that_cannot_be_written(hl, tmp_path):
    f, g = stencil(hl)
    f.debug_to_file(str(tmp_path / "missing" / "f.tmp"))
    with pytest.raises(hl.HalideError, match="Failed to dump function"):
        g.realize([2, 2])


@pytest.mark.parametrize("method", ["compile_to_lowered_stmt", "compile_to_conceptual_stmt"])
def test_statements_as_text_and_html(hl, tmp_path, method):
    _, g = stencil(hl)
    text, page = tmp_path / "g.stmt", tmp_path / "g.html"
    getattr(g, method)(str(text), [])
    getattr(hl.Pipeline(g), method)(str(page), [], hl.StmtOutputFormat.HTML)
    assert "producer" in text.read_text()
    assert "<html" not in text.read_text()
    assert "producer" in page.read_text()
    assert "<html" in page.read_text()
