"""The pytest plugin, run on suites of its own, and the explanations that it gives."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.oracle import assert_same, explain_mismatch

SUITE = """
import os
import numpy as np
import pytest
import pyhalide as hl

def ramp():
    f, x, y = hl.Func(), hl.Var(), hl.Var()
    f[x, y] = x + 10 * y
    return f.realize([3, 2])

@pytest.mark.each_engine
def test_marked(request):
    assert request.node.name == f"test_marked[{os.environ['PYHALIDE_ENGINE']}]"

def test_fixture(pyhalide_engine):
    assert os.environ["PYHALIDE_ENGINE"] == pyhalide_engine

@pytest.mark.each_engine("reference")
def test_left_with_no_engine():
    assert False

def test_plain():
    assert "PYHALIDE_ENGINE" not in os.environ

@pytest.mark.each_engine("vm")
def test_array_equal():
    got, wanted = ramp(), np.array([[0, 1, 2], [10, 11, 99]])
    assert np.array_equal(got, wanted)

@pytest.mark.each_engine("vm")
def test_allclose():
    np.testing.assert_allclose(ramp(), [[0, 77, 2.1], [10, 11, 12]], atol=0.5)
"""


def run_pytest(folder, text, *options):
    (folder / "test_user.py").write_text(text)
    environment = {
        **os.environ,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, "-m", "pytest", "-p", "pytest_pyhalide", "-v", *options]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_tests_run_on_each_engine_and_mismatches_are_explained(tmp_path):
    output = run_pytest(tmp_path, SUITE, "--pyhalide-engines=algorithm,vm", "--strict-markers")
    assert "2 failed, 5 passed, 1 skipped in" in output  # and no warning
    assert "test_marked[algorithm] PASSED" in output and "test_fixture[vm] PASSED" in output
    assert "result[2, 1] is 12, not 99" in output
    assert "result[1, 0] is 1, not 77" in output and "result[2, 0]" not in output


def test_a_suite_that_does_not_use_it_imports_nothing_for_it(tmp_path):
    heavy = {"numpy", "pyhalide", "hypothesis"}
    suite = f"import sys\ndef test_it():\n    assert {heavy}.isdisjoint(sys.modules)"
    assert "1 passed" in run_pytest(tmp_path, suite)


def test_a_test_that_cannot_run_on_each_engine_does_not_pass(tmp_path):
    suite = (
        "import pytest, unittest\n"
        "@pytest.mark.each_engine\n"
        "class Old(unittest.TestCase):\n"
        "    def test_it(self): pass"
    )
    assert "each_engine needs a test that pytest can parametrize" in run_pytest(tmp_path, suite)


def test_an_unknown_engine(tmp_path):
    assert "not 'gpu'" in run_pytest(tmp_path, "", "--pyhalide-engines=gpu")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ([10, 11], "In dimension 0, only from 15 to 16, out of 5 to 16."),
        ([3, 7, 11], "In dimension 0, only at 8 plus a multiple of 4."),
    ],
)
def test_a_pattern_in_the_wrong_cells_is_pointed_out(columns, words):
    expected = np.zeros((2, 12))
    actual = hl.Buffer(expected.copy())
    actual.set_min([5, 0])
    np.asarray(actual)[:, columns] = 1
    assert explain_mismatch(actual, expected).splitlines()[0].endswith(words)


def test_assert_same():
    assert_same(np.array([np.nan, 1.0]), [np.nan, 1.01], rtol=0.1)
    with pytest.raises(AssertionError, match=r"x first, are \[3, 2\], not \[2, 3\]"):
        assert_same(np.zeros((2, 3)), np.zeros((3, 2)))
