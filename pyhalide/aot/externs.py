"""Calls of native extern stages. `c/externs.h` asks and calls them as `host/symbols.py` does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice, repeat

from pyhalide import graph, ir
from pyhalide.aot.library import Buffer, Scalar, halide_type
from pyhalide.aot.names import Names
from pyhalide.codegen.c.expressions import Expressions
from pyhalide.codegen.c.source import commas
from pyhalide.host.externs import Compute, Needs
from pyhalide.host.symbols import NativeFunction


class Stages:
    """The Stage that stands for each extern function of a file. Each takes a row of Crops."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._stages: dict[graph.Extern, str] = {}
        self.definitions: list[str] = []
        self.most_dimensions = 1

    @property
    def symbols(self) -> set[str]:
        return {_function(extern).symbol for extern in self._stages}

    def asking(self, site: ir.Query, values: Expressions, answer: str) -> str:
        """A call that puts the value of a Query in `answer`."""
        needs = site.action
        assert isinstance(needs, Needs)
        function, numbers = _function(needs.extern), [values.value(arg) for arg in site.args]
        rank, parameters = function.signature.result.dimensions, function.signature.parameters
        scalars = numbers[2 * rank :]
        blanks = self._blanks(function, scalars, numbers[:rank], numbers[rank : 2 * rank])
        counts = [len(one.types) if isinstance(one, ir.Array) else 0 for one in parameters]
        which = sum(counts[: needs.argument]), counts[needs.argument], needs.dimension
        common = self._stage_and_scalars(needs.extern, scalars)
        return f"find_need({commas([common, blanks, *which, int(needs.is_last), f'&{answer}'])})"

    def computing(self, site: ir.Invoke, values: Expressions) -> str:
        compute = site.action
        assert isinstance(compute, Compute)
        function = _function(compute.extern)
        spans = [arg for arg in site.args if isinstance(arg, ir.Span)]
        scalars = [values.value(arg) for arg in site.args if not isinstance(arg, ir.Span)]
        crops = []
        for type_, span in zip(_buffer_types(function), spans, strict=True):
            host = f"{values.lookup(span.memory)} + {values.value(span.offset)}"
            rows = (map(values.value, row) for row in (span.mins, span.extents, span.strides))
            crops.append(self._crop(type_, host, *rows))
        region = ([values.value(x) for x in row] for row in (spans[-1].mins, spans[-1].extents))
        blanks = self._blanks(function, scalars, *region)
        common = self._stage_and_scalars(compute.extern, scalars)
        return f"compute_stage({common}, {blanks}, (Crop[]){{{commas(crops)}}})"

    def _crop(self, type_: ir.Type, host: str, *rows: Iterable[str]) -> str:
        sides = [f"{{{commas(side)}, 0}}" for side in zip(*rows, strict=False)]
        self.most_dimensions = max(self.most_dimensions, len(sides))
        return f"{{{host}, {halide_type(type_)}, {len(sides)}, {{{commas(sides) or '{0}'}}}}}"

    def _blanks(
        self, function: NativeFunction, scalars: Sequence[str], *region: Sequence[str]
    ) -> str:
        """The Crops that a bounds query starts from. The shapes of images follow the scalars."""
        parameters, result = function.signature.parameters, function.signature.result
        shapes = iter(scalars[sum(isinstance(one, ir.Type) for one in parameters) :])
        crops = []
        for position, array in enumerate(parameters):
            if isinstance(array, ir.Array):
                numbers = shapes if position in function.images else repeat("0")
                rows = [list(islice(numbers, array.dimensions)) for _ in range(2)]
                crops += [self._crop(type_, "0", *rows, repeat("0")) for type_ in array.types]
        crops += [self._crop(type_, "0", *region, repeat("0")) for type_ in result.types]
        return f"(Crop[]){{{commas(crops)}}}"

    def _stage_and_scalars(self, extern: graph.Extern, scalars: Sequence[str]) -> str:
        if extern not in self._stages:
            self._stages[extern] = self._define(extern)
        types = (one for one in _function(extern).signature.parameters if isinstance(one, ir.Type))
        slots = [f"{{.{_member(t)} = {value}}}" for t, value in zip(types, scalars, strict=False)]
        array = f"(Slot[]){{{commas(slots)}}}" if slots else "0"
        return f"context, &{self._stages[extern]}, {array}"

    def _define(self, extern: graph.Extern) -> str:
        function, names = _function(extern), self._names
        result, buffers, scalars = function.signature.result, 0, 0
        types: list[str] = []
        passed: list[str] = []
        parameters = (*function.signature.parameters, result)
        for parameter, argument in zip(parameters, (*extern.arguments, None), strict=False):
            if isinstance(parameter, ir.Array):
                types += [Buffer.c_type] * len(parameter.types)
                passed += (f"buffers + {buffers + k}" for k in range(len(parameter.types)))
                buffers += len(parameter.types)
                continue
            types.append(Scalar("", parameter, None).c_type.strip())
            value = f"scalars[{scalars}].{_member(parameter)}"
            if parameter is ir.HANDLE:
                is_context = isinstance(argument, ir.Const)
                value = "context->user_context" if is_context else f"(void *)(uintptr_t){value}"
            passed.append(value)
            scalars += 1
        declared, call, stage = (
            names.named(f"{result}.{x}", is_global=True) for x in ("extern", "call", "stage")
        )
        self.definitions.append(
            f"int {declared}({commas(types)}) SYMBOL({names.string(function.symbol)});\n"
            f"static int {call}(Context *context UNUSED, const Slot *scalars UNUSED, "
            f"struct halide_buffer_t *buffers) {{\n  return {declared}({commas(passed)});\n}}\n"
            f"static const Stage {stage} = "
            f"{{{names.string(function.name)}, {call}, {buffers}, {len(result.types)}}};\n"
        )
        return stage


def _function(extern: graph.Extern) -> NativeFunction:
    assert isinstance(extern.function, NativeFunction)
    return extern.function


def _buffer_types(function: NativeFunction) -> list[ir.Type]:
    arrays = (*function.signature.parameters, function.signature.result)
    return [type_ for array in arrays if isinstance(array, ir.Array) for type_ in array.types]


def _member(type_: ir.Type) -> str:
    return "real" if type_.is_float else "integer"
