"""The `native` engine: emitted C, built by the system's compiler and kept on disk.

Lowering and the emitter are imported only when needed, so a pipeline that is on disk pays for
neither.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyhalide.codegen.c import ENTRY
from pyhalide.codegen.c.target import Target, processor_features, runnable_targets
from pyhalide.codegen.sites import Site, passed
from pyhalide.engines import cache as disk
from pyhalide.engines.kernel import C_INTERFACE, Kernel, argument_symbols, slot_format
from pyhalide.engines.native_compiler import Compiler, find_compiler
from pyhalide.engines.native_interface import dump_interface, load_interface
from pyhalide.engines.tools import working_folder
from pyhalide.errors import RunError
from pyhalide.graph import Pipeline
from pyhalide.ir import NOTHING, Allocate, AssertStmt, Has, Program

if TYPE_CHECKING:
    from pyhalide.codegen.c.program import Source

_SIGNATURE_BYTES = hashlib.sha256().digest_size

# The parts of the package that decide what code a snapshot gets.
_COMPILER_SOURCES = ("ir", "graph", "analysis", "host", "lower", "codegen", "engines")


def is_available() -> bool:
    """Whether there is a compiler to try."""
    try:
        find_compiler()
    except RunError:
        return False
    return True


def require_working_compiler() -> None:
    """Raises a RunError unless it can build an empty pipeline, so that none is blamed for that."""
    compiler = find_compiler()
    _build_nothing(compiler, compiler.identity())


@cache
def _build_nothing(compiler: Compiler, identity: str) -> None:
    source = source_of(Program(NOTHING))._replace(uses_libm=True)
    _build(source, compiler, _host(), relaxed_floats=False)


def is_cached(digest: str) -> bool:
    """Whether `compile_pipeline` would find this snapshot on disk."""
    return is_available() and disk.holds(_key(digest, find_compiler()))


def compile_pipeline(pipeline: Pipeline, digest: str) -> tuple[Program, Kernel]:
    """A Kernel, and the Program that says how to call it, which may have no body."""
    compiler = find_compiler()
    key = _key(digest, compiler)
    if found := disk.fetch(key):
        path, data = found
        sites = _LazySites(pipeline, key, signature=data[:_SIGNATURE_BYTES])
        with suppress(RunError):  # it has just been evicted, or the folder forbids running code
            return load_interface(data[_SIGNATURE_BYTES:], pipeline), _load(path, sites)
    program = _lower(pipeline)
    source = source_of(program)
    if _refers_to_python(program):
        return program, _compile_by_text(source, compiler, program.relaxed_floats)
    kernel, library = _build(source, compiler, _host(), program.relaxed_floats)
    disk.store(key, library, _signature(kernel.sites) + dump_interface(program, pipeline))
    return program, kernel


def _refers_to_python(program: Program) -> bool:
    """Whether running it takes Actions or names, which a digest leaves out."""
    ends = (end for box in program.touched.values() for pair in box for end in pair)
    return any(node.has & (Has.INVOKE | Has.QUERY | Has.PROBE) for node in (program.body, *ends))


def _compile_by_text(source: Source, compiler: Compiler, relaxed_floats: bool) -> Kernel:
    """The entry on disk is named after the C itself, so it saves only running the compiler."""
    key = _key(hashlib.sha256(f"{relaxed_floats} {source.text}".encode()).hexdigest(), compiler)
    if found := disk.fetch(key):
        with suppress(RunError):
            return _load(found[0], source.sites, source.funcs)
    kernel, library = _build(source, compiler, _host(), relaxed_floats)
    disk.store(key, library, b"")
    return kernel


def compile_by_text(program: Program) -> Kernel:
    """Compiles a Program that has been through VECTOR_PASSES, unless the cache has its C."""
    return _compile_by_text(source_of(program), find_compiler(), program.relaxed_floats)


def compile_program(program: Program, target: Target | None = None) -> Kernel:
    """Compiles a Program that has been through VECTOR_PASSES, without the cache."""
    target = target or _host()
    return _build(source_of(program, target), find_compiler(), target, program.relaxed_floats)[0]


def source_of(program: Program, target: Target | None = None) -> Source:
    from pyhalide.codegen.c.program import emit

    return emit(program.body, argument_symbols(program), C_INTERFACE, target or _host())


def _host() -> Target:
    return runnable_targets()[-1]


def _lower(pipeline: Pipeline) -> Program:
    from pyhalide.lower import VECTOR_PASSES, lower
    from pyhalide.lower.passes import with_probes

    return lower(pipeline, with_probes(pipeline, VECTOR_PASSES))


def _build(
    source: Source, compiler: Compiler, target: Target, relaxed_floats: bool
) -> tuple[Kernel, bytes]:
    with working_folder() as folder:
        path = compiler.build(source, folder, target, relaxed_floats)
        return _load(path, source.sites, source.funcs), path.read_bytes()


class _Library(ctypes.CDLL):
    """Unloaded once nothing refers to it, since a process can map only so many."""

    def __del__(self, close: Any = sys.modules["_ctypes"].dlclose) -> None:
        if self._handle:
            close(self._handle)


def _load(path: Path, sites: Sequence[Site], funcs: Sequence[str] = ()) -> Kernel:
    try:
        library = _Library(str(path))
        entry = ctypes.addressof(ctypes.c_char.in_dll(library, ENTRY))
    except (OSError, ValueError) as error:
        raise RunError(
            f"Compiled code could not be loaded: {error}. CC must build for this machine, and "
            "TMPDIR must be on a file system that allows running code."
        ) from None
    return Kernel(entry, sites, owner=library, engine="native", funcs=funcs)


class _LazySites(Sequence[Site]):
    """The sites of cached code. Lowering again gives them this snapshot's names and lines."""

    def __init__(self, pipeline: Pipeline, key: str, signature: bytes) -> None:
        self._pipeline, self._key, self._signature = pipeline, key, signature

    @cached_property
    def _sites(self) -> Sequence[Site]:
        sites = source_of(_lower(self._pipeline)).sites
        # What lowering can prove may depend on the order in which Params were made.
        if _signature(sites) != self._signature:
            disk.discard(self._key)
            raise RunError(
                "The pipeline failed a check in cached code that cannot say which. That code has "
                "been dropped, so running the program again will give the cause."
            )
        return sites

    def __getitem__(self, position: Any) -> Any:
        return self._sites[position]

    def __len__(self) -> int:
        return len(self._sites)


def _signature(sites: Sequence[Site]) -> bytes:
    failures = (site for site in sites if isinstance(site, AssertStmt | Allocate))
    shapes = [(site.message.template, *map(slot_format, passed(site))) for site in failures]
    return hashlib.sha256(repr(shapes).encode()).digest()


def _key(digest: str, compiler: Compiler) -> str:
    """The digest covers the float mode. With `-march=native` in CC, every feature may matter."""
    machine = (sys.platform, platform.machine(), _host().name, processor_features())
    return repr((digest, machine, compiler.identity(), sys.version_info[:2], _fingerprint()))


@cache
def _fingerprint() -> str:
    """Of the source itself, since some installers give every file of every version one date."""
    package, total = os.path.dirname(os.path.dirname(__file__)), hashlib.sha256()
    for layer in _COMPILER_SOURCES:
        for folder, subfolders, names in os.walk(os.path.join(package, layer)):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(name for name in names if name.endswith((".py", ".pyc"))):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    total.update(file.read())
    return total.hexdigest()
