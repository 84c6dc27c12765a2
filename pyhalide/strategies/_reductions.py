"""Reduction domains, and the updates and inline reductions over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyhalide.ir import INT32, Type
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._formulas import Formula, Palette, Source, shifted, subscript
from pyhalide.strategies._values import (
    LARGE,
    PRIME,
    SMALL,
    Value,
    blend,
    constant,
    convert,
    type_text,
    value,
    within,
)

MAX_COUNT = 5  # the Param `count`, which sizes some domains, is at most this


class Site(NamedTuple):
    """A coordinate that is not a pure Var, with its lowest and highest value."""

    text: str
    low: int
    high: int


class Domain(NamedTuple):
    """An RDom: the line that declares it, its RVars, and the most points that it can have."""

    name: str
    declaration: str
    rvars: tuple[Site, ...]
    points: int

    @property
    def names(self) -> list[str]:
        return [rvar.text for rvar in self.rvars]


class Update(NamedTuple):
    """The lines of a stage, its Func afterwards, and what it touches in each impure dimension."""

    lines: list[str]
    func: Source
    touched: dict[int, range]


def draw_domain(choices: Choices, name: str) -> Domain:
    rank = choices.weighted({1: 12, 2: 7, 3: 1})
    longest = (7, 3, 2)[rank - 1]
    ranges, rvars = [], []
    for axis in "xyz"[:rank]:
        first = choices.between(-2, 2)
        kind = choices.weighted({"constant": 24, "param": 5, "empty": 1})
        most = {"param": MAX_COUNT, "empty": 0}.get(kind, choices.between(1, longest))
        ranges.append(f"({first}, {'count' if kind == 'param' else most})")
        rvars.append(Site(f"{name}.{axis}", first, first + max(most, 1) - 1))
    points = math.prod(rvar.high - rvar.low + 1 for rvar in rvars)
    return Domain(name, f'{name} = hl.RDom([{", ".join(ranges)}], "{name}")', tuple(rvars), points)


def draw_inline_reduction(
    choices: Choices, palette: Palette, name: str, args: Sequence[str], type_: Type
) -> tuple[list[str], Value]:
    """The lines that declare a domain called `name`, and a reduction over it."""
    domain = draw_domain(choices, name)
    lines = [domain.declaration]
    if choices.chance(15):
        lines.append(f"{name}.where({Formula(choices, palette, domain.names).condition()})")
    term = within(Formula(choices, palette, args, domain.names).draw(type_), LARGE // 128)
    if f"{name}." not in term.text or type_.is_bool:
        term = blend(choices, [term, value(f"hl.i32({name}.x)", INT32, SMALL)], INT32)
        term = within(term, LARGE // 128)
    kinds = {"sum": 8, "maximum": 2, "minimum": 2, "argmax": 1, "argmin": 1}
    kind = choices.weighted(kinds | {"product": 2 * term.type.wraps})
    if kind in ("sum", "product"):
        operand = f"{term} | 1" if kind == "product" else term.text
        return lines, value(f"hl.{kind}({operand})", term.type, term.bound * domain.points)
    if kind.startswith("arg"):
        return lines, value(f"hl.{kind}({term})[0]", INT32, SMALL)
    # Over no points the result is the extreme of the type, which for a float is infinite.
    if term.type.is_float:
        return lines, value(f"hl.clamp(hl.{kind}({term}), -{LARGE}, {LARGE})", term.type, LARGE)
    return lines, value(f"hl.{kind}({term})", term.type, 2**term.type.bits)


def draw_update(
    choices: Choices, palette: Palette, name: str, func: Source, args: Sequence[str]
) -> Update:
    """An update of `func`, whose Vars are `args`. Its domain, if it has one, is called `name`."""
    form = choices.weighted({"general": 15, "iteration": 3, "histogram": 2 * bool(args)})
    if form == "iteration":
        return _draw_iteration(choices, palette, func, args)
    if form == "histogram":
        return _draw_histogram(choices, palette, name, func, args)
    domain = draw_domain(choices, name) if choices.chance(80) else None
    rvars, rvar_names = (domain.rvars, domain.names) if domain else ((), [])
    impure = [d for d in range(len(args)) if choices.chance(33)]
    pure = [arg for d, arg in enumerate(args) if d not in impure]
    addresses = Formula(choices, palette, pure, rvar_names)
    sites = {d: _draw_site(choices, rvars[i:] + rvars[:i], addresses) for i, d in enumerate(impure)}
    target = [sites[d].text if d in sites else arg for d, arg in enumerate(args)]

    places = [arg if arg in pure else (rvar_names or ["hl.i32(0)"])[0] for arg in args]
    places = [at if at in rvar_names else place for at, place in zip(target, places, strict=True)]
    formula = Formula(choices, palette, places, rvar_names)
    terms = [within(formula.draw(type_), LARGE // 128) for type_ in func.types]

    touched = {d: range(site.low, site.high + 1) for d, site in sites.items()}
    impure_styles = {"scan": 7, "exchange": 2} if sites else {}
    style = choices.weighted({"accumulate": 6, "recur": 3, **impure_styles, "replace": 1})
    steps = domain.points if domain else 1
    neighbour = list(target)
    if style in ("scan", "exchange"):
        # From afar, it reads cells that none of the Func's consumers ask for.
        d, offset = choices.pick(impure), choices.pick((-1, 1, -2, -5, 9))
        neighbour[d] = shifted(target[d], offset)
        touched[d] = range(sites[d].low + min(offset, 0), sites[d].high + max(offset, 0) + 1)
    values = []
    for component, term in enumerate(terms):
        old = func.read(target, component)
        if style == "accumulate":
            values.append(_accumulate(choices, old, term, steps))
        elif style == "replace":
            values.append(term._replace(bound=max(term.bound, old.bound)))
        else:
            # Reading the next component shows whether a Tuple is updated all at once.
            other = func.read(neighbour, (component + 1) % len(terms))
            values.append(_recur(old, other, term))
            if style == "exchange":
                first, second = values[-1], func.read(target, component)
                text = f"hl.gather([{first}, {second}])"
                values[-1] = value(text, first.type, max(first.bound, second.bound))
    if style == "exchange":
        target[d] = f"hl.scatter([{target[d]}, {neighbour[d]}])"

    lines = []
    if domain:
        lines.append(domain.declaration)
        for _ in range(choices.weighted({0: 14, 1: 5, 2: 1})):
            lines.append(f"{name}.where({_draw_predicate(choices, formula)})")
    lines.append(f"{func.name}[{subscript(target)}] = {', '.join(map(str, values))}")
    return Update(lines, func._replace(bounds=tuple(each.bound for each in values)), touched)


def draw_implicit_start(
    choices: Choices, palette: Palette, name: str, func: Source, args: Sequence[str]
) -> Update:
    """A `+=` at an RVar that comes before any definition of `func`, and so starts it at zero."""
    domain = draw_domain(choices, name)
    site = domain.rvars[0]
    target = [site.text, *args[1:]]
    term = within(Formula(choices, palette, target, domain.names).draw(func.types[0]), LARGE // 128)
    lines = [domain.declaration, f"{func.name}[{subscript(target)}] += {term}"]
    started = func._replace(bounds=(term.bound * domain.points,))
    return Update(lines, started, {0: range(site.low, site.high + 1)})


def _draw_iteration(
    choices: Choices, palette: Palette, func: Source, args: Sequence[str]
) -> Update:
    """One step at each point, taken twice. Equal expressions then have different values."""
    formula, values = Formula(choices, palette, args), []
    for component, type_ in enumerate(func.types):
        old, term = func.read(args, component), convert(formula.datum(), type_)
        values.append(_recur(old, old, within(term, LARGE // 128)))
    line = f"{func.name}[{subscript(args)}] = {', '.join(map(str, values))}"
    return Update([line, line], func._replace(bounds=tuple(each.bound for each in values)), {})


def _draw_histogram(
    choices: Choices, palette: Palette, name: str, func: Source, args: Sequence[str]
) -> Update:
    """Adds weights to bins in the first dimension. Its domain is long enough to fill vectors."""
    first, steps = choices.between(-2, 2), choices.pick((4, 7, 9, 12))
    rvar = f"{name}.x"
    formula = Formula(choices, palette, [rvar, *args[1:]], [rvar])
    bin_, low, high = formula.data_index()
    target = [bin_, *args[1:]]
    lines = [f'{name} = hl.RDom([({first}, {steps})], "{name}")']
    if choices.chance(60):
        lines.append(f"{name}.where({convert(formula.datum(), INT32)} % 3 != 0)")
    values = []
    for component, type_ in enumerate(func.types):
        weight = convert(formula.datum(), type_) if choices.chance(40) else constant(type_, 1)
        old = func.read(target, component)
        values.append(_accumulate(choices, old, within(weight, LARGE // 128), steps))
    lines.append(f"{func.name}[{subscript(target)}] = {', '.join(map(str, values))}")
    bounds = tuple(each.bound for each in values)
    return Update(lines, func._replace(bounds=bounds), {0: range(low, high + 1)})


def _draw_site(choices: Choices, rvars: Sequence[Site], formula: Formula) -> Site:
    k = choices.between(0, 3)
    if not rvars:
        return Site(*formula.data_index()) if choices.chance(20) else Site(f"hl.i32({k})", k, k)
    (r, low, high), last = rvars[0], rvars[-1]
    site = choices.weighted(
        {
            Site(r, low, high): 10,
            Site(f"{k} - {r}", k - high, k - low): 2,
            Site(f"{r} / 2", low // 2, high // 2): 1,
            Site(f"{r} + {last.text}", low + last.low, high + last.high): 2,
            Site(f"{r} * 2 % 5", 0, 4): 1,
            Site(f"hl.i32({k})", k, k): 1,
            None: 5,
        }
    )
    return site or Site(*formula.data_index())


def _draw_predicate(choices: Choices, formula: Formula) -> str:
    if choices.chance(30):
        return f"{convert(formula.datum(), INT32)} % 3 != 0"
    return formula.condition()


def _accumulate(choices: Choices, old: Value, term: Value, steps: int) -> Value:
    """A step that can be taken `steps` times. Most are commutative and associative."""
    type_ = old.type
    if type_.is_bool:
        return value(f"{old} {choices.pick('|&')} {term}", type_)
    template = choices.weighted(
        {
            "{} + {}": 12,
            "hl.max({}, {})": 2,
            "hl.min({}, {})": 2,
            "{} - {}": 1,
            "{} * ({} | 1)": 2 * type_.wraps,
            "{} ^ {}": int(type_.wraps),
            "hl.saturating_add({}, {})": int(type_.wraps),
            # It looks like a saturating sum, but is not associative.
            "hl.select({0} > {top} - {1}, {top}, {1})": int(type_.wraps and not type_.is_signed),
        }
    )
    text = template.format(old, term, top=f"{type_text(type_)}.max()")
    return value(text, type_, old.bound + steps * term.bound)


def _recur(old: Value, other: Value, term: Value) -> Value:
    """A step whose order matters, and which can be taken any number of times."""
    type_ = old.type
    if type_.is_bool:
        return value(f"hl.select({convert(other, type_)}, {old} ^ {term}, {term})", type_)
    text = f"{old} * {0.5 if type_.is_float else 3} + {term}"
    if other != old:
        # Earlier steps may have changed that cell, so its bound no longer holds.
        other = value(other.text, other.type, max(other.bound, 8 * LARGE))
        if other.type.is_float:  # with `%`, Halide would nearly always get the Tuple wrong
            other = value(f"hl.fract({other} / 1024) * 1024", other.type, 1024)
        text += f" + {within(convert(other, type_), SMALL)} * {0.25 if type_.is_float else 5}"
    if type_.is_float:
        return value(text, type_, max(old.bound, 2 * (SMALL + term.bound)))
    if type_.wraps:
        return value(text, type_)
    return value(f"({text}) % {PRIME}", type_, max(old.bound, PRIME))
