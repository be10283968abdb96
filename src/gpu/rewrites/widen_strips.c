/* Merges neighbouring programs whose rows are narrower than a cache line.
 *
 * Memory serves a column sum that is 32 bytes wide at three quarters of its speed, however many programs run.
 * The merged program has all their warps, so each thread does as much as before, but a warp reads whole
 * lines. */
#include "gpu/passes.h"

#include "base/bits.h"
#include "ir/rewriter.h"
#include "opt/accumulators.h"
#include "opt/merge_programs.h"
#include "opt/opt.h"

/* With more warps, a thread could no longer have all the registers that it had. */
enum { WANTED_ROW_BYTES = 128, MAX_MERGED_WARPS = 8 };

typedef struct Search {
    const Function *function;
    bool found;
} Search;

/* Another layout groups a reduction's terms in another way, and a result should not depend on the grid's
 * size. */
static void find_rounding(Op *op, void *state)
{
    Search *search = state;
    for (int i = 0; (op->opcode == OP_REDUCE || op->opcode == OP_SCAN) && i < op->result_count; i++) {
        Opcode combiner = combiner_opcode(op);
        search->found |= !may_regroup(search->function, combiner == OP_COUNT ? OP_ADD : combiner,
                                      op->results[i]->type->dtype);
    }
}

static bool may_change_layouts(const Function *function)
{
    Search search = {function};
    walk_ops(function->body, find_rounding, &search);
    return !search.found;
}

static bool count_merged_programs(Rewriter *rewriter, const Op *op)
{
    const Merge *merge = rewriter->state;
    if ((op->opcode != OP_PROGRAM_ID && op->opcode != OP_PROGRAM_COUNT) || op->attributes.axis != merge->axis)
        return false;
    rewrite_copy(rewriter, op);
    Value *merged = rewritten(rewriter, op->results[0]);
    rewrite_as(rewriter, op->results[0],
               build_with_integer(&rewriter->builder, OP_MUL, merged, merge->count));
    return true;
}

/* Every program of the new grid takes `count` of the old. */
static Function *for_whole_groups(const Function *merged, Merge merge)
{
    Rewriter rewriter = rewriter_start(merged, count_merged_programs, &merge);
    rewrite_as(&rewriter, merged->body->arguments.items[merge.parameter],
               build_i32(&rewriter.builder, merge.count));
    rewrite_inline(&rewriter, merged->body, NULL);
    rewriter.builder.function->options.warp_count *= merge.count;
    return optimize(rewriter.builder.function);
}

/* The merged programs must still cover the machine, unless their loop is going to be shared out. */
static Value *leaves_enough_work(Plan *plan, const Launch *launch, Merge merge, bool may_split)
{
    Builder *host = &plan->host;
    Value *least =
        build_with_integer(host, OP_MUL, build_cast(host, plan->processor_count, DTYPE_I64), merge.count);
    Value *enough = build_binary(host, OP_LE, least, count_programs(plan, launch));
    Value *is_long = may_split ? has_long_accumulation(plan, launch) : NULL;
    return is_long != NULL ? build_binary(host, OP_OR, enough, is_long) : enough;
}

void widen_strips(Plan *plan, Launch *launch, bool may_split)
{
    const Function *function = launch->kernel;
    Builder *host = &plan->host;
    if (plan->occasion == NULL || function->level != LEVEL_TILES || function->options.cluster_size > 1 ||
        !may_change_layouts(function))
        return;
    MergeLimits limits = {WANTED_ROW_BYTES, MAX_MERGED_WARPS / function->options.warp_count,
                          MAX_TILE_ELEMENTS};
    Merge merge = {.count = 1};
    const Function *merged = merge_programs(function, limits, &merge);
    int64_t extent = plan->occasion->grid[merge.axis];
    if (merge.count > 1 && extent % merge.count != 0) {
        limits.count = (int)(extent & -extent);
        merge.count = 1;
        merged = merge_programs(function, limits, &merge);
    }
    if (merge.count == 1)
        return;

    Value *programs = launch->grid[merge.axis];
    Value *divides =
        build_with_integer(host, OP_EQ, build_with_integer(host, OP_AND, programs, merge.count - 1), 0);
    Value *fits = build_with_integer(host, OP_LE, programs, INT32_MAX / merge.strip);
    Value *applies = build_binary(host, OP_AND, build_binary(host, OP_AND, divides, fits),
                                  leaves_enough_work(plan, launch, merge, may_split));
    if (!plan_decide(plan, applies))
        return;
    launch->kernel = for_whole_groups(merged, merge);
    launch->grid[merge.axis] = build_with_integer(host, OP_DIV, programs, merge.count);
    LIST_PUSH(function->context, &launch->arguments, build_i32(host, merge.count));
}
