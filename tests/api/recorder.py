"""A pytest plugin that notes which public names a run of tests uses, and prints the others.

A function or method counts once it is called from outside pyhalide. Any other name counts once it
is looked up there.
"""

import functools
import inspect
import json
import sys
from types import ModuleType

import pyhalide as hl
from tests.api import surface

unused = {}  # (its holder, its name) for a function, or else a name, to the paths that lead to it


def _is_called_by_a_test():
    return not sys._getframe(2).f_globals.get("__name__", "").startswith("pyhalide")


def _spy_on(holder, name):
    """Puts the original back at the first call that counts, so that the rest run as usual."""
    original = vars(holder)[name]
    function = getattr(original, "__func__", original)

    @functools.wraps(function)
    def spy(*args, **keywords):
        if _is_called_by_a_test():
            unused.pop((holder, name), None)
            setattr(holder, name, original)
        return function(*args, **keywords)

    setattr(holder, name, spy if original is function else type(original)(spy))


class _Watched(ModuleType):
    def __getattribute__(self, name):
        if name in unused and _is_called_by_a_test():
            del unused[name]
        return super().__getattribute__(name)


def pytest_configure():
    for path in surface.walk(hl, [*hl.__all__, "imageio"]):
        owner, _, name = path.rpartition(".")
        holder = getattr(hl, owner) if owner else hl
        value = getattr(holder, name)
        if not owner:
            setattr(hl, name, value)  # a name that is imported lazily has no entry to spy on
        if inspect.isfunction(getattr(value, "__func__", value)):
            bases = getattr(holder, "__mro__", [holder])
            holder = next((base for base in bases if name in vars(base)), holder)
            unused.setdefault((holder, name), []).append(path)
        elif not owner:
            unused[name] = [name]
    for key in unused:
        if isinstance(key, tuple) and key[1] in vars(key[0]):
            _spy_on(*key)
    hl.__class__ = _Watched


def pytest_unconfigure():
    print("\nunused:", json.dumps(list(unused.values())))
