/* Makes a kernel's inner loops fit the machine: vector loops become tiles, short loops are unrolled, and a
 * buffer that is then only indexed by constants becomes a set of registers. */
#include "tensorir/lower/lower.h"

#include <string.h>

enum {
    WIDEST_TILE = 256,
    MAX_REGISTERS = 256, /* for one buffer */
    MAX_UNASKED_STEPS = 64,
    MAX_STORES_ON_GPU = 4096, /* that one loop may be unrolled to */
    MAX_STORES_ON_CPU = 256,
};

/* ---- Vector loops ---- */

/* Lanes run in step, so all must agree on every trip count, and a buffer of their own can hold one number. */
static bool runs_in_step(TirStmt *loop)
{
    FOR_EACH (statement, tir_walk(loop)) {
        if (statement == loop)
            continue;
        TirExpr *extent = statement->kind == TIR_LOOP ? statement->target->range.extent : NULL;
        if (statement->kind == TIR_WHILE || statement->loop_kind == TIR_VECTORIZED ||
            tir_reads_memory(extent) || tir_uses(extent, loop->target) ||
            (statement->kind == TIR_ALLOCATE &&
             !tir_is_constant(buffer_size(statement->buffers.items[0]), 1)))
            return false;
    }
    return true;
}

/* An innermost loop whose stores are to neighbouring elements is worth a tile even if nobody asked. */
static bool is_worth_a_tile(TirStmt *loop)
{
    if (loop->loop_kind == TIR_VECTORIZED)
        return true;
    TirBuffers own = buffers_allocated_in(loop);
    FOR_EACH (store, tir_walk_kind(loop, TIR_STORE)) {
        TirLinear address = tir_linear(tir_address(store->target), TIR_LIST(loop->target));
        if (!tir_has_buffer(own, store->target->buffer) &&
            (address.parts.count != 1 || address.parts.items[0].digit != loop->target ||
             !tir_is_constant(address.parts.items[0].stride, 1)))
            return false;
    }
    return loop->loop_kind != TIR_UNROLLED && tir_walk_kind(loop, TIR_LOOP).count == 1 &&
           tir_bounds(loop->target->range.extent).high >= 4;
}

static TirStmts vectorize(TirStmt *loop)
{
    TirExpr *extent = loop->target->range.extent;
    int64_t highest = MIN(tir_bounds(extent).high, WIDEST_TILE), count = 2;
    while (count < highest)
        count *= 2;
    TirExpr *width = tir_integer(loop->context, TILEC_INT32, count),
            *lane = role_variable(TIR_ROW_LANE, width);
    TirExpr *chunk = tir_counter(loop->target->name, tir_simplify(tir_divide_up(extent, width)));
    bool is_one_chunk = tir_prove_at_most(extent, width);
    TirExpr *position = is_one_chunk ? lane : tir_add(tir_multiply(chunk, width), lane);
    FOR_EACH (buffer, buffers_allocated_in(loop))
        buffer->lanes = TIR_LIST(lane);
    substitute_in(loop->body, loop->target, position);
    TirStmts body = tir_guard(tir_simplify(tir_binary(TIR_LESS, position, extent)), loop->body);
    return is_one_chunk ? body : tir_only(tir_loop(chunk, body));
}

static void vectorize_loops(const Lowering *lowering, TirStmt *body)
{
    FOR_EACH (loop, tir_walk_kind(body, TIR_LOOP)) {
        bool is_inside_tile = false;
        FOR_EACH (statement, tir_walk(loop))
            FOR_EACH (slot, tir_slots(statement))
                FOR_EACH (variable, tir_find(*slot, TIR_VARIABLE))
                    is_inside_tile |= variable->role == TIR_ROW_LANE;
        for (const TirStmt *outer = loop->parent; outer != NULL; outer = outer->parent)
            is_inside_tile |= outer->loop_kind == TIR_VECTORIZED;
        if (!is_inside_tile && is_worth_a_tile(loop) && runs_in_step(loop) &&
            is_independent(lowering, loop, loop)) {
            loop->body = vectorize(loop);
            loop->loop_kind = TIR_VECTORIZED;
            loop->target = tir_counter("once", tir_like(loop->target, 1));
        } else if (loop->loop_kind == TIR_VECTORIZED) {
            loop->loop_kind = TIR_SERIAL;
        }
    }
}

/* ---- Unrolling ---- */

static bool is_small(const TirBuffer *buffer)
{
    TirExpr *size = buffer_size(buffer);
    return strcmp(buffer->scope, "local") == 0 && size->op == TIR_INTEGER && size->integer <= MAX_REGISTERS;
}

static bool indexes_small_buffer(TirStmt *loop, TirBuffers small)
{
    FOR_EACH (access, tir_accesses(loop->context, loop->body))
        if (tir_has_buffer(small, access.element->buffer) && tir_uses(access.element, loop->target))
            return true;
    return false;
}

/* Simplifies, and drops the branches that this decides. */
static TirStmts tidied(TirStmts statements)
{
    TirStmts out = {0};
    FOR_EACH (statement, statements) {
        FOR_EACH (slot, tir_slots(statement))
            *slot = tir_simplify(*slot);
        statement->body = tidied(statement->body);
        statement->other = tidied(statement->other);
        bool is_decided = statement->kind == TIR_IF && statement->value->op == TIR_INTEGER;
        tir_append(&out, !is_decided                 ? tir_only(statement)
                         : statement->value->integer ? statement->body
                                                     : statement->other);
    }
    return out;
}

/* `budget` is how many stores one loop may grow to. */
static TirStmts unrolled(TirStmts statements, TirBuffers small, int budget)
{
    TirStmts out = {0};
    FOR_EACH (statement, statements) {
        statement->body = unrolled(statement->body, small, budget);
        statement->other = unrolled(statement->other, small, budget);
        TirExpr *extent = statement->kind == TIR_LOOP ? statement->target->range.extent : NULL;
        bool is_asked = statement->loop_kind == TIR_UNROLLED || statement->loop_kind == TIR_VECTORIZED;
        if (extent == NULL || extent->op != TIR_INTEGER ||
            (extent->integer != 1 &&
             extent->integer > budget / MAX(tir_walk_kind(statement, TIR_STORE).count, 1)) ||
            !(is_asked || (extent->integer <= MAX_UNASKED_STEPS && indexes_small_buffer(statement, small)))) {
            LIST_PUSH(statement->context, &out, statement);
            continue;
        }
        TirStmts allocations = {0}, rest = {0}; /* the copies take turns with one allocation */
        FOR_EACH (inner, statement->body)
            LIST_PUSH(statement->context, inner->kind == TIR_ALLOCATE ? &allocations : &rest, inner);
        tir_append(&out, allocations);
        for (int64_t i = 0; i < extent->integer; i++) {
            TirRewrite rewrite = {.context = statement->context};
            tir_map(&rewrite, statement->target, tir_like(extent, i));
            tir_append(&out, tidied(tir_copy_all(&rewrite, rest)));
        }
    }
    return out;
}

TirStmts unroll_all(TirStmts statements)
{
    FOR_EACH (statement, statements)
        FOR_EACH (loop, tir_walk_kind(statement, TIR_LOOP))
            loop->loop_kind = TIR_UNROLLED;
    return unrolled(statements, (TirBuffers){0}, INT32_MAX);
}

/* ---- Registers ---- */

typedef struct Promotion {
    const TirBuffer *buffer;
    TirExpr *lane; /* if each register holds a run of neighbours */
    TirBuffer **registers;
} Promotion;

static TirExpr *lane_in(TirExpr *expr)
{
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (variable->role == TIR_ROW_LANE)
            return variable;
    return NULL;
}

/* Which register an element is in, or -1 if it is not wholly in one that is known now. */
static int64_t register_of(const Promotion *promotion, const TirExpr *element)
{
    TirExpr *address = tir_simplify(tir_address(element)), *lane = lane_in(address);
    int64_t width = promotion->lane != NULL ? promotion->lane->range.extent->integer : 1;
    if ((lane != NULL ? lane->range.extent->integer : 1) != width)
        return -1;
    address = lane != NULL ? tir_simplify(tir_subtract(address, lane)) : address;
    bool is_known = address->op == TIR_INTEGER && address->integer % width == 0 && address->integer >= 0 &&
                    address->integer < buffer_size(promotion->buffer)->integer;
    return is_known ? address->integer / width : -1;
}

static TirExpr *use_register(TirRewrite *rewrite, TirExpr *expr)
{
    const Promotion *promotion = rewrite->state;
    if (expr->op != TIR_ELEMENT || expr->buffer != promotion->buffer)
        return expr;
    return tir_element(promotion->registers[register_of(promotion, expr)], (TirExprs){0});
}

static void promote(TirStmt *allocation)
{
    Context *context = allocation->context;
    Promotion promotion = {allocation->buffers.items[0]};
    const TirBuffer *buffer = promotion.buffer;
    TirAccesses accesses =
        tir_accesses_of(tir_accesses(context, *tir_siblings(allocation)), buffer, TIR_TOUCHES);
    promotion.lane = accesses.count > 0 ? lane_in(accesses.items[0].element) : NULL;
    promotion.registers = NEW_ARRAY(context, TirBuffer *, buffer_size(buffer)->integer);
    TirStmts allocations = {0};
    FOR_EACH (access, accesses) {
        int64_t at = register_of(&promotion, access.element);
        if (at < 0)
            return;
        if (promotion.registers[at] == NULL) {
            promotion.registers[at] =
                tir_buffer(context, buffer->name, buffer->dtype, (TirExprs){0}, REGISTER_SCOPE);
            promotion.registers[at]->lanes =
                promotion.lane != NULL ? TIR_LIST(promotion.lane) : buffer->lanes;
            LIST_PUSH(context, &allocations, allocation_of(promotion.registers[at]));
        }
    }
    tir_rewrite_below(&(TirRewrite){.context = context, .finish = use_register, .state = &promotion},
                      allocation->parent);
    tir_replace(allocation, allocations);
}

void use_registers(Lowering *lowering, TirStmt *body)
{
    tir_link_below(body);
    if (!lowering->target.is_gpu)
        vectorize_loops(lowering, body);
    TirBuffers small = {0};
    FOR_EACH (buffer, buffers_allocated_in(body))
        if (is_small(buffer))
            LIST_PUSH(lowering->context, &small, buffer);
    body->body =
        tidied(unrolled(body->body, small, lowering->target.is_gpu ? MAX_STORES_ON_GPU : MAX_STORES_ON_CPU));
    tir_link_below(body);
    FOR_EACH (allocation, tir_walk_kind(body, TIR_ALLOCATE))
        if (is_small(allocation->buffers.items[0]))
            promote(allocation);
}
