"""Sums down the columns of a matrix."""

from __future__ import annotations

from .. import cdiv, next_power_of_2
from ..runtime._tensors import strides_of
from . import kernels
from ._arrays import Array, check_array, differentiable, is_on_gpu, new

# For the CPU, then a GPU: the widest tile, the elements in a tile, and how many programs keep it busy.
# They do not depend on the machine, so neither does the order of the additions.
_TILING = {False: (1024, 4096, 64), True: (256, 4096, 2048)}
_LEAST_STEPS = 16


def column_sum(x: Array) -> Array:
    """The sum of each column, added in float32 (or float64, if `x` is) and rounded once to the type of `x`."""
    check_array("x", x, 2, "floating-point")
    return differentiable(
        lambda x: _sum_into(new(x, x.shape[1:]), x), lambda gradient, *_: [gradient.expand(x.shape)], x
    )


def _sum_into(out: Array, x: Array, may_split: bool = True) -> Array:
    """A tall matrix is summed in parts, to give every processor work, and then the parts are."""
    height, width = x.shape
    widest, tile_size, programs = _TILING[is_on_gpu(x)]
    columns = max(1, min(next_power_of_2(width), widest if may_split else 32))
    rows, across = tile_size // columns, cdiv(width, columns)
    wanted_parts = cdiv(programs, max(1, across)) if may_split else 1
    part_height = rows * max(_LEAST_STEPS, cdiv(height, rows * wanted_parts))
    parts = max(1, cdiv(height, part_height))
    sums = out if parts == 1 else new(x, (parts, width), "float64" if x.dtype.itemsize == 8 else "float32")
    kernels.sum_columns[(across, parts)](sums, x, height, width, *strides_of(x), part_height, rows, columns)
    return out if parts == 1 else _sum_into(out, sums, may_split=False)
