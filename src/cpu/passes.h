/* The CPU back end's steps, in their order. */
#ifndef TILEC_CPU_PASSES_H
#define TILEC_CPU_PASSES_H

#include "cpu/cpu.h"
#include "opt/merge_programs.h"

/* The lanes of every vector. Those of 64-bit elements take two registers. */
static inline int lane_count(CpuTarget target)
{
    return target.vectors == CPU_AVX512 ? 16 : target.vectors == CPU_AVX2 ? 8 : 4;
}

/* Asserts once for a whole tile, and turns short branches that give tiles into selections. */
Function *straighten(const Function *function);

/* Makes a loop that only accumulates ready to be shared among threads, and then sets `partial_bytes`. */
Function *slice_loop(Function *function, size_t *partial_bytes);

/* Converts the operands of products to the dtypes that the target multiplies. */
Function *convert_dot_operands(const Function *function, CpuTarget target);

/* From one program on tiles to a run of programs on scalars and vectors. The last parameters are the entry's
 * `first`, `end` and `resumes`, and the one `scratch` op gives the memory that it needs. */
enum { RUN_PARAMETERS = 3 };
Function *lower_to_vectors(const Function *function, CpuTarget target, Merge merge);

/* Spells out in plainer ops whatever `print_c` has no instruction for. */
Function *legalize_for_cpu(const Function *function, CpuTarget target);

const char *print_c(const Function *function, CpuTarget target, const char *entry_name);

#endif
