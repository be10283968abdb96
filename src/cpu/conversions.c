#include "cpu/conversions.h"

#include "base/bits.h"
#include "ir/evaluate.h"

#include <math.h>

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127 };

Value *reinterpret(Builder *builder, Value *operand, DType dtype)
{
    return build_bitcast(builder, operand, &(Type){.dtype = dtype});
}

static Value *with_float(Builder *builder, Opcode opcode, Value *left, double right)
{
    return build_binary(builder, opcode, left, build_float(builder, left->type, right));
}

static Value *is_nan(Builder *builder, Value *number)
{
    return build_binary(builder, OP_NE, number, number);
}

static Value *magnitude_of(Builder *builder, Value *number)
{
    int bits = dtype_bits(number->type->dtype);
    Value *pattern = reinterpret(builder, number, integer_dtype(bits, false));
    return reinterpret(builder, build_with_integer(builder, OP_AND, pattern, (int64_t)low_bits(bits - 1)),
                       number->type->dtype);
}

/* ---- Integers ---- */

/* A cast between 64 bits and fewer than 32 takes two steps, which the builder would fold into one. */
static Value *resize_integer(Builder *builder, Value *operand, DType dtype)
{
    int from = dtype_bits(operand->type->dtype), to = dtype_bits(dtype);
    if (operand->type->rank == 0 || from == 32 || to == 32 || from == to)
        return build_cast(builder, operand, dtype);
    Value *word = build_cast(builder, operand, DTYPE_I32);
    const Type *type = type_with_dtype(builder->context, operand->type, dtype);
    return build_op(builder, (OpParts){OP_CAST, 1, 1, 0, &word, &type})->results[0];
}

static Value *widen_bits(Builder *builder, Value *small)
{
    DType pattern = integer_dtype(dtype_bits(small->type->dtype), false);
    return build_cast(builder, reinterpret(builder, small, pattern), DTYPE_U32);
}

/* ---- Small floats ---- */

static int bias_of(FloatFormat format)
{
    return (1 << (format.exponent_bits - 1)) - 1;
}

static uint32_t largest_finite(DType dtype)
{
    return float_encode(dtype_float_format(dtype), 1e300, ROUND_TOWARD_ZERO);
}

/* Moves the fields to f32's places and mends the bias. A subnormal is its pattern times the smallest one. */
static Value *widen_by_fields(Builder *builder, Value *small)
{
    DType dtype = small->type->dtype;
    FloatFormat format = dtype_float_format(dtype);
    int width = dtype_bits(dtype), bias = bias_of(format);
    Value *bits = widen_bits(builder, small);
    Value *magnitude = build_with_integer(builder, OP_AND, bits, (int64_t)low_bits(width - 1));
    Value *sign =
        build_with_integer(builder, OP_SHL, build_binary(builder, OP_XOR, bits, magnitude), 32 - width);
    Value *fields = build_with_integer(builder, OP_SHL, magnitude, F32_MANTISSA_BITS - format.mantissa_bits);
    Value *normal = build_with_integer(builder, OP_ADD, fields, (F32_BIAS - bias) << F32_MANTISSA_BITS);
    Value *count = reinterpret(builder, magnitude, DTYPE_I32);
    Value *subnormal =
        with_float(builder, OP_MUL, build_cast(builder, count, DTYPE_F32), float_decode(format, 1));
    Value *finite =
        build_select(builder, build_with_integer(builder, OP_LT, count, 1 << format.mantissa_bits),
                     reinterpret(builder, subnormal, DTYPE_U32), normal);
    Value *wide = build_select(builder, build_with_integer(builder, OP_LE, count, largest_finite(dtype)),
                               finite, build_with_integer(builder, OP_OR, fields, 0x7F800000));
    return reinterpret(builder, build_binary(builder, OP_OR, wide, sign), DTYPE_F32);
}

static Value *widen_to_f32(Builder *builder, CpuTarget target, Value *small)
{
    DType dtype = small->type->dtype;
    if (dtype == DTYPE_BF16)
        return reinterpret(builder, build_with_integer(builder, OP_SHL, widen_bits(builder, small), 16),
                           DTYPE_F32);
    if (dtype == DTYPE_F16 && target.vectors != CPU_PORTABLE)
        return build_cast(builder, small, DTYPE_F32);
    return widen_by_fields(builder, small);
}

/* Whether a directed rounding moves this number away from zero. */
static Value *rounds_outward(Builder *builder, Value *number, Rounding rounding)
{
    Value *zero = build_float(builder, number->type, 0);
    if (rounding == ROUND_TOWARD_ZERO)
        return build_bool(builder, false);
    return rounding == ROUND_UP ? build_binary(builder, OP_LT, zero, number)
                                : build_binary(builder, OP_LT, number, zero);
}

/* Drops the low bits of a magnitude, rounding. A carry steps the exponent by itself. */
static Value *drop_bits(Builder *builder, Value *bits, int count, Value *outward)
{
    Value *nudge;
    if (outward == NULL) {
        Value *odd = build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, bits, count), 1);
        nudge = build_with_integer(builder, OP_ADD, odd, (int64_t)low_bits(count - 1));
    } else {
        nudge = build_select(builder, outward, build_bits(builder, bits->type, low_bits(count)),
                             build_bits(builder, bits->type, 0));
    }
    return build_with_integer(builder, OP_SHR, build_binary(builder, OP_ADD, bits, nudge), count);
}

/* The pattern of a magnitude, in a format whose exponent has no upper limit. */
static Value *narrow_magnitude(Builder *builder, Value *magnitude, FloatFormat format, Value *outward)
{
    int bias = bias_of(format);
    Value *bits = build_with_integer(builder, OP_SUB, reinterpret(builder, magnitude, DTYPE_U32),
                                     (F32_BIAS - bias) << F32_MANTISSA_BITS);
    Value *normal = drop_bits(builder, bits, F32_MANTISSA_BITS - format.mantissa_bits, outward);
    Value *is_subnormal = with_float(builder, OP_LT, magnitude, ldexp(1, 1 - bias));
    Value *units = build_select(builder, is_subnormal, magnitude, build_float(builder, magnitude->type, 0));
    units = with_float(builder, OP_MUL, units, 1 / float_decode(format, 1));
    units = outward == NULL ? build_unary(builder, OP_ROUND_EVEN, units)
                            : build_select(builder, outward, build_unary(builder, OP_CEIL, units), units);
    return build_select(builder, is_subnormal,
                        reinterpret(builder, build_cast(builder, units, DTYPE_I32), DTYPE_U32), normal);
}

static Value *narrow_by_fields(Builder *builder, Value *number, DType dtype, Value *outward)
{
    FloatFormat format = dtype_float_format(dtype);
    Value *magnitude = magnitude_of(builder, number),
          *bits = narrow_magnitude(builder, magnitude, format, outward);
    Value *limit = build_bits(builder, bits->type, largest_finite(dtype));
    if (!format.saturates) {
        Value *overflows = outward == NULL ? build_bool(builder, true)
                                           : build_binary(builder, OP_OR, outward,
                                                          with_float(builder, OP_EQ, magnitude, INFINITY));
        limit = build_select(builder, overflows, build_with_integer(builder, OP_ADD, limit, 1), limit);
    }
    Value *sign = build_with_integer(builder, OP_SHR, reinterpret(builder, number, DTYPE_U32), 31);
    sign = build_with_integer(builder, OP_SHL, sign, dtype_bits(dtype) - 1);
    return build_binary(builder, OP_OR, build_binary(builder, OP_MIN, bits, limit), sign);
}

static Value *narrow_f32(Builder *builder, CpuTarget target, Value *number, DType dtype, Rounding rounding)
{
    if (dtype == DTYPE_F16 && target.vectors != CPU_PORTABLE && rounding == ROUND_NEAREST_EVEN)
        return build_cast(builder, number, dtype);
    if (dtype == DTYPE_BF16 && target.vectors == CPU_AVX512 && target.has_bf16 && number->type->rank > 0 &&
        rounding == ROUND_NEAREST_EVEN)
        return build_cast(builder, number, dtype);
    Value *outward = rounding == ROUND_NEAREST_EVEN ? NULL : rounds_outward(builder, number, rounding);
    Value *bits = dtype == DTYPE_BF16
                      ? drop_bits(builder, reinterpret(builder, number, DTYPE_U32), 16, outward)
                      : narrow_by_fields(builder, number, dtype, outward);
    bits = build_select(builder, is_nan(builder, number),
                        build_bits(builder, bits->type, low_bits(dtype_bits(dtype) - 1)), bits);
    return reinterpret(builder, build_cast(builder, bits, integer_dtype(dtype_bits(dtype), false)), dtype);
}

/* ---- Doubles ---- */

/* With `to_odd`, an inexact result has its last bit set, so that it can be rounded again as if only once. */
static Value *narrow_f64(Builder *builder, Value *number, Rounding rounding, bool to_odd)
{
    Value *nearest = build_cast(builder, number, DTYPE_F32);
    if (rounding == ROUND_NEAREST_EVEN && !to_odd)
        return nearest;
    Value *got = magnitude_of(builder, build_cast(builder, nearest, DTYPE_F64)),
          *wanted = magnitude_of(builder, number);
    Value *above = build_binary(builder, OP_LT, wanted, got);
    Value *inexact = build_binary(builder, OP_OR, above, build_binary(builder, OP_LT, got, wanted));
    Value *bits = reinterpret(builder, nearest, DTYPE_U32);
    bits = build_select(builder, above, build_with_integer(builder, OP_SUB, bits, 1), bits);
    Value *moves =
        to_odd ? inexact : build_binary(builder, OP_AND, inexact, rounds_outward(builder, number, rounding));
    bits = build_select(builder, moves, build_with_integer(builder, to_odd ? OP_OR : OP_ADD, bits, 1), bits);
    return reinterpret(builder, bits, DTYPE_F32);
}

static Value *narrow_float(Builder *builder, CpuTarget target, Value *number, DType dtype, Rounding rounding)
{
    if (dtype == DTYPE_F64 || dtype == number->type->dtype)
        return build_cast(builder, number, dtype);
    if (number->type->dtype == DTYPE_F64)
        number = narrow_f64(builder, number, rounding, dtype != DTYPE_F32);
    return dtype == DTYPE_F32 ? number : narrow_f32(builder, target, number, dtype, rounding);
}

/* ---- Between integers and floats ---- */

static Value *integer_to_float(Builder *builder, CpuTarget target, Value *integer, DType dtype)
{
    int bits = dtype_bits(integer->type->dtype);
    if (bits < 32)
        integer = build_cast(builder, integer, DTYPE_I32);
    /* What f32 cannot hold exactly is beyond the range of every small float but bf16. */
    DType through = dtype_bits(dtype) >= 32             ? dtype
                    : dtype == DTYPE_BF16 && bits >= 32 ? DTYPE_F64
                                                        : DTYPE_F32;
    if (dtype == DTYPE_BF16 && bits == 64) {
        Value *has_low_bits =
            build_with_integer(builder, OP_NE, build_with_integer(builder, OP_AND, integer, 0x7FF), 0);
        Value *odd =
            build_with_integer(builder, OP_OR, build_with_integer(builder, OP_AND, integer, ~0x7FF), 0x800);
        Value *is_short = with_float(builder, OP_LE,
                                     magnitude_of(builder, build_cast(builder, integer, DTYPE_F64)), 0x1p40);
        integer = build_select(
            builder, build_binary(builder, OP_AND, has_low_bits, build_not(builder, is_short)), odd, integer);
    }
    const Type *type = type_with_dtype(builder->context, integer->type, through);
    Value *number = build_op(builder, (OpParts){OP_CAST, 1, 1, 0, &integer, &type})->results[0];
    return narrow_float(builder, target, number, dtype, ROUND_NEAREST_EVEN);
}

static Value *float_to_integer(Builder *builder, Value *number, DType dtype)
{
    int bits = dtype_bits(dtype), value_bits = bits - dtype_is_signed(dtype);
    double limit = ldexp(1, value_bits), lowest = dtype_is_signed(dtype) ? -limit : 0;
    Value *fits = with_float(builder, OP_LT, number, limit), *zero = build_float(builder, number->type, 0);
    Value *safe = with_float(builder, OP_MAX, build_select(builder, fits, number, zero), lowest);
    Value *integer = build_cast(builder, safe, bits < 32 ? DTYPE_I32 : dtype);
    Value *too_large = build_binary(builder, OP_LE, build_float(builder, number->type, limit), number);
    integer =
        build_select(builder, too_large, build_bits(builder, integer->type, low_bits(value_bits)), integer);
    return build_cast(builder, integer, dtype);
}

Value *build_plain_cast(Builder *builder, CpuTarget target, Value *operand, DType dtype, Rounding rounding)
{
    DType from = operand->type->dtype;
    if (from == DTYPE_BOOL) {
        DType word = dtype_bits(dtype) >= 32 ? dtype : DTYPE_U32;
        const Type *type = type_with_dtype(builder->context, operand->type, word);
        Value *bits = build_select(builder, operand, build_bits(builder, type, integer_to_bits(dtype, 1)),
                                   build_bits(builder, type, 0));
        return word == dtype
                   ? bits
                   : reinterpret(builder, build_cast(builder, bits, integer_dtype(dtype_bits(dtype), false)),
                                 dtype);
    }
    if (dtype_is_float(from) && dtype_bits(from) < 32)
        operand = widen_to_f32(builder, target, operand);
    if (dtype == DTYPE_BOOL)
        return build_with_integer(
            builder, OP_NE,
            dtype_bits(operand->type->dtype) < 32 ? build_cast(builder, operand, DTYPE_I32) : operand, 0);
    if (dtype_is_float(from))
        return dtype_is_float(dtype) ? narrow_float(builder, target, operand, dtype, rounding)
                                     : float_to_integer(builder, operand, dtype);
    return dtype_is_float(dtype) ? integer_to_float(builder, target, operand, dtype)
                                 : resize_integer(builder, operand, dtype);
}
