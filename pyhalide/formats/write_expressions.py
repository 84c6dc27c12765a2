"""From the IR to the records of an expression. Halide reads trees, so shared nodes become Lets."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pyhalide import ir
from pyhalide.api.cells import CellSource
from pyhalide.api.parameters import ImageSource
from pyhalide.api.sources import ParamSource
from pyhalide.api.state import FuncState
from pyhalide.formats.calls import INTRINSICS, MATH, STRICT_NAMES
from pyhalide.formats.schema import Record
from pyhalide.formats.types import write_type
from pyhalide.formats.write_symbols import Names
from pyhalide.host.printing import Line, Print, RequirementFailure
from pyhalide.ir import Op
from pyhalide.ir.building import unsigned
from pyhalide.ir.expansions import expand_all

_SHIFTS = {Op.SHL: "shift_left", Op.SHR: "shift_right"}
_IMPURE = (Op.UNDEF, Op.SCATTER_GATHER, Op.EXTRACT_BITS, Op.CONCAT_BITS)
_LEAVES = (ir.Const, ir.Var, ir.Shape)


def variable(name: str, type_: ir.Type, **fields: Any) -> Record:
    return Record("Variable", name=name, type=write_type(type_), **fields)


def call(
    name: str, type_: ir.Type, args: Sequence[Record], kind: str = "PureIntrinsic", **fields: Any
) -> Record:
    fields.setdefault("func_index", -1)
    return Record("Call", name=name, type=write_type(type_), args=args, call_type=kind, **fields)


def failure(condition: Record, message: object, values: Sequence[Record]) -> Record:
    """The call that reports a failed requirement."""
    assert isinstance(message, RequirementFailure)
    args = [call("stringify", ir.HANDLE, [condition]), _text(message.line, values)]
    return call("halide_error_requirement_failed", ir.INT32, args, "Extern")


def _text(line: Line, values: Sequence[Record]) -> Record:
    parts, rest, text = [], iter(values), ""
    for at, word in enumerate(line):
        text += " " * (at > 0)
        if isinstance(word, str):
            text += word
        else:
            parts += [*[Record("StringImm", value=text)] * bool(text), next(rest)]
            text = ""
    return call("stringify", ir.HANDLE, [*parts, Record("StringImm", value=f"{text}\n")])


class Expressions:
    """Writes expressions of `owner`, in which `rvars` have these ReductionDomains.

    In the constraints of one of its own buffers, which `buffer` names, its shape is no parameter's.
    """

    def __init__(
        self,
        names: Names,
        owner: ir.Array | None = None,
        rvars: Mapping[ir.Var, Record] = {},
        buffer: str = "",
    ) -> None:
        self._names, self._owner, self._rvars, self._buffer = names, owner, rvars, buffer

    def maybe(self, root: ir.Expr | None) -> Record | None:
        return self.write(root) if root else None

    def argument(self, root: ir.Expr, type_: ir.Type) -> Record:
        """Of an extern stage, which alone is given handles as they are."""
        bits = self.write(root)
        if type_ is not ir.HANDLE:
            return bits
        if isinstance(root, ir.Var):
            return variable(root.name, type_, param_name=root.name)
        return Record("Reinterpret", value=bits, type=write_type(type_))

    def write(self, root: ir.Expr) -> Record:
        root = ir.rewrite(root, self._in_halides_terms)
        nodes = list(ir.postorder(root))
        marked = (n for n in nodes if isinstance(n, ir.Intrinsic) and n.op is Op.STRICT_FLOAT)
        strict = set(ir.postorder(*marked))
        uses = Counter(child for node in nodes for child in _written_children(node))
        taken = {var.name for var in root.vars}
        fresh = (
            name
            for n in itertools.count()
            if (name := f"t{n}") not in taken and name not in self._names.taken
        )
        records: dict[ir.Expr, Record] = {}
        lets = []
        for node in nodes:
            record = self._record(node, [records[c] for c in node.children], node in strict)
            if uses[node] > 1 and not isinstance(node, _LEAVES):
                lets.append((name := next(fresh), record))
                record = variable(name, node.type)
            records[node] = record
        result = records[root]
        for name, value in reversed(lets):
            result = Record("Let", name=name, value=value, body=result)
        return result

    def _in_halides_terms(self, node: Any) -> Any:
        """Halide has no name for its approximations, or for the elements that size an RDom."""
        match node:
            case ir.Var() if isinstance(cell := self._names.owners.get(node), CellSource):
                return ir.rewrite(cell.read, self._in_halides_terms)
            case ir.Intrinsic(op=op) if (
                op in ir.COMPOSITE_OPS and op.value not in MATH | INTRINSICS
            ):
                # Only this node: its operands keep their names.
                holes = tuple(ir.Var("operand", arg.type) for arg in node.args)
                spelled = expand_all(node.replace(args=holes))
                return ir.substitute(spelled, dict(zip(holes, node.args, strict=True)))
        return node

    def _record(self, node: ir.Expr, operands: list[Record], is_strict: bool) -> Record:
        type_, kind = write_type(node.type), type(node).__name__
        match node:
            case ir.Const(value=value):
                table = (
                    "FloatImm"
                    if node.type.is_float
                    else "IntImm"
                    if node.type.is_signed
                    else "UIntImm"
                )
                return Record(table, value=value, type=type_)
            case ir.Var():
                return self._variable(node)
            case ir.Shape(array, field, dimension) if self._buffer and array is self._owner:
                return variable(f"{self._buffer}.{field}.{dimension}", ir.INT32)
            case ir.Shape(array, field, dimension):
                owner = self._names.shaped(array)
                return variable(
                    f"{owner}.{field}.{dimension}", ir.INT32, **self._names.origin(array, owner)
                )
            case ir.Cast() | ir.Reinterpret():
                return Record(kind, value=operands[0], type=type_)
            case ir.Binary(a) | ir.Comparison(a) if is_strict and a.type.is_float and kind != "Mod":
                if isinstance(node, ir.NE):
                    return Record("Not", a=call("strict_eq", node.type, operands))
                return call(STRICT_NAMES[type(node)], node.type, operands)
            case ir.Select():
                test, if_true, if_false = operands
                return Record(kind, condition=test, true_value=if_true, false_value=if_false)
            case ir.Call():
                return self._read(node, operands[:-1])
            case ir.Intrinsic():
                return _intrinsic(node, operands)
            case ir.Effect():
                return _effect(node, *operands)
        return Record(kind, **dict(zip("ab", operands, strict=False)))

    def _variable(self, var: ir.Var) -> Record:
        source = self._names.owners.get(var)
        if not isinstance(source, ParamSource):
            return variable(var.name, var.type, reduction_domain=self._rvars.get(var))
        record = variable(self._names.external(source), source.type, param_name=var.name)
        if source.type is var.type:
            return record
        return Record("Reinterpret", value=record, type=write_type(var.type))

    def _read(self, node: ir.Call, site: list[Record]) -> Record:
        names = self._names
        array = names.read_through.get(node.array, node.array)
        array = node.array if array is self._owner else array
        source = names.owners[array]
        if isinstance(source, FuncState):
            fields = {"func_index": names.index(array), "value_index": node.component}
            return call(names.of(array), node.type, site, "Halide", **fields)
        name = names.external(source) if isinstance(source, ImageSource) else names.of(array)
        return call(name, node.type, site, "Image", **names.origin(array, name))


def _written_children(node: ir.Expr) -> Sequence[ir.Expr]:
    """An Effect is written with some of its children twice."""
    return (
        (*node.children, node.value, node.condition)
        if isinstance(node, ir.Effect)
        else node.children
    )


def _intrinsic(node: ir.Intrinsic, operands: list[Record]) -> Record:
    op, type_ = node.op, node.type
    if op is Op.STRICT_FLOAT:
        return operands[0]
    if op.value in MATH:
        return call(f"{op.value}_f{node.args[0].type.bits}", type_, operands, "PureExtern")
    if op in _SHIFTS:
        return call(_SHIFTS[op], type_, [operands[0], _unsigned(node.args[1], operands[1])])
    return call(op.value, type_, operands, "Intrinsic" if op in _IMPURE else "PureIntrinsic")


def _unsigned(amount: ir.Expr, record: Record) -> Record:
    """In a file, a signed amount would mean a shift that may go either way."""
    if not amount.type.is_signed:
        return record
    type_ = write_type(unsigned(amount.type))
    if isinstance(amount, ir.Const):
        return Record("UIntImm", value=unsigned(amount.type).wrap(amount.value), type=type_)
    if record.table == "Cast" and amount.children[0].type is unsigned(amount.type):
        original: Record = record.value
        return original
    return Record("Cast", value=record, type=type_)


def _effect(node: ir.Effect, value: Record, condition: Record, *shown: Record) -> Record:
    if isinstance(node.action, Print):
        printing = call("halide_print", ir.INT32, [_text(node.action.line, shown)], "Extern")
        printed = call("return_second", node.type, [printing, value])
        is_always = node.condition is ir.TRUE
        return (
            printed if is_always else call("if_then_else", node.type, [condition, printed, value])
        )
    holds = Record("Not", a=condition)
    test = call("likely", ir.BOOL, [holds])
    return call(
        "require", node.type, [test, value, failure(holds, node.action, shown)], "Intrinsic"
    )
