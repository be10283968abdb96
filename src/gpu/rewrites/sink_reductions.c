/* Moves the part of a reduction that crosses threads out of the loop that only accumulates it.
 *
 *     for ...:                                 for ...:
 *         total += sum(x, 0)        becomes        partial += (each thread's own rows of x, summed)
 *                                              total += sum(partial, 0)
 *
 * The loop is left with no shuffle and no barrier, so nothing keeps its warps in step. */
#include "gpu/passes.h"
#include "opt/accumulators.h"

#include "base/bits.h"
#include "ir/evaluate.h"
#include "ir/layouts.h"
#include "ir/rewriter.h"

/* More registers than this for a partial result could cost more than the shuffles did. */
enum { MAX_PARTIAL_BITS = 5 };

/* `total = total op reduce(...reduce(x))`, perhaps with conversions on the way. */
typedef struct Sunk {
    Opcode opcode;
    const Value *term;   /* what is combined with the total */
    const Op *innermost; /* the reduction of x */
    uint32_t own_bits;   /* those of its axis that registers hold */
} Sunk;

typedef struct Sinking {
    const Function *function;
    const int *uses;
} Sinking;

static bool is_only_used_in(const Sinking *sinking, const Value *value, const Block *body)
{
    return value->op != NULL && value->op->parent == body && sinking->uses[value->id] == 1;
}

static const Op *innermost_reduction(const Sinking *sinking, const Value *term, const Block *body,
                                     Opcode opcode)
{
    const Op *innermost = NULL;
    for (; is_only_used_in(sinking, term, body); term = term->op->operands[0]) {
        if (term->op->opcode == OP_REDUCE && combiner_opcode(term->op) == opcode)
            innermost = term->op;
        else if (term->op->opcode != OP_CONVERT && term->op->opcode != OP_RESHAPE)
            break;
    }
    return innermost;
}

static Sunk find_sunk(const Sinking *sinking, const Op *loop, int index)
{
    Opcode opcode = accumulating_opcode(loop, index, sinking->uses);
    const Value *carried = loop_carried(loop, index);
    const Op *update = loop_next(loop, index)->op;
    if (!may_regroup(sinking->function, opcode, carried->type->dtype) || update->opcode != opcode ||
        (update->operands[0] != carried && update->operands[1] != carried))
        return (Sunk){0};
    Sunk sunk = {opcode, update->operands[update->operands[0] == carried]};
    sunk.innermost = innermost_reduction(sinking, sunk.term, loop->blocks[0], opcode);
    if (sunk.innermost == NULL)
        return (Sunk){0};

    const Type *type = sunk.innermost->operands[0]->type;
    uint32_t axis = type_axis_mask(type, sunk.innermost->attributes.axis);
    sunk.own_bits = axis & bases_support(&type->layout->registers);
    int partial_bits = type->layout->registers.count - __builtin_popcount(sunk.own_bits);
    return sunk.own_bits != axis && partial_bits <= MAX_PARTIAL_BITS ? sunk : (Sunk){0};
}

/* The type of x with its axis shortened by the position bits in `dropped`. */
static const Type *shortened(Context *context, const Type *type, int axis, uint32_t dropped)
{
    Type result = *type;
    result.shape[axis] >>= __builtin_popcount(dropped);
    result.layout = layout_intern(context, layout_drop_bits(type->layout, dropped));
    return type_intern(context, result);
}

static Value *reshape_to(Builder *builder, Value *tile, const Type *type)
{
    return build_value(builder, OP_RESHAPE, type, VALUES(tile), NO_ATTRIBUTES);
}

/* Reduces away one run of position bits, which lies within the sunk axis. */
static Value *reduce_bits(Rewriter *rewriter, const Sunk *sunk, Value *tile, uint32_t bits)
{

    Builder *builder = &rewriter->builder;
    const Type *result = shortened(builder->context, tile->type, sunk->innermost->attributes.axis, bits);
    int inner = 1 << __builtin_ctz(bits), outer = (int)element_count(result) / inner;
    Type cut = {.dtype = result->dtype,
                .rank = 3,
                .shape = {outer, 1 << __builtin_popcount(bits), inner},
                .layout = tile->type->layout};
    Type left = {.dtype = result->dtype, .rank = 2, .shape = {outer, inner}, .layout = result->layout};
    const Type *left_type = type_intern(builder->context, left);
    tile = reshape_to(builder, tile, type_intern(builder->context, cut));
    Block *block = rewrite_block(rewriter, sunk->innermost->blocks[0]);
    Op *reduce = build_op(builder, (OpParts){OP_REDUCE, 1, 1, 1, &tile, &left_type, &block, {.axis = 1}});
    return reshape_to(builder, reduce->results[0], result);
}

/* The highest run of bits goes first, so that the others keep their places. */
static Value *reduce_in_thread(Rewriter *rewriter, const Sunk *sunk)
{
    Value *tile = rewritten(rewriter, sunk->innermost->operands[0]);
    for (uint32_t rest = sunk->own_bits, run = 0; rest != 0; rest &= ~run) {
        run = 0;
        for (uint32_t bit = 1U << log2_of(rest); bit & rest; bit >>= 1)
            run |= bit;
        tile = reduce_bits(rewriter, sunk, tile, run);
    }
    return tile;
}

/* Repeats the ops from the innermost reduction to `value`, on the partial result. */
static Value *finish(Rewriter *rewriter, const Sunk *sunk, const Value *value, Value *partial)
{
    const Op *op = value->op;
    rewrite_as(rewriter, op->operands[0],
               op == sunk->innermost ? partial : finish(rewriter, sunk, op->operands[0], partial));
    rewrite_copy(rewriter, op);
    return rewritten(rewriter, value);
}

static Value *first_partial(Builder *builder, const Sunk *sunk)
{
    const Type *type = shortened(builder->context, sunk->innermost->operands[0]->type,
                                 sunk->innermost->attributes.axis, sunk->own_bits);
    return build_bits(builder, type, identity_bits(sunk->opcode, type->dtype));
}

/* The old body is copied whole, on the totals' first values; what only fed those is then dead. */
static Block *copy_body(Rewriter *rewriter, const Op *loop, const Sunk *sunks, Value **initial)
{
    Builder *builder = &rewriter->builder;
    Value **arguments = rewritten_operands(rewriter, loop);
    Block *body = build_loop_body(builder, arguments[0], loop->result_count, initial);
    for (int i = 0; i <= loop->result_count; i++)
        arguments[i] = i > 0 && sunks[i - 1].innermost != NULL ? arguments[i] : body->arguments.items[i];
    Value **next = rewrite_inline(rewriter, loop->blocks[0], arguments);
    for (int i = 0; i < loop->result_count; i++) {
        if (sunks[i].innermost == NULL)
            continue;
        Value *own = reduce_in_thread(rewriter, &sunks[i]);
        next[i] = build_binary(builder, sunks[i].opcode, body->arguments.items[i + 1], own);
    }
    build_yield(builder, loop->result_count, next);
    return body;
}

static bool sink_from_loop(Rewriter *rewriter, const Op *loop)
{
    if (loop->opcode != OP_FOR)
        return false;
    Builder *builder = &rewriter->builder;
    Sunk *sunks = NEW_ARRAY(builder->context, Sunk, loop->result_count);
    Value **operands = rewritten_operands(rewriter, loop), **initial = rewritten_operands(rewriter, loop) + 1;
    bool any = false;
    for (int i = 0; i < loop->result_count; i++) {
        sunks[i] = find_sunk(rewriter->state, loop, i);
        if (sunks[i].innermost != NULL)
            initial[i] = first_partial(builder, &sunks[i]);
        any |= sunks[i].innermost != NULL;
    }
    if (!any)
        return false;

    Op *copy =
        build_for(builder, operands[0], initial, copy_body(rewriter, loop, sunks, initial), loop->attributes);
    for (int i = 0; i < loop->result_count; i++) {
        Value *result = copy->results[i];
        if (sunks[i].innermost != NULL) {
            /* The tile that is reduced may come from outside the loop, and have other users still to be
             * copied. */
            const Value *source = sunks[i].innermost->operands[0];
            Value *kept = rewritten(rewriter, source);
            result = build_binary(builder, sunks[i].opcode, operands[i + 1],
                                  finish(rewriter, &sunks[i], sunks[i].term, result));
            rewrite_as(rewriter, source, kept);
        }
        rewrite_as(rewriter, loop->results[i], result);
    }
    return true;
}

typedef struct Search {
    Sinking sinking;
    bool found;
} Search;

static void search_loop(Op *op, void *state)
{
    Search *search = state;
    for (int i = 0; op->opcode == OP_FOR && i < op->result_count; i++)
        search->found |= find_sunk(&search->sinking, op, i).innermost != NULL;
}

Function *sink_reductions(Function *function)
{
    Search search = {{function, count_uses(function)}};
    walk_ops(function->body, search_loop, &search);
    return search.found ? rewrite_function(function, sink_from_loop, &search.sinking) : function;
}
