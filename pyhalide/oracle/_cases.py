"""The arguments for one size: the user's where they are bound, and made up elsewhere."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.cells import bind_cells
from pyhalide.api.running import Frozen, destinations_in, unpacked_request
from pyhalide.api.storage import Storage
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.buffers import isolate
from pyhalide.engines.outputs import new_output
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.oracle._branches import (
    branches_of,
    changes_for,
    demands_of,
    holds,
    selects_of,
    values_in,
)
from pyhalide.oracle._graphs import measured
from pyhalide.oracle._noise import noise
from pyhalide.oracle._sizes import Requests, awkward_requests, fitted_to_inputs, of_rank
from pyhalide.oracle._subject import Subject
from pyhalide.reference import evaluate

Views = Mapping[ir.Array, tuple[graph.View, ...]]
Wishes = tuple[graph.Constraint, ...]

_INTS, _FLOATS = (3, 1, 4, 2, 5), (0.7, 1.3, 0.1)
_MOST_CELLS = 1 << 26
_ROUNDS = 6
_SMALL, _LARGE = 1 << 10, 1 << 20  # cells of an output that a branch is worth many times, or once


class RuledOut(RunError):
    """The schedule or the inputs do not allow this size."""


@dataclass(frozen=True)
class Case:
    """`arguments` has no Views of outputs. With no `destinations` they start undefined.

    `is_given` says that the user chose the size. `wishes` are for the shapes that a branch needs.
    """

    arguments: graph.Arguments
    destinations: Views | None = None
    is_given: bool = True
    made_up: tuple[ir.Array, ...] = ()
    wishes: Wishes = ()

    @property
    def region(self) -> graph.Region:
        return next(iter(self.arguments.requests.values()))

    def with_outputs(self, pipeline: graph.Pipeline, touched: Requests) -> graph.Arguments:
        """With the user's output buffers, or else new ones that also hold what is `touched`."""
        inputs, pipeline = self.arguments, _wishing(pipeline, self.wishes)
        outputs = self.destinations or {
            array: new_output(pipeline, array, touched.get(array), inputs)
            for array in pipeline.outputs
        }
        return replace(inputs, views={**inputs.views, **outputs})

    def fill(self, tameness: int) -> None:
        """Fills the made-up inputs from a span that narrows with `tameness`."""
        for seed, array in enumerate(self.made_up):
            ((data, _),) = self.arguments.views[array]
            data[...] = noise(array.types[0], data.shape, seed, tameness)


class Cases:
    """What the `sizes` argument of a call asks for, and the snapshot that suits its buffers."""

    def __init__(self, subject: Subject, sizes: Any) -> None:
        frozen = self._frozen = subject.frozen
        self.is_given, sizes = sizes is not None, unpacked_request(sizes)
        self._destinations: Views | None = None
        self._inputs, strided = frozen.bind_inputs(all_needed=False)
        self.unbound = tuple(a for a in frozen.snapshot.pipeline.inputs if a not in self._inputs)
        self.unset = tuple(source.var for source in frozen.snapshot.params if source.value is None)
        self._requests: list[Requests]
        if sizes is not None and (storages := destinations_in(sizes)) is not None:
            strided += self._take(storages)
        elif sizes is not None:
            is_many = len(sizes) and all(isinstance(one, Sequence) for one in sizes)
            self._requests = [frozen.request(one) for one in (sizes if is_many else [sizes])]
        self.pipeline = subject.pipeline(strided)
        self.branches = [branch for branch in branches_of(self.pipeline) if not branch.fails]
        self._demands = demands_of(self.pipeline)
        if sizes is None:
            known = graph.Arguments(self._inputs, {}, self._params(0))
            sized = [array for array in self.unbound if array in self._measured]
            self._requests = awkward_requests(self.pipeline, known, sized)

    @property
    def is_many(self) -> bool:
        return len(self._requests) > 1

    def _take(self, storages: list[Storage]) -> tuple[ir.Array, ...]:
        """Checks the user's output buffers as `realize` does, and gives the strided ones."""
        snapshot = replace(self._frozen.snapshot, inputs=(), params=())
        states = {state.array: state for state in snapshot.funcs}
        outputs = [states[array] for array in self._frozen.outputs]
        alone = Frozen(snapshot, outputs, 0)
        if all(storage.is_query for storage in storages):  # they give the regions and no more
            self._requests = [alone._bind_buffers((), storages, to_run=False).requests]
            return ()
        (strided, *_), arguments = alone.bind(storages, None)
        isolate(arguments)  # which refuses outputs that overlap
        self._requests, self._destinations = [dict(arguments.requests)], arguments.views
        return strided

    def make(self, first: ir.Program) -> list[Case | tuple[graph.Region, RuledOut]]:
        """Cases for each size, or why there can be none. `first` answers bounds queries."""
        query, of_bound = BoundsQuery(first, self.unbound), BoundsQuery(first, [*self._inputs])
        made: dict[Any, Case | tuple[graph.Region, RuledOut]] = {}
        reached: set[ir.Expr] = set()
        for turn, requests in enumerate(self._requests):
            wanted = graph.Arguments(self._inputs, requests, self._params(turn))
            goals = [branch.condition for branch in self.branches]
            if self.unset and requests is self._requests[-1]:
                goals += selects_of(self.pipeline)
            for known in [wanted] if self.is_given else fitted_to_inputs(wanted, of_bound):
                try:
                    plain = self._case(dict(known.requests), known.params, (), query)
                    for case in self._towards(goals, plain, reached, query):
                        made.setdefault(_key(case), case)
                except RunError as error:
                    made.setdefault(turn, (next(iter(requests.values())), RuledOut(str(error))))
        return list(made.values())

    def _towards(
        self, goals: Sequence[ir.Expr], plain: Case, reached: set[ir.Expr], query: BoundsQuery
    ) -> Iterator[Case]:
        """The nearest Case to `plain` that is allowed, and more until each goal holds in one."""
        plain = self._steered(plain, self._demands, _LARGE, query) or plain
        yield plain
        seen = [plain.with_outputs(self.pipeline, {})] if goals else []
        for goal in goals:
            demand = ir.And(self._demands, goal)
            if not any(holds(demand, arguments) for arguments in seen):
                case = self._steered(plain, demand, _SMALL if goal in reached else _LARGE, query)
                if case is None:
                    continue
                seen.append(case.with_outputs(self.pipeline, {}))
                yield case
            reached.add(goal)

    def _steered(self, case: Case, goal: ir.Expr, most: int, query: BoundsQuery) -> Case | None:
        """Changes what is ours to choose until `goal` holds, within `most` cells of output."""
        most = max(most, _cells(case.arguments.requests))
        with suppress(RunError):
            for _ in range(_ROUNDS):  # a new size moves the shapes of the made-up inputs too
                start = values_in(goal, case.with_outputs(self.pipeline, {}))
                changes = changes_for(goal, start, [*filter(self._is_free, start)])
                if not changes:
                    return None if changes is None else case
                params = {var: changes.get(var, now) for var, now in case.arguments.params.items()}
                params = bind_cells(self._frozen.snapshot.cells, params)
                wishes = case.wishes + tuple(
                    graph.Constraint(shape, ir.const(ir.INT32, value))
                    for shape, value in changes.items()
                    if isinstance(shape, ir.Shape)
                )
                sized = {a: case.arguments.views[a][0] for a in self.unbound if a in self._measured}
                regions = {a: graph.Region(v.mins, v.data.shape) for a, v in sized.items()}
                case = self._case({**regions, **case.arguments.requests}, params, wishes, query)
                if _cells(case.arguments.requests) > most:
                    break
        return None

    def _is_free(self, symbol: ir.Expr) -> bool:
        if not isinstance(symbol, ir.Shape):
            return symbol in self.unset and symbol.type is not ir.HANDLE
        array, is_stride = symbol.array, symbol.field == "stride"
        if array in self.pipeline.outputs:
            return self._destinations is None if is_stride else not self.is_given
        return array in self.unbound

    def _params(self, turn: int) -> dict[ir.Var, Any]:
        """Small values within each Param's range, which differ from one size to the next."""
        params: dict[ir.Var, Any] = {}
        for place, source in enumerate(self._frozen.snapshot.params):
            type_, value = source.var.type, source.value
            if value is None:
                choices: Sequence[Any] = (
                    (1, 0) if type_.is_bool else _FLOATS if type_.is_float else _INTS
                )
                at = turn >> place % 3 if type_.is_bool else turn + place
                choices = (0,) if type_ is ir.HANDLE else choices
                value = choices[at % len(choices)] if source.estimate is None else source.estimate
                for limit, pick in ((source.entry.min, max), (source.entry.max, min)):
                    if limit and limit.vars <= params.keys() and not ir.find(limit, ir.Shape):
                        value = pick(value, evaluate(limit, params))
                value = type_.round(value) if type_.is_float else value
            params[source.var] = value
        return bind_cells(self._frozen.snapshot.cells, params)

    def _case(
        self, requests: Requests, params: Mapping[ir.Var, Any], wishes: Wishes, query: BoundsQuery
    ) -> Case:
        """An input whose shape the pipeline uses starts as large as the output, and then grows.

        Any other is exactly as large as the schedule needs.
        """
        outputs, pipeline = self.pipeline.outputs, _wishing(self.pipeline, wishes)
        if not any(all(requests[array].extents) for array in outputs):
            raise RunError("There is nothing to compute.")
        like = max(requests.values(), key=lambda region: len(region.mins))
        regions = {array: of_rank(like, array.dimensions) for array in self.unbound} | requests
        arguments = graph.Arguments(self._inputs, regions, params)
        from_zero = {a: regions[a]._replace(mins=(0,) * a.dimensions) for a in self.unbound}
        if not self._settles(pipeline, arguments, regions, query):
            regions |= from_zero  # clamp(x, 0, width - 1) outgrows any input that starts below
            self._settles(pipeline, arguments, regions, query)
        views = {**self._inputs, **self._blanks(pipeline, arguments, self.unbound)}
        arguments = graph.Arguments(views, {array: regions[array] for array in outputs}, params)
        return Case(arguments, self._destinations, self.is_given, self.unbound, wishes)

    def _blanks(
        self, pipeline: graph.Pipeline, arguments: graph.Arguments, arrays: Sequence[ir.Array]
    ) -> Views:
        for array in self.unbound:
            if math.prod(sizes := list(arguments.requests[array].extents)) > _MOST_CELLS:
                raise RunError(
                    f"{array} would need the sizes {sizes}. Bind it, or clamp its reads."
                )
        return {array: new_output(pipeline, array, None, arguments) for array in arrays}

    def _settles(
        self,
        pipeline: graph.Pipeline,
        arguments: graph.Arguments,
        regions: Requests,
        query: BoundsQuery,
    ) -> bool:
        """Adjusts `regions`, the requests of `arguments`, and says whether they come to rest."""
        for _ in range(_ROUNDS):
            before = dict(regions)
            blanks = self._blanks(pipeline, arguments, self._strides_used)
            views = {**self._inputs, **blanks, **(self._destinations or {})}
            for array, touched in query(replace(arguments, views=views)).items():
                if all(touched.extents):
                    is_free = array not in self._measured
                    regions[array] = touched if is_free else _hull(touched, regions[array])
            self._meet_constraints(pipeline, arguments, regions)
            if regions == before:
                return True
        return False

    def _meet_constraints(
        self, pipeline: graph.Pipeline, arguments: graph.Arguments, regions: Requests
    ) -> None:
        for constraint in pipeline.constraints:
            array, part, dimension = constraint.shape.fields
            is_ours = array in self.unbound or (array in regions and not self.is_given)
            if is_ours and part != "stride":
                sides = {"min": list(regions[array].mins), "extent": list(regions[array].extents)}
                if part == "extent":
                    sides[part][dimension] = _extent_meeting(
                        constraint, sides[part][dimension], arguments
                    )
                else:
                    sides[part][dimension] = evaluate_size(constraint.value, arguments)
                regions[array] = graph.Region(tuple(sides["min"]), tuple(sides["extent"]))

    @cached_property
    def _strides_used(self) -> list[ir.Array]:
        """The arrays, apart from bound inputs, whose strides choose a branch, and so its reads."""
        shapes = (shape for one in self.branches for shape in ir.find(one.condition, ir.Shape))
        arrays = dict.fromkeys(shape.array for shape in shapes if shape.field == "stride")
        return [array for array in arrays if array not in self._inputs]

    @cached_property
    def _measured(self) -> set[ir.Array]:
        return measured(self.pipeline)


def _wishing(pipeline: graph.Pipeline, wishes: Wishes) -> graph.Pipeline:
    """The user's own Constraints have the last word."""
    return replace(pipeline, constraints=wishes + pipeline.constraints) if wishes else pipeline


def _key(case: Case) -> Hashable:
    views = (case.arguments.views[array][0] for array in case.made_up)
    shapes = ((view.mins, view.data.shape, view.data.strides) for view in views)
    strides = (wish for wish in case.wishes if wish.shape.field == "stride")
    return *case.arguments.requests.values(), *case.arguments.params.values(), *shapes, *strides


def _cells(requests: Mapping[ir.Array, graph.Region]) -> int:
    return max(math.prod(region.extents) for region in requests.values())


def _extent_meeting(constraint: graph.Constraint, least: int, arguments: graph.Arguments) -> int:
    """A demand such as extent / 8 * 8 rounds down, so it is offered more until it holds."""
    is_circular = constraint.shape in ir.find(constraint.value, ir.Shape)
    for extent in range(least, least + (256 if is_circular else 0)):
        if evaluate_size(constraint.value, arguments, {constraint.shape: extent}) == extent:
            return extent
    return max(evaluate_size(constraint.value, arguments), 0)


def _hull(a: graph.Region, b: graph.Region) -> graph.Region:
    mins = tuple(map(min, a.mins, b.mins))
    stops = (max(m + e, n + f) for m, e, n, f in zip(*a, *b, strict=True))
    return graph.Region(mins, tuple(stop - low for low, stop in zip(mins, stops, strict=True)))
