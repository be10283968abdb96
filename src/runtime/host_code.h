/* A launch plan in the form that a launch evaluates: straight-line steps over an array of slots, one for each
 * value of the plan's host function. It points into no context. The GPU and the simulator both run it. */
#ifndef TILEC_RUNTIME_HOST_CODE_H
#define TILEC_RUNTIME_HOST_CODE_H

#include "ir/evaluate.h"
#include "ir/plan.h"
#include "runtime/variant.h"

enum { MAX_SLOTS = 2048, MAX_TENSOR_MAPS = 24, NO_SLOT = -1 };

typedef int16_t Slot;

typedef struct Step {
    Operation operation;
    Slot result, operands[3];
    uint64_t bits; /* a constant's, or the axis of a `program_count` */
} Step;

typedef struct MapSlots {
    TensorMapFormat format;
    Slot operands[1 + (2 * TENSOR_MAP_MAX_RANK)];
} MapSlots;

typedef struct LaunchSlots {
    ThreadBlock block;
    Slot grid[3]; /* i64 */
    int argument_count, map_count;
    Slot *arguments;
    MapSlots *maps;
} LaunchSlots;

typedef struct HostCode {
    int step_count, launch_count;
    Step *steps;
    LaunchSlots *launches;
    Slot guard, scratch_bytes, zeroed_bytes; /* or NO_SLOT */
} HostCode;

const HostCode *host_code_of(Variant *variant, Plan *plan);

/* Fills `slots`, which has room for MAX_SLOTS. */
void host_code_evaluate(const Variant *variant, const Binding *binding, uint64_t scratch, uint64_t *slots);

bool guard_holds(const Variant *variant, const Binding *binding);

/* Sets the launch's grid, and fails if a GPU cannot have it. An extent of 0 passes. */
tilec_status launch_grid(const Variant *variant, const LaunchSlots *launch, const uint64_t *slots,
                         int grid[3], tilec_report **report);

/* What the driver calls things. */
int map_dtype_code(const TensorMapFormat *format);
int map_swizzle_code(const TensorMapFormat *format);
const char *ptx_entry_name(Context *context, const char *ptx);

#endif
