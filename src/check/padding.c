/* Finds a masked lane with no `other` whose zero beats real elements in a maximum or minimum that is stored.
 * An element's shadow is minus the load's site while it is only padding, and plus that once it has won. */
#include "check/shadows.h"

#include "ir/evaluate.h"

static bool pads_unasked(const Op *op)
{
    return op->opcode == OP_LOAD && op->attributes.memory.lacks_other;
}

static bool is_extremum(Opcode opcode)
{
    return opcode == OP_MAX || opcode == OP_MIN || opcode == OP_MAX_OR_NAN || opcode == OP_MIN_OR_NAN;
}

static bool passes(const Op *op)
{
    return op->opcode == OP_CAST || is_extremum(op->opcode == OP_REDUCE ? combiner_opcode(op) : op->opcode);
}

/* The extremum of the operands, or along the axis of the one operand. */
static Value *build_extremum(Builder *builder, const Op *op, Opcode opcode, Value *const *operands)
{
    return op->opcode == OP_REDUCE
               ? build_combined(builder, OP_REDUCE, opcode, operands[0], op->attributes.axis)
               : build_binary(builder, opcode, operands[0], operands[1]);
}

/* Takes the extremum again over the sound elements alone: if that differs, one of the others has won. */
static Value *derive_extremum(Shadows *shadows, const Op *op)
{
    Builder *builder = &shadows->rewriter.builder;
    Opcode opcode = op->opcode == OP_REDUCE ? combiner_opcode(op) : op->opcode;
    Value *result = rewritten(&shadows->rewriter, op->results[0]);
    const Type *element = element_type(builder->context, result->type);
    Value *loser = build_bits(builder, element, identity_bits(opcode, element->dtype));
    Value *sound[2], *sites[2], *is_real[2];
    for (int i = 0; i < op->operand_count; i++) {
        Value *shadow = shadow_of(shadows, op->operands[i]);
        sound[i] = build_select(builder, build_with_integer(builder, OP_EQ, shadow, 0),
                                rewritten(&shadows->rewriter, op->operands[i]), loser);
        sites[i] = build_unary(builder, OP_ABS, shadow);
        is_real[i] =
            build_cast(builder, build_binary(builder, OP_LE, build_i32(builder, 0), shadow), DTYPE_I32);
    }
    Value *site = build_extremum(builder, op, OP_MAX, sites);
    Value *has_won =
        build_binary(builder, OP_AND, build_with_integer(builder, OP_EQ, result, 0),
                     build_with_integer(builder, OP_NE, build_extremum(builder, op, opcode, sound), 0));
    Value *had_rival = build_with_integer(builder, OP_NE, build_extremum(builder, op, OP_MAX, is_real), 0);
    return build_select(builder, had_rival, build_select(builder, has_won, site, build_i32(builder, 0)),
                        build_unary(builder, OP_NEG, site));
}

static Value *derive(Shadows *shadows, const Op *op)
{
    Builder *builder = &shadows->rewriter.builder;
    if (op->opcode == OP_CAST)
        return shadow_of(shadows, op->operands[0]);
    if (op->opcode != OP_LOAD)
        return derive_extremum(shadows, op);
    return build_select(builder, rewritten(&shadows->rewriter, op->operands[1]), build_i32(builder, 0),
                        build_i32(builder, -add_site(shadows->checks, (Site){FAULT_PADDING, op})));
}

static void inspect(Shadows *shadows, const Op *op)
{
    if (op->opcode == OP_STORE || op->opcode == OP_ATOMIC)
        forbid_shadow(shadows, FAULT_PADDING, op, op->operands[2], op->operands[1]);
}

Function *check_padding(const Function *function, Checks *checks)
{
    return follow_shadows(function, checks, &(ShadowRules){pads_unasked, passes, derive, inspect});
}
