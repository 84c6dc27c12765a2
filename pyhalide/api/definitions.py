"""`f[args] = values`: checks a definition and adds it to its Func."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from pyhalide import graph, ir
from pyhalide.analysis.races import ordered_rvars
from pyhalide.api import arithmetic
from pyhalide.api.context import caller, default_name, refuse, warn
from pyhalide.api.expr import is_undefined, node_of, number_of, sources_of, wrap
from pyhalide.api.lists import items_of
from pyhalide.api.randomness import with_hashes
from pyhalide.api.references import (
    FuncRef,
    PendingUpdate,
    components_of,
    coordinates_of,
    fill_placeholder,
    site_in,
)
from pyhalide.api.sources import DomainSource, Sources, by_symbol, params_in
from pyhalide.api.state import FuncState
from pyhalide.api.variables import PLACEHOLDER, implicit_index, is_pure_var, var_named
from pyhalide.graph.directives import default_schedule
from pyhalide.graph.editing import rewrite_reads


def define(func: FuncState, key: Any, value: Any, domain: DomainSource | None = None) -> None:
    """Adds a pure definition, or if there is one, an update. A refused one changes nothing.

    An update walks the domain that it mentions, or else `domain`.
    """
    subscripts = items_of(key)
    args = coordinates_of(func.name, subscripts)
    if isinstance(value, PendingUpdate) and value.reference._func is func and not func.cells:
        _start_and_update(func, subscripts, value)
        return
    components = components_of(value)
    if not components or any(map(is_undefined, components)):
        if value is None:
            raise TypeError(f'The value of "{func.name}" must be an Expr or a tuple, not None.')
        refuse(f'A value in the definition of "{func.name}" is undefined.', "Give it an Expr.")
    values = _values_of(components, () if func.cells else func.required_types or ())
    if any(value.type is arithmetic.HANDLE for value in values):
        refuse(f'Func "{func.name}" cannot hold a handle.', "Take its bits with hl.reinterpret.")
    sources = sources_of(*subscripts, *components)
    if func.cells:
        _define_update(func, site_in(func.cells, args, "Func"), values, sources, domain)
    else:
        _define_pure(func, fill_placeholder(args, _implicit_count(values)), values, sources)


def _start_and_update(func: FuncState, subscripts: Sequence[Any], update: PendingUpdate) -> None:
    operand = node_of(update.operand)
    site = fill_placeholder(coordinates_of(func.name, subscripts), _implicit_count([operand]))
    args = [
        arg if is_pure_var(arg) and arg not in site[:d] else var_named(default_name("v"))
        for d, arg in enumerate(site)
    ]
    type_ = func.required_types[0] if func.required_types else operand.type
    before = dict(vars(func))
    try:
        _define_pure(func, tuple(args), (ir.const(type_, update.start),), frozenset())
        reference = FuncRef(
            func, [wrap(c, update.reference) for c in update.reference._coordinates]
        )
        define(func, subscripts, update.apply(reference, update.operand))
        func.is_started_by_update = True
    except BaseException:
        vars(func).update(before)
        raise


def _implicit_count(values: Iterable[ir.Expr]) -> int:
    indices = (implicit_index(var.name) for node in values for var in node.vars if is_pure_var(var))
    return 1 + max(indices, default=-1)


def _vars_in(nodes: Iterable[ir.Expr]) -> set[ir.Var]:
    return {var for node in nodes for var in node.vars}


def _domains_of(nodes: Iterable[ir.Expr], sources: Sources) -> list[DomainSource]:
    used = _vars_in(nodes)
    domains = (source for source in sources if isinstance(source, DomainSource))
    return sorted((d for d in domains if not used.isdisjoint(d.symbols())), key=lambda d: d.name)


def _define_pure(
    func: FuncState, args: tuple[ir.Expr, ...], values: tuple[ir.Expr, ...], sources: Sources
) -> None:
    def fail(problem: str, remedy: str) -> NoReturn:
        refuse(f'In pure definition of Func "{func.name}": {problem}', remedy)

    pure = tuple(arg for arg in args if isinstance(arg, ir.Var))
    for position, arg in enumerate(args):
        if not is_pure_var(arg):
            refuse(
                f'Argument {position + 1} in initial definition of "{func.name}" is not a Var.',
                "Define the Func everywhere first, and then update it at this site.",
            )
        if arg in args[:position]:
            fail(
                f"arguments {position} and {args.index(arg)} both have the name "
                f'"{pure[position].name}".',
                "Use a different Var for each dimension.",
            )
    if _domains_of(values, sources):
        fail(
            "Reduction domain referenced in pure function definition.",
            "Use the RDom in an update, or in an inline reduction such as hl.sum.",
        )
    if func.required_types:
        _check_required_types(func, values)
    if func.required_dimensions not in (None, len(args)):
        refuse(
            f'Func "{func.name}" is constrained to have exactly {func.required_dimensions} '
            f"dimensions, but is defined with {len(args)} dimensions.",
            "Make the definition agree with the Func's declaration.",
        )
    location = caller()
    definition = graph.Definition(args, values, location=location)
    _check_bound(func, definition, set(pure) | params_in(sources))
    if _scatters_in(values):
        fail("Bare gather or scatter, which need an update.", "Define the Func first.")
    definition = with_hashes(definition, pure)
    schedule = default_schedule(func.name, definition, pure, frozenset())
    func.declare(ir.Array(func.name, tuple(v.type for v in values), len(args), location), pure)
    _add(func, definition, schedule, sources)


def _values_of(components: Sequence[Any], declared: Sequence[ir.Type]) -> tuple[ir.Expr, ...]:
    """A Python number takes the declared type where it fits. An Expr already has its own."""
    if len(components) != len(declared):
        return tuple(map(node_of, components))
    return tuple(
        (number is not None and arithmetic.exactly(type_, number)) or node_of(value)
        for type_, value, number in zip(
            declared, components, map(number_of, components), strict=True
        )
    )


def _check_required_types(func: FuncState, values: tuple[ir.Expr, ...]) -> None:
    required, actual = func.required_types or (), tuple(value.type for value in values)
    if actual != required:
        texts = [str(types[0] if len(types) == 1 else types) for types in (required, actual)]
        refuse(
            f'Func "{func.name}" is constrained to only hold values of type {texts[0]} but is '
            f"defined with values of type {texts[1]}.",
            "Cast the values.",
        )


def _define_update(
    func: FuncState,
    args: tuple[ir.Expr, ...],
    values: tuple[ir.Expr, ...],
    sources: Sources,
    unmentioned: DomainSource | None,
) -> None:
    if func.is_used:
        refuse(
            f"Func {func.name} cannot be given a new update definition, because it has already "
            "been realized or used in the definition of another Func.",
            "Write all of its updates first, or update a new Func that starts as a copy of it.",
        )
    _check_update_types(func, values)
    domains = _domains_of(args + values, sources)
    if domains:
        sources |= domains[0].sources
        domains = _domains_of((*args, *values, domains[0].predicate), sources)
    elif unmentioned:
        domains = [unmentioned]
    if len(domains) > 1:
        refuse(
            f'Multiple reduction domains found in definition of Func "{func.name}": '
            f"{' and '.join(domain.name for domain in domains)}.",
            "Use one RDom with all of their dimensions.",
        )
    rvars, predicate = (domains[0].rvars, domains[0].predicate) if domains else ((), ir.TRUE)
    pure = tuple(own for own, arg in zip(func.args, args, strict=True) if own is arg)
    definition = graph.Definition(args, values, rvars, predicate, location=caller())
    _check_bound(func, definition, {*pure, *(rvar.var for rvar in rvars), *params_in(sources)})
    _check_scatters(func, definition)
    _check_self_references(func, definition)
    reads_itself = any(call.array is func.array for call in definition.calls)
    if len(pure) == len(args) and not (rvars or reads_itself or _may_skip(values)):
        warn(
            f'In update definition {len(func.plan.stages) - 1} of Func "{func.name}":\n'
            "Update definition completely hides earlier definitions, since it stores everywhere "
            "and reads none of them. Was the Func defined twice by accident?"
        )
    definition = _hide_misplaced_vars(func, with_hashes(definition, pure))
    ordered = ordered_rvars(func.array, definition)
    _add(func, definition, default_schedule(func.name, definition, pure, ordered), sources)
    for domain in domains:
        domain.is_used = True


def _may_skip(values: Iterable[ir.Expr]) -> bool:
    return any(value.has & ir.Has.UNDEF for value in values)


def _scatters_in(roots: Iterable[ir.Expr]) -> list[ir.Intrinsic]:
    nodes = ir.postorder(*roots)
    return [n for n in nodes if isinstance(n, ir.Intrinsic) and n.op is ir.Op.SCATTER_GATHER]


def _check_scatters(func: FuncState, definition: graph.Definition) -> None:
    scatters = _scatters_in((*definition.args, *definition.values))
    if _scatters_in(operand for node in scatters for operand in node.args):
        refuse(
            f"Can't nest an expression tuple inside another in definition of {func.name}.",
            "Write one flat list in each scatter and gather.",
        )
    if len(sizes := dict.fromkeys(str(len(node.args)) for node in scatters)) > 1:
        refuse(
            f"Expression tuples of mismatched sizes used in definition of {func.name}: "
            f"{' vs '.join(sizes)}.",
            "Give every scatter and gather of one update the same number of values.",
        )
    if _scatters_in([definition.predicate]):
        refuse("A predicate may not hold a scatter or a gather.", "Use hl.select in the value.")


def _check_update_types(func: FuncState, values: tuple[ir.Expr, ...]) -> None:
    where = f'In update definition {len(func.plan.stages) - 1} of Func "{func.name}":'
    types = func.array.types
    if len(values) != len(types):
        refuse(
            f"{where} Number of tuple elements for update definition must match number of tuple "
            "elements for pure definition.",
            f"Give it {len(types)}, not {len(values)}.",
        )
    for index, (value, type_) in enumerate(zip(values, types, strict=True)):
        if value.type is not type_:
            refuse(
                f"{where} Tuple element {index} of update definition has type {value.type}, but "
                f"pure definition has type {type_}.",
                "Cast one of them to the other's type.",
            )


def _check_bound(func: FuncState, definition: graph.Definition, bound: set[ir.Var]) -> None:
    for name in sorted(var.name for var in _vars_in(definition.expressions) - bound):
        if implicit_index(name) >= 0 and not func.cells:
            refuse(
                f"Right-hand-side of the definition of {func.name} uses implicit variables, but "
                "the left-hand-side does not contain the placeholder symbol '_'.",
                "Put hl._ on both sides.",
            )
        remedy = "Make it an argument on the left."
        if name == PLACEHOLDER.name():
            remedy = "The placeholder can only be a whole subscript."
        elif func.cells:
            own = ", ".join(arg.name for arg in func.args)
            remedy = f"An update binds only the Vars that stand as they do in {func.name}[{own}]."
        refuse(f'Undefined variable "{name}" in definition of Func "{func.name}".', remedy)


def _check_self_references(func: FuncState, definition: graph.Definition) -> None:
    for call in definition.calls:
        if call.array is not func.array:
            continue
        for own, written, read in zip(func.args, definition.args, call.coordinates, strict=True):
            if written is own and read is not own:
                refuse(
                    f'In definition of Func "{func.name}": All of a function\'s recursive '
                    "references to itself must contain the same pure variables in the same places "
                    "as on the left-hand-side.",
                    f"To read other values along {own.name}, walk that dimension with an RVar.",
                )


def _hide_misplaced_vars(func: FuncState, definition: graph.Definition) -> graph.Definition:
    """Writes f[x, x] as f[x, x + 0], so that only a pure argument is a bare Var."""

    def hide(site: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
        return tuple(
            ir.Add(arg, ir.const(ir.INT32, 0)) if is_pure_var(arg) and arg is not own else arg
            for own, arg in zip(func.args, site, strict=True)
        )

    def hide_in_read(node: ir.Call) -> ir.Expr:
        if node.array is func.array:
            return ir.Call(node.array, hide(node.coordinates), node.component)
        return node

    if hide(definition.args) == definition.args:
        return definition
    hidden = rewrite_reads(definition, hide_in_read)
    return replace(hidden, args=hide(hidden.args))


def _add(
    func: FuncState, definition: graph.Definition, schedule: graph.StageSchedule, sources: Sources
) -> None:
    func.sources |= sources
    func.add_stage(definition, schedule)
    owners = by_symbol(sources)
    for call in definition.calls:
        producer = owners[call.array]
        if isinstance(producer, FuncState) and producer is not func:
            producer.is_used = True
