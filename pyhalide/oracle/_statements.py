"""The IR as a tool: lower a pipeline part of the way, and run any statement on NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyhalide import graph, ir
from pyhalide.api.arrays import elements_of, is_array
from pyhalide.api.buffer import storage_of
from pyhalide.api.expr import number_of
from pyhalide.api.realizing import Realizable
from pyhalide.api.storage import Storage
from pyhalide.api.target import Target
from pyhalide.engines.buffers import isolate
from pyhalide.lower import lower
from pyhalide.oracle._build import (
    FAST_ENGINES,
    FIRST_PASS,
    GPU,
    apply_pass,
    check_pass_name,
    compile_for,
    passes_for,
)
from pyhalide.oracle._subject import Subject
from pyhalide.reference import run_program

_UNFLATTENED = (ir.Realize, ir.ProducerConsumer, ir.Provide, ir.Call, ir.Crop)


def pass_names(engine: str = "native") -> tuple[str, ...]:
    """The passes that make the code for "native", "vm" or "gpu", in order."""
    if engine not in (*FAST_ENGINES, GPU):
        raise ValueError(f'The passes are those of "native", "vm" or "gpu", not {engine!r}.')
    return (FIRST_PASS, *(step.name for step in passes_for(engine)))


def lower_to(
    subject: Realizable, name: str = FIRST_PASS, target: Target | None = None
) -> ir.Program:
    """The program for a Func or Pipeline, as it stands after the pass called `name`."""
    seen = Subject(subject, target)
    pipeline = seen.pipeline(seen.frozen.bind_inputs(all_needed=False)[1])
    check_pass_name(name)
    engine = next(engine for engine in ("native", "vm", GPU) if name in pass_names(engine))
    return lower(pipeline, passes_for(engine)[: pass_names(engine).index(name)])


def run(code: ir.Program | ir.Stmt, values: Mapping[Any, Any], engine: str = "reference") -> None:
    """Runs a program or a statement, which stores into the arrays among `values`.

    Each free Var needs a number. Each Memory needs a contiguous array, and each Array a Buffer or
    an array whose last axis is x, or a tuple of those for several components. A key is the symbol,
    its name, or the Func, ImageParam or Param that it came from.

    The reference raises a Fault for whatever has no meaning. The fast engines check nothing but
    the program's own assertions, so try the reference first.
    """
    if engine not in ("reference", *FAST_ENGINES):
        raise ValueError(f'A statement runs on "reference", "vm" or "native", not {engine!r}.')
    if not isinstance(code, (ir.Program, ir.Stmt)):
        raise TypeError(f"Expected a Program or a statement, not {type(code).__name__}.")
    program = code if isinstance(code, ir.Program) else _program_of(code)
    ir.validate(program)
    arguments = isolate(_bind(program, values))
    if engine == "reference":
        run_program(program, arguments)
    else:
        compile_for(engine, _finished(program, engine)).run(arguments)


def _finished(program: ir.Program, engine: str) -> ir.Program:
    """After those of the remaining passes that the engine cannot do without."""
    needed = {"expand_composites", "gpu_loops_on_cpu", "overlap_async", "drop_hints"}
    needed |= {"unroll_loops", "vectorize_loops"}
    if any(isinstance(node, _UNFLATTENED) for node in ir.postorder(program.body)):
        needed.add("flatten_storage")
    for step in passes_for(engine):
        if step.name in needed:
            program = apply_pass(step, program)
    return program


def _program_of(body: ir.Stmt) -> ir.Program:
    """A statement, with all that it uses but does not declare as its arguments."""
    nodes = list(ir.postorder(body))
    declaring = (ir.For, ir.LetStmt, ir.Allocate, ir.Realize)
    declared = {node.fields[0] for node in nodes if isinstance(node, declaring)}
    for kernel in ir.find(body, ir.Kernel, ir.Has.KERNEL):
        declared |= {*kernel.blocks, *kernel.threads, *kernel.shared}
    written = {node.fields[0] for node in nodes if isinstance(node, (ir.Store, ir.Provide))}
    boxes = (ir.Crop, ir.Span)
    written |= {node.fields[0] for node in nodes if isinstance(node, boxes) and node.writes}
    using = (ir.Load, ir.Store, ir.Free, ir.Call, ir.Provide, ir.ProducerConsumer, ir.Sync, *boxes)
    buffers = []
    for symbol in dict.fromkeys(node.fields[0] for node in nodes if isinstance(node, using)):
        if symbol in declared:
            continue
        if isinstance(symbol, ir.Memory):
            array, memories = _FlatArray(symbol.name, (symbol.type,), 1), [symbol]
        else:
            array, memories = symbol, [ir.Memory(symbol.name, t, symbol) for t in symbol.types]
        for component, memory in enumerate(memories):
            layout = (
                tuple(ir.Var(f"{array}.{part}.{d}", ir.INDEX) for d in range(array.dimensions))
                for part in ("min", "extent", "stride")
            )
            mins, extents, strides = layout
            buffers.append(
                ir.BufferArgument(
                    array, component, memory, mins, extents, strides, symbol in written
                )
            )
    params = (node for node in nodes if isinstance(node, ir.Var) and node not in declared)
    return ir.Program(body, tuple(buffers), tuple(params))


class _FlatArray(ir.Array):
    """Stands for a Memory that is an argument in its own right."""


def _bind(program: ir.Program, values: Mapping[Any, Any]) -> graph.Arguments:
    given = {_key(key): value for key, value in values.items()}
    unused = dict.fromkeys(given)

    def look_up(*symbols: ir.Var | ir.Array | ir.Memory) -> Any:
        for key in (*symbols, symbols[0].name):
            if key in given:
                unused.pop(key, None)
                return given[key]
        raise ValueError(f"The code uses {symbols[0].name}, but no value is given for it.")

    params = {var: _number(var, look_up(var)) for var in program.params}
    views: dict[ir.Array, tuple[graph.View, ...]] = {}
    requests: dict[ir.Array, graph.Region] = {}
    for buffer in program.buffers:
        array, value = buffer.array, look_up(buffer.array, buffer.memory)
        parts = value if isinstance(value, (tuple, list)) else [value]
        if len(parts) != len(array.types) or not all(map(is_array, parts)):
            raise TypeError(f"{array} needs {len(array.types)} NumPy array(s) or Buffer(s).")
        storage = _storage(buffer, parts[buffer.component])
        views[array] = (*views.get(array, ()), *storage.views)
        if buffer.is_output and requests.setdefault(array, storage.region) != storage.region:
            raise ValueError(f"The buffers for the components of {array} cover different regions.")
    if unused:
        names = ", ".join(key if isinstance(key, str) else key.name for key in unused)
        raise ValueError(f"A value is given for {names}, which the code does not take.")
    return graph.Arguments(views, requests, params)


def _key(key: Any) -> Any:
    if isinstance(key, (str, ir.Var, ir.Array, ir.Memory)):
        return key
    if not callable(getattr(key, "name", None)):
        raise TypeError(f"A key must be a symbol, a name, a Func or a parameter, not {key!r}.")
    return key.name()


def _number(var: ir.Var, value: Any) -> float:
    number = number_of(value)
    if number is None or var.type.lanes > 1:
        raise TypeError(f"{var.name} has type {var.type}, and cannot take {value!r}.")
    if var.type.is_float:
        return var.type.round(number)
    if not var.low <= number <= var.high or number != int(number):
        raise ValueError(
            f"{var.name} is a whole number from {var.low} to {var.high}, not {number}."
        )
    return int(number)


def _storage(buffer: ir.BufferArgument, value: Any) -> Storage:
    array, type_ = buffer.array, buffer.memory.type
    if isinstance(array, _FlatArray):
        value, _ = elements_of(value)
        if not value.flags.c_contiguous:
            raise ValueError(f"{array} is flat memory, so its array must be contiguous.")
        value = value.reshape(-1)
    storage = storage_of(value)
    if storage.data.dtype != type_.dtype:
        raise TypeError(f"{array} holds {type_}, but its array is of {storage.data.dtype}.")
    if storage.rank != array.dimensions:
        raise ValueError(f"{array} has {array.dimensions} dimensions, not {storage.rank}.")
    if buffer.is_output and storage.why_not_an_output:
        raise ValueError(f"The code stores to {array}, but its array {storage.why_not_an_output}.")
    return storage
