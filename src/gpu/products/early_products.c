/* Starts a loop's products together where none needs another, so that the later ones run while the threads
 * work on the first one's sum:
 *
 *     scores = dot(q, k)                   scores = dot(q, k)
 *     weights = exp(scores)         ->     slopes = dot(g, load(v))
 *     slopes = dot(g, load(v))             weights = exp(scores) */
#include "gpu/products/products.h"

enum { MOST_HELD = 200 };

typedef struct Hastening {
    const Function *function;
    GpuTarget target;
    bool *follows_product; /* by id */
    bool *is_needed;
} Hastening;

/* Marks what is made from a product or an op with blocks, or after a write. */
static void mark_followers(Hastening *hastening, const Block *body)
{
    bool has_written = false;
    FOR_EACH_OP (op, body) {
        has_written |= (op_effects(op) & ~(unsigned)TRAIT_READS) != 0;
        bool follows = has_written || op->opcode == OP_DOT || op->block_count > 0;
        for (int i = 0; i < op->operand_count; i++)
            follows |=
                value_block(op->operands[i]) == body && hastening->follows_product[op->operands[i]->id];
        for (int i = 0; i < op->result_count; i++)
            hastening->follows_product[op->results[i]->id] = follows;
    }
}

/* One that adds to a sum is not waited for until later anyway. */
static bool may_start_early(const Hastening *hastening, const Op *op)
{
    bool may = unit_of(hastening->function, hastening->target, op) == UNIT_WARPGROUP &&
               is_constant(op->operands[2], 0);
    for (int i = 0; may && i < op->operand_count; i++)
        may = value_block(op->operands[i]) != op->parent || !hastening->follows_product[op->operands[i]->id];
    return may;
}

/* Moves the product, and what it needs, to just after `anchor`. */
static void move_up(Hastening *hastening, Op *dot, Op *anchor)
{
    hastening->is_needed[dot->results[0]->id] = true;
    for (Op *op = dot, *last_to_see = anchor->next, *previous; op != NULL; op = previous) {
        previous = op == last_to_see ? NULL : op->previous;
        bool is_needed = false;
        for (int i = 0; i < op->result_count; i++)
            is_needed |= hastening->is_needed[op->results[i]->id];
        if (!is_needed)
            continue;
        for (int i = 0; i < op->operand_count; i++)
            hastening->is_needed[op->operands[i]->id] = true;
        op_remove(op);
        block_insert(anchor->parent, anchor->next, op);
    }
}

static void hasten_in_loop(Op *loop, void *state)
{
    Hastening *hastening = state;
    if (loop->opcode != OP_FOR || registers_held(hastening->function, loop) > MOST_HELD)
        return;
    mark_followers(hastening, loop->blocks[0]);
    Op *anchor = NULL;
    FOR_EACH_OP (op, loop->blocks[0]) {
        if (!may_start_early(hastening, op))
            continue;
        if (anchor != NULL)
            move_up(hastening, op, anchor);
        anchor = op;
    }
}

void start_products_early(Function *function, GpuTarget target)
{
    Hastening hastening = {function, target, NEW_ARRAY(function->context, bool, function->value_count),
                           NEW_ARRAY(function->context, bool, function->value_count)};
    walk_ops(function->body, hasten_in_loop, &hastening);
}
