/* The rewrites that TILEC_DISABLE can switch off, by name. Each back end heeds those that it has. */
#ifndef TILEC_OPT_OPTIONAL_H
#define TILEC_OPT_OPTIONAL_H

#include <stdbool.h>
#include <stdint.h>

#define OPTIONAL_REWRITES(X) /* id, name */ \
    X(ADD_WARPS, "add-warps")               \
    X(ASYNC_STORES, "async-stores")         \
    X(DEEP_RINGS, "deep-rings")             \
    X(DEFER_ATOMICS, "defer-atomics")       \
    X(GUARD_RANGES, "guard-ranges")         \
    X(LONGEST_FIRST, "longest-first")       \
    X(MERGE_PROGRAMS, "merge-programs")     \
    X(MERGE_STEPS, "merge-steps")           \
    X(OVERLAP_PRODUCTS, "overlap-products") \
    X(PERSIST, "persist")                   \
    X(PIPELINE, "pipeline")                 \
    X(PREFETCH, "prefetch")                 \
    X(PRODUCER, "producer")                 \
    X(RELAX_ATOMICS, "relax-atomics")       \
    X(REUSE_OPERANDS, "reuse-operands")     \
    X(SCALE_EXTREMES, "scale-extremes")     \
    X(SEGMENT_ROWS, "segment-rows")         \
    X(SHORT_LOOPS, "short-loops")           \
    X(SINK_REDUCTIONS, "sink-reductions")   \
    X(SKIP_PADDING, "skip-padding")         \
    X(SPLIT_REDUCTIONS, "split-reductions") \
    X(STREAM_STORES, "stream-stores")       \
    X(TENSOR_CORES, "tensor-cores")         \
    X(TMA, "tma")

#define AS_REWRITE(id, name) REWRITE_##id,
typedef enum OptionalRewrite { OPTIONAL_REWRITES(AS_REWRITE) REWRITE_COUNT } OptionalRewrite;
#undef AS_REWRITE

/* A bit for each. */
typedef uint64_t RewriteSet;

static inline RewriteSet only_rewrite(OptionalRewrite rewrite)
{
    return (RewriteSet)1 << rewrite;
}

static inline bool is_on(RewriteSet disabled, OptionalRewrite rewrite)
{
    return (disabled & only_rewrite(rewrite)) == 0;
}

#endif
