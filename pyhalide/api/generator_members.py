"""What a Generator's class declares: its GeneratorParams, inputs and outputs.

A declaration is shared by every instance of the class, so it never changes. Each instance covers
it with a value, ImageParam, Param or Func of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeVar

from pyhalide.api.buffer import Buffer, as_buffer
from pyhalide.api.context import caller, refuse
from pyhalide.api.enums import Enum
from pyhalide.api.expr import number_of
from pyhalide.api.func import Func
from pyhalide.api.parameters import ImageParam, ImageSource, Param
from pyhalide.api.types import VALUE_TYPES, Bool, Float, Int, Type, public_type
from pyhalide.errors import DefinitionError

T = TypeVar("T", bool, int, float, str, Type)
TypeLike = Type | type[bool] | type[int] | type[float]

_PYTHON_TYPES = ((bool, Bool()), (int, Int(32)), (float, Float(32)))
_TYPES_BY_NAME = {str(t): public_type(t) for t in VALUE_TYPES} | {"bool": Bool()}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class ArgInfoDirection(Enum):
    """Whether a Generator reads an argument or writes it."""

    Input = 0
    Output = 1


class ArgInfoKind(Enum):
    """What a Generator's argument is."""

    Scalar = 0
    Function = 1
    Buffer = 2


@dataclass
class ArgInfo:
    """The description of an input or output of a Generator."""

    name: str = ""
    dir: ArgInfoDirection = ArgInfoDirection.Input
    kind: ArgInfoKind = ArgInfoKind.Scalar
    types: list[Type] = field(default_factory=list)
    dimensions: int = 0


def _declared_type(given: object) -> Type:
    for python_type, type_ in _PYTHON_TYPES:
        if given is python_type:
            return type_
    if not isinstance(given, Type):
        refuse(f"Expected a Halide Type, but saw: {given}.", "Use one such as hl.UInt(8).")
    return given


def _parsed_type(given: object) -> Type:
    if isinstance(given, (Type, type)):
        return _declared_type(given)
    if not isinstance(given, str) or given.strip() not in _TYPES_BY_NAME:
        refuse(
            f"The value {given} cannot be parsed as a Type.",
            f"Use one of {', '.join(_TYPES_BY_NAME)}.",
        )
    return _TYPES_BY_NAME[given.strip()]


class _NotANumber(DefinitionError, ValueError):
    """Halide raises a ValueError."""


def _parsed_number(kind: type[int] | type[float], name: str, given: Any) -> Any:
    try:
        return kind(given)
    except ValueError as error:
        raise _NotANumber(f"GeneratorParam {name}: {error}") from None


class GeneratorParam(Generic[T]):
    """A bool, int, float, str or Type that is fixed when the Generator is made.

    `value` is the default. A value in `generator_params` is converted to its type, from text too.
    """

    def __init__(self, value: T) -> None:
        self._default: T = value

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> T: ...

    def _value(self, name: str, given: Any) -> Any:
        kind: Any = type(self._default)
        if kind is Type:
            return _parsed_type(given)
        if kind is int or kind is float:
            return _parsed_number(kind, name, given)
        if kind is bool and isinstance(given, str):
            if given.lower() not in _TRUTHS:
                refuse(f"GeneratorParam {name} is a bool, not {given!r}.", "Use true or false.")
            return _TRUTHS[given.lower()]
        if kind is bool or kind is str:
            return kind(given)
        refuse(
            f"GeneratorParam {name} has unsupported type {kind}.",
            "Give it a default that is a bool, int, float, str or Type.",
        )


def _only_declared(port: Port) -> NoReturn:
    refuse(
        f"This {type(port).__name__} is only a declaration, with no values or bounds.",
        "Use it through `self` in the Generator's generate().",
    )


class Port:
    """The declaration of an input or output. Its types or rank may be left for later."""

    _direction: ClassVar[ArgInfoDirection]
    _kind: ClassVar[ArgInfoKind]

    # What the methods inherited from ImageParam, Param and Func work on.
    _source: Any = property(_only_declared)
    _sources: Any = _source
    _func: Any = _source

    def __init__(self, types: Sequence[object], dimensions: int | None) -> None:
        self._name = ""
        self._types = [_declared_type(type_) for type_ in types]
        rank = -1 if dimensions is None else operator.index(dimensions)
        self._rank = rank if rank >= 0 else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)  # and not the slots that it inherits, which refuse to be read

    def name(self) -> str:
        """Its name in the Generator, once that has been made."""
        return self._name

    def defined(self) -> bool:
        """False: only what `generate` sees in its place is defined."""
        return False

    def types(self) -> list[Type]:
        """Its type, or those of its Tuple."""
        if not self._types:
            self._lacks("type", "type")
        return list(self._types)

    def type(self) -> Type:
        """Its type, if it has only one."""
        first, *others = self.types()
        if others:
            refuse(f"{self._name} holds a Tuple, so it has no one type.", "Call types().")
        return first

    def dimensions(self) -> int:
        """Its rank."""
        if self._rank is None:
            self._lacks("dimensionality", "dim")
        return self._rank

    def __repr__(self) -> str:
        types = ", ".join(map(str, self._types)) or None
        return f"<halide.{type(self).__name__} '{self._name}', dims: {self._rank}, type: {types}>"

    def _lacks(self, quality: str, setting: str) -> NoReturn:
        refuse(
            f"No {quality} has been specified for {self._name}.",
            f"Give it in the declaration, or as '{self._name}.{setting}' in generator_params.",
        )

    def _completed(self, name: str, generator: str, settings: dict[str, Any]) -> Port:
        """A copy with this name, and with what it removes from `settings` filled in."""
        result = object.__new__(type(self))
        vars(result).update(vars(self), _name=name)
        for key, is_open in (
            (f"{name}.type", not self._types),
            (f"{name}.dim", self._rank is None),
        ):
            if key in settings and not is_open:
                refuse(
                    f"Cannot set the GeneratorParam {key} for {generator} because the value is "
                    "explicitly specified in the Python source.",
                    "Put None in the declaration to leave it open.",
                )
        if f"{name}.type" in settings:
            given = settings.pop(f"{name}.type")
            if isinstance(given, str):
                given = given.split(",")
            result._types = [_parsed_type(type_) for type_ in _several(given)]
            if len(result._types) > 1 and self._direction is ArgInfoDirection.Input:
                refuse(f"Input {name} can't hold a Tuple.", f"Give '{name}.type' one type.")
        if f"{name}.dim" in settings:
            result._rank = _parsed_number(int, f"{name}.dim", settings.pop(f"{name}.dim"))
            if result.dimensions() < 0:
                refuse(f"{name} can't have {result._rank} dimensions.", "Use 0 or more.")
        return result

    def _info(self) -> ArgInfo:
        return ArgInfo(self._name, self._direction, self._kind, self.types(), self.dimensions())

    def _instantiate(self, given: Any) -> Any:
        """What `generate` sees. `given` is the argument of `call`, or None."""
        raise NotImplementedError

    def _check(self, type_: Type, rank: int) -> None:
        if type_ != self.type():
            refuse(
                f"Type mismatch for {self._name}:0: expected {self.type()} saw {type_}.",
                "Pass an argument of the declared type.",
            )
        if rank != self.dimensions():
            refuse(
                f"Dimensions mismatch for {self._name}: expected {self.dimensions()} saw {rank}.",
                "Pass an argument of the declared rank.",
            )


def _several(types: Any) -> Sequence[object]:
    return types if isinstance(types, (list, tuple)) else [types]


class InputBuffer(Port, ImageParam):
    """An input image, which is an ImageParam in `generate`.

    None leaves the type to the generator param "NAME.type", or the rank to "NAME.dim".
    """

    _direction, _kind = ArgInfoDirection.Input, ArgInfoKind.Buffer

    def __init__(self, type: TypeLike | None, dimensions: int | None) -> None:
        super().__init__([] if type is None else [type], dimensions)
        self._declared_at = caller()

    def _instantiate(self, given: Any) -> ImageParam:
        given = as_buffer(given)
        if given is not None:
            if not isinstance(given, (ImageParam, Buffer)):
                refuse(
                    f"Input {self._name} requires an ImageParam or Buffer argument when using "
                    f"call(), but saw {given}.",
                    "Realize a Func first, or share its definition as a plain function.",
                )
            if not given.defined():
                refuse(
                    f"Cannot set the value for {self._name} to an undefined value.",
                    "Make it with a type and a shape.",
                )
            self._check(given.type(), given.dimensions())
        if isinstance(given, ImageParam):
            return given
        image = ImageParam(self.type(), self.dimensions(), self._name)
        image._held = ImageSource(replace(image._image.array, location=self._declared_at))
        if given is not None:
            image.set(given)
        return image


class InputScalar(Port, Param):
    """An input number, which is a Param in `generate`. None leaves the type to "NAME.type"."""

    _direction, _kind = ArgInfoDirection.Input, ArgInfoKind.Scalar

    def __init__(self, type: TypeLike | None) -> None:
        super().__init__([] if type is None else [type], 0)

    def _instantiate(self, given: Any) -> Param:
        if isinstance(given, Param):
            self._check(given.type(), 0)
            return given
        if given is not None and number_of(given) is None:
            refuse(
                f"Input {self._name} requires a Param (or scalar literal) argument when using "
                f"call(), but saw {given}.",
                "Pass a number, or a Param that you set later.",
            )
        return Param(self.type(), self._name, given)


class OutputBuffer(Port, Func):
    """An output image, which is a Func for `generate` to define. A list of types is a Tuple.

    None leaves the types to the generator param "NAME.type", or the rank to "NAME.dim".
    """

    _direction, _kind = ArgInfoDirection.Output, ArgInfoKind.Buffer

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None, dimensions: int | None) -> None:
        super().__init__([] if types is None else _several(types), dimensions)

    def _instantiate(self, given: Any) -> Func:
        return Func(self.types(), self.dimensions(), self._name)


class OutputScalar(OutputBuffer):
    """An output with no dimensions, which `generate` defines by `self.name[()] = value`."""

    def __init__(self, types: TypeLike | Sequence[TypeLike] | None) -> None:
        super().__init__(types, 0)
