"""A folder in which a search keeps its state, so that it can be stopped at any moment."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Unusable(Exception):
    """The folder cannot be read or written, or it belongs to another search."""


def write_whole(path: Path, text: str) -> None:
    """Whenever the process or the machine stops, the file has its old contents or its new ones."""
    draft = path.with_name(f"{path.name}.partial")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


@dataclass(frozen=True)
class Folder:
    """Its state.json has a `format` and a `version`, and the `identity` of the search.

    That is whatever the results depend on, each under a name that a message can use.
    """

    path: Path
    format: str
    version: int
    identity: Mapping[str, str]

    @property
    def state_path(self) -> Path:
        return self.path / "state.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Makes the folder, and keeps other processes out of it."""
        with self._trying("use"):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / "state.lock").open("a")
        with lock:
            with self._trying("lock"):
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise Unusable(f"Another run is using {self.path}.") from None
            yield

    def load(self) -> dict[str, Any] | None:
        """What `save` was last given, if anything."""
        with self._trying("read"):
            if not self.state_path.exists():
                return None
            data = self.state_path.read_bytes()
        try:
            saved = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.refusal(f"is damaged: {error}") from None
        if not isinstance(saved, dict) or saved.pop("format", None) != self.format:
            raise self.refusal(f"is not the state of {self.format}")
        if (version := saved.pop("version", None)) != self.version:
            raise self.refusal(f"is of version {version!r}, and this pyhalide reads {self.version}")
        identity = saved.pop("identity", None)
        if not isinstance(identity, dict):
            raise self.refusal("is damaged: it has no identity")
        for name, now in self.identity.items():
            if (before := identity.get(name)) != now:
                raise self.refusal(f"is for another search: {name} was {before}, and is now {now}")
        return saved

    def save(self, state: Mapping[str, Any]) -> None:
        head = {"format": self.format, "version": self.version, "identity": dict(self.identity)}
        self.write(self.state_path.name, json.dumps({**head, **state}, indent=1) + "\n")

    def write(self, name: str, text: str) -> None:
        with self._trying("write to"):
            write_whole(self.path / name, text)

    def refusal(self, cause: str) -> Unusable:
        return Unusable(f"{self.state_path} {cause}. Choose another folder, or remove this one.")

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unusable(f"Can't {verb} the folder {self.path}: {error.strerror}.") from None
