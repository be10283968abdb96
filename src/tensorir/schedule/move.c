/* compute_at and reverse_compute_at: moves a block under a loop, to run over just what one iteration needs
 * of it, or gives to it.
 *
 * Both come down to one question. The other blocks use a box of a buffer in each iteration, and the block
 * touches that buffer at an index of its axes: over what ranges of its axes is the index in the box? */
#include "tensorir/schedule/schedule.h"

#include <stdlib.h>
#include <string.h>

typedef struct Move {
    Schedule *schedule;
    TirStmt *block, *loop, *scope;
    bool is_consumer;
    TirStmts partners; /* its consumers, or its producers */
    TirExprs axes;
    TirSide *sides; /* for each axis; no start until something bounds it */
} Move;

/* ---- The ranges of the axes ---- */

static TirExpr *floor_quotient(TirExpr *value, TirExpr *divisor)
{
    return tir_binary(TIR_FLOOR_DIVIDE, value, divisor);
}

/* A producer must run wherever any use needs it, and a consumer only where every input is ready. */
static void bound_axis(Move *move, int axis, TirSide side)
{
    TirSide *old = &move->sides[axis];
    side.range = (TirRange){tir_simplify(side.range.start), tir_simplify(side.range.extent)};
    if (old->range.start != NULL && !move->is_consumer)
        *old = (TirSide){tir_hull(old->range, side.range)};
    else if (old->range.start == NULL || tir_prove_within(side.range, old->range))
        *old = side;
}

/* Bounds the axes in `index`, each of whose values touches `width` elements, so that it meets `box`. */
static void bound_index(Move *move, TirExpr *index, TirExpr *width, TirSide box)
{
    TirLinear linear = tir_linear(index, move->axes);
    if (linear.parts.count == 0)
        return;
    /* The widest digit is bounded. The others run in full, and so widen what each of its values touches. */
    TirPart top = linear.parts.items[linear.parts.count - 1];
    TirRange rest = tir_relax(tir_subtract(index, tir_multiply(top.digit, top.stride)), move->axes);
    if (rest.start == NULL || top.stride->op != TIR_INTEGER)
        return;
    width = tir_offset(tir_add(width, rest.extent), -1);
    TirExpr *low = tir_subtract(box.range.start, rest.start),
            *high = tir_offset(tir_add(low, box.range.extent), -1);
    TirExpr *step = tir_like(index, llabs(top.stride->integer));
    low = tir_subtract(low, tir_binary(TIR_MAX, tir_subtract(width, step), tir_like(step, 0)));
    TirExpr *first = floor_quotient(low, step), *last = floor_quotient(high, step);
    TirSide side = {{first, tir_offset(tir_subtract(last, first), 1)}};
    if (top.stride->integer < 0)
        side.range.start = tir_subtract(tir_like(last, 0), last);
    if (top.stride->integer == 1 && tir_is_constant(tir_simplify(width), 1)) {
        side.lowest = box.lowest != NULL ? tir_subtract(box.lowest, rest.start) : NULL;
        side.limit = box.limit != NULL ? tir_subtract(box.limit, rest.start) : NULL;
    }
    int axis = tir_position(move->axes, top.digit);
    if (axis >= 0) {
        bound_axis(move, axis, side);
    } else if (top.digit->op == TIR_FLOOR_DIVIDE && top.digit->operands.items[1]->op == TIR_INTEGER) {
        TirExpr *divisor = top.digit->operands.items[1];
        TirSide wider = {{tir_multiply(side.range.start, divisor), tir_multiply(side.range.extent, divisor)}};
        bound_index(move, top.digit->operands.items[0], tir_like(index, 1), wider);
    }
}

static TirImage box_used(const Move *move, const TirBuffer *buffer)
{
    TirAccesses uses = {0};
    FOR_EACH (partner, move->partners)
        FOR_EACH (access,
                  accesses_within(move->loop, partner, buffer, move->is_consumer ? TIR_WRITES : TIR_READS))
            LIST_PUSH(buffer->context, &uses, access);
    if (uses.count == 0)
        return (TirImage){0};

    /* Shared memory serves all the threads of a block. */
    bool is_shared = strncmp(buffer->scope, "shared", 6) == 0;
    TirExprs threads = {0};
    for (TirStmt *loop = move->loop; loop != NULL && !move->is_consumer; loop = loop->parent)
        if (loop->loop_kind == TIR_THREAD && is_shared && strncmp(loop->name, "blockIdx", 8) != 0)
            threads = tir_join(TIR_LIST(loop->target), threads);
    for (int i = 0; i < uses.count; i++)
        uses.items[i].loops = tir_join(threads, uses.items[i].loops);

    TirImage box = tir_reach(uses.items[0]);
    TirExpr *hull = tir_footprint(uses);
    for (int axis = 0; (uses.count > 1 || !move->is_consumer) && axis < box.sides.count; axis++)
        box.sides.items[axis] = (TirSide){tir_index_range(hull->operands.items[axis])};
    return box;
}

static void bound_axes(Move *move)
{
    FOR_EACH (region, move->is_consumer ? move->block->reads : move->block->writes) {
        TirImage box = box_used(move, region->buffer);
        for (int axis = 0; axis < box.sides.count; axis++) {
            TirRange touched = tir_index_range(region->operands.items[axis]);
            bound_index(move, touched.start, touched.extent, box.sides.items[axis]);
        }
    }
}

/* ---- The new nest ---- */

static bool varies(TirExpr *expr)
{
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (variable->range.extent != NULL)
            return true;
    return false;
}

/* Loops keep a fixed extent where they can, and the predicate cuts off what sticks out. */
static TirRange loop_range(TirSide side, TirRange visited)
{
    TirRange range = side.range;
    if (range.start == NULL || (varies(range.extent) && tir_prove_within(visited, range)))
        return visited;
    if (!varies(range.start) && !varies(range.extent)) {
        TirExpr *start = tir_binary(TIR_MAX, range.start, visited.start);
        TirExpr *end = tir_binary(TIR_MIN, tir_end(range), tir_end(visited));
        return (TirRange){tir_simplify(start),
                          tir_simplify(tir_binary(TIR_MAX, tir_subtract(end, start), tir_like(end, 0)))};
    }
    return range;
}

static TirStmt *rebuild_nest(Move *move, bool keeps_unit_loops)
{
    TirStmt *block = move->block;
    TirRange *visited = points_visited(move->schedule, block);
    TirExprs loops = {0};
    block->value = NULL;
    for (int i = 0; i < block->axes.count; i++) {
        TirSide side = move->sides[i];
        TirRange range = loop_range(side, visited[i]);
        TirExpr *binding = tir_simplify_units(range.start);
        if (keeps_unit_loops || !tir_is_constant(range.extent, 1)) {
            TirExpr *loop = tir_counter(string_printf(block->context, "ax%d", loops.count),
                                        tir_simplify_units(range.extent));
            LIST_PUSH(block->context, &loops, loop);
            binding = tir_simplify(tir_add(binding, loop));
        }
        block->axes.items[i].binding = binding;
        block->value =
            tir_and(block->value, keep_between(binding, visited[i].start, tir_simplify(tir_end(visited[i]))));
        block->value = tir_simplify(tir_and(block->value, keep_between(binding, side.lowest, side.limit)));
    }
    return tir_nest(loops, block);
}

static int choose_position(const Move *move, int64_t index)
{
    int first = 0, last = move->loop->body.count;
    FOR_EACH (producer, producers_of(move->schedule, move->block))
        if (tir_encloses(move->loop, producer))
            first = MAX(first, tir_place(tir_child_toward(move->loop, producer)) + 1);
    FOR_EACH (consumer, consumers_of(move->schedule, move->block))
        if (tir_encloses(move->loop, consumer))
            last = MIN(last, tir_place(tir_child_toward(move->loop, consumer)));
    if (first > last || (index != -1 && index != -2 && (index < first || index > last)))
        refuse_step(move->schedule, move->loop, "has no legal place %lld: those from %d to %d are legal",
                    (long long)index, first, last);
    return index == -1 ? last : index == -2 ? first : (int)index;
}

/* A consumer that moves must still run at every point, and only after its inputs there are written. */
static void require_same_work(const Move *move, const TirRange *visited)
{
    TirStmt *block = move->block;
    FOR_EACH (producer, move->partners)
        FOR_EACH (region, producer->writes)
            FOR_EACH (read, accesses_within(move->loop, block, region->buffer, TIR_READS)) {
                TirAccess write = accesses_within(move->loop, producer, region->buffer, TIR_WRITES).items[0];
                read.condition = tir_and(read.condition, tir_reach(write).condition);
                if (!tir_covers(write, read))
                    refuse_step(move->schedule, block,
                                "would read parts of %s that an iteration of %s does not write",
                                region->buffer->name, mention(move->loop));
            }
    TirExprs loops = tir_loop_variables(loops_round(block));
    TirImage image = tir_image(tir_bindings(block), loops, block->value);
    for (int i = 0; i < block->axes.count; i++) {
        TirSide side = image.sides.items[i];
        if (!image.is_exact || image.condition != NULL || !tir_prove_within(visited[i], side.range) ||
            (side.lowest != NULL && !tir_prove_at_most(side.lowest, visited[i].start)) ||
            (side.limit != NULL && !tir_prove_at_most(tir_end(visited[i]), side.limit)))
            refuse_step(move->schedule, block, "would not run at every value of %s under %s",
                        move->axes.items[i]->name, mention(move->loop));
    }
    bool spans_iterations =
        tir_loops_feeding(block,
                          tir_join(tir_loop_variables(loops_round(move->loop)), TIR_LIST(move->loop->target)),
                          TIR_REDUCE)
            .count > 0;
    if (spans_iterations && !tir_reduces_once(block, loops))
        refuse_step(move->schedule, block, "would add the same values more than once under %s",
                    mention(move->loop));
}

static Item move_block(Schedule *schedule, const Item *given, bool is_consumer)
{
    TirStmt *block = given_block(schedule, given[0]), *loop = given_loop(schedule, given[1]);
    Move move = {
        schedule, block, loop, scope_of(schedule, block), is_consumer, .axes = tir_axis_variables(block)};
    if (scope_of(schedule, loop) != move.scope)
        refuse_step(schedule, block, "and %s are not in the same block scope", mention(loop));
    if (tir_encloses(loop, block))
        refuse_step(schedule, loop, "is an ancestor of %s already", mention(block));
    const char *not_complete = why_not_complete(block, move.scope),
               *not_reduction = why_not_reduction(block, move.scope);
    if (not_complete != NULL && not_reduction != NULL)
        refuse_step(schedule, block, "is neither a complete block (%s) nor a reduction block (%s)",
                    not_complete, not_reduction);
    require_pipeline(schedule, move.scope);
    if (!is_consumer)
        require_not_output(schedule, block);
    move.partners = is_consumer ? producers_of(schedule, block) : consumers_of(schedule, block);
    FOR_EACH (partner, move.partners)
        if (!tir_encloses(loop, partner))
            refuse_step(schedule, partner, "is outside %s, and this requires all the %s of %s to be under it",
                        mention(loop), is_consumer ? "producers" : "consumers", mention(block));
    if (move.partners.count == 0)
        refuse_step(schedule, block, "has no %s under %s", is_consumer ? "producer" : "consumer",
                    mention(loop));
    FOR_EACH (outer, loops_round(block))
        FOR_EACH (statement, block->body)
            if (tir_statement_uses(statement, outer->target))
                refuse_step(schedule, block, "uses %s directly, not through an axis", mention(outer));

    int position =
        choose_position(&move, tir_is_given(given[3]) ? tir_as_integer(&schedule->reader, given[3]) : -1);
    move.sides = NEW_ARRAY(schedule->context, TirSide, block->axes.count);
    bound_axes(&move);
    TirRange *visited = points_visited(schedule, block);
    TirStmt *nest = rebuild_nest(&move, given_flag(schedule, given[2], false));
    remove_block(schedule, block);
    tir_splice(schedule->context, &loop->body, position, 0, tir_only(nest));
    tir_link(schedule->function);
    if (is_consumer)
        require_same_work(&move, visited);
    return NO_RESULT;
}

Item step_compute_at(Schedule *schedule, const Item *given)
{
    return move_block(schedule, given, false);
}

Item step_reverse_compute_at(Schedule *schedule, const Item *given)
{
    return move_block(schedule, given, true);
}
