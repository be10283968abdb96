/* Small arithmetic on integers and bit patterns that every part needs. */
#ifndef TILEC_BASE_BITS_H
#define TILEC_BASE_BITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline bool is_power_of_two(uint64_t value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

/* The floor of the logarithm of a positive value. */
static inline int log2_of(uint64_t value)
{
    return 63 - __builtin_clzll(value);
}

/* These two take a value that is not negative and a positive divisor. */
static inline int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

/* The lowest `count` bits set, for a count from 0 to 64. */
static inline uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* Reads the lowest `width` bits as a two's complement number. */
static inline int64_t sign_extend(uint64_t bits, int width)
{
    uint64_t sign = (uint64_t)1 << (width - 1);
    return (int64_t)(((bits & low_bits(width)) ^ sign) - sign);
}

/* A float and its bit pattern, each from the other. A single's pattern is the low word. */
static inline float as_float(uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    float number;
    memcpy(&number, &word, sizeof number);
    return number;
}

static inline uint64_t float_bits(float number)
{
    uint32_t word;
    memcpy(&word, &number, sizeof word);
    return word;
}

static inline double as_double(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline uint64_t double_bits(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

#endif
