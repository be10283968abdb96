"""Hints as people write them: claimed for a whole tile, though the last one wraps round or is clamped."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def claimed(rows, count, BLOCK: tl.constexpr, WRAPS: tl.constexpr):
    rows = rows % count if WRAPS else tl.where(rows < count, rows, 0)
    return tl.max_contiguous(tl.multiple_of(rows, BLOCK), BLOCK)


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("count, start", [(37, 3), (48, 16)])
def test_a_table_is_read_only_where_the_indices_point(backend, count, start, wraps):
    @triton.jit
    def look_up(table, out, start, count, WRAPS: tl.constexpr):
        rows = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        found = tl.load(table + start + claimed(rows, count, 1024, WRAPS))
        tl.store(out + rows, found, mask=WRAPS | (rows < count))

    table, out = np.arange(start + count, dtype=np.int32), np.zeros(1024, np.int32)
    look_up[(1,)](table, out, start, count, wraps)
    kept = 1024 if wraps else count
    np.testing.assert_array_equal(out[:kept], start + np.arange(kept) % count)


@pytest.mark.parametrize("wraps", [False, True])
def test_a_product_reads_no_row_beyond_the_last(backend, wraps):
    @triton.jit
    def product(a, b, out, m, n, k, WRAPS: tl.constexpr):
        rows, columns, steps = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for step in range(0, k, 64):
            left = tl.load(a + claimed(rows, m, 128, WRAPS)[:, None] * k + step + steps[None, :])
            right = tl.load(b + (step + steps[:, None]) * n + claimed(columns, n, 128, WRAPS)[None, :])
            total = tl.dot(left, right, total)
        tl.store(
            out + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n)
        )

    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(137, 192), (192, 48)])
    out = np.zeros((137, 48), np.float32)
    product[(2,)](a, b, out, 137, 48, 192, wraps)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))
