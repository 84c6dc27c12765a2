"""The autoschedulers' names and parameters."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from pyhalide.api.context import explain
from pyhalide.errors import ScheduleError


@dataclass(frozen=True)
class Settings:
    """docs/autoscheduling.md explains each."""

    parallelism: int = 16
    beam_size: int = 32
    random_dropout: float = 100
    random_dropout_seed: int = 0
    weights_path: str = ""
    disable_subtiling: bool = False
    disable_memoized_features: bool = False
    disable_memoized_blocks: bool = False
    disable_rfactor: bool = False
    memory_limit: int = -1
    time_limit: float = math.inf
    last_level_cache_size: int = 16 << 20
    balance: float = 40
    num_passes: int = 0


_OF_MULLAPUDI = ("last_level_cache_size", "balance")
_PARAMETERS = {
    "Adams2019": tuple(
        one.name for one in fields(Settings) if one.name not in (*_OF_MULLAPUDI, "num_passes")
    ),
    "Mullapudi2016": ("parallelism", "disable_rfactor", *_OF_MULLAPUDI),
    "Li2018": ("parallelism", "disable_rfactor"),
}
_RANGES = {
    "parallelism": (1, 1 << 20),
    "beam_size": (1, 1 << 20),
    "random_dropout": (0, 100),
    "memory_limit": (-1, math.inf),
    "time_limit": (0, math.inf),
    "last_level_cache_size": (1, math.inf),
}
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_TYPES = {one.name: str(one.type) for one in fields(Settings)}


def settings_for(name: str, parameters: Mapping[str, object]) -> Settings:
    if name not in _PARAMETERS:
        _refuse(f'Could not find autoscheduler named "{name}".', _choose_among(_PARAMETERS))
    if unknown := [key for key in parameters if key not in _PARAMETERS[name]]:
        problem = f"Autoscheduler Params contain unknown keys: {', '.join(map(repr, unknown))}."
        _refuse(problem, f"{name} takes {', '.join(_PARAMETERS[name])}.")
    values = {key: _parsed(key, str(value)) for key, value in parameters.items()}
    return Settings(**values) if name == "Adams2019" else Settings(beam_size=1, **values)


def check_plugin(library: str) -> None:
    """A plugin is named as for Halide, by its stem or by its path, or else as its autoscheduler."""
    found = re.fullmatch(r"(?:(?:lib)?autoschedule_)?(\w+)(\..*)?", os.path.basename(library))
    if not found or found[1].lower() not in map(str.lower, _PARAMETERS):
        problem = f"Failed to load the plugin {library!r}: only the built-in ones are known."
        _refuse(problem, _choose_among(_PARAMETERS))


def _parsed(key: str, text: str) -> Any:
    kind = _TYPES[key]
    if kind == "str":
        return text
    if kind == "bool":
        if (flag := _FLAGS.get(text.strip().lower())) is None:
            _refuse(f"The autoscheduler parameter {key} is {text!r}.", "Make it 0 or 1.")
        return flag
    low, high = _RANGES.get(key, (-math.inf, math.inf))
    try:
        value = int(text) if kind == "int" else float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        wanted = "a whole number" if kind == "int" else "a number"
        wanted += f" of at least {low}" * (low > -math.inf)
        wanted += f" and at most {high}" * (high < math.inf)
        _refuse(f"The autoscheduler parameter {key} is {text!r}.", f"Make it {wanted}.")
    return value


def _choose_among(names: Mapping[str, object]) -> str:
    return f"The autoschedulers are {', '.join(names)}."


def _refuse(problem: str, remedy: str) -> NoReturn:
    raise ScheduleError(explain(problem, remedy))
