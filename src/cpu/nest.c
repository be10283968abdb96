/* The loops over a tile. The geometry of its accesses cuts each row into three stretches:
 *
 *     | plain: every mask true, every access adjacent | careful: masks, and gathers if need be | padding |
 *
 * The careful loop is right for anything. The plain one is unrolled and has no masks. Padding is what lies
 * past the last lane that a mask lets through: a store skips it, and other nests are given its one value. */
#include "base/bits.h"
#include "cpu/lowering.h"

#include <string.h>

/* A row is worth a masked vector at its start, to align the rest for streaming. */
enum { MIN_PEELED_VECTORS = 16 };

/* ---- What a nest reads ---- */

typedef void LeafVisitor(Scope *scope, const Value *leaf, const Run *run, void *state);

typedef struct LeafWalk {
    Scope *scope;
    LeafVisitor *visit;
    void *state;
    Map seen;
} LeafWalk;

/* Visits the stored tiles and lazy loads that a tile is computed from and that change along the run. */
static void walk_leaves(LeafWalk *walk, const Value *tile, const Run *run)
{
    Lowering *lowering = walk->scope->lowering;
    if (run->axis == NO_AXIS || lowering->plan.tiles[tile->id].is_free)
        return;
    void **seen = run_slot(lowering->context, &walk->seen, tile, run, true);
    if (*seen != NULL)
        return;
    *seen = walk;
    if (view_in_scope(walk->scope, tile) != NULL || tile->op->opcode == OP_LOAD)
        walk->visit(walk->scope, tile, run, walk->state);
    if (view_in_scope(walk->scope, tile) != NULL || !follows_runs(tile->op))
        return;
    Run moved = run_in_operand(lowering->builder, tile->op, run);
    for (int i = 0; i < tile->op->operand_count; i++)
        walk_leaves(walk, tile->op->operands[i], &moved);
}

static void for_each_leaf(const Nest *nest, Scope *scope, const Run *run, LeafVisitor *visit, void *state)
{
    LeafWalk walk = {scope, visit, state};
    for (int i = 0; i < nest->input_count; i++)
        walk_leaves(&walk, nest->inputs[i], run);
}

/* A tile that lies across the lanes is transposed beforehand, which is much cheaper than gathering it. */
static void orient_leaf(Scope *scope, const Value *leaf, const Run *run, void *state)
{
    (void)state;
    Lowering *lowering = scope->lowering;
    const View *view = view_in_scope(scope, leaf);
    int from = view != NULL ? unit_axis(view, leaf->type) : lowering->plan.tiles[leaf->id].natural_axis;
    if (map_get_pointer(&scope->views, leaf) != NULL || !can_transpose(lowering, leaf->type, from, run->axis))
        return;
    View *turned = allocate_view(lowering, leaf->type, run->axis, lowering->position);
    store_tile(lowering, leaf, turned);
    map_put_pointer(lowering->context, &scope->views, leaf, turned);
}

/* ---- One row ---- */

typedef struct Row {
    Nest *nest;
    Run whole;
    Scope *scope, *plain;
    Value *plain_end; /* in elements, from where `whole` starts */
    Value *holds;     /* the lines of the accesses that the plain stretch takes for simple */
} Row;

/* Ends the plain stretch where an access stops being simple, and tells the plain loop what it may assume. */
static void simplify_access(Row *row, const Op *access, const Run *run)
{
    Lowering *lowering = row->nest->lowering;
    Builder *builder = lowering->builder;
    Value *full = trace_bounds(&row->scope->tracer, access->operands[1], run, NULL).full;
    if (!is_constant(full, 0)) {
        trace_bounds(&row->scope->tracer, access->operands[1], run, &row->plain->assumed);
        row->plain_end = build_binary(builder, OP_MIN, row->plain_end, full);
    }
    Line line = trace_line(&row->scope->tracer, access->operands[0], run);
    if (is_simple_line(access, line)) {
        *run_slot(lowering->context, &row->plain->rows, access->operands[0], run, true) =
            COPY_ARRAY(lowering->context, Line, &line, 1);
        row->holds = build_binary(builder, OP_AND, row->holds, line.holds);
    }
}

static void simplify_leaf(Scope *scope, const Value *leaf, const Run *run, void *row)
{
    if (view_in_scope(scope, leaf) == NULL)
        simplify_access(row, leaf->op, run);
}

static void plan_plain_stretch(Row *row, Value *end)
{
    Nest *nest = row->nest;
    row->plain = open_scope(nest->lowering, row->scope);
    row->plain_end = end;
    row->holds = build_bool(nest->lowering->builder, true);
    for_each_leaf(nest, row->scope, &row->whole, simplify_leaf, row);
    if (nest->store != NULL)
        simplify_access(row, nest->store, &row->whole);
}

static Run vector_at(const Row *row, Value *start)
{
    Run run = row->whole;
    run.index[run.axis] = start;
    run.length = MIN(run.length, row->nest->lowering->lanes);
    return run;
}

static bool waits_for(const Map *waiting, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (map_get_pointer(waiting, op->operands[i]->op) != NULL)
            return true;
    return op->block_count > 0; /* what is inside may use anything before it */
}

/* Deals the ops of unrolled copies in turn, so that a core sees several chains of latency at once. The copies
 * end the block, each after its `before`, and touch different memory. */
static void interleave(Lowering *lowering, Block *block, Op *const *before, int copies)
{
    Op *next[MAX_UNROLL + 1] = {0};
    int left[MAX_UNROLL] = {0};
    Map waiting = {0};
    for (int copy = 0; copy < copies; copy++)
        next[copy] = before[copy] != NULL ? before[copy]->next : block->first;
    for (int copy = 0; copy < copies; copy++)
        for (Op *op = next[copy]; op != next[copy + 1]; op = op->next, left[copy]++)
            map_put_pointer(lowering->context, &waiting, op, op);
    for (int oldest = 0; oldest < copies; oldest += left[oldest] == 0) {
        for (int copy = oldest; copy < copies; copy++) {
            Op *op = next[copy];
            if (left[copy] == 0 || (copy > oldest && waits_for(&waiting, op)))
                continue;
            next[copy] = op->next;
            left[copy]--;
            map_put_pointer(lowering->context, &waiting, op, NULL);
            op_remove(op);
            block_insert(block, NULL, op);
        }
    }
}

/* Visits `count` groups of `copies` vectors, from the element `begin`. Lanes from `end` on are left out, if
 * it is given. */
static void emit_stretch(Row *row, Scope *scope, Value *begin, Value *count, int copies, Value *end)
{
    Nest *nest = row->nest;
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    if (is_constant(count, 0))
        return;
    Loop loop = begin_loop(lowering, count, nest->state_count, nest->state);
    Value *first = build_with_integer(builder, OP_MUL, loop.index, (int64_t)copies * lowering->lanes);
    first = build_binary(builder, OP_ADD, begin, first);
    Op *before[MAX_UNROLL];
    for (int copy = 0; copy < copies; copy++) {
        before[copy] = builder_block(builder)->last;
        Run run = vector_at(row, build_with_integer(builder, OP_ADD, first, (int64_t)copy * lowering->lanes));
        if (end != NULL)
            scope->active = lanes_below(lowering, build_binary(builder, OP_SUB, end, run.index[run.axis]));
        nest->visit(nest, scope, &run, copy);
    }
    if (copies > 1)
        interleave(lowering, builder_block(builder), before, copies);
    end_loop(lowering, &loop);
}

/* How many groups of so many elements fit between two places, rounding down or up. */
static Value *count_groups(Builder *builder, Value *begin, Value *end, int elements, bool rounds_up)
{
    Value *length = is_constant(begin, 0)
                        ? end
                        : build_binary(builder, OP_SUB, build_binary(builder, OP_MAX, end, begin), begin);
    length = build_with_integer(builder, OP_ADD, length, rounds_up ? elements - 1 : 0);
    return build_with_integer(builder, OP_SHR, length, log2_of((uint64_t)elements));
}

static int unroll_factor(const Nest *nest)
{
    const Lowering *lowering = nest->lowering;
    int cost = 0;
    for (int i = 0; i < nest->input_count; i++)
        cost +=
            lowering->views[nest->inputs[i]->id] != NULL ? 1 : lowering->plan.tiles[nest->inputs[i]->id].cost;
    return MIN(nest->is_bulky || cost > 64 ? 1
               : cost > 32                 ? 2
                                           : MAX_UNROLL,
               nest->shape->shape[nest->axis] / lowering->lanes);
}

/* The elements before the store's first aligned vector. */
static Value *unaligned_head(Row *row)
{
    Lowering *lowering = row->nest->lowering;
    Builder *builder = lowering->builder;
    const Line *line =
        *run_slot(lowering->context, &row->plain->rows, row->nest->store->operands[0], &row->whole, true);
    if (line == NULL || !is_constant(line->step, 1) ||
        row->whole.length < MIN_PEELED_VECTORS * lowering->lanes)
        return build_i64(builder, 0);
    Value *address = build_bitcast(builder, line->first, scalar_type(lowering->context, DTYPE_I64));
    Value *index = build_with_integer(builder, OP_SHR, address,
                                      log2_of((uint64_t)dtype_bytes(line->first->type->pointee->dtype)));
    return build_with_integer(builder, OP_AND, build_unary(builder, OP_NEG, index), lowering->lanes - 1);
}

static void emit_careful_stretch(Row *row, Value *begin, Value *end, bool may_overrun)
{
    Lowering *lowering = row->nest->lowering;
    emit_stretch(row, open_scope(lowering, row->scope), begin,
                 count_groups(lowering->builder, begin, end, lowering->lanes, true), 1,
                 may_overrun ? end : NULL);
}

static void emit_padding(Row *row, Value *live_end, Value *scalar)
{
    Nest *nest = row->nest;
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    Scope *scope = open_scope(lowering, row->scope);
    *run_slot(lowering->context, &scope->assumed, nest->inputs[0], &row->whole, true) = scalar;
    Value *begin = count_steps(lowering, live_end, lowering->lanes);
    Value *end = count_steps(lowering, needed_extent(lowering, nest->needed, nest->shape, nest->axis),
                             lowering->lanes);
    Value *count = build_binary(builder, OP_SUB, end, begin);
    if (nest->padding_visits == VISIT_PADDING_ONCE)
        count = build_with_integer(builder, OP_MIN, count, 1);
    emit_stretch(row, scope, build_with_integer(builder, OP_MUL, begin, lowering->lanes), count, 1, NULL);
}

static void emit_stretches(Row *row, Value *live_end)
{
    Nest *nest = row->nest;
    Builder *builder = nest->lowering->builder;
    Value *zero = build_i64(builder, 0);
    plan_plain_stretch(row, live_end);
    int copies = unroll_factor(nest), group = copies * nest->lowering->lanes;
    Value *head = nest->streams ? unaligned_head(row) : zero;
    Value *count =
        count_groups(builder, head, build_select(builder, row->holds, row->plain_end, zero), group, false);
    Value *plain_end = build_binary(builder, OP_ADD, head, build_with_integer(builder, OP_MUL, count, group));
    row->whole.is_aligned = is_constant(head, 0);
    emit_careful_stretch(row, zero, head, true);
    emit_stretch(row, row->plain, head, count, copies, NULL);
    emit_careful_stretch(row, plain_end, live_end, !row->whole.is_aligned);
}

/* Visits the segment that the row starts with, and gives its end; or its start, if it does not hold. Both
 * stretches keep to the segment's lines. */
static Value *emit_segment(Row *row, Value *row_end)
{
    Nest *nest = row->nest;
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    Value *begin = row->whole.index[nest->axis], *zero = build_i64(builder, 0);
    find_segment(row->scope, nest->input_count, nest->inputs, &row->whole);
    Value *length = build_binary(builder, OP_MIN, row->scope->segment->length,
                                 build_binary(builder, OP_SUB, row_end, begin));
    plan_plain_stretch(row, length);
    Value *holds = build_binary(builder, OP_AND, row->scope->segment->holds, row->holds);
    Value *count = count_groups(builder, zero, build_select(builder, holds, row->plain_end, zero),
                                lowering->lanes, false);
    emit_stretch(row, row->plain, begin, count, 1, NULL);

    Scope *careful = open_scope(lowering, row->scope);
    careful->rows = row->plain->rows;
    Value *end = build_binary(builder, OP_ADD, begin, build_select(builder, holds, length, zero));
    begin = build_binary(builder, OP_ADD, begin, build_with_integer(builder, OP_MUL, count, lowering->lanes));
    emit_stretch(row, careful, begin, count_groups(builder, begin, end, lowering->lanes, true), 1, end);
    return end;
}

/* Goes from segment to segment for as long as they hold, and then carefully. */
static void emit_segments(Row *row, Value *live_end)
{
    Nest *nest = row->nest;
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    remark(lowering->context, lowering->op->span,
           "divides its indices once for each part of a row in which they keep in step");
    Value *row_end = build_with_integer(builder, OP_MUL, count_steps(lowering, live_end, lowering->lanes),
                                        lowering->lanes);
    int count = 1 + nest->state_count;
    Value *yielded[2 + MAX_UNROLL], *initial[1 + MAX_UNROLL] = {build_i64(builder, 0)};
    memcpy(initial + 1, nest->state, sizeof nest->state);
    Block *body = build_loop_body(builder, NULL, count, initial);
    Value *begin = body->arguments.items[0];
    for (int i = 0; i < nest->state_count; i++)
        nest->state[i] = body->arguments.items[1 + i];
    row->whole.is_aligned = false;
    Row part = {nest, row->whole, open_scope(lowering, row->scope)};
    part.whole.index[nest->axis] = begin;
    Value *end = yielded[1] = emit_segment(&part, row_end);
    yielded[0] = build_binary(builder, OP_AND, build_binary(builder, OP_LT, begin, end),
                              build_binary(builder, OP_LT, end, row_end));
    memcpy(yielded + 2, nest->state, sizeof nest->state);
    build_yield(builder, 1 + count, yielded);
    Value **results = build_repeat(builder, initial, body)->results;
    for (int i = 0; i < nest->state_count; i++)
        nest->state[i] = results[1 + i];

    part.scope->segment->is_void = true;
    Scope *rest = open_scope(lowering, row->scope);
    rest->segment = part.scope->segment;
    emit_stretch(row, rest, results[0], count_groups(builder, results[0], row_end, lowering->lanes, true), 1,
                 row_end);
}

static void emit_long_row(Row *row)
{
    Nest *nest = row->nest;
    Lowering *lowering = nest->lowering;
    Value *live_end = needed_extent(lowering, nest->needed, nest->shape, nest->axis);
    Padding padding = nest->store != NULL      ? (Padding){nest->store->operands[1]}
                      : nest->input_count == 1 ? lowering->paddings[nest->inputs[0]->id]
                                               : (Padding){0};
    if (padding.mask != NULL)
        live_end = build_binary(lowering->builder, OP_MIN, live_end,
                                trace_bounds(&row->scope->tracer, padding.mask, &row->whole, NULL).live);
    if (!nest->is_aligned && has_segments(row->scope, nest->input_count, nest->inputs, &row->whole))
        emit_segments(row, live_end);
    else
        emit_stretches(row, live_end);
    if (padding.scalar != NULL && nest->padding_visits != SKIP_PADDING)
        emit_padding(row, live_end, padding.scalar);
}

static void emit_row(Nest *nest, Scope *outer, const Run *whole)
{
    Lowering *lowering = nest->lowering;
    Builder *builder = lowering->builder;
    Row row = {nest, *whole, open_scope(lowering, outer)};
    if (nest->begin_row != NULL)
        nest->begin_row(nest);
    if (whole->axis == NO_AXIS)
        nest->visit(nest, row.scope, whole, 0);
    else if (whole->length < lowering->lanes)
        emit_stretch(&row, open_scope(lowering, row.scope), build_i64(builder, 0), build_i64(builder, 1), 1,
                     build_i64(builder, whole->length));
    else
        emit_long_row(&row);
    if (nest->end_row != NULL)
        nest->end_row(nest, row.scope, whole);
}

void emit_nest(Nest *nest)
{
    Lowering *lowering = nest->lowering;
    Span span = lowering->builder->span;
    Scope *scope = open_scope(lowering, NULL);
    Run whole = {
        .axis = nest->axis, .length = nest->axis != NO_AXIS ? nest->shape->shape[nest->axis] : 1, true};
    for (int axis = 0; axis < nest->shape->rank; axis++)
        whole.index[axis] = build_i64(lowering->builder, 0);
    for_each_leaf(nest, scope, &whole, orient_leaf, NULL);

    int steps[MAX_RANK] = {0};
    if (nest->axis != NO_AXIS)
        steps[nest->axis] = whole.length;
    Loops loops = begin_loops(lowering, nest->shape, steps, nest->needed, &whole);
    emit_row(nest, scope, &whole);
    lowering->builder->span = span;
    end_loops(lowering, &loops);
}

/* ---- Keeping tiles ---- */

int lane_axis(const Lowering *lowering, const Type *type, int natural_axis)
{
    enum { MIN_NATURAL_LANES = 4 };
    if (natural_axis != NO_AXIS && type->shape[natural_axis] >= MIN_NATURAL_LANES)
        return natural_axis;
    int best = NO_AXIS, most = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (MIN(type->shape[axis], lowering->lanes) > most) {
            best = axis;
            most = MIN(type->shape[axis], lowering->lanes);
        }
    }
    return best;
}

int lane_axis_of(const Lowering *lowering, const Value *tile)
{
    const View *view = lowering->views[tile->id];
    return lane_axis(lowering, tile->type,
                     view != NULL ? unit_axis(view, tile->type)
                                  : lowering->plan.tiles[tile->id].natural_axis);
}

static void write_to_view(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    write_view(scope, nest->task, nest->shape, run, elements_at(scope, nest->inputs[0], run));
}

static void write_scalar(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    write_view(scope, nest->task, nest->shape, run, nest->state[0]);
}

void fill_view(Lowering *lowering, const View *view, const Type *type, Value *scalar)
{
    emit_nest(&(Nest){lowering, type, unit_axis(view, type), .state = {scalar}, .visit = write_scalar,
                      .task = view});
}

/* A permuted tile needs only its operand written through a permuted view. */
static void store_permuted(Lowering *lowering, const Op *permute, const View *view)
{
    View permuted = {view->base};
    for (int axis = 0; axis < permute->results[0]->type->rank; axis++)
        permuted.strides[permute->attributes.order[axis]] = view->strides[axis];
    store_tile(lowering, permute->operands[0], &permuted);
}

void store_tile(Lowering *lowering, const Value *tile, const View *view)
{
    const View *source = lowering->views[tile->id];
    int from = source != NULL ? unit_axis(source, tile->type) : lowering->plan.tiles[tile->id].natural_axis;
    int to = unit_axis(view, tile->type);
    if (source == view)
        return;
    if (source == NULL && tile->op->opcode == OP_PERMUTE && view->panel_width == 0) {
        store_permuted(lowering, tile->op, view);
    } else if (can_transpose(lowering, tile->type, from, to)) {
        transpose_view(lowering, tile->type,
                       source != NULL ? source : keep_tile(lowering, tile, lowering->position), view, tile);
    } else {
        int axis = view->panel_width > 0 ? to : lane_axis(lowering, tile->type, to);
        emit_nest(&(Nest){lowering, tile->type, axis, 1, (Value *const *)&tile, tile,
                          .is_aligned = view->panel_width > 0, .visit = write_to_view, .task = view});
    }
}

const View *keep_tile(Lowering *lowering, const Value *tile, int last_use)
{
    View *view = allocate_view(lowering, tile->type, lane_axis_of(lowering, tile), last_use);
    store_tile(lowering, tile, view);
    return view;
}

const View *borrow_rows(Lowering *lowering, const Value *loaded, Value *room, Value *rows)
{
    Builder *builder = lowering->builder;
    const Type *type = loaded->type;
    int axis = lowering->plan.tiles[loaded->id].natural_axis, steps[MAX_RANK] = {0};
    View *copy = view_at(lowering, room, type, axis), *view = COPY_ARRAY(lowering->context, View, copy, 1);
    view->rows = build_bitcast(builder, rows, pointer_type(lowering->context, copy->base->type));
    view->row_axis = 1 - axis;
    remark(lowering->context, loaded->op->span, "the product reads its whole rows where they are");
    steps[axis] = type->shape[axis];
    Run whole = {.axis = axis, .length = steps[axis], .is_aligned = true};
    Loops loops = begin_loops(lowering, type, steps, loaded, &whole);
    Scope *scope = open_scope(lowering, NULL);
    Line line = trace_line(&scope->tracer, loaded->op->operands[0], &whole);
    Value *full = trace_bounds(&scope->tracer, loaded->op->operands[1], &whole, NULL).full;
    Value *copied = view_address(lowering, copy, type, &whole), *is_plain = build_bool(builder, false);
    if (line.first != NULL && is_constant(line.step, 1))
        is_plain =
            build_binary(builder, OP_AND, line.holds, build_with_integer(builder, OP_EQ, full, whole.length));

    if (!is_constant(is_plain, 1)) {
        Guard unless_plain = begin_guard(lowering, build_not(builder, is_plain));
        emit_row(
            &(Nest){lowering, type, axis, 1, (Value *const *)&loaded, .visit = write_to_view, .task = copy},
            scope, &whole);
        end_guard(lowering, unless_plain);
    }
    build_store(builder, build_offset(builder, view->rows, whole.index[1 - axis]), NULL,
                is_constant(is_plain, 0) ? copied : build_select(builder, is_plain, line.first, copied),
                (MemoryAttributes){0});
    end_loops(lowering, &loops);
    return view;
}
