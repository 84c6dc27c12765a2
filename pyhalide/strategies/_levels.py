"""Draws a whole schedule, Func by Func with consumers first, and chooses where each is computed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices, Recorded
from pyhalide.strategies._derived import draw_clone, draw_rfactor, draw_wrapper
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._fusion import draw_fusions, partners_for
from pyhalide.strategies._kernel_memory import draw_kernel_memory
from pyhalide.strategies._kernels import KernelEditor
from pyhalide.strategies._loops import LoopEditor
from pyhalide.strategies._model import USUAL_EXTENT, Func, Model
from pyhalide.strategies._nests import (
    GPU_KINDS,
    OUTERMOST,
    Loop,
    Nest,
    down_to,
    draw_level,
    kernel_of,
    kinds_in,
    points_in,
    threads_in,
)
from pyhalide.strategies._schedule import Code, Directive, Schedule
from pyhalide.strategies._stages import draw_extern_calls, draw_prefetch, draw_specializations
from pyhalide.strategies._storage import StorageEditor
from pyhalide.strategies._windows import MAX_SPAN, Windows, longest_side, span_of

_MAX_RECOMPUTATION = 16  # points of one Func, as a multiple of those of the outputs
_MIN_BUDGET = 1000  # points of one Func, however small the outputs are
_MAX_INLINED_COPIES = 12


def draw_schedule(choices: Choices, model: Model, draft: Draft, sizes: Sequence[int]) -> Schedule:
    """A legal schedule that does not recompute too much, if the outputs are about `sizes` large."""
    written = [func for func in model.funcs if func.is_named]
    draft.taken.update(func.name for func in written)
    for func in written:
        for stage in func.stages:
            part = choices.part(f"{func.name}.rfactor{stage.update}")
            if stage.commutes and stage.rvars and part.chance(30):
                draw_rfactor(part, draft, model, stage)
    for func in reversed(written):
        part = choices.part(f"{func.name}.in")
        if part.chance(10):
            is_cloned = func.stages and not func.is_extern and part.chance(35)
            (draw_clone if is_cloned else draw_wrapper)(part, draft, model, func)
    placer = _Placer(choices.part("style"), model, draft, sizes)
    for func in reversed(model.funcs):
        part = choices.part(func.name)
        if func.stages:
            placer.place(part, func)
        is_stored = func.args and (func.placement or not func.stages)
        if func.is_named and is_stored and part.part("prefetch").chance(6):
            draw_prefetch(part.part("prefetch"), draft, model, func)
    if draft.gpu:
        draw_kernel_memory(choices, draft, model)
    return Schedule(tuple(draft.directives))


class _Placer:
    def __init__(self, style: Choices, model: Model, draft: Draft, sizes: Sequence[int]) -> None:
        self.model, self.draft, self.sizes = model, draft, sizes
        self.loop_percent = style.pick((20, 45, 45, 70))
        self.slide_percent = style.pick((20, 50, 90))
        self.level_weights = style.pick([(2, 2, 6), (0, 1, 12), (3, 4, 3)])
        self.follow_percent = style.pick((0, 60))
        self.special_percent = style.pick((0, 0, 25)) * bool(draft.conditions)
        if draft.slides:
            self.loop_percent, self.slide_percent = style.pick((10, 30, 60)), 90
            self.level_weights, self.follow_percent = (1, 0, 16), style.pick((40, 90))
        if draft.gpu:
            self._aim_at_a_gpu(style.part("gpu"))
        self.latest: Loop | None = None  # the compute level that was chosen last
        self.budget = max(_MIN_BUDGET, _MAX_RECOMPUTATION * math.prod(sizes))
        self.copies: Counter[Func] = Counter()  # of a read of it, once its readers are inlined

    def _aim_at_a_gpu(self, style: Choices) -> None:
        """One Func is sure to have a kernel. It is most often an output."""
        self.draft.thread_depth = style.weighted({2: 4, 1: 1, 3: 3})
        self.draft.serial_percent = style.pick((10, 10, 25, 50))
        self.loop_percent = style.pick((10, 10, 30, 50))
        funcs = [f for f in self.model.funcs[::-1] if f.is_named and f.stages and not f.is_extern]
        if funcs:
            style.weighted({f: 8 if f.is_output else 1 for f in funcs}).must_be_on_gpu = True

    def place(self, choices: Choices, func: Func) -> None:
        partner = self._partner(choices.part("partner"), func)
        if partner and not func.is_output:
            assert partner.placement or partner.is_output
            placement = partner.placement or partner.directive("compute_root")
            self._put(func, func.directive(placement.method, *placement.args), partner.compute)
        else:
            self._compute_level(choices.part("compute"), func)
        if not func.sites:
            self._note_reads(func, func.uses, self.copies[func])
            return
        self._size_loops(func)
        is_placed = func.placement or func.is_output
        if func.is_named and is_placed and self.draft.overcompute:
            self._bound(choices.part("bound"), func)
        if self.draft.gpu:
            self._limit_loops(func)
        if func.is_extern:
            draw_extern_calls(choices.part("calls"), self.draft, func)
        elif func.is_named:
            self._draw_loops(choices, func, partner)
        for stage in func.stages:
            stage.close()
        if partner:
            hosts = {
                loop.level for each in self.model.funcs for site in each.sites for loop in site
            }
            draw_fusions(choices.part("fusion"), self.draft, func, partner, hosts)
        if func.placement:
            StorageEditor(self.draft, self.model, func).draw(choices, self.slide_percent)
        self._note_reads(func, func.sites, None)

    def _partner(self, choices: Choices, func: Func) -> Func | None:
        """A Func to share loops with."""
        if not func.is_named or func.is_extern or not choices.chance(60):
            return None
        options = [f for f in partners_for(self.model, func) if self._is_cheap(func, f.sites)]
        options = [f for f in options if f.sites == [()] or not func.must_be_on_gpu]
        return choices.pick(options) if options else None

    def _compute_level(self, choices: Choices, func: Func) -> None:
        """Gives `func` its sites, unless it is inlined."""
        if func.is_output:
            func.sites = [()]
            return
        default = func.uses if len(func.stages) > 1 or func.is_extern else []
        if not func.is_named:
            func.sites = default
            return
        levels = func.levels()
        inline, root, inside = self.level_weights
        inline += 3 * (len(func.stages) > 1)  # where users most often leave a reduction
        if func.is_extern:  # it can run neither in a vector's lanes nor on a GPU
            barred = {LoopKind.VECTORIZED, *GPU_KINDS}
            inline *= not kinds_in(func.uses) & barred
            levels = [o for o in levels if not kinds_in(_sites_at(func, o)) & barred]
        if any(stage.func.is_extern for stage in self.model.readers(func)):
            inline = 0
        weights = {"inline": inline, "root": root or not levels, "inside": inside * bool(levels)}
        choice = "root" if func.must_be_on_gpu else choices.weighted(weights)
        if choice == "inline" and self.copies[func] <= _MAX_INLINED_COPIES:
            cost = points_in(func.uses) * self.copies[func] * _work_per_point(func)
            if cost <= self.budget:
                func.sites = default
                return
        if choice == "inside":
            favour = {at: _level_weight(func.uses[0], loop) for at, loop in enumerate(levels)}
            follows = self.latest in levels and choices.chance(self.follow_percent)
            start = (
                levels.index(self.latest) if self.latest and follows else choices.weighted(favour)
            )
            for loop in levels[start::-1]:
                if self._is_cheap(func, sites := _sites_at(func, loop)):
                    self.latest, level = loop, draw_level(choices, loop, sites, self.draft.portable)
                    self._put(func, func.directive("compute_at", *level), loop)
                    return
        if choices.chance(5):
            self._put(func, func.directive("compute_at", Code("hl.LoopLevel.root()")), None)
        else:
            self._put(func, func.directive("compute_root"), None)

    def _put(self, func: Func, placement: Directive, level: Loop | None) -> None:
        func.placement, func.compute = placement, level
        func.sites = _sites_at(func, level) if level else [()]
        self.draft.directives.append(placement)

    def _draw_loops(self, choices: Choices, func: Func, partner: Func | None) -> None:
        may_specialize = not partner and (func.placement or func.is_output)
        for number, stage in enumerate(list(func.stages)):
            editor = (KernelEditor if self.draft.gpu else LoopEditor)(self.draft, stage)
            part = choices.part(f"stage{stage.update}")
            if points_in(func.sites) * points_in([tuple(stage.loops)]) >= self.budget:
                if func.must_be_on_gpu:
                    editor.draw(part, 0)
                continue
            if partner and number < len(partner.stages) and not part.part("own").chance(25):
                part = Recorded(partner.stages[number].decisions)  # so that their loops match
            elif may_specialize and part.part("specialize").chance(self.special_percent):
                draw_specializations(part.part("specialize"), editor, self.loop_percent)
            if self.draft.slides and not partner and len(func.stages) == 1:
                self._overshoot(part.part("overshoot"), editor, func)
            editor.draw(noted := Recorded(part), self.loop_percent)
            stage.decisions = noted.recording

    def _overshoot(self, choices: Choices, editor: LoopEditor, func: Func) -> None:
        """Where a window runs backwards, a rounded-up tail lands on the values that it keeps."""
        if func.compute:
            windows = Windows(self.model, func.compute.func)
            loops = [o for d, o in enumerate(editor.loops) if windows.required(func, d).scale < 0]
            if loops and choices.chance(40):
                editor.split(choices, loops, choices.pick(("PredicateLoads", "RoundUp")))

    def _bound(self, choices: Choices, func: Func) -> None:
        if not func.args or not choices.chance(15 if self.draft.slides else 25):
            return
        d = choices.between(0, len(func.args) - 1)
        name, whole = func.args[d].name, Windows(self.model).required(func, d)
        widest = span_of(self.model, func, d, func.compute) if func.compute else whole.width
        method = choices.weighted(
            {
                "align_bounds": 3 * (not func.region),
                "align_extent": int(not func.region),
                "bound": 4 * (whole.width <= MAX_SPAN and (not func.compute or whole.width < 12)),
                "bound_extent": 3 * (widest <= MAX_SPAN and not func.is_output),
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

    def _is_cheap(self, func: Func, sites: list[Nest]) -> bool:
        points = points_in(sites) * math.prod(self._extents(func, sites))
        return sites == [()] or points * _work_per_point(func) <= self.budget

    def _extents(self, func: Func, sites: list[Nest]) -> list[float]:
        """Estimates of the extents of `func` each time that it is computed."""
        if func.region:
            return list(func.region.extents)
        whole = [*self.sizes, *[USUAL_EXTENT] * len(func.args)][: len(func.args)]
        if func.is_output:
            return list(whole)
        if sites == [()]:
            return [extent + 3 for extent in whole]
        side = (points_in(func.uses) / points_in(sites)) ** (1 / max(len(whole), 1))
        halo = 0 if sites is func.uses and self.copies[func] == 1 else 2
        return [min(side + halo, extent + 6) for extent in whole]

    def _size_loops(self, func: Func) -> None:
        names = (var.name for var in func.args)
        extents = dict(zip(names, self._extents(func, func.sites), strict=True))
        for loop in (loop for stage in func.stages for loop in stage.loops):
            if loop.name in extents:
                loop.size = extents[loop.name]
                loop.room = int(loop.size) if func.region else None

    def _limit_loops(self, func: Func) -> None:
        for d, var in enumerate(func.args):
            for loop in (o for stage in func.stages for o in stage.loops if o.name == var.name):
                loop.most = longest_side(self.model, func, d, func.compute)

    def _note_reads(self, func: Func, sites: list[Nest], inlined_copies: int | None) -> None:
        for stage in func.stages:
            for read in stage.reads:
                self.copies[read.func] += inlined_copies or 1
                uses = [*read.func.uses, *(site + stage.nest for site in sites)]
                read.func.uses = list(dict.fromkeys(uses))


def _sites_at(func: Func, level: Loop) -> list[Nest]:
    return list(dict.fromkeys(down_to(use, level) for use in func.uses))


def _work_per_point(func: Func) -> float:
    return points_in([tuple(o for o in stage.loops if o.is_rvar) for stage in func.stages])


def _level_weight(nest: Nest, level: Loop) -> int:
    """Few levels are among a vector's lanes, or around a block's threads, so those are favoured."""
    site = down_to(nest, level)
    is_around_threads = kernel_of(site) and threads_in(nest[len(site) :])
    is_rare = is_around_threads or LoopKind.VECTORIZED in kinds_in([site])
    return 1 if level.name == OUTERMOST else 32 if is_rare else 8
