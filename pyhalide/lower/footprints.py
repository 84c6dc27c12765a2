"""The boxes that a stage reads and writes, given the box that its Vars range over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.analysis.coordinates import coordinate_var, is_coordinate
from pyhalide.analysis.intervals import EVERYTHING, Box, Interval, hull
from pyhalide.analysis.linear import Linear, difference, linear
from pyhalide.analysis.simplify import is_index_bound
from pyhalide.analysis.values import Contents, ValueBounds
from pyhalide.errors import DefinitionError
from pyhalide.ir import INDEX, Array, Expr, Has, Var
from pyhalide.lower.inlining import Body

Domain = Mapping[Var, Interval]

# The coordinates of one dimension. Those that differ by a constant, as a stencil's do, are one
# entry: the part that they share, and their least and greatest offsets from it.
_Spread = dict[Expr, tuple[int, int]]


class Accesses:
    """Where one stage touches each array."""

    def __init__(self, body: Body, contents: Contents) -> None:
        self.body, self._contents = body, contents
        self._vars = frozenset(body.axes.values())
        self._reads = {
            array: _spreads([call.coordinates for call in calls])
            for array, calls in body.calls.items()
        }
        self._writes = _spreads([body.args])
        self._limits = [excess for c in index.conjuncts(body.predicate) for excess in _excesses(c)]
        self.wild = self._wild_coordinates()

    def over(self, domain: Domain) -> Footprint:
        return Footprint(self, ValueBounds(self._narrowed(domain), self._contents))

    def _narrowed(self, domain: Domain) -> Domain:
        """`domain`, less the ends of each Var's range that the predicate rules out."""
        narrowed, bounds = dict(domain), ValueBounds(domain, self._contents)
        for excess in self._limits:
            for var, k in excess.terms.items():
                if (
                    isinstance(var, Var)
                    and var in domain
                    and var not in (rest := excess.without(var).expr()).vars
                ):
                    if not (others := bounds.of(rest)).has_low:
                        continue
                    most = index.divide(index.subtract(0, others.low), abs(k))
                    low, high = narrowed[var]
                    if k > 0:
                        narrowed[var] = Interval(low, index.minimum(high, most))
                    else:
                        narrowed[var] = Interval(index.maximum(low, index.subtract(0, most)), high)
        return narrowed

    def _wild_coordinates(self) -> frozenset[Expr]:
        """Coordinates that stay within their bounds only if the data they come from is sound."""
        sites = [
            (array, call.coordinates) for array, calls in self.body.calls.items() for call in calls
        ]
        sites.append((self.body.func.array, self.body.args))
        from_data = {
            c: (array, d) for array, site in sites for d, c in enumerate(site) if _holds_data(c)
        }
        if not from_data:
            return frozenset()
        anywhere = {
            var: Interval(coordinate_var("low"), coordinate_var("high")) for var in self._vars
        }
        inferred, certain = ValueBounds(anywhere, self._contents), ValueBounds(anywhere)
        for coordinate, (array, dimension) in from_data.items():
            if not inferred.of(coordinate).is_bounded:
                reader, location = self.body.reader_of(array)
                raise DefinitionError(
                    f"{location}: Func {reader.name} accesses {array} in an unbounded way in dimension "
                    f"{dimension}, so no buffer is large enough. Its coordinate there is {coordinate}.\n"
                    "Clamp the coordinate, or compute it in a type of at most 16 bits."
                )
        return frozenset(c for c in from_data if inferred.of(c) != certain.of(c))


class Footprint:
    """Where one stage touches each array as its Vars range over one domain."""

    def __init__(self, accesses: Accesses, bounds: ValueBounds) -> None:
        self._accesses, self._bounds = accesses, bounds

    def reads(self, array: Array) -> Box:
        return tuple(map(self._interval, self._accesses._reads[array]))

    def writes(self) -> Box:
        return tuple(map(self._interval, self._accesses._writes))

    def _interval(self, spread: _Spread) -> Interval:
        sides = []
        for base, (least, greatest) in spread.items():
            low, high = self._bounds.of(base)
            if _holds_data(base):  # an empty interval would excuse the access from every check
                high = index.maximum(low, high)
            for excess in self._accesses._limits:
                # A predicate on the coordinate itself, such as x + r < width, bounds it directly.
                if (limit := difference(base, 0).plus(excess, -1).expr()).vars.isdisjoint(
                    self._accesses._vars
                ) and not limit.has & Has.READ:
                    high = index.minimum(high, limit)
                elif (limit := linear(base).plus(excess).expr()).vars.isdisjoint(
                    self._accesses._vars
                ) and not limit.has & Has.READ:
                    low = index.maximum(low, limit)
            sides.append(Interval(index.add(low, least), index.add(high, greatest)))
        return hull(sides) if len(sides) > 1 else sides[0]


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
