"""Block-sparse tensors.

A tensor of shape (batches, rows, columns) is cut into square blocks. Its *layout*, of shape (batches,
rows / side, columns / side), is non-zero where a block is present, and its *compressed* form, of shape
(present blocks, side, side), holds those blocks in row-major order.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from . import kernels
from ._arrays import (
    Array,
    check_array,
    contiguous,
    differentiable,
    library_of,
    needs_gradient,
    new,
    overlap,
    require,
)


class BlockLayout:
    """A layout with its index tables. Passing one in place of the array spares each operation from making them,
    and on a GPU from waiting for them."""

    def __init__(self, sparsity_layout: Array) -> None:
        check_array("sparsity_layout", sparsity_layout, 3)
        self._present = sparsity_layout != 0
        counts = self._present.sum(-1)
        self._row_layout = new(sparsity_layout, (*counts.shape, 1))
        self._row_layout[..., 0] = counts > 0
        self._ends = counts[counts > 0].cumsum(0)
        self._block_count = int(self._ends[-1]) if len(self._ends) else 0

    @cached_property
    def _places(self) -> Array:
        return contiguous(library_of(self._present).argwhere(self._present.reshape(-1))[:, 0])

    @cached_property
    def _block_rows(self) -> Array:
        numbers = (self._row_layout != 0).reshape(-1).cumsum(0) - 1
        return numbers[self._places // max(1, self._present.shape[2])]

    def _dense_shape(self, side: int) -> tuple[int, int, int]:
        batches, down, across = self._present.shape
        return batches, down * side, across * side


def _bands(count: int, side: int) -> Callable[[dict[str, Any]], tuple[int]]:
    """The grid that cuts each of so many blocks, or block rows, into bands."""
    return lambda meta: (count * side // max(1, min(side, meta["TILE"] // side)),)


def _checked(
    x: Array, sparsity_layout: Array, side: int, *, is_dense: bool = False, kind: str = "floating-point"
) -> BlockLayout:
    layout = sparsity_layout if isinstance(sparsity_layout, BlockLayout) else BlockLayout(sparsity_layout)
    require(side > 0 and side & (side - 1) == 0, f"sparsity_block_size must be a power of two, but is {side}")
    check_array("x", x, 3, kind, beside=layout._present)
    expected = layout._dense_shape(side) if is_dense else (layout._block_count, side, side)
    require(tuple(x.shape) == expected, f"the layout needs x of shape {expected}, but it is {tuple(x.shape)}")
    return layout


def _reduce(x: Array, layout: BlockLayout, width: int, is_max: bool = False) -> Array:
    side = x.shape[1]
    out = new(x, (len(layout._ends), side, width))
    kernels.reduce_rows[_bands(len(out), side)](out, contiguous(x), layout._ends, side, width, is_max)
    return out


def _add(x: Array | None, y: Array, layout: BlockLayout, sign: int = 1, out: Array = None) -> Array:
    side, x = y.shape[1], None if x is None else contiguous(x)
    out = new(y, (layout._block_count, side, side)) if out is None else out
    kernels.add_to_rows[_bands(len(out), side)](
        out, x, contiguous(y), layout._block_rows, y.shape[2], side, sign
    )
    return out


def row_wise_sum(
    x: Array, sparsity_layout: Array, sparsity_block_size: int, flag_slice_only: bool = False
) -> tuple[Array, Array]:
    """The sum of each row, and its layout, which has one block for each block row that has any.

    The sums are the blocks' first column, and the rest is 0. With `flag_slice_only` there is only that column.
    """
    layout = _checked(x, sparsity_layout, sparsity_block_size)
    forward = partial(_reduce, layout=layout, width=1 if flag_slice_only else sparsity_block_size)
    return differentiable(forward, lambda gradient, *_: [_add(None, gradient, layout)], x), layout._row_layout


def row_wise_max(
    x: Array, sparsity_layout: Array, sparsity_block_size: int, flag_slice_only: bool = False
) -> tuple[Array, Array]:
    """Like `row_wise_sum`, with the maximum over the present blocks, and -inf in the other columns."""
    layout = _checked(x, sparsity_layout, sparsity_block_size)

    def backward(gradient: Array, maxima: Array, x: Array) -> list[Array]:
        is_maximum = x == _add(None, maxima, layout)  # ties share the gradient
        shares = gradient[..., :1] / _reduce(is_maximum.float(), layout, 1)
        return [_add(None, shares, layout).where(is_maximum, 0).to(x.dtype)]

    forward = partial(
        _reduce, layout=layout, width=1 if flag_slice_only else sparsity_block_size, is_max=True
    )
    return differentiable(forward, backward, x), layout._row_layout


def _check_out(out: Array, x: Array, y: Array) -> None:
    check_array("out", out, 3, beside=x)
    is_like_x = out.shape == x.shape and out.dtype == x.dtype and contiguous(out) is out
    require(is_like_x, "out must be contiguous, and have the shape and the type of x")
    require(not overlap(out, x) and not overlap(out, y), "out must share no memory with x or y")
    require(not needs_gradient(out, x, y), "out cannot be given where a gradient is needed")


def _add_signed(x: Array, sparsity_layout: Array, y: Array, side: int, sign: int, out: Array) -> Array:
    layout = _checked(x, sparsity_layout, side)
    check_array("y", y, 3, beside=x)
    require(y.dtype == x.dtype, f"y must hold {x.dtype}, as x does, but holds {y.dtype}")
    shapes = [(len(layout._ends), side, width) for width in (1, side)]
    require(
        tuple(y.shape) in shapes, f"y must have shape {shapes[0]} or {shapes[1]}, but it is {tuple(y.shape)}"
    )
    if out is not None:
        _check_out(out, x, y)
        return _add(x, y, layout, sign, out)

    def backward(gradient: Array, *_: Array) -> list[Array]:
        return [gradient, sign * _reduce(gradient, layout, y.shape[2])]

    return differentiable(partial(_add, layout=layout, sign=sign), backward, x, y)


def row_wise_add(
    x: Array, sparsity_layout_x: Array, y: Array, sparsity_block_size: int, *, out: Array = None
) -> Array:
    """Adds a value along each row of `x`. `y` holds the values as `row_wise_sum` gives them."""
    return _add_signed(x, sparsity_layout_x, y, sparsity_block_size, 1, out)


def row_wise_sub(
    x: Array, sparsity_layout_x: Array, y: Array, sparsity_block_size: int, *, out: Array = None
) -> Array:
    """Subtracts a value along each row of `x`. `y` holds the values as `row_wise_sum` gives them."""
    return _add_signed(x, sparsity_layout_x, y, sparsity_block_size, -1, out)


def _move(sparse: Array, dense: Array, layout: BlockLayout, to_dense: bool) -> Array:
    side = sparse.shape[1]
    rows = max(1, min(side, 4096 // side))
    across = layout._present.shape[2]
    kernels.move_blocks[(len(sparse), side // rows)](
        sparse, dense, layout._places, across, side, rows, to_dense
    )
    return dense if to_dense else sparse


def _gather(dense: Array, layout: BlockLayout, side: int) -> Array:
    return _move(new(dense, (layout._block_count, side, side)), contiguous(dense), layout, False)


def _scatter(sparse: Array, layout: BlockLayout, fill_value: float = 0) -> Array:
    dense = new(sparse, layout._dense_shape(sparse.shape[1]))
    dense[...] = fill_value
    return _move(contiguous(sparse), dense, layout, True)


def to_sparse(x: Array, sparsity_layout: Array, sparsity_block_size: int) -> Array:
    """The compressed form of a dense tensor."""
    layout = _checked(x, sparsity_layout, sparsity_block_size, is_dense=True, kind="")
    forward = partial(_gather, layout=layout, side=sparsity_block_size)
    return differentiable(forward, lambda gradient, *_: [_scatter(gradient, layout)], x)


def to_dense(x: Array, sparsity_layout: Array, sparsity_block_size: int, fill_value: float = 0) -> Array:
    """The dense form of a compressed tensor, with `fill_value` where there is no block."""
    layout = _checked(x, sparsity_layout, sparsity_block_size, kind="")
    forward = partial(_scatter, layout=layout, fill_value=fill_value)
    return differentiable(forward, lambda gradient, *_: [_gather(gradient, layout, sparsity_block_size)], x)
