"""Builds what compile_to_c writes with every usual warning as an error, and calls it."""

import ctypes
import subprocess

import pyhalide as hl
from pyhalide.graph import View
from pyhalide.host import symbols

WARNINGS = ("-Wall", "-Wextra", "-Werror")
_Hook = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


class Compiled:
    """`errors` and `printed` gather the user context and the text that those hooks are given."""

    def __init__(self, folder, subject, arguments, target=None, compiler="gcc", more=()):
        source, library = folder / "entry.c", folder / "entry.so"
        subject.compile_to_c(source, arguments, "entry", target)
        self.text, self.errors, self.printed = source.read_text("ascii"), [], []
        options = "-O1", "-shared", "-fPIC", "-fopenmp", "-Wl,-Bsymbolic", *WARNINGS
        run(compiler, *options, source, *more, "-o", library, "-lm")
        self._library = ctypes.CDLL(str(library))
        self._hooks = [
            _Hook(lambda context, text, log=log: log.append((context, text.decode())))
            for log in (self.errors, self.printed)
        ]
        self._library.halide_set_error_handler(self._hooks[0])
        self._library.halide_set_custom_print(self._hooks[1])

    def __call__(self, *values):
        """Arrays and Buffers become halide_buffer_ts, and other values are as ctypes takes them."""
        return self._library.entry(*map(_passed, values))


def _passed(value):
    if not hasattr(value, "shape") and not isinstance(value, hl.Buffer):
        return value
    storage = (value if isinstance(value, hl.Buffer) else hl.Buffer(value))._storage
    buffer = symbols._buffer(storage.type, View(storage.data, storage.mins))
    if storage.is_query:
        buffer.host = None
    return ctypes.byref(buffer)
