"""The manual is true: its code runs and prints what it shows, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.cli.main import make_parser
from tests.docs.pages import PAGES, ROOT, anchors_of, blocks_of, links_of

RUNNABLE = [p for p in PAGES if {"python", "console"} & {b.language for b in blocks_of(p)}]
NEEDS = {'against="halide"': "halide", "host-opencl": "pyopencl"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def follow(page):
    command = [sys.executable, "-m", "tests.docs.follow", page]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


@each(RUNNABLE)
def test_the_code_runs_and_prints_what_is_shown(page):
    code = "".join(block.text for block in blocks_of(page) if block.language == "python")
    for module in (module for words, module in NEEDS.items() if words in code):
        if not find_spec(module):
            pytest.skip(f"{module} is not installed")
    done = follow(page)
    assert done.returncode == 0, f"At {done.stdout.splitlines()[-1:]}\n{done.stderr}"


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ("```python\nprint(a)\n```\n", "NameError"),
        ("```python\nprint(1)\n```\n\n```text\n2\n```\n", "The page shows"),
        ("```console\n$ echo 1\n2\n```\n", "The page shows"),
        ("```console\n$ false\n```\n", "$ false"),
        ("```python\n# unused.py\n```\n", "Nothing runs unused.py"),
    ],
)
def test_a_page_that_is_wrong_fails(tmp_path, blocks, complaint):
    (tmp_path / "page.md").write_text(blocks)
    done = follow(tmp_path / "page.md")
    assert done.returncode == 1 and complaint in done.stderr


@each(PAGES)
def test_the_commands_that_are_not_run_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    scripts = "".join(block.text for block in blocks_of(page) if block.language == "sh")
    for line in scripts.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        while words and "=" in words[0]:
            del words[0]
        match words:
            case ["pyhalide", *arguments]:
                make_parser().parse_args(arguments)
            case ["make", target, *_]:
                assert target in targets
            case ["python", "-m", module, *_] if module.startswith(("tests", "training")):
                assert find_spec(module)
            case ["python", script, *_] if "/" in script:
                assert (ROOT / script).is_file()


@each(PAGES)
def test_links_resolve(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links_of(ROOT / "README.md")}
    assert [page.name for page in PAGES if page not in listed] == ["README.md"]


def test_what_the_readme_says_of_its_bug():
    halide = pytest.importorskip("halide")
    code = next(block.text for block in blocks_of(ROOT / "README.md") if block.language == "python")
    code = code.replace("import pyhalide as hl", "").partition("print(")[0]

    def histogram(module, directive):
        variables = {"hl": module}
        exec(code.replace(".allow_race_conditions()", directive), variables)
        return np.array(variables["histogram"].realize([256]))[:4].tolist(), variables["histogram"]

    with pytest.raises(halide.HalideError, match="allow_race_conditions"):
        histogram(halide, "")
    assert histogram(halide, ".allow_race_conditions()")[0] == [1, 2, 1, 2]
    counts, mended = histogram(hl, ".atomic()")
    assert counts == [1, 3, 1, 3] and hl.check(mended, [256], engines=["vm"]).ok
