/* Scales a maximum instead of all that it is the maximum of:
 *
 *     s = x * c;  top = max(s);  exp2(s - top)     ->     top = max(x) * c;  exp2(fma(x, c, -top))
 *
 * For a positive and finite c the first step is exact, since rounding keeps the order. It leaves the product
 * with one use, so that it can be fused: a softmax does one operation in six less. */
#include "gpu/products/products.h"
#include "ir/rewriter.h"
#include "opt/opt.h"

#include <math.h>

typedef struct Scaling {
    Plan *plan;
    const Launch *launch;
    bool changed;
} Scaling;

static bool is_positive(Scaling *scaling, const Value *factor)
{
    Builder *host = &scaling->plan->host;
    Value *known = factor != NULL ? plan_import(scaling->plan, scaling->launch, factor) : NULL;
    if (known == NULL)
        return false;
    Value *holds =
        build_binary(host, OP_AND, build_binary(host, OP_LT, build_float(host, known->type, 0), known),
                     build_binary(host, OP_LT, known, build_float(host, known->type, INFINITY)));
    return is_constant(holds, 1) || plan_assume(scaling->plan, holds);
}

static bool scale_extreme(Rewriter *rewriter, const Op *op)
{
    Scaling *scaling = rewriter->state;
    Opcode combiner = op->opcode == OP_REDUCE ? combiner_opcode(op) : OP_COUNT;
    bool is_extreme =
        combiner == OP_MAX || combiner == OP_MIN || combiner == OP_MAX_OR_NAN || combiner == OP_MIN_OR_NAN;
    const Op *product = is_extreme ? defined_by(op->operands[0], OP_MUL) : NULL;
    if (product == NULL || op->results[0]->type->dtype != DTYPE_F32 ||
        !is_positive(scaling, splat_source(product->operands[1])))
        return false;
    Builder *builder = &rewriter->builder;
    Value *extreme = build_combined(builder, OP_REDUCE, combiner, rewritten(rewriter, product->operands[0]),
                                    op->attributes.axis);
    rewrite_as(
        rewriter, op->results[0],
        build_binary(builder, OP_MUL, extreme, rewritten(rewriter, splat_source(product->operands[1]))));
    scaling->changed = true;
    return true;
}

Function *scale_extremes(Function *function, Plan *plan, const Launch *launch)
{
    Scaling scaling = {plan, launch};
    Function *scaled = rewrite_function(function, scale_extreme, &scaling);
    return scaling.changed ? fuse_multiply_adds(scaled) : function;
}
