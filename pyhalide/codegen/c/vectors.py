"""C for operations on vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhalide.codegen.c import helpers
from pyhalide.codegen.c.nodes import Guess, Instruction, Saturate
from pyhalide.codegen.c.ranges import holds, lane_range
from pyhalide.codegen.c.registers import Registers, Vector
from pyhalide.codegen.c.scalars import OPERATORS, not_lowered, truncated_through
from pyhalide.codegen.c.source import commas, literal, signed, unsigned
from pyhalide.codegen.types import scalar_name
from pyhalide.ir import (
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    LIBM_OPS,
    UINT32,
    Broadcast,
    Cast,
    Comparison,
    Const,
    Div,
    Expr,
    Intrinsic,
    Logical,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Op,
    Ramp,
    Reinterpret,
    Select,
    Shuffle,
    Type,
)


def _multiplier(node: Mul) -> str | None:
    """The x86 instruction for a product that gcc would spell out in shifts and adds."""
    if node.type.is_float:
        return None
    are_short = holds(INT16, *map(lane_range, node.children))
    if node.type.bits == 64:
        ends = [end for factor in node.children for end in lane_range(factor)]
        for mnemonic, half in (("vpmuldq", INT32), ("vpmuludq", UINT32)):
            if half.min <= min(ends) and max(ends) <= half.max:
                return mnemonic
        return None
    match node:
        case Mul(_, Broadcast(Const(value=by))) | Mul(Broadcast(Const(value=by))):
            if node.type.bits == 16 and by.bit_count() > 1:
                return "vpmullw"
            if node.type.bits == 32:
                return None if by.bit_count() <= 2 else "vpmaddwd" if are_short else "vpmulld"
    return "vpmaddwd" if node.type.bits == 32 and are_short else None


class Vectors(Registers):
    """Emits the nodes that have vector operands or results, apart from loads."""

    def operation(self, node: Expr, operands: Sequence[Any]) -> Vector | str:
        """`operands` has a Vector, or the text of a scalar, for each child."""
        element, lanes = node.type.element, node.type.lanes
        match node:
            case Broadcast():
                return self.splat(element, lanes, operands[0])
            case Ramp():
                base, stride = (self.broadcast(element, lanes, x) for x in operands)
                steps = self.constant(element, [element.wrap(i) for i in range(lanes)])
                return self.map(element, "{0} + {1} * {2}", base, stride, steps)
            case Shuffle():
                return self._shuffle(node, operands)
            case Cast():
                return self._cast(operands[0], node.value.type.element, element)
            case Reinterpret():
                return operands[0] if element.is_bool else self.reinterpret(operands[0], element)
            case Comparison():
                return self._compare(node, *operands)
            case Logical():
                a, b = self._alike(operands)
                return self.map(a.element, f"{{0}} {OPERATORS[type(node)]} {{1}}", a, b)
            case Not():
                return self.map(operands[0].element, "~{0}", *operands)
            case Select():
                sides = self._alike(operands[1:]) if element.is_bool else operands[1:]
                return self._select(operands[0], *sides)
            case Min() | Max():
                which = type(node).__name__.lower()
                function = helpers.extremum(self.unit, which, element, operands[0].width)
                return self.map(element, f"{function}({{0}}, {{1}})", *operands)
            case Mul() if (mnemonic := _multiplier(node)) and self.target.has(mnemonic):
                return self._multiply(node, mnemonic, *operands)
            case Div() if element.is_float:
                return self.map(element, "{0} / {1}", *operands)
            case Div() | Mod() if element.is_integer:
                return self._divide(node, *operands)
            case Instruction(mnemonic=mnemonic):
                function = helpers.instruction(self.unit, mnemonic, element, operands[0].width)
                return self.map(element, f"{function}({{0}}, {{1}})", *operands)
            case Guess(op=op):
                guess, *operands = operands
                exact = helpers.libm(self.unit, op, len(operands))
                return self._lane_by_lane(exact, operands, guess)
            case Saturate():
                return self._saturate(operands[0], element)
            case Intrinsic():
                return self._intrinsic(node, operands)
        if operator := OPERATORS.get(type(node)):
            return self.map(element, f"{{0}} {operator} {{1}}", *operands)
        raise not_lowered(node)

    def splat(self, element: Type, lanes: int, scalar: str) -> Vector:
        """Like `broadcast`, and for bools too."""
        if not element.is_bool:
            return self.broadcast(element, lanes, scalar)
        size = min(max(self.target.register_bytes >> (lanes - 1).bit_length(), 1), 4)
        mask = INT8.with_bits(8 * size)
        return self.broadcast(mask, lanes, f"({scalar_name(mask)})-{scalar}")

    def _alike(self, masks: Sequence[Vector]) -> list[Vector]:
        """Masks with lanes of one size."""
        smallest = min((mask.element for mask in masks), key=lambda element: element.bits)
        return [self.convert_integers(mask, smallest) for mask in masks]

    def _shuffle(self, node: Shuffle, operands: Sequence[Vector | str]) -> Vector | str:
        element = node.type.element
        vectors = [x if isinstance(x, Vector) else self.splat(element, 1, x) for x in operands]
        result = self.shuffle(self._alike(vectors) if element.is_bool else vectors, node.picks)
        if result.lanes > 1:
            return result
        lane = f"{result.pieces[0]}[0]"
        return self.body.let(scalar_name(element), f"{lane} & 1" if element.is_bool else lane)

    def _compare(self, node: Comparison, a: Vector, b: Vector) -> Vector:
        if node.a.type.is_bool:
            b, a = self._alike([a, b])  # true is -1 in a mask, so the order is reversed
        return self.map(signed(a.element), f"({{T}})({{0}} {OPERATORS[type(node)]} {{1}})", a, b)

    def _select(self, condition: Vector | str, a: Vector, b: Vector) -> Vector:
        if isinstance(condition, str):
            return self.map(a.element, f"{condition} ? {{0}} : {{1}}", a, b)
        mask = self.convert_integers(condition, signed(a.element))
        function = helpers.blend(self.unit, a.element, a.width)
        return self.map(a.element, f"{function}({{0}}, {{1}}, {{2}})", mask, a, b)

    def _multiply(self, node: Mul, mnemonic: str, a: Vector, b: Vector) -> Vector:
        if mnemonic != "vpmaddwd":
            function = helpers.product(self.unit, mnemonic, a.element, a.width)
            return self.map(a.element, f"{function}({{0}}, {{1}})", a, b)
        # It adds the products of both halves of each lane, so one high half must be 0.
        if all(lane_range(factor)[0] < 0 for factor in node.children):
            a, b = (b, a) if isinstance(node.a, Broadcast) else (a, b)
            b = self.map(b.element, "{0} & 0xFFFF", b)
        function = helpers.instruction(self.unit, mnemonic, a.element, a.width)
        return self.map(a.element, f"{function}({{0}}, {{1}})", a, b)

    def _divide(self, node: Div | Mod, a: Vector, b: Vector) -> Vector:
        which, element = type(node).__name__.lower(), a.element
        match node.b:
            case Broadcast(Const(value=by)) if by:
                if element.bits == 8 and by.bit_count() > 1:  # no target multiplies bytes
                    a = self.convert_integers(a, element.with_bits(16))
                is_natural = lane_range(node.a)[0] >= 0
                function = helpers.division_by(self.unit, which, a.element, a.width, by, is_natural)
                return self.convert_integers(self.map(a.element, function + "({0})", a), element)
        if element.max > INT32.max:
            return self._lane_by_lane(helpers.division(self.unit, which, element), (a, b))
        real = FLOAT32 if element.bits <= 16 else FLOAT64
        a, b = (self.convert_integers(vector, INT32) for vector in (a, b))
        result = self._quotient(a, b, real)
        if isinstance(node, Mod):
            result = self.map(INT32, "{0} - {1} * {2}", a, result, b)
        return self.convert_integers(self.map(INT32, "{0} & ({T})({1} != 0)", result, b), element)

    def _quotient(self, a: Vector, b: Vector, real: Type) -> Vector:
        """Of int32s, by floats with digits to spare: few targets divide vectors of integers."""
        natural = self._convert(self.map(INT32, "{0} ^ ({0} >> 31)", a), real)
        size = self._abs(self._convert(b, real), real)
        whole = self._convert(self.map(real, "{0} / {1}", natural, size), INT32)
        return self.map(INT32, "({0} ^ ({1} >> 31) ^ ({2} >> 31)) - ({2} >> 31)", whole, a, b)

    def _cast(self, vector: Vector, old: Type, new: Type) -> Vector:
        if old.is_bool:
            if new.is_bool:
                return vector
            old = INT32 if new.is_float else signed(new)
            vector = self.map(old, "-{0}", self.convert_integers(vector, old))
        if new.is_float:
            if old.bits < 32:
                vector = self.convert_integers(vector, INT32)
            return self._convert(vector, new)
        if old.is_float:
            vector = self._convert(vector, truncated_through(new))
        if new.is_bool:
            return self.map(signed(vector.element), "-(({T}){0} & 1)", vector)
        return self.convert_integers(vector, new)

    def _saturate(self, vector: Vector, element: Type) -> Vector:
        width, pieces = 2 * vector.width, vector.pieces
        name = self.unit.type(element, width)
        function = helpers.packing(self.unit, element, width)
        pairs = [(pieces[n], pieces[n : n + 2][-1]) for n in range(0, len(pieces), 2)]
        packed = tuple(self.body.let(name, f"{function}({a}, {b})") for a, b in pairs)
        return self.regroup(Vector(element, vector.lanes, width, packed))

    def _convert(self, vector: Vector, new: Type) -> Vector:
        """Between types of 32 or 64 bits, at least one of which is a float."""
        width = min(vector.width, self.target.width(new, vector.lanes))
        helper = helpers.to_float if new.is_float else helpers.truncation
        template = helper(self.unit, vector.element, new, width) + "({0})"
        return self.regroup(self.map(new, template, self.regroup(vector, width)))

    def _intrinsic(self, node: Intrinsic, operands: Sequence[Vector]) -> Vector:
        op, element = node.op, node.type.element
        if operator := OPERATORS.get(op):
            return self.map(element, f"{{0}} {operator} {{1}}", *operands)
        if op in LIBM_OPS:
            return self._lane_by_lane(helpers.libm(self.unit, op, len(operands)), operands)
        if op is Op.SQRT or op in helpers.ROUNDINGS:
            function = helpers.root_or_rounding(self.unit, op, element, operands[0].width)
            return self.map(element, f"{function}({{0}})", *operands)
        if op is Op.BITWISE_NOT:
            return self.map(element, "~{0}", *operands)
        if op is Op.ABS:
            return self._abs(operands[0], element)
        if op in (Op.SHL, Op.SHR):
            return self._shift(node, *operands)
        raise not_lowered(node)

    def _abs(self, vector: Vector, result: Type) -> Vector:
        element = vector.element
        if element.is_float:
            bits = signed(element)
            cleared = f"({self.unit.type(bits, vector.width)}){{0}} & {literal(bits, bits.max)}"
            return self.map(result, f"({{T}})({cleared})", vector)
        if not element.is_signed:
            return vector
        if self.target.has("vpabs") and element.bits < 64:
            function = helpers.magnitude(self.unit, element, vector.width)
            return self.map(result, f"({{T}}){function}({{0}})", vector)
        sign = self.map(element, "({T})({0} < 0)", vector)
        return self.map(result, "({T})(({0} ^ {1}) - {1})", vector, sign)

    def _shift(self, node: Intrinsic, value: Vector, amount: Vector) -> Vector:
        element = value.element
        # One amount for all lanes is cheaper on every target.
        count = "{1}[0]" if isinstance(node.args[1], Broadcast) else "{1}"
        count = f"({count} & {element.bits - 1})"
        if node.op is Op.SHR:
            return self.map(element, f"{{0}} >> {count}", value, amount)
        bits = [self.reinterpret(vector, unsigned(element)) for vector in (value, amount)]
        return self.map(element, f"({{T}})({{0}} << {count})", *bits)

    def _lane_by_lane(
        self, function: str, operands: Sequence[Vector], guess: Vector | None = None
    ) -> Vector:
        element, lanes, width, _ = operands[0]
        each = helpers.lane_by_lane(self.unit, function, element, width, len(operands))
        if guess:
            each = helpers.unless_guessed(self.unit, each, width, len(operands))
            operands = [guess, *operands]

        def piece(_: str, span: range) -> str:
            pieces = commas(vector.pieces[span.start // width] for vector in operands)
            return f"{each}({len(span)}, {pieces})"

        return self.build(element, lanes, piece)
