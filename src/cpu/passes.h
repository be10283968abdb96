/* The CPU back end's steps, in their order. */
#ifndef TILEC_CPU_PASSES_H
#define TILEC_CPU_PASSES_H

#include "cpu/cpu.h"

/* The lanes of every vector. Those of 64-bit elements take two registers. */
static inline int lane_count(CpuTarget target)
{
    return target.vectors == CPU_AVX512 ? 16 : target.vectors == CPU_AVX2 ? 8 : 4;
}

/* Scratch starts with this much that tiles never use, and that says what an earlier call left there. */
enum { SCRATCH_HEADER_BYTES = 64 };

/* How a function stands for several neighbouring programs. */
typedef struct Merge {
    int axis;  /* of the grid */
    int count; /* at most so many; with more than 1, a last i32 parameter says how many */
} Merge;

/* Widens the tiles of a kernel whose programs each take a narrow strip, so that one call does several. */
Function *merge_programs(const Function *function, Merge *merge);

/* Converts the operands of products to the dtypes that the target multiplies. */
Function *convert_dot_operands(const Function *function, CpuTarget target);

/* From tiles to scalars and vectors. The result's one `scratch` op gives the memory that it needs. */
Function *lower_to_vectors(const Function *function, CpuTarget target);

/* Spells out in plainer ops whatever `print_c` has no instruction for. */
Function *legalize_for_cpu(const Function *function, CpuTarget target);

const char *print_c(const Function *function, CpuTarget target, Merge merge, const char *entry_name);

#endif
