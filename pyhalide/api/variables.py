"""Vars, reduction domains, and the ranges that domains are made of."""

from __future__ import annotations

import copyreg
import operator
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from pyhalide import graph, ir
from pyhalide._locks import Lock
from pyhalide.api.arithmetic import describe
from pyhalide.api.cells import with_cells_as_params
from pyhalide.api.context import checked_name, default_name, expect, refuse
from pyhalide.api.expr import Expr, ExprLike, Operand, invariant_int32, node_of, sources_of, wrap
from pyhalide.api.lists import unpacked
from pyhalide.api.printing import text_of
from pyhalide.api.sources import NO_SOURCES, DomainSource

_vars_by_name: weakref.WeakValueDictionary[str, ir.Var] = weakref.WeakValueDictionary()
_vars_lock = Lock()
_RVAR_LETTERS = ("x", "y", "z", "w")


def var_named(name: str) -> ir.Var:
    """The one symbol that all Vars of this name share."""
    with _vars_lock.here():
        return _vars_by_name.get(name) or _vars_by_name.setdefault(name, ir.Var(name))


def is_pure_var(node: ir.Expr) -> bool:
    """Whether it is a Var, rather than an RVar, a Param or any other expression."""
    return isinstance(node, ir.Var) and _vars_by_name.get(node.name) is node


def _reduce(var: ir.Var) -> tuple[Any, ...]:
    return (var_named, (var.name,)) if is_pure_var(var) else var.__reduce__()


copyreg.pickle(ir.Var, _reduce)


def implicit_index(name: str) -> int:
    """3 for "_3", and -1 for a name that is not an implicit Var's."""
    return int(name[1:]) if name.startswith("_") and name[1:].isdecimal() else -1


def _nonempty(name: str) -> str:
    return checked_name(name) or refuse("A Var's name is empty.", "Name it, or write hl.Var().")


class Var(Operand):
    """A dimension of a Func, or a loop of its schedule. Vars with one name are the same Var."""

    __slots__ = ("_var",)

    def __init__(self, name: str | None = None) -> None:
        self._var = var_named(default_name("v") if name is None else _nonempty(name))
        self._sources = NO_SOURCES

    @property
    def _node(self) -> ir.Var:
        return self._var

    def name(self) -> str:
        """What it is called."""
        return self._var.name

    def same_as(self, other: Var) -> bool:
        """Whether the two have the same name."""
        return self._var is expect(Var, other)._var

    def implicit_index(self) -> int:
        """3 for `_3`, 0 for the placeholder, and -1 for an ordinary Var."""
        return 0 if self.is_placeholder() else implicit_index(self.name())

    def is_implicit(self) -> bool:
        """Whether it is the placeholder, or one of the Vars that that stands for."""
        return self.implicit_index() >= 0

    def is_placeholder(self) -> bool:
        """Whether it is `_`."""
        return self.name() == "_"

    @staticmethod
    def implicit(index: int) -> Var:
        """One of the Vars that the placeholder `_` stands for."""
        return Var(f"_{operator.index(index)}")

    @staticmethod
    def outermost() -> Var:
        """The loop of one iteration that is outside all the others of a stage."""
        return Var(graph.OUTERMOST.name)

    def __str__(self) -> str:
        return self.name()

    def __repr__(self) -> str:
        return f"<halide.Var '{self.name()}'>"


PLACEHOLDER = Var("_")


def vars(names: str) -> tuple[Var, ...]:
    """A Var for each of the names, which spaces separate."""
    return tuple(map(Var, _nonempty(names).split()))


class _NotAPair(TypeError, ValueError):
    """Halide raises the second from `Range`, and the first from whatever takes Ranges."""


class Range:
    """The `extent` coordinates that start at `min`."""

    def __init__(self, min: Any = None, extent: ExprLike | None = None) -> None:
        if extent is None and min is not None:
            if not isinstance(min, (tuple, list)) or len(min) != 2:
                error = _NotAPair if isinstance(min, tuple) else TypeError
                raise error(f"A Range is a pair (min, extent), not {min!r}.")
            min, extent = min
        self._min, self._extent = Expr(min), Expr(extent)

    @property
    def min(self) -> Expr:
        """The first coordinate."""
        return self._min

    @min.setter
    def min(self, value: ExprLike) -> None:
        self._min = Expr(value)

    @property
    def extent(self) -> Expr:
        """The number of coordinates."""
        return self._extent

    @extent.setter
    def extent(self, value: ExprLike) -> None:
        self._extent = Expr(value)


Ranges = Iterable["Range | tuple[ExprLike, ExprLike]"]


def ranges_of(region: Ranges) -> list[Range]:
    return [side if isinstance(side, Range) else Range(side) for side in region]


class RVar(Operand):
    """A dimension of an RDom, or just a name for a loop that a directive makes from one."""

    __slots__ = ("_name", "_rvar")
    _name: str
    _rvar: graph.ReductionVar | None

    def __init__(self, name: str | RDom | None = None) -> None:
        if isinstance(name, RDom):
            only = name._only_rvar("an RVar")
            self._name, self._rvar, self._sources = only._name, only._rvar, only._sources
        else:
            self._name = default_name("r") if name is None else checked_name(name)
            self._rvar, self._sources = None, NO_SOURCES

    @property
    def _node(self) -> ir.Var:
        if self._rvar is None:
            refuse(
                f"Use of undefined RDom dimension: {self._name}.",
                "Only the dimensions of an RDom have values; other RVars just name loops.",
            )
        return self._rvar.var

    def name(self) -> str:
        """What it is called: "r$x" for the first dimension of an RDom called "r"."""
        return self._name

    def min(self) -> Expr:
        """Its first value. Undefined, unless it is a dimension of an RDom."""
        return wrap(self._rvar.min, self) if self._rvar else Expr()

    def extent(self) -> Expr:
        """The number of its values. Undefined, unless it is a dimension of an RDom."""
        return wrap(self._rvar.extent, self) if self._rvar else Expr()

    def _text(self) -> str:
        if self._rvar is None:
            return f"{self._name}((undefined), (undefined))"
        return f"{self._name}({text_of(self._rvar.min)}, {text_of(self._rvar.extent)})"

    def __repr__(self) -> str:
        return f"<halide.RVar {self._text()}>"


class RDom(Operand):
    """The points that an update walks through, with x varying fastest.

    It is made from (min, extent) pairs, or from the shape of a Buffer or an ImageParam.
    """

    __slots__ = ("_domain",)

    def __init__(
        self, region: Any = None, name: str = "", *, buffer: Any = None, image_param: Any = None
    ) -> None:
        self._domain: DomainSource | None = None
        self._sources = NO_SOURCES
        region = next((given for given in (region, buffer, image_param) if given is not None), None)
        if region is None:
            return
        if hasattr(region, "_ranges"):
            is_buffer = hasattr(region, "_storage")  # Halide lends only an ImageParam's name
            name, region = name or ("" if is_buffer else region.name()), region._ranges()
        elif not isinstance(region := unpacked(region), Iterable):
            raise TypeError("An RDom takes a list of (min, extent) pairs, as in RDom([(0, 10)]).")
        name = checked_name(name) or default_name("r")
        bounds = ((side.min, side.extent) for side in ranges_of(region))
        sides = [Range(*map(with_cells_as_params, pair)) for pair in bounds]
        rvars = tuple(_reduction_var(name, d, side) for d, side in enumerate(sides))
        sources = sources_of(*(bound for side in sides for bound in (side.min, side.extent)))
        self._domain = DomainSource(name, rvars, sources)
        self._sources = sources | {self._domain}

    @property
    def _node(self) -> ir.Var:
        return self._only_rvar("an Expr")._node

    def _only_rvar(self, role: str) -> RVar:
        if len(self) != 1:
            refuse(
                f"Can't treat this multidimensional RDom as {role}: it has {len(self)} dimensions.",
                "Name one of them, as in r.x.",
            )
        return self.x

    def _rvar(self, dimension: int) -> RVar:
        result = RVar(_rvar_name(self._domain.name if self._domain else "", dimension))
        if self._domain and dimension < len(self):
            result._rvar, result._sources = self._domain.rvars[dimension], self._sources
        return result

    @property
    def x(self) -> RVar:
        """The first dimension."""
        return self._rvar(0)

    @property
    def y(self) -> RVar:
        """The second dimension."""
        return self._rvar(1)

    @property
    def z(self) -> RVar:
        """The third dimension."""
        return self._rvar(2)

    @property
    def w(self) -> RVar:
        """The fourth dimension."""
        return self._rvar(3)

    def __getitem__(self, dimension: int) -> RVar:
        if not 0 <= operator.index(dimension) < len(self):
            raise KeyError(f"This RDom has {len(self)} dimensions, so none is number {dimension}.")
        return self._rvar(dimension)

    def __iter__(self) -> Iterator[RVar]:
        return map(self._rvar, range(len(self)))

    def __len__(self) -> int:
        return len(self._domain.rvars) if self._domain else 0

    def dimensions(self) -> int:
        """The number of its RVars."""
        return len(self)

    def defined(self) -> bool:
        """False for `RDom()`."""
        return self._domain is not None

    def domain(self) -> list[Range]:
        """The range of each dimension, x first."""
        return [Range(rvar.min(), rvar.extent()) for rvar in self]

    def same_as(self, other: RDom) -> bool:
        """Whether the two are one domain, rather than equal ones."""
        return self._domain is expect(RDom, other)._domain

    def where(self, predicate: ExprLike) -> None:
        """Keeps only the points at which `predicate` holds. It may use the update's pure Vars."""
        domain, node = self._domain, node_of(predicate)
        if domain is None:
            refuse("This RDom is undefined.", "Make it from a list of (min, extent) pairs.")
        if domain.is_used:
            refuse(
                f"RDom {domain.name} cannot be given a new predicate, because it has already been "
                "used in the update definition of some function.",
                "Call where() before the first update that uses it.",
            )
        if not node.type.is_bool:
            refuse(f"A predicate must be a boolean, but {describe(node)}.", "Write a comparison.")
        if node.has & ir.Has.UNDEF:
            refuse("A predicate may not depend on undef.", "Use False for the points to skip.")
        domain.predicate = node if domain.predicate is ir.TRUE else ir.And(domain.predicate, node)
        domain.sources |= sources_of(predicate)

    def __repr__(self) -> str:
        lines = "".join(f"\n  {rvar._text()}" for rvar in self) + "\n" * self.defined()
        predicate = self._domain.predicate if self._domain else ir.TRUE
        clause = "" if predicate is ir.TRUE else f" where ({text_of(predicate)})"
        return f"<halide.RDom RDom({lines}){clause}>"


def _rvar_name(domain: str, dimension: int) -> str:
    return f"{domain}${_RVAR_LETTERS[dimension] if dimension < 4 else dimension}"


def _reduction_var(domain: str, dimension: int, side: Range) -> graph.ReductionVar:
    role = f"The bounds of the RDom {domain} in dimension {dimension}"
    low, extent = invariant_int32(side.min, role), invariant_int32(side.extent, role)
    return graph.ReductionVar(ir.Var(_rvar_name(domain, dimension)), low, extent)


VarOrRVar = Var | RVar | RDom


def loop_name(var: object) -> str:
    """What a directive calls a loop. An RDom of one dimension stands for its RVar."""
    if isinstance(var, RDom):
        return var._only_rvar("an RVar").name()
    if not isinstance(var, (Var, RVar)):
        raise TypeError(f"Expected a Var or an RVar, not {type(var).__name__}.")
    return var.name()
