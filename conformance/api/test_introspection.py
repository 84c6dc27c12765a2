"""Asking Funcs, Vars and RDoms what they are, and the small conveniences for building them."""

from conformance.api.lines import Raises, check_line, table

DEFINED = "r = hl.RDom([(1, 3)], 'r'); f[x] = (x + 1, 5); f[r.x] = (r.x * 2, 7)"
SINGLE = "r = hl.RDom([(1, 3)], 'r'); f[x] = x + 1; f[r.x] = r.x * 2"


def text(exprs):
    """What each prints as, without its type."""
    return [str(expr).partition(": ")[2][:-1] for expr in exprs]


@table(
    {
        f"{SINGLE}; (f.dimensions(), f.has_update_definition(), f.num_update_definitions())": (
            (1, True, 1)
        ),
        f"{SINGLE}; text([f.value(), *f.update_args(), f.update_value()])": [
            *("(x + 1)", "r$x", "(r$x*2)")
        ],
        f"{SINGLE}; [rvar.name() for rvar in f.rvars()]": ["r$x"],
        f"{DEFINED}; (text(f.values()), text(f.update_values()))": (
            (["(x + 1)", "5"], ["(r$x*2)", "7"])
        ),
        f"{DEFINED}; f.value()": Raises("multiple|Tuple"),
        f"{DEFINED}; (isinstance(f[x], hl.FuncRef), isinstance(f[x][1], hl.FuncTupleElementRef), "
        "f[x][1].index())": (True, True, 1),
        f"{SINGLE}; s = f.update(); (isinstance(s, hl.Stage), s.name()[len(f.name()):])": (
            (True, ".update(0)")
        ),
        f"{SINGLE}; f.update().dump_argument_list()": "Vars: r$x __outermost\n",
        f"{SINGLE}; f.set_estimate(x, 0, 4).set_estimates([(0, 4)]).name() == f.name()": True,
    }
)
def test_funcs(hl, line, outcome):
    check_line(hl, line, outcome, text=text)


@table(
    {
        "r = hl.RDom([(1, 3), (4, 5)]); (r.dimensions(), r.defined(), hl.RDom().defined())": (
            2,
            1,
            0,
        ),
        "r = hl.RDom([(1, 3)]); (r.same_as(r), r.same_as(hl.RDom([(1, 3)])))": (True, False),
        "r = hl.RDom([(1, 3), (4, 5)]); hl.evaluate((r.y.min(), r.y.extent()))": (4, 5),
        "(hl.Var.implicit(2).name(), hl.Var.outermost().name())": ("_2", "__outermost"),
        "[(v.is_implicit(), v.is_placeholder()) for v in (x, hl._0)]": [(0, 0), (1, 0)],
        "[getattr(hl, f'_{k}').implicit_index() for k in range(10)]": [*range(10)],
    }
)
def test_variables(hl, line, outcome):
    check_line(hl, line, outcome)


SATURATED = "hl.i8_sat, hl.i16_sat, hl.i32_sat, hl.i64_sat"


@table(
    {
        "listed(hl.lambda_func(x, y, x + 10 * y).realize([2, 2]))": [[0, 1], [10, 11]],
        "hl.evaluate(hl.hypot(3.0, 4.0))": 5,
        "hl.evaluate((hl.Expr(1) < 2).logical_not())": False,
        "f[x] = hl.select(x < 1, 9, hl.likely_if_innermost(x)); listed(f.realize([3]))": [9, 1, 2],
        f"hl.evaluate([cast(hl.f32(-(2.0**70))) for cast in ({SATURATED})])": (
            (-(2**7), -(2**15), -(2**31), -(2**63))
        ),
        f"hl.evaluate([cast(hl.f32(2.0**70)) for cast in ({SATURATED.replace('.i', '.u')})])": (
            (2**8 - 1, 2**16 - 1, 2**32 - 1, 2**64 - 1)
        ),
    }
)
def test_conveniences(hl, line, outcome):
    check_line(hl, line, outcome)
