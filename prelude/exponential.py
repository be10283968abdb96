"""Exponentials, logarithms, powers and the hyperbolic functions, without branches.

An exponential splits x into n * ln 2 + r with |r| <= ln 2 / 2, so that exp(x) = 2^n * P(r). A logarithm
splits x into 2^e * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). A *pair* is an unrounded sum of two
floats.
"""

from . import coefficients, core, floats, ir
from .coefficients import (
    LN_2,
    LOG2_E,
    SPLIT_LN_2,
    SPLIT_LN_10,
    SPLIT_LOG2_E,
    SPLIT_LOG10_E,
    SPLIT_TWO_THIRDS,
    SQRT_HALF,
)
from .floats import INFINITY, NAN, pick, polynomial, split_constant, two_product, two_sum

# ---- Exponentials ----


def _bounded(x):
    """Beyond these bounds every exponential is zero or infinite."""
    return floats.clamp(x, pick(x, -160.0, -1100.0), pick(x, 160.0, 1100.0))


def _scaled(m, n):
    """m * 2^n, for m below 2. What would round to zero starts as zero, since an underflow costs some CPUs
    hundreds of cycles, and masked scores are full of them."""
    return ir.scale(core.where(n < pick(n, -150.0, -1075.0), 0.0, m), n)


def _less_multiple_of_ln_2(x, n):
    high, low = split_constant(x, SPLIT_LN_2)
    return ir.fma(n, -low, ir.fma(n, -high, x))


def _exp_parts(x):
    """(m, n) with exp(x) = m * 2^n."""
    x = _bounded(x)
    n = ir.fma(x, LOG2_E, floats.rounder(x)) - floats.rounder(x)
    r = _less_multiple_of_ln_2(x, n)
    return ir.fma(ir.fma(polynomial(r, coefficients.EXP), r, 1.0), r, 1.0), n


def _whole_and_power(x, y, shift=0):
    """(n, 2^(n + shift)) for the whole n nearest to x y, where that power is a normal number.

    Its exponent field is then the low bits of the sum that rounds, which is cheaper than `ir.scale` on most machines."""
    offset = floats.rounder(x) + floats.exponent_bias(x) + shift
    biased = ir.fma(x, y, offset)
    return biased - offset, floats.from_bits(floats.bits(biased) << floats.fraction_bits(x))


def exp(x):
    if not floats.has_fast_instructions(x):
        return _scaled(*_exp_parts(x))
    n, power = _whole_and_power(floats.clamp(x, -87.0, 87.0), LOG2_E)
    high, low = split_constant(x, SPLIT_LOG2_E)
    return ir.fast_exp2(ir.fma(x, low, ir.fma(x, high, -n))) * power


def half_exp(x):
    """exp(x) / 2, which is finite for a little longer than exp(x) is."""
    m, n = _exp_parts(x)
    return ir.scale(m, n - 1)


def exp2_of_bounded(x):
    if floats.has_fast_instructions(x):
        return ir.fast_exp2(x)
    n = ir.round_even(x)
    r = x - n
    return _scaled(ir.fma(polynomial(r, coefficients.EXP2), r, 1.0), n)


def exp2(x):
    return exp2_of_bounded(x if floats.has_fast_instructions(x) else _bounded(x))


def exp_of_pair(high, low):
    x = _bounded(high)
    n = ir.round_even(x * LOG2_E)
    ln_2, ln_2_low = split_constant(x, SPLIT_LN_2)
    r, r_low = two_sum(ir.fma(n, -ln_2, x), ir.fma(n, -ln_2_low, core.where(x == high, low, 0.0)))
    return ir.scale(1 + (r + ir.fma(r * r, polynomial(r, coefficients.EXP), ir.fma(r, r_low, r_low))), n)


def exp10(x):
    ln_10, ln_10_low = split_constant(x, SPLIT_LN_10)
    high, low = two_product(x, ln_10)
    return exp_of_pair(high, ir.fma(x, ln_10_low, low))


def _half_expm1(x):
    """(exp(x) - 1) / 2, for x from -50 to where exp(x) overflows."""
    n, power = _whole_and_power(x, LOG2_E, -1)
    r = _less_multiple_of_ln_2(x, n)
    return ir.fma(power, ir.fma(r * r, polynomial(r, coefficients.EXP), r), power - 0.5)


def expm1(x):
    return core.where(ir.abs(x) < 2.0**-60, x, 2 * _half_expm1(floats.clamp(x, -50.0, pick(x, 89.0, 710.0))))


# ---- Logarithms ----


def _log1p_excess(f):
    """log(1 + f) - f.

    In float64 a division pays: log(1 + f) = 2 atanh(s) for s = f / (2 + f), and 2s = f - sf."""
    if f.dtype.is_fp32():
        return f * f * polynomial(f, coefficients.LOG)
    s = ir.div(f, f + 2)
    return s * ir.fma(s * s, polynomial(s * s, coefficients.ATANH), -f)


def _at_log_limits(x, result):
    """`result` where x is finite and positive, and elsewhere what every logarithm gives."""
    if floats.has_fast_instructions(x):
        return core.where(
            (x > 0) & (x < INFINITY), result, ir.fast_log2(x * 2.0**24)
        )  # which flushes subnormals
    return core.where(x >= 0, core.where(x == 0, -INFINITY, core.where(x == INFINITY, x, result)), NAN)


def log(x):
    m, e = floats.decompose(x, SQRT_HALF)
    f = m - 1
    return _at_log_limits(x, ir.fma(e, LN_2, f + _log1p_excess(f)))


def log2(x):
    m, e = floats.decompose(x, SQRT_HALF)
    f = m - 1
    return _at_log_limits(x, e + ir.fma(f, LOG2_E, _log1p_excess(f) * LOG2_E))


def log1p(x):
    m, e = floats.decompose_normal(1 + x, SQRT_HALF)
    # f = (1 + x) / 2^e - 1, without rounding 1 + x. The scale is 4 / 2^e, which is normal for every e.
    scale = floats.from_bits(floats.bits(m) - floats.bits(1 + x) + floats.bits(core.full([], 4.0, x.dtype)))
    f = ir.fma(0.25 * x, scale, ir.fma(0.25, scale, -1.0))
    return core.where(ir.abs(x) < 2.0**-60, x, _at_log_limits(1 + x, ir.fma(e, LN_2, f + _log1p_excess(f))))


def log_as_pair(x):
    """log(x) to about 64 bits, for float64: e ln 2 + 2s + (2/3 + s^2 P(s^2)) s^3, with s = (m - 1) / (m +
    1)."""
    m, e = floats.decompose(x, SQRT_HALF)
    divisor, divisor_low = two_sum(m, 1.0)
    s = ir.div(m - 1, divisor)
    s_low = ir.div(ir.fma(-s, divisor_low, ir.fma(-s, divisor, m - 1)), divisor)
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    cube_low = ir.fma(3 * square, s_low, ir.fma(square_low, s, cube_low))
    two_thirds, two_thirds_low = split_constant(x, SPLIT_TWO_THIRDS)
    factor, factor_low = two_sum(
        ir.fma(square, polynomial(square, coefficients.ATANH_TAIL), two_thirds_low), two_thirds
    )
    tail, tail_low = two_product(factor, cube)
    tail_low = ir.fma(factor, cube_low, ir.fma(factor_low, cube, tail_low))
    ln_2, ln_2_low = split_constant(x, SPLIT_LN_2)
    whole, whole_low = two_product(e, ln_2)
    part, part_low = two_sum(2 * s, tail)
    total, total_low = two_sum(whole, part)
    high, low = two_sum(
        total, total_low + (part_low + ir.fma(2.0, s_low, tail_low)) + ir.fma(e, ln_2_low, whole_low)
    )
    return _at_log_limits(x, high), low


def log10(x):
    """Whole powers of ten come out exactly."""
    if x.dtype.is_fp32():
        return floats.in_double(lambda wide: floats.times_constant(log(wide), SPLIT_LOG10_E), x)
    high, low = log_as_pair(x)
    factor, factor_low = split_constant(x, SPLIT_LOG10_E)
    return _at_log_limits(x, ir.fma(high, factor, ir.fma(high, factor_low, low * factor)))


# ---- Powers ----


def _single_power(base, y):
    """2^(y log2(base)) for float32, in float64 but with only the 33 bits that it needs."""
    m, e = floats.decompose(base, SQRT_HALF)
    f = (m - 1).to(core.float64)
    logarithm = ir.fma(f, polynomial(f, coefficients.POWER_LOG2), _at_log_limits(base, e).to(core.float64))
    t = y.to(core.float64) * logarithm
    n, power = _whole_and_power(t, 1.0)
    size = (ir.fma(t - n, polynomial(t - n, coefficients.POWER_EXP2), 1.0) * power).to(core.float32)
    return core.where(t > 200, INFINITY, core.where(t < -200, 0.0, size))


def _double_power(base, y):
    logarithm, logarithm_low = log_as_pair(base)
    high, low = two_product(y, logarithm)
    return exp_of_pair(high, ir.fma(y, logarithm_low, low))


def pow(x, y):
    size = pick(x, _single_power, _double_power)(ir.abs(x), y)
    size = core.where((y == 0) | (x == 1) | ((x == -1) & (y == y)), 1.0, size)
    is_complex = (x < 0) & (x > -INFINITY) & (ir.truncate(y) != y)
    return core.where(is_complex, NAN, core.where(floats.is_odd(y), floats.times_sign(size, x), size))


def whole_power(x, n):
    """x^n for a constant n >= 1, by squaring."""
    if n == 1:
        return x
    root = whole_power(x, n // 2)
    return root * root * x if n % 2 == 1 else root * root


def cbrt(x):
    """For float64: one step of Newton's method mends the error that the exponential magnifies."""
    size = ir.abs(x)
    guess = exp2(log2(size) * (1 / 3))
    root = ir.fma(ir.div(size, guess * guess) - guess, 1 / 3, guess)
    return core.where(root > 0, floats.times_sign(root, x), x)


def norm(is_reciprocal, *sides):
    """The length of a vector, or its reciprocal. The squares are summed near 1, so they cannot overflow."""
    longest = ir.abs(sides[0])
    for side in sides[1:]:
        longest = ir.max(longest, ir.abs(side))
    e = floats.exponent(longest)
    total = 0.0
    for side in sides:
        scaled = ir.scale(side, -e)
        total = ir.fma(scaled, scaled, total)
    root = core.where(longest == INFINITY, longest, ir.sqrt(total))
    return ir.scale(ir.div(1.0, root), -e) if is_reciprocal else ir.scale(root, e)


# ---- Hyperbolic functions ----


def sinh(x):
    size = ir.abs(x)
    grown = expm1(size)
    return floats.times_sign(
        core.where(size < 20, 0.5 * (grown + ir.div(grown, grown + 1)), half_exp(size)), x
    )


def cosh(x):
    half = half_exp(ir.abs(x))
    return half + ir.div(0.25, half)


def tanh(x):
    half = _half_expm1(2 * ir.min_or_nan(ir.abs(x), 20.0))
    if floats.has_fast_instructions(x):
        # The reciprocal is not exact, so large results are formed from their distance to 1.
        rest = ir.fast_reciprocal(half + 1)
        return floats.times_sign(core.where(half > 1, 1 - rest, half * rest), x)
    return floats.times_sign(ir.div(half, half + 1), x)


def _log1p_or_log_of_twice(excess, x):
    """log(1 + excess), where that sum nears 2x as x grows, and x^2 has overflowed on the way."""
    is_huge = x > 2.0**60
    result = log1p(core.where(is_huge, x, excess))
    return core.where(is_huge, result + LN_2, result)


def asinh(x):
    size = ir.abs(x)
    excess = ir.fma(size, ir.div(size, 1 + ir.sqrt(ir.fma(x, x, 1.0))), size)
    return floats.times_sign(_log1p_or_log_of_twice(excess, size), x)


def acosh(x):
    above = core.where(x < 1, NAN, x - 1)
    return _log1p_or_log_of_twice(above + ir.sqrt(ir.fma(above, above, 2 * above)), x)


def atanh(x):
    size = ir.abs(x)
    return floats.times_sign(0.5 * log1p(ir.div(2 * size, 1 - size)), x)
