"""Small pipelines for either module, and ways to look at and edit the records of their files."""

import numpy as np

import pyhalide
from pyhalide.formats.decoding import decode
from pyhalide.formats.encoding import encode
from pyhalide.formats.schema import Record

VALUES = (np.arange(12 * 14).reshape(12, 14) * 37 % 251).astype(np.uint8)


def busy(hl):
    """Most kinds of table: an input, a Param, a Buffer, an update, wrappers and many directives."""
    x, y, xi, t, u = map(hl.Var, ("x", "y", "xi", "t", "u"))
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "gain")
    table = hl.Buffer(np.arange(256, dtype=np.int32) ** 2 % 97, "table").copy()
    r = hl.RDom([(0, 3), (0, 2)], "r")
    r.where(r.x != r.y)
    curve, sums, out = hl.Func("curve"), hl.Func("sums"), hl.Func("out")
    curve[x, y] = table[image[x, y]] + (hl.i32(hl.sqrt(hl.f32(image[x + 1, y]))) >> 1)
    sums[x, y] = 0
    sums[x, y] += curve[x + r.x, y + r.y]
    out[x, y] = hl.select(x > y, sums[x, y] * gain, curve[x, y])
    out.specialize(gain == 1).vectorize(x, 2, hl.TailStrategy.GuardWithIf)
    out.split(x, x, xi, 4, hl.TailStrategy.GuardWithIf).reorder(xi, y, x).fuse(y, x, t).parallel(t)
    sums.compute_root().update().rfactor(r.y, u).compute_at(sums, y)
    curve.clone_in(out).compute_at(out, hl.Var.outermost())
    curve.compute_root().reorder_storage(y, x).align_storage(y, 4).rename(x, u)
    image.in_(curve).compute_root()
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(gain > 0, gain)
    return pipeline


def busy_answer(gain, width=8, height=6):
    curve = VALUES[:, :-1].astype(np.int32) ** 2 % 97 + (
        np.sqrt(VALUES[:, 1:].astype("f")).astype(int) >> 1
    )
    sums = sum(curve[j : j + height, i : i + width] for i in range(3) for j in range(2) if i != j)
    y, x = np.indices((height, width))
    return np.where(x > y, sums * gain, curve[:height, :width]).tolist()


def bound(hl, data, gain):
    """The pipeline in a file of `busy`, ready to run."""
    image, scalar = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "gain", gain)
    image.set(hl.Buffer(VALUES))
    return hl.deserialize_pipeline(data, {"image": image.parameter(), "gain": scalar.parameter()})


def records_in(root):
    """Each distinct record, parents first."""
    found, pending = {}, [root]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, Record) and item not in found:
            found[item] = None
            pending += vars(item).values()
    return list(found)


def edited(pipeline, edit):
    """The file of a pipeline of ours, after `edit` has changed its records."""
    record = decode(pyhalide.serialize_pipeline(pipeline))
    edit(record)
    return encode(record)


def func_in(record, name):
    (found,) = (func for func in record.funcs if func.name.partition("$")[0] == name)
    return found
