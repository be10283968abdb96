/* The steps that put `dot` on the tensor cores and keep them fed. All come before layouts are assigned, and
 * docs/tensor-cores.md follows a kernel through them. */
#ifndef TILEC_GPU_PRODUCTS_PRODUCTS_H
#define TILEC_GPU_PRODUCTS_PRODUCTS_H

#include "gpu/gpu.h"
#include "ir/async.h"

/* With this many stages, how the operands arrive matters more than having another. */
enum { ENOUGH_STAGES = 3, DEEPEST_RING = 8, MOST_STAGES = 16 };

/* The most stages that any loop round a product asks for; 1 if none does, and 0 if there is no product. */
int most_stages(const Function *function);

/* Leaves only products whose dtypes the tensor cores take as they are, and those that they cannot do at
 * all. */
Function *prepare_dots(const Function *function, GpuTarget target);

/* Reorders the ops of loops, in place. */
void start_products_early(Function *function, GpuTarget target);

/* These two may return the function that they were given. */
Function *scale_extremes(Function *function, Plan *plan, const Launch *launch);
Function *start_long_programs_first(Function *function, Plan *plan, const Launch *launch);

/* Has each block run many programs, and changes the launch to match. NULL if their work could differ. */
Function *make_persistent(const Function *function, Plan *plan, Launch *launch);

/* Whether only one block of a result of `add_producer` fits on a multiprocessor. */
bool fills_multiprocessor(const Function *specialised, GpuTarget target);

/* No more stages than `asked`, and fewer if the guard now keeps the loops that short. */
int useful_stages(const Function *function, int asked, Plan *plan, const Launch *launch);

/* Roughly how many blocks a multiprocessor holds, if each has some warps more; at least 1. */
int blocks_that_fit(const Function *function, GpuTarget target, int stage_limit, int extra_warps);

/* Whether the guard now leaves at most `each` programs for a multiprocessor. */
bool has_few_programs(Plan *plan, const Launch *launch, int each);

typedef struct Feeding {
    int stage_limit;
    bool takes_all_memory; /* no other block needs any: it goes to deeper rings, and to asynchronous stores */
} Feeding;

/* Gives the loads that feed products to a producer, which runs ahead on warps of its own. NULL if that cannot
 * be done, or would not pay. */
Function *add_producer(const Function *function, GpuTarget target, Feeding feeding, Plan *plan,
                       const Launch *launch);

/* Makes boxes of what blocks it can that the staged loops of warpgroups' products load. NULL if of none. */
Function *box_staged_loads(const Function *function, GpuTarget target, Plan *plan, const Launch *launch);

int count_boxes(const Function *function);

/* Without a producer, each loop starts its own loads some iterations ahead. NULL if a box cannot be. */
Function *pipeline_loops(const Function *function, GpuTarget target, Feeding feeding);

/* Chooses instructions and layouts, puts operands where those want them, and waits as late as it can. */
Function *use_tensor_cores(const Function *function, GpuTarget target);

/* ---- What they share ---- */

typedef enum ProductUnit { UNIT_NONE, UNIT_WARP, UNIT_WARPGROUP } ProductUnit;

/* UNIT_NONE for any op but a `dot` that `prepare_dots` has left fit for the tensor cores. */
ProductUnit unit_of(const Function *function, GpuTarget target, const Op *op);

/* Roughly how many registers of a thread a loop holds: for its products' sums, the left operands that it
 * computes, and the other tiles of floats that it carries. */
int registers_held(const Function *function, const Op *loop);

/* Roughly the shared memory of a loop: for one iteration's loads, and for the operands that stay. */
typedef struct LoopMemory {
    int64_t stage_bytes, fixed_bytes;
} LoopMemory;

LoopMemory memory_of(const Op *loop);

/* The tile of which `value` is a transposition, give or take unit axes: a view of a buffer can stand for
 * that. */
Value *viewed_tile(Value *value);

/* A swizzled layout that TMA can write and that the tensor cores can read with no bank conflict. */
const Layout *layout_for_operand(Context *context, const Type *tile, int contiguous_axis);

#endif
