"""The file that a Pipeline was loaded from, made safe to hand to Halide's own loader.

That loader trusts a file, and reads parts that ours passes over. So it never gets the file's own
bytes: it gets the records again, once every one of them has been looked at.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pyhalide import graph, ir
from pyhalide.api.parameter_handle import Parameter
from pyhalide.api.running import Runner
from pyhalide.formats.calls import FUNCTIONS, INTRINSICS
from pyhalide.formats.limits import Unfit
from pyhalide.formats.schema import Record

_EFFECTS = ("stringify", "return_second", "if_then_else", "require")
_MESSAGES = ("halide_print", "halide_error_requirement_failed")


@dataclass(frozen=True)
class Origin:
    """`loaded` is the pipeline as the file gave it, and `parameters` go by the file's names."""

    record: Record
    parameters: Mapping[str, Parameter]
    loaded: graph.Pipeline

    def describes(self, pipeline: graph.Pipeline) -> bool:
        """Whether nothing that a file holds has been changed since."""
        return _in_a_file(pipeline) == _in_a_file(self.loaded)

    def for_halide(self) -> bytes:
        """The file, less its tracing and debug files. Raises Unfit if Halide may not have it."""
        from pyhalide.formats.encoding import encode

        externs = {str(func.extern.function) for func in self.loaded.funcs if func.extern}
        for record in ir.postorder(self.record, beneath=lambda one: [*_parts(one)]):
            _screen(record, externs)
        quiet = dict.fromkeys(["debug_file", "trace_loads", "trace_stores", "trace_realizations"])
        funcs = [_with(func, **quiet) for func in self.record.funcs]
        return encode(_with(self.record, funcs=funcs))


origins: WeakKeyDictionary[Runner, Origin] = WeakKeyDictionary()


def _in_a_file(pipeline: graph.Pipeline) -> object:
    constraints = [one for one in pipeline.constraints if one.shape.array in pipeline.outputs]
    return pipeline.funcs, pipeline.requirements, constraints


def _parts(record: Record) -> Iterator[Record]:
    for value in vars(record).values():
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, Record))


def _with(record: Record, **changes: object) -> Record:
    return Record(record.table, **{**vars(record), **changes})


def _screen(record: Record, externs: set[str]) -> None:
    if record.table == "Call" and record.call_type not in ("Halide", "Image"):
        if not _is_known(record):
            raise Unfit(f"it has Halide call {record.name!r} as a native function")
        if record.name.endswith("promise_clamped"):
            raise Unfit("Halide would trust its promises, where pyhalide clamps")
    elif record.table == "Func":
        # Not even halide_buffer_copy, which takes the address of a table of functions.
        if record.extern_function_name not in {"", *externs}:
            raise Unfit(f"it calls the native function {record.extern_function_name!r}")
    elif record.table == "Buffer":
        strides = [side.stride for side in record.dims]
        if strides != sorted(strides):
            raise Unfit(f"Halide's loader would scramble its transposed Buffer {record.name!r}")


def _is_known(call: Record) -> bool:
    """A name is looked up as a symbol unless the call says that it is an intrinsic."""
    if call.call_type in ("Intrinsic", "PureIntrinsic"):
        return call.name in INTRINSICS or call.name in _EFFECTS
    if call.name in _MESSAGES:  # anything but text would be taken for its address
        texts = (arg and (arg.name if arg.table == "Call" else arg.table) for arg in call.args)
        return call.call_type == "Extern" and set(texts) <= {"stringify", "StringImm"}
    return call.call_type == "PureExtern" and call.name in FUNCTIONS.keys() - INTRINSICS.keys()
