"""Inline reductions. Each makes a Func of the expression's free Vars, and returns a read of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from pyhalide import ir
from pyhalide.api import choices
from pyhalide.api.context import default_name, refuse
from pyhalide.api.expr import Expr, ExprLike, node_of, wrap
from pyhalide.api.func import Func
from pyhalide.api.references import FuncRef
from pyhalide.api.sources import DomainSource, params_in
from pyhalide.api.variables import RDom, Var, is_pure_var, var_named


class _Reduction:
    """The operand of a reduction, as the body of a new Func."""

    def __init__(self, kind: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        # In sum(r) and sum(r, "name") the RDom is the operand.
        operands = len([argument for argument in arguments if not isinstance(argument, str)])
        if "rdom" not in keywords and operands + ("expr" in keywords) < 2:
            arguments = (None, *arguments)

        def bind(rdom: Any, expr: Any, name: str = kind) -> tuple[Any, Expr, str]:
            return rdom, wrap(node_of(expr), expr), name

        rdom, operand, name = bind(*arguments, **keywords)
        if rdom is not None and not isinstance(rdom, RDom):
            raise TypeError(f"Expected an RDom, not {type(rdom).__name__}.")
        self.domain = _domain(kind, operand, rdom)
        sources = operand._sources | self.domain.sources | {self.domain}
        bound = {*self.domain.symbols(), *params_in(sources)}
        nodes = ir.postorder(operand._node, self.domain.predicate)
        free = [node for node in nodes if isinstance(node, ir.Var) and node not in bound]
        # The RVars of another domain are free here, and become pure Vars of the new Func.
        own = {var: var if is_pure_var(var) else var_named(default_name("v")) for var in free}
        self.value = wrap(ir.substitute(operand._node, dict(own)), sources=sources)
        self.coordinates = [wrap(var, sources=sources) for var in self.domain.symbols()]
        self.args = [Var(var.name) for var in own.values()]
        self.site = [wrap(var, sources=sources) for var in free]
        self.func = Func(name)

    def run(self, start: Any, step: Callable[[FuncRef, Expr], Any]) -> FuncRef:
        self.func[self.args] = start
        self.func[self.args] = step(self.func[self.args], self.value)
        return self.func[self.site]


def _domain(kind: str, operand: Expr, rdom: RDom | None) -> DomainSource:
    if rdom is not None and rdom._domain is not None:
        return rdom._domain
    sources = (source for source in operand._sources if isinstance(source, DomainSource))
    domains = [source for source in sources if not operand._node.vars.isdisjoint(source.symbols())]
    if not domains:
        refuse(
            f"Expression passed to {kind} must reference a reduction domain.",
            "Use an RDom in it, or pass one as the first argument.",
        )
    if len(domains) > 1:
        refuse(
            f"Inline reduction {kind} refers to multiple reduction domains: "
            f"{' and '.join(sorted(domain.name for domain in domains))}.",
            "Pass the one to reduce over as the first argument.",
        )
    return domains[0]


@overload
def sum(expr: ExprLike, name: str = "sum") -> Expr: ...
@overload
def sum(rdom: RDom, expr: ExprLike, name: str = "sum") -> Expr: ...
def sum(*args: Any, **keywords: Any) -> Expr:
    """The total over a reduction domain, in the type of `expr`."""
    reduction = _Reduction("sum", args, keywords)
    start = wrap(ir.const(reduction.value._node.type, 0))
    return Expr(reduction.run(start, lambda total, value: total + value))


@overload
def product(expr: ExprLike, name: str = "product") -> Expr: ...
@overload
def product(rdom: RDom, expr: ExprLike, name: str = "product") -> Expr: ...
def product(*args: Any, **keywords: Any) -> Expr:
    """The product over a reduction domain."""
    reduction = _Reduction("product", args, keywords)
    start = wrap(ir.const(reduction.value._node.type, 1))
    return Expr(reduction.run(start, lambda total, value: total * value))


@overload
def minimum(expr: ExprLike, name: str = "minimum") -> Expr: ...
@overload
def minimum(rdom: RDom, expr: ExprLike, name: str = "minimum") -> Expr: ...
def minimum(*args: Any, **keywords: Any) -> Expr:
    """The least value, or for no points the type's greatest."""
    reduction = _Reduction("minimum", args, keywords)
    return Expr(reduction.run(reduction.value.type().max(), choices.min))


@overload
def maximum(expr: ExprLike, name: str = "maximum") -> Expr: ...
@overload
def maximum(rdom: RDom, expr: ExprLike, name: str = "maximum") -> Expr: ...
def maximum(*args: Any, **keywords: Any) -> Expr:
    """The greatest value, or for no points the type's least."""
    reduction = _Reduction("maximum", args, keywords)
    return Expr(reduction.run(reduction.value.type().min(), choices.max))


def _best(
    reduction: _Reduction, worst: Expr, beats: Callable[[Expr, Any], Expr]
) -> tuple[Expr, ...]:
    def step(best: FuncRef, value: Expr) -> Any:
        wins = beats(value, best[len(reduction.coordinates)])
        return choices.select(wins, (*reduction.coordinates, value), best)

    return tuple(map(Expr, reduction.run((*[0] * len(reduction.coordinates), worst), step)))


@overload
def argmin(expr: ExprLike, name: str = "argmin") -> tuple[Expr, ...]: ...
@overload
def argmin(rdom: RDom, expr: ExprLike, name: str = "argmin") -> tuple[Expr, ...]: ...
def argmin(*args: Any, **keywords: Any) -> tuple[Expr, ...]:
    """The coordinates of the first least value, and the value."""
    reduction = _Reduction("argmin", args, keywords)
    return _best(reduction, reduction.value.type().max(), lambda value, best: value < best)


@overload
def argmax(expr: ExprLike, name: str = "argmax") -> tuple[Expr, ...]: ...
@overload
def argmax(rdom: RDom, expr: ExprLike, name: str = "argmax") -> tuple[Expr, ...]: ...
def argmax(*args: Any, **keywords: Any) -> tuple[Expr, ...]:
    """The coordinates of the first greatest value, and the value."""
    reduction = _Reduction("argmax", args, keywords)
    return _best(reduction, reduction.value.type().min(), lambda value, best: value > best)
