/* Drops the ordering of atomics that only add to a total.
 *
 * Atomics acquire and release unless told otherwise, which costs a barrier and a fence each. But ordering
 * means something only to a program that watches memory change. If no program of this kernel can, the watcher
 * would have to be another kernel, waiting on a counter for what was written before it. So the counter of a
 * kernel that writes anything else stays ordered, as does any atomic at the system's scope. */
#include "gpu/passes.h"

typedef struct Census {
    const int *uses;
    int writes;
    bool watches;
} Census;

static void count_op(Op *op, void *state)
{
    Census *census = state;
    if (op->block_count > 0 || op->opcode == OP_ASSUME || op->opcode == OP_ASSERT) {
        census->watches |= op->opcode == OP_REPEAT;
        return;
    }
    census->writes += op_has_trait(op, TRAIT_WRITES);
    census->watches |= op->opcode == OP_COMPARE_AND_SWAP || op->opcode == OP_VOLATILE_ASSEMBLY ||
                       (op->opcode == OP_LOAD && op->attributes.memory.is_volatile) ||
                       (op->opcode == OP_ATOMIC && census->uses[op->results[0]->id] > 0);
}

static void relax(Op *op, void *state)
{
    const Census *census = state;
    if (op->opcode != OP_ATOMIC)
        return;
    MemoryAttributes *memory = &op->attributes.memory;
    bool could_signal = !dtype_is_float(op->results[0]->type->dtype) && census->writes > 1;
    if (!could_signal && memory->atomic != ATOMIC_EXCHANGE && memory->scope != SCOPE_SYSTEM)
        memory->ordering = ORDER_RELAXED;
}

void relax_atomics(Function *function)
{
    Census census = {count_uses(function)};
    walk_ops(function->body, count_op, &census);
    if (!census.watches)
        walk_ops(function->body, relax, &census);
}
