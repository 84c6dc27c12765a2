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
    """docs/autoscheduling.md explains each, and docs/gpu-autoscheduling.md those of a GPU."""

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
    experimental_gpu_schedule: bool = False
    for_gpu: bool = False
    num_passes: int = 0
    randomize_tilings: bool = False
    freeze_inline_compute_root: bool = False
    search_space_options: str = "1111"
    partial_schedule_path: str = ""
    stack_factor: float = 0.95
    shared_memory_limit_kb: int = 48
    shared_memory_sm_limit_kb: int = 96
    active_block_limit: int = 32
    active_warp_limit: int = 64


_OF_ANY = ("parallelism", "disable_rfactor")
_OF_A_BEAM = (
    *_OF_ANY,
    *("beam_size", "random_dropout", "random_dropout_seed"),
    *("weights_path", "disable_subtiling", "time_limit"),
)
_PARAMETERS = {
    "Adams2019": (
        *_OF_A_BEAM,
        *("disable_memoized_features", "disable_memoized_blocks", "memory_limit"),
    ),
    "Anderson2021": (
        *_OF_A_BEAM,
        *("num_passes", "randomize_tilings", "freeze_inline_compute_root", "search_space_options"),
        *("partial_schedule_path", "stack_factor", "shared_memory_limit_kb"),
        *("shared_memory_sm_limit_kb", "active_block_limit", "active_warp_limit"),
    ),
    "Mullapudi2016": (*_OF_ANY, "last_level_cache_size", "balance", "experimental_gpu_schedule"),
    "Li2018": _OF_ANY,
}
_IMPLIED: dict[str, dict[str, Any]] = {
    "Anderson2021": {"for_gpu": True},
    "Mullapudi2016": {"beam_size": 1},
    "Li2018": {"beam_size": 1},
}
_PATTERNS = {
    "search_space_options": ("[01]{4}", "Make it four digits, each 0 or 1."),
    "partial_schedule_path": ("", "Leave it out: Halide's dumps of loop nests can't be read."),
}
_RANGES = {
    "parallelism": (1, 1 << 20),
    "beam_size": (1, 1 << 20),
    "random_dropout": (0, 100),
    "memory_limit": (-1, math.inf),
    "time_limit": (0, math.inf),
    "last_level_cache_size": (1, math.inf),
    "num_passes": (0, 1000),
    "stack_factor": (0, 10),
    "shared_memory_limit_kb": (0, math.inf),
    "shared_memory_sm_limit_kb": (1, math.inf),
    "active_block_limit": (1, math.inf),
    "active_warp_limit": (1, math.inf),
}
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_TYPES = {one.name: str(one.type) for one in fields(Settings)}


def settings_for(name: str, parameters: Mapping[str, object], has_gpu: bool = False) -> Settings:
    """`has_gpu` says that the target has one, which only some autoschedulers heed."""
    if name not in _PARAMETERS:
        _refuse(f'Could not find autoscheduler named "{name}".', _choose_among(_PARAMETERS))
    if unknown := [key for key in parameters if key not in _PARAMETERS[name]]:
        problem = f"Autoscheduler Params contain unknown keys: {', '.join(map(repr, unknown))}."
        _refuse(problem, f"{name} takes {', '.join(_PARAMETERS[name])}.")
    values = {key: _parsed(key, str(value)) for key, value in parameters.items()}
    if name == "Li2018" or values.get("experimental_gpu_schedule"):
        values["for_gpu"] = has_gpu
    return Settings(**_IMPLIED.get(name, {}), **values)


def check_plugin(library: str) -> None:
    """A plugin is named as for Halide, by its stem or by its path, or else as its autoscheduler."""
    found = re.fullmatch(r"(?:(?:lib)?autoschedule_)?(\w+)(\..*)?", os.path.basename(library))
    if not found or found[1].lower() not in map(str.lower, _PARAMETERS):
        problem = f"Failed to load the plugin {library!r}: only the built-in ones are known."
        _refuse(problem, _choose_among(_PARAMETERS))


def _parsed(key: str, text: str) -> Any:
    kind = _TYPES[key]
    if kind == "str":
        pattern, remedy = _PATTERNS.get(key, ("(?s).*", ""))
        if not re.fullmatch(pattern, text):
            _refuse(f"The autoscheduler parameter {key} is {text!r}.", remedy)
        return text
    if kind == "bool":
        if (flag := _FLAGS.get(text.strip().lower())) is None:
            _refuse(f"The autoscheduler parameter {key} is {text!r}.", "Make it 0 or 1.")
        return flag
    low, high = _RANGES.get(key, (-math.inf, math.inf))
    try:
        value = _whole_number(text) if kind == "int" else float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        wanted = "a whole number" if kind == "int" else "a number"
        wanted += f" of at least {low}" * (low > -math.inf)
        wanted += f" and at most {high}" * (high < math.inf)
        _refuse(f"The autoscheduler parameter {key} is {text!r}.", f"Make it {wanted}.")
    return value


def _whole_number(text: str) -> int:
    """It may be written as a float is, such as 1e9."""
    is_float = not text.strip().lstrip("+-").isdigit()
    return int(float(text)) if is_float and float(text).is_integer() else int(text)


def _choose_among(names: Mapping[str, object]) -> str:
    return f"The autoschedulers are {', '.join(names)}."


def _refuse(problem: str, remedy: str) -> NoReturn:
    raise ScheduleError(explain(problem, remedy))
