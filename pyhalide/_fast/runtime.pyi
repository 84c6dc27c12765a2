from typing import Any

has_openmp: bool
SCRATCH_BUDGET: int

class Failure(Exception): ...

class Launcher:
    def __init__(
        self,
        entry: int,
        code: int,
        params: tuple[tuple[Any, bool], ...],
        buffers: tuple[tuple[Any, int, int, int, int, bool], ...],
        requests: tuple[tuple[Any, int], ...],
    ) -> None: ...
    def launch(self, arguments: Any, is_isolated: bool) -> int | None: ...

def thread_count() -> int: ...
def run(entry: int, code: int, slots: bytes) -> int: ...
def spare_bytes() -> int: ...
