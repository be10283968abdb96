/* Runs a variant's launch plan in the simulator. */
#include "base/bits.h"
#include "runtime/backend.h"
#include "runtime/host_code.h"
#include "runtime/report.h"
#include "sim/sim.h"

#include <string.h>

enum { SCRATCH_ALIGNMENT = 256, DIRTY_BYTE = 0xFF };

static void load(Compilation *compilation)
{
    const Plan *plan = compilation->plan;
    const SimProgram **programs = NEW_ARRAY(compilation->context, const SimProgram *, plan->launches.count);
    for (int i = 0; i < plan->launches.count; i++)
        programs[i] = sim_prepare(plan->launches.items[i]->kernel);
    compilation->variant->code = (void *)programs;
}

typedef struct Run {
    const Variant *variant;
    const Binding *binding;
    tilec_report **report;
    tilec_status refusal;
} Run;

/* What the plan does not ask to have zeroed is filled with NaN's bits, as a GPU's memory would not be
 * zero. */
static SimRange make_scratch(Context *context, const Run *run, uint64_t *slots)
{
    const HostCode *code = run->variant->host_code;
    host_code_evaluate(run->variant, run->binding, 0, slots);
    if (code->scratch_bytes == NO_SLOT)
        return (SimRange){0};
    uint64_t size = slots[code->scratch_bytes];
    char *memory = allocate(context, size + SCRATCH_ALIGNMENT, 1);
    memory += -(uintptr_t)memory % SCRATCH_ALIGNMENT;
    uint64_t zeroed = code->zeroed_bytes == NO_SLOT ? 0 : MIN(slots[code->zeroed_bytes], size);
    memset(memory + zeroed, DIRTY_BYTE, size - zeroed);
    host_code_evaluate(run->variant, run->binding, (uintptr_t)memory, slots);
    return (SimRange){(uintptr_t)memory, (uintptr_t)memory + size};
}

/* Gives the simulator all that the kernel may touch, where that is known. */
static void list_ranges(Context *context, const Run *run, SimRange scratch, SimLaunch *launch)
{
    const Binding *binding = run->binding;
    SimRange *ranges = NEW_ARRAY(context, SimRange, binding->leaf_count + 1);
    int count = 0;
    ranges[count++] = scratch;
    for (int i = 0; i < binding->leaf_count; i++) {
        if (binding->leaves[i].tensor == NULL)
            continue;
        if (!tensor_span(binding->leaves[i].tensor, &ranges[count].begin, &ranges[count].end))
            return;
        count++;
    }
    launch->ranges = ranges;
    launch->range_count = run->variant->stays_in_arguments ? count : 0;
}

static void simulate(Context *context, void *argument)
{
    Run *run = argument;
    const HostCode *code = run->variant->host_code;
    const SimProgram *const *programs = (const SimProgram *const *)run->variant->code;
    uint64_t *slots = NEW_ARRAY(context, uint64_t, MAX_SLOTS),
             *arguments = NEW_ARRAY(context, uint64_t, MAX_ARGUMENTS);
    SimLaunch launch = {.arguments = arguments, .print = print_line};
    list_ranges(context, run, make_scratch(context, run, slots), &launch);
    for (int i = 0; i < code->launch_count; i++) {
        const LaunchSlots *next = &code->launches[i];
        if ((run->refusal = launch_grid(run->variant, next, slots, launch.grid, run->report)) != TILEC_OK)
            return;
        for (int j = 0; j < next->argument_count; j++)
            arguments[j] = slots[next->arguments[j]];
        if (launch.grid[0] != 0 && launch.grid[1] != 0 && launch.grid[2] != 0)
            sim_run(context, programs[i], &launch);
    }
}

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    Run state = {.variant = variant, .binding = binding, .report = report};
    tilec_status status = run_reporting(simulate, &state, report);
    return status != TILEC_OK ? status : state.refusal;
}

const Backend sim_backend = {.load = load, .run = run, .runs_ir = true};
