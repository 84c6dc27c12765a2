"""Conway's Life on a torus: compile one step, and call it on NumPy arrays in a loop."""

import numpy as np

import pyhalide as hl

board = hl.ImageParam(hl.UInt(8), 2, "board")
torus = hl.BoundaryConditions.repeat_image(board)

x, y = hl.vars("x y")
r = hl.RDom([(-1, 3), (-1, 3)])
crowd = hl.sum(torus[x + r.x, y + r.y])  # the cell and its eight neighbours

after = hl.Func("after")
after[x, y] = hl.u8((crowd == 3) | ((crowd == 4) & (board[x, y] == 1)))
after.vectorize(x, 8)
step = after.compile_to_callable([board])

glider = np.zeros((8, 24), np.uint8)
glider[:3, :3] = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]

now, spare = glider.copy(), np.empty_like(glider)
for _ in range(40):
    step(board=now, after=spare)
    now, spare = spare, now

# A glider moves one cell down and to the right in four steps.
np.testing.assert_array_equal(now, np.roll(glider, (10, 10), axis=(0, 1)))
print("\n".join("".join(".#"[cell] for cell in row) for row in now))
