"""Pipelines as .hlpipe files. Only reading or writing one needs the flatbuffers package."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Literal, overload

from pyhalide.api.context import caller, expect
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.pipeline import Pipeline
from pyhalide.errors import HalideError
from pyhalide.formats.limits import Unfit
from pyhalide.formats.read_parameters import read_parameters
from pyhalide.formats.reading import read_pipeline
from pyhalide.formats.schema import Record
from pyhalide.formats.writing import write_pipeline
from pyhalide.ir import Location

__all__ = ["deserialize_parameters", "deserialize_pipeline", "serialize_pipeline"]

_Path = str | os.PathLike[str]
_Parameters = dict[str, Parameter]
_LONGEST_CAUSE = 400


# fmt: off
@overload
def serialize_pipeline(
    pipeline: Pipeline, *, get_params: Literal[False] | None = None,
) -> bytes: ...
@overload
def serialize_pipeline(
    pipeline: Pipeline, *, get_params: Literal[True],
) -> tuple[bytes, _Parameters]: ...
@overload
def serialize_pipeline(
    pipeline: Pipeline, filename: _Path, *, get_params: bool | None = None,
) -> _Parameters | None: ...
# fmt: on
def serialize_pipeline(
    pipeline: Pipeline, filename: _Path | None = None, *, get_params: bool | None = None
) -> bytes | tuple[bytes, _Parameters] | _Parameters | None:
    """Writes definitions, schedule and Buffers to a file, or with no filename, returns the bytes.

    Params and ImageParams are only declared. `get_params` also returns them, by name, as
    `deserialize_pipeline` takes them.
    """
    _require_flatbuffers()
    from pyhalide.formats.encoding import encode

    if not isinstance(pipeline, Pipeline) and hasattr(pipeline, "output_buffers"):
        pipeline = Pipeline(pipeline)
    snapshot = expect(Pipeline, pipeline)._runner.frozen().snapshot
    task = "write the pipeline" + ("" if filename is None else f" to {filename}")
    with _in_one_line(task, caller()):
        record, parameters = write_pipeline(snapshot)
        data = encode(record)
        if filename is None:
            return (data, parameters) if get_params else data
        Path(filename).write_bytes(data)
    return parameters if get_params else None


def deserialize_pipeline(
    data: bytes | _Path | None = None,
    user_params: Mapping[str, Parameter] = {},
    *,
    filename: _Path | None = None,
    allow_externs: Collection[str] = (),
    allow_files: Collection[_Path] = (),
) -> Pipeline:
    """The Pipeline in some bytes or a file, as Funcs whose schedule can be read and changed.

    Each of `user_params` takes the place of the file's Param or ImageParam of that name. The
    pipeline calls only the native functions in `allow_externs`, and `debug_to_file` writes only to
    the paths in `allow_files`.
    """
    if isinstance(allow_externs, str) or isinstance(allow_files, (str, os.PathLike)):
        raise TypeError("allow_externs and allow_files are lists, even of one name.")
    with _opened(data if filename is None else filename, caller()) as record:
        return read_pipeline(record, user_params, allow_externs, allow_files)


def deserialize_parameters(
    data: bytes | _Path | None = None, *, filename: _Path | None = None
) -> _Parameters:
    """A new Parameter for each that some bytes or a file declare, by name."""
    with _opened(data if filename is None else filename, caller()) as record:
        return read_parameters(record, {})


def _require_flatbuffers() -> None:
    try:
        import_module("flatbuffers")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            ".hlpipe files need the flatbuffers package: pip install 'pyhalide[formats]'",
            name=error.name,
        ) from error


@contextmanager
def _opened(source: object, location: Location) -> Iterator[Record]:
    _require_flatbuffers()
    from pyhalide.formats.decoding import decode, read_file

    if isinstance(source, (bytes, bytearray, memoryview)):
        with _in_one_line("load the pipeline", location):
            yield decode(bytes(source))
    elif isinstance(source, (str, os.PathLike)):
        with _in_one_line(f"load {os.fspath(source)}", location):
            yield decode(read_file(source))
    else:
        raise TypeError(f"Expected bytes or the name of a file, not {type(source).__name__}.")


@contextmanager
def _in_one_line(task: str, location: Location) -> Iterator[None]:
    """Drops the API's `location` and remedy, which are of Python that a file's user never wrote."""
    try:
        yield
    except (Unfit, HalideError, OSError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else str(error)
        if isinstance(error, HalideError):
            cause = cause.removeprefix(f"{location}: ").partition("\n")[0]
        cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in f"Can't {task}: {cause}")
        raise HalideError(text) from None
