"""The circular functions and their inverses, without branches, and accurate for arguments of any size.

An angle is reduced to n quarter turns and a rest r of at most about an eighth of a turn. Only n modulo 4
matters, so a large x, which is a multiple of a large power of two, can ignore the leading bits of 2/pi: it
multiplies a window of them.
"""

from . import coefficients, core, floats, ir
from .coefficients import HALF_PI, PI, SPLIT_HALF_PI, SPLIT_PI
from .floats import INFINITY, NAN, polynomial, split_constant, times_sign


def _reduce_single(x):
    """Each window is a pair of float64s, enough for 22 binades of float32."""
    _, high, low = coefficients.QUARTER_TURN_WINDOWS[0]
    high, low = core.full([], high, core.float64), core.full([], low, core.float64)
    for start, window_high, window_low in coefficients.QUARTER_TURN_WINDOWS[1:]:
        high, low = core.where(x >= start, window_high, high), core.where(x >= start, window_low, low)
    wide = x.to(core.float64)
    biased = ir.fma(wide, high, floats.rounder(wide))
    rest = ir.fma(wide, low, ir.fma(wide, high, floats.rounder(wide) - biased))
    return floats.bits(biased).to(core.int32), (rest * HALF_PI).to(core.float32)


def _turn_window(first_bit):
    """192 bits of `TURN_WORDS` from `first_bit` on.

    Words move by each bit of their index in turn, as in a barrel shifter."""
    words = [core.full([], word, core.uint64) for word in coefficients.TURN_WORDS]
    for stride in (16, 8, 4, 2, 1):
        moves = first_bit & (64 * stride) != 0
        words = [core.where(moves, words[(i + stride) % len(words)], words[i]) for i in range(stride + 3)]
    shift = first_bit & 63
    return [(words[i] << shift) | (words[i + 1] >> (64 - shift)) for i in range(3)]


def _reduce_double(x):
    """The 53-bit significand times its window gives the fraction of a turn, in 128-bit fixed point."""
    word = x.to(core.uint64, bitcast=True)
    significand = (word & ((1 << 52) - 1)) | (1 << 52)
    first, second, third = _turn_window((word >> 52) - (1075 - 64))
    carried = ir.mul_high(significand, third)
    low = significand * second + carried
    high = (significand * first + ir.mul_high(significand, second) + (low < carried).to(core.uint64)).to(
        core.int64
    )
    n = (high + (1 << 61)) >> 62
    low = low.to(core.int64)  # signed, so that a small negative rest does not cancel
    rest = high - (n << 62) - (low >> 63)
    head = rest.to(core.float64)
    tail = ir.fma(low.to(core.float64), 2.0**-64, (rest - head.to(core.int64)).to(core.float64))
    unit, unit_low = split_constant(x, SPLIT_HALF_PI)
    r = ir.fma(head, unit, ir.fma(tail, unit, head * unit_low)) * 2.0**-62
    is_small = x < 0.75
    return core.where(is_small, 0, n), core.where(is_small, x, core.where(x < INFINITY, r, NAN))


def _reduce(x):
    """(n, r) for |x|, with n an integer as wide as x."""
    return _reduce_double(ir.abs(x)) if x.dtype.is_fp64() else _reduce_single(ir.abs(x))


def _sine_near_zero(r):
    return ir.fma(r * r * polynomial(r * r, coefficients.SIN), r, r)


def _cosine_near_zero(r):
    return ir.fma(r * r, polynomial(r * r, coefficients.COS), 1.0)


def _sine(n, r):
    """sin(n pi/2 + r)."""
    value = core.where(n & 1 != 0, _cosine_near_zero(r), _sine_near_zero(r))
    return times_sign(value, floats.from_bits(n << (n.dtype.primitive_bitwidth - 2)))


def sin(x):
    return times_sign(_sine(*_reduce(x)), x)


def cos(x):
    n, r = _reduce(x)
    return _sine(n + 1, r)


def tan(x):
    n, r = _reduce(x)
    sine, cosine, is_turned = _sine_near_zero(r), _cosine_near_zero(r), n & 1 != 0
    return times_sign(ir.div(core.where(is_turned, -cosine, sine), core.where(is_turned, sine, cosine)), x)


def _sine_of_half_turns(x, quarter_turns):
    """sin(|x| pi + quarter_turns pi/2). A zero is positive."""
    within_turn = ir.fma(ir.floor(ir.abs(x) * 0.5), -2.0, ir.abs(x))
    biased = ir.fma(within_turn, 2.0, floats.rounder(x))
    r = floats.times_constant(ir.fma(biased - floats.rounder(x), -0.5, within_turn), SPLIT_PI)
    value = _sine(floats.bits(biased) + quarter_turns, r)
    return core.where(value == 0, 0.0, value)


def sinpi(x):
    return times_sign(_sine_of_half_turns(x, 0), x)


def cospi(x):
    return _sine_of_half_turns(x, 1)


# ---- Inverses ----


def _taken_from(constant, angle):
    high, low = split_constant(angle, constant)
    return high - (angle - low)


def _arcsine_parts(x):
    """(is_steep, a): asin |x| is a, or pi/2 - 2a where the curve is steep."""
    size = ir.abs(x)
    is_steep = size > 0.5
    square = core.where(is_steep, ir.fma(size, -0.5, 0.5), x * x)
    s = core.where(is_steep, ir.sqrt(square), size)
    return is_steep, ir.fma(square * polynomial(square, coefficients.ASIN), s, s)


def asin(x):
    is_steep, angle = _arcsine_parts(x)
    return times_sign(core.where(is_steep, _taken_from(SPLIT_HALF_PI, 2 * angle), angle), x)


def acos(x):
    is_steep, angle = _arcsine_parts(x)
    steep = core.where(x < 0, _taken_from(SPLIT_PI, 2 * angle), 2 * angle)
    return core.where(is_steep, steep, _taken_from(SPLIT_HALF_PI, times_sign(angle, x)))


def _arctangent(slope, is_inverted):
    """atan(slope), or atan(1 / slope), for a slope from 0 to 1."""
    angle = ir.fma(slope * slope * polynomial(slope * slope, coefficients.ATAN), slope, slope)
    return core.where(is_inverted, _taken_from(SPLIT_HALF_PI, angle), angle)


def atan(x):
    size = ir.abs(x)
    return times_sign(_arctangent(core.where(size > 1, ir.div(1.0, size), size), size > 1), x)


def atan2(y, x):
    rise, run = ir.abs(y), ir.abs(x)
    angle = _arctangent(ir.div(ir.min_or_nan(rise, run), ir.max_or_nan(rise, run)), rise > run)
    angle = core.where(rise == run, core.where(rise == 0, rise, PI / 4), angle)
    return times_sign(core.where(floats.bits(x) < 0, _taken_from(SPLIT_PI, angle), angle), y)
