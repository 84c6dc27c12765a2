"""The definitions of a pipeline's Funcs as source, each once all that it mentions is there."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pyhalide import graph, ir
from pyhalide.api.cells import CellSource
from pyhalide.api.state import FuncState
from pyhalide.api.variables import RDom
from pyhalide.graph.editing import rewrite_reads
from pyhalide.host.symbols import NativeFunction
from pyhalide.source.naming import Names
from pyhalide.strategies._schedule import Symbol
from pyhalide.strategies._spelling import Speller, quoted, subscript
from pyhalide.strategies._values import type_text

_ACCUMULATING = {ir.Add: "+=", ir.Sub: "-=", ir.Mul: "*=", ir.Div: "/="}
_WIDEST_TUPLE = 80


class Step(NamedTuple):
    """One definition of a Func."""

    func: FuncState
    stage: int
    definition: graph.Definition

    @property
    def roots(self) -> list[ir.Expr]:
        if self.func.extern:
            return [one for one in self.func.extern.arguments if isinstance(one, ir.Expr)]
        return [*self.definition.args, *self.definition.values]

    @property
    def domain_roots(self) -> list[ir.Expr]:
        bounds = (end for rvar in self.definition.domain for end in (rvar.min, rvar.extent))
        return [*bounds, self.definition.predicate]

    @property
    def needs(self) -> set[ir.Array]:
        """The other arrays that it mentions."""
        nodes = ir.postorder(*self.roots, *self.domain_roots)
        found = {node.array for node in nodes if isinstance(node, (ir.Call, ir.Shape))}
        given = self.func.extern.arguments if self.func.extern else ()
        found.update(one for one in given if isinstance(one, ir.Array))
        return found - {self.func.array} if self.stage else found


class Steps:
    """Makes a Func's definitions into Steps that Python can say.

    `values` takes the place of some nodes. Equal RDoms become one, and others get their own RVars.
    """

    def __init__(self, cells: Sequence[CellSource], values: Mapping[ir.Expr, ir.Expr]) -> None:
        self._memo: dict[Any, Any] = dict(values)
        for cell in cells:
            self._memo[cell.var] = self.plain(cell.read)
        self._domains: dict[Any, list[graph.Definition]] = {}

    def plain(self, root: ir.Expr) -> ir.Expr:
        found: ir.Expr = ir.transform(root, ir.rebuild, memo=self._memo)
        return found

    def of(self, func: FuncState, clones: Mapping[ir.Array, ir.Array]) -> Iterator[Step]:
        """It reads each of the `clones` in place of its key."""
        for index, stage in enumerate(func.default_plan.stages):
            if any(variant.definition != stage.written for variant in stage.variants):
                raise ValueError(
                    f"Source cannot hold {func.stage_name(index)}: its file has only the outcome "
                    "of an rfactor that was applied to just some of its specializations."
                )
            definition = rewrite_reads(
                _mapped(stage.written, self.plain),
                lambda call: call.replace(array=clones.get(call.array, call.array)),
            )
            yield Step(func, index, self._shared(definition) if definition.domain else definition)

    def _shared(self, definition: graph.Definition) -> graph.Definition:
        def over(rvars: Sequence[graph.ReductionVar]) -> graph.Definition:
            pairs = {old.var: new.var for old, new in zip(definition.domain, rvars, strict=True)}
            moved = _mapped(definition, lambda root: ir.substitute(root, pairs))
            return _mentioning(replace(moved, domain=tuple(rvars)))

        key = tuple((rvar.var.name, rvar.min, rvar.extent) for rvar in definition.domain)
        alike = self._domains.setdefault(key, [])
        for other in alike:
            if (moved := over(other.domain)).predicate is other.predicate:
                return moved
        alike.append(over([replace(rvar, var=rvar.var.twin()) for rvar in definition.domain]))
        return alike[-1]


def _mapped(old: graph.Definition, change: Callable[[ir.Expr], ir.Expr]) -> graph.Definition:
    domain = (replace(r, min=change(r.min), extent=change(r.extent)) for r in old.domain)
    args, values = tuple(map(change, old.args)), tuple(map(change, old.values))
    return graph.Definition(args, values, tuple(domain), change(old.predicate))


def _mentioning(definition: graph.Definition) -> graph.Definition:
    """An update walks the RDom that it mentions, though in a file it need not mention any."""
    (first, *rest), rvars = definition.values, [rvar.var for rvar in definition.domain]
    if any(not root.vars.isdisjoint(rvars) for root in (*definition.args, first, *rest)):
        return definition
    return replace(definition, values=(ir.Select(ir.EQ(rvars[0], rvars[0]), first, first), *rest))


class Definer:
    """Writes Steps among the lines of `speller`. `scheduled` has the names of loops in use."""

    def __init__(self, names: Names, speller: Speller, scheduled: Container[str]) -> None:
        self._names, self._spell, self._scheduled = names, speller, scheduled
        self._loops: dict[ir.Var, str] = {}  # what a script's RDom calls each RVar
        self.renamed: set[tuple[str, int | None]] = set()  # as a Directive names the updates

    def write(self, step: Step) -> None:
        func, index, definition = step
        if func.extern:
            self._extern(func, func.extern)
        elif index or not self._starts_by_update(func):
            self._domain(definition)
            self._assignment(step)
            self._renames(step)

    def _starts_by_update(self, func: FuncState) -> bool:
        """After `f[r.x] += e` Halide takes the RVar for a pure Var, so that is said as it was."""
        if not func.is_started_by_update:
            return False
        update = func.default_plan.stages[1].written
        made_up = [own for own, arg in zip(func.args, update.args, strict=True) if own is not arg]
        return (
            bool(made_up and _accumulation(func.array, update))
            and all(isinstance(arg, ir.Var) for arg in update.args)
            and not any(var.name in self._scheduled for var in made_up)
        )

    def _assignment(self, step: Step) -> None:
        spell, definition = self._spell, step.definition
        spell.scatters.update(ir.postorder(*definition.args))
        site, sign, values = subscript([*map(spell, definition.args)]), "=", definition.values
        if accumulation := _accumulation(step.func.array, definition):
            sign, values = accumulation[0], accumulation[1:]
        texts = [*map(spell, values)]
        value = texts[0].code if definition.args else texts[0].as_expr
        if texts[1:]:
            value = f"({', '.join(text.code for text in texts)})"
            if len(value) > _WIDEST_TUPLE:
                value = "".join(["(\n", *(f"    {text.code},\n" for text in texts), ")"])
        spell.lines.append(f"{self._names.of[step.func.array]}[{site}] {sign} {value}")

    def _domain(self, definition: graph.Definition) -> None:
        names, spell, rvars = self._names, self._spell, definition.domain
        if not rvars or rvars[0].var in names.of:
            return
        name = re.sub(r"\$\w+$", "", rvars[0].var.name) or "r"
        own = [rvar.var.name for rvar in rvars]
        while (given := _rvar_names(name, len(own))) != own and set(given) & set(own):
            name += "_domain"  # so that no rename meets a name that is in use
        sides = ", ".join(f"({spell(r.min).code}, {spell(r.extent).code})" for r in rvars)
        variable = names.new(name)
        spell.lines.append(f"{variable} = hl.RDom([{sides}], {quoted(name)})")
        for d, (rvar, loop) in enumerate(zip(rvars, given, strict=True)):
            names.of[rvar.var] = f"{variable}.{'xyzw'[d]}" if d < 4 else f"{variable}[{d}]"
            names.loops.setdefault(Symbol("RVar", loop), names.of[rvar.var])
            self._loops[rvar.var] = loop
        if definition.predicate is not ir.TRUE:
            spell.lines.append(f"{variable}.where({spell.typed(definition.predicate).code})")

    def _renames(self, step: Step) -> None:
        """`rfactor` leaves RVars in a file with names that no RDom gives."""
        func, update = self._names.of[step.func.array], step.stage - 1
        for var in (rvar.var for rvar in step.definition.domain):
            if self._loops[var] != var.name:
                old, new = self._names.of[var], self._names.loop(Symbol("RVar", var.name))
                self._spell.lines.append(f"{func}.update({update}).rename({old}, {new})")
                self.renamed.add((func, update))

    def _extern(self, func: FuncState, extern: graph.Extern) -> None:
        function, names = extern.function, self._names
        if not isinstance(function, NativeFunction):
            raise ValueError(f"Source cannot hold {func.name}, which a Python function computes.")
        given = (
            names.of.get(one) or self._spell.typed(one).code  # type: ignore[arg-type]
            for one in extern.arguments[: len(function.signature.parameters)]
        )
        lists = (
            [f"hl.ExternFuncArgument({one})" for one in given],
            map(type_text, func.array.types),
            (self._spell(var).code for var in func.args),
        )
        args = [quoted(function.name), *(f"[{', '.join(items)}]" for items in lists)]
        args += ["hl.NameMangling.CPlusPlus"] * function.is_mangled
        self._spell.lines.append(f"{names.of[func.array]}.define_extern({', '.join(args)})")


def _accumulation(array: ir.Array, definition: graph.Definition) -> tuple[str, ir.Expr] | None:
    """The operator and operand of an update such as `f[x] += e`."""
    match definition.values:
        case [ir.Binary(old, operand) as value] if type(value) in _ACCUMULATING:
            if old is ir.Call(array, definition.args):
                return _ACCUMULATING[type(value)], operand
    return None


def _rvar_names(name: str, count: int) -> list[str]:
    return [rvar.name() for rvar in RDom([(0, 1)] * count, name)]
