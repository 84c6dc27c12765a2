"""Lets a call skip the checks and choices that an earlier one, which was just like it, has made.

They depend only on the snapshot, the types and layouts of the buffers, the sizes, the target, the
engine and the environment. What depends on addresses or on Params is still checked at each call.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyhalide.api.target import Target

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pyhalide import graph
    from pyhalide.api.freezing import Snapshot
    from pyhalide.api.ports import Port
    from pyhalide.engines import Executable
    from pyhalide.engines.repeats import Call, Repeat

    # With the fields of its Target, since one can be changed, and its `engine` argument.
    _Shortcut = tuple[Repeat, dict[str, Any] | None, str | None]

_SETTINGS = (b"PYHALIDE_ENGINE", b"PYHALIDE_FLOATS", b"HL_JIT_TARGET")
_MOST_SHORTCUTS = 256


class Shortcuts:
    """The repeats of one snapshot. A call follows the order of its Params, and of `ports`."""

    def __init__(self, ports: Sequence[Port], snapshot: Snapshot) -> None:
        self._ports, self._snapshot = ports, snapshot
        self._known: dict[bytes | None, _Shortcut | None] = {}
        self._call: type[Call]

    def take(
        self,
        buffers: list[Any],
        scalars: list[Any],
        sizes: Sequence[Any],
        target: Target | None,
        engine: str | None,
    ) -> list[NDArray[Any]] | None:
        """Runs a call and gives its new outputs, or else None if it must go the long way.

        Each buffer is a Storage, an ndarray or None. With `sizes`, there are none for the outputs.
        """
        if not self._known:
            return None
        call = self._call(buffers, sizes, _SETTINGS)
        known = self._known.get(call.key)
        if known is None:
            return None
        repeat, its_target, its_engine = known
        fields = target.__dict__ if type(target) is Target else target
        return repeat.run(call, scalars) if fields == its_target and engine == its_engine else None

    def note(
        self,
        buffers: list[Any],
        sizes: Sequence[Any],
        target: Target | None,
        engine: str | None,
        executable: Executable,
        arguments: graph.Arguments,
    ) -> None:
        """Tells it of a call that has passed every check, and is about to run on `arguments`."""
        if self._snapshot.cells or not executable.can_repeat(engine):
            return
        from pyhalide.engines.repeats import Call, Order

        self._call = Call
        key = Call(buffers, sizes, _SETTINGS).key
        if key is None:
            return
        if key not in self._known:  # most calls with new sizes never come again
            if len(self._known) >= _MOST_SHORTCUTS:
                self._known.clear()
            self._known[key] = None
            return
        given = {(p.array, p.component): p.alignment for p in self._ports[: len(buffers)]}
        order = Order([param.var for param in self._snapshot.params], given)
        if repeat := executable.repeat(arguments, order, engine):
            fields = None if target is None else dict(vars(target))
            self._known[key] = repeat, fields, engine
