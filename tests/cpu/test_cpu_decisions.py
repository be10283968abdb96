"""Assertions and short branches on tiles, as Inductor's gathers and running variances have them."""

import numpy as np
import pytest
import triton
import triton.language as tl

from tilec.errors import KernelError


@triton.jit(debug=True)
def checked(x, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    tl.device_assert(tl.load(x + at) < 9, "too large", mask=at < n)


@pytest.mark.parametrize("rows, cols", [(1, 128), (4, 2), (32, 32)])
def test_an_assertion_sees_every_element_that_is_not_masked_off(vectors, rows, cols):
    for wrong in (0, 3, rows * cols - 1):
        x = np.where(np.arange(rows * cols) == wrong, 9, 0)
        checked[(1,)](x, wrong, rows, cols)
        with pytest.raises(KernelError, match="too large"):
            checked[(1,)](x, wrong + 1, rows, cols)


@triton.jit
def lower_and_earlier(low, first, other_low, other_first):
    is_better = (low < other_low) | ((low == other_low) & (first < other_first))
    return tl.where(is_better, low, other_low), tl.where(is_better, first, other_first)


@triton.jit
def column_minima(x, lows, firsts, m, n, kept):
    cols, steps = tl.program_id(0) * 8 + tl.arange(0, 8)[:, None], tl.arange(0, 4)[None, :]
    low, first = tl.zeros((8, 4), tl.float32), tl.zeros((8, 4), tl.int32)
    for start in range(0, m, 4):
        rows = tl.broadcast_to(start + steps, (8, 4))
        tile = tl.load(x + rows * n + cols, mask=cols < n)
        if start == 0:
            low, first = tile, rows
        else:
            low, first = tl.minimum(low, tile), tl.where(tile < low, rows, first)
    low, first = tl.reduce((low, first), 1, lower_and_earlier)
    tl.store(lows + cols, low[:, None], mask=cols < kept)
    tl.store(firsts + cols, first[:, None], mask=cols < n)


@pytest.mark.parametrize("rewrites_off", ["", "merge-programs"])
def test_each_result_of_a_reduction_has_its_own_needs(vectors, monkeypatch, rewrites_off):
    monkeypatch.setenv("TILEC_DISABLE", rewrites_off)
    x = np.random.default_rng(0).integers(1, 30, (20, 45)).astype(np.float32)
    lows, firsts = np.zeros(45, np.float32), np.zeros(45, np.int32)
    column_minima[(6,)](x, lows, firsts, 20, 45, 3)
    np.testing.assert_array_equal(lows, np.where(np.arange(45) < 3, x.min(0), 0))
    np.testing.assert_array_equal(firsts, x.argmin(0))
