/* Expands element-wise ops, one register at a time, with what the tile's facts say about its indices.
 *
 * A thread's indices differ from each other by constants. Sums keep those constants outermost, so that all
 * the registers share one computation and the constant ends up in the address of a load or store. */
#include "gpu/expand/expand.h"

#include "base/bits.h"

/* Splits `value` into a base and the constant that is added to it, which it adds to `*sum`. */
static Value *without_constant(Value *value, int64_t *sum)
{
    const Op *add = defined_by(value, OP_ADD);
    int64_t constant = 0;
    if (add == NULL || !constant_integer(add->operands[1], &constant))
        return value;
    *sum = (int64_t)((uint64_t)*sum + (uint64_t)constant);
    return add->operands[0];
}

static Value *build_sum(Builder *builder, Value *const *operands)
{
    int64_t constant = 0;
    Value *left = without_constant(operands[0], &constant), *right = without_constant(operands[1], &constant);
    return build_with_integer(builder, OP_ADD, build_binary(builder, OP_ADD, left, right), constant);
}

static Value *build_product(Builder *builder, Value *const *operands)
{
    int64_t constant = 0;
    if (!defined_by(operands[1], OP_CONSTANT))
        return NULL;
    Value *base = build_binary(builder, OP_MUL, without_constant(operands[0], &constant), operands[1]);
    return build_binary(builder, OP_ADD, base, build_with_integer(builder, OP_MUL, operands[1], constant));
}

static Range range_of(Expansion *expansion, const Value *old)
{
    return facts_of(expansion->facts, old)->range;
}

/* Takes the constant off an index that is about to be widened to 64 bits, if what is left cannot have
 * wrapped. */
static Value *without_safe_constant(Expansion *expansion, const Value *old, Value *index, int64_t *constant)
{
    Value *base = without_constant(index, constant);
    Range range = range_of(expansion, old), whole = whole_range(old->type->dtype);
    if (dtype_bits(old->type->dtype) == 64 ||
        (range.low - *constant >= whole.low && range.high - *constant <= whole.high))
        return base;
    *constant = 0;
    return index;
}

static Value *build_address(Expansion *expansion, const Op *op, Value *const *operands)
{
    Builder *builder = expansion->builder;
    int64_t constant = 0, earlier = 0;
    Value *index = without_safe_constant(expansion, op->operands[1], operands[1], &constant),
          *pointer = operands[0];
    if (defined_by(pointer, OP_OFFSET) && constant_integer(pointer->op->operands[1], &earlier))
        pointer = pointer->op->operands[0];
    return build_offset(builder, build_offset(builder, pointer, index),
                        build_i64(builder, (int64_t)((uint64_t)earlier + (uint64_t)constant)));
}

static Value *build_widened(Expansion *expansion, const Op *op, Value *operand)
{
    if (operand->type->dtype != DTYPE_I32 || op->results[0]->type->dtype != DTYPE_I64)
        return NULL;
    int64_t constant = 0;
    Value *base = without_safe_constant(expansion, op->operands[0], operand, &constant);
    return build_with_integer(expansion->builder, OP_ADD, build_cast(expansion->builder, base, DTYPE_I64),
                              constant);
}

/* Division costs far less in 32 bits, and less again with no sign. */
static Value *build_quotient(Expansion *expansion, const Op *op, Value *const *operands)
{
    Builder *builder = expansion->builder;
    Range both = join_ranges(range_of(expansion, op->operands[0]), range_of(expansion, op->operands[1]));
    DType dtype = operands[0]->type->dtype, narrow = both.low >= 0 ? DTYPE_U32 : DTYPE_I32;
    bool overflows = range_of(expansion, op->operands[0]).low == INT32_MIN;
    if (dtype_bits(dtype) < 32 || both.low < INT32_MIN || both.high > whole_range(narrow).high || overflows)
        return NULL;
    Value *result = build_binary(builder, op->opcode, build_cast(builder, operands[0], narrow),
                                 build_cast(builder, operands[1], narrow));
    return build_cast(builder, result, dtype);
}

/* `arange < constant` is the same in all threads, in every register but those at the edge. */
static Value *decide_comparison(Builder *builder, const Op *op, int index)
{
    const Layout *layout = op->operands[0]->type->layout;
    int64_t bound = 0;
    if (layout == NULL || !arange_behind(op->operands[0]) || !constant_integer(op->operands[1], &bound) ||
        bound < 0)
        return NULL;
    Bases threads = layout_threads(layout);
    uint32_t position = bases_apply(&layout->registers, (uint32_t)index), varying = bases_support(&threads);
    bool all_below = (position | varying) < bound, none_below = (position & ~varying) >= bound;
    return all_below || none_below ? build_bool(builder, all_below) : NULL;
}

/* A better way to compute register `index` of an op on integers or pointers, or NULL. */
static Value *build_index(Expansion *expansion, const Op *op, int index, Value *const *operands)
{
    bool is_tile = op->results[0]->type->rank > 0;
    switch (op->opcode) {
    case OP_ADD:
        return is_tile ? build_sum(expansion->builder, operands) : NULL;
    case OP_MUL:
        return is_tile ? build_product(expansion->builder, operands) : NULL;
    case OP_OFFSET:
        return is_tile ? build_address(expansion, op, operands) : NULL;
    case OP_CAST:
        return is_tile ? build_widened(expansion, op, operands[0]) : NULL;
    case OP_DIV:
    case OP_REM:
        return build_quotient(expansion, op, operands);
    case OP_LT:
        return decide_comparison(expansion->builder, op, index);
    default:
        return NULL;
    }
}

uint32_t repeating_registers(Expansion *expansion, const Value *old)
{
    const Type *type = old->type;
    if (type->rank == 0 || type->layout->registers.count == 0)
        return 0;
    const AxisFacts *axes = facts_of(expansion->facts, old)->axes;
    uint32_t constant = 0;
    for (int axis = 0; axis < type->rank; axis++)
        if (axes[axis].constancy > 1)
            constant |= bits_deposit((uint32_t)axes[axis].constancy - 1, type_axis_mask(type, axis));
    return ~bases_touching(&type->layout->registers, ~constant);
}

/* Instruction selection computes 16-bit floats two at a time where it sees them packed. Those that are only
 * widened never would be, so this passes them through a word. */
static void pair_up(Expansion *expansion, const Value *halves)
{
    Value **registers = registers_of(expansion, halves);
    for (int r = 0; r + 1 < register_count(halves->type); r += 2) {
        const Op *low = registers[r]->op, *high = registers[r + 1]->op;
        if (low == NULL || high == NULL || low == high || low->opcode != high->opcode ||
            low->opcode == OP_BITCAST || !op_has_trait(low, TRAIT_ELEMENTWISE))
            continue;
        Value *word = build_pack(expansion->builder, 2, registers + r);
        const Type *types[] = {registers[r]->type, registers[r]->type};
        Op *unpack = build_op(expansion->builder,
                              (OpParts){OP_UNPACK, 1, 2, .operands = &word, .result_types = types});
        registers[r] = unpack->results[0];
        registers[r + 1] = unpack->results[1];
    }
}

static bool widens_halves(const Op *op)
{
    DType from = op->operands[0]->type->dtype;
    return op->opcode == OP_CAST && (from == DTYPE_F16 || from == DTYPE_BF16) &&
           op->results[0]->type->dtype == DTYPE_F32 && value_block(op->operands[0]) == op->parent;
}

void expand_elementwise(Expansion *expansion, const Op *op)
{
    const Type *type = element_type(expansion->context, op->results[0]->type);
    Value **results = define_registers(expansion, op->results[0]), *operands[3];
    uint32_t repeating = repeating_registers(expansion, op->results[0]);
    if (widens_halves(op))
        pair_up(expansion, op->operands[0]);
    for (int r = 0; r < register_count(op->results[0]->type); r++) {
        if ((uint32_t)r & repeating) {
            results[r] = results[(uint32_t)r & ~repeating];
            continue;
        }
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = registers_of(expansion, op->operands[i])[r];
        results[r] = op->opcode == OP_HINT ? operands[0] : NULL;
        if (results[r] == NULL && !dtype_is_float(op->operands[0]->type->dtype))
            results[r] = build_index(expansion, op, r, operands);
        if (results[r] == NULL)
            results[r] = build_value(expansion->builder, op->opcode, type, op->operand_count, operands,
                                     op->attributes);
    }
}
