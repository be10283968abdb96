/* Takes decisions out of the way of vectors. An assertion on a tile would branch on each element, and a branch
 * that gives tiles would put them in memory and end the fusion around it. */
#include "cpu/passes.h"
#include "ir/rewriter.h"

enum { MAX_SPECULATED_OPS = 8 };

static void assert_once(Rewriter *rewriter, const Op *op)
{
    Value *holds = rewritten(rewriter, op->operands[0]);
    while (holds->type->rank > 0)
        holds = build_combined(&rewriter->builder, OP_REDUCE, OP_AND, holds, holds->type->rank - 1);
    build_effect(&rewriter->builder, OP_ASSERT, 1, &holds, op->attributes);
}

static bool is_worth_speculating(const Op *branch)
{
    int count = 0;
    for (int arm = 0; arm < 2; arm++) {
        for (const Op *op = branch->blocks[arm]->first; op->opcode != OP_YIELD; op = op->next) {
            if (op->opcode == OP_CONSTANT || op->opcode == OP_BROADCAST)
                continue;
            if (!op_has_trait(op, TRAIT_ELEMENTWISE) || op_effects(op) != 0 || ++count > MAX_SPECULATED_OPS)
                return false;
        }
    }
    for (int i = 0; i < branch->result_count; i++)
        if (branch->results[i]->type->rank > 0)
            return true;
    return false;
}

static void select_between_arms(Rewriter *rewriter, const Op *branch)
{
    Value *condition = rewritten(rewriter, branch->operands[0]);
    Value **if_true = rewrite_inline(rewriter, branch->blocks[0], NULL);
    Value **if_false = rewrite_inline(rewriter, branch->blocks[1], NULL);
    for (int i = 0; i < branch->result_count; i++)
        rewrite_as(rewriter, branch->results[i],
                   build_select(&rewriter->builder, condition, if_true[i], if_false[i]));
}

static bool straighten_op(Rewriter *rewriter, const Op *op)
{
    if (op->opcode == OP_ASSERT)
        assert_once(rewriter, op);
    else if (op->opcode == OP_IF && is_worth_speculating(op))
        select_between_arms(rewriter, op);
    else
        return false;
    return true;
}

Function *straighten(const Function *function)
{
    return rewrite_function(function, straighten_op, NULL);
}
