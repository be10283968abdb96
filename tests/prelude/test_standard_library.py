"""Reductions, scans, sorting and random numbers."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def positions(shape):
    return tl.reshape(tl.arange(0, tl.zeros(shape, tl.int1).numel), shape)


@triton.jit
def transform_kernel(FUNCTION: tl.constexpr, out, x, SHAPE: tl.constexpr, ARGUMENTS: tl.constexpr):
    result = FUNCTION(tl.load(x + positions(SHAPE)), *ARGUMENTS)
    tl.static_assert(result.dtype == out.dtype.element_ty)
    tl.store(out if len(result.shape) == 0 else out + positions(result.shape), result)


def check(function, x, arguments, expected, rtol=0):
    """The function must give the expected values, in their type."""
    out = np.empty(np.shape(expected) or 1, expected.dtype)
    transform_kernel[(1,)](function, out, x, x.shape, arguments)
    np.testing.assert_allclose(out, expected, rtol) if rtol else np.testing.assert_array_equal(out, expected)


def numbers(shape, dtype, high=100):
    low = 0 if np.dtype(dtype).kind in "ub" else -high
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("dtype, wider", [(np.int8, np.int32), (np.uint16, np.uint32), (np.bool_, np.uint32)])
def test_sums_of_narrow_integers_widen(backend, dtype, wider):
    x = numbers((4, 64), dtype)
    check(tl.sum, x, (1,), x.sum(1, dtype=wider))
    check(tl.cumsum, x, (1,), x.cumsum(1, dtype=wider))


def test_sums_of_halves_round_once(backend):
    x = np.array([2048] + [1] * 63, np.float16)
    check(tl.sum, x, (), np.float16(2048 + 63))
    check(tl.cumsum, x, (), x.astype(np.float32).cumsum().astype(np.float16))


def test_extremes_widen_and_pass_over_nan(backend):
    x = numbers((4, 16), np.float16)
    x[1, 0] = x[2, 15] = np.nan
    check(tl.max, x, (1,), np.nanmax(x, 1).astype(np.float32))
    check(tl.argmin, x, (1,), np.nanargmin(x, 1).astype(np.int32))
    check(tl.argmax, np.full(8, np.nan, np.float32), (0,), np.int32(0))


@pytest.mark.parametrize("axis", [0, -1, None])
def test_ties_go_to_the_lowest_index(backend, axis):
    x = numbers((16, 32), np.int32, high=3)
    check(tl.argmax, x, (axis,), x.argmax(axis).astype(np.int32))


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(backend, axis):
    x = numbers((8, 8), np.float32, high=9)
    x[0, 1] = -np.inf
    check(tl.softmax, x, (axis,), np.exp(x) / np.exp(x).sum(axis, keepdims=True), rtol=2e-6)


@pytest.mark.parametrize(
    "shape, axis, dtype, descending",
    [
        ((1,), 0, np.int32, False),
        ((256,), 0, np.float32, False),
        ((4, 32), 1, np.float16, True),
        ((2, 8, 4), 1, np.uint64, True),
        ((8, 2), 0, np.int8, False),
    ],
)
def test_sort(backend, shape, axis, dtype, descending):
    x = numbers(shape, dtype)
    check(tl.sort, x, (axis, descending), np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis))


def test_sort_keeps_every_nan_and_puts_it_last(backend):
    x = np.array([3, np.nan, -np.inf, -np.nan, np.inf, 0, -1, np.nan])
    check(tl.sort, x, (), np.sort(x))


@pytest.mark.parametrize("k", [1, 4, 32])
def test_topk(backend, k):
    x = numbers((4, 32), np.float32)
    check(tl.topk, x, (k,), -np.sort(-x)[:, :k])


def test_bitonic_merge(backend):
    x = np.array([[1, 4, 6, 9, 8, 5, 3, 2], [7, 5, 2, 0, 1, 3, 8, 9]], np.int32)
    check(tl.bitonic_merge, x, (), np.sort(x))


@pytest.mark.parametrize("axis", [0, -1])
def test_flip(backend, axis):
    x = numbers((4, 2, 16), np.float32)
    check(tl.flip, x, (axis,), np.flip(x, axis))


def test_interleave_and_swizzle(backend):
    @triton.jit
    def with_negatives(x):
        return tl.interleave(x, -x)

    @triton.jit
    def swizzled(x):
        i, j = tl.swizzle2d(x // 4, x % 4, 4, 4, 3)
        return i * 4 + j

    x = np.arange(16, dtype=np.int32).reshape(4, 4)
    check(with_negatives, x, (), np.stack([x, -x], 2).reshape(4, 8))
    check(swizzled, x, (), np.concatenate([x[:3].T.ravel(), x[3]]).reshape(4, 4))


def test_philox_4x32_gives_the_published_answers(backend):
    """The known answers of Random123 for ten rounds, from all zeros and from all ones."""

    @triton.jit
    def kernel(out, seed, counter):
        words = tl.philox(seed, counter, counter, counter, counter)
        for i in tl.static_range(4):
            tl.store(out + i, words[i])

    out = np.empty(4, np.uint32)
    kernel[(1,)](out, 0, 0)
    assert out.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    kernel[(1,)](out, -1, -1)
    assert out.tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


def test_high_halves_of_products_stay_in_their_lanes(backend):
    x = np.random.default_rng(0).integers(0, 2**32, 64, np.uint32)
    check(tl.umulhi, x, (0xD2511F53,), (x.astype(np.uint64) * 0xD2511F53 >> 32).astype(np.uint32))


def test_philox_4x64_agrees_with_numpy(backend):
    @triton.jit
    def first_word(counter):
        return tl.philox(1234, counter, counter * 0, counter * 0, counter * 0)[0]

    expected = np.random.Philox(counter=0, key=1234).random_raw(64)[::4]  # NumPy counts from 1
    check(first_word, np.arange(1, 17, dtype=np.uint64), (), expected)


def test_uniform_numbers_stay_below_one(backend):
    x = np.array([0, -1, 2**31 - 1, -(2**31)], np.int32)
    check(tl.uint_to_uniform_float, x, (), np.array([0, 0, 1 - 2.0**-24, 1 - 2.0**-24], np.float32))


def test_normal_numbers(backend):
    @triton.jit
    def kernel(out):
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(out + at, tl.randn(7, at))

    out = np.empty(4096, np.float32)
    kernel[(16,)](out)
    assert abs(out.mean()) < 0.05 and abs(out.std() - 1) < 0.05 and abs((out**4).mean() - 3) < 0.4
