/* Makes every element-wise op, on every dtype, out of those that the chip has. Narrow numbers compute in 32
 * bits and narrow again; a float of at most half the precision loses nothing by being rounded twice that
 * way. */
#include "base/bits.h"
#include "gpu/ptx/select.h"
#include "ir/thread.h"

#include <math.h>

enum { DEEPEST_PAIRING = 6 };

static Builder *builder_of(Selector *selector)
{
    return &selector->rewriter.builder;
}

static const Type *type_for(Selector *selector, DType dtype)
{
    return scalar_type(builder_of(selector)->context, dtype);
}

static Value *bits_of(Selector *selector, Value *value, bool is_signed)
{
    DType dtype = integer_dtype(dtype_bits(value->type->dtype), is_signed);
    return build_bitcast(builder_of(selector), value, type_for(selector, dtype));
}

static bool is_half(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

/* The builder would merge two casts that selection has just set apart, so these are not folded. */
static Value *plain_cast(Selector *selector, Value *value, DType to, Rounding rounding)
{
    const Type *type = type_for(selector, to);
    if (value->type == type)
        return value;
    if (defined_by(value, OP_CONSTANT))
        return build_value(builder_of(selector), OP_CAST, type, VALUES(value),
                           (Attributes){.rounding = rounding});
    return build_op(builder_of(selector), (OpParts){OP_CAST, 1, 1, .operands = &value, .result_types = &type,
                                                    .attributes = {.rounding = rounding}})
        ->results[0];
}

static Value *convert(Selector *selector, Value *value, DType to)
{
    return select_cast(selector, value, to, ROUND_NEAREST_EVEN);
}

static Value *build_paired(Selector *selector, PairedAttributes paired, int count, Value *const *operands)
{
    const Type *type = type_for(selector, integer_dtype(2 * dtype_bits(paired.result), false));
    return build_value(builder_of(selector), OP_PAIRED, type, count, operands,
                       (Attributes){.paired = paired});
}

static Value *half_of(Selector *selector, Value *packed, DType dtype, int index)
{
    Value *halves[2];
    build_unpack(builder_of(selector), packed, type_for(selector, dtype), halves);
    return halves[index];
}

/* ---- Casts ---- */

/* A byte that came in a word is converted along with its neighbour, which then finds the work done. */
static Value *float8_to_f16(Selector *selector, Value *value)
{
    Builder *builder = builder_of(selector);
    DType from = value->type->dtype;
    const Value *part = defined_by(value, OP_BITCAST) ? value->op->operands[0] : value;
    const Op *unpack = defined_by(part, OP_UNPACK);
    if (selector->architecture >= ADA) {
        Value *pair = unpack == NULL ? plain_cast(selector, bits_of(selector, value, false), DTYPE_U16, 0)
                      : unpack->result_count == 2
                          ? unpack->operands[0]
                          : half_of(selector, unpack->operands[0], DTYPE_U16, part->index / 2);
        Value *halves = build_paired(selector, (PairedAttributes){OP_CAST, DTYPE_F16, from}, VALUES(pair));
        return half_of(selector, halves, DTYPE_F16, unpack != NULL ? part->index % 2 : 0);
    }
    const Type *f16 = type_for(selector, DTYPE_F16);
    Value *code = plain_cast(selector, bits_of(selector, value, false), DTYPE_U32, 0);
    if (from == DTYPE_F8E5M2)
        return build_bitcast(
            builder, plain_cast(selector, build_with_integer(builder, OP_SHL, code, 8), DTYPE_U16, 0), f16);
    Value *magnitude = build_with_integer(builder, OP_AND, code, 0x7F);
    Value *moved = build_binary(builder, OP_SUB, build_with_integer(builder, OP_SHL, code, 8),
                                build_with_integer(builder, OP_SHL, magnitude, 7));
    Value *small = build_bitcast(builder, plain_cast(selector, moved, DTYPE_U16, 0), f16);
    return build_select(builder, build_with_integer(builder, OP_EQ, magnitude, 0x7F),
                        build_float(builder, f16, NAN), build_with_integer(builder, OP_MUL, small, 256));
}

/* Scales the number so that the format's last place is 1, and rounds it to a whole number. */
static Value *f32_to_float8_by_hand(Selector *selector, Value *value, DType to, Rounding rounding)
{
    static const Opcode rounders[] = {[ROUND_NEAREST_EVEN] = OP_ROUND_EVEN,
                                      [ROUND_TOWARD_ZERO] = OP_TRUNCATE,
                                      [ROUND_DOWN] = OP_FLOOR,
                                      [ROUND_UP] = OP_CEIL};
    Builder *builder = builder_of(selector);
    FloatFormat format = dtype_float_format(to);
    int lowest_exponent = 127 + 2 - (1 << (format.exponent_bits - 1));
    Value *bits = bits_of(selector, value, false);
    Value *exponent =
        build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, bits, 23), 0xFF);
    exponent = build_with_integer(builder, OP_MAX, exponent, lowest_exponent);
    Value *scale = build_binary(builder, OP_SUB,
                                build_integer(builder, bits->type, 254 + format.mantissa_bits), exponent);
    scale = build_bitcast(builder, build_with_integer(builder, OP_SHL, scale, 23), value->type);
    Value *steps = build_unary(builder, rounders[rounding], build_binary(builder, OP_MUL, value, scale));
    steps = build_with_integer(builder, OP_MIN, build_unary(builder, OP_ABS, steps), 128);
    Value *binade = build_with_integer(builder, OP_SUB, exponent, lowest_exponent);
    Value *code = build_binary(builder, OP_ADD, plain_cast(selector, steps, DTYPE_U32, 0),
                               build_with_integer(builder, OP_SHL, binade, format.mantissa_bits));
    code = build_with_integer(builder, OP_MIN, code, float_encode(format, INFINITY, ROUND_NEAREST_EVEN));
    code = build_binary(
        builder, OP_OR, code,
        build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, bits, 24), 0x80));
    code = build_select(builder, build_binary(builder, OP_NE, value, value),
                        build_integer(builder, bits->type, 0x7F), code);
    return build_bitcast(builder, plain_cast(selector, code, DTYPE_U8, 0), type_for(selector, to));
}

static bool narrows_in_pairs(const Selector *selector, DType to, Rounding rounding)
{
    return rounding == ROUND_NEAREST_EVEN &&
           (is_half(to) || (dtype_is_float8(to) && selector->architecture >= ADA));
}

/* Truncates, and marks an inexact result in the last bit: a narrower float then rounds as if from the f64. */
static Value *f64_to_odd_f32(Selector *selector, Value *value)
{
    Builder *builder = builder_of(selector);
    Value *truncated = plain_cast(selector, value, DTYPE_F32, ROUND_TOWARD_ZERO);
    Value *inexact = build_binary(builder, OP_NE, plain_cast(selector, truncated, DTYPE_F64, 0), value);
    Value *odd = build_binary(builder, OP_OR, bits_of(selector, truncated, false),
                              plain_cast(selector, inexact, DTYPE_U32, 0));
    return build_bitcast(builder, odd, truncated->type);
}

/* The chip rounds to bf16 only to nearest or toward zero. */
static Value *f32_to_bf16_directed(Selector *selector, Value *value, Rounding rounding)
{
    Builder *builder = builder_of(selector);
    Value *truncated = plain_cast(selector, value, DTYPE_BF16, ROUND_TOWARD_ZERO);
    Value *back = plain_cast(selector, truncated, DTYPE_F32, 0);
    Value *falls_short = rounding == ROUND_UP ? build_binary(builder, OP_LT, back, value)
                                              : build_binary(builder, OP_LT, value, back);
    Value *code =
        build_binary(builder, OP_ADD, plain_cast(selector, bits_of(selector, truncated, false), DTYPE_U32, 0),
                     plain_cast(selector, falls_short, DTYPE_U32, 0));
    return build_bitcast(builder, plain_cast(selector, code, DTYPE_U16, 0), truncated->type);
}

static Value *to_small_float(Selector *selector, Value *value, DType to, Rounding rounding)
{
    DType from = value->type->dtype;
    if (dtype_is_integer(from) && (to == DTYPE_F16 || (to == DTYPE_BF16 && selector->architecture >= HOPPER)))
        return plain_cast(selector, value, to, 0);
    if (from == DTYPE_F64 || (to == DTYPE_BF16 && dtype_is_integer(from) && dtype_bits(from) > 16))
        value = f64_to_odd_f32(selector, convert(selector, value, DTYPE_F64));
    value = convert(selector, value, DTYPE_F32);
    rounding = dtype_is_float(from) ? rounding : ROUND_NEAREST_EVEN;
    if (to == DTYPE_BF16 && (rounding == ROUND_UP || rounding == ROUND_DOWN))
        return f32_to_bf16_directed(selector, value, rounding);
    /* The instruction for two bf16 is four times as fast as that for one. */
    if (to == DTYPE_F16 || (to == DTYPE_BF16 && rounding != ROUND_NEAREST_EVEN))
        return plain_cast(selector, value, to, rounding);
    if (!narrows_in_pairs(selector, to, rounding))
        return f32_to_float8_by_hand(selector, value, to, rounding);
    return half_of(selector,
                   build_paired(selector, (PairedAttributes){OP_CAST, to, DTYPE_F32}, VALUES(value, value)),
                   to, 0);
}

/* A bf16 is the top of an f32, so half of a word needs no unpacking. */
static Value *bf16_to_f32(Selector *selector, Value *value)
{
    Builder *builder = builder_of(selector);
    const Value *part = defined_by(value, OP_BITCAST) ? value->op->operands[0] : value;
    const Op *unpack = defined_by(part, OP_UNPACK);
    if (unpack == NULL || unpack->result_count != 2)
        return plain_cast(selector, value, DTYPE_F32, 0);
    Value *word = bits_of(selector, unpack->operands[0], false);
    word = part->index == 0 ? build_with_integer(builder, OP_SHL, word, 16)
                            : build_with_integer(builder, OP_AND, word, 0xFFFF0000);
    return build_bitcast(builder, word, type_for(selector, DTYPE_F32));
}

Value *select_cast(Selector *selector, Value *value, DType to, Rounding rounding)
{
    Builder *builder = builder_of(selector);
    DType from = value->type->dtype;
    if (from == to || from == DTYPE_BOOL || defined_by(value, OP_CONSTANT))
        return plain_cast(selector, value, to, rounding);
    if (dtype_is_float8(from))
        return select_cast(selector, float8_to_f16(selector, value), to, rounding);
    if (from == DTYPE_BF16)
        return select_cast(selector, bf16_to_f32(selector, value), to, rounding);
    if (from == DTYPE_F16 && to != DTYPE_F32)
        return select_cast(selector, plain_cast(selector, value, DTYPE_F32, 0), to, rounding);
    if (dtype_bits(from) == 8 && to != DTYPE_I32 && (to == DTYPE_BOOL || dtype_is_float(to)))
        return convert(selector, plain_cast(selector, value, DTYPE_I32, 0), to);
    if (is_half(to) || dtype_is_float8(to))
        return to_small_float(selector, value, to, rounding);

    Value *result = plain_cast(selector, value, to, rounding);
    bool is_wide = dtype_bits(from) == 64 || dtype_bits(to) == 64;
    if (dtype_is_float(from) && dtype_is_integer(to) && to != DTYPE_BOOL &&
        is_wide) /* here NaN gives no zero */
        return build_select(builder, build_binary(builder, OP_NE, value, value),
                            build_bits(builder, result->type, 0), result);
    return result;
}

/* ---- Floats ---- */

/* The largest step comes last, so only it can round. */
static Value *scale(Selector *selector, Value *value, Value *exponent)
{
    Builder *builder = builder_of(selector);
    bool is_f32 = value->type->dtype == DTYPE_F32;
    int bias = is_f32 ? 127 : 1023;
    Value *left = plain_cast(selector, exponent, DTYPE_I32, 0), *factors[3];
    for (int i = 0; i < 3; i++) {
        Value *step =
            build_with_integer(builder, OP_MIN, build_with_integer(builder, OP_MAX, left, 1 - bias), bias);
        left = build_binary(builder, OP_SUB, left, step);
        Value *field = plain_cast(selector, build_with_integer(builder, OP_ADD, step, bias),
                                  is_f32 ? DTYPE_I32 : DTYPE_I64, 0);
        factors[i] =
            build_bitcast(builder, build_with_integer(builder, OP_SHL, field, is_f32 ? 23 : 52), value->type);
    }
    for (int i = 2; i >= 0; i--)
        value = build_binary(builder, OP_MUL, value, factors[i]);
    return value;
}

/* Long division in binary, each step of which is exact. */
static Value *float_remainder(Selector *selector, Value *dividend, Value *divisor)
{
    Builder *builder = builder_of(selector);
    const Type *type = dividend->type;
    Value *whole = build_unary(builder, OP_ABS, dividend), *unit = build_unary(builder, OP_ABS, divisor);
    Value *is_defined = build_binary(
        builder, OP_AND, build_binary(builder, OP_LT, whole, build_float(builder, type, INFINITY)),
        build_binary(builder, OP_LT, build_float(builder, type, 0), unit));
    whole = build_select(builder, is_defined, whole, build_float(builder, type, NAN));

    Block *growing = build_loop_body(builder, NULL, 1, &unit);
    Value *part = growing->arguments.items[0], *doubled = build_binary(builder, OP_ADD, part, part);
    Value *fits = build_binary(builder, OP_LE, doubled, whole);
    build_yield(builder, VALUES(fits, build_select(builder, fits, doubled, part)));
    Value *initial[] = {whole, build_repeat(builder, &unit, growing)->results[0]};

    Block *shrinking = build_loop_body(builder, NULL, 2, initial);
    Value *rest = shrinking->arguments.items[0];
    part = shrinking->arguments.items[1];
    rest = build_select(builder, build_binary(builder, OP_LE, part, rest),
                        build_binary(builder, OP_SUB, rest, part), rest);
    build_yield(builder, VALUES(build_binary(builder, OP_LT, unit, part), rest,
                                build_binary(builder, OP_MUL, part, build_float(builder, type, 0.5))));
    rest = build_repeat(builder, initial, shrinking)->results[0];
    Value *is_negative = build_with_integer(builder, OP_LT, bits_of(selector, dividend, true), 0);
    return build_select(builder, is_negative, build_unary(builder, OP_NEG, rest), rest);
}

static bool works_on_halves(const Selector *selector, Opcode opcode, DType dtype)
{
    switch (opcode) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        return dtype == DTYPE_F16 || selector->architecture >= HOPPER;
    case OP_FMA:
    case OP_NEG:
    case OP_ABS:
    case OP_MIN:
    case OP_MAX:
    case OP_MIN_OR_NAN:
    case OP_MAX_OR_NAN:
        return true;
    default:
        return false;
    }
}

/* ---- Any op ---- */

static bool is_native(const Selector *selector, Opcode opcode, DType dtype)
{
    if (dtype_bits(dtype) >= 32 || opcode == OP_SELECT || opcode == OP_AND || opcode == OP_OR ||
        opcode == OP_XOR)
        return true;
    if (dtype == DTYPE_BOOL)
        return opcode == OP_EQ || opcode == OP_NE;
    return is_half(dtype) && works_on_halves(selector, opcode, dtype);
}

static Value *compute_wider(Selector *selector, Opcode opcode, const Type *type, int count,
                            Value *const *operands)
{
    Builder *builder = builder_of(selector);
    DType narrow = operands[0]->type->dtype;
    DType wide = dtype_is_float(narrow) ? DTYPE_F32 : integer_dtype(32, dtype_is_signed(narrow));
    wide = opcode == OP_FMA ? DTYPE_F64 : wide;
    bool counts_bits = opcode == OP_LEADING_ZEROS || opcode == OP_COUNT_ONES;
    bool compares = opcode == OP_EQ || opcode == OP_NE || opcode == OP_LT || opcode == OP_LE;
    Value *widened[3] = {0};
    for (int i = 0; i < count; i++) {
        bool is_unsigned = counts_bits || (i == 1 && (opcode == OP_SHL || opcode == OP_SHR));
        widened[i] =
            convert(selector, is_unsigned ? bits_of(selector, operands[i], false) : operands[i], wide);
    }
    Value *result = select_elementwise(selector, opcode == OP_MUL_HIGH ? OP_MUL : opcode,
                                       compares ? type : type_for(selector, wide), count, widened);
    if (opcode == OP_MUL_HIGH)
        result = build_with_integer(builder, OP_SHR, result, dtype_bits(narrow));
    if (opcode == OP_LEADING_ZEROS)
        result = build_with_integer(builder, OP_SUB, result, 32 - dtype_bits(narrow));
    if (narrow == DTYPE_BOOL && !compares)
        result = build_with_integer(builder, OP_AND, result, 1);
    return convert(selector, result, type->dtype);
}

/* Many pointers often move by one wide index, which is then scaled only once. */
static Value *offset_pointer(Selector *selector, Value *pointer, Value *index)
{
    Builder *builder = builder_of(selector);
    if (dtype_bits(index->type->dtype) < 64)
        return build_offset(builder, pointer,
                            dtype_bits(index->type->dtype) < 32 ? convert(selector, index, DTYPE_I32)
                                                                : index);
    Value *bytes = build_with_integer(builder, OP_MUL, bits_of(selector, index, true),
                                      dtype_bytes(pointer->type->pointee->dtype));
    return build_bitcast(builder, build_binary(builder, OP_ADD, bits_of(selector, pointer, true), bytes),
                         pointer->type);
}

Value *select_elementwise(Selector *selector, Opcode opcode, const Type *type, int count,
                          Value *const *operands)
{
    Builder *builder = builder_of(selector);
    DType dtype = operands[count - 1]->type->dtype;
    if (opcode == OP_HINT)
        return operands[0];
    if (opcode == OP_BITCAST)
        return build_bitcast(builder, operands[0], type);
    if (opcode == OP_OFFSET)
        return offset_pointer(selector, operands[0], operands[1]);
    if (dtype_is_float8(dtype) &&
        (opcode == OP_NEG || opcode == OP_ABS)) { /* a cast would make an infinity finite */
        Value *bits = bits_of(selector, operands[0], false);
        return build_bitcast(builder,
                             opcode == OP_NEG ? build_with_integer(builder, OP_XOR, bits, 0x80)
                                              : build_with_integer(builder, OP_AND, bits, 0x7F),
                             type);
    }
    if (!is_native(selector, opcode, dtype))
        return compute_wider(selector, opcode, type, count, operands);
    if (opcode == OP_SCALE)
        return scale(selector, operands[0], operands[1]);
    if (opcode == OP_REM && dtype_is_float(dtype))
        return float_remainder(selector, operands[0], operands[1]);
    Value *divided = opcode == OP_DIV || opcode == OP_REM
                         ? select_division(selector, opcode, operands[0], operands[1])
                         : NULL;
    if (divided != NULL)
        return divided;
    return build_op(builder, (OpParts){opcode, count, 1, .operands = operands, .result_types = &type})
        ->results[0];
}

/* ---- Pairs ---- */

static Value *pair_within(Selector *selector, const Value *low, const Value *high, int depth)
{
    Rewriter *rewriter = &selector->rewriter;
    const Op *first = low->op, *second = high->op;
    DType dtype = low->type->dtype;
    bool are_alike = first != NULL && second != NULL && first != second && first->opcode == second->opcode &&
                     low->type == high->type && depth < DEEPEST_PAIRING;
    if (are_alike && first->opcode == OP_BITCAST && first->operands[0]->type == second->operands[0]->type)
        return pair_within(selector, first->operands[0], second->operands[0], depth + 1);
    if (are_alike && first->opcode == OP_CAST && first->operands[0]->type == second->operands[0]->type &&
        narrows_in_pairs(selector, dtype, first->attributes.rounding) &&
        second->attributes.rounding == ROUND_NEAREST_EVEN) {
        DType from = first->operands[0]->type->dtype;
        bool is_exact_in_f32 =
            from == DTYPE_F32 || (dtype_bits(from) <= 16 && !(dtype_is_float8(from) && dtype == DTYPE_F16));
        if (is_exact_in_f32)
            return build_paired(
                selector, (PairedAttributes){OP_CAST, dtype, DTYPE_F32},
                VALUES(convert(selector, rewritten(rewriter, first->operands[0]), DTYPE_F32),
                       convert(selector, rewritten(rewriter, second->operands[0]), DTYPE_F32)));
    }
    if (are_alike && is_half(dtype) && works_on_halves(selector, first->opcode, dtype)) {
        Value *operands[3];
        for (int i = 0; i < first->operand_count; i++)
            operands[i] = pair_within(selector, first->operands[i], second->operands[i], depth + 1);
        return build_paired(selector, (PairedAttributes){(int)first->opcode, dtype, dtype},
                            first->operand_count, operands);
    }
    return build_pack(&rewriter->builder, VALUES(rewritten(rewriter, low), rewritten(rewriter, high)));
}

Value *select_pair(Selector *selector, const Value *low, const Value *high)
{
    return pair_within(selector, low, high, 0);
}
