/* Leaves the printer only arithmetic on 32 and 64 bits. Narrower numbers are moved, converted and combined
 * bit by bit; bools are compared, chosen by and combined, and go to memory as bytes. */
#include "base/bits.h"
#include "cpu/conversions.h"
#include "cpu/passes.h"
#include "ir/evaluate.h"
#include "ir/rewriter.h"

#include <math.h>

static Value *cast(Rewriter *rewriter, Value *operand, DType dtype)
{
    const CpuTarget *target = rewriter->state;
    if (operand->type->dtype == dtype)
        return operand;
    return build_plain_cast(&rewriter->builder, *target, operand, dtype, ROUND_NEAREST_EVEN);
}

static Value *as_unsigned(Builder *builder, Value *operand)
{
    return reinterpret(builder, operand, integer_dtype(dtype_bits(operand->type->dtype), false));
}

/* ---- On 32 and 64 bits ---- */

static Value *build_shift(Builder *builder, Opcode opcode, Value *value, Value *amount)
{
    int width = dtype_bits(value->type->dtype);
    Value *in_range = build_with_integer(builder, OP_LT, as_unsigned(builder, amount), width);
    if (opcode == OP_SHR && dtype_is_signed(value->type->dtype))
        return build_binary(
            builder, opcode, value,
            build_select(builder, in_range, amount, build_integer(builder, amount->type, width - 1)));
    Value *shifted =
        build_binary(builder, opcode, value, build_with_integer(builder, OP_AND, amount, width - 1));
    return build_select(builder, in_range, shifted, build_integer(builder, value->type, 0));
}

/* A double holds the quotient of two 32-bit integers closely enough that truncating it is exact. So does a
 * product with a reciprocal that errs a little upward, which serves where all lanes have one divisor. */
static Value *divide_through_doubles(Rewriter *rewriter, Opcode opcode, Value *left, Value *right)
{
    Builder *builder = &rewriter->builder;
    DType dtype = left->type->dtype;
    Value *divisor = splat_source(right) != NULL ? splat_source(right) : right;
    Value *zero = build_integer(builder, divisor->type, 0),
          *is_zero = build_binary(builder, OP_EQ, divisor, zero);
    Value *negative = build_select(builder, build_binary(builder, OP_LT, divisor, zero),
                                   build_integer(builder, divisor->type, -1), zero);
    Value *size = build_binary(builder, OP_SUB, build_binary(builder, OP_XOR, divisor, negative), negative);
    size =
        build_select(builder, is_zero,
                     build_float(builder, type_with_dtype(builder->context, size->type, DTYPE_F64), INFINITY),
                     cast(rewriter, as_unsigned(builder, size), DTYPE_F64));
    Value *exact = cast(rewriter, left, DTYPE_F64);
    exact = divisor == right
                ? build_binary(builder, OP_DIV, exact, size)
                : build_binary(
                      builder, OP_MUL, exact,
                      build_binary(builder, OP_DIV, build_float(builder, size->type, 1 + 0x1p-40), size));
    Value *quotient = build_binary(builder, OP_XOR, build_cast(builder, exact, dtype), negative);
    quotient = build_binary(builder, OP_SUB, quotient, negative);
    if (opcode == OP_DIV)
        return quotient;
    return build_select(builder, is_zero, zero,
                        build_binary(builder, OP_SUB, left, build_binary(builder, OP_MUL, quotient, right)));
}

static Value *power_of_two(Builder *builder, Value *exponent, DType dtype)
{
    int mantissa_bits = dtype == DTYPE_F64 ? 52 : 23, bias = dtype == DTYPE_F64 ? 1023 : 127;
    Value *field = build_cast(builder, build_with_integer(builder, OP_ADD, exponent, bias),
                              integer_dtype(dtype_bits(dtype), true));
    return reinterpret(builder, build_with_integer(builder, OP_SHL, field, mantissa_bits), dtype);
}

/* Holds every value of a float that is not NaN. */
typedef struct FloatRange {
    double low, high;
} FloatRange;

/* Follows a chain of ops whose other operands are finite constants. */
static FloatRange range_of(const Value *number, int depth)
{
    const FloatRange unknown = {-INFINITY, INFINITY};
    const Op *op = number->op;
    double constants[3] = {0};
    if (op == NULL || depth == 0 || !op_has_trait(op, TRAIT_ELEMENTWISE))
        return unknown;
    for (int i = 1; i < op->operand_count; i++) {
        uint64_t bits;
        if (!constant_bits(op->operands[i], &bits) ||
            !isfinite(constants[i] = bits_to_double(number->type->dtype, bits)))
            return unknown;
    }
    FloatRange inner = range_of(op->operands[0], depth - 1);
    double factor = 1, addend = 0;
    switch (op->opcode) {
    case OP_MIN_OR_NAN:
        return (FloatRange){fmin(inner.low, constants[1]), constants[1]};
    case OP_MAX_OR_NAN:
        return (FloatRange){constants[1], fmax(inner.high, constants[1])};
    case OP_MUL:
    case OP_FMA:
        factor = constants[1];
        addend = constants[2];
        break;
    case OP_ADD:
    case OP_SUB:
    case OP_ROUND_EVEN:
        addend = op->opcode == OP_SUB ? -constants[1] : constants[1];
        break;
    default:
        return unknown;
    }
    FloatRange exact = {inner.low * factor + addend, inner.high * factor + addend};
    double rounding =
        1 + (number->type->dtype == DTYPE_F64 ? 0x1p-52 : 0x1p-23) * fmax(-exact.low, exact.high);
    return factor > 0 ? (FloatRange){exact.low - rounding, exact.high + rounding} : unknown;
}

/* Three factors reach from any float to any other, and two do for an exponential's power, which is clamped.
 * The most extreme goes last, so only that product rounds. */
static Value *build_scale(Builder *builder, Value *number, Value *power, bool may_be_extreme)
{
    DType dtype = number->type->dtype;
    int limit = dtype == DTYPE_F64 ? 1022 : 126, count = may_be_extreme ? 3 : 2;
    if (may_be_extreme) {
        power = build_binary(builder, OP_MIN, power, build_float(builder, power->type, 3 * limit));
        power = build_binary(builder, OP_MAX, power, build_float(builder, power->type, -3 * limit));
    }
    Value *rest = build_cast(builder, power, DTYPE_I32), *parts[3];
    for (int i = 0; i < count - 1; i++) {
        parts[i] =
            build_with_integer(builder, OP_MAX, build_with_integer(builder, OP_MIN, rest, limit), -limit);
        rest = build_binary(builder, OP_SUB, rest, parts[i]);
    }
    parts[count - 1] = rest;
    for (int i = count - 1; i >= 0; i--)
        number = build_binary(builder, OP_MUL, number, power_of_two(builder, parts[i], dtype));
    return number;
}

static bool is_moderate_power(const Value *power)
{
    enum { MAX_DEPTH = 8 };
    int limit = power->type->dtype == DTYPE_F64 ? 2 * 1022 : 2 * 126;
    FloatRange range = range_of(power, MAX_DEPTH);
    return range.low >= -limit && range.high <= limit;
}

static Value *build_wide(Rewriter *rewriter, Opcode opcode, Value **operands)
{
    const CpuTarget *target = rewriter->state;
    Builder *builder = &rewriter->builder;
    int count = op_info[opcode].operand_count;
    Value *left = operands[0], *right = operands[count - 1];
    DType dtype = left->type->dtype;
    bool is_vector = left->type->rank > 0;
    uint64_t constant;
    switch (opcode) {
    case OP_SHL:
    case OP_SHR:
        return build_shift(builder, opcode, left, right);
    case OP_DIV:
    case OP_REM:
        if (is_vector && dtype_is_integer(dtype) && dtype_bits(dtype) == 32 &&
            !constant_bits(right, &constant))
            return divide_through_doubles(rewriter, opcode, left, right);
        break;
    case OP_ABS:
        if (!dtype_is_float(dtype))
            return dtype_is_signed(dtype)
                       ? build_binary(builder, OP_MAX, left, build_unary(builder, OP_NEG, left))
                       : left;
        return reinterpret(builder,
                           build_with_integer(builder, OP_AND, as_unsigned(builder, left),
                                              (int64_t)low_bits(dtype_bits(dtype) - 1)),
                           dtype);
    case OP_MUL_HIGH:
        if (dtype_bits(dtype) == 32 && (!is_vector || target->vectors == CPU_PORTABLE)) {
            DType wide = integer_dtype(64, dtype_is_signed(dtype));
            Value *product = build_binary(builder, OP_MUL, build_cast(builder, left, wide),
                                          build_cast(builder, right, wide));
            return build_cast(builder, build_with_integer(builder, OP_SHR, product, 32), dtype);
        }
        break;
    case OP_SCALE:
        if (!is_vector || target->vectors != CPU_AVX512)
            return build_scale(builder, left, right, !is_moderate_power(right));
        break;
    default:
        break;
    }
    return count == 1   ? build_unary(builder, opcode, left)
           : count == 2 ? build_binary(builder, opcode, left, right)
                        : build_fma(builder, left, operands[1], right);
}

/* ---- On fewer bits ---- */

static Value *build_narrow_integers(Rewriter *rewriter, const Op *op, Value **operands)
{
    Builder *builder = &rewriter->builder;
    DType dtype = operands[0]->type->dtype;
    int width = dtype_bits(dtype);
    bool counts_bits = op->opcode == OP_LEADING_ZEROS || op->opcode == OP_COUNT_ONES;
    for (int i = 0; i < op->operand_count; i++) {
        bool is_pattern = counts_bits || (i == 1 && (op->opcode == OP_SHL || op->opcode == OP_SHR));
        operands[i] = cast(rewriter, is_pattern ? as_unsigned(builder, operands[i]) : operands[i], DTYPE_I32);
    }
    Value *result = build_wide(rewriter, op->opcode == OP_MUL_HIGH ? OP_MUL : op->opcode, operands);
    if (op->opcode == OP_MUL_HIGH)
        result = build_with_integer(builder, OP_SHR, result, width);
    if (op->opcode == OP_LEADING_ZEROS)
        result = build_with_integer(builder, OP_SUB, result, 32 - width);
    if (dtype == DTYPE_BOOL && result->type->dtype != DTYPE_BOOL)
        result = build_with_integer(builder, OP_AND, result, 1);
    return cast(rewriter, result, op->results[0]->type->dtype);
}

static Value *build_narrow_floats(Rewriter *rewriter, const Op *op, Value **operands)
{
    Builder *builder = &rewriter->builder;
    DType dtype = operands[0]->type->dtype;
    int64_t sign = (int64_t)1 << (dtype_bits(dtype) - 1);
    if (op->opcode == OP_NEG || op->opcode == OP_ABS)
        return reinterpret(builder,
                           build_with_integer(builder, op->opcode == OP_NEG ? OP_XOR : OP_AND,
                                              as_unsigned(builder, operands[0]),
                                              op->opcode == OP_NEG ? sign : sign - 1),
                           dtype);
    DType wide = op->opcode == OP_FMA && !op->attributes.may_fuse ? DTYPE_F64 : DTYPE_F32;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = cast(rewriter, operands[i], wide);
    return cast(rewriter, build_wide(rewriter, op->opcode, operands), op->results[0]->type->dtype);
}

/* Selections and shuffles move bits, so they can be done on zero-extended ones. */
static Value *build_narrow_move(Rewriter *rewriter, const Op *op, Value **operands)
{
    Builder *builder = &rewriter->builder;
    const Type *type = op->results[0]->type;
    for (int i = op->opcode == OP_SELECT; i < op->operand_count; i++)
        operands[i] = cast(rewriter, as_unsigned(builder, operands[i]), DTYPE_U32);
    Value *moved = build_value(builder, op->opcode, type_with_dtype(builder->context, type, DTYPE_U32),
                               op->operand_count, operands, op->attributes);
    return reinterpret(builder, cast(rewriter, moved, integer_dtype(dtype_bits(type->dtype), false)),
                       type->dtype);
}

static Value *legalize_elementwise(Rewriter *rewriter, const Op *op, Value **operands)
{
    const CpuTarget *target = rewriter->state;
    Builder *builder = &rewriter->builder;
    const Type *type = op->results[0]->type;
    DType dtype = operands[op->operand_count - 1]->type->dtype;
    switch (op->opcode) {
    case OP_HINT:
        return operands[0];
    case OP_BITCAST:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return NULL;
    case OP_CAST:
        return build_plain_cast(builder, *target, operands[0], type->dtype, op->attributes.rounding);
    case OP_OFFSET:
        return build_offset(builder, operands[0], cast(rewriter, operands[1], DTYPE_I64));
    case OP_SELECT:
        return dtype_bits(dtype) < 32 && type->rank > 0 ? build_narrow_move(rewriter, op, operands) : NULL;
    default:
        if (dtype_bits(dtype) >= 32)
            return build_wide(rewriter, op->opcode, operands);
        return dtype_is_float(dtype) ? build_narrow_floats(rewriter, op, operands)
                                     : build_narrow_integers(rewriter, op, operands);
    }
}

/* ---- Memory ---- */

static Value *to_bytes(Rewriter *rewriter, Value *value)
{
    Context *context = rewriter->builder.context;
    if (value->type->dtype == DTYPE_POINTER)
        return build_bitcast(&rewriter->builder, value,
                             pointer_type(context, scalar_type(context, DTYPE_U8)));
    return cast(rewriter, value, DTYPE_U8);
}

static Value *access_bytes(Rewriter *rewriter, const Op *op, Value **operands)
{
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = i == 1 ? operands[i] : to_bytes(rewriter, operands[i]);
    OpParts parts = {op->opcode, op->operand_count, op->result_count, 0, operands, &operands[2]->type,
                     NULL,       op->attributes};
    Op *access = build_op(&rewriter->builder, parts);
    return op->result_count > 0 ? cast(rewriter, access->results[0], DTYPE_BOOL) : operands[2];
}

/* Orders the patterns of floats as unsigned integers, as `evaluate_atomic` does. */
static Value *float_rank(Rewriter *rewriter, Value *bits)
{
    Builder *builder = &rewriter->builder;
    Value *wide = build_with_integer(builder, OP_SHL, cast(rewriter, bits, DTYPE_I64),
                                     64 - dtype_bits(bits->type->dtype));
    Value *flips =
        build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, wide, 63), INT64_MAX);
    return build_binary(builder, OP_XOR, wide, flips);
}

static Value *updated_bits(Rewriter *rewriter, AtomicKind kind, Value *old_bits, Value *operand)
{
    Builder *builder = &rewriter->builder;
    DType dtype = operand->type->dtype, wide = dtype == DTYPE_F64 ? dtype : DTYPE_F32;
    Value *old = reinterpret(builder, old_bits, dtype), *bits = as_unsigned(builder, operand);
    if (kind == ATOMIC_ADD)
        return as_unsigned(builder, cast(rewriter,
                                         build_binary(builder, OP_ADD, cast(rewriter, old, wide),
                                                      cast(rewriter, operand, wide)),
                                         dtype));
    Value *is_lower = dtype_is_float(dtype) ? build_binary(builder, OP_LT, float_rank(rewriter, bits),
                                                           float_rank(rewriter, old_bits))
                                            : build_binary(builder, OP_LT, operand, old);
    return kind == ATOMIC_MIN ? build_select(builder, is_lower, bits, old_bits)
                              : build_select(builder, is_lower, old_bits, bits);
}

/* Swaps in the new value until nobody got in between. One that changes nothing needs no swap. */
static Value *update_in_a_loop(Rewriter *rewriter, const Op *op, Value **operands)
{
    Builder *builder = &rewriter->builder;
    Value *mask = operands[1], *zero = as_unsigned(builder, build_bits(builder, operands[2]->type, 0));
    Value *pointer = build_bitcast(builder, operands[0], pointer_type(builder->context, zero->type));
    Value *first = build_load(builder, pointer, mask, NULL, (MemoryAttributes){.is_volatile = true});
    Block *body = build_loop_body(builder, NULL, 1, &first);
    Value *old = body->arguments.items[0],
          *updated = updated_bits(rewriter, op->attributes.memory.atomic, old, operands[2]);
    Value *swaps = build_binary(builder, OP_AND, mask, build_binary(builder, OP_NE, updated, old));
    Value *found = build_value(builder, OP_COMPARE_AND_SWAP, zero->type, VALUES(pointer, swaps, updated, old),
                               op->attributes);
    found = build_select(builder, swaps, found, old);
    build_yield(builder, VALUES(build_binary(builder, OP_NE, found, old), found));
    return reinterpret(builder, build_repeat(builder, &first, body)->results[0], operands[2]->type->dtype);
}

static Value *legalize_access(Rewriter *rewriter, const Op *op, Value **operands)
{
    Builder *builder = &rewriter->builder;
    DType dtype = operands[2]->type->dtype;
    AtomicKind kind = op->opcode == OP_ATOMIC ? op->attributes.memory.atomic : ATOMIC_EXCHANGE;
    if (dtype == DTYPE_BOOL)
        return access_bytes(rewriter, op, operands);
    if (kind == ATOMIC_MIN || kind == ATOMIC_MAX || (kind == ATOMIC_ADD && dtype_is_float(dtype)))
        return update_in_a_loop(rewriter, op, operands);
    if ((op->opcode != OP_ATOMIC && op->opcode != OP_COMPARE_AND_SWAP) || !dtype_is_float(dtype))
        return NULL;
    for (int i = 2; i < op->operand_count; i++)
        operands[i] = as_unsigned(builder, operands[i]);
    operands[0] = build_bitcast(builder, operands[0], pointer_type(builder->context, operands[2]->type));
    return reinterpret(
        builder,
        build_value(builder, op->opcode, operands[2]->type, op->operand_count, operands, op->attributes),
        dtype);
}

/* Splits a vector of pointers into one pointer, which it gives, and one vector of i32 offsets; or gives NULL. */
static Value *common_base(Builder *builder, const Value *pointers, const Rewriter *rewriter, Value **offsets)
{
    const Op *sum = defined_by(pointers, OP_OFFSET);
    if (sum == NULL)
        return splat_source(pointers) != NULL ? rewritten(rewriter, splat_source(pointers)) : NULL;
    const Value *index = sum->operands[1];
    Value *base = common_base(builder, sum->operands[0], rewriter, offsets);
    if (base != NULL && splat_source(index) != NULL)
        return build_offset(builder, base,
                            build_cast(builder, rewritten(rewriter, splat_source(index)), DTYPE_I64));
    if (*offsets != NULL || index->type->dtype != DTYPE_I32)
        return NULL;
    *offsets = rewritten(rewriter, index);
    return base;
}

static Value *legalize_gather(Rewriter *rewriter, const Op *op)
{
    Value **operands = rewritten_operands(rewriter, op), *offsets = NULL;
    Value *base = common_base(&rewriter->builder, op->operands[0], rewriter, &offsets);
    if (base == NULL || offsets == NULL || operands[2]->type->dtype == DTYPE_BOOL)
        return legalize_access(rewriter, op, operands);
    return build_value(&rewriter->builder, OP_INDEXED_LOAD, operands[2]->type,
                       VALUES(base, operands[1], operands[2], offsets), op->attributes);
}

/* NULL if the op can stay. */
static Value *legal_form(Rewriter *rewriter, const Op *op)
{
    if (op_has_trait(op, TRAIT_ELEMENTWISE))
        return legalize_elementwise(rewriter, op, rewritten_operands(rewriter, op));
    switch (op->opcode) {
    case OP_PICK_LANES:
    case OP_INDEX_LANES:
    case OP_FIRST_LANE:
        return dtype_bits(op->results[0]->type->dtype) < 32
                   ? build_narrow_move(rewriter, op, rewritten_operands(rewriter, op))
                   : NULL;
    case OP_LOAD:
        if (op->results[0]->type->rank > 0)
            return legalize_gather(rewriter, op);
        return legalize_access(rewriter, op, rewritten_operands(rewriter, op));
    case OP_STORE:
    case OP_VECTOR_LOAD:
    case OP_VECTOR_STORE:
    case OP_ATOMIC:
    case OP_COMPARE_AND_SWAP:
        return legalize_access(rewriter, op, rewritten_operands(rewriter, op));
    default:
        return NULL;
    }
}

static bool legalize(Rewriter *rewriter, const Op *op)
{
    Value *legal = legal_form(rewriter, op);
    if (legal != NULL && op->result_count > 0)
        rewrite_as(rewriter, op->results[0], legal);
    return legal != NULL;
}

Function *legalize_for_cpu(const Function *function, CpuTarget target)
{
    Rewriter rewriter = rewriter_start(function, legalize, &target);
    rewriter.builder.hoists = true;
    rewrite_inline(&rewriter, function->body, NULL);
    return rewriter.builder.function;
}
