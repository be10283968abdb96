"""Grouped matrix products: group g multiplies rows `xy_indptr[g]:xy_indptr[g + 1]` of `x` by a matrix of `w`.

That matrix is `w[w_indices[g]]`, or `w[g]`. `w` has shape (matrices, d_in, d_out), or with `w_column_major`,
(matrices, d_out, d_in). The offsets and indices are checked while the kernel runs: see `checked_meanwhile`.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from .. import cdiv
from . import kernels
from ._arrays import Array, check_array, checked_meanwhile, contiguous, differentiable, new, require


def _group_sizes(name: str, offsets: list[int]) -> list[int]:
    sizes = [end - start for start, end in pairwise(offsets)]
    require(offsets[:1] == [0] and min(sizes, default=0) >= 0, f"{name} must start at 0 and never decrease")
    return sizes


def _check_shapes(
    x: Array, w: Array, xy_indptr: Array, w_indices: Array, w_column_major: bool
) -> tuple[int, int, int]:
    """Returns the number of groups, d_in and d_out."""
    check_array("x", x, 2)
    check_array("w", w, 3, beside=x)
    k, n = w.shape[:0:-1] if w_column_major else w.shape[1:]
    require(x.shape[1] == k, f"x has {x.shape[1]} columns, but the matrices of w take {k}")
    check_array("xy_indptr", xy_indptr, 1, "integer", x)
    count = len(xy_indptr) - 1
    require(count >= 0, "xy_indptr must start at 0, but is empty")
    if w_indices is None:
        require(count <= len(w), f"there are {count} groups, but w has {len(w)} matrices")
    else:
        check_array("w_indices", w_indices, 1, "integer", x)
        require(len(w_indices) == count, f"w_indices needs an entry for each of {count} groups")
    return count, k, n


def _check_groups(x: Array, w: Array, starts: list[int], picks: list[int]) -> None:
    rows = sum(_group_sizes("xy_indptr", starts))
    require(rows == len(x), f"xy_indptr ends at {rows}, but x has {len(x)} rows")
    require(all(0 <= pick < len(w) for pick in picks), f"w_indices must lie below {len(w)}")


def _dense(indices: Array) -> Array:
    return None if indices is None else contiguous(indices)


def compute_sm80_group_gemm_args(
    x: Array, w: Array, y: Array, xy_indptr: Array, w_indices: Array = None, w_column_major: bool = False
) -> tuple[Array, ...]:
    """The seven tables that a grouped product into `y` takes, with an entry for each group: its (m, n, k) as
    int32, then as int64 the addresses of its x, w and y, and their leading dimensions."""
    count, k, n = _check_shapes(x, w, xy_indptr, w_indices, w_column_major)
    check_array("y", y, 2, beside=x)
    require(tuple(y.shape) == (len(x), n), f"y must have shape {(len(x), n)}, but it is {tuple(y.shape)}")
    require(all(contiguous(array) is array for array in (x, w, y)), "x, w and y must be contiguous")
    arguments = (x, w, y, _dense(xy_indptr), _dense(w_indices), count, k, n, k if w_column_major else n)
    problems, tables = new(x, (count, 3), "int32"), new(x, (6, count), "int64")
    with checked_meanwhile(partial(_check_groups, x, w), xy_indptr, w_indices):
        kernels.fill_group_tables[(cdiv(count, 128),)](problems, tables, *arguments, 128)
    return problems, *tables


# Hopper's kernels call the last three tables strides, but they hold the same numbers.
compute_sm90_group_gemm_args = compute_sm80_group_gemm_args


def compute_padding_mapping(m_indptr: Array, padded_m_indptr: Array) -> tuple[Array, Array]:
    """For each packed row, its own index, and its index once group g starts at `padded_m_indptr[g]`."""
    check_array("m_indptr", m_indptr, 1, "integer")
    check_array("padded_m_indptr", padded_m_indptr, 1, "integer", m_indptr)
    sizes = _group_sizes("m_indptr", m_indptr.tolist())
    room = _group_sizes("padded_m_indptr", padded_m_indptr.tolist())
    fits = len(room) == len(sizes) and all(size <= padded for size, padded in zip(sizes, room))
    require(fits, "padded_m_indptr must have the groups of m_indptr, each at least as large")
    ranks, padded_ranks = new(m_indptr, (sum(sizes),)), new(padded_m_indptr, (sum(sizes),))
    kernels.map_padded_rows[(len(sizes),)](
        ranks, padded_ranks, _dense(m_indptr), _dense(padded_m_indptr), 128
    )
    return ranks, padded_ranks


def group_gemm(
    x: Array, w: Array, xy_indptr: Array, w_indices: Array = None, w_column_major: bool = False
) -> Array:
    """The products of all the groups, one below the other. Sums are kept in at least float32."""
    count, k, n = _check_shapes(x, w, xy_indptr, w_indices, w_column_major)
    check_array("x", x, 2, "floating-point")
    require(w.dtype == x.dtype, f"w must hold {x.dtype}, as x does, but holds {w.dtype}")
    starts, picks = _dense(xy_indptr), _dense(w_indices)

    def multiply(x: Array, w: Array, k: int, n: int, is_column_major: bool) -> Array:
        rows, matrices = len(x), len(w)
        y, strides = new(x, (rows, n)), (1, k) if is_column_major else (n, 1)
        grid = lambda meta: ((rows // meta["M"] + count) * cdiv(n, meta["N"]) if count and matrices else 0,)
        arguments = (contiguous(x), contiguous(w), starts, picks, count, rows, matrices, n, k, strides)
        kernels.multiply_groups[grid](y, *arguments)
        return y

    def backward(gradient: Array, _: Array, x: Array, w: Array) -> list[Array]:
        down, across = w.shape[1:]
        left, right = (gradient, contiguous(x)) if w_column_major else (contiguous(x), gradient)
        by_group, by_matrix = new(w, (count, down, across)), new(w, w.shape, zeroed=True)
        grid = lambda meta: (cdiv(across, meta["N"]), cdiv(down, meta["M"]), count)
        kernels.correlate_groups[grid](by_group, left, right, starts, len(x), across, down)
        if picks is None:
            by_matrix[:count] = by_group
        else:
            by_matrix.index_add_(0, picks.long(), by_group)
        return [multiply(gradient, w, n, k, not w_column_major), by_matrix]

    with checked_meanwhile(partial(_check_groups, x, w), starts, picks):
        return differentiable(lambda x, w: multiply(x, w, k, n, w_column_major), backward, x, w)
