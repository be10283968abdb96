/* Where a temporary lives and how large it is, and whether a loop's iterations are independent.
 *
 * A buffer's declared shape is logical. Its allocation sinks into a loop if no value passes from one
 * iteration to another through it: either they touch different elements, or each writes whatever it goes on
 * to read. It then shrinks to what one iteration touches. */
#include "tensorir/lower/lower.h"

bool touches(TirStmt *statement, const TirBuffer *buffer, TirUse use)
{
    FOR_EACH (inner, tir_walk(statement)) {
        FOR_EACH (slot, tir_slots(inner)) {
            FOR_EACH (element, tir_find(*slot, TIR_ELEMENT))
                if (element->buffer == buffer &&
                    (use & (slot == &inner->target && element == *slot ? TIR_WRITES : TIR_READS)))
                    return true;
        }
    }
    return false;
}

TirBuffers buffers_allocated_in(TirStmt *statement)
{
    TirBuffers buffers = {0};
    FOR_EACH (inner, tir_walk(statement))
        FOR_EACH (buffer, inner->buffers)
            LIST_PUSH(statement->context, &buffers, buffer);
    return buffers;
}

TirExpr *buffer_size(const TirBuffer *buffer)
{
    if (buffer->shape.count == 0)
        return tir_integer(buffer->context, TILEC_INT64, 1);
    return tir_simplify(
        tir_multiply(tir_cast(TILEC_INT64, tir_strides(buffer).items[0]), buffer->shape.items[0]));
}

static void rewrite_in(TirRewrite *rewrite, TirStmts statements)
{
    FOR_EACH (statement, statements)
        tir_rewrite_below(rewrite, statement);
}

void substitute_in(TirStmts statements, TirExpr *variable, TirExpr *value)
{
    TirRewrite rewrite = {.context = variable->context};
    tir_map(&rewrite, variable, value);
    rewrite_in(&rewrite, statements);
}

bool is_independent(const Lowering *lowering, TirStmt *nest, const TirStmt *loop)
{
    TirAccesses accesses = tir_actual_accesses(nest->context, tir_only(nest));
    TirBuffers settled = buffers_allocated_in((TirStmt *)loop);
    FOR_EACH (access, accesses) {
        TirBuffer *buffer = access.element->buffer;
        if (!access.is_write || tir_has_buffer(settled, buffer))
            continue;
        TirAccesses all = tir_accesses_of(accesses, buffer, TIR_TOUCHES);
        FOR_EACH (each, all)
            if (tir_position(each.loops, loop->target) < 0)
                return false;
        if (!tir_are_disjoint(all, loop->target))
            return false;
        LIST_PUSH(nest->context, &settled, buffer);
    }
    return !lowering->target.is_tangled;
}

/* ---- Sinking ---- */

/* An init runs under `k == 0`. For a write that does not move with k, that is as good as running before
 * the loop over k. */
static TirAccess at_first_steps(TirAccess write)
{
    TirExprs fixed = {0};
    FOR_EACH (conjunct, tir_conjuncts(write.condition))
        FOR_EACH (loop, conjunct->op == TIR_EQUAL ? write.loops : (TirExprs){0})
            if (tir_uses(conjunct, loop) && !tir_uses(write.element, loop))
                LIST_PUSH(loop->context, &fixed, loop);
    write.condition = tir_and(NULL, tir_at_start(write.condition, fixed));
    return write;
}

/* Whether `write`, which stands before `read`, has set all that it reads by the time that it does. */
static bool supplies(TirAccess write, TirAccess read)
{
    write = at_first_steps(write);
    int shared = 0;
    while (shared < MIN(write.loops.count, read.loops.count) &&
           write.loops.items[shared] == read.loops.items[shared])
        shared++;
    write.loops = tir_list(LIST_FROM(write.loops, shared), write.loops.count - shared);
    read.loops = tir_list(LIST_FROM(read.loops, shared), read.loops.count - shared);
    return tir_covers(write, read);
}

static bool may_sink_into(TirStmt *loop, const TirBuffer *buffer)
{
    TirAccesses inside = tir_accesses_of(tir_accesses(loop->context, loop->body), buffer, TIR_TOUCHES);
    bool is_self_contained = true;
    for (int read = 0; read < inside.count && is_self_contained; read++) {
        is_self_contained = inside.items[read].is_write;
        for (int write = 0; write < read && !is_self_contained; write++)
            is_self_contained =
                inside.items[write].is_write && supplies(inside.items[write], inside.items[read]);
    }
    return is_self_contained ||
           tir_are_disjoint(tir_accesses_of(tir_accesses(loop->context, tir_only(loop)), buffer, TIR_TOUCHES),
                            loop->target);
}

/* Returns whether the allocation is needed no more where it stands. */
static bool sink_allocation(TirStmt *allocation, TirStmts later)
{
    const TirBuffer *buffer = allocation->buffers.items[0];
    TirStmt *user = NULL;
    FOR_EACH (statement, later) {
        if (!touches(statement, buffer, TIR_TOUCHES))
            continue;
        if (user != NULL)
            return false;
        user = statement;
    }
    if (user == NULL)
        return true;
    TirStmt header = *user;
    header.body = (TirStmts){0};
    if (touches(&header, buffer, TIR_TOUCHES) ||
        !(user->kind == TIR_IF || (user->kind == TIR_LOOP && may_sink_into(user, buffer))))
        return false;
    tir_splice(user->context, &user->body, 0, 0, tir_only(allocation));
    return true;
}

void sink_allocations(Context *context, TirStmts *statements)
{
    TirStmts kept = {0};
    for (int i = 0; i < statements->count; i++) {
        TirStmt *statement = statements->items[i];
        if (statement->kind != TIR_ALLOCATE ||
            !sink_allocation(statement, (TirStmts){statements->items + i + 1, statements->count - i - 1}))
            LIST_PUSH(context, &kept, statement);
    }
    *statements = kept;
    FOR_EACH (statement, kept) {
        sink_allocations(context, &statement->body);
        sink_allocations(context, &statement->other);
    }
}

/* ---- Shrinking and widening ---- */

typedef struct Reindexing {
    const TirBuffer *buffer;
    TirExprs origin;  /* subtracted from the indices */
    TirExpr *leading; /* put before them */
} Reindexing;

static TirExpr *reindex(TirRewrite *rewrite, TirExpr *expr)
{
    const Reindexing *reindexing = rewrite->state;
    if (expr->op != TIR_ELEMENT || expr->buffer != reindexing->buffer)
        return expr;
    TirExprs indices = tir_list(expr->operands.items, expr->operands.count);
    for (int axis = 0; axis < reindexing->origin.count; axis++)
        indices.items[axis] = tir_simplify(tir_subtract(indices.items[axis], reindexing->origin.items[axis]));
    return tir_with_operands(
        expr, reindexing->leading != NULL ? tir_join(TIR_LIST(reindexing->leading), indices) : indices);
}

TirExpr *fixed_bound(TirExpr *extent)
{
    int64_t highest = tir_bounds(extent).high;
    if (highest < TIR_UNBOUNDED)
        return tir_like(extent, MAX(highest, 1));
    for (;;) {
        TirExprs loops = {0};
        FOR_EACH (variable, tir_find(extent, TIR_VARIABLE))
            if (variable->range.extent != NULL)
                LIST_PUSH(extent->context, &loops, variable);
        if (loops.count == 0)
            return tir_reads_memory(extent) ? NULL : extent;
        TirRange range = tir_relax(extent, loops);
        if (range.start == NULL)
            return NULL;
        extent = tir_simplify(tir_offset(tir_end(range), -1));
    }
}

void shrink_buffer(TirBuffer *buffer, TirStmts statements, TirExprs relaxed)
{
    TirAccesses accesses = tir_accesses_of(tir_accesses(buffer->context, statements), buffer, TIR_TOUCHES);
    for (int i = 0; i < accesses.count; i++)
        accesses.items[i].loops = tir_join(relaxed, accesses.items[i].loops);
    TirExpr *window = tir_footprint(accesses);
    Reindexing reindexing = {buffer};
    for (int axis = 0; axis < buffer->shape.count; axis++) {
        TirExpr *whole = fixed_bound(buffer->shape.items[axis]);
        TirRange range = window != NULL ? tir_index_range(window->operands.items[axis]) : (TirRange){0};
        TirExpr *extent = window != NULL ? fixed_bound(range.extent) : NULL;
        if (extent == NULL && whole == NULL)
            fail_at(
                buffer->context, TILEC_ERROR_UNSUPPORTED, buffer->span,
                "the size of %s depends on values in memory; tilec needs one that follows from the arguments",
                buffer->name);
        bool is_smaller =
            extent != NULL && (whole == NULL || (whole->op == TIR_INTEGER ? tir_prove_less(extent, whole)
                                                                          : extent->op == TIR_INTEGER));
        buffer->shape.items[axis] = is_smaller ? extent : whole;
        LIST_PUSH(buffer->context, &reindexing.origin, is_smaller ? range.start : tir_like(whole, 0));
    }
    rewrite_in(&(TirRewrite){.context = buffer->context, .finish = reindex, .state = &reindexing},
               statements);
}

void widen_buffer(TirBuffer *buffer, TirStmts statements, TirExpr *index, TirExpr *extent)
{
    buffer->shape = tir_join(TIR_LIST(extent), buffer->shape);
    Reindexing reindexing = {buffer, .leading = index};
    rewrite_in(&(TirRewrite){.context = buffer->context, .finish = reindex, .state = &reindexing},
               statements);
}
