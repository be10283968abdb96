/* Small thread-level kernels, each with one fault that the simulator must report, and without it. */
#include "check.h"
#include "gpu/ptx.h"
#include "ir/thread.h"
#include "sim/sim.h"

#include <string.h>

enum { THREADS = 128, SHARED_BYTES = 4096, MOST_BLOCKS = 3 };

typedef struct Kernel {
    Builder builder;
    Value *out, *thread;
    bool is_faulty;
    int blocks;
    int32_t memory[THREADS];
} Kernel;

typedef void Writer(Kernel *kernel, Builder *builder);

static const Source source = {"kernel.py", "first\nsecond\n", 13, 1};

static void on_line(Builder *builder, int line)
{
    builder->span = line == 1 ? (Span){&source, 0, 5} : (Span){&source, 6, 12};
}

static void launch(Context *context, void *argument)
{
    Kernel *kernel = argument;
    SimRange range = {(uintptr_t)kernel->memory, (uintptr_t)(kernel->memory + THREADS)};
    sim_run(context, sim_prepare(select_instructions(kernel->builder.function, 90)),
            &(SimLaunch){{kernel->blocks, 1, 1}, &range.begin, &range, 1});
}

static Kernel *run(Context *context, Writer *write, bool is_faulty, tilec_status *status)
{
    Function *function = function_create(context, "kernel", (Span){&source, 0, 5});
    function->level = LEVEL_THREADS;
    function->block = (ThreadBlock){{THREADS, 1, 1}, SHARED_BYTES};
    Kernel *kernel = NEW(context, Kernel);
    *kernel = (Kernel){builder_at_end(function), .is_faulty = is_faulty, .blocks = 1};
    kernel->out = function_add_parameter(function, pointer_type(context, scalar_type(context, DTYPE_I32)),
                                         (Parameter){"out"});
    kernel->thread = build_thread_index(&kernel->builder, 0);
    write(kernel, &kernel->builder);
    *status = context_run(context, launch, kernel);
    return kernel;
}

/* Gives the memory that the sound kernel leaves. */
static const int32_t *check_fault(Context *context, Writer *write, const char *words, bool has_two_sides)
{
    tilec_status status;
    run(context, write, true, &status);
    const char *message = context->diagnostic.message;
    if (!CHECK(status == TILEC_ERROR_KERNEL && strstr(message, words) != NULL &&
               strstr(message, "kernel.py:2:") != NULL &&
               (!has_two_sides || strstr(message, "kernel.py:1:") != NULL)))
        fprintf(stderr, "wanted '%s' in: %s\n", words, status ? message : "no error");
    const Kernel *sound = run(context, write, false, &status);
    if (!CHECK(status == TILEC_OK))
        fprintf(stderr, "%s\n", message);
    return sound->memory;
}

static ThreadAccess shared_word(Builder *builder, Value *index)
{
    return (ThreadAccess){SPACE_SHARED, build_with_integer(builder, OP_MUL, index, 4), .count = 1};
}

static void give(Kernel *kernel, Value *value)
{
    Builder *builder = &kernel->builder;
    build_store(builder, build_offset(builder, kernel->out, kernel->thread), NULL, value,
                (MemoryAttributes){0});
}

static void give_shared(Kernel *kernel, Value *index)
{
    Value *value;
    build_read(&kernel->builder, shared_word(&kernel->builder, index), index->type, NULL, &value);
    give(kernel, value);
}

static void build_barrier(Builder *builder)
{
    build_effect(builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
}

static void build_sync(Builder *builder, Opcode opcode, Queue queue, int count)
{
    build_effect(builder, opcode, 0, NULL, (Attributes){.sync = {queue, count}});
}

/* ---- Races ---- */

static void swap_between_warps(Kernel *kernel, Builder *builder)
{
    build_write(builder, shared_word(builder, kernel->thread), &kernel->thread);
    if (kernel->is_faulty)
        build_warp_barrier(builder);
    else
        build_barrier(builder);
    on_line(builder, 2);
    give_shared(kernel, build_with_integer(builder, OP_XOR, kernel->thread, 64));
}

static void swap_between_lanes(Kernel *kernel, Builder *builder)
{
    build_write(builder, shared_word(builder, kernel->thread), &kernel->thread);
    if (!kernel->is_faulty)
        build_warp_barrier(builder);
    on_line(builder, 2);
    give_shared(kernel, build_with_integer(builder, OP_XOR, kernel->thread, 1));
}

static void overwrite_what_others_read(Kernel *kernel, Builder *builder)
{
    give_shared(kernel, build_with_integer(builder, OP_AND, kernel->thread, 0));
    if (!kernel->is_faulty)
        build_barrier(builder);
    on_line(builder, 2);
    build_write(builder, shared_word(builder, build_with_integer(builder, OP_XOR, kernel->thread, 127)),
                &kernel->thread);
}

static void wait_for_too_few_copies(Kernel *kernel, Builder *builder)
{
    Value *from = build_offset(builder, kernel->out, kernel->thread);
    build_effect(builder, OP_COPY,
                 VALUES(shared_word(builder, kernel->thread).address, from, build_bool(builder, true)),
                 (Attributes){.access = {.space = SPACE_SHARED, .bytes = 4}});
    build_sync(builder, OP_COMMIT, QUEUE_COPIES, 0);
    build_sync(builder, OP_COMMIT, QUEUE_COPIES, 0);
    build_sync(builder, OP_WAIT, QUEUE_COPIES, kernel->is_faulty ? 2 : 1);
    on_line(builder, 2);
    give_shared(kernel, kernel->thread);
}

static void test_races(Context *context)
{
    CHECK(check_fault(context, swap_between_warps, "no barrier orders", true)[3] == 67);
    CHECK(check_fault(context, swap_between_lanes, "no barrier orders", true)[3] == 2);
    check_fault(context, overwrite_what_others_read, "writes byte 0 while", true);
    check_fault(context, wait_for_too_few_copies, "has not been waited for", true);
}

/* ---- The tensor cores ---- */

/* Multiplies 64 x 32 bytes by 32 x 8, all of them ones. */
static void multiply_ones(Kernel *kernel, Builder *builder, bool fences, bool waits)
{
    Value *ones = build_i32(builder, 0x01010101), *zero = build_i32(builder, 0);
    build_write(builder, shared_word(builder, kernel->thread), &ones);
    if (fences)
        build_effect(builder, OP_ASYNC_FENCE, 0, NULL, NO_ATTRIBUTES);
    build_barrier(builder);
    on_line(builder, fences ? 1 : 2);
    Value *operands[] = {zero, zero, zero, zero, build_bool(builder, false), build_i64(builder, 8 << 16),
                         ones, ones, ones, ones};
    const Type *types[] = {zero->type, zero->type, zero->type, zero->type};
    Value *sum =
        build_op(builder, (OpParts){OP_WGMMA, COUNT_OF(operands), 4, .operands = operands,
                                    .result_types = types, .attributes = {.product = {DTYPE_I8, DTYPE_I8}}})
            ->results[0];
    build_sync(builder, OP_COMMIT, QUEUE_PRODUCTS, 0);
    build_pass_through(builder, OP_WAIT, 1, &sum, (Attributes){.sync = {QUEUE_PRODUCTS, !waits}});
    on_line(builder, 2);
    give(kernel, sum);
}

static void forget_the_fence(Kernel *kernel, Builder *builder)
{
    multiply_ones(kernel, builder, !kernel->is_faulty, true);
}

static void use_a_sum_in_flight(Kernel *kernel, Builder *builder)
{
    multiply_ones(kernel, builder, true, !kernel->is_faulty);
}

static void test_products(Context *context)
{
    CHECK(check_fault(context, forget_the_fence, "missing fence", true)[77] == 32);
    check_fault(context, use_a_sum_in_flight, "used before it has been waited for", true);
}

/* ---- Addresses ---- */

static void read_two_words(Kernel *kernel, Builder *builder)
{
    Value *words[2];
    on_line(builder, 2);
    build_read(builder,
               (ThreadAccess){SPACE_SHARED, build_i32(builder, kernel->is_faulty ? 4 : 8), .count = 2},
               kernel->thread->type, NULL, words);
    give(kernel, words[1]);
}

static void write_past_the_argument(Kernel *kernel, Builder *builder)
{
    kernel->out = build_offset(builder, kernel->out, build_i32(builder, kernel->is_faulty));
    on_line(builder, 2);
    give(kernel, kernel->thread);
}

static void read_past_shared_memory(Kernel *kernel, Builder *builder)
{
    on_line(builder, 2);
    give_shared(kernel, build_with_integer(builder, OP_ADD, kernel->thread,
                                           SHARED_BYTES / 4 - THREADS + kernel->is_faulty));
}

static void test_addresses(Context *context)
{
    check_fault(context, read_two_words, "misaligned", false);
    check_fault(context, write_past_the_argument, "in thread 127 of program (0, 0, 0)", false);
    check_fault(context, read_past_shared_memory, "byte 4096 of shared memory", false);
}

/* ---- Waiting for ever ---- */

static void meet_if_below(Kernel *kernel, Builder *builder, int limit)
{
    Value *is_below = build_with_integer(builder, OP_LT, kernel->thread, kernel->is_faulty ? limit : THREADS);
    Block *block = build_block(builder, BLOCK_BRANCH);
    on_line(builder, 2);
    build_barrier(builder);
    build_only_if(builder, is_below, block);
}

static void leave_a_warp_out(Kernel *kernel, Builder *builder)
{
    meet_if_below(kernel, builder, 96);
}

static void leave_a_lane_out(Kernel *kernel, Builder *builder)
{
    meet_if_below(kernel, builder, 127);
}

/* Two warps go on past a barrier, at which two others wait, and then come to it again. */
static void arrive_twice(Kernel *kernel, Builder *builder)
{
    Block *sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = build_block(builder, BLOCK_BRANCH);
        for (int line = 1; line <= 2; line++) {
            on_line(builder, line);
            build_effect(builder, OP_NAMED_BARRIER, VALUES(build_i32(builder, 1)),
                         (Attributes){.sync = {.count = THREADS, .only_arrives = side == 1}});
            if (!kernel->is_faulty)
                build_barrier(builder);
        }
        build_yield(builder, 0, NULL);
    }
    build_if(builder, build_with_integer(builder, OP_LT, kernel->thread, 64), sides[0], sides[1]);
}

static void expect_bytes_that_never_come(Kernel *kernel, Builder *builder)
{
    Value *address = build_i32(builder, 0), *is_first = build_with_integer(builder, OP_EQ, kernel->thread, 0);
    build_effect(builder, OP_MBARRIER_INIT, VALUES(address, is_first), (Attributes){.sync = {.count = 1}});
    build_barrier(builder);
    build_effect(builder, OP_MBARRIER_ARRIVE, VALUES(address, is_first),
                 (Attributes){.sync = {.count = 1, .bytes = 16 * kernel->is_faulty}});
    on_line(builder, 2);
    build_effect(builder, OP_MBARRIER_WAIT, VALUES(address, address), NO_ATTRIBUTES);
}

/* Every block counts itself in, then spins until all have: the first can go on only once the last has
 * started. */
static void wait_for_all_blocks(Kernel *kernel, Builder *builder)
{
    kernel->blocks = MOST_BLOCKS;
    build_atomic(builder, kernel->out, build_with_integer(builder, OP_EQ, kernel->thread, 0),
                 build_i32(builder, 1), (MemoryAttributes){ATOMIC_ADD});
    on_line(builder, 2);
    Block *lap = build_loop_body(builder, NULL, 0, NULL);
    Value *count = build_load(builder, kernel->out, NULL, NULL, (MemoryAttributes){.is_volatile = true});
    Value *is_early = build_with_integer(builder, OP_LT, count, MOST_BLOCKS + kernel->is_faulty);
    build_yield(builder, 1, &is_early);
    build_repeat(builder, NULL, lap);
}

static void test_deadlocks(Context *context)
{
    check_fault(context, leave_a_warp_out, "warp 3 has reached the end of the kernel", true);
    check_fault(context, leave_a_lane_out, "the whole warp must reach this barrier", false);
    check_fault(context, arrive_twice, "can reach this barrier again", false);
    check_fault(context, expect_bytes_that_never_come, "still needs 0 arrivals and 16 bytes", true);
    CHECK(check_fault(context, wait_for_all_blocks, "a loop in which nothing changes", false)[0] ==
          MOST_BLOCKS);
}

/* ---- Lanes that part ways ---- */

/* Each thread goes round as often as its index says, and the carried values change places each time. */
static void fibonacci(Kernel *kernel, Builder *builder)
{
    Value *count = build_with_integer(builder, OP_AND, kernel->thread, 15),
          *initial[] = {build_i32(builder, 1), build_i32(builder, 0)};
    Block *body = build_loop_body(builder, count, 2, initial);
    Value **carried = body->arguments.items + 1,
          *next[] = {build_binary(builder, OP_ADD, carried[0], carried[1]), carried[0]};
    build_yield(builder, 2, next);
    give(kernel, build_for(builder, count, initial, body, NO_ATTRIBUTES)->results[1]);
}

static void test_loops_of_different_lengths(Context *context)
{
    tilec_status status;
    const int32_t *numbers = run(context, fibonacci, false, &status)->memory;
    CHECK(status == TILEC_OK && numbers[0] == 0 && numbers[1] == 1 && numbers[THREADS - 1] == 610);
    for (int i = 2; i < 16; i++)
        CHECK(numbers[i] == numbers[i - 1] + numbers[i - 2]);
}

int main(void)
{
    RUN(test_races);
    RUN(test_products);
    RUN(test_addresses);
    RUN(test_deadlocks);
    RUN(test_loops_of_different_lengths);
    return check_summary();
}
