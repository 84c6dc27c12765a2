"""The area and bounding box of a shape: one reduction of a Tuple, made parallel by rfactor."""

import numpy as np

import pyhalide as hl

rows, columns = np.indices((90, 120))
mask = ((columns - 70) ** 2 + 3 * (rows - 35) ** 2 < 900).astype(np.uint8)
image = hl.Buffer(mask)

r = hl.RDom(image)
r.where(image[r.x, r.y] != 0)

box = hl.Func("box")
box[()] = (0, image.width(), image.height(), -1, -1)
area, left, top, right, bottom = (box[()][field] for field in range(5))
box[()] = (area + 1, hl.min(left, r.x), hl.min(top, r.y), hl.max(right, r.x), hl.max(bottom, r.y))

# As written, each step needs the one before. rfactor proves that the steps can be regrouped, and
# gives each row a partial result of its own. The update above then only merges those.
row = hl.Var("row")
per_row = box.update().rfactor(r.y, row)
per_row.compute_root().vectorize(row, 8).update().parallel(row)

found = [int(np.asarray(field)) for field in box.realize([])]
ys, xs = np.nonzero(mask)
np.testing.assert_array_equal(found, [len(xs), xs.min(), ys.min(), xs.max(), ys.max()])
print("{} pixels, from ({}, {}) to ({}, {}).".format(*found))
