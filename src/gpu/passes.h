/* The steps of the GPU back end, in the order in which gpu.c takes them. */
#ifndef TILEC_GPU_PASSES_H
#define TILEC_GPU_PASSES_H

#include "gpu/gpu.h"
#include "gpu/shared_memory.h"

/* Where that pays, adds to the plan two launches of tile-level kernels that do the function's work between
 * them. Returns whether it did. */
bool split_reduction(const Function *function, Plan *plan);

/* These two change the attributes of ops in place. */
void relax_atomics(Function *function);
void mark_read_only_loads(Function *function);

/* Gives every tile a layout, keeping those that the function has, and converts where they differ. */
Function *assign_layouts(const Function *function);

/* These two may return the function that they were given. */
Function *sink_reductions(Function *function);
Function *skip_padding(Function *function, Plan *plan, const Launch *launch);

/* Adds, in place, a barrier between any two accesses of different threads whose order could matter. */
void place_barriers(Function *function, const SharedMemory *shared);

Function *expand_tiles(const Function *function, const SharedMemory *shared, GpuTarget target);

#endif
