/* Follows some lanes of a tile forwards, to show that they come to nothing.
 *
 *     a = load(p + (rows % m)[:, None] * k + ...)      rows past m hold copies of the first ones,
 *     sum = dot(a, b, sum)                             reach only the same rows of the sum,
 *     store(q + ..., sum, mask=rows[:, None] < m)      and are never stored */
#include "gpu/products/streams.h"
#include "opt/geometry.h"

typedef struct Spread {
    const Value *index, *limit;
    int *axes; /* by id: the axis of a tile along which the lanes lie, or NO_AXIS if they do not reach it */
    bool changed, escapes;
} Spread;

/* Goes back through changes of shape, along with an axis. */
static const Value *before_moves(const Value *tile, int *axis)
{
    for (; tile->op != NULL && op_has_trait(tile->op, TRAIT_MOVES_DATA) && follows_runs(tile->op);
         tile = tile->op->operands[0])
        *axis = axis_in_operand(tile->op, *axis);
    return tile;
}

static bool masks_them(const Spread *spread, const Value *mask, int axis)
{
    const Op *op = before_moves(mask, &axis)->op;
    if (op != NULL && op->opcode == OP_AND)
        return masks_them(spread, op->operands[0], axis) || masks_them(spread, op->operands[1], axis);
    return op != NULL && op->opcode == OP_LT && splat_source(op->operands[1]) == spread->limit &&
           before_moves(op->operands[0], &axis) == spread->index && axis != NO_AXIS;
}

static void reach(Spread *spread, const Value *tile, int axis)
{
    int *known = &spread->axes[tile->id];
    spread->escapes |= axis == NO_AXIS || (*known != NO_AXIS && *known != axis);
    spread->changed |= *known == NO_AXIS;
    *known = axis;
}

static int axis_in_result(const Op *op, int operand, int axis)
{
    int rank = op->results[0]->type->rank;
    if (op->opcode == OP_DOT)
        return operand < 2 && axis == rank - 1 - operand ? NO_AXIS : axis;
    if (op->opcode == OP_REDUCE)
        return axis == op->attributes.axis || op_effects(op) != 0 ? NO_AXIS
                                                                  : axis - (axis > op->attributes.axis);
    for (int own = 0; op->opcode != OP_LOAD && follows_runs(op) && own < rank; own++)
        if (axis_in_operand(op, own) == axis)
            return own;
    return NO_AXIS;
}

/* A loop that makes the index anew would mask these lanes by a later one. */
static void pass_through(Spread *spread, const Op *structure, int result, int axis)
{
    if ((!is_loop(structure) && structure->opcode != OP_IF) ||
        op_contains(structure, value_block(spread->index)) ||
        op_contains(structure, value_block(spread->limit))) {
        spread->escapes = true;
        return;
    }
    reach(spread, structure->results[result], axis);
    if (is_loop(structure))
        reach(spread, loop_carried(structure, result), axis);
}

static void follow(Op *op, void *state)
{
    Spread *spread = state;
    for (int i = 0; i < op->operand_count && !spread->escapes; i++) {
        int axis = spread->axes[op->operands[i]->id];
        const Op *structure = op->opcode == OP_YIELD ? op->parent->parent : op;
        if (axis == NO_AXIS)
            continue;
        if (op->opcode == OP_YIELD || op->opcode == OP_FOR || op->opcode == OP_REPEAT) {
            pass_through(spread, structure, i - (op->operand_count - structure->result_count), axis);
        } else if (op->opcode == OP_STORE || op->opcode == OP_ATOMIC) {
            spread->escapes |= i != 2 || !masks_them(spread, op->operands[1], axis);
        } else {
            spread->escapes |= op->result_count == 0;
            for (int k = 0; k < op->result_count; k++)
                reach(spread, op->results[k], axis_in_result(op, i, axis));
        }
    }
}

bool is_discarded_beyond(const Function *function, const Value *tile, int axis, const Value *index,
                         const Value *limit)
{
    Spread spread = {before_moves(index, &(int){NO_AXIS}), limit,
                     NEW_ARRAY(function->context, int, function->value_count)};
    for (int id = 0; id < function->value_count; id++)
        spread.axes[id] = NO_AXIS;
    reach(&spread, tile, axis);
    while (spread.changed && !spread.escapes) {
        spread.changed = false;
        walk_ops(function->body, follow, &spread);
    }
    return !spread.escapes;
}
