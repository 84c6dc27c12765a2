"""The disk cache: what hits, what misses, and what a hit spares."""

import os
import stat
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import frozen
from pyhalide.codegen.c.target import Target
from pyhalide.engines import cache, executable_for, native, variants
from pyhalide.engines.digest import digest

SCRIPT = """
import sys
import numpy as np
import pyhalide as hl

hl.engines.variants._LONG_RUN = float("inf")
name, size = sys.argv[1], int(sys.argv[2])
x, gain = hl.Var("x"), hl.Param(hl.Int(32), f"{name}_gain", size)
image, f = hl.Buffer(np.arange(size, dtype=np.int32), name=f"{name}_image"), hl.Func(name)
f[x] = image[x] * gain
f.compute_root()
out = hl.Func()
out[x] = f[x] + 1
out.vectorize(x, 4, hl.TailStrategy.RoundUp)
try:
    print(np.asarray(out.realize([3], engine="native")).tolist())
except hl.HalideError as error:
    print(error)
print("lowered" if "pyhalide.lower.passes" in sys.modules else "not lowered")
"""


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(variants, "_LONG_RUN", float("inf"))  # or a stalled run would add an entry
    executable_for.cache_clear()
    return tmp_path / "cache"


def scaled(factor=3):
    x, f = hl.Var("x"), hl.Func()
    f[x] = x * factor
    return f


def run(f):
    executable_for.cache_clear()
    return np.asarray(f.realize([3], engine="native")).tolist()


def is_cached(f):
    return native.is_cached(digest(frozen(f)))


def test_another_process_skips_lowering_and_keeps_its_own_names(compiler, folder, tmp_path):
    def process(name, size, blank_lines):
        script = tmp_path / f"{name}.py"
        script.write_text("\n" * blank_lines + SCRIPT)
        return subprocess.check_output([sys.executable, script, name, str(size)], text=True)

    assert process("first", 4, 0) == "[1, 5, 9]\nlowered\n"
    (entry,) = folder.iterdir()
    inode = entry.stat().st_ino
    assert process("second", 5, 1) == "[1, 6, 11]\nnot lowered\n"
    error = process("third", 2, 100)
    assert "third_image" in error and "third.py:1" in error and "first" not in error
    assert [path.stat().st_ino for path in folder.iterdir()] == [inode]


def test_all_that_decides_the_code_is_in_the_key(compiler, monkeypatch):
    assert not is_cached(scaled())
    assert run(scaled()) == [0, 3, 6]
    assert is_cached(scaled())
    assert not is_cached(scaled(4))
    assert not is_cached(scaled().unroll(hl.Var("x"), 2))
    changes = (
        lambda patch: patch.setenv("CC", f"{native.find_compiler().command[0]} -g"),
        lambda patch: patch.setattr(native, "_host", lambda: Target("another", 16)),
        lambda patch: patch.setattr(native, "_fingerprint", list),
    )
    for change in changes:
        with monkeypatch.context() as patch:
            change(patch)
            assert not is_cached(scaled())


def test_cached_code_never_reports_another_checks_message(compiler, folder, monkeypatch):
    def reader(size):
        x, f = hl.Var("x"), hl.Func()
        f[x] = hl.Buffer(np.arange(size, dtype=np.int32))[x]
        return f

    assert run(reader(3)) == [0, 1, 2]
    lower = native._lower
    extra = ir.AssertStmt(ir.TRUE, ir.Message("Another check."))

    def lower_differently(pipeline):
        program = lower(pipeline)
        return replace(program, body=ir.block(extra, program.body))

    monkeypatch.setattr(native, "_lower", lower_differently)
    with pytest.raises(hl.HalideError, match="running the program again"):
        run(reader(2))
    assert not list(folder.iterdir())


def test_float_modes_are_kept_apart(compiler, folder, monkeypatch):
    run(scaled())
    monkeypatch.setenv("PYHALIDE_FLOATS", "relaxed")
    run(scaled())
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:5000], lambda data: data[::-1]]
)
def test_a_damaged_entry_is_compiled_again(compiler, folder, damage):
    run(scaled())
    (entry,) = folder.iterdir()
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    assert run(scaled()) == [0, 3, 6]
    assert entry.read_bytes() != damaged


def test_a_folder_that_cannot_be_made_costs_only_a_warning(compiler, folder):
    folder.write_text("a file")
    with pytest.warns(RuntimeWarning, match="PYHALIDE_CACHE_DIR"):
        assert run(scaled()) == [0, 3, 6]


def test_so_does_a_relative_one_in_a_deleted_folder(compiler, folder, monkeypatch):
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", "here")
    folder.mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    with pytest.warns(RuntimeWarning, match="PYHALIDE_CACHE_DIR"):
        assert run(scaled()) == [0, 3, 6]


def test_a_pipe_under_an_entry_s_name_is_a_miss(folder):
    cache.store("key", b"library", b"data")
    (entry,) = folder.iterdir()
    entry.unlink()
    os.mkfifo(entry, 0o600)
    assert not cache.holds("key")
    cache.store("key", b"library", b"data")
    assert cache.fetch("key") == (entry, b"data")


def test_entries_are_private(folder):
    cache.store("key", b"library", b"data")
    path, data = cache.fetch("key")
    assert data == b"data" and path.read_bytes().startswith(b"library")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, path)] == [0o700, 0o600]


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    cache.store("key", b"library", b"data")
    folder.chmod(0o777)
    assert cache.fetch("key") is None
    with pytest.warns(RuntimeWarning, match="other users can write"):
        cache.store("another", b"library", b"data")
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "members", "is_used"),
    [("me", [], True), ("staff", [], False), ("me", ["guest"], False)],
)
def test_a_folder_that_a_group_can_write_to(folder, monkeypatch, name, members, is_used):
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_name="me"))
    monkeypatch.setattr("grp.getgrgid", lambda _: SimpleNamespace(gr_name=name, gr_mem=members))
    cache.store("key", b"library", b"data")
    folder.chmod(0o770)
    assert cache.holds("key") == is_used


@pytest.mark.parametrize(("limit", "value"), [("MOST_ENTRIES", 2), ("MOST_BYTES", 2500)])
def test_the_entry_used_longest_ago_goes_first(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    for age, key in enumerate("ab"):
        cache.store(key, bytes(1000), b"")
        os.utime(cache.fetch(key)[0], (age, age))
    cache.fetch("a")
    cache.store("c", bytes(1000), b"")
    assert [cache.holds(key) for key in "abc"] == [True, False, True]


def test_trimming_removes_abandoned_parts_and_nothing_of_anyone_else(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 0)
    folder.mkdir(mode=0o700)
    for name in ("notes.so", f"pyhalide-{'0' * 64}.abc.part"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    cache.store("key", b"library", b"data")
    assert [path.name for path in folder.iterdir()] == ["notes.so"]


def test_code_that_calls_python_is_reused_with_its_own_actions(compiler, folder, capsys):
    def printing(word):
        x, f = hl.Var("x"), hl.Func()
        f[x] = hl.print_when(x == 1, x, word)
        return f

    assert run(printing("first")) == [0, 1, 2]
    (entry,) = folder.iterdir()
    inode = entry.stat().st_ino
    assert run(printing("second")) == [0, 1, 2]
    assert capsys.readouterr().out == "1 first\n1 second\n"
    assert [path.stat().st_ino for path in folder.iterdir()] == [inode]
