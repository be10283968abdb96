/* Two rewrites of which block runs which program, and when. Neither changes what any program does. */
#include "base/bits.h"
#include "gpu/products/streams.h"
#include "ir/evaluate.h"
#include "ir/rewriter.h"
#include "ir/thread.h"

/* Programs that are started side by side, and so share the cache. */
enum { BAND = 8, DEEPEST_COUNT = 64 };

/* What a block's products hold, summed over one lane of each warp, where no second block would fit beside
 * it. */
enum { HALF_THE_REGISTERS = 768 };

typedef struct Numbering {
    Value *ids[3], *counts[3];
} Numbering;

static bool renumber(Rewriter *rewriter, const Op *op)
{
    const Numbering *numbering = rewriter->state;
    if (op->opcode != OP_PROGRAM_ID && op->opcode != OP_PROGRAM_COUNT)
        return false;
    rewrite_as(rewriter, op->results[0],
               (op->opcode == OP_PROGRAM_ID ? numbering->ids : numbering->counts)[op->attributes.axis]);
    return true;
}

/* An id that the facts can see is not negative. */
static Value *as_id(Builder *builder, Value *number)
{
    return build_with_integer(builder, OP_AND, build_cast(builder, number, DTYPE_I32), INT32_MAX);
}

/* Sets the ids from `axis` on, from their number in the order of the launch. */
static void split_number(Builder *builder, Numbering *numbering, int axis, Value *number)
{
    for (; axis < 3; axis++) {
        Value *count = build_cast(builder, numbering->counts[axis], DTYPE_U32);
        numbering->ids[axis] =
            as_id(builder, axis < 2 ? build_binary(builder, OP_REM, number, count) : number);
        number = build_binary(builder, OP_DIV, number, count);
    }
}

/* The host's count of programs, if the guard keeps it within 31 bits; else NULL. */
static Value *total_if_it_fits(Plan *plan, const Launch *launch)
{
    Builder *host = &plan->host;
    Value *total = count_programs(plan, launch);
    return plan_assume(plan, build_with_integer(host, OP_LE, total, INT32_MAX))
               ? build_cast(host, total, DTYPE_I32)
               : NULL;
}

typedef struct Survey {
    Context *context;
    LIST(const Op *) loops; /* round products, once for each */
    bool is_irregular;      /* a product lies in a branch or in a nest of loops */
    bool may_wait;          /* for another program, which then had better have started */
} Survey;

static void survey_op(Op *op, void *state)
{
    Survey *survey = state;
    survey->may_wait |= op->opcode == OP_REPEAT;
    const Op *loop = op->parent->parent;
    if (op->opcode != OP_DOT || loop == NULL)
        return;
    survey->is_irregular |= loop->opcode != OP_FOR || loop->parent->parent != NULL;
    if (loop->opcode == OP_FOR)
        LIST_PUSH(survey->context, &survey->loops, loop);
}

static Survey survey_function(const Function *function)
{
    Survey survey = {function->context};
    walk_ops(function->body, survey_op, &survey);
    return survey;
}

/* ---- Long programs first ----
 *
 * Under a causal mask the work grows with the program's id, so the longest would start last and finish
 * alone. */

/* Of the occasion's program `id` along `axis`, and 0 along the others. False if memory has a say. */
static bool estimate(const Occasion *occasion, const Value *value, int axis, int64_t id, int *steps_left,
                     uint64_t *bits)
{
    const Op *op = value->op;
    if (--*steps_left < 0 || (op == NULL && value->block->parent != NULL) || !type_is_scalar(value->type))
        return false;
    uint64_t operands[3] = {0};
    for (int i = 0; op != NULL && op_has_trait(op, TRAIT_ELEMENTWISE) && i < op->operand_count; i++)
        if (!estimate(occasion, op->operands[i], axis, id, steps_left, &operands[i]))
            return false;
    if (op == NULL)
        *bits = occasion->arguments[value->index] & low_bits(dtype_bits(value->type->dtype));
    else if (op->opcode == OP_PROGRAM_ID)
        *bits = op->attributes.axis == axis ? (uint64_t)id : 0;
    else if (op->opcode == OP_PROGRAM_COUNT)
        *bits = (uint64_t)occasion->grid[op->attributes.axis];
    else if (op_has_trait(op, TRAIT_ELEMENTWISE))
        *bits = evaluate(operation_of(op), operands);
    else
        return constant_bits(value, bits);
    return true;
}

/* How many more products the last program along an axis does than the first. */
static double growth_along(const Survey *survey, const Occasion *occasion, int axis)
{
    double growth = 0;
    for (int i = 0; i < survey->loops.count; i++) {
        const Value *count = survey->loops.items[i]->operands[0];
        uint64_t first, last;
        if (estimate(occasion, count, axis, 0, &(int){DEEPEST_COUNT}, &first) &&
            estimate(occasion, count, axis, occasion->grid[axis] - 1, &(int){DEEPEST_COUNT}, &last))
            growth += (double)last - (double)first;
    }
    return growth;
}

/* Goes through the grid in bands of rows, and through each band column by column. */
static void number_by_bands(Builder *builder, Numbering *numbering)
{
    Value *counts[3], *ids[3];
    for (int axis = 0; axis < 3; axis++) {
        counts[axis] = build_cast(builder, numbering->counts[axis], DTYPE_U32);
        ids[axis] = build_cast(builder, numbering->ids[axis], DTYPE_U32);
    }
    Value *row = build_binary(builder, OP_ADD, ids[1], build_binary(builder, OP_MUL, ids[2], counts[1]));
    Value *top = build_with_integer(builder, OP_AND, row, -BAND);
    Value *rows_left =
        build_binary(builder, OP_SUB, build_binary(builder, OP_MUL, counts[1], counts[2]), top);
    Value *height = build_with_integer(builder, OP_MIN, rows_left, BAND);
    Value *within = build_binary(builder, OP_MUL, build_binary(builder, OP_SUB, row, top), counts[0]);
    within = build_binary(builder, OP_ADD, within, ids[0]);
    numbering->ids[0] = as_id(builder, build_binary(builder, OP_DIV, within, height));
    split_number(builder, numbering, 1,
                 build_binary(builder, OP_ADD, top, build_binary(builder, OP_REM, within, height)));
}

Function *start_long_programs_first(Function *function, Plan *plan, const Launch *launch)
{
    Survey survey = survey_function(function);
    bool is_callers = plan->launches.count == 1 && launch->arguments.count == plan->scratch->index;
    for (int axis = 0; axis < 3 && plan->occasion != NULL && is_callers && !survey.may_wait; axis++) {
        double growth = growth_along(&survey, plan->occasion, axis);
        if (growth == 0 || total_if_it_fits(plan, launch) == NULL)
            continue;
        Numbering numbering;
        Rewriter rewriter = rewriter_start(function, renumber, &numbering);
        Builder *builder = &rewriter.builder;
        for (int i = 0; i < 3; i++) {
            numbering.ids[i] = build_program_id(builder, i);
            numbering.counts[i] = build_program_count(builder, i);
        }
        if (axis == 0)
            number_by_bands(builder, &numbering);
        Value *last = build_with_integer(builder, OP_SUB, numbering.counts[axis], 1);
        if (growth > 0)
            numbering.ids[axis] = as_id(builder, build_binary(builder, OP_SUB, last, numbering.ids[axis]));
        rewrite_inline(&rewriter, function->body, NULL);
        return builder->function;
    }
    return function;
}

/* ---- Persistence ----
 *
 * A block that has a multiprocessor to itself leaves it idle while it starts and while it finishes. If one
 * block runs program after program instead, its producer fetches the next one's tiles during this one's
 * epilogue. */

static bool takes_half_the_registers(const Function *function, const Op *loop)
{
    return registers_held(function, loop) * function->options.warp_count >= HALF_THE_REGISTERS;
}

bool fills_multiprocessor(const Function *specialised, GpuTarget target)
{
    Survey survey = survey_function(specialised);
    bool fills = 2 * allocated_bytes(specialised) > target.shared_bytes;
    for (int i = 0; i < survey.loops.count; i++)
        fills |= takes_half_the_registers(specialised, survey.loops.items[i]);
    return fills;
}

/* Small blocks hide one another's waiting, and memory for stages that never fill would keep them out. */
int useful_stages(const Function *function, int asked, Plan *plan, const Launch *launch)
{
    Survey survey = survey_function(function);
    Builder *host = &plan->host;
    Value *longest = build_i64(host, 0);
    for (int i = 0; i < survey.loops.count; i++) {
        const Op *loop = survey.loops.items[i];
        if (survey.is_irregular || !is_known_at_launch(loop->operands[0]) ||
            takes_half_the_registers(function, loop))
            return asked;
        Value *count = build_cast(host, plan_import(plan, launch, loop->operands[0]), DTYPE_I64);
        longest = build_binary(host, OP_MAX, longest, count);
    }
    for (int stages = 1; stages < MIN(asked, ENOUGH_STAGES); stages++) {
        Value *is_enough = build_with_integer(host, OP_LE, build_cast(host, longest, DTYPE_U64), stages);
        if (is_constant(is_enough, 1) || (!is_constant(is_enough, 0) && plan_decide(plan, is_enough)))
            return stages;
    }
    return asked;
}

/* Programs are dealt out in turn, which is only fair if they all have the same work. */
Function *make_persistent(const Function *function, Plan *plan, Launch *launch)
{
    Survey survey = survey_function(function);
    for (int i = 0; i < survey.loops.count; i++)
        survey.is_irregular |= !is_known_at_launch(survey.loops.items[i]->operands[0]);
    Value *programs = survey.is_irregular || survey.may_wait ? NULL : total_if_it_fits(plan, launch);
    if (programs == NULL)
        return NULL;

    Numbering numbering;
    Rewriter rewriter = rewriter_start(function, renumber, &numbering);
    Builder *builder = &rewriter.builder, *host = &plan->host;
    Value *total = build_i32(builder, 1);
    ValueList *arguments = &launch->arguments;
    *arguments = (ValueList){COPY_ARRAY(host->context, Value *, arguments->items, arguments->count),
                             arguments->count, arguments->count};
    for (int axis = 0; axis < 3; axis++) {
        numbering.counts[axis] = function_add_parameter(builder->function, total->type,
                                                        (Parameter){"programs", .is_nonnegative = true});
        total = build_binary(builder, OP_MUL, total, numbering.counts[axis]);
        LIST_PUSH(host->context, arguments, build_cast(host, launch->grid[axis], DTYPE_I32));
        launch->grid[axis] =
            axis == 0 ? build_binary(host, OP_MIN, programs, plan->processor_count) : build_i32(host, 1);
    }
    Value *first = build_program_id(builder, 0), *step = build_program_count(builder, 0);
    Value *count = build_trip_count(builder, first, total, step);
    Block *body = build_loop_body(builder, count, 0, NULL);
    Value *number =
        build_binary(builder, OP_MUL, build_cast(builder, body->arguments.items[0], DTYPE_I32), step);
    split_number(builder, &numbering, 0,
                 build_cast(builder, build_binary(builder, OP_ADD, first, number), DTYPE_U32));
    rewrite_inline(&rewriter, function->body, NULL);
    build_yield(builder, 0, NULL);
    builder->span = function->span;
    build_for(builder, count, NULL, body, (Attributes){.loop = {.stage_count = 1, .unroll_factor = 1}});
    return builder->function;
}
