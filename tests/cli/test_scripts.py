"""SCRIPT.py:NAME."""

import sys
from pathlib import Path

import numpy as np
import pytest

KINDS = """
    f = hl.Func("f")
    f[x] = x * 3
    pipeline, several = hl.Pipeline(f), [f]

    @hl.alias(by_five={"factor": 5})
    @hl.generator("scale")
    class Scale:
        factor = hl.GeneratorParam(3)
        offset = hl.InputScalar(hl.Int(32))
        result = hl.OutputBuffer(hl.Int(32), 1)

        def generate(self):
            self.result[x] = x * self.factor + self.offset

    def make():
        return f

    def choose():
        return Scale

    def forgetful():
        pass

    def needy(size):
        return f
"""


def values(command, arguments):
    assert command(f"run {arguments} --size 3 -o out.npy").ok
    return np.load("out.npy").tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("f", [0, 3, 6]),
        ("pipeline", [0, 3, 6]),
        ("several", [0, 3, 6]),
        ("make", [0, 3, 6]),
        ("Scale --param offset=1", [1, 4, 7]),
        ("choose --param offset=-0x10", [-16, -13, -10]),
        ("scale --param offset=1 --param factor=2", [1, 3, 5]),
        ("by_five --param offset=0", [0, 5, 10]),
    ],
)
def test_what_a_name_may_be(command, script, arguments, expected):
    script(KINDS)
    assert values(command, f"p.py:{arguments}") == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("p.py", "as p.py:NAME. It has these: scale, by_five, f, pipeline, Scale, make, choose"),
        ("p.py:g", "p.py has no g. It has these: scale"),
        ("p.py:x", "p.py:x is of type Var, not a Func"),
        ("p.py:forgetful", "What p.py:forgetful returns is None, not a Func"),
        ("p.py:needy", "must take no arguments, but it is missing a required argument: 'size'"),
        ("p.py:Scale --param factor=big", "GeneratorParam factor: invalid literal"),
        ("p.py:Scale --param facter=2", "has no Param facter. Its Params: offset."),
        ("q.py:f", "Can't load q.py: No such file or directory."),
    ],
)
def test_what_a_name_may_not_be(command, script, arguments, words):
    script(KINDS)
    assert words in command(f"show {arguments}").refusal


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("f = (", "p.py:4: SyntaxError: '(' was never closed"),
        ("def f():\n    return np.zeros(-1)", "p.py:5: ValueError: negative dimensions"),
        ("import absent_module", "p.py:4: ModuleNotFoundError: No module named 'absent_module'"),
        ("raise SystemExit(0)", "p.py:4: the script exits as it is loaded."),
        ("f = hl.Func('f')\nf[x] = y", "p.py:5: "),
        ("f = hl.Func('f')", 'Can\'t realize undefined Func "f".'),
    ],
)
def test_a_failing_script_gets_its_line(command, script, text, start):
    script(text)
    assert command("show p.py:f").refusal.startswith(start)


def test_a_script_runs_as_a_module_beside_its_own(command, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path, sys.path[0]])  # a repeated entry stays too
    (tmp_path / "my code").mkdir()
    Path("my code/neighbour.py").write_text("STEP = 7")
    Path("my code/P.PY").write_text(
        "import sys, halide as hl, halide.imageio\n"
        "from neighbour import STEP\n"
        "assert len(sys.argv) == 1 and __name__ != '__main__'\n"
        "print('chatter')\n"
        "def f():\n"
        "    from halide import Func\n"
        "    g, x = Func('g'), hl.Var('x')\n"
        "    g[x] = x * STEP\n"
        "    return g\n"
    )
    before = sys.modules.get("halide"), [*sys.path, str(Path.cwd() / "my code")], list(sys.argv)
    ended = command("run", "my code/P.PY:f", "--size", "3", "--json").ok
    assert (ended.json["outputs"][0]["highest"], ended.err) == (14, "chatter\n")
    assert (sys.modules.get("halide"), sys.path, sys.argv) == before


@pytest.mark.parametrize(
    ("head", "encoding", "newline"),
    [
        ("", "utf-8-sig", "\r\n"),
        ("", "utf-8", "\r"),
        ("# coding: cp1252\n", "cp1252", "\r\n"),
    ],
)
def test_a_script_is_read_as_python_reads_it(command, head, encoding, newline):
    text = head + "import halide as hl\nx, f = hl.Var(), hl.Func('é€')\nf[x] = x"
    Path("p.py").write_bytes(text.replace("\n", newline).encode(encoding))
    assert command("run p.py:f --size 3").ok.out.startswith("é€: int32 3, values 0 to 2")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_script_that_python_cannot_read_says_to_use_utf_8(command, encoding):
    Path("p.py").write_bytes("import halide as hl\nf = hl.Func('é')\n".encode(encoding))
    assert "UTF-8" in command("show p.py:f").refusal


def test_a_submodule_of_halide_is_ours_and_not_a_copy(command):
    Path("p.py").write_text(
        "import halide.imageio, pyhalide.imageio\n"
        "from halide.imageio import imread\n"
        "assert imread is pyhalide.imageio.imread and imread.__module__ == 'pyhalide.imageio'\n"
        "f = halide.Func(); f[()] = 1"
    )
    assert command("run p.py:f").ok


def test_a_script_that_changes_folder_does_not_move_the_files(command, script, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    script("import os; os.chdir('elsewhere'); f = hl.lambda_func(x, x)")
    assert command("run p.py:f --size 2 -o out.npy").ok
    assert np.load(tmp_path / "out.npy").tolist() == [0, 1]


def test_an_extern_stage_imports_as_it_runs_and_is_not_undefined(command, script):
    script("LEVELS = np.int32([4, 5])", "late_neighbour.py")
    script("""
        f = hl.Func("f")
        f.define_extern(lambda _: __import__("late_neighbour").LEVELS, [], hl.Int(32), 1)
    """)
    ended = command("run p.py:f --size 2").ok
    assert "values 4 to 5" in ended.out and ended.err == ""
