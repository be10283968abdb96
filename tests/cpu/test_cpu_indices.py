"""Flat indices that are divided into coordinates, and short strides."""

import numpy as np
import pytest
import triton
import triton.language as tl


def quotient(a, b):
    return np.sign(a) * np.sign(b) * (abs(a) // np.maximum(abs(b), 1))


def remainder(a, b):
    return np.where(b == 0, 0, a - quotient(a, b) * b)


@triton.jit
def coordinates(out, sums, x, start, count, plane, width, T: tl.constexpr):
    places = tl.arange(0, 256)
    i = (start + places).to(T)
    depth, row, column = i // plane, i % plane // width, i % plane % width
    is_live = (places < count) & (column > 0)
    value = tl.load(x + 1000 + row % 7 * 50 + column % 300 - 1, mask=is_live, other=3)
    value += tl.load(x + (depth & 15), mask=places < count, other=0) * 100 + (i & 31) + (i >> 5 & 3)
    tl.store(out + places, value, mask=places < count)
    tl.store(sums, tl.sum(column + row))
    tl.store(sums + 1, tl.min(tl.load(x + 1000 + i % 40, mask=places < count, other=-5) + 0))


@pytest.mark.parametrize("dtype, native", [(tl.int32, np.int32), (tl.int64, np.int64)])
def test_rows_in_segments(vectors, dtype, native):
    x, places = np.random.default_rng(0).integers(0, 99, 2000), np.arange(256)
    periods = [(119, 17), (1000, 99), (45, 3), (13, 13), (-50, 23), (90, 0), (2**31 - 1, 101)]
    for plane, width in periods:
        for start, count in [(3, 256), (995, 201), (-70, 250), (2**31 - 100, 256), (7, 0)]:
            out, sums = np.full(256, -1), np.zeros(2, np.int64)
            coordinates[(1,)](out, sums, x, start, count, plane, width, dtype)
            i = (start + places).astype(np.int32).astype(np.int64)
            within = remainder(i, plane)
            row, column = quotient(within, width), remainder(within, width)
            value = np.where(column > 0, x[999 + remainder(row, 7) * 50 + remainder(column, 300)], 3)
            value += x[quotient(i, plane) & 15] * 100 + (i & 31) + (i >> 5 & 3)
            np.testing.assert_array_equal(out, np.where(places < count, value, -1))
            least = np.where(places < count, x[1000 + remainder(i, 40)], -5).min()
            assert sums.tolist() == [(column + row).sum().astype(native), least]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_vectors_divide_exactly(vectors, dtype):
    @triton.jit
    def divide(out, x, divisors):
        i, row = tl.arange(0, 64), tl.program_id(0)
        a, shared, own = tl.load(x + i), tl.load(divisors + row), tl.load(divisors + (i + row) % 64)
        for place in tl.static_range(4):
            b = shared if place < 2 else own
            tl.store(out + (place * 64 + row) * 64 + i, a % b if place % 2 else a // b)

    edges = [0, 1, -1, 2, 3, 7, 49, -49, 98, 2**31 - 1, 2**31 - 2, -(2**31), 1 - 2**31, 65537, 65537 * 32767]
    x = np.concatenate([edges, np.random.default_rng(0).integers(-(2**31), 2**31, 49)]).astype(dtype)
    out, a = np.zeros((4, 64, 64), dtype), x.astype(np.int64)
    divide[(64,)](out, x, x)
    divisors = [a[:, None], a[(np.arange(64) + np.arange(64)[:, None]) % 64]]
    expected = [operation(a, b) for b in divisors for operation in (quotient, remainder)]
    np.testing.assert_array_equal(out, np.array(expected).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_short_strides(vectors, dtype):
    @triton.jit
    def copy(out, x, n):
        i = tl.arange(0, 128)
        for stride in tl.static_range(-1, 5):
            if stride != 0:
                at = (stride + 1) * 640 + 127 + i * stride
                tl.store(out + at, tl.load(x + at, mask=i < n - 3, other=9), mask=i < n)

    x, out = np.random.default_rng(0).integers(0, 99, 3840).astype(dtype), np.zeros(3840, dtype)
    expected, i = out.copy(), np.arange(101)
    for stride in (-1, 1, 2, 3, 4):
        at = (stride + 1) * 640 + 127 + i * stride
        expected[at] = np.where(i < 98, x[at], 9)
    copy[(1,)](out, x, 101)
    np.testing.assert_array_equal(out, expected)
