/* Binary floating-point formats of up to 32 bits, converted exactly and without the hardware's help. */
#ifndef TILEC_BASE_SMALL_FLOAT_H
#define TILEC_BASE_SMALL_FLOAT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct FloatFormat {
    int exponent_bits, mantissa_bits;
    bool has_infinity; /* if not, only the pattern of all ones is NaN, and the rest of its binade is finite */
    bool saturates;    /* what is too large, infinity included, becomes the largest finite value */
} FloatFormat;

typedef enum Rounding { ROUND_NEAREST_EVEN, ROUND_TOWARD_ZERO, ROUND_DOWN, ROUND_UP } Rounding;

double float_decode(FloatFormat format, uint32_t bits);

/* Rounds once. Every NaN becomes the pattern of all ones, without the sign. */
uint32_t float_encode(FloatFormat format, double value, Rounding rounding);

#endif
