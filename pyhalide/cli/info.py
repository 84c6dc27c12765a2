"""Describes this installation: engines, compiler, vectors, threads, devices and cache."""

from __future__ import annotations

import platform
import shlex
from argparse import ArgumentParser, Namespace
from importlib import metadata
from typing import Any

import numpy as np

from pyhalide.cli.command import Outcome, listed
from pyhalide.codegen.c.target import runnable_targets
from pyhalide.engines import cache
from pyhalide.engines.devices import APIS, devices_of
from pyhalide.engines.native_compiler import find_compiler
from pyhalide.engines.settings import ENGINES
from pyhalide.errors import RunError

EXAMPLES = """
    pyhalide info
    CC=clang pyhalide info --json
"""


def add_arguments(parser: ArgumentParser) -> None:
    pass


def version() -> str:
    return metadata.version("pyhalide")


def run(options: Namespace) -> Outcome:
    from pyhalide._fast import runtime
    from pyhalide.engines import native

    target, compiler = runnable_targets()[-1], None
    try:
        native.require_working_compiler()
        compiler = about_compiler = shlex.join(find_compiler().command)
    except RunError as error:
        about_compiler = f"none. {error}".replace("\n", "\n" + " " * 10)
    engines = [engine for engine in ENGINES if compiler or engine != "native"]
    devices, about_devices = [], []
    for api in APIS:
        try:
            for number, name in enumerate(devices_of(api)):
                devices.append({"api": api, "number": number, "name": name})
                about_devices.append(f"{api} {number}: {name}")
        except RunError as error:
            about_devices.append(f"{api}: none. {error}")
    entries, size = cache.usage()
    data: dict[str, Any] = {
        "pyhalide": version(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "engines": engines,
        "compiler": compiler,
        "vectors": {"instructions": target.name, "bits": 8 * target.register_bytes},
        "threads": runtime.thread_count(),
        "openmp": runtime.has_openmp,
        "devices": devices,
        "cache": {"path": str(cache.location()), "entries": entries, "bytes": size},
    }
    rows = {
        "pyhalide": "{pyhalide}, on Python {python} and NumPy {numpy}".format(**data),
        "engines": listed(engines),
        "compiler": about_compiler,
        "vectors": "{bits} bits ({instructions})".format(**data["vectors"]),
        "threads": data["threads"] if runtime.has_openmp else "1: it was built without OpenMP",
        "devices": "\n".join(about_devices).replace("\n", "\n" + " " * 10),
        "cache": f"{cache.location()}: {entries} entries, {size / 2**20:.1f} of "
        f"{cache.MOST_BYTES >> 20} MiB",
    }
    return Outcome("\n".join(f"{name:10}{text}" for name, text in rows.items()), data)
