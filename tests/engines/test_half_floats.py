"""Every operation on float16 and bfloat16 gives the same bits on every engine."""

import itertools

import numpy as np
import pytest

import pyhalide as hl

POINTS = 96
FORMULAS = """
    a % b; a // b; -a; a**3; a**b; a * 0; a + 0; a / 3; (a + 1) + 1; a == b; a <= b
    hl.lerp(a, b, c); hl.lerp(a, b, hl.u8(x)); hl.lerp(hl.u8(x), hl.u8(7), hl.clamp(c, 0, 1))
    hl.absd(a, b); hl.abs(a); hl.max(hl.min(a, b), a); hl.mux(x % 3, [a, b, c])
    hl.i8_sat(a); hl.u64_sat(a); hl.saturating_cast(half, x * 1000); hl.widening_add(a, b)
    hl.fract(a); hl.ceil(a); hl.round(a); hl.hypot(a, b); hl.atan2(a, b); hl.log(a); hl.is_inf(a)
    hl.cast(hl.BFloat(16), a); hl.cast(hl.Float(16), a); hl.cast(half, hl.u32(x) * 40000001)
    hl.extract_bits(hl.UInt(8), a, 7); hl.reinterpret(half, hl.u16(x * 150)) * b
    hl.cast(half, hl.f32(0.1)) * hl.cast(half, 3) + a; hl.sin(hl.cast(half, 2))
    hl.sum(row[r + x % 8]); hl.argmin(row[r + x % 8])[0]
"""


@pytest.mark.parametrize(("half", "infinity"), [(hl.Float(16), 0x7C00), (hl.BFloat(16), 0x7F80)])
def test_the_engines_agree(half, infinity):
    bits = np.random.default_rng(1).integers(0, 2**16, (POINTS, 3)).astype(np.uint16)
    bits[:27] = list(itertools.product([0x8000, 1, infinity], repeat=3))
    bits[64:] = bits[64:] & 0x87FF | 0x3C00  # close in size, so that sums round
    x, f = hl.Var("x"), hl.Func("f")
    rows = [
        hl.lambda_func(x, hl.reinterpret(half, hl.Buffer(bits)[k, x])).realize([POINTS])
        for k in range(3)
    ]
    scope = {"hl": hl, "half": half, "x": x, "r": hl.RDom([(0, 4)]), "row": rows[0]}
    scope |= {name: row[x] for name, row in zip("abc", rows, strict=True)}
    formulas = [one.strip() for one in FORMULAS.strip().replace("\n", ";").split(";")]
    exprs = (eval(formula, scope) for formula in formulas)
    f[x] = tuple(hl.f64(expr) if expr.type().is_float() else expr for expr in exprs)
    f.vectorize(x, 8)

    def results(engine):
        """As text, in which the zeros differ and the NaNs do not."""
        texts = (str(np.asarray(one).tolist()) for one in f.realize([POINTS], engine=engine))
        return dict(zip(formulas, texts, strict=True))

    expected = results("algorithm")
    for engine in ("reference", "vm", "native"):
        assert results(engine) == expected, engine
