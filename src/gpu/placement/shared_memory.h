/* Where each buffer, and each op's scratch memory, lies in shared memory. */
#ifndef TILEC_GPU_PLACEMENT_SHARED_MEMORY_H
#define TILEC_GPU_PLACEMENT_SHARED_MEMORY_H

#include "ir/ir.h"

/* The bytes [begin, end). Buffers that one value may stand for, as a loop's does, share a region. */
typedef struct Region {
    int64_t begin, end;
    bool synchronised_by_hand;
} Region;

typedef struct SharedMemory SharedMemory;

/* Things that are never live together may share bytes. Unless memory `is_tight`, a little is spent to
 * save barriers. Ops with no buffers may be added afterwards. */
const SharedMemory *place_shared_memory(const Function *function, bool is_tight);

int64_t shared_memory_bytes(const SharedMemory *shared);

const Region *buffer_region(const SharedMemory *shared, const Value *buffer);

/* NULL if the op has no scratch memory. */
const Region *scratch_region(const SharedMemory *shared, const Op *op);

/* Where the result of an `allocate` starts. */
int64_t allocation_address(const SharedMemory *shared, const Op *op);

#endif
