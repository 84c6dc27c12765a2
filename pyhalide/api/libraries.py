"""From a snapshot, its arguments and a Target to the description of a C function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from pyhalide import graph, ir
from pyhalide.aot.library import Buffer, Library, Scalar
from pyhalide.aot.names import as_written, identifier, is_identifier
from pyhalide.api.arguments import Argument, ArgumentKind, positions_in
from pyhalide.api.context import checked_name, explain
from pyhalide.api.sources import ArraySource, ParamSource, Source
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target, TargetArch, TargetFeature, options_of
from pyhalide.api.types import VALUE_TYPES
from pyhalide.codegen.c import target as instruction_sets
from pyhalide.errors import RunError
from pyhalide.host.symbols import NativeFunction

if TYPE_CHECKING:
    from pyhalide.api.running import Frozen

_F = TargetFeature
# The best comes first. Each of the features brings all that it needs.
_X86_SETS = {
    instruction_sets.AVX512_VBMI: (
        *(_F.AVX512_Cannonlake, _F.AVX512_SapphireRapids),
        *(_F.AVX512_Zen4, _F.AVX512_Zen5),
    ),
    instruction_sets.AVX512: (_F.AVX512_Skylake,),
    instruction_sets.AVX2: (_F.AVX2, _F.AVX512, _F.AVX512_KNL, _F.AVXVNNI),
    instruction_sets.SSE4: (_F.SSE41, _F.AVX),
}


def fail(problem: str, remedy: str) -> NoReturn:
    raise RunError(explain(problem, remedy))


def library_of(frozen: Frozen, arguments: Sequence[Argument], name: str, target: Target) -> Library:
    """An empty `name` stands for that of the first output."""
    if target.has_gpu_feature():
        fail(
            f"Compiling ahead of time for a GPU is not available, and the target is {target}.",
            "Leave the GPU feature out, and GPU loops will run on the CPU.",
        )
    snapshot = frozen.snapshot
    outputs = [
        state for array in frozen.outputs for state in snapshot.funcs if state.array is array
    ]
    positions = positions_in(arguments, snapshot)
    sources = {position: source for source, position in positions.items()}
    parameters = [_input(argument, sources.get(k)) for k, argument in enumerate(arguments)]
    for state in outputs:
        types, stem = state.array.types, as_written(state.name)
        names = [f"{stem}.{k}" for k in range(len(types))] if types[1:] else [stem]
        parameters += (_buffer(name, state, k, is_output=True) for k, name in enumerate(names))
    user_context = None
    if target.has_feature(_F.UserContext):
        user_context = Scalar("__user_context", ir.HANDLE, None)
        parameters.insert(0, user_context)
    own = [s for s in snapshot.inputs if isinstance(s, Storage) and s not in positions]
    for storage in own:
        storage.check_is_on_host(f"Buffer {storage.name}")
    strided = tuple(one.array for one in (*snapshot.inputs, *outputs) if one.takes_any_stride)
    return Library(
        name=_function_name(checked_name(name) or _named_after(outputs[0].name), target),
        pipeline=frozen.pipeline((strided, *options_of(target, to_run=False))),
        parameters=tuple(parameters),
        constants={storage.array: storage.views[0] for storage in own},
        cells={cell.var: cell.read for cell in snapshot.cells},
        target_name=str(target),
        instructions=_instructions(target),
        user_context=user_context,
        has_runtime=not target.has_feature(_F.NoRuntime),
        answers_queries=not target.has_feature(_F.NoBoundsQuery),
    )


def _named_after(func: str) -> str:
    """Two of the names that Funcs get by default are those of types in the C."""
    name = identifier(func)
    return f"{name}_" if name in ("f32", "f64") else name


def _function_name(name: str, target: Target) -> str:
    if target.has_feature(_F.CPlusPlusMangling):
        fail(
            "Functions are compiled with C linkage, so c_plus_plus_name_mangling is not available.",
            "Leave the feature out. The header can be included in C++.",
        )
    if not is_identifier(name):
        fail(
            f"{name!r} can't be the name of a function in C and C++.",
            "Pass a fn_name of ASCII letters, digits and underscores that is not a keyword.",
        )
    return name


def _instructions(target: Target) -> instruction_sets.Target:
    if (target.arch, target.bits) == (TargetArch.X86, 64):
        for instructions, features in _X86_SETS.items():
            if target.features_any_of(features):
                return instructions
        return instruction_sets.SSE2
    return instruction_sets.BASELINE


def _input(argument: Argument, source: Source | None) -> Scalar | Buffer:
    name, type_ = argument.name, argument.type._type
    if type_ not in (*VALUE_TYPES, ir.HANDLE):
        fail(f"C has no type for {argument}.", "Make the Argument from a Param or an ImageParam.")
    if isinstance(source, ArraySource):
        return _buffer(name, source, 0, is_output=False)
    if argument.kind is ArgumentKind.InputBuffer:
        return Buffer(name, type_, argument.dimensions, None)
    param = source or argument._source
    if not isinstance(param, ParamSource):
        return Scalar(name, type_, None)
    default, estimate = (
        None if value is None else ir.const(param.var.type, value)
        for value in (param.default, param.estimate)
    )
    hints = default, param.entry.min, param.entry.max, estimate
    return Scalar(name, type_, param.var if source else None, hints)


def _buffer(name: str, source: ArraySource, component: int, *, is_output: bool) -> Buffer:
    array = source.array
    type_, dimensions = array.types[component], range(array.dimensions)
    alignment = max(source.alignments.get(component, 1), type_.bytes)
    estimates = tuple(x for d in dimensions for x in _estimates(source, d))
    return Buffer(name, type_, array.dimensions, array, component, is_output, alignment, estimates)


def _estimates(source: ArraySource, d: int) -> Iterator[ir.Expr | None]:
    """A constraint stands in for an estimate that was not given."""
    shapes = ir.Shape(source.array, "min", d), ir.Shape(source.array, "extent", d)
    for shape, estimate in zip(shapes, source.estimates.get(d, (None, None)), strict=True):
        demand = source.constraints.get(shape)
        yield demand.value if estimate is None and demand else estimate


def check_stands_alone(pipeline: graph.Pipeline) -> None:
    """Refuses what takes Python, or the runtime that comes with it."""
    for problem, remedy in _needs_of(pipeline):
        fail(f"Can't compile this pipeline to C: {problem}.", remedy)


def _needs_of(pipeline: graph.Pipeline) -> Iterator[tuple[str, str]]:
    untrace = "Trace it with realize(), and compile it with no trace directives or features."
    for func in pipeline.funcs:
        function, tracing = func.extern.function if func.extern else None, func.tracing
        if function and not isinstance(function, NativeFunction):
            yield (
                f"the extern stage {func.name} is the Python function {function}",
                "Give define_extern() the name of a C function.",
            )
        if isinstance(function, NativeFunction) and not is_identifier(function.symbol):
            yield (
                f"the extern stage {func.name} calls {function.name!r}, which is no name in C",
                "Give the name of a C function, or of a C++ one with NameMangling.CPlusPlus.",
            )
        if func.schedule.memo:
            yield (
                f"{func.name} is memoized, and compiled files have no cache",
                "Leave out memoize(), which changes no result.",
            )
        if func.debug_file:
            yield f"{func.name} has a debug_to_file()", "Write that file with realize()."
        if tracing.loads or tracing.stores or tracing.realizations:
            yield f"{func.name} is traced", untrace
    if pipeline.is_traced or pipeline.traced_inputs:
        yield "it is traced", untrace
    if pipeline.is_profiled:
        yield "its target has the profile feature", "Profile it with realize()."
