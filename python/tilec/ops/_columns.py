"""Sums down the columns of a matrix."""

from __future__ import annotations

from .. import cdiv
from ..runtime._tensors import strides_of
from . import kernels
from ._arrays import Array, check_array, differentiable, new


def column_sum(x: Array) -> Array:
    """The sum of each column, added in float32 (or float64, if `x` is) and rounded once to the type of `x`."""
    check_array("x", x, 2, "floating-point")
    return differentiable(_sum, lambda gradient, *_: [gradient.expand(x.shape)], x)


def _sum(x: Array) -> Array:
    height, width = x.shape
    out, grid = new(x, (width,)), lambda meta: (cdiv(width, meta["COLUMNS"]),)
    kernels.sum_columns[grid](out, x, height, width, *strides_of(x), height.bit_length())
    return out
