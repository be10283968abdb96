/* Finds integer divisions by zero whose result reaches memory, an address or the flow of control.
 * An element's shadow is the site of such a division. */
#include "check/shadows.h"

static bool may_divide_by_zero(const Op *op)
{
    int64_t divisor;
    return (op->opcode == OP_DIV || op->opcode == OP_REM) && dtype_is_integer(op->results[0]->type->dtype) &&
           (!constant_integer(op->operands[1], &divisor) || divisor == 0);
}

static bool passes(const Op *op)
{
    return op_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_REDUCE;
}

static Value *derive(Shadows *shadows, const Op *op)
{
    Builder *builder = &shadows->rewriter.builder;
    Value **operands = rewritten_operands(&shadows->rewriter, op);
    Value *zero = build_i32(builder, 0), *shadow = shadow_of(shadows, op->operands[0]);
    for (int i = 1; i < op->operand_count; i++)
        shadow = build_binary(builder, OP_MAX, shadow, shadow_of(shadows, op->operands[i]));
    if (op->opcode == OP_REDUCE)
        return build_combined(builder, OP_REDUCE, OP_MAX, shadow, op->attributes.axis);
    if (may_divide_by_zero(op)) {
        Value *site = build_i32(builder, add_site(shadows->checks, (Site){FAULT_DIVISION, op}));
        return build_select(builder, build_with_integer(builder, OP_EQ, operands[1], 0), site, shadow);
    }
    /* A sound false decides an `and`, and a sound true an `or`. */
    bool is_logical = (op->opcode == OP_AND || op->opcode == OP_OR) && operands[0]->type->dtype == DTYPE_BOOL;
    for (int i = 0; is_logical && i < 2; i++) {
        Value *is_sound = build_binary(builder, OP_EQ, shadow_of(shadows, op->operands[i]), zero);
        Value *decides = op->opcode == OP_OR ? operands[i] : build_not(builder, operands[i]);
        shadow = build_select(builder, build_binary(builder, OP_AND, is_sound, decides), zero, shadow);
    }
    return shadow;
}

static void inspect(Shadows *shadows, const Op *op)
{
    if (op->opcode == OP_IF || op->opcode == OP_FOR)
        forbid_shadow(shadows, FAULT_DIVISION, op, op->operands[0], NULL);
    if (!is_access(op))
        return;
    forbid_shadow(shadows, FAULT_DIVISION, op, op->operands[1], NULL);
    forbid_shadow(shadows, FAULT_DIVISION, op, op->operands[0], op->operands[1]);
    for (int i = 2; i < op->operand_count && op->opcode != OP_LOAD; i++)
        forbid_shadow(shadows, FAULT_DIVISION, op, op->operands[i], op->operands[1]);
}

Function *check_divisions(const Function *function, Checks *checks)
{
    return follow_shadows(function, checks, &(ShadowRules){may_divide_by_zero, passes, derive, inspect});
}
