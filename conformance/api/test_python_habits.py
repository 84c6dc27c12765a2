"""What programs written for Halide lean on: its Python conversions, and its exact words."""

import numpy as np
import pytest

from conformance.api.lines import Differs, Raises, check_line, table
from conformance.api.support import listed


class Row:
    """A sequence by protocol alone, as a user's class for complex numbers is."""

    def __init__(self, *items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


PLANE = "f[x, y] = x + 10 * y"
SUM = "r = hl.RDom([(0, 4)]); f[x] = 0; f[x] += r.x"
TABLE = "b = buffer(hl, [[1, 2], [3, 4]])"


@table(
    {
        "f[x, y] = Row(x + 1, 2 * y); listed(f.realize([2, 1]))": ([[1, 2]], [[0, 0]]),
        "f[x] = hl.Tuple(Row(x, x + 1)); listed(f.realize([1]))": ([0], [1]),
        "f[Row(x, y)] = x; f.dimensions()": 2,
        f"{PLANE}; g[x] = f[Row(x, x)]; listed(g.realize([2]))": [0, 11],
        f"{PLANE}; g[x] = f[np.array([1, 2])] + f[range(2)]; listed(g.realize([1]))": [31],
        f"{PLANE}; g[x] = f[(x + d for d in (1, 2))]; listed(g.realize([1]))": [21],
        "f[x] = hl.mux(x, np.array([5, 7])) + hl.mux(x, range(2)); listed(f.realize([2]))": [5, 8],
        "f[x] = hl.mux(x, (x * k for k in (5, 7))); listed(f.realize([2]))": [0, 7],
        "f[x] = x; f[hl.scatter(range(2))] = hl.gather(f[1 - k] for k in range(2)); "
        "listed(f.realize([2]))": [1, 0],
        f"{PLANE}; listed(f.realize(map(int, '21')))": [[0, 1]],
        f"{PLANE}; listed(f.tile(Row(x, y), Row(xi, u), Row(2, 2)).realize([2, 2]))[1]": [10, 11],
        f"{SUM}; g = f.update().rfactor(zip([r.x], [y])); g.dimensions()": 2,
        "f[x] = 1; g[x] = 2; listed(hl.Pipeline({0: f, 1: g}.values()).realize([1]))": ([1], [2]),
        "hl.RDom(Row((0, 2), (0, 3))).dimensions()": 2,
        f"{TABLE}; b[np.array([1, 0])], b[Row(0, 1)], b.contains(Row(1, 1))": (2, 3, True),
        f"{TABLE}; b.crop(zip((1, 0), (1, 2))); b.set_min(k for k in (5, 6)); b[5, 7]": 4,
        "f[x] = x * np.array(3); listed(f.realize([2]))": [0, 3],
        "f[x] = sum(np.array([2, 3]) * x) + (x - np.array([5]))[0]; listed(f.realize([2]))": [
            -5,
            1,
        ],
        "f[x] = np.array([1, 2])": Raises(kind=TypeError),
    }
)
def test_any_sequence_serves_as_a_list(hl, line, outcome):
    check_line(hl, line, outcome, Row=Row)


def declared(types):
    return f"f = hl.Func({types}, 1, 'declared')"


@table(
    {
        f"{declared('hl.Int(32)')}; f[x] = hl.i16(0)": Raises(
            "only hold values of type int32 but is defined with values of type int16"
        ),
        f"{declared('(hl.Int(32), hl.Float(32))')}; f[x] = (hl.i16(0), hl.f64(0))": Raises(
            r"type \(int32, float32\) but is defined with values of type \(int16, float64\)"
        ),
        f"{declared('hl.UInt(8)')}; f[x] = 300": Raises("only hold values of type uint8"),
        f"{declared('hl.Float(64)')}; f.__setitem__(x, 0.1) or listed(f.realize([1]))": Differs(
            Raises("only hold values of type float64"), [0.1]
        ),
        "f.type()": Raises("it is undefined"),
        "f.outputs()": Raises("it is undefined"),
        "f.dimensions()": Raises("it is undefined"),
        "hl.select((x < 1, y < 1), (1, 2), x < 2, (3, 4), (5, 6))": Raises("may not mix Expr and"),
    }
)
def test_mistakes_that_programs_expect_to_be_refused(hl, line, outcome):
    check_line(hl, line, outcome)


def test_a_bound_on_an_inlined_func_is_warned_of(hl, capsys):
    x, (f, g) = hl.Var("x"), hl.funcs("f g")
    f[x] = x
    g[x] = f[x]
    f.bound(x, 0, 1)
    assert listed(g.realize([3])) == [0, 1, 2]
    assert set(capsys.readouterr().out.splitlines()) == {
        f"Warning: It is meaningless to bound dimension x of function {f.name()} to be within "
        "[0, 1] because the function is scheduled inline."
    }


@pytest.mark.scheduled
def test_an_output_query_grows_until_constraints_and_tails_agree(hl):
    x, y = hl.vars("x y")
    image, f = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func("f")
    f[x, y] = image[x + 1, y + 1] + image[x - 1, y - 1]
    f[x, y] += 3
    f.vectorize(x, 1).update().vectorize(x, 4)
    across, down = f.output_buffer().dim(0), image.dim(1)
    width = across.extent()
    image.dim(0).set_bounds(down.min() - 5, down.extent() + width)
    across.set_bounds(0, hl.select(width < 22, width + 1, width))

    query = hl.Buffer.make_bounds_query(hl.Int(32), [7, 8])
    query.set_min([2, 2])
    f.infer_input_bounds(query)

    def box(buffer):
        return [(buffer.dim(d).min(), buffer.dim(d).extent()) for d in range(2)]

    assert box(query) == [(0, 24), (2, 8)]
    assert box(image.get()) == [(-4, 34), (1, 10)]
    result = hl.Buffer(np.zeros((8, 24), np.int32)).copy()
    result.set_min([0, 2])
    image.get().fill(0)
    f.realize(result)
    assert result.all_equal(3)
