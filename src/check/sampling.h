/* Computes chosen elements of a tile again, from the formula that made it.
 *
 * On a GPU an op on a tile is an instruction for each of a thread's elements, so a test of a large tile of
 * addresses would dwarf the kernel, even where it never runs. A loop over samples is small. */
#ifndef TILEC_CHECK_SAMPLING_H
#define TILEC_CHECK_SAMPLING_H

#include "ir/builder.h"

enum { SAMPLE_LENGTH = 256 };

/* Start one as `(Sampler){builder}`, and use it in one block. */
typedef struct Sampler {
    Builder *builder;
    Map samples;
} Sampler;

/* The tile's elements at `places`, a vector of row-major positions. NULL if that would need a tile of more
 * than SAMPLE_LENGTH elements that has no formula, such as one that was loaded. */
Value *build_sample(Sampler *sampler, Value *tile, Value *places);

#endif
