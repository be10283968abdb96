"""Indices made with `//` and `%` from a flat one, as Inductor writes them."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def scale_rows(out, table, picks, scales, n, start, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    index = at if start is None else at + start
    inside = (at < n) & (at % 7 != 0)
    row = tl.load(picks + 8 + index // WIDTH, mask=at < n)
    values = tl.load(table + row * WIDTH + index % WIDTH, mask=at < n)
    tl.store(out + at, values * tl.load(scales + 8 + index // WIDTH, mask=inside, other=-1), mask=at < n)


@pytest.mark.parametrize("width, start", [(48, None), (21, None), (32, -64)])
def test_quotients_and_remainders(backend, width, start):
    """The widths put a row's end between vectors and inside one. Below zero, `//` truncates."""
    random, n = np.random.default_rng(width), 300
    table, picks, scales = (random.integers(1, 9, size, np.int32) for size in (10 * width, 32, 32))
    out = np.zeros(n, np.int32)
    scale_rows[(3,)](out, table, picks, scales, n, start, width, 128)
    index = np.arange(n) + (start or 0)
    rows = np.trunc(index / width).astype(int) + 8
    expected = table[picks[rows] * width + np.fmod(index, width)] * np.where(
        np.arange(n) % 7, scales[rows], -1
    )
    assert np.array_equal(out, expected)


@pytest.mark.backends("cpu")
def test_what_a_small_grid_proves_is_not_assumed_of_a_large_one(backend):
    @triton.jit
    def kernel(out, last):
        if tl.program_id(0) == last:
            lanes = tl.arange(0, 8192)
            tl.store(out + lanes, (tl.program_id(0) * 8192 + lanes) // 64)

    out = np.zeros(8192, np.int32)
    for last in (5, 2**18 + 5):
        kernel[(last + 1,)](out, last)
        wrapped = (last * 8192 + np.arange(8192)).astype(np.int32)
        assert np.array_equal(out, np.trunc(wrapped / 64))
