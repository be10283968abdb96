/* Reductions and scans.
 *
 * A reduction by one familiar op starts from that op's identity, and so takes its operand straight from the
 * loop that computes it. Any other combiner has no identity: its operands are put in memory first, and it
 * starts from their first elements. */
#include "base/bits.h"
#include "cpu/lowering.h"
#include "ir/evaluate.h"

static Run run_without_axis(const Run *run, int rank, int axis)
{
    Run reduced = *run;
    for (int i = axis; i < rank - 1; i++)
        reduced.index[i] = run->index[i + 1];
    reduced.axis = run->axis == axis ? NO_AXIS : run->axis - (run->axis > axis);
    return reduced;
}

static Value **combine(Lowering *lowering, const Op *op, Value *const *earlier, Value *const *later)
{
    Value **arguments = NEW_ARRAY(lowering->context, Value *, 2 * op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        arguments[i] = earlier[i];
        arguments[op->operand_count + i] = later[i];
    }
    return apply_block(lowering, op->blocks[0], arguments);
}

static Value **pick_in_each(Lowering *lowering, const Op *op, Value *const *vectors, const uint8_t *lanes)
{
    Value **picked = NEW_ARRAY(lowering->context, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        picked[i] = pick_lanes(lowering, vectors[i], vectors[i], lanes);
    return picked;
}

/* Folds the first `count` lanes of the vectors into scalars. */
static Value **fold_lanes(Lowering *lowering, const Op *op, Value **vectors, int count)
{
    for (int distance = count / 2; distance > 0; distance /= 2) {
        uint8_t lanes[MAX_LANES];
        for (int lane = 0; lane < lowering->lanes; lane++)
            lanes[lane] = (uint8_t)(lane ^ distance);
        vectors = combine(lowering, op, vectors, pick_in_each(lowering, op, vectors, lanes));
    }
    Value **scalars = NEW_ARRAY(lowering->context, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        scalars[i] =
            build_value(lowering->builder, OP_FIRST_LANE, element_type(lowering->context, vectors[i]->type),
                        1, &vectors[i], NO_ATTRIBUTES);
    return scalars;
}

/* Gives the results where `run` crosses the reduced axis. */
static void deliver(Scope *scope, const Op *op, const Run *run, Value *const *results)
{
    Lowering *lowering = scope->lowering;
    Run reduced = run_without_axis(run, op->operands[0]->type->rank, op->attributes.axis);
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        if (result->type->rank == 0)
            rewrite_as(&lowering->rewriter, result, results[i]);
        else
            write_view(scope, lowering->views[result->id], result->type, &reduced, results[i]);
    }
}

/* ---- By one op ---- */

/* A sum starts from +0, which lets it skip padding of +0. Only the sign of a sum of -0 alone is lost. */
static Value *starting_value(Lowering *lowering, const Op *op)
{
    const Type *type = element_type(lowering->context, op->results[0]->type);
    Opcode opcode = combiner_opcode(op);
    return build_bits(lowering->builder, type, opcode == OP_ADD ? 0 : identity_bits(opcode, type->dtype));
}

/* A reduction along the lanes. Where there are many rows, each leaves a vector in `waiting`, and a vector's
 * length of them are folded together, for a third of the shuffles. */
typedef struct RowFolding {
    const Op *op;
    Value *waiting;
    int axis; /* along which those rows follow each other */
} RowFolding;

static void start_accumulators(Nest *nest)
{
    const RowFolding *folding = nest->task;
    for (int i = 0; i < nest->state_count; i++)
        nest->state[i] = as_vector(nest->lowering, starting_value(nest->lowering, folding->op));
}

static void accumulate_along(Nest *nest, Scope *scope, const Run *run, int copy)
{
    Lowering *lowering = nest->lowering;
    const RowFolding *folding = nest->task;
    Value **accumulator = &nest->state[copy % nest->state_count],
          *elements = elements_at(scope, nest->inputs[0], run);
    if (scope->active != NULL)
        elements =
            build_select(lowering->builder, scope->active, elements, starting_value(lowering, folding->op));
    *accumulator = combine(lowering, folding->op, accumulator, &elements)[0];
}

/* Lane i is the fold of `count` waiting vectors' number `first + i % count`, or of a part of it. */
static Value *fold_waiting(Lowering *lowering, const RowFolding *folding, int first, int count)
{
    Builder *builder = lowering->builder;
    if (count == 1)
        return load_vector(
            lowering,
            build_offset(builder, folding->waiting, build_i64(builder, (int64_t)first * lowering->lanes)),
            NULL, NULL);
    Value *low = fold_waiting(lowering, folding, first, count / 2);
    Value *high = fold_waiting(lowering, folding, first + count / 2, count / 2);
    exchange_lanes(lowering, &low, &high, count / 2);
    return combine(lowering, folding->op, &low, &high)[0];
}

static void fold_among_rows(Nest *nest, Scope *scope, const Run *row)
{
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    const RowFolding *folding = nest->task;
    Value *index = row->index[folding->axis],
          *place = build_with_integer(builder, OP_AND, index, lowering->lanes - 1);
    store_vector(
        lowering,
        build_offset(builder, folding->waiting, build_with_integer(builder, OP_MUL, place, lowering->lanes)),
        NULL, nest->state[0], false);
    Value *is_last = build_binary(builder, OP_EQ, build_with_integer(builder, OP_ADD, index, 1),
                                  needed_extent(lowering, nest->needed, nest->shape, folding->axis));
    Guard if_complete =
        begin_guard(lowering, build_binary(builder, OP_OR, is_last,
                                           build_with_integer(builder, OP_EQ, place, lowering->lanes - 1)));
    Run rows = {.axis = folding->axis, .length = lowering->lanes};
    for (int axis = 0; axis < nest->shape->rank; axis++)
        rows.index[axis] =
            axis == folding->axis ? build_binary(builder, OP_SUB, index, place) : row->index[axis];
    deliver(scope, folding->op, &rows, (Value *[]){fold_waiting(lowering, folding, 0, lowering->lanes)});
    end_guard(lowering, if_complete);
}

static void fold_accumulators(Nest *nest, Scope *scope, const Run *row)
{
    Lowering *lowering = nest->lowering;
    const RowFolding *folding = nest->task;
    for (int count = nest->state_count / 2; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            nest->state[i] = combine(lowering, folding->op, &nest->state[i], &nest->state[i + count])[0];
    if (folding->waiting != NULL)
        fold_among_rows(nest, scope, row);
    else
        deliver(scope, folding->op, row,
                fold_lanes(lowering, folding->op, nest->state, MIN(row->length, lowering->lanes)));
}

static RowFolding plan_folding(Lowering *lowering, const Op *op)
{
    enum { MAX_ROW_VECTORS = 16 };
    const Type *type = op->operands[0]->type;
    RowFolding folding = {op, .axis = type->rank - 1};
    while (folding.axis >= 0 && (folding.axis == op->attributes.axis || type->shape[folding.axis] == 1))
        folding.axis--;
    if (folding.axis >= 0 && type->shape[folding.axis] >= lowering->lanes && dtype_bits(type->dtype) == 32 &&
        type->shape[op->attributes.axis] <= MAX_ROW_VECTORS * lowering->lanes)
        folding.waiting =
            allocate_scratch(lowering, type, (int64_t)lowering->lanes * lowering->lanes, lowering->position);
    return folding;
}

static void accumulate_across(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    const Op *op = nest->task;
    const Value *result = op->results[0];
    Run reduced = run_without_axis(run, nest->shape->rank, op->attributes.axis);
    Value *elements = elements_at(scope, nest->inputs[0], run);
    Value *so_far = read_view(scope, nest->lowering->views[result->id], result->type, &reduced);
    deliver(scope, op, run, combine(nest->lowering, op, &so_far, &elements));
}

static void reduce_by_op(Lowering *lowering, const Op *op, int axis)
{
    enum { MIN_VECTORS_PER_ACCUMULATOR = 4 };
    const Value *tile = op->operands[0];
    Opcode opcode = combiner_opcode(op);
    Value *start = starting_value(lowering, op);
    Nest nest = {lowering, tile->type, axis, 1, op->operands, tile, .visit = accumulate_across, .task = op};
    RowFolding folding;
    if (axis == op->attributes.axis) {
        folding = plan_folding(lowering, op);
        nest.task = &folding;
        int vectors = tile->type->shape[axis] / lowering->lanes;
        nest.state_count = MAX(MIN(vectors / MIN_VECTORS_PER_ACCUMULATOR, MAX_UNROLL), 1);
        nest.begin_row = start_accumulators;
        nest.visit = accumulate_along;
        nest.end_row = fold_accumulators;
        if (opcode != OP_ADD && opcode != OP_MUL && opcode != OP_XOR)
            nest.padding_visits = VISIT_PADDING_ONCE;
    } else {
        fill_view(lowering, lowering->views[op->results[0]->id], op->results[0]->type, start);
    }
    if (lowering->paddings[tile->id].scalar == start)
        nest.padding_visits = SKIP_PADDING;
    emit_nest(&nest);
}

/* ---- By any combiner ---- */

/* A walk along the op's axis through tiles in memory. Its lanes lie along that axis, across it, or
 * nowhere. */
typedef struct Walk {
    Lowering *lowering;
    const Op *op;
    const View **views;
    Scope *scope;
    Run run;
    Loops loops;
    int step, step_count; /* elements in one step along the op's axis, and steps */
} Walk;

static Walk begin_walk(Lowering *lowering, const Op *op, const View **views, int axis)
{
    Builder *builder = lowering->builder;
    const Type *shape = op->operands[0]->type;
    int steps[MAX_RANK] = {0};
    Walk walk = {lowering, op, views, open_scope(lowering, NULL), {.axis = axis, .length = 1}};
    if (axis != NO_AXIS) {
        steps[axis] = walk.run.length = MIN(shape->shape[axis], lowering->lanes);
        if (walk.run.length < lowering->lanes)
            walk.scope->active = lanes_below(lowering, build_i64(builder, walk.run.length));
    }
    walk.step = axis == op->attributes.axis ? walk.run.length : 1;
    walk.step_count = shape->shape[op->attributes.axis] / walk.step;
    steps[op->attributes.axis] = shape->shape[op->attributes.axis];
    walk.loops = begin_loops(lowering, shape, steps, op->operands[0], &walk.run);
    return walk;
}

/* Moves to a step, counted from where the op starts, and reads the tiles there. */
static Value **take_step(Walk *walk, Value *number)
{
    Builder *builder = walk->lowering->builder;
    const Op *op = walk->op;
    if (op->opcode == OP_SCAN && op->attributes.reverse)
        number = build_binary(builder, OP_SUB, build_i64(builder, walk->step_count - 1), number);
    walk->run.index[op->attributes.axis] = build_with_integer(builder, OP_MUL, number, walk->step);
    Value **elements = NEW_ARRAY(builder->context, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        elements[i] = read_view(walk->scope, walk->views[i], op->operands[i]->type, &walk->run);
    return elements;
}

/* Goes through every step; `visit` is given NULL for the state at the first. */
static Value **walk_steps(Walk *walk, Value **(*visit)(Walk *walk, Value **state, Value **elements))
{
    Builder *builder = walk->lowering->builder;
    Value **state = visit(walk, NULL, take_step(walk, build_i64(builder, 0)));
    if (walk->step_count == 1)
        return state;
    Loop loop =
        begin_loop(walk->lowering, build_i64(builder, walk->step_count - 1), walk->op->operand_count, state);
    Value **next = visit(walk, state, take_step(walk, build_with_integer(builder, OP_ADD, loop.index, 1)));
    for (int i = 0; i < walk->op->operand_count; i++)
        state[i] = next[i];
    end_loop(walk->lowering, &loop);
    return state;
}

static Value **reduce_step(Walk *walk, Value **state, Value **elements)
{
    return state != NULL ? combine(walk->lowering, walk->op, state, elements) : elements;
}

static void reduce_by_block(Lowering *lowering, const Op *op, int axis)
{
    const View **views = NEW_ARRAY(lowering->context, const View *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        const Value *tile = op->operands[i];
        views[i] = lowering->views[tile->id];
        if (views[i] == NULL || unit_axis(views[i], tile->type) != axis) {
            views[i] = allocate_view(lowering, tile->type, axis, lowering->position);
            store_tile(lowering, tile, views[i]);
        }
    }
    Walk walk = begin_walk(lowering, op, views, axis);
    Value **totals = walk_steps(&walk, reduce_step);
    deliver(walk.scope, op, &walk.run,
            axis == op->attributes.axis ? fold_lanes(lowering, op, totals, walk.step) : totals);
    end_loops(lowering, &walk.loops);
}

static int lane_axis_for(const Lowering *lowering, const Op *op)
{
    if (is_vectorisable(op->blocks[0]))
        return lane_axis_of(lowering, op->operands[0]);
    remark(lowering->context, op->span,
           "combines element by element, because its function is more than arithmetic and branches");
    return NO_AXIS;
}

void lower_reduce(Lowering *lowering, const Op *op)
{
    int axis = lane_axis_for(lowering, op);
    int kept_axis = run_without_axis(&(Run){.axis = axis}, 0, op->attributes.axis).axis;
    for (int i = 0; i < op->result_count && op->results[0]->type->rank > 0; i++)
        lowering->views[op->results[i]->id] = result_view(lowering, op->results[i], kept_axis);
    if (combiner_opcode(op) != OP_COUNT && axis != NO_AXIS)
        reduce_by_op(lowering, op, axis);
    else
        reduce_by_block(lowering, op, axis);
}

/* ---- Scans ---- */

/* Each round combines a lane with the one at twice the last round's distance before it. */
static Value **scan_lanes(Walk *walk, Value **vectors)
{
    Lowering *lowering = walk->lowering;
    Builder *builder = lowering->builder;
    bool reverse = walk->op->attributes.reverse;
    for (int distance = 1; distance < walk->step; distance *= 2) {
        uint8_t lanes[MAX_LANES];
        for (int lane = 0; lane < lowering->lanes; lane++)
            lanes[lane] = (uint8_t)((reverse ? lane + distance : lane - distance) & (lowering->lanes - 1));
        Value **combined =
            combine(lowering, walk->op, pick_in_each(lowering, walk->op, vectors, lanes), vectors);
        Value *is_low = lanes_below(lowering, build_i64(builder, reverse ? walk->step - distance : distance));
        for (int i = 0; i < walk->op->operand_count; i++)
            vectors[i] = build_select(builder, is_low, reverse ? combined[i] : vectors[i],
                                      reverse ? vectors[i] : combined[i]);
    }
    return vectors;
}

static Value **scan_step(Walk *walk, Value **state, Value **elements)
{
    const Op *op = walk->op;
    Value **own = scan_lanes(walk, elements), **totals = reduce_step(walk, state, own);
    for (int i = 0; i < op->operand_count; i++)
        write_view(walk->scope, walk->views[i], op->operands[i]->type, &walk->run, totals[i]);
    if (walk->run.axis != op->attributes.axis)
        return totals;
    /* The next state comes from this vector's own total, which keeps the shuffle off the chain between
     * steps. */
    uint8_t last[MAX_LANES];
    for (int lane = 0; lane < MAX_LANES; lane++)
        last[lane] = (uint8_t)(op->attributes.reverse ? 0 : walk->step - 1);
    return reduce_step(walk, state, pick_in_each(walk->lowering, op, own, last));
}

void lower_scan(Lowering *lowering, const Op *op)
{
    int axis = lane_axis_for(lowering, op);
    const View **views = NEW_ARRAY(lowering->context, const View *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        views[i] = lowering->views[op->results[i]->id] = result_view(lowering, op->results[i], axis);
        store_tile(lowering, op->operands[i], views[i]);
    }
    Walk walk = begin_walk(lowering, op, views, axis);
    walk_steps(&walk, scan_step);
    end_loops(lowering, &walk.loops);
}
