"""Descriptors whose bound on one axis is chosen at each access, for batches that are packed end to end.

A descriptor's bounds are fixed, so the batch is moved instead. The ragged axis claims SPAN rows, and a batch's
rows are numbered so that its last is the axis's last. Two leading axes then put the address right: one steps
forward to the batch's end, and the other back by SPAN rows. Strides cannot be negative, so that step back
is one that wraps round 2^64.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..errors import ArgumentError
from ..runtime._tensors import strides_of
from ..runtime.jit import jit
from .tensor_descriptor import TensorDescriptor

SPAN = 2**30


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """`T` has two or three axes, and `ragged_dim` is not the last."""
    shape, strides = list(T.shape), strides_of(T)
    axis = ragged_dim + len(shape) * (ragged_dim < 0)
    if not 0 <= axis < len(shape) - 1 or len(shape) > 3 or shape[axis] > SPAN:
        raise ArgumentError(f"axis {ragged_dim} of a tensor of shape {shape} cannot be ragged")
    shape[axis] = SPAN
    leading_strides = [2**64 // SPAN - strides[axis], strides[axis]]
    return TensorDescriptor(
        T, [SPAN + 1, SPAN + 1, *shape], [*leading_strides, *strides], [1, 1, *block_shape]
    )


@jit
def to_ragged_indices(batch_offset: Any, batch_size: Any, row: Any) -> Any:
    """The coordinates on the two leading axes and the ragged one."""
    return SPAN, batch_offset + batch_size, row - batch_size + SPAN


@jit
def _place(batch_offset: Any, batch_size: Any, coords: Any, axis: tl.constexpr) -> Any:
    back, forward, row = to_ragged_indices(batch_offset, batch_size, coords[axis])
    return [back, forward, *coords[:axis], row, *coords[axis + 1 :]]


@jit
def load_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, ragged_dim: tl.constexpr = 0
) -> Any:
    """The block at `coords` of the batch, with zeros beyond its last row."""
    return TMA.load(_place(batch_offset, batch_size, coords, ragged_dim)).reshape(TMA.block_shape[2:])


@jit
def store_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = 0
) -> None:
    TMA.store(_place(batch_offset, batch_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = 0
) -> None:
    TMA.atomic_add(_place(batch_offset, batch_size, coords, ragged_dim), data[None, None])
