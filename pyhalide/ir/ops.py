"""The operations that an `Intrinsic` can apply. All work lane by lane."""

from __future__ import annotations

import enum


class Op(enum.Enum):
    """Unless a comment says otherwise, the operands have the type of the result."""

    # Primitives: every engine implements these.
    BITWISE_AND = "bitwise_and"  # not on bools, which have And, Or, NE and Not
    BITWISE_OR = "bitwise_or"
    BITWISE_XOR = "bitwise_xor"
    BITWISE_NOT = "bitwise_not"
    # An amount outside 0 .. bits - 1 gives poison; the fast engines use its low bits.
    SHL = "shl"  # drops the bits that leave, in every type
    SHR = "shr"  # arithmetic if the type is signed
    ABS = "abs"  # of a signed integer it is unsigned; of a float it clears the sign bit
    POPCOUNT = "popcount"
    COUNT_LEADING_ZEROS = "count_leading_zeros"  # of zero, the type's width
    COUNT_TRAILING_ZEROS = "count_trailing_zeros"
    SQRT = "sqrt"
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"  # ties go to even
    TRUNC = "trunc"

    # Primitives that are the C library's double function of that name, rounded to the type.
    SIN = "sin"
    COS = "cos"
    TAN = "tan"
    ASIN = "asin"
    ACOS = "acos"
    ATAN = "atan"
    ATAN2 = "atan2"
    SINH = "sinh"
    COSH = "cosh"
    TANH = "tanh"
    ASINH = "asinh"
    ACOSH = "acosh"
    ATANH = "atanh"
    LIBM_ERF = "libm_erf"
    LIBM_EXP = "libm_exp"
    LIBM_LOG = "libm_log"
    LIBM_POW = "libm_pow"

    # Markers, which lowering removes.
    LIKELY = "likely"  # its operand, with a hint for loop partitioning
    UNSAFE_PROMISE_CLAMPED = "unsafe_promise_clamped"  # (v, low, high): v, on the user's word
    UNDEF = "undef"  # no operands; a store of a value that depends on it is skipped
    # Its k-th operand in the k-th of the simultaneous stores of an update: see `Definition.stores`.
    SCATTER_GATHER = "scatter_gather"
    MEMOIZE_TAG = "memoize_tag"  # (v, *keys): v; a memoized Func's key has `keys` in place of v
    STRICT_FLOAT = "strict_float"  # its operand, whose float operations are never relaxed

    # Composites, which `expansions.expand` defines in terms of other nodes. Scalars only.
    EXP = "exp"
    LOG = "log"
    POW = "pow"
    ERF = "erf"
    FAST_EXP = "fast_exp"
    FAST_LOG = "fast_log"
    FAST_POW = "fast_pow"
    FAST_SIN = "fast_sin"
    FAST_COS = "fast_cos"
    FAST_INVERSE = "fast_inverse"
    FAST_INVERSE_SQRT = "fast_inverse_sqrt"
    IS_NAN = "is_nan"  # these three give bool
    IS_INF = "is_inf"
    IS_FINITE = "is_finite"
    SHIFT_LEFT = "shift_left"  # the amount has either signedness; a negative one shifts right
    SHIFT_RIGHT = "shift_right"
    ABSD = "absd"  # |a - b|, unsigned for integers
    LERP = "lerp"  # (a, b, weight); the weight is a float, or a fraction of an unsigned maximum
    MUX = "mux"  # (i, v0, v1, ...): the last value if the integer i is out of range
    SATURATING_CAST = "saturating_cast"  # from any type; NaN gives 0
    DIV_ROUND_TO_ZERO = "div_round_to_zero"  # these two give 0 for a divisor of 0
    MOD_ROUND_TO_ZERO = "mod_round_to_zero"

    __hash__ = object.__hash__  # Enum's own is written in Python, and interning calls it often


def _between(first: Op, last: Op) -> frozenset[Op]:
    ops = list(Op)
    return frozenset(ops[ops.index(first) : ops.index(last) + 1])


LIBM_OPS = _between(Op.SIN, Op.LIBM_POW)
COMPOSITE_OPS = _between(Op.EXP, list(Op)[-1])
