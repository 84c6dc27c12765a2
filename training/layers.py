"""A random pipeline as it grows, from its inputs forwards."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pyhalide as hl
from pyhalide.api.expr import Operand

T = TypeVar("T")

VARS = {name: hl.Var(name) for name in "xycb"}
U8, U16, I16, I32, F32 = hl.UInt(8), hl.UInt(16), hl.Int(16), hl.Int(32), hl.Float(32)

Extents = Mapping[str, int]  # by axis, innermost first
Index = Operand | int


@dataclass(frozen=True)
class Layer:
    """Its values are sound within its `extents`, and if it `is_padded`, everywhere."""

    func: hl.Func | hl.ImageParam
    extents: Extents
    is_padded: bool = False

    @property
    def type(self) -> hl.Type:
        return self.func.type()

    def index(self, **moved: Index) -> tuple[Index, ...]:
        """Each axis has its own Var, unless it is named."""
        return tuple(moved.get(axis, VARS[axis]) for axis in self.extents)

    def at(self, **moved: Index) -> hl.Expr:
        return hl.Expr(self.func[self.index(**moved)])

    def wide(self, **moved: Index) -> hl.Expr:
        """In a type that has room for a sum."""
        return hl.cast(widened(self.type), self.at(**moved))

    def unit(self, **moved: Index) -> hl.Expr:
        """As a float of about 0 to 1."""
        return converted(self.at(**moved), F32)

    def resized(self, **extents: int) -> Layer:
        return replace(self, extents={**self.extents, **extents})


@dataclass
class Sketch:
    """`layers` has all that may be read again, and `inputs` the extents of each input."""

    dice: random.Random
    layers: list[Layer] = field(default_factory=list)
    inputs: dict[hl.ImageParam, list[int]] = field(default_factory=dict)
    stages: int = 0

    def chance(self, share: float) -> bool:
        return self.dice.random() < share

    def pick(self, *choices: T) -> T:
        return self.dice.choice(choices)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def constant(self, type_: hl.Type) -> hl.Expr:
        if type_.is_float():
            return hl.cast(type_, hl.f32(self.dice.uniform(0.1, 0.9)))
        return hl.cast(type_, self.dice.randint(1, 7))

    def input(self, type_: hl.Type, extents: Extents) -> Layer:
        image = hl.ImageParam(type_, len(extents), f"input{len(self.inputs)}")
        image.set_estimates([(0, extent) for extent in extents.values()])
        self.inputs[image] = list(extents.values())
        return Layer(image, extents)

    def define(self, name: str, like: Layer, value: hl.Expr) -> Layer:
        """A new Func, with the axes and the padding of `like`."""
        return self.update(replace(like, func=hl.Func(f"{name}{self.stages}")), value)

    def update(self, layer: Layer, value: hl.Expr, **moved: Index) -> Layer:
        hl.Func(layer.func)[layer.index(**moved)] = value
        self.stages += 1
        return layer

    def reduce(self, name: str, like: Layer, term: hl.Expr, how: str = "sum") -> Layer:
        """Of `term` over its RDom, by `sum`, `max` or `min`."""
        type_ = term.type()
        start = {"sum": hl.cast(type_, 0), "max": type_.min(), "min": type_.max()}[how]
        layer = self.define(name, like, start)
        combine = {"sum": hl.Expr.__add__, "max": hl.max, "min": hl.min}[how]
        return self.update(layer, combine(layer.at(), term))

    def pad(self, layer: Layer) -> Layer:
        """Puts a boundary condition on x and y."""
        if layer.is_padded:
            return layer
        bounds: list[Any] = [
            (0, extent) if axis in "xy" else (None, None) for axis, extent in layer.extents.items()
        ]
        func, conditions = hl.Func(layer.func), hl.BoundaryConditions
        padded = self.weighted({"edge": 7, "constant": 2, "mirror": 1})
        if padded == "constant":
            func = conditions.constant_exterior(func, hl.cast(layer.type, 0), bounds)
        else:
            func = (conditions.repeat_edge if padded == "edge" else conditions.mirror_image)(
                func, bounds
            )
        return Layer(func, layer.extents, is_padded=True)


def widened(type_: hl.Type) -> hl.Type:
    return type_ if type_.is_float() else U16 if type_ == U8 else I32


def converted(value: hl.Expr, type_: hl.Type) -> hl.Expr:
    """Floats run from 0 to 1, and integers over about a byte."""
    if value.type().is_float() == type_.is_float():
        return hl.cast(type_, value)
    if type_.is_float():
        return hl.cast(type_, value) * hl.f32(1 / 255)
    return hl.cast(type_, hl.clamp(value * 255, 0, 255))


def shared(layers: Sequence[Layer]) -> Layer:
    """The first, cut down to where all are sound."""
    first = layers[0]
    extents = {a: min(one.extents.get(a, n) for one in layers) for a, n in first.extents.items()}
    return Layer(first.func, extents, all(one.is_padded for one in layers))
