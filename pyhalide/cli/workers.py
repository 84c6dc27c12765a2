"""--jobs and --scheduler, for the commands that search."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pyhalide.cli.command import UsageError, tell, whole_number

if TYPE_CHECKING:
    from pyhalide.workers import Workers

_MOST_JOBS = 1024


def add_worker_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where to run").add_mutually_exclusive_group()
    group.add_argument(
        "--jobs",
        metavar="N",
        type=whole_number(1, _MOST_JOBS),
        help="in this many local processes; by default 1",
    )
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        type=_address,
        help="on the workers of this Dask scheduler, which need pyhalide but none of your files",
    )


def _address(text: str) -> str:
    if not text.strip():  # as from a shell variable that is not set
        raise ArgumentTypeError("the address is empty")
    return text


@contextmanager
def workers_from(options: Namespace) -> Iterator[Workers]:
    import logging

    from pyhalide.workers import WorkersFailed, cluster_workers, local_workers

    # It would print tracebacks for what is reported in one line.
    logging.getLogger("distributed.client").disabled = True
    address = options.scheduler
    try:
        with cluster_workers(address) if address else local_workers(options.jobs or 1) as workers:
            if not workers.width():
                tell(f"waiting for a worker to join {address}.")
            yield workers
    except WorkersFailed as error:
        raise UsageError(str(error)) from None
