/* Ahead-of-time builds: kernels as one C file and its header, which need nothing of tilec's.
 *
 * Each function of the output has one or more *versions*, and each version is compiled for every target. A
 * version is the variant that a sample call would get, behind tests of the facts that it was specialised for.
 * After those come the same versions with no facts, so that any arguments find one:
 *
 *     if (a3 <= 4096 && (uintptr_t)a0 % 16 == 0 && a0 != a1)     the condition, then the facts
 *         ... run version 0
 *     if (a3 <= 4096)
 *         ... run version 0, unspecialised
 *     return TILEC_RUN_NO_VERSION; */
#ifndef TILEC_RUNTIME_EXPORT_EXPORT_H
#define TILEC_RUNTIME_EXPORT_EXPORT_H

#include "runtime/compile.h"

/* What differs between the CPU and the GPU. The generated code that calls a piece has `run`, `needed` (not
 * NULL when only the scratch size is wanted), `arguments`, `grid` and `machine` in scope. */
typedef struct Exporter {
    const char *support; /* C text: `Machine`, `examine_machine`, and whatever the pieces call */

    /* Appends `static int NAME(run, needed, arguments, grid, machine)`, which returns a status, or
     * NOT_THIS_ONE if the machine or the plan's guard rules it out. */
    void (*append_piece)(Text *source, const char *name, const Compilation *compilation);
} Exporter;

extern const Exporter cpu_exporter, gpu_exporter;

#define PIECE_PARAMETERS                                                                                   \
    "const tilec_run *run, size_t *needed, const uint64_t *arguments, const int64_t *grid, const Machine " \
    "*machine"

/* Names in a function's grids and conditions that are not its kernel's. They become its last parameters. */
typedef LIST(const char *) ExtraNames;

/* A Python expression over a call's integers, as C over `a0`, `a1`... for its leaves and then its extra
 * names. */
const char *condition_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text);

/* The same for a grid, as three expressions with commas between. */
const char *grid_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text);

/* What those expressions call. */
extern const char expression_support[];

#endif
