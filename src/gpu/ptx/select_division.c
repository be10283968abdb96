/* Divides integers by constants with a multiplication and shifts. The assembler does not: it gives `n % 4`
 * the twenty instructions of any other remainder. The method is Granlund and Montgomery's. */
#include "base/bits.h"
#include "gpu/ptx/select.h"

typedef unsigned __int128 Wide;

static Value *shifted(Builder *builder, Value *value, int amount)
{
    return build_with_integer(builder, OP_SHR, value, amount);
}

static Value *high_product(Builder *builder, Value *value, Wide factor)
{
    uint64_t bits = (uint64_t)factor & low_bits(dtype_bits(value->type->dtype));
    return build_binary(builder, OP_MUL_HIGH, value, build_bits(builder, value->type, bits));
}

/* With 2^(power - 1) < divisor <= 2^power, the factor is one bit too long; adding x supplies that bit. */
static Value *quotient(Builder *builder, Value *x, uint64_t divisor)
{
    int width = dtype_bits(x->type->dtype), power = log2_of(divisor - 1) + 1;
    if (!dtype_is_signed(x->type->dtype)) {
        Value *high = high_product(builder, x, ((((Wide)1 << power) - divisor) << width) / divisor + 1);
        Value *half_rest = shifted(builder, build_binary(builder, OP_SUB, x, high), 1);
        return shifted(builder, build_binary(builder, OP_ADD, high, half_rest), power - 1);
    }
    Value *sign = shifted(builder, x, width - 1);
    if (is_power_of_two(divisor))
        return shifted(
            builder,
            build_binary(builder, OP_ADD, x, build_with_integer(builder, OP_AND, sign, (int64_t)divisor - 1)),
            power);
    Value *high = high_product(builder, x, ((Wide)1 << (width - 1 + power)) / divisor + 1);
    return build_binary(builder, OP_SUB, shifted(builder, build_binary(builder, OP_ADD, x, high), power - 1),
                        sign);
}

Value *select_division(Selector *selector, Opcode opcode, Value *dividend, Value *divisor)
{
    Builder *builder = &selector->rewriter.builder;
    int64_t known;
    if (!dtype_is_integer(divisor->type->dtype) || !constant_integer(divisor, &known) || known < 2)
        return NULL;
    Value *result = quotient(builder, dividend, (uint64_t)known);
    return opcode == OP_DIV
               ? result
               : build_binary(builder, OP_SUB, dividend, build_binary(builder, OP_MUL, result, divisor));
}
