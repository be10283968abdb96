/* Shares a long loop that only accumulates among more programs, when the grid leaves most of the GPU idle.
 *
 * One launch becomes two. In the first, each program becomes several *slices*, which do what comes before the
 * loop, run a part of it from the identity, and leave their results in scratch memory. The second is the
 * kernel as written, with its loop replaced by the combination of those results. The order is fixed, so
 * results repeat. */
#include "gpu/passes.h"
#include "opt/accumulators.h"

#include "base/bits.h"
#include "ir/evaluate.h"
#include "ir/rewriter.h"
#include "layout/layout.h"
#include "opt/opt.h"

enum {
    LEAST_PRODUCT_SLICES = 16,
    LEAST_TRIPS = 16,             /* a shorter loop is over before a second launch could start */
    LEAST_SLICE_BYTES = 32 << 10, /* that a slice loads, for its partial results to be a small matter */
    IDLE_THREADS = 512,           /* with fewer on each multiprocessor, memory is not kept busy */
    BUSY_THREADS = 1024,          /* with more, they no longer all run at once, and leave more to combine */
    MAX_SLICES = 1024,
    COMBINING_WARPS = 8,      /* at least, in the second launch, which is a chain of round trips to memory */
    COMBINED_PER_THREAD = 32, /* elements that a thread loads at once in the second launch */
    SCRATCH_ALIGNMENT = 256,
};

typedef struct Split {
    const Function *function;
    Accumulation accumulation;
    int axis; /* of the grid, which counts the slices */
} Split;

/* The parameters that both kernels get after their own. */
typedef struct Extras {
    Value *scratch, *slice_count, *slice_trips;
} Extras;

/* ---- The two kernels ---- */

static Value *as_i64(Builder *builder, Value *integer)
{
    return build_cast(builder, integer, DTYPE_I64);
}

/* The bytes of one slice's results before that of carried value `index`. */
static int64_t result_offset(const Split *split, int index)
{
    int64_t bytes = 0;
    for (int i = 0; i < index; i++) {
        const Type *type = split->accumulation.loop->results[i]->type;
        bytes += round_up(element_count(type) * dtype_bytes(type->dtype), 16);
    }
    return bytes;
}

/* Pointers to a row of results for each of `slices`, an i32 tile of rank 1. */
static Value *result_pointers(Builder *builder, const Split *split, Extras extras, Value *slices, int index)
{
    Context *context = builder->context;
    Value *program = build_i64(builder, 0);
    for (int axis = 2; axis >= 0; axis--) {
        if (axis == split->axis)
            continue;
        program = build_binary(builder, OP_MUL, program, as_i64(builder, build_program_count(builder, axis)));
        program = build_binary(builder, OP_ADD, program, as_i64(builder, build_program_id(builder, axis)));
    }
    const Type *result = split->accumulation.loop->results[index]->type;
    int shape[] = {slices->type->shape[0], (int)element_count(result)};
    const Type *rows = tile_type(context, slices->type, 2, shape);
    Value *first = build_binary(builder, OP_MUL, program, as_i64(builder, extras.slice_count));
    Value *slice =
        build_binary(builder, OP_ADD, as_i64(builder, build_along_axis(builder, slices, rows, 0)), first);
    Value *bytes = build_with_integer(builder, OP_MUL, slice,
                                      result_offset(split, split->accumulation.loop->result_count));
    Value *row = build_offset(
        builder, build_offset(builder, extras.scratch, build_i64(builder, result_offset(split, index))),
        bytes);
    row = build_bitcast(builder, row, pointer_type(context, element_type(context, result)));
    return build_offset(builder, row, build_along_axis(builder, build_arange(builder, shape[1]), rows, 1));
}

static Value *identity_of(Builder *builder, const Type *type, Opcode opcode)
{
    return build_bits(builder, type, identity_bits(opcode, type->dtype));
}

/* The caller's grid has one program along the slices' axis. */
static bool hide_slices(Rewriter *rewriter, const Op *op)
{
    const Split *split = rewriter->state;
    if ((op->opcode != OP_PROGRAM_ID && op->opcode != OP_PROGRAM_COUNT) || op->attributes.axis != split->axis)
        return false;
    rewrite_as(rewriter, op->results[0], build_i32(&rewriter->builder, op->opcode == OP_PROGRAM_COUNT));
    return true;
}

/* Starts a kernel, and copies what comes before the loop. */
static Extras start_kernel(Rewriter *rewriter, Split *split)
{
    Context *context = split->function->context;
    *rewriter = rewriter_start(split->function, hide_slices, split);
    Function *kernel = rewriter->builder.function;
    Extras extras;
    extras.scratch =
        function_add_parameter(kernel, pointer_type(context, scalar_type(context, DTYPE_U8)),
                               (Parameter){"partial_results", SCRATCH_ALIGNMENT, .overlap_group = -1});
    extras.slice_count = function_add_parameter(kernel, scalar_type(context, DTYPE_I32),
                                                (Parameter){"slices", .is_nonnegative = true});
    extras.slice_trips = function_add_parameter(kernel, split->accumulation.loop->operands[0]->type,
                                                (Parameter){"slice_trips", .is_nonnegative = true});
    for (const Op *op = split->function->body->first; op != split->accumulation.loop; op = op->next)
        rewrite_op(rewriter, op);
    rewriter->builder.span = split->accumulation.loop->span;
    return extras;
}

static Function *slicing_kernel(Split *split)
{
    Rewriter rewriter;
    Extras extras = start_kernel(&rewriter, split);
    Builder *builder = &rewriter.builder;
    const Op *loop = split->accumulation.loop;
    Value *slice = build_program_id(builder, split->axis), *trips = rewritten(&rewriter, loop->operands[0]);
    Value *start =
        build_binary(builder, OP_MUL, build_cast(builder, slice, trips->type->dtype), extras.slice_trips);
    Value *count =
        build_binary(builder, OP_MIN, build_binary(builder, OP_SUB, trips, start), extras.slice_trips);

    Value **initial = NEW_ARRAY(builder->context, Value *, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        initial[i] = identity_of(builder, loop->results[i]->type, split->accumulation.opcodes[i]);
    Block *body = build_loop_body(builder, count, loop->result_count, initial);
    Value **arguments = COPY_ARRAY(builder->context, Value *, body->arguments.items, body->arguments.count);
    arguments[0] = build_value(builder, OP_ADD, trips->type, VALUES(arguments[0], start),
                               (Attributes){.is_natural = true});
    build_yield(builder, loop->result_count, rewrite_inline(&rewriter, loop->blocks[0], arguments));
    Op *part = build_for(builder, count, initial, body, loop->attributes);

    for (int i = 0; i < loop->result_count; i++) {
        Value *pointers =
            result_pointers(builder, split, extras, build_reshape(builder, slice, 1, (int[]){1}), i);
        build_store(builder, pointers, NULL,
                    build_reshape(builder, part->results[i], 2, pointers->type->shape),
                    (MemoryAttributes){0});
    }
    return builder->function;
}

static Value *combine_slices(Builder *builder, const Split *split, Extras extras, int index, Value *initial)
{
    Opcode opcode = split->accumulation.opcodes[index];
    int threads = builder->function->options.warp_count * WARP_SIZE;
    int at_once = (int)MAX(1, MIN(MAX_SLICES, threads * COMBINED_PER_THREAD / element_count(initial->type)));
    Value *rounds = build_with_integer(
        builder, OP_DIV, build_with_integer(builder, OP_ADD, extras.slice_count, at_once - 1), at_once);
    int length = (int)element_count(initial->type);
    Value *identity = identity_of(builder, tile_type(builder->context, initial->type, 1, &length), opcode);

    Block *body = build_loop_body(builder, rounds, 1, &identity);
    Value *slices = build_binary(builder, OP_ADD, build_arange(builder, at_once),
                                 build_with_integer(builder, OP_MUL, body->arguments.items[0], at_once));
    Value *pointers = result_pointers(builder, split, extras, slices, index);
    Value *exists = build_along_axis(builder, build_binary(builder, OP_LT, slices, extras.slice_count),
                                     pointers->type, 0);
    Value *loaded = build_load(builder, pointers, exists, splat_source(identity), (MemoryAttributes){0});
    loaded = build_combined(builder, OP_REDUCE, opcode, loaded, 0);
    build_yield(builder, VALUES(build_binary(builder, opcode, body->arguments.items[1], loaded)));
    Value *total =
        build_for(builder, rounds, &identity, body, (Attributes){.loop.stage_count = 1})->results[0];

    return build_binary(builder, opcode, initial,
                        build_reshape(builder, total, initial->type->rank, initial->type->shape));
}

static Function *finishing_kernel(Split *split)
{
    Rewriter rewriter;
    Extras extras = start_kernel(&rewriter, split);
    const Op *loop = split->accumulation.loop;
    KernelOptions *options = &rewriter.builder.function->options;
    options->warp_count = MAX(options->warp_count, COMBINING_WARPS);
    for (int i = 0; i < loop->result_count; i++)
        rewrite_as(
            &rewriter, loop->results[i],
            combine_slices(&rewriter.builder, split, extras, i, rewritten(&rewriter, loop_initial(loop, i))));
    for (const Op *op = loop->next; op != NULL; op = op->next)
        rewrite_op(&rewriter, op);
    rewriter.builder.function->name =
        string_printf(split->function->context, "%s_finish", split->function->name);
    return rewriter.builder.function;
}

/* ---- The plan ---- */

static Value *divided_up(Builder *host, Value *dividend, Value *divisor)
{
    return build_binary(host, OP_DIV,
                        build_with_integer(host, OP_SUB, build_binary(host, OP_ADD, dividend, divisor), 1),
                        divisor);
}

/* How many slices would fill the machine, or 0 if it is full enough. Tensor cores need only one block each. A
 * product has smaller tiles to be tuned to, which need no second launch, so it is split only as a last
 * resort. */
static Value *useful_slices(Plan *plan, const Split *split, Value *programs)
{
    Builder *host = &plan->host;
    int threads = split->function->options.warp_count * WARP_SIZE;
    Value *processors = as_i64(host, plan->processor_count);
    if (split->accumulation.multiplies) {
        Value *few = build_with_integer(
            host, OP_MAX, build_with_integer(host, OP_DIV, processors, LEAST_PRODUCT_SLICES), 1);
        return build_select(host, build_binary(host, OP_LE, programs, few),
                            build_binary(host, OP_DIV, processors, programs), build_i64(host, 0));
    }
    Value *idle = build_with_integer(host, OP_MUL, processors, MAX(1, IDLE_THREADS / threads));
    Value *busy = build_with_integer(host, OP_MUL, processors, BUSY_THREADS / threads);
    return build_select(host, build_binary(host, OP_LT, programs, idle),
                        build_binary(host, OP_DIV, busy, programs), build_i64(host, 0));
}

static Value *trips_of(Plan *plan, const Launch *launch, Accumulation accumulation)
{
    return accumulation.loop != NULL ? plan_import(plan, launch, accumulation.loop->operands[0]) : NULL;
}

static Value *is_long(Builder *host, Value *written_trips)
{
    Value *trips = as_i64(host, written_trips);
    return build_binary(host, OP_AND, build_binary(host, OP_LE, build_i64(host, LEAST_TRIPS), trips),
                        build_with_integer(host, OP_LE, trips, INT32_MAX / 2));
}

Value *has_long_accumulation(Plan *plan, const Launch *launch)
{
    Value *trips = trips_of(plan, launch, find_accumulation(launch->kernel));
    return trips != NULL ? is_long(&plan->host, trips) : NULL;
}

/* The most slices that both fill the machine and have enough to do. */
static Value *most_slices(Plan *plan, const Split *split, Value *trips, Value *programs)
{
    Builder *host = &plan->host;
    int64_t least_bytes =
        MAX(LEAST_SLICE_BYTES, 8 * result_offset(split, split->accumulation.loop->result_count));
    Value *most =
        build_with_integer(host, OP_DIV, trips, divide_up(least_bytes, split->accumulation.loaded_bytes));
    return build_with_integer(
        host, OP_MIN, build_binary(host, OP_MIN, most, useful_slices(plan, split, programs)), MAX_SLICES);
}

void split_reduction(Plan *plan, Launch *launch)
{
    const Function *function = launch->kernel;
    Builder *host = &plan->host;
    if (plan->occasion == NULL || function->level != LEVEL_TILES || function->options.cluster_size > 1)
        return;
    Split split = {function, find_accumulation(function),
                   .axis = plan_evaluate(plan, launch->grid[2]) == 1 ? 2 : 1};
    Value *written_trips = trips_of(plan, launch, split.accumulation);
    if (written_trips == NULL)
        return;

    Value *trips = as_i64(host, written_trips), *programs = count_programs(plan, launch);
    Value *most = most_slices(plan, &split, trips, programs);
    Value *pays = build_binary(host, OP_AND, build_binary(host, OP_LT, build_i64(host, 1), most),
                               is_long(host, written_trips));
    if (!plan_decide(plan, build_binary(host, OP_AND, pays,
                                        build_with_integer(host, OP_EQ, launch->grid[split.axis], 1))))
        return;

    Value *slice_trips = divided_up(host, trips, most), *slices = divided_up(host, trips, slice_trips);
    plan->scratch_bytes = build_with_integer(host, OP_MUL, build_binary(host, OP_MUL, programs, slices),
                                             result_offset(&split, split.accumulation.loop->result_count));
    LIST_PUSH(host->context, &launch->arguments, plan->scratch);
    LIST_PUSH(host->context, &launch->arguments, build_cast(host, slices, DTYPE_I32));
    LIST_PUSH(host->context, &launch->arguments, build_cast(host, slice_trips, written_trips->type->dtype));

    Launch *finish = plan_add_launch(plan, NULL);
    *finish = *launch;
    finish->kernel = optimize(finishing_kernel(&split));
    finish->arguments.items =
        COPY_ARRAY(host->context, Value *, launch->arguments.items, launch->arguments.capacity);
    launch->kernel = optimize(slicing_kernel(&split));
    launch->grid[split.axis] = slices;
}
