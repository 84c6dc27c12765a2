"""The arguments for one size: the user's where they are bound, and made up elsewhere."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhalide import graph, ir
from pyhalide.api.running import Frozen, destinations_in
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target, options_of
from pyhalide.engines.bounds import BoundsQuery
from pyhalide.engines.outputs import new_output
from pyhalide.engines.shapes import evaluate_size
from pyhalide.errors import RunError
from pyhalide.oracle._sizes import Requests, awkward_requests, fitted_to_inputs, of_rank
from pyhalide.reference import evaluate

Views = Mapping[ir.Array, tuple[graph.View, ...]]

# What made-up integers and floats span, from the first choice to the last resort.
SPANS = (((-1000, 1000), (-4.0, 4.0)), ((0, 15), (0.05, 1.0)), ((0, 1), (0.4, 0.6)))

_INTS, _FLOATS = (3, 1, 4, 2, 5), (0.7, 1.3, 0.1)
_MOST_CELLS = 1 << 26
_ROUNDS = 6


class RuledOut(RunError):
    """The schedule or the inputs do not allow this size."""


@dataclass(frozen=True)
class Case:
    """`arguments` has no Views of outputs. With no `destinations` they start undefined.

    `is_given` says that the user chose the size.
    """

    arguments: graph.Arguments
    destinations: Views | None = None
    is_given: bool = True
    made_up: tuple[ir.Array, ...] = ()

    @property
    def region(self) -> graph.Region:
        return next(iter(self.arguments.requests.values()))

    def fill(self, tameness: int) -> None:
        """Fills the made-up inputs from `SPANS[tameness]`."""
        for seed, array in enumerate(self.made_up):
            ((data, _),) = self.arguments.views[array]
            data[...] = _noise(array.types[0], data.shape, seed, tameness)


class Cases:
    """What the `sizes` argument of a call asks for, and the snapshot that suits its buffers."""

    def __init__(self, frozen: Frozen, sizes: Any, target: Target | None) -> None:
        self._frozen, self._is_given = frozen, sizes is not None
        self._destinations: Views | None = None
        self._inputs, strided = frozen.bind_inputs(all_needed=False)
        snapshot = frozen.snapshot
        self.unbound = tuple(a for a in snapshot.pipeline.inputs if a not in self._inputs)
        self.unset = tuple(source.var for source in snapshot.params if source.value is None)
        self._requests: list[Requests]
        if sizes is None:
            known = graph.Arguments(self._inputs, {}, self._params(0))
            sized = [array for array in self.unbound if array in self._measured]
            self._requests = awkward_requests(snapshot.pipeline, known, sized)
        elif (storages := destinations_in(sizes)) is not None:
            strided += self._take(storages, target)
        else:
            is_many = len(sizes) and all(isinstance(one, Sequence) for one in sizes)
            self._requests = [frozen.request(one) for one in (sizes if is_many else [sizes])]
        self.pipeline = frozen.pipeline((strided, *options_of(target)))

    def _take(self, storages: list[Storage], target: Target | None) -> tuple[ir.Array, ...]:
        """Checks the user's output buffers as `realize` does, and gives the strided ones."""
        snapshot = replace(self._frozen.snapshot, inputs=(), params=())
        outputs = [
            state
            for array in self._frozen.outputs
            for state in snapshot.funcs
            if state.array is array
        ]
        (strided, *_), arguments = Frozen(snapshot, outputs, 0).bind(storages, target)
        self._requests, self._destinations = [dict(arguments.requests)], arguments.views
        return strided

    def make(self, first: ir.Program) -> list[Case | tuple[graph.Region, RuledOut]]:
        """A Case for each size, or why there can be none. `first` answers bounds queries."""
        query, of_bound = BoundsQuery(first, self.unbound), BoundsQuery(first, [*self._inputs])
        made: dict[Any, Case | tuple[graph.Region, RuledOut]] = {}
        for turn, requests in enumerate(self._requests):
            wanted = graph.Arguments(self._inputs, requests, self._params(turn))
            for known in [wanted] if self._is_given else fitted_to_inputs(wanted, of_bound):
                try:
                    case = self._case(dict(known.requests), dict(known.params), query)
                    shapes = (case.arguments.views[array][0].data.shape for array in self.unbound)
                    made.setdefault((*case.arguments.requests.values(), *shapes), case)
                except RunError as error:
                    made.setdefault(turn, (next(iter(requests.values())), RuledOut(str(error))))
        return list(made.values())

    def _params(self, turn: int) -> dict[ir.Var, Any]:
        """Small values within each Param's range, which differ from one size to the next."""
        params: dict[ir.Var, Any] = {}
        for place, source in enumerate(self._frozen.snapshot.params):
            type_, value = source.var.type, source.value
            if value is None:
                choices = (1, 0) if type_.is_bool else _FLOATS if type_.is_float else _INTS
                at = turn >> place % 3 if type_.is_bool else turn + place
                value = choices[at % len(choices)] if source.estimate is None else source.estimate
                for limit, pick in ((source.entry.min, max), (source.entry.max, min)):
                    if limit and limit.vars <= params.keys() and not ir.find(limit, ir.Shape):
                        value = pick(value, evaluate(limit, params))
                value = type_.round(value) if type_.is_float else value
            params[source.var] = value
        return params

    def _case(self, requests: Requests, params: dict[ir.Var, Any], query: BoundsQuery) -> Case:
        """An input whose shape the pipeline uses starts as large as the output, and then grows.

        Any other is exactly as large as the schedule needs.
        """
        outputs = self.pipeline.outputs
        if not any(all(requests[array].extents) for array in outputs):
            raise RunError("There is nothing to compute.")
        like = max(requests.values(), key=lambda region: len(region.mins))
        regions = {array: of_rank(like, array.dimensions) for array in self.unbound} | requests
        arguments = graph.Arguments(self._inputs, regions, params)
        from_zero = {a: regions[a]._replace(mins=(0,) * a.dimensions) for a in self.unbound}
        if not self._settles(regions, arguments, query):
            regions |= from_zero  # clamp(x, 0, width - 1) outgrows any input that starts below
            self._settles(regions, arguments, query)
        views = dict(self._inputs)
        for array in self.unbound:
            if math.prod(regions[array].extents) > _MOST_CELLS:
                sizes = list(regions[array].extents)
                raise RunError(
                    f"{array} would need the sizes {sizes}. Bind it, or clamp its reads."
                )
            views[array] = new_output(self.pipeline, array, None, arguments)
        arguments = graph.Arguments(views, {array: regions[array] for array in outputs}, params)
        return Case(arguments, self._destinations, self._is_given, self.unbound)

    def _settles(self, regions: Requests, arguments: graph.Arguments, query: BoundsQuery) -> bool:
        """Adjusts `regions`, the requests of `arguments`, and says whether they come to rest."""
        for _ in range(_ROUNDS):
            before = dict(regions)
            for array, touched in query(arguments).items():
                if all(touched.extents):
                    is_free = array not in self._measured
                    regions[array] = touched if is_free else _hull(touched, regions[array])
            self._meet_constraints(regions, arguments)
            if regions == before:
                return True
        return False

    def _meet_constraints(self, regions: Requests, arguments: graph.Arguments) -> None:
        for constraint in self.pipeline.constraints:
            array, part, dimension = constraint.shape.fields
            is_ours = array in self.unbound or (array in regions and not self._is_given)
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
    def _measured(self) -> set[ir.Array]:
        """The arrays whose shapes some definition uses."""
        definitions = [
            stage.written for func in self._frozen.snapshot.pipeline.funcs for stage in func.stages
        ]
        roots = [expr for one in definitions for expr in one.expressions]
        roots += (end for one in definitions for r in one.domain for end in (r.min, r.extent))
        return {node.array for node in ir.postorder(*roots) if isinstance(node, ir.Shape)}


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


def _noise(type_: ir.Type, shape: tuple[int, ...], seed: int, tameness: int) -> NDArray[Any]:
    """Seeded values, a fifth of them the ends of their span, zeros and ones.

    Real images fill the range of 8- and 16-bit types, so those are never tamed.
    """
    rng = np.random.default_rng(seed)
    integers, floats = SPANS[tameness]
    if type_.is_float:
        low, high = floats
        data = rng.uniform(low, high, shape)
        special = [0.0, -0.0, 1.0, low, high] if low < 0 else [low]
    else:
        is_whole = type_.bits <= 16 or (type_.wraps and not tameness)
        low, high = (type_.min, type_.max) if is_whole else integers
        wide = np.int64 if type_.is_signed else np.uint64
        data = rng.integers(low, high, shape, wide, endpoint=True)
        special = [0, 1, low, high]
    picks = rng.choice(np.array(special, data.dtype), shape)
    data = np.where(rng.random(shape) < 0.2, picks, data)
    if type_ is ir.BFLOAT16:
        return np.asarray(data.astype(np.float32).view(np.uint32) >> 16)
    return data.astype(type_.dtype)
