"""Draws the directives that reshape the loops of one stage and say how they run."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace
from itertools import pairwise, takewhile

from pyhalide.ir import LoopKind
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._draft import Draft
from pyhalide.strategies._model import Stage
from pyhalide.strategies._nests import GPU_KINDS, Loop, kinds_in
from pyhalide.strategies._schedule import Argument, Code

_MAX_LANES = 64
_MAX_COPIES = 16  # of a loop body, by unrolling
_GUARDS = ("GuardWithIf", "Predicate")
_SHIFTS = ("ShiftInwards", "ShiftInwardsAndBlend")
BLENDS = ("RoundUpAndBlend", "ShiftInwardsAndBlend")


class LoopEditor:
    """Keeps a Stage's loops in step with the directives that it draws."""

    def __init__(self, draft: Draft, stage: Stage) -> None:
        self.draft, self.stage, self.loops = draft, stage, stage.loops
        self._names = {loop.name for loop in stage.loops} | {var.name for var in stage.func.args}
        self._is_atomic = False

    def draw(self, choices: Choices, percent: int) -> None:
        """Takes each of a few steps with a chance of about `percent`."""
        self.reshape(choices, percent)
        self.finish(choices, percent)

    def finish(self, choices: Choices, percent: int) -> None:
        """The steps that say how loops run."""
        finishes = [
            (self._vectorize, percent * 3 // 4),
            (self._unroll, percent // 3),
            (self._parallel, percent // 3),
            (self._vectorize, percent // 12),
            (self._parallel, percent // 12),
            (self._partition, percent // 6),
        ]
        for number, (step, chance) in enumerate(finishes):
            part = choices.part(f"finish{number}")
            if any(loop.name for loop in self.loops) and part.chance(chance):
                step(part)

    def reshape(self, choices: Choices, percent: int) -> None:
        """The steps that leave every loop serial."""
        steps = {self.split: 10, self.reorder: 5, self._tile: 3, self._fuse: 3, self._rename: 1}
        for number, share in enumerate((4, 3, 2, 1)):
            part = choices.part(f"step{number}")
            if self.loops and part.chance(percent * share // 4):
                part.weighted(steps)(part)

    def copy_for(self, stage: Stage) -> LoopEditor:
        """An editor for a copy of its stage."""
        editor = copy(self)
        editor.stage, editor.loops, editor._names = stage, stage.loops, set(self._names)
        return editor

    def split(self, choices: Choices, among: list[Loop] | None = None, tail: str = "") -> None:
        if not (options := self._splittable(among or self.loops)):
            return
        loop = choices.pick(options)
        factor, written = self._factor(choices)
        tail = tail or choices.weighted(self._tails(loop, factor))
        outer_name = loop.name if choices.chance(30) else self._fresh(loop.name + "o")
        inner, outer = self._divide(loop, outer_name, self._fresh(loop.name + "i"), factor, tail)
        if isinstance(written, Code):
            inner.extent = outer.extent = None
        self._add("split", loop.symbol, outer.symbol, inner.symbol, written, *tail_argument(tail))

    def reorder(self, choices: Choices) -> None:
        if len(self.loops) > 1:
            self._put_in_order(choices.shuffled(self.loops))

    def _put_in_order(self, order: list[Loop]) -> None:
        """Those that must keep their order take one another's places."""
        if not self.stage.commutes:
            ordered = (loop for loop in self.loops if loop.is_ordered)
            order = [next(ordered) if loop.is_ordered else loop for loop in order]
        self.loops[:] = order
        self._add("reorder", *(loop.symbol for loop in order))

    def _tile(self, choices: Choices) -> None:
        options = self._splittable([loop for loop in self.loops if not loop.is_ordered])
        if len(options) < 2:
            return
        x, y = choices.shuffled(options)[:2]
        width, height = choices.pick(self.draft.factors), choices.pick(self.draft.factors[:3])
        allowed = self._tails(y, height)
        tails = {tail: weight for tail, weight in self._tails(x, width).items() if tail in allowed}
        tail = choices.weighted(tails)
        xi, xo = self._divide(x, self._fresh(x.name + "o"), self._fresh(x.name + "i"), width, tail)
        yi, yo = self._divide(y, self._fresh(y.name + "o"), self._fresh(y.name + "i"), height, tail)
        if tail in BLENDS and x.roots & y.roots:
            xi.around_blend = yi.around_blend = True
        tiled = [xi, yi, xo, yo]
        self.loops[:] = [tiled.pop(0) if loop in (xi, yi, xo, yo) else loop for loop in self.loops]
        symbols = (loop.symbol for loop in (x, y, xo, yo, xi, yi))
        self._add("tile", *symbols, width, height, *tail_argument(tail))

    def _fuse(self, choices: Choices) -> None:
        loops = self.loops
        pairs = list(pairwise(loops))
        free = [loop for loop in loops if not loop.is_ordered]
        pairs += [(a, b) for a in free for b in free if a is not b]
        if not pairs:
            return
        inner, outer = choices.pick(pairs)
        fused = replace(
            inner,
            name=self._fresh("rt" if inner.is_rvar or outer.is_rvar else "t"),
            roots=inner.roots | outer.roots,
            size=inner.size * outer.size,
            extent=inner.extent and outer.extent and inner.extent * outer.extent,
            room=inner.room and outer.room and inner.room * outer.room,
            most=inner.longest * outer.longest,
            stride=math.inf,
        )
        for flag in _INHERITED:
            setattr(fused, flag, getattr(inner, flag) or getattr(outer, flag))
        loops[loops.index(inner)] = fused
        loops.remove(outer)
        self._add("fuse", inner.symbol, outer.symbol, fused.symbol)

    def _rename(self, choices: Choices) -> None:
        loop = choices.pick(self.loops)
        old, loop.name = loop.symbol, self._fresh("rw" if loop.is_rvar else "w")
        self._add("rename", old, loop.symbol)

    def _vectorize(self, choices: Choices) -> None:
        inside = takewhile(lambda loop: loop.kind not in GPU_KINDS, self.loops)
        options = [loop for loop in inside if loop in self._serial() and self._may_overlap(loop)]
        if not options:
            return
        loop = choices.pick(options) if choices.chance(40) else options[0]
        most = _MAX_LANES // self._product(LoopKind.VECTORIZED)
        if not loop.around_blend:
            self._run_as(choices, loop, "vectorize", LoopKind.VECTORIZED, most)

    def _unroll(self, choices: Choices) -> None:
        if options := self._serial():
            most = _MAX_COPIES // self._product(LoopKind.UNROLLED)
            self._run_as(choices, choices.pick(options), "unroll", LoopKind.UNROLLED, most)

    def _run_as(self, choices: Choices, loop: Loop, method: str, kind: LoopKind, most: int) -> None:
        """Gives `kind` to the loop, or to a part of it that has a constant extent."""
        arguments: list[Argument] = [loop.symbol]
        if not (loop.extent and loop.extent <= most) or choices.chance(15):
            factors = [factor for factor in self.draft.factors if 1 < factor <= most]
            if not factors or loop.from_predicated:
                return
            factor = choices.pick(factors)
            tail = choices.weighted(self._tails(loop, factor))
            if choices.chance(30):  # with a name, so that Funcs can be computed there
                old = loop.symbol
                loop, _ = self._divide(loop, loop.name, self._fresh(loop.name + "i"), factor, tail)
                self._add("split", old, old, loop.symbol, factor, *tail_argument(tail))
                arguments = [loop.symbol]
            else:
                loop, _ = self._divide(loop, loop.name, "", factor, tail)
                arguments += [factor, *tail_argument(tail)]
        if kind is LoopKind.VECTORIZED:
            self._allow_overlap(loop)
        loop.kind = kind
        self._add(method, *arguments)

    def _parallel(self, choices: Choices) -> None:
        options = self._concurrent()
        if not options or kinds_in([*self.stage.func.sites, tuple(self.loops)]) & GPU_KINDS:
            return
        loop = choices.pick(options) if choices.chance(40) else options[-1]
        arguments: list[Argument] = [loop.symbol]
        if not loop.from_predicated and choices.chance(20):
            factor = choices.pick(self.draft.factors)
            tail = self._concurrent_tail(choices, loop, factor)
            _, loop = self._divide(loop, loop.name, "", factor, tail)
            arguments += [factor, *tail_argument(tail)]
        self._allow_overlap(loop)
        loop.kind = LoopKind.PARALLEL
        self._add("parallel", *arguments)

    def _concurrent_tail(self, choices: Choices, loop: Loop, factor: int) -> str:
        """For a split whose halves may each run all at once."""
        tails = self._tails(loop, factor)
        return choices.weighted({name: tails[name] for name in tails if name not in BLENDS})

    def _partition(self, choices: Choices) -> None:
        loop = choices.pick([loop for loop in self.loops if loop.name])
        policy = choices.pick(("Never", "Auto" if self.draft.portable else "Always", "Auto", None))
        if policy:
            self._add("partition", loop.symbol, Code(f"hl.Partition.{policy}"))
        else:
            self._add("never_partition_all")

    def _tails(self, loop: Loop, factor: int) -> dict[str, int]:
        """The strategies that can split `loop`, with weights. "" leaves it to the default."""
        if loop.is_rvar:
            return {"": 3, "GuardWithIf": 2, "Predicate": 1}
        is_update = self.stage.update is not None
        # Running these past their end would come back to points that are already done.
        repeats = loop.from_inner or loop.from_shifted
        overlapping = (LoopKind.PARALLEL, LoopKind.VECTORIZED, *GPU_KINDS)
        blends = not any(other.kind in overlapping for other in self._kin(loop))
        tails = {
            "GuardWithIf": 5,
            "": 3 * (not (is_update and loop.from_shifted)),
            "ShiftInwards": 3 * (not is_update),
            "RoundUp": 4 * (not (is_update and repeats)),
            "Predicate": 1,
            "PredicateLoads": 2 * (not repeats),
            "PredicateStores": 2,
            "ShiftInwardsAndBlend": (8 if is_update else 2) * blends,  # only updates show a repeat
            "RoundUpAndBlend": 2 * blends,
        }
        fitting: tuple[str, ...] = tuple(tails)
        if not self.draft.overcompute:
            fitting = _GUARDS
        elif loop.room and loop.room % factor:
            fitting = (*_GUARDS, *(_SHIFTS if loop.room > factor else ()))
            fitting += () if is_update else ("PredicateStores",)
        return {
            tail: weight
            for tail, weight in tails.items()
            if weight and self._meaning(tail, loop) in fitting
        }

    def _meaning(self, tail: str, loop: Loop) -> str:
        if tail:
            return tail
        if self.stage.update is None:
            return "ShiftInwards"
        return "GuardWithIf" if loop.is_rvar or loop.from_inner else "RoundUp"

    def _divide(
        self, loop: Loop, outer_name: str, inner_name: str, factor: int, tail: str
    ) -> tuple[Loop, Loop]:
        tail = self._meaning(tail, loop)
        inner = replace(loop, name=inner_name, size=factor, extent=factor, from_inner=True)
        inner.room, inner.most = loop.room and factor, factor
        inner.from_predicated = tail in ("PredicateLoads", "PredicateStores")
        outer = replace(
            loop,
            name=outer_name,
            size=math.ceil(loop.size / factor),
            extent=loop.extent and -(-loop.extent // factor),
            room=loop.room and -(-loop.room // factor),
            most=loop.longest / factor + 1,
            stride=loop.stride * factor,
            from_shifted=loop.from_shifted or tail in _SHIFTS,
        )
        at = self.loops.index(loop)
        self.loops[at : at + 1] = inner, outer
        if tail in BLENDS:
            for other in self._kin(inner):
                other.beside_blend = True
                other.around_blend |= other is not inner
        if tail not in _GUARDS:
            slack = self.stage.func.slack
            for root in loop.roots:
                slack[root] = slack.get(root, 0) + outer.stride
        return inner, outer

    def _kin(self, loop: Loop) -> list[Loop]:
        """The loops that share a root with `loop`, or with one that does."""
        roots = set(loop.roots)
        for _ in self.loops:
            roots.update(*(other.roots for other in self.loops if other.roots & roots))
        return [other for other in self.loops if other.roots & roots]

    def _factor(self, choices: Choices) -> tuple[int, Argument]:
        if self.draft.params and choices.chance(10):
            name, factor = choices.pick(list(self.draft.params.items()))
            return factor, Code(name)
        factor = choices.pick(self.draft.factors)
        return factor, factor

    def _splittable(self, loops: list[Loop]) -> list[Loop]:
        return [loop for loop in loops if not loop.from_predicated]

    def _serial(self) -> list[Loop]:
        return [loop for loop in self.loops if loop.name and loop.kind is LoopKind.SERIAL]

    def _concurrent(self) -> list[Loop]:
        """The loops that could be given to several threads."""
        return [o for o in self._serial() if self._may_overlap(o) and not o.beside_blend]

    def _may_overlap(self, loop: Loop) -> bool:
        return not loop.is_ordered or self.stage.commutes

    def _allow_overlap(self, loop: Loop) -> None:
        if loop.is_ordered and not self._is_atomic:
            self._is_atomic = True
            self._add("atomic")

    def _product(self, kind: LoopKind) -> int:
        loops = (*max(self.stage.func.sites, key=len), *self.loops)
        return math.prod(loop.extent or 1 for loop in loops if loop.kind is kind)

    def _fresh(self, wanted: str) -> str:
        name = stem = wanted.replace("$", "_").lstrip("_") if wanted[0] != "_" else f"v{wanted[1:]}"
        number = 1
        while name in self._names:
            number += 1
            name = f"{stem}{number}"
        self._names.add(name)
        return name

    def _add(self, method: str, *args: Argument) -> None:
        self.draft.directives.append(self.stage.directive(method, *args))


_INHERITED = (
    "is_rvar",
    "is_ordered",
    "from_inner",
    "from_shifted",
    "from_predicated",
    "beside_blend",
    "around_blend",
)


def tail_argument(name: str) -> tuple[Argument, ...]:
    return (Code(f"hl.TailStrategy.{name}"),) if name else ()
