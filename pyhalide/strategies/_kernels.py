"""Draws the directives that give a stage's loops to the blocks and threads of a GPU."""

from __future__ import annotations

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._loops import BLENDS, LoopEditor, tail_argument
from pyhalide.strategies._nests import Loop, kernel_of, kinds_in, threads_in

# The longest thread loop, by how deep they nest. Any such loops make at most 1,024 threads.
_MOST_THREADS = {1: 256, 2: 32, 3: 10}
_MOST_BLOCK_LOOPS = 3
_WARP = 32


class KernelEditor(LoopEditor):
    """On the host, a stage may start a kernel. Inside one, it may have threads of its own."""

    def draw(self, choices: Choices, percent: int) -> None:
        self.reshape(choices, percent)
        part, func = choices.part("gpu"), self.stage.func
        around = kinds_in(func.sites)
        stays_serial = part.chance(self.draft.serial_percent) and not func.must_be_on_gpu
        if not (stays_serial or around & {LoopKind.VECTORIZED, LoopKind.GPU_LANE}):
            if LoopKind.GPU_BLOCK not in around:
                self._launch(part)
            elif all(map(kernel_of, func.sites)):
                room = self.draft.thread_depth - max(map(threads_in, func.sites))
                self._mark_threads(part, self._threads(part, room, []))
        self.finish(choices, percent)

    def _launch(self, choices: Choices) -> None:
        loops = self._concurrent()
        forms = {
            self._tiled: 10 * bool(self._splittable(loops)),
            self._marked: 8 * bool(loops),
            self._single_thread: 1,
        }
        choices.weighted(forms)(choices)

    def _single_thread(self, _: Choices) -> None:
        for kind in (LoopKind.GPU_THREAD, LoopKind.GPU_BLOCK):
            self.loops.append(Loop(self.stage.func.name, "", frozenset(), 1, extent=1, kind=kind))
        self._add("gpu_single_thread")

    def _tiled(self, choices: Choices) -> None:
        loops = self._some(choices, self._splittable(self._concurrent()), self.draft.thread_depth)
        factors = [self._thread_count(choices) for _ in loops]
        allowed = list(map(self._tails, loops, factors))
        tails = {t: n for t, n in allowed[0].items() if all(t in each for each in allowed)}
        tail = choices.weighted({t: n for t, n in tails.items() if t not in BLENDS})
        keeps_names, threads, blocks = not choices.chance(30), [], []
        for loop, factor in zip(loops, factors, strict=True):
            self._allow_overlap(loop)
            outer = loop.name if keeps_names else self._fresh(loop.name + "b")
            thread, block = self._divide(loop, outer, self._fresh(loop.name + "t"), factor, tail)
            thread.kind, block.kind = LoopKind.GPU_THREAD, LoopKind.GPU_BLOCK
            threads.append(thread)
            blocks.append(block)
        tiled = iter(halves := threads + blocks)
        self.loops[:] = [next(tiled) if loop in halves else loop for loop in self.loops]
        named = (*loops, *(() if keeps_names else blocks), *threads)
        self._add("gpu_tile", *(loop.symbol for loop in named), *factors, *tail_argument(tail))
        others = self._concurrent()
        if others and len(blocks) < _MOST_BLOCK_LOOPS and choices.chance(30):
            blocks.append(others[-1])
            self._mark("gpu_blocks", LoopKind.GPU_BLOCK, others[-1:])
        self._arrange(choices.part("order"), threads, blocks)

    def _marked(self, choices: Choices) -> None:
        """Spelt out: splits, an order, and then the blocks and the threads."""
        blocks = []
        for loop in self._some(choices, self._concurrent(), _MOST_BLOCK_LOOPS):
            is_whole = loop.from_predicated or choices.chance(30)
            blocks.append(loop if is_whole else self._halves(choices, loop, "b")[1])
        room = 0 if choices.chance(15) else self.draft.thread_depth
        threads = self._threads(choices.part("threads"), room, blocks)
        self._arrange(choices.part("order"), threads, blocks)
        self._mark("gpu_blocks", LoopKind.GPU_BLOCK, blocks)
        self._mark_threads(choices, threads)

    def _threads(self, choices: Choices, room: int, taken: list[Loop]) -> list[Loop]:
        """Up to `room` loops that are short enough for threads, or are split to be."""
        most = _MOST_THREADS[self.draft.thread_depth]
        options = [
            loop
            for loop in self._concurrent()
            if loop not in taken and (loop.longest <= most or not loop.from_predicated)
        ]
        return [
            loop
            if loop.longest <= most and (loop.from_predicated or not choices.chance(15))
            else self._halves(choices, loop, "o")[0]
            for loop in self._some(choices, options, room)
        ]

    def _halves(self, choices: Choices, loop: Loop, suffix: str) -> tuple[Loop, Loop]:
        factor = self._thread_count(choices)
        tail = self._concurrent_tail(choices, loop, factor)
        names = self._fresh(loop.name + suffix), self._fresh(loop.name + "t")
        inner, outer = self._divide(loop, *names, factor, tail)
        self._add("split", loop.symbol, outer.symbol, inner.symbol, factor, *tail_argument(tail))
        return inner, outer

    def _thread_count(self, choices: Choices) -> int:
        most = _MOST_THREADS[self.draft.thread_depth]
        return choices.pick([factor for factor in self.draft.factors if factor <= most])

    def _some(self, choices: Choices, loops: list[Loop], most: int) -> list[Loop]:
        """From one to `most` of them, if there are any. They are mostly the innermost, in order."""
        if not (most := min(most, len(loops))):
            return []
        count = choices.weighted({n: n for n in range(1, most + 1)})
        return (choices.shuffled(loops) if choices.chance(25) else loops)[:count]

    def _arrange(self, choices: Choices, threads: list[Loop], blocks: list[Loop]) -> None:
        """Puts the blocks together, around the threads. Other loops go anywhere else."""
        places: list[list[Loop]] = [*([loop] for loop in threads), [*blocks], []]
        weights = dict.fromkeys(range(len(places)), 2) | {0: 5, len(threads): 6}
        for loop in reversed(self.loops):
            if loop not in threads + blocks:
                places[choices.weighted(weights)].insert(0, loop)
        if (order := [loop for place in places for loop in place]) != self.loops:
            self._put_in_order(order)

    def _mark_threads(self, choices: Choices, threads: list[Loop]) -> None:
        threads = [loop for loop in self.loops if loop in threads]
        fits_a_warp = threads and threads[0].extent and threads[0].extent <= _WARP
        if fits_a_warp and not self.draft.portable and choices.chance(15):
            self._mark("gpu_lanes", LoopKind.GPU_LANE, [threads.pop(0)])
        if threads:
            self._mark("gpu_threads", LoopKind.GPU_THREAD, threads)

    def _mark(self, method: str, kind: LoopKind, loops: list[Loop]) -> None:
        for loop in loops:
            self._allow_overlap(loop)
            loop.kind = kind
        self._add(method, *(loop.symbol for loop in loops))
