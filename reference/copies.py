"""The host's and the device's copies of a memory: which is up to date, and which is said to be."""

from __future__ import annotations

from dataclasses import dataclass, field

HOST, DEVICE = "host", "device"


@dataclass
class Copies:
    """`current` is the truth. `dirty` is the side that a Sync last said would be written."""

    current: set[str] = field(default_factory=lambda: {HOST})
    made: set[str] = field(default_factory=lambda: {HOST})
    dirty: str | None = None

    def sync(self, side: str, writes: bool) -> None:
        other = DEVICE if side == HOST else HOST
        if self.dirty == other or side not in self.made:
            self.current = {HOST, DEVICE} if other in self.current else set()
            self.made.add(side)
            self.dirty = None
        if writes:
            self.dirty = side

    def allow(self, side: str, writes: bool) -> bool:
        """Records an access, and says whether that side was up to date for it."""
        is_current = side in self.current
        if writes:
            self.current &= {side}
        return is_current

    @property
    def can_be_fetched(self) -> bool:
        """Whether the caller, going by `dirty`, would get the latest."""
        return (self.dirty or HOST) in self.current
