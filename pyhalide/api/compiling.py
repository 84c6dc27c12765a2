"""Compiling Funcs and Pipelines to files, for programs that have no Python."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, overload

from pyhalide.api.arguments import ArgumentLike
from pyhalide.api.enums import OutputFileType
from pyhalide.api.target import Target

if TYPE_CHECKING:
    from pyhalide.api.running import Runner

_Path = str | os.PathLike[str]
_Arguments = Sequence[ArgumentLike]

# What follows the base name of a file.
SUFFIXES = {
    OutputFileType.assembly: ".s",
    OutputFileType.c_header: ".h",
    OutputFileType.c_source: ".halide_generated.c",
    OutputFileType.conceptual_stmt: ".conceptual.stmt",
    OutputFileType.conceptual_stmt_html: ".conceptual.stmt.html",
    OutputFileType.hlpipe: ".hlpipe",
    OutputFileType.object: ".o",
    OutputFileType.registration: ".registration.cpp",
    OutputFileType.static_library: ".a",
    OutputFileType.stmt: ".stmt",
    OutputFileType.stmt_html: ".stmt.html",
}


class Exportable:
    """How Funcs and Pipelines become C functions."""

    @property
    def _runner(self) -> Runner:
        raise NotImplementedError

    def compile_to(
        self,
        outputs: Mapping[OutputFileType, _Path],
        arguments: _Arguments,
        fn_name: str,
        target: Target | None = None,
    ) -> None:
        """Writes each kind of file to its path, for a C function that returns 0 or an error code.

        The function takes `arguments`, and then a halide_buffer_t for each output. Any Buffer that
        the pipeline reads and `arguments` lacks is copied into it. An empty `fn_name` stands for
        the name of the first output. The target is by default what HL_TARGET says, or the host.
        """
        from pyhalide.api.artifacts import write_pipeline

        write_pipeline(self._runner, outputs, arguments, fn_name, target)

    def compile_to_c(
        self,
        filename: _Path,
        arguments: _Arguments,
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes C that needs no other file. It takes no compiler. See `compile_to`."""
        self._compile_one(OutputFileType.c_source, filename, arguments, fn_name, target)

    def compile_to_header(
        self,
        filename: _Path,
        arguments: _Arguments,
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes the function's declaration, for C and C++. See `compile_to`."""
        self._compile_one(OutputFileType.c_header, filename, arguments, fn_name, target)

    @overload
    def compile_to_object(
        self, filename: _Path, arguments: _Arguments, target: Target | None = None
    ) -> None: ...
    @overload
    def compile_to_object(
        self, filename: _Path, arguments: _Arguments, fn_name: str, target: Target | None = None
    ) -> None: ...
    def compile_to_object(  # type: ignore[misc]
        self,
        filename: _Path,
        arguments: _Arguments,
        fn_name: str | Target = "",
        target: Target | None = None,
    ) -> None:
        """Writes an object file, made by the C compiler that CC names. See `compile_to`."""
        self._compile_one(OutputFileType.object, filename, arguments, fn_name, target)

    @overload
    def compile_to_assembly(
        self, filename: _Path, arguments: _Arguments, target: Target | None = None
    ) -> None: ...
    @overload
    def compile_to_assembly(
        self, filename: _Path, arguments: _Arguments, fn_name: str, target: Target | None = None
    ) -> None: ...
    def compile_to_assembly(  # type: ignore[misc]
        self,
        filename: _Path,
        arguments: _Arguments,
        fn_name: str | Target = "",
        target: Target | None = None,
    ) -> None:
        """Writes the assembly that the C compiler makes for `compile_to_object`."""
        self._compile_one(OutputFileType.assembly, filename, arguments, fn_name, target)

    def compile_to_file(
        self,
        filename_prefix: _Path,
        arguments: _Arguments,
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes an object file and a header, as PREFIX.o and PREFIX.h. See `compile_to`."""
        paths = paths_for(filename_prefix, [OutputFileType.object, OutputFileType.c_header])
        self.compile_to(paths, arguments, fn_name, target)

    def compile_to_static_library(
        self,
        filename_prefix: _Path,
        arguments: _Arguments,
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes a static library and a header, as PREFIX.a and PREFIX.h. See `compile_to`."""
        paths = paths_for(filename_prefix, [OutputFileType.static_library, OutputFileType.c_header])
        self.compile_to(paths, arguments, fn_name, target)

    def _compile_one(
        self,
        kind: OutputFileType,
        filename: _Path,
        arguments: _Arguments,
        fn_name: str | Target,
        target: Target | None,
    ) -> None:
        """An empty `filename` stands for the name of the function, with the usual suffix."""
        from pyhalide.aot.names import identifier

        if isinstance(fn_name, Target):
            target, fn_name = fn_name, ""
        base = fn_name or identifier(self._runner.outputs[0].name)
        self.compile_to({kind: filename or f"{base}{SUFFIXES[kind]}"}, arguments, fn_name, target)


def paths_for(prefix: _Path, kinds: Sequence[OutputFileType]) -> dict[OutputFileType, str]:
    return {kind: os.fspath(prefix) + SUFFIXES[kind] for kind in kinds}


@overload
def compile_standalone_runtime(filename: _Path, target: Target) -> None: ...
@overload
def compile_standalone_runtime(
    outputs: Mapping[OutputFileType, _Path], target: Target
) -> dict[OutputFileType, _Path]: ...
def compile_standalone_runtime(  # type: ignore[misc]
    filename: _Path | Mapping[OutputFileType, _Path] = "",
    target: Target | None = None,
    *,
    outputs: Mapping[OutputFileType, _Path] | None = None,
) -> dict[OutputFileType, _Path] | None:
    """Writes halide_malloc and the other hooks, which the no_runtime feature leaves out.

    Given one path it writes an object file. Given several by kind, it returns them.
    """
    from pyhalide.api.artifacts import write_runtime

    given = filename if outputs is None else outputs
    write_runtime(given if isinstance(given, Mapping) else {OutputFileType.object: given}, target)
    return dict(given) if isinstance(given, Mapping) else None
