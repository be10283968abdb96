#include "check/shadows.h"

static bool is_control(const Op *op)
{
    return op->opcode == OP_IF || op->opcode == OP_FOR || op->opcode == OP_REPEAT;
}

static bool only_picks(const Op *op)
{
    return op->opcode == OP_SELECT || op_has_trait(op, TRAIT_MOVES_DATA);
}

/* ---- Which values may be suspect ---- */

static void suspect_if(Shadows *shadows, const Value *value, bool condition)
{
    shadows->is_growing |= condition && !shadows->is_suspect[value->id];
    shadows->is_suspect[value->id] |= condition;
}

/* A branch's or loop's results are the last values of its operands, arguments and yields alike. */
static Value *const *last_values(const Op *op, Value *const *values, int count)
{
    return values + count - op->result_count;
}

static void spread_through_control(Shadows *shadows, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        for (int block = 0; block < op->block_count; block++) {
            const Op *yield = block_yield(op->blocks[block]);
            suspect_if(shadows, op->results[i],
                       shadows->is_suspect[last_values(op, yield->operands, yield->operand_count)[i]->id]);
        }
        if (op->opcode != OP_IF) {
            suspect_if(shadows, op->results[i], shadows->is_suspect[loop_initial(op, i)->id]);
            suspect_if(shadows, loop_carried(op, i), shadows->is_suspect[op->results[i]->id]);
        }
    }
}

static void spread(Op *op, void *state)
{
    Shadows *shadows = state;
    if (is_control(op)) {
        spread_through_control(shadows, op);
        return;
    }
    for (const Block *block = op->parent; block->parent != NULL; block = block->parent->parent)
        if (block->kind == BLOCK_COMBINER)
            return; /* it must stay pure */
    bool is_suspect = shadows->rules->begins(op);
    for (int i = 0; i < op->operand_count; i++)
        is_suspect |=
            shadows->is_suspect[op->operands[i]->id] && (only_picks(op) || shadows->rules->passes(op));
    for (int i = 0; i < op->result_count; i++)
        suspect_if(shadows, op->results[i], is_suspect);
}

/* ---- Building their shadows ---- */

static const Type *shadow_type(Context *context, const Value *value)
{
    return type_with_dtype(context, value->type, DTYPE_I32);
}

Value *shadow_of(Shadows *shadows, const Value *value)
{
    Builder *builder = &shadows->rewriter.builder;
    return shadows->is_suspect[value->id] ? shadows->values[value->id]
                                          : build_integer(builder, shadow_type(builder->context, value), 0);
}

void forbid_shadow(Shadows *shadows, FaultKind kind, const Op *op, const Value *value, const Value *mask)
{
    if (!shadows->is_suspect[value->id])
        return;
    Builder *builder = &shadows->rewriter.builder;
    /* Most shadows come from scalars, such as a program's place in its group, and one test clears the
     * tile. */
    Value *shadow = shadow_of(shadows, value), *scalar = splat_source(shadow), *zero = build_i32(builder, 0);
    Value *may_be_bad =
        scalar != NULL ? build_binary(builder, OP_LT, zero, scalar) : build_bool(builder, true);
    Block *test = build_block(builder, BLOCK_BRANCH);
    Value *bad = build_binary(builder, OP_LT, zero, shadow);
    if (mask != NULL)
        bad = build_binary(builder, OP_AND, bad, rewritten(&shadows->rewriter, mask));
    build_fault_test(builder, add_site(shadows->checks, (Site){kind, op, value->type}), bad, shadow, NULL);
    build_only_if(builder, may_be_bad, test);
}

/* The same op on the shadows picks the shadows of the same elements. */
static void shadow_picks(Shadows *shadows, const Op *op)
{
    Builder *builder = &shadows->rewriter.builder;
    Value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = shadow_of(shadows, op->operands[i]);
    const Type *type = shadow_type(builder->context, op->results[0]);
    if (op->opcode == OP_SELECT) {
        Value *picked =
            build_select(builder, rewritten(&shadows->rewriter, op->operands[0]), operands[1], operands[2]);
        shadows->values[op->results[0]->id] =
            build_select(builder, build_with_integer(builder, OP_EQ, operands[0], 0), picked, operands[0]);
        return;
    }
    const Op *copy = build_op(builder, (OpParts){.opcode = op->opcode,
                                                 .operand_count = op->operand_count,
                                                 .result_count = op->result_count,
                                                 .operands = operands,
                                                 .result_types = (const Type *[]){type, type},
                                                 .attributes = op->attributes});
    for (int i = 0; i < op->result_count; i++)
        shadows->values[op->results[i]->id] = copy->results[i];
}

/* The new values, followed by the shadows of those that become the op's suspect results. */
static ValueList with_shadows(Shadows *shadows, const Op *op, Value *const *values, int count)
{
    Context *context = shadows->rewriter.builder.context;
    ValueList list = {0};
    for (int i = 0; i < count; i++)
        LIST_PUSH(context, &list, rewritten(&shadows->rewriter, values[i]));
    for (int i = 0; i < op->result_count; i++)
        if (shadows->is_suspect[op->results[i]->id])
            LIST_PUSH(context, &list, shadow_of(shadows, last_values(op, values, count)[i]));
    return list;
}

/* The reverse: gives old values, and their shadows, the values of such a list. */
static void take_apart(Shadows *shadows, Value *const *old, int count, Value *const *list)
{
    for (int i = 0, next = count; i < count; i++) {
        rewrite_as(&shadows->rewriter, old[i], list[i]);
        if (shadows->is_suspect[old[i]->id])
            shadows->values[old[i]->id] = list[next++];
    }
}

static Block *carry_through_block(Shadows *shadows, const Op *op, const Block *old, Block *block)
{
    const Op *yield = block_yield(old);
    take_apart(shadows, old->arguments.items, old->arguments.count, block->arguments.items);
    rewrite_inline(&shadows->rewriter, old, NULL);
    ValueList yielded = with_shadows(shadows, op, yield->operands, yield->operand_count);
    build_yield(&shadows->rewriter.builder, yielded.count, yielded.items);
    return block;
}

static void carry_through(Shadows *shadows, const Op *op)
{
    Builder *builder = &shadows->rewriter.builder;
    Value *first = op->opcode != OP_REPEAT ? rewritten(&shadows->rewriter, op->operands[0]) : NULL;
    const Op *copy;
    if (op->opcode == OP_IF) {
        Block *if_true = carry_through_block(shadows, op, op->blocks[0], build_block(builder, BLOCK_BRANCH));
        Block *if_false = carry_through_block(shadows, op, op->blocks[1], build_block(builder, BLOCK_BRANCH));
        copy = build_if(builder, first, if_true, if_false);
    } else {
        ValueList initial =
            with_shadows(shadows, op, last_values(op, op->operands, op->operand_count), op->result_count);
        Block *body = carry_through_block(shadows, op, op->blocks[0],
                                          build_loop_body(builder, first, initial.count, initial.items));
        copy = first != NULL ? build_for(builder, first, initial.items, body, op->attributes)
                             : build_repeat(builder, initial.items, body);
    }
    take_apart(shadows, op->results, op->result_count, copy->results);
}

static bool follow_op(Rewriter *rewriter, const Op *op)
{
    Shadows *shadows = rewriter->state;
    if (op->parent->kind != BLOCK_COMBINER)
        shadows->rules->inspect(shadows, op);
    bool is_suspect = false;
    for (int i = 0; i < op->result_count; i++)
        is_suspect |= shadows->is_suspect[op->results[i]->id];
    if (!is_suspect)
        return false;
    if (is_control(op)) {
        carry_through(shadows, op);
        return true;
    }
    rewrite_copy(rewriter, op);
    if (only_picks(op)) {
        shadow_picks(shadows, op);
        return true;
    }
    Value *shadow = shadows->rules->derive(shadows, op);
    for (int i = 0; i < op->result_count; i++)
        shadows->values[op->results[i]->id] = shadow;
    return true;
}

Function *follow_shadows(const Function *function, Checks *checks, const ShadowRules *rules)
{
    Shadows shadows = {.rules = rules,
                       .checks = checks,
                       .is_suspect = NEW_ARRAY(function->context, bool, function->value_count),
                       .values = NEW_ARRAY(function->context, Value *, function->value_count)};
    do {
        shadows.is_growing = false;
        walk_ops(function->body, spread, &shadows);
    } while (shadows.is_growing);
    shadows.rewriter = rewriter_start(function, follow_op, &shadows);
    FOR_EACH_OP (op, function->body)
        rewrite_op(&shadows.rewriter, op);
    return shadows.rewriter.builder.function;
}
