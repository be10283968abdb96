/* Runs GPU code with no GPU: a thread-level function, warp by warp, on the calling thread.
 *
 * What a GPU would get wrong only now and then, or would hang on, is an error here, with the source lines of
 * both sides: see docs/simulator.md. */
#ifndef TILEC_SIM_SIM_H
#define TILEC_SIM_SIM_H

#include "ir/ir.h"

/* A function made ready to run. It lives in the function's context, and no run changes it. */
typedef struct SimProgram SimProgram;

const SimProgram *sim_prepare(const Function *function);

typedef struct SimRange {
    uint64_t begin, end;
} SimRange;

typedef struct SimLaunch {
    int grid[3];
    const uint64_t *arguments; /* one for each parameter; the simulator makes the tensor maps itself */

    /* If there are any, these are all the global memory that the kernel may touch. */
    const SimRange *ranges;
    int range_count;

    /* Takes each line that the kernel prints, with no line end. May be NULL. */
    void (*print)(void *state, const char *line);
    void *print_state;
} SimLaunch;

/* `context` is this run's own. A fault of the kernel fails there, with TILEC_ERROR_KERNEL. */
void sim_run(Context *context, const SimProgram *program, const SimLaunch *launch);

#endif
