"""Hands tasks to a `concurrent.futures.Executor`, here or on a Dask cluster.

A task is a function that runs in one of the executor's threads, and is lent a Child for all that
might crash or hang. So a bad candidate never costs a worker, and a task is the same code on both.
A task may run twice if a worker is lost, but its Future has one result.
"""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

from pyhalide.workers.child import Child

T = TypeVar("T")


class WorkersFailed(Exception):
    """The workers cannot be reached, or cannot run a task. No candidate is to blame."""


def _itself(value: T) -> T:
    return value


@dataclass(frozen=True)
class Workers:
    """`width` tells how many tasks can run at once, which on a cluster may change.

    `share` gives what stands for a large value as a task's argument, so that it is sent once.
    """

    executor: Executor
    width: Callable[[], int]
    share: Callable[[Any], Any] = _itself
    team: str = field(default_factory=lambda: uuid.uuid4().hex)

    def submit(self, task: Callable[..., T], *args: Any) -> Future[T]:
        """Runs `task(child, *args)`. The child has already imported the task's module."""
        with _failing("The workers are out of reach"):
            return self.executor.submit(_run, self.team, task, *args)

    def result(self, future: Future[T]) -> T:
        with _failing("A worker could not run a task"):
            if future.cancelled():
                raise WorkersFailed("The connection to the scheduler was lost.")
            return future.result()


@contextmanager
def local_workers(jobs: int) -> Iterator[Workers]:
    """As many processes as `jobs`. Tasks that have not finished by the end are abandoned."""
    workers = Workers(ThreadPoolExecutor(jobs), lambda: jobs)
    try:
        yield workers
    finally:
        _dismiss(workers.team)
        workers.executor.shutdown(cancel_futures=True)


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """The same, with a process for each thread of each worker of a Dask scheduler."""
    try:
        distributed = import_module("distributed")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "A cluster needs Dask: pip install 'pyhalide[cluster]'", name=error.name
        ) from error
    with _failing(f"Can't reach a Dask scheduler at {address}"):
        distributed.comm.get_address_host_port(address)  # a Client would take a minute to give up
        client = distributed.Client(address, set_as_default=False)

    def width() -> int:
        with _failing("The connection to the scheduler was lost"):
            return sum(client.nthreads().values())

    def share(value: Any) -> Any:
        """Unlike scattered data, a task's result is made again if its workers are lost."""
        return client.submit(_itself, value, pure=False)

    workers = Workers(client.get_executor(pure=False), width, share)
    with client:
        try:
            yield workers
        finally:
            if client.status == "running":
                with suppress(Exception):  # whatever is left ends at its own time limit
                    client.run(_dismiss, workers.team, on_error="ignore", callback_timeout=10)


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except WorkersFailed:
        raise
    except Exception as error:
        raise WorkersFailed(f"{what}: {str(error).rstrip('.') or repr(error)}.") from error


# The Children of this process. A cluster's worker may serve several teams at once.
_lock = threading.Lock()
_idle: dict[str, list[Child]] = {}  # by the module that they have imported
_lent: dict[Child, str] = {}
_dismissed: set[str] = set()


def _run(team: str, task: Callable[..., T], *args: Any) -> T:
    with _lock:
        if team in _dismissed:
            raise CancelledError
        idle = _idle.setdefault(task.__module__, [])
        child = idle.pop() if idle else Child(setup=(_import, task.__module__))
        _lent[child] = team
    try:
        return task(child, *args)
    finally:
        with _lock:
            del _lent[child]
            if child.is_cancelled:
                child.close()
            else:
                idle.append(child)


def _import(module: str) -> None:
    import_module(module)


def _dismiss(team: str) -> None:
    with _lock:
        _dismissed.add(team)
        for child in _lent:
            child.is_cancelled |= _lent[child] == team
        for idle in _idle.values():
            while idle:
                idle.pop().close()
