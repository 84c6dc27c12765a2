"""Pipelines to look at, and what a page holds."""

import base64
import json
import re
import zlib
from types import SimpleNamespace

import numpy as np

import pyhalide as hl

x, y, c, n, xi, yi = map(hl.Var, ["x", "y", "c", "n", "xi", "yi"])


def stencil():
    """`out` reads the rows of `rows` above and below."""
    rows, out = hl.Func("rows"), hl.Func("out")
    rows[x, y] = hl.i16(x + 10 * y)
    out[x, y] = rows[x, y - 1] + rows[x, y + 1]
    return rows, out


def race():
    """Iterations 1 and 3 both add to counts[2]."""
    samples = hl.Buffer(np.array([0, 2, 1, 2, 3], np.uint8), "samples")
    counts, r = hl.Func("counts"), hl.RDom([(0, 5)], "r")
    counts[x] = 0
    counts[hl.i32(samples[r]) % 4] += 1
    counts.update().allow_race_conditions().parallel(r)
    return counts


def all_ranks():
    """A 4-d input and output, a long table, a Tuple and a 0-d sum."""
    batch, r = hl.ImageParam(hl.UInt(8), 4, "batch"), hl.RDom([(0, 4), (0, 3)], "r")
    batch.set(np.full((2, 3, 3, 4), 70, np.uint8))
    table, pair, total, out = map(hl.Func, ["table", "pair", "total", "out"])
    table[x] = x * 2
    pair[x, y] = (batch[x, y, 0, 0], hl.f32(x) / 2)
    total[()] = 0.0
    total[()] += pair[r.x, r.y][1]
    out[x, y, c, n] = table[batch[x, y, c, n]] + pair[x, y][0] + total[()]
    for func in (table, pair, total):
        func.compute_root()
    return SimpleNamespace(table=table, pair=pair, total=total, out=out)


def data_of(view):
    (packed,) = re.findall(r'<script id="data" type="text/plain">(.*?)</script>', view.html)
    return json.loads(zlib.decompress(base64.b64decode(packed)))
