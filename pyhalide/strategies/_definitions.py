"""Draws a whole unscheduled program: its inputs, Params, Funcs and outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyhalide.graph import Region
from pyhalide.ir import FLOAT32, INT16, INT32, UINT32, Type
from pyhalide.strategies._choices import Choices
from pyhalide.strategies._formulas import Formula, Palette, Source, subscript
from pyhalide.strategies._operators import HALVES
from pyhalide.strategies._program import Image, Output, Program
from pyhalide.strategies._reductions import (
    MAX_COUNT,
    Update,
    draw_implicit_start,
    draw_inline_reduction,
    draw_update,
)
from pyhalide.strategies._text import tidy
from pyhalide.strategies._values import (
    LARGE,
    SMALL,
    TYPE_WEIGHTS,
    blend,
    cast_text,
    constant,
    convert,
    type_text,
    value,
    within,
)

_VARS = ("x", "y", "z")
_BOUNDARIES = (
    "repeat_edge",
    "constant_exterior",
    "repeat_image",
    "mirror_image",
    "mirror_interior",
)

# By rank: the reads for each point, past which nothing more is added. It keeps the reference quick.
_MOST_READS = (100, 60, 22, 9)

# Extents to choose from, by rank and then dimension. They lie around the split factors.
_SMALL_SIZES = (
    (),
    ((1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 23),),
    ((1, 2, 3, 4, 5, 7, 8, 9), (1, 2, 3, 4, 5, 6, 7)),
    ((1, 2, 3, 4, 5), (1, 2, 3), (1, 2, 3)),
)
_LARGE_SIZES = (
    (),
    ((31, 64, 129, 257, 515, 1100, 2053),),
    ((16, 33, 67, 130, 263), (3, 8, 13, 19)),
    ((9, 17, 32, 41), (2, 5, 9), (3, 4, 7)),
)


@dataclass(frozen=True)
class Scope:
    """Limits on what is drawn. `strategies.pipelines` explains the first five.

    `chain_percent` of the programs are plain chains of stencils, scheduled to slide. Windows that
    feed one another are the hardest part of lowering, and would otherwise be rare.
    """

    max_funcs: int = 7
    approximate_math: bool = True
    large: bool = False
    portable: bool = False
    gpu: bool = False
    chain_percent: int = 30


def draw_definitions(choices: Choices, scope: Scope, is_chain: bool = False) -> Program:
    return _Author(choices, scope, is_chain).program()


class _Author:
    """Writes a paragraph of source for each name, and keeps those that the outputs need."""

    def __init__(self, choices: Choices, scope: Scope, is_chain: bool) -> None:
        self.choices, self.scope = choices, scope
        style = choices.part("style")
        self.rank = style.weighted({1: 7, 2: 10, 3: 2, 0: 1})
        self.type = style.weighted(TYPE_WEIGHTS)
        self.update_percent = style.pick((0, 0, 20, 40, 80))
        self.func_percent = style.pick((20, 40, 40, 70))
        irregular, ornate = style.pick((0, 12, 25, 50, 70)), style.pick((0, 0, 20, 70))
        self.variety = 0 if is_chain else 1  # scales the chance of Tuples, other types and ranks
        if is_chain:
            self.rank, self.type = style.pick((1, 1, 2)), UINT32
            self.func_percent, self.update_percent = 50, style.pick((0, 0, 0, 20))
            irregular, ornate = style.pick((0, 0, 12, 30)), 0
        self.palette = Palette(irregular, ornate, scope.approximate_math)
        self.palette.switched = style.pick((0, 0, 0, 15 if is_chain else 40))
        self.sibling_percent = style.pick((0, 0, 25 if is_chain else 50))
        if is_chain:
            self.palette.mirrored = style.pick((0, 10, 40))
        self.paragraphs: dict[str, list[str]] = {}
        self.unbound: list[Image] = []
        self.int_params: list[tuple[str, int]] = []
        self.touched: dict[str, list[tuple[int, range]]] = {}

    def program(self) -> Program:
        choices = self.choices
        for name in _VARS:
            self.paragraphs[name] = [f'{name} = hl.Var("{name}")']
        self._params(choices.part("params"))
        for number, percent in enumerate((85, 30)):
            part = choices.part(f"in{number}")
            if part.chance(percent):
                self._input(part, f"in{number}", number)
        funcs: list[Source] = []
        for number in range(self.scope.max_funcs):
            part = choices.part(f"f{number}")
            if len(funcs) > number:  # a sibling has taken its place
                continue
            if number == self.scope.max_funcs - 1 or part.chance(
                self._while_light(self.func_percent)
            ):
                if part.part("selector").chance(self.palette.irregular // 2):
                    self._selector(part.part("selector"), f"selector{number}")
                funcs += self._funcs(part, number)
        outputs, supplied = self._outputs(choices.part("outputs"), funcs)

        needed = {output.name for output in outputs}
        for name, lines in reversed(self.paragraphs.items()):
            if name in needed:
                needed.update(re.findall(r"(?<![.\w])\w+", " ".join(lines)))
        kept = [line for name, lines in self.paragraphs.items() if name in needed for line in lines]
        unbound = tuple(image for image in self.unbound if image.name in needed)
        params = tuple(pair for pair in self.int_params if pair[0] in needed)
        return Program("\n".join(map(tidy, kept)), outputs, supplied, unbound, params)

    def _params(self, choices: Choices) -> None:
        gain = choices.weighted(TYPE_WEIGHTS)
        settings = [
            ("shift", INT32, choices.between(-2, 2)),
            ("count", INT32, choices.pick((1, 2, 3, 4, MAX_COUNT, 0, -2))),
            ("gain", gain, True if gain.is_bool else 2.75 if gain.is_float else 5),
        ]
        for name, type_, setting in settings:
            if type_ is INT32:
                self.int_params.append((name, int(setting)))
            declaration = f'{name} = hl.Param({type_text(type_)}, "{name}")'
            self.paragraphs[name] = [declaration, f"{name}.set({setting})"]
            self.palette.params.append(value(f"hl.cast({type_text(type_)}, {name})", type_, 5))
        setting = choices.pick((True, False))
        self.paragraphs["flag"] = ['flag = hl.Param(hl.Bool(), "flag")', f"flag.set({setting})"]
        self.paragraphs["table"] = ['table = noise("B", [(0, 256)], seed=9)']

    def _input(self, choices: Choices, name: str, seed: int) -> None:
        rank, type_ = max(self._rank(choices), 1), self._type(choices)
        image = Image(name, type_, seed, choices.weighted({1: 8, 3: 1, -1: 1}))
        source = Source(name, rank, (type_,), (30 if type_.is_float else 2**type_.bits,))
        declaration = [f'{name} = hl.ImageParam({type_text(type_)}, {rank}, "{name}")']
        if image.step != 1:
            declaration.append(f"{name}.dim(0).set_stride(hl.Expr())")
        edge = choices.weighted({"none": 5, "condition": 5, "clamp": 1})
        if edge == "none":
            self.unbound.append(image)
            self.paragraphs[name] = declaration
            self.palette.sources.append(source)
            return
        box = self._box(choices, rank)
        if choices.chance(50):
            self.paragraphs[name] = [*declaration, *image.bound(box)]
        else:
            self.paragraphs[name] = [f"{name} = {image.filled(box)}"]
        if edge == "clamp":
            ends = ((f"{name}.dim({d}).min()", f"{name}.dim({d}).max()") for d in range(rank))
            self.palette.sources.append(source._replace(limits=tuple(ends)))
        else:
            self._boundary(choices, f"padded{seed}", source, [])

    def _boundary(self, choices: Choices, name: str, source: Source, box: list[str]) -> None:
        kind = choices.pick(_BOUNDARIES)
        exterior = [str(constant(source.types[0], 7))] if kind == "constant_exterior" else []
        call = f"hl.BoundaryConditions.{kind}({', '.join([source.name, *exterior, *box])})"
        self.paragraphs[name] = [f"{name} = {call}"]
        self.palette.sources.append(source._replace(name=name, bounds=(source.bounds[0] + 7,)))

    def _funcs(self, choices: Choices, number: int) -> list[Source]:
        """A Func, and perhaps a sibling. Neither reads the other, and the next reads both."""
        sources, later = self.palette.sources, self.scope.max_funcs - 1 - number
        known = len(sources)
        funcs = [self._func(choices, f"f{number}")]
        if later > 1 and choices.part("sibling").chance(self._while_light(self.sibling_percent)):
            elder, sources[known:] = sources[known:], []
            funcs.append(self._func(choices.part("sibling"), f"g{number}"))
            sources[known:known] = elder
            self.palette.unread.append(elder[-1])
        elif later and choices.part("half").chance(self.palette.ornate // 8):
            self._half(choices.part("half"), f"half{number}", sources[-1])
        elif later and not self.scope.portable and choices.part("extern").chance(4):
            self._extern(f"extern{number}", sources[-1])
        return funcs

    def _extern(self, name: str, source: Source) -> None:
        args = _VARS[: source.rank]
        if not args:
            return
        given, variables = f"{name}_argument", subscript(args)
        self.paragraphs[name] = [
            f'{given} = hl.Func("{given}")',
            f"{given}[{variables}] = {convert(source.read(args), UINT32)}",
            f'{name} = hl.Func("{name}")',
            f"{name}.define_extern(smear, [{given}], hl.UInt(32), [{variables}], reads=smeared)",
        ]
        self.palette.sources.append(Source(name, len(args), (UINT32,), (2**32,)))

    def _half(self, choices: Choices, name: str, source: Source) -> None:
        args = _VARS[: source.rank]
        copy = within(convert(source.read(args), FLOAT32), SMALL)
        definition = f"{name}[{subscript(args)}] = hl.cast({choices.pick(HALVES)}, {copy})"
        self.paragraphs[name] = [f'{name} = hl.Func("{name}")', definition]
        self.palette.sources.append(Source(name, len(args), (FLOAT32,), (SMALL,), is_half=True))

    def _func(self, choices: Choices, name: str) -> Source:
        args, palette = _VARS[: self._rank(choices)], self.palette
        count = choices.weighted({1: 14, 2: 2 * self.variety, 3: self.variety})
        func = Source(name, len(args), tuple(self._type(choices) for _ in range(count)), ())
        is_number = count == 1 and not func.types[0].is_bool
        may_start_at_zero = (
            args and is_number and not self.scope.portable
        )  # Halide ignores the RDom
        if may_start_at_zero and choices.part("start").chance(self.update_percent // 10):
            stages = [draw_implicit_start(choices.part("start"), palette, f"r_{name}", func, args)]
        else:
            stages = [self._pure_stage(choices, func, args)]
            for number, rarity in enumerate((1, 3, 8)):
                part, domain = choices.part(f"update{number}"), f"r{number}_{name}"
                if part.chance(self._while_light(self.update_percent // rarity)):
                    stages.append(draw_update(part, palette, domain, stages[-1].func, args))
        func = stages[-1].func
        self.touched[name] = [pair for stage in stages for pair in stage.touched.items()]
        lines = (line for stage in stages for line in stage.lines)
        self.paragraphs[name] = [f'{name} = hl.Func("{name}")', *lines]
        palette.sources.append(func)
        if args and count == 1 and choices.chance(palette.irregular // 4):
            self._boundary(choices, f"padded_{name}", func, [str(self._box(choices, len(args)))])
        return func

    def _pure_stage(self, choices: Choices, func: Source, args: Sequence[str]) -> Update:
        lines: list[str] = []
        values, palette = [], self.palette
        for component, type_ in enumerate(func.types):
            part = choices.part(f"value{component}")
            result = Formula(part, palette, args).draw(type_)
            if component == 0 and part.chance(self._while_light(self.update_percent // 3)):
                lines, reduction = draw_inline_reduction(
                    part, palette, f"r_{func.name}", args, type_
                )
                result = blend(part, [reduction, result][: part.between(1, 2)], type_)
            values.append(within(result, LARGE))
        lines.append(f"{func.name}[{subscript(args)}] = {', '.join(map(str, values))}")
        return Update(lines, func._replace(bounds=tuple(each.bound for each in values)), {})

    def _selector(self, choices: Choices, name: str) -> None:
        """A Func whose range the compiler must infer, and enforce where a tail leaves garbage."""
        args = _VARS[: self.rank]
        text, low, high = Formula(choices, self.palette, args).data_index()
        type_ = choices.pick((INT32, INT16, FLOAT32))
        definition = f"{name}[{subscript(args)}] = {cast_text(type_)}({text})"
        self.paragraphs[name] = [f'{name} = hl.Func("{name}")', definition]
        self.palette.selectors.append((Source(name, len(args), (type_,), (high,)), low, high))

    def _outputs(self, choices: Choices, funcs: list[Source]) -> tuple[tuple[Output, ...], bool]:
        last = funcs[-1]
        supplied = choices.chance(50)
        chosen = [last]
        if choices.chance(15):
            if supplied:  # its buffer could be too small for what another output reads
                self.palette.sources = [s for s in self.palette.sources if not _is_of(s, last)]
                chosen.append(self._func(choices.part("func"), "extra"))
            elif peers := [func for func in funcs[:-1] if func.rank == last.rank]:
                chosen = choices.shuffled([last, choices.pick(peers[::-1])])
        sizes = _LARGE_SIZES if self.scope.large else _SMALL_SIZES
        outputs: list[Output] = []
        for func in chosen:
            mins = [choices.between(-3, 3) if supplied else 0 for _ in range(func.rank)]
            stops = [
                low + choices.pick(options)
                for low, options in zip(mins, sizes[func.rank], strict=True)
            ]
            for d, cells in self.touched[func.name] if supplied else ():
                mins[d], stops[d] = min(mins[d], cells.start), max(stops[d], cells.stop)
            extents = (stop - low for low, stop in zip(mins, stops, strict=True))
            region = Region(tuple(mins), tuple(extents))
            shared = outputs[0].region if outputs and not supplied else region
            outputs.append(Output(func.name, func.types, shared))
        return tuple(outputs), supplied

    def _while_light(self, percent: int) -> int:
        return percent if self.palette.reads < _MOST_READS[self.rank] else 0

    def _rank(self, choices: Choices) -> int:
        """Mostly that of the pipeline. A higher one multiplies the size of a region."""
        if self.scope.large or not choices.chance(12 * self.variety):
            return self.rank
        return choices.weighted({1: 4, 2: 4, 0: 1, 3: int(self.rank > 1)})

    def _type(self, choices: Choices) -> Type:
        return choices.weighted(TYPE_WEIGHTS) if choices.chance(30 * self.variety) else self.type

    def _box(self, choices: Choices, rank: int) -> list[tuple[int, int]]:
        extents = (9, 40, 100) if self.scope.large else (1, 2, 3, 5, 6, 8, 12)
        return [(choices.between(-3, 2), choices.pick(extents)) for _ in range(rank)]


def _is_of(source: Source, func: Source) -> bool:
    return source.name in (func.name, f"padded_{func.name}")
