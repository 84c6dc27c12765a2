"""Runs a user's script, and finds the pipeline in it."""

from __future__ import annotations

import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from pyhalide.api import generators
from pyhalide.api.func import Func
from pyhalide.api.generator_context import GeneratorContext
from pyhalide.api.generator_members import GeneratorParam
from pyhalide.api.generators import REGISTRY, Generator, Registration
from pyhalide.api.pipeline import Pipeline
from pyhalide.api.target import get_jit_target_from_environment
from pyhalide.cli.command import UsageError, listed
from pyhalide.cli.files import accessing
from pyhalide.errors import HalideError

_MODULE = "__pyhalide__"


def pipeline_in(path: str, name: str, params: dict[str, str]) -> Pipeline:
    """Removes from `params` those that are a Generator's settings."""
    with accessing(path, "load"):
        try:
            decode_source(Path(path).read_bytes())
        except (SyntaxError, UnicodeError) as error:
            raise ValueError(f"Python can't decode it ({error}). Save it as UTF-8") from None
    with _surroundings(path), _blaming(path):
        members = runpy.run_path(path, run_name=_MODULE)
        members = {**REGISTRY, **members}
        if name not in members:
            problem = f"{path} has no {name}." if name else f"Name a pipeline, as {path}:NAME."
            raise UsageError(f"{problem} It has these: {listed(_candidates(members, path))}.")
        return _as_pipeline(members[name], f"{path}:{name}", params)


def _as_pipeline(found: Any, label: str, params: dict[str, str]) -> Pipeline:
    if inspect.isroutine(found) or isinstance(found, partial):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise UsageError(f"{label} must take no arguments, but it is {error}.") from None
        found, label = found(), f"What {label} returns"
    if _is_generator(found):
        found = Registration(found, {})
    if isinstance(found, Registration):
        found = _configured(found, params)
    if isinstance(found, Generator):
        return generators.build(found).pipeline
    if isinstance(found, Pipeline) and found.defined():
        return found
    funcs = found if isinstance(found, (list, tuple)) and found else [found]
    if not all(isinstance(func, Func) for func in funcs):
        kind = "None" if found is None else f"of type {type(found).__name__}"
        raise UsageError(f"{label} is {kind}, not a Func, a defined Pipeline or a Generator.")
    return found if isinstance(found, Pipeline) else Pipeline(funcs)


def _is_generator(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Generator) and value is not Generator


def _configured(registration: Registration, params: dict[str, str]) -> Generator:
    cls, settings = registration.cls, dict(registration.generator_params)
    for name in list(params):
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, GeneratorParam) or name.endswith((".type", ".dim")):
            settings[name] = params.pop(name)
    with GeneratorContext(get_jit_target_from_environment()):
        return cls(generator_params=settings)


def _candidates(members: Mapping[str, Any], path: str) -> Iterator[str]:
    for name, value in members.items():
        is_own_function = inspect.isfunction(value) and value.__code__.co_filename == path
        is_pipeline = isinstance(value, (Func, Pipeline, Generator, Registration))
        if not name.startswith("_") and (is_pipeline or is_own_function or _is_generator(value)):
            yield name


@contextmanager
def _surroundings(path: str) -> Iterator[None]:
    """Those of `python SCRIPT`, except that `halide` is this package.

    All are put back, the working folder too, since the command's paths start from there. The
    script's folder stays last on the search path, for what its extern stages import as they run.
    """
    halide = {name: module for name, module in sys.modules.items() if _is_halide(name)}
    registered, search_path, argv = dict(REGISTRY), sys.path, sys.argv
    working_folder, folder = os.getcwd(), str(Path(path).resolve().parent)
    for name in halide:
        del sys.modules[name]
    sys.modules["halide"] = sys.modules["pyhalide"]
    sys.path, sys.argv = [folder, *sys.path], [path]
    REGISTRY.clear()
    sys.meta_path.insert(0, alias := _ImageIOAlias())
    try:
        yield
    finally:
        sys.meta_path.remove(alias)
        sys.path = search_path if folder in search_path else [*search_path, folder]
        sys.argv = argv
        os.chdir(working_folder)
        for name in [*filter(_is_halide, sys.modules)]:
            del sys.modules[name]
        sys.modules.update(halide)
        REGISTRY.clear()
        REGISTRY.update(registered)


class _ImageIOAlias(MetaPathFinder, Loader):
    """Without it, `import halide.imageio` would put a second copy in the place of ours."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "halide.imageio" else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module("pyhalide.imageio")


def _is_halide(module: str) -> bool:
    return module.partition(".")[0] == "halide"


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    """Gives an exception the script's line in place of a traceback. Our own errors have one."""
    try:
        yield
    except (UsageError, HalideError):
        raise
    except SyntaxError as error:
        where = f"{error.filename or path}{f':{error.lineno}' if error.lineno else ''}"
        raise UsageError(f"{where}: {type(error).__name__}: {error.msg}") from None
    except SystemExit as error:
        raise UsageError(
            f"{line_in_script(error) or path}: the script exits as it is loaded. Put that part "
            'under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        where = line_in_script(error) or path
        raise UsageError(f"{where}: {type(error).__name__}: {error}") from None


def line_in_script(error: BaseException) -> str:
    """The innermost line of a loaded script that the exception passed through, if any."""
    lines = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == _MODULE
    ]
    return lines[-1] if lines else ""
