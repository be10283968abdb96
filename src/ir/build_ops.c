/* The builder's shorthands: each works out an op's result type, and stretches scalars. */
#include "ir/builder.h"

#include "ir/evaluate.h"

/* ---- Constants ---- */

Value *build_bits(Builder *builder, const Type *type, uint64_t bits)
{
    const Type *element = element_type(builder->context, type);
    OpParts parts = {OP_CONSTANT, .result_count = 1, .result_types = &element, .attributes = NO_ATTRIBUTES};
    parts.attributes.bits = bits;
    return build_broadcast(builder, build_op(builder, parts)->results[0], type);
}

Value *build_integer(Builder *builder, const Type *type, int64_t integer)
{
    return build_bits(builder, type, integer_to_bits(type->dtype, integer));
}

Value *build_float(Builder *builder, const Type *type, double number)
{
    return build_bits(builder, type, double_to_bits(type->dtype, number));
}

Value *build_bool(Builder *builder, bool truth)
{
    return build_integer(builder, scalar_type(builder->context, DTYPE_BOOL), truth);
}

Value *build_i32(Builder *builder, int64_t integer)
{
    return build_integer(builder, scalar_type(builder->context, DTYPE_I32), integer);
}

Value *build_i64(Builder *builder, int64_t integer)
{
    return build_integer(builder, scalar_type(builder->context, DTYPE_I64), integer);
}

/* ---- Element-wise ops ---- */

/* Gives the operands the shape of the tile among them, and the result the elements of `element`. */
static Value *build_elementwise(Builder *builder, Opcode opcode, const Type *element, int count,
                                Value **operands)
{
    const Type *like = operands[0]->type;
    for (int i = 1; i < count && like->rank == 0; i++)
        like = operands[i]->type;
    for (int i = 0; i < count; i++)
        if (operands[i]->type->rank != like->rank)
            operands[i] = build_broadcast(builder, operands[i], like);
    Attributes attributes = NO_ATTRIBUTES;
    if ((opcode == OP_ADD || opcode == OP_SUB || opcode == OP_MUL) && dtype_is_float(element->dtype))
        attributes.may_fuse = builder->may_fuse;
    const Type *type = like == element ? like : type_with_element(builder->context, like, element);
    return build_value(builder, opcode, type, count, operands, attributes);
}

Value *build_unary(Builder *builder, Opcode opcode, Value *operand)
{
    return build_elementwise(builder, opcode, operand->type, VALUES(operand));
}

Value *build_binary(Builder *builder, Opcode opcode, Value *left, Value *right)
{
    bool compares = opcode == OP_EQ || opcode == OP_NE || opcode == OP_LT || opcode == OP_LE;
    return build_elementwise(builder, opcode, compares ? &(Type){.dtype = DTYPE_BOOL} : left->type,
                             VALUES(left, right));
}

Value *build_with_integer(Builder *builder, Opcode opcode, Value *left, int64_t right)
{
    return build_binary(builder, opcode, left, build_integer(builder, left->type, right));
}

Value *build_not(Builder *builder, Value *operand)
{
    return build_with_integer(builder, OP_XOR, operand, -1);
}

Value *build_fma(Builder *builder, Value *left, Value *right, Value *addend)
{
    return build_elementwise(builder, OP_FMA, left->type, VALUES(left, right, addend));
}

Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false)
{
    return build_elementwise(builder, OP_SELECT, if_true->type, VALUES(condition, if_true, if_false));
}

Value *build_cast(Builder *builder, Value *operand, DType dtype)
{
    return build_elementwise(builder, OP_CAST, &(Type){.dtype = dtype}, VALUES(operand));
}

Value *build_bitcast(Builder *builder, Value *operand, const Type *element)
{
    return build_elementwise(builder, OP_BITCAST, element, VALUES(operand));
}

Value *build_offset(Builder *builder, Value *pointer, Value *index)
{
    return build_elementwise(builder, OP_OFFSET, pointer->type, VALUES(pointer, index));
}

/* ---- Shapes ---- */

static Attributes along(int axis)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.axis = axis;
    return attributes;
}

Value *build_program_id(Builder *builder, int axis)
{
    return build_value(builder, OP_PROGRAM_ID, scalar_type(builder->context, DTYPE_I32), 0, NULL,
                       along(axis));
}

Value *build_program_count(Builder *builder, int axis)
{
    return build_value(builder, OP_PROGRAM_COUNT, scalar_type(builder->context, DTYPE_I32), 0, NULL,
                       along(axis));
}

Value *build_arange(Builder *builder, int extent)
{
    const Type *type = tile_type(builder->context, &(Type){.dtype = DTYPE_I32}, 1, &extent);
    return build_value(builder, OP_ARANGE, type, 0, NULL, NO_ATTRIBUTES);
}

Value *build_broadcast(Builder *builder, Value *operand, const Type *like)
{
    if (same_shape(operand->type, like) && operand->type->layout == like->layout)
        return operand;
    const Type *type = type_with_element(builder->context, like, operand->type);
    return build_value(builder, OP_BROADCAST, type, 1, &operand, NO_ATTRIBUTES);
}

Value *build_reshape(Builder *builder, Value *operand, int rank, const int *shape)
{
    const Type *type = tile_type(builder->context, operand->type, rank, shape);
    return build_value(builder, OP_RESHAPE, type, 1, &operand, NO_ATTRIBUTES);
}

Value *build_expand_dims(Builder *builder, Value *operand, int axis)
{
    int shape[MAX_RANK + 1];
    for (int i = 0; i <= operand->type->rank; i++)
        shape[i] = i == axis ? 1 : operand->type->shape[i - (i > axis)];
    return build_reshape(builder, operand, operand->type->rank + 1, shape);
}

Value *build_permute(Builder *builder, Value *operand, const int *order)
{
    int shape[MAX_RANK] = {0};
    Attributes attributes = NO_ATTRIBUTES;
    for (int axis = 0; axis < operand->type->rank; axis++) {
        attributes.order[axis] = (uint8_t)order[axis];
        shape[axis] = operand->type->shape[order[axis]];
    }
    const Type *type = tile_type(builder->context, operand->type, operand->type->rank, shape);
    return build_value(builder, OP_PERMUTE, type, 1, &operand, attributes);
}

Value *build_along_axis(Builder *builder, Value *vector, const Type *like, int axis)
{
    int shape[MAX_RANK] = {0};
    for (int i = 0; i < like->rank; i++)
        shape[i] = i == axis ? vector->type->shape[0] : 1;
    return build_broadcast(builder, build_reshape(builder, vector, like->rank, shape), like);
}

Value *build_combined(Builder *builder, Opcode opcode, Opcode combiner, Value *tile, int axis)
{
    const Type *element = element_type(builder->context, tile->type);
    Block *block = build_block(builder, BLOCK_COMBINER);
    Value *earlier = block_add_argument(builder->function, block, element);
    Value *later = block_add_argument(builder->function, block, element);
    build_yield(builder, VALUES(build_binary(builder, combiner, earlier, later)));
    const Type *type = opcode == OP_SCAN ? tile->type : type_without_axis(builder->context, tile->type, axis);
    return build_op(builder, (OpParts){opcode, 1, 1, 1, &tile, &type, &block, along(axis)})->results[0];
}

/* ---- Memory ---- */

static Attributes memory_attributes(MemoryAttributes memory)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.memory = memory;
    return attributes;
}

static Value *mask_for(Builder *builder, const Value *pointers, Value *mask)
{
    return build_broadcast(builder, mask != NULL ? mask : build_bool(builder, true), pointers->type);
}

Value *build_load(Builder *builder, Value *pointers, Value *mask, Value *other, MemoryAttributes memory)
{
    mask = mask_for(builder, pointers, mask);
    if (other == NULL || is_constant(mask, 1))
        other = build_bits(builder, pointers->type->pointee, 0);
    other = build_broadcast(builder, other, pointers->type);
    return build_value(builder, OP_LOAD, other->type, VALUES(pointers, mask, other),
                       memory_attributes(memory));
}

Op *build_store(Builder *builder, Value *pointers, Value *mask, Value *values, MemoryAttributes memory)
{
    mask = mask_for(builder, pointers, mask);
    values = build_broadcast(builder, values, pointers->type);
    return build_effect(builder, OP_STORE, VALUES(pointers, mask, values), memory_attributes(memory));
}

Value *build_atomic(Builder *builder, Value *pointers, Value *mask, Value *values, MemoryAttributes memory)
{
    mask = mask_for(builder, pointers, mask);
    values = build_broadcast(builder, values, pointers->type);
    return build_value(builder, OP_ATOMIC, values->type, VALUES(pointers, mask, values),
                       memory_attributes(memory));
}

Op *build_block_access(Builder *builder, Opcode opcode, const Type *type, const BlockAccess *access,
                       MemoryAttributes memory)
{
    Value *operands[2 + 3 * MAX_RANK] = {access->base, access->value};
    for (int axis = 0; axis < access->rank; axis++) {
        operands[2 + 3 * axis] = access->extents[axis];
        operands[3 + 3 * axis] = access->strides[axis];
        operands[4 + 3 * axis] = access->offsets[axis];
    }
    return build_op(builder, (OpParts){opcode, 2 + 3 * access->rank, type != NULL, .operands = operands,
                                       .result_types = &type, .attributes = memory_attributes(memory)});
}

/* ---- Control ---- */

Block *build_block(Builder *builder, BlockKind kind)
{
    Block *block = block_create(builder->function, kind);
    builder_enter(builder, block);
    return block;
}

Block *build_loop_body(Builder *builder, const Value *count, int carried_count, Value *const *initial)
{
    Block *body = build_block(builder, BLOCK_LOOP);
    if (count != NULL)
        block_add_argument(builder->function, body, count->type);
    for (int i = 0; i < carried_count; i++)
        block_add_argument(builder->function, body, initial[i]->type);
    return body;
}

void build_yield(Builder *builder, int count, Value *const *values)
{
    build_effect(builder, OP_YIELD, count, values, NO_ATTRIBUTES);
    builder_leave(builder);
}

/* An op whose results are like what its first block yields, but for the first `skipped`. */
static Op *build_structure(Builder *builder, OpParts parts, int skipped)
{
    const Op *yield = block_yield(parts.blocks[0]);
    parts.result_count = yield->operand_count - skipped;
    const Type **types = NEW_ARRAY(builder->context, const Type *, parts.result_count);
    for (int i = 0; i < parts.result_count; i++)
        types[i] = yield->operands[i + skipped]->type;
    parts.result_types = types;
    return build_op(builder, parts);
}

Op *build_if(Builder *builder, Value *condition, Block *if_true, Block *if_false)
{
    Block *blocks[] = {if_true, if_false};
    return build_structure(builder, (OpParts){OP_IF, 1, 0, 2, &condition, .blocks = blocks}, 0);
}

void build_only_if(Builder *builder, Value *condition, Block *block)
{
    build_yield(builder, 0, NULL);
    Block *nothing = build_block(builder, BLOCK_BRANCH);
    build_yield(builder, 0, NULL);
    build_if(builder, condition, block, nothing);
}

Op *build_for(Builder *builder, Value *count, Value *const *initial, Block *body, Attributes attributes)
{
    int operand_count = body->arguments.count;
    Value **operands = NEW_ARRAY(builder->context, Value *, operand_count);
    for (int i = 0; i < operand_count; i++)
        operands[i] = i == 0 ? count : initial[i - 1];
    return build_structure(builder, (OpParts){OP_FOR, operand_count, 0, 1, operands, NULL, &body, attributes},
                           0);
}

Op *build_repeat(Builder *builder, Value *const *initial, Block *body)
{
    return build_structure(builder,
                           (OpParts){OP_REPEAT, body->arguments.count, 0, 1, initial, .blocks = &body}, 1);
}

/* The distance is taken as unsigned, so that it is right even where it passes the largest signed value. */
Value *build_trip_count(Builder *builder, Value *start, Value *stop, Value *step)
{
    DType dtype = start->type->dtype, unsigned_dtype = integer_dtype(dtype_bits(dtype), false);
    Value *zero = build_integer(builder, start->type, 0), *falls = build_binary(builder, OP_LT, step, zero);
    Value *low = build_select(builder, falls, stop, start), *high = build_select(builder, falls, start, stop);
    if (is_constant(step, 1) || is_constant(step, -1))
        return build_binary(builder, OP_SUB, build_binary(builder, OP_MAX, high, low), low);

    Value *last = build_with_integer(builder, OP_SUB, build_binary(builder, OP_SUB, high, low), 1);
    Value *steps = build_binary(builder, OP_DIV, build_cast(builder, last, unsigned_dtype),
                                build_cast(builder, build_unary(builder, OP_ABS, step), unsigned_dtype));
    Value *count = build_cast(builder, build_with_integer(builder, OP_ADD, steps, 1), dtype);
    Value *runs = build_binary(builder, OP_AND, build_binary(builder, OP_LT, low, high),
                               build_binary(builder, OP_NE, step, zero));
    return build_select(builder, runs, count, zero);
}
