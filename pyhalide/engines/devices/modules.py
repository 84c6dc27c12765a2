"""The kernels of one program, built together, and how each is launched."""

from __future__ import annotations

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from pyhalide import ir
from pyhalide.codegen.gpu import dialects
from pyhalide.codegen.gpu.closures import Closure
from pyhalide.codegen.gpu.kernels import Function, emit
from pyhalide.engines.devices.device import Block, Device, Launch
from pyhalide.errors import RunError

_RELAXABLE = (dialects.STRICT_FLOATS, dialects.STRICT_LIBM)
_MOST_QUEUED, _LONG_WAIT = 256, 0.1  # launches, and seconds


class Module:
    def __init__(self, device: Device, relaxed_floats: bool) -> None:
        self.device, self._relaxed = device, relaxed_floats
        self.functions: list[Function] = []
        self._built: dict[bool, list[Any]] = {}
        self._is_wide: dict[tuple[int, ...], bool] = {}
        self._queued, self._batch = 0, 1

    def add(self, closure: Closure) -> int:
        number = len(self.functions)
        self.functions.append(Function(f"kernel{number}", closure, self.device.is_a_cpu))
        return number

    def build(self, is_wide: bool = False) -> list[Any]:
        """Code whose indices all have 64 bits is built only when a launch needs it."""
        if is_wide not in self._built:
            source = emit(self.functions, self.device.api, relaxed=self._relaxed, wide=is_wide)
            for ability, array in source.needs.items():
                if ability in self.device.lacks:
                    is_relaxable = ability in _RELAXABLE
                    remedy = "Set PYHALIDE_FLOATS=relaxed." if is_relaxable else "Use 32 bits."
                    raise dialects.refuse(
                        array, f"cannot run: {self.device} lacks {ability}", remedy
                    )
            names = [function.name for function in self.functions]
            self._built[is_wide] = self.device.build(source.text, self._relaxed, names)
        return self._built[is_wide]

    def launch(self, number: int, blocks: list[Block], values: Sequence[Any]) -> None:
        """`values` are three counts of blocks, three of threads, shared bytes and the scalars."""
        function, device = self.functions[number], self.device
        grid, group, scalars = values[:3], values[3:6], values[7:]
        if (private := function.private_bytes * math.prod(group)) > device.most_private_bytes:
            raise dialects.refuse(
                function.kernel.array,
                f"needs {private} bytes for the threads of a block to keep their own Funcs, and "
                f"{device} has room for {device.most_private_bytes}",
                "Use fewer threads, or store_in(hl.MemoryType.Heap).",
            )
        kernel = self.build(self._needs_wide(number, grid, scalars))[number]
        packed: bytes | None = function.scalars.pack(*scalars, 0)
        extras = []
        if function.assertions:
            most = max(len(assertion.values) for assertion in function.assertions)
            extras.append(np.zeros(8 * (1 + most), np.uint8))
        if function.closure.has_scalars_in_memory:
            extras.append(np.frombuffer(packed or b"", np.uint8))
            packed = None
        lent: list[Block] = []
        try:
            for data in extras:
                lent.append(device.allocate(data.size, "the arguments of a kernel"))
                device.write(lent[-1], data)
            shared_bytes = values[6] if function.kernel.shared else None
            self._launch(function, kernel, Launch(grid, group, shared_bytes, blocks + lent, packed))
            if function.assertions:
                device.read(lent[0], extras[0])
                _raise_any_failure(function, extras[0])
        finally:
            for block in lent:
                device.release(block)

    def _launch(self, function: Function, kernel: Any, launch: Launch) -> None:
        try:
            self.device.launch(kernel, launch)
        except RunError as error:
            problem = (
                f"could not be launched on {self.device}, with {list(launch.grid)} blocks of "
                f"{list(launch.group)} threads and {launch.shared_bytes or 0} shared bytes"
            )
            raise RunError(
                *dialects.refuse(function.kernel.array, problem, str(error)).args
            ) from None
        self._keep_pace()

    def _keep_pace(self) -> None:
        """Waiting now and then lets Ctrl-C in. The quicker the kernels, the more are queued."""
        self._queued += 1
        if self._queued >= self._batch:
            start = perf_counter()
            self.device.wait()
            is_quick = perf_counter() - start < _LONG_WAIT
            self._batch = min(2 * self._batch, _MOST_QUEUED) if is_quick else -(-self._batch // 2)
            self._queued = 0

    def _needs_wide(self, number: int, grid: Sequence[int], scalars: Sequence[Any]) -> bool:
        """It goes by how many bits the values have, so the answer serves many launches."""
        key = (number, *[x.bit_length() for x in (*grid, *scalars) if type(x) is int])
        if key not in self._is_wide:
            function = self.functions[number]
            ids = zip(function.kernel.blocks, key[1:], strict=False)
            integers = zip(function.closure.scalars, key[4:], strict=False)
            wide = function.widths.wide_given({x: (1 << n) - 1 for x, n in (*ids, *integers)})
            self._is_wide[key] = not wide <= function.widths.usually_wide
        return self._is_wide[key]


def _raise_any_failure(function: Function, record: np.typing.NDArray[np.uint8]) -> None:
    number, *slots = record.reshape(-1, 8)
    if number.any():
        assertion = function.assertions[int(number.view(np.uint32)[0]) - 1]
        types: list[ir.Type] = [value.type for value in assertion.values]
        values = (slot.view(t.dtype)[0].item() for slot, t in zip(slots, types, strict=False))
        raise RunError(assertion.message.render(*(+value for value in values)))
