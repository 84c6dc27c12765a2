"""The contents of each kind of file that a pipeline is compiled to, and writing them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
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


def write_pipeline(
    runner: Runner,
    paths: Paths,
    arguments: Sequence[ArgumentLike],
    name: str,
    target: Target | None,
) -> None:
    listed, chosen = checked_arguments(arguments), target_to_compile(target)
    library = library_of(runner.frozen(), listed, name, chosen)
    shown = partial(statement, runner, listed, chosen)
    makers: Makers = {
        **_compiled(partial(_source, library), library.name, chosen),
        Kind.c_header: partial(header.header, library),
        Kind.registration: partial(header.registration, library),
        Kind.hlpipe: partial(tools.serialized, runner),
        Kind.stmt: partial(shown, is_html=False, is_conceptual=False),
        Kind.stmt_html: partial(shown, is_html=True, is_conceptual=False),
        Kind.conceptual_stmt: partial(shown, is_html=False, is_conceptual=True),
        Kind.conceptual_stmt_html: partial(shown, is_html=True, is_conceptual=True),
    }
    _write(makers, paths)


def write_runtime(paths: Paths, target: Target | None) -> None:
    _write(_compiled(source.runtime, "runtime", target_to_compile(target)), paths)


def _source(library: Library) -> str:
    check_stands_alone(library.pipeline)
    try:
        return source.source(library)
    except source.NameInUse as error:
        problem = f"The C for this pipeline has its own use for the name {error}."
    fail(problem, "Give that function another.")


def _compiled(emit: Callable[[], str], name: str, target: Target) -> Makers:
    """C, and what the system's tools make of it. Each is made at most once."""
    machine = toolchain.Machine(spelling(target.arch), target.bits, spelling(target.os))
    text = cache(emit)
    code = cache(lambda: toolchain.compile_for(machine, text(), name))
    return {
        Kind.c_source: text,
        Kind.assembly: lambda: toolchain.compile_for(machine, text(), name, to_assembly=True),
        Kind.object: code,
        Kind.static_library: lambda: toolchain.archive(code(), name),
    }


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
