"""Error, gamma and Bessel functions. From `erfinv` on, each is written for float64 alone."""

from . import coefficients, core, exponential, floats, ir, trigonometric
from .coefficients import ERF_SPLIT, ERFCX_PIVOT, HALF_LN_TAU, LN_PI, PI, SQRT_HALF, SQRT_PI
from .floats import INFINITY, NAN, polynomial, times_sign, two_product, two_sum

# ---- Error functions ----


def _gaussian(x, factor):
    """exp(factor * x^2), for a factor that is a power of two."""
    return exponential.exp_of_pair(*two_product(factor * x, x))


def _erfcx_of_positive(x):
    """(1 + 2x) erfcx(x) stays between 1 and 1.3, and is smooth in a variable that maps all x to [-1, 1]."""
    bounded = ir.min_or_nan(x, 2.0**60)
    excess = polynomial(ir.div(bounded - ERFCX_PIVOT, bounded + ERFCX_PIVOT), coefficients.ERFCX)
    return ir.div(ir.fma(core.where(x == 0, 0.0, excess), 0.5, 0.5), x + 0.5)


def erfcx(x):
    right = _erfcx_of_positive(ir.abs(x))
    return core.where(x < 0, ir.fma(_gaussian(x, 1.0), 2.0, -right), right)


def erfc(x):
    tail = _erfcx_of_positive(ir.abs(x)) * _gaussian(x, -1.0)
    return core.where(x < 0, 2 - tail, tail)


def normcdf(x):
    tail = 0.5 * _erfcx_of_positive(ir.abs(x) * SQRT_HALF) * _gaussian(x, -0.5)
    return core.where(x > 0, 1 - tail, tail)


def _erf_beyond_split(size):
    if not size.dtype.is_fp32():
        return 1 - _erfcx_of_positive(size) * _gaussian(size, -1.0)
    size = ir.min(size, 4.0)
    if floats.has_fast_instructions(size):
        return 1 - ir.fast_exp2(polynomial(size, coefficients.LOG2_ERFC))
    # Where there is no instruction for the exponential, two squarings are cheaper.
    root = polynomial(size - 1, coefficients.ERFC_ROOT)
    square = root * root
    return ir.fma(-square, square, 1.0)


def erf(x):
    size = ir.abs(x)
    near = ir.fma(size, polynomial(x * x, coefficients.ERF), size)
    return times_sign(core.where(size > ERF_SPLIT, _erf_beyond_split(size), near), x)


def _inverse_error(value, tail):
    """The x whose erf is `value`, given too as tail = 1 - |value|. Far out, Newton's method solves log
    erfc(x) = log tail."""
    log_tail = exponential.log(tail)
    scale = ir.sqrt(-log_tail)
    x = scale * polynomial(ir.div(1.0, scale), coefficients.ERFCINV_GUESS)
    for _ in range(2):
        scaled = _erfcx_of_positive(x)
        x = ir.fma(exponential.log(scaled) - ir.fma(x, x, log_tail), SQRT_PI / 2 * scaled, x)
    far = times_sign(core.where(tail == 0, INFINITY, x), value)
    return core.where(tail >= 0.5, value * polynomial(value * value, coefficients.ERFINV), far)


def erfinv(x):
    return _inverse_error(x, 1 - ir.abs(x))


def erfcinv(x):
    return _inverse_error(1 - x, ir.min(x, 2 - x))


def normcdfinv(x):
    return _inverse_error(2 * x - 1, 2 * ir.min(x, 1 - x)) * (2 * SQRT_HALF)


# ---- Gamma functions ----

_STIRLING_FROM = 8.5


def _gamma_near_two(x):
    """(g, p, t) for 0 <= x < 8.5, with t the distance from the nearest whole number and g = lgamma(2 + t).

    Gamma(x) is p exp(g) from 1.5 on; below, that is divided by 1 + t, and below 0.5 by x too."""
    n = ir.round_even(x)
    t = x - n
    product = core.full([], 1.0, x.dtype)
    for k in range(1, 7):
        product = core.where(n >= k + 2, product * (x - k), product)
    return t * polynomial(t, coefficients.LGAMMA), product, t


def _stirling(x):
    """lgamma(x) as a pair, for large x: (x - 1/2) (log x - 1) + log(2 pi) / 2 - 1/2 + a series in 1/x."""
    logarithm, logarithm_low = exponential.log_as_pair(x)
    high, low = two_product(x - 0.5, logarithm - 1)
    inverse = ir.div(1.0, x)
    rest = ir.fma(inverse, polynomial(inverse * inverse, coefficients.STIRLING), HALF_LN_TAU - 0.5)
    total, total_low = two_sum(high, rest + ir.fma(x - 0.5, logarithm_low, low))
    return core.where(high < INFINITY, total, high), total_low


def lgamma(x):
    size = ir.abs(x)
    g, product, t = _gamma_near_two(size)
    logarithm = exponential.log(core.where(size <= 0.5, ir.fma(size, size, size), product))
    small = g + core.where(size <= 0.5, -logarithm, core.where(size < 1.5, -exponential.log1p(t), logarithm))
    right = core.where(size < _STIRLING_FROM, small, _stirling(size)[0])
    # Gamma(x) Gamma(-x) = -pi / (x sin(pi x))
    left = LN_PI - exponential.log(ir.abs(x * trigonometric.sinpi(x))) - right
    left = core.where(ir.floor(x) == x, INFINITY, left)
    return core.where(x < -(2.0**-60), left, right)


def tgamma(x):
    size = ir.abs(x)
    g, product, t = _gamma_near_two(size)
    is_small, is_reflected = size < _STIRLING_FROM, x < -(2.0**-60)
    high, low = _stirling(size)
    high, low = core.where(is_small, g, high), core.where(is_small, 0.0, low)
    divisor = core.where(size <= 0.5, ir.fma(size, size, size), size)
    factor = core.where(is_small, core.where(size < 1.5, ir.div(1.0, divisor), product), 1.0)
    right = times_sign(exponential.exp_of_pair(high, low) * factor, x)
    left = ir.div(PI, size * trigonometric.sinpi(x) * factor) * exponential.exp_of_pair(-high, -low)
    return core.where(is_reflected, core.where(ir.floor(x) == x, NAN, left), right)


# ---- Bessel functions ----


def _waves(x, in_phase, in_quadrature):
    """(J, Y) of order 0 for x >= 8, from the tables of Hankel's P and Q. Order 1 lags by a quarter turn:
    it is (Y, -J)."""
    inverse = ir.div(1.0, x)
    z = 64 * inverse * inverse
    p, q = polynomial(z, in_phase), inverse * polynomial(z, in_quadrature)
    sine, cosine = trigonometric.sin(x), trigonometric.cos(x)
    height = ir.div(1 / SQRT_PI, ir.sqrt(x))
    first = height * ir.fma(p, cosine + sine, q * (cosine - sine))
    second = height * ir.fma(p, sine - cosine, q * (cosine + sine))
    return core.where(x == INFINITY, 0.0, first), core.where(x == INFINITY, 0.0, second)


def _within_eight(x, table):
    return polynomial(ir.fma(x * x, 1 / 32, -1.0), table)


def j0(x):
    near = ir.fma(x * x, _within_eight(x, coefficients.J0), 1.0)
    return core.where(ir.abs(x) < 8, near, _waves(ir.abs(x), coefficients.P0, coefficients.Q0)[0])


def j1(x):
    far = times_sign(_waves(ir.abs(x), coefficients.P1, coefficients.Q1)[1], x)
    return core.where(ir.abs(x) < 8, x * _within_eight(x, coefficients.J1), far)


def y0(x):
    near = ir.fma(exponential.log(x) * (2 / PI), j0(x), _within_eight(x, coefficients.Y0))
    return core.where(x < 8, near, _waves(x, coefficients.P0, coefficients.Q0)[1])


def y1(x):
    near = ir.fma(exponential.log(x) * (2 / PI), j1(x), x * _within_eight(x, coefficients.Y1)) - ir.div(
        2 / PI, x
    )
    return core.where(
        x == 0, -INFINITY, core.where(x < 8, near, -_waves(x, coefficients.P1, coefficients.Q1)[0])
    )


def _raise_order(n, x, value, following):
    """Order n from orders 0 and 1, for scalars. Once a value is infinite it stays so."""
    for k in core.range(1, n + 1):
        raised = ir.fma(ir.div(2 * k.to(x.dtype), x), following, -value)
        value, following = following, core.where(floats.is_finite(following), raised, following)
    return value


def _first_kind_of_order(n, x, order_0, order_1):
    """The recurrence is stable upwards only to order x.

    The ratios between higher orders are found from above."""
    stable = ir.min(n, x.to(core.int32))
    value = _raise_order(stable, x, order_0, order_1)
    top = core.where(stable < n, n + 16 + ir.sqrt(160 * n.to(x.dtype)).to(core.int32), n)
    ratio = core.full([], 0.0, x.dtype)
    for k in core.range(top, stable, -1):
        ratio = ir.div(x, ir.fma(-x, ratio, 2 * k.to(x.dtype)))
        value = core.where(k <= n, value * ratio, value)
    return value


def jn(n, x):
    size = ir.abs(x)
    value = core.map_elementwise(_first_kind_of_order, ir.max(n, 0), size, j0(size), j1(size))
    return core.where(n < 0, NAN, core.where(n & 1 != 0, times_sign(value, x), value))


def yn(n, x):
    return core.where(n < 0, NAN, core.map_elementwise(_raise_order, n, x, y0(x), y1(x)))


def _modified_far(size, table):
    """exp(x) / sqrt(x) times a series in 1/x.

    The exponential comes in halves, as it overflows before the result does."""
    half = exponential.exp(0.5 * size)
    return core.where(
        size == INFINITY, size, ir.div(half, ir.sqrt(size)) * polynomial(ir.div(16.0, size), table) * half
    )


def cyl_bessel_i0(x):
    near = ir.fma(x * x, polynomial(x * x, coefficients.I0), 1.0)
    return core.where(ir.abs(x) < 16, near, _modified_far(ir.abs(x), coefficients.I0_FAR))


def cyl_bessel_i1(x):
    far = times_sign(_modified_far(ir.abs(x), coefficients.I1_FAR), x)
    return core.where(ir.abs(x) < 16, x * polynomial(x * x, coefficients.I1), far)
