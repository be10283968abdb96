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
 * products that came before it.
 *
 * Where a loop's last product is made from its first, as in attention, the tensor cores would stand idle in
 * between. The last is then *put off*: the loop carries its operands, and starts it just behind the next
 * iteration's first. */
#include "base/bits.h"
#include "gpu/products/operands.h"

#include <string.h>

/* What a thread's sums and operands may take of its registers, if a product is to be put off. */
enum { MOST_REGISTERS_IN_FLIGHT = 176 };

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
    struct PutOff *put_off;
} Schedule;

typedef struct PutOff {
    const Op *first, *dot;
    int index; /* of the loop's value that is the sum */
    Value *iteration;
    Value *earlier[3]; /* the operands from the last iteration, */
    Value *later[3];   /* and for the next */
    Flight *inherited;
} PutOff;

typedef struct Lowering {
    Rewriter rewriter;
    Builder *builder;
    Context *context;
    Operands operands;
    Schedule schedule; /* of the block in hand */
} Lowering;

static ProductUnit unit_in(const Lowering *lowering, const Op *op)
{
    return unit_of(lowering->rewriter.old, lowering->operands.target, op);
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
    for (int i = 0; i < count; i++)
        if (flights[i]->is_inherited)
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
        for (*sum = flight->sums.items; *sum != LIST_FROM(flight->sums, flight->sums.count); ++*sum)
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
    const Layout *layout = sum_layout(&lowering->operands, dot);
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

/* A product that is still in flight when its operands are next written must land first. */
static Value *take_operand(Lowering *lowering, const Op *dot, int index, Flight *flight)
{
    OperandPlace place = place_of_operand(dot, index);
    Value *operand = operand_for_warpgroups(&lowering->operands, dot, index);
    flight->must_land |=
        place == PLACE_STAGED || (place == PLACE_REGISTERS && !is_chained(lowering->context, dot));
    if (place != PLACE_REGISTERS)
        LIST_PUSH(lowering->context, &flight->buffers, operand);
    return operand;
}

/* An empty group keeps the count of groups the same on both paths. */
static Value *start_unless_zero(Builder *builder, Value *number, Value *const *operands)
{
    Value *is_zero = build_with_integer(builder, OP_EQ, number, 0);
    Block *skipping = build_block(builder, BLOCK_BRANCH);
    build_commit(builder, QUEUE_PRODUCTS);
    build_yield(builder, 1, &operands[2]);
    Block *starting = build_block(builder, BLOCK_BRANCH);
    Value *sum = build_warpgroup_dot(builder, operands[0], operands[1], operands[2], NULL);
    build_yield(builder, 1, &sum);
    return build_if(builder, is_zero, skipping, starting)->results[0];
}

static void start_product(Lowering *lowering, const Op *dot)
{
    Builder *builder = lowering->builder;
    Schedule *schedule = &lowering->schedule;
    PutOff *put_off = schedule->put_off;
    Flight *flight = NEW(lowering->context, Flight);
    land_value(lowering, dot->operands[0]);
    land_value(lowering, dot->operands[1]);
    if (put_off != NULL && dot == put_off->dot)
        land(lowering, schedule->flights.count);
    Value *c = take_sum(lowering, dot, flight);
    Value *a = take_operand(lowering, dot, 0, flight), *b = take_operand(lowering, dot, 1, flight);
    LIST_PUSH(lowering->context, &schedule->flights, flight);
    if (put_off != NULL && dot == put_off->dot) {
        memcpy(put_off->later, (Value *[]){a, b, c}, sizeof put_off->later);
        LIST_PUSH(lowering->context, &flight->sums, (Sum){dot->results[0], c});
        return;
    }
    Value *sum =
        build_warpgroup_dot(builder, a, b, c, build_bool(builder, !is_constant(dot->operands[2], 0)));
    LIST_PUSH(lowering->context, &flight->sums, (Sum){dot->results[0], sum});
    if (put_off != NULL && dot == put_off->first) {
        builder->span = put_off->dot->span;
        put_off->inherited->sums.items[0].pinned =
            start_unless_zero(builder, put_off->iteration, put_off->earlier);
        LIST_PUSH(lowering->context, &schedule->flights, put_off->inherited);
    } else if (schedule->flights.items[0]->is_inherited && is_last_product(lowering, dot)) {
        land(lowering, 1);
    }
}

static void multiply_in_warps(Lowering *lowering, const Op *dot)
{
    Builder *builder = lowering->builder;
    Value *a = operand_in_registers(&lowering->operands, dot, 0),
          *b = operand_in_registers(&lowering->operands, dot, 1);
    Value *c = build_convert(builder, rewritten(&lowering->rewriter, dot->operands[2]),
                             sum_layout(&lowering->operands, dot));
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

static void note_product(Op *op, void *found)
{
    *(bool *)found |= op->opcode == OP_DOT;
}

/* The loop must have just the one product in flight from one iteration to the next, and need its sum only
 * after the first has started. */
static bool find_put_off(const Lowering *lowering, const Op *loop, PutOff *put_off)
{
    int flying = 0;
    for (int i = 0; i < loop->result_count; i++) {
        if (may_fly_round(lowering, loop, i)) {
            *put_off = (PutOff){.dot = loop_next(loop, i)->op, .index = i};
            flying++;
        }
    }
    const Op *dot = put_off->dot;
    if (flying != 1 || !is_on(lowering->operands.target.disabled, REWRITE_OVERLAP_PRODUCTS) ||
        !is_last_product(lowering, dot) || !is_chained(lowering->context, dot) ||
        place_of_operand(dot, 0) != PLACE_REGISTERS || place_of_operand(dot, 1) != PLACE_STREAM ||
        viewed_tile(dot->operands[1])->op->parent != dot->parent)
        return false;
    FOR_EACH_OP (op, loop->blocks[0]) {
        bool hides_product = false;
        for (int i = 0; i < op->block_count; i++)
            walk_ops(op->blocks[i], note_product, &hides_product);
        if (hides_product || (op->opcode != OP_YIELD && is_used_in(op, dot->results[0])) ||
            (put_off->first == NULL && is_used_in(op, loop_carried(loop, put_off->index))))
            return false;
        if (put_off->first == NULL && unit_in(lowering, op) == UNIT_WARPGROUP)
            put_off->first = op;
    }
    return put_off->first != dot && registers_held(lowering->rewriter.old, loop) <= MOST_REGISTERS_IN_FLIGHT;
}

/* Gives the loop two more values, for the operands. They start as anything of the right type and memory. */
static void carry_operands(Lowering *lowering, PutOff *put_off, Block *body, ValueList *initial,
                           ValueList *yielded)
{
    Builder *builder = lowering->builder;
    Value *ring = put_off->later[1];
    while (!defined_by(ring, OP_ALLOCATE))
        ring = ring->op->operands[0];
    builder_leave(builder);
    LIST_PUSH(lowering->context, initial, build_bits(builder, put_off->later[0]->type, 0));
    LIST_PUSH(lowering->context, initial, build_view_buffer(builder, ring, put_off->later[1]->type, 0));
    builder_enter(builder, body);
    for (int i = 0; i < 2; i++)
        LIST_PUSH(lowering->context, yielded, put_off->later[i]);
}

static void expect_operands(Lowering *lowering, PutOff *put_off, Block *body, Flight *inherited)
{
    const Op *dot = put_off->dot;
    Function *function = lowering->builder->function;
    const Type *a = type_with_layout(lowering->context, dot->operands[0]->type,
                                     operand_layout(&lowering->operands, dot, 0));
    put_off->iteration = body->arguments.items[0];
    put_off->earlier[0] = block_add_argument(function, body, a);
    put_off->earlier[1] =
        block_add_argument(function, body, streamed_type(lowering->context, dot->operands[1]));
    put_off->earlier[2] = body->arguments.items[1 + put_off->index];
    put_off->inherited = inherited;
    lowering->schedule.put_off = put_off;
}

/* Waits for what the last iteration left, starting it first if it was put off. */
static void finish_loop(Lowering *lowering, const Op *loop, const Op *lowered, const PutOff *put_off,
                        Flight *left)
{
    Builder *builder = lowering->builder;
    left->is_inherited = true;
    for (int i = 0; i < left->releases.count; i++)
        left->releases.items[i].index = lowered->results[lowered->result_count - left->releases.count + i];
    for (int i = 0; i < loop->result_count; i++) {
        rewrite_as(&lowering->rewriter, loop->results[i], lowered->results[i]);
        if (may_fly_round(lowering, loop, i))
            LIST_PUSH(lowering->context, &left->sums, (Sum){loop->results[i], lowered->results[i]});
    }
    if (put_off != NULL) {
        Value *const *carried = lowered->results + loop->result_count,
                     *operands[] = {carried[0], carried[1], lowered->results[put_off->index]};
        left->sums.items[0].pinned = start_unless_zero(builder, lowered->operands[0], operands);
    }
    lowering->schedule = (Schedule){0};
    LIST_PUSH(lowering->context, &lowering->schedule.flights, left);
    land(lowering, 1);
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
                      ? build_convert(builder, value, sum_layout(&lowering->operands, loop_next(loop, i)->op))
                      : value);
    }
    PutOff found = {0}, *put_off = find_put_off(lowering, loop, &found) ? &found : NULL;
    Value *count = rewritten(rewriter, loop->operands[0]);
    Block *body = build_loop_body(builder, count, initial.count, initial.items);
    Flight inherited = {.is_inherited = true};
    rewrite_as(rewriter, loop->blocks[0]->arguments.items[0], body->arguments.items[0]);
    for (int i = 0; i < loop->result_count; i++) {
        rewrite_as(rewriter, loop_carried(loop, i), body->arguments.items[1 + i]);
        if (may_fly_round(lowering, loop, i))
            LIST_PUSH(context, &inherited.sums, (Sum){loop_carried(loop, i), body->arguments.items[1 + i]});
    }
    if (put_off != NULL)
        expect_operands(lowering, put_off, body, &inherited);
    else
        LIST_PUSH(context, &lowering->schedule.flights, &inherited);
    for (const Op *op = loop->blocks[0]->first; op->opcode != OP_YIELD; op = op->next)
        rewrite_op(rewriter, op);
    ValueList yielded = finish_iteration(lowering, loop, body);
    if (put_off != NULL)
        carry_operands(lowering, put_off, body, &initial, &yielded);
    Flight *left = carry_releases(lowering, body, &initial, &yielded);
    build_yield(builder, yielded.count, yielded.items);
    builder->span = loop->span;
    finish_loop(lowering, loop, build_for(builder, count, initial.items, body, loop->attributes), put_off,
                left);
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
    Flight *last = NULL;
    for (int i = 0; i < schedule->flights.count; i++)
        last = schedule->flights.items[i]->is_inherited ? last : schedule->flights.items[i];
    if (op->opcode != OP_MBARRIER_ARRIVE || !op->attributes.sync.for_each_warp || last == NULL)
        return false;
    Value **operands = rewritten_operands(&lowering->rewriter, op->operands[0]->op);
    LIST_PUSH(lowering->context, &last->releases, (Release){operands[0], operands[1], op->attributes.sync});
    if (element_count(operands[0]->type) == 1) /* the next tile that is waited for may need this very slot */
        land(lowering, schedule->flights.count);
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
                         function->context};
    lowering.operands =
        (Operands){lowering.context, &lowering.rewriter, lowering.builder, target, find_facts(function)};
    lowering.builder->function->level = LEVEL_LAYOUTS;
    rewrite_inline(&lowering.rewriter, function->body, NULL);
    return lowering.builder->function;
}
