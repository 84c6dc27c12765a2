"""Draws a whole schedule: where each Func is computed and stored, consumers first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._derived import draw_rfactor, draw_wrapper
from pyhalide.strategies._loops import Draft, LoopEditor
from pyhalide.strategies._model import OUTERMOST, USUAL_EXTENT, Func, Loop, Model, Nest
from pyhalide.strategies._windows import Windows
from pyhalide.strategies.schedule import Code, Schedule, Symbol

_MAX_RECOMPUTATION = 16  # points of one Func, as a multiple of those of the outputs
_MIN_BUDGET = 1000  # points of one Func, however small the outputs are
_MAX_INLINED_COPIES = 12
_MAX_BOUND = 64


def draw_schedule(choices: Choices, model: Model, draft: Draft, sizes: Sequence[int]) -> Schedule:
    """A legal schedule that does not recompute too much, if the outputs are about `sizes` large."""
    written = [func for func in model.funcs if func.is_named]
    for func in written:
        for stage in func.stages:
            part = choices.part(f"{func.name}.rfactor{stage.update}")
            if stage.commutes and stage.rvars and part.chance(30):
                draw_rfactor(part, draft, model, stage)
    for func in written:
        part = choices.part(f"{func.name}.in")
        if part.chance(7):
            draw_wrapper(part, draft, model, func)
    placer = _Placer(choices.part("style"), model, draft, sizes)
    for func in reversed(model.funcs):
        if func.stages:
            placer.place(choices.part(func.name), func)
    return Schedule(tuple(draft.directives))


class _Placer:
    def __init__(self, style: Choices, model: Model, draft: Draft, sizes: Sequence[int]) -> None:
        self.model, self.draft, self.sizes = model, draft, sizes
        self.loop_percent = style.pick((20, 45, 45, 70))
        self.slide_percent = style.pick((20, 50, 90))
        self.level_weights = style.pick([(2, 2, 6), (0, 1, 12), (3, 4, 3)])
        self.follow_percent = style.pick((0, 60))
        if draft.slides:
            self.loop_percent, self.slide_percent = style.pick((10, 30, 60)), 90
            self.level_weights, self.follow_percent = (1, 0, 16), style.pick((40, 90))
        self.latest: Loop | None = None  # the compute level that was chosen last
        self.budget = max(_MIN_BUDGET, _MAX_RECOMPUTATION * math.prod(sizes))
        self.whole_run = Windows(model)
        self.copies: Counter[Func] = (
            Counter()
        )  # of a read of the Func, once its readers are inlined

    def place(self, choices: Choices, func: Func) -> None:
        compute, sites = self._compute_level(choices.part("compute"), func)
        if sites is None:
            self._note_reads(func, func.uses, self.copies[func])
            return
        self._size_loops(func, sites)
        is_placed = compute is not None or sites == [()]
        if func.is_named and is_placed and self.draft.overcompute:
            self._bound(choices.part("bound"), func, compute)
        if func.is_named:
            for stage in func.stages:
                editor = LoopEditor(self.draft, stage, max(sites, key=len))
                if _points(sites) * _points([tuple(stage.loops)]) < self.budget:
                    editor.draw(choices.part(f"stage{stage.update}"), self.loop_percent)
        if func.is_named and is_placed and not func.is_output:
            sliding = self._store_level(choices.part("store"), func, sites) if compute else []
            self._fold(choices.part("fold"), func, compute, sliding)
            self._lay_out(choices.part("layout"), func)
        self._note_reads(func, sites, None)

    def _compute_level(self, choices: Choices, func: Func) -> tuple[Loop | None, list[Nest] | None]:
        """The loop chosen, if any, and the nests that `func` is computed in, unless inlined."""
        default = (None, func.uses if len(func.stages) > 1 else None)
        if func.is_output:
            return None, [()]
        if not func.is_named:
            return default
        levels = _common_loops(func.uses)
        inline, root, inside = self.level_weights
        choice = choices.weighted({"inline": inline, "root": root, "inside": inside * bool(levels)})
        if choice == "inline" and self.copies[func] <= _MAX_INLINED_COPIES:
            cost = _points(func.uses) * self.copies[func] * self._work_per_point(func)
            if cost <= self.budget:
                return default
        if choice == "inside":
            weights = {at: _level_weight(func.uses[0], loop) for at, loop in enumerate(levels)}
            follows = self.latest in levels and choices.chance(self.follow_percent)
            start = (
                levels.index(self.latest) if self.latest and follows else choices.weighted(weights)
            )
            for loop in levels[start::-1]:
                sites = list(dict.fromkeys(_around(use, loop) for use in func.uses))
                points = _points(sites) * math.prod(self._extents(func, sites))
                if points * self._work_per_point(func) <= self.budget:
                    self._add(func, "compute_at", loop)
                    self.latest = loop
                    return loop, sites
        self.draft.directives.append(func.directive("compute_root"))
        return None, [()]

    def _store_level(self, choices: Choices, func: Func, sites: list[Nest]) -> list[Nest]:
        """Perhaps stores `func` further out. Returns the loops between there and each site."""
        if not choices.chance(self.slide_percent):
            return []
        options = {
            loop: [site[len(_around(site, loop)) if loop else 0 :] for site in sites]
            for loop in (None, *_common_loops(sites))
        }
        serial = (LoopKind.SERIAL, LoopKind.UNROLLED)
        legal = [
            store
            for store, between in options.items()
            if all(loop.kind in serial for loops in between for loop in loops)
        ]
        if not (legal := [store for store in legal if any(options[store])]):
            return []
        if store := choices.pick(legal):
            self._add(func, "store_at", store)
        else:
            self.draft.directives.append(func.directive("store_root"))
        return options[store]

    def _bound(self, choices: Choices, func: Func, compute: Loop | None) -> None:
        if not func.args or not choices.chance(15 if self.draft.slides else 25):
            return
        d = choices.between(0, len(func.args) - 1)
        name, whole = func.args[d].name, self.whole_run.required(func, d)
        widest = self._span(func, d, compute) if compute else whole.width
        method = choices.weighted(
            {
                "align_bounds": 3 * (not func.region),
                "align_extent": int(not func.region),
                "bound": 4 * (whole.width <= _MAX_BOUND and (not compute or whole.width < 12)),
                "bound_extent": 3 * (widest <= _MAX_BOUND and not func.is_output),
                "": 1,
            }
        )
        before, after = (0, 0) if func.region else (choices.between(0, 2), choices.between(0, 2))
        extent = None
        if method == "bound":
            first, extent = int(whole.low) - before, int(whole.width) + before + after
            func.bounds[d] = first, first + extent - 1
            args = [first, extent]
        elif method == "bound_extent":
            func.slack[name] = extent = int(widest) + after
            args = [extent]
        elif method:
            func.slack[name] = modulus = choices.pick((2, 3, 4))
            args = [modulus, before % modulus][: 1 + (method == "align_bounds")]
        else:
            return
        self.draft.directives.append(func.directive(method, func.symbol(d), *args))
        for loop in (loop for stage in func.stages for loop in stage.loops if loop.name == name):
            loop.extent, loop.size = extent, extent or loop.size + 2

    def _fold(
        self, choices: Choices, func: Func, compute: Loop | None, sliding: list[Nest]
    ) -> None:
        """Folds a dimension to what one step of the outermost loop that slides needs, or more."""
        if not func.args or not choices.chance(50 if sliding else 8) or len(sliding) > 1:
            return
        if moving := [loop for loop in (sliding or [()])[0] if loop.name != OUTERMOST]:
            first = moving[0]
            run = list(takewhile(lambda o: (o.func, o.roots) == (first.func, first.roots), moving))
            strides = [loop.stride for loop in run]
            if strides != sorted(strides, reverse=True) or not run[-1].name:
                return
            compute = run[-1]
        windows = Windows(self.model, compute.func) if compute else self.whole_run
        options = []
        for d in range(len(func.args)):
            window = windows.computed(func, d)
            span = self._span(func, d, compute) if compute else window.width
            if span <= _MAX_BOUND and (not moving or {window.var} == moving[0].roots):
                options.append((d, int(span), window.scale < 0))
        if options:
            d, span, is_backwards = choices.pick(options)
            fold = choices.pick((span, span, span + 1, 1 << (span - 1).bit_length()))
            direction = [Code("False")] if is_backwards else []
            self.draft.directives.append(
                func.directive("fold_storage", func.symbol(d), fold, *direction)
            )

    def _lay_out(self, choices: Choices, func: Func) -> None:
        symbols = [func.symbol(d) for d in range(len(func.args))]
        if len(symbols) > 1 and choices.chance(15):
            order = choices.shuffled(symbols[::-1])
            self.draft.directives.append(func.directive("reorder_storage", *order))
        if symbols and choices.chance(10):
            symbol, alignment = choices.pick(symbols), choices.pick((2, 4, 3, 8))
            self.draft.directives.append(func.directive("align_storage", symbol, alignment))

    def _span(self, func: Func, dimension: int, level: Loop) -> float:
        """An upper bound on the extent of `func` that one iteration of `level` needs."""
        window = Windows(self.model, level.func).computed(func, dimension)
        travel = 0.0
        host = next(each for each in self.model.funcs if each.name == level.func)
        for stage in host.stages:
            inside = takewhile(lambda loop: loop.name != level.name, stage.loops)
            own = [loop for loop in inside if window.var in loop.roots]
            if any(loop.extent is None or loop.stride == math.inf for loop in own):
                return math.inf
            travel = max(travel, sum(loop.stride * ((loop.extent or 1) - 1) for loop in own))
        return window.width + abs(window.scale) * travel

    def _extents(self, func: Func, sites: list[Nest]) -> list[float]:
        """Estimates of the extents of `func` each time that it is computed."""
        if func.region:
            return list(func.region.extents)
        whole = [*self.sizes, *[USUAL_EXTENT] * len(func.args)][: len(func.args)]
        if func.is_output:
            return list(whole)
        if sites == [()]:
            return [extent + 3 for extent in whole]
        side = (_points(func.uses) / _points(sites)) ** (1 / max(len(whole), 1))
        halo = 0 if sites is func.uses and self.copies[func] == 1 else 2
        return [min(side + halo, extent + 6) for extent in whole]

    def _size_loops(self, func: Func, sites: list[Nest]) -> None:
        extents = dict(
            zip((var.name for var in func.args), self._extents(func, sites), strict=True)
        )
        for loop in (loop for stage in func.stages for loop in stage.loops):
            if loop.name in extents:
                loop.size = extents[loop.name]
                loop.room = int(loop.size) if func.region else None

    def _work_per_point(self, func: Func) -> float:
        return _points([tuple(o for o in stage.loops if o.is_rvar) for stage in func.stages])

    def _note_reads(self, func: Func, sites: list[Nest], inlined_copies: int | None) -> None:
        for stage in func.stages:
            outermost = Loop(func.name, OUTERMOST, frozenset(), 1)
            loops = () if inlined_copies else (outermost, *reversed(stage.loops))
            for read in stage.reads:
                self.copies[read.func] += inlined_copies or 1
                uses = [*read.func.uses, *(site + loops for site in sites)]
                read.func.uses = list(dict.fromkeys(uses))

    def _add(self, func: Func, method: str, loop: Loop) -> None:
        self.draft.directives.append(func.directive(method, Symbol("Func", loop.func), loop.symbol))


def _common_loops(nests: list[Nest]) -> list[Loop]:
    """The loops of the first nest that directives can name, and that all the others share."""
    shared = set.intersection(*({loop.level for loop in nest} for nest in nests))
    return [loop for loop in nests[0] if loop.level in shared and loop.name and loop.func[0] != "<"]


def _around(nest: Nest, level: Loop) -> Nest:
    """The loops of `nest` down to and including that level."""
    return nest[: [loop.level for loop in nest].index(level.level) + 1]


def _level_weight(nest: Nest, level: Loop) -> int:
    is_in_lanes = any(loop.kind is LoopKind.VECTORIZED for loop in _around(nest, level))
    # Few nests have a level among a vector's lanes, so it is favoured where there is one.
    return 1 if level.name == OUTERMOST else 32 if is_in_lanes else 8


def _points(nests: list[Nest]) -> float:
    return sum(math.prod(loop.size for loop in nest) for nest in nests)
