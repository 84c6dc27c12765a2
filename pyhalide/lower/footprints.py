"""The boxes that a stage reads and writes, given the box that its Vars range over."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import coordinate_var, is_coordinate
from pyhalide.analysis.intervals import Box, Interval, hull
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.simplify import is_index_bound
from pyhalide.analysis.solve import solved
from pyhalide.analysis.values import Contents, ValueBounds
from pyhalide.errors import DefinitionError
from pyhalide.ir import INDEX, INT32, Array, Expr, Has, Var
from pyhalide.lower.inlining import Body

Domain = Mapping[Var, Interval]

_ANYWHERE = Interval.between(INT32.min, INT32.max)
_UNBOUNDED = INT32.max - (1 << 24)

# The coordinates of one dimension. Those that differ by a constant, as a stencil's do, are one
# entry: the part that they share, and their least and greatest offsets from it.
_Spread = dict[Expr, tuple[int, int]]


class Accesses:
    """Where one stage touches each array.

    `wild` are the bases of coordinates that keep within bounds only if their data is sound.
    """

    is_opaque = False  # what it reads for a box tells nothing of what it reads for another

    def __init__(self, body: Body, contents: Contents) -> None:
        self.body, self.contents = body, contents
        self.vars = frozenset(body.axes.values())
        self.reads = {
            array: _spreads([call.coordinates for call in calls])
            for array, calls in body.calls.items()
        }
        self.writes = _spreads([store.args for store in body.stores])
        self.limits = [excess for c in index.conjuncts(body.predicate) for excess in _excesses(c)]
        self.wild = frozenset(self._wild_coordinates())

    def over(self, domain: Domain) -> Footprint:
        return Footprint(self, domain)

    def _wild_coordinates(self) -> Iterator[Expr]:
        sites = [
            (call.array, call.coordinates) for calls in self.body.calls.values() for call in calls
        ]
        sites += ((self.body.func.array, store.args) for store in self.body.stores)
        anywhere = {
            var: Interval(coordinate_var("low"), coordinate_var("high")) for var in self.vars
        }
        anywhere |= self.body.domain
        inferred, certain = ValueBounds(anywhere, self.contents), ValueBounds(anywhere)
        for array, site in sites:
            for dimension, coordinate in enumerate(map(base_of, site)):
                if _holds_data(coordinate):
                    if _is_unbounded(inferred.of(coordinate)):
                        raise _unbounded(self.body, array, dimension, coordinate)
                    if inferred.of(coordinate) != certain.of(coordinate):
                        yield coordinate


def _is_unbounded(interval: Interval) -> bool:
    """Whether it reaches the ends of int32 even when Params and other coordinates are 0 or 1."""

    def is_vast(value: int) -> bool:
        ends = interval.where({var: ir.const(var.type, value) for var in interval.vars})
        return any(abs(index.as_int(end) or 0) >= _UNBOUNDED for end in ends)

    return is_vast(0) and is_vast(1)


def _unbounded(body: Body, array: Array, dimension: int, coordinate: Expr) -> DefinitionError:
    reader, location = body.reader_of(array)
    sources = dict.fromkeys(call.array.name for call in ir.find(coordinate, ir.Call, Has.CALL))
    return DefinitionError(
        f"{location}: Func {reader.name} accesses {array} in an unbounded way in dimension "
        f"{dimension}, so no buffer is large enough. The coordinate comes from "
        f"{' and '.join(sources) or 'its arithmetic'}, which could give anything from {INT32.min} "
        f"to {INT32.max}.\nClamp it, or compute it in a type of at most 16 bits."
    )


class Footprint:
    """Where one stage touches each array as its Vars range over one domain."""

    def __init__(self, accesses: Accesses, domain: Domain) -> None:
        self._accesses = accesses
        self._domain = narrowed = _narrowed(domain, accesses.limits)
        self._certain, self._inferred = self._bounds_over(narrowed)

    def _bounds_over(self, domain: Domain) -> tuple[ValueBounds, ValueBounds]:
        """Those that hold whatever the data, and those that rely on what Funcs contain."""
        return ValueBounds(domain), ValueBounds(domain, self._accesses.contents)

    @cached_property
    def _never_empty(self) -> tuple[ValueBounds, ValueBounds]:
        """Over the domain, with each side that is empty made the point at its high end."""
        return self._bounds_over(
            {var: Interval(index.minimum(*side), side.high) for var, side in self._domain.items()}
        )

    def reads(self, array: Array) -> Box:
        return tuple(map(self._interval, self._accesses.reads[array]))

    def writes(self) -> Box:
        return tuple(map(self._interval, self._accesses.writes))

    def _interval(self, spread: _Spread) -> Interval:
        sides = []
        for base, (least, greatest) in spread.items():
            low, high = self._of_data(base) if _holds_data(base) else self._of_index(base)
            sides.append(Interval(index.add(low, least), index.add(high, greatest)))
        return hull(sides) if len(sides) > 1 else sides[0]

    def _of_index(self, coordinate: Expr) -> Interval:
        """A predicate on the coordinate itself, such as x + r < width, bounds it directly."""
        low, high = self._certain.of(coordinate)
        for excess in self._accesses.limits:
            most, least = (linear(coordinate).plus(excess, sign).expr() for sign in (-1, 1))
            if most.vars.isdisjoint(self._accesses.vars):
                high = index.minimum(high, most)
            elif least.vars.isdisjoint(self._accesses.vars):
                low = index.maximum(low, least)
        return Interval(low, high)

    def _of_data(self, coordinate: Expr) -> Interval:
        """Empty only if the domain is, since that excuses the access from every check.

        The domain is empty beyond a tail's guard, and the high end must not follow it there.
        """
        is_wild = coordinate in self._accesses.wild
        low, high = (self._inferred if is_wild else self._certain).of(coordinate)
        return Interval(low, index.maximum(self._never_empty[is_wild].of(coordinate).low, high))


def _narrowed(domain: Domain, limits: Sequence[Linear]) -> Domain:
    """`domain`, less the ends of each Var's range at which one of `limits` must be positive."""
    narrowed = dict(domain)
    for excess in (limit.expr() for limit in limits):
        for var in (var for var in domain if var in excess.vars):
            others = ValueBounds({other: domain[other] for other in domain if other is not var})
            solution, (low, high) = solved(linear(others.of(excess).low), var), narrowed[var]
            if solution and solution.is_upper:
                narrowed[var] = Interval(low, index.minimum(high, solution.limit))
            elif solution:
                narrowed[var] = Interval(index.maximum(low, solution.limit), high)
    return narrowed


class FuncContents:
    """The range of the values in each Func that has no updates, worked out when first asked for."""

    def __init__(self, bodies: Iterable[Body]) -> None:
        self._pure = {body.func.array: body for body in bodies}
        self._ranges: dict[Array, list[Interval]] = {}

    def __call__(self, call: ir.Call) -> Interval | None:
        if call.array not in self._pure or self._pure[call.array].predicate is not ir.TRUE:
            return None
        for array in ir.postorder(
            call.array,
            enter=self._pure.__contains__,
            done=self._ranges,
            beneath=lambda array: list(self._pure[array].calls),
        ):
            body = self._pure[array]
            bounds = ValueBounds(dict.fromkeys(body.pure.values(), _ANYWHERE), self)
            self._ranges[array] = [bounds.of(value) for value in body.stores[0].values]
        return self._ranges[call.array][call.component]


def base_of(coordinate: Expr) -> Expr:
    """A coordinate less its constant offset."""
    return Linear(linear(coordinate).terms, 0).expr()


def _spreads(sites: Sequence[tuple[Expr, ...]]) -> list[_Spread]:
    spreads = []
    for coordinates in zip(*sites, strict=True):
        spread: _Spread = {}
        for coordinate in dict.fromkeys(coordinates):
            base, offset = base_of(coordinate), linear(coordinate).constant
            least, greatest = spread.get(base, (offset, offset))
            spread[base] = min(least, offset), max(greatest, offset)
        spreads.append(spread)
    return spreads


def _excesses(condition: Expr) -> list[Linear]:
    """Sums that are at most 0 wherever a condition that reads nothing holds."""
    if condition.has & Has.READ:
        return []
    if isinstance(condition, ir.EQ) and condition.a.type is INDEX:
        return [difference(condition.a, condition.b), difference(condition.b, condition.a)]
    if not is_index_bound(condition):
        return []
    excess = difference(condition.a, condition.b)
    cases = [
        excess.without(atom).plus(linear(case), k)
        for atom, k in excess.terms.items()
        if isinstance(atom, ir.Max if k > 0 else ir.Min)
        for case in atom.children
    ]
    return [excess, *cases]


@ir.noted
def _holds_data(node: Expr) -> bool:
    """Whether an index depends on data that changes from point to point."""
    if node.type is not INDEX and not node.type.is_bool:
        return bool(node.has & Has.READ) or any(map(is_coordinate, node.vars))
    return isinstance(node, ir.Call) or any(map(_holds_data, node.children))
