"""One 3 x 3 blur under five schedules, which trade recomputing against storing."""

import numpy as np

import pyhalide as hl

x, y, xi, yi = hl.vars("x y xi yi")


def whole_image_first(across: hl.Func, blur: hl.Func) -> None:
    across.compute_root().vectorize(x, 16)
    blur.prefetch(across, y, y, 2)


def in_tiles(across: hl.Func, blur: hl.Func) -> None:
    blur.tile(x, y, xi, yi, 32, 8).parallel(y)
    across.compute_at(blur, x).vectorize(x, 16)


def one_allocation_for_a_row_of_tiles(across: hl.Func, blur: hl.Func) -> None:
    in_tiles(across, blur)
    across.hoist_storage(blur, y)


def sliding_window(across: hl.Func, blur: hl.Func) -> None:
    across.store_root().compute_at(blur, y).fold_storage(y, 4)


def a_tile_ahead(across: hl.Func, blur: hl.Func) -> None:
    blur.tile(x, y, xi, yi, 32, 8)
    across.compute_at(blur, x).hoist_storage(blur, y).ring_buffer(2).async_()


pixels = np.random.default_rng(0).integers(0, 256, (45, 70), np.uint8)
padded = np.pad(pixels, 1, mode="edge").astype(np.uint16)
expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).sum(axis=(2, 3)) // 9

for schedule in (
    whole_image_first,
    in_tiles,
    one_allocation_for_a_row_of_tiles,
    sliding_window,
    a_tile_ahead,
):
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))
    across, blur = hl.funcs("across blur")
    across[x, y] = hl.u16(image[x - 1, y]) + image[x, y] + image[x + 1, y]
    blur[x, y] = hl.u8((across[x, y - 1] + across[x, y] + across[x, y + 1]) / 9)

    schedule(across, blur)
    np.testing.assert_array_equal(np.asarray(blur.realize([70, 45])), expected)
    print(f"{schedule.__name__} matches NumPy.")
