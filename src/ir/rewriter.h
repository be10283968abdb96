/* Copies a function op by op through the builder, letting a pass put something else in place of any op.
 *
 *     static bool expand_negation(Rewriter *rewriter, const Op *op)
 *     {
 *         if (op->opcode != OP_NEG)
 *             return false;                       // copied as it is
 *         Value *operand = rewritten(rewriter, op->operands[0]);
 *         rewrite_as(rewriter, op->results[0], build_with_integer(&rewriter->builder, OP_MUL, operand, -1));
 *         return true;
 *     }
 *
 * The old function is not changed, so what an analysis found out about it stays true throughout. */
#ifndef TILEC_IR_REWRITER_H
#define TILEC_IR_REWRITER_H

#include "ir/builder.h"

typedef struct Rewriter Rewriter;

/* Returns false to have the op copied. Otherwise it has said what each result that is used becomes. */
typedef bool RewriteHook(Rewriter *rewriter, const Op *op);

struct Rewriter {
    Builder builder; /* at the end of the new function, with the old op's span */
    const Function *old;
    RewriteHook *hook;
    void *state;
    Value **replacements; /* by old id */
    int replacement_count;
};

/* The whole of a pass. With no hook it only folds and shares. */
Function *rewrite_function(const Function *old, RewriteHook *hook, void *state);

/* Its first half: a new function with the same parameters and an empty body. */
Rewriter rewriter_start(const Function *old, RewriteHook *hook, void *state);

Value *rewritten(const Rewriter *rewriter, const Value *old);
Value **rewritten_operands(const Rewriter *rewriter, const Op *old);
void rewrite_as(Rewriter *rewriter, const Value *old, Value *replacement);

/* One op through the hook; and one op copied, its blocks going through the hook. The copy's results keep
 * their old types. An `if` on a constant and a loop that never runs are replaced by what they give. */
void rewrite_op(Rewriter *rewriter, const Op *old);
void rewrite_copy(Rewriter *rewriter, const Op *old);

/* Rewrites a block's ops at the builder's place, as often as the pass likes, and returns what it yields. Its
 * arguments become `arguments`; pass NULL if the pass has seen to them. */
Value **rewrite_inline(Rewriter *rewriter, const Block *old, Value *const *arguments);

/* A new block like the old one, with its yield. */
Block *rewrite_block(Rewriter *rewriter, const Block *old);

#endif
