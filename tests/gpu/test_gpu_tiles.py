"""Ops that move elements between threads, over shapes and warp counts that give their layouts every form."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

pytestmark = pytest.mark.backends("sim", "cuda")

# Fewer elements than lanes, than threads, and many for each thread; each axis short and long.
SHAPES = [(1, 2, 4), (4, 4, 1), (2, 64, 4), (64, 2, 2), (16, 16, 8), (8, 512, 8), (256, 16, 4), (32, 128, 2)]


def integers(shape, dtype=np.int32, low=-50, high=50):
    return np.random.default_rng(len(shape) + sum(shape)).integers(low, high, shape).astype(dtype)


@triton.jit
def offsets(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float32, np.int64])
def test_transposition(backend, dtype):
    @triton.jit
    def kernel(out, x, M: tl.constexpr, N: tl.constexpr):
        tl.store(out + offsets(N, M), tl.load(x + offsets(M, N)).T)

    for m, n, warps in SHAPES:
        x, out = integers((m, n), dtype, low=0, high=2 if dtype is np.bool_ else 99), np.zeros((n, m), dtype)
        kernel[(1,)](out, x, m, n, num_warps=warps)
        np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize(("m", "n", "warps"), [(16, 1024, 4), (256, 256, 16)])
def test_a_large_conversion_takes_several_rounds(backend, m, n, warps):
    @triton.jit
    def kernel(out, x, M: tl.constexpr, N: tl.constexpr):
        tl.store(out + offsets(N, M), tl.load(x + offsets(M, N)).T)

    x, out = integers((m, n)), np.zeros((n, m), np.int32)
    assert kernel[(1,)](out, x, m, n, num_warps=warps).metadata.shared <= 32768
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_that_are_stored_and_that_are_stretched(backend, dtype, axis):
    @triton.jit
    def kernel(sums, centred, x, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr):
        tile = tl.load(x + offsets(M, N))
        tl.store(sums + tl.arange(0, M if AXIS else N), tl.sum(tile, AXIS))
        tl.store(centred + offsets(M, N), tile - tl.max(tile, AXIS, keep_dims=True))

    for m, n, warps in SHAPES:
        x = integers((m, n), dtype)
        sums, centred = np.zeros(m if axis else n, np.float64), np.zeros_like(x)
        kernel[(1,)](sums, centred, x, m, n, axis, num_warps=warps)
        np.testing.assert_array_equal(sums, x.astype(np.float64).sum(axis))
        np.testing.assert_array_equal(centred, x - x.max(axis, keepdims=True))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_of_two_tiles(backend, axis):
    @triton.jit
    def kernel(out, x, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr):
        tl.store(out + tl.arange(0, M if AXIS else N), tl.argmin(tl.load(x + offsets(M, N)), AXIS))

    for m, n, warps in SHAPES:
        x, out = integers((m, n), np.float16), np.zeros(m if axis else n, np.int32)
        kernel[(1,)](out, x, m, n, axis, num_warps=warps)
        np.testing.assert_array_equal(out, x.argmin(axis))


@triton.jit
def compose(scale1, shift1, scale2, shift2):
    return scale1 * scale2, shift1 * scale2 + shift2


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_scan_whose_combiner_does_not_commute(backend, axis, reverse):
    @triton.jit
    def kernel(out, a, b, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
        pair = tl.load(a + offsets(M, N)), tl.load(b + offsets(M, N))
        tl.store(out + offsets(M, N), tl.associative_scan(pair, AXIS, compose, reverse=REVERSE)[1])

    for m, n, warps in [*SHAPES, (1, 4096, 8)]:
        a, b = integers((m, n)) * 2 + 1, integers((n, m)).reshape(m, n)
        out, want = np.zeros_like(a), b.copy()
        kernel[(1,)](out, a, b, m, n, axis, reverse, num_warps=warps)
        scales, running = (np.moveaxis(t, axis, 0)[:: -1 if reverse else 1] for t in (a, want))
        for i in range(1, len(running)):
            running[i] += running[i - 1] * scales[i]
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("axis", [0, 1])
def test_gather(backend, axis):
    @triton.jit
    def kernel(out, x, index, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr):
        at = offsets(M, 8) if AXIS else offsets(8, N)
        tl.store(out + at, tl.gather(tl.load(x + offsets(M, N)), tl.load(index + at), AXIS))

    for m, n, warps in SHAPES:
        x = integers((m, n), np.float16)
        index = integers((m, 8) if axis else (8, n), low=0, high=x.shape[axis])
        out = np.zeros(index.shape, np.float16)
        kernel[(1,)](out, x, index, m, n, axis, num_warps=warps)
        np.testing.assert_array_equal(out, np.take_along_axis(x, index, axis))


@pytest.mark.parametrize(("size", "bins"), [(8, 2), (64, 512), (2048, 32)])
def test_histogram_counts_copies_once(backend, size, bins):
    @triton.jit
    def kernel(out, x, SIZE: tl.constexpr, BINS: tl.constexpr):
        tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(x + tl.arange(0, SIZE)), BINS))

    x, out = integers((size,), low=-2, high=bins + 2), np.zeros(bins, np.int32)
    kernel[(1,)](out, x, size, bins)
    np.testing.assert_array_equal(out, np.bincount(x[(x >= 0) & (x < bins)], minlength=bins))


def test_join_and_split(backend):
    @triton.jit
    def kernel(out, x, M: tl.constexpr, N: tl.constexpr):
        even, odd = tl.split(tl.load(x + offsets(M, N)).reshape(M, N // 2, 2))
        places = tl.join(offsets(M, N // 2), 0)
        tl.store(out + offsets(M, N), (tl.join(odd, even) + places).reshape(M, N))

    for m, n, warps in SHAPES:
        x, out = integers((m, n), np.int64), np.zeros((m, n), np.int64)
        kernel[(1,)](out, x, m, n, num_warps=warps)
        want = x.reshape(-1, 2)[:, ::-1].copy()
        want[:, 0] += np.arange(len(want))
        np.testing.assert_array_equal(out, want.reshape(m, n))


def test_repeated_splits_do_not_pile_a_tile_into_one_thread(backend):
    @triton.jit
    def hadamard(out, x):
        row = tl.load(x + tl.arange(0, 512))
        for _ in tl.static_range(9):
            even, odd = tl.split(row.reshape(256, 2))
            row = tl.join(even + odd, even - odd).T.reshape(512)
        tl.store(out + tl.arange(0, 512), row)

    x, out = integers((512,)), np.zeros(512, np.int32)
    layouts = re.findall("<registers([^,]*),", hadamard[(1,)](out, x).asm["layout_ir"])
    assert max(len(registers.split()) for registers in layouts) == 2
    for _ in range(9):
        x = np.concatenate([x[::2] + x[1::2], x[::2] - x[1::2]])
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(("size", "warps"), [(1, 4), (8, 1), (32, 4), (1024, 4)])
def test_an_atomic_happens_once_and_every_copy_learns_the_old_value(backend, size, warps):
    @triton.jit
    def kernel(out, counters, SIZE: tl.constexpr):
        old = tl.atomic_add(counters + tl.arange(0, SIZE), 1.0)
        tl.store(out + offsets(SIZE, 16), old[:, None] + tl.atomic_add(counters + SIZE, 1.0))

    counters, out = np.arange(size + 1, dtype=np.float32), np.zeros((size, 16), np.float32)
    kernel[(1,)](out, counters, size, num_warps=warps)
    np.testing.assert_array_equal(counters, np.arange(size + 1) + 1)
    np.testing.assert_array_equal(out, np.arange(size)[:, None] + np.full((1, 16), size))


@pytest.mark.parametrize(("m", "n", "k", "warps"), [(16, 16, 16, 4), (64, 32, 128, 2), (16, 128, 32, 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_at_full_precision(backend, dtype, m, n, k, warps):
    @triton.jit
    def kernel(out, a, b, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        left, right = tl.load(a + offsets(M, K)), tl.load(b + offsets(N, K)).T
        tl.store(out + offsets(M, N), tl.dot(left, right, input_precision="ieee", out_dtype=left.dtype))

    a, b, out = integers((m, k), dtype, high=5000), integers((n, k), dtype), np.zeros((m, n), dtype)
    kernel[(1,)](out, a, b, m, n, k, num_warps=warps)
    np.testing.assert_array_equal(out, a @ b.T)


def test_tiles_pass_through_loops_and_branches(backend):
    @triton.jit
    def kernel(out, x, rounds):
        tile, steps = tl.load(x + offsets(32, 32)), offsets(32, 32)
        for i in range(rounds):
            tile = tile.T + steps if i % 2 == 0 else tile - tl.sum(tile, 0)[:, None]
            steps = steps * 3 % 7
        tl.store(out + offsets(32, 32), tile)

    x, out = integers((32, 32)), np.zeros((32, 32), np.int32)
    kernel[(1,)](out, x, 5)
    steps = np.arange(1024).reshape(32, 32)
    for i in range(5):
        x = x.T + steps if i % 2 == 0 else x - x.sum(0)[:, None]
        steps = steps * 3 % 7
    np.testing.assert_array_equal(out, x)


def test_a_program_reads_what_its_other_threads_wrote(backend):
    @triton.jit
    def kernel(x, rounds):
        at = tl.arange(0, 512)
        for _ in range(rounds):
            tl.store(x + at, tl.load(x + (at + 129) % 512) + tl.load(x))

    x = integers((512,))
    want = x.copy()
    kernel[(1,)](x, 3)
    for _ in range(3):
        want = np.roll(want, -129) + want[0]
    np.testing.assert_array_equal(x, want)
