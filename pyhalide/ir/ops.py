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
    MEMOIZE_TAG = "memoize_expr"  # (v, *keys): v; a memoized Func's key has `keys` in place of v
    STRICT_FLOAT = "strict_float"  # its operand; a pipeline that holds one never relaxes floats
    EXTRACT_BITS = "extract_bits"  # (v, lowest): from that bit of any v up, and 0 outside it
    CONCAT_BITS = "concat_bits"  # of narrower values of one type, the least significant first
    # These eight convert both operands to the type of the result. Shifts go either way.
    WIDENING_ADD = "widening_add"
    WIDENING_SUB = "widening_sub"
    WIDENING_MUL = "widening_mul"
    WIDENING_SHIFT_LEFT = "widening_shift_left"
    WIDENING_SHIFT_RIGHT = "widening_shift_right"
    WIDEN_RIGHT_ADD = "widen_right_add"
    WIDEN_RIGHT_SUB = "widen_right_sub"
    WIDEN_RIGHT_MUL = "widen_right_mul"
    # These nine work on integers as if nothing overflowed. Rounding takes a half upwards.
    SATURATING_ADD = "saturating_add"
    SATURATING_SUB = "saturating_sub"
    HALVING_ADD = "halving_add"
    HALVING_SUB = "halving_sub"  # a negative result wraps in an unsigned type
    ROUNDING_HALVING_ADD = "rounding_halving_add"
    ROUNDING_SHIFT_LEFT = "rounding_shift_left"  # either way; to the left it is a plain shift
    ROUNDING_SHIFT_RIGHT = "rounding_shift_right"
    MUL_SHIFT_RIGHT = "mul_shift_right"  # (a, b, unsigned amount), saturated
    ROUNDING_MUL_SHIFT_RIGHT = "rounding_mul_shift_right"

    # Composites with no expansion of their own: they are replaced before any engine runs.
    # Its k-th operand in the k-th of the simultaneous stores of an update: see `Definition.stores`.
    SCATTER_GATHER = "scatter_gather"
    RANDOM = "random"  # ([seed,] tag): a uint32, once it is known what it is drawn for
    TARGET_ARCH_IS = "target_arch_is"  # these three take the number of an enum's member
    TARGET_OS_IS = "target_os_is"
    TARGET_HAS_FEATURE = "target_has_feature"
    TARGET_BITS = "target_bits"
    TARGET_NATURAL_VECTOR_SIZE = "target_natural_vector_size"  # (a zero of the type in question)

    __hash__ = object.__hash__  # Enum's own is written in Python, and interning calls it often


def _between(first: Op, last: Op) -> frozenset[Op]:
    ops = list(Op)
    return frozenset(ops[ops.index(first) : ops.index(last) + 1])


LIBM_OPS = _between(Op.SIN, Op.LIBM_POW)
COMPOSITE_OPS = _between(Op.EXP, list(Op)[-1])
NARROWING_OPS = _between(Op.SATURATING_ADD, Op.ROUNDING_MUL_SHIFT_RIGHT)
