/* Marks what the effects depend on, and drops the rest. Branches and loops are followed result by result, so
 * a value that only feeds its own next iteration goes too. */
#include "opt/opt.h"

typedef struct Liveness {
    Context *context;
    bool *live; /* by id */
    Map live_structures;
    ValueList pending;
} Liveness;

static void mark_value(Liveness *liveness, Value *value)
{
    if (!liveness->live[value->id])
        LIST_PUSH(liveness->context, &liveness->pending, value);
    liveness->live[value->id] = true;
}

static void mark_operands(Liveness *liveness, const Op *op, int count)
{
    for (int i = 0; i < count; i++)
        mark_value(liveness, op->operands[i]);
}

/* Marks what the op needs in order to run at all. */
static void mark_op(Liveness *liveness, Op *op)
{
    if (op->block_count > 0) {
        if (map_get_pointer(&liveness->live_structures, op) != NULL)
            return;
        map_put_pointer(liveness->context, &liveness->live_structures, op, op);
    }
    if (op->opcode == OP_REPEAT) {
        mark_operands(liveness, block_yield(op->blocks[0]), 1);
    } else if (op->opcode == OP_FOR || op->opcode == OP_IF) {
        mark_operands(liveness, op, 1);
    } else {
        mark_operands(liveness, op, op->operand_count);
        for (int i = 0; i < op->block_count; i++)
            mark_operands(liveness, block_yield(op->blocks[i]), block_yield(op->blocks[i])->operand_count);
    }
    if (op->parent->parent != NULL)
        mark_op(liveness, op->parent->parent);
}

static void mark_sources(Liveness *liveness, const Value *value)
{
    Op *op = value->op != NULL ? value->op : value->block->parent;
    if (op == NULL)
        return;
    mark_op(liveness, op);
    int index = value->index - (value->op == NULL && op->opcode == OP_FOR);
    if (op->opcode == OP_IF) {
        mark_value(liveness, block_yield(op->blocks[0])->operands[index]);
        mark_value(liveness, block_yield(op->blocks[1])->operands[index]);
    } else if (is_loop(op) && index >= 0) {
        mark_value(liveness, op->results[index]);
        mark_value(liveness, loop_initial(op, index));
        mark_value(liveness, loop_next(op, index));
    }
}

static void mark_effect(Op *op, void *liveness)
{
    if (op_has_trait(op, TRAIT_WRITES) || (op->block_count == 0 && (op_effects(op) & TRAIT_WRITES)))
        mark_op(liveness, op);
}

static bool is_live(const Liveness *liveness, const Op *op)
{
    if (op->block_count > 0)
        return map_get_pointer(&liveness->live_structures, op) != NULL;
    for (int i = 0; i < op->result_count; i++)
        if (liveness->live[op->results[i]->id])
            return true;
    return op->opcode == OP_YIELD || (op_effects(op) & TRAIT_WRITES);
}

/* The last values of the array stand for the op's results: drops those that stand for dead ones. */
static void keep_live(const Liveness *liveness, const Op *op, Value **values, int *count)
{
    int first = *count - op->result_count;
    *count = first;
    for (int i = 0; i < op->result_count; i++)
        if (liveness->live[op->results[i]->id])
            values[(*count)++] = values[first + i];
}

static void renumber(Value **values, int count)
{
    for (int i = 0; i < count; i++)
        values[i]->index = i;
}

static void drop_dead_results(const Liveness *liveness, Op *op)
{
    for (int i = 0; i < op->block_count; i++)
        keep_live(liveness, op, block_yield(op->blocks[i])->operands,
                  &block_yield(op->blocks[i])->operand_count);
    if (is_loop(op)) {
        ValueList *arguments = &op->blocks[0]->arguments;
        keep_live(liveness, op, op->operands, &op->operand_count);
        keep_live(liveness, op, arguments->items, &arguments->count);
        renumber(arguments->items, arguments->count);
    }
    int count = op->result_count;
    keep_live(liveness, op, op->results, &count);
    op->result_count = count;
    renumber(op->results, count);
}

static void sweep(const Liveness *liveness, Block *block)
{
    FOR_EACH_OP (op, block) {
        if (!is_live(liveness, op)) {
            op_remove(op);
            continue;
        }
        if (op->opcode == OP_IF || is_loop(op))
            drop_dead_results(liveness, op);
        for (int i = 0; i < op->block_count; i++)
            sweep(liveness, op->blocks[i]);
    }
}

void remove_dead_code(Function *function)
{
    Liveness liveness = {function->context, NEW_ARRAY(function->context, bool, function->value_count)};
    walk_ops(function->body, mark_effect, &liveness);
    while (liveness.pending.count > 0)
        mark_sources(&liveness, liveness.pending.items[--liveness.pending.count]);
    sweep(&liveness, function->body);
}
