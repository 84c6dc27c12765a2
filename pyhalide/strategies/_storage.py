"""Draws where and how a Func is stored, once it is known where it is computed."""

from __future__ import annotations

from itertools import takewhile

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._model import Func, Model
from pyhalide.strategies._nests import (
    GPU_KINDS,
    OUTERMOST,
    Loop,
    Nest,
    common_loops,
    down_to,
    draw_level,
    kinds_in,
)
from pyhalide.strategies._schedule import Argument, Code
from pyhalide.strategies._windows import MAX_SPAN, Windows, span_of


class StorageEditor:
    """For a Func that has a compute level, and is not an output."""

    def __init__(self, draft: Draft, model: Model, func: Func) -> None:
        self.draft, self.model, self.func = draft, model, func
        self.store, self.sites = func.compute, func.sites  # where it is stored
        func.homes = func.sites
        self.sliding: list[Nest] = []  # the loops between there and where it is computed
        self.sized: int | None = None  # a dimension whose number of slots has been set
        self.is_ring = False

    def draw(self, choices: Choices, slide_percent: int) -> None:
        steps = {
            "store": (self._store_further_out, slide_percent),
            "hoist": (self._hoist, 15),
            "fold": (self._fold, 100),
            "bound_storage": (self._bound, 10),
            "reorder_storage": (self._reorder, 15),
            "align_storage": (self._align, 10),
            "store_in": (self._store_in, 8),
            "timing": (self._time, 100),
        }
        for label, (step, percent) in steps.items():
            part = choices.part(label)
            if percent == 100 or part.chance(percent):
                step(part)
        self.func.store = self.store

    def _store_further_out(self, choices: Choices) -> None:
        if options := _further_out(self.sites):
            self.store = choices.pick(list(options))
            self.sliding = options[self.store]
            self._place(choices, "store_at", "store_root", self.store)
            self.sites = self.func.homes = [down_to(site, self.store) for site in self.sites]

    def _hoist(self, choices: Choices) -> None:
        if options := _further_out(self.sites):
            level = choices.pick(list(options))
            self._place(choices, "hoist_storage", "hoist_storage_root", level)
            self.func.homes = [down_to(site, level) for site in self.sites]
            takes_turns = all(any(o.name != OUTERMOST for o in loops) for loops in options[level])
            if takes_turns and choices.chance(55):
                self.is_ring = True
                self._add("ring_buffer", choices.pick((2, 3, 1)))

    def _fold(self, choices: Choices) -> None:
        """Folds a dimension to what one step of the outermost loop that slides needs, or more."""
        func, level = self.func, self.func.compute
        if not choices.chance(50 if self.sliding else 8) or len(self.sliding) > 1 or func.is_extern:
            return
        if moving := [loop for loop in (self.sliding or [()])[0] if loop.name != OUTERMOST]:
            first = moving[0]
            run = list(takewhile(lambda o: (o.func, o.roots) == (first.func, first.roots), moving))
            strides = [loop.stride for loop in run]
            if strides != sorted(strides, reverse=True) or not run[-1].name:
                return
            level = run[-1]
        windows = Windows(self.model, level.func if level else None)
        options = []
        for d in range(len(func.args)):
            window, span = windows.computed(func, d), span_of(self.model, func, d, level)
            if span <= MAX_SPAN and (not moving or {window.var} == moving[0].roots):
                options.append((d, int(span), window.scale < 0))
        if options:
            self.sized, slots, is_backwards = choices.pick(options)
            fold = choices.pick((slots, slots, slots + 1, 1 << (slots - 1).bit_length()))
            direction = [Code("False")] if is_backwards else []
            self._add("fold_storage", func.symbol(self.sized), fold, *direction)

    def _bound(self, choices: Choices) -> None:
        if not self.func.args or self.sized is not None:
            return
        d = choices.between(0, len(self.func.args) - 1)
        if (span := span_of(self.model, self.func, d, self.store)) <= MAX_SPAN:
            self._add("bound_storage", self.func.symbol(d), int(span) + choices.between(0, 2))

    def _reorder(self, choices: Choices) -> None:
        if len(self.func.args) > 1:
            symbols = [self.func.symbol(d) for d in range(len(self.func.args))]
            self._add("reorder_storage", *choices.shuffled(symbols[::-1]))

    def _align(self, choices: Choices) -> None:
        if self.func.args:
            symbol = self.func.symbol(choices.between(0, len(self.func.args) - 1))
            self._add("align_storage", symbol, choices.pick((2, 4, 3, 8)))

    def _store_in(self, choices: Choices) -> None:
        if kinds_in(self.sites) & GPU_KINDS:
            return  # that is drawn last, for a whole kernel
        memory = choices.weighted(
            {
                "Heap": 3,
                "Stack": 3 * (self.store is not None),
                "Register": 3 * (not self.func.args and not self.is_ring),
                "GPUTexture": 3 * (self.draft.gpu and not self.draft.portable),
                "Auto": 1,
            }
        )
        self._add("store_in", Code(f"hl.MemoryType.{memory}"))

    def _time(self, choices: Choices) -> None:
        """Has it produced early, or in an earlier run."""
        func = self.func
        if func.group or kinds_in(func.sites) & {LoopKind.VECTORIZED, *GPU_KINDS}:
            return
        if choices.chance(60 if self.is_ring else 7):
            func.runs_alone = True
            self._add("async_")
            for source in self.model.upstream(func):  # it could not run ahead of these
                source.barred.update(loop.level for loops in self.sliding for loop in loops)
        if choices.chance(6) and not (self.sliding or self.is_ring) and self._may_memoize():
            func.runs_alone = True
            key = [Code("hl.EvictionKey({})", (7,))] if choices.chance(30) else []
            self._add("memoize", *(() if self.draft.portable else key))

    def _may_memoize(self) -> bool:
        """An extern stage may not be pure, and Halide does not look at what an input holds."""
        sources = self.model.upstream(self.func)
        return not any(f.is_extern or (self.draft.portable and not f.stages) for f in sources)

    def _place(self, choices: Choices, at: str, root: str, level: Loop | None) -> None:
        if level:
            self._add(at, *draw_level(choices, level, self.sites, self.draft.portable))
        else:
            self._add(root)

    def _add(self, method: str, *args: Argument) -> None:
        self.draft.directives.append(self.func.directive(method, *args))


def _further_out(sites: list[Nest]) -> dict[Loop | None, list[Nest]]:
    """The levels that only loops which run in order part from `sites`, with those loops."""
    options = {
        level: [site[len(down_to(site, level)) :] for site in sites]
        for level in (None, *common_loops(sites))
    }
    return {
        level: between
        for level, between in options.items()
        if any(between) and kinds_in(between) <= {LoopKind.SERIAL, LoopKind.UNROLLED}
    }
