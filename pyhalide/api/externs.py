"""`Func.define_extern`: stages that a native function or a Python function computes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.buffer import storage_of
from pyhalide.api.context import caller, expect, refuse
from pyhalide.api.enums import DeviceAPI, Enum
from pyhalide.api.expr import Operand, invariant, number_of, sources_of
from pyhalide.api.layout import pure_var
from pyhalide.api.lists import items_of, unpacked
from pyhalide.api.parameters import OutputImageParam
from pyhalide.api.sources import NO_SOURCES, ArraySource, ParamSource, Sources, by_symbol
from pyhalide.api.state import FuncState
from pyhalide.api.types import Type, value_type
from pyhalide.api.variables import Var
from pyhalide.graph.directives import default_schedule


class NameMangling(Enum):
    """How the symbol of an extern function is spelled. The default is as in C."""

    Default = 0
    C = 1
    CPlusPlus = 2


class ExternFuncArgument:
    """An argument of an extern stage: a Func, an ImageParam, a Buffer or a scalar."""

    def __init__(self, value: object = None, /) -> None:
        self._held: ArraySource | Operand | float | None
        if isinstance(value, ExternFuncArgument):
            self._held = value._held
        elif isinstance(value, ExternDefinable):
            self._held = value._func
        elif isinstance(value, OutputImageParam):
            self._held = value._source
        elif value is None or isinstance(value, Operand):
            self._held = value
        elif (number := number_of(value)) is not None:
            self._held = number
        else:
            self._held = storage_of(value)
        self._kind: type = value._kind if isinstance(value, ExternFuncArgument) else type(value)

    def defined(self) -> bool:
        """False only if it was made from nothing."""
        return self._held is not None

    def is_func(self) -> bool:
        """Whether it is a Func."""
        return issubclass(self._kind, ExternDefinable)

    def is_image_param(self) -> bool:
        """Whether it is an ImageParam."""
        return issubclass(self._kind, OutputImageParam)

    def is_buffer(self) -> bool:
        """Whether it is a Buffer."""
        return isinstance(self._held, ArraySource) and not (self.is_func() or self.is_image_param())

    def is_expr(self) -> bool:
        """Whether it is a scalar."""
        return self.defined() and not isinstance(self._held, ArraySource)


class ExternDefinable:
    """The part of Func that deals with extern stages."""

    _func: FuncState

    def define_extern(
        self,
        function_name: str | Callable[..., Any],
        params: Sequence[object],
        types: Type | Sequence[Type] | None = None,
        arguments: int | Sequence[Var] | None = None,
        mangling: NameMangling = NameMangling.Default,
        device_api: DeviceAPI = DeviceAPI.Host,
        *,
        type: Type | None = None,
        dimensionality: int | None = None,
        reads: Callable[..., Sequence[Sequence[range]]] | None = None,
    ) -> None:
        """Has a function compute this Func from `params`: Funcs, ImageParams, Buffers and scalars.

        `types` is one type or those of a Tuple, and `arguments` is its Vars or their number.

        A str names a native function of `halide_buffer_t`s, which must answer bounds queries.

        A Python function is called as `function(region, *params)`, where `region` has a range of
        coordinates for each dimension, x first. Funcs and buffers come as NumPy arrays, x last, and
        it returns such an array for the region. `reads(region, *scalars)` returns the region that
        it needs of each of those arrays, and by default that is `region` itself.
        """
        func, location = self._func, caller()
        expect(NameMangling, mangling)
        if expect(DeviceAPI, device_api) is not DeviceAPI.Host:
            refuse(f"Extern stage {func.name} can't run on {device_api.name}.", "Use the host.")
        held = _types(type if types is None else types)
        args = _vars(dimensionality if arguments is None else arguments)
        _check_declaration(func, held, args)
        array = ir.Array(func.name, held, len(args), location)
        given = [_argument(func, param) for param in params]
        values = tuple(value for value, _ in given)
        sources = NO_SOURCES.union(*(sources for _, sources in given))
        if isinstance(function_name, str):
            if reads is not None:
                raise TypeError("`reads` is for Python functions. A native one answers queries.")
            is_mangled = mangling is NameMangling.CPlusPlus
            extern = _native(function_name, array, values, sources, is_mangled)
        else:
            extern = _python(function_name, reads, array, values)
        undefined = tuple(ir.Intrinsic(type_, ir.Op.UNDEF, ()) for type_ in held)
        definition = graph.Definition(args, undefined, location=location)
        schedule = default_schedule(func.name, definition, args, frozenset())
        func.declare(array, args)
        func.extern, func.is_used = extern, True  # it takes no updates
        func.sources |= sources
        func.add_stage(definition, schedule)
        for source in map(by_symbol(sources).get, (v for v in values if isinstance(v, ir.Array))):
            if isinstance(source, FuncState):
                source.is_used = True

    def is_extern(self) -> bool:
        """Whether it was defined by `define_extern`."""
        return self._func.extern is not None

    def extern_function_name(self) -> str:
        """The name of the function that computes it, or "" if it is not an extern stage."""
        return str(self._func.extern.function) if self._func.extern else ""


def _types(given: Any) -> tuple[ir.Type, ...]:
    types = tuple(map(value_type, items_of(given)))
    return types or refuse("An extern stage has no types.", "Give it at least one.")


def _vars(given: Any) -> tuple[ir.Var, ...]:
    if isinstance(given := unpacked(given), list):
        return tuple(map(pure_var, given))
    if operator.index(given) < 0:
        refuse(f"An extern stage can't have {given} dimensions.", "Give it zero or more.")
    return tuple(pure_var(Var.implicit(d)) for d in range(given))


def _check_declaration(func: FuncState, types: tuple[ir.Type, ...], args: Sequence[ir.Var]) -> None:
    if func.cells:
        refuse(
            f'In extern definition for Func "{func.name}": Func with a pure definition cannot have '
            "an extern definition.",
            "Make a new Func for the stage.",
        )
    remedy = "Make the definition agree with the Func's declaration."
    if func.required_types not in (None, types):
        wanted, actual = (", ".join(map(str, one or ())) for one in (func.required_types, types))
        refuse(
            f'Func "{func.name}" is constrained to only hold values of type {wanted} but is '
            f"defined with values of type {actual}.",
            remedy,
        )
    if func.required_dimensions not in (None, len(args)):
        refuse(
            f'Func "{func.name}" is constrained to have exactly {func.required_dimensions} '
            f"dimensions, but is defined with {len(args)} dimensions.",
            remedy,
        )


def _argument(func: FuncState, param: object) -> tuple[ir.Array | ir.Expr, Sources]:
    argument = ExternFuncArgument(param)
    held, role = argument._held, f"An argument of extern stage {func.name}"
    if held is None:
        refuse(f"{role} is undefined.", "Pass a Func, an ImageParam, a Buffer or a scalar.")
    if not isinstance(held, ArraySource):
        return invariant(held, role), sources_of(held)
    if isinstance(held, FuncState) and argument.is_image_param():
        refuse(f"{role} is the output buffer of {held.name}.", "Pass the Func itself.")
    return held.array, frozenset((held,))


def _as_data(value: ir.Array | ir.Expr) -> ir.Array | ir.Expr:
    """Engines know a handle only as its bits."""
    if isinstance(value, ir.Const) and value.type is ir.HANDLE:
        return ir.const(ir.UINT64, value.value)
    return value


def _python(
    function: Any, reads: Any, array: ir.Array, values: Sequence[ir.Array | ir.Expr]
) -> graph.Extern:
    from pyhalide.host.externs import PythonFunction, Signature

    if not callable(function):
        raise TypeError(f"An extern stage is a symbol's name or a function, not {function!r}.")
    if reads is not None and not callable(reads):
        raise TypeError(f"`reads` is a function of the region to compute, not {reads!r}.")
    for value in values:
        if reads is None and isinstance(value, ir.Array) and value.dimensions != array.dimensions:
            refuse(
                f"Extern stage {array} has {array.dimensions} dimensions and its argument {value} "
                f"has {value.dimensions}, so it can't read the same region that it computes.",
                "Say what it reads with reads=.",
            )
    parameters = tuple(v if isinstance(v, ir.Array) else v.type for v in values)
    stage = PythonFunction(Signature(array, parameters), function, reads)
    return graph.Extern(stage, tuple(map(_as_data, values)), location=array.location)


def _native(
    name: str,
    array: ir.Array,
    values: Sequence[ir.Array | ir.Expr],
    sources: Sources,
    is_mangled: bool,
) -> graph.Extern:
    from pyhalide.host.externs import Signature
    from pyhalide.host.symbols import SCALARS, NativeFunction

    owners = by_symbol(sources)
    parameters: list[ir.Array | ir.Type] = []
    images: list[int] = []
    shapes: list[ir.Expr] = []
    for position, value in enumerate(values):
        owner = owners.get(value) if isinstance(value, (ir.Array, ir.Var)) else None
        if isinstance(value, ir.Expr):
            if value.type not in SCALARS:
                refuse(f"C has no {value.type} to pass to {name}.", "Cast it to a float32.")
            parameters.append(owner.type if isinstance(owner, ParamSource) else value.type)
            continue
        parameters.append(value)
        if not isinstance(owner, FuncState):
            images.append(position)
            shapes += (ir.Shape(value, "min", d) for d in range(value.dimensions))
            shapes += (ir.Shape(value, "extent", d) for d in range(value.dimensions))
    stage = NativeFunction(Signature(array, tuple(parameters)), name, tuple(images), is_mangled)
    return graph.Extern(stage, (*map(_as_data, values), *shapes), location=array.location)
