"""The disk cache among other processes, other machines and bad disks."""

import errno
import multiprocessing
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from pyhalide.api.internals import frozen
from pyhalide.engines import cache, native
from pyhalide.engines.digest import digest
from pyhalide.engines.native_compiler import Compiler
from tests.robustness.pipelines import check, slope
from tests.robustness.processes import DEADLINE, in_forks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def run(gain=1):
    """A new Func each time, so only the disk can spare a compile."""
    check(slope(gain), gain, "native")


@pytest.fixture(autouse=True)
def compiles(cache_folder, monkeypatch):
    """The source of each."""
    sources, build = [], Compiler.build

    def note(self, source, *options):
        sources.append(source)
        return build(self, source, *options)

    monkeypatch.setattr(Compiler, "build", note)
    return sources


def suffixes(folder):
    return sorted(path.suffix for path in folder.iterdir())


def limit_stores(monkeypatch):
    """The system lets no file grow past 1,000 bytes while an entry is written."""
    store, limits = cache.store, resource.getrlimit(resource.RLIMIT_FSIZE)

    def limited(*entry):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            store(*entry)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(cache, "store", limited)


def test_eight_processes_miss_and_then_store_at_once(cache_folder, compiles, monkeypatch):
    barrier, store = multiprocessing.get_context("fork").Barrier(8), cache.store
    slope(1).compile_jit(engine="vm")  # so that the children need not import lowering
    assert not native.is_cached(digest(frozen(slope(1))))

    def race():
        monkeypatch.setattr(cache, "store", lambda *entry: (barrier.wait(DEADLINE), store(*entry)))
        run()
        run()  # it loads an entry that the others may be replacing
        assert len(compiles) == 1

    assert in_forks(race, 8) == [0] * 8
    run()
    assert not compiles and suffixes(cache_folder) == [".so"]


def test_eight_processes_evict_what_the_others_are_reading(cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 3)

    def churn():
        for turn in range(100):
            key = str((turn + os.getpid()) % 7)
            cache.store(key, bytes(5000), key.encode() * 100)
            found = cache.fetch(key)
            assert found is None or found[1] == key.encode() * 100

    assert in_forks(churn, 8) == [0] * 8
    assert suffixes(cache_folder) in ([".so"] * count for count in range(4))


def test_a_process_that_is_killed_halfway_through_an_entry(cache_folder, compiles, monkeypatch):
    def die():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        limit_stores(monkeypatch)
        run()

    assert in_forks(die) == [-signal.SIGXFSZ]
    (half,) = cache_folder.iterdir()
    assert half.stat().st_size == 1000
    os.utime(half, (0, 0))
    run()
    run()
    assert len(compiles) == 1 and suffixes(cache_folder) == [".so"]


def test_a_changed_bit_anywhere_is_a_miss(cache_folder, compiles):
    run()
    (entry,) = cache_folder.iterdir()
    content = bytearray(entry.read_bytes())
    content[len(content) // 4] ^= 1
    entry.write_bytes(content)
    run()
    assert len(compiles) == 2

    cache.store("key", b"library", b"data")
    entry, _ = cache.fetch("key")
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert cache.fetch("key") is None


def test_a_sound_entry_under_the_name_of_another_is_a_miss(cache_folder):
    run(1)
    (first,) = cache_folder.iterdir()
    run(2)
    (second,) = set(cache_folder.iterdir()) - {first}
    os.replace(first, second)
    run(2)


def test_a_full_disk(cache_folder, monkeypatch):
    def fill():
        limit_stores(monkeypatch)
        with pytest.warns(RuntimeWarning, match="not being cached"):
            run()

    assert in_forks(fill) == [0]
    assert suffixes(cache_folder) == []


def test_a_read_only_disk_still_serves_what_it_has(compiles, monkeypatch):
    def refuse(*_):  # no mode would stop root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    run(1)
    monkeypatch.setattr("os.utime", refuse)
    monkeypatch.setattr("tempfile.mkstemp", refuse)
    run(1)
    assert len(compiles) == 1
    with pytest.warns(RuntimeWarning, match=os.strerror(errno.EROFS)):
        run(2)


def test_the_entries_of_another_user_are_not_run(compiles, monkeypatch):
    run()
    monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    with pytest.warns(RuntimeWarning, match="belongs to another user"):
        run()
    assert len(compiles) == 2


def test_processors_with_one_instruction_set_each_keep_their_own(compiles, monkeypatch):
    """CC may have -march=native."""
    ours = native.processor_features()
    for features in (ours, [*ours, "ANOTHER"]) * 2:
        monkeypatch.setattr(native, "processor_features", features.copy)
        run()
    assert len(compiles) == 2


def test_a_version_is_known_by_its_text_and_not_by_sizes_or_dates(monkeypatch, tmp_path):
    package, copy, ours = Path(native.__file__).parents[1], tmp_path / "copy", native._fingerprint
    for layer in native._COMPILER_SOURCES:
        shutil.copytree(package / layer, copy / layer, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(native, "__file__", str(copy / "engines/native.py"))
    before, source = ours.__wrapped__(), copy / "codegen/c/functions.py"
    source.touch()
    assert ours.__wrapped__() == before
    dated = source.stat()
    source.write_text(source.read_text().replace("<", ">", 1))
    os.utime(source, ns=(dated.st_atime_ns, dated.st_mtime_ns))
    assert ours.__wrapped__() != before
