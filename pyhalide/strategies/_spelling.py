"""Expressions as Python that builds them again, under pyhalide and under Halide alike."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from pyhalide import ir
from pyhalide.api.target import TargetArch, TargetFeature, TargetOS
from pyhalide.host.printing import Line, Print, RequirementFailure
from pyhalide.ir import Op
from pyhalide.ir.building import cast, unsigned
from pyhalide.strategies._values import cast_text, type_text


class Level(IntEnum):
    """How tightly Python binds an operator."""

    COMPARISON = 0
    BITS = 1  # Python has four levels here, which few readers remember
    SUM = 2
    PRODUCT = 3
    UNARY = 4
    ATOM = 5


class Text(NamedTuple):
    """Python for an Expr. If it `is_reference`, it gives a FuncRef, which may pass for a Tuple."""

    code: str
    level: Level = Level.ATOM
    is_reference: bool = False

    def at(self, level: int) -> str:
        return self.code if self.level >= level else f"({self.code})"

    @property
    def as_expr(self) -> str:
        return f"hl.Expr({self.code})" if self.is_reference else self.code


_INFIX: dict[Any, tuple[str, Level]] = {
    **{ir.Add: ("+", Level.SUM), ir.Sub: ("-", Level.SUM)},
    **{ir.Mul: ("*", Level.PRODUCT), ir.Div: ("/", Level.PRODUCT), ir.Mod: ("%", Level.PRODUCT)},
    **{ir.LT: ("<", Level.COMPARISON), ir.LE: ("<=", Level.COMPARISON)},
    **{ir.EQ: ("==", Level.COMPARISON), ir.NE: ("!=", Level.COMPARISON)},
    **dict.fromkeys([ir.And, Op.BITWISE_AND], ("&", Level.BITS)),
    **dict.fromkeys([ir.Or, Op.BITWISE_OR], ("|", Level.BITS)),
    **dict.fromkeys([Op.SHL, Op.SHIFT_LEFT], ("<<", Level.BITS)),
    **dict.fromkeys([Op.SHR, Op.SHIFT_RIGHT], (">>", Level.BITS)),
    Op.BITWISE_XOR: ("^", Level.BITS),
}
_QUERIES = {
    Op.TARGET_ARCH_IS: TargetArch,
    Op.TARGET_OS_IS: TargetOS,
    Op.TARGET_HAS_FEATURE: TargetFeature,
}


class Speller:
    """Spells parts of `roots`. What is shared or long goes into a variable, by one of `lines`.

    So the text is linear in the number of nodes, and no line is deep enough to trouble the parser.
    `symbol` spells a Var, a Shape, or the array of a Call, and `fresh` makes up a variable.
    """

    def __init__(
        self,
        roots: Iterable[ir.Expr],
        symbol: Callable[[Any], Text],
        fresh: Callable[[], str],
        width: int = 72,
    ) -> None:
        self._symbol, self._fresh, self._width = symbol, fresh, width
        self._uses = Counter(roots)
        for node in ir.postorder(*self._uses, beneath=_operands):
            self._uses.update(_operands(node))
        self._texts: dict[ir.Expr, Text] = {}
        self.scatters: set[ir.Expr] = set()  # the other nodes of that kind are called gathers
        self.lines: list[str] = []

    def __call__(self, root: ir.Expr) -> Text:
        """For a place where a Python number stands for an int32 or a float32."""
        for node in ir.postorder(root, done=self._texts, beneath=_operands):
            excess = len(self._spelled(node).code) - self._width
            long = filter(self._is_long, dict.fromkeys(_operands(node)))
            for operand in sorted(long, key=self._length, reverse=True):
                if excess > 0:
                    excess -= self._length(operand)
                    self._name(operand)
                    excess += self._length(operand)
            self._texts[node] = self._spelled(node)
            if self._uses[node] > 1 and self._is_long(node):
                self._name(node)
        return self._texts[root]

    def typed(self, root: ir.Expr) -> Text:
        """Never a Python number."""
        return Text(_typed(root)) if isinstance(root, ir.Const) else self(root)

    def words(self, line: Line, values: Sequence[ir.Expr]) -> list[str]:
        """The arguments that make a message."""
        rest = iter(values)
        return [
            f"hl.Expr({quoted(word)})" if isinstance(word, str) else self(next(rest)).code
            for word in line
        ]

    def _length(self, node: ir.Expr) -> int:
        return len(self._texts[node].code)

    def _is_long(self, node: ir.Expr) -> bool:
        return bool(_operands(node)) and self._length(node) > self._width // 3

    def _name(self, node: ir.Expr) -> None:
        text, variable = self._texts[node], self._fresh()
        self.lines.append(f"{variable} = {text.code}")
        self._texts[node] = Text(variable, is_reference=text.is_reference)

    def _spelled(self, node: Any) -> Text:
        operands = _operands(node)
        match node:
            case ir.Const(type_):
                is_plain = type_ in (ir.INT32, ir.FLOAT32)
                return Text((is_plain and _number(node)) or _typed(node))
            case ir.Var() | ir.Shape():
                return self._symbol(node)
            case ir.Call():
                return self._read(node)
            case ir.Cast(type_, value):
                name = cast_text(type_) if _has_short_cast(type_) else ""
                return _call(name or "hl.cast", *[type_text(type_)] * (not name), self.typed(value))
            case ir.Reinterpret(type_, value):
                return _call("hl.reinterpret", type_text(type_), self(value))
            case ir.Sub(_, b) if len(operands) == 1:
                return Text(f"-{self.typed(b).at(Level.ATOM)}", Level.UNARY)
            case ir.Max() if len(operands) == 3:
                return _call("hl.clamp", *(self._beside(one, operands[0]) for one in operands))
            case ir.Min() | ir.Max():
                return _call(f"hl.{type(node).__name__.lower()}", *map(self, operands))
            case ir.Not(a):
                return _call("hl.logical_not", self(a))
            case ir.Select(condition, a, b):
                first, second = self._beside(a, b), self._beside(b, a)
                last = second.as_expr if first.is_reference else second
                return _call("hl.select", self(condition), first, last)
            case ir.Effect():
                return self._effect(node)
            case ir.Intrinsic(op=op) if op not in _INFIX:
                return self._function(node)
        return self._infix(node, *operands)

    def _beside(self, node: ir.Expr, other: ir.Expr) -> Text:
        """A Python int takes the type of an Expr beside it."""
        if isinstance(node, ir.Const) and not isinstance(other, ir.Const):
            return Text(_number(node) or _typed(node))
        return self(node)

    def _infix(self, node: ir.Expr, a: ir.Expr, b: ir.Expr) -> Text:
        sign, level = _INFIX[node.op if isinstance(node, ir.Intrinsic) else type(node)]
        if sign in ("<", "<=") and isinstance(a, ir.Const) and not isinstance(b, ir.Const):
            sign, a, b = sign.replace("<", ">"), b, a
        adapts = level in (Level.SUM, Level.PRODUCT) and not isinstance(b, ir.Const)
        left = self._beside(a, b) if adapts else self.typed(a)
        right = Text(_number(b) or _typed(b)) if isinstance(b, ir.Const) else self(b)
        if level is Level.BITS:
            is_chain = type(a) is type(node) and sign in "&|" and node.type.is_bool
            sides = left.at(level if is_chain else Level.UNARY), right.at(Level.UNARY)
        else:
            sides = left.at(max(level, Level.SUM)), right.at(max(level + 1, Level.SUM))
        return Text(f" {sign} ".join(sides), level)

    def _read(self, node: ir.Call) -> Text:
        array, site = self._symbol(node.array), [*map(self, node.coordinates)]
        # A Buffer gives the element itself for a subscript of numbers.
        if not array.is_reference and all(isinstance(at, ir.Const) for at in node.coordinates):
            site[:1] = [Text(f"hl.Expr({site[0].code})" if site else "hl._")]
        code = f"{array.code}[{subscript(site)}]"
        if node.array.types[1:]:
            return Text(f"{code}[{node.component}]")
        return Text(code, is_reference=array.is_reference)

    def _effect(self, node: ir.Effect) -> Text:
        assert isinstance(node.action, (Print, RequirementFailure))
        _, *words = self.words(node.action.line, node.args)
        test, value, *_ = map(self, _operands(node))
        if isinstance(node.action, RequirementFailure):
            return _call("hl.require", test, value, *words)
        if node.condition is ir.TRUE:
            return _call("hl.print", value, *words)
        return _call("hl.print_when", test, value, *words)

    def _function(self, node: ir.Intrinsic) -> Text:
        op, type_, name = node.op, type_text(node.type), f"hl.{node.op.value}"
        # Some functions fit a Python int to another operand, and some take it for an exponent.
        args = [*map(self.typed if "shift" in name else self, node.args)]
        match op, node.args:
            case Op.BITWISE_NOT, (a,):
                return Text(f"~{self.typed(a).at(Level.ATOM)}", Level.UNARY)
            case Op.SATURATING_CAST, _ if node.type.is_integer and _has_short_cast(node.type):
                return _call(f"{cast_text(node.type)}_sat", *args)
            case Op.SATURATING_CAST | Op.EXTRACT_BITS | Op.UNDEF, _:
                return _call(name, type_, *args)
            case Op.MUX, _:
                return _call(name, args[0], _list(args[1:]))
            case Op.CONCAT_BITS, _:
                return _call(name, _list(args))
            case Op.SCATTER_GATHER, _:
                return _call("hl.scatter" if node in self.scatters else "hl.gather", _list(args))
            case Op.MEMOIZE_TAG, _:
                return _call("hl.memoize_tag", *args)
            case Op.TARGET_NATURAL_VECTOR_SIZE, (zero,):
                return _call(name, type_text(zero.type))
            case _, (ir.Const(_, number),) if op in _QUERIES:
                return _call(name, f"hl.{_QUERIES[op].__name__}.{_QUERIES[op](number).name}")
        return _call(name, *args)


def _operands(node: ir.Expr) -> Sequence[ir.Expr]:
    """The nodes that its Python mentions, each as often as it does."""
    match node:
        case ir.Call(_, coordinates):
            return coordinates
        case ir.Sub(a, b) if a is ir.const(node.type, 0):
            return (b,)
        case ir.Max(ir.Min(value, high), low) if not isinstance(value, ir.Const):
            return value, low, high
        case ir.Effect(value, condition, RequirementFailure(), args):
            holds = condition.a if isinstance(condition, ir.Not) else ir.Not(condition)
            return holds, value, *args
        case ir.Effect(value, condition, _, args):
            return condition, value, *args
        case ir.Intrinsic(type_, Op.SHL | Op.SHR, (a, amount)) if not isinstance(amount, ir.Const):
            # A signed amount would ask for a shift that may go either way.
            given = amount.value if isinstance(amount, ir.Cast) else amount
            is_unsigned = given.type.code is ir.TypeCode.UINT and given.type.bits <= type_.bits
            return a, given if is_unsigned else cast(unsigned(type_), amount)
    return node.children


def _has_short_cast(type_: ir.Type) -> bool:
    return not (type_.is_bool or type_.is_half)


def _number(node: ir.Const) -> str:
    """A Python number that has this value beside an Expr of its type, if there is a short one."""
    type_, value = node.type, node.value
    if type_ is ir.FLOAT32:
        return repr(value) if math.isfinite(value) and repr(value) == digits(type_, value) else ""
    fits = type_.is_integer and not type_.is_bool and ir.INT32.min <= value <= ir.INT32.max
    return str(value) if fits else ""


def _typed(node: ir.Const) -> str:
    type_, value = node.type, node.value
    if type_ is ir.HANDLE:
        return "hl.user_context_value()"
    if type_.is_half:
        return f"hl.cast({type_text(type_)}, hl.f32({digits(ir.FLOAT32, value)}))"
    return f"{'hl.Expr' if type_.is_bool else cast_text(type_)}({digits(type_, value)})"


def digits(type_: ir.Type, value: float) -> str:
    """The shortest Python number that rounds to `value` in a type."""
    if not type_.is_float:
        return str(bool(value) if type_.is_bool else value)
    if not math.isfinite(value):
        return f'float("{"-" * (math.copysign(1, value) < 0)}{abs(value)}")'
    rounded = (float(f"{value:.{count}g}") for count in range(1, 18))
    return repr(next((one for one in rounded if type_.round(one) == value), value))


def quoted(text: str) -> str:
    """A string literal, in double quotes unless it holds some."""
    literal = repr(text)
    return literal if '"' in text or "'" in text else f'"{literal[1:-1]}"'


def subscript(site: Sequence[Text]) -> str:
    return site[0].as_expr if len(site) == 1 else ", ".join(at.code for at in site) or "()"


def _call(function: str, *args: Text | str) -> Text:
    return Text(f"{function}({', '.join(a if isinstance(a, str) else a.code for a in args)})")


def _list(items: Iterable[Text]) -> str:
    return f"[{', '.join(item.code for item in items)}]"
