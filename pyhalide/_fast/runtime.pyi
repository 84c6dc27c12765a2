from collections.abc import Callable, Sequence
from typing import Any

_Host = Callable[[int, bytes], int]

has_openmp: bool
SCRATCH_BUDGET: int

class Failure(Exception): ...

class Loan:
    origin: int
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Profiler:
    samples: int
    def __init__(self, funcs: int) -> None: ...
    def tally(self, func: int) -> tuple[float, float, int, int, int, int]: ...

class Launcher:
    def __init__(
        self,
        entry: int,
        code: int,
        params: tuple[tuple[Any, bool], ...],
        buffers: tuple[tuple[Any, int, int, int, int, bool], ...],
        requests: tuple[tuple[Any, int], ...],
    ) -> None: ...
    def launch(
        self,
        arguments: Any,
        is_isolated: bool,
        host: _Host | None = None,
        profiler: Profiler | None = None,
    ) -> int | None: ...

class Call:
    key: bytes | None
    def __init__(
        self, buffers: list[Any], sizes: Sequence[Any], variables: tuple[bytes, ...]
    ) -> None: ...
    def add(self, array: Any) -> None: ...

class Repeater:
    def __init__(
        self,
        launcher: Launcher,
        arguments: Any,
        scalars: list[tuple[int, bool]],
        places: list[tuple[int, int]],
    ) -> None: ...
    def launch(self, call: Call, scalars: list[Any]) -> int | None: ...

def thread_count() -> int: ...
def run(
    entry: int, code: int, slots: bytes, host: _Host | None = None, profiler: Profiler | None = None
) -> int: ...
def lend_scratch(address: int) -> Loan: ...
def lend_array(array: Any, is_read_only: bool) -> Loan: ...
def spare_bytes() -> int: ...
