/* compute_inline and reverse_compute_inline: each removes a block, and the buffer between it and another. */
#include "tensorir/schedule/schedule.h"

typedef struct Inlining {
    Schedule *schedule;
    TirStmt *block;
    TirBuffer *buffer;
    TirExpr *element, *replacement; /* what stands for a load of the buffer, and in terms of which element */
} Inlining;

static TirStmt *only_store(Schedule *schedule, TirStmt *block)
{
    const char *obstacle = why_not_complete(block, scope_of(schedule, block));
    if (obstacle != NULL)
        refuse_step(schedule, block, "is not a complete block: %s", obstacle);
    if (block->other.count > 0 || block->buffers.count > 0 || block->body.count != 1 ||
        block->body.items[0]->kind != TIR_STORE)
        refuse_step(schedule, block, block->other.count > 0 ? "has an init" : "is not just one store");
    FOR_EACH (loop, loops_round(block))
        if (tir_statement_uses(block->body.items[0], loop->target))
            refuse_step(schedule, block, "uses %s directly, not through an axis", mention(loop));
    require_pipeline(schedule, scope_of(schedule, block));
    return block->body.items[0];
}

static void require_plain_accesses(Schedule *schedule, TirStmt *scope, const TirBuffer *buffer)
{
    FOR_EACH (statement, tir_walk(scope)) {
        FOR_EACH (view, statement->buffers)
            if (view->source != NULL && view->source->buffer == buffer)
                refuse_step(schedule, statement, "has a view of %s", buffer->name);
        FOR_EACH (data, tir_find(statement->value, TIR_DATA))
            if (data->buffer == buffer)
                refuse_step(schedule, statement, "uses the raw address of %s", buffer->name);
    }
}

static void remove_buffer(TirStmt *scope, const TirBuffer *buffer)
{
    TirBuffers kept = {0};
    FOR_EACH (other, scope->buffers)
        if (other != buffer)
            LIST_PUSH(scope->context, &kept, other);
    scope->buffers = kept;
}

/* The block's axes in terms of `indices`, given that it touches `element` there. */
static TirExprs axes_at(const Inlining *inlining, TirExprs indices)
{
    TirExprs axes = tir_axis_variables(inlining->block), values = {0};
    TirExpr **solutions = tir_solve(inlining->element->operands, indices, axes, NULL);
    for (int i = 0; i < axes.count; i++) {
        int plain = tir_position(inlining->element->operands, axes.items[i]);
        solutions[i] = plain >= 0 ? indices.items[plain] : solutions[i];
        if (solutions[i] == NULL)
            refuse_step(inlining->schedule, inlining->block,
                        "touches %s, which is not one-to-one: it does not determine %s",
                        tir_expression_text(inlining->element), axes.items[i]->name);
        LIST_PUSH(inlining->block->context, &values, solutions[i]);
    }
    return values;
}

/* ---- Into the consumers ---- */

static TirExpr *inline_load(TirRewrite *rewrite, TirExpr *expr)
{
    const Inlining *inlining = rewrite->state;
    if (expr->op != TIR_ELEMENT || expr->buffer != inlining->buffer)
        return expr;
    return tir_substitute(inlining->replacement, tir_axis_variables(inlining->block),
                          axes_at(inlining, expr->operands));
}

Item step_compute_inline(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]), *store = only_store(schedule, block),
            *scope = scope_of(schedule, block);
    Inlining inlining = {schedule, block, store->target->buffer, store->target, store->value};
    require_not_output(schedule, block);
    require_plain_accesses(schedule, scope, inlining.buffer);
    (void)axes_at(&inlining, store->target->operands);
    remove_block(schedule, block);
    remove_buffer(scope, inlining.buffer);

    TirStmts readers = {0};
    FOR_EACH (reader, tir_walk_kind(scope, TIR_BLOCK)) {
        if (tir_region_of(reader->reads, inlining.buffer) != NULL) {
            reader->reads = (TirExprs){0};
            LIST_PUSH(schedule->context, &readers, reader);
        }
    }
    tir_rewrite_below(&(TirRewrite){.context = schedule->context, .finish = inline_load, .state = &inlining},
                      scope);
    for (int i = readers.count - 1; i >= 0; i--) /* inner blocks first */
        readers.items[i]->reads =
            tir_infer_regions(readers.items[i], TIR_READS, schedule->function->is_old_dialect);
    return NO_RESULT;
}

/* ---- Into the producer ---- */

static TirExpr *replace_load(TirRewrite *rewrite, TirExpr *expr)
{
    const Inlining *inlining = rewrite->state;
    return expr->op == TIR_ELEMENT && expr->buffer == inlining->buffer ? inlining->replacement : expr;
}

static TirExpr *with_load_as(Inlining *inlining, TirExpr *expr, TirExpr *replacement)
{
    inlining->replacement = replacement;
    return tir_rewrite(&(TirRewrite){.context = expr->context, .finish = replace_load, .state = inlining},
                       expr);
}

/* A block's store, at every point that the block runs at. */
static TirAccess all_written(Schedule *schedule, const TirStmt *block, TirExpr *element)
{
    TirRange *visited = points_visited(schedule, block);
    TirRewrite rewrite = {.context = schedule->context};
    TirAccess write = {.is_write = true};
    for (int i = 0; i < block->axes.count; i++) {
        LIST_PUSH(schedule->context, &write.loops,
                  tir_renew(&rewrite, block->axes.items[i].variable, "point"));
        write.loops.items[i]->range = visited[i];
    }
    write.element = tir_rewrite(&rewrite, element);
    return write;
}

static TirStmt *only_producer(Schedule *schedule, TirStmt *block, Inlining *inlining)
{
    TirStmt *scope = scope_of(schedule, block);
    TirStmts producers = producers_of(schedule, block);
    if (producers.count != 1)
        refuse_step(schedule, block, "has %d producers, and needs exactly one", producers.count);
    TirStmt *producer = producers.items[0], *store = producer->body.items[producer->body.count - 1];
    const char *obstacle = why_not_complete(producer, scope);
    if (obstacle != NULL)
        refuse_step(schedule, producer, "is not a complete block: %s", obstacle);
    if (store->kind != TIR_STORE || producer->writes.count != 1 ||
        tir_walk_kind(producer, TIR_STORE).count != 1 + producer->other.count)
        refuse_step(schedule, producer, "is not just one store");
    require_not_output(schedule, producer);
    inlining->buffer = store->target->buffer;
    require_plain_accesses(schedule, scope, inlining->buffer);
    FOR_EACH (reader, users_of(scope, inlining->buffer, TIR_READS))
        if (reader != block)
            refuse_step(schedule, reader, "reads %s too", inlining->buffer->name);
    FOR_EACH (read, accesses_within(scope, block, inlining->buffer, TIR_READS)) {
        TirAccess write = all_written(schedule, producer, store->target);
        TirImage wanted = tir_reach(read);
        bool is_inside = true;
        for (int axis = 0; axis < wanted.sides.count; axis++)
            is_inside &= tir_prove_within(wanted.sides.items[axis].range,
                                          tir_index_range(tir_whole(inlining->buffer)->operands.items[axis]));
        if (!is_inside || !tir_covers(write, read))
            refuse_step(schedule, block, "runs at points that %s does not cover", mention(producer));
    }
    return producer;
}

Item step_reverse_compute_inline(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]), *consumer = only_store(schedule, block);
    Inlining inlining = {schedule, block};
    TirStmt *producer = only_producer(schedule, block, &inlining),
            *store = producer->body.items[producer->body.count - 1];
    FOR_EACH (load,
              tir_join(tir_find(consumer->value, TIR_ELEMENT), tir_find(consumer->target, TIR_ELEMENT))) {
        if (load->buffer == inlining.buffer && inlining.element != NULL &&
            !tir_same_lists(load->operands, inlining.element->operands))
            refuse_step(schedule, block, "loads %s at more than one index", load->buffer->name);
        inlining.element = load->buffer == inlining.buffer ? load : inlining.element;
    }
    if (inlining.element == NULL || (producer->other.count > 0 && consumer->value != inlining.element))
        refuse_step(schedule, block, "cannot be folded into the store of %s", mention(producer));

    /* The producer now runs only where the consumer did. */
    TirExprs axes = tir_axis_variables(block), values = axes_at(&inlining, store->target->operands);
    TirRange *visited = points_visited(schedule, block);
    TirExpr *condition = NULL;
    for (int i = 0; i < axes.count; i++)
        condition = tir_and(condition, keep_between(values.items[i], visited[i].start, tir_end(visited[i])));
    for (int axis = 0; axis < store->target->operands.count; axis++)
        condition = tir_and(
            condition, tir_simplify(tir_binary(
                           TIR_EQUAL, tir_substitute(inlining.element->operands.items[axis], axes, values),
                           store->target->operands.items[axis])));
    condition = tir_substitute(condition, tir_axis_variables(producer), tir_bindings(producer));
    producer->value = tir_and(NULL, tir_simplify(tir_and(producer->value, condition)));

    TirExpr *target =
        tir_simplify(tir_substitute(with_load_as(&inlining, consumer->target, store->value), axes, values));
    FOR_EACH (each, tir_walk_kind(producer, TIR_STORE)) {
        TirExpr *produced = with_load_as(&inlining, each->value, target);
        each->value = with_load_as(&inlining, tir_substitute(consumer->value, axes, values), produced);
        each->target = target;
    }
    infer_regions_again(schedule, producer);
    remove_buffer(scope_of(schedule, block), inlining.buffer);
    remove_block(schedule, block);
    return NO_RESULT;
}
