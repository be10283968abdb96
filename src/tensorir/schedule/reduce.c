/* The primitives that take a reduction apart: its init from its update, or one stage into two. */
#include "tensorir/schedule/schedule.h"

static void require_reduction(Schedule *schedule, const TirStmt *block)
{
    const char *obstacle = why_not_reduction(block, scope_of(schedule, block));
    if (obstacle != NULL)
        refuse_step(schedule, block, "is not a reduction block: %s", obstacle);
}

static void require_reduces_once(Schedule *schedule, const TirStmt *block, TirExprs loops)
{
    if (!tir_reduces_once(block, loops))
        refuse_step(schedule, block,
                    "runs more than once at some point, or does not start where its init runs");
}

/* Copies loops, mapping each variable to a new one. The copies are empty until `nest_copies`. */
static TirStmts copy_loops(TirRewrite *rewrite, TirStmts loops, const char *suffix)
{
    TirStmts copies = {0};
    FOR_EACH (loop, loops) {
        TirStmt *copy = COPY_ARRAY(loop->context, TirStmt, loop, 1);
        copy->id = 0;
        copy->target = tir_renew(rewrite, loop->target,
                                 string_printf(loop->context, "%s%s", loop->target->name, suffix));
        LIST_PUSH(loop->context, &copies, copy);
    }
    return copies;
}

static TirStmt *nest_copies(TirStmts loops, TirStmt *inner)
{
    for (int i = loops.count - 1; i >= 0; i--) {
        loops.items[i]->body = tir_only(inner);
        inner = loops.items[i];
    }
    return inner;
}

TirStmt *take_out_init(Schedule *schedule, TirStmt *block, TirStmts loops)
{
    Context *context = schedule->context;
    TirExprs spatial = tir_loops_feeding(block, tir_loop_variables(loops), TIR_SPATIAL), dropped = {0};
    TirStmts kept = {0};
    FOR_EACH (loop, loops) {
        if (tir_position(spatial, loop->target) >= 0)
            LIST_PUSH(context, &kept, loop);
        else
            LIST_PUSH(context, &dropped, loop->target);
    }
    TirRewrite rewrite = {.context = context};
    FOR_EACH (variable, dropped)
        tir_map(&rewrite, variable, tir_rewrite(&rewrite, variable->range.start));
    TirStmts copies = copy_loops(&rewrite, kept, "_init");

    TirStmt init = *block;
    init.name = string_printf(context, "%s_init", block->name);
    init.body = block->other;
    init.other = (TirStmts){0};
    init.axes = (TirAxes){0};
    init.buffers = (TirBuffers){0};
    FOR_EACH (axis, block->axes) {
        if (axis.kind == TIR_SPATIAL)
            LIST_PUSH(context, &init.axes, axis);
        else
            tir_map(&rewrite, axis.variable, axis.variable->range.start);
    }
    FOR_EACH (buffer, block->buffers) {
        FOR_EACH (access, tir_actual_accesses(context, init.body))
            if (access.element->buffer == buffer && buffer->source == NULL)
                refuse_step(schedule, block, "uses its own buffer %s in its init", buffer->name);
        if (buffer->source != NULL)
            LIST_PUSH(context, &init.buffers, buffer);
    }
    TirStmt *copy = tir_copy(&rewrite, &init);
    copy->value = tir_and(NULL, tir_simplify(copy->value));
    infer_regions_again(schedule, copy);

    block->other = (TirStmts){0};
    FOR_EACH (region, block->writes)
        if (tir_region_of(block->reads, region->buffer) == NULL)
            block->reads = tir_join(TIR_LIST(region), block->reads);
    return nest_copies(copies, copy);
}

Item step_decompose_reduction(Schedule *schedule, const Item *given)
{
    TirStmt *block = given_block(schedule, given[0]), *loop = given_loop(schedule, given[1]);
    TirStmts loops = loops_round(block), inner = {0};
    if (!is_among_statements(loops, loop))
        refuse_step(schedule, loop, "does not enclose %s", mention(block));
    require_reduction(schedule, block);
    FOR_EACH (each, loops) {
        if (tir_encloses(loop, each))
            LIST_PUSH(schedule->context, &inner, each);
        else if (tir_loops_feeding(block, TIR_LIST(each->target), TIR_REDUCE).count > 0)
            refuse_step(
                schedule, each,
                "feeds a reduction axis and encloses %s, so the init would run again at each of its steps",
                mention(loop));
    }
    for (const TirStmt *outer = block; outer != loop; outer = outer->parent)
        if (outer->parent->kind != TIR_LOOP)
            refuse_step(schedule, block, "is under a condition inside %s", mention(loop));
    require_reduces_once(schedule, block, tir_loop_variables(inner));
    FOR_EACH (access, tir_actual_accesses(schedule->context, block->other))
        if (!access.is_write && users_of(loop, access.element->buffer, TIR_WRITES).count > 0)
            refuse_step(schedule, block, "reads %s in its init, which is written under %s",
                        access.element->buffer->name, mention(loop));

    TirStmt *nest = take_out_init(schedule, block, inner);
    block->name = string_printf(schedule->context, "%s_update", block->name);
    tir_splice(schedule->context, tir_siblings(loop), tir_place(loop), 0, tir_only(nest));
    return handle_of(schedule, tir_walk_kind(nest, TIR_BLOCK).items[0]);
}

/* ---- rfactor ---- */

typedef struct Factoring {
    Schedule *schedule;
    TirStmt *block, *loop;
    TirStmts loops;
    TirExprs others; /* the reduction loops that the first stage runs in full */
    TirReduction reduction;
    TirBuffers partials;
    int axis;
} Factoring;

static void check_factoring(Factoring *factoring)
{
    Schedule *schedule = factoring->schedule;
    TirStmt *block = factoring->block;
    TirExprs variables = tir_loop_variables(factoring->loops);
    TirExprs spatial = tir_loops_feeding(block, variables, TIR_SPATIAL),
             reducing = tir_loops_feeding(block, variables, TIR_REDUCE);
    if (factoring->loop->loop_kind != TIR_SERIAL)
        refuse_step(schedule, factoring->loop, "is not serial");
    if (tir_position(spatial, factoring->loop->target) >= 0)
        refuse_step(schedule, factoring->loop, "feeds a spatial axis of %s", mention(block));
    if (!tir_is_constant(factoring->loop->target->range.start, 0) ||
        tir_uses_any(factoring->loop->target->range.extent, variables))
        refuse_step(schedule, factoring->loop, "does not start at 0, or has an extent that varies");
    if (blocks_in(factoring->loops.items[0]).items[0] != block)
        refuse_step(schedule, block, "is not the first block under the outermost loop");
    bool is_reducing = false;
    FOR_EACH (loop, factoring->loops) {
        bool reduces = tir_position(reducing, loop->target) >= 0;
        if (reduces && tir_position(spatial, loop->target) >= 0)
            refuse_step(schedule, loop, "feeds a spatial and a reduction axis at once");
        is_reducing |= reduces;
        if (is_reducing && loop->body.count != 1)
            refuse_step(schedule, loop, "is part of the reduction, but holds more than %s", mention(block));
        if (reduces && loop != factoring->loop)
            LIST_PUSH(schedule->context, &factoring->others, loop->target);
    }
    require_reduces_once(schedule, block, variables);
    const char *obstacle = tir_match_reduction(block, &factoring->reduction);
    if (obstacle == NULL && !tir_same_lists(factoring->reduction.initials, factoring->reduction.identities))
        obstacle = "its init is not the identity of its reducer";
    if (obstacle != NULL)
        refuse_step(schedule, block, "cannot be split in two stages: %s", obstacle);
}

static TirExprs with_inserted(TirExprs list, int position, TirExpr *item)
{
    TirExprs result = tir_join(tir_list(list.items, position), TIR_LIST(item));
    return tir_join(result, tir_list(LIST_FROM(list, position), list.count - position));
}

static TirExprs partials_at(const Factoring *factoring, TirExprs indices, TirExpr *factor)
{
    TirExprs elements = {0};
    FOR_EACH (buffer, factoring->partials)
        LIST_PUSH(buffer->context, &elements,
                  tir_element(buffer, with_inserted(indices, factoring->axis, factor)));
    return elements;
}

static TirExpr *add_axis_for(TirStmt *block, TirExpr *loop, TirAxisKind kind)
{
    TirAxis axis = {tir_counter(string_printf(block->context, "v%s", loop->name), loop->range.extent), kind,
                    loop};
    axis.variable->range = loop->range;
    LIST_PUSH(block->context, &block->axes, axis);
    return axis.variable;
}

/* In the first stage the loop is spatial. An axis that it fed gives way to one for each of its loops. */
static TirStmt *first_stage(const Factoring *factoring)
{
    Context *context = factoring->schedule->context;
    const TirStmt *old = factoring->block;
    TirStmt *block = tir_block(context, string_printf(context, "%s_rf", old->name), old->span);
    TirRewrite axes = {.context = context}, loops = {.context = context};
    TirExpr *factor = add_axis_for(block, factoring->loop->target, TIR_SPATIAL);
    tir_map(&loops, factoring->loop->target, factor);
    FOR_EACH (axis, old->axes) {
        if (!tir_uses(axis.binding, factoring->loop->target)) {
            LIST_PUSH(context, &block->axes, axis);
            continue;
        }
        FOR_EACH (loop, tir_find(axis.binding, TIR_VARIABLE))
            if (tir_position(factoring->others, loop) >= 0 && tir_rewrite(&loops, loop) == loop)
                tir_map(&loops, loop, add_axis_for(block, loop, TIR_REDUCE));
        tir_map(&axes, axis.variable, tir_rewrite(&loops, axis.binding));
    }
    const TirReduction *reduction = &factoring->reduction;
    TirExprs targets = partials_at(factoring, reduction->targets.items[0]->operands, factor);
    TirExprs operands = tir_rewrite_all(&axes, reduction->operands);
    block->value = old->value;
    block->attributes = old->attributes;
    block->other =
        has_axis(block, TIR_REDUCE) ? tir_store_all(targets, reduction->identities) : (TirStmts){0};
    block->body = has_axis(block, TIR_REDUCE) ? tir_fold_into(reduction, targets, operands)
                                              : tir_store_all(targets, operands);
    infer_regions_again(factoring->schedule, block);

    TirRewrite fresh = {.context = context};
    TirStmts copies = copy_loops(&fresh, factoring->loops, "");
    return nest_copies(copies, tir_copy(&fresh, block));
}

/* The old block keeps its place, and reduces the partial results over the loop alone. */
static void second_stage(const Factoring *factoring)
{
    TirStmt *block = factoring->block;
    const TirReduction *reduction = &factoring->reduction;
    TirAxes old = block->axes;
    block->axes = (TirAxes){0};
    TirExpr *factor = add_axis_for(block, factoring->loop->target, TIR_REDUCE);
    FOR_EACH (axis, old)
        if (axis.kind == TIR_SPATIAL)
            LIST_PUSH(block->context, &block->axes, axis);
    block->value = tir_and(NULL, tir_at_start(block->value, factoring->others));
    block->other = tir_store_all(reduction->targets, reduction->initials);
    block->body = tir_fold_into(reduction, reduction->targets,
                                partials_at(factoring, reduction->targets.items[0]->operands, factor));
    infer_regions_again(factoring->schedule, block);
    FOR_EACH (loop, factoring->loops)
        if (tir_position(factoring->others, loop->target) >= 0)
            tir_replace(loop, loop->body);
}

Item step_rfactor(Schedule *schedule, const Item *given)
{
    TirStmt *loop = given_loop(schedule, given[0]), *scope = scope_of(schedule, loop);
    TirStmts blocks = blocks_in(loop);
    if (blocks.count != 1)
        refuse_step(schedule, loop, "has %d blocks under it, and needs exactly one", blocks.count);
    Factoring factoring = {schedule, blocks.items[0], loop, loops_round(blocks.items[0])};
    require_pipeline(schedule, scope);
    require_reduction(schedule, factoring.block);
    check_factoring(&factoring);
    int64_t axis = tir_as_integer(&schedule->reader, given[1]);
    int rank = factoring.reduction.targets.items[0]->operands.count;
    if (axis < -rank - 1 || axis > rank)
        refuse_step(schedule, factoring.block,
                    "has an output of rank %d, so factor_axis must be from %d to %d", rank, -rank - 1, rank);
    factoring.axis = (int)(axis < 0 ? axis + rank + 1 : axis);
    FOR_EACH (target, factoring.reduction.targets) {
        const TirBuffer *output = target->buffer;
        TirBuffer *partial = tir_buffer(
            schedule->context, string_printf(schedule->context, "%s_rf", output->name), output->dtype,
            with_inserted(output->shape, factoring.axis, loop->target->range.extent), output->scope);
        partial->span = output->span;
        LIST_PUSH(schedule->context, &factoring.partials, partial);
        LIST_PUSH(schedule->context, &scope->buffers, partial);
    }
    TirStmt *nest = first_stage(&factoring), *outermost = factoring.loops.items[0];
    tir_splice(schedule->context, tir_siblings(outermost), tir_place(outermost), 0, tir_only(nest));
    second_stage(&factoring);
    return handle_of(schedule, tir_walk_kind(nest, TIR_BLOCK).items[0]);
}
