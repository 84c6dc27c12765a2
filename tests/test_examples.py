"""Each example checks its own answer. It runs as it is, and on Halide with one line changed."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

IMPORT = "import pyhalide as hl\n"
FOLDER = Path(__file__).parent.parent / "examples"
# The demo times pyhalide's own engines, which Halide does not have.
EXAMPLES = sorted(path for path in FOLDER.glob("*.py") if path.name != "sharpen.py")

RUN_EACH = """
import runpy, sys
for path in sys.argv[1:]:
    runpy.run_path(path, run_name="__main__")
    print("finished", path, flush=True)
print("loaded", *{"halide", "pyhalide"} & sys.modules.keys())
"""


@pytest.mark.parametrize("module", ["pyhalide", "halide"])
def test_the_examples_get_their_answers(module, tmp_path):
    if not find_spec(module):
        pytest.skip("Halide is not installed")
    scripts = [tmp_path / example.name for example in EXAMPLES]
    for example, script in zip(EXAMPLES, scripts, strict=True):
        text = example.read_text()
        assert text.count(IMPORT) == 1 and "np.testing.assert_" in text, example
        script.write_text(text.replace(IMPORT, f"import {module} as hl\n"))
    command = [sys.executable, "-W", "error", "-c", RUN_EACH, *scripts]
    child = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert child.returncode == 0, child.stdout + child.stderr
    assert len(re.findall("^finished ", child.stdout, re.MULTILINE)) == len(EXAMPLES) >= 10
    assert child.stdout.endswith(f"loaded {module}\n")
    assert "Warning" not in child.stdout
