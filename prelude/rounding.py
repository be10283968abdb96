"""Arithmetic and conversions in each of IEEE 754's rounding directions, and other exact operations on floats.

The IR only rounds to nearest. Each operation here gives that result with an *excess*, a number whose sign is
that of the true value less the result (NaN if an operand is not finite); `directed` then moves the result by
one float at most. Operands are scaled to about 1 first, so that the excess cannot underflow.
"""

from . import core, floats, ir
from .floats import INFINITY, bits, exponent, from_bits, two_product, two_sum


def _neighbour(x, upwards):
    """The next float above or below x, which moves from a zero only towards that zero's side."""
    return from_bits(bits(x) + core.where(upwards == (bits(x) >= 0), 1, -1))


def directed(mode, nearest, excess):
    if mode == "rn":
        return nearest
    if mode == "rz":
        moves = core.where(bits(nearest) < 0, excess > 0, excess < 0)
    else:
        moves = excess > 0 if mode == "ru" else excess < 0
    return core.where(moves, _neighbour(nearest, excess > 0), nearest)


def fma(mode, a, b, c):
    if mode == "rd":
        return -fma("ru", -a, b, -c)  # so that a sum which cancels exactly gives -0
    nearest = ir.fma(a, b, c)
    a_power, b_power, c_power = exponent(a), exponent(b), exponent(c)
    product_power = core.where((a == 0) | (b == 0), c_power, a_power + b_power)
    power = core.where(c == 0, product_power, ir.max(product_power, c_power))
    # Of a term far below the other only the sign matters, so it is kept from underflowing.
    lowest = -3.0 * floats.fraction_bits(a)
    product, product_low = two_product(
        ir.scale(a, -a_power), ir.scale(b, ir.max(product_power - power, lowest) - b_power)
    )
    part, part_low = two_sum(ir.scale(c, ir.max(c_power - power, lowest) - c_power), product_low)
    total, total_low = two_sum(product, part)
    return directed(mode, nearest, ((total - ir.scale(nearest, -power)) + total_low) + part_low)


def add(mode, a, b):
    if mode == "rd":
        return -add("ru", -a, -b)
    is_larger = ir.abs(a) > ir.abs(b)
    return directed(mode, a + b, (core.where(is_larger, a, b) - (a + b)) + core.where(is_larger, b, a))


def subtract(mode, a, b):
    return add(mode, a, -b)


def multiply(mode, a, b):
    a_power, b_power = exponent(a), exponent(b)
    scaled = ir.scale(a * b, -a_power - b_power)
    return directed(mode, a * b, ir.fma(ir.scale(a, -a_power), ir.scale(b, -b_power), -scaled))


def divide(mode, a, b):
    nearest = ir.div(a, b)
    a_power, b_power = exponent(a), exponent(b)
    rest = ir.fma(-ir.scale(nearest, b_power - a_power), ir.scale(b, -b_power), ir.scale(a, -a_power))
    return directed(mode, nearest, floats.times_sign(rest, b))


def reciprocal(mode, x):
    return divide(mode, core.full([], 1.0, x.dtype), x)


def square_root(mode, x):
    nearest = ir.sqrt(x)
    power = exponent(nearest)
    root = ir.scale(nearest, -power)
    return directed(mode, nearest, ir.fma(-root, root, ir.scale(x, -2 * power)))


def to_float(mode, x, dtype):
    """From an integer or a wider float."""
    nearest = x.to(dtype)
    back = nearest.to(x.dtype)
    is_over = back > x
    if x.dtype.is_int():
        is_over = is_over | (
            nearest == 2.0 ** (x.dtype.primitive_bitwidth - (1 if x.dtype.is_int_signed() else 0))
        )
    return directed(mode, nearest, core.where(is_over, -1, core.where(back < x, 1, 0)))


def to_whole(mode, x):
    if mode == "rn":
        return ir.round_even(x)
    if mode == "rz":
        return ir.truncate(x)
    return ir.ceil(x) if mode == "ru" else ir.floor(x)


def round_away(x):
    """To the nearest whole number, halves away from zero.

    Adding the float just below 1/2 never rounds too far."""
    almost_half = core.full([], 0.5 - 2.0 ** (-2 - floats.fraction_bits(x)), x.dtype)
    return ir.truncate(x + floats.times_sign(almost_half, x))


def nextafter(x, towards):
    start = core.where(x == 0, floats.copysign(x, towards), x)
    return core.where(
        (x < towards) | (x > towards), _neighbour(start, x < towards), core.where(x == x, towards, x)
    )


def remainder(x, y):
    """x less the nearest multiple of y, the even one if two are as near."""
    step = ir.abs(y)
    rest = ir.rem(ir.abs(x), 2 * step)
    once = rest - step
    return floats.times_sign(
        core.where(2 * rest > step, core.where(2 * once >= step, once - step, once), rest), x
    )


def logb(x):
    return core.where(x == 0, -INFINITY, core.where(floats.is_finite(x), exponent(x), ir.abs(x)))


def ilogb(x):
    return core.where(x == x, logb(x), -INFINITY).to(core.int32)
