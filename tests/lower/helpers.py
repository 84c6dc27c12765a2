"""Ways to see what lowering made of a pipeline."""

from collections import Counter

import numpy as np

import pyhalide as hl
from pyhalide import ir
from pyhalide.api.internals import bound, frozen
from pyhalide.lower import lower, lowering_steps
from pyhalide.reference.interpreter import Machine


def program_after(func, name):
    return next(program for step, program in lowering_steps(frozen(func)) if step.name == name)


def slots_of(func, name):
    """The slots of each dimension of a Func's storage: a number where that is constant."""
    realizes = ir.find(program_after(func, "build_loop_nest").body, ir.Realize)
    (realize,) = (one for one in realizes if one.array.name == name.name())
    return [slots.value if isinstance(slots, ir.Const) else None for slots in realize.slots]


class _Counting(Machine):
    def write(self, storage, address, value, mask):
        self.stores[storage.name] += bool(mask)
        super().write(storage, address, value, mask)


def stores(func, sizes):
    """How many stores each Func gets, once the result after every pass is known to be right."""
    expected = np.asarray(func.realize(sizes, engine="algorithm"))
    for engine in ("vm", "reference"):
        np.testing.assert_array_equal(np.asarray(func.realize(sizes, engine=engine)), expected)
    pipeline, arguments = bound(func, hl.Buffer(np.zeros_like(expected, order="C")))
    counts = []
    for _, program in lowering_steps(pipeline):
        ir.validate(program)
        machine = _Counting(program, arguments)
        machine.stores = Counter()
        machine.run_to_end()
        counts.append(machine.stores)
        np.testing.assert_array_equal(arguments.views[pipeline.outputs[0]][0].data.T, expected)
    return counts[0]


class _CountingDenseLoads(Machine):
    def _reader(self, node):
        read = super()._reader(node)
        is_dense = isinstance(node.index, ir.Ramp) and node.mask is ir.TRUE

        def counted(*operands):
            self.dense[node.memory.name] += node.type.lanes * is_dense
            return read(*operands)

        return counted


def dense_loads(func, sizes, name):
    """How many elements of one buffer the final program reads by whole, unmasked vectors."""
    pipeline, arguments = bound(func, sizes)
    machine = _CountingDenseLoads(lower(pipeline), arguments)
    machine.dense = Counter()
    machine.run_to_end()
    return machine.dense[name]
