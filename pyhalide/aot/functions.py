"""The emitter's functions, for a file that has no Python or runtime behind it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, cast

from pyhalide import ir
from pyhalide.analysis import index
from pyhalide.aot import messages
from pyhalide.aot.externs import Stages
from pyhalide.aot.names import Names, words_in
from pyhalide.aot.spelling import spelled
from pyhalide.aot.tidy import tidied
from pyhalide.codegen.c.expressions import Expressions, Symbol
from pyhalide.codegen.c.functions import Function, Shared
from pyhalide.codegen.c.registers import Vector
from pyhalide.codegen.c.source import Unit, commas
from pyhalide.codegen.c.storage import Storage
from pyhalide.codegen.c.target import Target
from pyhalide.codegen.halves import as_bits
from pyhalide.codegen.sites import Site
from pyhalide.codegen.types import scalar_name
from pyhalide.host.printing import Print

_IN_PARALLEL = "#pragma omp parallel for schedule(guided) num_threads(thread_count())"

_Variable = tuple[str, str]  # its C type and its name


class ReadableUnit(Unit):
    """Its names are placeholders for those of the user."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, "")
        self.names = Names()
        self.stages = Stages(self.names)
        self._named: dict[Symbol, str] = {}

    def fresh(self, prefix: str) -> str:
        return self.names.temporary(prefix)

    def name_for(self, symbol: Symbol) -> str:
        if symbol not in self._named:
            self._named[symbol] = self.names.named(symbol.name)
        return self._named[symbol]

    def libm(self, name: str, arity: int) -> str:
        """Compilers would evaluate a direct call themselves, and not always as the library does."""
        parameters = commas(["double"] * arity)
        text = (
            f"double {name}({parameters});\n"
            f"static double (*const volatile libm_{name})({parameters}) UNUSED = {name};"
        )
        return self.define(f"libm_{name}", text)


class _Expressions(Expressions):
    def _node(self, node: ir.Expr, operands: list[Any]) -> Any:
        if text := spelled(self.body.unit, node, self._emit):
            return self.body.let(scalar_name(node.type), text)
        return super()._node(node, operands)

    def fail_unless(self, condition: str, site: Site) -> None:
        assert isinstance(site, ir.AssertStmt)
        names = cast(ReadableUnit, self.body.unit).names
        with self.scope(f"if (UNLIKELY({self.value(index.negate(site.condition))}))"):
            values = [self.value(value) for value in site.values]
            self.body.line(f"return {messages.failure(names, site, values)};")

    def act(self, site: ir.Invoke | ir.Query) -> str:
        unit = cast(ReadableUnit, self.body.unit)
        if isinstance(site.action, Print):
            values = [self.value(arg) for arg in site.args]
            self.body.line(f"{messages.printing(unit.names, site.action.line, values)};")
            return ""
        if isinstance(site, ir.Invoke):
            self.body.line(f"TRY({unit.stages.computing(site, self)});")
            return ""
        answer = unit.fresh("v")
        call = unit.stages.asking(site, self, answer)
        self.body.line(f"i64 {answer};")
        self.body.line(f"TRY({call});")
        return answer


class _Storage(Storage):
    """A Workspace is released where its scope ends, so a failure may simply return."""

    def _take_from_heap(self, stmt: ir.Allocate, name: str) -> None:
        memory, names = stmt.memory, cast(ReadableUnit, self._body.unit).names
        size, owner = self._values.value(stmt.size), names.named(f"{memory.name}.workspace")
        call = f"allocate(context, {names.string(memory.name)}, {size}, {memory.type.bytes})"
        self._body.line(f"{scalar_name(memory.type)} *restrict {name} = {call};")
        self._body.line(f"if (UNLIKELY(!{name})) return halide_error_code_out_of_memory;")
        self._body.line(f"WORKSPACE {owner} = {{context, {name}}};")
        self._on_heap[memory] = owner

    def free(self, memory: ir.Memory) -> None:
        if memory in self._on_heap:
            self._body.line(f"release(&{self._on_heap[memory]});")


class _Function(Function):
    expressions_class, storage_class = _Expressions, _Storage
    unit: ReadableUnit

    def finish(
        self, name: str, parameters: Mapping[_Variable, str], by_address: Iterable[_Variable] = ()
    ) -> tuple[str, bool]:
        """Defines it. `parameters` has the argument for each type and name that it may use.

        It gives the text of a call, and whether that can fail.
        """
        body = "\n".join(tidied([*self.body.lines, "  return 0;"]))
        used, offered = words_in(body), {("Context *", "context"): "context", **parameters}
        passed = {key: argument for key, argument in offered.items() if key[1] in used}
        for kind, each in filter(passed.__contains__, by_address):
            pointer = self.unit.fresh("p")
            passed[f"const {kind} *", pointer] = f"&{passed.pop((kind, each))}"
            body = f"  {kind} {each} = *{pointer};\n{body}"
        declared = commas(f"{kind}{' ' * (kind[-1] != '*')}{each}" for kind, each in passed)
        function = self.unit.names.named(name, is_global=True)
        self.unit.functions.append(f"OUTLINE int {function}({declared or 'void'}) {{\n{body}\n}}\n")
        can_fail = len(re.findall(r"\b(?:return|TRY)\b", body)) > 1
        return f"{function}({commas(passed.values())})", can_fail

    def _statement(self, stmt: ir.Stmt) -> None:
        match stmt:
            case ir.LetStmt(var, value) if var.name != "t" and var.type.lanes == 1:
                name, found = self.unit.name_for(var), self.values.value(value)
                self.body.line(f"{scalar_name(var.type)} {name} = {found};")
                self.values.bind(var, name)
            case _:
                super()._statement(stmt)

    def _ends(self, loop: ir.For) -> tuple[str, str]:
        return self.values.value(loop.min), self.values.value(index.add(loop.min, loop.extent))

    def _head(self, loop: ir.For, first: str, stop: str) -> str:
        counter = self.unit.name_for(loop.var)
        self.values.bind(loop.var, counter)
        return f"for (i64 {counter} = {first}; {counter} < {stop}; {counter}++)"

    def loop(self, loop: ir.For, first: str, stop: str) -> None:
        with self.values.scope(self._head(loop, first, stop)):
            self.emit(loop.body)

    def _outline(self, loop: ir.For) -> None:
        """A parallel loop's body becomes a function, as does the whole of a long serial one."""
        inner = _Function(self.shared, self)
        if loop.kind is not ir.LoopKind.PARALLEL:
            inner.loop(loop, *inner._ends(loop))
            call, can_fail = inner._finish_inner(f"{loop.var.name}.loop")
            with self.values.scope(""):
                self.body.line(f"TRY({call});" if can_fail else f"{call};")
            return
        head = self._head(loop, *self._ends(loop))
        inner.emit(loop.body)
        call, can_fail = inner._finish_inner(f"{loop.var.name}.task")
        self.body.lines += ["#ifdef _OPENMP", _IN_PARALLEL, "#endif"]
        with self.values.scope(head):
            self.body.line(f"if (!status_of(context)) {call};" if can_fail else f"{call};")
        if can_fail:
            self.body.line("TRY(status_of(context));")

    def _finish_inner(self, name: str) -> tuple[str, bool]:
        """Vectors go by address: clang builds an OpenMP region without the file's instructions."""
        captured = self.values.captured.items()
        parameters = {x: x[1] for each in captured for x in self.declarations(*each)}
        vectors = (x for s, v in captured if isinstance(v, Vector) for x in self.declarations(s, v))
        return self.finish(name, parameters, vectors)


def define(unit: ReadableUnit, name: str, body: ir.Stmt, arguments: Mapping[Symbol, str]) -> str:
    """Adds a function that runs `body`, and gives a call of it on the text of its `arguments`."""
    body, symbols = as_bits(body, list(arguments))
    function = _Function(Shared.of(unit, body))
    parameters = {}
    for symbol, argument in zip(symbols, arguments.values(), strict=True):
        variable = unit.name_for(symbol)
        function.values.bind(symbol, variable)
        (declaration,) = function.declarations(symbol, variable)
        cast_to = f"({scalar_name(symbol.type)} *)" if isinstance(symbol, ir.Memory) else ""
        parameters[declaration] = cast_to + argument
    function.emit(body)
    return function.finish(name, parameters)[0]
