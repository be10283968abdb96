/* Spares a thread the work on a tile's masked padding.
 *
 * A row of n = 5120 in a tile of 8192 leaves three eighths of it masked, in the same registers of every
 * thread. The launch's guard says between which eighths n lies, which turns `cols < n` into
 *
 *     cols < 5120 || (cols < 6144 && cols < n)
 *
 * Expansion decides the comparisons with constants for each register. Loads and stores under a false mask
 * vanish, and the arithmetic on their padding, being the same in all those registers, is done once. */
#include "gpu/passes.h"

#include "base/bits.h"
#include "ir/layouts.h"
#include "ir/rewriter.h"
#include "ir/thread.h"

/* Each part of the tile that n can end in may cost a variant. The last few are left for guards that gain
 * more. */
enum { PART_BITS = 3, MAX_VARIANTS = 6 };

typedef struct Skipping {
    Plan *plan;
    const Launch *launch;
} Skipping;

/* The length of the parts in which registers hold the indices, or 0 if threads share their highest bit. */
static int64_t part_length(const Value *indices)
{
    const Op *arange = arange_behind(indices);
    if (arange == NULL)
        return 0;
    Bases threads = layout_threads(arange->results[0]->type->layout);
    int64_t extent = element_count(indices->type), part = MAX(extent >> PART_BITS, 1);
    while (part <= bases_support(&threads))
        part *= 2;
    return part < extent ? part : 0;
}

static bool narrow_mask(Rewriter *rewriter, const Op *op)
{
    Skipping *skipping = rewriter->state;
    int64_t part = op->opcode == OP_LT ? part_length(op->operands[0]) : 0;
    const Value *bound = part > 0 ? splat_source(op->operands[1]) : NULL;
    if (bound == NULL || defined_by(bound, OP_CONSTANT) || bound->type->dtype == DTYPE_U64 ||
        !is_known_at_launch(bound))
        return false;

    Builder *host = &skipping->plan->host, *builder = &rewriter->builder;
    Value *length = build_cast(host, plan_import(skipping->plan, skipping->launch, bound), DTYPE_I64);
    int64_t extent = element_count(op->operands[0]->type);
    int64_t seen = MIN(MAX((int64_t)plan_evaluate(skipping->plan, length), 0), extent);
    int64_t full = seen / part * part, live = round_up(seen, part);
    if (full > 0)
        plan_require(skipping->plan, build_not(host, build_with_integer(host, OP_LT, length, full)));
    if (live < extent)
        plan_require(skipping->plan, build_with_integer(host, OP_LE, length, live));

    Value **operands = rewritten_operands(rewriter, op);
    Value *edge = build_binary(builder, OP_AND, build_with_integer(builder, OP_LT, operands[0], live),
                               build_binary(builder, OP_LT, operands[0], operands[1]));
    rewrite_as(rewriter, op->results[0],
               build_binary(builder, OP_OR, build_with_integer(builder, OP_LT, operands[0], full), edge));
    return true;
}

/* What a product takes is padded for the tensor cores anyway. */
static void find_product(Op *op, void *found)
{
    *(bool *)found |= op->opcode == OP_DOT || op->opcode == OP_ALLOCATE;
}

Function *skip_padding(Function *function, Plan *plan, const Launch *launch)
{
    bool multiplies = false;
    walk_ops(function->body, find_product, &multiplies);
    if (plan->occasion == NULL || plan->occasion->attempt >= MAX_VARIANTS || multiplies)
        return function;
    return rewrite_function(function, narrow_mask, &(Skipping){plan, launch});
}
