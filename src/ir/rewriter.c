#include "ir/rewriter.h"

Rewriter rewriter_start(const Function *old, RewriteHook *hook, void *state)
{
    Function *function = NEW(old->context, Function);
    *function = *old;
    function->body = block_create(function, BLOCK_ONCE);
    function->parameters.items = NULL;
    function->parameters.count = function->parameters.capacity = function->value_count = 0;
    function->constants = (Map){0};

    Rewriter rewriter = {builder_at_end(function), old, hook, state, .replacement_count = old->value_count};
    rewriter.replacements = NEW_ARRAY(old->context, Value *, old->value_count);
    for (int i = 0; i < old->parameters.count; i++) {
        const Value *parameter = old->body->arguments.items[i];
        rewrite_as(&rewriter, parameter,
                   function_add_parameter(function, parameter->type, old->parameters.items[i]));
    }
    return rewriter;
}

Function *rewrite_function(const Function *old, RewriteHook *hook, void *state)
{
    Rewriter rewriter = rewriter_start(old, hook, state);
    rewrite_inline(&rewriter, old->body, NULL);
    return rewriter.builder.function;
}

Value *rewritten(const Rewriter *rewriter, const Value *old)
{
    ENSURE(rewriter->builder.context,
           old->id < rewriter->replacement_count && rewriter->replacements[old->id]);
    return rewriter->replacements[old->id];
}

Value **rewritten_operands(const Rewriter *rewriter, const Op *old)
{
    Value **operands = NEW_ARRAY(rewriter->builder.context, Value *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = rewritten(rewriter, old->operands[i]);
    return operands;
}

void rewrite_as(Rewriter *rewriter, const Value *old, Value *replacement)
{
    ENSURE(rewriter->builder.context, old->id < rewriter->replacement_count);
    rewriter->replacements[old->id] = replacement;
}

void rewrite_op(Rewriter *rewriter, const Op *old)
{
    rewriter->builder.span = old->span;
    if (rewriter->hook == NULL || !rewriter->hook(rewriter, old))
        rewrite_copy(rewriter, old);
}

/* What a branch or loop gives, if its operands decide how it runs; else NULL. */
static Value **resolve_control(Rewriter *rewriter, const Op *old, Value **operands)
{
    uint64_t bits;
    if ((old->opcode != OP_IF && old->opcode != OP_FOR) || !constant_bits(operands[0], &bits))
        return NULL;
    if (old->opcode == OP_IF)
        return rewrite_inline(rewriter, old->blocks[bits ? 0 : 1], NULL);
    return bits == 0 ? operands + 1 : NULL;
}

/* The value from outside a branch or loop that one of its results always is, or NULL. */
static const Value *passed_through(const Op *op, int index)
{
    if (op->opcode == OP_FOR || op->opcode == OP_REPEAT)
        return loop_next(op, index) == loop_carried(op, index) ? loop_initial(op, index) : NULL;
    if (op->opcode != OP_IF)
        return NULL;
    const Value *if_true = block_yield(op->blocks[0])->operands[index];
    return if_true == block_yield(op->blocks[1])->operands[index] ? if_true : NULL;
}

static Value **copy_op(Rewriter *rewriter, const Op *old, Value **operands)
{
    Context *context = rewriter->builder.context;
    Block **blocks = NEW_ARRAY(context, Block *, old->block_count);
    const Type **types = NEW_ARRAY(context, const Type *, old->result_count);
    for (int i = 0; i < old->block_count; i++)
        blocks[i] = rewrite_block(rewriter, old->blocks[i]);
    for (int i = 0; i < old->result_count; i++)
        types[i] = old->results[i]->type;
    rewriter->builder.span = old->span;
    OpParts parts = {old->opcode, old->operand_count, old->result_count, old->block_count, operands, types,
                     blocks,      old->attributes};
    return build_op(&rewriter->builder, parts)->results;
}

void rewrite_copy(Rewriter *rewriter, const Op *old)
{
    Value **operands = rewritten_operands(rewriter, old);
    if (old->result_count == 1 && old->block_count == 0) {
        rewrite_as(rewriter, old->results[0],
                   build_value(&rewriter->builder, old->opcode, old->results[0]->type, old->operand_count,
                               operands, old->attributes));
        return;
    }
    Value **results = resolve_control(rewriter, old, operands);
    if (results == NULL)
        results = copy_op(rewriter, old, operands);
    for (int i = 0; i < old->result_count; i++) {
        const Value *passed = passed_through(old, i);
        rewrite_as(rewriter, old->results[i], passed != NULL ? rewritten(rewriter, passed) : results[i]);
    }
}

Value **rewrite_inline(Rewriter *rewriter, const Block *old, Value *const *arguments)
{
    for (int i = 0; arguments != NULL && i < old->arguments.count; i++)
        rewrite_as(rewriter, old->arguments.items[i], arguments[i]);
    FOR_EACH_OP (op, old) {
        if (op->opcode == OP_YIELD)
            return rewritten_operands(rewriter, op);
        rewrite_op(rewriter, op);
    }
    return NULL;
}

Block *rewrite_block(Rewriter *rewriter, const Block *old)
{
    Block *block = build_block(&rewriter->builder, old->kind);
    for (int i = 0; i < old->arguments.count; i++)
        block_add_argument(rewriter->builder.function, block, old->arguments.items[i]->type);
    for (int i = 0; i < old->arguments.count; i++) {
        int carried = i - (old->parent->opcode == OP_FOR);
        const Value *passed =
            old->kind == BLOCK_LOOP && carried >= 0 ? passed_through(old->parent, carried) : NULL;
        rewrite_as(rewriter, old->arguments.items[i],
                   passed != NULL ? rewritten(rewriter, passed) : block->arguments.items[i]);
    }
    Value **yielded = rewrite_inline(rewriter, old, NULL);
    build_yield(&rewriter->builder, block_yield(old)->operand_count, yielded);
    return block;
}
