"""Params, ImageParams, output buffers, what may be demanded of them, and Pipelines."""

import pytest

from conformance.api.lines import Differs, Raises, check_line, table
from conformance.api.support import buffer

VIOLATED = Raises("Constraint violated")


def check(hl, line, outcome):
    """`reader` adds `gain`, which is 3, to `image`, which is 4 by 2 and starts at (0, 5)."""
    x, y, reader = hl.Var("x"), hl.Var("y"), hl.Func("reader")
    gain, image = hl.Param(hl.Int(32), "gain", 3), hl.ImageParam(hl.Int(32), 2, "image")
    image.set(buffer(hl, [[1, 2, 3, 4], [5, 6, 7, 8]], mins=[0, 5]))
    reader[x, y] = image[x, y + 5] + gain
    names = {"gain": gain, "image": image, "reader": reader, "out": reader.output_buffer()}
    check_line(hl, line, outcome, **names, value=lambda *exprs: hl.evaluate(exprs))


@table(
    {
        "(gain.name(), gain.type() == hl.Int(32), gain.min_value().defined())": ("gain", 1, 0),
        "gain.set_range(1, 9); value(gain.min_value(), gain.max_value())": (1, 9),
        "gain.set_min_value(4); reader.realize([1, 1])": Raises("at least 4"),
        "gain.set_max_value(2); reader.realize([1, 1])": Raises("at most 2"),
        "gain.set_max_value(2); gain.set_max_value(hl.Expr()); reader.realize([1, 1])[0, 0]": 4,
        "value(hl.Param(hl.Float(64), 'p', 0.1) * 1)": Differs(0.10000000149011612, 0.1),
        "gain.set(2**31)": Differs(None, Raises("losslessly")),
        "value(hl.Param(hl.UInt(8), 200) + 100, hl.Param(hl.Float(32), 'p', 0.5) * 1)": (44, 0.5),
    }
)
def test_params(hl, line, outcome):
    check(hl, line, outcome)


@table(
    {
        "(image.name(), image.type() == hl.Int(32), image.dimensions())": ("image", True, 2),
        "(image.defined(), hl.ImageParam().defined())": (True, False),
        "value(image.left(), image.right(), image.top(), image.bottom())": (0, 3, 5, 6),
        "side = image.dim(0).dim(1); value(side.min(), side.extent(), side.stride())": (5, 2, 4),
        "value(image.width(), image.height())": (4, 2),
        "image.channels()": Raises("Can't ask for the channels"),
        "(isinstance(out, hl.OutputImageParam), isinstance(out.dim(0), hl.Dimension))": (1, 1),
        "f[x] = x; f[x] += f.output_buffer().width(); listed(f.realize([2]))": [2, 3],
        "f[x] = (x, 0.5); [str(o.type()) for o in f.output_buffers()]": ["int32", "float32"],
        "image.in_().compute_root(); listed(reader.realize([2, 1]))": [[4, 5]],
        "image.store_in(hl.MemoryType.Auto).set_estimates([(0, 4), (0, 2)]).name()": "image",
        "image.set_estimates([(0, 4)])": Raises("estimates"),
    }
)
def test_images(hl, line, outcome):
    check(hl, line, outcome)


MISALIGNED = "b = hl.Buffer(hl.Int(32), [9, 9]); b.crop(0, 1, 8); b.set_min([0, 0])"


@table(
    {
        "image.dim(0).set_bounds(0, 4).dim(1).set_stride(4); reader.realize([1, 2])[0, 1]": 8,
        "image.dim(1).set_min(0); reader.realize([1, 1])": VIOLATED,
        "image.dim(1).set_extent(gain); reader.realize([1, 1])": VIOLATED,
        "image.dim(1).set_extent(gain); gain.set(2); reader.realize([1, 1])[0, 0]": 3,
        "out.dim(0).set_extent(image.width()); reader.realize(hl.Buffer(hl.Int(32), [5, 1]))": (
            VIOLATED
        ),
        "(image.host_alignment(), image.set_host_alignment(32).host_alignment())": (4, 32),
        "image.set_host_alignment(32); reader.realize([1, 1])[0, 0]": 4,
        f"{MISALIGNED}; image.set(b); image.set_host_alignment(8); reader.realize([1, 1])": Raises(
            "not aligned to a 8 bytes boundary"
        ),
        f"{MISALIGNED}; f[x, y] = x; f.output_buffer().set_host_alignment(8); f.realize(b)": Raises(
            "not aligned"
        ),
        f"{MISALIGNED}; image.set_host_alignment(8); "
        "reader.compile_to_callable([image, gain])(b, 0, hl.Buffer(hl.Int(32), [1, 1]))": Raises(
            "not aligned"
        ),
    }
)
def test_constraints(hl, line, outcome):
    check(hl, line, outcome)


@pytest.mark.scheduled
def test_a_stride_that_is_not_as_demanded(hl):
    check(hl, "image.dim(1).set_stride(image.width() + 1); reader.realize([1, 1])", VIOLATED)


PIPELINE = "p = hl.Pipeline(reader)"


@table(
    {
        f"{PIPELINE}; (p.defined(), hl.Pipeline().defined())": (True, False),
        f"{PIPELINE}; [o.name() for o in (*p.outputs(), p.get_func(1))] == [reader.name()] * 2": 1,
        f"{PIPELINE}; p.compile_jit(); p.invalidate_cache(); p.realize([1, 1])[0, 0]": 4,
        f"{PIPELINE}; p.add_requirement(gain < image.width()); p.realize([1, 1])[0, 0]": 4,
        f"{PIPELINE}; p.add_requirement(gain > 5, 'a {{0}} of', gain, 2.5, gain > 0); "
        "p.realize([1, 1])": Raises(r"Requirement Failed: \(false\) a \{0\} of 3 2.500000 true"),
        f"{PIPELINE}; p.add_requirement(gain > 5); reader.realize([1, 1])[0, 0]": 4,
        f"{PIPELINE}; q = hl.Param(hl.Bool(), 'q', False); p.add_requirement(q); "
        "[a.name for a in p.infer_arguments()]": ["image", "gain", "q"],
        f"{PIPELINE}; p.add_requirement(x > 5)": Raises("x"),
        f"{PIPELINE}; p.add_requirement(reader[0, 0] > 5)": Raises("reader"),
        f"{PIPELINE}; p.add_requirement(gain), p.realize([1, 1])": Raises(),
        f"{PIPELINE}; p.add_requirement(gain > 0, x), p.realize([1, 1])": Raises("x"),
    }
)
def test_pipelines(hl, line, outcome):
    check(hl, line, outcome)


SCALAR, SHAPED = "p = gain.parameter()", "p = image.parameter()"


@table(
    {
        f"{SCALAR}; (p.defined(), p.name(), p.is_buffer(), p.dimensions())": (1, "gain", 0, 0),
        "p = hl.Parameter(hl.Int(8), True, 3, 'p'); (p.type().bits(), p.dimensions())": (8, 3),
        f"{SCALAR}; (p.same_as(gain.parameter()), p.same_as(image.parameter()))": (True, False),
        f"{SCALAR}; value(p.scalar_expr())": 3,
        "p = hl.Param(hl.Bool()).parameter(); p.set_scalar(True); p.scalar()": True,
        f"{SCALAR}; p.set_scalar(5) or (p.scalar(), reader.realize([1, 1])[0, 0])": Differs(
            Raises("cannot be accessed as scalar"), (5, 6)
        ),
        f"{SCALAR}; p.set_min_value(1); p.set_max_value(2); value(p.min_value(), p.max_value())": (
            (1, 2)
        ),
        f"{SCALAR}; p.set_max_value(2); reader.realize([1, 1])": Raises("at most 2"),
        f"{SCALAR}; p.set_estimate(7); p.set_default_value(8); e = p.get_argument_estimates(); "
        "value(p.estimate(), p.default_value(), e.scalar_estimate, e.scalar_def)": (7, 8, 7, 8),
        f"{SCALAR}; p.buffer()": Raises("not a Buffer"),
        f"{SHAPED}; p.min_value()": Raises("is a Buffer"),
        f"{SHAPED}; p.set_buffer(buffer(hl, [[9]])); (p.buffer()[0, 0], image.get()[0, 0])": (9, 9),
        f"{SHAPED}; p.set_host_alignment(16); (p.host_alignment(), image.host_alignment())": (
            16,
            16,
        ),
        f"{SHAPED}; p.store_in(hl.MemoryType.GPUTexture); p.memory_type().name": "GPUTexture",
        f"{SHAPED}; p.set_min_constraint(1, 5); p.set_extent_constraint(1, 2); "
        "p.set_stride_constraint(1, 4); "
        "value(p.min_constraint(1), p.extent_constraint(1), p.stride_constraint(1))": (5, 2, 4),
        f"{SHAPED}; p.set_extent_constraint(0, 5); reader.realize([1, 1])": VIOLATED,
        f"{SHAPED}; p.set_min_constraint_estimate(0, 1); p.set_extent_constraint_estimate(0, 2); "
        "value(p.min_constraint_estimate(0), p.extent_constraint_estimate(0))": (1, 2),
        f"{SHAPED}; image.dim(1).set_min(5); value(p.buffer_constraints()[1].min)": Differs(
            Raises(kind=TypeError), 5
        ),
    }
)
def test_the_interface_that_they_share(hl, line, outcome):
    check(hl, line, outcome)


@pytest.mark.peer_fails("It goes on using the code of the first run.")
def test_a_requirement_added_after_a_run_holds(hl):
    line = f"{PIPELINE}; p.realize([1, 1]); p.add_requirement(gain < 0); p.realize([1, 1])"
    check(hl, line, Raises("Requirement Failed"))


@table(
    {
        "d = hl.InputBuffer(hl.Int(8), 2); (d.dimensions(), d.type().bits())": (2, 8),
        "d = hl.InputBuffer(hl.Int(8), 2); (d.defined(), d.name()[:1])": Differs((1, "p"), (0, "")),
        "[t.bits() for t in hl.OutputBuffer([hl.Int(8), hl.Int(16)], 2).types()]": [8, 16],
    }
)
def test_the_declarations_of_a_generator(hl, line, outcome):
    check_line(hl, line, outcome)
