/* Finds the stages of a function, and decides which of them share a kernel. */
#include "tensorir/lower/stage.h"

#include <math.h>
#include <string.h>

enum {
    MAX_COPIED_NODES = 64,   /* of an expression that is inlined more than once */
    LONG_REDUCTION = 1 << 14 /* steps that are worth a program of their own */
};

double estimate_points(TirExprs axes)
{
    double points = 1;
    FOR_EACH (axis, axes)
        points *= axis->range.extent->op == TIR_INTEGER ? (double)axis->range.extent->integer : 4096;
    return points;
}

TirExprs stage_loads(const Stage *stage)
{
    TirExprs loads = {0};
    FOR_EACH (value, tir_join(stage->values, stage->initials))
        loads = tir_join(loads, tir_find(value, TIR_ELEMENT));
    return loads;
}

static TirExprs stage_axes(const Stage *stage)
{
    return tir_join(stage->spatial, stage->reducing);
}

void rewrite_stage(TirRewrite *rewrite, Stage *stage)
{
    stage->targets = tir_rewrite_all(rewrite, stage->targets);
    stage->values = tir_rewrite_all(rewrite, stage->values);
    stage->initials = tir_rewrite_all(rewrite, stage->initials);
    stage->condition = tir_rewrite(rewrite, stage->condition);
}

static Piece piece_of(Stage *stage)
{
    TirStmt *uses = tir_block(stage->targets.items[0]->context, "", stage->span);
    uses->body = tir_store_all(stage->targets, stage->values);
    uses->reads = stage_loads(stage);
    return (Piece){uses, stage};
}

/* ---- Inlining ---- */

typedef struct Inlining {
    const Stage *stage;
    int copies;
    bool has_failed;
} Inlining;

static TirExpr *inline_load(TirRewrite *rewrite, TirExpr *expr)
{
    Inlining *inlining = rewrite->state;
    const Stage *stage = inlining->stage;
    if (expr->op != TIR_ELEMENT || expr->buffer != stage->targets.items[0]->buffer)
        return expr;
    TirExpr **solutions = tir_solve(stage->targets.items[0]->operands, expr->operands, stage->spatial, NULL);
    for (int i = 0; i < stage->spatial.count; i++)
        inlining->has_failed |= solutions[i] == NULL;
    inlining->copies++;
    return inlining->has_failed ? expr
                                : tir_substitute(stage->values.items[0], stage->spatial,
                                                 tir_list(solutions, stage->spatial.count));
}

/* A stage goes into its readers unless they would work each value out many times, as a product's do. */
static bool inline_stage(const Lowering *lowering, Pieces pieces, int at)
{
    const Stage *stage = pieces.items[at].stage;
    if (stage == NULL || stage->reduction != NULL || stage->targets.count != 1)
        return false;
    TirExpr *target = stage->targets.items[0], *value = stage->values.items[0];
    bool is_copy = (value->op == TIR_CAST ? value->operands.items[0] : value)->op == TIR_ELEMENT ||
                   value->operands.count == 0;
    if (tir_is_parameter(lowering->function, target->buffer) ||
        touches(pieces.items[at].statement, target->buffer, TIR_READS) ||
        !tir_covers((TirAccess){target, .loops = stage->spatial}, (TirAccess){tir_whole(target->buffer)}))
        return false;
    Inlining inlining = {stage};
    Stage *rewritten = NEW_ARRAY(lowering->context, Stage, pieces.count);
    for (int i = 0; i < pieces.count; i++) {
        Piece other = pieces.items[i];
        FOR_EACH (load, i > at ? stage_loads(stage) : (TirExprs){0})
            if (touches(other.statement, load->buffer, TIR_WRITES))
                return false;
        if (i == at || !touches(other.statement, target->buffer, TIR_TOUCHES))
            continue;
        if (i < at || other.stage == NULL || touches(other.statement, target->buffer, TIR_WRITES))
            return false;
        FOR_EACH (load, stage_loads(other.stage))
            if (load->buffer == target->buffer && !is_copy &&
                !tir_is_one_to_one(load->operands, stage_axes(other.stage), NULL))
                return false;
        rewritten[i] = *other.stage;
        rewrite_stage(&(TirRewrite){.context = lowering->context, .finish = inline_load, .state = &inlining},
                      &rewritten[i]);
    }
    if (inlining.has_failed || (inlining.copies > 1 && value->size > MAX_COPIED_NODES))
        return false;
    for (int i = 0; i < pieces.count; i++)
        if (rewritten[i].targets.count > 0)
            pieces.items[i] = piece_of(&rewritten[i]);
    return true;
}

/* ---- Joining axes ---- */

static bool has_plain_addresses(const Stage *stage, TirExpr *axis)
{
    FOR_EACH (element, tir_join(stage_loads(stage), stage->targets))
        FOR_EACH (part, tir_linear(tir_address(element), TIR_LIST(axis)).parts)
            if (part.digit != axis)
                return false;
    return true;
}

static TirExprs with_pair_as(TirExprs axes, TirExpr *outer, TirExpr *inner, TirExpr *joined)
{
    TirExprs result = {0};
    FOR_EACH (axis, axes)
        if (axis != outer)
            LIST_PUSH(axis->context, &result, axis == inner ? joined : axis);
    return result;
}

/* Makes one axis of neighbours that every access walks as one, such as the rows and columns of a whole array,
 * and of neighbours that are both among `regardless`. */
static TirExprs join_axes(Stages stages, TirExprs axes, TirExprs regardless)
{
    for (int i = axes.count - 1; i > 0; i--) {
        TirExpr *outer = axes.items[i - 1], *inner = axes.items[i];
        TirExpr *extent = product_of_all(outer->context, TIR_LIST(outer->range.extent, inner->range.extent));
        TirExpr *joined = tir_counter(
            inner->name, tir_bounds(extent).high <= INT32_MAX ? tir_cast(TILEC_INT32, extent) : extent);
        TirRewrite rewrite = {.context = outer->context};
        tir_map(&rewrite, outer, tir_binary(TIR_FLOOR_DIVIDE, joined, inner->range.extent));
        tir_map(&rewrite, inner, tir_binary(TIR_FLOOR_MODULO, joined, inner->range.extent));
        Stage *trials = NEW_ARRAY(outer->context, Stage, stages.count);
        bool joins = true;
        for (int at = 0; at < stages.count; at++) {
            trials[at] = *stages.items[at];
            rewrite_stage(&rewrite, &trials[at]);
            trials[at].spatial = with_pair_as(trials[at].spatial, outer, inner, joined);
            trials[at].reducing = with_pair_as(trials[at].reducing, outer, inner, joined);
            joins &= has_plain_addresses(&trials[at], joined);
        }
        joins |= tir_position(regardless, outer) >= 0 && tir_position(regardless, inner) >= 0;
        if (joins)
            regardless = with_pair_as(regardless, outer, inner, joined);
        for (int at = 0; joins && at < stages.count; at++)
            *stages.items[at] = trials[at];
        axes = joins ? with_pair_as(axes, outer, inner, joined) : axes;
    }
    return axes;
}

/* ---- Splitting long reductions ---- */

/* How many programs keep a device busy. It is fixed, so that sums come out the same on every machine. */
static double enough_programs(const Lowering *lowering)
{
    return lowering->target.is_gpu ? 1024 : 64;
}

/* Gives a reduction with few outputs a first stage that sums parts of it side by side. */
static Stage *split_reduction(Lowering *lowering, Stage *stage)
{
    Context *context = lowering->context;
    Contraction contraction;
    double outputs_per_program = find_contraction(stage, &contraction) ? 4096
                                 : reads_across_outputs(stage)         ? (lowering->target.is_gpu ? 64 : 1024)
                                                                       : 1;
    double programs = ceil(estimate_points(stage->spatial) / outputs_per_program);
    int longest = 0;
    for (int i = 0; i < stage->reducing.count; i++)
        if (estimate_points(TIR_LIST(stage->reducing.items[i])) >
            estimate_points(TIR_LIST(stage->reducing.items[longest])))
            longest = i;
    if (stage->reducing.count == 0 || !stage->reduction->commutes || 4 * programs > enough_programs(lowering))
        return NULL;
    TirExpr *axis = stage->reducing.items[longest], *extent = axis->range.extent;
    double steps = extent->op == TIR_INTEGER
                       ? estimate_points(stage->reducing) *
                             fmin(fmin(outputs_per_program, estimate_points(stage->spatial)), 256)
                       : INFINITY;
    int64_t parts = (int64_t)fmin(enough_programs(lowering) / programs, steps / LONG_REDUCTION);
    if (parts < 2)
        return NULL;
    TirExpr *grain = tir_like(extent, outputs_per_program == 1 && stage->reducing.count == 1 ? 1024 : 32);
    TirExpr *length = tir_simplify(
        tir_multiply(tir_divide_up(extent, tir_multiply(grain, tir_like(extent, parts))), grain));
    TirExpr *count = extent->op == TIR_INTEGER ? tir_divide_up(extent, length) : tir_like(extent, parts);
    if (tir_is_constant(count, 1))
        return NULL;

    Stage *first = COPY_ARRAY(context, Stage, stage, 1);
    TirExpr *part = tir_counter("part", count), *step = tir_counter(axis->name, length),
            *summed = tir_counter("part", count);
    TirRewrite rewrite = {.context = context};
    tir_map(&rewrite, axis, tir_add(tir_multiply(part, length), step));
    first->condition = tir_binary(TIR_LESS, axis, extent);
    rewrite_stage(&rewrite, first);
    first->reducing = with_pair_as(stage->reducing, NULL, axis, step);
    first->initials = stage->reduction->neutrals;
    first->guard = NULL;
    first->targets = stage->values = (TirExprs){0};
    bool leads = outputs_per_program > 1; /* the parts go where they do not break up runs of outputs */
    first->spatial =
        leads ? tir_join(TIR_LIST(part), stage->spatial) : tir_join(stage->spatial, TIR_LIST(part));
    TirExprs shape = {0};
    FOR_EACH (each, first->spatial)
        LIST_PUSH(context, &shape, each->range.extent);
    FOR_EACH (target, stage->targets) {
        TirBuffer *partial = tir_buffer(context, string_printf(context, "%s_parts", target->buffer->name),
                                        target->dtype, shape, "global");
        LIST_PUSH(context, &first->targets, tir_element(partial, first->spatial));
        LIST_PUSH(context, &stage->values,
                  tir_element(partial, with_pair_as(first->spatial, NULL, part, summed)));
    }
    stage->reducing = TIR_LIST(summed);
    return first;
}

/* ---- Pieces ---- */

/* Moves the root's own declarations out of the way. Returns false if a name there depends on memory, or is a
 * view, so that the statements cannot be taken one by one. */
static bool clear_root(TirFunction *function)
{
    TirStmt *root = function->root;
    TirStmts kept = {0};
    bool is_clear = true;
    FOR_EACH (statement, root->body) {
        FOR_EACH (buffer, statement->kind == TIR_ALLOCATE ? statement->buffers : (TirBuffers){0})
            is_clear &= tir_find(buffer_size(buffer), TIR_ELEMENT).count == 0;
        is_clear &= statement->kind != TIR_LET || !tir_reads_memory(statement->value);
    }
    FOR_EACH (buffer, root->buffers)
        is_clear &= buffer->source == NULL;
    FOR_EACH (statement, is_clear ? root->body : (TirStmts){0}) {
        if (statement->kind == TIR_LET)
            substitute_in(tir_only(root), statement->target, statement->value);
        else if (statement->kind == TIR_ALLOCATE)
            LIST_PUSH(root->context, &root->buffers, statement->buffers.items[0]);
        else
            LIST_PUSH(root->context, &kept, statement);
    }
    root->body = is_clear ? kept : root->body;
    return is_clear;
}

Pieces find_stages(Lowering *lowering)
{
    Context *context = lowering->context;
    bool may_raise =
        clear_root(lowering->function) && !lowering->target.is_tangled && !lowering->target.keeps_loops;
    Pieces pieces = {0}, result = {0};
    FOR_EACH (statement, lowering->function->root->body) {
        Stages stages = may_raise ? recognise_stages(lowering, statement) : (Stages){0};
        if (stages.count == 0)
            LIST_PUSH(context, &pieces, (Piece){statement});
        FOR_EACH (stage, stages) {
            const Stage *previous = pieces.count > 0 ? pieces.items[pieces.count - 1].stage : NULL;
            pieces.count -= previous != NULL && absorb_init(previous, stage);
            LIST_PUSH(context, &pieces, piece_of(stage));
        }
    }
    for (int i = 0; i < pieces.count; i++) {
        if (inline_stage(lowering, pieces, i)) {
            memmove(pieces.items + i, pieces.items + i + 1, (size_t)(--pieces.count - i) * sizeof(Piece));
            i--;
        }
    }
    FOR_EACH (piece, pieces) {
        Stage *stage = piece.stage, *first = NULL;
        if (stage != NULL && stage->reduction != NULL && stage->reduction->commutes) {
            (void)join_axes((Stages){&stage, 1}, stage->reducing, (TirExprs){0});
            first = split_reduction(lowering, stage);
        }
        if (first != NULL)
            LIST_PUSH(context, &result, piece_of(first));
        LIST_PUSH(context, &result, stage != NULL ? piece_of(stage) : piece);
    }
    return result;
}

/* ---- Groups ---- */

static TirExpr *written_by(const Group *group, const TirBuffer *buffer)
{
    FOR_EACH (stage, group->stages)
        if (tir_region_of(stage->targets, buffer) != NULL)
            return tir_region_of(stage->targets, buffer);
    return NULL;
}

/* Pairs the stage's spatial axes with the shared ones, by where it loads an element the group used. */
static void pair_axes(const Group *group, const Stage *stage, const TirExpr *used, const TirExpr *load,
                      TirRewrite *pairing)
{
    for (int i = 0; i < load->operands.count; i++) {
        TirExpr *theirs = tir_simplify(used->operands.items[i]),
                *ours = tir_simplify(load->operands.items[i]);
        if (tir_position(group->shared, theirs) >= 0 && tir_position(stage->spatial, ours) >= 0 &&
            tir_rewrite(pairing, ours) == ours && tir_same(ours->range.extent, theirs->range.extent))
            tir_map(pairing, ours, theirs);
    }
}

/* The stage in terms of the group's axes, if it can run in the same programs; else NULL. */
static Stage *join_group(const Lowering *lowering, const Group *group, const Stage *candidate)
{
    TirRewrite pairing = {.context = lowering->context};
    Contraction contraction;
    const Stage *leader = group->stages.items[0], *last = group->stages.items[group->stages.count - 1];
    FOR_EACH (load, stage_loads(candidate))
        if (written_by(group, load->buffer) != NULL)
            pair_axes(group, candidate, written_by(group, load->buffer), load, &pairing);
    FOR_EACH (load, stage_loads(candidate))
        FOR_EACH (used, stage_loads(leader))
            if (used->buffer == load->buffer)
                pair_axes(group, candidate, used, load, &pairing);
    Stage *stage = COPY_ARRAY(lowering->context, Stage, candidate, 1);
    rewrite_stage(&pairing, stage);
    stage->spatial = tir_rewrite_all(&pairing, candidate->spatial);
    TirExprs own = {0};
    FOR_EACH (axis, stage->spatial)
        if (tir_position(group->shared, axis) < 0)
            LIST_PUSH(lowering->context, &own, axis);
    FOR_EACH (axis, group->shared)
        if (tir_position(stage->spatial, axis) < 0)
            return NULL;
    bool has_loops = own.count + stage->reducing.count > 0;
    bool starves = estimate_points(group->shared) * 16 < enough_programs(lowering) &&
                   estimate_points(own) * estimate_points(stage->reducing) > LONG_REDUCTION;
    if (stage->spatial.count != group->shared.count + own.count ||
        last->spatial.count != group->shared.count || starves ||
        (own.count > 0 && stage->reduction != NULL) || find_contraction(stage, &contraction) ||
        (has_loops && (leader->reduction == NULL || find_contraction(leader, &contraction))))
        return NULL;
    FOR_EACH (load, stage_loads(stage)) {
        const TirExpr *written = written_by(group, load->buffer);
        if (written != NULL && !tir_same_lists(written->operands, load->operands))
            return NULL;
    }
    FOR_EACH (earlier, group->stages) {
        FOR_EACH (target, stage->targets)
            if (tir_region_of(tir_join(earlier->targets, stage_loads(earlier)), target->buffer) != NULL)
                return NULL;
        FOR_EACH (target, earlier->targets) /* an empty reduction leaves the caller's values to be read */
            if (earlier->guard != NULL && tir_is_parameter(lowering->function, target->buffer))
                return NULL;
    }
    return stage;
}

/* The axes that can together make a product's rows, as a convolution's batch and image do. Each row is then
 * found on its own, which costs little as long as the operand's elements lie side by side along the depth. */
static TirExprs gathered_rows(const Stage *stage)
{
    Contraction product;
    TirExprs rows = {0};
    if (!find_contraction(stage, &product) || product.left->op != TIR_ELEMENT ||
        nearest_axis(product.left, stage_axes(stage)) != product.depth)
        return rows;
    FOR_EACH (axis, stage->spatial)
        if (!tir_uses(product.right, axis))
            LIST_PUSH(axis->context, &rows, axis);
    return rows;
}

int raise_stages(Lowering *lowering, Pieces pieces, int first)
{
    Stage *stage = pieces.items[first].stage;
    Group group = {.shared = stage->spatial};
    while (stage != NULL) {
        LIST_PUSH(lowering->context, &group.stages, stage);
        int next = first + group.stages.count;
        stage = next < pieces.count && pieces.items[next].stage != NULL
                    ? join_group(lowering, &group, pieces.items[next].stage)
                    : NULL;
    }
    FOR_EACH (member, group.stages) {
        FOR_EACH (target, member->targets) {
            bool is_needed = tir_is_parameter(lowering->function, target->buffer);
            for (int i = first + group.stages.count; i < pieces.count; i++)
                is_needed |= touches(pieces.items[i].statement, target->buffer, TIR_TOUCHES);
            if (is_needed)
                LIST_PUSH(lowering->context, &group.kept, target->buffer);
        }
    }
    group.shared = join_axes(group.stages, group.shared, gathered_rows(group.stages.items[0]));
    if (group.kept.count > 0)
        add_tile_kernels(lowering, &group);
    return group.stages.count;
}
