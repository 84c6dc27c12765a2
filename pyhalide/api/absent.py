"""What Halide's module has and pyhalide lacks. Each name exists, and calling it says what to do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from pyhalide.api.context import explain
from pyhalide.errors import RunError


class Absence(NamedTuple):
    """Names of the module, or `Class.method`, that are missing for one reason."""

    names: list[str]
    reason: str
    remedy: str

    def refuse(self, name: str) -> NoReturn:
        raise RunError(explain(f"{name} is not available: {self.reason}.", self.remedy))


def _shared(methods: str) -> list[str]:
    return [f"{owner}.{method}" for method in methods.split() for owner in ("Func", "Pipeline")]


ABSENCES = (
    Absence(
        _shared("compile_to_bitcode compile_to_llvm_assembly"),
        "it needs LLVM",
        "Use compile_to_c(), and give that file to clang with -emit-llvm.",
    ),
    Absence(
        ["install_dir"],
        "it serves C++ code that is built against libHalide",
        "Write the generator or the schedule in Python.",
    ),
    Absence(
        [
            *_shared(
                """compile_to_module compile_to_multitarget_object_files
                compile_to_multitarget_static_library"""
            ),
            *("Module", "link_modules"),
        ],
        "each file that pyhalide compiles holds one function, for one target",
        "Call compile_to() for each, with a name of its own, and link them together.",
    ),
)


def _stand_in(name: str, absence: Absence) -> Callable[..., NoReturn]:
    def absent(*args: Any, **keywords: Any) -> NoReturn:
        absence.refuse(name)

    absent.__qualname__, absent.__name__ = name, name.rpartition(".")[2]
    absent.__doc__ = f"Not available: {absence.reason}. {absence.remedy}"
    return absent


def add_stand_ins(module: dict[str, Any]) -> None:
    """Type checkers do not see these, so they report a use of one."""
    for absence in ABSENCES:
        for name in absence.names:
            owner, _, attribute = name.rpartition(".")
            if owner:
                setattr(module[owner], attribute, _stand_in(name, absence))
            else:
                module[attribute] = _stand_in(name, absence)
