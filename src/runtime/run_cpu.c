/* Loads a variant's C text as a library, and runs its programs on all cores. */
#include "base/bits.h"
#include "runtime/backend.h"
#include "runtime/report.h"
#include "runtime/settings.h"
#include "runtime/threads.h"
#include "runtime/toolchain.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PICOSECONDS_PER_CYCLE = 300 };

typedef struct CpuCode {
    CpuEntry *entry;
    size_t scratch_bytes, partial_bytes;
    int fastest_axis, run_length, argument_count;
    int thread_count;            /* from the environment, or 0 */
    _Atomic int64_t picoseconds; /* the one thing that launches change: a guess at a program's time */
} CpuCode;

static void close_library(void *library)
{
    dlclose(library);
}

static void load(Compilation *compilation)
{
    Context *context = compilation->context;
    const CpuKernel *kernel = &compilation->cpu;
    CpuCode *code = compilation->variant->code = KEEP_NEW(context, compilation->variant, CpuCode, 1);
    code->thread_count = (int)setting_integer(context, "TILEC_THREADS", 0, 1, MAX_THREADS);
    code->scratch_bytes = kernel->scratch_bytes;
    code->partial_bytes = kernel->partial_bytes;
    code->fastest_axis = kernel->fastest_axis;
    code->argument_count = compilation->optimized->parameters.count;
    code->run_length = MAX(kernel->run_length, 1);
    code->picoseconds = MIN(kernel->program_cost, INT32_MAX) * PICOSECONDS_PER_CYCLE;

    void *library = toolchain_load(context, kernel->text, kernel->flags, kernel->gcc_flags);
    variant_defer(context, compilation->variant, close_library, library);
    code->entry = (CpuEntry *)dlsym(library, kernel->entry_name);
    if (code->entry == NULL)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "what the C compiler built has no function %s",
                kernel->entry_name);
    threads_look_for_openmp();
}

PRINTF_LIKE(1, 2) static int print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vprintf(format, arguments);
    va_end(arguments);
    fflush(stdout);
    return count;
}

typedef struct Run {
    CpuCode *code;
    CpuLaunch launch;
    uint64_t number; /* no other launch has it */
    Programs programs;
    _Atomic(const char *) failure;
    int64_t groups_per_row, slice_count; /* these three serve a kernel whose loop is shared out */
    char *partials;
} Run;

static bool call_entry(Run *run, const CpuLaunch *launch, int64_t begin, int64_t end, void *scratch,
                       bool resumes)
{
    const char *failure = run->code->entry(launch, begin, end, scratch, resumes);
    if (failure != NULL)
        run->failure = failure;
    return failure == NULL;
}

/* A thread serves one launch at a time, with one scratch area. */
static bool run_range(void *state, int64_t begin, int64_t end, void *scratch)
{
    static _Thread_local uint64_t last_served;
    Run *run = state;
    bool resumes = last_served == run->number;
    last_served = run->number;
    return call_entry(run, &run->launch, begin, end, scratch, resumes);
}

/* ---- Long loops shared among threads ---- */

static bool run_slice(Run *run, int64_t group, int64_t slice, void *scratch)
{
    const CpuCode *code = run->code;
    uint64_t arguments[MAX_ARGUMENTS + SLICE_ARGUMENTS];
    memcpy(arguments, run->launch.arguments, (size_t)code->argument_count * sizeof *arguments);
    arguments[code->argument_count] =
        (uintptr_t)run->partials + (uint64_t)(group * run->slice_count) * code->partial_bytes;
    arguments[code->argument_count + 1] = (uint64_t)slice;
    arguments[code->argument_count + 2] = (uint64_t)run->slice_count;
    CpuLaunch launch = run->launch;
    launch.arguments = arguments;
    int64_t width = launch.grid[code->fastest_axis], row = group / run->groups_per_row * width;
    int64_t first = group % run->groups_per_row * code->run_length;
    return call_entry(run, &launch, row + first, row + MIN(first + code->run_length, width), scratch, false);
}

static bool run_slices(void *state, int64_t begin, int64_t end, void *scratch)
{
    Run *run = state;
    while (begin < end && run_slice(run, begin / run->slice_count, begin % run->slice_count, scratch))
        begin++;
    return begin == end;
}

static bool finish_groups(void *state, int64_t begin, int64_t end, void *scratch)
{
    Run *run = state;
    while (begin < end && run_slice(run, begin, run->slice_count, scratch))
        begin++;
    return begin == end;
}

/* The number of slices depends only on the grid and the threads, so results repeat. */
static bool run_in_slices(Run *run)
{
    enum { ENOUGH_GROUPS_PER_THREAD = 2, SLICES_PER_THREAD = 4 };
    Programs *programs = &run->programs;
    int64_t width = run->launch.grid[run->code->fastest_axis];
    run->groups_per_row = divide_up(width, run->code->run_length);
    int64_t groups = programs->count / width * run->groups_per_row, threads = programs->thread_count;
    programs->granule = 1;
    if (threads > 1 && groups < ENOUGH_GROUPS_PER_THREAD * threads) {
        run->slice_count = divide_up(SLICES_PER_THREAD * threads, groups);
        run->partials = malloc((size_t)(groups * run->slice_count) * run->code->partial_bytes);
        programs->run = run_slices;
        programs->count = groups * run->slice_count;
        if (run->partials == NULL || !run_programs(programs))
            return false;
        programs->thread_count = 1;
    }
    programs->run = finish_groups;
    programs->count = groups;
    return run->failure != NULL || run_programs(programs);
}

/* ---- A launch ---- */

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    static _Atomic uint64_t launch_count;
    CpuCode *code = variant->code;
    const int64_t *grid = binding->grid;
    Run state = {
        code, {binding->bits, {(int32_t)grid[0], (int32_t)grid[1], (int32_t)grid[2]}, print}, ++launch_count};
    state.programs = (Programs){.run = run_range,
                                .state = &state,
                                .count = grid[0] * grid[1] * grid[2],
                                .granule = code->run_length,
                                .scratch_size = code->scratch_bytes,
                                .thread_count = code->thread_count ? code->thread_count : threads_available(),
                                .picoseconds = &code->picoseconds};
    while (state.programs.granule > 1 &&
           state.programs.granule * state.programs.thread_count > state.programs.count)
        state.programs.granule /= 2;
    bool is_cooperative = binding->call.switches & TILEC_COOPERATIVE;
    if (is_cooperative && state.programs.count > MAX_THREADS)
        return report_printf(report, TILEC_ERROR_RESOURCES,
                             "a cooperative launch on the CPU may have at most %d programs", MAX_THREADS);
    bool has_memory = code->partial_bytes > 0 ? run_in_slices(&state)
                      : is_cooperative        ? run_programs_together(&state.programs)
                                              : run_programs(&state.programs);
    free(state.partials);
    if (!has_memory)
        return report_no_memory(report);
    return state.failure ? report_printf(report, TILEC_ERROR_KERNEL, "%s", state.failure) : TILEC_OK;
}

const Backend cpu_backend = {.load = load, .run = run};
