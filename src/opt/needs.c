#include "opt/needs.h"

#include "opt/geometry.h"

struct NeedTable {
    Context *context;
    const Value **
        *by_id; /* NULL until a use is seen; then a condition for each axis, until two uses differ */
    bool changed;
};

const Value *needed_where(const NeedTable *table, const Value *tile, int axis)
{
    return table->by_id[tile->id] != NULL ? table->by_id[tile->id][axis] : NULL;
}

static void add_need(NeedTable *table, const Value *tile, const Value *const *where)
{
    const Value **known = table->by_id[tile->id];
    if (known == NULL && tile->type->rank > 0) {
        table->by_id[tile->id] = COPY_ARRAY(table->context, const Value *, where, tile->type->rank);
        table->changed = true;
    }
    for (int axis = 0; known != NULL && axis < tile->type->rank; axis++) {
        if (known[axis] != NULL && known[axis] != where[axis]) {
            known[axis] = NULL;
            table->changed = true;
        }
    }
}

static const Value *bound_along(const Value *mask, int axis, int depth)
{
    const Op *op = mask->op;
    if (op == NULL || axis == NO_AXIS || depth == 0 || !follows_runs(op))
        return NULL;
    if (op->opcode == OP_LT || op->opcode == OP_LE)
        return element_count(mask->type) == mask->type->shape[axis] && splat_source(op->operands[1]) ? mask
                                                                                                     : NULL;
    const Value *bound = NULL;
    /* The last term first: that is where merged programs say how many of them were asked for. */
    for (int i = op->operand_count - 1; i >= 0 && bound == NULL; i--)
        if (op->opcode == OP_AND || op_has_trait(op, TRAIT_MOVES_DATA))
            bound = bound_along(op->operands[i], axis_in_operand(op, axis), depth - 1);
    return bound;
}

const Value *upper_bound_along(const Value *mask, int axis)
{
    enum { MAX_MASK_DEPTH = 12 };
    return bound_along(mask, axis, MAX_MASK_DEPTH);
}

static void pass_through_store(NeedTable *table, const Op *op)
{
    const Value *where[MAX_RANK] = {0};
    add_need(table, op->operands[0], where);
    add_need(table, op->operands[1], where);
    for (int axis = 0; axis < op->operands[1]->type->rank; axis++)
        where[axis] = upper_bound_along(op->operands[1], axis);
    add_need(table, op->operands[2], where);
}

/* The axis of an operand whose elements reach only the same index of the result's `axis`, or NO_AXIS. */
static int same_axis(const Op *op, int operand, int axis)
{
    int last = op->results[0]->type->rank - 1;
    switch (op->opcode) {
    case OP_DOT:
        return operand < 2 && axis == last - operand ? NO_AXIS : axis;
    case OP_REDUCE:
        return axis + (axis >= op->attributes.axis);
    case OP_SCAN:
        return axis == op->attributes.axis ? NO_AXIS : axis;

    default:
        return follows_runs(op) ? axis_in_operand(op, axis) : NO_AXIS;
    }
}

static void pass_through_result(NeedTable *table, const Op *op, const Value *result)
{
    if (result->type->rank > 0 && table->by_id[result->id] == NULL)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        const Value *where[MAX_RANK] = {0};
        for (int axis = 0; axis < result->type->rank; axis++)
            if (same_axis(op, i, axis) != NO_AXIS)
                where[same_axis(op, i, axis)] = needed_where(table, result, axis);
        add_need(table, op->operands[i], where);
    }
}

static void pass_through_op(NeedTable *table, const Op *op)
{
    static const Value *const everywhere[MAX_RANK];
    bool is_simple = op_effects(op) == 0 && (op->result_count == 1 || op->opcode == OP_REDUCE);
    for (int i = 0; is_simple && i < op->result_count; i++)
        pass_through_result(table, op, op->results[i]);
    for (int i = 0; !is_simple && i < op->operand_count; i++)
        add_need(table, op->operands[i], everywhere);
}

/* A condition from inside a loop says nothing of what another iteration needs. */
static void pass_on(NeedTable *table, const Value *from, const Value *to, const Op *loop)
{
    const Value *where[MAX_RANK] = {0};
    if (table->by_id[from->id] == NULL)
        return;
    for (int axis = 0; axis < from->type->rank; axis++) {
        where[axis] = needed_where(table, from, axis);
        if (where[axis] != NULL && loop != NULL && op_contains(loop, value_block(where[axis])))
            where[axis] = NULL;
    }
    add_need(table, to, where);
}

static void pass_through_block(NeedTable *table, const Block *block);

static void pass_through_control(NeedTable *table, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        for (int arm = 0; arm < 2; arm++) {
            const Value *source = !is_loop(op) ? block_yield(op->blocks[arm])->operands[i]
                                  : arm == 0   ? loop_next(op, i)
                                               : loop_initial(op, i);
            pass_on(table, op->results[i], source, NULL);
            if (is_loop(op))
                pass_on(table, loop_carried(op, i), source, op);
        }
    }
    for (int i = 0; i < op->block_count; i++)
        pass_through_block(table, op->blocks[i]);
}

static void pass_through_block(NeedTable *table, const Block *block)
{
    FOR_EACH_OP_BACKWARDS (op, block) {
        if (op->opcode == OP_IF || op->opcode == OP_FOR || op->opcode == OP_REPEAT) {
            pass_through_control(table, op);
        } else if (op->opcode == OP_STORE || op->opcode == OP_ATOMIC) {
            pass_through_store(table, op);
        } else if (op->opcode != OP_YIELD) {
            pass_through_op(table, op);
            for (int i = 0; i < op->block_count; i++)
                pass_through_block(table, op->blocks[i]);
        }
    }
}

NeedTable *find_needs(const Function *function)
{
    NeedTable *table = NEW(function->context, NeedTable);
    *table =
        (NeedTable){function->context, NEW_ARRAY(function->context, const Value **, function->value_count)};
    do {
        table->changed = false;
        pass_through_block(table, function->body);
    } while (table->changed);
    return table;
}
