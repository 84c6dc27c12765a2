"""Puts a script together: declarations, definitions, the schedule, and what is bound."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyhalide as hl
from pyhalide import graph, ir
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ArraySource
from pyhalide.api.state import FuncState
from pyhalide.api.storage import Storage
from pyhalide.api.variables import is_pure_var
from pyhalide.host.printing import RequirementFailure
from pyhalide.source.buffers import HELPERS, Buffers
from pyhalide.source.definitions import Definer, Step, Steps
from pyhalide.source.naming import Names
from pyhalide.source.settings import Settings, expressions_in, free_strides
from pyhalide.strategies import Schedule
from pyhalide.strategies._describe import shape_text
from pyhalide.strategies._live import History, Unscheduled
from pyhalide.strategies._schedule import Symbol, lines_of
from pyhalide.strategies._spelling import Speller, Text, digits, quoted
from pyhalide.strategies._values import type_text

# With at least this many arguments, a directive makes up a Var: v0, v1, and so on.
_INVENTING = {"parallel": 2, "vectorize": 2, "unroll": 2, "gpu_tile": 0, "gpu_single_thread": 0}


class Script:
    """Source that defines `pipeline`, under the schedule that it has, or a part of that.

    The first stride of the `strided` arrays is left free. `values` stand in for some nodes of the
    definitions. One that `is_quiet` neither traces nor writes files.
    """

    def __init__(
        self,
        pipeline: hl.Pipeline,
        schedule: Schedule | None = None,
        *,
        strided: Sequence[ir.Array] = (),
        values: Mapping[ir.Expr, ir.Expr] = {},
        is_quiet: bool = False,
    ) -> None:
        plain, self._snapshot = Unscheduled(pipeline), pipeline._runner.frozen().snapshot
        history = History(plain)
        self._schedule = Schedule(history.directives) if schedule is None else schedule
        self._states, self._outputs = history.states, plain.graph.outputs
        self._results = {each.result for each in self._schedule.directives}
        self.names = Names(history.names, self._schedule._variables())
        self._buffers = Buffers({helper: self.names.new(helper) for helper in HELPERS})
        self._params = {source.var: source for source in self._snapshot.params}
        self.inputs = {source.array: source for source in self._snapshot.inputs}
        self.labels: dict[Any, str] = {}  # the name that it gives each input and Param

        self._made: set[ir.Array] = set(self.inputs)
        self._steps = Steps(self._snapshot.cells, values)
        self._copies = {i.func.array: i for i in self._images if i.func}
        self._funcs = [self._states[f.array] for f in plain.graph.funcs]
        self._pending = list(self._plan())
        roots = [root for step in self._pending for root in step.roots]
        domains = {step.definition.domain: step.domain_roots for step in self._pending}
        roots += (root for domain in domains.values() for root in domain)
        roots += expressions_in(self._snapshot.pipeline, self._params.values())
        self._spell = Speller(roots, self._symbol, self.names.part)

        declared = dict.fromkeys(step.func for step in self._pending)
        self._write_funcs()
        self._write_settings(free_strides(self._snapshot.pipeline, roots) | {*strided}, is_quiet)
        self._write_pipeline()
        self._sections = [self._vars(), [*self._declarations(declared)], self._spell.lines]

    @property
    def _images(self) -> list[ImageSource]:
        return [source for source in self.inputs.values() if isinstance(source, ImageSource)]

    @property
    def parameters(self) -> dict[Any, str]:
        """The variable of each Param, by its ir.Var, and of each ImageParam, by its ir.Array."""
        keys = (*self._params, *(image.array for image in self._images))
        return {key: self.names.of[key] for key in keys}

    def _plan(self) -> Iterator[Step]:
        """A Func that a directive makes is left to that directive, even if definitions read it."""
        clones: dict[FuncState | None, dict[ir.Array, ir.Array]] = {}
        self._wrappers: dict[FuncState, tuple[FuncState, list[FuncState]]] = {}
        for func in self._funcs:
            for wrapping in func.default_plan.wrappings:  # a file's, which no directive undoes
                wrapper, consumer = wrapping.wrapper, wrapping.consumer
                if _is_copy(wrapper, func):
                    consumers = self._wrappers.setdefault(wrapper, (func, []))[1]
                    consumers += filter(None, [consumer])
                else:
                    clones.setdefault(consumer, {})[func.array] = wrapper.array
        for func in self._funcs:
            is_made = func in self._wrappers or self.names.of[func.array] in self._results
            if not is_made and func.array not in self._copies:
                yield from self._steps.of(func, clones.get(func, {}))

    def _symbol(self, symbol: Any) -> Text:
        of = self.names.of
        if isinstance(symbol, ir.Shape):
            return shape_text(symbol, of[symbol.array], self._outputs)
        if isinstance(symbol, ir.Array):
            return Text(of[symbol], is_reference=symbol not in self.inputs)
        if is_pure_var(symbol):
            return Text(self.names.loop(Symbol("Var", symbol.name)))
        is_handle = symbol in self._params and self._params[symbol].type is ir.HANDLE
        return Text(f"hl.reinterpret(hl.UInt(64), {of[symbol]})" if is_handle else of[symbol])

    def _write_funcs(self) -> None:
        names, lines, directives = self.names, self._spell.lines, self._schedule.directives
        loops = {symbol.name for each in directives for symbol in each._symbols()}
        self._definer = Definer(names, self._spell, loops)
        arrays = {variable: key for key, variable in names.of.items()}
        self._made.update(self._copies)
        self._define()
        lines.append("")
        for directive in directives:
            is_renamed = (directive.func, directive.update) in self._definer.renamed
            if not (is_renamed and directive.method == "unscheduled"):
                lines += lines_of(directive, names.loop)
            if directive.result in arrays:
                self._made.add(arrays[directive.result])
                self._define()
        lines.append("")
        if self._pending:
            raise ValueError(
                f"Source cannot hold {self._pending[0].func.name}, which uses the shape of an "
                "output that can only be defined after it."
            )

    def _write_settings(self, strided: Container[ir.Array], is_quiet: bool) -> None:
        settings = Settings(self._snapshot.pipeline, self.names, self._spell, strided)
        for param in self._params.values():
            settings.of_param(param)
        funcs = (s for a, s in self._states.items() if a in self._made and a not in self._copies)
        for source in (*self._images, *funcs):
            settings.of_array(source)
            if not is_quiet:
                settings.of_instruments(source)

    def _write_pipeline(self) -> None:
        spell, outputs = self._spell, ", ".join(self.names.of[array] for array in self._outputs)
        spell.lines.append(f"pipeline = hl.Pipeline([{outputs}])")
        for requirement in self._snapshot.pipeline.requirements:
            assert isinstance(requirement.message, RequirementFailure)
            words = spell.words(requirement.message.line, requirement.values)
            args = ", ".join([spell.typed(requirement.condition).code, *words])
            spell.lines.append(f"pipeline.add_requirement({args})")

    def _define(self) -> None:
        """Writes all the Steps that can be, by now."""
        of, before = self.names.of, None
        while before != (before := len(self._made)):
            for wrapper, (func, consumers) in self._wrappers.items():
                if func.array in self._made and wrapper.array not in self._made:
                    given = f"[{', '.join(of[one.array] for one in consumers)}]" * bool(consumers)
                    self._spell.lines.append(f"{of[wrapper.array]} = {of[func.array]}.in_({given})")
                    self._made.add(wrapper.array)
            waiting: list[Step] = []
            for step in self._pending:
                if (waiting and waiting[-1].func is step.func) or not step.needs <= self._made:
                    waiting.append(step)
                    continue
                self._definer.write(step)
                if step.stage + 1 == len(step.func.default_plan.stages):
                    self._made.add(step.func.array)
            self._pending = waiting

    def _vars(self) -> list[str]:
        lines = list(self.names.declarations)
        directives = (each for each in self._schedule.directives if each.method in _INVENTING)
        invents = any(len(each.args) >= _INVENTING[each.method] for each in directives)
        for kind, prefix in (("Var", "v"), ("RVar", "r")) if invents else ():
            own = (symbol.name for symbol in self.names.loops if symbol.kind == kind)
            numbers = [int(name[1:]) for name in own if re.fullmatch(rf"{prefix}\d{{1,6}}", name)]
            if numbers:
                lines += [
                    f"for {self.names.new('unused')} in range({max(numbers) + 1}):",
                    f"    hl.{kind}()  # or Halide would give one of these names to a new loop",
                ]
        return lines

    def _declarations(self, funcs: Iterable[FuncState]) -> Iterator[str]:
        of = self.names.of
        self.names.reserve(_dotless(func.name) for func in self._states.values())
        for var, param in self._params.items():
            label = self.labels[var] = self.names.label(var.name)
            type_ = "hl.Handle()" if param.type is ir.HANDLE else type_text(var.type)
            yield f"{of[var]} = hl.Param({type_}, {quoted(label)})"
        for array, source in self.inputs.items():
            label = self.labels[array] = self.names.label(_dotless(array.name))
            if isinstance(source, Storage):
                yield f"{of[array]} = {self.buffer(label, source.type, *source.views)}"
            else:
                args = f"{type_text(array.types[0])}, {array.dimensions}, {quoted(label)}"
                yield f"{of[array]} = hl.ImageParam({args})"
        used = self._schedule._variables() | {of[func.array] for func in self._funcs}
        for array, image in self._copies.items():
            if of[array] in used:
                yield f"{of[array]} = hl.Func({of[image.array]})"
        for func in funcs:
            yield f"{of[func.array]} = hl.Func({quoted(_dotless(func.name))})"

    def buffer(self, name: str, type_: ir.Type, view: graph.View) -> str:
        return self._buffers.making(name, type_, view)

    def bindings(
        self, views: Mapping[ir.Array, Sequence[graph.View]], params: Mapping[ir.Var, Any]
    ) -> Iterator[str]:
        """Lines that bind those of its ImageParams and Params that are given."""
        of = self.names.of
        for var in filter(params.__contains__, self._params):
            yield f"{of[var]}.set({digits(var.type, params[var])})"
        for array in (image.array for image in self._images if image.array in views):
            # Halide's ImageParam does not keep the array alive.
            data, label = self.names.new(f"{of[array]}_data"), f"{self.labels[array]}_data"
            yield f"{data} = {self.buffer(label, array.types[0], *views[array])}"
            yield f"{of[array]}.set({data})"

    def text(self, module: str, bindings: Sequence[str] = (), ending: Sequence[str] = ()) -> str:
        """`ending` may use the variable `pipeline`, and define `outputs`."""
        sections = [*self._sections, bindings, ending]
        body = "\n\n".join("\n".join(lines) for lines in sections)
        helpers = self._buffers.helpers.values()
        imports = "import numpy as np\n\n" * bool(helpers) + f"import {module} as hl\n"
        parts = [imports, *helpers, re.sub(r"\n{3,}", "\n\n", body).strip()]
        return ("\n\n" if helpers else "\n").join(parts) + "\n"


def _dotless(name: str) -> str:
    """Halide allows no dot in the name of a Func, and makes a Func of each ImageParam."""
    return name.replace(".", "_")


def _is_copy(wrapper: FuncState, func: ArraySource) -> bool:
    calls = (ir.Call(func.array, wrapper.args, k) for k in range(len(func.array.types)))
    return [stage.written.values for stage in wrapper.default_plan.stages] == [tuple(calls)]
