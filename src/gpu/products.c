/* Turns `dot` into the tensor cores' ops.
 *
 * A warpgroup's product is asynchronous, so it is started where the `dot` stood and waited for only where
 * something needs its sum. If nothing but the next iteration does, it stays in flight round the loop:
 *
 *     for ...:                             for ...:
 *         sum = dot(a, b, sum)                 sum = warpgroup_dot a, b, sum
 *         arrive empty[slot]       ->          wait until 1 is unfinished        the last iteration's is done
 *                                              arrive empty[last slot]
 *                                          sum = wait until 0 are unfinished
 *                                          arrive empty[last slot]
 *
 * An arrival of each warp says that the warp has finished with a buffer, so it follows the wait for the
 * products that came before it. */
#include "gpu/products.h"

#include "base/bits.h"
#include "gpu/coalesce.h"
#include "ir/rewriter.h"
#include "opt/geometry.h"

enum { WARP_ROWS = 16, LEAST_COLUMNS = 8, MOST_COLUMNS = 256, WARPGROUP_WARPS = 4 };

/* An arrival at one of several mbarriers; none if the index is negative. */
typedef struct Release {
    Value *mbarriers, *index;
    SyncAttributes sync;
} Release;

typedef struct Sum {
    const Value *old;
    Value *pinned;
} Sum;

/* One product that has been started; or all those of the loop's last iteration. */
typedef struct Flight {
    LIST(Sum) sums;
    ValueList buffers;
    LIST(Release) releases;
    bool is_inherited;
    bool must_land; /* within this iteration, since the next one overwrites its operands */
} Flight;

typedef struct Schedule {
    LIST(Flight *) flights; /* oldest first */
    Op *inherited_wait;
} Schedule;

typedef struct Lowering {
    Rewriter rewriter;
    Builder *builder;
    Context *context;
    GpuTarget target;
    FactTable *facts;
    Schedule schedule; /* of the block in hand */
    Map staged;
} Lowering;

static ProductUnit unit_in(const Lowering *lowering, const Op *op)
{
    return unit_of(lowering->rewriter.old, lowering->target, op);
}

/* ---- Layouts ---- */

typedef struct Search {
    Context *context;
    const Block *block;
    Map visited;
} Search;

static bool search_for_product(Search *search, const Value *value)
{
    const Op *op = value->op;
    if (op == NULL || op->parent != search->block || op_effects(op) != 0 ||
        map_get_pointer(&search->visited, op))
        return false;
    map_put_pointer(search->context, &search->visited, op, (void *)op);
    bool found = op->opcode == OP_DOT;
    for (int i = 0; i < op->operand_count && !found; i++)
        found = search_for_product(search, op->operands[i]);
    return found;
}

/* Whether the product's left operand is made from an earlier one in its block. */
static bool is_chained(Context *context, const Op *dot)
{
    return search_for_product(&(Search){context, dot->parent}, dot->operands[0]);
}

static bool has_chain(Context *context, const Block *block)
{
    FOR_EACH_OP (op, block)
        if (op->opcode == OP_DOT && is_chained(context, op))
            return true;
    return false;
}

/* Warps that own whole rows can hand one product to the next in registers. Otherwise a warp's part should be
 * square, which makes it load least. */
static MmaTiling choose_tiling(const Lowering *lowering, const Op *dot)
{
    const Type *sum = dot->results[0]->type;
    bool by_warpgroups = unit_in(lowering, dot) == UNIT_WARPGROUP;
    bool prefers_rows = by_warpgroups || has_chain(lowering->context, dot->parent);
    MmaTiling tiling = {by_warpgroups ? 3 : 2, LEAST_COLUMNS, {1, 1, 1}};
    int rows = sum->rank - 2, columns = sum->rank - 1;
    for (int left = warps_in_block(lowering->rewriter.old, dot->parent); left > 1; left /= 2) {
        int height = sum->shape[rows] / tiling.warps[rows],
            width = sum->shape[columns] / tiling.warps[columns];
        bool splits_rows = height > WARP_ROWS && (prefers_rows || height >= width);
        int axis = splits_rows || width <= LEAST_COLUMNS ? rows : columns;
        tiling.warps[sum->rank == 3 && tiling.warps[0] < sum->shape[0] ? 0 : axis] *= 2;
    }
    if (by_warpgroups)
        tiling.instruction_columns = MIN(sum->shape[1] / tiling.warps[1], MOST_COLUMNS);
    return tiling;
}

static const Layout *sum_layout(const Lowering *lowering, const Op *dot)
{
    LayoutShape shape = type_shape(dot->results[0]->type);
    MmaTiling tiling = choose_tiling(lowering, dot);
    return layout_intern(lowering->context, layout_mma_accumulator(&shape, &tiling));
}

static const Layout *operand_layout(const Lowering *lowering, const Op *dot, int index)
{
    const Type *type = dot->operands[index]->type;
    LayoutShape shape = type_shape(type);
    MmaTiling tiling = choose_tiling(lowering, dot);
    return layout_intern(lowering->context,
                         layout_mma_operand(&shape, &tiling, index, 4 / dtype_bytes(type->dtype)));
}

/* ---- Operands ---- */

/* Looks at a buffer that holds `viewed_tile(value)` as `value` looks at that. */
static Value *build_same_view(Builder *builder, const Value *value, Value *buffer)
{
    if (viewed_tile((Value *)value) == value)
        return buffer;
    const Op *op = value->op;
    buffer = build_same_view(builder, op->operands[0], buffer);
    if (op->opcode == OP_RESHAPE)
        return build_view_buffer(builder, buffer,
                                 buffer_type(builder->context, value->type, buffer->type->layout, 0), 0);
    int order[MAX_RANK];
    for (int axis = 0; axis < value->type->rank; axis++)
        order[axis] = op->attributes.order[axis];
    return build_permuted_buffer(builder, buffer, order);
}

/* The axis of `viewed_tile(value)` that is this one of `value`. */
static int axis_in_viewed(Value *value, int axis)
{
    for (; viewed_tile(value) != value; value = value->op->operands[0])
        axis = axis_in_operand(value->op, axis);
    return axis;
}

static int k_axis_of(const Op *dot, int index)
{
    return dot->operands[index]->type->rank - 1 - index;
}

/* Only 16-bit elements can be transposed on their way to the tensor cores. */
static bool can_read(const Type *buffer, int k_axis)
{
    uint32_t k_mask = type_axis_mask(buffer, k_axis);
    int side = MIN(buffer->shape[buffer->rank - 1], buffer->shape[buffer->rank - 2]);
    return dtype_bits(buffer->dtype) == 16 ? side >= LEAST_COLUMNS
                                           : bases_apply(&buffer->layout->offsets, k_mask & -k_mask) == 1;
}

/* The number of cursors that leaves the builder outside every loop in which `value` does not change. */
static int depth_outside_loops(const Builder *builder, const Value *value)
{
    int count = builder->cursors.count;
    for (int depth = count - 1; builder->cursors.items[depth].block != value_block(value); depth--)
        if (builder->cursors.items[depth].block->kind == BLOCK_LOOP)
            count = depth;
    return count;
}

/* Writes an operand to a buffer of its own, once for all the products that take it so. */
static Value *stage(Lowering *lowering, const Op *dot, int index, bool is_fenced)
{
    Builder *builder = lowering->builder;
    Value *operand = dot->operands[index], *source = viewed_tile(operand),
          *tile = rewritten(&lowering->rewriter, source);
    int axis = axis_in_viewed(operand, k_axis_of(dot, index));
    if (dtype_bits(source->type->dtype) == 16) {
        int natural = defined_by(source, OP_LOAD) ? contiguous_axis(lowering->facts, source->op->operands[0])
                                                  : source->type->rank - 1;
        axis = source->type->shape[natural] >= LEAST_COLUMNS ? natural : axis;
    }
    int64_t key[] = {tile->id, axis, is_fenced};
    Value *buffer = map_get(&lowering->staged, key, sizeof key);
    if (buffer == NULL || !builder_sees(builder, buffer)) {
        int depth = builder->cursors.count;
        builder->cursors.count = depth_outside_loops(builder, tile);
        const Layout *layout = layout_for_operand(lowering->context, tile->type, axis);
        buffer =
            build_allocate(builder, buffer_type(lowering->context, tile->type, layout, 0), (Allocation){0});
        build_write_buffer(builder, buffer, tile);
        if (is_fenced)
            build_async_fence(builder);
        builder->cursors.count = depth;
        *map_slot(lowering->context, &lowering->staged, key, sizeof key) = buffer;
    }
    return build_same_view(builder, operand, buffer);
}

/* What a pipeline has already put in shared memory, if wgmma can read it there. */
static Value *streamed_buffer(Lowering *lowering, const Op *dot, int index)
{
    const Op *read = defined_by(viewed_tile(dot->operands[index]), OP_READ_BUFFER);
    if (read == NULL)
        return NULL;
    Value *view = build_same_view(lowering->builder, dot->operands[index],
                                  rewritten(&lowering->rewriter, read->operands[0]));
    return can_read(view->type, k_axis_of(dot, index)) ? view : NULL;
}

static bool changes_in_block(const Value *value, const Block *block)
{
    return value_block(viewed_tile((Value *)value)) == block;
}

static Value *operand_in_registers(Lowering *lowering, const Op *dot, int index)
{
    Value *operand = dot->operands[index];
    const Layout *layout = operand_layout(lowering, dot, index);
    if (defined_by(viewed_tile(operand), OP_LOAD) && changes_in_block(operand, dot->parent) &&
        unit_in(lowering, dot) == UNIT_WARP)
        return build_read_buffer(lowering->builder, stage(lowering, dot, index, false), layout);
    return build_convert(lowering->builder, rewritten(&lowering->rewriter, operand), layout);
}

/* wgmma takes A from registers if it is computed there, row by row. */
static Value *operand_for_warpgroups(Lowering *lowering, const Op *dot, int index, Flight *flight)
{
    Value *operand = dot->operands[index], *buffer = streamed_buffer(lowering, dot, index);
    bool changes = changes_in_block(operand, dot->parent);
    bool is_computed = viewed_tile(operand) == operand && !defined_by(operand, OP_LOAD);
    if (buffer == NULL && index == 0 && changes &&
        (is_computed || defined_by(viewed_tile(operand), OP_READ_BUFFER))) {
        flight->must_land |= !is_chained(lowering->context, dot);
        return operand_in_registers(lowering, dot, index);
    }
    if (buffer == NULL) {
        buffer = stage(lowering, dot, index, true);
        flight->must_land |= changes;
    }
    LIST_PUSH(lowering->context, &flight->buffers, buffer);
    return buffer;
}

/* ---- Waiting ---- */

static void build_release(Builder *builder, Release release, bool may_be_none)
{
    Value *happens =
        may_be_none ? build_not(builder, build_with_integer(builder, OP_LT, release.index, 0)) : NULL;
    build_mbarrier_arrive(builder, build_index_buffer(builder, release.mbarriers, release.index), happens,
                          release.sync);
}

/* Waits for the oldest `count` flights. */
static void land(Lowering *lowering, int count)
{
    Schedule *schedule = &lowering->schedule;
    Builder *builder = lowering->builder;
    Flight **flights = schedule->flights.items;
    if (count == 0)
        return;
    ValueList passed = {0};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < flights[i]->sums.count; k++)
            LIST_PUSH(lowering->context, &passed, flights[i]->sums.items[k].pinned);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < flights[i]->buffers.count; k++)
            if (builder_sees(builder, flights[i]->buffers.items[k]))
                LIST_PUSH(lowering->context, &passed, flights[i]->buffers.items[k]);
    build_wait(builder, QUEUE_PRODUCTS, schedule->flights.count - count, passed.count, passed.items);
    if (flights[0]->is_inherited)
        schedule->inherited_wait = builder_block(builder)->last;

    Value **landed = passed.items;
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < flights[i]->releases.count; k++)
            build_release(builder, flights[i]->releases.items[k], flights[i]->is_inherited);
        for (int k = 0; k < flights[i]->sums.count; k++)
            rewrite_as(&lowering->rewriter, flights[i]->sums.items[k].old,
                       build_convert(builder, *landed++, NULL));
    }
    schedule->flights.items += count;
    schedule->flights.count -= count;
    schedule->flights.capacity -= count;
}

/* The place of the flight that has this sum, or -1. */
static int find_flight(const Schedule *schedule, const Value *old, Sum **sum)
{
    for (int i = 0; i < schedule->flights.count; i++) {
        const Flight *flight = schedule->flights.items[i];
        for (*sum = flight->sums.items; *sum < flight->sums.items + flight->sums.count; ++*sum)
            if ((*sum)->old == old)
                return i;
    }
    return -1;
}

static void land_value(Lowering *lowering, const Value *old)
{
    Sum *sum;
    land(lowering, find_flight(&lowering->schedule, old, &sum) + 1);
}

/* The products in a branch or an inner loop count their waits from none in flight. */
static void land_what_op_needs(Op *op, void *state)
{
    Lowering *lowering = state;
    if (unit_in(lowering, op) == UNIT_WARPGROUP)
        land(lowering, lowering->schedule.flights.count);
    for (int i = 0; i < op->operand_count && lowering->schedule.flights.count > 0; i++)
        land_value(lowering, op->operands[i]);
}

/* ---- Products ---- */

static bool has_later_use(const Op *op, const Value *value);

static bool is_used_in(const Op *op, const Value *value)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i] == value)
            return true;
    for (int i = 0; i < op->block_count; i++)
        if (is_used_in(op->blocks[i]->first, value) || has_later_use(op->blocks[i]->first, value))
            return true;
    return false;
}

static bool has_later_use(const Op *op, const Value *value)
{
    for (op = op->next; op != NULL; op = op->next)
        if (is_used_in(op, value))
            return true;
    return false;
}

/* A sum in flight can go straight into the next product, which then stands for both. */
static Value *take_sum(Lowering *lowering, const Op *dot, Flight *next)
{
    Schedule *schedule = &lowering->schedule;
    const Value *old = dot->operands[2];
    const Layout *layout = sum_layout(lowering, dot);
    Sum *sum;
    int place = find_flight(schedule, old, &sum);
    if (place < 0 || sum->pinned->type->layout != layout || has_later_use(dot, old)) {
        land(lowering, place + 1);
        return build_convert(lowering->builder, rewritten(&lowering->rewriter, old), layout);
    }
    Flight *flight = schedule->flights.items[place];
    Value *pinned = sum->pinned;
    *sum = flight->sums.items[--flight->sums.count];
    if (!flight->is_inherited) {
        *next = *flight;
        schedule->flights.count--;
        for (int i = place; i < schedule->flights.count; i++)
            schedule->flights.items[i] = schedule->flights.items[i + 1];
    }
    return pinned;
}

static bool is_last_product(const Lowering *lowering, const Op *dot)
{
    for (const Op *op = dot->next; op != NULL; op = op->next)
        if (unit_in(lowering, op) == UNIT_WARPGROUP)
            return false;
    return true;
}

static void start_product(Lowering *lowering, const Op *dot)
{
    Schedule *schedule = &lowering->schedule;
    Flight *flight = NEW(lowering->context, Flight);
    land_value(lowering, dot->operands[0]);
    land_value(lowering, dot->operands[1]);
    Value *c = take_sum(lowering, dot, flight);
    Value *a = operand_for_warpgroups(lowering, dot, 0, flight),
          *b = operand_for_warpgroups(lowering, dot, 1, flight);
    Value *sum = build_warpgroup_dot(lowering->builder, a, b, c,
                                     build_bool(lowering->builder, !is_constant(dot->operands[2], 0)));
    LIST_PUSH(lowering->context, &flight->sums, (Sum){dot->results[0], sum});
    LIST_PUSH(lowering->context, &schedule->flights, flight);
    if (schedule->flights.items[0]->is_inherited && is_last_product(lowering, dot))
        land(lowering, 1);
}

static void multiply_in_warps(Lowering *lowering, const Op *dot)
{
    Builder *builder = lowering->builder;
    Value *a = operand_in_registers(lowering, dot, 0), *b = operand_in_registers(lowering, dot, 1);
    Value *c =
        build_convert(builder, rewritten(&lowering->rewriter, dot->operands[2]), sum_layout(lowering, dot));
    rewrite_as(&lowering->rewriter, dot->results[0],
               build_convert(builder, build_warp_dot(builder, a, b, c), NULL));
}

/* ---- Loops ---- */

/* Whether the loop's value comes straight from a product, and is the only one to. */
static bool may_fly_round(const Lowering *lowering, const Op *loop, int index)
{
    const Value *next = loop_next(loop, index);
    for (int i = 0; i < loop->result_count; i++)
        if (i != index && loop_next(loop, i) == next)
            return false;
    return loop->attributes.loop.keeps_last_stage && next->op != NULL &&
           next->op->parent == loop->blocks[0] && unit_in(lowering, next->op) == UNIT_WARPGROUP;
}

/* Ends an iteration. Gives the values to yield, and leaves in the schedule what is still in flight. */
static ValueList finish_iteration(Lowering *lowering, const Op *loop, const Block *body)
{
    Schedule *schedule = &lowering->schedule;
    for (int i = 0; i < loop->result_count; i++)
        if (!may_fly_round(lowering, loop, i))
            land_value(lowering, loop_next(loop, i));
    int landing = schedule->flights.count;
    while (landing > 0 && !schedule->flights.items[landing - 1]->must_land)
        landing--;
    land(lowering, landing);

    ValueList yielded = {0};
    for (int i = 0; i < loop->result_count; i++) {
        Sum *sum;
        bool flies = find_flight(schedule, loop_next(loop, i), &sum) >= 0;
        Value *next = flies ? sum->pinned : rewritten(&lowering->rewriter, loop_next(loop, i));
        if (may_fly_round(lowering, loop, i))
            next = build_convert(lowering->builder, next, body->arguments.items[1 + i]->type->layout);
        LIST_PUSH(lowering->context, &yielded, next);
    }
    return yielded;
}

/* The loop carries the index of each release that is left over, for the next iteration's wait. Returns a
 * flight of all that is left, but for its sums. */
static Flight *carry_releases(Lowering *lowering, Block *body, ValueList *initial, ValueList *yielded)
{
    Context *context = lowering->context;
    const Schedule *schedule = &lowering->schedule;
    Flight *left = NEW(context, Flight);
    Builder after_wait = builder_at_end(lowering->builder->function);
    LIST_PUSH(context, &after_wait.cursors, (Cursor){body, schedule->inherited_wait->next});
    after_wait.span = schedule->inherited_wait->span;
    for (int i = 0; i < schedule->flights.count; i++) {
        const Flight *flight = schedule->flights.items[i];
        for (int k = 0; k < flight->buffers.count; k++)
            LIST_PUSH(context, &left->buffers, flight->buffers.items[k]);
        for (int k = 0; k < flight->releases.count; k++) {
            Release release = flight->releases.items[k];
            LIST_PUSH(context, initial, build_i32(lowering->builder, -1));
            LIST_PUSH(context, yielded, release.index);
            release.index = block_add_argument(lowering->builder->function, body, release.index->type);
            build_release(&after_wait, release, true);
            LIST_PUSH(context, &left->releases, release);
        }
    }
    return left;
}

static void lower_loop(Lowering *lowering, const Op *loop)
{
    Context *context = lowering->context;
    Rewriter *rewriter = &lowering->rewriter;
    Builder *builder = lowering->builder;
    ValueList initial = {0};
    for (int i = 0; i < loop->result_count; i++) {
        Value *value = rewritten(rewriter, loop_initial(loop, i));
        LIST_PUSH(context, &initial,
                  may_fly_round(lowering, loop, i)
                      ? build_convert(builder, value, sum_layout(lowering, loop_next(loop, i)->op))
                      : value);
    }
    Value *count = rewritten(rewriter, loop->operands[0]);
    Block *body = build_loop_body(builder, count, initial.count, initial.items);
    Flight inherited = {.is_inherited = true};
    rewrite_as(rewriter, loop->blocks[0]->arguments.items[0], body->arguments.items[0]);
    for (int i = 0; i < loop->result_count; i++) {
        rewrite_as(rewriter, loop_carried(loop, i), body->arguments.items[1 + i]);
        if (may_fly_round(lowering, loop, i))
            LIST_PUSH(context, &inherited.sums, (Sum){loop_carried(loop, i), body->arguments.items[1 + i]});
    }
    LIST_PUSH(context, &lowering->schedule.flights, &inherited);
    for (const Op *op = loop->blocks[0]->first; op->opcode != OP_YIELD; op = op->next)
        rewrite_op(rewriter, op);
    ValueList yielded = finish_iteration(lowering, loop, body);
    Flight *left = carry_releases(lowering, body, &initial, &yielded);
    build_yield(builder, yielded.count, yielded.items);
    builder->span = loop->span;
    const Op *lowered = build_for(builder, count, initial.items, body, loop->attributes);

    left->is_inherited = true;
    for (int i = 0; i < left->releases.count; i++)
        left->releases.items[i].index = lowered->results[loop->result_count + i];
    for (int i = 0; i < loop->result_count; i++) {
        rewrite_as(rewriter, loop->results[i], lowered->results[i]);
        if (may_fly_round(lowering, loop, i))
            LIST_PUSH(context, &left->sums, (Sum){loop->results[i], lowered->results[i]});
    }
    lowering->schedule = (Schedule){0};
    LIST_PUSH(context, &lowering->schedule.flights, left);
    land(lowering, 1);
}

/* ---- Everything ---- */

static bool keeps_products_flying(const Lowering *lowering, const Op *op)
{
    for (int i = 0; op->opcode == OP_FOR && i < op->result_count; i++)
        if (may_fly_round(lowering, op, i))
            return true;
    return false;
}

static bool delay_release(Lowering *lowering, const Op *op)
{
    const Schedule *schedule = &lowering->schedule;
    Flight *last = schedule->flights.count > 0 ? schedule->flights.items[schedule->flights.count - 1] : NULL;
    if (op->opcode != OP_MBARRIER_ARRIVE || !op->attributes.sync.for_each_warp || last == NULL ||
        last->is_inherited)
        return false;
    Value **operands = rewritten_operands(&lowering->rewriter, op->operands[0]->op);
    LIST_PUSH(lowering->context, &last->releases, (Release){operands[0], operands[1], op->attributes.sync});
    return true;
}

static bool lower_op(Rewriter *rewriter, const Op *op)
{
    Lowering *lowering = rewriter->state;
    ProductUnit unit = unit_in(lowering, op);
    if (unit == UNIT_WARPGROUP) {
        start_product(lowering, op);
    } else if (!delay_release(lowering, op)) {
        land_what_op_needs((Op *)op, lowering);
        for (int i = 0; i < op->block_count; i++)
            walk_ops(op->blocks[i], land_what_op_needs, lowering);
        Schedule outer = lowering->schedule;
        lowering->schedule = (Schedule){0};
        if (unit == UNIT_WARP)
            multiply_in_warps(lowering, op);
        else if (keeps_products_flying(lowering, op))
            lower_loop(lowering, op);
        else
            rewrite_copy(rewriter, op);
        lowering->schedule = outer;
    }
    if (op->next != NULL && op->next->opcode == OP_YIELD &&
        !keeps_products_flying(lowering, op->parent->parent))
        land(lowering, lowering->schedule.flights.count);
    return true;
}

Function *use_tensor_cores(const Function *function, GpuTarget target)
{
    Lowering lowering = {rewriter_start(function, lower_op, &lowering), &lowering.rewriter.builder,
                         function->context, target, find_facts(function)};
    lowering.builder->function->level = LEVEL_LAYOUTS;
    rewrite_inline(&lowering.rewriter, function->body, NULL);
    return lowering.builder->function;
}
