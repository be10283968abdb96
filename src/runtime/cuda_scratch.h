/* Scratch memory on a GPU. It belongs to a stream, whose order keeps launches apart; or, while the stream is
 * being captured, to the graph, which may be replayed anywhere. */
#ifndef TILEC_RUNTIME_CUDA_SCRATCH_H
#define TILEC_RUNTIME_CUDA_SCRATCH_H

#include "runtime/cuda.h"

typedef struct Scratch {
    CudaPointer memory;
    size_t size;
    uint64_t context, stream, capture; /* their identities */
    bool is_for_graph;
    struct Scratch *next;
} Scratch;

/* The caller has the scratch to itself until it gives it back, which it does as soon as its work is
 * queued. */
CudaResult scratch_take(uint64_t context, void *stream, size_t size, Scratch **scratch);
void scratch_give_back(Scratch *scratch);

#endif
