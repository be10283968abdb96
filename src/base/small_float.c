#include "base/small_float.h"

#include "base/bits.h"

#include <math.h>

static int bias_of(FloatFormat format)
{
    return (1 << (format.exponent_bits - 1)) - 1;
}

static uint32_t sign_bit(FloatFormat format)
{
    return (uint32_t)1 << (format.exponent_bits + format.mantissa_bits);
}

static uint32_t largest_finite(FloatFormat format)
{
    return sign_bit(format) - 1 - (format.has_infinity ? (uint32_t)1 << format.mantissa_bits : 1);
}

double float_decode(FloatFormat format, uint32_t bits)
{
    uint32_t magnitude = bits & (sign_bit(format) - 1);
    double sign = bits & sign_bit(format) ? -1.0 : 1.0;
    if (magnitude > largest_finite(format))
        return copysign(format.has_infinity && magnitude == largest_finite(format) + 1 ? INFINITY : NAN,
                        sign);
    int exponent = (int)(magnitude >> format.mantissa_bits);
    uint32_t significand = magnitude & (uint32_t)low_bits(format.mantissa_bits);
    if (exponent > 0)
        significand |= (uint32_t)1 << format.mantissa_bits;
    return sign * ldexp(significand, MAX(exponent, 1) - bias_of(format) - format.mantissa_bits);
}

/* Whether a directed rounding moves a number of this sign away from zero. */
static bool rounds_outward(Rounding rounding, bool negative)
{
    return rounding == (negative ? ROUND_DOWN : ROUND_UP);
}

/* The pattern of a finite magnitude, in a format whose exponent has no upper limit. */
static uint64_t encode_magnitude(FloatFormat format, double magnitude, Rounding rounding, bool negative)
{
    if (magnitude == 0)
        return 0;
    int lowest = 1 - bias_of(format), exponent = MAX(ilogb(magnitude), lowest);
    double units = ldexp(magnitude, format.mantissa_bits - exponent), rest = units - floor(units);
    uint64_t whole = (uint64_t)units;
    if (rounding == ROUND_NEAREST_EVEN)
        whole += rest > 0.5 || (rest == 0.5 && whole % 2 == 1);
    else
        whole += rest > 0 && rounds_outward(rounding, negative);
    /* The hidden bit, and a carry out of the mantissa, step the exponent field by themselves. */
    return ((uint64_t)(exponent - lowest) << format.mantissa_bits) + whole;
}

uint32_t float_encode(FloatFormat format, double value, Rounding rounding)
{
    if (isnan(value))
        return sign_bit(format) - 1;
    bool negative = signbit(value);
    uint32_t sign = negative ? sign_bit(format) : 0, largest = largest_finite(format);
    uint64_t magnitude =
        isinf(value) ? UINT64_MAX : encode_magnitude(format, fabs(value), rounding, negative);
    if (magnitude <= largest)
        return sign | (uint32_t)magnitude;
    bool overflows = isinf(value) || rounding == ROUND_NEAREST_EVEN || rounds_outward(rounding, negative);
    return sign | (overflows && !format.saturates ? largest + 1 : largest);
}
