/* A function made ready to run: the kernels that it becomes, and what the host does between them.
 *
 *     check -> raise what has no schedule -> flatten the rest -> place buffers -> kernels -> IR
 *
 * Every step but the last goes from tree to tree. A kernel is a function with no blocks, in which some
 * variables have a role: the program's index, a thread's, or the lanes of a tile. See docs/tensorir.md. */
#ifndef TILEC_TENSORIR_PROGRAM_H
#define TILEC_TENSORIR_PROGRAM_H

#include "ir/builder.h"
#include "tensorir/tree.h"

typedef struct TirTarget {
    bool is_gpu;

    /* What the call's tensors have in common. For each parameter, the first that is the very same tensor;
     * NULL if they are all apart. If some overlap in any other way, everything runs in the order written. */
    const int *same_as;
    bool is_tangled;
    bool keeps_loops; /* nothing is raised */
} TirTarget;

/* One way to run a launch. A raised one has several, for the tuner to choose from. */
typedef struct TirKernel {
    TirFunction *function;
    TirExpr *program_count;
    int threads[3]; /* zeros for a kernel of tiles */
    int warp_count, stage_count;
} TirKernel;

typedef struct TirStep TirStep;
typedef LIST(TirStep *) TirSteps;

/* A launch, or a loop of the host round other steps. */
struct TirStep {
    TirExpr *loop;
    TirSteps steps;
    LIST(TirKernel) kernels;
    TirBuffers buffers; /* the kernels' parameters: these, then the numbers */
    TirExprs numbers;
    TirBuffers updated;   /* both read and written, so that running twice differs from running once */
    const char *identity; /* of its kernels, for the tuner's records */
    int index;            /* among the program's launches */
};

/* variable = (what a call gives at `source` - base) / stride */
typedef struct TirSize {
    TirExpr *variable, *base, *stride;
    int parameter, axis; /* strides are numbered after the extents; -1 for a variable that is always 0 */
} TirSize;

typedef struct TirProgram {
    const TirFunction *function;
    LIST(TirSize) sizes; /* in the order in which they can be worked out */
    TirExprs variables;  /* all that the host has a value for; each has its position in `integer` */
    TirBuffers temporaries;
    TirExprs temporary_sizes; /* in elements */
    TirSteps steps, launches;
} TirProgram;

/* Refuses what no target can run: an access certain to be out of bounds, a size that nothing sets, an
 * external call. */
void tir_check(TirFunction *function);

/* Takes the function over. */
TirProgram *tir_lower(TirFunction *function, TirTarget target);

/* The value of an integer expression of the program's variables. Allocates nothing. */
int64_t tir_value(const TirExpr *expr, const int64_t *values);

/* How a kernel reaches the functions of mathematics, by their names in libdevice. */
typedef struct TirLibrary {
    Value *(*call)(const void *state, Builder *builder, const char *name, int count, Value *const *arguments);
    const void *state;
} TirLibrary;

/* Only reads the kernel, so several threads may call it at once. `may_fuse` allows multiply-adds. */
Function *tir_emit(Context *context, const TirKernel *kernel, TirLibrary library, bool may_fuse);

#endif
