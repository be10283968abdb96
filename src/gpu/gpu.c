/* The GPU back end's steps, in order. */
#include "gpu/gpu.h"

#include "gpu/passes.h"
#include "gpu/ptx.h"
#include "opt/opt.h"

#include <inttypes.h>

static Function *checked(Function *function)
{
    remove_dead_code(function);
#ifndef NDEBUG
    verify_function(function);
#endif
    return function;
}

static Function *lower_to_threads(const Function *function, GpuTarget target)
{
    Function *placed = checked(assign_layouts(checked(expand_block_accesses(function, NULL))));
    const SharedMemory *shared = place_shared_memory(placed, false);
    if (shared_memory_bytes(shared) > target.shared_bytes)
        shared = place_shared_memory(placed, true);
    if (shared_memory_bytes(shared) > target.shared_bytes)
        fail_at(function->context, TILEC_ERROR_RESOURCES, function->span,
                "the kernel needs %" PRId64
                " bytes of shared memory, and the device has %d: use smaller blocks",
                shared_memory_bytes(shared), target.shared_bytes);
    place_barriers(placed, shared);
    return checked(expand_tiles(placed, shared, target));
}

Plan *gpu_compile(const Function *function, GpuTarget target)
{
    Plan *plan = plan_create(function);
    const Function *threads =
        function->level == LEVEL_THREADS ? function : lower_to_threads(function, target);
    plan_add_launch(plan, select_instructions(threads, target.architecture));
    return plan;
}
