"""Compiled pipelines on disk, one file each.

A file is a shared library, followed by data that the loader ignores and a checksum. It appears by a
rename, so processes can share the folder without locks. The cache only ever saves time: a file that
is damaged is a miss, and a folder that cannot be used gives a warning.
"""

from __future__ import annotations

import grp
import hashlib
import os
import pwd
import re
import stat
import struct
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 256 << 20
MOST_ENTRIES = 2048
_ABANDONED_AFTER_SECONDS = 3600

# The folder may hold other things, so only files with our kind of name are ever removed.
_OURS = re.compile(r"pyhalide-[0-9a-f]{64}\.(so|\w+\.part)")
_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def location() -> Path:
    if chosen := os.environ.get("PYHALIDE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "pyhalide").absolute()


def _check_private(path: Path) -> None:
    """Whoever can write here can run code in this process."""
    status = path.stat()
    if status.st_uid != os.geteuid():
        raise PermissionError(f"{path} belongs to another user")
    is_shared = status.st_mode & stat.S_IWGRP and not _is_personal(status.st_gid)
    if is_shared or status.st_mode & stat.S_IWOTH:
        raise PermissionError(f"other users can write to {path}")


def _is_personal(group_id: int) -> bool:
    """Many systems give each user a group of the same name, and let it write to new folders."""
    try:
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    return {group.gr_name, *group.gr_mem} == {user.pw_name}


def _path(key: str) -> Path:
    return location() / f"pyhalide-{hashlib.sha256(key.encode()).hexdigest()}.so"


def holds(key: str) -> bool:
    """Whether `fetch` is likely to succeed. It reads no file."""
    try:
        path = _path(key)
        _check_private(path.parent)
        _check_private(path)
    except OSError:
        return False
    return path.is_file()


def fetch(key: str) -> tuple[Path, bytes] | None:
    """The library and the data that were stored under `key`."""
    if not holds(key):
        return None
    path = _path(key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    content, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if _checksum(key, content) != checksum:
        return None
    with suppress(OSError):  # a read-only cache still serves
        os.utime(path)
    (length,) = _LENGTH.unpack(content[-_LENGTH.size :])
    return path, content[length : -_LENGTH.size]


def store(key: str, library: bytes, data: bytes) -> None:
    content = library + data + _LENGTH.pack(len(library))
    try:
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _check_private(path.parent)
        handle, partial = tempfile.mkstemp(".part", f"{path.stem}.", path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(content + _checksum(key, content))
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)
        _trim(path.parent)
    except OSError as error:
        warnings.warn(
            f"Compiled code is not being cached: {error}. "
            "Set PYHALIDE_CACHE_DIR to a folder that only you can write to.",
            RuntimeWarning,
            stacklevel=2,
        )


def discard(key: str) -> None:
    with suppress(OSError):
        _path(key).unlink()


def usage() -> tuple[int, int]:
    """How many entries there are, and their bytes."""
    sizes = []
    for path in location().glob("pyhalide-*.so"):
        with suppress(OSError):  # another process has just removed it
            sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _trim(folder: Path) -> None:
    """Removes the files that were used longest ago, and what dead processes left half written."""
    entries = []
    for entry in os.scandir(folder):
        if _OURS.fullmatch(entry.name):
            with suppress(FileNotFoundError):  # another process is trimming too
                status = entry.stat()
                if entry.name.endswith(".so"):
                    entries.append((status.st_mtime_ns, status.st_size, entry.path))
                elif time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                    os.unlink(entry.path)
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        total += size
        if count >= MOST_ENTRIES or total > MOST_BYTES:
            Path(path).unlink(missing_ok=True)
