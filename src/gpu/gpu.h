/* The GPU back end: from a function at any of the IR's first three levels to kernels of thread ops.
 * docs/gpu.md follows a kernel through it. */
#ifndef TILEC_GPU_GPU_H
#define TILEC_GPU_GPU_H

#include "ir/plan.h"

/* The optional rewrites, each of which can be switched off. */
#define GPU_REWRITES(X) /* id, name */      \
    X(SINK_REDUCTIONS, "sink-reductions")   \
    X(SPLIT_REDUCTIONS, "split-reductions") \
    X(MERGE_PROGRAMS, "merge-programs")     \
    X(GUARD_RANGES, "guard-ranges")         \
    X(SKIP_PADDING, "skip-padding")         \
    X(TENSOR_CORES, "tensor-cores")         \
    X(PIPELINE, "pipeline")                 \
    X(PRODUCER, "producer")                 \
    X(OVERLAP_PRODUCTS, "overlap-products") \
    X(PERSIST, "persist")                   \
    X(LONGEST_FIRST, "longest-first")       \
    X(SCALE_EXTREMES, "scale-extremes")     \
    X(DEEP_RINGS, "deep-rings")             \
    X(ASYNC_STORES, "async-stores")         \
    X(TMA, "tma")                           \
    X(RELAX_ATOMICS, "relax-atomics")

#define AS_GPU_REWRITE(id, name) GPU_##id,
typedef enum GpuRewrite { GPU_REWRITES(AS_GPU_REWRITE) GPU_REWRITE_COUNT } GpuRewrite;
#undef AS_GPU_REWRITE

extern const char *const gpu_rewrite_names[GPU_REWRITE_COUNT];

typedef struct GpuTarget {
    int architecture;         /* the compute capability times ten */
    int shared_bytes;         /* the most that one block may have */
    const Occasion *occasion; /* NULL if the plan may have no guard */
    unsigned disabled;        /* a bit for each GpuRewrite that is switched off */
} GpuTarget;

static inline bool is_on(GpuTarget target, GpuRewrite rewrite)
{
    return !(target.disabled >> rewrite & 1);
}

/* Takes the result of `optimize`. Each launch's kernel is ready for `print_ptx` and for the simulator. */
Plan *gpu_compile(const Function *function, GpuTarget target);

/* Makes remarks on a finished plan. */
void gpu_explain(const Plan *plan);

#endif
