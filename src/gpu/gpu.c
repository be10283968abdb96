/* The GPU back end's steps, in order. */
#include "gpu/gpu.h"

#include "gpu/passes.h"
#include "gpu/ptx.h"
#include "opt/guard_ranges.h"
#include "opt/opt.h"

#include <inttypes.h>

#define AS_NAME(id, name) [GPU_##id] = (name),
const char *const gpu_rewrite_names[GPU_REWRITE_COUNT] = {GPU_REWRITES(AS_NAME)};

static bool is_on(GpuTarget target, GpuRewrite rewrite)
{
    return !(target.disabled >> rewrite & 1);
}

static Function *tidied(Function *function)
{
    remove_dead_code(function);
#ifndef NDEBUG
    verify_function(function);
#endif
    return function;
}

static Function *lower_to_layouts(Plan *plan, const Launch *launch, GpuTarget target)
{
    Function *function = tidied(expand_block_accesses(launch->kernel, NULL));
    if (is_on(target, GPU_GUARD_RANGES))
        guard_ranges(function, plan, launch);
    if (is_on(target, GPU_RELAX_ATOMICS))
        relax_atomics(function);
    function = tidied(assign_layouts(function));
    if (is_on(target, GPU_SINK_REDUCTIONS))
        function = tidied(sink_reductions(function));
    if (is_on(target, GPU_SKIP_PADDING))
        function = tidied(skip_padding(function, plan, launch));
    return function;
}

static Function *lower_to_threads(Plan *plan, const Launch *launch, GpuTarget target)
{
    Function *function = lower_to_layouts(plan, launch, target);
    const SharedMemory *shared = place_shared_memory(function, false);
    if (shared_memory_bytes(shared) > target.shared_bytes)
        shared = place_shared_memory(function, true);
    if (shared_memory_bytes(shared) > target.shared_bytes)
        fail_at(function->context, TILEC_ERROR_RESOURCES, function->span,
                "the kernel needs %" PRId64
                " bytes of shared memory, and the device has %d: use smaller blocks",
                shared_memory_bytes(shared), target.shared_bytes);
    place_barriers(function, shared);
    return tidied(expand_tiles(function, shared, target));
}

Plan *gpu_compile(const Function *function, GpuTarget target)
{
    Plan *plan = plan_create(function);
    plan->occasion = target.occasion;
    if (!is_on(target, GPU_SPLIT_REDUCTIONS) || !split_reduction(function, plan))
        plan_add_launch(plan, function);
    for (int i = 0; i < plan->launches.count; i++) {
        Launch *launch = plan->launches.items[i];
        if (launch->kernel->level != LEVEL_THREADS)
            launch->kernel = lower_to_threads(plan, launch, target);
        launch->kernel = select_instructions(launch->kernel, target.architecture);
    }
    return plan;
}
