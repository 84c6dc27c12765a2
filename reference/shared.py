"""A block's shared memory, in which allocations may take turns at the same bytes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from pyhalide import ir
from pyhalide.reference.scalars import Scalar
from pyhalide.reference.storage import Address, Storage


class SharedStorage(Storage):
    """It starts at byte `offset`. `holders` says which cell of which storage each byte holds."""

    def __init__(
        self,
        memory: ir.Memory,
        size: int,
        age: int,
        offset: int,
        holders: dict[int, tuple[Storage, Address]],
    ) -> None:
        super().__init__((memory.array or memory).name, memory.type, [range(size)], age)
        self.offset, self._bytes_held, self.is_on_device = offset, holders, True

    def bytes_of(self, address: Address) -> range:
        first = self.offset + address[0] * self.type.bytes
        return range(first, first + self.type.bytes)

    def places(self, address: Address) -> Iterable[Hashable]:
        return self.bytes_of(address)

    def read(self, address: Address) -> Scalar:
        holder, _ = self._bytes_held.get(self.bytes_of(address)[0], (self, address))
        if address in self.stored or holder is self:
            return super().read(address)
        problem = f"is read when its place in shared memory holds {holder.name}"
        return self._lost("uninitialized", address, problem)

    def write(self, address: Address, value: Scalar) -> None:
        for byte in self.bytes_of(address):
            holder, cell = self._bytes_held.get(byte, (self, address))
            holder.stored.pop(cell, None)
            self._bytes_held[byte] = self, address
        super().write(address, value)
