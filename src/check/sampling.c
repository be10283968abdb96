#include "check/sampling.h"

#include "base/bits.h"

enum { MAX_SAMPLED_OPS = 400, MAX_SAMPLED_DEPTH = 64 };

static int bits_after(const Type *type, int axis)
{
    int bits = 0;
    for (int inner = axis + 1; inner < type->rank; inner++)
        bits += log2_of((uint64_t)type->shape[inner]);
    return bits;
}

/* Where the elements at `places` of a broadcast's or a permutation's result lie in its operand. */
static Value *places_in_operand(Builder *builder, const Op *op, Value *places)
{
    const Type *from = op->operands[0]->type, *to = op->results[0]->type;
    Value *moved = build_integer(builder, places->type, 0);
    for (int axis = 0; axis < from->rank; axis++) {
        int source = op->opcode == OP_PERMUTE ? op->attributes.order[axis] : axis;
        Value *coordinate = build_with_integer(
            builder, OP_AND, build_with_integer(builder, OP_SHR, places, bits_after(to, axis)),
            from->shape[source] - 1);
        moved = build_binary(builder, OP_OR, moved,
                             build_with_integer(builder, OP_SHL, coordinate, bits_after(from, source)));
    }
    return moved;
}

static Value *sample_at_depth(Sampler *sampler, Value *tile, Value *places, int depth);

static Value *make_sample(Sampler *sampler, Value *tile, Value *places, int depth)
{
    Builder *builder = sampler->builder;
    const Type *type =
        type_with_element(builder->context, places->type, element_type(builder->context, tile->type));
    const Op *op = sampler->samples.count < MAX_SAMPLED_OPS && depth < MAX_SAMPLED_DEPTH ? tile->op : NULL;
    Opcode opcode = op != NULL ? op->opcode : OP_COUNT;
    if (tile->type->rank == 0)
        return build_broadcast(builder, tile, places->type);
    if (opcode == OP_ARANGE)
        return places;
    if (opcode == OP_RESHAPE)
        return sample_at_depth(sampler, op->operands[0], places, depth);
    if (opcode == OP_BROADCAST || opcode == OP_PERMUTE)
        return sample_at_depth(sampler, op->operands[0], places_in_operand(builder, op, places), depth);
    if (op != NULL && op_has_trait(op, TRAIT_ELEMENTWISE)) {
        Value *operands[3];
        for (int i = 0; i < op->operand_count; i++)
            if ((operands[i] = sample_at_depth(sampler, op->operands[i], places, depth)) == NULL)
                return NULL;
        return build_value(builder, opcode, type, op->operand_count, operands, op->attributes);
    }
    int count = (int)element_count(tile->type);
    if (count > SAMPLE_LENGTH)
        return NULL;
    return build_value(builder, OP_GATHER, type, VALUES(build_reshape(builder, tile, 1, &count), places),
                       NO_ATTRIBUTES);
}

static Value *sample_at_depth(Sampler *sampler, Value *tile, Value *places, int depth)
{
    const Value *key[] = {tile, places};
    Value *sample = map_get(&sampler->samples, (const void *)key, sizeof key);
    if (sample == NULL && (sample = make_sample(sampler, tile, places, depth + 1)) != NULL)
        *map_slot(sampler->builder->context, &sampler->samples, (const void *)key, sizeof key) = sample;
    return sample;
}

Value *build_sample(Sampler *sampler, Value *tile, Value *places)
{
    return sample_at_depth(sampler, tile, places, 0);
}
