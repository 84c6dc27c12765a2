"""Follows a page from top to bottom, as a reader would: `python -m tests.docs.follow PAGE`.

CONTRIBUTING.md says what each kind of block means.
"""

import contextlib
import doctest
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.docs.pages import ROOT, blocks_of

_LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def compare(shown, printed):
    printed = re.sub(r"\S*/(?=\w+\.py:\d)", "", printed)
    if not doctest.OutputChecker().check_output(shown, printed, _LOOSELY):
        raise AssertionError(f"The page shows\n\n{shown}\nbut the output is\n\n{printed}")


def run_python(block, variables):
    """It is a file of its own, since reports quote their lines."""
    path = Path(f"line{block.line}", "example.py").absolute()
    path.parent.mkdir()
    path.write_text(block.text, encoding="utf-8")
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        exec(compile(block.text, path, "exec"), variables)
    if block.output is not None:
        compare(block.output, printed.getvalue())


def run_console(block):
    """Status 1 is for a fault that was found, which the page must then show."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode in (0, 1 if shown else 0), f"$ {command}\n{done.stdout}{done.stderr}"
        if shown:
            compare(shown, done.stdout)


def follow(page):
    blocks, variables = list(blocks_of(page)), {"__name__": "example"}
    for at, block in enumerate(blocks):
        print(f"{page}:{block.line}", flush=True)
        if name := block.file_name:
            assert any(name in later.text for later in blocks[at + 1 :]), f"Nothing runs {name}."
            Path(name).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            run_python(block, variables)
        elif block.language == "console":
            run_console(block)


if __name__ == "__main__":
    page = Path(sys.argv[1]).resolve()
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    os.environ["CI"] = "true"  # Hypothesis is then seeded, and has no deadlines
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(ROOT / "examples" / "cat.png", folder)
        follow(page)
