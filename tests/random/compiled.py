"""A generated program as C, built as users build it, and run under sanitizers or on AArch64."""

import os
import re
import shutil
import struct
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pyhalide as hl
from pyhalide import aot
from pyhalide.codegen.c.target import AVX2, AVX512, AVX512_VBMI, SSE4, runnable_targets
from pyhalide.graph import Region
from tests.random import checks
from tests.random.checks import Failure

# Optimizing would triple the time, and drop operations before they are checked.
_SANITIZED = "-O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
_ENVIRONMENT = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
_FEATURES = {
    SSE4: "sse41",
    AVX2: "avx2",
    AVX512: "avx512_skylake",
    AVX512_VBMI: "avx512_cannonlake",
}
_MOST_ROUNDS = 4
_SECONDS = 120


class Toolchain(NamedTuple):
    compiler: str
    flags: str
    emulator: str = ""

    @property
    def missing(self):
        programs = [self.compiler, *self.emulator.split()[:1]]
        return [program for program in programs if not shutil.which(program)]

    def target(self, seed):
        """Programs take turns at the instruction sets that this CPU has."""
        if self.emulator:
            return hl.Target("arm-64-linux-no_runtime")
        host, sets = hl.get_host_target(), runnable_targets()
        feature = _FEATURES.get(sets[seed % len(sets)], "no_runtime")
        return hl.Target(f"{hl.Target(host.os, host.arch, host.bits)}-no_runtime-{feature}")

    def build(self, *options):
        command = [self.compiler, *self.flags.split(), "-Wall", "-Werror", "-fopenmp", *options]
        return _run([*command, "-lm"])


TOOLCHAINS = {
    "gcc-sanitized": Toolchain("gcc", _SANITIZED),
    "clang-sanitized": Toolchain("clang", _SANITIZED),
    "gcc": Toolchain("gcc", "-O2"),
    "clang": Toolchain("clang", "-O2"),
    "aarch64": Toolchain("aarch64-linux-gnu-gcc", "-O2", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
}


def _run(command, given=b""):
    environment = os.environ | _ENVIRONMENT
    options = {"input": given, "capture_output": True, "env": environment, "timeout": _SECONDS}
    return subprocess.run(command, **options)


def _driver(folder, name):
    """Built once, so that each program needs only a quick link."""
    path = folder / f"driver-{name}"
    if not path.exists():
        source, types = Path(__file__).with_name("driver.c"), Path(aot.__file__).with_name("c")
        headers = "-include", "stdint.h", "-include", "stdbool.h", f"-I{types}"
        linking = "-rdynamic", "-Wl,--no-as-needed", "-ldl"
        built = TOOLCHAINS[name].build(*headers, source, "-o", path, *linking)
        assert built.returncode == 0, built.stderr.decode()
    return path


def _query_like(buffer):
    sides = [buffer.dim(d) for d in range(buffer.dimensions())]
    query = hl.Buffer.make_bounds_query(buffer.type(), [side.extent() for side in sides])
    query.set_min([side.min() for side in sides])
    return query


def _dimensions(buffer):
    sides = (buffer.dim(d) for d in range(buffer.dimensions()))
    return b"".join(
        struct.pack("4i", side.min(), side.extent(), side.stride(), 0) for side in sides
    )


def _packed(argument, value):
    """As driver.c reads it."""
    if not isinstance(value, hl.Buffer):
        type_ = argument.type._type
        number = np.array(
            value, np.float32 if type_.dtype == "u2" and type_.is_half else type_.dtype
        )
        return number.tobytes()[-type_.bytes :].ljust(8, b"\0")
    cells = value._storage.data
    steps = [stride * cells.itemsize for stride in value._storage.strides]
    reaches = [step * (extent - 1) for step, extent in zip(steps, cells.shape, strict=True)]
    origin = -sum(min(reach, 0) for reach in reaches) * (cells.size > 0)
    block = bytearray((sum(map(abs, reaches)) + cells.itemsize) * (cells.size > 0))
    if cells.size:
        np.ndarray(cells.shape, cells.dtype, block, origin, steps)[...] = cells
    return _dimensions(value) + struct.pack("2q", len(block), origin) + block


class Case:
    """The arguments and the right answers for a program, whose outputs are grown to fit its tails.

    A compiled function is asked for just what its output buffers hold. Where none can hold all
    that is written for them, `is_runnable` is false.
    """

    def __init__(self, program):
        self.is_runnable = False
        for _ in range(_MOST_ROUNDS):
            self.program = program = replace(program, _supplies_buffers=True)
            instance = program.build()
            self.arguments, outputs = (
                instance.pipeline.infer_arguments(),
                instance.variables["outputs"],
            )
            self.inputs = [self._value(argument._source) for argument in self.arguments]
            values = [*self.inputs, *outputs]
            asked = [_query_like(v) if isinstance(v, hl.Buffer) else v for v in values]
            instance.pipeline.compile_to_callable(self.arguments, engine="algorithm")(*asked)
            grown = self._grown(asked[len(self.inputs) :])
            if grown == program._outputs:
                break
            program = replace(program, _outputs=grown)
        else:
            return
        self.given = b"".join(map(_packed, [*self.arguments, *[None] * len(outputs)], values))
        self.shapes = b"".join(_dimensions(v) for v in asked if isinstance(v, hl.Buffer))
        self.expected, self.is_runnable = checks.answer_of(instance), True

    @staticmethod
    def _value(source):
        return (
            hl.api.buffer.buffer_of(source.storage) if hasattr(source, "storage") else source.value
        )

    def _grown(self, queries):
        grown = []
        for output in self.program._outputs:
            sides = zip(*output.region, *queries[0]._storage.region, strict=True)
            ends = [(min(a, b), max(a + m, b + n)) if n else (a, a + m) for a, m, b, n in sides]
            region = Region(tuple(a for a, _ in ends), tuple(b - a for a, b in ends))
            grown.append(output._replace(region=region))
            queries = queries[len(output.types) :]
        return tuple(grown)

    def write_c(self, path, target):
        """Its extern stage becomes the one in driver.c, and what it memoizes is computed."""
        program = self.program
        definitions = re.sub(r"\(smear,(.*), reads=smeared", r'("smear",\1', program.definitions)
        directives = tuple(d for d in program.schedule.directives if d.method != "memoize")
        schedule = replace(program.schedule, directives=directives)
        twin = replace(program, definitions=definitions, schedule=schedule, _unbound=()).build()
        arguments = twin.pipeline.infer_arguments()
        for argument, value in zip(arguments, self.inputs, strict=True):
            if isinstance(value, hl.Buffer) and value._storage.is_strided:
                twin.variables[argument.name].dim(0).set_stride(hl.Expr())
        twin.pipeline.compile_to_c(path, arguments, "pipeline", target)

    def source(self, name, seed, folder):
        """The path of its C for one of TOOLCHAINS, which those with the same target share."""
        target = TOOLCHAINS[name].target(seed)
        path = folder / f"{seed}-{target}.c"
        if not path.exists():
            self.write_c(path, target)
        return path

    def check(self, name, seed, folder):
        """A Failure, or None if the C from one of TOOLCHAINS gives the algorithm's bits."""
        toolchain, library = TOOLCHAINS[name], folder / "pipeline.so"
        source = self.source(name, seed, folder)
        done = toolchain.build("-shared", "-fPIC", source, "-o", library)
        if done.returncode == 0:
            done = _run([*toolchain.emulator.split(), _driver(folder, name), library], self.given)
        if done.returncode:
            report = done.stderr.decode(errors="replace")
            return Failure(name, _gist(report) or f"status {done.returncode}", report[:4000])
        shapes, cells = done.stdout[: len(self.shapes)], done.stdout[len(self.shapes) :]
        if shapes != self.shapes:
            got, wanted = (np.frombuffer(x, "i4").reshape(-1, 4) for x in (shapes, self.shapes))
            return Failure(name, "wrong bounds", f"{got.tolist()}, not {wanted.tolist()}")
        got = []
        for array in self.expected:
            got.append(np.frombuffer(cells[: array.nbytes], array.dtype).reshape(array.shape))
            cells = cells[array.nbytes :]
        found = checks.difference(self.expected, got)
        return found and Failure(name, "wrong value", found)


def _gist(report):
    patterns = r"-Werror[=,](?:-W)?([\w-]+)", r"Sanitizer: ([\w-]+)", r"error: (.*)", r"(.+)"
    found = next(filter(None, (re.search(pattern, report) for pattern in patterns)), None)
    return found and checks.gist(found[1], 6)
