/* Finds each value's last use, in one walk backwards. */
#include "ir/lifetime.h"

#include "base/bits.h"

/* The blocks round the op in hand, outermost first, each with the time of its last op. */
typedef struct Enclosing {
    const Block *block;
    int end;
} Enclosing;

typedef struct Walk {
    Context *context;
    int *last_uses;
    int time;
    LIST(Enclosing) blocks;
} Walk;

static void count_op(Op *op, void *time)
{
    (void)op;
    ++*(int *)time;
}

static void note_use(Walk *walk, const Value *value)
{
    int until = walk->time;
    const Block *home = value_block(value);
    for (int i = walk->blocks.count - 1; i > 0 && walk->blocks.items[i].block != home; i--)
        if (walk->blocks.items[i].block->kind == BLOCK_LOOP)
            until = walk->blocks.items[i].end;
    walk->last_uses[value->id] = MAX(walk->last_uses[value->id], until);
}

static void walk_backwards(Walk *walk, const Block *block)
{
    LIST_PUSH(walk->context, &walk->blocks, (Enclosing){block, walk->time});
    FOR_EACH_OP_BACKWARDS (op, block) {
        for (int i = op->block_count - 1; i >= 0; i--)
            walk_backwards(walk, op->blocks[i]);
        for (int i = 0; i < op->operand_count; i++)
            note_use(walk, op->operands[i]);
        walk->time--;
    }
    walk->blocks.count--;
}

int *find_last_uses(const Function *function)
{
    Walk walk = {function->context, NEW_ARRAY(function->context, int, function->value_count)};
    walk_ops(function->body, count_op, &walk.time);
    walk_backwards(&walk, function->body);
    return walk.last_uses;
}
