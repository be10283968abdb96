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

enum { PICOSECONDS_PER_CYCLE = 300 };

typedef struct CpuCode {
    CpuEntry *entry;
    size_t scratch_bytes;
    int run_length;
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
    code->run_length = MAX(kernel->run_length, 1);
    code->picoseconds = MIN(kernel->program_cost, INT32_MAX) * PICOSECONDS_PER_CYCLE;

    void *library = toolchain_load(context, kernel->text, kernel->flags);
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
    CpuEntry *entry;
    CpuLaunch launch;
    _Atomic(const char *) failure;
} Run;

static bool run_range(void *state, int64_t begin, int64_t end, void *scratch)
{
    Run *run = state;
    const char *failure = run->entry(&run->launch, begin, end, scratch);
    if (failure != NULL)
        run->failure = failure;
    return failure == NULL;
}

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    static _Atomic uint64_t launch_count; /* global, since any launch may use any thread's scratch */
    CpuCode *code = variant->code;
    const int64_t *grid = binding->grid;
    int64_t count = grid[0] * grid[1] * grid[2];
    int thread_count = code->thread_count ? code->thread_count : threads_available();
    Run state = {.entry = code->entry,
                 .launch = {.arguments = binding->bits,
                            .grid = {(int32_t)grid[0], (int32_t)grid[1], (int32_t)grid[2]},
                            .thread_count = thread_count,
                            .serial = atomic_fetch_add_explicit(&launch_count, 1, memory_order_relaxed) + 1,
                            .print = print}};
    int64_t granule = code->run_length;
    while (granule > 1 && granule * thread_count > count)
        granule /= 2;
    Programs programs = {.run = run_range,
                         .state = &state,
                         .count = count,
                         .granule = granule,
                         .scratch_size = code->scratch_bytes,
                         .thread_count = thread_count,
                         .picoseconds = &code->picoseconds};
    if (!run_programs(&programs))
        return report_no_memory(report);
    return state.failure ? report_printf(report, TILEC_ERROR_KERNEL, "%s", state.failure) : TILEC_OK;
}

const Backend cpu_backend = {.load = load, .run = run};
