#include "opt/accumulators.h"

/* How an op combines its operand `index` with the rest of what it computes. */
static Opcode combination_of(const Op *op, int index)
{
    if (op_has_trait(op, TRAIT_ASSOCIATES))
        return op->opcode;
    bool adds =
        op->opcode == OP_SUB ? index == 0 : (op->opcode == OP_FMA || op->opcode == OP_DOT) && index == 2;
    return adds ? OP_ADD : OP_COUNT;
}

/* Each value on the way has one use, so the search runs through a tree. */
static bool grows_from(const Value *value, const Value *carried, Opcode opcode, const int *uses)
{
    if (uses[value->id] != 1 || value_block(value) != carried->block)
        return false;
    for (int i = 0; value->op != NULL && i < value->op->operand_count; i++)
        if (combination_of(value->op, i) == opcode &&
            grows_from(value->op->operands[i], carried, opcode, uses))
            return true;
    return value == carried;
}

Opcode accumulating_opcode(const Op *loop, int index, const int *uses)
{
    const Value *next = loop_next(loop, index);
    for (int i = 0; next->op != NULL && i < next->op->operand_count; i++) {
        Opcode opcode = combination_of(next->op, i);
        if (opcode != OP_COUNT)
            return grows_from(next, loop_carried(loop, index), opcode, uses) ? opcode : OP_COUNT;
    }
    return OP_COUNT;
}

bool may_regroup(const Function *function, Opcode opcode, DType dtype)
{
    bool rounds = dtype_is_float(dtype) && (opcode == OP_ADD || opcode == OP_MUL);
    return opcode != OP_COUNT && (!rounds || function->options.may_reorder_sums);
}

static void weigh(Op *op, void *state)
{
    Accumulation *found = state;
    if (op->opcode == OP_LOAD || op->opcode == OP_BLOCK_LOAD)
        found->loaded_bytes += element_count(op->results[0]->type) * dtype_bytes(op->results[0]->type->dtype);
    found->multiplies |= op->opcode == OP_DOT;
}

/* The opcode of each carried value, or NULL unless all may be regrouped. */
static Opcode *regrouped_opcodes(const Function *function, const Op *loop, const int *uses)
{
    Opcode *opcodes = NEW_ARRAY(function->context, Opcode, loop->result_count);
    for (int i = 0; i < loop->result_count; i++) {
        opcodes[i] = accumulating_opcode(loop, i, uses);
        if (!may_regroup(function, opcodes[i], loop->results[i]->type->dtype))
            return NULL;
    }
    return loop->result_count > 0 ? opcodes : NULL;
}

Accumulation find_accumulation(const Function *function)
{
    const int *uses = count_uses(function);
    FOR_EACH_OP (op, function->body) {
        if (op->opcode != OP_ASSUME && (op_effects(op) & ~(unsigned)TRAIT_READS) != 0)
            break;
        Accumulation found = {op, op->opcode == OP_FOR ? regrouped_opcodes(function, op, uses) : NULL};
        if (found.opcodes != NULL) {
            walk_ops(op->blocks[0], weigh, &found);
            return found.loaded_bytes > 0 ? found : (Accumulation){0};
        }
    }
    return (Accumulation){0};
}
