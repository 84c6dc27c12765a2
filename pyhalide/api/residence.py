"""Where the contents of a run's Buffers are before it, and where they are left.

They stay on a device only while nothing but one Buffer can reach the memory. An array or another
Buffer over it could read or write unseen, so then the host's copy is the one that counts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyhalide import graph
from pyhalide.api.ports import Port
from pyhalide.api.storage import Storage

if TYPE_CHECKING:
    from pyhalide.engines import Executable


def run(
    executable: Executable,
    arguments: graph.Arguments,
    engine: str | None,
    given: Sequence[tuple[Port, Storage]],
) -> None:
    """Runs on `arguments`, whose Views are those of the Storages that are `given`."""
    device = executable.device(engine)
    if device is None:
        for port, storage in given:
            storage.bring_to_host(writes=port.is_output)
        executable.run(arguments, engine)
        return
    uses = Counter(storage for _, storage in given)
    for port, storage in given:
        if port.is_output and uses[storage] > 1:  # the engine copies the input first
            storage.bring_to_host()
    mirrors = {(port.array, port.component): storage.mirror_on(device) for port, storage in given}
    try:
        executable.run(arguments, engine, mirrors)
    finally:
        for storage in uses:
            storage.settle()
