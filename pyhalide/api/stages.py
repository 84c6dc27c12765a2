"""Stage, and the directives that it shares with Func apart from those that shape its loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pyhalide import graph
from pyhalide.api.context import caller, expect, refuse, warn
from pyhalide.api.devices import DeviceDirectives
from pyhalide.api.enums import DeviceAPI, Enum
from pyhalide.api.expr import Expr, ExprLike, invariant, sources_of, wrap
from pyhalide.api.levels import LoopLevel, state_of
from pyhalide.api.parameters import ImageParam
from pyhalide.api.scheduling import directive
from pyhalide.api.sources import Sources
from pyhalide.api.state import FuncState, Place
from pyhalide.api.variables import Var, VarOrRVar, loop_name
from pyhalide.graph import directives

if TYPE_CHECKING:
    from pyhalide.api.func import Func

Self = TypeVar("Self", bound="StageDirectives")


class LoopAlignStrategy(Enum):
    """Which iterations of two loops coincide once `compute_with` has made them one."""

    AlignStart = 0
    AlignEnd = 1
    NoAlign = 2
    Auto = 3


class PrefetchBoundStrategy(Enum):
    """What a prefetch does about the part of its region that is outside the buffer."""

    Clamp = 0
    GuardWithIf = 1
    NonFaulting = 2


Alignments = LoopAlignStrategy | Sequence[tuple[VarOrRVar, LoopAlignStrategy]]


@dataclass(frozen=True)
class Dim:
    """One loop of a stage. `Var(dim.var)`, or `RVar(dim.var)`, names it in a directive.

    `for_type` is "serial", "parallel", "vectorized", "unrolled", "gpu_block", "gpu_thread" or
    "gpu_lane".
    """

    var: str
    for_type: str
    device_api: DeviceAPI
    _is_rvar: bool

    def is_rvar(self) -> bool:
        """Whether it stems from an RVar."""
        return self._is_rvar


@dataclass(frozen=True, eq=False)
class ReductionVariable:
    """One dimension of a stage's RDom."""

    var: str
    min: Expr
    extent: Expr


class StageSchedule:
    """The schedule of one stage, as it was when `get_schedule` was called."""

    def __init__(self, stage: graph.Stage, sources: Sources) -> None:
        self._loops, self._domain = stage.schedule.loops, stage.definition.domain
        self._wrap = partial(wrap, sources=sources)

    def rvars(self) -> list[ReductionVariable]:
        """The dimensions of its RDom, innermost first, however its loops have been reshaped."""
        return [
            ReductionVariable(rvar.var.name, self._wrap(rvar.min), self._wrap(rvar.extent))
            for rvar in self._domain
        ]

    def dims(self) -> list[Dim]:
        """Its loops, innermost first. The last is `Var.outermost()`."""
        return [
            Dim(loop.axis.name, loop.kind.name.lower(), device, loop.is_reduction)
            for loop in self._loops
            for device in [DeviceAPI[loop.device or "None"]]
        ]


class StageDirectives(DeviceDirectives):
    """A stage as a whole: its alternatives, whose loops it shares, and what it prefetches."""

    def get_schedule(self) -> StageSchedule:
        """A view of its loops, for schedules that do not have its Vars at hand."""
        return StageSchedule(self._stage, self._func.all_sources)

    @directive
    def specialize(self, condition: ExprLike) -> Stage:
        """A copy of this stage, with a schedule of its own, that runs where `condition` holds.

        The copy starts from the schedule so far. Conditions are tried in the order given, and an
        equal one gives the same copy again. It may depend on Params and the shapes of buffers.
        """
        func, context = self._func, self._context()
        node = invariant(condition, f"The specialization condition for {context.stage}")
        stage = directives.specialize(context, self._stage, node)
        if stage is not self._stage and self._key in func.plan.trusted_atomics:
            index, path = self._key
            func.revise(trusted_atomics=func.plan.trusted_atomics | {(index, (*path, node))})
        func.revise(sources=func.plan.sources | sources_of(condition))
        func.revise_stage(self._key, specializations=stage.specializations)
        return stage_of(func, self._index, (*self._conditions, wrap(node, condition)))

    @directive
    def specialize_fail(self, message: str) -> None:
        """Makes a run stop with `message` if none of the earlier specializations applies."""
        stage = directives.specialize_fail(self._context(), self._stage, expect(str, message))
        self._func.revise_stage(self._key, specializations=stage.specializations)

    @directive
    def compute_with(
        self: Self,
        stage: Func | Stage | LoopLevel | None = None,
        var: VarOrRVar | Alignments | None = None,
        align: Alignments = LoopAlignStrategy.Auto,
        *,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Runs this stage in the loops of another, from the outermost down to `var`.

        compute_with(stage, var, align) or compute_with(loop_level, align). Neither Func may depend
        on the other. `align` is one LoopAlignStrategy, or a list of (var, strategy).
        """
        level = stage if loop_level is None else loop_level
        if isinstance(level, LoopLevel):
            self._share_loops(level._source.place, align if var is None else var)
            level._source.is_locked = True
        elif isinstance(level, StageDirectives) and level._func.cells:
            self._share_loops(Place(level._func, loop_name(var), level._index), align)
        else:
            raise TypeError(f"Expected a Stage, a defined Func or a LoopLevel, not {level!r}.")
        return self

    def _share_loops(self, place: Place | None, align: Any) -> None:
        context, func = self._context(), self._func
        if not (place and place.func and place.func.cells) or place.stage is None:
            context.refuse(
                "compute_with needs the LoopLevel of a loop in one stage of a defined Func.",
                "Use LoopLevel(func, var, stage_index), and set() it before the call.",
            )
        target = f"{place.func.name}.s{place.stage}.{place.loop}"
        if place.func is func:
            context.refuse(
                f"Cannot schedule {context.stage} to be computed with {target}.",
                "Name a stage of another Func.",
            )
        directives.check_fusible(context, func.plan.stages[self._index], place.func.array)
        if isinstance(align, Sequence):
            pairs = [(loop_name(var), _align(one)) for var, one in align]
        else:
            pairs = [(place.loop, _align(align))]
        fusion = graph.Fusion(
            place.func.array,
            place.stage,
            place.loop,
            tuple(dict(reversed(pairs)).items()),
            location=context.location,
        )
        if earlier := self._stage.schedule.fusion:
            warn(
                f"{context.stage} already has a compute_with at {earlier.func}.s{earlier.stage}."
                f"{earlier.loop}. Replacing it with a new compute_with at {target}"
            )
        self._apply(lambda _, schedule: replace(schedule, fusion=fusion))

    @directive
    def prefetch(
        self: Self,
        func: Func | ImageParam | None = None,
        at: VarOrRVar | None = None,
        from_: VarOrRVar | None = None,
        offset: ExprLike = 1,
        strategy: PrefetchBoundStrategy = PrefetchBoundStrategy.GuardWithIf,
        *,
        image: ImageParam | None = None,
        **keywords: VarOrRVar,
    ) -> Self:
        """In loop `at`, fetches what will be read of `func` when `from_` is `offset` further on.

        `from_` is `at` or a loop outside it, and may also be passed as `**{"from": var}`.
        """
        along, read = keywords.pop("from", from_), func if image is None else image
        if keywords:
            raise TypeError(f"prefetch() got an unexpected keyword argument {min(keywords)!r}.")
        entry = graph.Prefetch(
            (read._image if isinstance(read, ImageParam) else state_of(read)).array,
            loop_name(at),
            loop_name(along),
            self._invariant(offset, "the offset of a prefetch"),
            expect(PrefetchBoundStrategy, strategy).name,
            location=caller(),
        )
        return self._apply(lambda _, old: replace(old, prefetches=(*old.prefetches, entry)))


def _align(strategy: object) -> graph.Align:
    return graph.Align(expect(LoopAlignStrategy, strategy).value)


class Stage(StageDirectives):
    """An update of a Func, as `Func.update` returns it, or what `specialize` made of any stage.

    `Stage(func)` is the pure definition.
    """

    def __init__(self, func: Func) -> None:
        self._func, self._index = state_of(func), 0
        if self._func.cells is None:
            refuse(f'Func "{func.name()}" is undefined, so it has no stage.', "Define it first.")

    def name(self) -> str:
        """The Func's name, and which update this is."""
        return self._func.stage_name(self._index)

    def dump_argument_list(self) -> str:
        """Its loops, innermost first."""
        return f"Vars: {' '.join(str(loop.axis) for loop in self._stage.schedule.loops)}\n"

    @directive
    def unscheduled(self) -> None:
        """Says that the default schedule is meant, which silences the warning about it."""
        if any(entry.stage == self._index for entry in self._func.plan.log):
            self._context().refuse(
                "unscheduled() was called on a stage that has a schedule.", "Leave out the call."
            )

    @directive
    def rfactor(self, r: Any = None, v: Var | None = None, *, preserved: Any = None) -> Func:
        """Moves the work of an associative update into a new Func, which it returns.

        rfactor(r, v) or rfactor([(r, v), ...]) makes each RVar `r` a pure Var `v` of the new Func,
        where it can be parallel or vectorized. This stage is left to merge the partial results.
        """
        from pyhalide.analysis.rfactor import rfactor
        from pyhalide.api.func import func_of

        pairs = [(r, v)] if v is not None else r if preserved is None else preserved
        if not isinstance(pairs, Sequence):
            raise TypeError("rfactor() takes an RVar and a Var, or a list of such pairs.")
        kept = [(loop_name(a), expect(Var, b)._node) for a, b in pairs]
        func = self._func
        earlier = sum(entry.name == "rfactor" for entry in func.plan.log)
        name = f"{func.name}_intm" + (f"${earlier}" if earlier else "")
        factored = rfactor(self._context(), func.array, func.args, self._stage, kept, name)
        partial = FuncState(name)
        partial.declare(factored.array, factored.args)
        for stage in (factored.start, factored.partial):
            partial.add_stage(stage.definition, stage.schedule)
        partial.sources, partial.is_used = func.all_sources, True
        if self._key in func.plan.trusted_atomics:
            partial.revise(trusted_atomics=frozenset({(1, ())}))
        func.revise(sources=func.plan.sources | {partial})
        merge = factored.merge
        func.revise_stage(self._key, definition=merge.definition, schedule=merge.schedule)
        return func_of(partial)


def stage_of(func: FuncState, index: int, conditions: tuple[Expr, ...] = ()) -> Stage:
    """A handle to an existing stage."""
    result = Stage.__new__(Stage)
    result._func, result._index, result._conditions = func, index, conditions
    return result
