/* The interpreter: runs tile IR an op at a time and a program at a time, on the calling thread. It is the
 * reference for every back end, so it is plain, and takes the front end's function with no rewrite. */
#ifndef TILEC_INTERP_INTERP_H
#define TILEC_INTERP_INTERP_H

#include "ir/ir.h"

/* A function made ready to run. It lives in the function's context, and no run changes it. */
typedef struct InterpProgram InterpProgram;

/* Refuses ops that only a GPU has. Layouts are ignored. */
const InterpProgram *interp_prepare(const Function *function);

/* The addresses [begin, end) of a parameter's tensor. */
typedef struct InterpWatch {
    uint64_t begin, end;
    int parameter;
} InterpWatch;

typedef struct InterpLaunch {
    int grid[3];
    const uint64_t *arguments; /* one for each parameter */

    /* In these, it is a fault for two programs to touch one element without atomics, one of them writing. */
    const InterpWatch *watches;
    int watch_count;

    /* Takes each line that the kernel prints, with no line end. May be NULL. */
    void (*print)(void *state, const char *line);
    void *print_state;
} InterpLaunch;

/* `context` is this run's own. A fault of the kernel fails there, with TILEC_ERROR_KERNEL. */
void interp_run(Context *context, const InterpProgram *program, const InterpLaunch *launch);

#endif
