/* Spells out a block of a strided tensor as a tile of pointers and a mask. */
#include "ir/rewriter.h"
#include "opt/opt.h"

typedef struct Choice {
    bool (*keep)(const Op *op);
} Choice;

/* A descriptor's base and outer strides are multiples of 16 bytes, wherever they come from. */
static Value *promise_multiple(Builder *builder, Value *scalar, int64_t amount)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.hint = (Hint){HINT_MULTIPLE_OF, .amount = amount};
    return build_value(builder, OP_HINT, scalar->type, 1, &scalar, attributes);
}

static void build_pointers(Builder *builder, const BlockAccess *access, MemoryAttributes memory,
                           const Type *like, Value **pointers, Value **mask)
{
    *pointers = memory.from_descriptor ? promise_multiple(builder, access->base, 16) : access->base;
    *mask = build_bool(builder, true);
    for (int axis = 0; axis < access->rank; axis++) {
        Value *lanes = build_cast(builder, build_arange(builder, like->shape[axis]), DTYPE_I64);
        Value *index = build_binary(builder, OP_ADD, lanes, access->offsets[axis]),
              *stride = access->strides[axis];
        if (memory.from_descriptor && axis < access->rank - 1)
            stride = promise_multiple(builder, stride, 16 / dtype_bytes(like->dtype));
        Value *distance = build_binary(builder, OP_MUL, index, stride);
        *pointers = build_offset(builder, *pointers, build_along_axis(builder, distance, like, axis));
        if (memory.checked_axes >> axis & 1) {
            Value *inside =
                build_binary(builder, OP_AND, build_binary(builder, OP_LE, build_i64(builder, 0), index),
                             build_binary(builder, OP_LT, index, access->extents[axis]));
            *mask = build_binary(builder, OP_AND, *mask, build_along_axis(builder, inside, like, axis));
        }
    }
}

static bool expand(Rewriter *rewriter, const Op *op)
{
    const Choice *choice = rewriter->state;
    if ((op->opcode != OP_BLOCK_LOAD && op->opcode != OP_BLOCK_STORE && op->opcode != OP_BLOCK_ATOMIC) ||
        (choice->keep != NULL && choice->keep(op)))
        return false;
    Builder *builder = &rewriter->builder;
    Op renamed = *op;
    renamed.operands = rewritten_operands(rewriter, op);
    BlockAccess access = block_access_of(&renamed);
    MemoryAttributes memory = op->attributes.memory;
    Value *pointers, *mask;
    build_pointers(builder, &access, memory,
                   op->opcode == OP_BLOCK_LOAD ? op->results[0]->type : access.value->type, &pointers, &mask);

    memory.checked_axes = 0;
    memory.from_descriptor = false;
    if (op->opcode == OP_BLOCK_LOAD)
        rewrite_as(rewriter, op->results[0], build_load(builder, pointers, mask, access.value, memory));
    else if (op->opcode == OP_BLOCK_STORE)
        build_store(builder, pointers, mask, access.value, memory);
    else
        build_atomic(builder, pointers, mask, access.value, memory);
    return true;
}

Function *expand_block_accesses(const Function *function, bool (*keep)(const Op *op))
{
    Choice choice = {keep};
    Rewriter rewriter = rewriter_start(function, expand, &choice);
    rewriter.builder.hoists = true;
    rewrite_inline(&rewriter, function->body, NULL);
    return rewriter.builder.function;
}
