from collections.abc import Callable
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

def thread_count() -> int: ...
def run(
    entry: int, code: int, slots: bytes, host: _Host | None = None, profiler: Profiler | None = None
) -> int: ...
def lend_scratch(address: int) -> Loan: ...
def lend_array(array: Any, is_read_only: bool) -> Loan: ...
def spare_bytes() -> int: ...
