"""Dumps of Funcs, and listings of statements."""

from html.parser import HTMLParser

import numpy as np
import pytest

import pyhalide as hl

x, y = hl.Var("x"), hl.Var("y")


def stencil(name="f"):
    f, g = hl.Func(name), hl.Func("g")
    f[x, y] = x + 10 * y
    g[x, y] = f[x, y] + f[x, y + 1]
    return f, g


def test_a_sliding_window_is_dumped_whole_and_in_order(engine, tmp_path):
    f, g = stencil()
    f.store_root().compute_at(g, y).reorder_storage(y, x).debug_to_file(str(tmp_path / "f.npy"))
    g.realize([2, 3])
    assert np.load(tmp_path / "f.npy").tolist() == [[0, 1], [10, 11], [20, 21], [30, 31]]


def test_a_realization_that_is_skipped_is_not_dumped(engine, tmp_path):
    f, g, rows, path = hl.Func("f"), hl.Func("g"), hl.Param(hl.Int(32), 0), tmp_path / "f.npy"
    f[x, y] = x + 10 * y
    g[x, y] = hl.select(y < rows, f[x, y], 0)
    f.compute_at(g, y).debug_to_file(str(path))
    g.realize([2, 4])
    assert not path.exists()
    rows.set(3)
    g.realize([2, 4])
    assert np.load(path).tolist() == [[20, 21]]
    f.store_root()
    rows.set(0)
    g.realize([2, 4])
    assert np.load(path).tolist() == [[20, 21]]


def test_what_cannot_be_dumped(tmp_path):
    f, g = stencil()
    f.store_root().compute_at(g, y).fold_storage(y, 2).debug_to_file(str(tmp_path / "f.npy"))
    with pytest.raises(hl.ScheduleError, match="storage is folded"):
        g.realize([2, 3], engine="vm")
    pair = hl.lambda_func(x, (x, x))
    pair.debug_to_file(str(tmp_path / "pair.npy"))
    with pytest.raises(hl.ScheduleError, match="multiple values"):
        pair.realize([2], engine="vm")
    assert list(tmp_path.iterdir()) == []


def test_only_the_lowered_statement_is_flat_and_vectorized(tmp_path):
    f, g = stencil()
    f.compute_root().vectorize(x, 4)
    g.compile_to_conceptual_stmt(tmp_path / "before", [])
    g.compile_to_lowered_stmt(tmp_path / "after", [])
    before, after = ((tmp_path / name).read_text() for name in ("before", "after"))
    words = ("realize ", "produce ", "vectorized ", "allocate ", "ramp(")
    assert [word in before for word in words] == [True, True, True, False, False]
    assert [word in after for word in words] == [False, False, False, True, True]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_listing_and_names_stay_text(tmp_path):
    f, _ = stencil('</title><script>"&amp;<img src=x>')
    f.compile_to_lowered_stmt(tmp_path / "text", [])
    f.compile_to_lowered_stmt(tmp_path / "page", [], hl.StmtOutputFormat.HTML)
    page = Page(tmp_path / "page")
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
    for line in (tmp_path / "text").read_text().splitlines():
        assert line.strip() in page.text


def test_a_listing_needs_its_arguments_and_a_place(tmp_path):
    p = hl.Param(hl.Int(32), "gain")
    f = hl.lambda_func(x, x * p)
    with pytest.raises(hl.HalideError, match="gain"):
        f.compile_to_lowered_stmt(tmp_path / "f.stmt", [])
    with pytest.raises(hl.RunError, match="Could not write"):
        f.compile_to_lowered_stmt(tmp_path / "missing" / "f.stmt", [p])
