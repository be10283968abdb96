/* Reads a nest that has no schedule as stages. A loop round several statements is first given to each of
 * them, so these three all come to one product:
 *
 *     with T.init(): C[i, j] = 0       C[i, j] = 0                  total = 0.0
 *     C[i, j] += ...                   for k in range(n):           for k in range(n):
 *                                          C[i, j] += ...               total += ...
 *                                                                   C[i, j] = total
 */
#include "tensorir/lower/stage.h"

/* ---- One stage ---- */

static bool read_stores(TirStmts body, Stage *stage)
{
    TirRewrite names = {.context = body.items[0]->context};
    FOR_EACH (statement, body) {
        if (statement->kind == TIR_LET && stage->targets.count == 0) {
            tir_map(&names, statement->target, tir_rewrite(&names, statement->value));
        } else if (statement->kind == TIR_STORE &&
                   tir_region_of(stage->targets, statement->target->buffer) == NULL) {
            LIST_PUSH(names.context, &stage->targets, tir_rewrite(&names, statement->target));
            LIST_PUSH(names.context, &stage->values, tir_rewrite(&names, statement->value));
        } else {
            return false;
        }
    }
    return stage->targets.count > 0;
}

/* Whether a condition holds just where all the loops are at their starts. */
static bool is_first_step(TirExpr *condition, TirExprs loops)
{
    TirExpr *wanted = NULL;
    FOR_EACH (loop, loops)
        wanted = tir_and(wanted, tir_binary(TIR_EQUAL, loop, loop->range.start));
    return tir_same(tir_simplify_units(condition), tir_simplify_units(wanted));
}

/* An update with no init goes on from what is there, unless it opens with `if k == 0: C[i] = ...`. */
static bool read_accumulation(TirStmts body, TirExprs loops, Stage *stage, TirRewrite *bindings)
{
    TirStmt *first = body.items[0], *last = body.items[body.count - 1];
    bool has_init = first->kind == TIR_IF && first->body.count == 1 && first->other.count == 0;
    if (last->kind != TIR_STORE)
        return false;
    TirStmt *block = tir_block(last->context, "", last->span);
    block->body = (TirStmts){LIST_FROM(body, has_init), body.count - has_init};
    block->other = has_init ? first->body : tir_only(tir_store(last->target, tir_like(last->target, 0)));
    TirReduction *reduction = NEW(block->context, TirReduction);
    if (tir_match_reduction(block, reduction) != NULL)
        return false;
    *stage = (Stage){.targets = reduction->targets,
                     reduction->operands,
                     reduction,
                     has_init ? reduction->initials : reduction->targets};
    FOR_EACH (loop, loops)
        if (!tir_uses(tir_rewrite(bindings, stage->targets.items[0]), loop))
            LIST_PUSH(block->context, &stage->reducing, loop);
    return stage->reducing.count > 0 &&
           (!has_init || is_first_step(tir_rewrite(bindings, first->value), stage->reducing));
}

static bool read_statements(TirStmts body, TirExprs loops, Stage *stage, TirRewrite *bindings)
{
    if (read_accumulation(body, loops, stage, bindings))
        return true;
    *stage = (Stage){0};
    return read_stores(body, stage);
}

/* A block whose bindings add loops together has been scheduled, and is left as it is written. */
static bool read_block(TirStmt *block, TirExprs loops, Stage *stage, TirRewrite *bindings)
{
    FOR_EACH (axis, block->axes) {
        if (tir_linear(axis.binding, loops).parts.count > 1 || tir_reads_memory(axis.binding))
            return false;
        tir_map(bindings, axis.variable, axis.binding);
    }
    if (block->value != NULL || block->buffers.count > 0)
        return false;
    if (block->other.count == 0)
        return read_statements(block->body, loops, stage, bindings);
    TirReduction *reduction = NEW(block->context, TirReduction);
    if (tir_match_reduction(block, reduction) != NULL || !tir_reduces_once(block, loops))
        return false;
    *stage = (Stage){.reducing = tir_loops_feeding(block, loops, TIR_REDUCE),
                     reduction->targets,
                     reduction->operands,
                     reduction,
                     reduction->initials};
    return true;
}

/* Each point must have elements of its own, and may read no other point's. */
static bool is_well_formed(const Stage *stage)
{
    FOR_EACH (target, stage->targets)
        if (tir_find(target, TIR_ELEMENT).count > 1 || tir_uses_any(target, stage->reducing) ||
            !tir_is_one_to_one(target->operands, stage->spatial, NULL))
            return false;
    FOR_EACH (initial, stage->initials)
        if (tir_uses_any(initial, stage->reducing))
            return false;
    FOR_EACH (load, stage_loads(stage)) {
        const TirExpr *target = tir_region_of(stage->targets, load->buffer);
        if (target != NULL && (stage->targets.count > 1 || !tir_same_lists(load->operands, target->operands)))
            return false;
    }
    return true;
}

static Stage *read_stage(TirStmt *nest)
{
    Context *context = nest->context;
    TirRewrite meanings = {.context = context}, bindings = {.context = context};
    TirExprs loops = {0};
    TirStmts body = tir_only(nest);
    for (; body.count == 1 && body.items[0]->kind == TIR_LOOP; body = body.items[0]->body) {
        TirExpr *loop = body.items[0]->target, *extent = tir_simplify(loop->range.extent);
        if (body.items[0]->loop_kind != TIR_SERIAL || tir_uses_any(tir_end(loop->range), loops) ||
            !is_known_to_host(extent) || !is_known_to_host(loop->range.start) || tir_bounds(extent).high < 1)
            return NULL;
        TirExpr *axis = tir_is_constant(extent, 1) ? tir_like(loop, 0) : tir_counter(loop->name, extent);
        tir_map(&meanings, loop, tir_add(axis, loop->range.start));
        LIST_PUSH(context, &loops, loop);
    }
    Stage *stage = NEW(context, Stage);
    bool is_block = body.count == 1 && body.items[0]->kind == TIR_BLOCK;
    if (loops.count == 0 || body.count == 0 ||
        !(is_block ? read_block(body.items[0], loops, stage, &bindings)
                   : read_statements(body, loops, stage, &bindings)))
        return NULL;
    TirExprs reducing = stage->reducing;
    stage->reducing = (TirExprs){0};
    FOR_EACH (loop, loops) {
        FOR_EACH (axis, tir_find(tir_rewrite(&meanings, loop), TIR_VARIABLE)) {
            if (axis->range.extent == NULL)
                continue;
            LIST_PUSH(context, tir_position(reducing, loop) >= 0 ? &stage->reducing : &stage->spatial, axis);
            if (tir_position(reducing, loop) >= 0)
                stage->guard = tir_and(
                    stage->guard, tir_simplify(tir_binary(TIR_LESS, tir_like(axis, 0), axis->range.extent)));
        }
    }
    rewrite_stage(&bindings, stage);
    rewrite_stage(&meanings, stage);
    stage->span = body.items[0]->span;
    return is_well_formed(stage) ? stage : NULL;
}

/* ---- Several stages ---- */

/* Gives a loop to each of its statements, if its iterations are independent. Their own buffers get an axis
 * for it. Returns the nests and the allocations that result; a loop that must stay whole comes back alone. */
static TirStmts distribute(const Lowering *lowering, TirStmt *loop)
{
    if (loop->kind != TIR_LOOP || loop->loop_kind != TIR_SERIAL ||
        !tir_is_constant(loop->target->range.start, 0))
        return tir_only(loop);
    TirStmts parts = {0}, nests = {0};
    FOR_EACH (statement, loop->body) {
        if (statement->kind == TIR_LET && !tir_reads_memory(statement->value))
            substitute_in(loop->body, statement->target, statement->value);
        else
            tir_append(&parts, distribute(lowering, statement));
    }
    loop->body = parts;
    bool stays_whole = tir_walk_kind(loop, TIR_LOOP).count == 1 && tir_walk_kind(loop, TIR_BLOCK).count == 0;
    FOR_EACH (part, parts)
        stays_whole |= part->kind == TIR_LET;
    if (parts.count == 1 || stays_whole || !is_independent(lowering, loop, loop))
        return tir_only(loop);
    FOR_EACH (part, parts) {
        if (part->kind == TIR_ALLOCATE) {
            if (tir_uses(buffer_size(part->buffers.items[0]), loop->target))
                return tir_only(loop);
            widen_buffer(part->buffers.items[0], parts, loop->target, loop->target->range.extent);
        }
    }
    FOR_EACH (part, parts) {
        TirStmt *nest =
            part->kind == TIR_ALLOCATE
                ? part
                : tir_loop(tir_counter(loop->target->name, loop->target->range.extent), tir_only(part));
        substitute_in(nest->body, loop->target, nest->target);
        LIST_PUSH(loop->context, &nests, nest);
    }
    return nests;
}

bool absorb_init(const Stage *init, Stage *stage)
{
    TirExpr *target = stage->targets.items[0], *set = init->targets.items[0];
    TirAccess ours = {target, .loops = stage->spatial}, theirs = {set, .loops = init->spatial};
    if (init->reduction != NULL || init->targets.count != 1 || set->buffer != target->buffer ||
        stage->initials.count != 1 || !tir_same(stage->initials.items[0], target) ||
        !tir_covers(ours, theirs) || !tir_covers(theirs, ours))
        return false;
    TirExpr **solutions = tir_solve(set->operands, target->operands, init->spatial, NULL);
    stage->initials = TIR_LIST(
        tir_substitute(init->values.items[0], init->spatial, tir_list(solutions, init->spatial.count)));
    stage->guard = NULL;
    return true;
}

Stages recognise_stages(const Lowering *lowering, TirStmt *nest)
{
    Stages stages = {0};
    FOR_EACH (part, distribute(lowering, tir_copy(&(TirRewrite){.context = nest->context}, nest))) {
        if (part->kind == TIR_ALLOCATE)
            continue;
        Stage *stage = read_stage(part);
        if (stage == NULL)
            return (Stages){0};
        LIST_PUSH(nest->context, &stages, stage);
    }
    return stages;
}
