/* The primitives that reshape loops, or say how they are to run. */
#include "tensorir/schedule/schedule.h"

#include <string.h>

enum { MAX_FACTORS = 32 };

static void require_plain(Schedule *schedule, const TirStmt *loop)
{
    if (loop->loop_kind == TIR_THREAD || loop->attributes.count > 0)
        refuse_step(schedule, loop,
                    loop->loop_kind == TIR_THREAD ? "is bound to a thread" : "has an annotation");
    if (!tir_is_constant(tir_simplify(loop->target->range.start), 0))
        refuse_step(schedule, loop, "does not start at 0");
}

/* Replaces old loop variables by their values, and puts what that changes in normal form. */
static void rebind(TirStmts body, TirExprs variables, TirExprs values, bool keeps_units)
{
    FOR_EACH (top, body) {
        FOR_EACH (statement, tir_walk(top)) {
            FOR_EACH (slot, tir_slots(statement)) {
                if (!tir_uses_any(*slot, variables))
                    continue;
                *slot = tir_substitute(*slot, variables, values);
                if (statement->kind == TIR_BLOCK)
                    *slot = keeps_units ? tir_simplify(*slot) : tir_simplify_units(*slot);
            }
            if (statement->kind == TIR_BLOCK)
                statement->value = tir_and(NULL, statement->value);
        }
    }
}

/* Blocks take the condition as a predicate. Anything else goes under an `if`, with what follows it. */
static TirStmts only_where(TirExpr *condition, TirStmts body)
{
    FOR_EACH (statement, body)
        if (statement->kind != TIR_BLOCK && statement->kind != TIR_LOOP)
            return tir_guard(condition, body);
    FOR_EACH (statement, body) {
        if (statement->kind == TIR_BLOCK)
            statement->value = tir_and(statement->value, condition);
        else
            statement->body = only_where(condition, statement->body);
    }
    return body;
}

static TirExprs complete_factors(Schedule *schedule, const TirStmt *loop, Items given)
{
    TirExpr *extent = loop->target->range.extent, *product = tir_like(extent, 1);
    TirExprs factors = {0};
    int missing = -1;
    if (given.count == 0 || given.count > MAX_FACTORS)
        refuse_step(schedule, loop, "needs from 1 to %d factors", MAX_FACTORS);
    FOR_EACH (item, given) {
        int64_t factor = item.kind == ITEM_NONE ? 1 : tir_as_integer(&schedule->reader, item);
        if (item.kind == ITEM_NONE && missing >= 0)
            refuse_step(schedule, loop, "is given two factors to infer, and at most one can be None");
        if (factor <= 0)
            refuse_step(schedule, loop, "is given the factor %lld, which is not positive", (long long)factor);
        if (factor > tir_limit(loop->context, extent->dtype, true)->integer / product->integer)
            refuse_step(schedule, loop, "is given factors whose product does not fit in %s",
                        tir_dtype_name(extent->dtype));
        missing = item.kind == ITEM_NONE ? factors.count : missing;
        LIST_PUSH(loop->context, &factors, tir_like(extent, factor));
        product = tir_multiply(product, tir_like(extent, factor));
    }
    if (missing >= 0)
        factors.items[missing] = tir_simplify(tir_divide_up(extent, product));
    else if (!tir_prove_at_most(extent, product))
        refuse_step(schedule, loop, "has %s iterations, but the factors cover only %s",
                    tir_expression_text(extent), tir_expression_text(product));
    return factors;
}

Item step_split(Schedule *schedule, const Item *given)
{
    TirStmt *loop = given_loop(schedule, given[0]);
    require_plain(schedule, loop);
    TirExpr *old = loop->target, *value = tir_like(old, 0), *covered = tir_like(old, 1);
    TirExprs variables = {0};
    FOR_EACH (factor, complete_factors(schedule, loop, tir_as_list(&schedule->reader, given[1]))) {
        TirExpr *variable =
            tir_counter(string_printf(loop->context, "%s_%d", old->name, variables.count), factor);
        variable->span = loop->span;
        LIST_PUSH(loop->context, &variables, variable);
        value = tir_add(tir_multiply(value, factor), variable);
        covered = tir_multiply(covered, factor);
    }
    if (!given_flag(schedule, given[3], false) && !tir_prove_at_most(covered, old->range.extent))
        loop->body = only_where(tir_binary(TIR_LESS, old, old->range.extent), loop->body);
    rebind(loop->body, TIR_LIST(old), TIR_LIST(value), given_flag(schedule, given[2], true));
    TirStmt *inner = tir_loop(variables.items[--variables.count], loop->body);
    TirStmt *outer = tir_nest(variables, inner);
    tir_replace(loop, tir_only(outer));
    TirStmts loops = tir_walk_kind(outer, TIR_LOOP);
    loops.count = variables.count + 1;
    return handles_of(schedule, loops);
}

static TirStmts given_loops(Schedule *schedule, Item list)
{
    TirStmts loops = {0};
    FOR_EACH (item, list.items) {
        TirStmt *loop = given_loop(schedule, item);
        if (is_among_statements(loops, loop))
            refuse_step(schedule, loop, "is named twice");
        LIST_PUSH(schedule->context, &loops, loop);
    }
    return loops;
}

Item step_fuse(Schedule *schedule, const Item *given)
{
    TirStmts loops = given_loops(schedule, given[0]);
    if (loops.count == 0)
        refuse_step(schedule, NULL, "no loop is given");
    TirExprs old = tir_loop_variables(loops), values = tir_list(old.items, old.count);
    TirExpr *extent = tir_like(old.items[0], 1);
    Text name = {.context = schedule->context};
    for (int i = 0; i < loops.count; i++) {
        TirStmt *loop = loops.items[i];
        require_plain(schedule, loop);
        if (i > 0 && (loop->parent != loops.items[i - 1] || loop->parent->body.count != 1))
            refuse_step(schedule, loop, "is not the only child of %s", mention(loops.items[i - 1]));
        if (tir_uses_any(loop->target->range.extent, old))
            refuse_step(schedule, loop, "has an extent that depends on a loop to be fused with it");
        if (i > 0 && tir_bounds(extent).low < 0 && tir_bounds(loop->target->range.extent).low < 0)
            extent = tir_binary(TIR_MAX, extent, tir_like(extent, 0)); /* two empty loops make no full one */
        extent = tir_multiply(extent, loop->target->range.extent);
        text_printf(&name, "%s_", loop->target->name);
    }
    text_append(&name, "fused");
    TirExpr *fused = tir_counter(text_string(&name), tir_simplify(extent)), *stride = tir_like(fused, 1);
    fused->span = loops.items[0]->span;
    for (int i = loops.count - 1; i >= 0; i--) {
        values.items[i] = tir_binary(TIR_FLOOR_DIVIDE, fused, stride);
        if (i > 0)
            values.items[i] = tir_binary(TIR_FLOOR_MODULO, values.items[i], old.items[i]->range.extent);
        stride = tir_multiply(stride, old.items[i]->range.extent);
    }
    TirStmt *loop = tir_loop(fused, loops.items[loops.count - 1]->body);
    rebind(loop->body, old, values, given_flag(schedule, given[1], true));
    tir_replace(loops.items[0], tir_only(loop));
    return handle_of(schedule, loop);
}

/* ---- Reordering ---- */

/* The loops from the outermost of those given down to the innermost. */
static TirStmts chain_through(Schedule *schedule, TirStmts loops)
{
    TirStmt *top = loops.items[0];
    FOR_EACH (loop, loops)
        top = tir_encloses(loop, top) ? loop : top;
    TirStmts chain = tir_only(top);
    for (int left = loops.count - 1; left > 0; left -= is_among_statements(loops, top)) {
        if (top->body.count != 1 || top->body.items[0]->kind != TIR_LOOP)
            refuse_step(schedule, top,
                        "does not hold just one loop, so those given are not one unbranched chain");
        top = top->body.items[0];
        LIST_PUSH(schedule->context, &chain, top);
    }
    return chain;
}

/* Whether the blocks' own promises cover a buffer: each writer overwrites or accumulates at one point, and
 * each other reader sees what the same iteration wrote. */
static bool is_order_free(const TirStmt *innermost, const TirBuffer *buffer)
{
    TirAccesses own = tir_accesses_of(tir_accesses(innermost->context, innermost->body), buffer, TIR_TOUCHES);
    FOR_EACH (access, own) {
        const TirStmt *block = access.statement;
        TirExpr *written = tir_region_of(block->writes, buffer);
        bool is_free = false;
        if (block->kind == TIR_BLOCK && written != NULL) {
            TirExpr *read = tir_region_of(block->reads, buffer);
            TirExprs spatial = {0};
            FOR_EACH (axis, block->axes)
                if (axis.kind == TIR_SPATIAL)
                    LIST_PUSH(block->context, &spatial, axis.variable);
            is_free = block->axes.count > 0 &&
                      (read == NULL || tir_same_lists(read->operands, written->operands)) &&
                      tir_is_one_to_one(written->operands, spatial, NULL);
        }
        FOR_EACH (write, written == NULL && !access.is_write ? tir_accesses_of(own, buffer, TIR_WRITES)
                                                             : (TirAccesses){0})
            is_free |= tir_covers(write, access);
        if (!is_free)
            return false;
    }
    return true;
}

/* Loops whose iterations meet in a buffer keep their order, unless the blocks vouch for it. */
static void require_same_flow(Schedule *schedule, TirStmts chain, TirStmts reordered)
{
    TirAccesses all = tir_accesses(schedule->context, tir_only(chain.items[0]));
    TirAccesses actual = tir_actual_accesses(schedule->context, tir_only(chain.items[0]));
    FOR_EACH (write, all) {
        TirAccesses accesses = tir_accesses_of(actual, write.element->buffer, TIR_TOUCHES);
        bool is_opaque = false; /* only the block's axes speak for what is done through a raw address */
        FOR_EACH (access, accesses)
            is_opaque |= access.statement->kind == TIR_EVALUATE;
        if (!write.is_write || is_opaque ||
            is_order_free(chain.items[chain.count - 1], write.element->buffer))
            continue;
        int next = 0;
        FOR_EACH (loop, reordered) {
            if (tir_are_disjoint(accesses, loop->target))
                continue;
            while (next < chain.count && chain.items[next] != loop)
                next++;
            if (next == chain.count)
                refuse_step(schedule, loop, "carries values through %s, so the result would change",
                            write.element->buffer->name);
        }
    }
}

Item step_reorder(Schedule *schedule, const Item *given)
{
    TirStmts loops = given_loops(schedule, given[0]);
    if (loops.count < 2)
        return NO_RESULT;
    TirStmts chain = chain_through(schedule, loops), reordered = {0};
    TirStmt *top = chain.items[0];
    FOR_EACH (block, blocks_in(top)) {
        TirExprs inside = {0};
        FOR_EACH (loop, loops_round(block))
            if (tir_encloses(top, loop))
                LIST_PUSH(schedule->context, &inside, loop->target);
        if (has_axis(block, TIR_SCAN) || has_axis(block, TIR_OPAQUE))
            refuse_step(schedule, block, "has a scan or an opaque axis");
        if (!is_affine(block, inside) && !is_affine(block, tir_loop_variables(loops_round(block))))
            refuse_step(schedule, block, "has bindings that are not affine");
        if (accumulates(block) && tir_loops_feeding(block, tir_loop_variables(chain), TIR_REDUCE).count > 0 &&
            !tir_is_one_to_one(tir_bindings(block), inside, block->value))
            refuse_step(schedule, block, "runs more than once at a point, so its sums would change");
    }
    int next = 0;
    FOR_EACH (loop, chain)
        LIST_PUSH(schedule->context, &reordered,
                  is_among_statements(loops, loop) ? loops.items[next++] : loop);
    TirExprs variables = tir_loop_variables(reordered);
    for (int i = 0; i < reordered.count; i++) {
        TirExprs inner = {variables.items + i + 1, variables.count - i - 1};
        if (tir_uses_any(variables.items[i]->range.start, inner) ||
            tir_uses_any(variables.items[i]->range.extent, inner))
            refuse_step(schedule, reordered.items[i], "has a range that would depend on a loop inside it");
    }
    require_same_flow(schedule, chain, reordered);
    TirStmts body = chain.items[chain.count - 1]->body, *siblings = tir_siblings(top);
    siblings->items[tir_place(top)] = reordered.items[0];
    for (int i = 0; i < reordered.count; i++)
        reordered.items[i]->body = i + 1 < reordered.count ? tir_only(reordered.items[i + 1]) : body;
    return NO_RESULT;
}

Item step_add_unit_loop(Schedule *schedule, const Item *given)
{
    TirStmt *statement = given_statement(schedule, given[0]);
    (void)scope_of(schedule, statement);
    TirStmt *loop =
        tir_loop(tir_counter("u", tir_integer(schedule->context, TILEC_INT32, 1)), tir_only(statement));
    tir_replace(statement, tir_only(loop));
    return handle_of(schedule, loop);
}

/* ---- Kinds ---- */

static Item set_kind(TirStmt *loop, TirLoopKind kind, const char *thread)
{
    loop->loop_kind = kind;
    loop->name = thread;
    return NO_RESULT;
}

static TirStmt *given_parallel_loop(Schedule *schedule, Item item, bool may_reduce)
{
    TirStmt *loop = given_loop(schedule, item);
    FOR_EACH (block, blocks_in(loop)) {
        const char *not_complete = why_not_complete(block, loop),
                   *not_reduction = not_complete != NULL ? why_not_reduction(block, loop) : NULL;
        if (not_reduction != NULL)
            refuse_step(schedule, block,
                        "is neither a complete block (%s) nor a reduction block (%s), so %s is not compact",
                        not_complete, not_reduction, mention(loop));
    }
    FOR_EACH (block, tir_walk_kind(loop, TIR_BLOCK))
        FOR_EACH (axis, block->axes)
            if (axis.kind != TIR_SPATIAL && !(may_reduce && axis.kind == TIR_REDUCE) &&
                tir_uses(axis.binding, loop->target))
                refuse_step(schedule, loop, "feeds %s of %s, which is not a spatial axis",
                            axis.variable->name, mention(block));
    return loop;
}

Item step_parallel(Schedule *schedule, const Item *given)
{
    return set_kind(given_parallel_loop(schedule, given[0], false), TIR_PARALLEL, NULL);
}

Item step_vectorize(Schedule *schedule, const Item *given)
{
    return set_kind(given_parallel_loop(schedule, given[0], false), TIR_VECTORIZED, NULL);
}

Item step_bind(Schedule *schedule, const Item *given)
{
    const char *axis = tir_as_string(&schedule->reader, given[1]);
    if (!tir_is_thread_axis(axis))
        refuse_step(schedule, NULL, "'%s' is not a thread axis, such as blockIdx.x, threadIdx.y or vthread",
                    axis);
    return set_kind(given_parallel_loop(schedule, given[0], strncmp(axis, "threadIdx", 9) == 0), TIR_THREAD,
                    axis);
}

Item step_unroll(Schedule *schedule, const Item *given)
{
    return set_kind(given_loop(schedule, given[0]), TIR_UNROLLED, NULL);
}
