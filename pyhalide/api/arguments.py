"""Argument: one entry in the signature that a pipeline is compiled with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyhalide import ir
from pyhalide.api.buffer import Buffer
from pyhalide.api.context import refuse
from pyhalide.api.enums import Enum
from pyhalide.api.expr import Expr, wrap
from pyhalide.api.freezing import Snapshot
from pyhalide.api.lists import unpacked
from pyhalide.api.parameters import ImageParam, ImageSource, OutputImageParam, Param
from pyhalide.api.sources import ArraySource, ParamSource, Source
from pyhalide.api.storage import Storage
from pyhalide.api.types import Type, public_type
from pyhalide.api.variables import Range


class ArgumentKind(Enum):
    """What is passed for an Argument."""

    InputScalar = 0
    InputBuffer = 1
    OutputBuffer = 2


@dataclass(eq=False)
class ArgumentEstimates:
    """A scalar's default, limits and typical value, or a buffer's typical bounds.

    What is not known is an undefined Expr.
    """

    scalar_def: Expr = field(default_factory=Expr)
    scalar_min: Expr = field(default_factory=Expr)
    scalar_max: Expr = field(default_factory=Expr)
    scalar_estimate: Expr = field(default_factory=Expr)
    buffer_estimates: list[Range] = field(default_factory=list)


class Argument:
    """The name, kind, type and rank of a Param, ImageParam, Buffer or output buffer."""

    def __init__(
        self,
        im: OutputImageParam | Param | Buffer | None = None,
        *,
        param: Param | None = None,
        buffer: Buffer | None = None,
    ) -> None:
        self.name, self.kind, self.dimensions, self.type = "", ArgumentKind.InputScalar, 0, Type()
        self.argument_estimates = ArgumentEstimates()
        self._source: Source | None = None
        given = next((value for value in (im, param, buffer) if value is not None), None)
        if given is None:
            return
        if not isinstance(given, (OutputImageParam, Param, Buffer)):
            raise TypeError(
                f"An Argument is a Param, an ImageParam or a Buffer, not {type(given).__name__}."
            )
        self._describe(given._storage if isinstance(given, Buffer) else given._source)
        self.name, self.type = given.name(), given.type()
        if isinstance(given, OutputImageParam) and not isinstance(given, ImageParam):
            self.kind = ArgumentKind.OutputBuffer

    def _describe(self, source: ArraySource | ParamSource) -> None:
        def expr(node: ir.Expr | None) -> Expr:
            return Expr() if node is None else wrap(node, sources=source.sources)

        self._source, estimates = source, self.argument_estimates
        if isinstance(source, ParamSource):
            var = source.var
            self.name, self.type = var.name, public_type(source.type)
            estimates.scalar_min = expr(source.entry.min)
            estimates.scalar_max = expr(source.entry.max)
            if source.estimate is not None:
                estimates.scalar_estimate = expr(ir.const(var.type, source.estimate))
            return
        self.name, self.kind = source.name, ArgumentKind.InputBuffer
        if isinstance(source, Storage):
            self.type, self.dimensions = public_type(source.type), source.rank
            return
        self.type, self.dimensions = public_type(source.array.types[0]), source.array.dimensions
        sides = (source.estimates.get(d, (None, None)) for d in range(self.dimensions))
        estimates.buffer_estimates = [Range(expr(low), expr(extent)) for low, extent in sides]

    def __repr__(self) -> str:
        shape = f"dims: {self.dimensions}, type: {self.type}"
        return f"<halide.Argument '{self.name}', {self.kind.name}, {shape}>"


ArgumentLike = Argument | ImageParam | Param | Buffer


def _argument_for(source: ArraySource | ParamSource) -> Argument:
    result = Argument()
    result._describe(source)
    return result


def needed_by(snapshot: Snapshot) -> list[Argument]:
    """Its ImageParams and then its Params, each in order of name, with their values as defaults."""
    images = [_argument_for(s) for s in snapshot.inputs if isinstance(s, ImageSource)]
    scalars = [_argument_for(source) for source in snapshot.params]
    for argument, source in zip(scalars, snapshot.params, strict=True):
        argument.argument_estimates.scalar_def = wrap(ir.const(source.var.type, source.value or 0))
    return [a for group in (images, scalars) for a in sorted(group, key=lambda a: a.name)]


def checked_arguments(given: Any) -> list[Argument]:
    given = unpacked(given)
    if not isinstance(given, list) or any(a is None for a in given):
        raise TypeError(f"The arguments are a list of Params and ImageParams, not {given!r}.")
    arguments = [item if isinstance(item, Argument) else Argument(item) for item in given]
    for position, argument in enumerate(arguments):
        if argument.kind is ArgumentKind.OutputBuffer:
            refuse(
                f"The argument {argument.name} is an output.",
                "List only the inputs. The outputs follow them by themselves.",
            )
        if argument._source and any(a._source is argument._source for a in arguments[:position]):
            refuse(f"The argument {argument.name} is listed twice.", "List it once.")
    return arguments


def positions_in(arguments: Sequence[Argument], snapshot: Snapshot) -> dict[Source, int]:
    """Which argument gives each input and Param: that made from it, or else one of its name.

    A Buffer that no argument stands for is left out, since it has its own contents.
    """
    sources: list[ArraySource | ParamSource] = [*snapshot.inputs, *snapshot.params]
    positions: dict[Source, int] = {
        a._source: k for k, a in enumerate(arguments) if a._source and a._source in sources
    }
    for source in sources:
        wanted = _argument_for(source)
        if source not in positions:
            free = (k for k in range(len(arguments)) if k not in positions.values())
            namesake = next((k for k in free if arguments[k].name == wanted.name), None)
            if namesake is not None:
                positions[source] = namesake
        if source in positions:
            found = arguments[positions[source]]
            if (found.kind, found.type, found.dimensions) != (
                wanted.kind,
                wanted.type,
                wanted.dimensions,
            ):
                refuse(f"The pipeline needs {wanted}, but is given {found}.", "List its own.")
        elif not isinstance(source, Storage):
            kind = "parameter" if isinstance(source, ParamSource) else "image parameter"
            refuse(
                f"Generated code refers to {kind} {wanted.name}, which was not found in the "
                f"argument list ({', '.join(argument.name for argument in arguments)}).",
                "Add it to the list. A Generator must declare it as an input.",
            )
    return positions
