"""A schedule as a value: the directives that make it, in order. This needs no Hypothesis."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pyhalide as hl
from pyhalide.strategies._spelling import quoted

# What printed source uses besides its own variables, and what Python keeps to itself.
_RESERVED = ("hl", "np", "pipeline", "outputs", "float", "range", "__builtins__", "__debug__")


@dataclass(frozen=True)
class Symbol:
    """A Var or RVar by its name, or a Func by the variable that stands for it in print."""

    kind: Literal["Var", "RVar", "Func"]
    name: str


@dataclass(frozen=True)
class Code:
    """Any other argument, as Python with a `{}` for each of `args`, and the Params it mentions.

    `lines` come before it, and give variables to the parts of a large expression.
    """

    text: str
    args: tuple[Argument, ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict, compare=False)
    lines: tuple[str, ...] = ()


Argument = int | Symbol | Code | tuple["Argument", ...]


@dataclass(frozen=True)
class Directive:
    """One call: `result = func.update(update).method(*args)`, less the parts that are None.

    `func` is the variable of a Func, or of the Stage that `specialize` returned. The items of
    `args` can be compared and passed on, but what they hold is private.
    """

    func: str
    update: int | None
    method: str
    args: tuple[Argument, ...] = ()
    result: str | None = None
    _is_refused: bool = False  # it has no effect here, but Halide may accept it

    def _symbols(self) -> list[Symbol]:
        """The Vars, RVars and Funcs among its arguments."""
        return [argument for argument in _flatten(self.args) if isinstance(argument, Symbol)]

    def _funcs(self) -> set[str]:
        """The Func that it is called on, and those that it names."""
        return {self.func, *(symbol.name for symbol in self._symbols() if symbol.kind == "Func")}


@dataclass(frozen=True, repr=False)
class Schedule:
    """Directives that `str` prints as Python, in which each Func is a variable of its own name.

    It refers to Funcs and to their Params by name, so it also fits the same pipeline when that is
    built again. Two Schedules are equal if they make the same calls in the same order.
    """

    directives: tuple[Directive, ...] = ()

    @staticmethod
    def of(pipeline: hl.Func | hl.Pipeline) -> Schedule:
        """The schedule that `pipeline` has now."""
        from pyhalide.strategies import _live

        return Schedule(_live.read_directives(pipeline))

    @staticmethod
    def reset(pipeline: hl.Func | hl.Pipeline) -> None:
        """Undoes every directive on the Funcs of `pipeline`, and its wrappers of inputs."""
        Schedule().apply(pipeline)

    def apply(self, pipeline: hl.Func | hl.Pipeline) -> None:
        """Replaces the schedule of `pipeline`. If a directive is refused, the old one stays."""
        from pyhalide.strategies import _live

        plain = _live.Unscheduled(pipeline)
        variables = plain.variables
        made = {each.result for each in self.directives}
        named = {name for each in self.directives for name in each._funcs()}
        if missing := sorted(named - made - variables.keys() - plain.copies.keys()):
            raise ValueError(f"The schedule names {missing}, but the pipeline has {[*variables]}.")
        with _live.restored_on_error(pipeline):
            _live.reset(pipeline)
            execute(str(self), {"hl": hl, **self._params(), **variables, **plain.copies})

    def __str__(self) -> str:
        return "\n".join(line for lines in self._lines() for line in lines)

    def _lines(self) -> tuple[list[str], list[str]]:
        """Those that make its Vars, and those that make its calls."""
        symbols = dict.fromkeys(s for each in self.directives for s in each._symbols())
        taken, variables, declarations = self._variables(), {}, []
        for symbol in symbols:
            if symbol.kind != "Func" and symbol.name != "__outermost":
                variables[symbol] = variable = identifier(symbol.name, taken)
                taken.add(variable)
                declarations.append(f"{variable} = hl.{symbol.kind}({quoted(symbol.name)})")
        calls = (lines_of(each, variables.__getitem__) for each in self.directives)
        return declarations, [line for lines in calls for line in lines]

    def _variables(self) -> set[str]:
        """All but those of its Vars."""
        found = {name for each in self.directives for name in (*each._funcs(), each.result or "")}
        lines = (line for each in self.directives for code in _codes(each) for line in code.lines)
        return {*found, *self._params(), *(line.partition(" ")[0] for line in lines)}

    def __repr__(self) -> str:
        return str(self) or "Schedule()"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would show a dataclass field by field."""
        printer.text(repr(self))

    def without(self, index: int) -> Schedule:
        """Less one directive, and those that name what it returned. That may not be legal."""
        lost: set[str | None] = set()
        kept = []
        for at, each in enumerate(self.directives):
            if at == index or each._funcs() & lost:
                lost.add(each.result)
            else:
                kept.append(each)
        return Schedule(tuple(kept))

    def _params(self) -> dict[str, Any]:
        codes = (code for each in self.directives for code in _codes(each))
        return {name: param for code in codes for name, param in code.params.items()}


def lines_of(directive: Directive, variable_of: Callable[[Symbol], str]) -> list[str]:
    """A directive as Python, given the variables of its Vars and RVars."""

    def show(argument: Argument) -> str:
        if isinstance(argument, tuple):
            is_pair = len(argument) == 2 and (
                _kinds(argument) == ["RVar", "Var"] or isinstance(argument[1], Code)
            )
            return ("({})" if is_pair else "[{}]").format(", ".join(map(show, argument)))
        if isinstance(argument, Code):
            return argument.text.format(*map(show, argument.args))
        if not isinstance(argument, Symbol):
            return str(argument)
        if argument.kind == "Func":
            return argument.name
        return "hl.Var.outermost()" if argument.name == "__outermost" else variable_of(argument)

    result = f"{directive.result} = " if directive.result else ""
    stage = "" if directive.update is None else f".update({directive.update})"
    args = ", ".join(map(show, directive.args))
    call = [f"{result}{directive.func}{stage}.{directive.method}({args})"]
    if directive._is_refused:
        call = [
            "try:",
            f"    {call[0]}",
            "except hl.HalideError:",
            "    pass  # pyhalide refuses it",
        ]
    return [*(line for code in _codes(directive) for line in code.lines), *call]


def identifier(name: str, taken: Container[str]) -> str:
    """A Python variable that is like `name`, and is not taken."""
    variable = stem = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    number = 1
    while variable in taken or variable in _RESERVED or keyword.iskeyword(variable):
        number += 1
        variable = f"{stem}_{number}"
    return variable


def derived_name(directive: Directive, taken: Container[str]) -> str:
    """The variable for the Func or Stage that a directive returns."""
    suffixes = {"rfactor": "intm", "in_": "wrapper", "clone_in": "clone", "specialize": "case"}
    return identifier(f"{directive.func}_{suffixes[directive.method]}", taken)


def execute(source: str, variables: dict[str, Any]) -> None:
    """Runs printed source, so that what is run and what is shown cannot differ."""
    exec(compile(source, "<generated program>", "exec"), variables)


def _flatten(arguments: tuple[Argument, ...]) -> Iterator[Argument]:
    for argument in arguments:
        yield argument
        if isinstance(argument, (tuple, Code)):
            yield from _flatten(argument if isinstance(argument, tuple) else argument.args)


def _codes(directive: Directive) -> list[Code]:
    return [argument for argument in _flatten(directive.args) if isinstance(argument, Code)]


def _kinds(arguments: tuple[Argument, ...]) -> list[str]:
    return [argument.kind for argument in arguments if isinstance(argument, Symbol)]
