/* Takes tiles of addresses out of a loop's carried values, which hide their geometry and cost registers.
 *
 *     p = first                            for i in range(n):
 *     for i in range(n):           ->          use(first + i * step)
 *         use(p)
 *         p += step
 *
 * A step that changes from one iteration to the next leaves a carried scalar: the distance gone so far. For
 * pointers that is summed in 64 bits, as the additions to the pointer were. */
#include "ir/rewriter.h"
#include "opt/opt.h"

typedef enum Motion { MOTION_OTHER, MOTION_STEADY, MOTION_VARYING } Motion;

static const Value *without_hints(const Value *value)
{
    while (defined_by(value, OP_HINT))
        value = value->op->operands[0];
    return value;
}

/* The op by which `value` is an earlier value plus or minus a scalar, or NULL. */
static const Op *scalar_step(const Value *value, const Value *carried, int *step_index)
{
    const Op *op = value->op;
    if (op == NULL || (op->opcode != OP_OFFSET && op->opcode != OP_ADD && op->opcode != OP_SUB))
        return NULL;
    *step_index = op->opcode == OP_ADD && without_hints(op->operands[1]) == carried ? 0 : 1;
    return splat_source(op->operands[*step_index]) != NULL ? op : NULL;
}

static Motion motion_of(const Op *loop, int index)
{
    const Value *carried = loop_carried(loop, index), *value = loop_next(loop, index);
    DType dtype = carried->type->dtype;
    if (carried->type->kind != TYPE_TILE || dtype_is_float(dtype) || dtype == DTYPE_BOOL)
        return MOTION_OTHER;
    bool steady = loop->opcode == OP_FOR;
    while (value != carried) {
        int step_index;
        const Op *op = scalar_step(value, carried, &step_index);
        if (op == NULL)
            return MOTION_OTHER;
        steady &= !op_contains(loop, value_block(splat_source(op->operands[step_index])));
        value = without_hints(op->operands[1 - step_index]);
    }
    return steady ? MOTION_STEADY : carried->type->rank > 0 ? MOTION_VARYING : MOTION_OTHER;
}

static Value *no_distance(Builder *builder, const Value *carried)
{
    DType dtype = carried->type->dtype == DTYPE_POINTER ? DTYPE_I64 : carried->type->dtype;
    return build_integer(builder, scalar_type(builder->context, dtype), 0);
}

/* How far one iteration moves a carried value. */
static Value *build_step(Rewriter *rewriter, const Op *loop, int index)
{
    Builder *builder = &rewriter->builder;
    const Value *carried = loop_carried(loop, index);
    Value *total = no_distance(builder, carried);
    for (const Value *value = loop_next(loop, index); value != carried;) {
        int step_index = 0;
        const Op *op = scalar_step(value, carried, &step_index);
        Value *step = rewritten(rewriter, splat_source(op->operands[step_index]));
        total = build_binary(builder, op->opcode == OP_SUB ? OP_SUB : OP_ADD, total,
                             build_cast(builder, step, total->type->dtype));
        value = without_hints(op->operands[1 - step_index]);
    }
    return total;
}

/* The carried value after `iterations`, given what the new loop has in its place. */
static Value *build_position(Rewriter *rewriter, const Op *loop, int index, Value *iterations,
                             Value *stand_in)
{
    Builder *builder = &rewriter->builder;
    Motion motion = motion_of(loop, index);
    if (motion == MOTION_OTHER)
        return stand_in;
    Value *first = rewritten(rewriter, loop_initial(loop, index)), *distance = stand_in;
    if (motion == MOTION_STEADY) {
        Value *step = build_step(rewriter, loop, index);
        if (dtype_bits(step->type->dtype) > dtype_bits(iterations->type->dtype))
            iterations = build_cast(builder, iterations, DTYPE_U32);
        distance = build_binary(builder, OP_MUL, build_cast(builder, iterations, step->type->dtype), step);
    }
    return first->type->dtype == DTYPE_POINTER ? build_offset(builder, first, distance)
                                               : build_binary(builder, OP_ADD, first, distance);
}

static bool has_induction(const Op *op)
{
    for (int i = 0; (op->opcode == OP_FOR || op->opcode == OP_REPEAT) && i < op->result_count; i++)
        if (motion_of(op, i) != MOTION_OTHER)
            return true;
    return false;
}

static Block *rewrite_body(Rewriter *rewriter, const Op *loop, Value *count, Value **initial)
{
    Builder *builder = &rewriter->builder;
    Block *body = build_loop_body(builder, count, loop->result_count, initial);
    Value *index = count != NULL ? body->arguments.items[0] : NULL;
    Value **stand_ins = LIST_FROM(body->arguments, count != NULL);
    if (index != NULL)
        rewrite_as(rewriter, loop->blocks[0]->arguments.items[0], index);
    for (int i = 0; i < loop->result_count; i++)
        rewrite_as(rewriter, loop_carried(loop, i), build_position(rewriter, loop, i, index, stand_ins[i]));

    Value **yielded = rewrite_inline(rewriter, loop->blocks[0], NULL), **next = yielded + (count == NULL);
    for (int i = 0; i < loop->result_count; i++)
        if (motion_of(loop, i) != MOTION_OTHER)
            next[i] = build_binary(builder, OP_ADD, stand_ins[i], build_step(rewriter, loop, i));
    build_yield(builder, block_yield(loop->blocks[0])->operand_count, yielded);
    return body;
}

static bool close_loop(Rewriter *rewriter, const Op *loop)
{
    if (!has_induction(loop))
        return false;
    Builder *builder = &rewriter->builder;
    Value **operands = rewritten_operands(rewriter, loop);
    Value *count = loop->opcode == OP_FOR ? operands[0] : NULL, **initial = operands + (count != NULL);
    for (int i = 0; i < loop->result_count; i++)
        if (motion_of(loop, i) != MOTION_OTHER)
            initial[i] = no_distance(builder, initial[i]);

    Block *body = rewrite_body(rewriter, loop, count, initial);
    builder->span = loop->span;
    Op *closed = count != NULL ? build_for(builder, count, initial, body, loop->attributes)
                               : build_repeat(builder, initial, body);
    for (int i = 0; i < loop->result_count; i++)
        rewrite_as(rewriter, loop->results[i], build_position(rewriter, loop, i, count, closed->results[i]));
    return true;
}

static void note_induction(Op *op, void *found)
{
    *(bool *)found |= has_induction(op);
}

/* Closing an inner loop can show that the loop around it has an induction too. */
Function *close_inductions(const Function *function)
{
    enum { MAX_ROUNDS = 4 };
    Function *closed = (Function *)function;
    for (int round = 0; round < MAX_ROUNDS && function->level != LEVEL_THREADS; round++) {
        bool found = false;
        walk_ops(closed->body, note_induction, &found);
        if (!found)
            break;
        Rewriter rewriter = rewriter_start(closed, close_loop, NULL);
        rewriter.builder.hoists = true;
        rewrite_inline(&rewriter, closed->body, NULL);
        closed = rewriter.builder.function;
        remove_dead_code(closed);
    }
    return closed;
}
