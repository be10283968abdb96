/* From loops bound to threads to what one thread of a block does.
 *
 * The function means its sequential execution, so a binding is followed only where that gives the same
 * result:
 *
 *     for tx in thread_binding(64):            # followed: its iterations write different parts of C
 *         for k in range(256):
 *             allocate A_shared                # the same whatever tx is, so one copy serves all threads
 *             for tx in thread_binding(64):    # followed: it only fills what all threads have in common
 *                 A_shared[tx] = ...
 *             C[tx] += A_shared[...]
 *
 * A buffer that differs from thread to thread is private, or if other threads use it too, gets a slice for
 * each. A store that no thread owns is made by thread 0. A barrier goes before any statement whose accesses
 * may meet those that another thread made since the last one. */
#include "tensorir/lower/lower.h"

#include <string.h>

enum { MAX_THREADS = 1024, MAX_THREADS_Z = 64 };

/* Who makes an access along one axis: the iterations of one loop, each with its own elements; or these. */
static const TirStmt only_first, anyone;

typedef struct Pending {
    const TirBuffer *buffer;
    bool is_write;
    const TirStmt *makers[3];
} Pending;
typedef LIST(Pending) Pendings;

typedef struct Common {
    const TirBuffer *buffer;
    const TirExpr *loop; /* the buffer is the same in all its iterations */
} Common;

typedef struct Mapper {
    Lowering *lowering;
    Context *context;
    int *extents;
    TirExpr *indices[3];
    LIST(Common) commons;
    TirBuffers privates;
    Pendings pending;
} Mapper;

static int axis_of(const TirStmt *loop)
{
    return loop->name[strlen(loop->name) - 1] - 'x';
}

/* The innermost loop on an axis that is followed and encloses `statement`, or NULL. */
static const TirStmt *loop_on_axis(const TirStmt *statement, int axis)
{
    for (statement = statement->parent; statement != NULL; statement = statement->parent)
        if (is_bound_to(statement, "threadIdx") && axis_of(statement) == axis)
            return statement;
    return NULL;
}

/* ---- What threads have in common ---- */

static bool is_common(const Mapper *mapper, const TirBuffer *buffer, const TirStmt *loop)
{
    FOR_EACH (common, mapper->commons)
        if (common.buffer == buffer && common.loop == loop->target)
            return true;
    return false;
}

static bool varies_with(const Mapper *mapper, TirExpr *expr, TirStmt *loop)
{
    FOR_EACH (load, tir_find(expr, TIR_ELEMENT))
        if (!is_common(mapper, load->buffer, loop) && touches(loop, load->buffer, TIR_WRITES))
            return true;
    return tir_uses(expr, loop->target);
}

static bool is_filled_alike(const Mapper *mapper, const TirBuffer *buffer, TirStmt *loop)
{
    FOR_EACH (store, tir_walk_kind(loop, TIR_STORE)) {
        if (store->target->buffer != buffer)
            continue;
        FOR_EACH (index, store->target->operands)
            if (varies_with(mapper, index, loop))
                return false;
        for (TirStmt *outer = store; outer != loop; outer = outer->parent)
            if (varies_with(mapper, outer->kind == TIR_LOOP ? outer->target->range.extent : outer->value,
                            loop))
                return false;
    }
    return true;
}

static void find_commons(Mapper *mapper, TirStmt *body)
{
    FOR_EACH (allocation, tir_walk_kind(body, TIR_ALLOCATE)) {
        TirBuffer *buffer = allocation->buffers.items[0];
        for (TirStmt *loop = allocation; loop != NULL && strncmp(buffer->scope, "shared", 6) == 0;
             loop = loop->parent)
            if (loop->loop_kind == TIR_THREAD && is_filled_alike(mapper, buffer, loop))
                LIST_PUSH(mapper->context, &mapper->commons, (Common){buffer, loop->target});
    }
}

/* Whether a statement writes, of the buffers from outside it, some that are common and some that are not. */
static void classify_writes(const Mapper *mapper, TirStmt *statement, const TirStmt *loop, bool *has_common,
                            bool *has_own)
{
    TirBuffers inside = buffers_allocated_in(statement);
    *has_common = *has_own = false;
    FOR_EACH (store, tir_walk_kind(statement, TIR_STORE)) {
        bool is_in_common = is_common(mapper, store->target->buffer, loop);
        *has_common |= is_in_common;
        *has_own |= !is_in_common && !(tir_has_buffer(inside, store->target->buffer) &&
                                       !tir_statement_uses(statement, loop->target));
    }
}

static TirExprs loops_in_common(const Mapper *mapper, const TirStmt *allocation)
{
    TirExprs variables = {0};
    for (const TirStmt *loop = allocation; loop != NULL; loop = loop->parent)
        if (loop->kind == TIR_LOOP && is_common(mapper, allocation->buffers.items[0], loop))
            LIST_PUSH(mapper->context, &variables, loop->target);
    return variables;
}

/* ---- Virtual threads ---- */

static bool can_interleave(const Mapper *mapper, TirStmts statements, TirStmt *loop)
{
    FOR_EACH (statement, statements) {
        bool has_common, has_own;
        classify_writes(mapper, statement, loop, &has_common, &has_own);
        if (has_common && has_own &&
            (statement->kind != TIR_LOOP || !can_interleave(mapper, statement->body, loop)))
            return false;
    }
    return true;
}

/* Moves the loop inward, so that what is common to its iterations runs once. */
static TirStmts interleave(Mapper *mapper, TirStmts statements, TirStmt *loop)
{
    TirStmts out = {0};
    FOR_EACH (statement, statements) {
        bool has_common, has_own;
        classify_writes(mapper, statement, loop, &has_common, &has_own);
        if (statement->kind == TIR_ALLOCATE && !is_common(mapper, statement->buffers.items[0], loop)) {
            shrink_buffer(statement->buffers.items[0], statements, loops_in_common(mapper, statement));
            widen_buffer(statement->buffers.items[0], statements, loop->target, loop->target->range.extent);
        } else if (has_common && has_own) {
            statement->body = interleave(mapper, statement->body, loop);
        } else if (statement->kind != TIR_ALLOCATE && !has_common) {
            statement =
                tir_loop(tir_counter(loop->target->name, loop->target->range.extent), tir_only(statement));
            statement->loop_kind = TIR_UNROLLED;
            substitute_in(statement->body, loop->target, statement->target);
        }
        LIST_PUSH(mapper->context, &out, statement);
    }
    return out;
}

static void run_virtual_threads(Mapper *mapper, TirStmt *body)
{
    TirStmts loops = tir_walk_kind(body, TIR_LOOP);
    for (int i = loops.count - 1; i >= 0; i--) {
        TirStmt *loop = loops.items[i];
        if (loop->loop_kind != TIR_THREAD || is_bound_to(loop, "threadIdx"))
            continue;
        bool has_common, has_own;
        classify_writes(mapper, loop, loop, &has_common, &has_own);
        loop->loop_kind = TIR_SERIAL;
        if (has_common && loop->target->range.extent->op == TIR_INTEGER &&
            can_interleave(mapper, loop->body, loop) && is_independent(mapper->lowering, loop, loop))
            tir_replace(loop, interleave(mapper, loop->body, loop));
    }
}

/* ---- Which loops to follow ---- */

static bool may_follow(const Mapper *mapper, TirStmt *loop)
{
    const TirExpr *extent = loop->target->range.extent;
    int axis = axis_of(loop);
    if (extent->op != TIR_INTEGER || extent->integer < 1 ||
        extent->integer > (axis == 2 ? MAX_THREADS_Z : MAX_THREADS))
        return false;
    int64_t total = 1;
    for (int each = 0; each < 3; each++)
        total *= MAX(mapper->extents[each], each == axis ? extent->integer : 1);
    const TirStmt *outer = loop_on_axis(loop, axis);
    bool has_common, has_own = false;
    if (outer != NULL)
        classify_writes(mapper, loop, outer, &has_common, &has_own);
    return total <= MAX_THREADS && !has_own &&
           (outer == NULL || extent->integer <= outer->target->range.extent->integer) &&
           is_independent(mapper->lowering, loop, loop);
}

static void place_buffer(Mapper *mapper, TirStmt *allocation)
{
    TirBuffer *buffer = allocation->buffers.items[0];
    TirStmts users = *tir_siblings(allocation);
    TirExprs common = loops_in_common(mapper, allocation);
    bool is_shared = strncmp(buffer->scope, "shared", 6) == 0;
    FOR_EACH (user, users)
        FOR_EACH (loop, tir_walk_kind(user, TIR_LOOP))
            is_shared |= is_bound_to(loop, "threadIdx") && touches(loop, buffer, TIR_WRITES);
    shrink_buffer(buffer, users, common);
    buffer->scope = is_shared ? "shared" : "local";
    if (!is_shared)
        LIST_PUSH(mapper->context, &mapper->privates, buffer);
    for (int axis = 0; is_shared && axis < 3; axis++) {
        const TirStmt *loop = loop_on_axis(allocation, axis);
        if (loop != NULL && !is_common(mapper, buffer, loop))
            widen_buffer(buffer, users, loop->target, loop->target->range.extent);
    }
}

/* ---- Barriers ---- */

static bool is_left_to_first(const Mapper *mapper, const TirStmt *statement, int axis)
{
    if (statement->kind != TIR_STORE || tir_has_buffer(mapper->privates, statement->target->buffer))
        return false;
    const TirStmt *loop = loop_on_axis(statement, axis);
    return loop == NULL || is_common(mapper, statement->target->buffer, loop);
}

/* Adds the accesses of a statement's own expressions to those pending. Returns whether a barrier must come
 * first, in which case they are the only ones. */
static bool note_accesses(Mapper *mapper, TirStmt *statement)
{
    Pendings own = {0};
    FOR_EACH (slot, tir_slots(statement)) {
        FOR_EACH (element, tir_find(*slot, TIR_ELEMENT)) {
            Pending access = {element->buffer, slot == &statement->target && element == *slot};
            for (int axis = 0; axis < 3; axis++) {
                const TirStmt *loop = loop_on_axis(statement, axis);
                bool is_own = loop != NULL && !is_common(mapper, element->buffer, loop);
                access.makers[axis] =
                    is_own                                                                    ? loop
                    : mapper->extents[axis] == 1 || is_left_to_first(mapper, statement, axis) ? &only_first
                                                                                              : &anyone;
            }
            if (!tir_has_buffer(mapper->privates, element->buffer))
                LIST_PUSH(mapper->context, &own, access);
        }
    }
    bool meets = false;
    FOR_EACH (access, own)
        FOR_EACH (earlier, mapper->pending)
            for (int axis = 0;
                 earlier.buffer == access.buffer && (earlier.is_write || access.is_write) && axis < 3; axis++)
                meets |= earlier.makers[axis] != access.makers[axis] || access.makers[axis] == &anyone;
    if (meets)
        mapper->pending = (Pendings){0};
    FOR_EACH (access, own)
        LIST_PUSH(mapper->context, &mapper->pending, access);
    return meets;
}

static void keep_pending(Mapper *mapper, Pendings more)
{
    FOR_EACH (access, more) {
        bool is_known = false;
        FOR_EACH (old, mapper->pending)
            is_known |= old.buffer == access.buffer && old.is_write == access.is_write &&
                        memcmp(old.makers, access.makers, sizeof old.makers) == 0;
        if (!is_known)
            LIST_PUSH(mapper->context, &mapper->pending, access);
    }
}

static void add_barriers(Mapper *mapper, TirStmts *statements);

static void add_barriers_inside(Mapper *mapper, TirStmt *statement)
{
    Pendings before = mapper->pending;
    mapper->pending = (Pendings){0};
    keep_pending(mapper, before);
    bool repeats = statement->kind != TIR_IF && !is_bound_to(statement, "threadIdx");
    for (int round = 0; round <= repeats; round++) {
        add_barriers(mapper, &statement->body);
        if (statement->kind == TIR_WHILE && note_accesses(mapper, statement))
            LIST_PUSH(mapper->context, &statement->body,
                      tir_statement(mapper->context, TIR_BARRIER, statement->span));
    }
    if (statement->kind != TIR_LOOP || tir_bounds(statement->target->range.extent).low < 1)
        keep_pending(mapper, before);
    Pendings after_body = mapper->pending;
    if (statement->other.count > 0) {
        mapper->pending = before;
        add_barriers(mapper, &statement->other);
        keep_pending(mapper, after_body);
    }
    for (int i = 0; i < mapper->pending.count; i++)
        for (int axis = 0; axis < 3; axis++)
            if (mapper->pending.items[i].makers[axis] == statement)
                mapper->pending.items[i].makers[axis] = &anyone;
}

/* Whether a barrier is needed between what is pending and anything inside the statement. It then goes before
 * the statement, and not into its loops or under its conditions. */
static bool meets_pending(Mapper *mapper, TirStmt *statement)
{
    Pendings before = mapper->pending;
    bool meets = false;
    FOR_EACH (inner, tir_walk(statement)) {
        mapper->pending = (Pendings){before.items, before.count, before.count};
        meets |= note_accesses(mapper, inner);
    }
    mapper->pending = before;
    return meets;
}

static void add_barriers(Mapper *mapper, TirStmts *statements)
{
    TirStmts out = {0};
    FOR_EACH (statement, *statements) {
        bool needs_barrier = meets_pending(mapper, statement);
        if (needs_barrier)
            LIST_PUSH(mapper->context, &out, tir_statement(mapper->context, TIR_BARRIER, statement->span));
        if (needs_barrier || statement->kind == TIR_BARRIER)
            mapper->pending = (Pendings){0};
        (void)note_accesses(mapper, statement);
        if (statement->body.count + statement->other.count > 0)
            add_barriers_inside(mapper, statement);
        LIST_PUSH(mapper->context, &out, statement);
    }
    *statements = out;
}

/* ---- One thread's work ---- */

static bool has_barrier(TirStmt *statement)
{
    return tir_walk_kind(statement, TIR_BARRIER).count > 0;
}

/* Whether threads may disagree about an expression, once their loops are gone. */
static bool diverges(const Mapper *mapper, TirExpr *expr)
{
    FOR_EACH (load, tir_find(expr, TIR_ELEMENT))
        if (tir_has_buffer(mapper->privates, load->buffer))
            return true;
    return tir_uses_any(expr, tir_list(mapper->indices, 3));
}

/* Appends the statements under a condition. Every thread must reach a barrier, so the condition goes round
 * it and on to the statements beside it. Returns false if that cannot be done. */
static bool add_guarded(const Mapper *mapper, TirStmts *out, TirExpr *condition, TirStmts statements)
{
    bool has_any = false;
    FOR_EACH (statement, statements)
        has_any |= has_barrier(statement);
    if (!has_any || condition == NULL) {
        tir_append(out, tir_guard(condition, statements));
        return true;
    }
    if (tir_reads_memory(condition))
        return false;
    FOR_EACH (statement, statements) {
        if (statement->kind != TIR_ALLOCATE && !has_barrier(statement)) {
            tir_append(out, tir_guard(condition, tir_only(statement)));
            continue;
        }
        TirStmts body = {0}, other = {0};
        if (statement->kind == TIR_WHILE || tir_reads_memory(statement->value) ||
            !add_guarded(mapper, &body, condition, statement->body) ||
            !add_guarded(mapper, &other, condition, statement->other))
            return false;
        statement->body = body;
        statement->other = other;
        LIST_PUSH(mapper->context, out, statement);
    }
    return true;
}

static bool remove_thread_loops(const Mapper *mapper, TirStmts *statements)
{
    TirStmts out = {0};
    FOR_EACH (statement, *statements) {
        TirExpr *condition = NULL;
        TirStmts guarded = tir_only(statement);
        if (is_bound_to(statement, "threadIdx")) {
            TirExpr *index = mapper->indices[axis_of(statement)];
            substitute_in(statement->body, statement->target, index);
            condition =
                tir_and(NULL, tir_simplify(tir_binary(TIR_LESS, index, statement->target->range.extent)));
        }
        for (int axis = 0; axis < 3; axis++)
            if (mapper->extents[axis] > 1 && is_left_to_first(mapper, statement, axis))
                condition = tir_and(condition, tir_binary(TIR_EQUAL, mapper->indices[axis],
                                                          tir_like(mapper->indices[axis], 0)));
        if (!remove_thread_loops(mapper, &statement->body) || !remove_thread_loops(mapper, &statement->other))
            return false;
        if (is_bound_to(statement, "threadIdx")) {
            guarded = statement->body;
        } else if (statement->kind != TIR_BARRIER && has_barrier(statement) &&
                   diverges(mapper, statement->kind == TIR_LOOP ? statement->target->range.extent
                                                                : statement->value)) {
            if (statement->kind != TIR_IF || statement->other.count > 0)
                return false;
            condition = statement->value;
            guarded = statement->body;
        }
        if (!add_guarded(mapper, &out, condition, guarded))
            return false;
    }
    *statements = out;
    return true;
}

bool map_threads(Lowering *lowering, TirStmt *body, TirKernel *kernel)
{
    Mapper mapper = {lowering, lowering->context, kernel->threads};
    kernel->threads[0] = kernel->threads[1] = kernel->threads[2] = 1;
    tir_link_below(body);
    find_commons(&mapper, body);
    run_virtual_threads(&mapper, body);
    FOR_EACH (loop, tir_walk_kind(body, TIR_LOOP)) {
        if (is_bound_to(loop, "threadIdx") && may_follow(&mapper, loop))
            kernel->threads[axis_of(loop)] =
                (int)MAX(kernel->threads[axis_of(loop)], loop->target->range.extent->integer);
        else if (loop->loop_kind == TIR_THREAD)
            loop->loop_kind = TIR_SERIAL;
    }
    for (int axis = 0; axis < 3; axis++)
        mapper.indices[axis] = role_variable(TIR_THREAD_X + axis,
                                             tir_integer(mapper.context, TILEC_INT32, kernel->threads[axis]));
    FOR_EACH (allocation, tir_walk_kind(body, TIR_ALLOCATE))
        place_buffer(&mapper, allocation);
    add_barriers(&mapper, &body->body);
    return remove_thread_loops(&mapper, &body->body);
}
