/* Forms the multiply-adds once, here, so that every back end has the same ones and a value that a back end
 * computes twice agrees with itself. A matrix product takes in the sum that follows it in the same way. */
#include "ir/rewriter.h"
#include "opt/opt.h"

/* The op that gives the sum's operand, if that is its only use and lies in the same block. */
static const Op *private_operand(const Rewriter *rewriter, const Op *sum, int index, Opcode opcode)
{
    const int *uses = rewriter->state;
    const Op *op = defined_by(sum->operands[index], opcode);
    return op != NULL && uses[sum->operands[index]->id] == 1 && op->parent == sum->parent ? op : NULL;
}

static Value *fuse_product(Rewriter *rewriter, const Op *sum, int index)
{
    Builder *builder = &rewriter->builder;
    const Op *product = private_operand(rewriter, sum, index, OP_MUL);
    if (product == NULL || !product->attributes.may_fuse || !sum->attributes.may_fuse ||
        dtype_is_float8(sum->results[0]->type->dtype))
        return NULL;
    Value **factors = rewritten_operands(rewriter, product),
          *addend = rewritten(rewriter, sum->operands[1 - index]);
    if (sum->opcode == OP_SUB && index == 0)
        addend = build_unary(builder, OP_NEG, addend);
    else if (sum->opcode == OP_SUB)
        factors[1] = build_unary(builder, OP_NEG, factors[1]);
    return build_value(builder, OP_FMA, sum->results[0]->type, VALUES(factors[0], factors[1], addend),
                       sum->attributes);
}

static Value *fuse_dot(Rewriter *rewriter, const Op *sum, int index)
{
    const Op *dot = private_operand(rewriter, sum, index, OP_DOT);
    if (dot == NULL || sum->opcode != OP_ADD || !is_constant(dot->operands[2], 0))
        return NULL;
    /* A sum outside the product is how a kernel asks to keep 8-bit float products out of a coarse
     * accumulator. */
    if (dtype_is_float8(dot->operands[0]->type->dtype))
        return NULL;
    Value **operands = rewritten_operands(rewriter, dot);
    operands[2] = rewritten(rewriter, sum->operands[1 - index]);
    rewriter->builder.span = dot->span;
    return build_value(&rewriter->builder, OP_DOT, operands[2]->type, 3, operands, dot->attributes);
}

static bool fuse(Rewriter *rewriter, const Op *op)
{
    if (op->opcode != OP_ADD && op->opcode != OP_SUB)
        return false;
    Value *fused = NULL;
    for (int index = 0; index < 2 && fused == NULL; index++)
        fused = fuse_dot(rewriter, op, index);
    for (int index = 0; index < 2 && fused == NULL; index++)
        fused = fuse_product(rewriter, op, index);
    if (fused != NULL)
        rewrite_as(rewriter, op->results[0], fused);
    return fused != NULL;
}

Function *fuse_multiply_adds(const Function *function)
{
    return rewrite_function(function, fuse, count_uses(function));
}
