"""Division by a constant becomes a multiplication, which must be exact for every dividend."""

import numpy as np
import pytest
import triton
import triton.language as tl

pytestmark = pytest.mark.backends("sim", "cuda")


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_constants(backend, dtype):
    @triton.jit
    def kernel(quotients, remainders, x, DIVISORS: tl.constexpr):
        for i in tl.static_range(len(DIVISORS)):
            at = i * 64 + tl.arange(0, 64)
            tl.store(quotients + at, tl.load(x + at) // DIVISORS[i])
            tl.store(remainders + at, tl.load(x + at) % DIVISORS[i])

    limits = np.iinfo(dtype)
    divisors = (2, 3, 7, 64, 100, limits.max // 4 + 1, limits.max // 2 - 1, limits.max // 2)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (len(divisors), 64), dtype)
    for row, divisor in zip(x, divisors):
        last = limits.max // divisor * divisor
        row[:9] = (
            limits.min,
            limits.max,
            0,
            divisor,
            divisor - 1,
            last,
            last - 1,
            max(-last, limits.min),
            max(-1, limits.min),
        )
    quotients, remainders = np.empty_like(x), np.empty_like(x)
    compiled = kernel[(1,)](quotients, remainders, x, divisors)

    column = np.array(divisors, dtype)[:, None]
    np.testing.assert_array_equal(remainders, np.fmod(x, column))
    np.testing.assert_array_equal(quotients, (x - np.fmod(x, column)) // column)
    assert "div." not in compiled.asm["ptx"] and "rem." not in compiled.asm["ptx"]
