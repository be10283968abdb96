"""`tl.dot_scaled`: the operands are widened and scaled, and go through an ordinary dot."""

from . import core

_FORMATS = {
    "e2m1": core.uint8,
    "e4m3": core.float8e4nv,
    "e5m2": core.float8e5,
    "bf16": core.bfloat16,
    "fp16": core.float16,
}


def _transposed_unless(x, is_last):
    return x if is_last else core.trans(x)


def _decode_e2m1(nibbles):
    """A sign, two bits of exponent and one of mantissa: placed in a float16, the value is 2**14 too small."""
    bits = nibbles.to(core.uint16)
    return ((bits & 8) << 12 | (bits & 7) << 9).to(core.float16, bitcast=True) * 16384.0


def _decode(x, format, packs_last):
    """The elements of an operand. Two e2m1 share a byte, the lower half first, along one of the last two axes."""
    assert format in _FORMATS, f"a format must be one of {_FORMATS.keys()}, not {format!r}"
    dtype = _FORMATS[format]
    assert x.dtype == dtype or x.dtype == core.get_int_dtype(dtype.primitive_bitwidth, False), (
        f"an operand in format {format} cannot have type {x.dtype}"
    )
    if format != "e2m1":
        return x.to(dtype, bitcast=True)
    x = _transposed_unless(x, packs_last)
    pairs = core.join(_decode_e2m1(x & 15), _decode_e2m1(x >> 4))
    return _transposed_unless(core.reshape(pairs, [*x.shape[:-1], 2 * x.shape[-1]]), packs_last)


def _scaled(x, scale, dtype, fast_math, sums_last):
    """Each scale covers a run along the summed axis. A byte is a power of two, and 255 is NaN."""
    if scale is None:
        return x.to(dtype)
    rows, depth = x.shape[-2:] if sums_last else x.shape[:-3:-1]
    run = 16 if scale.dtype.is_fp8e4nv() else 32
    expected = (*x.shape[:-2], rows, depth // run)
    assert scale.shape == expected, f"a scale must have shape {expected}, but has {scale.shape}"
    if scale.dtype.is_floating():
        factors = scale.to(core.float32)
    else:
        exponents = scale.to(core.uint8).to(core.uint32)
        factors = core.maximum(exponents << 23, 1 << 22).to(core.float32, bitcast=True)
        if not fast_math:
            factors = core.where(exponents == 255, float("nan"), factors)
    spread = core.broadcast_to(core.expand_dims(factors.to(dtype), -1), [*expected, run])
    return x.to(dtype) * _transposed_unless(core.reshape(spread, [*expected[:-1], depth]), sums_last)


def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=core.float32,
):
    assert out_dtype == core.float32, f"'out_dtype' must be float32, not {out_dtype}"
    dtype = core.float16 if "fp16" in (lhs_format, rhs_format) else core.bfloat16
    left = _scaled(_decode(lhs, lhs_format, lhs_k_pack), lhs_scale, dtype, fast_math, True)
    right = _scaled(_decode(rhs, rhs_format, not rhs_k_pack), rhs_scale, dtype, fast_math, False)
    return core.dot(left, right, acc)
