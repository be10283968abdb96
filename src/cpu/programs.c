/* The loop over a run of programs. They are numbered with the merged axis fastest, then the others in
 * order. */
#include "cpu/lowering.h"

enum { LEFT = 3, STATE_COUNT = 4 }; /* the loop carries the three ids, then how many programs are left */

static Value *count_along(Builder *builder, int axis)
{
    return build_cast(builder, build_program_count(builder, axis), DTYPE_I64);
}

/* How many programs this turn stands for. They lie side by side, and their 32-bit indices do not wrap. */
static Value *merged_count(Builder *builder, Merge merge, Value *const *state)
{
    Value *one = build_i64(builder, 1), *id = state[merge.axis];
    if (merge.count == 1)
        return one;
    Value *count = build_binary(builder, OP_MIN, state[LEFT],
                                build_binary(builder, OP_SUB, count_along(builder, merge.axis), id));
    return build_select(builder,
                        build_with_integer(builder, OP_LT, id, INT32_MAX / merge.strip - merge.count),
                        build_with_integer(builder, OP_MIN, count, merge.count), one);
}

static void advance(Builder *builder, const int *axes, Value *taken, Value **state)
{
    state[LEFT] = build_binary(builder, OP_SUB, state[LEFT], taken);
    for (int i = 0; i < 3; i++) {
        Value *id = build_binary(builder, OP_ADD, state[axes[i]], taken);
        Value *wraps = build_binary(builder, OP_EQ, id, count_along(builder, axes[i]));
        state[axes[i]] = i < 2 ? build_select(builder, wraps, build_i64(builder, 0), id) : id;
        taken = build_cast(builder, wraps, DTYPE_I64);
    }
}

Op *lower_programs(Lowering *lowering, Merge merge, Value *first, Value *end)
{
    Builder *builder = lowering->builder;
    const Block *kernel = lowering->rewriter.old->body;
    int axes[3] = {merge.axis, merge.axis == 0 ? 1 : 0, merge.axis == 2 ? 1 : 2};
    Value *initial[STATE_COUNT] = {[LEFT] = build_binary(builder, OP_SUB, end, first)};
    for (int i = 0; i < 3; i++) {
        initial[axes[i]] =
            i < 2 ? build_binary(builder, OP_REM, first, count_along(builder, axes[i])) : first;
        first = build_binary(builder, OP_DIV, first, count_along(builder, axes[i]));
    }

    Block *body = build_loop_body(builder, NULL, STATE_COUNT, initial);
    Value *yielded[1 + STATE_COUNT], **state = yielded + 1;
    for (int i = 0; i < STATE_COUNT; i++)
        state[i] = body->arguments.items[i];
    for (int axis = 0; axis < 3; axis++)
        lowering->program_ids[axis] = build_cast(builder, state[axis], DTYPE_I32);
    Value *taken = merged_count(builder, merge, state);
    if (merge.count > 1)
        rewrite_as(&lowering->rewriter, kernel->arguments.items[merge.parameter],
                   build_cast(builder, taken, DTYPE_I32));
    rewrite_inline(&lowering->rewriter, kernel, NULL);

    builder->span = builder->function->span;
    advance(builder, axes, taken, state);
    yielded[0] = build_with_integer(builder, OP_NE, state[LEFT], 0);
    build_yield(builder, 1 + STATE_COUNT, yielded);
    return build_repeat(builder, initial, body);
}
