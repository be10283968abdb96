"""`triton.language.math`. Where Triton takes a GPU's approximate instruction, so does this."""

from . import core, exponential, floats, ir, special, trigonometric
from .coefficients import LOG2_E
from .floats import checked, has_fast_instructions


def abs(x):
    x = core.to_tensor(x)
    return x if x.dtype.is_int_unsigned() else ir.abs(x)


def floor(x):
    return ir.floor(checked(x))


def ceil(x):
    return ir.ceil(checked(x))


def fma(x, y, z):
    dtype = (core.to_tensor(x) * core.to_tensor(y) + core.to_tensor(z)).dtype
    x, y, z = core.cast(x, dtype), core.cast(y, dtype), core.cast(z, dtype)
    return ir.fma(x, y, z) if dtype.is_floating() else x * y + z


def umulhi(x, y):
    dtype = (core.to_tensor(x) + core.to_tensor(y)).dtype
    assert dtype.is_int() and dtype.primitive_bitwidth >= 32, (
        f"Expected dtype ['int32', 'int64', 'uint32', 'uint64'] but got {dtype}"
    )
    word = core.uint32 if dtype.primitive_bitwidth == 32 else core.uint64
    return ir.mul_high(core.cast(x, dtype).to(word), core.cast(y, dtype).to(word)).to(dtype)


def fdiv(x, y, ieee_rounding=False):
    x, y = core.to_tensor(x), core.to_tensor(y)
    assert x.dtype.is_floating() and y.dtype.is_floating(), (
        "both operands of fdiv must have floating scalar type"
    )
    quotient = x / y
    return ir.div(x.to(quotient.dtype), y.to(quotient.dtype)) if ieee_rounding else quotient


def div_rn(x, y):
    return ir.div(*floats.matched(x, y))


def sqrt(x):
    x = checked(x)
    return ir.fast_sqrt(x) if has_fast_instructions(x) else ir.sqrt(x)


def sqrt_rn(x):
    return ir.sqrt(checked(x))


def rsqrt(x):
    x = checked(x)
    return ir.fast_rsqrt(x) if has_fast_instructions(x) else ir.div(1.0, ir.sqrt(x))


def exp(x):
    x = checked(x)
    return ir.fast_exp2(x * LOG2_E) if has_fast_instructions(x) else exponential.exp(x)


def exp2(x):
    return exponential.exp2(checked(x))


def log(x):
    return exponential.log(checked(x))


def log2(x):
    return exponential.log2(checked(x))


def sin(x):
    return trigonometric.sin(checked(x))


def cos(x):
    return trigonometric.cos(checked(x))


def erf(x):
    return special.erf(checked(x))
