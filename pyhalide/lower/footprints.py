"""The boxes that a stage reads and writes, given the box that its Vars range over."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import FARTHEST, coordinate_var, is_coordinate
from pyhalide.analysis.intervals import EVERYTHING, Box, Interval, hull
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.simplify import is_index_bound
from pyhalide.analysis.solve import solved
from pyhalide.analysis.values import Contents, ValueBounds
from pyhalide.errors import DefinitionError
from pyhalide.ir import INDEX, INT32, Array, Expr, Has, Var
from pyhalide.lower.inlining import Body

Domain = Mapping[Var, Interval]

# The coordinates of one dimension. Those that differ by a constant, as a stencil's do, are one
# entry: the part that they share, and their least and greatest offsets from it.
_Spread = dict[Expr, tuple[int, int]]


class Accesses:
    """Where one stage touches each array.

    `wild` are its coordinates that keep within their bounds only if the data behind them is sound.
    """

    def __init__(self, body: Body, contents: Contents) -> None:
        self.body, self.contents = body, contents
        self.vars = frozenset(body.axes.values())
        self.reads = {
            array: _spreads([call.coordinates for call in calls])
            for array, calls in body.calls.items()
        }
        self.writes = _spreads([body.args])
        self.limits = [excess for c in index.conjuncts(body.predicate) for excess in _excesses(c)]
        self.wild = frozenset(self._wild_coordinates())

    def over(self, domain: Domain) -> Footprint:
        return Footprint(self, domain)

    def _wild_coordinates(self) -> Iterator[Expr]:
        sites = [
            (call.array, call.coordinates) for calls in self.body.calls.values() for call in calls
        ]
        anywhere = {
            var: Interval(coordinate_var("low"), coordinate_var("high")) for var in self.vars
        }
        inferred, certain = ValueBounds(anywhere, self.contents), ValueBounds(anywhere)
        for array, site in (*sites, (self.body.func.array, self.body.args)):
            for dimension, coordinate in enumerate(site):
                if _holds_data(coordinate):
                    if not inferred.of(coordinate).is_bounded:
                        raise _unbounded(self.body, array, dimension, coordinate)
                    if inferred.of(coordinate) != certain.of(coordinate):
                        yield coordinate


def _unbounded(body: Body, array: Array, dimension: int, coordinate: Expr) -> DefinitionError:
    reader, location = body.reader_of(array)
    return DefinitionError(
        f"{location}: Func {reader.name} accesses {array} in an unbounded way in dimension "
        f"{dimension}, so no buffer is large enough. The coordinate, {coordinate}, could be "
        f"anything from {INT32.min} to {INT32.max}.\n"
        "Clamp it, or compute it in a type of at most 16 bits."
    )


class Footprint:
    """Where one stage touches each array as its Vars range over one domain."""

    def __init__(self, accesses: Accesses, domain: Domain) -> None:
        self._accesses = accesses
        self._bounds = ValueBounds(_narrowed(domain, accesses.limits), accesses.contents)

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
        low, high = self._bounds.of(coordinate)
        for excess in self._accesses.limits:
            most, least = (linear(coordinate).plus(excess, sign).expr() for sign in (-1, 1))
            if most.vars.isdisjoint(self._accesses.vars):
                high = index.minimum(high, most)
            elif least.vars.isdisjoint(self._accesses.vars):
                low = index.maximum(low, least)
        return Interval(low, high)

    def _of_data(self, coordinate: Expr) -> Interval:
        """Finite, and never empty: that would excuse the access from every check."""
        found = self._bounds.of(coordinate)
        low = found.low if found.has_low else index.constant(-FARTHEST)
        return Interval(low, index.maximum(low, found.high if found.has_high else FARTHEST))


def _narrowed(domain: Domain, limits: Sequence[Linear]) -> Domain:
    """`domain`, less the ends of each Var's range at which one of `limits` must be positive."""
    narrowed, bounds = dict(domain), ValueBounds(domain)
    for excess in limits:
        for var in (var for var in domain if var in excess.terms):
            rest = excess.without(var).expr()
            if var in rest.vars or not bounds.of(rest).has_low:
                continue
            least = linear(bounds.of(rest).low).plus(linear(var), excess.terms[var])
            solution, (low, high) = solved(least, var), narrowed[var]
            if solution and solution.is_upper:
                narrowed[var] = Interval(low, index.minimum(high, solution.limit))
            elif solution:
                narrowed[var] = Interval(index.maximum(low, solution.limit), high)
    return narrowed


class FuncContents:
    """The range of the values in each Func that has no updates, worked out when first asked for."""

    def __init__(self, bodies: Mapping[Array, Sequence[Body]]) -> None:
        self._pure = {array: stages[0] for array, stages in bodies.items() if len(stages) == 1}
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
            bounds = ValueBounds(dict.fromkeys(body.pure.values(), EVERYTHING), self)
            self._ranges[array] = [bounds.of(value) for value in body.values]
        return self._ranges[call.array][call.component]


def _spreads(sites: Sequence[tuple[Expr, ...]]) -> list[_Spread]:
    spreads = []
    for coordinates in zip(*sites, strict=True):
        spread: _Spread = {}
        for terms, offset in map(linear, dict.fromkeys(coordinates)):
            base = Linear(terms, 0).expr()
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
    return [difference(condition.a, condition.b)] if is_index_bound(condition) else []


@ir.noted
def _holds_data(node: Expr) -> bool:
    """Whether an index is converted from a value that changes from point to point."""
    if isinstance(node, ir.Cast) and node.type is INDEX:
        return bool(node.has & Has.READ) or any(map(is_coordinate, node.vars))
    return any(map(_holds_data, node.children))
