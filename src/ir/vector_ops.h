/* The ops of the CPU's level. A vector is a tile of rank 1 with the target's number of lanes, whatever its
 * dtype. Element-wise ops, `broadcast` from a scalar and `arange` serve vectors as they are, and so do `load`
 * and `store`, as gather and scatter. */
#ifndef TILEC_IR_VECTOR_OPS_H
#define TILEC_IR_VECTOR_OPS_H

/* clang-format off */
#define VECTOR_OPS(X) \
    /* As `load` and `store`, through one pointer to adjacent elements. CACHE_STREAMING bypasses the caches. */ \
    X(VECTOR_LOAD,  "vector_load",  3, TRAIT_READS,  NULL, describe_memory) \
    X(VECTOR_STORE, "vector_store", 3, TRAIT_WRITES, NULL, describe_memory) \
    /* (a, b): lane i is lane `.lanes[i]` of the two laid end to end. */ \
    X(PICK_LANES,   "pick_lanes",   2, TRAIT_PURE,   NULL, describe_lanes) \
    /* (a, i32 indices): lane i is a's lane `indices[i]`, modulo their number. */ \
    X(INDEX_LANES,  "index_lanes",  2, TRAIT_PURE,   NULL, NULL) \
    X(FIRST_LANE,   "first_lane",   1, TRAIT_PURE,   NULL, NULL) \
    X(ANY_LANE,     "any_lane",     1, TRAIT_PURE,   NULL, NULL) \
    /* (pointer, mask, other, i32 offsets): as `load`, without a vector of pointers. */ \
    X(INDEXED_LOAD, "indexed_load", 4, TRAIT_READS,  NULL, describe_memory) \
    /* (pointer aligned to 16, f32 terms): adds each term atomically, but for those that are -0. */ \
    X(VECTOR_ADD_TO, "vector_add_to", 2, READS_AND_WRITES, NULL, NULL) \
    /* (pointer): starts to fetch a line, wherever it is; into the second-level cache for CACHE_GLOBAL. */ \
    X(PREFETCH,     "prefetch",     1, TRAIT_WRITES, NULL, describe_memory) \
    /* (a, b, c): adds to each lane of c the two products of the pairs in a's and b's 32 bits there: of bf16 \
     * for f32, with subnormals taken as zero, or of i16 for i32. */ \
    X(PACKED_DOT,   "packed_dot",   3, TRAIT_PURE,   NULL, NULL) \
    /* (a, b, c): `fma`, into c's own register. */ \
    X(ACCUMULATE,   "accumulate",   3, TRAIT_PURE,   NULL, NULL) \
    /* Intel's matrix unit, whose registers are named by constants: (register), (register, pointer, bytes from \
     * row to row), and (sums, rows, columns). */ \
    X(AMX_CLEAR,    "amx_clear",    1, TRAIT_WRITES, NULL, NULL) \
    X(AMX_LOAD,     "amx_load",     3, READS_AND_WRITES, NULL, NULL) \
    X(AMX_STORE,    "amx_store",    3, TRAIT_WRITES, NULL, NULL) \
    X(AMX_DOT_BF16, "amx_dot_bf16", 3, TRAIT_WRITES, NULL, NULL) \
    X(AMX_DOT_I8,   "amx_dot_i8",   3, TRAIT_WRITES, NULL, NULL)
/* clang-format on */

#endif
