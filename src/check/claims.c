/* Tests what the programmer has claimed, with `assume` and the hints, and keeps later passes from relying on
 * it. */
#include "check/sites.h"

/* The lanes after the first in each run of `length` along an axis, and the element before each. */
typedef struct Neighbours {
    Value *has_previous, *previous;
} Neighbours;

static Neighbours neighbours_along(Builder *builder, Value *tile, int axis, int64_t length)
{
    const Type *type = tile->type;
    Value *places = build_arange(builder, type->shape[axis]);
    Value *in_run = length < type->shape[axis] ? build_with_integer(builder, OP_REM, places, length) : places;
    Value *before = build_along_axis(builder, build_with_integer(builder, OP_SUB, places, 1), type, axis);
    return (Neighbours){
        build_along_axis(builder, build_with_integer(builder, OP_NE, in_run, 0), type, axis),
        build_value(builder, OP_GATHER, type, VALUES(tile, before), (Attributes){.axis = axis}),
    };
}

static Value *build_steps_by(Builder *builder, Value *tile, Neighbours neighbours, int step)
{
    return build_binary(builder, OP_EQ, tile, build_with_integer(builder, OP_ADD, neighbours.previous, step));
}

/* `multiple_of` speaks of the elements that begin a run of consecutive values. */
static Value *build_begins_run(Builder *builder, Value *tile, int step)
{
    Value *begins = build_bool(builder, true);
    for (int axis = 0; axis < tile->type->rank; axis++) {
        Neighbours neighbours = neighbours_along(builder, tile, axis, INT64_MAX);
        Value *continues = build_binary(builder, OP_AND, neighbours.has_previous,
                                        build_steps_by(builder, tile, neighbours, step));
        begins = build_binary(builder, OP_AND, begins, build_not(builder, continues));
    }
    return begins;
}

static void check_hint_op(Builder *builder, Checks *checks, const Op *op, Value *value)
{
    Hint hint = op->attributes.hint;
    bool is_pointer = value->type->dtype == DTYPE_POINTER;
    if (hint.amount <= 1 || dtype_is_float(value->type->dtype) ||
        (hint.kind != HINT_MULTIPLE_OF && value->type->rank == 0))
        return;
    int step = hint.kind == HINT_CONSTANT ? 0 : is_pointer ? dtype_bytes(value->type->pointee->dtype) : 1;
    Value *tile = is_pointer ? build_bitcast(builder, value, scalar_type(builder->context, DTYPE_I64))
                             : build_cast(builder, value, DTYPE_I64);
    int site = add_site(checks, (Site){FAULT_HINT, op, tile->type});
    if (hint.kind == HINT_MULTIPLE_OF) {
        Value *is_off =
            build_with_integer(builder, OP_NE, build_with_integer(builder, OP_REM, tile, hint.amount), 0);
        build_fault_test(builder, site,
                         build_binary(builder, OP_AND, is_off, build_begins_run(builder, tile, step)), tile,
                         NULL);
        return;
    }
    Neighbours neighbours = neighbours_along(builder, tile, hint.axis, hint.amount);
    Value *breaks = build_not(builder, build_steps_by(builder, tile, neighbours, step));
    build_fault_test(builder, site, build_binary(builder, OP_AND, neighbours.has_previous, breaks), tile,
                     neighbours.previous);
}

static bool check_claim_op(Rewriter *rewriter, const Op *op)
{
    Builder *builder = &rewriter->builder;
    if (op->opcode != OP_HINT && op->opcode != OP_ASSUME)
        return false;
    Value *value = rewritten(rewriter, op->operands[0]);
    if (op->opcode == OP_ASSUME) {
        int site = add_site(rewriter->state, (Site){FAULT_ASSUMPTION, op, value->type});
        build_fault_test(builder, site, build_not(builder, value), NULL, NULL);
    } else {
        check_hint_op(builder, rewriter->state, op, value);
        rewrite_as(rewriter, op->results[0], value);
    }
    return true;
}

Function *check_claims(const Function *function, Checks *checks)
{
    return rewrite_function(function, check_claim_op, checks);
}
