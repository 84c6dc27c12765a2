"""The examples in docs/checking.md run, and print what the page says that they do."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "checking.md"


def words(text):
    """Names gain a number when another test has used them, and that shifts a table's columns."""
    return re.sub(r"\$\d+|\S*/(?=example)", "", text).split()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnknownMarkWarning")
def test_examples(tmp_path, capsys):
    blocks = re.findall(
        r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE.read_text(), re.DOTALL
    )
    assert len(blocks) == 9
    variables = {}
    for number, (source, shown) in enumerate(blocks):
        path = tmp_path / str(number) / "example.py"
        path.parent.mkdir()
        path.write_text(source)
        exec(compile(source, path, "exec"), variables)
        assert words(capsys.readouterr().out) == words(shown)
    variables["test_a_flat_image_stays_flat"]()
