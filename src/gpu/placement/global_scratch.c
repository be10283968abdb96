/* Gives each block a stretch of the launch's scratch memory, and each `scratch` op a part of that. */
#include "base/bits.h"
#include "gpu/passes.h"
#include "ir/rewriter.h"

enum { OP_ALIGNMENT = 64, PLAN_ALIGNMENT = 256 };

typedef struct Stretch {
    Value *start;
    int64_t bytes;
} Stretch;

static void measure_op(Op *op, void *bytes)
{
    if (op->opcode == OP_SCRATCH)
        *(int64_t *)bytes += round_up(op->attributes.bytes, OP_ALIGNMENT);
}

static bool place_op(Rewriter *rewriter, const Op *op)
{
    if (op->opcode != OP_SCRATCH)
        return false;
    Builder *builder = &rewriter->builder;
    Stretch *stretch = rewriter->state;
    Value *address = build_offset(builder, stretch->start, build_i64(builder, stretch->bytes));
    rewrite_as(rewriter, op->results[0], build_bitcast(builder, address, op->results[0]->type));
    measure_op((Op *)op, &stretch->bytes);
    return true;
}

static Value *build_block_number(Builder *builder)
{
    Value *number = build_i64(builder, 0);
    for (int axis = 2; axis >= 0; axis--) {
        Value *count = build_cast(builder, build_program_count(builder, axis), DTYPE_I64);
        number = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, number, count),
                              build_cast(builder, build_program_id(builder, axis), DTYPE_I64));
    }
    return number;
}

/* Gives the host's address of `bytes` more, after what the plan has already. */
static Value *claim(Plan *plan, Value *bytes)
{
    Builder *host = &plan->host;
    Value *used = plan->scratch_bytes ? build_cast(host, plan->scratch_bytes, DTYPE_I64) : build_i64(host, 0);
    used = build_with_integer(host, OP_AND, build_with_integer(host, OP_ADD, used, PLAN_ALIGNMENT - 1),
                              -PLAN_ALIGNMENT);
    plan->scratch_bytes = build_binary(host, OP_ADD, used, bytes);
    return build_offset(host, plan->scratch, used);
}

void place_scratch(Plan *plan, Launch *launch)
{
    int64_t bytes = 0;
    walk_ops(launch->kernel->body, measure_op, &bytes);
    if (bytes == 0)
        return;
    Builder *host = &plan->host;
    Value *memory = claim(plan, build_with_integer(host, OP_MUL, count_programs(plan, launch), bytes));
    LIST_PUSH(host->context, &launch->arguments, memory);

    Stretch stretch = {0};
    Rewriter rewriter = rewriter_start(launch->kernel, place_op, &stretch);
    Builder *builder = &rewriter.builder;
    Value *all = function_add_parameter(builder->function, memory->type,
                                        (Parameter){"scratch", PLAN_ALIGNMENT, .overlap_group = -1});
    stretch.start =
        build_offset(builder, all, build_with_integer(builder, OP_MUL, build_block_number(builder), bytes));
    rewrite_inline(&rewriter, launch->kernel->body, NULL);
    launch->kernel = builder->function;
}
