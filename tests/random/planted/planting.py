"""Plants a bug in this process, by changing one module's source as it is imported.

Nothing here imports pyhalide until the bug is in place.
"""

import builtins
import importlib.abc
import importlib.machinery
import os
import re
import sys
from typing import NamedTuple


class Bug(NamedTuple):
    """In `module`, the one fragment `old` that follows `lead` becomes `new`.

    A bug in lowering names its pass in `after`. Its fragment is an expression, and `subject` is
    one for the Func or statement that is being lowered, in that function or a caller. So the bug
    can be confined to one victim, which makes it certain whom `check` ought to blame.
    """

    name: str
    module: str
    old: str
    new: str
    lead: str = ""
    engines: tuple = ()
    after: str = ""
    subject: str = ""

    @property
    def needs_gpu(self):
        return ".gpu." in self.module

    def applied_to(self, source):
        pattern = rf"{_loosely(self.lead)}\s*({_loosely(self.old)})"
        matches = list(re.finditer(pattern, source))
        if len(matches) != 1:
            raise LookupError(
                f"{self.name}: `{self.lead}{self.old}` is in {self.module} {len(matches)} times."
            )
        new = self.new
        if self.subject:
            new = f"(({new}) if __strikes__({self.subject!r}) else ({self.old}))"
        start, end = matches[0].span(1)
        return source[:start] + new + source[end:]


def _loosely(fragment):
    """A pattern that survives reformatting."""
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", fragment)))


class NoSubject(Exception):
    """A bug's `subject` does not fit the code. That must not pass for catching the bug."""


class Victims:
    """Each victim is the names of the Funcs in a subject. The bug strikes `only` one, or all."""

    def __init__(self):
        self.only, self.met = None, {}

    def strikes(self, subject):
        frame = sys._getframe(1)
        try:
            while subject.partition(".")[0] not in frame.f_locals:
                frame = frame.f_back
            victim = _funcs_in(eval(subject, {}, frame.f_locals))
        except Exception as error:
            raise NoSubject(subject) from error
        self.met[victim] = None
        return self.only in (None, victim)


VICTIMS = Victims()


def plain_name(name):
    """Without the numbers that tell apart the Funcs of one script, when it is run twice."""
    return re.sub(r"\$\d+", "", name)


def _funcs_in(subject):
    from pyhalide import ir

    parts = [subject]
    if isinstance(subject, ir.Stmt):
        stores = [s for s in ir.substatements(subject) if isinstance(s, (ir.Store, ir.Provide))]
        parts = [s.array if isinstance(s, ir.Provide) else s.memory for s in stores]
    arrays = (part.array or part if isinstance(part, ir.Memory) else part for part in parts)
    return tuple(sorted({plain_name(array.name) for array in arrays}))


class _Loader(importlib.machinery.SourceFileLoader):
    bug: Bug

    def get_code(self, name):  # bytecode is neither read nor written
        return compile(self.bug.applied_to(self.get_source(name)), self.path, "exec")


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, bug):
        self.bug = bug

    def find_spec(self, name, path, target=None):
        if name != self.bug.module:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = _Loader(name, spec.origin)
        spec.loader.bug = self.bug
        return spec


def plant(bug, cache):
    """`cache` is an empty folder: code that the bug has spoilt must not reach the usual cache."""
    if bug.module in sys.modules:
        raise RuntimeError(f"{bug.module} was imported before its bug could be planted.")
    os.environ["PYHALIDE_CACHE_DIR"] = cache
    builtins.__strikes__ = VICTIMS.strikes
    sys.meta_path.insert(0, _Finder(bug))
    importlib.import_module(bug.module)
