/* The rows of the op table for the GPU's middle level. layouts.h builds them.
 *
 * Here a tile's type may have a distributed layout, which says which thread holds each element. A tile with
 * none is left to the back end, which also converts wherever two layouts meet. Scalars have none: every
 * thread holds them.
 *
 * A *buffer* is a view of shared memory, whose type has a shared layout. The layout covers the last axes; an
 * axis before those counts buffers that follow one another, and its extent need not be a power of two. Memory
 * lives until the last use of any view of it, and the back end places the barriers that its accesses need. */
#ifndef TILEC_IR_LAYOUT_OPS_H
#define TILEC_IR_LAYOUT_OPS_H

/* clang-format off */

#define LAYOUT_OPS(X) \
    /* The same tile in the result's layout. Either side may have none: that pins a layout, or lets one go. */ \
    X(CONVERT,        "convert",        1, TRAIT_PURE, check_convert, NULL) \
    /* (tile, sources...): the same tile under the result's scheme. Gluon's front end makes and removes it. */ \
    X(DECLARE,        "declare",        VARIADIC, TRAIT_PURE, NULL, NULL) \
    /* A new buffer, as `.allocation` says, that holds anything. */ \
    X(ALLOCATE,       "allocate",       0, TRAIT_PINNED, check_allocate, describe_allocation) \
    /* (buffer, i32): one of the buffers that axis 0 counts. */ \
    X(INDEX_BUFFER,   "index_buffer",   2, TRAIT_PURE, check_view, NULL) \
    /* The memory from the element at `.position` on, seen through any type: a window, a transposition... */ \
    X(VIEW_BUFFER,    "view_buffer",    1, TRAIT_PURE, check_view, describe_position) \
    /* (buffer) gives, and (buffer, tile) takes, all of its elements. */ \
    X(READ_BUFFER,    "read_buffer",    1, TRAIT_READS, check_buffer_access, NULL) \
    X(WRITE_BUFFER,   "write_buffer",   2, TRAIT_WRITES, check_buffer_access, NULL) \
    /* (buffer, indices) and (buffer, indices, values) along `.axis`, as `gather`. */ \
    X(GATHER_BUFFER,  "gather_buffer",  2, TRAIT_READS, check_buffer_indices, describe_axis) \
    X(SCATTER_BUFFER, "scatter_buffer", 3, TRAIT_WRITES, check_buffer_indices, describe_axis) \
    /* (pointers, mask, buffer) starts to load into the buffer, on the queue of copies; masked lanes get zero. */ \
    X(COPY_TO_BUFFER, "copy_to_buffer", 3, READS_AND_WRITES, check_copy_to_buffer, describe_memory) \
    /* (buffers...): a use, and nothing else. */ \
    X(KEEP_BUFFER,    "keep_buffer",    VARIADIC, TRAIT_WRITES, NULL, NULL) \
    /* Runs its blocks at the same time, and ends when all have. The first runs on the warps that reach the op, \
     * and yields its results. Each other has warps of its own, as `.partitions` says, and may use the scalars, \
     * buffers and descriptors from outside, but no tile. */ \
    X(SPECIALIZE,     "specialize",     0, READS_AND_WRITES | TRAIT_CONVERGENT, NULL, describe_partitions)

/* clang-format on */

#endif
