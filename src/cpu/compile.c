#include "base/bits.h"
#include "base/remarks.h"
#include "cpu/passes.h"
#include "opt/opt.h"

#include <ctype.h>

/* Integers wrap, memory has no types, and the IR has already formed the multiply-adds. */
#define COMMON_FLAGS                                                                          \
    "-std=gnu11", "-O2", "-g1", "-w", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", \
        "-fno-math-errno"
#define AVX2_FLAGS COMMON_FLAGS, "-mavx2", "-mfma", "-mf16c"

static const char *const *flags_for(CpuTarget target)
{
    static const char *const portable[] = {COMMON_FLAGS, NULL};
    static const char *const avx2[] = {AVX2_FLAGS, NULL};
    static const char *const avx512[] = {AVX2_FLAGS,   "-mavx512f",  "-mavx512vl",
                                         "-mavx512bw", "-mavx512dq", NULL};
    return target.vectors == CPU_AVX512 ? avx512 : target.vectors == CPU_AVX2 ? avx2 : portable;
}

static void count_op(Op *op, void *count)
{
    (void)op;
    ++*(int *)count;
}

/* Without the first two, gcc spills a product's accumulators. Its time grows faster than the text, so a long
 * one gets fewer passes, which halves the time and costs a few hundredths in speed. */
#define GCC_FLAGS "-fira-region=one", "-fno-forward-propagate"

static const char *const *gcc_flags_for(const Function *function)
{
    enum { MANY_OPS = 3000 };
    static const char *const usual[] = {GCC_FLAGS, NULL};
    static const char *const quick[] = {GCC_FLAGS,
                                        "-O1",
                                        "-fexpensive-optimizations",
                                        "-fno-tree-pta",
                                        "-falign-loops",
                                        "-freorder-blocks-algorithm=stc",
                                        NULL};
    int count = 0;
    walk_ops(function->body, count_op, &count);
    return count < MANY_OPS ? usual : quick;
}

/* The kernel's name, for profilers, in what C allows. */
static const char *entry_name(const Function *function)
{
    Text name = {function->context};
    text_append(&name, "kernel_");
    for (const char *at = function->name; *at != '\0'; at++)
        text_append_bytes(&name, isascii(*at) && isalnum(*at) ? at : "_", 1);
    return text_string(&name);
}

/* Counts a cycle for each op, and one turn of the loop over programs. */
static int64_t cost_of(const Block *block)
{
    enum { UNKNOWN_TRIP_COUNT = 64, MAX_COST = 1 << 30 };
    int64_t cost = 0;
    FOR_EACH_OP (op, block) {
        int64_t trips = op->opcode == OP_FOR || (op->opcode == OP_REPEAT && block->parent != NULL)
                            ? UNKNOWN_TRIP_COUNT
                            : 1;
        if (op->opcode == OP_FOR && constant_integer(op->operands[0], &trips))
            trips = (int64_t)MIN((uint64_t)trips, (uint64_t)MAX_COST);
        cost += op->block_count > 0 ? trips * cost_of(op->blocks[0]) : 1;
        cost = MIN(cost, MAX_COST);
    }
    return cost;
}

static size_t scratch_bytes(const Function *function)
{
    FOR_EACH_OP (op, function->body)
        if (op->opcode == OP_SCRATCH)
            return (size_t)op->attributes.bytes;
    return 0;
}

static Function *tidied(Function *function)
{
    remove_dead_code(function);
    verify_function(function);
    return function;
}

CpuKernel cpu_compile(const Function *function, CpuTarget target)
{
    CpuKernel kernel = {.entry_name = entry_name(function), .flags = flags_for(target)};
    Merge merge = {.count = 1};
    Function *lowered = tidied(expand_block_accesses(function, NULL));
    MergeLimits limits = {.row_bytes = 4096, .count = 4096, .tile_elements = 1 << 17};
    Function *merged =
        is_on(target.disabled, REWRITE_MERGE_PROGRAMS) ? merge_programs(lowered, limits, &merge) : NULL;
    if (merged != NULL)
        lowered = tidied(merged);
    lowered = tidied(straighten(lowered));
    if (is_on(target.disabled, REWRITE_SPLIT_REDUCTIONS))
        lowered = tidied(slice_loop(lowered, &kernel.partial_bytes));
    lowered = tidied(convert_dot_operands(lowered, target));
    lowered = tidied(lower_to_vectors(lowered, target, merge));
    lowered = tidied(legalize_for_cpu(lowered, target));

    kernel.text = print_c(lowered, target, kernel.entry_name);
    kernel.gcc_flags = gcc_flags_for(lowered);
    kernel.scratch_bytes = scratch_bytes(lowered);
    remark(function->context, NO_SPAN, "vectors of %d lanes, and %zu bytes of scratch for each thread",
           lane_count(target), kernel.scratch_bytes);
    if (merge.count > 1)
        remark(function->context, NO_SPAN, "up to %d neighbours along grid axis %d run as one program",
               merge.count, merge.axis);
    kernel.fastest_axis = merge.axis;
    kernel.run_length = merge.count;
    kernel.program_cost = cost_of(lowered->body) / merge.count;
    return kernel;
}
