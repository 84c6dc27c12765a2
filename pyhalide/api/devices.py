"""The directives that give loops to a device. With no such target, the loops run on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar, overload

from pyhalide.api.context import expect
from pyhalide.api.enums import DeviceAPI
from pyhalide.api.expr import ExprLike
from pyhalide.api.scheduling import LoopDirectives, TailStrategy, directive
from pyhalide.api.variables import RDom, RVar, Var, VarOrRVar, loop_name
from pyhalide.graph import directives
from pyhalide.ir import LoopKind

Self = TypeVar("Self", bound="DeviceDirectives")

_OPTIONS = {"tail": TailStrategy.Auto, "device_api": DeviceAPI.Default_GPU}
_OUTERMOST = Var.outermost()


def _suits(name: str, value: object) -> bool:
    if name in _OPTIONS:
        return isinstance(value, type(_OPTIONS[name]))
    return name.endswith("_size") or isinstance(value, (Var, RVar, RDom))


def _bind(
    method: str, forms: Sequence[str], arguments: Sequence[Any], keywords: dict[str, Any]
) -> dict[str, list[Any]]:
    """The arguments by group, for the first form that they fit.

    A group with a * has a parameter for each of x, xy or xyz.
    """
    signatures = []
    for axes in ("x", "xy", "xyz"):
        for form in forms:
            groups = {g: [*dict.fromkeys(g.replace("*", a) for a in axes)] for g in form.split()}
            names = [name for group in groups.values() for name in group]
            given = {**dict(zip(names, arguments, strict=False)), **keywords}
            is_exact = len(given) == len(arguments) + len(keywords)
            given = {name: _OPTIONS[name] for name in names if name in _OPTIONS} | given
            if is_exact and given.keys() == set(names) and all(map(_suits, given, given.values())):
                return {key: [given[name] for name in group] for key, group in groups.items()}
            signatures.append(f"\n    ({', '.join(names)})")
    raise TypeError(f"{method}() takes one of:{''.join(signatures)}")


class DeviceDirectives(LoopDirectives):
    """Blocks run as parallel loops, and threads and lanes as serial ones. None of them may race."""

    def _offload(
        self: Self, loops: Sequence[VarOrRVar], kind: LoopKind | None, device: DeviceAPI
    ) -> Self:
        is_host = expect(DeviceAPI, device) in (DeviceAPI["None"], DeviceAPI.Host)
        for loop in loops:
            self._apply(directives.set_device, loop_name(loop), "" if is_host else device.name)
            if kind:
                self._mark(loop, kind)
        return self

    def _launch(
        self: Self, blocks: Sequence[VarOrRVar], threads: Sequence[VarOrRVar], device: DeviceAPI
    ) -> Self:
        self._offload(blocks, LoopKind.GPU_BLOCK, device)
        return self._offload(threads, LoopKind.GPU_THREAD, device)

    # fmt: off
    @overload
    def gpu_blocks(self: Self, block_x: VarOrRVar, device_api: DeviceAPI = ...) -> Self: ...
    @overload
    def gpu_blocks(
        self: Self, block_x: VarOrRVar, block_y: VarOrRVar, device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_blocks(
        self: Self, block_x: VarOrRVar, block_y: VarOrRVar, block_z: VarOrRVar,
        device_api: DeviceAPI = ...,
    ) -> Self: ...
    # fmt: on
    @directive
    def gpu_blocks(self: Self, *arguments: Any, **keywords: Any) -> Self:
        """Makes one to three loops those over a GPU's blocks."""
        given = _bind("gpu_blocks", ["block_* device_api"], arguments, keywords)
        return self._launch(given["block_*"], [], *given["device_api"])

    # fmt: off
    @overload
    def gpu_threads(self: Self, thread_x: VarOrRVar, device_api: DeviceAPI = ...) -> Self: ...
    @overload
    def gpu_threads(
        self: Self, thread_x: VarOrRVar, thread_y: VarOrRVar, device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_threads(
        self: Self, thread_x: VarOrRVar, thread_y: VarOrRVar, thread_z: VarOrRVar,
        device_api: DeviceAPI = ...,
    ) -> Self: ...
    # fmt: on
    @directive
    def gpu_threads(self: Self, *arguments: Any, **keywords: Any) -> Self:
        """Makes one to three loops those over the threads of a block."""
        given = _bind("gpu_threads", ["thread_* device_api"], arguments, keywords)
        return self._launch([], given["thread_*"], *given["device_api"])

    # fmt: off
    @overload
    def gpu(
        self: Self, block_x: VarOrRVar, thread_x: VarOrRVar, device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu(
        self: Self, block_x: VarOrRVar, block_y: VarOrRVar, thread_x: VarOrRVar,
        thread_y: VarOrRVar, device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu(
        self: Self, block_x: VarOrRVar, block_y: VarOrRVar, block_z: VarOrRVar, thread_x: VarOrRVar,
        thread_y: VarOrRVar, thread_z: VarOrRVar, device_api: DeviceAPI = ...,
    ) -> Self: ...
    # fmt: on
    @directive
    def gpu(self: Self, *arguments: Any, **keywords: Any) -> Self:
        """`gpu_blocks` of the first half of these loops, and `gpu_threads` of the rest."""
        given = _bind("gpu", ["block_* thread_* device_api"], arguments, keywords)
        return self._launch(given["block_*"], given["thread_*"], *given["device_api"])

    @directive
    def gpu_lanes(
        self: Self, thread_x: VarOrRVar, device_api: DeviceAPI = DeviceAPI.Default_GPU
    ) -> Self:
        """Makes a loop the lanes of a warp."""
        return self._offload([thread_x], LoopKind.GPU_LANE, device_api)

    @directive
    def gpu_single_thread(self: Self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Puts the whole stage in one thread of one block."""
        thread, block = (self._split_off(_OUTERMOST, 1, TailStrategy.Auto) for _ in range(2))
        return self._launch([block], [thread], device_api)

    # fmt: off
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, bx: VarOrRVar, tx: VarOrRVar, x_size: ExprLike,
        tail: TailStrategy = ..., device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, tx: VarOrRVar, x_size: ExprLike, tail: TailStrategy = ...,
        device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, bx: VarOrRVar, by: VarOrRVar, tx: VarOrRVar,
        ty: VarOrRVar, x_size: ExprLike, y_size: ExprLike, tail: TailStrategy = ...,
        device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, tx: VarOrRVar, ty: VarOrRVar, x_size: ExprLike,
        y_size: ExprLike, tail: TailStrategy = ..., device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, z: VarOrRVar, bx: VarOrRVar, by: VarOrRVar,
        bz: VarOrRVar, tx: VarOrRVar, ty: VarOrRVar, tz: VarOrRVar, x_size: ExprLike,
        y_size: ExprLike, z_size: ExprLike, tail: TailStrategy = ..., device_api: DeviceAPI = ...,
    ) -> Self: ...
    @overload
    def gpu_tile(
        self: Self, x: VarOrRVar, y: VarOrRVar, z: VarOrRVar, tx: VarOrRVar, ty: VarOrRVar,
        tz: VarOrRVar, x_size: ExprLike, y_size: ExprLike, z_size: ExprLike,
        tail: TailStrategy = ..., device_api: DeviceAPI = ...,
    ) -> Self: ...
    # fmt: on
    @directive
    def gpu_tile(self: Self, *arguments: Any, **keywords: Any) -> Self:
        """Tiles one to three loops, and makes each tile a block with a thread for each point.

        Without bx, by and bz, the loops over blocks keep the names x, y and z.
        """
        forms = ["* b* t* *_size tail device_api", "* t* *_size tail device_api"]
        given = _bind("gpu_tile", forms, arguments, keywords)
        blocks, threads = given.get("b*", given["*"]), given["t*"]
        self.tile(given["*"], blocks, threads, given["*_size"], *given["tail"])
        return self._launch(blocks, threads, *given["device_api"])

    @directive
    def hexagon(self: Self, x: VarOrRVar = _OUTERMOST) -> Self:
        """Marks a loop for a Hexagon DSP. It runs on the CPU, just as it would have."""
        return self._offload([x], None, DeviceAPI.Hexagon)
