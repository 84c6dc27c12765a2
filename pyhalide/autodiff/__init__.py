"""Reverse-mode differentiation of pipelines. The adjoints are ordinary Funcs."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, overload

from pyhalide import ir
from pyhalide.analysis.intervals import Interval
from pyhalide.api.buffer import Buffer, as_buffer, storage_of
from pyhalide.api.context import expect, refuse
from pyhalide.api.expr import invariant_int32, sources_of, wrap
from pyhalide.api.func import Func, func_of
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.parameters import ImageParam, ImageSource, Param
from pyhalide.api.sources import ArraySource, Source
from pyhalide.api.variables import Range, Ranges, ranges_of
from pyhalide.autodiff.program import Program, Symbol
from pyhalide.autodiff.propagation import Propagation
from pyhalide.errors import DefinitionError

if TYPE_CHECKING:
    from pyhalide.api.arrays import AnyArray

__all__ = ["Derivative", "propagate_adjoints"]


class Derivative:
    """The gradients that `propagate_adjoints` found."""

    __iter__ = None  # indexing is by Func or input

    def __init__(self) -> None:
        raise TypeError("A Derivative comes from propagate_adjoints().")

    _found: Propagation

    def __getitem__(
        self, key: Func | tuple[Func, int] | Buffer | ImageParam | Param | Parameter | str
    ) -> Func:
        """The gradient with respect to an input, a Param or a Func, or to the one of that name.

        `d[f]` is for the values of f's pure definition, and `d[f, k]` for those after update k.
        The result is an undefined Func if the output does not use the key, or it holds no floats.
        """
        subject, update = key if isinstance(key, tuple) and len(key) == 2 else (key, -1)
        symbol, stage = self._symbol_of(subject), operator.index(update) + 1
        if symbol in self._found.refusals:
            raise DefinitionError(self._found.refusals[symbol])
        stages = self._found.adjoints.get(symbol, []) if symbol else []
        state = self._found.program.func(stages[stage]) if 0 <= stage < len(stages) else None
        return func_of(state) if state else Func()

    def funcs(self) -> list[Func]:
        """All the Funcs that were made, producers first, for scheduling them."""
        return list(map(func_of, self._found.program.made))

    def _symbol_of(self, subject: object) -> Symbol | None:
        known = [*dict.fromkeys([*self._found.adjoints, *self._found.refusals])]
        if isinstance(subject, str):
            matches = [symbol for symbol in known if symbol.name == subject]
            if len(matches) > 1:
                problem = f'{len(matches)} things in this pipeline are called "{subject}".'
                refuse(problem, "Give the Buffer, Param or Func itself.")
        else:
            source, owners = _source_of(subject), self._found.program.owners
            # The Func of an ImageParam stands for all the reads of it.
            copied = (
                s for s in known if isinstance(o := owners[s], ImageSource) and o.func is source
            )
            matches = [*copied, *(symbol for symbol in known if owners[symbol] is source)]
        return matches[0] if matches else None


def _source_of(subject: object) -> Source:
    if isinstance(subject, Parameter):
        subject = subject._either
    if isinstance(subject, Func):
        return subject._func
    if isinstance(subject, (Param, ImageParam)):
        return subject._source
    if isinstance(subject, Buffer):
        return storage_of(subject)
    raise TypeError(
        "A Derivative is indexed by a Func, a Func and an update's number, a Buffer, an "
        f"ImageParam, a Param or a name, not {type(subject).__name__}."
    )


@overload
def propagate_adjoints(output: Func) -> Derivative: ...
@overload
def propagate_adjoints(output: Func, adjoint: AnyArray | ImageParam) -> Derivative: ...
@overload
def propagate_adjoints(
    output: Func, adjoint: Func | AnyArray | ImageParam, output_bounds: Ranges
) -> Derivative: ...
def propagate_adjoints(
    output: Func, adjoint: Any = None, output_bounds: Ranges | None = None
) -> Derivative:
    """Differentiates the sum of `output * adjoint` over `output_bounds`, with `adjoint` held fixed.

    The bounds are a (min, extent) for each dimension, by default those of the adjoint's buffer.
    With no adjoint, it differentiates the value of a scalar output.
    """
    array = expect(Func, output)._func.array
    if not any(type_.is_float for type_ in array.types):
        problem = f"Can't differentiate {array}, which holds no floats."
        refuse(problem, "Compute it in float arithmetic.")
    if adjoint is None:
        adjoint = Func("adjoint")
        adjoint[output.args()] = tuple(wrap(ir.const(type_, 1)) for type_ in array.types)
        output_bounds = [(0, 1)] * array.dimensions if output_bounds is None else output_bounds
    adjoint = as_buffer(adjoint)
    seed = _seed(array, adjoint)
    sides = _region(array, adjoint, output_bounds)

    program = Program()
    ends = [end for side in sides for end in (side.min, side.extent)]
    program.admit(sources_of(*ends) | {output._func, seed})
    found = Propagation(program)
    bounds = [found.indices.index(invariant_int32(end, f"The bounds of {array}")) for end in ends]
    found.run(array, seed.array, tuple(map(Interval.starting, bounds[::2], bounds[1::2])))
    result = Derivative.__new__(Derivative)
    result._found = found
    return result


def _seed(output: ir.Array, adjoint: object) -> ArraySource:
    if not isinstance(adjoint, (Func, Buffer, ImageParam)):
        kind = type(adjoint).__name__
        raise TypeError(f"An adjoint is a Func, a Buffer or an ImageParam, not {kind}.")
    seed = _source_of(adjoint)
    assert isinstance(seed, ArraySource)
    given = seed.array
    if (given.dimensions, len(given.types)) != (output.dimensions, len(output.types)):
        refuse(
            f"The adjoint {given} has {given.dimensions} dimensions and {len(given.types)} values, "
            f"but {output} has {output.dimensions} and {len(output.types)}.",
            "Give an adjoint for each value at each point of the output.",
        )
    return seed


def _region(
    output: ir.Array, adjoint: Func | Buffer | ImageParam, bounds: Ranges | None
) -> list[Range]:
    if bounds is not None:
        sides = ranges_of(bounds)
    elif isinstance(adjoint, Func):
        raise TypeError("An adjoint Func needs output_bounds: a (min, extent) for each dimension.")
    else:
        sides = adjoint._ranges()
    if len(sides) != output.dimensions:
        refuse(
            f"{output} has {output.dimensions} dimensions, but output_bounds has {len(sides)}.",
            "Give a (min, extent) for each dimension.",
        )
    return sides
