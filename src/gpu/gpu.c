/* The GPU back end's steps, in order. */
#include "gpu/gpu.h"

#include "base/bits.h"
#include "gpu/passes.h"
#include "gpu/products/products.h"
#include "gpu/ptx.h"
#include "opt/guard_ranges.h"
#include "opt/opt.h"

#include <inttypes.h>

static Function *tidied(Function *function)
{
    remove_dead_code(function);
#ifndef NDEBUG
    verify_function(function);
#endif
    return function;
}

static Function *with_known_ranges(Function *function, Plan *plan, const Launch *launch, GpuTarget target)
{
    if (is_on(target.disabled, REWRITE_GUARD_RANGES))
        guard_ranges(tidied(function), plan, launch);
    return tidied(function);
}

static Function *lower_to_layouts(Function *function, Plan *plan, const Launch *launch, GpuTarget target)
{
    if (is_on(target.disabled, REWRITE_RELAX_ATOMICS))
        relax_atomics(function);

    function = tidied(assign_layouts(function));
    if (is_on(target.disabled, REWRITE_SINK_REDUCTIONS))
        function = tidied(sink_reductions(function));
    if (is_on(target.disabled, REWRITE_SKIP_PADDING))
        function = tidied(skip_padding(function, plan, launch));
    return function;
}

/* NULL if the result needs more shared memory than there is; `needed` says how much. */
static Function *lower_if_it_fits(Function *function, Plan *plan, Launch *launch, GpuTarget target,
                                  int64_t *needed)
{
    function = lower_to_layouts(function, plan, launch, target);
    const SharedMemory *shared = place_shared_memory(function, false);
    if (shared_memory_bytes(shared) > target.shared_bytes)
        shared = place_shared_memory(function, true);
    *needed = shared_memory_bytes(shared);
    if (*needed > target.shared_bytes)
        return NULL;
    place_barriers(function, shared);
    launch->with_layouts = function;
    function = tidied(expand_tiles(function, shared, target));
    *needed = function->block.shared_bytes;
    return *needed <= target.shared_bytes ? function : NULL;
}

static Function *lower_fed(Function *fed, Plan *plan, Launch *launch, GpuTarget target, int64_t *needed)
{
    return fed ? lower_if_it_fits(tidied(use_tensor_cores(tidied(fed), target)), plan, launch, target, needed)
               : NULL;
}

/* A block that has a multiprocessor to itself tries to stay there, and to use all of its shared memory. */
static Function *lower_with_producer(const Function *prepared, int stages, Plan *plan, Launch *launch,
                                     GpuTarget target, int64_t *needed)
{
    Function *fed = add_producer(prepared, target, (Feeding){stages}, plan, launch);
    if (fed == NULL)
        return NULL;
    bool fills = fills_multiprocessor(fed, target);
    bool may_take_all =
        is_on(target.disabled, REWRITE_DEEP_RINGS) && (fills || has_few_programs(plan, launch, 1));
    Launch changed = *launch;
    const Function *persistent =
        fills && is_on(target.disabled, REWRITE_PERSIST) ? make_persistent(prepared, plan, &changed) : NULL;
    for (int takes_all = may_take_all; takes_all >= (persistent == NULL); takes_all--) {
        Function *better = add_producer(persistent ? persistent : prepared, target,
                                        (Feeding){stages, takes_all}, plan, &changed);
        Function *lowered = lower_fed(better, plan, &changed, target, needed);
        if (lowered != NULL) {
            *launch = changed;
            return lowered;
        }
    }
    return lower_fed(fed, plan, launch, target, needed);
}

static Function *lower_pipelined(const Function *function, int stages, Plan *plan, Launch *launch,
                                 GpuTarget target, int64_t *needed)
{
    if (function == NULL)
        return NULL;
    Function *spelled_out = expand_block_accesses(function, NULL);
    if (is_on(target.disabled, REWRITE_ADD_WARPS) && count_boxes(spelled_out) == 0)
        add_warps(spelled_out, target, true, plan, launch);
    spelled_out->level = LEVEL_LAYOUTS;
    spelled_out = with_known_ranges(spelled_out, plan, launch, target);
    bool may_take_all =
        stages >= ENOUGH_STAGES && is_on(target.disabled, REWRITE_DEEP_RINGS) &&
        (blocks_that_fit(spelled_out, target, stages, 0) == 1 || has_few_programs(plan, launch, 1));
    Function *lowered = NULL;
    for (int takes_all = may_take_all; takes_all >= 0 && lowered == NULL; takes_all--)
        lowered = lower_fed(pipeline_loops(spelled_out, target, (Feeding){stages, takes_all}), plan, launch,
                            target, needed);
    return lowered;
}

/* Tries the ways of feeding products, the quickest first, with ever fewer stages. */
static Function *lower_products(Plan *plan, Launch *launch, GpuTarget target, int64_t *needed)
{
    Function *prepared = with_known_ranges(prepare_dots(launch->kernel, target), plan, launch, target);
    if (is_on(target.disabled, REWRITE_ADD_WARPS))
        add_warps(prepared, target, false, plan, launch);
    if (is_on(target.disabled, REWRITE_OVERLAP_PRODUCTS))
        start_products_early(prepared, target);
    if (is_on(target.disabled, REWRITE_SCALE_EXTREMES))
        prepared = tidied(scale_extremes(prepared, plan, launch));
    if (is_on(target.disabled, REWRITE_LONGEST_FIRST))
        prepared = tidied(start_long_programs_first(prepared, plan, launch));
    Function *lowered = NULL;
    int most = is_on(target.disabled, REWRITE_PIPELINE) ? most_stages(prepared) : 1;
    if (is_on(target.disabled, REWRITE_SHORT_LOOPS))
        most = useful_stages(prepared, most, plan, launch);
    int producer_stages = is_on(target.disabled, REWRITE_PRODUCER) ? most : 0;
    for (int stages = most; stages > 0 && lowered == NULL; stages--) {
        for (; producer_stages >= MIN(stages, ENOUGH_STAGES) && lowered == NULL; producer_stages--)
            lowered = lower_with_producer(prepared, producer_stages, plan, launch, target, needed);
        if (lowered == NULL && stages > 1 && is_on(target.disabled, REWRITE_TMA))
            lowered = lower_pipelined(box_staged_loads(prepared, target, plan, launch), stages, plan, launch,
                                      target, needed);
        if (lowered == NULL)
            lowered = lower_pipelined(prepared, stages, plan, launch, target, needed);
    }
    return lowered;
}

static Function *lower_without_products(Plan *plan, Launch *launch, GpuTarget target, int64_t *needed)
{
    Function *function = with_known_ranges(expand_block_accesses(launch->kernel, NULL), plan, launch, target);
    if (is_on(target.disabled, REWRITE_ADD_WARPS))
        add_warps(function, target, false, plan, launch);
    return lower_if_it_fits(function, plan, launch, target, needed);
}

static Function *lower_to_threads(Plan *plan, Launch *launch, GpuTarget target)
{
    align_descriptors(plan, launch);
    const Function *kernel = launch->kernel;
    int64_t needed = 0;
    bool has_products = kernel->level == LEVEL_TILES && most_stages(kernel) > 0;
    Function *lowered =
        (has_products ? lower_products : lower_without_products)(plan, launch, target, &needed);
    if (lowered == NULL)
        fail_at(kernel->context, TILEC_ERROR_RESOURCES, kernel->span,
                "the kernel needs %" PRId64
                " bytes of shared memory, and the device has %d: use smaller blocks",
                needed, target.shared_bytes);
    return lowered;
}

Plan *gpu_compile(const Function *function, GpuTarget target)
{
    Plan *plan = plan_create(function);
    plan->occasion = target.occasion;
    Launch *written = plan_add_launch(plan, function);
    if (is_on(target.disabled, REWRITE_MERGE_PROGRAMS))
        widen_strips(plan, written, is_on(target.disabled, REWRITE_SPLIT_REDUCTIONS));
    if (is_on(target.disabled, REWRITE_SPLIT_REDUCTIONS))
        split_reduction(plan, written);
    for (int i = 0; i < plan->launches.count; i++) {
        Launch *launch = plan->launches.items[i];
        if (launch->kernel->level != LEVEL_THREADS)
            launch->kernel = lower_to_threads(plan, launch, target);
        place_scratch(plan, launch);
        plan_drop_unused_arguments(launch, select_instructions(launch->kernel, target.architecture));
    }
    return plan;
}
