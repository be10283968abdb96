/* The GPU back end: from a function at any of the IR's first three levels to kernels of thread ops.
 * docs/gpu.md follows a kernel through it. */
#ifndef TILEC_GPU_GPU_H
#define TILEC_GPU_GPU_H

#include "ir/plan.h"
#include "opt/optional.h"

typedef struct GpuTarget {
    int architecture;         /* the compute capability times ten */
    int shared_bytes;         /* the most that one block may have */
    const Occasion *occasion; /* NULL if the plan may have no guard */
    RewriteSet disabled;
} GpuTarget;

/* Takes the result of `optimize`. Each launch's kernel is ready for `print_ptx` and for the simulator. */
Plan *gpu_compile(const Function *function, GpuTarget target);

/* Makes remarks on a finished plan. */
void gpu_explain(const Plan *plan);

#endif
