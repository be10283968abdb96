"""What the math functions share: the two formats, their bits, polynomials and exact arithmetic.

Every function takes float32 or float64 tensors alike. No multiply and add in the prelude is fused unless it
says `fma`.
"""

from . import core, ir

INFINITY = float("inf")
NAN = float("nan")


def checked(x):
    """A caller's argument, as a tensor of a type that math functions take."""
    x = core.to_tensor(x)
    assert x.dtype.is_fp32() or x.dtype.is_fp64(), f"Expected dtype ['fp32', 'fp64'] but got {x.dtype}"
    return x


def matched(*arguments):
    """A caller's arguments in one type. A constant takes the type of the tensors, and a narrower or integer
    tensor that of the widest float."""
    dtype = None
    for x in arguments:
        if isinstance(x, core.tensor) and (x.dtype.is_fp64() or (x.dtype.is_fp32() and dtype is None)):
            dtype = x.dtype
    for x in arguments:
        if dtype is None and isinstance(x, core.tensor):
            checked(x)
    dtype = core.float32 if dtype is None else dtype
    return [x.to(dtype) if isinstance(x, core.tensor) else core.full([], x, dtype) for x in arguments]


def has_fast_instructions(x):
    return ir.is_gpu() and x.dtype.is_fp32()


def pick(x, single, double):
    return double if x.dtype.is_fp64() else single


def in_double(function, *arguments):
    """For rare functions, float32 borrows the float64 algorithm."""
    return function(*[x.to(core.float64) for x in arguments]).to(arguments[0].dtype)


# ---- Bits ----


def fraction_bits(x):
    return pick(x, 23, 52)


def exponent_bias(x):
    return pick(x, 127, 1023)


def bits(x):
    return x.to(pick(x, core.int32, core.int64), bitcast=True)


def from_bits(word):
    return word.to(core.float64 if word.dtype.primitive_bitwidth == 64 else core.float32, bitcast=True)


def sign_bit(x):
    return bits(x) & pick(x, -(1 << 31), -(1 << 63))


def times_sign(x, signed):
    """x, negated where the sign bit of `signed` is set."""
    return from_bits(bits(x) ^ sign_bit(signed))


def copysign(x, signed):
    return from_bits(bits(ir.abs(x)) | sign_bit(signed))


def is_finite(x):
    return ir.abs(x) < INFINITY


def is_odd(x):
    return ir.abs(ir.fma(ir.round_even(x * 0.5), -2.0, x)) == 1


def clamp(x, low, high):
    return ir.min_or_nan(ir.max_or_nan(x, low), high)


def rounder(x):
    """Added to a small number, this rounds it to a whole one, and leaves that in the sum's low bits."""
    return 1.5 * 2.0 ** fraction_bits(x)


def decompose_normal(x, lowest):
    """(m, e), both floats, with x = m * 2^e and lowest <= m < 2 * lowest, for a normal x > 0."""
    power = (bits(x) - bits(core.full([], lowest, x.dtype))) >> fraction_bits(x)
    return from_bits(bits(x) - (power << fraction_bits(x))), power.to(core.int32).to(x.dtype)


def decompose(x, lowest=1.0):
    """The same for a subnormal x too."""
    is_subnormal = x < 2.0 ** (1 - exponent_bias(x))
    m, e = decompose_normal(core.where(is_subnormal, x * 2.0 ** fraction_bits(x), x), lowest)
    return m, core.where(is_subnormal, e - fraction_bits(x), e)


def exponent(x):
    """floor(log2 |x|) as a float. Zero gives less than any number does; infinity and NaN give more."""
    return decompose(ir.abs(x))[1]


# ---- Arithmetic ----


def polynomial(x, table):
    """`table` holds coefficients, highest power first: one row, or one for float32 and one for float64."""
    row = pick(x, table[0], table[-1])
    total = row[0]
    for coefficient in row[1:]:
        total = ir.fma(x, total, coefficient)
    return total


def split_constant(x, constant):
    """`constant` holds a number as (nearest, remainder) for float32 and for float64."""
    return pick(x, constant[0], constant[1])


def times_constant(x, constant):
    high, low = split_constant(x, constant)
    return ir.fma(x, high, x * low)


def two_sum(a, b):
    """The rounded sum, and exactly what it lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a, b):
    """The rounded product, and exactly what it lost."""
    product = a * b
    return product, ir.fma(a, b, -product)
