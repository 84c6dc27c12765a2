"""Math functions."""

from __future__ import annotations

from collections.abc import Callable

from pyhalide import ir
from pyhalide.api import arithmetic
from pyhalide.api.arithmetic import as_float, describe, intrinsic
from pyhalide.api.choices import match_constants
from pyhalide.api.context import refuse, warn
from pyhalide.api.expr import Expr, ExprLike, node_of, wrap
from pyhalide.ir import Op

Unary = Callable[[ExprLike], Expr]


def _function(op: Op, build: Callable[[Op, ir.Expr], ir.Expr], doc: str) -> Unary:
    def apply(value: ExprLike) -> Expr:
        return wrap(build(op, node_of(value)), value)

    apply.__name__ = apply.__qualname__ = op.value
    apply.__doc__ = doc
    return apply


def _of_float(op: Op, node: ir.Expr) -> ir.Expr:
    return intrinsic(op, as_float(node))


def _of_any_float(op: Op, node: ir.Expr) -> ir.Expr:
    return arithmetic.cast(node.type if node.type.is_float else ir.FLOAT32, _of_float(op, node))


def _of_float32(op: Op, node: ir.Expr) -> ir.Expr:
    if node.type is not ir.FLOAT32:
        refuse(
            f"{op.value} only works for Float(32), but {describe(node)}.", "Cast it with hl.f32."
        )
    return intrinsic(op, node)


def _as_float32(op: Op, node: ir.Expr) -> ir.Expr:
    return intrinsic(op, arithmetic.cast(ir.FLOAT32, node))


def _of_narrow_float(op: Op, node: ir.Expr) -> ir.Expr:
    if node.type not in (ir.FLOAT16, ir.FLOAT32):
        refuse(
            f"{op.value} only takes float16 or float32 arguments, but {describe(node)}.",
            "Cast it with hl.f32.",
        )
    return intrinsic(op, node)


def _test_of_float(op: Op, node: ir.Expr) -> ir.Expr:
    if not node.type.is_float:
        refuse(f"{op.value} only works for float, but {describe(node)}.", "Leave out the test.")
    return ir.Intrinsic(ir.BOOL, op, (as_float(node),))


def _count_of_bits(op: Op, node: ir.Expr) -> ir.Expr:
    arithmetic.require_integers(op.value, node)
    if node.type.is_bool:
        return node if op is Op.POPCOUNT else ir.Not(node)
    return intrinsic(op, node)


sqrt = _function(
    Op.SQRT, _of_float, "The square root. Integers become float32, as in all of these."
)
floor = _function(Op.FLOOR, _of_float, "The greatest whole number that is no greater, as a float.")
ceil = _function(Op.CEIL, _of_float, "The least whole number that is no less, as a float.")
round = _function(Op.ROUND, _of_any_float, "The nearest whole number, as a float. Ties go to even.")
trunc = _function(Op.TRUNC, _of_float, "The whole part, as a float.")
sin = _function(Op.SIN, _of_float, "The sine.")
cos = _function(Op.COS, _of_float, "The cosine.")
tan = _function(Op.TAN, _of_float, "The tangent.")
asin = _function(Op.ASIN, _of_float, "The inverse sine.")
acos = _function(Op.ACOS, _of_float, "The inverse cosine.")
atan = _function(Op.ATAN, _of_float, "The inverse tangent.")
sinh = _function(Op.SINH, _of_float, "The hyperbolic sine.")
cosh = _function(Op.COSH, _of_float, "The hyperbolic cosine.")
tanh = _function(Op.TANH, _of_float, "The hyperbolic tangent.")
asinh = _function(Op.ASINH, _of_float, "The inverse hyperbolic sine.")
acosh = _function(Op.ACOSH, _of_float, "The inverse hyperbolic cosine.")
atanh = _function(Op.ATANH, _of_float, "The inverse hyperbolic tangent.")
exp = _function(Op.EXP, _of_float, "e to this power.")
log = _function(Op.LOG, _of_float, "The natural logarithm.")
erf = _function(Op.ERF, _of_float32, "The error function of a float32.")
fast_exp = _function(Op.FAST_EXP, _of_float32, "A cheap approximation of `exp` for float32.")
fast_log = _function(Op.FAST_LOG, _of_float32, "A cheap approximation of `log` for float32.")
fast_sin = _function(Op.FAST_SIN, _as_float32, "A cheap approximation of `sin` in float32.")
fast_cos = _function(Op.FAST_COS, _as_float32, "A cheap approximation of `cos` in float32.")
fast_inverse = _function(Op.FAST_INVERSE, _of_narrow_float, "About 1 / value.")
fast_inverse_sqrt = _function(Op.FAST_INVERSE_SQRT, _of_narrow_float, "About 1 / sqrt(value).")
is_nan = _function(Op.IS_NAN, _test_of_float, "Whether a float is not a number.")
is_inf = _function(Op.IS_INF, _test_of_float, "Whether a float is infinite.")
is_finite = _function(Op.IS_FINITE, _test_of_float, "Whether a float is neither infinite nor NaN.")
popcount = _function(Op.POPCOUNT, _count_of_bits, "The number of bits that are set.")
count_leading_zeros = _function(
    Op.COUNT_LEADING_ZEROS, _count_of_bits, "The number of zeros above the highest set bit."
)
count_trailing_zeros = _function(
    Op.COUNT_TRAILING_ZEROS, _count_of_bits, "The number of zeros below the lowest set bit."
)


def logical_not(value: ExprLike) -> Expr:
    """The opposite of a bool."""
    return Expr(value).logical_not()


def pow(base: ExprLike, exponent: ExprLike) -> Expr:
    """`base ** exponent`. A constant int exponent multiplies in the type of the base."""
    return Expr(base) ** exponent


def fast_pow(base: ExprLike, exponent: ExprLike) -> Expr:
    """A cheap approximation of `pow` in float32, for a base that is not negative."""
    a, b = node_of(base), node_of(exponent)
    count = arithmetic.signed_constant(b)
    if count is not None:
        return wrap(arithmetic.integer_power(a, count), base)
    operands = (arithmetic.cast(ir.FLOAT32, node) for node in (a, b))
    return wrap(intrinsic(Op.FAST_POW, *operands), base, exponent)


def atan2(y: ExprLike, x: ExprLike) -> Expr:
    """The angle of the point (x, y), in the float type of `y`."""
    rise = as_float(node_of(y))
    return wrap(intrinsic(Op.ATAN2, rise, arithmetic.cast(rise.type, node_of(x))), y, x)


def hypot(x: ExprLike, y: ExprLike) -> Expr:
    """sqrt(x*x + y*y), with the squares in their operands' types."""
    x, y = Expr(x), Expr(y)
    return sqrt(x * x + y * y)


def fract(value: ExprLike) -> Expr:
    """value - trunc(value)."""
    value = Expr(value)
    return value - trunc(value)


def _magnitude_type(type_: ir.Type) -> ir.Type:
    return type_.with_code(ir.TypeCode.UINT) if type_.is_signed else type_


def abs(value: ExprLike) -> Expr:
    """The magnitude. That of an integer is unsigned."""
    node = node_of(value)
    if node.type.code is ir.TypeCode.UINT:
        warn("abs of an unsigned type is a no-op")
        return wrap(node, value)
    return wrap(ir.Intrinsic(_magnitude_type(node.type), Op.ABS, (node,)), value)


def absd(a: ExprLike, b: ExprLike) -> Expr:
    """The magnitude of a - b, without overflow. That of integers is unsigned."""
    operands = arithmetic.matched(node_of(a), node_of(b))
    type_ = _magnitude_type(operands[0].type)
    return wrap(ir.NE(*operands) if type_.is_bool else ir.Intrinsic(type_, Op.ABSD, operands), a, b)


def lerp(zero_value: ExprLike, one_value: ExprLike, weight: ExprLike) -> Expr:
    """Blends two values. The weight is a float, or a fraction of an unsigned type's maximum."""
    a, b = match_constants(node_of(zero_value), node_of(one_value))
    share = node_of(weight)
    if a.type is not b.type:
        refuse(
            f"Can't lerp between values of different types: {describe(a)} and {describe(b)}.",
            "Cast one of them.",
        )
    if share.type.is_signed:
        refuse(
            f"A lerp weight must be an unsigned integer or a float, but {describe(share)}.",
            "Cast the weight.",
        )
    if a.type.is_integer and a.type.bits > 32:
        refuse("Lerping between 64-bit integers is not supported.", "Cast them to float64.")
    is_float_constant = isinstance(share, ir.Const) and share.type.is_float
    if a.type.is_integer and is_float_constant and not 0 <= share.fields[1] <= 1:
        refuse(
            "Floating-point weight for lerp with integer arguments is not in the range [0.0, 1.0].",
            "Cast the values to a float type to extrapolate.",
        )
    return wrap(intrinsic(Op.LERP, a, b, share), zero_value, one_value, weight)


def _truncating(op: Op, unsigned: type[ir.Binary], a: ExprLike, b: ExprLike) -> Expr:
    x, y = arithmetic.matched(node_of(a), node_of(b))
    arithmetic.require_integers(op.value, x)
    node = intrinsic(op, x, y) if x.type.is_signed else arithmetic.binary(unsigned, x, y)
    return wrap(node, a, b)


def div_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """Integer division as in C. A divisor of zero gives zero."""
    return _truncating(Op.DIV_ROUND_TO_ZERO, ir.Div, a, b)


def mod_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder of `div_round_to_zero`, which has the sign of `a`."""
    return _truncating(Op.MOD_ROUND_TO_ZERO, ir.Mod, a, b)
