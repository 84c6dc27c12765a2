"""The device's side of one run: the copy of each memory, and where the results are left."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from pyhalide import graph, ir
from pyhalide.engines.devices.device import Device
from pyhalide.engines.devices.mirrors import Mirror
from pyhalide.errors import RunError
from pyhalide.graph import Arguments
from pyhalide.ir import Memory

# The Mirrors that a caller keeps from run to run, by array and component.
Kept = Mapping[tuple[ir.Array, int], Mirror]
KEPT = "the caller's mirrors"  # their key in `Arguments.notes`


class Run:
    """A buffer for which the caller keeps no Mirror is copied in and out as need be."""

    def __init__(
        self, device: Device, buffers: Sequence[ir.BufferArgument], kept: Kept, overwrites: bool
    ) -> None:
        self.device, self._kept = device, kept
        self._buffers = {buffer.memory: buffer for buffer in buffers}
        self.mirrors: dict[Memory, Mirror] = {}
        self._outputs = [buffer.memory for buffer in buffers if buffer.is_output]
        self._unwritten = set(self._outputs if overwrites else ())
        self._discarded: list[Mirror] = []

    @staticmethod
    def of(arguments: Arguments) -> Run:
        run: Run = arguments.notes[Run]
        return run

    def mirror(self, arguments: Arguments, memory: Memory) -> Mirror:
        if memory not in self.mirrors:
            buffer = self._buffers[memory]
            data = arguments.views[buffer.array][buffer.component].data
            kept = self._kept.get((buffer.array, buffer.component))
            is_kept = kept and kept.host is data  # an input that overlaps an output is a copy
            self.mirrors[memory] = kept if kept and is_kept else Mirror(self.device, memory, data)
        return self.mirrors[memory]

    def sync(self, arguments: Arguments, memory: Memory, on_device: bool, writes: bool) -> None:
        mirror = self.mirror(arguments, memory)
        if writes and memory in self._unwritten:
            self._unwritten.remove(memory)
            self._discarded.append(mirror)
            mirror.is_on_host = mirror.is_on_device = False
        (mirror.to_device if on_device else mirror.to_host)(writes)

    def finish(self) -> None:
        self.device.wait()
        self._discarded.clear()
        self._leave()

    def abandon(self) -> None:
        """What a kernel has not written of an output is garbage, so the host's copy stands."""
        for mirror in self._discarded:
            mirror.is_on_host, mirror.is_on_device = True, False
        with suppress(RunError):
            self.device.wait()
            self._leave()

    def _leave(self) -> None:
        kept: Collection[Mirror] = self._kept.values()
        while self.mirrors:
            memory, mirror = self.mirrors.popitem()
            if mirror not in kept:
                if memory in self._outputs:
                    mirror.to_host()
                mirror.free()
        self.device.trim()


def run_with_device(
    device: Device,
    pipeline: graph.Pipeline,
    buffers: Sequence[ir.BufferArgument],
    host: Callable[[Arguments], int],
    stays_on_host: bool,
) -> Callable[[Arguments], int]:
    """Wraps a run of a program's host part. One whose kernels all came to nothing has no Syncs."""
    definitions = (stage.written for func in pipeline.funcs for stage in func.stages)
    overwrites = not any(x.has & ir.Has.UNDEF for one in definitions for x in one.values)
    reads_inputs = any(func.schedule.memo for func in pipeline.funcs)  # for its keys

    def run(arguments: Arguments) -> int:
        device.check_process()
        kept: Kept = arguments.notes.get(KEPT, {})
        for (array, _), mirror in kept.items() if stays_on_host or reads_inputs else ():
            mirror.to_host(writes=stays_on_host and array in pipeline.outputs)
        state = arguments.notes[Run] = Run(device, buffers, kept, overwrites)
        try:
            peak_bytes = host(arguments)
            state.finish()
        except BaseException:
            state.abandon()
            raise
        return peak_bytes

    return run
