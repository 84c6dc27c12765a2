"""The environment variables that say how pipelines run. They are read at each call."""

from __future__ import annotations

import os

from pyhalide.errors import RunError

FAST_ENGINES = ("vm", "native")
ENGINES = ("algorithm", "reference", *FAST_ENGINES)
AUTO = "auto"
_CHOICES = (*ENGINES, AUTO)


def requested_engine(argument: str | None) -> str:
    """The engine that an `engine=` argument or else the environment asks for."""
    name = (os.environ.get("PYHALIDE_ENGINE") or AUTO) if argument is None else argument
    if name not in _CHOICES:
        source = "PYHALIDE_ENGINE" if argument is None else "engine"
        raise RunError(f"Unknown engine: {source}={name!r}. Choose from {', '.join(_CHOICES)}.")
    return name


def relaxed_floats() -> bool:
    """Whether a float product and sum may be fused, and so round once."""
    mode = os.environ.get("PYHALIDE_FLOATS") or "strict"
    if mode not in ("strict", "relaxed"):
        raise RunError(f"Unknown float mode: PYHALIDE_FLOATS={mode!r}. Choose strict or relaxed.")
    return mode == "relaxed"
