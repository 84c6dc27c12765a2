"""The examples in the pages on checking run, and print what the pages say that they do."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def words(text):
    """Names gain a number when another test has used them, and that shifts a table's columns."""
    return re.sub(r"\$\d+|\S*/(?=example)", "", text).split()


def run_examples(page, count, tmp_path, capsys):
    text = (DOCS / page).read_text()
    blocks = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL)
    assert len(blocks) == count
    variables = {}
    for number, (source, shown) in enumerate(blocks):
        path = tmp_path / str(number) / "example.py"
        path.parent.mkdir()
        path.write_text(source)
        exec(compile(source, path, "exec"), variables)
        assert words(capsys.readouterr().out) == words(shown)
    return variables


@pytest.mark.filterwarnings("ignore::pytest.PytestUnknownMarkWarning")
def test_checking(tmp_path, capsys):
    run_examples("checking.md", 10, tmp_path, capsys)["test_a_flat_image_stays_flat"]()


def test_against_halide(tmp_path, capsys):
    pytest.importorskip("halide")
    run_examples("against-halide.md", 1, tmp_path, capsys)
