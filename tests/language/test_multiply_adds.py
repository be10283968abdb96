"""Whether the product of `a * b + c` is rounded before the sum takes it."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

FLOATS = [ml_dtypes.bfloat16, np.float16, np.float32, np.float64]


@triton.jit
def residuals(factors, addends, out):
    i = tl.arange(0, 256)
    a, b, c, d = (tl.load(factors + k * 256 + i) for k in (0, 1, 2, 3))
    addend = tl.load(addends + i)
    tl.store(out + i, a * b - addend)
    tl.store(out + 256 + i, addend - a * c)
    tl.store(out + 512 + i, a * d + -addend)


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize("dtype", FLOATS)
def test_compiled_code_keeps_the_whole_product(backend, dtype, fusion):
    """(1 + e)^2 rounds to 1 + 2e, which loses e^2."""
    e = float(ml_dtypes.finfo(dtype).eps)
    out = np.ones((3, 256), dtype)
    factors, addends = np.full((4, 256), 1 + e, dtype), np.full(256, 1 + 2 * e, dtype)
    residuals[(1,)](factors, addends, out, enable_fp_fusion=fusion)
    kept = e * e if fusion and backend != "interp" else 0
    np.testing.assert_array_equal(out.astype(float), np.repeat([[kept], [-kept], [kept]], 256, axis=1))


def test_an_explicit_one_is_not_rounded_to_float32_first(backend):
    """The product, 1.5 * (1 + 2^-7), lies half-way between two bfloat16, and only the addend breaks the tie."""

    @triton.jit
    def explicit(a, b, c, out):
        i = tl.arange(0, 256)
        tl.store(out + i, tl.fma(tl.load(a + i), tl.load(b + i), tl.load(c + i)))

    a, b, c, out = (np.full(256, x, ml_dtypes.bfloat16) for x in (1.5, 1 + 2**-7, -(2**-30), 0))
    explicit[(1,)](a, b, c, out)
    np.testing.assert_array_equal(out.astype(float), 1.5 + 2**-7)
