/* A launch plan: what the host does to run a kernel on a GPU. It tests a guard, sizes scratch memory, encodes
 * tensor maps, and launches one kernel or several in order.
 *
 * Every `Value` here belongs to `host`, a function of element-wise ops on scalars and no blocks. It has the
 * parameters of the function that was compiled, then `scratch` and `processor_count`, and its `program_count`
 * is the caller's grid. The runtime evaluates it at each launch; ahead-of-time export prints it as C. */
#ifndef TILEC_IR_PLAN_H
#define TILEC_IR_PLAN_H

#include "ir/builder.h"

typedef struct Launch {
    const Function *kernel;       /* of thread ops; it gives the block's size, and its tensor maps */
    const Function *with_layouts; /* the same before its tiles were expanded, for people; or NULL */
    Value *grid[3];               /* integers, in blocks of threads. If one is 0, this launch is left out */
    ValueList arguments;          /* one for each of the kernel's parameters */
} Launch;

/* The launch that a compilation is for. It suggests what to assume; only the guard makes that certain. */
typedef struct Occasion {
    const uint64_t *arguments; /* the bits of each parameter */
    int64_t grid[3];
    int processor_count;
    int attempt; /* how many variants' guards it has failed */
} Occasion;

typedef struct Plan {
    Builder host;
    const Occasion *occasion; /* NULL if the plan may have no guard */
    Value *scratch;           /* a pointer to bytes, aligned to 256, that the launches have to themselves */
    Value *processor_count;   /* i32: the device's multiprocessors */
    Value *scratch_bytes;     /* an integer that does not depend on `scratch`, or NULL for none */
    Value *zeroed_bytes;      /* how many of those are zero at the start, or NULL */
    Value *guard;             /* a bool, or NULL. Where it is false, the runtime tries another variant */
    LIST(Launch *) launches;
} Plan;

Plan *plan_create(const Function *function);

/* The host's copy of a scalar of the launch's kernel or, with no launch, of a function that has the
 * parameters of the one compiled. NULL if it depends on more than parameters, constants and
 * `program_count`. */
Value *plan_import(Plan *plan, const Launch *launch, const Value *value);

/* Adds a launch over the caller's grid with the caller's arguments, for the back end to complete or
 * change. */
Launch *plan_add_launch(Plan *plan, const Function *kernel);

/* Takes from the launch the arguments that its kernel never reads: the driver spends time on each. */
void plan_drop_unused_arguments(Launch *launch, Function *kernel);

/* Makes `condition` part of the guard. */
void plan_require(Plan *plan, Value *condition);

/* The bits of a host value on the plan's occasion, with `scratch` at address 0. */
uint64_t plan_evaluate(const Plan *plan, const Value *value);

/* Requires the condition if there is an occasion and it holds there. Returns whether it did. */
bool plan_assume(Plan *plan, Value *condition);

/* The same, but where it fails on the occasion, requires that it fail: a launch for which it holds then gets
 * its own variant, whichever came first. */
bool plan_decide(Plan *plan, Value *condition);

/* The i64 product of a launch's grid. */
Value *count_programs(Plan *plan, const Launch *launch);

#endif
