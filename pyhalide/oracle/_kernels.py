"""The counts of GPU kernels, as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pyhalide.reference.gpu_counts import AccessCounts, KernelCounts

_HEADINGS = ("", "requests", "transactions", "least", "bank conflicts", "idle lanes")


def summary_of(kernel: KernelCounts) -> str:
    launches = f" in {kernel.launches} launches" if kernel.launches > 1 else ""
    return (
        f"{kernel.location}: The kernel of {kernel.func} has {kernel.blocks} block(s){launches}, "
        f"of {kernel.threads} thread(s) and {kernel.shared_bytes} shared bytes. "
        f"Occupancy {kernel.occupancy:.0%}."
    )


def _cells_of(access: AccessCounts) -> tuple[str, ...]:
    """One for each of _HEADINGS."""
    what = f"{access.func} (line {access.location.line}) {access.kind}s {access.memory}"
    conflicts = access.bank_conflicts if access.memory == "shared" else ""
    counts = access.requests, access.transactions, access.least_transactions, conflicts
    return f"{what} {access.buffer}", *map(str, counts), str(access.idle_lanes)


def table_of(kernel: KernelCounts) -> Iterator[str]:
    table = [_HEADINGS, *map(_cells_of, kernel.accesses)]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for what, *cells in table:
        yield "  ".join(["", what.ljust(first), *map(str.rjust, cells, widths)])


def lines_of(kernels: Iterable[KernelCounts]) -> list[str]:
    return [line for kernel in kernels for line in (summary_of(kernel), *table_of(kernel))]
