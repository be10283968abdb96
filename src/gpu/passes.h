/* The steps of the GPU back end, in the order in which gpu.c takes them. */
#ifndef TILEC_GPU_PASSES_H
#define TILEC_GPU_PASSES_H

#include "gpu/gpu.h"
#include "gpu/placement/shared_memory.h"

/* Where that pays, these two change the plan's only launch. The second also adds another. */
void widen_strips(Plan *plan, Launch *launch, bool may_split);
void split_reduction(Plan *plan, Launch *launch);

/* The host's test of whether the kernel has a loop that is long enough to split; or NULL if it never has. */
Value *has_long_accumulation(Plan *plan, const Launch *launch);

/* Changes the launch's kernel, so that its descriptors' accesses can be wide. */
void align_descriptors(Plan *plan, Launch *launch);

/* May raise the function's count of warps, in place. It `fetches` if no producer does that for its products. */
void add_warps(Function *function, GpuTarget target, bool fetches, Plan *plan, const Launch *launch);

/* Changes the orderings in place. */
void relax_atomics(Function *function);

/* Gives every tile a layout, keeping those that the function has, and converts where they differ. */
Function *assign_layouts(const Function *function);

/* These two may return the function that they were given. */
Function *sink_reductions(Function *function);
Function *skip_padding(Function *function, Plan *plan, const Launch *launch);

/* Adds, in place, a barrier between any two accesses of different threads whose order could matter. */
void place_barriers(Function *function, const SharedMemory *shared);

Function *expand_tiles(const Function *function, const SharedMemory *shared, GpuTarget target);

/* Turns the kernel's `scratch` ops into addresses in the plan's scratch memory, which grows to hold them. */
void place_scratch(Plan *plan, Launch *launch);

#endif
