"""What an Invoke means. An Action works on copies of cells, so each access to them is checked."""

from __future__ import annotations

import itertools
from operator import mul, sub
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyhalide import graph, ir
from pyhalide.reference.poison import Poison
from pyhalide.reference.scalars import Scalar, from_bits, to_bits
from pyhalide.reference.storage import Address, Storage, box_of

if TYPE_CHECKING:
    from pyhalide.reference.interpreter import Machine


class _Window(NamedTuple):
    """A Crop or a Span: a copy of its cells, and the address of each, by its place in the copy."""

    storage: Storage
    view: graph.View
    addresses: dict[tuple[int, ...], Address]


def invoke(node: ir.Invoke, machine: Machine) -> None:
    action = node.action

    def observed(value: Scalar) -> Scalar:
        if isinstance(value, Poison) and not action.accepts_poison:
            raise value.origin.fault(f"An argument of {action}")
        return 0 if isinstance(value, Poison) else value

    observed(machine.doubt)
    values: list[Any] = []
    results: list[_Window] = []
    for arg in node.args:
        if not isinstance(arg, (ir.Crop, ir.Span)):
            values += map(observed, machine.values(arg))
            continue
        storage, view, addresses = window = _window(arg, machine)
        for place, address in addresses.items():
            storage.check(address)
            if not arg.writes:
                value = observed(machine.read(storage, address, True))
                view.data[place] = to_bits(storage.type, value) if _is_bits(storage) else value
        view.data.flags.writeable = arg.writes
        values.append(view)
        results += [window] * arg.writes
    action(machine.arguments, *values)
    for storage, view, addresses in results:
        for place, address in addresses.items():
            value = view.data.item(place)
            value = from_bits(storage.type, value) if _is_bits(storage) else value
            machine.write(storage, address, int(value) if storage.type.is_bool else value, True)


def _is_bits(storage: Storage) -> bool:
    return storage.type is ir.BFLOAT16  # which NumPy lacks


def _window(node: ir.Crop | ir.Span, machine: Machine) -> _Window:
    what = "A bound of what is handed to Python"
    mins, extents = machine.defined(what, *node.mins), machine.defined(what, *node.extents)
    box = box_of(mins, extents)
    addresses = {tuple(map(sub, cell, mins)): cell for cell in itertools.product(*box)}
    if isinstance(node, ir.Crop):
        storage = machine.storage[node.array, node.component]
    else:
        storage = machine.storage[node.memory]
        offset, *strides = machine.defined(what, node.offset, *node.strides)
        addresses = {place: (sum(map(mul, place, strides), offset),) for place in addresses}
    data = np.zeros([len(span) for span in box], storage.type.dtype, order="F")
    return _Window(storage, graph.View(data, tuple(mins)), addresses)
