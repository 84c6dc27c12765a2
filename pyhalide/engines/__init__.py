"""Choosing an engine, compiling for it, binding buffers and running."""

from pyhalide.engines.executable import Executable, executable_for
from pyhalide.engines.settings import ENGINES, relaxed_floats

__all__ = ["ENGINES", "Executable", "executable_for", "relaxed_floats"]
