/* Expands the ops on queues, mbarriers and tensor maps. What happens once for a team is done by one thread of
 * its first warp, always the same one, since a bulk store can be waited for only by the thread that started
 * it. */
#include "ir/async.h"
#include "base/bits.h"
#include "gpu/expand/expand.h"

static Value *build_is_elected(Expansion *expansion, Value *predicate, bool in_each_warp)
{
    Builder *builder = expansion->builder;
    Value *elected = build_value(builder, OP_ELECT, predicate->type, 0, NULL, NO_ATTRIBUTES);
    if (!in_each_warp && expansion->team.warp_count > 1)
        predicate = build_binary(builder, OP_AND, predicate,
                                 build_with_integer(builder, OP_EQ, expansion->team.warp, 0));
    return build_binary(builder, OP_AND, elected, predicate);
}

/* The assembler makes a product of an empty group, and wants a fence before that as before any. */
void expand_commit(Expansion *expansion, const Op *op)
{
    if (op->attributes.sync.queue == QUEUE_PRODUCTS)
        build_effect(expansion->builder, OP_WGMMA_FENCE, 0, NULL, NO_ATTRIBUTES);
    build_effect(expansion->builder, OP_COMMIT, 0, NULL, op->attributes);
}

void expand_wait(Expansion *expansion, const Op *op)
{
    ValueList in_flight = {0};
    for (int i = 0; i < op->operand_count; i++) {
        const Type *type = op->operands[i]->type;
        if (type->kind == TYPE_TILE && type->rank > 0)
            LIST_PUSH(expansion->context, &in_flight, op->operands[i]);
        else
            rewrite_as(&expansion->rewriter, op->results[i],
                       rewritten(&expansion->rewriter, op->operands[i]));
    }
    ValueList registers = flatten_registers(expansion, in_flight.count, in_flight.items);
    build_pass_through(expansion->builder, OP_WAIT, registers.count, registers.items, op->attributes);
    for (int i = 0, next = 0; i < op->operand_count; i++)
        if (next < in_flight.count && op->operands[i] == in_flight.items[next])
            in_flight.items[next++] = op->results[i];
    deal_registers(expansion, in_flight.count, in_flight.items, registers.items);
}

/* Initialises, invalidates or arrives. */
void expand_mbarrier_change(Expansion *expansion, const Op *op)
{
    SyncAttributes sync = op->attributes.sync;
    Value **operands = rewritten_operands(&expansion->rewriter, op);
    operands[1] = build_is_elected(expansion, operands[1], sync.for_each_warp);
    build_effect(expansion->builder, op->opcode, 2, operands, op->attributes);
}

/* The copy engine's arrival does not release a thread's own stores. Where a copy was made of those, the
 * engine only holds the phase open, and the thread arrives itself. */
void expand_arrival_after_copies(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    Value *mbarrier = rewritten(&expansion->rewriter, op->operands[0]);
    bool only_arrives = op->attributes.sync.only_arrives;
    build_mbarrier_arrive_after_copies(builder, mbarrier, only_arrives && !expansion->has_stored_copy);
    if (only_arrives && expansion->has_stored_copy)
        build_mbarrier_arrive(builder, mbarrier, NULL, (SyncAttributes){.count = 1});
}

void expand_tensor_map(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    const Type *address = scalar_type(expansion->context, DTYPE_U64);
    Value **operands = rewritten_operands(&expansion->rewriter, op), *map;
    if (op->opcode == OP_TENSOR_MAP) {
        map = build_value(builder, op->opcode, address, op->operand_count, operands, op->attributes);
    } else {
        map = build_bitcast(builder, operands[0], address);
        operands[1] = build_is_elected(expansion, operands[1], false);
        build_effect(builder, op->opcode, op->operand_count, operands, op->attributes);
        build_team_barrier(expansion);
    }
    rewrite_as(&expansion->rewriter, op->results[0], map);
}

/* A block may take several boxes: one for each value of the position bits that lie beyond a box. */
void expand_tensor_copy(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    const Type *descriptor = op->operands[2]->type;
    TensorMapFormat format;
    ENSURE(expansion->context, find_tensor_map_format(descriptor, &format));
    LayoutShape shape = type_shape(descriptor);
    uint32_t beyond = 0;
    for (int axis = 0; axis < format.rank; axis++)
        beyond |= bits_deposit(~(uint32_t)(format.box[axis] - 1), shape_axis_mask(&shape, axis));
    const Layout *layout = op->operands[0]->type->layout; /* in a slice, the boxes lie further apart */
    Layout in_box = layout_drop_bits(layout, beyond), wanted = layout_drop_bits(descriptor->layout, beyond);
    if (!layout_equal(&in_box, &wanted))
        fail_at(expansion->context, TILEC_ERROR_COMPILE, op->span,
                "the buffer's layout is not the tensor descriptor's");

    Value **whole = rewritten_operands(&expansion->rewriter, op),
          **box = rewritten_operands(&expansion->rewriter, op);
    Value *is_elected = build_is_elected(expansion, whole[1], false);
    Block *copying = build_block(builder, BLOCK_BRANCH);
    box[1] = build_bool(builder, true);
    for (uint32_t number = 0; number >> __builtin_popcount(beyond) == 0; number++) {
        uint32_t corner = bits_deposit(number, beyond);
        int64_t offset = bases_apply(&layout->offsets, corner);
        box[0] = build_with_integer(builder, OP_ADD, whole[0], offset * dtype_bytes(descriptor->dtype));
        for (int axis = 0; axis < format.rank; axis++)
            box[3 + axis] =
                build_with_integer(builder, OP_ADD, whole[3 + axis], shape_coordinate(&shape, corner, axis));
        build_effect(builder, op->opcode, op->operand_count, box, op->attributes);
    }
    build_only_if(builder, is_elected, copying);
}
