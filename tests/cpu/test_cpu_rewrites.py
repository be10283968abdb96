"""The CPU back end's rewrites, most of which wake only for large tensors or particular shapes.

Values are small whole numbers, so every order of summing gives the same result."""

import numpy as np
import pytest
import triton
import triton.language as tl

LARGE = 1 << 21  # float32 elements that do not count as fitting the caches


def whole_numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@triton.jit
def column_statistics(x, sums, tops, m, n, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr):
    batch = tl.program_id(1 - AXIS)
    cols = tl.program_id(AXIS) * COLS + tl.arange(0, COLS)
    total, top = tl.full((COLS,), 100, tl.float32), tl.full((COLS,), -9, tl.float32)
    for start in range(0, m, ROWS):
        rows = start + tl.arange(0, ROWS)
        at = x + (batch * m + rows[:, None]) * n + cols[None, :]
        tile = tl.load(at, mask=(rows[:, None] < m) & (cols[None, :] < n), other=0)
        total += tl.sum(tile, 0)
        top = tl.maximum(top, tl.max(tl.where(rows[:, None] < m, tile, -9), 0))
    tl.store(sums + batch * n + cols, total, mask=cols < n)
    tl.store(tops + batch * n + cols, top, mask=cols < n)


@pytest.mark.parametrize("axis, batches, m, n", [(0, 2, 37, 1100), (1, 1, LARGE // 40 + 3, 40)])
def test_merged_and_sliced_programs_do_only_their_own_columns(vectors, monkeypatch, axis, batches, m, n):
    monkeypatch.setenv("TILEC_THREADS", "3")
    x = whole_numbers(batches, m, n)
    sums, tops = np.full((2, batches, n), -1, np.float32)
    strips = triton.cdiv(n, 8) - 1  # the last is left out, and must stay untouched
    tuned = triton.autotune([triton.Config({"ROWS": 16, "COLS": 8})], key=[])(column_statistics)
    kernel = tuned[(strips, batches) if axis == 0 else (batches, strips)](x, sums, tops, m, n, AXIS=axis)
    done = np.arange(n) < 8 * strips
    np.testing.assert_array_equal(sums, np.where(done, 100 + x.sum(1), -1))
    np.testing.assert_array_equal(tops, np.where(done, x.max(1), -1))
    assert kernel.asm["c"] != compiled_without(
        monkeypatch, "merge-programs", x, sums, tops, m, n, 16, 8, axis
    )


def compiled_without(monkeypatch, rewrite, *arguments):
    monkeypatch.setenv("TILEC_DISABLE", rewrite)
    return column_statistics.warmup(*arguments, grid=(1,)).asm["c"]


def test_programs_that_mix_their_columns_are_not_merged(vectors):
    @triton.jit
    def strip_sums(x, out, n, SCAN: tl.constexpr):
        rows, cols = tl.arange(0, 8), tl.program_id(0) * 4 + tl.arange(0, 4)
        tile = tl.load(x + rows[:, None] * n + cols[None, :])
        mixed = tl.cumsum(tile, 1) if SCAN else tile + tl.arange(0, 4)[None, :]
        tl.store(out + rows[:, None] * n + cols[None, :], mixed)

    x, out = whole_numbers(8, 5, 4), np.zeros((8, 5, 4), np.float32)
    strip_sums[(5,)](x, out, 20, True)
    np.testing.assert_array_equal(out, x.cumsum(2))
    strip_sums[(5,)](x, out, 20, False)
    np.testing.assert_array_equal(out, x + np.arange(4))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_streamed_rows_at_any_alignment(vectors, dtype):
    @triton.jit
    def double(x, out, n, BLOCK: tl.constexpr):
        cols = tl.arange(0, BLOCK)
        at = tl.program_id(0) * (n + 2) + cols
        tl.store(out + at, 2 * tl.load(x + at, mask=cols < n), mask=cols < n)

    for n in (5, 509, 512):
        x = whole_numbers(4 * LARGE // np.dtype(dtype).itemsize // (n + 2) + 1, n + 2, dtype=dtype)
        out = np.full_like(x, 77)
        double[(70,)](x, out, n, 512)
        expected = np.full_like(x, 77)
        expected[:70, :n] = 2 * x[:70, :n]
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("width, period", [(4, 4), (64, 64), (64, 24)])
def test_deferred_atomics_all_arrive(vectors, width, period):
    @triton.jit
    def scatter(x, targets, sums, tops, bits, count, period, W: tl.constexpr):
        lanes = tl.arange(0, W)
        row = tl.load(x + tl.program_id(0) * W + lanes)
        at = tl.load(targets + tl.program_id(0)) + lanes % period
        tl.atomic_add(sums + at, row, mask=lanes != 1)
        tl.atomic_max(tops + at, row - 5)
        tl.atomic_xor(bits + at, row.to(tl.int32))
        tl.atomic_add(count, 1)

    x = whole_numbers(300, width)
    targets = np.random.default_rng(1).integers(0, 5000, 300).astype(np.int32) // np.arange(
        1, 301, dtype=np.int32
    )
    found = [np.zeros(5100, np.float32), np.full(5100, -np.inf, np.float32), np.zeros(5100, np.int32)]
    expected, count = [array.copy() for array in found], np.zeros(1, np.int64)
    scatter[(300,)](x, targets, *found, count, period, width)
    at = targets[:, None] + np.arange(width) % period
    np.add.at(expected[0], at, x * (np.arange(width) != 1))
    np.maximum.at(expected[1], at, x - 5)
    np.bitwise_xor.at(expected[2], at, x.astype(np.int32))
    np.testing.assert_equal(found, expected)
    assert count[0] == 300


def test_scattered_and_aligned_atomics_from_several_threads(vectors, monkeypatch):
    @triton.jit
    def scatter(x, targets, bins, rows):
        lanes = tl.arange(0, 32)
        at = tl.program_id(0) * 32 + lanes
        tl.atomic_add(bins + tl.load(targets + at), tl.load(x + at), mask=lanes != 3)
        tl.atomic_add(
            rows + tl.load(targets + tl.program_id(0)) * 32 + lanes, tl.load(x + at), mask=lanes < 21
        )

    monkeypatch.setenv("TILEC_THREADS", "3")
    x, targets = whole_numbers(4000, 32), np.random.default_rng(1).integers(0, 300, (4000, 32))
    bins, rows = np.zeros(300, np.float32), np.zeros((300, 32), np.float32)
    rows.view(np.uint32)[:, 21:] = 0x7F800001  # any arithmetic would change this NaN
    expected_bins, expected_rows = bins.copy(), rows.copy()
    scatter[(4000,)](x, targets, bins, rows)
    np.add.at(expected_bins, targets, x * (np.arange(32) != 3))
    np.add.at(expected_rows[:, :21], targets.ravel()[:4000], x[:, :21])
    np.testing.assert_array_equal(bins, expected_bins)
    np.testing.assert_array_equal(rows.view(np.uint32), expected_rows.view(np.uint32))


@pytest.mark.parametrize("width", [4, 64])
def test_short_rows_are_folded_together(vectors, width):
    @triton.jit
    def fold(x, sums, tops, m, n, W: tl.constexpr):
        rows, cols = tl.arange(0, 2)[:, None] * 64 + tl.arange(0, 64)[None, :], tl.arange(0, W)[None, None, :]
        tile = tl.load(x + rows[:, :, None] * n + cols, mask=cols < n, other=-3)
        is_wanted = tl.arange(0, 64)[None, :] < m
        tl.store(sums + rows, tl.sum(tile, 2), mask=is_wanted)
        tl.store(tops + rows, tl.max(tile, 2), mask=is_wanted)

    x, (sums, tops) = whole_numbers(2, 64, width - 1), np.full((2, 2, 64), 77, np.float32)
    fold[(1,)](x, sums, tops, 37, width - 1, width)
    np.testing.assert_array_equal(sums, np.where(np.arange(64) < 37, x.sum(2) - 3, 77))
    np.testing.assert_array_equal(tops, np.where(np.arange(64) < 37, np.maximum(x.max(2), -3), 77))


def test_an_atomic_that_the_kernel_reads_back_is_not_deferred(vectors):
    @triton.jit
    def bump(cells, seen):
        tl.atomic_add(cells + tl.arange(0, 16), 3)
        tl.store(seen + tl.arange(0, 16), tl.load(cells + tl.arange(0, 16)))

    cells, seen = np.ones(16, np.int32), np.zeros(16, np.int32)
    bump[(1,)](cells, seen)
    assert seen.tolist() == [4] * 16


def test_carried_tiles_change_together(vectors):
    @triton.jit
    def turn(x, y, steps):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        a, b = tl.load(x + at), tl.load(y + at)
        for _ in range(steps):
            a, b = tl.trans(b), tl.dot(b, a, a) % 3
        tl.store(x + at, a)
        tl.store(y + at, b)

    x, y = whole_numbers(2, 16, 16)
    a, b = x.copy(), y.copy()
    for _ in range(3):
        a, b = b.T, np.fmod(b @ a + a, 3)
    turn[(1,)](x, y, 3)
    np.testing.assert_array_equal([x, y], [a, b])


@triton.jit
def product(
    a,
    b,
    c,
    m,
    n,
    k,
    a_strides,
    b_strides,
    T: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.full((BM, BN), 1, c.dtype.element_ty)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(
            a + rows[:, None] * a_strides[0] + inner[None, :] * a_strides[1],
            mask=(rows[:, None] < m) & (inner[None, :] < k),
            other=0,
        )
        right = tl.load(
            b + inner[:, None] * b_strides[0] + (cols % n)[None, :] * b_strides[1],
            mask=inner[:, None] < k,
            other=0,
        )
        total = tl.dot(left.to(T), right.to(T), total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * n + cols[None, :], total, mask=(rows[:, None] < m) & (cols[None, :] < n))


@pytest.mark.parametrize(
    "dtype, orders, blocks",
    [
        (tl.float32, "CC", (32, 128, 16)),
        (tl.float32, "CF", (16, 64, 32)),
        (tl.float64, "FC", (64, 4, 16)),
        (tl.bfloat16, "CC", (32, 64, 32)),
        (tl.bfloat16, "FC", (16, 128, 64)),
        (tl.bfloat16, "CF", (64, 32, 64)),
        (tl.float8e4nv, "FF", (16, 16, 32)),
        (tl.int8, "CF", (1, 32, 32)),
        (tl.int8, "FC", (32, 16, 64)),
    ],
)
def test_products_in_every_form(vectors, dtype, orders, blocks):
    m, n, k = 37, 150, 70
    stored = {tl.int8: np.int32, tl.float64: np.float64}.get(dtype, np.float32)
    a = np.asarray(whole_numbers(m, k, dtype=stored), order=orders[0])
    b = np.asarray(whole_numbers(k, n, dtype=stored, seed=1), order=orders[1])
    c = np.zeros((m, n), stored)
    strides = [tuple(stride // x.itemsize for stride in x.strides) for x in (a, b)]
    product[triton.cdiv(m, blocks[0]), triton.cdiv(n, blocks[1])](a, b, c, m, n, k, *strides, dtype, *blocks)
    np.testing.assert_array_equal(c, a @ b + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float64])
def test_pairs_tables_and_exchanges_stay_in_registers(vectors, dtype):
    @triton.jit
    def shuffle(x, picks, out, n):
        i = tl.arange(0, 64)
        even, odd = tl.load(x + 2 * i, mask=i < n, other=9), tl.load(x + 2 * i + 1, mask=i % 3 == 0)
        tl.store(out + 2 * i + 1, even + odd, mask=i != 5)
        tl.store(out + 128 + i, tl.gather(tl.load(x + tl.arange(0, 4)), tl.load(picks + i) % 4, 0))
        tl.store(out + 192 + i, tl.gather(even, i ^ 21, 0))
        tl.store(out + 256 + i, tl.load(x + tl.load(picks + i), mask=i < n, other=3))

    x, i = whole_numbers(128, dtype=dtype), np.arange(64)
    picks, out = np.random.default_rng(2).integers(0, 128, 64), np.full(320, 77, dtype)
    shuffle[(1,)](x, picks, out, 37)
    even = np.where(i < 37, x[::2], 9)
    sums = np.where(i != 5, even + np.where(i % 3 == 0, x[1::2], 0), 77)
    pairs = np.stack([np.full(64, 77), sums], 1)
    expected = [pairs.ravel(), x[picks % 4], even[i ^ 21], np.where(i < 37, x[picks], 3)]
    np.testing.assert_array_equal(out, np.concatenate(expected))


@triton.jit
def add_up_blocks(out, x, count):
    at, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    for block in range(count):
        total += tl.load(x + block * 1024 + at)
    tl.store(out + at, total)


def test_a_load_that_only_feeds_a_carried_tile_is_prefetched(vectors):
    x, out = np.ones((8192, 1024), np.float32), np.empty(1024, np.float32)
    assert "prefetch" in add_up_blocks[(1,)](out, x, len(x)).asm["c"]
    np.testing.assert_array_equal(out, len(x))
