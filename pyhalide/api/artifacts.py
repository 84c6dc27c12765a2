"""The contents of each kind of file that a pipeline is compiled to, and writing them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pyhalide.aot import header, source, toolchain
from pyhalide.aot.library import Library
from pyhalide.api import tools
from pyhalide.api.arguments import ArgumentLike, checked_arguments
from pyhalide.api.context import expect
from pyhalide.api.enums import OutputFileType as Kind
from pyhalide.api.libraries import check_stands_alone, fail, library_of
from pyhalide.api.observing import statement
from pyhalide.api.target import Target, get_target_from_environment
from pyhalide.api.target_names import spelling

if TYPE_CHECKING:
    from pyhalide.api.running import Runner

Paths = Mapping[Kind, str | os.PathLike[str]]
Makers = Mapping[Kind, Callable[[], str | bytes]]


def target_to_compile(target: Target | None) -> Target:
    """With no machine, a Target adds its features to that of the environment."""
    if target is not None and not expect(Target, target)._has_unknowns():
        return target
    result = get_target_from_environment()
    result.set_features(target._features if target else ())
    return result


class _Code:
    """C, and what the compiler makes of it. Each is made when it is first wanted."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def name(self) -> str:
        return "runtime"

    def _emit(self) -> str:
        return source.runtime()

    @cached_property
    def _text(self) -> str:
        return self._emit()

    @cached_property
    def _toolchain(self) -> toolchain.Toolchain:
        arch, system = spelling(self.target.arch), spelling(self.target.os)
        return toolchain.Toolchain(toolchain.Machine(arch, self.target.bits, system))

    @cached_property
    def _object(self) -> bytes:
        return self._toolchain.compile(self._text, self.name)

    def makers(self) -> Makers:
        return {
            Kind.assembly: lambda: self._toolchain.compile(self._text, self.name, to_assembly=True),
            Kind.c_source: lambda: self._text,
            Kind.object: lambda: self._object,
            Kind.static_library: lambda: toolchain.archive(self._object, self.name),
        }


class _Pipeline(_Code):
    def __init__(
        self, runner: Runner, arguments: Sequence[ArgumentLike], name: str, target: Target
    ) -> None:
        super().__init__(target)
        self._runner, self._arguments, self._name = runner, checked_arguments(arguments), name

    @cached_property
    def _library(self) -> Library:
        return library_of(self._runner.frozen(), self._arguments, self._name, self.target)

    @property
    def name(self) -> str:
        return self._library.name

    def _emit(self) -> str:
        check_stands_alone(self._library.pipeline)
        try:
            return source.source(self._library)
        except source.NameInUse:
            fail(
                f"The C for this pipeline has its own use for {self.name}.", "Pass another fn_name."
            )

    def _statement(self, *, is_html: bool, is_conceptual: bool) -> Callable[[], str]:
        return lambda: statement(self._runner, self._arguments, self.target, is_html, is_conceptual)

    def makers(self) -> Makers:
        return {
            **super().makers(),
            Kind.c_header: lambda: header.header(self._library),
            Kind.registration: lambda: header.registration(self._library),
            Kind.hlpipe: lambda: tools.serialized(self._runner),
            Kind.stmt: self._statement(is_html=False, is_conceptual=False),
            Kind.stmt_html: self._statement(is_html=True, is_conceptual=False),
            Kind.conceptual_stmt: self._statement(is_html=False, is_conceptual=True),
            Kind.conceptual_stmt_html: self._statement(is_html=True, is_conceptual=True),
        }


def write_pipeline(
    runner: Runner,
    paths: Paths,
    arguments: Sequence[ArgumentLike],
    name: str,
    target: Target | None,
) -> None:
    _write(_Pipeline(runner, arguments, name, target_to_compile(target)).makers(), paths)


def write_runtime(paths: Paths, target: Target | None) -> None:
    _write(_Code(target_to_compile(target)).makers(), paths)


def _write(makers: Makers, paths: Paths) -> None:
    """No file is touched until the contents of all of them have been made."""
    if not isinstance(paths, Mapping):
        raise TypeError(f"The outputs are a dict from OutputFileType to path, not {paths!r}.")
    places: dict[str, Kind] = {}
    for kind, path in paths.items():
        if expect(Kind, kind) not in makers:
            offered = ", ".join(sorted(one.name for one in makers))
            fail(f"The output {kind.name} is not available.", f"Choose among {offered}.")
        if (other := places.setdefault(os.path.realpath(path), kind)) is not kind:
            fail(
                f"Both {other.name} and {kind.name} would go to {path}.", "Give each its own file."
            )
    contents = {Path(path): makers[kind]() for kind, path in paths.items()}
    for path, data in contents.items():
        try:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        except OSError as error:
            fail(f"Could not write {path}: {error.strerror}.", "Give a path that can be written.")
